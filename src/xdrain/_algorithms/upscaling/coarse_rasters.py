"""The coarse rasters that follow from the `reaches`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import DIRECTIONS, NODATA, SINK
from xdrain._algorithms.tiles.contract import Input, Local
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import Gather
from xdrain._algorithms.upscaling.reaches import AREA, CHANNELS, DROP, LENGTH, NEXT, PLACE

_REACHES = Input("reaches", beyond=np.nan, channels=CHANNELS)
#: How many cells away a tile sees its neighbours' rivers.
_SIGHT = 4
#: By 1 + the rows south, and 1 + the columns east.
_CODES = np.full((3, 3), SINK)
for _, _code, _south, _east in DIRECTIONS:
    _CODES[1 + _south, 1 + _east] = _code


def _steps(box: Box, reaches: Array, halo: int = 0) -> tuple[Array, Array]:
    """Return how far south and east each cell's next outlet lies, or 0 where there is none."""
    has_next = reaches[..., NEXT] >= 0
    targets = np.where(has_next, reaches[..., NEXT], 0).astype(np.int64)
    rows, cols = np.ogrid[box.top - halo : box.bottom + halo, box.left - halo : box.right + halo]
    south, east = adjacency.way_to(box, rows, cols, targets)
    return south * has_next, east * has_next


@dataclass(frozen=True)
class Picked(Local):
    """What one of the functions below makes of each cell's own reach."""

    inputs = (_REACHES,)
    function: Callable[[Box, Array], Array]
    dtype: DTypeLike = np.float64

    def apply(self, box: Box, reaches: Array) -> Array:
        return self.function(box, reaches)


def misrouted(box: Box, reaches: Array) -> Array:
    return np.maximum(*map(np.abs, _steps(box, reaches))) > 1


def channel(number: int, box: Box, reaches: Array) -> Array:
    return reaches[..., number].copy()


def outlet_centres(
    factor: int, axis: int, edge: float, step: float, box: Box, reaches: Array
) -> Array:
    """Return the outlets' coordinates along an axis, from the fine grid's edge and its step."""
    cells = np.ogrid[box.top : box.bottom, box.left : box.right][axis]
    return (cells * factor + np.divmod(reaches[..., PLACE], factor)[axis] + 0.5) * step + edge


def slopes(metres: float, box: Box, reaches: Array) -> Array:
    per_metre: Array = reaches[..., DROP] * metres / reaches[..., LENGTH]
    return per_metre


@dataclass(frozen=True)
class CoarseDirections(Local):
    """Point at the next outlet's cell or, if that is no neighbour, at one of greater area.

    Of those, the best is the one whose river rejoins ours soonest.
    """

    inputs = (_REACHES,)
    halo = _SIGHT
    dtype = np.uint8

    def apply(self, box: Box, reaches: Array) -> Array:
        out = np.empty(box.shape, np.uint8)
        _direct(*_steps(box, reaches, self.halo), reaches[..., AREA], out)
        return out


#: The ids of cells whose next outlets are out of sight, the ids of those, and their own areas.
Leaps = tuple[Array, Array, Array]


@dataclass(frozen=True)
class FindLeaps(Gather[Leaps]):
    """Gather the few cells whose next outlets lie beyond any halo."""

    inputs = (_REACHES,)

    def summarise(self, box: Box, reaches: Array) -> list[Leaps]:
        is_far = np.maximum(*map(np.abs, _steps(box, reaches))) > _SIGHT
        far = reaches[is_far]
        return [(box.ids(np.flatnonzero(is_far)), far[:, NEXT].astype(np.int64), far[:, AREA])]


def in_order(tiles: Sequence[Leaps]) -> Leaps:
    ids, targets, areas = map(np.concatenate, zip(*tiles, strict=True))
    order = np.argsort(ids)
    return ids[order], targets[order], areas[order]


@dataclass(frozen=True)
class SubgridAreas(Local):
    """An outlet's area, less those of the outlets that lead straight to it.

    They are taken away in row-major order, and the leaps last, so the tiling cannot matter.
    """

    inputs = _REACHES, Input("leaps")
    halo = _SIGHT
    dtype = np.float64

    def apply(self, box: Box, reaches: Array, leaps: Leaps) -> Array:
        out = adjacency.inner(reaches[..., AREA], self.halo).copy()
        _take_away(*_steps(box, reaches, self.halo), reaches[..., AREA], out)
        _, targets, areas = leaps
        here = box.holds(targets)
        np.subtract.at(out.reshape(-1), box.local(targets[here]), areas[here])
        return out


@kernel
def _take_away(south: Array, east: Array, areas: Array, out: Array) -> None:
    """Subtract each outlet's area from that of its next, if that is in sight and in the tile."""
    for row in range(areas.shape[0]):
        for col in range(areas.shape[1]):
            down, across = south[row, col], east[row, col]
            r, c = row + down - _SIGHT, col + across - _SIGHT
            is_near = 0 < max(abs(down), abs(across)) <= _SIGHT
            if is_near and 0 <= r < out.shape[0] and 0 <= c < out.shape[1]:
                out[r, c] -= areas[row, col]


@kernel
def _direct(south: Array, east: Array, areas: Array, out: Array) -> None:
    """Choose each cell's direction. Area always grows along one, so there is no loop."""
    for row in range(_SIGHT, areas.shape[0] - _SIGHT):
        for col in range(_SIGHT, areas.shape[1] - _SIGHT):
            down, across, area = south[row, col], east[row, col], areas[row, col]
            if max(abs(down), abs(across)) > 1:
                best, down, across = (np.inf, np.inf), 0, 0
                for r in range(-1, 2):
                    for c in range(-1, 2):
                        if areas[row + r, col + c] > area:
                            astray = (south[row, col] - r) ** 2 + (east[row, col] - c) ** 2
                            score = _detour(south, east, areas, row, col, r, c), float(astray)
                            if score < best:
                                best, down, across = score, r, c
            out[row - _SIGHT, col - _SIGHT] = _CODES[1 + down, 1 + across] if area > 0 else NODATA


@kernel
def _detour(south: Array, east: Array, areas: Array, row: int, col: int, r: int, c: int) -> float:
    """Count the cells of one's river and of a neighbour's until they meet, if that is in sight."""
    one, other, count = (row, col), (row + r, col + c), 0
    while one != other:
        if areas[one] > areas[other]:  # Only the smaller river can still reach the other's cell.
            one, other = other, one
        onward = one[0] + south[one], one[1] + east[one]
        if onward == one or max(abs(onward[0] - row), abs(onward[1] - col)) > _SIGHT:
            return np.inf
        one, count = onward, count + 1
    return float(count)
