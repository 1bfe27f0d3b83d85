"""The surface that water flows over: a DEM's heights, with a level in each of its voids.

A void stands at the height of its lowest neighbour, so that water crosses it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.adjacency import beside, inner
from xdrain._algorithms.tiles.bodies import (
    BodyCells,
    BodySweep,
    BodyValues,
    JoinedBodies,
    OpenBodies,
    Runs,
)
from xdrain._algorithms.tiles.box import Array, Box, DType, JoinedCells, NumberedCells, positions
from xdrain._algorithms.tiles.contract import SINKS, Input, Like, Output, RasterOperation
from xdrain._algorithms.tiles.decoding import Heights
from xdrain._algorithms.tiles.jit import kernel


class SurfaceTile(NamedTuple):
    """A tile's heights, in the stored dtype, and the flat indices and levels of its voids."""

    elevation: Array
    voids: Array
    void_levels: Array
    #: True spares a search for nodata.
    complete: bool = False
    #: The heights that a fill raised, and NaN elsewhere, if they were asked for.
    submerged: Array | None = None


@dataclass(frozen=True)
class GivesSurface(RasterOperation):
    """What the sweeps whose tiles end as a `SurfaceTile` declare.

    Nodata is open, and no void, if it reaches the grid's edge, a sink or one of the ``seas``. If
    ``voids_drain``, all of it is.
    """

    inputs = Input("stored"), SINKS, Input("seas", optional=True)
    dtype = Like("stored")
    heights: Heights
    voids_drain: bool

    def decoded(self, box: Box, stored: Array, z: Array | None = None) -> Array:
        """Return checked floats, with -inf for nodata.

        A sweep that wraps this one hands them on to `summarise` as ``z``, so they are made once.
        """
        return self.heights(box, stored, -np.inf) if z is None else z

    def outputs(self, dtypes: Mapping[str, DType]) -> Mapping[str, Output]:
        return {
            "elevation": Output(dtypes["stored"], pick=self._elevation),
            "surface": Output(self.heights.storage.dtype(dtypes["stored"]), pick=self.floats),
            "voids": Output(bool, pick=self._voids),
        }

    def _elevation(self, box: Box, surface: SurfaceTile) -> Array:
        return surface.elevation

    def floats(self, box: Box, surface: SurfaceTile) -> Array:
        """Return the heights, with the voids' levels, and with NaN for open nodata."""
        storage, elevation = self.heights.storage, surface.elevation
        if surface.complete:
            return elevation.astype(storage.dtype(elevation.dtype), copy=False)
        z = storage.values(box, elevation)
        if surface.voids.size:  # With voids there is nodata, so z is a copy.
            z.flat[surface.voids] = surface.void_levels
        return z

    def _voids(self, box: Box, surface: SurfaceTile) -> Array:
        voids = np.zeros(box.shape, bool)
        voids.flat[surface.voids] = True
        return voids


def outlets_in(box: Box, z: Array, sinks: Array | None, seas: NumberedCells | None) -> Array:
    """Return the flat indices of the cells that water leaves through. Nodata is -inf in ``z``."""
    outlets = [box.local(adjacency.edge(box))]
    if sinks is not None:
        outlets.append(np.flatnonzero(sinks))
    if seas is not None:
        seeds = box.local(seas.ids)
        outlets.append(seeds[z.flat[seeds] == -np.inf])
    return np.concatenate(outlets)


class _OpenVoids(NamedTuple):
    """A box's open bodies of nodata, and the heights of its rim, which others' voids may touch."""

    rim: BodyCells
    #: Of each body's lowest neighbour so far: inf for none, and -inf if the body is no void.
    levels: Array
    ids: Array
    z: Array


class _TileVoids(NamedTuple):
    """A tile's state: its bodies of nodata, of which the open ones wait for their levels."""

    stored: Array
    runs: Runs
    levels: BodyValues


class LevelVoids(GivesSurface, BodySweep[_OpenVoids, _TileVoids]):
    """Stand each void at the height of its lowest neighbour. No other cell changes."""

    def summarise(
        self,
        box: Box,
        stored: Array,
        sinks: Array | None,
        seas: NumberedCells | None,
        z: Array | None = None,
    ) -> tuple[_OpenVoids, _TileVoids]:
        z = self.decoded(box, stored, z)
        runs = Runs.of(None if self.voids_drain or z.min() > -np.inf else z == -np.inf)
        levels = np.full(runs.body_count, np.inf, z.dtype)
        if runs.body_count:
            drained = runs.at(outlets_in(box, z, sinks, seas))
            levels[drained[drained >= 0]] = -np.inf
            _lowest_beside(z, runs.starts, runs.stops, runs.bodies, levels)
        ids = adjacency.rim(box)
        openings = OpenBodies.of(box, runs.body_count, runs.members(box, ids))
        summary = _OpenVoids(openings.rim, levels[openings.bodies], ids, z.flat[box.local(ids)])
        return summary, _TileVoids(stored, runs, BodyValues(levels, openings.bodies))

    def merge(
        self, box: Box, summaries: Sequence[_OpenVoids]
    ) -> tuple[_OpenVoids, tuple[BodyValues, list[Array]]]:
        bodies = JoinedBodies.of(box, [part.rim for part in summaries])
        levels = bodies.combined(np.minimum, np.inf, [part.levels for part in summaries])
        rims = JoinedCells([part.ids for part in summaries])
        z = rims.gather([part.z for part in summaries])
        beside = positions(rims.ids, adjacency.neighbours(box, bodies.cells.ids))
        heights = np.where((beside >= 0) & (z[beside] > -np.inf), z[beside], np.inf)
        np.minimum.at(levels, bodies.cells.bodies, heights.min(axis=1))

        openings = OpenBodies.of(box, bodies.body_count, bodies.cells)
        outer = adjacency.near_seams(box, rims.ids)
        summary = _OpenVoids(openings.rim, levels[openings.bodies], rims.ids[outer], z[outer])
        return summary, (BodyValues(levels, openings.bodies), bodies.numbers)

    def finish(self, box: Box, state: _TileVoids, answer: Array | None) -> SurfaceTile:
        levels = state.levels.final(answer) + 0  # Whether -0.0 or 0.0 won follows the tiling.
        voids = state.runs.only(np.isfinite(levels))
        lengths = voids.stops - voids.starts
        return SurfaceTile(state.stored, voids.cells(), np.repeat(levels[voids.bodies], lengths))


def at_end_of_data(z: Array, sea: Array | None, highest_shore: float) -> Array:
    """Return the cells beside open nodata or the grid's edge, or on a clip line in a collar of 0.

    Both rasters have a halo of one. Voids have a level in the surface, so they are not NaN.
    """
    at_end = beside(np.isnan(z))
    return at_end if sea is None else at_end | (beside(sea) & (inner(z) > highest_shore))


@kernel
def _lowest_beside(z: Array, starts: Array, stops: Array, bodies: Array, levels: Array) -> None:
    """Lower each body's level to that of the heights around its runs. Nodata is -inf."""
    height, width = z.shape
    for run in range(starts.size):
        lowest = levels[bodies[run]]
        if lowest == -np.inf:
            continue
        row, first = divmod(starts[run], width)
        stop = first + stops[run] - starts[run]
        for near in range(max(row - 1, 0), min(row + 2, height)):
            for own in z[near, max(first - 1, 0) : stop + 1]:
                lowest = own if -np.inf < own < lowest else lowest
        levels[bodies[run]] = lowest
