"""Find where our cells lie on another grid, with few exact transformations.

Positions are transformed on a lattice, and interpolated in between. Where that leaves a doubt, they
are transformed exactly. The lattice starts at the corner of the whole grid, so no tiling moves it.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel

#: From our columns and rows to the other grid's, both counted from the corners of cells.
Positions: TypeAlias = Callable[[Array, Array], Array]

_STEP = 32
_OFF, _DOUBTFUL = -1, -2
#: Corners follow parabolas where straight lines might miss by less than this share of our cell.
_SMOOTH = 0.05


def cells_under(box: Box, positions: Positions, window: Box, on_lattice: bool) -> Array:
    """Return the flat index in a ``window`` of the other grid, or -1 outside it."""
    if on_lattice:
        outer = _from_lattice(box)
        exact, doubt = _lattice(outer, positions, 0.5)
        cells = np.empty(outer.shape, np.int32)
        _interpolate(exact[:, ::2, ::2], doubt + 1e-6, *window[:4], cells)
        cells = np.ascontiguousarray(cells[box.slices_in(outer)])
    else:
        cells = np.full(box.shape, _DOUBTFUL, np.int32)
    doubtful = np.flatnonzero(cells == _DOUBTFUL)
    rows, cols = np.divmod(doubtful, box.shape[1])
    cols, rows = np.floor(positions(cols + box.left + 0.5, rows + box.top + 0.5))
    inside = (window.top <= rows) & (rows < window.bottom)
    inside &= (window.left <= cols) & (cols < window.right)
    cells.flat[doubtful] = _OFF
    found = (rows[inside] - window.top) * window.shape[1] + cols[inside] - window.left
    cells.flat[doubtful[inside]] = found
    return cells


def corners(box: Box, positions: Positions, on_lattice: bool) -> Array:
    """Return the other grid's columns and rows at the corners of a box's cells."""
    box = box._replace(bottom=box.bottom + 1, right=box.right + 1)
    found = np.full((2, *box.shape), np.nan)
    if on_lattice:
        outer = _from_lattice(box)
        exact, doubt = _lattice(outer, positions, 0)
        with np.errstate(invalid="ignore"):
            across = np.abs(exact[:, 1::2, 2::2] - exact[:, 1::2, :-2:2]).max(axis=0)
            down = np.abs(exact[:, 2::2, 1::2] - exact[:, :-2:2, 1::2]).max(axis=0)
            is_smooth = doubt < _SMOOTH * np.minimum(across, down) / _STEP
        _along_parabolas(exact, is_smooth, box.top - outer.top, box.left - outer.left, found)
    rows, cols = np.divmod(np.flatnonzero(np.isnan(found[0])), box.shape[1])
    found[:, rows, cols] = positions(cols + float(box.left), rows + float(box.top))
    return found


def _from_lattice(box: Box) -> Box:
    """Extend a box to the north and west, as far as the lines of the lattice."""
    return box._replace(top=box.top - box.top % _STEP, left=box.left - box.left % _STEP)


def _lattice(box: Box, positions: Positions, offset: float) -> tuple[Array, Array]:
    """Return the positions at every half step, and how far straight lines may miss, by block."""
    blocks = [-(-side // _STEP) for side in box.shape]
    rows, cols = (np.arange(2 * count + 1) * _STEP / 2 + offset for count in blocks)
    exact = positions(*np.meshgrid(cols + box.left, rows + box.top))
    ends = exact[:, ::2, ::2]
    with np.errstate(invalid="ignore"):
        # The error of interpolating, at the middle of each block and of each of its sides.
        across = (ends[:, :, 1:] + ends[:, :, :-1]) / 2
        north_south = np.abs(exact[:, ::2, 1::2] - across)
        west_east = np.abs(exact[:, 1::2, ::2] - (ends[:, 1:] + ends[:, :-1]) / 2)
        middle = np.abs(exact[:, 1::2, 1::2] - (across[:, 1:] + across[:, :-1]) / 2)
    sides = north_south[:, 1:], north_south[:, :-1], west_east[:, :, 1:], west_east[:, :, :-1]
    return exact, 2 * sum(sides, middle).max(axis=0)


@kernel
def _along_parabolas(exact: Array, is_smooth: Array, top: int, left: int, found: Array) -> None:
    """Interpolate corners in the smooth blocks, down and then across. The others stay NaN."""
    line = np.empty(exact.shape[2])
    for axis in range(2):
        for row in range(found.shape[1]):
            band, share = (top + row) // _STEP, (top + row) % _STEP / _STEP
            lines = exact[axis, 2 * band :]
            for i in range(line.size):
                line[i] = _parabola(lines[0, i], lines[1, i], lines[2, i], share)
            for col in range(found.shape[2]):
                block, share = (left + col) // _STEP, (left + col) % _STEP / _STEP
                if is_smooth[band, block]:
                    at = 2 * block
                    found[axis, row, col] = _parabola(line[at], line[at + 1], line[at + 2], share)


@kernel
def _parabola(first: float, middle: float, last: float, share: float) -> float:
    """Return the value, at this share of the way, of the parabola through three even steps."""
    bulge = (middle - first) - (last - middle)
    return first + share * (last - first + 2 * bulge * (1 - share))


@kernel
def _interpolate(
    ends: Array, doubt: Array, top: int, bottom: int, left: int, right: int, cells: Array
) -> None:
    """Place each cell linearly in its block. One within the ``doubt`` of a side is doubtful."""
    for row in range(cells.shape[0]):
        band, share = row // _STEP, row % _STEP / _STEP
        line = ends[:, band] + (ends[:, band + 1] - ends[:, band]) * share
        for block in range(doubt.shape[1]):
            out, margin = cells[row, block * _STEP : (block + 1) * _STEP], doubt[band, block]
            if not margin < 0.5:  # NaN too: a part of the block is off the globe.
                out[:] = _DOUBTFUL
                continue
            x0, dx = line[0, block], (line[0, block + 1] - line[0, block]) / _STEP
            y0, dy = line[1, block], (line[1, block + 1] - line[1, block]) / _STEP
            for i in range(out.size):
                x, y = x0 + dx * i, y0 + dy * i
                col, down = np.floor(x - margin), np.floor(y - margin)
                is_sure = (col == np.floor(x + margin)) & (down == np.floor(y + margin))
                inside = (col >= left) & (col < right) & (down >= top) & (down < bottom)
                index = (down - top) * (right - left) + col - left if inside else float(_OFF)
                out[i] = np.int32(index if is_sure else float(_DOUBTFUL))
