"""The lengths of paths: down to their ends, and up to their furthest sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.sweeps import AlongPaths, FromDownstream
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.compass import (
    CODES,
    DIRECTIONS,
    EASTWARD,
    NODATA,
    SOUTHWARD,
    leads_to,
)
from xdrain._algorithms.tiles.contract import SIZES, Input, Local
from xdrain._algorithms.tiles.jit import kernel


def step_lengths(sizes: CellSizes, rows: Array, south: Array, east: Array) -> Array:
    """Return the metres from the centres of cells, in these rows of ``sizes``, to their next."""
    there = np.clip(rows + south, 0, sizes.dx.size - 1)
    dx, dy = ((values[rows] + values[there]) / 2 for values in (sizes.dx, sizes.dy))
    return np.hypot(dx * east, dy * south)


def step_table(sizes: CellSizes) -> Array:
    """Return the step of each code in each row, of sizes that have a halo of one."""
    table, ways = np.zeros((sizes.dx.size - 2, 256)), [code for _, code, _, _ in DIRECTIONS]
    rows = np.arange(1, sizes.dx.size - 1)[:, None]
    table[:, ways] = step_lengths(sizes, rows, SOUTHWARD[ways], EASTWARD[ways])
    return table


def _own_steps(table: Array, codes: Array) -> Array:
    own = inner(codes)
    return np.take_along_axis(table, own * leads_to(own, codes != NODATA), axis=1)


@dataclass(frozen=True)
class StepLengths(Local):
    """Each cell's step, in metres, times any weight. The last cell of a path takes none."""

    inputs = CODES, SIZES, Input("weights", optional=True)
    halo = 1
    dtype = np.float64

    def apply(self, box: Box, codes: Array, sizes: CellSizes, weights: Array | None) -> Array:
        steps = _own_steps(step_table(sizes), codes)
        return steps if weights is None else np.where(steps > 0, steps * weights, 0)


@dataclass(frozen=True)
class Lengths(AlongPaths):
    """Lengths between cells' centres, as whole numbers of a quantum, so that they add exactly."""

    inputs: ClassVar[Sequence[Input]] = CODES, SIZES
    halo = 1
    dtype = np.float64
    quantum: float

    def steps(self, codes: Array, sizes: CellSizes) -> Array:
        """Return each cell's step. The last cell of a path takes none."""
        return _own_steps(np.round(step_table(sizes) / self.quantum).astype(np.int64), codes)

    def result(self, final: Array, codes: Array, sizes: CellSizes) -> Array:
        return np.where(inner(codes) == NODATA, np.nan, final * self.quantum)


@dataclass(frozen=True)
class LengthDown(Lengths, FromDownstream):
    """The length from each cell to the last cell of its path."""

    def nodes(self, box: Box, codes: Array, sizes: CellSizes) -> Array:
        return self.steps(codes, sizes)

    def flow(self, forest: Forest, values: Array) -> None:
        forest.add_up(values)


@dataclass(frozen=True)
class LengthUntil(LengthDown):
    """The codes are sinks on the mask. A path that ends elsewhere has no length."""

    inputs = CODES, SIZES, Input("until")

    def nodes(self, box: Box, codes: Array, sizes: CellSizes, until: Array) -> Array:  # type: ignore[override]
        # A path has one last cell, and all its steps add up to less than this.
        steps = self.steps(codes, sizes)
        return np.where((steps == 0) & ~until & (inner(codes) != NODATA), -(2**62), steps)

    def result(self, final: Array, codes: Array, sizes: CellSizes, until: Array) -> Array:  # type: ignore[override]
        return np.where(final < 0, np.nan, super().result(final, codes, sizes))


class Longest(AlongPaths):
    """A node is the longest path that reaches it, and the length of its own step."""

    def from_steps(self, steps: Array) -> Array:
        nodes = np.zeros((*steps.shape[:2], 2, *steps.shape[2:]), steps.dtype)
        nodes[:, :, 1] = steps
        return nodes

    def pass_on(self, forest: Forest, longest: Array, steps: Array) -> None:
        _longest_down(forest.down, forest.order, longest, steps)

    def add_up(self, forest: Forest, steps: Array) -> None:
        forest.add_up(steps)

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        longest, steps = forest.slots(nodes[:, 0], 0), forest.slots(nodes[:, 1], 0)
        # A boundary node's own value may flow on here: it is the length of a real path.
        longest[forest.boundary_inflow] = longest[forest.boundary]
        self.pass_on(forest, longest, steps)
        self.add_up(forest, steps)  # A boundary node's step is now the length of its whole stretch.
        return np.stack([longest[forest.boundary_inflow], steps[forest.boundary]], axis=1)

    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        longest = forest.slots(nodes[:, 0], 0)
        if answer is not None:
            longest[forest.boundary] = answer
        self.pass_on(forest, longest, nodes[:, 1])
        return longest[: forest.down.size]


@dataclass(frozen=True)
class LongestPath(Lengths, Longest):
    """The length of the longest path that reaches each cell."""

    def nodes(self, box: Box, codes: Array, sizes: CellSizes) -> Array:
        return self.from_steps(self.steps(codes, sizes))


@dataclass(frozen=True)
class CellsToOutlet(FromDownstream):
    """Count the cells of each cell's path."""

    dtype = np.int64

    def nodes(self, box: Box, codes: Array) -> Array:
        return np.broadcast_to(np.int64(1), codes.shape)

    def flow(self, forest: Forest, values: Array) -> None:
        forest.add_up(values)


@kernel
def _longest_down(down: Array, order: Array, longest: Array, steps: Array) -> None:
    """``order`` has each node before its next, so a longest path is final when it is read."""
    for node in order:
        longest[down[node]] = max(longest[down[node]], longest[node] + steps[node])
