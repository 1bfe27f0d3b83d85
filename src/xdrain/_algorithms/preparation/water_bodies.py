"""Give lakes their levels, and mask a sea that has heights. Both are found as spill levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.depressions.spill_levels import Pits, Rim, SpillLevels, find_pits
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, NumberedCells
from xdrain._algorithms.tiles.contract import HEIGHTS, Input, Like
from xdrain._algorithms.tiles.decoding import Storage

#: Stands for nodata, which is no shore: higher than any ground.
_WALL = 1e29


class _Emptied(NamedTuple):
    """A tile's state: its heights, with the lakes as bottomless pits."""

    ground: Array
    missing: Array
    pits: Pits


@dataclass(frozen=True)
class LakeLevels(SpillLevels[_Emptied]):
    """``levels`` has a level for each lake cell: infinity for that of its shore.

    As a bottomless pit whose shore is all outlets, a lake fills to the lowest cell of that shore.
    """

    inputs = HEIGHTS, Input("levels")
    dtype = Like("z")

    def summarise(self, box: Box, z: Array, levels: Array) -> tuple[Rim, _Emptied]:
        z, lake = with_levels(box, z, levels), levels == np.inf
        ground = np.where(lake, -np.inf, np.nan_to_num(z, nan=_WALL))
        rim, pits = find_pits(box, ground, np.flatnonzero(~lake), nodata_drains=False)
        return rim, _Emptied(ground, np.isnan(z), pits)

    def finish(self, box: Box, state: _Emptied, answer: Array | None) -> Array:
        z = state.pits.raised(state.ground, answer)
        z[state.missing] = np.nan
        if (shoreless := z > _WALL / 2).any():
            raise ValueError(
                f"the lake at {box.place(int(shoreless.argmax()))} has no shore on the grid. "
                "Give its level"
            )
        return z


def with_levels(box: Box, z: Array, levels: Array) -> Array:
    return np.where(np.isfinite(levels) & (z == z), levels, z).astype(z.dtype)


@dataclass(frozen=True)
class MaskSea(SpillLevels[tuple[Array, Pits]]):
    """Make nodata of the cells whose spill level is no higher than the sea's.

    Water leaves at the ``seeds`` or, without any, at the grid's edge. Nodata is a hollow.
    """

    inputs = HEIGHTS, Input("seeds", optional=True)
    dtype = Like("z")
    level: float

    def summarise(
        self, box: Box, z: Array, seeds: NumberedCells | None
    ) -> tuple[Rim, tuple[Array, Pits]]:
        ground = Storage().values(box, z, -np.inf)
        outlets = box.local(adjacency.edge(box) if seeds is None else seeds.ids)
        if seeds is not None and (dry := ground.flat[outlets] > self.level).any():
            first = dry.argmax()
            raise ValueError(
                f"seed {seeds.numbers[first]} lies at a height of {z.flat[outlets[first]]:g}, "
                "above the sea's level"
            )
        rim, pits = find_pits(box, ground, outlets, nodata_drains=False)
        return rim, (z, pits)

    def finish(self, box: Box, state: tuple[Array, Pits], answer: Array | None) -> Array:
        z, pits = state
        levels = pits.raised(Storage().values(box, z, -np.inf), answer)
        return np.where(levels <= self.level, np.nan, z)
