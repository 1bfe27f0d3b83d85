"""Cells whose catchments may go on beyond the data (Tarboton's edge contamination).

A cell is *exposed* if it touches the grid's edge, or nodata that is no sea. Unknown water may enter
there. The *causes* are the cells that would then take it in, and they are of two kinds:

- An exposed cell that flows inland, or that would if a collar of 0 did not draw it outward.
- A cell just over a low saddle from a basin that ends at an exposed cell. Where the edge cuts a
  hollow in a river's bed, the hollow drains off the grid, though the river fills it and goes on.

Both depend only on the cells within `REACH`. So one watershed can be judged from the tiles near it,
and gets the same answer as from the whole grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.sweeps import FromUpstream
from xdrain._algorithms.tiles.adjacency import beside, inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import CODES, DIRECTIONS, EASTWARD, NODATA, SINK, SOUTHWARD
from xdrain._algorithms.tiles.contract import Input, Reduction
from xdrain._algorithms.tiles.jit import kernel

#: A hollow's saddle lies at most so many steps up a path from the exposed cell.
_LONGEST_HOLLOW = 32
#: Its basin is traced further than that, so that the end of the tracing is not taken for a divide.
_TRACED_STEPS = 48
#: How far from a cell lie the cells that decide whether it is a cause.
REACH = _TRACED_STEPS + 1

#: Heights, where there are any, show which nodata is the sea. Beyond the grid's edge they are
#: neither 0 nor NaN, so that is no sea of either kind.
_HEIGHTS = Input("z", beyond=np.inf, optional=True)


class Limits(NamedTuple):
    """Heights in the elevation's unit."""

    #: The highest land that is a shore, and no clip line, beside nodata at 0.
    level_shore: float
    #: The same beside nodata that has no height. It is NaN unless a sea was masked.
    masked_shore: float
    #: The most that a hollow's exposed cell lies below its saddle.
    hollow_depth: float


def causes(codes: Array, z: Array | None, limits: Limits) -> Array:
    """Return where a tile's cells are causes. Both rasters have a halo of `REACH`.

    Cells are flat indices of the rasters with their halos.
    """
    width = codes.shape[1]
    exposed = _exposed(codes, z, limits)
    offsets = SOUTHWARD * width + EASTWARD
    found = np.zeros(codes.shape, bool)
    if z is not None:
        turned, ways = _turned_from_collar(codes, z, exposed, offsets, limits.level_shore)
        if turned.size:
            codes = codes.copy()
            codes.flat[turned] = ways
            # The flag travels along the real paths, which do not take this step.
            found.flat[turned + offsets[ways]] = True

    ways = codes.flat[exposed]
    flows_inland = (ways != SINK) & (codes.flat[exposed + offsets[ways]] != NODATA)
    found.flat[exposed[flows_inland]] = True
    if z is not None and not flows_inland.all():
        exits = exposed[~flows_inland]
        _mark_beyond_saddles(codes, z, exits, offsets, limits.hollow_depth, found)
    return inner(found, REACH)


def _exposed(codes: Array, z: Array | None, limits: Limits) -> Array:
    """Return the exposed cells. The outer ring has none, since its neighbours are not known."""
    is_nodata, width = codes == NODATA, codes.shape[1]
    cells = np.flatnonzero(np.pad(beside(is_nodata) & ~inner(is_nodata), 1))
    if z is None:
        return cells
    own, is_exposed = z.flat[cells], np.zeros(cells.size, bool)
    for south, east in np.ndindex(3, 3):
        others = cells + (south - 1) * width + (east - 1)
        is_sea = (z.flat[others] == 0) & (own <= limits.level_shore)
        is_sea |= np.isnan(z.flat[others]) & (own <= limits.masked_shore)
        is_exposed |= is_nodata.flat[others] & ~is_sea
    return cells[is_exposed]


def _turned_from_collar(
    codes: Array, z: Array, exposed: Array, offsets: Array, highest_shore: float
) -> tuple[Array, Array]:
    """Return the cells that flow off a clip line though they have lower land, and the way to that.

    A collar of 0 was routed as a sea, so the whole clip line falls into it. Beside a collar without
    heights, each cell would take its steepest way over land. Cells count as squares here.
    """
    below = exposed + offsets[codes.flat[exposed]]
    into_collar = (codes.flat[below] == NODATA) & (z.flat[below] == 0)
    cells = exposed[into_collar & (z.flat[exposed] > highest_shore)]
    steepest, ways = np.zeros(cells.size), np.full(cells.size, SINK)
    for _, code, south, east in DIRECTIONS:
        others = cells + offsets[code]
        slopes = (z.flat[cells] - z.flat[others]) / np.hypot(south, east)
        is_steeper = (slopes > steepest) & (codes.flat[others] != NODATA)
        steepest[is_steeper], ways[is_steeper] = slopes[is_steeper], code
    return cells[ways != SINK], ways[ways != SINK]


@kernel
def _mark_beyond_saddles(
    codes: Array, z: Array, exits: Array, offsets: Array, depth: float, found: Array
) -> None:
    """Mark the cells of other basins that water would reach, if it rose by ``depth`` at an exit."""
    width = codes.shape[1]
    ways, heights, marks = codes.reshape(-1), z.reshape(-1), found.reshape(-1)
    around = np.array([-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1])
    basin = np.empty((2 * _TRACED_STEPS + 1) ** 2, np.int64)
    in_basin = np.zeros(ways.size, np.bool_)
    for exit_cell in exits:
        count, near_count = _trace_basin(codes, exit_cell, offsets, around, basin)
        in_basin[basin[:count]] = True
        level = np.float64(heights[exit_cell]) + depth
        for cell in basin[:near_count]:
            if heights[cell] <= level and not _on_ring(codes, cell):
                for step in around:
                    other = cell + step
                    if ways[other] != NODATA and not in_basin[other] and heights[other] <= level:
                        marks[other] = True
        in_basin[basin[:count]] = False


@kernel
def _trace_basin(
    codes: Array, exit_cell: int, offsets: Array, around: Array, basin: Array
) -> tuple[int, int]:
    """List in ``basin`` the cells that reach an exit within `_TRACED_STEPS`, the nearest first.

    Return how many they are, and how many of them reach it within `_LONGEST_HOLLOW`.
    """
    ways = codes.reshape(-1)
    basin[0] = exit_cell
    first, count, near_count = 0, 1, 1
    for steps in range(1, _TRACED_STEPS + 1):
        stop = count
        for i in range(first, stop):
            if _on_ring(codes, basin[i]):
                continue
            for step in around:
                if offsets[ways[basin[i] + step]] == -step:  # That neighbour flows here.
                    basin[count] = basin[i] + step
                    count += 1
        first = stop
        if steps <= _LONGEST_HOLLOW:
            near_count = count
    return count, near_count


@kernel
def _on_ring(codes: Array, cell: int) -> bool:
    """A cell of the outer ring has neighbours that are out of bounds."""
    height, width = codes.shape
    row, col = divmod(cell, width)
    return bool(row == 0 or row == height - 1 or col == 0 or col == width - 1)


@dataclass(frozen=True)
class Contamination(FromUpstream):
    """Mark the `causes`, and all the cells on their paths."""

    inputs = CODES, _HEIGHTS
    halo = REACH
    dtype = np.bool_
    carried = np.uint8
    limits: Limits

    def nodes(self, box: Box, codes: Array, z: Array | None) -> Array:
        return causes(codes, z, self.limits)

    def flow(self, forest: Forest, values: Array) -> None:
        forest.max_down(values)

    def result(self, final: Array, codes: Array, z: Array | None) -> Array:
        return np.where(inner(codes, REACH) == NODATA, False, final > 0)


@dataclass(frozen=True)
class ContaminatedLabels(Reduction[Array]):
    """The labels that hold a cause."""

    inputs = Input("labels"), CODES, _HEIGHTS
    halo = REACH
    limits: Limits

    def summarise(self, box: Box, labels: Array, codes: Array, z: Array | None) -> Array:
        return np.unique(labels[causes(codes, z, self.limits)])

    def merge(self, box: Box, summaries: Sequence[Array]) -> Array:
        return np.unique(np.concatenate(summaries))
