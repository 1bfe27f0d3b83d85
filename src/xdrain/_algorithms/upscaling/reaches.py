"""Follow each outlet's river to the next outlet, however far that is.

Its nodes are only the outlets and the rims, so no tile is put in order.

An outlet at which its river ends is a *mouth*, and has no river below it. Models divide by the
length, so a mouth gets that of the river above it, within its own coarse cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from xdrain._algorithms.paths.forest import Forest, NextCells
from xdrain._algorithms.paths.lengths import step_table
from xdrain._algorithms.paths.sweeps import FromDownstream
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, CellSizes, positions
from xdrain._algorithms.tiles.compass import CODES, DIRECTIONS, EASTWARD, NODATA, SINK, SOUTHWARD, E
from xdrain._algorithms.tiles.contract import HEIGHTS, SIZES, Input
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.upscaling import outlets as chosen

#: The channels of the result: the outlet's place and area; the coarse id of the next one, or -1;
#: and the length and fall of the river up to that, or else up to its end. NaN without an outlet.
PLACE, AREA, NEXT, LENGTH, DROP = range(5)
CHANNELS = 5
#: The columns of a node. If it is an outlet: 1 + its coarse id. The bits of its height. Where its
#: stretch leads: to such an outlet, to `_AN_END`, or 0 if that is not yet known. The bits of the
#: height there, and the length so far.
_OWN, _OWN_Z, _NEXT, _NEXT_Z, _LENGTH = range(5)
_AN_END = -1


class _TileReaches(NamedTuple):
    """A tile's state: the forest of its outlets and its rim."""

    forest: Forest
    nodes: Array
    outlets: Array
    #: The node of each coarse cell that has an outlet.
    places: Array
    #: The length and the fall of each mouth's river, in row-major order.
    mouths: Array


@dataclass(frozen=True)
class Reaches(FromDownstream):
    """For each coarse cell: its outlet, the next outlet downstream, and the river between them."""

    inputs: ClassVar[Sequence[Input]] = (
        *(CODES, SIZES, HEIGHTS._replace(optional=True)),
        Input("outlets", channels=chosen.CHANNELS, coarse=True),
    )
    halo = 1
    dtype = np.float64
    channels = CHANNELS
    factor: int = 1
    #: Of the lengths.
    quantum: float = 1.0

    def flow(self, forest: Forest, values: Array) -> None:
        _lead_up(forest.down, forest.order, values)

    def nodes(
        self, box: Box, codes: Array, sizes: CellSizes, z: Array | None, outlets: Array
    ) -> Any:
        coarse = box.coarse(self.factor)
        cells = np.flatnonzero(outlets[..., chosen.PLACE] >= 0)
        own = self._fine_ids(box, outlets[..., chosen.PLACE])
        ids = np.sort(np.concatenate([own, adjacency.rim(box)]))
        ids = ids[np.diff(ids, prepend=-1) > 0]
        starts, places = box.local(ids), positions(ids, own)

        steps = np.round(step_table(sizes) / self.quantum).astype(np.int64)
        stops = np.pad(np.zeros(box.shape, bool), 1, constant_values=True)
        adjacency.inner(stops).flat[starts] = True
        last, ways, lengths = _walk(codes, stops, starts, steps, SOUTHWARD, EASTWARD)
        targets = adjacency.step(box, box.ids(last), SOUTHWARD[ways], EASTWARD[ways])
        ends = ways == NODATA

        nodes = np.zeros((ids.size, 5), np.int64)
        nodes[places, _OWN] = coarse.ids(cells) + 1
        nodes[:, _NEXT], nodes[:, _LENGTH] = ends * _AN_END, lengths
        if z is not None:
            for column, at in ((_OWN_Z, starts), (_NEXT_Z, last)):
                nodes[:, column] = adjacency.inner(z).flat[at].astype(np.float64).view(np.int64)
        forest = Forest.of_nodes(box, NextCells(ids, np.where(ends, -1, targets)))
        entries = box.local(self._fine_ids(box, outlets[..., chosen.ENTRY]))
        return _TileReaches(forest, nodes, outlets, places, _at_mouths(codes, sizes, z, entries))

    def _fine_ids(self, box: Box, places: Array) -> Array:
        """Return the ids of the fine cells at each coarse cell's place, leaving out any -1."""
        coarse, factor, cells = box.coarse(self.factor), self.factor, np.flatnonzero(places >= 0)
        rows, cols = np.divmod(coarse.ids(cells), coarse.width)
        down, across = np.divmod(places.flat[cells].astype(np.int64), factor)
        ids: Array = (rows * factor + down) * box.width + cols * factor + across
        return ids

    def summarise(self, box: Box, *args: Any, **tiles: Any) -> tuple[Any, Any]:
        tile = self.nodes(box, **tiles)
        return self.summary_of(tile.forest, tile.nodes), tile

    def finish(self, box: Box, state: Any, answer: Array | None) -> Array:
        final = self.complete(state.forest, state.nodes, answer)[state.places]
        drops = final[:, _OWN_Z].view(np.float64) - final[:, _NEXT_Z].view(np.float64)
        onward = np.maximum(final[:, _NEXT] - 1, -1), final[:, _LENGTH] * self.quantum, drops
        out = np.full((*state.outlets.shape[:2], CHANNELS), np.nan)
        has_outlet = state.outlets[..., chosen.PLACE] >= 0
        own = state.outlets[has_outlet]
        out[has_outlet] = np.column_stack([own[:, chosen.PLACE], own[:, chosen.AREA], *onward])
        out[state.outlets[..., chosen.ENTRY] >= 0, LENGTH:] = state.mouths
        return out


def _at_mouths(codes: Array, sizes: CellSizes, z: Array | None, entries: Array) -> Array:
    """Return a row for each entry: the length and the fall from it through the river's last cell.

    The rasters have a ring, and ``entries`` none. Each cell counts its own step. That of the last
    has no known fall, so it takes the slope of those before it.
    """
    steps, width = step_table(sizes), codes.shape[1] - 2
    no_stops = np.zeros(codes.shape, bool)
    last, _, lengths = _walk(codes, no_stops, entries, steps, SOUTHWARD, EASTWARD)
    rows, cols = np.divmod(last, width)
    ways = adjacency.inner(codes)[rows, cols]
    # A sink takes no step, and counts as one across its cell.
    whole = lengths + steps[rows, np.where(ways == SINK, E, ways)]
    if z is None:
        return np.column_stack([whole, np.zeros(whole.size)])

    bottom = adjacency.inner(z)[rows, cols].astype(np.float64)
    falls = adjacency.inner(z).flat[entries] - bottom
    # A river of one cell has no step before the last. Its bed is the lowest cell that flows in.
    is_single, lowest = lengths == 0, np.full(last.size, np.inf)
    for _, code, south, east in DIRECTIONS:
        donors = rows + 1 - south, cols + 1 - east
        is_bed = is_single & (codes[donors] == code) & (z[donors] < lowest)
        lowest[is_bed] = z[donors][is_bed]
        falls[is_bed] = (lowest - bottom)[is_bed]
        lengths[is_bed] = steps[rows[is_bed], code]
    return np.column_stack([whole, falls * whole / np.where(lengths > 0, lengths, 1)])


@kernel
def _walk(
    codes: Array, stops: Array, starts: Array, steps: Array, southward: Array, eastward: Array
) -> tuple[Array, Array, Array]:
    """Follow each path to the cell before a stop. Both rasters have a ring, and ``starts`` none.

    Return that cell, its code, which is `NODATA` if the path ends there, and the length.
    """
    width = codes.shape[1] - 2
    last, lengths = np.empty(starts.size, np.int64), np.zeros(starts.size, steps.dtype)
    ways = np.empty(starts.size, np.uint8)
    for i in range(starts.size):
        row, col = divmod(starts[i], width)
        while True:
            code = codes[row + 1, col + 1]
            south, east = row + southward[code], col + eastward[code]
            if (south == row and east == col) or codes[south + 1, east + 1] == NODATA:
                code = NODATA
                break
            lengths[i] += steps[row, code]
            if stops[south + 1, east + 1]:
                break
            row, col = south, east
        last[i], ways[i] = row * width + col, code
    return last, ways, lengths


@kernel
def _lead_up(down: Array, order: Array, values: Array) -> None:
    """Going upstream, lead each node to the next outlet, unless its stretch already ends."""
    for node in order[::-1]:
        own, below = values[node], values[down[node]]
        if own[_NEXT]:
            continue
        if below[_OWN]:
            own[_NEXT], own[_NEXT_Z] = below[_OWN], below[_OWN_Z]
        else:
            own[_NEXT], own[_NEXT_Z] = below[_NEXT], below[_NEXT_Z]
            own[_LENGTH] += below[_LENGTH]
