"""The area of each label, and the moments of its values, from exact sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xdrain._algorithms.statistics import moments as m
from xdrain._algorithms.statistics.circular import Angle
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.contract import SIZES, Input, Reduction
from xdrain._algorithms.tiles.fixed_point import product, sums_by_place, sums_of_runs, whole_numbers
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.markers import Ends, Screening
from xdrain._algorithms.tiles.reductions import ByLabel, Table, numbered

#: Exact numbers: Python's integers, and the power of two that they are multiples of.
_Exact = tuple[Array, int]
#: In cells, on average.
_SHORTEST_RUNS = 4


class LabelRuns(NamedTuple):
    """A tile's cells, as runs of one label along a row."""

    #: Flat indices. Each run ends where the next starts.
    starts: Array
    #: As floats.
    lengths: Array
    #: The distinct labels, and each run's place among them.
    labels: Array
    places: Array

    @classmethod
    def of(cls, labels: Array) -> "LabelRuns":
        changes = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=changes[:, 1:])
        starts = np.flatnonzero(changes)
        lengths = np.diff(starts, append=labels.size).astype(np.float64)
        return cls(starts, lengths, *numbered(labels.flat[starts]))

    def of_cells(self) -> Array:
        """Return the run of each cell."""
        return np.repeat(
            np.arange(self.starts.size, dtype=np.uint32), self.lengths.astype(np.int64)
        )

    def known(self, values: Array) -> Array:
        """Count each run's cells that have a value."""
        if not np.isnan(values.min()):
            return self.lengths
        return self.lengths - np.add.reduceat(
            np.isnan(values).reshape(-1), self.starts, dtype=np.int32
        )

    def exact_sums(self, values: Array) -> tuple[Array, list[Array]]:
        """Return some runs, which may repeat, and arrays of floats that add up to their values.

        Where runs are too short to gain from adding them first, the floats are the cells' own.
        """
        is_speckled = self.starts.size * _SHORTEST_RUNS > values.size
        parts = None if is_speckled else sums_of_runs(values, self.starts)
        if parts is None:
            return self.of_cells(), [values.astype(np.float64, copy=False).reshape(-1)]
        return np.arange(self.starts.size), parts


@dataclass(frozen=True)
class ZonalSums(ByLabel):
    """What the ``statistics`` need, for each label but 0. The values are floats, or None."""

    inputs = Input("labels"), Input("values", optional=True), SIZES
    #: That of every cell, if they all have the same. Then they need no weights.
    cell_area: float | None
    statistics: tuple[str, ...] = ()

    @property
    def working_bytes(self) -> int:
        return 120 if "std" in self.statistics else 56

    def rules(self) -> dict[str, np.ufunc]:
        sums = "cells", "count", "area", "sum", "weight", "weighted", "squares"
        return {**dict.fromkeys(sums, np.add), "min": np.minimum, "max": np.maximum}

    def rows(self, box: Box, labels: Array, values: Array | None, sizes: CellSizes) -> Table:
        return self.rows_of_runs(box, LabelRuns.of(labels), values, sizes)

    def rows_of_runs(
        self, box: Box, runs: LabelRuns, values: Array | None, sizes: CellSizes
    ) -> Table:
        found, places = runs.labels, runs.places
        areas = None if self.cell_area else sizes.area[runs.starts // box.shape[1]]
        columns = {"cells": np.bincount(places, runs.lengths).astype(np.int64)}

        def add(name: str, own: Array, *terms: Array) -> None:
            columns.update(sums_by_place(name, own, found.size, *terms))

        known = np.zeros(runs.starts.size) if values is None else runs.known(values)
        columns["count"] = np.bincount(places, known).astype(np.int64)
        if areas is not None:
            add("area", places, *product(runs.lengths, areas))
        if values is not None and {"min", "max"} & set(self.statistics):
            columns.update(min=np.full(found.size, np.inf), max=np.full(found.size, -np.inf))
            _extremes(runs.starts, places, values.reshape(-1), columns["min"], columns["max"])

        has_mean = bool({"mean", "std"} & set(self.statistics))
        if values is not None and (has_mean or "sum" in self.statistics):
            # A run's cells have one area, so it is multiplied once for each run, and not each cell.
            of_runs, parts = runs.exact_sums(values)
            if "sum" in self.statistics or areas is None:
                add("sum", places[of_runs], *parts)
            if has_mean and areas is not None:
                add("weight", places, *product(known, areas))
                weighted = (term for part in parts for term in product(part, areas[of_runs]))
                add("weighted", places[of_runs], *weighted)
        if values is not None and "std" in self.statistics:
            # Exact squares, or values that vary little about a large mean would lose their spread.
            squares = product(*[values.astype(np.float64)] * 2)
            by_row = sizes.area[:, None]
            for_areas = () if areas is None else (*product(squares[0], by_row), squares[1] * by_row)
            add("squares", places[runs.of_cells()], *(for_areas or squares))
        return Table(found[found != 0], {name: columns[name][found != 0] for name in columns})

    def areas(self, table: Table) -> Array:
        if self.cell_area:
            return table.columns["cells"] * self.cell_area
        return _quotients(_exact("area", table))

    def moments(self, table: Table) -> Array:
        moments, count = m.no_moments(table.labels.size), table.columns["count"]
        moments[:, m.COUNT] = count
        if "min" in table.columns:
            moments[:, m.MIN], moments[:, m.MAX] = table.columns["min"], table.columns["max"]
        if "sum" in self.statistics:
            moments[:, m.SUM] = _quotients(_exact("sum", table))
        if self.cell_area:
            weight, weighted = (count.astype(object), 0), _exact("sum", table)
            moments[:, m.AREA] = count * self.cell_area
        else:
            weight, weighted = _exact("weight", table), _exact("weighted", table)
            moments[:, m.AREA] = _quotients(weight)
        moments[:, m.MEAN] = _quotients(weighted, weight)
        if "std" in self.statistics:
            spread = _minus(_times(weight, _exact("squares", table)), _times(weighted, weighted))
            variance = np.maximum(_quotients(spread, _times(weight, weight)), 0)
            moments[:, m.SQUARES] = variance * moments[:, m.AREA]
        return moments


def _exact(name: str, table: Table) -> _Exact:
    return whole_numbers(name, table.columns, table.labels.size)


def _times(a: _Exact, b: _Exact) -> _Exact:
    return a[0] * b[0], a[1] + b[1]


def _minus(a: _Exact, b: _Exact) -> _Exact:
    power = min(a[1], b[1])
    return (a[0] << a[1] - power) - (b[0] << b[1] - power), power


def _quotients(above: _Exact, below: _Exact | None = None) -> Array:
    """Python rounds a quotient of integers correctly. What is divided by 0 is 0 here."""
    divisors, power = below or (np.ones(1, object), 0)
    shift = above[1] - power
    divisors = np.maximum(divisors, 1) << max(-shift, 0)
    return ((above[0] << max(shift, 0)) / divisors).astype(np.float64)


class Summed(NamedTuple):
    """The summary of `VariableSums`."""

    #: The sums of each of the `VariableSums.parts`.
    tables: dict[str, Table]
    screened: Ends


@dataclass(frozen=True)
class VariableSums(Reduction[Summed]):
    """Sums by label of the "values", and of what else is made of them.

    An angle also has "sines" and "cosines". Values on another grid have "totals" for their sum.
    """

    inputs = Input("labels"), Input("values"), Input("totals", optional=True), SIZES
    parts: dict[str, ZonalSums]
    screening: Screening
    angle: Angle | None

    def summarise(self, box: Box, **tiles: Any) -> Summed:
        return self.summarise_batch(box, [tiles])[0]

    def summarise_batch(self, box: Box, batch: Sequence[Mapping[str, Any]]) -> list[Summed]:
        labels = batch[0]["labels"]
        runs = LabelRuns.of(labels)
        # Only the cells of a zone are screened. Most rasters declare their nodata, and need none.
        in_zones = labels != 0 if self.screening.suspects and not labels.all() else None
        return [
            self._summed(box, runs, in_zones, tiles["values"], tiles["totals"], tiles["sizes"])
            for tiles in batch
        ]

    def _summed(
        self,
        box: Box,
        runs: LabelRuns,
        in_zones: Array | None,
        values: Array,
        totals: Array | None,
        sizes: CellSizes,
    ) -> Summed:
        parts, seen = {"values": values}, [values]
        if self.angle is not None:
            parts["sines"], parts["cosines"] = self.angle.sines_and_cosines(values)
        if totals is not None:
            parts["totals"] = totals["total"]
            seen += [totals["least"], totals["greatest"]]
        tables = {
            name: sums.merge(box, [sums.rows_of_runs(box, runs, parts[name], sizes)])
            for name, sums in self.parts.items()
        }
        seen = seen if in_zones is None else [cells[in_zones] for cells in seen]
        screened = [self.screening.summarise(box, cells) for cells in seen]
        return Summed(tables, self.screening.merge(box, screened))

    def merge(self, box: Box, summaries: Sequence[Summed]) -> Summed:
        tables = {
            name: sums.merge(box, [one.tables[name] for one in summaries])
            for name, sums in self.parts.items()
        }
        return Summed(tables, self.screening.merge(box, [one.screened for one in summaries]))


@kernel
def _extremes(starts: Array, places: Array, values: Array, least: Array, greatest: Array) -> None:
    """Widen each place's extremes to the values of its runs. NaN fails both comparisons."""
    for run in range(starts.size):
        place, stop = places[run], starts[run + 1] if run + 1 < starts.size else values.size
        low, high = least[place], greatest[place]
        for value in values[starts[run] : stop]:
            low, high = (value if value < low else low), (value if value > high else high)
        least[place], greatest[place] = low + 0.0, high + 0.0  # So that -0 and 0 are one.
