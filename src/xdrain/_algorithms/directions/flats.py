"""D8 directions, with flats drained away from higher ground and towards their exits.

The rule is that of Barnes, Lehman and Mulla (2014), "An efficient assignment of drainage direction
over flat surfaces in raster digital elevation models", Computers & Geosciences 62. Flat cells that
touch have the same height, so a flat is only a set of cells. Those that cross a seam travel up the
tree to the first block that holds them whole. Their distances come back for the tiles' rims alone,
and each tile searches on from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xdrain._algorithms.directions.bitset import Board, Maze, Wave
from xdrain._algorithms.directions.compass import NE, NODATA, NW, SE, SINK, SW, E, N, S, W
from xdrain._algorithms.directions.steepest import FLAT, steepest
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.noise import noise

#: The bits of a flat cell's kind: it lies beside an exit, it touches higher ground.
_BY_EXIT, _BY_SLOPE = np.uint8(1), np.uint8(2)


class _Flats(NamedTuple):
    cells: Board
    by_exit: Board
    by_slope: Board

    def restricted(self, cells: Board) -> "_Flats":
        return _Flats(cells, self.by_exit.within(cells), self.by_slope.within(cells))


class _Sheet(NamedTuple):
    """Some of a box's flats, and the rows and columns of its tiles' rims."""

    flats: _Flats
    rows: Array
    cols: Array


@dataclass(frozen=True)
class D8:
    """Find directions. The inputs are heights and sinks, each with a halo, and any cell sizes."""

    #: Whether a cell across a seam is flat depends on its own neighbours.
    halo = 2
    jobs = 2
    #: With a seed, the directions are those of rho8.
    seed: int | None = None

    def summarise(self, box: Box, *tiles: Any) -> tuple[_Sheet | None, Any]:
        z, sinks, sizes = tiles
        dx, dy = np.ones((2, z.shape[0])) if sizes is None else sizes[:2]
        shape = z.shape[0] - 2, z.shape[1] - 2
        chance = (
            None if self.seed is None else noise(self.seed, 0, box.top - 1, box.left - 1, shape)
        )
        ringed, level = steepest(z, dx[1:-1], dy[1:-1], chance)
        if sinks is not None:
            ringed[sinks[1:-1, 1:-1] & (ringed != NODATA)] = SINK
        codes, kinds = np.empty((2, *box.shape), np.uint8)
        _find_exits(ringed, level, codes, kinds)
        flats = _Flats(
            Board.of(ringed == FLAT, box.top - 1, box.left - 1),
            Board.of((kinds & _BY_EXIT) != 0, box.top, box.left),
            Board.of((kinds & _BY_SLOPE) != 0, box.top, box.left),
        )
        state = codes.copy(), flats
        if box.is_whole:
            return None, state
        cells = flats.cells
        ring = cells.on_lines(
            np.array([box.top - 1, box.bottom]), np.array([box.left - 1, box.right])
        )
        enclosed = Maze(cells).unreached(Wave.start(cells.only(ring)))
        rows, cols = (np.array(lines, np.int64) for lines in box.seam_lines())
        return _Sheet(flats.restricted(cells.only(~(enclosed | ring))), rows, cols), state

    def merge(self, box: Box, summaries: Sequence[_Sheet]) -> tuple[_Sheet, Any]:
        flats = _Flats(*map(Board.union, zip(*(part.flats for part in summaries), strict=True)))
        rows = np.unique(np.concatenate([part.rows for part in summaries]))
        cols = np.unique(np.concatenate([part.cols for part in summaries]))
        cells = flats.cells
        rim = cells.only(cells.on_lines(*map(np.array, box.seam_lines())))
        enclosed = Maze(cells).unreached(Wave.start(rim)) if rim.keys.size else cells.bits
        onward, whole = (flats.restricted(cells.only(bits)) for bits in (~enclosed, enclosed))
        return _Sheet(onward, rows, cols), _Sheet(whole, rows, cols)

    def settle(self, state: _Sheet, job: int) -> Wave:
        """Measure the flats that a block holds whole: from their exits, or from higher ground."""
        cells, sources = state.flats.cells, Wave.start(state.flats[1 + job])
        return Maze(cells).distances(sources, cells.on_lines(state.rows, state.cols))

    def descend(self, parts: Sequence[Box], state: list[Wave], answer: Any) -> list[list[Wave]]:
        waves = state if answer is None else list(map(Wave.plus, state, answer))
        return [[wave.near(part) for wave in waves] for part in parts]

    def finish(self, box: Box, state: Any, answer: Any) -> Array:
        codes, flats = state
        maze = Maze(flats.cells)
        sources = list(map(Wave.start, flats[1:]))
        if answer is not None:
            sources = list(map(Wave.plus, sources, answer))
        ringed = box.top - 1, box.left - 1, (box.shape[0] + 2, box.shape[1] + 2)
        low, high = (flats.cells.unpack(maze.planes(wave), *ringed) for wave in sources)
        scores, drains = (low + low - high) * np.uint8(32), (low >> 3) * np.uint8(255)
        out = np.empty(box.shape, np.uint8)
        _descend_scores(codes, scores, drains, out)
        return out


@kernel
def _find_exits(ringed: Array, level: Array, codes: Array, kinds: Array) -> None:
    """Point flat cells at a draining neighbour of their own height, and classify them."""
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
    change = np.int8((score - own) & ok)
    return (change if change < best[0] else best[0]), (towards if change < best[0] else best[1])
