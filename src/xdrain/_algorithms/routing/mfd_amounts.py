"""Amounts that add exactly, and the one rule by which a node splits its amount.

An amount is two int64 words: whole units, and a fraction of 59 bits that is never negative. An
array of amounts has the axes (lane, node, word). Most weights need one *lane*. Those that are too
small for its unit travel in the next, and missing ones leave flags in a last lane.

A split rounds at every node, so even a count needs some 100 bits. Two words that carry hold those.
A `FixedPoint` would take three digits, with which the loop of `pass_on` was 1.3 times as slow.
"""

import math
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.fixed_point import Span
from xdrain._algorithms.tiles.jit import kernel

#: The fraction leaves room in its word for the eight parts of a split.
_FRACTION_BITS = 59
_ONE = 1 << _FRACTION_BITS
#: Whole units leave room for a sign and for rounding.
_WHOLE_BITS = 62
#: A weight with fewer bits than this above its lane's last goes to the next lane.
_PRECISION = 50
_MOST_UNITS = 3
#: The lanes of each unit, and that of the flags of missing weights.
MOST_LANES = _MOST_UNITS + 1
#: Sources are queued in bands of this many nodes, which keeps the work in the CPU's cache.
_BAND = 1 << 14
#: So many nodes before a band are still in the cache.
_RECENT = 16 * _BAND
#: Nodes leave the queue in batches of this many.
_BATCH = 32


class Lanes(NamedTuple):
    """What the lanes of a slice's amounts stand for. All its tiles have the same."""

    #: For each lane of weights: the whole units in a weight of 1, and the magnitudes that it takes.
    scales: tuple[tuple[float, float, float], ...]
    has_flags: bool

    @classmethod
    def of(cls, span: Span, cells: int, skipna: bool) -> "Lanes":
        """Choose powers of two at which the sum of so many weights cannot overflow."""
        room = _WHOLE_BITS - cells.bit_length()
        power, above = room - math.frexp(span.greatest)[1], math.inf
        scales: list[tuple[float, float, float]] = []
        while above:
            scale = 2.0 ** min(power, 1000)  # The limit keeps the power finite.
            least = 2.0 ** (_PRECISION - _FRACTION_BITS) / scale
            if least <= span.least or len(scales) + 1 == _MOST_UNITS:
                least = 0.0
            scales.append((scale, least, above))
            power, above = power + room + _FRACTION_BITS - _PRECISION, least
        return cls(tuple(scales), span.has_missing and not skipna)

    def amounts(self, weights: Array, shape: tuple[int, int]) -> Array:
        """Return those of a tile and of an empty ring around it. One weight may serve its row."""
        count = len(self.scales) + self.has_flags
        amounts = np.zeros((count, shape[0] + 2, shape[1] + 2, 2), np.int64)
        for lane, scale in zip(amounts, self.scales, strict=False):
            _widen(weights, *scale, lane)
        if self.has_flags:
            amounts[-1, 1:-1, 1:-1, 0] = np.isnan(weights)
        return amounts.reshape(count, -1, 2)

    def sums(self, amounts: Array, ring: int) -> Array:
        """Round amounts that are laid out in rows and columns, all but a ring that is so wide."""
        height, width = (length - 2 * ring for length in amounts.shape[1:3])
        sums = np.zeros((height, width))
        for lane, (scale, _, _) in zip(amounts, self.scales, strict=False):
            _narrow(lane, ring, 1 / scale, sums)
        if self.has_flags:
            sums[amounts[-1, ring : ring + height, ring : ring + width, 0] > 0] = np.nan
        return sums


@kernel
def _as_words(units: float) -> tuple[np.int64, np.int64]:
    """Truncate towards 0. The fraction has the sign of ``units`` until it is `_carried`."""
    whole = np.int64(units)
    return whole, np.int64((units - np.float64(whole)) * _ONE)


@kernel
def _carried(whole: np.int64, fraction: np.int64) -> tuple[np.int64, np.int64]:
    """Return the same amount, with a fraction from 0 up to a whole unit."""
    return whole + (fraction >> _FRACTION_BITS), fraction & (_ONE - 1)


@kernel
def _as_float(whole: np.int64, fraction: np.int64) -> float:
    """Give both words one sign first, or a small negative amount would be lost in rounding."""
    borrow = np.int64(whole < 0)
    return np.float64(whole + borrow) + np.float64(fraction - borrow * _ONE) * (1 / _ONE)


@kernel
def _widen(weights: Array, scale: float, least: float, above: float, lane: Array) -> None:
    """Turn the weights that belong to this lane into amounts. Any other, NaN too, is 0 here."""
    for row in range(weights.shape[0]):
        given, words = weights[row], lane[row + 1, 1:-1]
        for col in range(words.shape[0]):
            weight = np.float64(given[min(col, given.size - 1)])
            units = weight * scale if (abs(weight) >= least) & (abs(weight) < above) else 0.0
            words[col, 0], words[col, 1] = _carried(*_as_words(units))


@kernel
def _narrow(lane: Array, ring: int, unit: float, sums: Array) -> None:
    """Add one lane's amounts to the sums, as floats."""
    for row in range(sums.shape[0]):
        words, out = lane[row + ring, ring:], sums[row]
        for col in range(out.size):
            out[col] += _as_float(words[col, 0], words[col, 1]) * unit


@kernel
def _add(lane: Array, node: np.uint32, whole: np.int64, fraction: np.int64) -> None:
    """Add to a node's amount, which is carried afterwards as it was before."""
    lane[node, 0], lane[node, 1] = _carried(lane[node, 0] + whole, lane[node, 1] + fraction)


@kernel
def add_at(amounts: Array, nodes: Array, added: Array) -> None:
    """Add the amounts ``added`` to those of ``nodes``, which may repeat."""
    for number in range(amounts.shape[0]):
        lane, more = amounts[number], added[number]
        for i in range(nodes.size):
            _add(lane, nodes[i], more[i, 0], more[i, 1])


@kernel
def pass_on(
    first: Array,
    below: Array,
    shares: Array,
    waiting: Array,
    order: Array,
    lane: Array,
    flags: bool,
) -> int:
    """Split each node's amount once all its donors have (Kahn 1962). Count the nodes in ``order``.

    A node's first edge has its largest share. The others get their truncated parts, and that one
    the rest, so no bit is lost. ``flags`` are not split: every receiver gets one. An empty lane
    only sorts.

    ``waiting`` is twice the donors still to come, and 1 once the node is queued. To keep the work
    in the CPU's cache, the bands are taken forwards, each with a few before it. Then they are taken
    backwards, each with all after it, which leaves no node that is ready.
    """
    one = np.uint64(1)  # Unsigned indices spare numba its test for negative ones.
    head = tail = np.uint64(0)
    mains, totals = np.empty(_BATCH, below.dtype), np.empty(_BATCH)
    starts = np.arange(0, waiting.size, _BAND)
    for turn, start in enumerate(np.concatenate((starts, starts[::-1]))):
        if tail == np.uint64(waiting.size):
            break
        band = waiting[start : start + _BAND]
        for i in range(band.size):
            order[tail], ready = start + i, band[i] == 0
            tail += np.uint64(ready)
            band[i] += ready
        if turn < starts.size:
            reach = np.uint64(max(start - _RECENT, 0)), np.uint64(min(start, _RECENT) + _BAND)
        else:
            reach = np.uint64(start), np.uint64(waiting.size)
        while head < tail:
            batch = order[head : min(tail, head + np.uint64(_BATCH))]
            head += np.uint64(batch.size)
            if flags or not lane.size:
                for node in batch:
                    for to in below[first[node] : first[node + one]]:
                        if flags:
                            lane[to, 0] += lane[node, 0] > 0
                        tail = _arrive(waiting, order, tail, to, reach)
                continue
            for i, node in enumerate(batch):  # In a loop of their own, these cache misses overlap.
                if first[node] < first[node + one]:
                    mains[i], totals[i] = below[first[node]], shares[first[node]]
            for i, node in enumerate(batch):
                second, end = first[node] + one, np.uint64(first[node + one])
                if second > end:
                    continue
                total, edge = totals[i], second
                while edge < end:  # Stored shares add up to 1 only as nearly as float32 can.
                    total += shares[edge]
                    edge += one
                whole, fraction = lane[node, 0], lane[node, 1]
                each, edge = _as_float(whole, fraction) / total, second
                while edge < end:
                    to, part = below[edge], _as_words(each * shares[edge])
                    whole, fraction = whole - part[0], fraction - part[1]
                    _add(lane, to, part[0], part[1])
                    tail = _arrive(waiting, order, tail, to, reach)
                    edge += one
                _add(lane, mains[i], whole, fraction)
                tail = _arrive(waiting, order, tail, mains[i], reach)
    return int(np.int64(tail))


@kernel
def _arrive(
    waiting: Array, order: Array, tail: np.uint64, node: np.uint32, reach: tuple[np.uint64, ...]
) -> np.uint64:
    """Count off a donor, and queue the node if it is ready and in reach. Return the new tail.

    ``reach`` is a first node and a count. No branch depends on the terrain: the node is written
    either way, and the tail may move on.
    """
    left = waiting[node] - 2
    queued = (left == 0) & (node - reach[0] < reach[1])  # A node before the start wraps around.
    waiting[node], order[tail] = left + queued, node
    return tail + np.uint64(queued)
