"""Find a sea that is stored as 0, by itself.

Take a body of cells at exactly 0, 8-connected through such cells or nodata. It is sea if it reaches
the grid's edge, holds a square of 0s, and has little lower ground beside it. The last tells a sea
from a contour at 0 on a slope that falls on.

The tiles need no halo, so that this sweep can ride in the tree of another. What the rule asks of
cells across a seam is settled in the block that holds both sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.bodies import (
    NONE,
    BodySweep,
    Joined,
    Members,
    Openings,
    Runs,
    Verdicts,
    runs_in,
)
from xdrain._algorithms.tiles.box import Array, Box, positions
from xdrain._algorithms.tiles.contract import Input
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.jit import kernel

#: The side of the square, and the shifts that widen one cell to it.
_SQUARE, _DOUBLINGS = 8, (1, 2, 4)
#: The columns of a body's tally: its 0s; the heights that touch them, and the lower of those; and
#: two that are above 0 if it reaches the edge, and if it holds a square.
_ZEROS, _TOUCHING, _LOWER, _EDGE, _SQUARES = range(5)


class _Contacts(NamedTuple):
    """Pairs of a height and a body whose 0s it touches."""

    ids: Array
    bodies: Array
    lower: Array


class _Coast(NamedTuple):
    """A box's open bodies, with all that may still change their tallies."""

    box: Box
    rim: Members
    tallies: Array
    #: Sorted ids of the rim's cells at 0, and of those below it.
    zeros: Array
    lower: Array
    #: Not yet in the tallies, since a height counts once for bodies that turn out to be one.
    contacts: _Contacts
    #: Of the bodies that have no square yet, the 0s that a square across a seam could use.
    margin: Members


class _Waters(NamedTuple):
    runs: Runs
    is_sea: Verdicts


class Sea(NamedTuple):
    """A tile's sea, which includes the nodata that it is connected through."""

    runs: Runs
    #: Whether the tile has any 0 or nodata at all.
    any_water: bool


@dataclass(frozen=True)
class LevelSea(BodySweep[_Coast, _Waters]):
    """Its tiles end as a `Sea`, and not as a raster: `WithSea` runs it."""

    inputs = (Input("stored"),)
    dtype = bool
    #: Which must not be packed.
    storage: Storage

    def summarise(self, box: Box, stored: Array) -> tuple[_Coast, _Waters]:
        limits = stored.min(), stored.max()
        missing = self.storage.missing(stored, limits)
        zero = None if limits[0] > 0 or limits[1] < 0 else stored == 0
        if zero is not None and missing is not None:
            zero &= ~missing  # 0 may be the marker.
        water = zero if missing is None else missing if zero is None else zero | missing
        runs, rim = Runs.of(water), adjacency.rim(box)

        tallies = np.zeros((runs.body_count, 5), np.int64)
        tallies[runs.members(box, adjacency.edge(box)).bodies, _EDGE] = 1
        on_rim = runs.members(box, rim)
        dry_rim = rim[positions(on_rim.ids, rim) < 0]
        lower = dry_rim[stored.flat[box.local(dry_rim)] < 0]
        zeros, contacts, margin = (
            NONE,
            _Contacts(NONE, NONE, np.empty(0, bool)),
            Members(NONE, NONE),
        )
        if zero is not None and water is not None:
            starts, stops = runs_in(zero)
            bodies = runs.at(starts)
            np.add.at(tallies[:, _ZEROS], bodies, stops - starts)
            tallies[runs.at(_square_corners(zero)), _SQUARES] = 1
            cells, touched = _heights_beside(water, starts, stops, bodies)
            contacts = _Contacts(box.ids(cells), touched, stored.flat[cells] < 0)
            zeros = rim[zero.flat[box.local(rim)]]
            if not tallies[on_rim.bodies, _SQUARES].all():
                near = adjacency.rim(box, _SQUARE - 1)
                margin = runs.members(box, near[zero.flat[box.local(near)]])
        coast, is_sea = _settled(_Coast(box, on_rim, tallies, zeros, lower, contacts, margin))
        return coast, _Waters(runs, is_sea)

    def merge(
        self, box: Box, summaries: Sequence[_Coast]
    ) -> tuple[_Coast, tuple[Verdicts, list[Array]]]:
        bodies = Joined.of(box, [part.rim for part in summaries])
        tallies = bodies.combined(np.add, 0, [part.tallies for part in summaries])
        zeros = np.sort(np.concatenate([part.zeros for part in summaries]))
        lower = np.sort(np.concatenate([part.lower for part in summaries]))
        pairs, margins = [], []
        for part, numbers in zip(summaries, bodies.numbers, strict=True):
            pairs.append(part.contacts._replace(bodies=numbers[part.contacts.bodies]))
            pairs.append(_contacts_across(box, part, bodies.cells, lower))
            margins.append(part.margin.renumbered(numbers))
        contacts = _Contacts(*map(np.concatenate, zip(*pairs, strict=True)))
        margin = Members.joined(margins)
        tallies[_square_corners_among(box, margin).bodies, _SQUARES] = 1
        coast, is_sea = _settled(_Coast(box, bodies.cells, tallies, zeros, lower, contacts, margin))
        return coast, (is_sea, bodies.numbers)

    def finish(self, box: Box, state: _Waters, answer: Array | None) -> Sea:
        return Sea(state.runs.only(state.is_sea.final(answer)), state.runs.body_count > 0)


def _settled(coast: _Coast) -> tuple[_Coast, Verdicts]:
    """Judge the bodies of a box, and keep only what its open ones still need."""
    box, tallies = coast.box, coast.tallies
    openings = Openings.of(box, len(tallies), coast.rim)
    order = np.lexsort((coast.contacts.bodies, coast.contacts.ids))
    ids, bodies, lower = (column[order] for column in coast.contacts)
    distinct = (np.diff(ids, prepend=-1) != 0) | (np.diff(bodies, prepend=-1) != 0)
    ids, bodies, lower = ids[distinct], bodies[distinct], lower[distinct]

    # A contact waits if its height may yet touch the same body by another way: across a seam, or
    # through another open body.
    is_open = openings.numbers[bodies] >= 0
    _, height, open_contacts = np.unique(ids[is_open], return_inverse=True, return_counts=True)
    waits = is_open.copy()
    waits[is_open] = (open_contacts[height] > 1) | adjacency.near_seams(box, ids[is_open])
    tallies[:, _TOUCHING] += np.bincount(bodies[~waits], minlength=len(tallies))
    tallies[:, _LOWER] += np.bincount(bodies[~waits & lower], minlength=len(tallies))

    zeros, touching, lowers, edge, squares = tallies.T
    is_sea = (edge > 0) & (squares > 0) & ((10 * lowers < touching) | (100 * lowers < zeros))
    margin = coast.margin
    useful = adjacency.near_seams(box, margin.ids, _SQUARE - 1) & (squares[margin.bodies] == 0)
    onward = _Coast(
        box,
        openings.rim,
        tallies[openings.bodies],
        coast.zeros[adjacency.near_seams(box, coast.zeros)],
        coast.lower[adjacency.near_seams(box, coast.lower)],
        _Contacts(ids[waits], openings.numbers[bodies[waits]], lower[waits]),
        margin.where(useful).renumbered(openings.numbers),
    )
    return onward, Verdicts(is_sea, openings.bodies)


def _contacts_across(box: Box, part: _Coast, water: Members, lower: Array) -> _Contacts:
    """Return the contacts of a part's 0s with heights in the block's other parts."""
    beside = adjacency.neighbours(box, part.zeros)
    zero, way = np.nonzero(box.holds(beside) & ~part.box.holds(beside))
    ids, bodies = beside[zero, way], water.bodies[positions(water.ids, part.zeros[zero])]
    dry = positions(water.ids, ids) < 0
    return _Contacts(ids[dry], bodies[dry], positions(lower, ids[dry]) >= 0)


def _square_corners(zero: Array) -> Array:
    """Return flat indices of squares' north-west corners: at least one for each run of them."""
    corners = zero
    for shift in _DOUBLINGS:
        corners = corners[shift:] & corners[:-shift]
        corners = corners[:, shift:] & corners[:, :-shift]
    if not corners.size:
        return NONE
    rows, cols = np.divmod(runs_in(corners)[0], corners.shape[1])
    return rows * zero.shape[1] + cols


def _square_corners_among(box: Box, zeros: Members) -> Members:
    """As `_square_corners`, of a sparse set of cells."""
    for shift in _DOUBLINGS:
        for south, east in ((shift, 0), (0, shift)):
            further = adjacency.step(box, zeros.ids, south, east)
            zeros = zeros.where(positions(zeros.ids, further) >= 0)
    return zeros


@kernel
def _heights_beside(
    water: Array, starts: Array, stops: Array, bodies: Array
) -> tuple[Array, Array]:
    """Return the flat index of each dry cell beside each run, with that run's body.

    The first of two passes only counts them.
    """
    height, width = water.shape
    cells, touched = np.empty(0, np.int64), np.empty(0, np.int64)
    for writing in (False, True):
        count = 0
        for run in range(starts.size):
            row, first = divmod(starts[run], width)
            stop = min(first + stops[run] - starts[run] + 1, width)
            first = max(first - 1, 0)
            for near in range(max(row - 1, 0), min(row + 2, height)):
                line, dry = water[near, first:stop], 0
                for col in range(line.size):  # Out at sea, this loop alone runs.
                    dry += not line[col]
                if writing and dry:
                    at = count
                    for col in range(line.size):
                        if not line[col]:
                            cells[at], touched[at] = near * width + first + col, bodies[run]
                            at += 1
                count += dry
        if not writing:
            cells, touched = np.empty(count, np.int64), np.empty(count, np.int64)
    return cells, touched
