"""Refuse a DEM whose edge is not where it seems, since every river would end in the wrong place.

A *collar* of 0 around land below 0 is a dam, behind which all is filled. A *crack*, which is a
whole row or column of nodata, is an outlet for every river that meets it. Both show in what each
row and column meets first from its two ends. That is as small as a rim, so the checks ride in the
tree of another sweep.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xdrain._algorithms.depressions.fill import Fill
from xdrain._algorithms.depressions.sea import WithSea
from xdrain._algorithms.depressions.surface import LevelVoids
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import CheckedSweep, Sweep
from xdrain._algorithms.tiles.decoding import how_to_declare
from xdrain._algorithms.tiles.jit import kernel

#: Fewer rows or columns than this show no collar, and fewer cells no crack.
_FEWEST = 16
#: No polder is this deep, in metres, and resampling seldom rings so far below a cliff. So it takes
#: only this share of one side to show a collar.
_DEEP, _DEEP_SHARE = -10, 1 / 10
#: Nor does a polder lack its dikes, so land below this on most of every side shows one too.
_LOW, _LOW_SHARE = -1, 3 / 4
#: Wider nodata is no crack.
_WIDEST = 2
#: The banks of a masked channel fall towards it. Of a crack's that are not level, at least this
#: share falls away.
_FALLING_SHARE = 1 / 4
#: A search along a row takes this many cells at once, which vectorises.
_STRIDE = 64


class _Lines(NamedTuple):
    """The rows of a box, or its columns. NaN stands for no value."""

    #: Where they lie among the grid's lines, and which stretch of those they are.
    across: range
    along: range
    #: From each line's start and from its end: the first value, and the first that is not 0.
    outer: Array
    inner: Array
    #: The cells of the first line, and of the last.
    sides: Array
    #: From each line to the next: how many cells fall, how many rise, and how many have a value in
    #: both. Counted only where a line without values may lie beside the two.
    steps: Array


_Summary: TypeAlias = tuple[Any, _Lines, _Lines]


@dataclass(frozen=True)
class EdgeChecked(CheckedSweep[_Summary]):
    """A sweep of "stored" heights that refuses a collar and, if asked to, a crack."""

    sweep: Fill | LevelVoids | WithSea
    #: In one unit of height.
    metres: float
    refuses_cracks: bool

    @property
    def wrapped(self) -> Sweep[Any, Any, Any, Any]:
        return self.sweep

    def summarise(self, box: Box, stored: Array, **others: Any) -> tuple[_Summary, Any]:
        land = self.sweep.land if isinstance(self.sweep, WithSea) else self.sweep
        z = land.decoded(box, stored)
        summary, state = self.sweep.summarise(box, stored, z=z, **others)
        return (summary, *self._judged(box, *_lines_of(box, z))), state

    def merge(self, box: Box, summaries: Sequence[_Summary]) -> tuple[_Summary, Any]:
        own, rows, cols = zip(*summaries, strict=True)
        lines = self._judged(box, _joined(rows), _joined(cols))
        summary, state = self.sweep.merge(box, own)
        return (summary, *lines), state

    def _judged(self, box: Box, rows: _Lines, cols: _Lines) -> tuple[_Lines, _Lines]:
        if box.is_whole:
            _refuse_collar(rows, cols, self.metres)
            if self.refuses_cracks:
                _refuse_cracks(rows, "row", "north")
                _refuse_cracks(cols, "column", "west")
        return rows, cols


def _lines_of(box: Box, z: Array) -> tuple[_Lines, _Lines]:
    """Return a tile's rows and its columns. Nodata is -inf in ``z``."""
    # Each is a pair: of the rows, and of the columns. A tile with land all round is not searched.
    ends = _with_nan(z.T[[0, -1]]), _with_nan(z[[0, -1]])
    outer = _first_values(z, False) if any(np.isnan(one).any() for one in ends) else ends
    inner = _first_values(z, True) if any((one == 0).any() for one in outer) else outer

    def lines(axis: int, cells: Array, across: range, along: range) -> _Lines:
        empty = np.isnan(outer[axis][0])
        may_be_empty = np.concatenate([[True], empty, [True]])  # Beyond the box, any line may be.
        pairs = np.flatnonzero(~empty[:-1] & ~empty[1:] & (may_be_empty[:-3] | may_be_empty[3:]))
        steps = np.zeros((len(across), 3), np.int64)
        steps[pairs] = _steps(_with_nan(cells[pairs]), _with_nan(cells[pairs + 1]))
        return _Lines(across, along, outer[axis], inner[axis], ends[1 - axis], steps)

    rows, cols = range(box.top, box.bottom), range(box.left, box.right)
    return lines(0, z, rows, cols), lines(1, z.T, cols, rows)


def _with_nan(z: Array) -> Array:
    return np.where(z > -np.inf, z, np.nan)


def _steps(line: Array, following: Array) -> Array:
    """Return a row of `_Lines.steps` for each pair of lines."""
    kinds = following < line, following > line, ~np.isnan(line) & ~np.isnan(following)
    return np.count_nonzero(kinds, axis=-1).T


def _joined(parts: Sequence[_Lines]) -> _Lines:
    across = range(min(p.across.start for p in parts), max(p.across.stop for p in parts))
    along = range(min(p.along.start for p in parts), max(p.along.stop for p in parts))
    dtype = parts[0].outer.dtype
    outer, inner = np.full((2, 2, len(across)), np.nan, dtype)
    steps = np.zeros((len(across), 3), np.int64)
    # The cells on the two sides of each seam, by the number of the line after it.
    seams = {
        line: np.full((2, len(along)), np.nan, dtype)
        for line in {across.start, *(part.across.stop for part in parts)}
    }
    for part in sorted(parts, key=lambda part: part.along.start):
        lines, cells = _within(part.across, across), _within(part.along, along)
        for found, own in ((outer[:, lines], part.outer), (inner[:, lines], part.inner)):
            np.copyto(found[0], own[0], where=np.isnan(found[0]))
            np.copyto(found[1], own[1], where=~np.isnan(own[1]))
        steps[lines] += part.steps
        seams[part.across.start][1, cells], seams[part.across.stop][0, cells] = part.sides
    sides = np.stack([seams.pop(across.start)[1], seams.pop(across.stop)[0]])
    for line, (before, after) in seams.items():
        steps[line - 1 - across.start] += _steps(before, after)
    return _Lines(across, along, outer, inner, sides, steps)


def _within(part: range, whole: range) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _refuse_collar(rows: _Lines, cols: _Lines, metres: float) -> None:
    """Look inwards from each side of the grid, across 0s, at the first land."""
    sides = list(zip([*rows.outer, *cols.outer], [*rows.inner, *cols.inner], strict=True))

    def lies_below(depth: float, share: float) -> list[bool]:
        counts = [
            (((outer == 0) & (inner < depth / metres)).sum(), (~np.isnan(inner)).sum())
            for outer, inner in sides
        ]
        return [low >= _FEWEST and low > share * land for low, land in counts]

    if any(lies_below(_DEEP, _DEEP_SHARE)) or all(lies_below(_LOW, _LOW_SHARE)):
        lowest = min(inner[(outer == 0) & (inner < 0)].min(initial=0) for outer, inner in sides)
        raise ValueError(
            f"0 seems to be a collar around the DEM: it lies along the edge, beside land as low as "
            f"{lowest:g}, and would dam that land. {how_to_declare(0)}. If those 0s are heights, "
            "add a constant to the DEM"
        )


def _refuse_cracks(lines: _Lines, line: str, origin: str) -> None:
    full = np.flatnonzero(~np.isnan(lines.outer[0]))
    widths = np.diff(full) - 1
    for gap in np.flatnonzero((widths > 0) & (widths <= _WIDEST)):
        before, after = full[gap], full[gap + 1]
        # Nothing is counted from the last line, so a bank at either edge has no cells.
        falls_to, rises_to, bank = lines.steps[before - 1]
        falls_from, rises_from, other_bank = lines.steps[after]
        # Level cells, of which whole metres on a plain have many, speak for neither.
        away, towards = rises_to + falls_from, falls_to + rises_from
        if bank + other_bank >= _FEWEST and away >= _FALLING_SHARE * (away + towards):
            raise ValueError(
                f"{line} {before + 1} (from 0 in the {origin}) is all nodata, like a crack between "
                "the tiles of a mosaic, and every river would end there. Close it with "
                f"fill_voids({_WIDEST}) or --fill-voids {_WIDEST}. If it is water, give "
                'voids="drain" or --voids drain'
            )


@kernel
def _first_values(z: Array, skips_zeros: bool) -> tuple[Array, Array]:
    """Return the first value from both ends of each row, and of each column.

    It reads little more than the nodata and the 0s that it passes.
    """
    height, width = z.shape
    of_rows, of_cols = np.full((2, height), np.nan, z.dtype), np.full((2, width), np.nan, z.dtype)
    skipped = np.float32(0 if skips_zeros else -np.inf)
    for row in range(height):
        line, first, last = z[row], 0, width - 1
        while first + _STRIDE <= width and not _count(line[first : first + _STRIDE], skipped):
            first += _STRIDE
        while first < width and not _is_value(line[first], skipped):
            first += 1
        if first == width:
            continue
        while last >= _STRIDE and not _count(line[last + 1 - _STRIDE : last + 1], skipped):
            last -= _STRIDE
        while not _is_value(line[last], skipped):
            last -= 1
        of_rows[0, row], of_rows[1, row] = line[first], line[last]

    for end in range(2):
        left, right = 0, width  # The columns that have no value yet lie between these.
        for step in range(height):
            row = height - 1 - step if end else step
            if np.isnan(of_rows[0, row]):
                continue
            line, found = z[row, left:right], of_cols[end, left:right]
            for col in range(line.size):
                is_first = np.isnan(found[col]) & _is_value(line[col], skipped)
                found[col] = line[col] if is_first else found[col]
            while left < right and not np.isnan(of_cols[end, left]):
                left += 1
            while left < right and not np.isnan(of_cols[end, right - 1]):
                right -= 1
    return of_rows, of_cols


@kernel
def _count(cells: Array, skipped: float) -> np.int32:
    """Count the values among a few cells, with no early exit, so that the loop vectorises."""
    count = np.int32(0)
    for i in range(cells.size):
        count = np.int32(count + _is_value(cells[i], skipped))
    return count


@kernel
def _is_value(z: float, skipped: float) -> bool:
    """Nodata is -inf. To skip nothing else, ``skipped`` is -inf too."""
    return (z > -np.inf) & (z != skipped)
