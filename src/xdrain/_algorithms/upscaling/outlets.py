"""Choose each coarse cell's outlet, so that few rivers skip a cell.

A cell is *misrouted* if its river leaves the 3 x 3 cells around it before it meets an outlet. Each
round tries the other candidates of the cells near such a one, and takes the moves that gain the
most among their neighbours. A round looks only so far, so a halo makes the result exact.

A misrouted cell will flow to a neighbour of greater area, which rules out loops. The first
candidates always offer one: the river has crossed an effective area. No move may take it away.
"""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input, Local
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.upscaling.passages import (
    AREAS,
    CANDIDATES,
    ENDS,
    ENTRIES,
    STEPS,
    WAYS,
    border_channels,
    channel_count,
)

#: The channels of the result: the outlet's row-major place in its coarse cell, its area, and the
#: place of its entry, or -1 unless its river ends at it.
PLACE, AREA, ENTRY = range(3)
CHANNELS = 3
_ROUNDS = 3
#: A move changes the costs within 1 cell, which depend on the outlets within 2. Two moves that are
#: further apart than that leave each other's gains alone.
_APART = 2
#: What a river that ends without an outlet costs, as a share of what a misrouted one does.
_UNFINISHED = 0.3


@dataclass(frozen=True)
class ChooseOutlets(Local):
    """Start from each coarse cell's first candidate, and improve on that in a few rounds."""

    halo = 2 * _APART * _ROUNDS
    dtype = np.float64
    channels = CHANNELS
    #: That of the passages.
    fineness: int

    @property
    def inputs(self) -> list[Input]:
        return [Input("passages", beyond=-1, channels=channel_count(self.fineness))]

    def apply(self, box: Box, passages: Array) -> Array:
        chosen = np.zeros(passages.shape[:2], np.int64)
        _improve(passages, border_channels(self.fineness), chosen)
        passages, chosen = inner(passages, self.halo), inner(chosen, self.halo)[..., None]
        exits, areas, entries = (
            np.take_along_axis(passages, chosen + at, axis=2) for at in (0, AREAS, ENTRIES)
        )
        return np.concatenate([exits // WAYS, areas, entries], axis=2)


@kernel
def _improve(passages: Array, channels: Array, chosen: Array) -> None:
    """Each round trusts `2 * _APART` fewer rings than the one before."""
    height, width = chosen.shape
    costs, gains, moves = np.zeros((height, width)), np.zeros((height, width)), chosen.copy()
    for row in range(1, height - 1):
        for col in range(1, width - 1):
            costs[row, col] = _cost(passages, channels, chosen, row, col)
    is_stale = np.ones((height, width), np.bool_)
    for number in range(_ROUNDS):
        margin = _APART * (2 * number + 1)
        for row in range(margin, height - margin):
            for col in range(margin, width - margin):
                if is_stale[row, col]:
                    move = _best_move(passages, channels, chosen, costs, row, col)
                    gains[row, col], moves[row, col] = move
        is_stale[:] = False
        margin += _APART
        for row in range(margin, height - margin):
            for col in range(margin, width - margin):
                if gains[row, col] > 0 and _gains_most(gains, row, col):
                    chosen[row, col] = moves[row, col]
                    is_stale[row - _APART : row + _APART + 1, col - _APART : col + _APART + 1] = (
                        True
                    )
                    for r in range(row - 1, row + 2):
                        for c in range(col - 1, col + 2):
                            costs[r, c] = _cost(passages, channels, chosen, r, c)


@kernel
def _best_move(
    passages: Array, channels: Array, chosen: Array, costs: Array, row: int, col: int
) -> tuple[float, int]:
    """Return the most that another outlet of a cell would gain, and that candidate."""
    before, present = 0.0, chosen[row, col]
    for r in range(row - 1, row + 2):
        for c in range(col - 1, col + 2):
            before += costs[r, c]
    least, best = before, present
    for candidate in range(CANDIDATES if before else 0):
        if candidate == present or passages[row, col, candidate] < 0:
            continue
        chosen[row, col], after = candidate, 0.0
        for r in range(row - 1, row + 2):
            for c in range(col - 1, col + 2):
                if after < least:
                    after += _cost(passages, channels, chosen, r, c)
        if after < least:
            least, best = after, candidate
    chosen[row, col] = present
    return before - least, best


@kernel
def _gains_most(gains: Array, row: int, col: int) -> bool:
    """Of equal gains, the first in row-major order is the most."""
    own = gains[row, col]
    for r in range(row - _APART, row + _APART + 1):
        for c in range(col - _APART, col + _APART + 1):
            if gains[r, c] > own or (gains[r, c] == own and (r, c) < (row, col)):
                return False
    return True


@kernel
def _cost(passages: Array, channels: Array, chosen: Array, row: int, col: int) -> float:
    """Follow a cell's river to the next outlet. A fault costs more on a larger river."""
    factor = channels.shape[0]
    found, area = int(passages[row, col, chosen[row, col]]), _area(passages, chosen, row, col)
    if found < 0 or found % WAYS == ENDS:
        return 0.0
    r, c = row, col
    while found % WAYS != ENDS:
        down, across = divmod(found // WAYS, factor)
        south, down = _onward(down + STEPS[found % WAYS, 0], factor)
        east, across = _onward(across + STEPS[found % WAYS, 1], factor)
        r, c = r + south, c + east
        if abs(r - row) > 1 or abs(c - col) > 1:
            for r in range(row - 1, row + 2):
                for c in range(col - 1, col + 2):
                    if _area(passages, chosen, r, c) > area:
                        return np.sqrt(np.sqrt(area))
            return np.inf
        found = int(passages[r, c, channels[down, across]])
        if found == passages[r, c, chosen[r, c]]:
            return 0.0
    return _UNFINISHED * np.sqrt(np.sqrt(area))


@kernel
def _area(passages: Array, chosen: Array, row: int, col: int) -> float:
    """Return the upstream area of a coarse cell's present outlet."""
    return passages[row, col, AREAS + chosen[row, col]]


@kernel
def _onward(place: int, factor: int) -> tuple[int, int]:
    """As ``divmod``, for a place that is at most one beyond a coarse cell."""
    cells = (place >= factor) - (place < 0)
    return cells, place - cells * factor
