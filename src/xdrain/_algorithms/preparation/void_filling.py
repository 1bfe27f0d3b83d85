"""Interpolate heights across holes and cracks."""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.contract import HEIGHTS, SIZES, Input, Like, Local
from xdrain._algorithms.tiles.jit import kernel

#: Steps south and east along a row, a column and both diagonals.
_AXES = ((0, 1), (1, 0), (1, 1), (1, -1))


@dataclass(frozen=True)
class InterpolateVoids(Local):
    """Each axis that has heights within ``reach`` on both sides of a cell gives a linear estimate.

    The cell takes their mean. An estimate's error grows as the product of the two distances, so it
    weighs by the inverse of that. If ``only`` is given, all other nodata stays.
    """

    inputs = HEIGHTS, SIZES, Input("only", optional=True)
    dtype = Like("z")
    reach: int

    @property
    def halo(self) -> int:
        return self.reach

    def apply(self, box: Box, z: Array, sizes: CellSizes, only: Array | None) -> Array:
        out = inner(z, self.halo).copy()
        if not np.isnan(out.min()) or np.isnan(z).all():
            return out
        missing = np.flatnonzero(np.isnan(z))
        means, weights = np.zeros(box.shape), np.zeros(box.shape)
        for south, east in _AXES:
            squares = (south * sizes.dy) ** 2 + (east * sizes.dx) ** 2
            _span(z, missing, south, east, self.reach, squares, means, weights, out)
        return out if only is None else np.where(only, out, inner(z, self.halo))


@kernel
def _span(
    z: Array,
    missing: Array,
    south: int,
    east: int,
    reach: int,
    squares: Array,
    means: Array,
    weights: Array,
    out: Array,
) -> None:
    """Walk each gap along one axis, from its first cell, and add its estimates to the means.

    ``z`` has a halo of ``reach``. ``squares`` has the squared length of a step, for each row.
    """
    height, width = z.shape
    flat, stride = z.reshape(-1), south * width + east
    for first in missing:
        if first < stride or np.isnan(flat[first - stride]):
            continue
        row, col = divmod(first - stride, width)
        before, after, length = np.float64(z[row, col]), np.nan, 0
        while np.isnan(after) and length < 2 * reach:
            length += 1
            r, c = row + length * south, col + length * east
            if r >= height or not 0 <= c < width:
                break
            after = np.float64(z[r, c])
        if np.isnan(after):
            continue
        for i in range(max(1, length - reach), min(length, reach + 1)):
            r, c = row + i * south - reach, col + i * east - reach
            if 0 <= r < out.shape[0] and 0 <= c < out.shape[1]:
                estimate = before + (after - before) * i / length
                weight = 1 / (i * (length - i) * squares[r])
                # A running mean, so that level ground stays level to the last bit.
                weights[r, c] += weight
                means[r, c] += (estimate - means[r, c]) * (weight / weights[r, c])
                out[r, c] = means[r, c]
