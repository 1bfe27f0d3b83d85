"""Checkpoints, by which a lost worker or an interrupted write costs little more than its tiles.

A tile needs its block's answers, and those need every tile of the grid. So the answers that reach
the tiles are saved with the store, and loaded from there. A resumed job has no use for the merges.
On a cluster, a plugin sees to it that a task which has written is never run again.
"""

import io
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, is_dataclass
from typing import NamedTuple

from dask.task_spec import GraphNode, Task, TaskRef

from xdrain._graph.blueprints import Key, LateLayer, OperationLayer, Tasks, name_of, with_name

#: All of NumPy's that a pickle of arrays and scalars calls.
_OF_NUMPY = {"dtype", "ndarray", "_frombuffer", "_reconstruct", "scalar"}


class Written:
    """The result of a task whose work is in the store. The scheduler sees a result's type."""


def written(*results: object) -> Written:
    return Written()


@dataclass(frozen=True)
class Checkpoints:
    """The files of one job's checkpoints, by name."""

    write: Callable[[str, bytes], None]
    read: Callable[[str], bytes]

    def save(self, name: str, answers: object) -> object:
        """Return `Written`, or the answers themselves if `load` would refuse their types."""
        try:
            content = pickle.dumps(answers, protocol=5)
            _DataUnpickler(io.BytesIO(content)).load()
        except (pickle.PickleError, AttributeError, TypeError):
            return answers
        self.write(name, content)
        return Written()

    def load(self, name: str, saved: object, *waited_for: object) -> object:
        """Return the answers, given what `save` returned."""
        if not isinstance(saved, Written):
            return saved
        content = self.read(name)
        try:
            return _DataUnpickler(io.BytesIO(content)).load()
        except (pickle.PickleError, EOFError) as error:
            raise OSError(
                f"the checkpoint {name} is damaged ({error}): start again with overwrite=True "
                "(--overwrite) alone"
            ) from None


class _DataUnpickler(pickle.Unpickler):
    """Builds only arrays and the algorithms' records, so that a file cannot name what to call."""

    def find_class(self, module: str, name: str) -> object:
        if module.partition(".")[0] == "numpy" and name in _OF_NUMPY:
            return super().find_class(module, name)
        if module.startswith("xdrain._algorithms.") and "." not in name:
            found = super().find_class(module, name)
            is_own = isinstance(found, type) and found.__module__ == module
            if is_own and (issubclass(found, tuple) or is_dataclass(found)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not data")


class Recovery(NamedTuple):
    checkpoints: Checkpoints
    #: The names of those that an earlier run of the same job saved.
    saved: frozenset[str]


@dataclass(frozen=True)
class OwnKeys:
    """Gives one write's tasks keys of their own, if it has a ``suffix``.

    A cluster shares tasks of the same key among jobs. But one that loads a checkpoint serves only
    until its store is finished.
    """

    #: What the names of the operations' keys end in.
    tokens: tuple[str, ...]
    suffix: str

    def renamed(self, tasks: Tasks) -> Tasks:
        if not self.suffix:
            return tasks
        renamed: Tasks = {}
        for key, task in tasks.items():
            own = self._key(key)
            if isinstance(task, GraphNode):  # The rest are data and futures.
                task = task.substitute(self._changes(task.dependencies), key=own)
            renamed[own] = task
        return renamed

    def _changes(self, keys: Iterable[Key]) -> dict[Key, Key]:
        return {key: own for key in keys if (own := self._key(key)) is not key}

    def _key(self, key: Key) -> Key:
        if not name_of(key).endswith(self.tokens):
            return key
        return with_name(key, name_of(key) + self.suffix)


class _Unfused(Task):  # type: ignore[misc]
    """A task that stays one of its own, so that the scheduler sees its result."""

    __slots__ = ()
    block_fusion = True


class RecoveringLayer(LateLayer):
    """An operation's tasks, in which the answers for the tiles go by way of checkpoints."""

    def __init__(self, operation: OperationLayer, recovery: Recovery, keys: OwnKeys) -> None:
        super().__init__(operation.annotations)
        self._operation, self._recovery, self._keys = operation, recovery, keys

    def build(self) -> Tasks:
        tasks = self._operation.build()
        for group in self._operation.blueprint.built().last_answers:
            self._checkpoint(group, tasks)
        return self._keys.renamed(tasks)

    def _checkpoint(self, group: Sequence[Key], tasks: Tasks) -> None:
        """Save all of a group before any is loaded.

        Left alone, dask would put off a block's answers until its tiles' turn has come. Were it
        stopped before, those answers would need all the merges again.
        """
        (checkpoints, saved), token = self._recovery, self._operation.token
        all_saved, saves = with_name(group[0], f"all_saved-{token}"), []
        waits = [TaskRef(all_saved)] if len(group) > 1 else []
        for key in group:
            name = "-".join(map(str, with_name(key, token)))
            save = with_name(key, f"save_{name_of(key)}")
            if name in saved:
                tasks[key] = Task(key, checkpoints.load, name, Written())
                continue
            saves.append(TaskRef(save))
            tasks[save] = _Unfused(save, checkpoints.save, name, tasks[key])
            tasks[key] = Task(key, checkpoints.load, name, TaskRef(save), *waits)
        if waits:
            tasks[all_saved] = Task(all_saved, written, *saves)
