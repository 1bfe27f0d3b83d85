"""Depressions, the 8-connected bodies of submerged ground: their lowest cells, areas and spills.

NumPy orders complex numbers by their real parts and then by their imaginary ones. So the least
``height + 1j * id`` is the first of the lowest cells, in whatever order they are met.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from xdrain._algorithms.depressions.fill import SUBMERGED
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.bodies import (
    BodyCells,
    BodySweep,
    BodyValues,
    JoinedBodies,
    OpenBodies,
    Runs,
)
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.compass import CODES, EASTWARD, SOUTHWARD
from xdrain._algorithms.tiles.contract import HEIGHTS, SIZES, Input
from xdrain._algorithms.tiles.fixed_point import FixedPoint
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import ByLabel, Table


class _Open(NamedTuple):
    """A box's open depressions, and their values so far."""

    rim: BodyCells
    values: Array


class _Found(NamedTuple):
    """A tile's state: its depressions, of which the open ones wait for their values."""

    runs: Runs
    values: BodyValues


class _PerDepression(BodySweep[_Open, _Found]):
    """Give each depression a value, which a ``rule`` combines from those of its parts."""

    rule: ClassVar[np.ufunc]
    blank: ClassVar[float]

    @abstractmethod
    def values(self, box: Box, runs: Runs, submerged: Array, *args: Any, **others: Any) -> Array:
        """Return the value of each of a tile's bodies."""

    def state_bytes(self, input_bytes: int) -> int:
        return 16  # A run in every other cell.

    def summarise(self, box: Box, submerged: Array, **others: Any) -> tuple[_Open, _Found]:
        runs = Runs.of(submerged == submerged)
        values = self.values(box, runs, submerged, **others)
        openings = OpenBodies.of(box, runs.body_count, runs.members(box, adjacency.rim(box)))
        summary = _Open(openings.rim, values[openings.bodies])
        return summary, _Found(runs, BodyValues(values, openings.bodies))

    def merge(
        self, box: Box, summaries: Sequence[_Open]
    ) -> tuple[_Open, tuple[BodyValues, list[Array]]]:
        bodies = JoinedBodies.of(box, [part.rim for part in summaries])
        values = bodies.combined(self.rule, self.blank, [part.values for part in summaries])
        openings = OpenBodies.of(box, bodies.body_count, bodies.cells)
        summary = _Open(openings.rim, values[openings.bodies])
        return summary, (BodyValues(values, openings.bodies), bodies.numbers)


class _Lowest(_PerDepression):
    """A depression's value is its first lowest cell, as ``height + 1j * id``."""

    inputs = (SUBMERGED,)
    rule, blank = np.minimum, np.inf

    def values(self, box: Box, runs: Runs, submerged: Array) -> Array:
        heights, cells = np.full(runs.body_count, np.inf), np.zeros(runs.body_count, np.int64)
        _first_lowest(submerged.reshape(-1), runs.starts, runs.stops, runs.bodies, heights, cells)
        return heights + 1j * box.ids(cells)


@dataclass(frozen=True)
class DepressionLabels(_Lowest):
    """Label each depression by 1 + the id of its first lowest cell."""

    dtype = np.int64

    def finish(self, box: Box, state: _Found, answer: Array | None) -> Array:
        runs, labels = state.runs, np.zeros(box.shape, np.int64)
        own = state.values.final(answer).imag.astype(np.int64) + 1
        _paint(runs.starts, runs.stops, own[runs.bodies], labels.reshape(-1))
        return labels


@dataclass(frozen=True)
class LowestHeights(_Lowest):
    """Give each cell of a depression the least height in it, and other cells NaN."""

    dtype = np.float64

    def finish(self, box: Box, state: _Found, answer: Array | None) -> Array:
        runs, heights = state.runs, np.full(box.shape, np.nan)
        own = state.values.final(answer).real
        _paint(runs.starts, runs.stops, own[runs.bodies], heights.reshape(-1))
        return heights


@dataclass(frozen=True)
class LowestCells(_Lowest):
    """Mark the first lowest cell of each depression whose ground has a finite height."""

    dtype = bool

    def finish(self, box: Box, state: _Found, answer: Array | None) -> Array:
        lowest, marks = state.values.final(answer), np.zeros(box.shape, bool)
        ids = lowest.imag[lowest.real < np.inf].astype(np.int64)
        marks.flat[box.local(ids[box.holds(ids)])] = True
        return marks


@dataclass(frozen=True)
class LargeDepressions(_PerDepression):
    """Mark the depressions that have an ``area`` or more."""

    inputs = SUBMERGED, SIZES
    dtype = bool
    rule, blank = np.add, 0
    area: float
    #: That of the cells' areas.
    format: FixedPoint

    def values(self, box: Box, runs: Runs, submerged: Array, sizes: CellSizes) -> Array:
        rows, lengths = runs.starts // box.shape[1], runs.stops - runs.starts
        by_row = self.format.digits(sizes.area)
        sums = np.zeros((by_row.shape[1], runs.body_count), np.int64)
        for total, digit in zip(sums, by_row.T, strict=True):
            np.add.at(total, runs.bodies, digit[rows] * lengths)
        return sums.T

    def finish(self, box: Box, state: _Found, answer: Array | None) -> Array:
        areas = self.format.floats(state.values.final(answer))
        # A cell's own area is rounded, which must drop no depression that has just the area.
        return state.runs.only(areas >= self.area * (1 - 1e-13)).mask(box.shape)


@dataclass(frozen=True)
class PourPoints(ByLabel):
    """Each depression's "level", and its "way_out": ``steps + 1j * id``, ordered by both.

    On the filled surface, the cell of a depression that has the fewest steps to the end of its path
    flows out of it, and that path never comes back. So the next cell is a true way out: no shoal,
    and no level shore that leads nowhere.
    """

    inputs = Input("labels"), HEIGHTS, CODES, Input("steps")

    def rules(self) -> dict[str, np.ufunc]:
        return {"level": np.maximum, "way_out": np.minimum}

    def rows(self, box: Box, labels: Array, z: Array, codes: Array, steps: Array) -> Table:
        cells = _leaving(labels, codes, SOUTHWARD, EASTWARD)
        own, level, code, count = (tile.flat[cells] for tile in (labels, z, codes, steps))
        beyond = adjacency.step(box, box.ids(cells), SOUTHWARD[code], EASTWARD[code])
        return Table(own, {"level": level.astype(np.float64) + 0, "way_out": count + 1j * beyond})


def pour_point_ids(table: Table) -> Array:
    """Return the pour points of a table that `PourPoints` made."""
    return table.columns["way_out"].imag.astype(np.int64)


@kernel
def _first_lowest(
    submerged: Array, starts: Array, stops: Array, bodies: Array, heights: Array, cells: Array
) -> None:
    """Runs are in order, so the first of equal cells stays."""
    for run in range(starts.size):
        body, start = bodies[run], starts[run]
        lowest, cell, own = heights[body], cells[body], submerged[start : stops[run]]
        for i in range(own.size):
            cell = start + i if own[i] < lowest else cell
            lowest = own[i] if own[i] < lowest else lowest
        heights[body], cells[body] = lowest, cell


@kernel
def _paint(starts: Array, stops: Array, values: Array, out: Array) -> None:
    """Give each run's cells its value. Runs do not overlap, and other cells stay as they are."""
    for run in range(starts.size):
        cells, value = out[starts[run] : stops[run]], values[run]
        for i in range(cells.size):
            cells[i] = value


@kernel
def _leaving(labels: Array, codes: Array, southward: Array, eastward: Array) -> Array:
    """Return the flat indices of the cells that flow out of their depression, or of the tile."""
    height, width = labels.shape
    cells, count = np.empty(labels.size, np.int64), 0
    for row in range(height):
        own, code = labels[row], codes[row]
        for col in range(width):
            if own[col]:
                r, c = row + southward[code[col]], col + eastward[code[col]]
                if not (0 <= r < height and 0 <= c < width and labels[r, c]):
                    cells[count] = row * width + col
                    count += 1
    return cells[:count]
