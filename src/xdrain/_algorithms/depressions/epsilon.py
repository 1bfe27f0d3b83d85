"""Tilt a filled surface: ``out[c] = max(filled[c], out[next(c)] + epsilon)``.

With ``n`` the steps to the outlet, that is the greatest ``filled - epsilon * n`` on the cell's
path, plus its own ``epsilon * n``. Neither a count nor a maximum depends on the tiling.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xdrain._algorithms.flow.forest import Forest
from xdrain._algorithms.flow.from_downstream import Scan, add_up
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel

#: Rounding moves a result by less than this share of the numbers that it is made from.
_ROUNDING = 2.0**-50


@dataclass(frozen=True)
class Steps(Scan):
    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        return np.broadcast_to(np.int64(1), codes.shape)

    def flow(self, forest: Forest, values: Array) -> None:
        add_up(forest.down, forest.order, values)


@dataclass(frozen=True)
class Tilt(Scan):
    """The inputs are codes, filled heights and steps."""

    blank = -np.inf
    epsilon: float

    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        z, steps = tiles
        keys = np.empty(z.shape)
        largest = _keys(z.reshape(-1), steps.reshape(-1), self.epsilon, keys.reshape(-1))
        if self.epsilon <= largest * _ROUNDING:
            raise ValueError(
                f"epsilon={self.epsilon:g} is too small to tell apart at heights of {largest:g}. "
                f"Use {10 * largest * _ROUNDING:.0e} or more"
            )
        return keys

    def flow(self, forest: Forest, values: Array) -> None:
        _greatest_up(forest.down, forest.order, values)

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        _heights(tiles[0].reshape(-1), tiles[1].reshape(-1), self.epsilon, values.reshape(-1))
        return values


@kernel
def _keys(z: Array, steps: Array, epsilon: float, keys: Array) -> float:
    largest = 0.0
    for i in range(z.size):
        keys[i] = z[i] - epsilon * steps[i] if z[i] == z[i] else -np.inf
        largest = np.fmax(largest, abs(z[i]) + epsilon * steps[i])
    return largest


@kernel
def _greatest_up(down: Array, order: Array, values: Array) -> None:
    for i in range(order.size):
        node = order[np.uint64(order.size - 1 - i)]
        values[node] = np.fmax(values[node], values[down[node]])


@kernel
def _heights(z: Array, steps: Array, epsilon: float, keys: Array) -> None:
    for i in range(z.size):
        own, raised = np.float64(z[i]), keys[i] + epsilon * steps[i]
        keys[i] = raised if keys[i] > own - epsilon * steps[i] and raised > own else own
