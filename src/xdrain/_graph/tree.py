"""The tasks that go up and down the tree of blocks: those of a reduction, and those of a sweep."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from dask.task_spec import TaskRef

from xdrain._algorithms.tiles.box import Box
from xdrain._algorithms.tiles.contract import Reduction, Summary, Sweep
from xdrain._graph.blueprints import Key
from xdrain._graph.builder import Builder
from xdrain._graph.costs import require_memory, room_to_merge
from xdrain._graph.layout import Index
from xdrain._graph.scratch import Parking, fetch
from xdrain._graph.steps import Step, listed

#: The engine only passes an algorithm's summaries, states and answers on.
AnySweep: TypeAlias = Sweep[Any, Any, Any, Any]
Tiles: TypeAlias = Mapping[str, object]


def reduce_up(
    graph: Builder,
    reduction: Reduction[Summary],
    wanted: Collection[Box],
    index: Index,
    level: int,
) -> TaskRef | None:
    """Return a block's summary, of those of its tiles that are ``wanted``, if any is."""
    box = graph.layout.box(index, level)
    if box not in wanted:
        return None
    if not level:
        tiles = graph.read(index, "summarise")
        return graph.add(graph.key("summary", *index), with_tiles, reduction.summarise, box, tiles)
    parts = graph.layout.parts(index, level)
    found = (reduce_up(graph, reduction, wanted, part, level - 1) for part in parts)
    summaries = [summary for summary in found if summary is not None]
    if len(summaries) < 2:
        return summaries[0] if summaries else None
    return graph.add(
        graph.key("merge", level, *index), _merged, reduction, box, Step(listed, *summaries)
    )


def _merged(reduction: Reduction[Summary], box: Box, summaries: Sequence[Summary]) -> Summary:
    with room_to_merge(reduction.growth, summaries):
        return reduction.merge(box, summaries)


class SweepTree:
    """The three passes of a sweep. A block of a single part passes everything straight on.

    A step parks its summary with its state. A task of its own takes the summary out, so that it can
    travel without the state.
    """

    def __init__(self, graph: Builder, sweep: AnySweep) -> None:
        self._graph, self._layout, self._sweep = graph, graph.layout, sweep
        self._pairs: dict[tuple[int, Index], TaskRef] = {}
        self._tiles: set[Box] = set()
        #: The tasks that answer tiles, each with whether it may wait for the others.
        self._last_answers: dict[Key, bool] = {}

    def results(self) -> Iterator[tuple[Index, Step | TaskRef]]:
        """Yield, for each tile, what gives the result of its last step."""
        depth = self._layout.depth
        for root in self._layout.roots():
            if depth:
                self._up(root, depth)
            yield from self._down(root, depth, None, 0)
            self._offer_checkpoints()

    def _offer_checkpoints(self) -> None:
        """Name a slice's last answers. Where one block is the whole grid, they spare little."""
        may_wait, self._last_answers = self._last_answers, {}
        if len(may_wait) > 1:
            together = [key for key in may_wait if may_wait[key]]
            alone = [[key] for key in may_wait if not may_wait[key]]
            self._graph.last_answers += [together, *alone] if together else alone

    def _up(self, index: Index, level: int) -> TaskRef:
        graph, sweep, box = self._graph, self._sweep, self._layout.box(index, level)
        if level:
            summaries = [self._up(part, level - 1) for part in self._layout.parts(index, level)]
            if len(summaries) == 1:
                return summaries[0]
            key = graph.key("merge", level, *index)
            pair = graph.add(key, _merge, sweep, graph.parking, box, *summaries)
            self._pairs[level, index] = pair
            return graph.add(graph.key("merged", level, *index), _summary_in, pair)
        self._tiles.add(box)
        tiles = graph.read(index, "summarise")
        if graph.evicts:
            return graph.add(graph.key("summary", *index), _summary, sweep, box, tiles)
        key = graph.key("summarise", *index)
        pair = self._pairs[0, index] = graph.add(key, _summarise, sweep, graph.parking, box, tiles)
        return graph.add(graph.key("summary", *index), _summary_in, pair)

    def _down(
        self, index: Index, level: int, answers: TaskRef | None, place: int
    ) -> Iterator[tuple[Index, Step | TaskRef]]:
        """The box's own answer is at this ``place`` among those of its block."""
        if not level:
            yield index, self._finish(index, answers, place)
            return
        graph, parts = self._graph, self._layout.parts(index, level)
        if len(parts) == 1:
            yield from self._down(parts[0], level - 1, answers, place)
            return
        boxes = tuple(self._layout.box(part, level - 1) for part in parts)
        key, state = graph.key("descend", level, *index), self._block_state(index, level)
        answers = graph.add(key, _descend, self._sweep, boxes, state, answers, place)
        if not self._tiles.isdisjoint(boxes):
            # In a corner, a lone tile's block also answers other blocks, which need it first. And
            # subtasks may take long, which other blocks' tiles should not wait for.
            self._last_answers[key] = self._tiles.issuperset(boxes) and not self._sweep.subtasks
        for place, part in enumerate(parts):
            yield from self._down(part, level - 1, answers, place)

    def _block_state(self, index: Index, level: int) -> Step:
        graph, pair = self._graph, self._pairs[level, index]
        subtasks = [
            graph.add(graph.key("subtask", level, *index, i), _subtask, pair, i)
            for i in range(self._sweep.subtasks)
        ]
        return Step(listed, *subtasks) if subtasks else Step(_state_in, pair)

    def _finish(self, index: Index, answers: TaskRef | None, place: int) -> Step | TaskRef:
        graph, sweep, box = self._graph, self._sweep, self._layout.box(index)
        pair = self._pairs.get((0, index))
        if pair is not None:
            key = graph.key("finish", *index)
            return graph.add(key, _finish, sweep, graph.parking, box, pair, answers, place)
        # The state was evicted, or the tile is the whole grid.
        tiles = graph.read(index, "finish", [] if answers is None else [answers.key])
        result = Step(sweep_tile, sweep, box, Step(_at, answers, place), tiles)
        if graph.evicts:
            return result
        return graph.add(graph.key("finish", *index), graph.parking.park, result)


def with_tiles(step: Callable[..., object], box: Box, tiles: Tiles) -> object:
    return step(box, **tiles)


def sweep_tile(sweep: AnySweep, box: Box, answer: object, tiles: Tiles) -> object:
    """Run a tile's first step and its last, one after the other."""
    return sweep.finish(box, sweep.summarise(box, **tiles)[1], answer)


def _summarise(sweep: AnySweep, parking: Parking, box: Box, tiles: Tiles) -> object:
    parking.require_room()
    summary, state = sweep.summarise(box, **tiles)
    require_memory(sweep.growth, [summary])
    return parking.park((summary, state))


def _summary(sweep: AnySweep, box: Box, tiles: Tiles) -> object:
    summary = sweep.summarise(box, **tiles)[0]
    require_memory(sweep.growth, [summary])
    return summary


def _merge(sweep: AnySweep, parking: Parking, box: Box, *summaries: object) -> object:
    with room_to_merge(sweep.growth, summaries):
        summary, state = sweep.merge(box, summaries)
    return parking.park((summary, state))


def _summary_in(pair: object) -> object:
    return fetch(pair)[0]


def _state_in(pair: object) -> Any:
    return fetch(pair)[1]


def _at(answers: Sequence[object] | None, place: int) -> object:
    return None if answers is None else answers[place]


def _subtask(pair: object, number: int) -> object:
    return _state_in(pair)[number]()


def _descend(
    sweep: AnySweep,
    parts: Sequence[Box],
    state: object,
    answers: Sequence[object] | None,
    place: int,
) -> Sequence[object]:
    return sweep.descend(parts, state, _at(answers, place))


def _finish(
    sweep: AnySweep, parking: Parking, box: Box, pair: object, answers: Sequence[object], place: int
) -> object:
    return parking.park(sweep.finish(box, _state_in(pair), answers[place]))
