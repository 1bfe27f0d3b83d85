"""Lazy arrays whose tiles do not wait: sources, overlaps, delays, and whole rasters."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from xdrain._algorithms.tiles.box import Array
from xdrain._graph.costs import Cost, noted
from xdrain._graph.inlining import WAITING, Feed, Index, Key
from xdrain._graph.layout import Layout, PerTile, plane, tiles_of
from xdrain._graph.tiling import Chunks


def generate(label: str, source: PerTile, chunks: Chunks, dtype: Any) -> da.Array:
    """Return a lazy 2-D array. For each tile, ``source`` gives a function that makes it."""
    name = f"{label}-{tokenize(source, chunks, dtype)}"
    layout = Layout(chunks)
    tasks = {
        (name, *i): Task((name, *i), source.function(layout.box(i)))
        for i in np.ndindex(layout.numblocks)
    }
    graph = HighLevelGraph.from_collections(name, tasks)
    return da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))


def overlapping(
    label: str, function: Any, z: da.Array, extra: Any, dtype: Any, halo: int
) -> da.Array:
    """See `Engine.stencil`."""
    layout = Layout(z.chunks)
    rows = [extra and extra.function(layout.box((i, 0))) for i in range(z.numblocks[-2])]
    axes = z.ndim - 2, z.ndim - 1
    cells = da.map_overlap(
        _overlapped,
        z,
        depth=dict.fromkeys(axes, halo),
        boundary=dict.fromkeys(axes, np.nan),
        trim=False,
        allow_rechunk=False,
        chunks=z.chunks,
        meta=np.empty((0,) * z.ndim, dtype),
        name=f"{label}-{tokenize(function, z, extra)}",
        work=partial(_in_row, function, layout, rows),
    )
    return noted(cells, Cost(z.npartitions, 0, 5 * z.nbytes // math.prod(z.numblocks[:-1])))


def _in_row(function: Any, layout: Layout, rows: list[Any], index: Index, tile: Array) -> Array:
    return function(layout.box(index), tile, rows[index[-2]])


def _overlapped(block: Array, work: Any, block_id: Index) -> Array:
    return work(block_id, plane(block))[(None,) * (block.ndim - 2)]


def delay(array: da.Array, other: da.Array) -> da.Array:
    """Return ``array`` with each tile made only once the same tile of ``other`` exists."""
    token = tokenize(array, other)
    name, tasks = f"after-{token}", dict[Key, Any]()
    feed = Feed(array, tasks, repeat=True)
    for index in np.ndindex(array.numblocks):
        gate = (other.name, *(i % n for i, n in zip(index, other.numblocks, strict=True)))
        tile = feed.read(index, token, [gate])
        tasks[name, *index] = Task((name, *index), _first, tile, TaskRef(gate))
    graph = HighLevelGraph.from_collections(name, tasks, [other])
    return da.Array(graph, name, array.chunks, meta=array._meta)


def _first(value: Any, *gates: Any) -> Any:
    return value


def in_one_task(label: str, function: Callable[..., Array], arrays: Sequence[da.Array]) -> da.Array:
    """See `whole`."""
    joined = (array.rechunk({-2: -1, -1: -1}, method="tasks") for array in arrays)
    name = f"{WAITING}{label}-{tokenize(function, arrays)}"  # So that no consumer copies the task.
    meta = np.empty((0,) * arrays[0].ndim)
    cells = da.map_blocks(partial(_on_planes, function), *joined, name=name, meta=meta)
    held = math.prod(cells.chunksize) * (2 * sum(array.itemsize for array in arrays) + 64)
    return noted(cells.rechunk(tiles_of(arrays), method="tasks"), Cost(1, 0, held))


def _on_planes(function: Callable[..., Array], *blocks: Array) -> Array:
    return function(*map(plane, blocks))[(None,) * (blocks[0].ndim - 2)]
