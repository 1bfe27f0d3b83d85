"""Find the sea."""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.depressions.spill_levels import Pits, Rim, SpillLevels, find_pits
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, NumberedCells
from xdrain._algorithms.tiles.contract import HEIGHTS, Input, Like
from xdrain._algorithms.tiles.decoding import Storage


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
