"""Steepest descent to one of eight neighbours (O'Callaghan and Mark 1984)."""

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.compass import NE, NODATA, NW, SE, SW, E, N, S, W
from xdrain._algorithms.tiles.jit import kernel

#: Stands for a cell that has no lower neighbour and is no outlet, until its flat is drained.
FLAT = np.uint8(3)


def steepest(z: Array, dx: Array, dy: Array, chance: Array | None = None) -> tuple[Array, Array]:
    """Return the codes of all but the outer ring of ``z``, in which nodata is NaN.

    The second array holds, for each cell, the sum of the codes of its neighbours of equal height.
    Given a ``chance`` between -1 and 1 for each cell, the directions are those of rho8.
    """
    codes, level = np.empty((2, z.shape[0] - 2, z.shape[1] - 2), np.uint8)
    if chance is None:
        _steepest(z, dx, dy, np.hypot(dx, dy), codes, level)
    else:
        _rho8(z, (dy / dx) ** 2, chance, codes, level)
    return codes, level


@kernel
def _steepest(z: Array, dx: Array, dy: Array, diagonal: Array, codes: Array, level: Array) -> None:
    """Row by row, since the cells of one row have the same size."""
    for row in range(codes.shape[0]):
        up, mid, down, out = z[row], z[row + 1], z[row + 2], codes[row]
        _without_descent(up, mid, down, out, level[row])
        lengths = dx[row], dy[row], diagonal[row]
        for col in range(out.size):
            out[col] = _descent(up, mid, down, col, lengths, out[col])


@kernel
def _rho8(z: Array, oblong: Array, chance: Array, codes: Array, level: Array) -> None:
    """Draw the lengths of steps, so that on a plane the mean direction is the aspect.

    On square cells, this is Fairfield and Leymarie (1991), Water Resources Research 27.
    """
    for row in range(codes.shape[0]):
        up, mid, down, out = z[row], z[row + 1], z[row + 2], codes[row]
        _without_descent(up, mid, down, out, level[row])
        for col in range(out.size):
            drawn = (chance[row, col] + 1.0) / 2
            lengths = 1 / (1 + drawn * oblong[row]), 1 / (1 + drawn / oblong[row]), 1.0
            out[col] = _descent(up, mid, down, col, lengths, out[col])


@kernel
def _without_descent(up: Array, mid: Array, down: Array, codes: Array, level: Array) -> None:
    """Give each cell the code that it has if no neighbour is lower: towards nodata, or `FLAT`.

    The neighbours are tried against the order of ties, so that the last to match wins.
    """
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
    """Point at a neighbour that is nodata, and note one that is level."""
    return (seen[0] if z == z else towards), np.uint8(seen[1] | towards * (z == own))


@kernel
def _descent(
    up: Array, mid: Array, down: Array, col: int, lengths: tuple[float, ...], otherwise: np.uint8
) -> np.int32:
    """Return the code of the steepest drop. Ties go to the first of E, N, W, S, NE, NW, SW and SE.

    Division takes most of the time. Of neighbours that are equally far, only the lowest needs one.
    """
    own = mid[col + 1]
    level = own, np.int32(otherwise)
    across = _lower(_lower(level, mid[col + 2], E), mid[col], W)
    along = _lower(_lower(level, up[col + 1], N), down[col + 1], S)
    corner = _lower(_lower(level, up[col + 2], NE), up[col], NW)
    corner = _lower(_lower(corner, down[col], SW), down[col + 2], SE)
    slope_across = (np.float64(own) - across[0]) / lengths[0]
    slope_along = (np.float64(own) - along[0]) / lengths[1]
    slope_corner = (np.float64(own) - corner[0]) / lengths[2]
    north_before_west = (slope_along == slope_across) & (along[1] == N) & (across[1] == W)
    side = along[1] if (slope_along > slope_across) | north_before_west else across[1]
    return corner[1] if (slope_corner > slope_across) & (slope_corner > slope_along) else side


@kernel
def _lower(lowest: tuple[float, np.int32], z: float, towards: np.uint8) -> tuple[float, np.int32]:
    """Keep the lower neighbour and its code. The first of equals wins, and NaN never does."""
    is_lower = z < lowest[0]
    return (z if is_lower else lowest[0]), (np.int32(towards) if is_lower else lowest[1])
