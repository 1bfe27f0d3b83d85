"""Read a window of files that share a grid."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box, DType, Window
from xdrain._algorithms.tiles.contract import HEIGHTS, Like, Local
from xdrain._algorithms.tiles.decoding import COMMON_MARKER, Heights
from xdrain._algorithms.tiles.markers import ScreenedStencil, Suspect
from xdrain._graph.scratch import fetch
from xdrain._graph.sources import Stream
from xdrain._io.mosaics.cracks import ANYBODY, CRACK_HALO, NOBODY, close_cracks, may_have_cracks
from xdrain._io.mosaics.joins import JOIN_HALO, Patch, close_joins, where_joins_may_be
from xdrain._io.mosaics.source_files import SourceFile
from xdrain._io.readers.source import FileReader, OpenedRaster
from xdrain._xarray.metadata import nodata
from xdrain._xarray.options import Settings

#: The ranks of a cell that no file covers, of one in a closed crack, and of the first file's.
UNCOVERED, CLOSED, FIRST_RANK = 0, 1, 2

#: A file that stores whole rows is read in bands of about this many cells.
BAND_CELLS = 1 << 22
#: Of a part. Shorter ones would cost more in tasks than they save in cells.
_SHORTEST_SIDE, _USUAL_SIDE = 256, 2048


@dataclass(frozen=True)
class Piece:
    """A file, or a part of one, in its place on a grid."""

    read: Callable[[slice, slice], Array]
    name: str
    window: Window
    flips: tuple[bool, bool] = (False, False)
    #: Where groups overlap, the greatest rank that has a value wins.
    rank: int = FIRST_RANK
    #: Whether the source declares no nodata, so that only other tiles would vouch for a -9999.
    doubtful: bool = False
    #: For heights that will be interpolated.
    screen: "Screen | None" = None

    def stored(self, window: Window) -> Window:
        """Return where cells of the grid are in the file, whose axes may run the other way."""
        top, bottom, left, right = window.moved(-self.window.top, -self.window.left)
        height, width = self.window.shape
        rows = (height - bottom, height - top) if self.flips[0] else (top, bottom)
        cols = (width - right, width - left) if self.flips[1] else (left, right)
        return Window(*rows, *cols)

    def values(self, window: Window) -> Array:
        top, bottom, left, right = self.stored(window)
        values = self.read(slice(top, bottom), slice(left, right))
        if self.doubtful and (values == COMMON_MARKER).any():
            raise ValueError(
                f"{self.name} holds {COMMON_MARKER} and declares no nodata. "
                f"If it marks nodata, say so: nodata={COMMON_MARKER} (--nodata {COMMON_MARKER})"
            )
        values = np.flip(values, tuple(np.flatnonzero(self.flips)))
        if self.screen is not None:
            self.screen(window, values)
        return values


class Ranked(NamedTuple):
    """Cells, and the rank of the file that each is from."""

    values: Array
    ranks: Array

    @classmethod
    def blank(cls, window: Window, dtype: DType) -> "Ranked":
        return cls(np.full(window.shape, np.nan, dtype), np.zeros(window.shape, np.int32))

    def cut(self, slices: tuple[slice, slice]) -> "Ranked":
        return Ranked(self.values[slices], self.ranks[slices])


@dataclass(frozen=True)
class Pieces:
    """Those of one group, in the order of the files. The last that has a value wins."""

    pieces: Sequence[Piece]
    dtype: DType
    closes_cracks: bool

    def touching(self, window: Window) -> list[Piece]:
        return [piece for piece in self.pieces if (piece.window & window).size]

    def _cracked(self, window: Window) -> bool:
        near = self.touching(window.grown(CRACK_HALO, CRACK_HALO))
        return self.closes_cracks and may_have_cracks([piece.window for piece in near])

    def values(self, window: Window) -> Array:
        if self._cracked(window):
            return np.ascontiguousarray(self.ranked(window).values)
        pieces = self.touching(window)
        if len(pieces) == 1 and pieces[0].window & window == window:
            return self._joined(window, pieces[0].values(window).astype(self.dtype, copy=False))
        out = np.full(window.shape, np.nan, self.dtype)
        for piece in pieces:
            part = piece.window & window
            values = piece.values(part)
            np.copyto(out[part.slices_in(window)], values, where=~np.isnan(values))
        return self._joined(window, out)

    def ranked(self, window: Window) -> Ranked:
        cracked = self._cracked(window)
        outer = window.grown(CRACK_HALO, CRACK_HALO) if cracked else window
        out = Ranked.blank(outer, self.dtype)
        for piece in self.touching(outer):
            part = piece.window & outer
            values, there = piece.values(part), out.cut(part.slices_in(outer))
            wins = ~np.isnan(values) | (there.ranks == UNCOVERED)
            np.copyto(there.values, values, where=wins)
            np.copyto(there.ranks, piece.rank, where=wins)
        if cracked:
            owners = np.where(out.ranks == UNCOVERED, np.int8(NOBODY), np.int8(ANYBODY))
            close_cracks(out.values, owners)
            out.ranks[(out.ranks == UNCOVERED) & (owners != NOBODY)] = CLOSED
        values, ranks = out.cut(window.slices_in(outer))
        joined = self._joined(window, values)
        if joined is not values:
            ranks[(ranks == UNCOVERED) & ~np.isnan(joined)] = CLOSED
        return Ranked(joined, ranks)

    def _joined(self, window: Window, values: Array) -> Array:
        """Return a window's values, or a copy in which the joins of clipped files are closed.

        Few windows have any, so the files are read again, and only around those.
        """
        if not self.closes_cracks:
            return values
        near = self.touching(window.grown(JOIN_HALO, JOIN_HALO))
        if len({piece.name for piece in near}) < 2:
            return values
        parts = where_joins_may_be(values, window, [piece.window for piece in near])
        out = values.copy() if parts else values
        for part in parts:
            outer = part.grown(JOIN_HALO, JOIN_HALO)
            heights, patches = np.full(outer.shape, np.nan, self.dtype), []
            for piece in self.touching(outer):
                read = piece.window & outer
                own, there = piece.values(read), read.slices_in(outer)
                patches.append(Patch(piece.name, there, ~np.isnan(own)))
                np.copyto(heights[there], own, where=patches[-1].known)
            close_joins(heights, patches)
            cells = out[part.slices_in(window)]
            np.copyto(cells, heights[part.slices_in(outer)], where=np.isnan(cells))
        return out


@dataclass(frozen=True)
class DecodedPart:
    """Reads one part of a file, once it has been given the part's handle."""

    stream: int
    number: int
    parked: object = None

    def __call__(self, rows: slice, cols: slice) -> Array:
        return fetch(self.parked)[rows, cols].copy()


class DecodedParts:
    """Cuts pieces up, and collects the streams that give their parts."""

    def __init__(self, settings: Settings) -> None:
        self._can_wait = settings.cache != "evict"
        self.sides = [max(n, _SHORTEST_SIDE) for n in settings.tile_size or (_USUAL_SIDE,) * 2]
        self._numbers: dict[str, int] = {}
        self.streams: dict[int, Stream] = {}

    def of(self, piece: Piece, source: OpenedRaster) -> list[Piece]:
        """Return a piece for each part of a whole file's, or that alone if windows can be read."""
        if not (source.sequential and self._can_wait):
            return [piece]
        height, width = piece.window.shape
        rows, cols = min(self.sides[0], max(BAND_CELLS // width, 1)), self.sides[1]
        stream = self._numbers.setdefault(source.path, len(self._numbers))
        self.streams[stream] = Stream(partial(_parts, source.read, rows, cols), source.frame.nbytes)
        corner = piece.window.top, piece.window.left
        stored = Window(0, height, 0, width).blocks(rows, cols)
        # `Piece.stored` only mirrors, so it also leads from the file to the grid.
        windows = [piece.stored(part.moved(*corner)).moved(*corner) for part in stored]
        return [
            replace(piece, read=DecodedPart(stream, i), window=at) for i, at in enumerate(windows)
        ]


def _parts(read: FileReader, rows: int, cols: int) -> Generator[Array, None, None]:
    for band in read.bands(rows):
        for left in range(0, band.shape[1], cols):
            yield band[:, left : left + cols]


class _Neighbours(Local):
    """A stencil that only looks."""

    inputs = (HEIGHTS,)
    dtype = Like("z")
    halo = 1

    def apply(self, box: Box, z: Array) -> Array:
        return z[1:-1, 1:-1]


@dataclass(frozen=True)
class Screen:
    """Refuse undeclared markers of nodata before interpolation blurs them into heights."""

    name: str
    heights: Heights
    suspects: tuple[Suspect, ...]

    @classmethod
    def of(cls, file: SourceFile) -> "Screen":
        frame, markers = file.source.frame, file.source.markers
        deepest = nodata.heights_of(frame, file.grid).deepest
        heights = Heights(declares_nodata=bool(np.isfinite(markers).any()), deepest=deepest)
        suspects = nodata.suspects_in(frame.assign_attrs(nodata=markers), file.grid)
        return cls(file.name, heights, suspects)

    def __call__(self, window: Window, z: Array) -> None:
        box = Box(*window, window.bottom, window.right)
        low, high = np.fmin.reduce(z, axis=None), np.fmax.reduce(z, axis=None)
        try:
            self.heights(box, z)
            if any(low <= suspect.height <= high for suspect in self.suspects):
                padded = np.pad(z, 1, constant_values=np.nan)
                ScreenedStencil(_Neighbours(), self.suspects).apply(box, padded)
        except ValueError as error:
            raise ValueError(f"{error}. The cell is from {self.name}") from None
