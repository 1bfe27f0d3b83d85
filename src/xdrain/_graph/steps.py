"""Calls that nest inside a task.

dask's own nested tasks each keep a set of all that they need, which is most of a graph's memory.
"""

from collections.abc import Callable, Mapping
from typing import Any

from dask.task_spec import Task, TaskRef

from xdrain._graph.blueprints import Key


class Step:
    """A call whose arguments may be other steps, and references to the results of tasks."""

    __slots__ = ("args", "function")

    def __init__(self, function: Callable[..., object], *args: Any) -> None:
        self.function, self.args = function, args

    def __reduce__(self) -> tuple[type["Step"], tuple[object, ...]]:
        return Step, (self.function, *self.args)

    def as_task(self, key: Key) -> Task:
        if not any(isinstance(arg, Step) for arg in self.args):
            return Task(key, self.function, *self.args)
        return Task(key, self, *self._needs({}).values())

    def __call__(self, *results: object) -> object:
        """Results come by position, since dask may rename the keys."""
        return self._value(dict(zip(self._needs({}), results, strict=True)))

    def _needs(self, found: dict[Key, TaskRef]) -> dict[Key, TaskRef]:
        for arg in self.args:
            if isinstance(arg, Step):
                arg._needs(found)
            elif isinstance(arg, TaskRef):
                found[arg.key] = arg
        return found

    def _value(self, results: Mapping[Key, object]) -> object:
        def value_of(arg: object) -> object:
            if isinstance(arg, Step):
                return arg._value(results)
            return results[arg.key] if isinstance(arg, TaskRef) else arg

        return self.function(*map(value_of, self.args))


def listed(*values: object) -> list[object]:
    return list(values)
