"""Tilt a filled surface: ``out[c] = max(filled[c], out[next(c)] + epsilon)``.

With ``n`` the steps to the outlet, that is the greatest ``filled - epsilon * n`` on the cell's
path, plus its own ``epsilon * n``. Neither a count nor a maximum depends on the tiling.
"""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.sweeps import FromDownstream
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import CODES
from xdrain._algorithms.tiles.contract import HEIGHTS, Input
from xdrain._algorithms.tiles.jit import kernel

#: Rounding moves a result by less than this share of the numbers that it is made from.
_ROUNDING = 2.0**-50


@dataclass(frozen=True)
class EpsilonFill(FromDownstream):
    """Carry the greatest ``z - epsilon * steps`` upstream, and turn it back into a height."""

    inputs = CODES, HEIGHTS, Input("steps"), Input("voids")
    dtype = np.float64
    blank = -np.inf
    epsilon: float

    def nodes(self, box: Box, codes: Array, z: Array, steps: Array, voids: Array) -> Array:
        keys = np.empty(z.shape)
        largest = _keys(z.reshape(-1), steps.reshape(-1), self.epsilon, keys.reshape(-1))
        if self.epsilon <= largest * _ROUNDING:
            raise ValueError(
                f"epsilon={self.epsilon:g} is too small to tell apart at heights of {largest:g}. "
                f"Use {10 * largest * _ROUNDING:.0e} or more"
            )
        return keys

    def flow(self, forest: Forest, values: Array) -> None:
        forest.max_up(values)

    def result(self, final: Array, codes: Array, z: Array, steps: Array, voids: Array) -> Array:
        _heights(z.reshape(-1), steps.reshape(-1), self.epsilon, final.reshape(-1))
        final[voids] = np.nan
        return final


@kernel
def _keys(z: Array, steps: Array, epsilon: float, keys: Array) -> float:
    """Write ``z - epsilon * steps``, and return the largest magnitude that will be rounded."""
    largest = 0.0
    for i in range(z.size):
        keys[i] = z[i] - epsilon * steps[i] if z[i] == z[i] else -np.inf
        largest = np.fmax(largest, abs(z[i]) + epsilon * steps[i])
    return largest


@kernel
def _heights(z: Array, steps: Array, epsilon: float, keys: Array) -> None:
    """Turn the greatest keys back into heights. A cell whose own key won keeps its height."""
    for i in range(z.size):
        own, raised = np.float64(z[i]), keys[i] + epsilon * steps[i]
        keys[i] = raised if keys[i] > own - epsilon * steps[i] and raised > own else own + 0
