"""Fill depressions: raise each cell to its spill level.

A fill can also give the *submerged* ground: the heights that lie under its water, with NaN for dry
land. Submerged cells that touch lie under the same level, since water would otherwise flow from one
to the other.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.depressions.spill_levels import Pits, Rim, SpillLevels, find_pits
from xdrain._algorithms.depressions.surface import GivesSurface, SurfaceTile, outlets_in
from xdrain._algorithms.tiles.box import Array, Box, DType, NumberedCells
from xdrain._algorithms.tiles.contract import Input, Output
from xdrain._algorithms.tiles.decoding import HUGE
from xdrain._algorithms.tiles.jit import kernel

SUBMERGED = Input("submerged")


class Unfilled(NamedTuple):
    """A tile's state between the passes of a fill."""

    #: As stored, which is often half the size of the floats.
    stored: Array
    pits: Pits


class Fill(GivesSurface, SpillLevels[Unfilled]):
    """A void is a bottomless pit, so it fills to the level of its lowest neighbour."""

    #: Whether `finish` can do without the heights that lie under the tile's own lakes.
    may_raise_early = True

    def summarise(
        self,
        box: Box,
        stored: Array,
        sinks: Array | None,
        seas: NumberedCells | None,
        z: Array | None = None,
    ) -> tuple[Rim, Unfilled]:
        z = self.decoded(box, stored, z)
        rim, pits = find_pits(box, z, outlets_in(box, z, sinks, seas), self.voids_drain)
        if self.may_raise_early and rim.ids.size and _is_complete(z, stored):
            # Level lakes and a few wide labels take a third less scratch, and less time to pack.
            stored = pits.raised(z, None).astype(stored.dtype, copy=False)
            pits = pits.by_terminal(rim.ids.size + 1)
        return rim, Unfilled(stored, pits)

    def finish(self, box: Box, state: Unfilled, answer: Array | None) -> SurfaceTile | Array:
        stored = state.stored
        z = self.heights.storage.values(box, stored, -np.inf)
        levels = state.pits.raised(z, answer)
        if _is_complete(z, stored):
            elevation = levels.astype(stored.dtype, copy=False)
            return SurfaceTile(
                elevation, np.empty(0, np.int64), np.empty(0, z.dtype), complete=True
            )
        missing = z == -np.inf
        elevation = stored.copy()  # Nodata keeps its stored form.
        np.copyto(elevation, levels, "unsafe", where=~missing)
        voids = np.flatnonzero(missing & (levels > z))
        return SurfaceTile(elevation, voids, levels.flat[voids])


def _is_complete(z: Array, stored: Array) -> bool:
    """Tell whether a tile has no nodata. Floats that have none are decoded without a copy."""
    return z is stored or bool(z.min() > -np.inf)


class FillDepth(Fill):
    """The filled surface less the heights, as floats."""

    may_raise_early = False

    def outputs(self, dtypes: Mapping[str, DType]) -> Mapping[str, Output]:
        return {"depth": Output(self.heights.storage.dtype(dtypes["stored"]))}

    def finish(self, box: Box, state: Unfilled, answer: Array | None) -> Array:
        z = self.heights.storage.values(box, state.stored, -np.inf)
        with np.errstate(invalid="ignore"):  # Nodata may be -inf in both.
            return np.where(z > -np.inf, state.pits.raised(z, answer) - z, np.nan)


class Submerged(Fill):
    """The fill, which also gives the "submerged" ground. Voids are no part of that."""

    may_raise_early = False

    def outputs(self, dtypes: Mapping[str, DType]) -> Mapping[str, Output]:
        floats = self.heights.storage.dtype(dtypes["stored"])
        return {**super().outputs(dtypes), "submerged": Output(floats, pick=_submerged)}

    def finish(self, box: Box, state: Unfilled, answer: Array | None) -> SurfaceTile:
        surface = super().finish(box, state, answer)
        assert isinstance(surface, SurfaceTile)
        submerged = np.empty(box.shape, self.heights.storage.dtype(state.stored.dtype))
        # Nodata has the same form in both, so it is never raised.
        before, after = (
            z.astype(submerged.dtype, copy=False).reshape(-1)
            for z in (state.stored, surface.elevation)
        )
        _where_raised(before, after, submerged.reshape(-1))
        return surface._replace(submerged=submerged)


def _submerged(box: Box, surface: SurfaceTile) -> Array:
    assert surface.submerged is not None
    return surface.submerged


@dataclass(frozen=True)
class DepthLimitedFill(Fill):
    """The ground under a fill in which every pit also leaks, once its water is ``depth`` deep.

    So water stands that deep only in a pit that has no way to lower ground or an outlet before. The
    result has the heights of such ground alone. It is infinite in shallower water, and in voids.
    """

    depth: float

    def outputs(self, dtypes: Mapping[str, DType]) -> Mapping[str, Output]:
        return {"submerged": Output(self.heights.storage.dtype(dtypes["stored"]))}

    def summarise(
        self,
        box: Box,
        stored: Array,
        sinks: Array | None,
        seas: NumberedCells | None,
        z: Array | None = None,
    ) -> tuple[Rim, Unfilled]:
        z = self.decoded(box, stored, z)
        leaks = partial(_least_above, self._depth_as(z.dtype))
        rim, pits = find_pits(box, z, outlets_in(box, z, sinks, seas), self.voids_drain, leaks)
        return rim, Unfilled(stored, pits)

    def finish(self, box: Box, state: Unfilled, answer: Array | None) -> Array:
        z = self.heights.storage.values(box, state.stored, -np.inf)
        levels = state.pits.raised(z, answer)
        _to_deep_ground(z.reshape(-1), self._depth_as(z.dtype), levels.reshape(-1))
        return levels

    def _depth_as(self, dtype: DType) -> np.floating:
        """Even a depth of 0 takes some water, and none may overflow."""
        return dtype.type(min(max(self.depth, float(np.finfo(dtype).tiny)), 10 * HUGE))


def _least_above(depth: np.floating, floors: Array) -> Array:
    """Return the least levels for which ``level - floor >= depth``, as floats work that out.

    ``floor + depth`` may round to either side. The first guess here is a step or two away at most.
    """
    up, down = np.array([np.inf, -np.inf], floors.dtype)
    levels = (floors + depth) - (depth - np.nextafter(depth, down)) / 2
    wrong = np.flatnonzero(levels - floors < depth)
    while wrong.size:
        levels[wrong] = np.nextafter(levels[wrong], up)
        wrong = wrong[levels[wrong] - floors[wrong] < depth]
    wrong = np.flatnonzero(np.nextafter(levels, down) - floors >= depth)
    while wrong.size:
        levels[wrong] = np.nextafter(levels[wrong], down)
        wrong = wrong[np.nextafter(levels[wrong], down) - floors[wrong] >= depth]
    return levels


@kernel
def _where_raised(before: Array, after: Array, submerged: Array) -> None:
    """Keep the heights that the fill raised. A NaN fails the comparison, and so stays dry."""
    for i in range(submerged.size):
        own = before[i]
        submerged[i] = own if after[i] > own else np.nan


@kernel
def _to_deep_ground(z: Array, depth: float, levels: Array) -> None:
    """Turn the levels into the result of `DepthLimitedFill`."""
    for i in range(z.size):
        own, level = z[i], levels[i]
        ground = own if (level - own >= depth) & (own > -np.inf) else np.inf
        levels[i] = ground if level > own else np.nan
