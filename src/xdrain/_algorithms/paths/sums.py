"""Sums of floats that do not depend on the order of adding.

A weight becomes a 192-bit integer, in units of 2 ** -150 of a bound on all weights. That leaves 41
bits for the sum to grow in. A fourth word counts missing weights.
"""

import math
from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.lengths import Longest
from xdrain._algorithms.paths.sweeps import FromDownstream, FromUpstream
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.compass import CODES, NODATA
from xdrain._algorithms.tiles.contract import SIZES, Input
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import Range

_WORD = 2.0**64
_0, _1 = np.uint64(0), np.uint64(1)


@dataclass(frozen=True)
class WeightedSum(FromUpstream):
    """``extremes`` are those of all the slice's weights, so that every tile has the same unit."""

    inputs = CODES, Input("weights"), Input("extremes")
    dtype = np.float64
    working_bytes = 140
    skipna: bool = False

    def flow(self, forest: Forest, values: Array) -> None:
        _add_down(forest.down, forest.order, values)

    def nodes(self, box: Box, codes: Array, weights: Array, extremes: Range) -> Array:
        return _as_words(weights, extremes)

    def result(self, final: Array, codes: Array, weights: Array, extremes: Range) -> Array:
        return _as_floats(final, extremes, codes, self.skipna)


@dataclass(frozen=True)
class PathSum(FromDownstream):
    """As `WeightedSum`, over each cell and its path."""

    inputs = WeightedSum.inputs
    dtype = np.float64
    working_bytes = WeightedSum.working_bytes
    skipna: bool = False

    def nodes(self, box: Box, codes: Array, weights: Array, extremes: Range) -> Array:
        return _as_words(np.where(codes == NODATA, 0, weights), extremes)

    def flow(self, forest: Forest, values: Array) -> None:
        _add_up(forest.down, forest.order, values)

    def result(self, final: Array, codes: Array, weights: Array, extremes: Range) -> Array:
        return _as_floats(final, extremes, codes, self.skipna)


@dataclass(frozen=True)
class LongestSum(Longest):
    """The greatest sum of the ``weights`` of a path to each cell, without the cell's own."""

    inputs = WeightedSum.inputs
    dtype = np.float64
    working_bytes = 240
    skipna: bool = False

    def nodes(self, box: Box, codes: Array, weights: Array, extremes: Range) -> Array:
        if (weights < 0).any():
            raise ValueError(
                f"the weight at {box.place(int((weights < 0).argmax()))} is negative, so no path "
                "upstream is the longest. Clip the weights at 0"
            )
        known = np.nan_to_num(weights) if self.skipna else weights
        return self.from_steps(_as_words(known, extremes))

    def pass_on(self, forest: Forest, longest: Array, steps: Array) -> None:
        _longest_down(forest.down, forest.order, longest, steps)

    def add_up(self, forest: Forest, steps: Array) -> None:
        _add_up(forest.down, forest.order, steps)

    def result(self, final: Array, codes: Array, weights: Array, extremes: Range) -> Array:
        return _as_floats(final, extremes, codes, skipna=False)


@dataclass(frozen=True)
class RowAreas(FromUpstream):
    """Upstream areas, on a grid whose cells' areas differ by row, between these ``extremes``.

    The two highest words hold every bit of an area that is over 2 ** -33 of the largest.
    """

    inputs = CODES, SIZES
    dtype = np.float64
    working_bytes = 80
    extremes: Range

    def nodes(self, box: Box, codes: Array, sizes: CellSizes) -> Array:
        by_row = _as_words(sizes.area, self.extremes)[:, 1:3]
        return np.repeat(by_row, box.shape[1], axis=0).reshape(*box.shape, 2)

    def flow(self, forest: Forest, values: Array) -> None:
        _add_pairs_down(forest.down, forest.order, values.reshape(-1))

    def result(self, final: Array, codes: Array, sizes: CellSizes) -> Array:
        areas = np.empty(codes.shape)
        _narrow_pairs(
            final.reshape(-1), codes.reshape(-1), _scale(self.extremes), areas.reshape(-1)
        )
        return areas


def _scale(extremes: Range) -> float:
    """Return the power of two that brings every weight below 2 ** 22, in the highest word."""
    bound = float(np.abs(np.nan_to_num(extremes)).max())
    return 2.0 ** (22 - max(math.frexp(bound)[1], -900))  # The limit keeps the power finite.


def _as_words(weights: Array, extremes: Range) -> Array:
    words = np.empty((*weights.shape, 4), np.uint64)
    _widen(weights.reshape(-1), _scale(extremes), words.reshape(-1, 4))
    return words


def _as_floats(words: Array, extremes: Range, codes: Array, skipna: bool) -> Array:
    sums = np.empty(codes.shape)
    _narrow(words.reshape(-1, 4), _scale(extremes), skipna, sums.reshape(-1))
    sums[codes == NODATA] = np.nan
    return sums


@kernel
def _negated(low: np.uint64, middle: np.uint64, high: np.uint64) -> tuple[np.uint64, ...]:
    """Return the two's complement."""
    carry = np.uint64(low == 0)
    return ~low + _1, ~middle + carry, ~high + (carry & np.uint64(middle == 0))


@kernel
def _widen(weights: Array, scale: float, words: Array) -> None:
    """Cut each weight into words, lowest first. Only bits below the lowest word are lost."""
    for i in range(weights.size):
        weight = np.float64(weights[i])
        upper = abs(weight) * scale if weight == weight else 0.0
        centre = (upper - np.floor(upper)) * _WORD
        lower = (centre - np.floor(centre)) * _WORD
        low, middle, high = np.uint64(lower), np.uint64(centre), np.uint64(upper)
        if weight < 0:
            low, middle, high = _negated(low, middle, high)
        words[i, 0], words[i, 1], words[i, 2], words[i, 3] = low, middle, high, weight != weight


@kernel
def _add(words: Array, into: np.uint32, node: np.uint32) -> None:
    """Add with carries. An unsigned sum that wrapped is less than either of its terms."""
    low = words[into, 0] + words[node, 0]
    partial = words[into, 1] + words[node, 1]
    middle = partial + np.uint64(low < words[node, 0])
    carry = np.uint64((partial < words[node, 1]) | (middle < partial))
    words[into, 0], words[into, 1] = low, middle
    words[into, 2] += words[node, 2] + carry
    words[into, 3] += words[node, 3]


@kernel
def _add_down(down: Array, order: Array, words: Array) -> None:
    for node in order:
        _add(words, down[node], node)


@kernel
def _add_up(down: Array, order: Array, words: Array) -> None:
    for node in order[::-1]:
        _add(words, node, down[node])


@kernel
def _longest_down(down: Array, order: Array, longest: Array, steps: Array) -> None:
    """The count of missing weights is the highest word, so an unknown path is the longest."""
    pair = np.empty((2, 4), np.uint64)
    for node in order:
        for word in range(4):
            pair[0, word], pair[1, word] = longest[node, word], steps[node, word]
        _add(pair, np.uint32(0), np.uint32(1))
        below, word = down[node], 3
        while word and pair[0, word] == longest[below, word]:
            word -= 1
        if pair[0, word] > longest[below, word]:
            for word in range(4):
                longest[below, word] = pair[0, word]


@kernel
def _narrow(words: Array, scale: float, skipna: bool, sums: Array) -> None:
    unit = 1 / scale
    for i in range(sums.size):
        low, middle, high = words[i, 0], words[i, 1], words[i, 2]
        negative = np.int64(high) < 0
        if negative:
            low, middle, high = _negated(low, middle, high)
        size = (np.float64(high) + (np.float64(middle) + np.float64(low) / _WORD) / _WORD) * unit
        sums[i] = (-size if negative else size) if skipna or words[i, 3] == _0 else np.nan


@kernel
def _add_pairs_down(down: Array, order: Array, words: Array) -> None:
    two = np.uint64(2)
    for node in order:
        own, below = two * node, two * down[node]
        low = words[below] + words[own]
        words[below + _1] += words[own + _1] + np.uint64(low < words[own])
        words[below] = low


@kernel
def _narrow_pairs(words: Array, codes: Array, scale: float, sums: Array) -> None:
    unit = 1 / scale
    for i in range(sums.size):
        size = (np.float64(words[2 * i + 1]) + np.float64(words[2 * i]) / _WORD) * unit
        sums[i] = np.nan if codes[i] == NODATA else size
