"""Find the best cell near each of some points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input
from xdrain._algorithms.tiles.reductions import Gather


class Searches(NamedTuple):
    """For each point: its number, column and row, cell size, and the area to match or NaN."""

    number: Array
    col: Array
    row: Array
    dx: Array
    dy: Array
    area: Array

    def near(self, distance: float, box: Box) -> "Searches":
        across, along = distance / self.dx + 1, distance / self.dy + 1
        keep = (self.col + across > box.left) & (self.col - across < box.right)
        keep &= (self.row + along > box.top) & (self.row - along < box.bottom)
        return Searches(*(values[keep] for values in self))


class Match(NamedTuple):
    """Matches sort from best to worst."""

    misfit: float
    distance: float
    cell: int
    value: float
    number: int


@dataclass(frozen=True)
class Snap(Gather[Match]):
    """Each tile's best cell for each point that can reach it."""

    inputs = Input("values"), Input("searches")
    distance: float

    def summarise(self, box: Box, values: Array, searches: Searches) -> list[Match]:
        return _best_cells(self.distance, box, values, searches)


def _best_cells(distance: float, box: Box, values: Array, searches: Searches) -> list[Match]:
    matches = []
    for number, col, row, dx, dy, area in zip(*searches, strict=True):
        rows = _within(row, distance / dy, box.top, box.bottom)
        cols = _within(col, distance / dx, box.left, box.right)
        away = np.hypot((rows[:, None] + 0.5 - row) * dy, (cols + 0.5 - col) * dx)
        near = values[np.ix_(rows - box.top, cols - box.left)].astype(np.float64)
        under = (rows[:, None] == np.floor(row)) & (cols == np.floor(col))
        r, c = np.nonzero(((away <= distance) | under) & (near > 0))
        if r.size:
            near, away = near[r, c], away[r, c]
            misfit = -near if np.isnan(area) else np.maximum(near / area, area / near)
            tied = np.flatnonzero(misfit == misfit.min())
            i = tied[away[tied].argmin()]
            cell = int(rows[r[i]] * box.width + cols[c[i]])
            matches.append(Match(misfit[i], away[i], cell, near[i], number))
    return matches


def _within(centre: float, reach: float, low: int, high: int) -> Array:
    return np.arange(int(max(np.floor(centre - reach), low)), int(min(centre + reach + 1, high)))
