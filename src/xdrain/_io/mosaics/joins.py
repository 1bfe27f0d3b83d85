"""Close the narrow gaps between files that were clipped along one line, as to two basins.

Such a *join* lies where the files' rectangles overlap, so it is nodata of their own. So is a masked
channel, which must stay. They differ in what lies on the two sides: a file that has the channel has
both banks, while a clipped file has one side of a join, and nodata on the other.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.bodies import runs_in
from xdrain._algorithms.tiles.box import Array, Window
from xdrain._io.mosaics.cracks import WIDEST

#: Whether a cell is closed, and how, depends on the cells this near.
JOIN_HALO = WIDEST
#: What a file has at a cell.
_OUTSIDE, _NODATA, _VALUE = range(3)


class Patch(NamedTuple):
    """Where a file, or a part of one, has values in an array."""

    #: Equal for the parts of one file.
    file: Hashable
    there: tuple[slice, slice]
    known: Array
    #: The cells that it covers, unless those are all.
    covered: Array | None = None

    def at(self, rows: Array, cols: Array) -> Array:
        rows, cols = rows - self.there[0].start, cols - self.there[1].start
        height, width = self.known.shape
        inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
        cells = rows[inside], cols[inside]
        lack = _NODATA if self.covered is None else np.where(self.covered[cells], _NODATA, _OUTSIDE)
        states = np.full(rows.shape, _OUTSIDE, np.int8)
        states[inside] = np.where(self.known[cells], _VALUE, lack)
        return states


def where_joins_may_be(values: Array, window: Window, files: Sequence[Window]) -> list[Window]:
    """Return parts of a window that hold all its narrow gaps beside an overlap of the files."""
    corners, parts = np.array(files), []
    for i, file in enumerate(files):
        for other in np.flatnonzero(file.touches(corners[:i])).tolist():
            zone = (file & files[other]).grown(WIDEST, WIDEST) & window
            seen = zone.grown(WIDEST, WIDEST) & window
            if zone.size and _has_narrow_gaps(np.isnan(values[seen.slices_in(window)]), zone, seen):
                parts.append(zone)
    if parts and sum(part.size for part in parts) > Window.around(parts).size:
        return [Window.around(parts)]
    return parts


def _has_narrow_gaps(missing: Array, zone: Window, seen: Window) -> bool:
    """A gap that runs out of what is seen counts with the length that it has so far."""
    if not missing.any():
        return False
    rows, cols = zone.slices_in(seen)
    for lines, along in ((missing[rows], cols), (missing.T[cols], rows)):
        _, firsts, lengths = _narrow_gaps(lines)
        if ((firsts < along.stop) & (firsts + lengths > along.start)).any():
            return True
    return False


def _narrow_gaps(missing: Array) -> tuple[Array, Array, Array]:
    """Return the row, the first column and the length of each short run of nodata along a row."""
    starts, stops = runs_in(missing)
    narrow = stops - starts <= WIDEST
    rows, cols = np.divmod(starts[narrow], missing.shape[1])
    return rows, cols, (stops - starts)[narrow]


def close_joins(values: Array, patches: Sequence[Patch]) -> None:
    """Interpolate, in place, across the joins: along rows and, where that fails, along columns."""
    missing = np.isnan(values)
    if not missing.any():
        return
    for z, gaps, is_turned in ((values.T, missing.T, True), (values, missing, False)):  # Rows win.
        rows, firsts, lengths = _narrow_gaps(gaps)
        ends = np.array([firsts - 1, firsts + lengths])
        lines = np.broadcast_to(rows, ends.shape)
        is_join = _are_joins(patches, *((ends, lines) if is_turned else (lines, ends)))
        is_join &= (ends[0] >= 0) & (ends[1] < z.shape[1])
        rows, (before, after) = rows[is_join], ends[:, is_join]
        start = z[rows, before].astype(np.float64)
        slope = (z[rows, after] - start) / (after - before)
        for step in range(1, WIDEST + 1):
            within = before + step < after
            z[rows[within], before[within] + step] = (start + slope * step)[within]


def _are_joins(patches: Sequence[Patch], rows: Array, cols: Array) -> Array:
    """Tell which gaps are joins. ``rows`` and ``cols`` have the cells before them, and after."""
    files: dict[Hashable, list[Patch]] = {}
    for patch in patches:
        files.setdefault(patch.file, []).append(patch)
    clipped, spanned = np.zeros((2, rows.shape[1]), bool)
    for parts in files.values():
        sides = np.max([part.at(rows, cols) for part in parts], axis=0)
        least, most = sides.min(axis=0), sides.max(axis=0)
        clipped |= (least == _NODATA) & (most == _VALUE)
        spanned |= least == _VALUE
    return clipped & ~spanned
