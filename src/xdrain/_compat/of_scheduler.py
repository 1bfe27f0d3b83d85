"""What xdrain adds to a cluster. Importing this imports distributed, which is slow."""

from collections.abc import Iterable

from dask.task_spec import Task
from dask.utils import typename
from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin
from distributed.scheduler import TaskState


class RunWhereMade(SchedulerPlugin):  # type: ignore[misc]
    """Send a task to the worker that holds its argument of a given type, such as a parked tile.

    Left alone, the scheduler chooses the least busy worker that holds any argument, however small.
    The wish is loose: a worker that is idle may still take the task, if that is worth the move.
    """

    name = "xdrain-run-where-made"
    idempotent = True

    def __init__(self, kind: type) -> None:
        self._kind = typename(kind)

    def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def transition(self, key: object, start: str, finish: str, *args: object, **_: object) -> None:
        if finish != "memory" or (made := self._scheduler.tasks[key]).type != self._kind:
            return
        for task in made.waiters or ():
            is_placed = task.worker_restrictions or task.host_restrictions
            # A wish would take a task out of the queue, which keeps it from running too early.
            if not (is_placed or task.resource_restrictions or self._scheduler.is_rootish(task)):
                task.worker_restrictions = {worker.address for worker in made.who_has}
                task.loose_restrictions = True


class NeverRunAgain(SchedulerPlugin):  # type: ignore[misc]
    """Once a task has given an empty object of a given type, replace it by one that makes another.

    If the result is lost and then needed, dask runs the replacement, which needs no inputs.
    """

    name = "xdrain-never-run-again"
    idempotent = True

    def __init__(self, kind: type) -> None:
        self._make, self._kind = kind, typename(kind)

    def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def transition(self, key: object, start: str, finish: str, *args: object, **_: object) -> None:
        if finish != "memory" or (task := self._scheduler.tasks[key]).type != self._kind:
            return
        inputs, task.dependencies, task.run_spec = task.dependencies, set(), Task(key, self._make)
        for one in inputs:
            one.dependents.discard(task)
        # The scheduler is in the middle of its transitions, and has yet to release the inputs.
        self._scheduler.loop.add_callback(self._forget_unneeded, inputs)

    def _forget_unneeded(self, tasks: Iterable[TaskState]) -> None:
        """dask forgets a task with its last dependent, so these would stay for ever."""
        unneeded = {
            task.key: "forgotten"
            for task in tasks
            if task.state != "forgotten" and not (task.dependents or task.who_wants)
        }
        self._scheduler.transitions(unneeded, stimulus_id=self.name)


class ForgetInputs(WorkerPlugin):  # type: ignore[misc]
    """The workers' half of `NeverRunAgain`.

    A worker remembers the inputs of a task that it ran. Were it sent the replacement, it would wait
    for them for ever.
    """

    name = "xdrain-forget-inputs"
    idempotent = True

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def setup(self, worker: Worker) -> None:
        self._worker = worker

    def transition(self, key: object, start: str, finish: str, **_: object) -> None:
        if finish == "memory" and (task := self._worker.state.tasks[key]).type is self._kind:
            for one in task.dependencies:
                one.dependents.discard(task)
            task.dependencies.clear()
