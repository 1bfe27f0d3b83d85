"""What each operation of a graph needs. The note travels in the graph, and is never computed."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode
from dask.utils import format_bytes

_PREFIX = "cost-of-"
#: Compression seldom shrinks waiting tiles by more than this, unless most cells are nodata.
_BEST_COMPRESSION = 4


@dataclass(frozen=True)
class Cost:
    """Upper bounds, in bytes."""

    tiles: int
    per_thread: int
    #: Memory however many threads there are: rims, tasks, and tiles that are retained.
    shared: int
    #: Before compression.
    scratch: int = 0
    scratch_dir: str | None = None


def note(token: str, cost: Cost) -> dict[str, DataNode]:
    return {_PREFIX + token: DataNode(_PREFIX + token, cost)}


def notes_in(tasks: Mapping[Any, Any]) -> dict[str, DataNode]:
    return {key: tasks[key] for key in tasks if isinstance(key, str) and key.startswith(_PREFIX)}


def noted(array: da.Array, cost: Cost) -> da.Array:
    """Add a note to an array that dask's own functions made."""
    layers = {**array.dask.layers, _PREFIX + array.name: MaterializedLayer(note(array.name, cost))}
    graph = HighLevelGraph(layers, {**array.dask.dependencies, _PREFIX + array.name: set()})
    return da.Array(graph, array.name, array.chunks, meta=array._meta)


def costs_of(arrays: Iterable[da.Array]) -> list[Cost]:
    layers = {name: layer for array in arrays for name, layer in array.dask.layers.items()}
    notes: dict[str, DataNode] = {}
    for layer in layers.values():
        if layer.is_materialized():
            notes.update(notes_in(layer))
    return [node.value for node in notes.values()]


def free_space(directory: str) -> int:
    """The directory need not exist yet."""
    path = Path(directory)
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


def require_room(scratch: int, free: int, where: str) -> None:
    if scratch // _BEST_COMPRESSION > free:
        raise ValueError(
            f"this run needs at least about {format_bytes(scratch // _BEST_COMPRESSION)} of "
            f"scratch, and {where} has {format_bytes(free)} free. Choose another scratch_dir, "
            'or cache="evict" (--cache evict), which needs none'
        )
