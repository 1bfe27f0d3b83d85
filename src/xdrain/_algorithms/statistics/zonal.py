"""The area of each label, and the moments of its values, from exact sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.statistics import moments as m
from xdrain._algorithms.statistics.circular import Angle
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.contract import SIZES, Input, Reduction
from xdrain._algorithms.tiles.fixed_point import product, sums_by_place, whole_numbers
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.markers import Ends, Screening
from xdrain._algorithms.tiles.reductions import ByLabel, Table, numbered

#: Exact numbers: Python's integers, and the power of two that they are multiples of.
_Exact = tuple[Array, int]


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
        found, places = numbered(labels)
        cells, count = np.zeros((2, found.size), np.int64)
        columns = {"cells": cells, "count": count}

        def add(name: str, *terms: Array) -> None:
            columns.update(sums_by_place(name, places, found.size, *terms))

        _count(places, np.empty(0) if values is None else values.reshape(-1), cells, count)
        areas = None if self.cell_area else np.repeat(sizes.area, box.shape[1]).reshape(box.shape)
        if areas is not None:
            add("area", areas)
        if values is not None and {"min", "max"} & set(self.statistics):
            columns.update(min=np.full(found.size, np.inf), max=np.full(found.size, -np.inf))
            _extremes(places, values.reshape(-1), columns["min"], columns["max"])
        has_mean = bool({"mean", "std"} & set(self.statistics))
        if values is not None and ("sum" in self.statistics or (has_mean and areas is None)):
            add("sum", values)
        if values is not None and has_mean and areas is not None:
            add("weight", np.where(np.isnan(values), 0, areas))
            add("weighted", *product(values.astype(np.float64), areas))
        if values is not None and "std" in self.statistics:
            # Exact squares, or values that vary little about a large mean would lose their spread.
            squares = product(*[values.astype(np.float64)] * 2)
            for_areas = () if areas is None else (*product(squares[0], areas), squares[1] * areas)
            add("squares", *(for_areas or squares))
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

    def summarise(
        self, box: Box, labels: Array, values: Array, totals: Array | None, sizes: CellSizes
    ) -> Summed:
        parts, seen = {"values": values}, [values]
        if self.angle is not None:
            parts["sines"], parts["cosines"] = self.angle.sines_and_cosines(values)
        if totals is not None:
            parts["totals"] = totals["total"]
            seen += [totals["least"], totals["greatest"]]
        tables = {
            name: sums.summarise(box, labels=labels, values=parts[name], sizes=sizes)
            for name, sums in self.parts.items()
        }
        zones = labels if self.screening.suspects else None
        screened = [self.screening.summarise(box, cells, zones) for cells in seen]
        return Summed(tables, self.screening.merge(box, screened))

    def merge(self, box: Box, summaries: Sequence[Summed]) -> Summed:
        tables = {
            name: sums.merge(box, [one.tables[name] for one in summaries])
            for name, sums in self.parts.items()
        }
        return Summed(tables, self.screening.merge(box, [one.screened for one in summaries]))


@kernel
def _count(places: Array, values: Array, cells: Array, count: Array) -> None:
    """Count each place's cells and, if there are ``values``, those that have one. By runs."""
    start = known = 0
    for i in range(places.size):
        known += values.size > 0 and values[i] == values[i]
        if i + 1 == places.size or places[i + 1] != places[i]:
            cells[places[i]] += i + 1 - start
            count[places[i]] += known
            start, known = i + 1, 0


@kernel
def _extremes(places: Array, values: Array, least: Array, greatest: Array) -> None:
    """Widen each place's extremes to its values. NaN fails both comparisons."""
    for i in range(places.size):
        value, place = np.float64(values[i]) + 0.0, places[i]  # So that -0 and 0 are one.
        if value < least[place]:
            least[place] = value
        if value > greatest[place]:
            greatest[place] = value
