"""The tasks of a sweep: summarise each tile, merge up a tree, push back down, finish each tile."""

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from dask.task_spec import List, Task, TaskRef

from xdrain._algorithms.tiles.box import Array, Box, Sweep
from xdrain._graph.builder import Builder
from xdrain._graph.inlining import Index
from xdrain._graph.scratch import Parking, fetch

#: A block merges this many parts along each axis.
_FAN = 2


class Tree:
    """The three passes of a sweep over one slice. Level 0 is the tiles."""

    def __init__(self, graph: Builder, algorithm: Sweep, lead: Index) -> None:
        self.graph, self.algorithm, self.lead = graph, algorithm, lead
        self.states: dict[tuple[int, Index], TaskRef] = {}
        self.depth = 0
        while _FAN**self.depth < max(graph.numblocks[-2:]):
            self.depth += 1

    def results(self) -> Iterator[tuple[Index, Task | TaskRef]]:
        """Yield, for each tile, what gives its result."""
        if self.depth:
            self._up(self.depth, (0, 0))
        return self._down(self.depth, (0, 0), None)

    def _parts(self, level: int, place: Index) -> list[Index]:
        span = _FAN ** (level - 1)
        ranges = (
            range(i * _FAN, min((i + 1) * _FAN, -(-count // span)))
            for i, count in zip(place, self.graph.numblocks[-2:], strict=True)
        )
        return list(product(*ranges))

    def _up(self, level: int, place: Index) -> TaskRef:
        graph, index = self.graph, (*self.lead, *place)
        box = graph.box(place, _FAN**level)
        if level:
            parts = self._parts(level, place)
            summaries = [self._up(level - 1, part) for part in parts]
            if len(parts) == 1:
                return summaries[0]
            key = graph.key("merge", level, *index)
            pair = graph.add(key, _merge, self.algorithm, graph.parking, box, *summaries)
            summary, self.states[level, place] = graph.split(pair, "merged", "block")
            return summary
        tiles = graph.read(index, "summarise")
        if graph.evict:
            return graph.add(graph.key("summary", *index), _summary, self.algorithm, box, *tiles)
        key = graph.key("summarise", *index)
        pair = graph.add(key, _summarise, self.algorithm, graph.parking, box, *tiles)
        summary, self.states[level, place] = graph.split(pair, "summary", "state")
        return summary

    def _down(
        self, level: int, place: Index, answer: TaskRef | None
    ) -> Iterator[tuple[Index, Task | TaskRef]]:
        graph, index = self.graph, (*self.lead, *place)
        if not level:
            yield index, self._finish(index, answer)
            return
        parts = self._parts(level, place)
        answers = [answer]
        if len(parts) > 1:
            boxes = [graph.box(part, _FAN ** (level - 1)) for part in parts]
            descent = graph.add(
                graph.key("descend", level, *index),
                _descend,
                self.algorithm,
                boxes,
                self._settled(level, place),
                answer,
            )
            answers = [
                graph.add(
                    graph.key("answer", level, *self.lead, *part), operator.getitem, descent, i
                )
                for i, part in enumerate(parts)
            ]
        for part, own in zip(parts, answers, strict=True):
            yield from self._down(level - 1, part, own)

    def _settled(self, level: int, place: Index) -> Task | TaskRef:
        graph, state = self.graph, self.states[level, place]
        jobs = [
            graph.add(
                graph.key("settle", level, *self.lead, *place, job),
                _settle,
                self.algorithm,
                state,
                job,
            )
            for job in range(getattr(self.algorithm, "jobs", 0))
        ]
        return List(*jobs) if jobs else state

    def _finish(self, index: Index, answer: TaskRef | None) -> Task | TaskRef:
        graph, box = self.graph, self.graph.box(index)
        state = self.states.get((0, index[-2:]))
        if state is None:
            tiles = graph.read(index, "finish", [] if answer is None else [answer.key])
            result = Task(None, redo, self.algorithm, box, answer, *tiles)
        else:
            result = Task(None, _finish, self.algorithm, box, state, answer)
        if graph.evict:
            return result
        return graph.add(graph.key("finish", *index), graph.parking.park, result)


def _summarise(algorithm: Sweep, parking: Parking, box: Box, *tiles: Any) -> tuple[Any, Any]:
    parking.require_room()
    summary, state = algorithm.summarise(box, *tiles)
    return summary, parking.park(state)


def _summary(algorithm: Sweep, box: Box, *tiles: Any) -> Any:
    return algorithm.summarise(box, *tiles)[0]


def _merge(algorithm: Sweep, parking: Parking, box: Box, *summaries: Any) -> tuple[Any, Any]:
    summary, state = algorithm.merge(box, summaries)
    return summary, parking.park(state)


def _settle(algorithm: Any, state: Any, job: int) -> Any:
    return algorithm.settle(fetch(state), job)


def _descend(algorithm: Sweep, parts: list[Box], state: Any, answer: Any) -> Sequence[Any]:
    return algorithm.descend(parts, fetch(state), answer)


def _finish(algorithm: Sweep, box: Box, state: Any, answer: Any) -> Any:
    return algorithm.finish(box, fetch(state), answer)


def redo(algorithm: Sweep, box: Box, answer: Any, *tiles: Any) -> Any:
    return algorithm.finish(box, algorithm.summarise(box, *tiles)[1], answer)


def picked(pick: Callable[[Box, Any], Array] | None, box: Box, result: Any) -> Any:
    return fetch(result) if pick is None else pick(box, fetch(result))
