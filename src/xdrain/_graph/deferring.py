"""Hand results to users in a form that their own arithmetic cannot make wait in memory.

dask makes a tile as soon as it can. In ``filled * counts``, each tile of ``filled`` would be made
after the fill, and held until the accumulation is done. So the task that can run early gives only a
small `DeferredTile`, and a *blockwise* layer on top turns that into cells. dask fuses such a layer
into the user's expression, together with any source that is blockwise too.

It does not fuse a layer that has two readers, as when ``filled`` is also written. For that, the
variables of a Dataset are deferred *together*: those that a computation needs become ready at the
same moment, tile by tile.
"""

import operator
import sys
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.blockwise import Blockwise, blockwise
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from xdrain._algorithms.tiles.box import Array
from xdrain._compat import QUEUED
from xdrain._graph.ancestry import Ancestry, StandIn, stand_in_name, underlying
from xdrain._graph.blueprints import Annotations, Key, LateLayer, Tasks
from xdrain._graph.inlining import Inliner, Recipe
from xdrain._graph.layout import Index, broadcast
from xdrain._graph.scratch import Parked

_SIGNAL = "tile_ready"


class DeferredTile:
    """A tile that can be made at once, from values that are small."""

    def __init__(self, recipe: Recipe, *values: object) -> None:
        self._recipe, self._values = recipe, values[: len(recipe.inputs)]

    def __call__(self) -> Array:
        return self._recipe(*self._values)

    def __sizeof__(self) -> int:
        return sum(sys.getsizeof(value) for value in self._values if isinstance(value, Parked))


class Member(NamedTuple):
    """One of the arrays to defer. Axes of the same name have the same chunks."""

    array: da.Array
    axes: Sequence[Hashable]


def deferred(members: Sequence[Member]) -> list[da.Array]:
    """Return arrays with the same values, whose tiles are deferred together.

    Three layers lie on each one's earlier operations: `_Together`, which all share; a `StandIn`, by
    which xdrain's later calls find the array itself; and `_Load`, which users' expressions read.
    """
    members = [Member(underlying(array), axes) for array, axes in members]
    token = tokenize([(array.name, axes) for array, axes in members])
    names = [
        f"{array.name.partition('-')[0]}-{tokenize(token, i)}"
        for i, (array, _) in enumerate(members)
    ]
    ancestry = Ancestry(array for array, _ in members)
    together = _Together(dict(zip(map(stand_in_name, names), members, strict=True)))
    together.annotations = ancestry.annotations()
    arrays = []
    for name, (array, _) in zip(names, members, strict=True):
        below = stand_in_name(name)
        load = _Load(name, array.numblocks, Ancestry([array]).annotations())
        graph = ancestry.under({f"together-{token}": together, below: StandIn(array), name: load})
        arrays.append(da.Array(graph, name, array.chunks, meta=meta_from_array(array)))
    return arrays


class _Load(Blockwise):  # type: ignore[misc]
    """The layer that turns deferred tiles into cells.

    Once dask has fused it with its reader, it is a plain layer. If it is still itself when it is
    culled, its tiles are results of their own. A cluster might then make them all before their
    readers, so they go through its queue.
    """

    def __init__(self, name: str, numblocks: Index, annotations: Annotations | None) -> None:
        below, axes = stand_in_name(name), tuple(range(len(numblocks)))
        layer = partial(blockwise, operator.call, name, axes, below, axes)
        plain = layer(numblocks={below: numblocks})
        parts = plain.output_indices, plain.task, plain.indices, plain.numblocks
        super().__init__(name, *parts, annotations=annotations)
        self._queued = layer(numblocks={below: numblocks}, **QUEUED)
        self._queued.annotations = annotations

    def cull(
        self, keys: set[Key], all_hlg_keys: Collection[Key]
    ) -> tuple[Layer, dict[Key, set[Key]]]:
        return self._queued.cull(keys, all_hlg_keys)


class _Together(LateLayer):
    """The tasks that give the members' deferred tiles.

    Which members a computation needs is known only when dask culls its graph, so only then do they
    wait for each other. One variable of a Dataset costs no more than it would alone.
    """

    has_legacy_tasks = False

    def __init__(self, members: Mapping[str, Member]) -> None:
        super().__init__()
        self._members = members

    def _tasks_for(self, wanted: Mapping[str, Collection[Index]], together: bool) -> Tasks:
        """Return a task for each wanted tile of each member, which gives its `DeferredTile`."""
        tasks: Tasks = {}
        inliners = {name: Inliner(self._members[name].array, tasks) for name in wanted}
        for name, indices in wanted.items():
            for index in indices:
                gates = inliners[name].waits_for(index)
                if together:
                    others = self._at_same_place(name, index, wanted)
                    more = {key for other, at in others for key in inliners[other].waits_for(at)}
                    if not more.issubset(gates):
                        gates = [_add_signal(tasks, more.union(gates))]
                tile = inliners[name].by_recipe(index, name, gates)
                key: Key = (name, *index)
                defer = partial(DeferredTile, cast(Recipe, tile.function))
                tasks[key] = Task(key, defer, *tile.args, *map(TaskRef, gates))
        return tasks

    def _at_same_place(
        self, name: str, index: Index, wanted: Mapping[str, Collection[Index]]
    ) -> Iterator[tuple[str, Index]]:
        """Yield each member's wanted tile that lies where this one does."""
        place = dict(zip(self._members[name].axes, index, strict=True))
        for other, indices in wanted.items():
            there = tuple(place.get(axis, 0) for axis in self._members[other].axes)
            if there in indices:
                yield other, there

    def _indices(self) -> dict[str, dict[Index, None]]:
        return {
            name: dict.fromkeys(np.ndindex(member.array.numblocks))
            for name, member in self._members.items()
        }

    def cull(
        self, keys: set[Key], all_hlg_keys: Collection[Key]
    ) -> tuple[Layer, dict[Key, set[Key]]]:
        wanted = {}
        for name, indices in self._indices().items():
            if needed := {index: None for index in indices if (name, *index) in keys}:
                wanted[name] = needed
        # dask's own cull would look dependencies up in ``all_hlg_keys``, which lacks these tasks.
        tasks = self._tasks_for(wanted, together=True)
        needs: dict[Key, set[Key]] = {}
        stack = [key for key in tasks if key in keys]
        while stack:
            key = stack.pop()
            if key in tasks and key not in needs:
                needs[key] = set(getattr(tasks[key], "dependencies", ()))  # A future has none.
                stack.extend(needs[key])
        return MaterializedLayer({key: tasks[key] for key in needs}, self.annotations), needs

    def build(self) -> Tasks:
        return self._tasks_for(self._indices(), together=False)

    def get_output_keys(self) -> set[Key]:
        return {(name, *index) for name, indices in self._indices().items() for index in indices}


def _add_signal(tasks: Tasks, keys: Collection[Key]) -> Key:
    """Add a task that only waits for these results, so that no worker need fetch them to wait."""
    ordered = sorted(keys, key=str)
    signal = (_SIGNAL, int(tokenize(ordered)[:15], 16))  # Equal only if it waits for the same.
    tasks[signal] = Task(signal, _nothing, *map(TaskRef, ordered))
    return signal


def _nothing(*results: object) -> None:
    return None


def delayed_until(array: da.Array, other: da.Array) -> da.Array:
    """Return ``array`` with each tile made only once the same tile of ``other`` exists."""
    token = tokenize(array, other)
    name, ancestry = f"after-{token}", Ancestry([array])
    tasks: Tasks = {}
    inliner = Inliner(array, tasks, repeat=True)
    for index in np.ndindex(array.numblocks):
        gate: Key = (other.name, *broadcast(index, other.numblocks))
        tile = inliner.by_recipe(index, token, [gate])
        tasks[name, *index] = Task((name, *index), tile.function, *tile.args, TaskRef(gate))
    own = ancestry.under({name: MaterializedLayer(tasks, ancestry.annotations())})
    own.dependencies[name] |= set(other.__dask_layers__())
    graph = HighLevelGraph.merge(other.dask, own)
    return da.Array(graph, name, array.chunks, meta=meta_from_array(array))
