"""Fold values from upstream: each cell takes in what its donors pass on.

Tiles exchange only their rims, as in Barnes (2017), "Parallel non-divergent flow accumulation for
trillion cell digital elevation models on desktops or clusters", Environmental Modelling & Software
92. Values are integers, so that the order of adding, which follows the tiling, cannot matter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xdrain._algorithms.directions.compass import NODATA, donors, shifted
from xdrain._algorithms.flow.forest import Forest
from xdrain._algorithms.flow.from_downstream import add_up
from xdrain._algorithms.flow.paths import AlongPaths, Lengths
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel


class Fold(AlongPaths):
    """A fold needs `nodes`, `flow` and `result`. Zero must add nothing."""

    def flow(self, forest: Forest, values: Array) -> None:
        """Pass every node's value on to the next, from upstream down."""
        forest.add_down(values)

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        values = forest.slots(nodes, 0, self.dtype)
        values[forest.inboxes], values[forest.kept] = values[forest.kept], 0
        self.flow(forest, values)
        return values[forest.inboxes].copy()

    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        values = forest.slots(nodes, 0, self.dtype)
        if answer is not None:
            values[forest.kept] = answer
        self.flow(forest, values)
        return values[: forest.down.size]


@dataclass(frozen=True)
class Count(Fold):
    """Count the cells that drain through each cell."""

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        return codes != NODATA

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        if codes.max() == NODATA:
            values *= codes != NODATA
        return values


@dataclass(frozen=True)
class EqualAreas(Count):
    area: float

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        return np.where(codes == NODATA, np.nan, values * self.area)


@dataclass(frozen=True)
class Shreve(Count):
    """Count the sources upstream (Shreve 1966), of codes that are nodata off the streams."""

    halo = 1

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        return (donors(codes) == 0) & (shifted(codes, 0, 0) != NODATA)

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        return super().result(values, shifted(codes, 0, 0))


@dataclass(frozen=True)
class LongestPath(Lengths):
    """A node is the longest path that reaches it, and the length of its own step."""

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        steps = self.steps(codes, *tiles)
        return np.stack([np.zeros_like(steps), steps], axis=-1)

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        longest, steps = forest.slots(nodes[:, 0], 0), forest.slots(nodes[:, 1], 0)
        # A kept node's own value may flow on here: it is the length of a real path.
        longest[forest.inboxes] = longest[forest.kept]
        _longest_down(forest.down, forest.order, longest, steps)
        add_up(forest.down, forest.order, steps)
        return np.stack([longest[forest.inboxes], steps[forest.kept]], axis=-1)

    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        longest = forest.slots(nodes[:, 0], 0)
        if answer is not None:
            longest[forest.kept] = answer
        _longest_down(forest.down, forest.order, longest, nodes[:, 1])
        return longest[: forest.down.size]


@kernel
def _longest_down(down: Array, order: Array, longest: Array, steps: Array) -> None:
    for node in order:
        longest[down[node]] = max(longest[down[node]], longest[node] + steps[node])
