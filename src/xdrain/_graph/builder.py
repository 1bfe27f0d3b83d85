"""Collect the tasks of one operation: its inputs, their halos, and the array that results."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._graph import halos
from xdrain._graph.costs import Cost, note
from xdrain._graph.inlining import WAITING, Feed, Index, Key
from xdrain._graph.layout import Layout, plane, tiles_of
from xdrain._graph.scratch import Parking, fetch, release_on_error

# Upper bounds for estimates, in bytes: of a cell at work, unless its algorithm says otherwise; of a
# rim's cell; of a tile's tasks; and of the scratch that rounding to pages can waste on a tile.
_WORKING_BYTES, _RIM_BYTES, _TASK_BYTES, _PAGE_BYTES = 72, 16, 16 << 10, 1 << 20


class Builder(Layout):
    """The tasks of one operation, together with all the earlier tasks that they need."""

    def __init__(
        self,
        cache: str,
        scratch_dir: str | None,
        label: str,
        work: Any,
        inputs: Sequence[Any],
        halo: int,
    ) -> None:
        super().__init__(tiles_of(inputs))
        self.label, self.halo, self.evict = label, halo, cache == "evict"
        self.token = tokenize(cache, scratch_dir, label, work, inputs, halo)
        cost = self._cost(cache, scratch_dir, work, inputs)
        self.parking = Parking(cache == "disk", scratch_dir, cost.scratch)
        self.tasks: dict[Key, Any] = note(self.token, cost)
        self.inputs = [
            Feed(x, self.tasks, self.evict) if isinstance(x, da.Array) else x for x in inputs
        ]
        if self.parking.on_disk:
            release_on_error.register()

    def _cost(self, cache: str, scratch_dir: str | None, work: Any, inputs: Sequence[Any]) -> Cost:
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
            tiles * (_TASK_BYTES + rims) + waiting * 2 * (cache == "retain"),
            (waiting + tiles * _PAGE_BYTES) * (cache == "disk" and waiting > 0),
            scratch_dir,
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
        return Task(None, plane, feed.read(index, use, gates))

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


def _cut(parking: Parking, box: Box, depth: int, tile: Array) -> tuple[Any, Any]:
    return halos.strips(box, depth, tile), parking.park(tile)
