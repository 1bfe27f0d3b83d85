"""Stream order (Strahler 1957).

Orders do not add, so a box also keeps the junctions at which streams from its rim meet. Between
two boundary nodes one stream of unknown order runs past tributaries of known order. Whatever they
are, their effect is a *rule* of two numbers: an order above ``top`` passes unchanged, one from
``tie`` up becomes ``top + 1``, and a lower one becomes ``top``.

A node's *state* is twice the highest order that flows into it, plus 1 if that comes in twice.
"""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.sweeps import AlongPaths
from xdrain._algorithms.routing.accumulation import CountCells
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import NODATA, donors
from xdrain._algorithms.tiles.jit import kernel


@dataclass(frozen=True)
class Strahler(AlongPaths):
    """The codes are nodata off the streams. A node is its state, and the rule of its own step."""

    dtype = np.uint8
    junctions = True

    def nodes(self, box: Box, codes: Array) -> Array:
        return np.zeros((*box.shape, 3), np.uint8)

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        values = forest.slots(nodes, 0)
        values[forest.boundary_inflow, 0] = values[forest.boundary, 0]
        # For each node on a stretch, 1 + the number of the boundary node at its head.
        origin = np.zeros(values.shape[0], np.uint32)
        origin[forest.boundary] = np.arange(1, forest.boundary.size + 1)
        rules = np.zeros((forest.boundary.size + 1, 2), np.uint8)
        values[forest.boundary, 0] = 0
        _reduce(forest.down, forest.order, values, origin, rules)
        return np.column_stack([values[forest.boundary_inflow, 0], rules[1:]])

    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        values = forest.slots(nodes, 0)
        if answer is not None:
            values[forest.boundary, 0] = answer
        _complete(forest.down, forest.order, values)
        return values[: forest.down.size, 0]

    def result(self, final: Array, codes: Array) -> Array:
        # An order that came in twice rises by one, and a source is of order 1.
        return np.maximum((final + 1) >> 1, 1) * (codes != NODATA)


@dataclass(frozen=True)
class Shreve(CountCells):
    """Count the sources upstream (Shreve 1966), of codes that are nodata off the streams."""

    label = "shreve"
    halo = 1

    def nodes(self, box: Box, codes: Array) -> Array:
        return (donors(codes) == 0) & (inner(codes) != NODATA)

    def result(self, final: Array, codes: Array) -> Array:
        return super().result(final, inner(codes))


@kernel
def _pass_on(values: Array, node: np.uint32, below: np.uint32) -> None:
    """Take a finished node's order through the rule of its step, into the state of the next."""
    order, top, tie = max((values[node, 0] + 1) >> 1, 1), values[node, 1], values[node, 2]
    order = order if order > top else top + (order >= tie)
    state = values[below, 0]
    values[below, 0] = max(state, 2 * order + (order == state >> 1))


@kernel
def _complete(down: Array, order: Array, values: Array) -> None:
    """Pass each order on. A node comes after all its donors, so its state is final by then."""
    for node in order:
        if down[node] < down.size:
            _pass_on(values, node, down[node])


@kernel
def _reduce(down: Array, order: Array, values: Array, origin: Array, rules: Array) -> None:
    """Finish the nodes that no boundary node drains to, and chain the rules of the others."""
    for node in order:
        below, boundary = down[node], origin[node]
        if boundary:
            # First the tributaries that join here, as a rule, and then the node's own step.
            state = values[node, 0]
            _chain(rules[boundary], (state + 1) >> 1, (state >> 1) + 2 * (state & 1))
            _chain(rules[boundary], np.int64(values[node, 1]), np.int64(values[node, 2]))
            origin[below] = boundary
        elif below != down.size:
            _pass_on(values, node, below)


@kernel
def _chain(rule: Array, top: int, tie: int) -> None:
    """Follow a rule by another, in place. If its top is the higher, the other has no effect."""
    if rule[0] <= top:
        if tie <= rule[0]:
            tie = 0
        elif tie == rule[0] + 1:
            tie = min(int(rule[1]), tie)
        rule[0], rule[1] = top, tie
