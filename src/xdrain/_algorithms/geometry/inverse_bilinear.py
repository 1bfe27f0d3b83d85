"""Find places on a grid of which only the cells' latitudes and longitudes are known.

Places are unit vectors from the Earth's centre, so the poles and the date line need no care. The
known ones are the *nodes*. Between four of them the grid is bilinear, and Newton's method inverts
that.
"""

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.jit import kernel

#: A search starts from the nearest of so many nodes along each side.
_STARTS = 12
#: On a grid around the globe, the nearest may lie across the grid's edge. So some more are tried.
_TRIES = 4
_MOST_STEPS = 30
#: In nodes.
_CLOSE = 1e-9


@kernel
def unit_vectors(longitudes: Array, latitudes: Array) -> Array:
    """Return a row for each place, which is given in degrees."""
    vectors = np.empty((longitudes.size, 3))
    for i in range(longitudes.size):
        lon, lat = np.radians(longitudes[i]), np.radians(latitudes[i])
        vectors[i] = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    return vectors


def locate(nodes: Array, places: Array) -> Array:
    """Return each place's column and row among the nodes, counted from the first node.

    Beyond the last nodes the grid goes straight on. On the far side of the globe they are NaN.
    """
    rows, cols = (np.unique(np.linspace(0, n - 2, _STARTS).astype(int)) for n in nodes.shape[:2])
    starts = np.stack(np.meshgrid(cols, rows), axis=-1).reshape(-1, 2)
    middles = (nodes[np.ix_(rows, cols)] + nodes[np.ix_(rows + 1, cols + 1)]).reshape(-1, 3)
    found = np.full((2, len(places)), np.nan)
    _locate(nodes, places, starts + 0.5, middles / np.linalg.norm(middles, axis=1)[:, None], found)
    return found


@kernel
def _locate(nodes: Array, places: Array, starts: Array, middles: Array, found: Array) -> None:
    """Search from the nearest starts, and keep the answer that lies least far beyond the grid."""
    nearness = np.empty(len(starts))
    for i in range(len(places)):
        place = places[i, 0], places[i, 1], places[i, 2]
        for j in range(len(starts)):
            cosine = _dot(place, (middles[j, 0], middles[j, 1], middles[j, 2]))
            nearness[j] = cosine if cosine > 0 else 0.0  # NaN too.
        least_beyond = np.inf
        for _ in range(_TRIES):
            start = nearness.argmax()
            if nearness[start] == 0 or least_beyond <= 0:
                break
            nearness[start] = 0
            col, row = _search(nodes, place, starts[start, 0], starts[start, 1])
            beyond = max(-col, -row, col - (nodes.shape[1] - 1), row - (nodes.shape[0] - 1))
            if beyond < least_beyond:
                found[0, i], found[1, i], least_beyond = col, row, beyond


_Vector = tuple[float, float, float]


@kernel
def _search(nodes: Array, place: _Vector, col: float, row: float) -> tuple[float, float]:
    """Walk from a column and row to the place. Only the last step may leave the nodes."""
    last_row, last_col = nodes.shape[0] - 1, nodes.shape[1] - 1
    for _ in range(_MOST_STEPS):
        left, top = min(int(col), last_col - 1), min(int(row), last_row - 1)
        a, b = _node(nodes, top, left), _node(nodes, top, left + 1)
        c, d = _node(nodes, top + 1, left), _node(nodes, top + 1, left + 1)
        upper, lower = _between(a, b, col - left), _between(c, d, col - left)
        here, down = _between(upper, lower, row - top), _minus(lower, upper)
        across = _between(_minus(b, a), _minus(d, c), row - top)
        # By Cramer's rule, the step after which `here` points the same way as the place.
        volume, miss = _dot(place, _cross(across, down)), _minus(place, here)
        to_col = col + _dot(place, _cross(miss, down)) / volume
        to_row = row + _dot(place, _cross(across, miss)) / volume
        if not (np.isfinite(to_col) and np.isfinite(to_row) and _dot(place, here) > 0):
            break
        next_col, next_row = min(max(to_col, 0.0), last_col), min(max(to_row, 0.0), last_row)
        if abs(next_col - col) + abs(next_row - row) < _CLOSE:
            return to_col, to_row
        col, row = next_col, next_row
    else:
        # Far from the grid, the walk may go to and fro along its edge.
        if to_col != next_col or to_row != next_row:
            return to_col, to_row
    return np.nan, np.nan


@kernel
def _node(nodes: Array, row: int, col: int) -> _Vector:
    """Vectors are tuples, since an array for each would be allocated."""
    return nodes[row, col, 0], nodes[row, col, 1], nodes[row, col, 2]


@kernel
def _minus(a: _Vector, b: _Vector) -> _Vector:
    """Return ``a - b``."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _between(a: _Vector, b: _Vector, share: float) -> _Vector:
    """Return the point at this share of the way from ``a`` to ``b``."""
    x, y, z = _minus(b, a)
    return a[0] + x * share, a[1] + y * share, a[2] + z * share


@kernel
def _dot(a: _Vector, b: _Vector) -> float:
    """Return the scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _cross(a: _Vector, b: _Vector) -> _Vector:
    """Return the vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
