"""x"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input, Reduction
from xdrain._algorithms.tiles.jit import kernel

#: A sum is a whole number of 2 ** -this.
UNIT_BITS = 1074
#: A float's 53 bits reach three limbs, and a tile's sum carries into one more.
_REACH = 4
_LOW_32 = (1 << 32) - 1
_FRACTION = (1 << 52) - 1


def quantum(largest: float, count: int) -> float:
    """Return the least power of two in which ``count`` such values sum within an int64."""
    return 2.0 ** (math.frexp(largest * count)[1] - 62)


class Span(NamedTuple):
    """The least magnitude above 0 and the greatest, of some weights, and whether any is missing."""

    least: float
    greatest: float
    has_missing: bool = False


@dataclass(frozen=True)
class SpanOfWeights(Reduction[Span]):
    label = "span"
    inputs = (Input("weights"),)

    def summarise(self, box: Box, weights: Array) -> Span:
        return Span(*_span(weights.reshape(-1)))

    def merge(self, box: Box, summaries: Sequence[Span]) -> Span:
        least, greatest, has_missing = zip(*summaries, strict=True)
        return Span(min(least), max(greatest), any(has_missing))


def limbs_of(name: str, places: Array, count: int, *terms: Array) -> dict[str, Array]:
    """Return the columns of the sums, for each of ``count`` places, of all terms but NaN."""
    flat = [term.reshape(-1) for term in terms]
    lows, highs = zip(*map(_exponents, flat), strict=True)
    if min(lows) > max(highs):  # There is nothing but 0.
        return {}
    first = min(lows) >> 5
    limbs = np.zeros((count, (max(highs) >> 5) - first + _REACH), np.int64)
    for term in flat:
        _add(places, term, first, limbs)
        _carry(limbs)
    return {f"{name}:{first + i}": limb for i, limb in enumerate(limbs.T) if limb.any()}


def whole_numbers(name: str, columns: Mapping[str, Array], count: int) -> tuple[Array, int]:
    """Return the sums as Python's integers, and the power of two that they are multiples of."""
    prefix = f"{name}:"
    limbs = {int(key[len(prefix) :]): columns[key] for key in columns if key.startswith(prefix)}
    first, sums = min(limbs, default=0), np.zeros(count, object)
    for number, limb in limbs.items():
        sums += limb.astype(object) << 32 * (number - first)
    return sums, 32 * first - UNIT_BITS


def product(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a rounded product and what it lacks, which add up to the exact one (Dekker 1971)."""
    (a_high, a_low), (b_high, b_low), rounded = _halves(a), _halves(b), a * b
    return rounded, ((a_high * b_high - rounded) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(values: Array) -> tuple[Array, Array]:
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


@kernel
def _span(weights: Array) -> tuple[float, float, bool]:
    least, greatest, has_missing = np.inf, 0.0, False
    for i in range(weights.size):
        size = abs(np.float64(weights[i]))
        least = size if (size > 0) & (size < least) else least
        greatest = size if size > greatest else greatest
        has_missing |= size != size
    return least, greatest, has_missing


@kernel
def _exponents(values: Array) -> tuple[int, int]:
    """Return the least and the greatest place of the last bit of a value that is not 0 or NaN."""
    low, high = 4096, -1
    for i in range(values.size):
        place = max(int(np.float64(values[i]).view(np.int64) >> 52 & 2047) - 1, 0)
        counts = abs(values[i]) > 0
        low, high = min(low, place if counts else 4096), max(high, place if counts else -1)
    return low, high


@kernel
def _add(places: Array, values: Array, first: int, limbs: Array) -> None:
    flat, width = limbs.reshape(-1), limbs.shape[1]
    for i in range(values.size):
        if abs(values[i]) > 0:
            bits = int(np.float64(values[i]).view(np.int64))
            exponent = bits >> 52 & 2047
            digits = bits & _FRACTION | (1 << 52 if exponent else 0)
            digits = -digits if bits < 0 else digits
            place = max(exponent - 1, 0)
            at, shift = np.uint64(places[i] * width + (place >> 5) - first), place & 31
            # Shifts to the right round down, so only the highest piece has the sign.
            upper = digits >> (32 - shift)
            flat[at] += digits << shift & _LOW_32
            flat[at + np.uint64(1)] += upper & _LOW_32
            flat[at + np.uint64(2)] += upper >> 32


@kernel
def _carry(limbs: Array) -> None:
    """Bring all limbs but the highest below 2 ** 32, so that those of many tiles can be added."""
    for row in limbs:
        for i in range(row.size - 1):
            row[i + 1] += row[i] >> 32
            row[i] &= _LOW_32
