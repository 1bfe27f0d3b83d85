"""Tell the band below 0 that cubic or Lanczos resampling leaves along a shore from low land.

Take a *wide body*: cells at or below 0, 8-connected through such cells or nodata. Its *band* is its
cells below 0, and its *shore* is the sides that those share with higher cells. Behind a band of
ringing the land soon rises, so the band is narrow for the length of its shore. Behind a contour at
0 it falls on. No height enters that test, so it holds for cliffs as for beaches.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.bodies import (
    NONE,
    BodyCells,
    BodyValues,
    JoinedBodies,
    OpenBodies,
    Runs,
    runs_in,
)
from xdrain._algorithms.tiles.box import Array, Box, positions
from xdrain._algorithms.tiles.jit import kernel

#: A band of ringing has fewer cells than this for each side of its shore.
_WIDTH = 10
#: A smaller band may be a few pits, unless nine tenths of it lie above `_DEEP`.
_LARGE, _DEEP = 500, -1
#: Rounding to whole numbers leaves scraps of a band, parted from the land by 0s. They have no shore
#: to go by, but the 0s outnumber them so many times.
_SCARCITY = 20
#: The columns of a body's tally: its 0s, its band, the deep cells of that, and its shore.
_ZEROS, _BAND, _DEEP_BAND, _SHORE = _COLUMNS = range(4)


class Bands(NamedTuple):
    """A box's open wide bodies."""

    box: Box
    rim: BodyCells
    tallies: Array
    #: Sorted ids of the rim's cells below 0.
    band: Array

    @classmethod
    def without_any(cls, box: Box, rim: BodyCells, zeros: Array) -> "Bands":
        """Return those of a box with no cell below 0, given how many 0s each open body has."""
        tallies = np.zeros((zeros.size, len(_COLUMNS)), np.int64)
        tallies[:, _ZEROS] = zeros
        return cls(box, rim, tallies, NONE)


def bands_in(
    box: Box, z: Array, below: Array, zero_runs: tuple[Array, Array]
) -> tuple[Bands, Runs, BodyValues]:
    """Return a tile's summary, its wide bodies, and whether each rings. Nodata is -inf in ``z``."""
    wet, rim = z <= 0, adjacency.rim(box)
    runs = Runs.of(wet)
    tallies = np.zeros((runs.body_count, len(_COLUMNS)), np.int64)
    starts, stops = zero_runs
    np.add.at(tallies[:, _ZEROS], runs.at(starts), stops - starts)
    if np.array_equal(below, wet):  # As is usual in floats, away from a sea and from nodata.
        _tally_band(z, runs.starts, runs.stops, runs.bodies, tallies)
    else:
        starts, stops = runs_in(below)
        _tally_band(z, starts, stops, runs.at(starts), tallies)
    band = rim[below.flat[box.local(rim)]]
    bands, verdicts = _settled(Bands(box, runs.members(box, rim), tallies, band))
    return bands, runs, verdicts


def merged_bands(box: Box, parts: Sequence[Bands]) -> tuple[Bands, tuple[BodyValues, list[Array]]]:
    bodies = JoinedBodies.of(box, [part.rim for part in parts])
    tallies, wet = bodies.combined(np.add, 0, [part.tallies for part in parts]), bodies.cells
    for part in parts:  # Add the shore that lies on the seams between them.
        beside = adjacency.step(box, part.band[:, None], *np.array([[0, 0, 1, -1], [1, -1, 0, 0]]))
        is_shore = box.holds(beside) & ~part.box.holds(beside) & (positions(wet.ids, beside) < 0)
        own = wet.bodies[positions(wet.ids, part.band)]
        np.add.at(tallies[:, _SHORE], own, is_shore.sum(axis=1))
    band = np.sort(np.concatenate([part.band for part in parts]))
    bands, verdicts = _settled(Bands(box, wet, tallies, band))
    return bands, (verdicts, bodies.numbers)


def _settled(bands: Bands) -> tuple[Bands, BodyValues]:
    """Judge the bodies of a box, and keep only its open ones."""
    box, (zeros, band, deep, shore) = bands.box, bands.tallies.T
    is_narrow = (band < zeros) & (band < _WIDTH * shore)
    is_scarce = _SCARCITY * band < zeros
    rings = np.where(band >= _LARGE, is_narrow | is_scarce, is_narrow & (10 * deep < band))
    openings = OpenBodies.of(box, len(rings), bands.rim)
    on_rim = bands.band[adjacency.near_seams(box, bands.band)]
    onward = Bands(box, openings.rim, bands.tallies[openings.bodies], on_rim)
    return onward, BodyValues(rings, openings.bodies)


@kernel
def _tally_band(z: Array, starts: Array, stops: Array, bodies: Array, tallies: Array) -> None:
    """Add each run of cells below 0 to its body's tally."""
    height, width = z.shape
    for run in range(starts.size):
        row, first = divmod(starts[run], width)
        stop = first + stops[run] - starts[run]
        cells, deep, shore = z[row, first:stop], 0, 0
        for col in range(cells.size):
            deep += cells[col] <= _DEEP
        for near in (row - 1, row + 1):
            if 0 <= near < height:
                beside = z[near, first:stop]
                for col in range(beside.size):
                    shore += beside[col] > 0
        for col in (first - 1, stop):
            if 0 <= col < width:
                shore += z[row, col] > 0
        tallies[bodies[run], _BAND] += cells.size
        tallies[bodies[run], _DEEP_BAND] += deep
        tallies[bodies[run], _SHORE] += shore
