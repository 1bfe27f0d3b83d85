"""The sweep that every operation along D8 paths shares, and its two directions.

Tiles exchange only their rims, as in Barnes (2017), "Parallel non-divergent flow accumulation for
trillion cell digital elevation models on desktops or clusters", Environmental Modelling & Software
92. A rule must be associative to the last bit, since the tiling decides how its steps are grouped.
So sums are of integers.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from xdrain._algorithms.paths.forest import Forest, NextCells
from xdrain._algorithms.tiles.adjacency import has_seams, inner
from xdrain._algorithms.tiles.box import Array, Box, JoinedCells
from xdrain._algorithms.tiles.compass import CODES
from xdrain._algorithms.tiles.contract import Input, Sweep

#: A tile's inputs by name. They are its state: a forest is larger, and quick to build again.
Tiles: TypeAlias = Mapping[str, Any]


class _Stretches(NamedTuple):
    """A box's boundary nodes, each with the value that stands for its stretch of path."""

    nexts: NextCells
    values: Array


class _Block(NamedTuple):
    """A block's state: the forest of its parts' boundary nodes, and their values."""

    forest: Forest
    nodes: Array
    #: For each part, where its boundary nodes stand among the block's nodes.
    places: list[Array]


class AlongPaths(Sweep[_Stretches, Tiles, _Block, Array]):
    """Give each cell a value, and let values travel along the paths of D8 ``codes``.

    A block of tiles is treated as a tile is, with the boundary cells of its parts for nodes. An
    answer is the final values of a box's boundary nodes.
    """

    #: The value that changes nothing when it is combined with another.
    blank: ClassVar[float] = 0
    #: The dtype of the values that travel, if it is not that of `nodes`.
    carried: ClassVar[DTypeLike | None] = None
    #: Whether the cells at which paths from the rim meet are boundary nodes too.
    junctions: ClassVar[bool] = False

    @property
    def inputs(self) -> Sequence[Input]:
        return (CODES,)

    @abstractmethod
    def nodes(self, box: Box, *args: Any, **tiles: Any) -> Array:
        """Return each cell's own value, without the halo. It may have a further axis."""

    @abstractmethod
    def reduce(self, forest: Forest, nodes: Array) -> Array:
        """Return the values of the boundary nodes, such that each stands for its whole stretch."""

    @abstractmethod
    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        """Return every node's final value, given those of the boundary nodes."""

    def result(self, final: Array, *args: Any, **tiles: Any) -> Array:
        """Turn the cells' final values into the tile of the result."""
        return final

    def slots(self, forest: Forest, nodes: Array) -> Array:
        return forest.slots(nodes, self.blank, self.carried)

    def forest_of(self, box: Box, codes: Array) -> Forest:
        return Forest.of_tile(box, np.ascontiguousarray(inner(codes, self.halo)), self.junctions)

    def _tile(self, box: Box, tiles: Tiles) -> tuple[Forest, Array]:
        nodes = self.nodes(box, **tiles)
        if nodes.shape[:2] != box.shape:
            raise TypeError(f"{self.label} gave {nodes.shape} nodes for a tile of {box.shape}")
        return self.forest_of(box, tiles["codes"]), nodes.reshape(-1, *nodes.shape[2:])

    def summary_of(self, forest: Forest, nodes: Array) -> _Stretches:
        values = self.reduce(forest, nodes)  # First, since it refuses a loop that has no end.
        return _Stretches(forest.next_boundary(), values)

    def summarise(self, box: Box, *args: Any, **tiles: Any) -> tuple[_Stretches, Tiles]:
        if not has_seams(box):
            nothing = np.empty(0, np.int64)
            return _Stretches(NextCells(nothing, nothing), nothing), tiles
        return self.summary_of(*self._tile(box, tiles)), tiles

    def merge(self, box: Box, summaries: Sequence[_Stretches]) -> tuple[_Stretches, _Block]:
        cells = JoinedCells([part.nexts.ids for part in summaries])
        joined = NextCells(cells.ids, cells.gather([part.nexts.targets for part in summaries]))
        forest = Forest.of_nodes(box, joined, self.junctions)
        nodes = cells.gather([part.values for part in summaries])
        return self.summary_of(forest, nodes), _Block(forest, nodes, cells.parts)

    def descend(self, parts: Sequence[Box], state: _Block, answer: Array | None) -> list[Array]:
        final = self.complete(state.forest, state.nodes, answer)
        return [final[at] for at in state.places]

    def finish(self, box: Box, state: Tiles, answer: Array | None) -> Array:
        final = self.complete(*self._tile(box, state), answer)
        return self.result(final.reshape(*box.shape, *final.shape[1:]), **state)


class FromUpstream(AlongPaths):
    """Each cell takes in what all the cells upstream of it have.

    A subclass declares its ``dtype`` and has ``nodes``. They add up, unless `flow` says otherwise.
    """

    def flow(self, forest: Forest, values: Array) -> None:
        """Pass every node's value on to the next, from upstream down."""
        forest.add_down(values)

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        # A boundary node's own value goes to its inflow slot, and not down its stretch: the level
        # above passes it on, together with all that reaches it from other tiles.
        values = self.slots(forest, nodes)
        values[forest.boundary_inflow] = values[forest.boundary]
        values[forest.boundary] = self.blank
        self.flow(forest, values)
        return values[forest.boundary_inflow].copy()

    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        return self.complete_in_place(forest, self.slots(forest, nodes), answer)

    def complete_in_place(self, forest: Forest, values: Array, answer: Array | None) -> Array:
        # What flows into a boundary node is in its answer already, and ends in its inflow slot.
        if answer is not None:
            values[forest.boundary] = answer
        self.flow(forest, values)
        return values[: forest.down.size]


class FromDownstream(AlongPaths):
    """Each cell takes on what the cells on its path have.

    A subclass declares its ``dtype`` and has ``nodes``. A cell takes the first value on its path
    that is not ``blank``, unless `flow` says otherwise.
    """

    def flow(self, forest: Forest, values: Array) -> None:
        """Combine every node's value with that of the next, from downstream up."""
        forest.first_up(values, self.blank)

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        # The inflow slots are blank, so each boundary node ends up with its own stretch alone.
        values = self.slots(forest, nodes)
        self.flow(forest, values)
        return values[forest.boundary]

    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        values = self.slots(forest, nodes)
        if answer is not None:
            values[forest.boundary_inflow] = answer
        self.flow(forest, values)
        if answer is not None:  # A boundary node that flows out of the box saw only nowhere.
            values[forest.boundary] = answer
        return values[: forest.down.size]
