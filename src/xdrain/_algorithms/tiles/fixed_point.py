"""Sums of floats that do not depend on the order of adding, and so not on the tiling.

A float is cut into *digits*: whole numbers of fixed powers of two, each in an int64 with room to
spare. Digits add as plain integers, with no carry and no rounding, and only the finished sum is
rounded.

| Function | Its digits | For |
|---|---|---|
| `FixedPoint` | As few as the values' `Span` needs | A sum for each cell, along paths |
| `sums_by_place` | Of 32 bits, at the same places for all floats (Kulisch) | A few sums, by label |
| `quantum` | One, so each value is rounded first | Lengths and areas, whose range is narrow |
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input, Reduction
from xdrain._algorithms.tiles.jit import kernel

#: A digit's sum must leave room in an int64 for its sign, and for a carry into it.
_WORD_BITS = 62
#: Of a `FixedPoint`: bits that lie further below the greatest value are dropped. That is 1e-45.
_MOST_BITS = 150
#: Values below 2 ** this are treated as if they reached it, so that every power of two is finite.
_LEAST_TOP = -870
#: Of `sums_by_place`: a sum is a whole number of 2 ** -this, which is the least float.
UNIT_BITS = 1074
#: A float's 53 bits reach three of those digits, and a tile's sum carries into one more.
_REACH = 4
_LOW_32 = (1 << 32) - 1
_FRACTION = (1 << 52) - 1
#: The bits of a float64 that is infinite. Those of NaN are greater.
_INFINITY = 2047 << 52


class Span(NamedTuple):
    """How far the bits of some values reach. Without any but 0, the two least are infinite."""

    #: The least magnitude above 0, and the greatest.
    least: float
    greatest: float
    #: The value of the lowest bit that is set in any.
    least_bit: float
    has_missing: bool

    @classmethod
    def of(cls, values: Array) -> "Span":
        least, greatest, least_bit, top = _span(values.reshape(-1))
        sizes = np.array([least, greatest, least_bit]).view(np.float64).tolist()
        return cls(sizes[0], sizes[1], sizes[2], has_missing=top > _INFINITY)


@dataclass(frozen=True)
class FindSpan(Reduction[Span]):
    """The `Span` of a whole slice."""

    label = "span"
    inputs = (Input("values"),)

    def summarise(self, box: Box, values: Array) -> Span:
        return Span.of(values)

    def merge(self, box: Box, summaries: Sequence[Span]) -> Span:
        least, greatest, least_bit, has_missing = zip(*summaries, strict=True)
        return Span(min(least), max(greatest), min(least_bit), any(has_missing))


class FixedPoint(NamedTuple):
    """The digits of one slice's values. Every tile must cut them at the same places.

    In an array, a value's digits lie along the last axis, from the lowest up.
    """

    #: What each digit counts. One is ``2 ** bits`` times the one before.
    units: tuple[float, ...]
    bits: int
    #: Whether one more place, after the digits, counts missing values. They then make a sum NaN.
    counts_missing: bool

    @classmethod
    def of(cls, span: Span, terms: int, skipna: bool = False) -> "FixedPoint":
        """Choose digits whose sums over so many ``terms`` cannot overflow."""
        bits = digit_bits(terms)
        top = max(math.frexp(span.greatest)[1], _LEAST_TOP)
        lowest = math.frexp(min(span.least_bit, span.greatest))[1] - 1
        units = tuple(2.0**place for place in range(max(lowest, top - _MOST_BITS), top, bits))
        return cls(units or (1.0,), bits, span.has_missing and not skipna)

    def digits(self, values: Array) -> Array:
        """Return the values' digits. Those of NaN are 0."""
        digits = np.empty((values.size, len(self.units) + self.counts_missing), np.int64)
        _cut(values.reshape(-1), self.units, digits)
        return digits.reshape(*values.shape, -1)

    def floats(self, digits: Array) -> Array:
        """Round sums of digits."""
        sums = np.empty(digits.shape[:-1])
        _round(digits.reshape(-1, digits.shape[-1]), self.units, self.bits, sums.reshape(-1))
        if self.counts_missing:
            sums[digits[..., -1] > 0] = np.nan
        return sums


def digit_bits(terms: int) -> int:
    return _WORD_BITS - terms.bit_length()


def quantum(largest: float, count: int) -> float:
    """Return the least power of two in which ``count`` such values sum within an int64."""
    return 2.0 ** (math.frexp(largest * count)[1] - _WORD_BITS)


def sums_by_place(name: str, places: Array, count: int, *terms: Array) -> dict[str, Array]:
    """Return the digits of the sums, for each of ``count`` places, of all terms but NaN.

    They are columns, named as in "sum:33", and only those that the terms reach. Columns of one name
    add up as plain integers. A `FixedPoint` would need a pass for the span first, and its digits
    for every cell took 1.2 to 1.6 times as long to add.
    """
    flat = [term.reshape(-1) for term in terms]
    lows, highs = zip(*map(_exponents, flat), strict=True)
    if min(lows) > max(highs):  # There is nothing but 0.
        return {}
    first = min(lows) >> 5
    digits = np.zeros((count, (max(highs) >> 5) - first + _REACH), np.int64)
    for term in flat:
        _add(places, term, first, digits)
        _carry(digits)
    return {f"{name}:{first + i}": digit for i, digit in enumerate(digits.T) if digit.any()}


def whole_numbers(name: str, columns: Mapping[str, Array], count: int) -> tuple[Array, int]:
    """Return the sums as Python's integers, and the power of two that they are multiples of."""
    prefix = f"{name}:"
    digits = {int(key[len(prefix) :]): columns[key] for key in columns if key.startswith(prefix)}
    first, sums = min(digits, default=0), np.zeros(count, object)
    for number, digit in digits.items():
        sums += digit.astype(object) << 32 * (number - first)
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
def _span(values: Array) -> tuple[int, int, int, int]:
    """Return the bits of the three sizes of a `Span`, and those of the greatest value or NaN.

    Magnitudes sort as their bits do, and integers' extremes vectorise where floats' do not.
    """
    least, greatest, least_bit, top = _INFINITY, 0, _INFINITY, 0
    for i in range(values.size):
        size = abs(np.float64(values[i]))
        bits = int(np.float64(size).view(np.int64))
        # Clearing a float's lowest bit lowers it by that bit's value. A power of two has only one.
        rest = np.int64(bits & (bits - 1) if bits & _FRACTION else 0).view(np.float64)
        bit = int(np.float64(size - rest).view(np.int64))
        counts = (bits > 0) & (bits < _INFINITY)
        least = min(least, bits if counts else _INFINITY)
        least_bit = min(least_bit, bit if counts else _INFINITY)
        greatest, top = max(greatest, bits if counts else 0), max(top, bits)
    return least, greatest, least_bit, top


@kernel
def _cut(values: Array, units: tuple[float, ...], digits: Array) -> None:
    """Take the digits off from the highest down. Each step is exact, and keeps the value's sign.

    The compiler knows a tuple's length, and so unrolls the inner loop.
    """
    counts_missing = digits.shape[1] > len(units)
    for i in range(values.size):
        value = np.float64(values[i])
        rest = value if value == value else 0.0
        for place in range(len(units) - 1, -1, -1):
            digit = np.trunc(rest * (1 / units[place]))
            digits[i, place], rest = np.int64(digit), rest - digit * units[place]
        if counts_missing:
            digits[i, len(units)] = value != value


@kernel
def _round(digits: Array, units: tuple[float, ...], bits: int, sums: Array) -> None:
    """Carry first, so that all digits have the sum's sign. Then adding them cancels nothing."""
    last, mask = len(units) - 1, (1 << bits) - 1
    for i in range(sums.size):
        carry = 0
        for place in range(last):
            carry = (digits[i, place] + carry) >> bits
        is_negative = digits[i, last] + carry < 0
        size, carry = 0.0, 0
        for place in range(last):
            digit = (-digits[i, place] if is_negative else digits[i, place]) + carry
            size, carry = size + (digit & mask) * units[place], digit >> bits
        size += ((-digits[i, last] if is_negative else digits[i, last]) + carry) * units[last]
        sums[i] = -size if is_negative else size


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
def _add(places: Array, values: Array, first: int, digits: Array) -> None:
    """Add each value to its place's row, whose first digit has the number ``first``."""
    flat, width = digits.reshape(-1), digits.shape[1]
    for i in range(values.size):
        if abs(values[i]) > 0:
            bits = int(np.float64(values[i]).view(np.int64))
            exponent = bits >> 52 & 2047
            whole = bits & _FRACTION | (1 << 52 if exponent else 0)
            whole = -whole if bits < 0 else whole
            place = max(exponent - 1, 0)
            at, shift = np.uint64(places[i] * width + (place >> 5) - first), place & 31
            # Shifts to the right round down, so only the highest piece has the sign.
            upper = whole >> (32 - shift)
            flat[at] += whole << shift & _LOW_32
            flat[at + np.uint64(1)] += upper & _LOW_32
            flat[at + np.uint64(2)] += upper >> 32


@kernel
def _carry(digits: Array) -> None:
    """Bring all digits but the highest below 2 ** 32, so that those of many tiles can be added."""
    for row in digits:
        for i in range(row.size - 1):
            row[i + 1] += row[i] >> 32
            row[i] &= _LOW_32
