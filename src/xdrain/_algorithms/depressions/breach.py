"""Least-cost breaching, after Lindsay and Dhun (2015), "Modelling surface drainage patterns in
altered landscapes using LiDAR", International Journal of Geographical Information Science 29.

Every search runs on the original surface, and a cell takes the lowest cut through it. So the order
of the pits does not matter, and a tile needs only the searches that can reach it.
"""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.depressions.surface import at_end_of_data
from xdrain._algorithms.tiles.adjacency import beside, inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import CODES, DIRECTIONS, SINK
from xdrain._algorithms.tiles.contract import HEIGHTS, SEA, SINKS, Input, Like, Local
from xdrain._algorithms.tiles.jit import kernel

#: The bits of a cell's kind. A floor is *measured* whole, and *grouped* into the parts that search.
#: No channel runs through a *barred* cell.
_FLOOR, _OUTLET, _MEASURED, _GROUPED, _BARRED = (np.uint8(1 << bit) for bit in range(5))
#: A search that has not ended after this many cells looks whether it has anything to find.
_PATIENCE = 200


@dataclass(frozen=True)
class Breach(Local):
    """Cut the channels. ``codes`` are the D8 codes of ``z``, which are 0 on the floors of pits.

    In ``z``, the ``voids`` have levels. In the result they are nodata again.
    """

    inputs = HEIGHTS, SEA, CODES, SINKS, Input("voids")
    dtype = Like("z")
    #: How many cells from its floor a channel may lead.
    reach: int
    #: No channel leads through a cell that is higher above its floor than this.
    deepest: float = np.inf
    #: Of burned heights: as for `at_end_of_data`, where no channel may then be cut. A trench would
    #: otherwise be breached out through the one cell that was left where its river enters.
    highest_shore: float | None = None

    @property
    def halo(self) -> int:
        """A path runs ``reach`` cells from a floor up to as wide, which looks as far again."""
        return 3 * self.reach + 1

    def apply(
        self, box: Box, z: Array, sea: Array | None, codes: Array, sinks: Array | None, voids: Array
    ) -> Array:
        outlets = np.zeros(z.shape, bool) if sinks is None else sinks.copy()
        inner(outlets)[...] |= beside(np.isnan(z))
        kinds = ((codes == SINK) & ~outlets) * _FLOOR + outlets * _OUTLET
        if sea is not None:  # A channel may end at it, but never runs through it.
            kinds[sea] = _BARRED
        if self.highest_shore is not None:
            inner(kinds)[at_end_of_data(z, sea, self.highest_shore)] |= _BARRED
        kinds[[0, -1]] = kinds[:, [0, -1]] = 0  # So that no floor's neighbour is out of bounds.
        halo, out = self.halo, z.copy()
        steps = np.array([step[2:] for step in DIRECTIONS])
        top, left = box.top - halo, box.left - halo
        _cut_all(z, kinds, steps, self.reach, self.deepest, halo, top, left, box.width, out)
        return np.where(voids, np.nan, inner(out, halo) + 0)  # Adding 0 turns -0.0 into 0.0.


@kernel
def _cut_all(
    z: Array,
    kinds: Array,
    steps: Array,
    reach: int,
    deepest: float,
    halo: int,
    top: int,
    left: int,
    columns: int,
    out: Array,
) -> None:
    """Search once from each floor whose window reaches the tile.

    A floor wider than ``reach`` searches once from each of its parts in a lattice of such squares.
    The lattice lies on the whole grid, in which ``z`` starts at ``top`` and ``left``, so every tile
    that sees a part sees the same one. On a grid that wraps, it begins anew after its ``columns``.
    """
    height, width = z.shape
    floor, part = np.empty(z.size, np.int64), np.empty(reach * reach, np.int64)
    room = (3 * reach + 2) ** 2
    work = (
        np.zeros(room, np.int64),
        np.empty((room, 3), np.int32),
        np.empty(room),
        np.empty(room, np.int32),
    )
    searches, flat = 0, kinds.reshape(-1)
    for start in range(flat.size):
        if flat[start] & (_FLOOR | _GROUPED) != _FLOOR:
            continue
        row, col = divmod(start, width)
        if not flat[start] & _MEASURED:
            size, bounds = _flood(kinds, row, col, (0, height, 0, width), _MEASURED, floor)
            if max(bounds[1] - bounds[0], bounds[3] - bounds[2]) <= reach:
                for i in range(size):
                    part[i] = floor[i]
                    flat[floor[i]] |= _GROUPED
        if not flat[start] & _GROUPED:
            in_grid = (col + left) % columns
            north, west = row - (row + top) % reach, col - in_grid % reach
            square = north, north + reach, west, min(west + reach, col - in_grid + columns)
            size, bounds = _flood(kinds, row, col, square, _GROUPED, part)
        window = bounds[0] - reach, bounds[1] + reach, bounds[2] - reach, bounds[3] + reach
        if (
            halo < window[1]
            and window[0] < height - halo
            and halo < window[3]
            and window[2] < width - halo
        ):
            searches += 1
            _search(z, kinds, steps, part[:size], window, deepest, searches, work, out)


@kernel
def _flood(
    kinds: Array, row: int, col: int, limits: tuple[int, ...], mark: np.uint8, cells: Array
) -> tuple[int, tuple[int, int, int, int]]:
    """List and mark the floor around a cell, within limits. Return its size and its bounds."""
    width = kinds.shape[1]
    north, south, west, east = row, row + 1, col, col + 1
    cells[0], size, done = row * width + col, 1, 0
    kinds[row, col] |= mark
    while done < size:
        row, col = divmod(cells[done], width)
        done += 1
        north, south = min(north, row), max(south, row + 1)
        west, east = min(west, col), max(east, col + 1)
        for r in range(max(row - 1, limits[0]), min(row + 2, limits[1])):
            for c in range(max(col - 1, limits[2]), min(col + 2, limits[3])):
                if kinds[r, c] & (_FLOOR | mark) == _FLOOR:
                    kinds[r, c] |= mark
                    cells[size] = r * width + c
                    size += 1
    return size, (north, south, west, east)


@kernel
def _search(
    z: Array,
    kinds: Array,
    steps: Array,
    sources: Array,
    window: tuple[int, ...],
    deepest: float,
    stamp: int,
    work: tuple[Array, Array, Array, Array],
    out: Array,
) -> None:
    """Run Dijkstra's search, and cut the path. Of equal costs, the cell found first goes first.

    A cell costs the same from any side, so the first way to it is the cheapest, and no cost is ever
    lowered. ``heap`` and ``costs`` are a binary heap of the entries of ``found``. A cell of the
    window has been seen if it bears this search's ``stamp``, so nothing need be cleared.
    """
    seen, found, costs, heap = work  # ``found`` holds a row, a column and the entry before.
    north, south, west, east = window
    across = east - west
    for i in range(sources.size):
        row, col = divmod(sources[i], z.shape[1])
        seen[(row - north) * across + col - west] = stamp
        found[i, 0], found[i, 1], found[i, 2], costs[i], heap[i] = row, col, -1, 0, i
    level = z[found[0, 0], found[0, 1]]
    count = waiting = sources.size
    taken, end = 0, -1
    while waiting and end < 0:
        entry, cost = heap[0], costs[0]
        waiting -= 1
        _sift_down(costs, heap, waiting)
        row, col = found[entry, 0], found[entry, 1]
        if kinds[row, col] & _OUTLET:
            end = entry
            break
        taken += 1
        if taken == _PATIENCE and not _has_goal(z, kinds, window, level):
            return
        for step in range(8):
            r, c = row + steps[step, 0], col + steps[step, 1]
            if not (north <= r < south and west <= c < east):
                continue
            slot = np.uint64((r - north) * across + c - west)
            if seen[slot] == stamp:
                continue
            seen[slot] = stamp
            above = np.float64(z[np.uint64(r), np.uint64(c)]) - level
            if above < 0:
                end = entry
                break
            if above > deepest or kinds[np.uint64(r), np.uint64(c)] & _BARRED:
                continue
            found[count, 0], found[count, 1], found[count, 2] = r, c, entry
            at = waiting  # Sift up.
            while at and cost + above < costs[(at - 1) >> 1]:
                costs[at], heap[at] = costs[(at - 1) >> 1], heap[(at - 1) >> 1]
                at = (at - 1) >> 1
            costs[at], heap[at] = cost + above, count
            count, waiting = count + 1, waiting + 1
    while end >= 0:  # Back along the path, to the floor.
        row, col, end = found[end, 0], found[end, 1], found[end, 2]
        if level < out[row, col]:
            out[row, col] = level + 0  # Not -0.0, whose place among equal cuts would matter.


@kernel
def _sift_down(costs: Array, heap: Array, size: int) -> None:
    """Put the heap's entry at ``size`` in the place of its first."""
    cost, entry, at = costs[size], heap[size], 0
    while 2 * at + 1 < size:
        left, right = np.uint64(2 * at + 1), np.uint64(2 * at + 2)
        a, b = costs[left], costs[right]
        child = left + np.uint64(
            (right < size) & ((b < a) | ((b == a) & (heap[right] < heap[left])))
        )
        if cost < costs[child] or (cost == costs[child] and entry < heap[child]):
            break
        costs[np.uint64(at)], heap[np.uint64(at)] = costs[child], heap[child]
        at = int(np.int64(child))
    costs[at], heap[at] = cost, entry


@kernel
def _has_goal(z: Array, kinds: Array, window: tuple[int, ...], level: float) -> bool:
    """Tell whether a window holds an outlet or a lower cell. Whole rows vectorise."""
    for row in range(window[0], window[1]):
        heights, kind, hits = z[row, window[2] : window[3]], kinds[row, window[2] : window[3]], 0
        for col in range(heights.size):
            hits += (heights[col] < level) | (kind[col] & _OUTLET != 0)
        if hits:
            return True
    return False
