"""Share out the cells of another grid among ours, by area.

On the other grid, each of our cells is a quadrilateral. Its area in one of their cells is the
area below its upper sides less that below its lower ones. Each such term is rounded to a whole
number, and two neighbours get the same for the side that they share. So the shares of a cell that
our grid covers add up to exactly one.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel

#: The share that is a whole cell.
WHOLE = 1 << 52
#: What lies in one of our cells: its part of the values, and the extremes of those that it touches.
TOTALS = np.dtype([("total", np.float64), ("least", np.float64), ("greatest", np.float64)])
#: So many of our cells are placed at a time.
_BAND_CELLS = 1 << 18


class Overlay(NamedTuple):
    """How our cells lie on the other grid."""

    #: Gives its columns and rows at all the corners of a box's cells.
    corners: Callable[[Box], Array]
    #: Its columns in a turn of the globe, or 0 if they do not go around.
    turn: float
    #: The columns between which it has each place once.
    west: float
    east: float
    #: A cell of ours that spans more columns or rows is cut in two by the edge of their map.
    widest: float


def totals(overlay: Overlay, box: Box, window: Box, values: Array) -> Array:
    """Return each cell's `TOTALS` of a window's values. They are NaN if it touches none."""
    found = np.empty((*box.shape, 3))
    for band in _bands(box):
        corners, own = overlay.corners(band), found[band.slices_in(box)[0]]
        _totals(corners, overlay[1:], window[:4], values, own)
    return found.view(TOTALS).reshape(box.shape)


def shares(overlay: Overlay, box: Box, window: Box, labels: Array) -> Iterator[Array]:
    """Give rows of a label but 0, a flat index in the window, and a share. Pairs may repeat."""
    for band in _bands(box):
        if (own := labels[band.slices_in(box)[0]]).any():
            yield _shares(overlay.corners(band), overlay[1:], window[:4], own)


def _bands(box: Box) -> Iterator[Box]:
    rows = max(_BAND_CELLS // box.shape[1], 1)
    for top in range(box.top, box.bottom, rows):
        yield box._replace(top=top, bottom=min(top + rows, box.bottom))


@kernel
def by_area(rows: Array, top: float, step: float, squared_eccentricity: float) -> None:
    """Move positions within rows of latitude, so that equal parts of a row have equal areas.

    The first row's ``top`` and the ``step`` are in radians.
    """
    known, upper, lower = np.nan, 0.0, 0.0
    for i in range(rows.size):
        row = np.floor(rows[i])
        if row != known:
            upper = _area_to(top - step * row, squared_eccentricity)
            known, lower = row, _area_to(top - step * (row + 1), squared_eccentricity)
        if upper > lower:
            here = _area_to(top - step * rows[i], squared_eccentricity)
            rows[i] = row + (upper - here) / (upper - lower)


@kernel
def _area_to(latitude: float, squared_eccentricity: float) -> float:
    """Return a multiple of the ellipsoid's area from the equator, by the start of its series."""
    sine = np.sin(min(max(latitude, -np.pi / 2), np.pi / 2))
    term = squared_eccentricity * sine * sine
    return sine * (1 + term * (2 / 3 + term * 3 / 5))


_Limits = tuple[float, float, float, float]
_Four = tuple[float, float, float, float]
#: Top, bottom, left and right.
_Window = tuple[int, int, int, int]


@kernel
def _totals(corners: Array, limits: _Limits, window: _Window, values: Array, found: Array) -> None:
    """Give each of our cells its shares of their cells' values, in row-major order."""
    for i in range(found.shape[0]):
        for j in range(found.shape[1]):
            total, least, greatest = 0.0, np.inf, -np.inf
            own, ys, copies = _outline(_four(corners, 0, i, j), _four(corners, 1, i, j), limits)
            for copy in range(copies):
                xs, (top, bottom, left, right) = _placed(own, ys, copy, limits, window)
                for row in range(top, bottom):
                    for col in range(left, right):
                        value = values[row - window[0], col - window[2]]
                        share = _share(xs, ys, limits, row, col)
                        if share > 0 and value == value:
                            total += value * (share / WHOLE)
                            least, greatest = min(least, value), max(greatest, value)
            if least > greatest:
                total = least = greatest = np.nan
            found[i, j, 0], found[i, j, 1], found[i, j, 2] = total, least, greatest


@kernel
def _shares(corners: Array, limits: _Limits, window: _Window, labels: Array) -> Array:
    """Our cells mostly follow each other in one label and one of theirs. Each run is one entry."""
    runs = [(0, 0, 0)][:0]  # Empty, and of a type that numba knows.
    width, run_label, run_cell, run_share = window[3] - window[2], 0, 0, 0
    for i in range(labels.shape[0]):
        for j in range(labels.shape[1]):
            label = labels[i, j]
            if label == 0:
                continue
            own, ys, copies = _outline(_four(corners, 0, i, j), _four(corners, 1, i, j), limits)
            for copy in range(copies):
                xs, (top, bottom, left, right) = _placed(own, ys, copy, limits, window)
                for row in range(top, bottom):
                    for col in range(left, right):
                        cell = (row - window[0]) * width + col - window[2]
                        if label != run_label or cell != run_cell:
                            if run_share:
                                runs.append((run_label, run_cell, run_share))
                            run_label, run_cell, run_share = label, cell, 0
                        run_share += _share(xs, ys, limits, row, col)
    if run_share:
        runs.append((run_label, run_cell, run_share))
    table = np.empty((3, len(runs)), np.int64)
    for i, run in enumerate(runs):
        table[0, i], table[1, i], table[2, i] = run
    return table


@kernel
def _four(corners: Array, axis: int, i: int, j: int) -> _Four:
    """Return the columns, or the rows, of a cell's corners: clockwise on our grid."""
    upper = corners[axis, i, j], corners[axis, i, j + 1]
    return upper[0], upper[1], corners[axis, i + 1, j + 1], corners[axis, i + 1, j]


@kernel
def _outline(xs: _Four, ys: _Four, limits: _Limits) -> tuple[_Four, _Four, int]:
    """Return a cell's corners, clockwise on their grid, and how many copies of it to place.

    That is 0 if it has no place. One that passes an end of the turn has a copy at the other.
    """
    (a, b, c, d), (turn, west, east, widest) = xs, limits
    low, high = min(a, b, c, d), max(a, b, c, d)
    if not np.isfinite(a + b + c + d + ys[0] + ys[1] + ys[2] + ys[3]):
        return xs, ys, 0
    if max(high - low, max(ys) - min(ys)) > widest:
        return xs, ys, 0
    copies = 1
    if turn and (high - low > turn / 2 or low < west or high > east):
        b += turn * np.rint((a - b) / turn)
        c += turn * np.rint((a - c) / turn)
        d += turn * np.rint((a - d) / turn)
        copies = 3
    if (c - a) * (ys[3] - ys[1]) < (d - b) * (ys[2] - ys[0]):  # Their grid is ours in a mirror.
        return (d, c, b, a), (ys[3], ys[2], ys[1], ys[0]), copies
    return (a, b, c, d), ys, copies


@kernel
def _placed(
    xs: _Four, ys: _Four, copy: int, limits: _Limits, window: _Window
) -> tuple[_Four, _Window]:
    """Return the columns of a copy's corners, and the cells that it spans."""
    shift = (0.0, limits[0], -limits[0])[copy]
    xs = xs[0] + shift, xs[1] + shift, xs[2] + shift, xs[3] + shift
    top, bottom = max(min(ys), window[0]), min(max(ys), window[1])
    left, right = max(min(xs), window[2], limits[1]), min(max(xs), window[3], limits[2])
    if top >= bottom or left >= right:
        return xs, (0, 0, 0, 0)
    return xs, (int(top), int(np.ceil(bottom)), int(left), int(np.ceil(right)))


@kernel
def _share(xs: _Four, ys: _Four, limits: _Limits, row: int, col: int) -> int:
    """Return how much of one of their cells a quadrilateral covers."""
    share, west, east = 0, max(col, limits[1]), min(col + 1, limits[2])
    for x0, y0, x1, y1 in (
        (xs[0], ys[0], xs[1], ys[1]),
        (xs[1], ys[1], xs[2], ys[2]),
        (xs[2], ys[2], xs[3], ys[3]),
        (xs[3], ys[3], xs[0], ys[0]),
    ):
        sign = 1
        if x0 > x1:  # Both cells that have this side must work it out in the same way.
            x0, y0, x1, y1, sign = x1, y1, x0, y0, -1
        start, stop = max(x0, west), min(x1, east)
        if start < stop:
            first = y0 if start == x0 else y0 + (y1 - y0) * (start - x0) / (x1 - x0)
            last = y1 if stop == x1 else y0 + (y1 - y0) * (stop - x0) / (x1 - x0)
            width = np.rint((stop - col) * WHOLE) - np.rint((start - col) * WHOLE)
            below = _mean_depth(row + 1 - max(first, last), row + 1 - min(first, last))
            share += sign * int(np.rint(width * below))
    return share


@kernel
def _mean_depth(least: float, most: float) -> float:
    """Return the mean of a depth that runs evenly from least to most, and counts from 0 to 1."""
    low, high = min(max(least, 0.0), 1.0), min(max(most, 0.0), 1.0)
    if low == high or (low == least and high == most):
        return (low + high) / 2
    return ((high - low) * (high + low) / 2 + max(most - 1, 0.0)) / (most - least)
