"""Height above the nearest drainage (Renno et al. 2008), which is a stream or the shore.

The drainage's height travels upstream. Whether the sea counts depends on the last cell before it,
so cells that have no height to give carry a sign instead, which is lower than any height.
"""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.sweeps import FromDownstream
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import CODES, EASTWARD, NODATA, SOUTHWARD
from xdrain._algorithms.tiles.contract import HEIGHTS, Input, Like, Local
from xdrain._algorithms.tiles.decoding import HUGE
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.notices import no_longer_fits

#: A sign is a small whole number times this, which float32 holds exactly.
_SIGN = -(2.0**110)
#: The seas: one that is stored as 0, and one that is nodata. A cell of land is 0 to 3: the sum of
#: the seas that it is low enough to be the shore of.
_LEVEL_SEA, _MASKED_SEA = 1, 2
#: A cell of sea is this, plus its sea.
_AT_SEA = 4
#: Nothing lies beyond: as in the slots after the nodes.
_BLANK = 8

#: Two float32 heights that were rounded twice differ by less than this share of their size.
_ROUNDING = 2.0**-21


@dataclass(frozen=True)
class Hand(FromDownstream):
    """Each cell's height above the first stream cell on its path, or above the sea."""

    inputs = CODES, HEIGHTS, Input("streams")
    dtype = Like("z")
    blank = (_BLANK + 1) * _SIGN
    #: The level of cells that have no direction and are not at 0, or NaN if those are no sea.
    sea_level: float
    #: A last cell that is higher than this above the sea lies on a clip line, and on no shore.
    highest_shore: float
    #: Whether a cell at 0 that has no direction is at ``sea_level`` too.
    one_sea: bool = False

    def nodes(self, box: Box, codes: Array, z: Array, streams: Array) -> Array:
        signs = np.empty(z.shape, z.dtype)
        flat = (array.reshape(-1) for array in (codes, z, streams, signs))
        _own_signs(*flat, self.sea_level, self.highest_shore, self.one_sea)
        return signs

    def flow(self, forest: Forest, values: Array) -> None:
        _drainage_up(forest.down, forest.order, values, values.dtype.type(self.sea_level))

    def result(self, final: Array, codes: Array, z: Array, streams: Array) -> Array:
        above = z - final
        above[final < -HUGE] = np.nan
        return above


@dataclass(frozen=True)
class HandOfStreams(Local):
    """HAND is 0 on a stream. Any other cell's drainage has the same height as its next cell's."""

    inputs = CODES, HEIGHTS, Input("hand", beyond=np.nan), Input("streams")
    halo = 1
    dtype = Like("hand")
    #: Cells below this height are passed over, since their HAND may have been raised to 0.
    lowest: float

    def apply(self, box: Box, codes: Array, z: Array, hand: Array, streams: Array) -> Array:
        at = _first_unfit_hand(codes, z, hand, streams, self.lowest, SOUTHWARD, EASTWARD)
        if at >= 0:
            raise no_longer_fits("hand", "streams, directions and heights", box, at, "hand")
        return inner(hand).copy()


@kernel
def _sign(number: int) -> float:
    """Return the value that stands for a kind of cell, which is below any height."""
    return (number + 1) * _SIGN


@kernel
def _own_signs(
    codes: Array, z: Array, streams: Array, out: Array, level: float, highest: float, one_sea: bool
) -> None:
    """A stream gives its height. Where the ``level`` is NaN, no land is the masked sea's shore."""
    unlimited = highest == np.inf
    for i in range(z.size):  # In float32, which holds every sign, so that the loop is narrow.
        own = z[i]
        low = np.float32(_LEVEL_SEA if own <= highest else 0)
        low += np.float32(_MASKED_SEA if (own <= level + highest) | unlimited else 0)
        sea = np.float32(_AT_SEA + (_LEVEL_SEA if (own == 0) & (not one_sea) else _MASKED_SEA))
        routed = codes[i] != NODATA
        sign = ((low if routed else sea) + np.float32(1)) * np.float32(_SIGN)
        out[i] = own if streams[i] & routed & (own == own) else sign


@kernel
def _drainage_up(down: Array, order: Array, values: Array, level: float) -> None:
    """Give each cell of land what the next one has, and turn a sea into its level at the shore.

    A stretch of land alone ends up with the sign of its last cell, and so stands for that cell one
    level up. That makes the rule associative.
    """
    at_sea, heights = np.float32(_sign(_AT_SEA)), np.float32(-HUGE)
    for i in range(order.size):
        node = order[np.uint64(order.size - 1 - i)]
        own, below = values[node], values[down[node]]
        if below <= at_sea:  # Seldom: only at the last cell of a stretch.
            if at_sea < own < heights:
                values[node] = _at_end(own, below, level)
        else:
            values[node] = below if (own < heights) & (own > at_sea) else own


@kernel
def _at_end(own: float, beyond: float, level: float) -> float:
    """Return the value of a cell of land that flows into a sea, or into nothing."""
    if beyond == _sign(_BLANK):
        return own
    sea, shores = int(beyond / _SIGN) - 1 - _AT_SEA, int(own / _SIGN) - 1
    if not sea & shores:
        return np.nan
    return 0.0 if sea == _LEVEL_SEA else level


@kernel
def _first_unfit_hand(
    codes: Array,
    z: Array,
    hand: Array,
    streams: Array,
    lowest: float,
    southward: Array,
    eastward: Array,
) -> int:
    """All but the streams have a halo of one. NaN fails every comparison, and so is never unfit."""
    height, width = streams.shape
    offsets = southward * (width + 2) + eastward
    ways, heights, hands = codes.reshape(-1), z.reshape(-1), hand.reshape(-1)
    for row in range(height):
        for col in range(width):
            cell = np.uint64((row + 1) * (width + 2) + col + 1)
            below = np.uint64(np.int64(cell) + offsets[ways[cell]])
            gap = abs((heights[cell] - hands[cell]) - (heights[below] - hands[below]))
            if streams[row, col]:
                if abs(hands[cell]) > 0 and ways[cell] != NODATA:
                    return row * width + col
            elif gap > _ROUNDING * abs(heights[cell]):  # Seldom, so the rest is rarely worked out.
                size = abs(heights[cell]) + abs(heights[below]) + abs(hands[cell])
                is_judged = heights[below] >= lowest and ways[below] != NODATA
                if is_judged and gap > _ROUNDING * (size + abs(hands[below])):
                    return row * width + col
    return -1
