"""Refuse the usual markers of nodata where they are undeclared, and stand apart from the land.

Real heights pass through any such value, so one cell proves nothing: it must be seen beside others.
To do that at no cost in reading, these checks ride in operations that see across tiles anyway.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import (
    CheckedSweep,
    Input,
    Local,
    RasterOperation,
    Reduction,
    Sweep,
    Wrapping,
)
from xdrain._algorithms.tiles.decoding import HUGE, Marker, how_to_declare

USUAL = (
    *(-999, -9999, -99_999, -999_999, 9999, 99_999, 999_999),
    *(-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1),
    *(-99.9, -99.99, -999.9, -999.99, -9999.9, -9999.99, -99_999.9, 9999.9),
    *(1e20, float(np.float32(1e20))),  # CMIP's, also as a float32 holds it.
)
#: These are common heights, except in a raster of bytes.
USUAL_IN_BYTES = (-128, 127, 255)
#: A marker stands apart if no height comes within this share of its value: in the whole raster,
_APART_FROM_ALL = 0.1
#: or among its eight neighbours.
_APART_FROM_NEIGHBOURS = 0.5


class Suspect(NamedTuple):
    """A marker as it is stored, the height that it reads as, and the height that 0 reads as."""

    stored: float
    height: float
    zero: float = 0.0

    @property
    def is_high(self) -> bool:
        return self.height > self.zero

    def shortfall(self, heights: Any) -> Any:
        """Return by what share of the way from 0 these heights fail to reach it."""
        return (self.height - heights) / (self.height - self.zero)

    def error(self, where: str) -> ValueError:
        return ValueError(
            f"{self.stored} is not a height: it is a usual marker of nodata, and far from {where}. "
            f"{how_to_declare(self.stored)}"
        )


class _End(NamedTuple):
    """The highest, or lowest, of the heights that are no suspects, and the suspects beyond it."""

    height: float
    beyond: frozenset[Suspect]


#: The low end and the high one.
Ends: TypeAlias = tuple[_End, _End]


@dataclass(frozen=True)
class Screening(Reduction[Ends]):
    """What `judge` needs to know of the cells."""

    inputs = (Input("values"),)
    suspects: tuple[Suspect, ...]
    #: Names values or weights in an error. For heights it is None.
    what: str | None = None
    #: The markers of nodata, if the cells are as they are stored.
    declared: tuple[Marker, ...] = ()

    def summarise(self, box: Box, values: Array) -> Ends:
        return self._ends(values)

    def merge(self, box: Box, summaries: Sequence[Ends]) -> Ends:
        lows, highs = zip(*summaries, strict=True)
        return _joined(lows, np.fmin), _joined(highs, np.fmax)

    def judge(self, ends: Ends) -> None:
        """Refuse a marker that is far from all other cells. Of values, a lone negative one too."""
        for end in ends:
            for suspect in sorted(end.beyond):
                is_apart = suspect.shortfall(end.height) > _APART_FROM_ALL
                is_alone = np.isnan(end.height) and not suspect.is_high
                if self.what is None and is_apart:
                    raise suspect.error(f"all the others, of which the nearest is {end.height:g}")
                if self.what is not None and (is_apart or is_alone):
                    raise ValueError(
                        f"{suspect.stored} in {self.what} is a usual marker of nodata, and no "
                        "other value is near it. If it marks nodata, declare it: "
                        f"rio.write_nodata({suspect.stored}), or in the file. If it is a value, "
                        "declare any other"
                    )

    def judge_rows(self, values: Array) -> None:
        """Judge each row by itself. Only one that ends at a suspect needs a closer look."""
        if values.size:
            ends = [rule.reduce(values, axis=1) for rule in (np.fmin, np.fmax)]
            for row in values[np.isin(ends, [one.height for one in self.suspects]).any(axis=0)]:
                self.judge(self._ends(row))

    def _ends(self, cells: Array) -> Ends:
        low, high = (_end(cells, self.suspects, self.declared, side) for side in (False, True))
        return low, high


_Summary: TypeAlias = tuple[Any, Ends]


@dataclass(frozen=True)
class ScreenedSweep(CheckedSweep[_Summary]):
    """A sweep that refuses a marker which is far from all the other cells of one input."""

    sweep: Sweep[Any, Any, Any, Any]
    screening: Screening
    #: That of the input.
    name: str

    @property
    def wrapped(self) -> Sweep[Any, Any, Any, Any]:
        return self.sweep

    def summarise(self, box: Box, **tiles: Any) -> tuple[_Summary, Any]:
        summary, state = self.sweep.summarise(box, **tiles)
        return (summary, self._judged(box, self.screening.summarise(box, tiles[self.name]))), state

    def merge(self, box: Box, summaries: Sequence[_Summary]) -> tuple[_Summary, Any]:
        own, of_parts = zip(*summaries, strict=True)
        ends = self._judged(box, self.screening.merge(box, of_parts))
        summary, state = self.sweep.merge(box, own)
        return (summary, ends), state

    def _judged(self, box: Box, ends: Ends) -> Ends:
        if box.is_whole:
            self.screening.judge(ends)
        return ends


def _end(
    cells: Array, suspects: Sequence[Suspect], declared: Sequence[Marker], is_high: bool
) -> _End:
    by_height = {one.height: one for one in suspects if one.is_high == is_high}
    beyond: set[Suspect] = set()
    while by_height and cells.size:
        end = (np.fmax if is_high else np.fmin).reduce(cells, axis=None)
        if float(end) in by_height:
            beyond.add(by_height[float(end)])
        elif not (end in declared or abs(float(end)) > HUGE):
            return _End(float(end), frozenset(beyond))
        cells = cells[cells < end if is_high else cells > end]
    return _End(np.nan, frozenset(beyond))


def _joined(ends: Sequence[_End], extreme: np.ufunc) -> _End:
    heights, beyond = zip(*ends, strict=True)
    return _End(extreme.reduce(heights), frozenset().union(*beyond))


@dataclass(frozen=True)
class ScreenedStencil(Wrapping, Local):
    """A stencil on heights "z" that refuses a marker which is far from all its neighbours."""

    stencil: Local
    suspects: tuple[Suspect, ...]

    @property
    def wrapped(self) -> RasterOperation:
        return self.stencil

    def apply(self, box: Box, z: Array, **others: Any) -> Array:
        low, high = float(np.fmin.reduce(z, axis=None)), float(np.fmax.reduce(z, axis=None))
        for suspect in self.suspects:
            if low <= suspect.height <= high and low < high:
                self._screen(box, z, suspect)
        return self.stencil.apply(box, z, **others)

    def _screen(self, box: Box, z: Array, suspect: Suspect) -> None:
        own = slice(self.halo, -self.halo)
        cells = np.flatnonzero(z[own, own] == suspect.height)
        rows, cols = np.divmod(cells, box.shape[1])
        least = np.full(cells.size, np.nan)
        for south, east in np.ndindex(3, 3):
            beside = z[rows + self.halo - 1 + south, cols + self.halo - 1 + east]
            beside[beside == suspect.height] = np.nan
            np.fmin(least, suspect.shortfall(beside), out=least)
        if (apart := cells[least > _APART_FROM_NEIGHBOURS]).size:
            raise suspect.error(f"the cells around it at {box.place(apart[0])}")
