"""Means and spreads of directions, by way of unit vectors.

See Mardia and Jupp (2000), Directional Statistics.
"""

from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import Range

#: A mean vector that is shorter is only the rounding of float32 angles.
_CANCELLED = 1e-6
#: A mean that comes as near to a whole turn, as a share of one, is 0 but for the same rounding.
_NEARLY_A_TURN = 1 - 1e-7


class Angle(NamedTuple):
    """What the attrs of some values say of them."""

    #: A whole turn, in their unit.
    turn: float
    #: The value on ground that has no direction, or NaN.
    flat: float
    #: If not, they may be the outcome of arithmetic, which keeps attrs.
    is_certain: bool
    #: Whether the user answers for the unit. That of a result outlasts ``np.radians``.
    has_users_unit: bool

    def holds_for(self, values: Range) -> bool:
        """Tell whether values of this range are angles still, or their sines or cosines."""
        largest = np.fmax(-values.low, values.high)
        if not largest > 1:  # Of so few degrees, the plain mean is right in either case.
            return self.is_certain and self.turn != 360
        may_be_radians = self.turn == 360 and largest <= np.float32(2 * np.pi)
        is_doubtful = (may_be_radians and not self.has_users_unit) or largest > 2 * self.turn
        if is_doubtful and not self.is_certain:
            raise ValueError(
                f"the values' attrs say that they are angles, of which {self.turn:.4g} make a "
                f"turn, but they run from {values.low:.4g} to {values.high:.4g}. Give their unit, "
                'as in assign_attrs(units="radian"), or call drop_attrs() for a plain mean'
            )
        return True

    def sines_and_cosines(self, values: Array) -> Array:
        parts = np.empty((2, values.size))
        _sines_and_cosines(values.reshape(-1), 2 * np.pi / self.turn, self.flat, parts)
        return parts.reshape(2, *values.shape)

    def mean_and_std(self, sines: Array, cosines: Array) -> Array:
        """Given the means of both. Where the vectors cancel, they are NaN and infinite."""
        found = np.empty((2, sines.size))
        _mean_and_std(sines.reshape(-1), cosines.reshape(-1), self.turn, found)
        return found.reshape(2, *sines.shape)


# These are kernels since NumPy's own functions may round by a value's place in its array.
@kernel
def _sines_and_cosines(values: Array, radians: float, flat: float, parts: Array) -> None:
    """A marker of flat ground has no direction, and gives NaN."""
    for i in range(values.size):
        angle = np.nan if values[i] == flat else np.float64(values[i]) * radians
        parts[0, i], parts[1, i] = np.sin(angle), np.cos(angle)


@kernel
def _mean_and_std(sines: Array, cosines: Array, turn: float, found: Array) -> None:
    """From the direction of each mean vector, and from its length."""
    per_radian = turn / (2 * np.pi)
    for i in range(sines.size):
        length = np.hypot(sines[i], cosines[i])
        mean = np.arctan2(sines[i], cosines[i]) * per_radian % turn
        found[0, i] = 0.0 if mean > turn * _NEARLY_A_TURN else mean
        found[1, i] = 0.0 if length > 1 - 1e-15 else np.sqrt(-2 * np.log(length)) * per_radian
        if length < _CANCELLED:
            found[0, i], found[1, i] = np.nan, np.inf
