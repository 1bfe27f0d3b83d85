"""Accumulate along directions that split, tile by tile. Here MFD stands for D-infinity too.

The passes are those of Barnes (2017), as in `paths.sweeps`, but what goes up the tree is a
contracted `FlowGraph`. On real terrain that is about the size of a rim. On a plane, nearly every
cell is a fork.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.routing.mfd_amounts import MOST_LANES, Lanes, add_at
from xdrain._algorithms.routing.mfd_graph import NODE, FlowGraph, LoopError, receivers, side_by_side
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, CellSizes, positions
from xdrain._algorithms.tiles.contract import SIZES, Growth, Input, Sweep
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.fixed_point import Span
from xdrain._algorithms.tiles.jit import kernel


class _Forks(NamedTuple):
    """A box's summary: its flow graph, contracted to the forks."""

    graph: FlowGraph
    #: The ids of the cells that its inlets and its outlets stand for.
    inlets: Array
    outlets: Array

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self)


class _TileSums(NamedTuple):
    """A tile's state: its sums, and the graph of the cells that wait for inflow."""

    #: Final, but for the open cells.
    sums: Array
    open: FlowGraph
    #: The number that each open node had among those of the tile and its ring.
    nodes: Array


class _BlockCrossings(NamedTuple):
    """A *crossing* is an outlet of one part that flows to an inlet of another."""

    open: FlowGraph
    #: The amounts of the crossings. They are final, but for the open ones, which are these nodes.
    amounts_across: Array
    open_crossings: Array
    nodes: Array
    #: Among the inlets of all the parts: where each crossing leads, and which are the block's own.
    targets: Array
    rim: Array
    #: How many of those inlets each part has.
    counts: list[int]


@dataclass(frozen=True)
class DivergentAccumulation(Sweep[_Forks, _TileSums, _BlockCrossings, Array]):
    """Sum ``weights``, or else the cells' areas or their number.

    An answer is the amount that flows into each cell of a box's rim from beyond the box.
    """

    dtype = np.float64
    storage: Storage
    #: Whether the stored directions are eight shares, and not an angle.
    multiple: bool
    #: That of the cells' areas, to sum those. Weights come with their own.
    areas: Span | None = None
    weighted: bool = False
    skipna: bool = False

    @property
    def inputs(self) -> tuple[Input, ...]:
        stored = Input("stored", channels=8 if self.multiple else 0)
        return stored, SIZES, Input("weights", optional=True), Input("span", optional=True)

    @property
    def _node_bytes(self) -> int:
        """Only one of two neighbours can flow to the other, so cells average four edges at most."""
        edges, lanes = 4 if self.multiple else 2, MOST_LANES if self.weighted else 1
        return 4 + 8 * edges + 16 * lanes

    @property
    def working_bytes(self) -> int:
        """The inputs and sums, the numbers of nodes, and two graphs at a time."""
        return (64 if self.multiple else 16) + 48 + 2 * self._node_bytes

    def state_bytes(self, input_bytes: int) -> int:
        return 8

    @property
    def growth(self) -> Growth:
        return Growth(
            self._node_bytes + 4,
            "this surface is so smooth that flow keeps spreading across its tiles, as on a plane",
            'Use flow_direction("d8") or "rho8", a coarser or smaller raster, or more memory',
        )

    def summarise(
        self, box: Box, stored: Array, sizes: CellSizes, weights: Array | None, span: Span | None
    ) -> tuple[_Forks, _TileSums]:
        if weights is None:
            weights = sizes.area[:, None] if self.areas else np.ones((box.shape[0], 1))
        lanes = Lanes.of(
            span or self.areas or Span.of(weights), box.height * box.width, self.skipna
        )
        edges, missing = receivers(self.storage, box, stored, sizes)
        ringed, rim = _Ringed(box), adjacency.rim(box)
        outlets, beyond = ringed.outlets()
        amounts = lanes.amounts(weights, box.shape)
        graph = FlowGraph(*edges, amounts, lanes, ringed.nodes(rim), outlets, of_cells=True)
        try:
            still_open, nodes = graph.settle()
        except LoopError as loop:
            stuck = adjacency.inner(loop.args[0].reshape(ringed.shape))
            raise _loop_error(box, int(stuck.argmax())) from None
        del graph, edges  # Large arrays go as soon as they can.
        sums = lanes.sums(amounts.reshape(-1, *ringed.shape, 2), ring=1)
        del amounts
        sums[missing] = np.nan
        return _Forks(still_open.contracted(), rim, beyond), _TileSums(sums, still_open, nodes)

    def merge(self, box: Box, summaries: Sequence[_Forks]) -> tuple[_Forks, _BlockCrossings]:
        inlets = np.concatenate([part.inlets for part in summaries])
        outlets = np.concatenate([part.outlets for part in summaries])
        targets, rim = _places(inlets, outlets), _places(inlets, adjacency.rim(box))
        crossings = np.split(targets, np.cumsum([part.outlets.size for part in summaries[:-1]]))
        graph = side_by_side([part.graph for part in summaries], crossings)
        crosses = targets >= 0
        crossing_nodes = graph.outlets[crosses]
        graph = graph._replace(inlets=graph.inlets[rim], outlets=graph.outlets[~crosses])
        try:
            still_open, nodes = graph.settle()
        except LoopError as loop:  # The parts have none, so it runs through a crossing.
            stuck = outlets[crosses][loop.args[0][crossing_nodes]].min()
            raise _loop_error(box, int(box.local(stuck))) from None
        amounts_across, numbers = (
            graph.amounts.take(crossing_nodes, axis=1),
            np.full(graph.size, -1),
        )
        del graph
        numbers[nodes] = np.arange(nodes.size)
        open_crossings = np.flatnonzero(numbers[crossing_nodes] >= 0)
        state = _BlockCrossings(
            still_open,
            amounts_across,
            open_crossings,
            numbers[crossing_nodes[open_crossings]],
            targets[crosses].astype(NODE),
            rim.astype(NODE),
            [part.inlets.size for part in summaries],
        )
        del numbers
        return _Forks(still_open.contracted(), inlets[rim], outlets[~crosses]), state

    def descend(
        self, parts: Sequence[Box], state: _BlockCrossings, answer: Array | None
    ) -> list[Array]:
        amounts_across = state.amounts_across.copy()
        amounts_across[:, state.open_crossings] = state.open.completed(answer)[:, state.nodes]
        inflows = np.zeros((len(amounts_across), sum(state.counts), 2), np.int64)
        add_at(inflows, state.targets, amounts_across)
        if answer is not None:
            add_at(inflows, state.rim, answer)
        return np.split(inflows, np.cumsum(state.counts[:-1]), axis=1)

    def finish(self, box: Box, state: _TileSums, answer: Array | None) -> Array:
        if answer is None:
            return state.sums
        final = state.open.lanes.sums(state.open.completed(answer)[:, None], ring=0)[0]
        sums = state.sums.copy()
        _fill_in(sums, state.nodes, final)
        return sums


class _Ringed(NamedTuple):
    """A tile with a ring of cells around it, whose nodes take what flows out."""

    box: Box

    @property
    def shape(self) -> tuple[int, int]:
        return self.box.shape[0] + 2, self.box.shape[1] + 2

    def nodes(self, ids: Array) -> Array:
        rows, cols = np.divmod(self.box.local(ids), self.box.shape[1])
        return ((rows + 1) * self.shape[1] + cols + 1).astype(NODE)

    def outlets(self) -> tuple[Array, Array]:
        """Return the ring's nodes that are on the grid, and their ids. The others are dead ends."""
        ring = Box.whole(*self.shape).border()
        rows, cols = np.divmod(ring, self.shape[1])
        ids = adjacency.step(self.box, self.box.ids(np.zeros_like(ring)), rows - 1, cols - 1)
        return ring[ids >= 0].astype(NODE), ids[ids >= 0]


def _places(ids: Array, wanted: Array) -> Array:
    """As `positions`, for ids in any order."""
    order = np.argsort(ids, kind="stable")
    at = positions(ids[order], wanted)
    return np.where(at < 0, -1, order[at])


def _loop_error(box: Box, cell: int) -> ValueError:
    return ValueError(
        f"the directions run in a loop at or above {box.place(cell)}. "
        "Check that they were not resampled or edited, or derive them again"
    )


@kernel
def _fill_in(sums: Array, nodes: Array, final: Array) -> None:
    """Write the open nodes' sums, but not those of the ring. What is NaN already stays so."""
    height, width = sums.shape
    for i in range(nodes.size):
        row = nodes[i] // np.uint32(width + 2)
        row, col = np.int64(row) - 1, np.int64(nodes[i]) - np.int64(row) * (width + 2) - 1
        if 0 <= row < height and 0 <= col < width and not np.isnan(sums[row, col]):
            sums[row, col] = final[i]
