"""Other tools' codes for the eight directions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from xdrain._algorithms.tiles.adjacency import beside, inner, shifted
from xdrain._algorithms.tiles.box import Array, Box, DType
from xdrain._algorithms.tiles.compass import CODES, DIRECTIONS, NODATA, SINK, leads_to
from xdrain._algorithms.tiles.contract import Input, Local
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.jit import kernel

_CLOCKWISE = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
_OWN = {name: code for name, code, _, _ in DIRECTIONS}
#: No direction has two bits.
_ILLEGAL = np.uint8(3)
#: ESRI's codes, one bit each. Where a sink's ways out tie, ArcGIS writes their sum.
_BITS = (64, 128, 1, 2, 4, 8, 16, 32)
#: MERIT and HydroSHEDS define signed bytes, which files hold signed, unsigned or widened.
_SIGNED_BYTES = ((-128, _OWN["NE"]), (-1, SINK), (-9, NODATA))

#: Shares of the cells: that are no codes, that point at each other, and that differ by a leap.
_FEW_STRAYS, _FEW_PAIRS, _SOME_LEAPS = 0.02, 0.005, 0.01
#: Neighbours whose values differ by more than this leap.
_LEAP = 2


@dataclass(frozen=True)
class Encoding:
    """One tool's codes, and how it marks sinks, nodata and the cells that leave the grid."""

    name: str
    #: The codes of north, north-east and so on, clockwise.
    codes: tuple[int, ...]
    sink: int | None
    nodata: int
    #: How a cell that flows off the grid or into nodata is written: "same", "negative" or "sink".
    #: With "mouth", one where a path ends at nodata is 0, and one that leaves the grid is the same.
    outlets: str = "same"
    #: Codes that are read and never written, each with its meaning. They win over the others.
    aliases: tuple[tuple[int, np.uint8], ...] = ()

    @classmethod
    def of(cls, encoding: object) -> "Encoding":
        if isinstance(encoding, str) and encoding.lower() in TOOLS:
            return TOOLS[encoding.lower()]
        if not isinstance(encoding, Mapping):
            raise ValueError(
                f"encoding must be one of {', '.join(map(repr, TOOLS))}, or a mapping from "
                f"compass names to codes, not {encoding!r}"
            )
        given = {str(name).upper(): code for name, code in encoding.items()}
        if set(given) - {"SINK", "NODATA"} != set(_CLOCKWISE):
            raise ValueError(
                f"an encoding maps {', '.join(_CLOCKWISE)}, and perhaps 'sink' and 'nodata', "
                f"to codes. This one has {', '.join(map(repr, encoding))}"
            )
        whole = all(
            isinstance(code, Integral) and abs(int(code)) <= 32768 for code in given.values()
        )
        if not whole or len(set(given.values())) < len(given):
            raise ValueError("an encoding's codes must be different whole numbers, up to 32,768")
        spare = next(code for code in (255, *range(-32768, 0)) if code not in given.values())
        codes = tuple(int(given[name]) for name in _CLOCKWISE)
        return cls("this encoding", codes, given.get("SINK"), int(given.get("NODATA", spare)))

    @property
    def directions(self) -> list[int]:
        """Return every code that is read as one of the eight."""
        return [*self.codes, *(code for code, own in self.aliases if own not in (SINK, NODATA))]

    def for_import(self, declares_nodata: bool, ties_are_sinks: bool) -> "Encoding":
        """Return the encoding with the further codes of sinks that one raster may hold."""
        sinks = []
        if self.name == "esri" and declares_nodata:
            sinks.append(255)  # All eight ways tie in ArcGIS, and a basin is closed in MERIT.
        if self.codes == _BITS and ties_are_sinks:
            sinks += [code for code in range(1, 256) if code not in (*_BITS, self.nodata)]
        return replace(self, aliases=(*self.aliases, *((code, SINK) for code in sinks)))

    @property
    def _meanings(self) -> dict[int, np.uint8]:
        meanings = {code: _OWN[name] for name, code in zip(_CLOCKWISE, self.codes, strict=True)}
        if self.outlets == "negative":
            meanings |= {-code: own for code, own in meanings.items()}
        if self.outlets == "mouth":
            meanings[0] = SINK
        return meanings | {self.nodata: NODATA} | ({} if self.sink is None else {self.sink: SINK})

    @property
    def readings(self) -> dict[int, np.uint8]:
        """Return what each code that may be imported stands for."""
        return self._meanings | dict(self.aliases)

    @property
    def dtype(self) -> DType:
        low, high = min(self._meanings), max(self._meanings)
        return np.dtype(
            np.uint8 if low >= 0 and high < 256 else np.int16 if high < 32768 else np.int32
        )

    def decode(self, storage: Storage, box: Box, tile: Array) -> Array:
        meanings = self.readings
        low = min(meanings)
        table = np.full(max(meanings) - low + 2, _ILLEGAL)
        table[np.array(list(meanings)) - low] = list(meanings.values())
        codes = np.empty(tile.shape, np.uint8)
        values = tile.astype(np.float32) if tile.dtype == np.float16 else tile
        _look_up(values.reshape(-1), low, table, codes.reshape(-1))
        if (missing := storage.missing(tile)) is not None:
            codes[missing] = NODATA
        if (illegal := codes == _ILLEGAL).any():
            at = int(illegal.argmax())
            value = tile.flat[at].item()
            raise ValueError(
                f"{value:.10g} at {box.place(at)} is not a code of {self.name}. "
                f"Check the encoding or, if the value marks nodata, declare it{self._hint(value)}"
            )
        return codes

    def _hint(self, illegal: float) -> str:
        hint = ""
        if self.codes == _BITS and illegal in (247, -9, -1, -128):
            hint += '. It is a code of "merit" and "hydrosheds"'
        if self.codes == _BITS and illegal in (-1, -2):
            hint += '. In "pysheds" it is a flat or a pit'
        if self.codes == _BITS and illegal in range(1, 256):
            hint += (
                ". On an unfilled DEM, ArcGIS adds up the codes that tie: "
                'as_flow_direction(..., undefined="sink") makes such cells sinks'
            )
        return hint

    def encode(self, box: Box, haloed: Array) -> Array:
        own = inner(haloed)
        if self.sink is None and (own == SINK).any():
            raise ValueError(
                f"there is a sink at {box.place(int((own == SINK).argmax()))}, "
                "and the encoding has no code for one: give it a 'sink'"
            )
        table = np.full(256, self.nodata, self.dtype)
        table[[SINK, *(_OWN[name] for name in _CLOCKWISE)]] = self.sink or 0, *self.codes
        codes = table[own]
        if self.outlets == "mouth":
            sea = haloed == NODATA
            codes[leads_to(own, sea) | ((own == SINK) & beside(sea))] = 0
        elif self.outlets != "same":
            ends = (own != NODATA) & ~leads_to(own, haloed != NODATA)
            codes[ends] = self.sink if self.outlets == "sink" else -codes[ends]
        return codes


@dataclass(frozen=True)
class Export(Local):
    """Write xdrain's codes in another tool's encoding."""

    #: To see which cells flow off the grid or into nodata.
    halo = 1
    encoding: Encoding

    @property
    def inputs(self) -> tuple[Input]:
        # The grid's edge is no coast: a river that crosses it goes on in the next file.
        return (CODES._replace(beyond=int(SINK)) if self.encoding.outlets == "mouth" else CODES,)

    @property
    def dtype(self) -> DType:
        return self.encoding.dtype

    def apply(self, box: Box, codes: Array) -> Array:
        return self.encoding.encode(box, codes)


@dataclass(frozen=True)
class PairsToSinks(Local):
    """Make sinks of both cells, wherever two point at each other."""

    inputs = (CODES,)
    halo = 1
    dtype = np.uint8

    def apply(self, box: Box, codes: Array) -> Array:
        own = inner(codes)
        code_of = {(south, east): code for _, code, south, east in DIRECTIONS}
        paired = np.zeros(own.shape, bool)
        for (south, east), code in code_of.items():
            paired |= (own == code) & (shifted(codes, south, east) == code_of[-south, -east])
        return np.where(paired, SINK, own)


TOOLS = {
    encoding.name: encoding
    for encoding in (
        Encoding("esri", _BITS, 0, 255),
        Encoding("merit", _BITS, 255, 247, outlets="mouth", aliases=_SIGNED_BYTES),
        Encoding("hydrosheds", _BITS, 255, 247, outlets="mouth", aliases=_SIGNED_BYTES),
        Encoding("taudem", (3, 2, 1, 8, 7, 6, 5, 4), 0, -32768),
        Encoding("grass", (2, 1, 8, 7, 6, 5, 4, 3), 0, -32768, outlets="negative"),
        Encoding("whitebox", (128, 1, 2, 4, 8, 16, 32, 64), 0, -32768),
        Encoding("ldd", (8, 9, 6, 3, 2, 1, 4, 7), 5, 255, outlets="sink"),
        Encoding("saga", (0, 1, 2, 3, 4, 5, 6, 7), -1, -32768),
        Encoding("richdem", (3, 4, 5, 6, 7, 8, 1, 2), 0, 255),
        # Its pits are -2, and the flats that it did not resolve are -1.
        Encoding("pysheds", _BITS, -2, 0, aliases=((-1, SINK),)),
    )
}


def encodings_that_fit(sample: Array) -> list[str]:
    """Low whole heights are legal codes too. But they seldom leap, or else they point in pairs."""
    known = sample[~np.isnan(sample)]
    rises = np.abs(np.concatenate([np.diff(sample, axis=axis).reshape(-1) for axis in (0, 1)]))
    if not known.size or (rises > _LEAP).sum() < _SOME_LEAPS * 2 * known.size:
        return []
    fitting = []
    for name, encoding in TOOLS.items():
        codes, strays = np.full(sample.shape, NODATA), ~np.isnan(sample)
        for code, own in encoding.readings.items():
            codes[sample == code], strays[sample == code] = own, False
        ways = set(np.unique(codes)) - {NODATA, SINK}
        if len(ways) < 3 or strays.sum() > _FEW_STRAYS * known.size:
            continue
        unpaired = PairsToSinks().apply(Box.whole(*sample.shape), np.pad(codes, 1))
        if (unpaired != codes).sum() <= _FEW_PAIRS * known.size:
            fitting.append(name)
    return fitting


@kernel
def _look_up(values: Array, low: int, table: Array, out: Array) -> None:
    """The table's last entry is for values that are not in it."""
    last = np.uint64(table.size - 1)
    for i in range(values.size):
        value = values[i]
        whole = np.int64(value) if abs(value) < 1 << 20 else 1 << 20
        out[i] = table[min(np.uint64(whole - low), last) if whole == value else last]
