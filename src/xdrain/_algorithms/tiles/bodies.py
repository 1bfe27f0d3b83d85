"""The 8-connected bodies of a mask, within a tile and across seams.

A body is *open* in a box if it reaches the box's rim, so that it may go on beyond it. All that
there is to know of any other body is known in the box. A tile keeps its bodies as runs along rows,
so they cost next to nothing where there are few.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, JoinedCells
from xdrain._algorithms.tiles.contract import Summary, Sweep, TileState
from xdrain._algorithms.tiles.jit import kernel

#: No cells, or no bodies.
NONE = np.empty(0, np.int64)


class BodyCells(NamedTuple):
    """Some cells, by their sorted ids, with the number of each one's body."""

    ids: Array
    bodies: Array

    def where(self, keep: Array) -> "BodyCells":
        return BodyCells(self.ids[keep], self.bodies[keep])

    def renumbered(self, numbers: Array) -> "BodyCells":
        """Give the bodies new numbers, and leave out those whose number is -1."""
        return BodyCells(self.ids, numbers[self.bodies]).where(numbers[self.bodies] >= 0)

    @classmethod
    def joined(cls, parts: Sequence["BodyCells"]) -> "BodyCells":
        ids, bodies = map(np.concatenate, zip(*parts, strict=True))
        return cls(ids, bodies).where(np.argsort(ids, kind="stable"))


class Runs(NamedTuple):
    """A tile's bodies. Run i is the flat indices from ``starts[i]`` up to ``stops[i]``."""

    starts: Array
    stops: Array
    bodies: Array
    body_count: int

    @classmethod
    def of(cls, mask: Array | None) -> "Runs":
        """None is a mask that is false everywhere."""
        if mask is None:
            return cls(NONE, NONE, NONE, 0)
        starts, stops = runs_in(mask)
        firsts, seconds = _touching(starts, stops, mask.shape[1])
        return cls(starts, stops, *_components(starts.size, firsts, seconds))

    def at(self, cells: Array) -> Array:
        """Return the body of each flat index, or -1."""
        if not self.starts.size:
            return np.full(cells.shape, -1)
        run = np.searchsorted(self.starts, cells, "right") - 1
        return np.where((run >= 0) & (cells < self.stops[run]), self.bodies[run], -1)

    def members(self, box: Box, ids: Array) -> BodyCells:
        """Return those of these cells of the tile that lie in a body."""
        bodies = self.at(box.local(ids))
        return BodyCells(ids, bodies).where(bodies >= 0)

    def only(self, chosen: Array) -> "Runs":
        """Keep the runs of the bodies that are true."""
        keep = chosen[self.bodies]
        return Runs(self.starts[keep], self.stops[keep], self.bodies[keep], self.body_count)

    def cells(self) -> Array:
        """Return the flat indices of all the cells, in rising order."""
        lengths = self.stops - self.starts
        return np.arange(lengths.sum()) + np.repeat(self.stops - lengths.cumsum(), lengths)

    def mask(self, shape: tuple[int, int]) -> Array:
        out = np.zeros(shape, bool)
        _paint(self.starts, self.stops, out.reshape(-1))
        return out


class OpenBodies(NamedTuple):
    """Which of a box's bodies are open."""

    #: The open bodies, in rising order. One level up, they are numbered by their places here.
    bodies: Array
    #: For every body, that place, or -1.
    numbers: Array
    #: Their cells on the rim, by those numbers.
    rim: BodyCells

    @classmethod
    def of(cls, box: Box, count: int, candidates: BodyCells) -> "OpenBodies":
        """``candidates`` must include all the bodies' cells on the box's rim."""
        rim = candidates.where(adjacency.near_seams(box, candidates.ids))
        bodies = np.unique(rim.bodies)
        numbers = np.full(count, -1)
        numbers[bodies] = np.arange(bodies.size)
        return cls(bodies, numbers, rim.renumbered(numbers))


class JoinedBodies(NamedTuple):
    """The bodies of a block, which are made of its parts' open ones."""

    body_count: int
    #: For each part, the block's body for each of its open ones.
    numbers: list[Array]
    #: The bodies' cells on the parts' rims.
    cells: BodyCells

    @classmethod
    def of(cls, box: Box, rims: Sequence[BodyCells]) -> "JoinedBodies":
        counts = [int(rim.bodies.max(initial=-1)) + 1 for rim in rims]
        firsts = np.cumsum([0, *counts])
        cells = JoinedCells([rim.ids for rim in rims])
        own = cells.gather([rim.bodies + first for rim, first in zip(rims, firsts, strict=False)])
        a, b = adjacency.across_seams(box, cells)
        numbers, count = _components(int(firsts[-1]), own[a], own[b])
        return cls(count, np.split(numbers, firsts[1:-1]), BodyCells(cells.ids, numbers[own]))

    def combined(self, rule: np.ufunc, blank: float, values: Sequence[Array]) -> Array:
        """Return each body's value, from those of the parts' open bodies."""
        own = np.concatenate(values)
        out = np.full((self.body_count, *own.shape[1:]), blank, own.dtype)
        rule.at(out, np.concatenate(self.numbers), own)
        return out


class BodyValues(NamedTuple):
    """A value for each body of a box. Those of the ``open`` bodies are still to come."""

    values: Array
    open: Array

    def final(self, answer: Array | None) -> Array:
        values = self.values.copy()
        if answer is not None:
            values[self.open] = answer
        return values


class BodySweep(Sweep[Summary, TileState, tuple[BodyValues, list[Array]], Array]):
    """Give each body a value, in the first block that holds it whole.

    A block's state is its `BodyValues`, and `JoinedBodies.numbers`. An answer is the values of a
    box's open bodies.
    """

    def descend(
        self, parts: Sequence[Box], state: tuple[BodyValues, list[Array]], answer: Array | None
    ) -> list[Array]:
        return for_parts(state, answer)


def for_parts(state: tuple[BodyValues, list[Array]], answer: Array | None) -> list[Array]:
    """Return the values of each part's open bodies, given those of their block's."""
    verdicts, numbers = state
    values = verdicts.final(answer)
    return [values[own] for own in numbers]


def runs_in(mask: Array) -> tuple[Array, Array]:
    """Return the flat index of each run's first cell, and of the cell after its last."""
    height, width = mask.shape
    changes = np.empty((height, width + 1), bool)  # A row starts and ends outside the mask.
    changes[:, 0], changes[:, -1] = mask[:, 0], mask[:, -1]
    np.not_equal(mask[:, 1:], mask[:, :-1], out=changes[:, 1:-1])
    ends = np.flatnonzero(changes)
    ends -= ends // (width + 1)
    return ends[::2].copy(), ends[1::2].copy()


@kernel
def _touching(starts: Array, stops: Array, width: int) -> tuple[Array, Array]:
    """Return the pairs of runs that touch, in one row and the next.

    Runs are in order, so the first one above that may touch only ever moves on. The pairs of two
    rows form a forest, so there are fewer than twice as many as runs.
    """
    firsts, seconds = np.empty(2 * starts.size, np.int64), np.empty(2 * starts.size, np.int64)
    count = above = 0
    for run in range(starts.size):
        row_start = starts[run] - starts[run] % width
        low = max(starts[run] - 1, row_start) - width
        high = min(stops[run] + 1, row_start + width) - width
        while stops[above] <= low:
            above += 1
        other = above
        while starts[other] < high:
            firsts[count], seconds[count] = other, run
            count += 1
            other += 1
    return firsts[:count], seconds[:count]


@kernel
def _components(size: int, firsts: Array, seconds: Array) -> tuple[Array, int]:
    """Number the connected components of a graph from 0, by union-find, and count them.

    A node's parent is never a later node, so one pass in order finds every root.
    """
    parent = np.empty(size, np.int64)
    for node in range(size):
        parent[node] = node
    for i in range(firsts.size):
        a, b = firsts[i], seconds[i]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
    numbers, count = np.empty(size, np.int64), 0
    for node in range(size):
        is_root = parent[node] == node
        numbers[node] = count if is_root else numbers[parent[node]]
        count += is_root
    return numbers, count


@kernel
def _paint(starts: Array, stops: Array, out: Array) -> None:
    """Set the cells of each run. Other cells stay as they are."""
    for run in range(starts.size):
        cells = out[starts[run] : stops[run]]
        for i in range(cells.size):
            cells[i] = True
