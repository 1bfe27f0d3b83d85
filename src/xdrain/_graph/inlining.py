"""Make an input's tiles inside the task that uses them.

If a tile were a task of its own, dask would be free to make it early and hold it until its consumer
is ready, which behind a merge means holding the whole raster. So each consumer gets its own copy of
the tasks that lead to the tile, back to the source or to the small results of an earlier sweep.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.task_spec import DataNode, GraphNode, Task, TaskRef

from xdrain._graph.costs import notes_in

Key: TypeAlias = Any
Index: TypeAlias = tuple[int, ...]

#: The prefix of tasks whose results are meant to wait: summaries, answers and parked tiles.
WAITING = "hydro_"


def rows_fit(array: da.Array) -> bool:
    """Tell whether three rows of the array's tiles are little enough to hold in memory."""
    return bool(3 * array.chunksize[-2] * array.shape[-1] * array.itemsize <= 256 << 20)


def _name(key: Key) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


class _Recipe:
    """Tasks that run in order inside another. Values beyond ``inputs`` only delay the start."""

    def __init__(self, steps: Sequence[GraphNode], inputs: Sequence[Key]) -> None:
        self.steps, self.inputs = steps, inputs

    def __call__(self, *values: Any) -> Any:
        known = dict(zip(self.inputs, values, strict=False))
        uses = Counter(key for step in self.steps for key in step.dependencies)
        for step in self.steps:
            known[step.key] = step(known)
            for key in step.dependencies:
                uses[key] -= 1
                if not uses[key]:
                    del known[key]
        return known[self.steps[-1].key if self.steps else self.inputs[0]]


class Feed:
    """The tiles of one dask array, for the tasks of a graph that is being built in ``tasks``.

    A chunk that straddles tiles, as after a crop, waits for all of them, which holds a few rows of
    tiles. If that is too much, or with ``repeat``, each of those tiles makes the chunk for itself.
    """

    def __init__(self, array: da.Array, tasks: dict[Key, Any], repeat: bool) -> None:
        self._most_owners = 9 if repeat or not rows_fit(array) else 1
        self.array, self._tasks = array, tasks
        self._source = dict(array.dask)
        self._nodes: dict[Key, GraphNode] = convert_legacy_graph(self._source)
        tasks.update(notes_in(self._source))
        self._owners: dict[Key, list[Key]] = {}
        self._shared: set[Key] = set()
        self._plans: dict[Key, tuple[list[GraphNode], list[Key]]] = {}
        for index in np.ndindex(array.numblocks):
            self._claim((array.name, *index))

    def _fixed(self, key: Key) -> bool:
        """Tell whether a task must not be copied: it is data, a future, or waits by design."""
        node = self._nodes.get(key)
        if node is None or isinstance(node, DataNode) or _name(key).startswith(WAITING):
            return True
        # The two ends of a peer-to-peer shuffle can run only once.
        near = (self._nodes.get(other) for other in (key, *node.dependencies))
        return any(other is not None and other.block_fusion for other in near)

    def _claim(self, tile: Key) -> None:
        """Find the tasks that lead to this tile, and mark those that lead to too many."""
        stack = [tile]
        while stack:
            key = stack.pop()
            if key in self._shared or tile in self._owners.get(key, ()):
                continue
            if key not in self._owners and self._fixed(key):
                self._adopt(key)
                continue
            owners = self._owners.setdefault(key, [])
            owners.append(tile)
            if len(owners) > self._most_owners:
                self._shared.add(key)
            stack.extend(self._nodes[key].dependencies)

    def _adopt(self, key: Key) -> None:
        stack = [key]
        while stack:
            key = stack.pop()
            if key not in self._tasks and key in self._source:
                node = self._nodes.get(key)
                self._tasks[key] = self._source[key] if node is None else node
                stack.extend(() if node is None else node.dependencies)

    def _plan(self, index: Index) -> tuple[list[GraphNode], list[Key]]:
        """Return a tile's own tasks in running order, and the other keys that they need."""
        tile = (self.array.name, *(i % n for i, n in zip(index, self.array.numblocks, strict=True)))
        if tile not in self._plans:
            steps, inputs, seen, stack = [], [], set(), [(tile, False)]
            while stack:
                key, ready = stack.pop()
                if ready:
                    steps.append(self._nodes[key])
                elif key not in seen:
                    seen.add(key)
                    if key in self._shared or key not in self._owners:
                        inputs.append(key)
                    else:
                        stack.append((key, True))
                        stack.extend((k, False) for k in _ordered(self._nodes[key].dependencies))
            self._plans[tile] = steps, inputs
        return self._plans[tile]

    def waits_for(self, index: Index) -> list[Key]:
        """Return the results of earlier sweeps that this tile needs."""
        found: list[Key] = []
        seen: set[Key] = set()
        stack = list(self._plan(index)[1])
        while stack and not found:
            key = stack.pop()
            if _name(key).startswith(WAITING):
                found.append(key)
            elif key in self._shared and key not in seen and len(seen) < 64:
                seen.add(key)
                stack.extend(_ordered(self._nodes[key].dependencies))
        return found

    def is_parked(self, index: Index) -> bool:
        """Tell whether the tile comes from parked results alone, and so is cheap to have again."""
        steps, inputs = self._plan(index)
        waiting = all(_name(key).startswith(WAITING) for key in inputs)
        return waiting and all(step.dependencies for step in steps)

    def read(self, index: Index, use: str, gates: Sequence[Key] = ()) -> Task:
        """Return a task, to nest in another, that gives the tile.

        Tasks that several tiles share stay separate. They are copied once for each ``use``, and
        the copies wait for the ``gates`` of the first tile that needs them.
        """
        steps, inputs = self._plan(index)
        stack = list(inputs)
        while stack:
            key = stack.pop()
            if key in self._shared and (copy := self._renamed(key, use)) not in self._tasks:
                node = self._nodes[key]
                needs = _ordered(node.dependencies)
                waits = () if self._shared.intersection(needs) else gates
                self._tasks[copy] = self._task(copy, [node], needs, use, waits)
                stack.extend(needs)
        return self._task(None, steps, inputs, use, ())

    def _renamed(self, key: Key, use: str) -> Key:
        if key not in self._shared:
            return key
        name = f"{_name(key)}-{use}"
        return (name, *key[1:]) if isinstance(key, tuple) else name

    def _task(
        self, key: Key, steps: list[GraphNode], inputs: list[Key], use: str, gates: Sequence[Key]
    ) -> Task:
        needs = [*(self._renamed(other, use) for other in inputs), *gates]
        return Task(key, _Recipe(steps, inputs), *map(TaskRef, needs))


def _ordered(keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=str)
