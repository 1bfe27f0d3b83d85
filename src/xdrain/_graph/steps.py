"""Calls that nest inside a task.

dask's own nested tasks each keep a set of all that they need, which is most of a graph's memory.
"""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from dask.task_spec import Task, TaskRef

from xdrain._graph.blueprints import Key


class Step:
    """A call whose arguments may be other steps, and references to the results of tasks."""

    __slots__ = ("args", "function")

    def __init__(self, function: Callable[..., object], *args: Any) -> None:
        self.function, self.args = function, args

    def __reduce__(self) -> tuple[type["Step"], tuple[object, ...]]:
        return type(self), (self.function, *self.args)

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


#: The values of the `SharedStep`s that the innermost `InputsStep` has needed so far, by their ids.
_SHARED: ContextVar[dict[int, object] | None] = ContextVar("shared", default=None)


class InputsStep(Step):
    """A step that reads several inputs. Outputs of one sweep share the work behind them."""

    __slots__ = ()

    def _value(self, results: Mapping[Key, object]) -> object:
        outer = _SHARED.set({})
        try:
            return super()._value(results)
        finally:
            _SHARED.reset(outer)


class SharedStep(Step):
    """A step that runs once, however many of the inputs of an `InputsStep` need it."""

    __slots__ = ()

    def _value(self, results: Mapping[Key, object]) -> object:
        known = _SHARED.get()
        if known is None:
            return super()._value(results)
        if id(self) not in known:
            known[id(self)] = super()._value(results)
        return known[id(self)]


def listed(*values: object) -> list[object]:
    return list(values)
