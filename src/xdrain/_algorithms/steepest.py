"""Steepest descent to one of eight neighbours (O'Callaghan and Mark 1984)."""

import numpy as np

from xdrain._algorithms.compass import NE, NODATA, NW, SE, SW, E, N, S, W
from xdrain._algorithms.jit import kernel
from xdrain._algorithms.tiles import Array

#: Stands for a cell that has no lower neighbour and is no outlet, until its flat is drained.
FLAT = np.uint8(3)


def steepest(z: Array, dx: Array, dy: Array) -> tuple[Array, Array]:
    """Return the codes of all but the outer ring of ``z``, in which nodata is NaN.

    The second array holds, for each cell, the sum of the codes of its neighbours of equal height.
    """
    codes, level = np.empty((2, z.shape[0] - 2, z.shape[1] - 2), np.uint8)
    _steepest(z, dx, dy, np.hypot(dx, dy), codes, level)
    return codes, level


@kernel
def _steepest(z: Array, dx: Array, dy: Array, diagonal: Array, codes: Array, level: Array) -> None:
    for row in range(codes.shape[0]):
        up, mid, down = z[row], z[row + 1], z[row + 2]
        _without_descent(up, mid, down, codes[row], level[row])
        _descend(up, mid, down, dx[row], dy[row], diagonal[row], codes[row])


@kernel
def _without_descent(up: Array, mid: Array, down: Array, codes: Array, level: Array) -> None:
    """Give each cell the code that it has if no neighbour is lower."""
    for col in range(codes.size):
        own, seen = mid[col + 1], (FLAT, np.uint8(0))
        seen = _look(seen, own, down[col + 2], SE)
        seen = _look(seen, own, down[col], SW)
        seen = _look(seen, own, up[col], NW)
        seen = _look(seen, own, up[col + 2], NE)
        seen = _look(seen, own, down[col + 1], S)
        seen = _look(seen, own, mid[col], W)
        seen = _look(seen, own, up[col + 1], N)
        seen = _look(seen, own, mid[col + 2], E)
        codes[col], level[col] = (seen[0] if own == own else NODATA), seen[1]


@kernel
def _look(
    seen: tuple[np.uint8, np.uint8], own: float, z: float, towards: np.uint8
) -> tuple[np.uint8, np.uint8]:
    return (seen[0] if z == z else towards), np.uint8(seen[1] | towards * (z == own))


@kernel
def _descend(
    up: Array, mid: Array, down: Array, dx: float, dy: float, diagonal: float, codes: Array
) -> None:
    for col in range(codes.size):
        own, best = np.float64(mid[col + 1]), (0.0, np.int64(codes[col]))
        best = _steeper(best, (own - mid[col + 2]) / dx, E)
        best = _steeper(best, (own - up[col + 1]) / dy, N)
        best = _steeper(best, (own - mid[col]) / dx, W)
        best = _steeper(best, (own - down[col + 1]) / dy, S)
        best = _steeper(best, (own - up[col + 2]) / diagonal, NE)
        best = _steeper(best, (own - up[col]) / diagonal, NW)
        best = _steeper(best, (own - down[col]) / diagonal, SW)
        best = _steeper(best, (own - down[col + 2]) / diagonal, SE)
        codes[col] = best[1]


@kernel
def _steeper(
    best: tuple[float, np.int64], slope: float, towards: np.uint8
) -> tuple[float, np.int64]:
    steeper = slope > best[0]
    return (slope if steeper else best[0]), (np.int64(towards) if steeper else best[1])
