"""What water covers in each link's catchment, stage by stage.

Zheng, Tarboton, Maidment, Liu and Passalacqua (2018), "River channel geometry and rating curve
estimation using height above the nearest drainage", Journal of the American Water Resources
Association 54.
"""

import math
from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.contract import SIZES, Input
from xdrain._algorithms.tiles.fixed_point import quantum
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import ByLabel, Range, Table, numbered

#: A cell's bed is at most this many times its area: a slope of 89.94 degrees.
_STEEPEST = 1024.0
_SURFACE, _VOLUME, _BED = range(3)


@dataclass(frozen=True)
class WettedSums(ByLabel):
    """For each stage, the sums over the cells that it is the first to cover, as whole numbers."""

    inputs = Input("labels"), Input("hand"), Input("slope"), Input("extremes"), SIZES
    #: Rising, in the unit of the heights.
    stages: tuple[float, ...]
    #: Of the grid: its greatest cell's area, and its number of cells.
    cell_area: float
    cells: int

    def rules(self) -> dict[str, np.ufunc]:
        return {"sums": np.add}

    def rows(
        self, box: Box, labels: Array, hand: Array, slope: Array, extremes: Range, sizes: CellSizes
    ) -> Table:
        found, places = numbered(labels)
        sums = np.zeros((found.size, len(self.stages), 3), np.int64)
        rows = places.reshape(box.shape)
        _cover(rows, hand, slope, sizes.area, np.array(self.stages), self._units(extremes), sums)
        return Table(found[found != 0], {"sums": sums[found != 0]})

    def totals(self, sums: Array, extremes: Range) -> tuple[Array, Array, Array]:
        """Return the water's surface, its volume and its bed at each stage."""
        added = np.cumsum(sums, axis=1) * self._units(extremes)
        surface, bed = added[..., _SURFACE], added[..., _BED]
        # What an earlier stage covered gains the rise from that stage to this.
        risen = np.zeros_like(surface)
        risen[:, 1:] = np.cumsum(surface[:, :-1] * np.diff(self.stages), axis=1)
        return surface, added[..., _VOLUME] + risen, bed

    def _units(self, extremes: Range) -> Array:
        deepest = self.stages[-1] - np.fmin(extremes.low, 0)
        bounds = 1.0, float(deepest), _STEEPEST
        return np.array([quantum(self.cell_area * bound, self.cells) for bound in bounds])


@kernel
def _cover(
    places: Array, hand: Array, slope: Array, areas: Array, stages: Array, units: Array, sums: Array
) -> None:
    """Add each cell to the first stage that covers it, in whole ``units``, so no order matters."""
    for row in range(hand.shape[0]):
        for col in range(hand.shape[1]):
            height = np.float64(hand[row, col])
            if height < stages[-1]:
                first = np.searchsorted(stages, height, side="right")
                own, area = sums[places[row, col], first], areas[row]
                degrees = np.float64(slope[row, col])
                stretch = 1 / math.cos(math.radians(degrees)) if degrees == degrees else 1.0
                own[_SURFACE] += round(area / units[_SURFACE])
                own[_VOLUME] += round(area * (stages[first] - height) / units[_VOLUME])
                own[_BED] += round(area * min(abs(stretch), _STEEPEST) / units[_BED])
