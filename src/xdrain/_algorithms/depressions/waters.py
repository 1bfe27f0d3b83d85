"""Lakes and seas, as spill levels of a changed surface."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xdrain._algorithms.depressions.fill import Fill
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.decoding import Heights

#: Higher than any ground, and lower than what counts as nodata.
_WALL = 1e29


@dataclass(frozen=True)
class _Flood(Fill):
    """Spill levels of floats in which nodata is a hollow like any other."""

    heights: Heights = Heights.trusted()  # noqa: RUF009
    nodata_drains: bool = False

    def _result(self, stored: Array, z: Array, surface: Array) -> Array:
        return surface


@dataclass(frozen=True)
class LakeLevels(_Flood):
    """The inputs are heights, and a level for each lake cell: infinity for that of its shore.

    As a bottomless pit whose shore is all outlets, a lake fills to the lowest cell of that shore.
    """

    edge_drains: bool = False

    def summarise(self, box: Box, *tiles: Any) -> tuple[Any, Any]:
        z, levels = tiles
        z, lake = with_levels(box, z, levels), levels == np.inf
        ground = np.where(lake, np.nan, np.nan_to_num(z, nan=_WALL))
        summary, state = super().summarise(box, ground, ~lake, None)
        return summary, (state, np.isnan(z))

    def finish(self, box: Box, state: Any, answer: Any) -> Array:
        z = super().finish(box, state[0], answer)
        z[state[1]] = np.nan
        if (shoreless := z > _WALL / 2).any():
            raise ValueError(
                f"the lake at {box.place(int(shoreless.argmax()))} has no shore on the grid. "
                "Give its level"
            )
        return z


@dataclass(frozen=True)
class Sea(_Flood):
    """Make nodata of the cells whose spill level is no higher than the sea's."""

    level: float = 0.0

    def _open_sea(self, box: Box, z: Array, ids: Array, numbers: Array) -> Array:
        cells = box.local(ids)
        for i in np.flatnonzero(z.flat[cells] > self.level)[:1]:
            raise ValueError(
                f"seed {numbers[i]} lies at a height of {z.flat[cells[i]]:g}, above the sea's level"
            )
        return cells

    def _result(self, stored: Array, z: Array, surface: Array) -> Array:
        return np.where(surface <= self.level, np.nan, stored)


def with_levels(box: Box, z: Array, levels: Array) -> Array:
    return np.where(np.isfinite(levels) & (z == z), levels, z).astype(z.dtype)


def moved(sign: int, box: Box, z: Array, amounts: Array) -> Array:
    return np.where(amounts == amounts, z + sign * amounts, z).astype(z.dtype)


def where_true(value: float, box: Box, mask: Array) -> Array:
    return np.where(mask, value, np.nan)
