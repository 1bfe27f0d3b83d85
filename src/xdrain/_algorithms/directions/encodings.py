"""Other tools' codes for the eight directions."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from xdrain._algorithms.directions.compass import CODES, DIRECTIONS, NODATA, SINK, leads_to
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box, DType
from xdrain._algorithms.tiles.contract import Local
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.jit import kernel

_CLOCKWISE = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
_OWN = {name: code for name, code, _, _ in DIRECTIONS}
#: No direction has two bits.
_ILLEGAL = np.uint8(3)


@dataclass(frozen=True)
class Encoding:
    name: str
    #: The codes of north, north-east and so on, clockwise.
    codes: tuple[int, ...]
    sink: int | None
    nodata: int
    #: How a cell that flows off the grid or into nodata is written: "same", "negative" or "sink".
    outlets: str = "same"

    @classmethod
    def of(cls, encoding: object) -> "Encoding":
        if isinstance(encoding, str) and encoding.lower() in _TOOLS:
            return _TOOLS[encoding.lower()]
        if not isinstance(encoding, Mapping):
            raise ValueError(
                f"encoding must be one of {', '.join(map(repr, _TOOLS))}, or a mapping from "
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
    def _meanings(self) -> dict[int, np.uint8]:
        meanings = {code: _OWN[name] for name, code in zip(_CLOCKWISE, self.codes, strict=True)}
        if self.outlets == "negative":
            meanings |= {-code: own for code, own in meanings.items()}
        return meanings | {self.nodata: NODATA} | ({} if self.sink is None else {self.sink: SINK})

    @property
    def dtype(self) -> DType:
        low, high = min(self._meanings), max(self._meanings)
        return np.dtype(
            np.uint8 if low >= 0 and high < 256 else np.int16 if high < 32768 else np.int32
        )

    def decode(self, storage: Storage, box: Box, tile: Array) -> Array:
        meanings = self._meanings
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
            raise ValueError(
                f"{tile.flat[at].item():.10g} at {box.place(at)} is not a code of {self.name}. "
                "Check the encoding or, if the value marks nodata, declare it"
            )
        return codes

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
        if self.outlets != "same":
            ends = (own != NODATA) & ~leads_to(own, haloed != NODATA)
            codes[ends] = self.sink if self.outlets == "sink" else -codes[ends]
        return codes


@dataclass(frozen=True)
class Export(Local):
    inputs = (CODES,)
    #: To see which cells flow off the grid or into nodata.
    halo = 1
    encoding: Encoding

    @property
    def dtype(self) -> DType:
        return self.encoding.dtype

    def apply(self, box: Box, codes: Array) -> Array:
        return self.encoding.encode(box, codes)


_TOOLS = {
    encoding.name: encoding
    for encoding in (
        Encoding("esri", (64, 128, 1, 2, 4, 8, 16, 32), 0, 255),
        Encoding("taudem", (3, 2, 1, 8, 7, 6, 5, 4), 0, -32768),
        Encoding("grass", (2, 1, 8, 7, 6, 5, 4, 3), 0, -32768, outlets="negative"),
        Encoding("whitebox", (128, 1, 2, 4, 8, 16, 32, 64), 0, -32768),
        Encoding("ldd", (8, 9, 6, 3, 2, 1, 4, 7), 5, 255, outlets="sink"),
        Encoding("saga", (0, 1, 2, 3, 4, 5, 6, 7), -1, -32768),
        Encoding("richdem", (3, 4, 5, 6, 7, 8, 1, 2), 0, 255),
    )
}


@kernel
def _look_up(values: Array, low: int, table: Array, out: Array) -> None:
    """The table's last entry is for values that are not in it."""
    last = np.uint64(table.size - 1)
    for i in range(values.size):
        value = values[i]
        whole = np.int64(value) if abs(value) < 1 << 20 else 1 << 20
        out[i] = table[min(np.uint64(whole - low), last) if whole == value else last]
