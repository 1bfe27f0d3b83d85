"""Keep the tiles of arrays for several computations, so that their sweeps run once."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._graph.blueprints import Key, Tasks
from xdrain._graph.layers import Ancestry, underlying
from xdrain._graph.layout import Layout
from xdrain._graph.running import kept
from xdrain._graph.scratch import Cache, fetch
from xdrain._graph.writes import writing


def is_costly(array: da.Array) -> bool:
    """Tell whether one tile of the array needs a pass over all of them."""
    return Ancestry([array]).waits()


def held(arrays: Sequence[da.Array], cache: Cache, progress: str | None) -> list[da.Array]:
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
