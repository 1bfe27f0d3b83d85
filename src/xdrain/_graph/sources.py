"""Lazy arrays whose tiles come from elsewhere: functions, sequential files, or another grid."""

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, product
from typing import Protocol

import dask.array as da
import numpy as np
from dask.blockwise import BlockwiseDepDict, blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._graph.blueprints import Blueprint, Key, OperationLayer, Tasks
from xdrain._graph.costs import Cost
from xdrain._graph.layout import Chunks, Index, Layout, PerTile
from xdrain._graph.scratch import Cache, Parking

#: From a tile's box, its window, and the window's cells, to the tile. Both have slices first.
Pick = Callable[[Box, Box, Array], Array]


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


@dataclass(frozen=True)
class Stream:
    """A source that gives its ``parts`` in order, and ``nbytes`` in all."""

    parts: Callable[[], Generator[Array, None, None]]
    nbytes: int


class Maker(Protocol):
    """Makes one tile from parked parts."""

    def needs(self) -> Sequence[tuple[int, int]]:
        """Return the number of the stream, and of the part within it, for each."""

    def __call__(self, *parked: object) -> Array: ...


def streamed(
    label: str,
    source: PerTile[Maker],
    streams: dict[int, Stream],
    chunks: Chunks,
    dtype: DTypeLike,
    cache: Cache,
) -> da.Array:
    """Return a lazy 2-D array. For each tile, ``source`` gives a function that makes it."""
    token, layout = tokenize(source, chunks, dtype, cache), Layout(chunks)
    name = f"{label}-{token}"
    waiting: Tasks = {}
    tiles: Tasks = {}
    wanted: dict[int, set[int]] = {}
    for index in np.ndindex(layout.numblocks):
        maker, keys = source.function(layout.box(index)), []
        for stream, part in maker.needs():
            wanted.setdefault(stream, set()).add(part)
            # A name for each. A cluster spreads the many tasks of one name over its workers, and
            # would send each of them the whole stream.
            key: Key = (f"part-{token}-{stream}-{part}", 0)
            waiting[key] = Task(key, operator.getitem, TaskRef((f"decode-{token}", stream)), part)
            keys.append(key)
        tiles[name, *index] = Task((name, *index), maker, *map(TaskRef, keys))
    nbytes = sum(streams[stream].nbytes for stream in wanted)
    for stream, parts in wanted.items():
        key = (f"decode-{token}", stream)
        waiting[key] = Task(key, partial(_park, streams[stream], parts, cache.parking()))
    on_disk = cache.mode == "disk"
    cost = Cost(len(tiles), 0, nbytes * (not on_disk), nbytes * on_disk, cache.directory)
    decoding = OperationLayer(Blueprint.of_waiting(waiting), cost, waits=bool(waiting))
    layers = {f"decode-{token}": decoding, name: tiles}
    graph = HighLevelGraph(layers, {f"decode-{token}": set(), name: {f"decode-{token}"}})
    return da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))


def _park(stream: Stream, wanted: Collection[int], parking: Parking) -> dict[int, object]:
    """Read no further than the last part that is wanted."""
    with closing(stream.parts()) as parts:
        numbered = zip(range(max(wanted) + 1), parts, strict=False)
        return {i: parking.park(np.ascontiguousarray(part)) for i, part in numbered if i in wanted}


def from_windows(
    source: da.Array, tiles: Chunks, window_of: Callable[[Box], Box], pick: Pick, dtype: DTypeLike
) -> da.Array:
    """The result has the source's chunks along the leading axes."""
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
        step = _FromWindow(pick, box, window, [parts.box(part) for part in needed], source.dtype)
        for lead in np.ndindex(source.numblocks[:-2]):
            chunks = (TaskRef((source.name, *lead, *part)) for part in needed)
            index: Index = (*lead, *place)
            shape = tuple(sizes[i] for sizes, i in zip(source.chunks, lead, strict=False))
            tasks[name, *index] = Task((name, *index), partial(step, shape), *chunks)
    graph = HighLevelGraph.from_collections(name, tasks, [source])
    meta = np.empty((0,) * source.ndim, dtype)
    return da.Array(graph, name, (*source.chunks[:-2], *tiles), meta=meta)


@dataclass(frozen=True)
class _FromWindow:
    """Join the chunks that a window overlaps, and pick one tile of each of their slices from it."""

    pick: Pick
    box: Box
    window: Box
    parts: list[Box]
    dtype: DTypeLike

    def __call__(self, leading: Index, *chunks: Array) -> Array:
        """``leading`` is the chunks' shape along the leading axes."""
        window = self.window
        cells = np.empty((math.prod(leading), *window.shape), self.dtype)
        for part, chunk in zip(self.parts, chunks, strict=True):
            own = np.reshape(chunk, (-1, *part.shape))
            cells[:, *part.slices_in(window)] = own[:, *window.slices_in(part)]
        return self.pick(self.box, window, cells).reshape(*leading, *self.box.shape)
