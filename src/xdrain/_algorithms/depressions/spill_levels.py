"""Spill levels: how high water stands on each cell before it escapes.

Tiles exchange graphs of their rims, as in Barnes (2016), "Parallel Priority-Flood depression
filling for trillion cell digital elevation models on desktops or clusters", Computers &
Geosciences 96. Within a tile no cell meets a priority queue: cells are grouped by the pit that
they drain to, and only the graph of those groups is flooded.

Nodata is a height of minus infinity.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.depressions.saddles import Saddles, Spills, saddles_between, shrink
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, JoinedCells, positions
from xdrain._algorithms.tiles.contract import Sweep, TileState
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.pointers import shorten_paths

#: Set in a cell's entry once that holds a label, in place of the index of a lower cell.
LABELLED = np.uint32(1 << 31)


class Rim(NamedTuple):
    """Rim cells, and a tree of saddles in which node i + 1 is the i-th of them."""

    ids: Array
    z: Array
    saddles: Saddles


class Pits(NamedTuple):
    """The node that each cell of a tile drains to, and how each node's level follows the rim's."""

    labels: Array
    spills: Spills

    def raised(self, z: Array, rim_levels: Array | None) -> Array:
        """Return the tile's spill levels."""
        levels = self.spills.levels(rim_levels) + 0  # Whether -0.0 or 0.0 won follows the tiling.
        surface = np.empty(z.shape, z.dtype)
        _raise(z.reshape(-1), self.labels.reshape(-1), levels, surface.reshape(-1))
        return surface

    def by_terminal(self, terminals: int) -> "Pits":
        """Return the pits of the tile once it is `raised` to its floors. Few labels are left."""
        own = self.spills.terminal.astype(np.min_scalar_type(max(terminals, 256)))
        labels = np.empty(self.labels.shape, own.dtype)
        _relabel(self.labels.reshape(-1), own, labels.reshape(-1))
        floors = np.full(terminals, -np.inf, self.spills.floor.dtype)
        return Pits(labels, Spills(np.arange(terminals, dtype=np.uint32), floors))


def find_pits(
    box: Box,
    z: Array,
    outlets: Array,
    nodata_drains: bool,
    leaks: Callable[[Array], Array] | None = None,
) -> tuple[Rim, Pits]:
    """Group a tile's cells, given the flat indices of those that water leaves through.

    Node 0 is the outside. Each rim cell is a node of its own, since it may drain to another tile.
    ``leaks`` turns the lowest height of each group into that of one more saddle, to the outside.
    """
    rim = adjacency.rim(box)
    rim_cells = box.local(rim)
    if rim.size and (z[0] == z[0, 0]).all() and (z == z[0, 0]).all():  # Land fails in one row.
        floor = z[0, :1]
        if outlets.size or (nodata_drains and floor[0] == -np.inf):
            return _one_pit(rim, z, floor)
        return _one_pit(rim, z, leaks(floor) if leaks and floor[0] > -np.inf else floor[:0])
    labels = np.empty(z.shape, np.uint32)
    flat = labels.reshape(-1)
    _point_downhill(z, labels)
    for ends in (box.local(box.border()), outlets):
        flat[ends] = ends
    shorten_paths(flat)
    flat[outlets] = LABELLED
    rim_z = z.flat[rim_cells]
    draining = (flat[rim_cells] == LABELLED) | (nodata_drains & (rim_z == -np.inf))
    flat[rim_cells] = LABELLED + 1 + np.arange(rim.size)
    count = label_pits(flat, z.reshape(-1), rim.size + 1, nodata_drains)

    saddles = Saddles(*saddles_between(z, labels))
    if draining.any():  # A rim cell that is an outlet reaches the outside at its own height.
        nodes = np.flatnonzero(draining) + 1
        saddles = Saddles.joined(saddles, Saddles.between(nodes * 0, nodes, rim_z[draining]))
    if leaks:
        floors = np.full(count, np.inf, z.dtype)
        _lowest_heights(z.reshape(-1), flat, floors)
        nodes = np.flatnonzero(floors[1:] < np.inf) + 1
        saddles = Saddles.joined(saddles, Saddles.between(nodes * 0, nodes, leaks(floors[nodes])))
    tree, spills = shrink(saddles, count, rim.size + 1)
    return Rim(rim, rim_z, tree), Pits(labels, spills)


def _one_pit(rim: Array, z: Array, way_out: Array) -> tuple[Rim, Pits]:
    """Group a level tile, such as open sea or nodata, with its first rim cell.

    ``way_out`` has the height of its saddle to the outside, or is empty.
    """
    others = np.append(np.arange(2, rim.size + 1), np.zeros(way_out.size, np.int64))
    heights = np.append(np.full(rim.size - 1, z[0, 0]), way_out)
    saddles = Saddles.between(np.ones_like(others), others, heights)
    tree, spills = shrink(saddles, rim.size + 1, rim.size + 1)
    return Rim(rim, np.full(rim.size, z[0, 0]), tree), Pits(np.ones(z.shape, np.uint32), spills)


class SpillLevels(Sweep[Rim, TileState, list[Spills], Array]):
    """The tree of a sweep whose tiles call `find_pits`. An answer is the levels of a box's rim."""

    def state_bytes(self, input_bytes: int) -> int:
        return input_bytes + 4  # For the labels.

    def merge(self, box: Box, summaries: Sequence[Rim]) -> tuple[Rim, list[Spills]]:
        cells = JoinedCells([part.ids for part in summaries])
        z = cells.gather([part.z for part in summaries])
        # The block's own rim takes the first numbers, since those are what `shrink` keeps.
        rim = adjacency.rim(box)
        outer = positions(cells.ids, rim)
        within = np.ones(z.size, bool)
        within[outer] = False
        node = np.empty(z.size, np.int64)
        node[np.concatenate([outer, np.flatnonzero(within)])] = np.arange(1, z.size + 1)

        graphs = [
            part.saddles.renumbered(np.insert(node[at], 0, 0))
            for part, at in zip(summaries, cells.parts, strict=True)
        ]
        a, b = adjacency.across_seams(box, cells)
        graphs.append(Saddles.between(node[a], node[b], np.maximum(z[a], z[b])))
        tree, spills = shrink(Saddles.joined(*graphs), z.size + 1, rim.size + 1)
        state = [Spills(spills.terminal[node[at]], spills.floor[node[at]]) for at in cells.parts]
        return Rim(rim, z[outer], tree), state

    def descend(
        self, parts: Sequence[Box], state: list[Spills], answer: Array | None
    ) -> list[Array]:
        return [spills.levels(answer) for spills in state]


@kernel
def _point_downhill(z: Array, out: Array) -> None:
    """Point each inner cell at the lowest of its 3 x 3 block. The first of equals wins."""
    height, width = z.shape
    # For the last three rows, the lowest of each three cells side by side, and its flat index.
    lows, cells = np.empty((3, width), z.dtype), np.empty((3, width), np.int32)
    for row in range(height):
        own, low, cell = z[row], lows[row % 3], cells[row % 3]
        for col in range(width - 2):
            first = np.int32(row * width + col)
            least, at = _lower(own[col], first, own[col + 1], np.int32(first + 1))
            low[col], cell[col] = _lower(least, at, own[col + 2], np.int32(first + 2))
        if row < 2:
            continue
        up, mid, target = lows[(row + 1) % 3], lows[(row + 2) % 3], out[row - 1, 1:]
        up_cell, mid_cell = cells[(row + 1) % 3], cells[(row + 2) % 3]
        for col in range(width - 2):
            least, at = _lower(up[col], up_cell[col], mid[col], mid_cell[col])
            target[col] = _lower(least, at, low[col], cell[col])[1]


@kernel
def _lower(low: float, cell: np.int32, z: float, candidate: np.int32) -> tuple[float, np.int32]:
    """The first of equals wins, and there is no branch, so that the caller vectorises."""
    return (z if z < low else low), (candidate if z < low else cell)


@kernel
def label_pits(target: Array, z: Array, count: int, nodata_drains: bool) -> int:
    """Replace each pointer by the label at the end of its path, and return the count of labels.

    A path ends at a cell that has a label, or at a pit: one that points at itself, and takes the
    next label from ``count``. A path is labelled as soon as it is walked, so none is walked twice.
    """
    for i in range(target.size):
        cell = target[i]
        # Nearly always, the cell or its target has a label already.
        label = target[np.uint32(i) if cell >= LABELLED else cell]
        if label < LABELLED:
            end = cell
            while label < LABELLED and label != end:
                end, label = label, target[label]
            if label < LABELLED:
                outside = nodata_drains and z[end] == -np.inf
                label = np.uint32(LABELLED + (0 if outside else count))
                count += not outside
                target[end] = label
            while cell != end:
                target[cell], cell = label, target[cell]
        target[i] = label
    for i in range(target.size):
        target[i] -= LABELLED
    return count


@kernel
def _lowest_heights(z: Array, labels: Array, floors: Array) -> None:
    """Lower each label's floor to its lowest cell. Nodata is no floor."""
    for i in range(z.size):
        own, floor = z[i], floors[labels[i]]
        floors[labels[i]] = own if (own < floor) & (own > -np.inf) else floor


@kernel
def _relabel(labels: Array, number: Array, out: Array) -> None:
    """As ``number[labels]``, without NumPy's copy of the labels as 64-bit indices."""
    for i in range(labels.size):
        out[i] = number[labels[i]]


@kernel
def _raise(z: Array, labels: Array, levels: Array, out: Array) -> None:
    """Raise each cell to its label's level. No cell is ever lowered."""
    for i in range(z.size):
        own, level = z[i], levels[labels[i]]
        out[i] = level if level > own else own
