"""Lazy arrays that dask's own functions make: sources, and stencils by ``map_overlap``."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import partial

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.blockwise import BlockwiseDepDict, blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input
from xdrain._graph.blueprints import Blueprint, OperationLayer, Tasks
from xdrain._graph.costs import Cost
from xdrain._graph.layers import Ancestry
from xdrain._graph.layout import Index, Layout, PerTile, without_slices
from xdrain._graph.scratch import Cache, fetch
from xdrain._graph.tiling import Chunks

#: How many rows of tiles wait for each other, at most, where tasks span a row.
_ROWS_HELD = 4


class _Makers(BlockwiseDepDict):  # type: ignore[misc]
    """Each tile's function. Its token spares dask from hashing them all."""

    def __init__(self, makers: Mapping[Index, object], numblocks: Index, token: str) -> None:
        super().__init__(makers, numblocks=numblocks)
        self._token = token

    def __dask_tokenize__(self) -> str:
        return self._token


def generate(
    label: str, source: PerTile[Callable[[], Array]], chunks: Chunks, dtype: DTypeLike
) -> da.Array:
    """Return a lazy 2-D array. For each tile, ``source`` gives a function that makes it.

    It is blockwise, so that dask reads a tile inside the expression that uses it, and no sooner.
    """
    name, layout = f"{label}-{tokenize(source, chunks, dtype)}", Layout(chunks)
    makers = {index: source.function(layout.box(index)) for index in np.ndindex(layout.numblocks)}
    tiles = _Makers(makers, layout.numblocks, name)
    layer = blockwise(operator.call, name, "yx", tiles, "yx", numblocks={})
    graph = HighLevelGraph.from_collections(name, layer)
    return da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))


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
    return work(block_id, without_slices(block, 0))[(None,) * (block.ndim - 2)]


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
