"""Least-cost breaching, after Lindsay and Dhun (2015), "Modelling surface drainage patterns in
altered landscapes using LiDAR", International Journal of Geographical Information Science 29.

Every search runs on the original surface, and a cell takes the lowest cut through it. So the order
of the pits does not matter, and a tile needs only the searches that can reach it.
"""

import numpy as np

from xdrain._algorithms.directions.compass import DIRECTIONS, SINK, shifted
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel

#: The bits of a cell's kind.
_FLOOR, _OUTLET, _MEASURED, _GROUPED = (np.uint8(1 << bit) for bit in range(4))
#: A search that has not ended after this many cells looks whether it has anything to find.
_PATIENCE = 200


def halo_for(reach: int) -> int:
    """A path runs ``reach`` cells from a floor that is up to as wide, which looks as far again."""
    return 3 * reach + 1


def cut(reach: int, box: Box, z: Array, codes: Array, sinks: Array | None) -> Array:
    """Return the tile with its channels. ``codes`` are the D8 codes of ``z``: 0 on pits' floors."""
    missing = np.isnan(z)
    outlets = np.zeros(z.shape, bool) if sinks is None else sinks.copy()
    for _, _, south, east in DIRECTIONS:
        shifted(outlets, 0, 0)[...] |= shifted(missing, south, east)
    kinds = ((codes == SINK) & ~outlets) * _FLOOR + outlets * _OUTLET
    kinds[[0, -1]] = kinds[:, [0, -1]] = 0
    halo, out = halo_for(reach), z.copy()
    steps = np.array([step[2:] for step in DIRECTIONS])
    _cut_all(z, kinds, steps, reach, halo, box.top - halo, box.left - halo, out)
    return out[halo:-halo, halo:-halo].copy()


@kernel
def _cut_all(
    z: Array, kinds: Array, steps: Array, reach: int, halo: int, top: int, left: int, out: Array
) -> None:
    """Search once from each floor. One wider than ``reach`` searches once from each of its parts
    in a lattice of such squares, which lies on the whole grid."""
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
            north, west = row - (row + top) % reach, col - (col + left) % reach
            square = north, north + reach, west, west + reach
            size, bounds = _flood(kinds, row, col, square, _GROUPED, part)
        window = bounds[0] - reach, bounds[1] + reach, bounds[2] - reach, bounds[3] + reach
        if (
            halo < window[1]
            and window[0] < height - halo
            and halo < window[3]
            and window[2] < width - halo
        ):
            searches += 1
            _search(z, kinds, steps, part[:size], window, searches, work, out)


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
        north, south, west, east = (
            min(north, row),
            max(south, row + 1),
            min(west, col),
            max(east, col + 1),
        )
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
    stamp: int,
    work: tuple[Array, Array, Array, Array],
    out: Array,
) -> None:
    """Run Dijkstra's search, and cut the path. Of equal costs, the cell found first goes first.

    A cell costs the same from any side, so the first way to it is the cheapest.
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
        _sink(costs, heap, waiting)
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
            found[count, 0], found[count, 1], found[count, 2] = r, c, entry
            at = waiting
            while at and cost + above < costs[(at - 1) >> 1]:
                costs[at], heap[at] = costs[(at - 1) >> 1], heap[(at - 1) >> 1]
                at = (at - 1) >> 1
            costs[at], heap[at] = cost + above, count
            count, waiting = count + 1, waiting + 1
    while end >= 0:
        row, col, end = found[end, 0], found[end, 1], found[end, 2]
        if level < out[row, col]:
            out[row, col] = level + 0  # Not -0.0, whose place among equal cuts would matter.


@kernel
def _sink(costs: Array, heap: Array, size: int) -> None:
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
    for row in range(window[0], window[1]):
        heights, kind, hits = z[row, window[2] : window[3]], kinds[row, window[2] : window[3]], 0
        for col in range(heights.size):
            hits += (heights[col] < level) | (kind[col] & _OUTLET != 0)
        if hits:
            return True
    return False
