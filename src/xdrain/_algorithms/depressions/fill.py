"""Spill levels: how high water stands on each cell before it escapes.

Tiles exchange graphs of their rims, as in Barnes (2016), "Parallel Priority-Flood depression
filling for trillion cell digital elevation models on desktops or clusters", Computers &
Geosciences 96. Within a tile no cell meets a priority queue: cells are grouped by the pit that
they drain to, and only the graph of those groups is flooded.

Nodata is a height of minus infinity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xdrain._algorithms.depressions.saddles import Passes, Spills, passes_between, shrink
from xdrain._algorithms.tiles.box import Array, Box, Union, positions
from xdrain._algorithms.tiles.decoding import Heights
from xdrain._algorithms.tiles.jit import kernel

#: Set in a cell's entry once that holds a label, in place of the index of a lower cell.
_LABELLED = np.uint32(1 << 31)


class _Rim(NamedTuple):
    """Rim cells, and a tree of passes in which node i + 1 is the i-th of them."""

    ids: Array
    z: Array
    passes: Passes


class Filled(NamedTuple):
    """A filled tile, in the stored dtype, and the water levels over its voids."""

    elevation: Array
    voids: Array
    void_levels: Array


@dataclass(frozen=True)
class Fill:
    """Raise each cell to its spill level.

    The inputs are stored heights, any mask of sinks, and any numbered cells that are open sea.
    """

    heights: Heights
    nodata_drains: bool = True
    edge_drains: bool = True

    def state_bytes(self, inputs: int) -> int:
        return inputs + 4

    def summarise(self, box: Box, *tiles: Any) -> tuple[_Rim, Any]:
        stored, sinks, seeds = tiles
        z = self.heights(box, stored, -np.inf)
        rim, border = box.rim(), box.border()
        rim_cells = box.local(rim)
        outlets = np.flatnonzero(sinks) if sinks is not None else np.empty(0, np.int64)
        if seeds is not None:
            outlets = np.concatenate([outlets, self._open_sea(box, z, *seeds)])
        if self.edge_drains:
            rows, cols = np.divmod(border, box.width)
            on_edge = (rows == 0) | (rows == box.height - 1) | (cols == 0) | (cols == box.width - 1)
            outlets = np.concatenate([outlets, box.local(border[on_edge])])

        labels = np.empty(z.shape, np.uint32)
        flat = labels.reshape(-1)
        _point_downhill(z, labels)
        for ends in (box.local(border), outlets):
            flat[ends] = ends
        _shorten_paths(flat)
        flat[outlets] = _LABELLED
        rim_z = z.flat[rim_cells]
        draining = (flat[rim_cells] == _LABELLED) | (self.nodata_drains & (rim_z == -np.inf))
        flat[rim_cells] = _LABELLED + 1 + np.arange(rim.size)
        count = _label_pits(flat, z.reshape(-1), rim.size + 1, self.nodata_drains)

        passes = Passes(*passes_between(z, labels))
        if draining.any():
            nodes = np.flatnonzero(draining) + 1
            passes = Passes.joined(passes, Passes.between(nodes * 0, nodes, rim_z[draining]))
        tree, spills = shrink(passes, count, rim.size + 1)
        return _Rim(rim, rim_z, tree), (stored, labels, spills)

    def _open_sea(self, box: Box, z: Array, ids: Array, numbers: Array) -> Array:
        cells = box.local(ids)
        return cells[z.flat[cells] == -np.inf]

    def merge(self, box: Box, summaries: Sequence[_Rim]) -> tuple[_Rim, Any]:
        cells = Union([part.ids for part in summaries])
        z = cells.gather([part.z for part in summaries])
        rim = box.rim()
        outer = positions(cells.ids, rim)
        inner = np.ones(z.size, bool)
        inner[outer] = False
        node = np.empty(z.size, np.int64)
        node[np.concatenate([outer, np.flatnonzero(inner)])] = np.arange(1, z.size + 1)

        graphs, owner = [], np.empty(z.size, np.int64)
        for i, (part, at) in enumerate(zip(summaries, cells.parts, strict=True)):
            graphs.append(part.passes.renumbered(np.insert(node[at], 0, 0)))
            owner[at] = i
        cols = cells.ids % box.width
        for down, right in ((0, 1), (1, -1), (1, 0), (1, 1)):
            b = positions(cells.ids, cells.ids + down * box.width + right)
            a = np.flatnonzero((b >= 0) & (cols[b] == cols + right) & (owner[b] != owner))
            graphs.append(Passes.between(node[a], node[b[a]], np.maximum(z[a], z[b[a]])))
        tree, spills = shrink(Passes.joined(*graphs), z.size + 1, rim.size + 1)
        state = [Spills(spills.terminal[node[at]], spills.floor[node[at]]) for at in cells.parts]
        return _Rim(rim, z[outer], tree), state

    def descend(self, parts: Sequence[Box], state: list[Spills], answer: Any) -> list[Array]:
        return [spills.levels(answer) for spills in state]

    def finish(self, box: Box, state: Any, answer: Any) -> Any:
        stored, labels, spills = state
        levels = spills.levels(answer) + 0  # Which of -0.0 and 0.0 won depends on the tiling.
        z = self.heights.storage.values(box, stored, -np.inf)
        surface = np.empty(z.shape, z.dtype)
        _raise(z.reshape(-1), labels.reshape(-1), levels, surface.reshape(-1))
        return self._result(stored, z, surface)

    def _result(self, stored: Array, z: Array, surface: Array) -> Any:
        """Give the filled ``surface`` the stored dtype and form of nodata."""
        if z.min() > -np.inf:
            elevation = surface.astype(stored.dtype, copy=False)
            return Filled(elevation, np.empty(0, np.int64), np.empty(0, z.dtype))
        missing = z == -np.inf
        elevation = stored.copy()
        np.copyto(elevation, surface, "unsafe", where=~missing)
        voids = np.flatnonzero(missing & (surface > z))
        return Filled(elevation, voids, surface.flat[voids])

    def elevation(self, box: Box, filled: Filled) -> Array:
        return filled.elevation

    def surface(self, box: Box, filled: Filled) -> Array:
        """Return the floats that water flows over: voids are filled, and other nodata is NaN."""
        z = self.heights.storage.values(box, filled.elevation)
        z.flat[filled.voids] = filled.void_levels  # With voids there is nodata, so z is a copy.
        return z


class Depth(Fill):
    """The filled surface less the heights, as floats."""

    def _result(self, stored: Array, z: Array, surface: Array) -> Array:
        with np.errstate(invalid="ignore"):  # Nodata is -inf in both, and so comes out as NaN.
            return np.where(z > -np.inf, surface - z, np.nan)


@kernel
def _point_downhill(z: Array, out: Array) -> None:
    """Point each inner cell at the lowest of its 3 x 3 block. The first of equals wins."""
    height, width = z.shape
    for row in range(1, height - 1):
        up, mid, down, target = z[row - 1], z[row], z[row + 1], out[row]
        w = np.int32(width)
        for col in range(width - 2):
            low, step = up[col], np.int32(0)
            low, step = _lower(low, step, up[col + 1], np.int32(1))
            low, step = _lower(low, step, up[col + 2], np.int32(2))
            low, step = _lower(low, step, mid[col], w)
            low, step = _lower(low, step, mid[col + 1], np.int32(w + 1))
            low, step = _lower(low, step, mid[col + 2], np.int32(w + 2))
            low, step = _lower(low, step, down[col], np.int32(2 * w))
            low, step = _lower(low, step, down[col + 1], np.int32(2 * w + 1))
            low, step = _lower(low, step, down[col + 2], np.int32(2 * w + 2))
            target[col + 1] = (row - 1) * width + col + step


@kernel
def _lower(low: float, step: np.int32, z: float, candidate: np.int32) -> tuple[float, np.int32]:
    return (z if z < low else low), (candidate if z < low else step)


@kernel
def _shorten_paths(target: Array) -> None:
    """Jump pointers in both directions, without branches, until most point at their pit."""
    for i in range(target.size):
        target[i] = target[target[i]]
    for i in range(target.size):
        cell = np.uint64(target.size - 1 - i)
        target[cell] = target[target[target[cell]]]


@kernel
def _label_pits(target: Array, z: Array, count: int, nodata_drains: bool) -> int:
    """Replace each pointer by the label at the end of its path, and return the count of labels."""
    for i in range(target.size):
        cell = target[i]
        label = target[np.uint32(i) if cell >= _LABELLED else cell]
        if label < _LABELLED:
            end = cell
            while label < _LABELLED and label != end:
                end, label = label, target[label]
            if label < _LABELLED:
                outside = nodata_drains and z[end] == -np.inf
                label = np.uint32(_LABELLED + (0 if outside else count))
                count += not outside
                target[end] = label
            while cell != end:
                target[cell], cell = label, target[cell]
        target[i] = label
    for i in range(target.size):
        target[i] -= _LABELLED
    return count


@kernel
def _raise(z: Array, labels: Array, levels: Array, out: Array) -> None:
    for i in range(z.size):
        own, level = z[i], levels[labels[i]]
        out[i] = level if level > own else own
