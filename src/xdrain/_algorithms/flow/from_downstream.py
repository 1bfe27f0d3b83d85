"""Scan values from downstream: each cell takes on what its next cell ends up with."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xdrain._algorithms.directions.compass import NODATA, donors, leads_to, shifted
from xdrain._algorithms.flow.forest import Forest
from xdrain._algorithms.flow.paths import AlongPaths, Lengths
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel


class Scan(AlongPaths):
    """A scan needs `nodes` and `flow`. By default a cell takes the first value but blank."""

    #: The value that changes nothing, which lies beyond the end of every path.
    blank: ClassVar[Any] = 0

    def flow(self, forest: Forest, values: Array) -> None:
        """Combine every node's value with that of the next, from downstream up."""
        _first_up(forest.down, forest.order, values, values.dtype.type(self.blank))

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        values = forest.slots(nodes, self.blank)
        self.flow(forest, values)
        return values[forest.kept]

    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        values = forest.slots(nodes, self.blank)
        if answer is not None:
            values[forest.inboxes] = answer
        self.flow(forest, values)
        if answer is not None:
            values[forest.kept] = answer
        return values[: forest.down.size]


def _own_labels(box: Box, where: Array) -> Array:
    labels, cells = np.zeros(box.shape, np.int64), np.flatnonzero(where)
    labels.flat[cells] = box.ids(cells) + 1
    return labels


@dataclass(frozen=True)
class Basins(Scan):
    halo = 1

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        own = shifted(codes, 0, 0)
        return _own_labels(box, (own != NODATA) & ~leads_to(own, codes != NODATA))


@dataclass(frozen=True)
class StreamLinks(Scan):
    """Label links, of codes that are nodata off the streams."""

    halo = 2

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        ringed = shifted(codes, 0, 0)
        own, goes_on = shifted(ringed, 0, 0), (ringed != NODATA) & (donors(codes) < 2)
        return _own_labels(box, (own != NODATA) & ~leads_to(own, goes_on))


@dataclass(frozen=True)
class Watershed(Scan):
    """The second input is a raster of labels."""

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        return tiles[0] * (codes != NODATA)


@dataclass(frozen=True)
class PointWatershed(Scan):
    """The second input is the ids of the tile's outlets, and their labels."""

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        ids, labels = tiles[0]
        cells = box.local(ids)
        for cell, label in zip(cells, labels, strict=True):
            if codes.flat[cell] == NODATA:
                raise ValueError(
                    f"outlet {label} lies on nodata, at {box.place(cell)}. "
                    "Move it onto a stream with snap (--snap)"
                )
        values = np.zeros(box.shape, np.int64)
        values.flat[cells] = labels
        return values


@dataclass(frozen=True)
class Hand(Scan):
    """Height above the nearest drainage (Renno et al. 2008). The inputs are heights and streams."""

    blank = -np.inf

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        z, streams = tiles
        return np.where(streams & (codes != NODATA) & (z == z), z, z.dtype.type(self.blank))

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        above = tiles[0] - values
        above[values == self.blank] = np.nan
        return above


@dataclass(frozen=True)
class LengthDown(Lengths, Scan):
    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        return self.steps(codes, *tiles)

    def flow(self, forest: Forest, values: Array) -> None:
        add_up(forest.down, forest.order, values)


@kernel
def _first_up(down: Array, order: Array, values: Array, blank: Any) -> None:
    for i in range(order.size):
        node = order[np.uint64(order.size - 1 - i)]
        own, below = values[node], values[down[node]]
        values[node] = below if own == blank else own


@kernel
def add_up(down: Array, order: Array, values: Array) -> None:
    for i in range(order.size):
        node = order[np.uint64(order.size - 1 - i)]
        values[node] += values[down[node]]
