"""One representation of flow that splits, for the cells of a tile and for a block of tiles.

Water from other tiles enters a box at its *inlets*, and leaves it for them at its *outlets*. A node
below an inlet is *open*: its amount is not known until the inflows are. A split loses no bit, so
all that must pass one node arrives there as an exact sum, however it split on the way. Other
tiles therefore need to know only the *forks*: the open nodes that have no such bottleneck ahead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.routing.divergent import EAST, NEAR, SOUTH, bearings, read_angles
from xdrain._algorithms.routing.mfd_amounts import Lanes, add_at, pass_on
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.jit import kernel

#: Numbers the nodes.
NODE = np.uint32
_NO_LANE = np.empty((0, 2), np.int64)

#: Cells are decoded in bands of this many, which keeps them in the CPU's cache.
_BAND = 1 << 15


class LoopError(Exception):
    """Its argument is a mask of the nodes that lie in a loop, or below one."""


def edge_type(edges: int) -> type[np.unsignedinteger]:
    return np.uint32 if edges < 2**32 else np.uint64


class FlowGraph(NamedTuple):
    """Node ``i`` has the edges from ``first[i]`` to ``first[i + 1]``, its largest share first."""

    first: Array
    #: Of each edge: the node that it leads to, and its share.
    below: Array
    shares: Array
    #: What each node holds so far.
    amounts: Array
    lanes: Lanes
    #: The node that takes the inflow of each cell on the box's rim.
    inlets: Array
    #: Nodes without edges, which stand for cells of other tiles.
    outlets: Array
    #: Whether the nodes are cells. Those have at most eight donors, which a byte can count.
    of_cells: bool = False

    @property
    def size(self) -> int:
        return self.first.size - 1

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self if isinstance(part, np.ndarray))

    @property
    def _edges(self) -> tuple[Array, Array, Array]:
        return self.first, self.below, self.shares

    def settle(self) -> tuple["FlowGraph", Array]:
        """Complete, in place, the amounts of all nodes but the open ones and the outlets.

        Return the graph of those, in flow order, and the numbers that they have in this one.
        """
        held = np.union1d(self.inlets, self.outlets)
        waiting, order, settled = self._flow(self.amounts, held)
        waiting[held] -= 2
        count = pass_on(*self._edges, waiting, order, _NO_LANE, False) if held.size else 0
        if settled + count < self.size:
            raise LoopError(waiting > 1)
        nodes, numbers = order[:count].copy(), order  # The queue's memory serves again.
        numbers[nodes] = np.arange(count, dtype=NODE)
        return self._only(nodes, numbers, self.amounts.take(nodes, axis=1)), nodes

    def completed(self, inflows: Array | None) -> Array:
        """Return the final amounts, given what enters at each inlet."""
        amounts = self.amounts.copy()
        if inflows is not None:
            add_at(amounts, self.inlets, inflows)
        self._flow(amounts, np.empty(0, NODE))
        return amounts

    def contracted(self) -> "FlowGraph":
        """Return the forks, and then the outlets, of a graph that is in flow order.

        A fork keeps all its edges, also parallel ones and those to dead ends: to merge or drop any
        would change how its amount is rounded.
        """
        is_outlet = np.zeros(self.size, bool)
        is_outlet[self.outlets] = True
        ahead, is_fork = np.empty(self.size, NODE), np.zeros(self.size, bool)
        _find_forks(self.first, self.below, is_outlet, ahead, is_fork)
        kept = np.concatenate([np.flatnonzero(is_fork), self.outlets]).astype(NODE)
        numbers = np.empty(self.size, NODE)
        numbers[kept] = np.arange(kept.size, dtype=NODE)
        numbers = numbers[ahead]
        amounts = np.zeros((len(self.amounts), kept.size, 2), np.int64)
        add_at(amounts, numbers, self.amounts)
        return self._only(kept, numbers, amounts)._replace(of_cells=False)

    def _flow(self, amounts: Array, held: Array) -> tuple[Array, Array, int]:
        """Pass on all that is not below a ``held`` node. Return what `pass_on` leaves and gives."""
        waiting: Array = np.zeros(self.size, np.uint8 if self.of_cells else NODE)
        order = np.empty(self.size + 1, NODE)
        _count_donors(self.below, waiting)
        waiting[held] += 2
        for number, lane in enumerate(amounts[1:], 1):
            if lane.any():
                flags = number == len(self.lanes.scales)
                pass_on(*self._edges, waiting.copy(), order, lane, flags)
        return waiting, order, pass_on(*self._edges, waiting, order, amounts[0], False)

    def _only(self, nodes: Array, numbers: Array, amounts: Array) -> "FlowGraph":
        """Return the graph of some nodes. ``numbers`` has the new one of all that they flow to."""
        first = np.empty(nodes.size + 1, self.first.dtype)
        _count_edges(self.first, nodes, first)
        below, shares = np.empty(first[-1], NODE), np.empty(first[-1], np.float32)
        _copy_edges(*self._edges, nodes, numbers, below, shares)
        ends = numbers[self.inlets], numbers[self.outlets]
        return FlowGraph(first, below, shares, amounts, self.lanes, *ends, self.of_cells)


def side_by_side(parts: Sequence[FlowGraph], crossings: Sequence[Array]) -> FlowGraph:
    """Join contracted graphs, with all their inlets and outlets, in the order of the parts.

    ``crossings`` has, for each outlet of each part, the place among all the inlets that it flows
    to, or -1.
    """
    starts = np.cumsum([0, *(part.size for part in parts)]).astype(NODE)
    inlets = np.concatenate([part.inlets + at for part, at in zip(parts, starts, strict=False)])
    outlets = np.concatenate([part.outlets + at for part, at in zip(parts, starts, strict=False)])
    edges = sum(part.below.size for part in parts) + sum(int((to >= 0).sum()) for to in crossings)
    first = np.zeros(starts[-1] + 1, edge_type(edges))
    below, shares, begin = np.empty(edges, NODE), np.ones(edges, np.float32), 0
    for part, start, targets in zip(parts, starts, crossings, strict=False):
        ends, end = first[start + 1 : start + 1 + part.size], begin + part.below.size
        np.add(part.first[1:], begin, out=ends, dtype=ends.dtype)
        np.add(part.below, start, out=below[begin:end])
        shares[begin:end] = part.shares
        # The outlets are the last nodes, so their new edges can follow all the others.
        crosses = targets >= 0
        ends[part.size - crosses.size :] += crosses.cumsum(dtype=ends.dtype)
        begin = end + int(crosses.sum())
        below[end:begin] = inlets[targets[crosses]]
    amounts = np.concatenate([part.amounts for part in parts], axis=1)
    return FlowGraph(first, below, shares, amounts, parts[0].lanes, inlets, outlets)


class Receivers(NamedTuple):
    """As in a `FlowGraph`."""

    first: Array
    below: Array
    shares: Array


def receivers(
    storage: Storage, box: Box, stored: Array, sizes: CellSizes
) -> tuple[Receivers, Array]:
    """Return the edges of angles, or of eight channels of shares, and the mask of nodata."""
    (height, width), multiple = box.shape, stored.ndim == 3
    # Pages that are never written take no memory. The kernels write one edge ahead.
    most = height * width * (8 if multiple else 2) + 1
    first = np.zeros((height + 2) * (width + 2) + 1, edge_type(most))
    below, shares = np.empty(most, NODE), np.empty(most, np.float32)
    missing, steps = np.empty(box.shape, bool), SOUTH * (width + 2) + EAST
    towards = bearings(sizes.dx, sizes.dy)
    reach = _float32_at_least(towards - NEAR)
    count, thickness = 0, max(_BAND // width, 1)
    for top in range(0, height, thickness):
        rows = slice(top, min(top + thickness, height))
        band = box._replace(top=box.top + rows.start, bottom=box.top + rows.stop)
        out = steps, (top + 1) * (width + 2), count, first, below, shares
        if multiple:
            values = storage.values(band, stored[rows]).astype(np.float32, copy=False)
            missing[rows] = np.isnan(values[..., 0])
            count = _of_shares(values, *out)
        else:
            values = read_angles(storage, band, stored[rows])
            missing[rows] = np.isnan(values)
            count = _of_angles(values, towards[rows], reach[rows], *out)
    first[(height + 1) * (width + 2) :] = count
    return Receivers(first, below[:count], shares[:count]), missing


def _float32_at_least(values: Array) -> Array:
    nearest = values.astype(np.float32)
    return np.where(nearest < values, np.nextafter(nearest, np.float32(np.inf)), nearest)


@kernel
def _count_donors(below: Array, waiting: Array) -> None:
    """Count in twos, since `pass_on` keeps the lowest bit for "queued"."""
    for node in below:
        waiting[node] += 2


@kernel
def _find_forks(first: Array, below: Array, is_outlet: Array, ahead: Array, is_fork: Array) -> None:
    """Going upstream, find the first fork or outlet that all of each node's flow must pass.

    What ends in the box matters to no other, so one dead end, kept as a fork is, stands for all.
    """
    dead_end = -1
    for node in range(ahead.size - 1, -1, -1):
        begin, end = first[node], first[node + 1]
        if is_outlet[node]:
            ahead[node] = node
        elif begin == end:
            dead_end = node if dead_end < 0 else dead_end
            ahead[node], is_fork[node] = dead_end, dead_end == node
        else:
            common, differs = ahead[below[begin]], False
            for edge in range(begin, end):
                differs |= ahead[below[edge]] != common
            ahead[node], is_fork[node] = node if differs else common, differs


@kernel
def _count_edges(first: Array, nodes: Array, new_first: Array) -> None:
    """Fill in `FlowGraph.first` for a graph of these nodes alone."""
    new_first[0] = 0
    for i in range(nodes.size):
        new_first[i + 1] = new_first[i] + (first[nodes[i] + 1] - first[nodes[i]])


@kernel
def _copy_edges(
    first: Array,
    below: Array,
    shares: Array,
    nodes: Array,
    numbers: Array,
    new_below: Array,
    new_shares: Array,
) -> None:
    """Copy these nodes' edges in their order, so that the largest share stays first."""
    at = np.uint64(0)
    for node in nodes:
        for edge in range(first[node], first[node + 1]):
            new_below[at], new_shares[at] = numbers[below[edge]], shares[edge]
            at += np.uint64(1)


@kernel
def _of_angles(
    angles: Array,
    towards: Array,
    reach: Array,
    steps: Array,
    node: int,
    count: int,
    first: Array,
    below: Array,
    shares: Array,
) -> int:
    """Share each cell between the two neighbours on either side of its angle, by their nearness.

    ``reach`` has the least angles that count as those ``towards`` each neighbour. ``node`` is the
    ring's cell before the first row, and ``count`` that of the edges so far.
    """
    at, one, seven = np.uint64(count), np.uint64(1), np.uint64(7)
    ways = np.empty(angles.shape[1], np.uint8)
    for row in range(angles.shape[0]):
        bounds, own, starts = towards[row], angles[row], first[node:]
        reached = reach[row]
        for col in range(own.size):
            passed = np.int32(0)
            for i in range(1, 9):
                passed = np.int32(passed + (own[col] >= reached[i]))
            ways[col] = passed
        starts[0] = at
        for col in range(own.size):
            angle, way = np.float64(own[col]), ways[col] & seven
            splits = (ways[col] < 8) & (angle > bounds[way] + NEAR)
            second = (angle - bounds[way]) / (bounds[way + one] - bounds[way]) if splits else 0.0
            swap = np.uint64(second > 0.5)  # The larger share comes first.
            left, right = at + swap, at + one - swap
            cell, starts[col + 1] = node + col + 1, at
            below[left], shares[left] = cell + steps[way], 1 - second
            below[right], shares[right] = cell + steps[(way + one) & seven], second
            at += np.uint64(angle >= 0) + np.uint64(splits)
        starts[own.size + 1] = at
        node += own.size + 2
    return int(np.int64(at))


@kernel
def _of_shares(
    given: Array, steps: Array, node: int, count: int, first: Array, below: Array, shares: Array
) -> int:
    """As `_of_angles`, for the shares above 0. NaN is not above 0."""
    at = np.uint64(count)
    for row in range(given.shape[0]):
        own, starts = given[row], first[node:]
        starts[0] = at
        for col in range(own.shape[0]):
            cell, starts[col + 1] = node + col + 1, at
            begin, largest, most = at, at, np.float32(0)
            for way in range(8):
                share = own[col, way]
                below[at], shares[at] = cell + steps[way], share
                largest, most = (at, share) if share > most else (largest, most)
                at += np.uint64(share > 0)
            below[begin], below[largest] = below[largest], below[begin]
            shares[largest], shares[begin] = shares[begin], most
        starts[own.shape[0] + 1] = at
        node += own.shape[0] + 2
    return int(np.int64(at))
