"""Layers whose tasks are built only when dask asks for them.

So a call returns at once, however many tiles it has. And a cluster is sent the few facts from which
its scheduler builds the tasks, in place of the tasks themselves.
"""

import gc
import sys
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

from dask.highlevelgraph import Layer
from dask.task_spec import GraphNode

from xdrain._algorithms.tiles.box import Box
from xdrain._graph.costs import Cost
from xdrain._graph.layout import Index

Key: TypeAlias = str | tuple[str, *tuple[int, ...]]
Tasks: TypeAlias = dict[Key, GraphNode]
Annotations: TypeAlias = dict[str, object]


def name_of(key: Key) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def with_name(key: Key, name: str) -> Key:
    """Return the key of the same index under another name."""
    return (sys.intern(name), *key[1:]) if isinstance(key, tuple) else name


#: For each tile: its box, and what gives the result of the operation's last step there.
Results: TypeAlias = Mapping[Index, tuple[Box, object]]


class Built(NamedTuple):
    """The tasks of one operation."""

    #: Their results are small and meant to wait: summaries, answers, and handles of parked tiles.
    #: Later operations refer to them, and never copy them.
    waiting: Tasks
    others: Tasks
    #: Each output makes its tiles of these, so one that nothing reads has no tasks.
    results: Results
    #: The tasks whose answers go straight to tiles, in groups that may wait for one another.
    last_answers: Sequence[Sequence[Key]] = ()


class Blueprint:
    """How to build an operation's tasks. It pickles without them.

    The ``earlier`` operations are built first, and pickled first, from the oldest on. Otherwise a
    long chain of calls would recurse deeper than Python allows.
    """

    def __init__(self, earlier: Collection["Blueprint"], build: Callable[[], Built]) -> None:
        self._earlier: Sequence[Blueprint] = sorted(earlier, key=lambda one: len(one._earlier))
        self._build = build
        self._built: Built | None = None

    @classmethod
    def of_waiting(cls, tasks: Tasks) -> "Blueprint":
        return cls((), partial(Built, tasks, {}, {}))

    def __reduce__(self) -> tuple[type["Blueprint"], tuple[object, ...]]:
        return Blueprint, (self._earlier, self._build)

    def built(self) -> Built:
        if self._built is None:
            for blueprint in self._earlier:
                blueprint.built()
            with _collector_paused():
                self._built = self._build()
        return self._built


class LateLayer(Layer):  # type: ignore[misc]
    """A layer that builds its tasks when they are first read. It pickles without them."""

    @abstractmethod
    def build(self) -> Tasks: ...

    @cached_property
    def _tasks(self) -> Tasks:
        with _collector_paused():
            return self.build()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_tasks"}

    def __getitem__(self, key: Key) -> GraphNode:
        return self._tasks[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> Collection[Key]:
        return self._tasks.keys()


class OperationLayer(LateLayer):
    """The tasks of one operation, but for those that make its tiles."""

    def __init__(
        self,
        blueprint: Blueprint,
        cost: Cost,
        waits: bool,
        annotations: Annotations | None = None,
        token: str = "",
    ) -> None:
        super().__init__(annotations)
        self.blueprint, self.cost = blueprint, cost
        #: Whether a tile may have to wait for work on others.
        self.waits = waits
        #: What the names of its own keys end in. A result that is computed already has none.
        self.token = token

    def build(self) -> Tasks:
        built = self.blueprint.built()
        return built.others | built.waiting

    @cached_property
    def waiting_names(self) -> frozenset[str]:
        return frozenset(map(name_of, self.blueprint.built().waiting))


class TileLayer(LateLayer):
    """The tasks that make the tiles of one of an operation's arrays."""

    def __init__(
        self,
        blueprint: Blueprint,
        tasks_of: Callable[[Results], Tasks],
        annotations: Annotations | None,
    ) -> None:
        super().__init__(annotations)
        self._blueprint, self._tasks_of = blueprint, tasks_of

    def build(self) -> Tasks:
        return self._tasks_of(self._blueprint.built().results)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python would search a growing graph for garbage again and again, and find none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
