"""Fill depressions: raise each cell to its spill level."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.depressions.spill_levels import Pits, Rim, SpillLevels, find_pits
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, DType, NumberedCells
from xdrain._algorithms.tiles.contract import SINKS, Input, Like, Output
from xdrain._algorithms.tiles.decoding import Heights


class _Unfilled(NamedTuple):
    #: As stored, which is often half the size of the floats.
    stored: Array
    pits: Pits


class Filled(NamedTuple):
    """A filled tile, in the stored dtype, and the water levels over its voids."""

    elevation: Array
    voids: Array
    void_levels: Array


@dataclass(frozen=True)
class Fill(SpillLevels[_Unfilled]):
    """Water leaves at the grid's edge, at ``sinks``, and at those ``seas`` that are nodata."""

    inputs = Input("stored"), SINKS, Input("seas", optional=True)
    dtype = Like("stored")
    heights: Heights
    nodata_drains: bool = True

    def outputs(self, dtypes: Mapping[str, DType]) -> Mapping[str, Output]:
        floats = self.heights.storage.dtype(dtypes["stored"])
        return {
            "elevation": Output(dtypes["stored"], pick=self._elevation),
            "surface": Output(floats, pick=self._surface),
        }

    def summarise(
        self, box: Box, stored: Array, sinks: Array | None, seas: NumberedCells | None
    ) -> tuple[Rim, _Unfilled]:
        z = self.heights(box, stored, -np.inf)
        outlets = [box.local(adjacency.edge(box))]
        if sinks is not None:
            outlets.append(np.flatnonzero(sinks))
        if seas is not None:
            cells = box.local(seas.ids)
            outlets.append(cells[z.flat[cells] == -np.inf])
        rim, pits = find_pits(box, z, np.concatenate(outlets), self.nodata_drains)
        return rim, _Unfilled(stored, pits)

    def finish(self, box: Box, state: _Unfilled, answer: Array | None) -> Filled | Array:
        stored = state.stored
        z = self.heights.storage.values(box, stored, -np.inf)
        surface = state.pits.raised(z, answer)
        if z.min() > -np.inf:
            elevation = surface.astype(stored.dtype, copy=False)
            return Filled(elevation, np.empty(0, np.int64), np.empty(0, z.dtype))
        missing = z == -np.inf
        elevation = stored.copy()  # Nodata keeps its stored form.
        np.copyto(elevation, surface, "unsafe", where=~missing)
        voids = np.flatnonzero(missing & (surface > z))
        return Filled(elevation, voids, surface.flat[voids])

    def _elevation(self, box: Box, filled: Filled) -> Array:
        return filled.elevation

    def _surface(self, box: Box, filled: Filled) -> Array:
        """Return the floats that water flows over: voids are filled, and other nodata is NaN."""
        z = self.heights.storage.values(box, filled.elevation)
        if filled.voids.size:  # With voids there is nodata, so z is a copy.
            z.flat[filled.voids] = filled.void_levels
        return z


class Depth(Fill):
    """The filled surface less the heights, as floats."""

    def outputs(self, dtypes: Mapping[str, DType]) -> Mapping[str, Output]:
        return {"depth": Output(self.heights.storage.dtype(dtypes["stored"]))}

    def finish(self, box: Box, state: _Unfilled, answer: Array | None) -> Array:
        z = self.heights.storage.values(box, state.stored, -np.inf)
        with np.errstate(invalid="ignore"):  # Nodata may be -inf in both.
            return np.where(z > -np.inf, state.pits.raised(z, answer) - z, np.nan)
