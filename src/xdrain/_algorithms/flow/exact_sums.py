"""Sums of floats that do not depend on the order of adding.

A weight becomes a 192-bit integer, in units of 2 ** -150 of a bound on all weights. That leaves 41
bits for the sum to grow in. A fourth word counts missing weights.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from xdrain._algorithms.directions.compass import NODATA
from xdrain._algorithms.flow.forest import Forest
from xdrain._algorithms.flow.from_upstream import Fold
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.extremes import Range
from xdrain._algorithms.tiles.jit import kernel

_WORD = 2.0**64
_0, _1 = np.uint64(0), np.uint64(1)


def with_bound(weights: Array, limits: Range) -> tuple[Array, float]:
    """Pair a tile with the largest magnitude of its slice."""
    return weights, float(np.abs(np.nan_to_num(limits)).max())


def weights_of(box: Box, pair: tuple[Array, float]) -> Array:
    return pair[0]


def bound_of(box: Box, pair: tuple[Array, float]) -> Array:
    return np.broadcast_to(pair[1], box.shape)


@dataclass(frozen=True)
class Sum(Fold):
    """The inputs are codes, weights, and a raster that holds the bound on the weights."""

    dtype = np.uint64
    working_bytes = 140
    skipna: bool = False

    def weights(self, codes: Array, *tiles: Any) -> tuple[Array, float]:
        return tiles[0], float(tiles[1][0, 0])

    def _scale(self, *tiles: Any) -> float:
        """Return the factor that brings the bound below 2 ** 22, which is the highest word."""
        return 2.0 ** (22 - max(math.frexp(self.weights(*tiles)[1])[1], -900))

    def summarise(self, box: Box, *tiles: Any) -> tuple[Any, Any]:
        if isinstance(tiles[-1], np.ndarray):  # Only one cell of the bound need wait.
            tiles = (*tiles[:-1], tiles[-1][:1, :1].copy())
        return super().summarise(box, *tiles)

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        words = np.empty((codes.size, 4), np.uint64)
        weights = self.weights(codes, *tiles)[0].reshape(-1)
        _widen(weights, self._scale(codes, *tiles), words)
        return words.reshape(*box.shape, 4)

    def flow(self, forest: Forest, values: Array) -> None:
        _add_down(forest.down, forest.order, values)

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        sums = np.empty(codes.shape)
        _narrow(values.reshape(-1, 4), self._scale(codes, *tiles), self.skipna, sums.reshape(-1))
        sums[codes == NODATA] = np.nan
        return sums


@dataclass(frozen=True)
class RowAreas(Sum):
    """The inputs are codes and cell sizes."""

    bound: float = 0.0

    def weights(self, codes: Array, *tiles: Any) -> tuple[Array, float]:
        return np.broadcast_to(tiles[0].area[:, None], codes.shape), self.bound


@kernel
def _negated(low: np.uint64, middle: np.uint64, high: np.uint64) -> tuple[Any, Any, Any]:
    carry = np.uint64(low == 0)
    return ~low + _1, ~middle + carry, ~high + (carry & np.uint64(middle == 0))


@kernel
def _widen(weights: Array, scale: float, words: Array) -> None:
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
def _add_down(down: Array, order: Array, words: Array) -> None:
    for node in order:
        below = down[node]
        low = words[below, 0] + words[node, 0]
        partial = words[below, 1] + words[node, 1]
        middle = partial + np.uint64(low < words[node, 0])
        carry = np.uint64((partial < words[node, 1]) | (middle < partial))
        words[below, 0], words[below, 1] = low, middle
        words[below, 2] += words[node, 2] + carry
        words[below, 3] += words[node, 3]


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
