"""Make each tile from a window of an array on another grid."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate, product

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._graph.blueprints import Tasks
from xdrain._graph.layout import Index, Layout
from xdrain._graph.tiling import Chunks

#: From a tile's box, its window, and the window's cells, to the tile.
Pick = Callable[[Box, Box, Array], Array]


def from_windows(
    source: da.Array, tiles: Chunks, window_of: Callable[[Box], Box], pick: Pick, dtype: DTypeLike
) -> da.Array:
    """The source has one slice in each chunk."""
    name, layout = f"sample-{tokenize(source, tiles, pick)}", Layout(tiles)
    parts = Layout(source.chunks[-2:])
    starts = [[0, *accumulate(sizes)] for sizes in source.chunks[-2:]]
    tasks: Tasks = {}
    for place in np.ndindex(layout.numblocks):
        box = layout.box(place)
        window = window_of(box)
        spans = (
            range(bisect_right(edges, low) - 1, bisect_left(edges, high) if low < high else 0)
            for edges, low, high in zip(starts, window[0:4:2], window[1:4:2], strict=True)
        )
        needed = list(product(*spans))
        step = _Step(pick, box, window, [parts.box(part) for part in needed], source.dtype)
        for lead in np.ndindex(source.numblocks[:-2]):
            chunks = (TaskRef((source.name, *lead, *part)) for part in needed)
            index: Index = (*lead, *place)
            tasks[name, *index] = Task((name, *index), step, len(lead), *chunks)
    graph = HighLevelGraph.from_collections(name, tasks, [source])
    meta = np.empty((0,) * source.ndim, dtype)
    return da.Array(graph, name, (*source.chunks[:-2], *tiles), meta=meta)


class _Step:
    def __init__(
        self, pick: Pick, box: Box, window: Box, parts: list[Box], dtype: DTypeLike
    ) -> None:
        self._pick, self._box, self._window, self._parts, self._dtype = (
            pick,
            box,
            window,
            parts,
            dtype,
        )

    def __call__(self, leading: int, *chunks: Array) -> Array:
        window = self._window
        cells = np.empty(window.shape, self._dtype)
        for part, chunk in zip(self._parts, chunks, strict=True):
            cells[part.slices_in(window)] = np.reshape(chunk, part.shape)[window.slices_in(part)]
        return self._pick(self._box, window, cells)[(None,) * leading]
