"""Run per-tile functions and sweeps: at once on NumPy arrays, and as a graph on dask arrays.

Arrays are north-up and end in (y, x). Leading axes are independent slices, and broadcast where they
have length 1. dask arrays share their tiles, and have one slice in each chunk.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from xdrain._algorithms.tiles.box import Array, Box, Sweep
from xdrain._graph import halos
from xdrain._graph.arrays import in_one_task, overlapping
from xdrain._graph.builder import Builder
from xdrain._graph.inlining import Feed, Index, rows_fit
from xdrain._graph.layout import Layout, tiles_of
from xdrain._graph.running import boxed, for_each
from xdrain._graph.tree import Tree, picked, redo

Cells: TypeAlias = Any
"""A NumPy or a dask array."""


class Output(NamedTuple):
    """One array that a sweep gives. ``pick`` makes its tile from the box and the tile's result."""

    dtype: Any
    pick: Callable[[Box, Any], Array] | None = None


@dataclass(frozen=True)
class Engine:
    """``cache`` is "retain", "disk" or "evict".

    Inputs are arrays, `PerTile` objects or None. With a ``halo``, every array's tile comes with
    that many cells around it.
    """

    cache: str = "retain"
    scratch_dir: str | None = None

    def map(
        self, label: str, function: Callable[..., Array], *inputs: Any, dtype: Any, halo: int = 0
    ) -> Cells:
        """Make each tile by ``function(box, *tiles)``."""
        if not _lazy(inputs):
            return _at_once(lambda box, *tiles: [function(box, *tiles)], inputs, halo)[0]
        graph = Builder(self.cache, self.scratch_dir, label, function, inputs, halo)
        return graph.array(
            label, dtype, lambda key, i: Task(key, function, graph.box(i), *graph.read(i, "map"))
        )

    def stencil(
        self,
        label: str,
        function: Callable[..., Array],
        z: Cells,
        extra: Any,
        dtype: Any,
        halo: int,
    ) -> Cells:
        """As `map`, by ``map_overlap``, of floats and of None or a `PerTile` that goes by rows.

        That holds three rows of tiles, needs tiles as thick as the halo, and would hold the
        results of a sweep whole. Where it does not serve, the tiles exchange strips.
        """
        if not (
            isinstance(z, da.Array)
            and rows_fit(z)
            and min(map(min, z.chunks[-2:])) >= halo
            and not Feed(z, {}, repeat=False).waits_for((0,) * z.ndim)
        ):
            return self.map(label, function, z, extra, dtype=dtype, halo=halo)
        return overlapping(label, function, z, extra, dtype, halo)

    def collect(
        self, label: str, function: Callable[..., Any], *inputs: Any, where: Any = None
    ) -> list[Any]:
        """Compute ``function(box, *tiles)`` now, for the tiles whose box passes ``where``."""
        if not _lazy(inputs):
            return [function(box, *tiles) for box, tiles in _slices(inputs, 0)]
        layout = Layout(tiles_of(inputs))
        results = self.map(label, partial(boxed, function), *inputs, dtype=object)
        wanted = (i for i in np.ndindex(layout.numblocks) if where is None or where(layout.box(i)))
        return for_each(label, [(results, dict.fromkeys(wanted, np.ndarray.item))])

    def sweep(
        self, label: str, algorithm: Sweep, *inputs: Any, outputs: Sequence[Output], halo: int = 0
    ) -> list[Cells]:
        """Summarise each tile, merge up a tree, push the answers down, and finish each tile."""
        if not _lazy(inputs):

            def one_tile(box: Box, *tiles: Any) -> list[Array]:
                result = redo(algorithm, box, None, *tiles)
                return [picked(output.pick, box, result) for output in outputs]

            return _at_once(one_tile, inputs, halo)
        graph = Builder(self.cache, self.scratch_dir, label, algorithm, inputs, halo)
        results: dict[Index, Task | TaskRef] = {}
        for lead in np.ndindex(graph.numblocks[:-2]):
            results.update(Tree(graph, algorithm, lead).results())
        return [
            graph.array(
                label,
                dtype,
                lambda key, i, pick=pick: Task(key, picked, pick, graph.box(i), results[i]),  # type: ignore[misc]
                pick,
            )
            for dtype, pick in outputs
        ]


def whole(label: str, function: Callable[..., Array], *arrays: Cells) -> Cells:
    """Return float64 cells that ``function(*planes)`` makes of each whole slice, in one task."""
    if not _lazy(arrays):
        return _at_once(lambda box, *planes: [function(*planes)], arrays, 0)[0]
    return in_one_task(label, function, arrays)


def _lazy(inputs: Sequence[Any]) -> bool:
    return any(isinstance(item, da.Array) for item in inputs)


def _shape_of(inputs: Sequence[Any]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(item.shape for item in inputs if isinstance(item, np.ndarray)))


def _slices(inputs: Sequence[Any], halo: int) -> Iterator[tuple[Box, list[Any]]]:
    """Treat each slice of NumPy arrays as one tile."""
    *lead, height, width = _shape_of(inputs)
    box = Box.whole(height, width)

    def tile(item: Any, index: Index) -> Any:
        if not isinstance(item, np.ndarray):
            return item and item.function(box)
        cells = item[tuple(i % n for i, n in zip(index, item.shape, strict=False))]
        return halos.surround(box, halo, cells) if halo else cells

    return ((box, [tile(item, index) for item in inputs]) for index in np.ndindex(*lead))


def _at_once(function: Callable[..., list[Array]], inputs: Sequence[Any], halo: int) -> list[Array]:
    slices = [function(box, *tiles) for box, tiles in _slices(inputs, halo)]
    return [
        (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(_shape_of(inputs))
        for parts in zip(*slices, strict=True)
    ]
