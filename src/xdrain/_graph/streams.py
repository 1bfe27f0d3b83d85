"""Lazy arrays whose tiles come from sources that can only be read from their start.

One task reads such a stream, once, and parks its parts. A tile waits for those that it needs.
"""

import operator
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles.box import Array
from xdrain._graph.blueprints import Blueprint, Key, OperationLayer, Tasks
from xdrain._graph.costs import Cost
from xdrain._graph.layout import Layout, PerTile
from xdrain._graph.scratch import Cache, Parking
from xdrain._graph.tiling import Chunks


@dataclass(frozen=True)
class Stream:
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
