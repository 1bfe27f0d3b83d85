"""Label each cell by where its water goes: its basin, its first outlet, or its sub-basin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.paths.forest import Forest, NextCells
from xdrain._algorithms.paths.sweeps import FromDownstream
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box, JoinedCells, NumberedCells, own_labels
from xdrain._algorithms.tiles.compass import CODES, EASTWARD, NODATA, SINK, SOUTHWARD, leads_to
from xdrain._algorithms.tiles.contract import Growth, Input
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import Gather

#: Ids, the ids of their next cells or -1, and upstream totals.
MainCells = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Basins(FromDownstream):
    """Label each cell by the last cell of its path."""

    halo = 1
    dtype = np.int64

    def nodes(self, box: Box, codes: Array) -> Array:
        own = inner(codes)
        return own_labels(box, (own != NODATA) & ~leads_to(own, codes != NODATA))


@dataclass(frozen=True)
class Watershed(FromDownstream):
    """Label each cell by the first of the labelled ``outlets`` on its path."""

    inputs = CODES, Input("outlets")
    dtype = np.int64

    def nodes(self, box: Box, codes: Array, outlets: Array) -> Array:
        return outlets * (codes != NODATA)


@dataclass(frozen=True)
class PointWatershed(FromDownstream):
    """Points lie over the labels of any ``shapes``, which are NaN where there is none."""

    inputs = CODES, Input("outlets"), Input("shapes", optional=True)
    dtype = np.int64

    def nodes(self, box: Box, codes: Array, outlets: NumberedCells, shapes: Array | None) -> Array:
        cells = box.local(outlets.ids)
        for cell, number in zip(cells, outlets.numbers, strict=True):
            if codes.flat[cell] == NODATA:
                raise ValueError(
                    f"outlet {number} lies on nodata, at {box.place(cell)}. "
                    "Move it onto a stream with snap (--snap)"
                )
        labels = np.zeros(box.shape, np.int64)
        if shapes is not None:
            np.copyto(labels, shapes, "unsafe", (codes != NODATA) & (shapes > 0))
        labels.flat[cells] = outlets.numbers
        return labels


@dataclass(frozen=True)
class MainStreams(Gather[MainCells]):
    """Gather the cells that drain at least ``least``. No other cell can be a cut."""

    inputs = CODES, Input("totals")
    #: On a level lake, paths run side by side, and nearly every cell drains enough.
    growth = Growth(
        cell_bytes=24,
        cause="too many cells drain min_area",
        way_out="Choose a larger min_area, mask the wide lakes, or divide one basin at a time",
    )
    least: float

    def summarise(self, box: Box, codes: Array, totals: Array) -> list[MainCells]:
        cells = np.flatnonzero(totals >= self.least)
        ids, ways = box.ids(cells), codes.flat[cells]
        below = adjacency.step(box, ids, SOUTHWARD[ways], EASTWARD[ways])
        return [(ids, np.where(ways == SINK, -1, below), totals.flat[cells].astype(np.float64))]


def cuts_of(grid: Box, least: float, tiles: Sequence[MainCells]) -> Array:
    """Return the sorted ids of the cells at which sub-basins end, other than basins' mouths."""
    ids, below, totals = zip(*tiles, strict=True)
    cells = JoinedCells(ids)
    forest = Forest.of_nodes(grid, NextCells(cells.ids, cells.gather(below)))
    return cells.ids[_cuts(forest.down, forest.order, cells.gather(totals), least)]


def marked(box: Box, codes: Array, ids: Array) -> Array:
    """Return a tile that is true at these sorted ids."""
    rows = ids[slice(*np.searchsorted(ids, [box.top * box.width, box.bottom * box.width]))]
    mask = np.zeros(box.shape, bool)
    mask.flat[box.local(rows[box.holds(rows)])] = True
    return mask


@dataclass(frozen=True)
class Subbasins(Basins):
    """Label each cell by the first of the ``cuts`` on its path, or else by the path's last cell."""

    inputs = CODES, Input("cuts")

    def nodes(self, box: Box, codes: Array, cuts: Array) -> Array:  # type: ignore[override]
        labels, cells = super().nodes(box, codes), np.flatnonzero(cuts)
        labels.flat[cells] = box.ids(cells) + 1
        return labels


@kernel
def _cuts(down: Array, order: Array, totals: Array, least: float) -> Array:
    """Going downstream, cut wherever what is not yet assigned reaches ``least``.

    Each node also learns the largest of the sub-basins that drain straight to its unassigned part.
    If that part is too small at a mouth, the cut between the two is undone.
    """
    size = down.size
    assigned, largest = np.zeros(size), np.full(size, -1)
    is_cut = np.zeros(size, np.bool_)
    for node in order:
        is_enough, below = totals[node] - assigned[node] >= least, down[node]
        if below == size:
            if not is_enough:
                is_cut[largest[node]] = False
            continue
        is_cut[node] = is_enough
        assigned[below] += totals[node] if is_enough else assigned[node]
        own, other = (node if is_enough else largest[node]), largest[below]
        # Of two that are as large, the first.
        if other < 0 or (totals[own] - assigned[own], -own) > (
            totals[other] - assigned[other],
            -other,
        ):
            largest[below] = own
    return is_cut
