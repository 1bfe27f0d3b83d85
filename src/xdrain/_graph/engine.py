"""Run per-tile functions and sweeps: at once on NumPy arrays, and as a graph on dask arrays.

Arrays are north-up and end in (y, x). Leading axes are independent slices, and broadcast where they
have length 1. dask arrays share their tiles, and have one slice in each chunk.
"""

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, product
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from xdrain._algorithms.tiles import Array, Box, Sweep
from xdrain._graph import halos
from xdrain._graph.costs import Cost, note, noted
from xdrain._graph.feeds import WAITING, Feed, Index, Key, rows_fit
from xdrain._graph.parking import Parking, fetch, release_on_error
from xdrain._graph.running import boxed, for_each
from xdrain._graph.tiling import Chunks

Cells: TypeAlias = Any
"""A NumPy or a dask array."""

#: A block merges this many parts along each axis.
_FAN = 2

# Upper bounds for estimates, in bytes: of a cell at work, unless its algorithm says otherwise; of a
# rim's cell; of a tile's tasks; and of the scratch that rounding to pages can waste on a tile.
_WORKING_BYTES, _RIM_BYTES, _TASK_BYTES, _PAGE_BYTES = 72, 16, 16 << 10, 1 << 20


class PerTile:
    """An input that is worked out for each tile, from its box, while the graph is built."""

    def __init__(self, function: Callable[[Box], Any], *identity: Any) -> None:
        self.function, self.identity = function, identity

    def __dask_tokenize__(self) -> str:
        return tokenize(self.identity)


class Output(NamedTuple):
    """One array that a sweep gives. ``pick`` makes its tile from the box and the tile's result."""

    dtype: Any
    pick: Callable[[Box, Any], Array] | None = None


@dataclass(frozen=True)
class Engine:
    """``cache`` is "retain", "disk" or "evict".

    Inputs are arrays, `PerTile` objects or None. With a ``halo``, every array's tile comes with
    that many cells around it.
    """

    cache: str = "retain"
    scratch_dir: str | None = None

    def map(
        self, label: str, function: Callable[..., Array], *inputs: Any, dtype: Any, halo: int = 0
    ) -> Cells:
        """Make each tile by ``function(box, *tiles)``."""
        if not _lazy(inputs):
            return _at_once(lambda box, *tiles: [function(box, *tiles)], inputs, halo)[0]
        graph = _Graph(self, label, function, inputs, halo)
        return graph.array(
            label, dtype, lambda key, i: Task(key, function, graph.box(i), *graph.read(i, "map"))
        )

    def stencil(
        self,
        label: str,
        function: Callable[..., Array],
        z: Cells,
        extra: Any,
        dtype: Any,
        halo: int,
    ) -> Cells:
        """As `map`, by ``map_overlap``, of floats and of None or a `PerTile` that goes by rows.

        That holds three rows of tiles, needs tiles as thick as the halo, and would hold the
        results of a sweep whole. Where it does not serve, the tiles exchange strips.
        """
        if not (
            isinstance(z, da.Array)
            and rows_fit(z)
            and min(map(min, z.chunks[-2:])) >= halo
            and not Feed(z, {}, repeat=False).waits_for((0,) * z.ndim)
        ):
            return self.map(label, function, z, extra, dtype=dtype, halo=halo)
        layout = _Layout(z.chunks)
        rows = [extra and extra.function(layout.box((i, 0))) for i in range(z.numblocks[-2])]
        axes = z.ndim - 2, z.ndim - 1
        cells = da.map_overlap(
            _overlapped,
            z,
            depth=dict.fromkeys(axes, halo),
            boundary=dict.fromkeys(axes, np.nan),
            trim=False,
            allow_rechunk=False,
            chunks=z.chunks,
            meta=np.empty((0,) * z.ndim, dtype),
            name=f"{label}-{tokenize(function, z, extra)}",
            work=partial(_in_row, function, layout, rows),
        )
        return noted(cells, Cost(z.npartitions, 0, 5 * z.nbytes // math.prod(z.numblocks[:-1])))

    def collect(
        self, label: str, function: Callable[..., Any], *inputs: Any, where: Any = None
    ) -> list[Any]:
        """Compute ``function(box, *tiles)`` now, for the tiles whose box passes ``where``."""
        if not _lazy(inputs):
            return [function(box, *tiles) for box, tiles in _slices(inputs, 0)]
        layout = _Layout(_tiles_of(inputs))
        results = self.map(label, partial(boxed, function), *inputs, dtype=object)
        wanted = (i for i in np.ndindex(layout.numblocks) if where is None or where(layout.box(i)))
        return for_each(label, [(results, dict.fromkeys(wanted, np.ndarray.item))])

    def sweep(
        self, label: str, algorithm: Sweep, *inputs: Any, outputs: Sequence[Output], halo: int = 0
    ) -> list[Cells]:
        """Summarise each tile, merge up a tree, push the answers down, and finish each tile."""
        if not _lazy(inputs):

            def one_tile(box: Box, *tiles: Any) -> list[Array]:
                result = _redo(algorithm, box, None, *tiles)
                return [_pick(output.pick, box, result) for output in outputs]

            return _at_once(one_tile, inputs, halo)
        graph = _Graph(self, label, algorithm, inputs, halo)
        results: dict[Index, Task | TaskRef] = {}
        for lead in np.ndindex(graph.numblocks[:-2]):
            results.update(_Tree(graph, algorithm, lead).results())
        return [
            graph.array(
                label,
                dtype,
                lambda key, i, pick=pick: Task(key, _pick, pick, graph.box(i), results[i]),  # type: ignore[misc]
                pick,
            )
            for dtype, pick in outputs
        ]


def whole(label: str, function: Callable[..., Array], *arrays: Cells) -> Cells:
    """Return float64 cells that ``function(*planes)`` makes of each whole slice, in one task."""
    if not _lazy(arrays):
        return _at_once(lambda box, *planes: [function(*planes)], arrays, 0)[0]
    joined = (array.rechunk({-2: -1, -1: -1}, method="tasks") for array in arrays)
    name = f"{WAITING}{label}-{tokenize(function, arrays)}"  # So that no consumer copies the task.
    meta = np.empty((0,) * arrays[0].ndim)
    cells = da.map_blocks(partial(_on_planes, function), *joined, name=name, meta=meta)
    held = math.prod(cells.chunksize) * (2 * sum(array.itemsize for array in arrays) + 64)
    return noted(cells.rechunk(_tiles_of(arrays), method="tasks"), Cost(1, 0, held))


def _on_planes(function: Callable[..., Array], *blocks: Array) -> Array:
    return function(*map(_plane, blocks))[(None,) * (blocks[0].ndim - 2)]


def generate(label: str, source: PerTile, chunks: Chunks, dtype: Any) -> da.Array:
    """Return a lazy 2-D array. For each tile, ``source`` gives a function that makes it."""
    name = f"{label}-{tokenize(source, chunks, dtype)}"
    layout = _Layout(chunks)
    tasks = {
        (name, *i): Task((name, *i), source.function(layout.box(i)))
        for i in np.ndindex(layout.numblocks)
    }
    graph = HighLevelGraph.from_collections(name, tasks)
    return da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))


def delay(array: da.Array, other: da.Array) -> da.Array:
    """Return ``array`` with each tile made only once the same tile of ``other`` exists."""
    token = tokenize(array, other)
    name, tasks = f"after-{token}", dict[Key, Any]()
    feed = Feed(array, tasks, repeat=True)
    for index in np.ndindex(array.numblocks):
        gate = (other.name, *(i % n for i, n in zip(index, other.numblocks, strict=True)))
        tile = feed.read(index, token, [gate])
        tasks[name, *index] = Task((name, *index), _first, tile, TaskRef(gate))
    graph = HighLevelGraph.from_collections(name, tasks, [other])
    return da.Array(graph, name, array.chunks, meta=array._meta)


def _lazy(inputs: Sequence[Any]) -> bool:
    return any(isinstance(item, da.Array) for item in inputs)


def _tiles_of(inputs: Sequence[Any]) -> Chunks:
    axes = zip(*(item.chunks for item in inputs if isinstance(item, da.Array)), strict=True)
    return tuple(max(sizes, key=len) for sizes in axes)


def _shape_of(inputs: Sequence[Any]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(item.shape for item in inputs if isinstance(item, np.ndarray)))


def _slices(inputs: Sequence[Any], halo: int) -> Iterator[tuple[Box, list[Any]]]:
    """Treat each slice of NumPy arrays as one tile."""
    *lead, height, width = _shape_of(inputs)
    box = Box.whole(height, width)

    def tile(item: Any, index: Index) -> Any:
        if not isinstance(item, np.ndarray):
            return item and item.function(box)
        cells = item[tuple(i % n for i, n in zip(index, item.shape, strict=False))]
        return halos.surround(box, halo, cells) if halo else cells

    return ((box, [tile(item, index) for item in inputs]) for index in np.ndindex(*lead))


def _at_once(function: Callable[..., list[Array]], inputs: Sequence[Any], halo: int) -> list[Array]:
    slices = [function(box, *tiles) for box, tiles in _slices(inputs, halo)]
    return [
        (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(_shape_of(inputs))
        for parts in zip(*slices, strict=True)
    ]


class _Layout:
    def __init__(self, chunks: Chunks) -> None:
        self.chunks = chunks
        self.numblocks = tuple(map(len, chunks))
        self.rows, self.cols = ([0, *accumulate(sizes)] for sizes in chunks[-2:])

    def box(self, index: Index, span: int = 1) -> Box:
        """Return the box of a tile, or of a block that is ``span`` tiles a side."""
        (top, bottom), (left, right) = (
            (edges[i * span], edges[min((i + 1) * span, len(edges) - 1)])
            for edges, i in zip((self.rows, self.cols), index[-2:], strict=True)
        )
        return Box(top, bottom, left, right, self.rows[-1], self.cols[-1])

    def neighbours(self, index: Index, depth: int) -> Iterator[Index]:
        near = (
            range(
                max(bisect_right(edges, edges[i] - depth) - 1, 0),
                min(bisect_left(edges, edges[i + 1] + depth), len(edges) - 1),
            )
            for edges, i in zip((self.rows, self.cols), index[-2:], strict=True)
        )
        return ((*index[:-2], *place) for place in product(*near) if place != index[-2:])


class _Graph(_Layout):
    """The tasks of one operation, together with all the earlier tasks that they need."""

    def __init__(
        self, engine: Engine, label: str, work: Any, inputs: Sequence[Any], halo: int
    ) -> None:
        super().__init__(_tiles_of(inputs))
        self.label, self.halo, self.evict = label, halo, engine.cache == "evict"
        self.token = tokenize(engine, label, work, inputs, halo)
        cost = self._cost(engine, work, inputs)
        self.parking = Parking(engine.cache == "disk", engine.scratch_dir, cost.scratch)
        self.tasks: dict[Key, Any] = note(self.token, cost)
        self.inputs = [
            Feed(x, self.tasks, self.evict) if isinstance(x, da.Array) else x for x in inputs
        ]
        if self.parking.on_disk:
            release_on_error.register()

    def _cost(self, engine: Engine, work: Any, inputs: Sequence[Any]) -> Cost:
        read = sum(item.itemsize for item in inputs if isinstance(item, da.Array))
        sweeps, tiles = hasattr(work, "summarise"), math.prod(self.numblocks)
        height, width = (max(sizes) + 2 * self.halo for sizes in self.chunks[-2:])
        cells = math.prod(map(sum, self.chunks)) + tiles * 2 * self.halo * (height + width)
        state = getattr(work, "state_bytes", lambda read: read)(read) if sweeps else 0
        waiting = cells * max(state, read * bool(self.halo and not sweeps))
        rims = 2 * (height + width) * (_RIM_BYTES * sweeps + self.halo * read)
        return Cost(
            tiles,
            height * width * getattr(work, "working_bytes", _WORKING_BYTES),
            tiles * (_TASK_BYTES + rims) + waiting * 2 * (engine.cache == "retain"),
            (waiting + tiles * _PAGE_BYTES) * (engine.cache == "disk" and waiting > 0),
            engine.scratch_dir,
        )

    def key(self, stage: str, *index: int) -> Key:
        return (f"{WAITING}{self.label}_{stage}-{self.token}", *index)

    def add(self, key: Key, function: Callable[..., Any], *args: Any) -> TaskRef:
        self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)

    def split(self, pair: TaskRef, *stages: str) -> list[TaskRef]:
        """Give each half of a result its own key, so that one can travel without the other."""
        return [
            self.add(self.key(stage, *pair.key[1:]), operator.getitem, pair, i)
            for i, stage in enumerate(stages)
        ]

    def read(self, index: Index, use: str, gates: Sequence[Key] = ()) -> list[Any]:
        """Return the arguments that give a tile of each input."""
        use = tokenize(self.token, use)
        if not gates:
            feeds = (item for item in self.inputs if isinstance(item, Feed))
            gates = [key for feed in feeds for key in feed.waits_for(index)]
        return [self._argument(n, index, use, gates) for n in range(len(self.inputs))]

    def _argument(self, n: int, index: Index, use: str, gates: Sequence[Key]) -> Any:
        item, box = self.inputs[n], self.box(index)
        if not isinstance(item, Feed):
            return item and item.function(box)
        if not self.halo:
            return self._tile(item, index, use, gates)
        around = [self._strips(n, other)[0] for other in self.neighbours(index, self.halo)]
        parked = self._strips(n, index)[1] if around else None
        if parked is None:
            tile = self._tile(item, index, use, [*gates, *(ref.key for ref in around[:1])])
        else:
            tile = Task(None, fetch, parked)
        return Task(None, halos.surround, box, self.halo, tile, *around)

    def _tile(self, feed: Feed, index: Index, use: str, gates: Sequence[Key] = ()) -> Task:
        return Task(None, _plane, feed.read(index, use, gates))

    def _strips(self, n: int, index: Index) -> tuple[TaskRef, TaskRef | None]:
        """Return an input's strips for a tile, and the parked tile unless it is made again."""
        feed = self.inputs[n]
        index = tuple(i % size for i, size in zip(index, feed.array.numblocks, strict=True))
        strips, tile = (self.key(stage, n, *index) for stage in ("strips", "tile"))
        if strips not in self.tasks:
            args = self.box(index), self.halo, self._tile(feed, index, self.token)
            if self.evict or feed.is_parked(index):
                self.add(strips, halos.strips, *args)
            else:
                pair = self.add(self.key("cut", n, *index), _cut, self.parking, *args)
                self.split(pair, "strips", "tile")
        return TaskRef(strips), TaskRef(tile) if tile in self.tasks else None

    def array(
        self, label: str, dtype: Any, make: Callable[[Key, Index], Task], *identity: Any
    ) -> da.Array:
        name, base = f"{label}-{tokenize(self.token, identity)}", f"{label}-tasks-{self.token}"
        leading = (None,) * (len(self.chunks) - 2)
        tiles = {}
        for index in np.ndindex(self.numblocks):
            key = (name, *index)
            tile = make(None if leading else key, index)
            tiles[key] = Task(key, operator.getitem, tile, leading) if leading else tile
        layers = {base: MaterializedLayer(self.tasks), name: MaterializedLayer(tiles)}
        graph = HighLevelGraph(layers, {base: set(), name: {base}})
        return da.Array(graph, name, self.chunks, meta=np.empty((0,) * len(self.chunks), dtype))


class _Tree:
    """The three passes of a sweep over one slice. Level 0 is the tiles."""

    def __init__(self, graph: _Graph, algorithm: Sweep, lead: Index) -> None:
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
            key, state = graph.key("descend", level, *index), self.states[level, place]
            descent = graph.add(key, _descend, self.algorithm, boxes, state, answer)
            answers = [
                graph.add(
                    graph.key("answer", level, *self.lead, *part), operator.getitem, descent, i
                )
                for i, part in enumerate(parts)
            ]
        for part, own in zip(parts, answers, strict=True):
            yield from self._down(level - 1, part, own)

    def _finish(self, index: Index, answer: TaskRef | None) -> Task | TaskRef:
        graph, box = self.graph, self.graph.box(index)
        state = self.states.get((0, index[-2:]))
        if state is None:
            tiles = graph.read(index, "finish", [] if answer is None else [answer.key])
            result = Task(None, _redo, self.algorithm, box, answer, *tiles)
        else:
            result = Task(None, _finish, self.algorithm, box, state, answer)
        if graph.evict:
            return result
        return graph.add(graph.key("finish", *index), graph.parking.park, result)


def _in_row(function: Any, layout: _Layout, rows: list[Any], index: Index, tile: Array) -> Array:
    return function(layout.box(index), tile, rows[index[-2]])


def _overlapped(block: Array, work: Any, block_id: Index) -> Array:
    return work(block_id, _plane(block))[(None,) * (block.ndim - 2)]


def _first(value: Any, *gates: Any) -> Any:
    return value


def _plane(block: Any) -> Array:
    return np.asarray(block).reshape(block.shape[-2:])


def _cut(parking: Parking, box: Box, depth: int, tile: Array) -> tuple[Any, Any]:
    return halos.strips(box, depth, tile), parking.park(tile)


def _summarise(algorithm: Sweep, parking: Parking, box: Box, *tiles: Any) -> tuple[Any, Any]:
    parking.require_room()
    summary, state = algorithm.summarise(box, *tiles)
    return summary, parking.park(state)


def _summary(algorithm: Sweep, box: Box, *tiles: Any) -> Any:
    return algorithm.summarise(box, *tiles)[0]


def _merge(algorithm: Sweep, parking: Parking, box: Box, *summaries: Any) -> tuple[Any, Any]:
    summary, state = algorithm.merge(box, summaries)
    return summary, parking.park(state)


def _descend(algorithm: Sweep, parts: list[Box], state: Any, answer: Any) -> Sequence[Any]:
    return algorithm.descend(parts, fetch(state), answer)


def _finish(algorithm: Sweep, box: Box, state: Any, answer: Any) -> Any:
    return algorithm.finish(box, fetch(state), answer)


def _redo(algorithm: Sweep, box: Box, answer: Any, *tiles: Any) -> Any:
    return algorithm.finish(box, algorithm.summarise(box, *tiles)[1], answer)


def _pick(pick: Callable[[Box, Any], Array] | None, box: Box, result: Any) -> Any:
    return fetch(result) if pick is None else pick(box, fetch(result))
