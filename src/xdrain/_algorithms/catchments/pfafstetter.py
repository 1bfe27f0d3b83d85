"""Pfafstetter's codes, after Verdin and Verdin (1999), "A topological system for delineation and
codification of the Earth's river basins", Journal of Hydrology 218.

A *unit* is a stretch of one stem, with all that drains to it and to no unit above. The area grows
down a stem, so a cell's stem and area say which unit it lies on. Each level reads the raster once,
for every unit's four largest tributaries, and cuts the table of units at them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import CODES, EASTWARD, NODATA, SOUTHWARD, leads_to
from xdrain._algorithms.tiles.contract import Growth, Input, Reduction
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import Gather

_TRIBUTARIES = 4
#: The size of `Units.sieve`, over the number of units.
_SIEVE = 16
#: Where every cell is a basin or a tributary of its own, there is a unit for each.
_UNITS_GROWTH = Growth(
    cell_bytes=32,
    cause="the basins have too many Pfafstetter units",
    way_out="Ask for fewer levels, fill the DEM first, or code one basin at a time",
)


class Units(NamedTuple):
    """Sorted by their stems' labels, and then from upstream down."""

    stems: Array
    #: The least upstream area of each one's cells on the stem.
    starts: Array
    #: With a 1 for each level that is still to come.
    codes: Array
    #: True at each stem's label, modulo its size. That spares most cells a search.
    sieve: Array

    @classmethod
    def of(cls, stems: Array, starts: Array, codes: Array) -> "Units":
        """Of several that start at one place, only the first has any cell."""
        order = np.lexsort((starts, stems))
        stems, starts, codes = stems[order], starts[order], codes[order]
        distinct = (np.diff(stems, prepend=0) != 0) | (np.diff(starts, prepend=-1) != 0)
        sieve = np.zeros(_SIEVE * stems.size + 1, bool)
        sieve[stems % sieve.size] = True
        return cls(stems[distinct], starts[distinct], codes[distinct], sieve)

    def at(self, stems: Array, areas: Array) -> Array:
        """Return the unit that each of some cells lies on, or -1."""
        return _find(self.stems, self.starts, self.sieve, stems.reshape(-1), areas.reshape(-1))


@dataclass(frozen=True)
class Mouths(Gather[Array]):
    """The labels of the stems that join no other."""

    inputs = (CODES,)
    halo = 1
    growth = _UNITS_GROWTH

    def summarise(self, box: Box, codes: Array) -> list[Array]:
        own = inner(codes)
        return [box.ids(np.flatnonzero((own != NODATA) & ~leads_to(own, codes != NODATA))) + 1]


def whole_basins(levels: int, mouths: Sequence[Array]) -> Units:
    stems = np.concatenate(mouths)
    return Units.of(stems, np.zeros(stems.size), np.full(stems.size, int("1" * levels)))


class Tributaries(NamedTuple):
    """Stems that flow into units, with their areas at their last cells."""

    #: Those that they join.
    units: Array
    stems: Array
    areas: Array
    #: The upstream areas of the cells that they flow into.
    junctions: Array

    def take(self, chosen: Array) -> "Tributaries":
        return Tributaries(*(column[chosen] for column in self))

    def ranks(self) -> Array:
        """Number each unit's tributaries from 0, if they are sorted by unit."""
        return np.arange(self.units.size) - np.searchsorted(self.units, self.units)


@dataclass(frozen=True)
class LargestTributaries(Reduction[Tributaries]):
    """Each unit's four largest. They are among some block's four, so a merge keeps no more."""

    inputs = CODES, Input("stems", beyond=0), Input("areas", beyond=np.nan), Input("units")
    halo = 1
    growth = _UNITS_GROWTH

    def summarise(
        self, box: Box, codes: Array, stems: Array, areas: Array, units: Units
    ) -> Tributaries:
        offsets = SOUTHWARD * codes.shape[1] + EASTWARD
        last, below = _junctions(codes, stems, offsets, units.sieve)
        junctions = areas.flat[below]
        joined = units.at(stems.flat[below], junctions)
        found = Tributaries(joined, stems.flat[last], areas.flat[last], junctions)
        found = found.take(joined >= 0)
        is_free = units.at(found.stems, found.areas) < 0  # Or an earlier level has taken it.
        return self.merge(box, [found.take(is_free)])

    def merge(self, box: Box, summaries: Sequence[Tributaries]) -> Tributaries:
        found = Tributaries(*map(np.concatenate, zip(*summaries, strict=True)))
        found = found.take(np.lexsort((found.stems, -found.areas, found.units)))
        return found.take(found.ranks() < _TRIBUTARIES)


def divided(place: int, units: Units, found: Tributaries) -> Units:
    """Give the digit of this ``place`` value: even to the tributaries, odd to the stem between."""
    found = found.take(np.lexsort((found.stems, -found.areas, -found.junctions, found.units)))
    below = units.codes[found.units] + 2 * found.ranks() * place
    headwaters = units.codes + 2 * np.bincount(found.units, minlength=units.codes.size) * place
    # The stretch that a tributary flows into starts at their junction, and so takes it from any
    # later stretch.
    return Units.of(
        np.concatenate([found.stems, units.stems[found.units], units.stems]),
        np.concatenate([np.zeros(found.stems.size), found.junctions, units.starts]),
        np.concatenate([below + place, below, headwaters]),
    )


def codes_on_stems(box: Box, stems: Array, areas: Array, units: Units) -> Array:
    return np.append(units.codes, 0)[units.at(stems, areas)].reshape(box.shape)


@kernel
def _junctions(codes: Array, stems: Array, offsets: Array, sieve: Array) -> tuple[Array, Array]:
    """Return the flat indices of stems' last cells and of their next, if that passes the sieve."""
    height, width = codes.shape
    ways, labels = codes.reshape(-1), stems.reshape(-1)
    last, count = np.empty(codes.size, np.uint32), 0
    for row in range(1, height - 1):
        for cell in range(row * width + 1, (row + 1) * width - 1):
            theirs = labels[cell + offsets[ways[cell]]]
            last[count] = cell
            count += (theirs != labels[cell]) & sieve[np.uint64(theirs) % np.uint64(sieve.size)]
    cells = last[:count].astype(np.int64)
    return cells, cells + offsets[ways[cells]]


@kernel
def _find(stems: Array, starts: Array, sieve: Array, wanted: Array, areas: Array) -> Array:
    """Find, by bisection, the last unit of each cell's stem that starts at no greater area."""
    found = np.full(wanted.size, -1, np.int64)
    for i in range(wanted.size):
        if not sieve[np.uint64(wanted[i]) % np.uint64(sieve.size)]:
            continue
        low, high = 0, stems.size
        while low < high:
            middle = (low + high) // 2
            if stems[middle] < wanted[i] or (
                stems[middle] == wanted[i] and starts[middle] <= areas[i]
            ):
                low = middle + 1
            else:
                high = middle
        if low and stems[low - 1] == wanted[i]:
            found[i] = low - 1
    return found
