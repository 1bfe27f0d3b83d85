"""Run graphs, on whichever scheduler is in force."""

import gc
import socket
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from types import FunctionType, ModuleType
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.diagnostics.progress import ProgressBar
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from xdrain._graph.costs import costs_of, free_space, require_room
from xdrain._graph.inlining import Index
from xdrain._graph.scratch import scratch_directory

Actions = Mapping[Index, Callable[[Any], Any]]


def for_each(
    label: str, work: Sequence[tuple[da.Array, Actions]], progress: bool = False
) -> list[Any]:
    """Apply actions to chunks of arrays, all in one graph, and return their results in order.

    A chunk that has no action is not made.
    """
    name = f"{label}-{uuid.uuid4().hex}"
    pairs = [(array.name, *pair) for array, actions in work for pair in actions.items()]
    if not pairs:
        return []
    tasks = {
        (name, i): Task((name, i), boxed, action, TaskRef((source, *index)))
        for i, (source, index, action) in enumerate(pairs)
    }
    graph = HighLevelGraph.from_collections(name, tasks, [array for array, _ in work])
    results = da.Array(graph, name, ((1,) * len(tasks),), meta=np.empty(0, object))
    client = _client()
    if not (progress and client):
        with ProgressBar(out=sys.stderr, dt=0.25) if progress else nullcontext():
            return list(dask.compute(results)[0])
    from distributed import progress as show

    future = client.compute(results)
    with redirect_stdout(sys.stderr):
        show(future, interval="250ms")
    return list(future.result())


def boxed(function: Callable[..., Any], *args: Any) -> Any:
    """Return any result as a chunk of one object."""
    box = np.empty(1, object)
    box[0] = function(*args)
    return box


def held_by(roots: Iterable[Any], kinds: tuple[type, ...]) -> Iterator[Any]:
    """Yield the objects of these kinds that the roots hold, however deeply."""
    opaque = (type, ModuleType, FunctionType, TaskRef, np.ndarray)
    stack = list(roots)
    seen = set()
    while stack:
        item = stack.pop()
        if id(item) in seen or isinstance(item, opaque):
            continue
        seen.add(id(item))
        if isinstance(item, kinds):
            yield item
        else:
            stack.extend(filter(gc.is_tracked, gc.get_referents(item)))


def _client() -> Any:
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "futures") else None


def thread_count() -> int:
    if client := _client():
        return sum(client.nthreads().values())
    return dask.config.get("num_workers", None) or CPU_COUNT


def require_scratch(arrays: Iterable[da.Array]) -> None:
    """Refuse a graph whose waiting tiles will not fit, on this machine or on the cluster's."""
    largest = max(costs_of(arrays), key=lambda cost: cost.scratch, default=None)
    if largest is None or not largest.scratch:
        return
    if client := _client():
        disks = dict(client.run(_disk, largest.scratch_dir).values())
        if disks:  # An adaptive cluster may have no workers yet.
            require_room(largest.scratch, sum(disks.values()), "the cluster")
    else:
        directory = scratch_directory(largest.scratch_dir)
        require_room(largest.scratch, free_space(directory), directory)


def _disk(directory: str | None) -> tuple[str, int]:
    return socket.gethostname(), free_space(scratch_directory(directory))
