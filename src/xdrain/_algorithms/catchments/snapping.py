"""Find the best cell near each of some points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input
from xdrain._algorithms.tiles.reductions import ByLabel, Table

#: The steps south and east of the lines through a point that may be its cross-section.
_LINES = ((1, 0), (0, 1), (1, 1), (1, -1))
#: Fewer level cells than this in a line come about by chance, where heights are rounded.
_LEAST_CELLS = 10


class Searches(NamedTuple):
    """For each point: its number, column and row, cell size, reach, and area to match or NaN."""

    number: Array
    col: Array
    row: Array
    dx: Array
    dy: Array
    distance: Array
    area: Array
    #: The cosine of the angle, on the ground, between a step along a row and one down a column.
    skew: Array

    def near(self, box: Box) -> "Searches":
        reach = self.distance / np.sqrt(1 - self.skew**2)
        across, along = reach / self.dx + 1, reach / self.dy + 1
        keep = (self.col + across > box.left) & (self.col - across < box.right)
        keep &= (self.row + along > box.top) & (self.row - along < box.bottom)
        return self.only(keep)

    def only(self, keep: Array) -> "Searches":
        return Searches(*(values[keep] for values in self))

    def with_copies_beyond(self, grid: Box) -> "Searches":
        """Search on across the date line, from each point's places a turn to the west and east."""
        if not grid.wraps:
            return self
        moved = (self._replace(col=self.col + turns * grid.width) for turns in (-1, 1))
        copies = (searches.near(grid) for searches in moved)
        return Searches(*map(np.concatenate, zip(self, *copies, strict=True)))


class Match(NamedTuple):
    """A cell that a point could move to. Matches sort from best to worst."""

    misfit: float
    moved: float
    #: Of two cells that are as near, the point's own comes first.
    elsewhere: bool
    cell: int
    value: float
    #: It is fit only if no cell in reach has a greater value than this.
    ceiling: float


@dataclass(frozen=True)
class Snap(ByLabel):
    """For each point's number, the ``matches`` among which `best_of` chooses.

    ``least`` is the least value in reach, where nodata counts as 0.
    """

    inputs = Input("values"), Input("streams", optional=True), Input("searches")
    #: Whether to seek the greatest value or, given an area, the least factor from it.
    greatest: bool
    #: The most that an area may differ from the reported one, as a share of that.
    tolerance: float

    def rules(self) -> dict[str, np.ufunc]:
        return {"matches": np.add, "least": np.minimum}

    def rows(self, box: Box, values: Array, streams: Array | None, searches: Searches) -> Table:
        matches, least = np.empty(searches.number.size, object), np.empty(searches.number.size)
        for i, search in enumerate(zip(*searches, strict=True)):
            matches[i], least[i] = self._matches(box, values, streams, *search[1:])
        return Table(searches.number, {"matches": matches, "least": least})

    def _matches(
        self,
        box: Box,
        values: Array,
        streams: Array | None,
        col: float,
        row: float,
        dx: float,
        dy: float,
        distance: float,
        area: float,
        skew: float,
    ) -> tuple[list[Match], float]:
        sine = np.sqrt(1 - skew**2)
        rows = _within(row, distance / sine / dy, box.top, box.bottom)
        cols = _within(col, distance / sine / dx, box.left, box.right)
        window = np.ix_(rows - box.top, cols - box.left)
        down, across = (rows[:, None] + 0.5 - row) * dy, (cols + 0.5 - col) * dx
        moved = np.hypot(down * sine, across + down * skew)
        under = (rows[:, None] == np.floor(row)) & (cols == np.floor(col))
        usable = values[window] > 0 if streams is None else streams[window]
        in_reach = (moved <= distance) | under
        least = np.nan_to_num(values[window][in_reach]).min(initial=np.inf)
        reached = in_reach & usable
        cells = (rows[:, None] * box.width + cols)[reached]
        value, moved, elsewhere = (
            values[window][reached].astype(float),
            moved[reached],
            ~under[reached],
        )

        ceiling = np.full(cells.size, np.inf)
        if self.greatest:
            misfit = -value if np.isnan(area) else np.maximum(value / area, area / value)
        elif not np.isnan(area):
            error = np.abs(value - area) / area
            misfit = error / self.tolerance + (moved / distance if distance else 0)
            misfit[~(error <= self.tolerance)] = np.inf
        else:
            misfit = np.zeros(cells.size)
            if streams is None:  # A cell is fit if it has half the greatest value in reach.
                ceiling = 2 * value
        order = np.lexsort((cells, elsewhere, moved, misfit))
        order = order[misfit[order] < np.inf]
        # Another tile may hold the greatest value, so keep each cell that outlasts all better ones.
        highest = np.maximum.accumulate(ceiling[order])
        kept = order[highest > np.append(-np.inf, highest[:-1])]
        columns = misfit, moved, elsewhere, cells, value, ceiling
        return [Match(*(column[i].item() for column in columns)) for i in kept], least


def best_of(matches: list[Match]) -> Match | None:
    greatest = max((match.value for match in matches), default=0.0)
    return min((match for match in matches if not greatest > match.ceiling), default=None)


def is_sheet_flow(matches: list[Match], least: float) -> bool:
    """Tell whether every cell in reach has half the greatest value, so that none is a channel."""
    return bool(matches) and 2 * least >= max(match.value for match in matches)


def _within(centre: float, reach: float, low: int, high: int) -> Array:
    return np.arange(int(max(np.floor(centre - reach), low)), int(min(centre + reach + 1, high)))


class SectionPart(NamedTuple):
    """A tile's cells on one of the `_LINES`, to one side of the point."""

    line: int
    #: How many steps each lies from the point's cell, which has 0.
    steps: Array
    heights: Array
    values: Array


@dataclass(frozen=True)
class CrossSections(ByLabel):
    """For each point's number, the ``pieces`` that `flow_past` takes, as far as its distance.

    A search's row and column are those of a cell of the grid.
    """

    inputs = Input("values"), Input("z"), Input("searches")

    def rules(self) -> dict[str, np.ufunc]:
        return {"pieces": np.add}

    def rows(self, box: Box, values: Array, z: Array, searches: Searches) -> Table:
        found = (
            _pieces(box, values, z, Searches(*search)) for search in zip(*searches, strict=True)
        )
        return Table(searches.number, {"pieces": np.fromiter(found, object)})


def _pieces(box: Box, values: Array, z: Array, search: Searches) -> list[SectionPart]:
    pieces = []
    for line, (south, east) in enumerate(_LINES):
        most = int(search.distance / np.hypot(south * search.dy, east * search.dx))
        for steps in (np.arange(most + 1), -np.arange(1, most + 1)):
            rows = int(search.row) + south * steps - box.top
            cols = int(search.col) + east * steps - box.left
            inside = (rows >= 0) & (rows < box.shape[0]) & (cols >= 0) & (cols < box.shape[1])
            kept = np.flatnonzero(inside)
            # Only level water and two cells of its bank matter, so dry land takes little memory.
            heights = z[rows[kept], cols[kept]]
            kept = kept[: np.cumprod(heights == heights[:1]).sum() + 2]
            cells = rows[kept], cols[kept]
            pieces.append(SectionPart(line, steps[kept], z[cells], values[cells]))
    return pieces


class _Section(NamedTuple):
    """The level cells of a line around the point, up to higher ground at both ends."""

    values: Array
    #: Whether the higher ground at either end is level too. A flattened river falls in such steps,
    #: so the line may run up the river, and not across it.
    meets_step: bool


def flow_past(pieces: list[SectionPart]) -> float:
    """Return the accumulation that crosses the level water around a point, or 0 on dry land."""
    lines = ([piece for piece in pieces if piece.line == line] for line in range(len(_LINES)))
    sections = [section for line in lines if (section := _section(line)) is not None]
    if not sections:
        return 0.0
    across = min(sections, key=lambda section: (section.meets_step, section.values.size))
    values = np.nan_to_num(across.values.astype(np.float64))
    # A path that runs along the section grows as it goes, and must count only where it leaves.
    padded = np.pad(values, 1)
    return float(values[(values >= padded[:-2]) & (values >= padded[2:])].sum())


def _section(pieces: list[SectionPart]) -> _Section | None:
    steps = np.concatenate([piece.steps for piece in pieces])
    order = np.argsort(steps)
    heights = np.concatenate([piece.heights for piece in pieces])[order]
    values = np.concatenate([piece.values for piece in pieces])[order]
    own = int(np.searchsorted(steps[order], 0))
    level = heights[own]
    # Each runs away from the point, and starts at the first cell that is off the level.
    sides = [side[np.argmax(side != level) :] for side in (heights[own::-1], heights[own:])]
    start, stop = sides[0].size, heights.size - sides[1].size
    if stop - start < _LEAST_CELLS or not all(side[0] > level for side in sides):
        return None
    return _Section(values[start:stop], any(side[0] in side[1:2] for side in sides))
