"""Lazy arrays that are made of others: by ``map_overlap``, or of tiles that wait in the cache."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef
from dask.tokenize import tokenize
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input
from xdrain._graph.ancestry import Ancestry, underlying
from xdrain._graph.blueprints import Blueprint, Key, OperationLayer, Tasks
from xdrain._graph.costs import Cost
from xdrain._graph.layout import Index, Layout, PerTile, as_chunk, last_axes
from xdrain._graph.running import kept
from xdrain._graph.scratch import Cache, fetch
from xdrain._graph.writes import writing

#: How many rows of tiles wait for each other, at most, where tasks span a row.
_ROWS_HELD = 4


def overlapping(
    name: str,
    step: Callable[[Box, Mapping[str, object]], Array],
    declared: Input,
    cells: da.Array,
    others: Mapping[str, PerTile[object] | None],
    halo: int,
    dtype: DTypeLike,
) -> da.Array:
    """Apply ``step`` to each tile of one raster, with its halo, and to the other inputs' values."""
    layout = Layout(cells.chunks)
    values = {
        place: {key: given and given.function(layout.box(place)) for key, given in others.items()}
        for place in np.ndindex(layout.numblocks[-2:])
    }
    axes = cells.ndim - 2, cells.ndim - 1
    return da.map_overlap(
        _overlapped,
        cells,
        depth=dict.fromkeys(axes, halo),
        boundary=dict.fromkeys(axes, declared.beyond),
        trim=False,
        allow_rechunk=False,
        chunks=cells.chunks,
        meta=np.empty((0,) * cells.ndim, dtype),
        name=name,
        # Inside a function, dask does not search the values for keys.
        work=partial(_step_at, step, layout, declared.name, values),
    )


def _step_at(
    step: Callable[[Box, Mapping[str, object]], Array],
    layout: Layout,
    name: str,
    values: Mapping[Index, Mapping[str, object]],
    index: Index,
    tile: Array,
) -> Array:
    return step(layout.box(index), {name: tile, **values[index[-2:]]})


def _overlapped(block: Array, work: Callable[[Index, Array], Array], block_id: Index) -> Array:
    return as_chunk(work(block_id, last_axes(block, 2)), block.ndim)


def parked(array: da.Array, cache: Cache) -> da.Array:
    """Return an array whose tiles, once made, wait in the cache until they are needed.

    That suits tiles that are made a row at a time. One that is needed at once never touches the
    disk.
    """
    token, park = tokenize(array, cache), cache.parking().park
    name, waiting = f"{array.name.partition('-')[0]}-{token}", f"park-{token}"
    handles: Tasks = {}
    tiles: Tasks = {}
    for index in np.ndindex(array.numblocks):
        handles[waiting, *index] = Task((waiting, *index), park, TaskRef((array.name, *index)))
        tiles[name, *index] = Task((name, *index), fetch, TaskRef((waiting, *index)))
    rows = min(_ROWS_HELD, array.numblocks[-2]) * array.nbytes // math.prod(array.numblocks[:-1])
    cost = Cost(array.npartitions, 0, rows + array.nbytes * (cache.mode == "retain"))
    layer = OperationLayer(
        Blueprint.of_waiting(handles), cost, True, Ancestry([array]).annotations()
    )
    below = HighLevelGraph.from_collections(waiting, layer, [array])
    graph = HighLevelGraph({**below.layers, name: tiles}, {**below.dependencies, name: {waiting}})
    return da.Array(graph, name, array.chunks, meta=meta_from_array(array))


def is_costly(array: da.Array) -> bool:
    """Tell whether one tile of the array needs a pass over all of them."""
    return Ancestry([array]).waits()


def held_tiles(arrays: Sequence[da.Array], cache: Cache, progress: str | None) -> list[da.Array]:
    """Compute the arrays in one graph. Their tiles wait in the cache while the results live."""
    park = replace(cache.parking(), on_disk=cache.mode != "retain").park
    work = [(array, dict.fromkeys(np.ndindex(array.numblocks), park)) for array in arrays]
    handles, results, first = kept(writing(work), progress), [], 0
    for array in arrays:
        name = f"held-{uuid.uuid4().hex}"
        tasks: Tasks = {
            (name, *index): Task((name, *index), _unpark, TaskRef((handles.name, i)))
            for i, index in enumerate(np.ndindex(array.numblocks), first)
        }
        graph = HighLevelGraph.from_collections(name, tasks, [handles])
        results.append(da.Array(graph, name, array.chunks, meta=meta_from_array(array)))
        first += len(tasks)
    return results


def _unpark(handle: Array) -> Array:
    return fetch(handle.item())


def only_where(
    array: da.Array, layout: Layout, where: Callable[[Box], bool], fill: float
) -> da.Array:
    """Return an array of which only some tiles are read. The others have one value."""
    array, name = underlying(array), f"some-{uuid.uuid4().hex}"
    tasks: Tasks = {}
    for index in np.ndindex(array.numblocks):
        key: Key = (name, *index)
        box = layout.box(index)
        if where(box):
            tasks[key] = Alias(key, (array.name, *index))
        else:
            tasks[key] = Task(key, np.full, (1,) * (array.ndim - 2) + box.shape, fill, array.dtype)
    graph = HighLevelGraph.from_collections(name, tasks, [array])
    return da.Array(graph, name, array.chunks, meta=meta_from_array(array))
