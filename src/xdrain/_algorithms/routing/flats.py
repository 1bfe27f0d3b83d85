"""D8 directions, with flats drained away from higher ground and towards their exits.

The rule is that of Barnes, Lehman and Mulla (2014), "An efficient assignment of drainage direction
over flat surfaces in raster digital elevation models", Computers & Geosciences 62. Flat cells that
touch have the same height, so a flat is only a set of cells. Those that cross a seam travel up the
tree to the first block that holds them whole. Their distances come back for the tiles' rims alone,
and each tile searches on from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from xdrain._algorithms.routing.bitset import Bitset, Distances, Search
from xdrain._algorithms.routing.steepest_descent import FLAT, steepest
from xdrain._algorithms.tiles.adjacency import closes, has_seams, inner, ring_lines, seam_lines
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.compass import NE, NODATA, NW, SE, SINK, SW, E, N, S, W
from xdrain._algorithms.tiles.contract import HEIGHTS, SEA, SINKS, Input, Subtasks, Sweep, TileState
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.noise import noise

#: The bits of a flat cell's kind: it lies beside an exit, it touches higher ground.
_BY_EXIT, _BY_SLOPE = np.uint8(1), np.uint8(2)


class _Flats(NamedTuple):
    """Flat cells, and those of them from which the two searches start."""

    cells: Bitset
    by_exit: Bitset
    by_slope: Bitset

    @property
    def starts(self) -> tuple[Bitset, Bitset]:
        return self.by_exit, self.by_slope

    def restricted(self, cells: Bitset) -> "_Flats":
        return _Flats(cells, self.by_exit.within(cells), self.by_slope.within(cells))


class Crossing(NamedTuple):
    """Flats that cross seams, and the rows and columns of the rims of the tiles that they cross."""

    flats: _Flats
    rows: Array
    cols: Array


class Undrained(NamedTuple):
    """A tile's codes, in which flat cells that are not beside an exit are still `FLAT`."""

    codes: Array
    flats: _Flats


class FlatDrainage(Sweep[Crossing | None, TileState, list[Distances], list[Distances]]):
    """The steps that all methods of directions share.

    An answer is two sets of distances on the tiles' rims: from exits, and from higher ground.
    """

    inputs: ClassVar[Sequence[Input]] = HEIGHTS, SEA, SINKS, Input("sizes", optional=True)
    label = "directions"
    #: Whether a cell across a seam is flat depends on its own neighbours.
    halo = 2
    subtasks = 2

    def survey(
        self,
        box: Box,
        z: Array,
        sea: Array | None,
        sinks: Array | None,
        sizes: CellSizes | None,
        seed: int | None,
    ) -> tuple[Crossing | None, Undrained]:
        """Find the steepest descents, and the flats that are left. With a seed, they are rho8's."""
        dx, dy = np.ones((2, z.shape[0])) if sizes is None else sizes[:2]
        # Codes are also found for the ring around the tile, to see which of its cells are flat.
        corner, shape = (box.top - 1, box.left - 1), inner(z).shape
        chance = None if seed is None else noise(seed, 0, *corner, shape)
        ringed, level = steepest(z, dx[1:-1], dy[1:-1], chance)
        if sea is not None and sea.any():  # Without a direction, it is an exit for level land too.
            ringed[inner(sea)] = NODATA
        if sinks is not None:
            ringed[inner(sinks) & (ringed != NODATA)] = SINK
        return find_flats(box, ringed, level)

    def merge(self, box: Box, summaries: Sequence[Crossing | None]) -> tuple[Crossing, Subtasks]:
        parts = [part for part in summaries if part is not None]
        flats = _Flats(*map(Bitset.union, zip(*(part.flats for part in parts), strict=True)))
        rows = np.unique(np.concatenate([part.rows for part in parts]))
        cols = np.unique(np.concatenate([part.cols for part in parts]))
        # Flats that reach the block's own rim may go on beyond it. The others are whole.
        cells = flats.cells
        wrap_width = box.width if closes(box) else 0  # Not 0 if the block goes around the globe.
        rim = cells.only(cells.on_lines(*seam_lines(box)))
        enclosed = cells.bits
        if rim.keys.size:
            enclosed = Search(cells, wrap_width).unreached(Distances.start(rim))
        onward, whole = (flats.restricted(cells.only(bits)) for bits in (~enclosed, enclosed))
        searches = [
            partial(_measure, whole.cells, wrap_width, start, rows, cols) for start in whole.starts
        ]
        return Crossing(onward, rows, cols), searches

    def descend(
        self, parts: Sequence[Box], state: list[Distances], answer: list[Distances] | None
    ) -> list[list[Distances]]:
        known = state if answer is None else list(map(Distances.plus, state, answer))
        return [[distances.near(part) for distances in known] for part in parts]

    def drain(self, box: Box, tile: Undrained, answer: list[Distances] | None) -> Array:
        """Search on from the tile's own starts and from the rims, and return its D8 codes."""
        cells = tile.flats.cells
        starts = [Distances.start(start) for start in tile.flats.starts]
        if answer is not None:
            starts = list(map(Distances.plus, starts, answer))
        search = Search(cells)
        ringed = box.top - 1, box.left - 1, (box.shape[0] + 2, box.shape[1] + 2)
        from_exit, from_slope = (cells.unpack(search.planes(start), *ringed) for start in starts)
        # Barnes's score is twice the distance from an exit, less that from higher ground. Bits 0 to
        # 2 hold each modulo 8, and bit 3 says that the search reached the cell.
        scores = (from_exit + from_exit - from_slope) * np.uint8(32)
        drains = (from_exit >> 3) * np.uint8(255)
        out = np.empty(box.shape, np.uint8)
        _descend_scores(tile.codes, scores, drains, out)
        return out


def find_flats(box: Box, ringed: Array, level: Array) -> tuple[Crossing | None, Undrained]:
    """Find the flats in what `steepest` gives for a tile and the ring around it."""
    codes, kinds = np.empty(box.shape, np.uint8), np.empty(box.shape, np.uint8)
    _find_exits(ringed, level, codes, kinds)
    (cells,) = Bitset.of(ringed == FLAT, 1, box.top - 1, box.left - 1)
    flats = _Flats(cells, *Bitset.of(kinds, 2, box.top, box.left))
    if not has_seams(box):
        return None, Undrained(codes, flats)
    ring = cells.on_lines(*ring_lines(box))
    enclosed = Search(cells).unreached(Distances.start(cells.only(ring)))
    crossing = flats.restricted(cells.only(~(enclosed | ring)))
    rows, cols = (np.array(lines, np.int64) for lines in seam_lines(box))
    return Crossing(crossing, rows, cols), Undrained(codes, flats)


def _measure(cells: Bitset, wrap_width: int, start: Bitset, rows: Array, cols: Array) -> Distances:
    """Return the distances through whole flats, for their cells on the tiles' rims."""
    found = Search(cells, wrap_width).distances(Distances.start(start), cells.on_lines(rows, cols))
    return found.with_copies_beyond(wrap_width) if wrap_width else found


@dataclass(frozen=True)
class D8(FlatDrainage[Undrained]):
    """Point each cell at its steepest lower neighbour or, on a flat, towards an exit."""

    dtype = np.uint8
    #: With a seed, the directions are those of rho8.
    seed: int | None = None

    def summarise(
        self, box: Box, z: Array, sea: Array | None, sinks: Array | None, sizes: CellSizes | None
    ) -> tuple[Crossing | None, Undrained]:
        return self.survey(box, z, sea, sinks, sizes, self.seed)

    def finish(self, box: Box, state: Undrained, answer: list[Distances] | None) -> Array:
        return self.drain(box, state, answer)


@kernel
def _find_exits(ringed: Array, level: Array, codes: Array, kinds: Array) -> None:
    """Point flat cells at a draining neighbour of their own height, and classify them.

    The neighbours are tried against the order of ties, so that the last to match wins. A flat cell
    has no lower neighbour, so one that is not ``level`` with it is higher.
    """
    for row in range(codes.shape[0]):
        up, mid, down, same = ringed[row], ringed[row + 1], ringed[row + 2], level[row + 1]
        out, kind = codes[row], kinds[row]
        for col in range(codes.shape[1]):
            own, equal = mid[col + 1], same[col + 1]
            code = _exit(FLAT, down[col + 2], equal, SE)
            code = _exit(code, down[col], equal, SW)
            code = _exit(code, up[col], equal, NW)
            code = _exit(code, up[col + 2], equal, NE)
            code = _exit(code, down[col + 1], equal, S)
            code = _exit(code, mid[col], equal, W)
            code = _exit(code, up[col + 1], equal, N)
            code = _exit(code, mid[col + 2], equal, E)
            out[col] = code if own == FLAT else own
            kind[col] = (own == FLAT) * ((code != FLAT) * _BY_EXIT + (equal != 255) * _BY_SLOPE)


@kernel
def _exit(code: np.uint8, neighbour: np.uint8, equal: np.uint8, towards: np.uint8) -> np.uint8:
    """A level neighbour that is not flat drains, and so is an exit."""
    return towards if (neighbour != FLAT) & (equal & towards != 0) else code


@kernel
def _descend_scores(codes: Array, scores: Array, drains: Array, out: Array) -> None:
    """Point the other flat cells at their flat neighbour of least score.

    Neighbours' scores differ by at most 3, so they can be compared modulo 8. Those are kept
    in the three highest bits of a byte.
    """
    for row in range(codes.shape[0]):
        up, mid, down = scores[row], scores[row + 1], scores[row + 2]
        up_ok, mid_ok, down_ok = drains[row], drains[row + 1], drains[row + 2]
        known, result = codes[row], out[row]
        for col in range(codes.shape[1]):
            own, best = mid[col + 1], (np.int8(0), SINK)
            best = _least(best, own, mid[col + 2], mid_ok[col + 2], E)
            best = _least(best, own, up[col + 1], up_ok[col + 1], N)
            best = _least(best, own, mid[col], mid_ok[col], W)
            best = _least(best, own, down[col + 1], down_ok[col + 1], S)
            best = _least(best, own, up[col + 2], up_ok[col + 2], NE)
            best = _least(best, own, up[col], up_ok[col], NW)
            best = _least(best, own, down[col], down_ok[col], SW)
            best = _least(best, own, down[col + 2], down_ok[col + 2], SE)
            code = known[col]
            result[col] = best[1] if code == FLAT else code


@kernel
def _least(
    best: tuple[np.int8, np.uint8], own: np.uint8, score: np.uint8, ok: np.uint8, towards: np.uint8
) -> tuple[np.int8, np.uint8]:
    """Keep the neighbour whose score falls most. The first of equals wins."""
    # A neighbour that does not drain counts as no change, which never wins.
    change = np.int8((score - own) & ok)
    return (change if change < best[0] else best[0]), (towards if change < best[0] else best[1])
