"""Where the cells of our grid lie on another, which may have another CRS, or be curvilinear."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import pyproj
import xarray as xr
from affine import Affine

from xdrain._algorithms.geometry import lattice
from xdrain._algorithms.geometry.area_weights import Overlay, by_area
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._geo.curvilinear import Curvilinear
from xdrain._geo.features import extent
from xdrain._geo.geodesy import is_cylindrical, radians_across
from xdrain._geo.grid import Grid

#: The window of a box is found from this many points along each of its sides.
_PROBES = 33
#: Between cells that are larger, in metres, positions bend and wrap too much to be interpolated.
_LARGEST_ON_LATTICE = 30_000
_METRES_IN_DEGREE = 111_000
#: A position that is as near to the edge of a cell, as a share of it, is on it but for rounding.
_ROUNDING = 1e-7
#: Longitudes and latitudes that come without a CRS.
_WGS_84 = "EPSG:4326"


@dataclass(frozen=True)
class Sampler:
    """The way from our columns and rows to those of the other grid."""

    ours: Affine
    theirs: Affine | Curvilinear
    #: The other grid.
    whole: Box
    #: From ours to theirs, if they differ.
    crs_pair: tuple[str, str] | None
    #: Whether our cells are small enough for positions to be interpolated.
    on_lattice: bool
    #: The other grid's columns in a turn of the globe, if they are meridians.
    turn: float | None = None
    #: If its rows are latitudes: the radians in its unit, and its ellipsoid's squared eccentricity.
    globe: tuple[float, float] | None = None
    #: Where ``whole`` is a crop: its first column and row, and the middle column before the crop.
    corner: tuple[int, int] = (0, 0)
    middle: float = 0

    @classmethod
    def between(cls, ours: Grid, theirs: Grid, what: str) -> "Sampler":
        if theirs.lost_crs or (theirs.crs is not None and ours.crs is None):
            which = f"{what} was opened without its" if theirs.lost_crs else "the raster has no"
            raise ValueError(
                f"{what} is on another grid, and {which} CRS. Give it one with rio.write_crs"
            )
        pair, crs = None, theirs.crs or ours.crs
        if ours.crs is not None and theirs.crs is not None and ours.crs != theirs.crs:
            if ours.crs.is_engineering or theirs.crs.is_engineering:
                raise ValueError(f"{what} is in another CRS, and one of the two is a local one")
            pair = ours.crs.to_wkt(), theirs.crs.to_wkt()
        whole, transform = Box.whole(*theirs.shape), theirs.transform
        sampler = cls(ours.transform, transform, whole, pair, _has_small_cells(ours))
        if crs is not None and (crs.is_geographic or is_cylindrical(crs.srs)):
            turn = 2 * np.pi / radians_across(crs, transform.a, 0)
            turn = round(turn) if abs(turn - round(turn)) < _ROUNDING else turn
            sampler = replace(sampler, turn=turn, middle=whole.width / 2, globe=_globe(crs))
        if not sampler._meets(ours):
            raise _off_the_grid(what, extent(theirs), ours)
        return sampler

    @classmethod
    def onto_places(
        cls, ours: Grid, longitudes: xr.Variable, latitudes: xr.Variable, what: str
    ) -> "Sampler":
        """Return that of a grid which is known by the 2-D coordinates of its cells' centres."""
        if ours.crs is None or ours.crs.is_engineering:
            raise ValueError(
                f"{what} is placed by latitude and longitude, and the raster has no CRS that "
                "places it on the Earth. Give the raster one with rio.write_crs"
            )
        whole = Box.whole(latitudes.shape[0], latitudes.shape[1])
        if min(whole.shape) < 2:
            raise ValueError(
                f"{what} has one row or column, so the size of its cells is unknown: give it with "
                "its neighbours"
            )
        theirs, pair = Curvilinear.of(longitudes, latitudes, whole), (ours.crs.to_wkt(), _WGS_84)
        sampler = cls(ours.transform, theirs, whole, pair, _has_small_cells(ours))
        if not sampler._meets(ours):
            raise _off_the_grid(what, theirs.extent(), ours)
        # Of a large grid, that was an outline. The part under ours is read again, more closely.
        window = sampler.window(Box.whole(*ours.shape), whole_cells=True, margin=2 * theirs.stride)
        theirs = Curvilinear.of(longitudes, latitudes, window)
        if np.isnan(theirs.nodes).any():
            raise ValueError(
                f"{what} lacks the latitude or longitude of some cells near the grid. Give it a "
                "CRS with rio.write_crs, or crop it to the cells that have them"
            )
        return replace(sampler, theirs=theirs)

    def within(self, window: Box) -> "Sampler":
        return replace(self, whole=Box.whole(*window.shape), corner=(window.left, window.top))

    def positions(self, cols: Array, rows: Array, nudge: float = _ROUNDING) -> Array:
        """Return the other grid's columns and rows. Off the globe they are not finite.

        The ``nudge`` keeps a centre that is on a cell's edge from falling on either side by chance.
        """
        x, y = self.ours.c + self.ours.a * cols, self.ours.f + self.ours.e * rows
        if self.crs_pair is not None:
            x, y = _transformer(*self.crs_pair).transform(x, y)
        if isinstance(self.theirs, Curvilinear):
            cols, rows = self.theirs.positions(x, y)
        else:
            cols, rows = (x - self.theirs.c) / self.theirs.a, (y - self.theirs.f) / self.theirs.e
        cols, rows = cols + nudge, rows + nudge
        if self.turn is not None:  # The turn that is nearest to the grid.
            with np.errstate(invalid="ignore"):
                cols = cols - self.turn * np.floor((cols - self.middle) / self.turn + 0.5)
        return np.stack([cols - self.corner[0], rows - self.corner[1]])

    def window(self, box: Box, whole_cells: bool = False, margin: float = 0) -> Box:
        """Return a box of the other grid, which may be empty, that has all cells under ours.

        That is under their centres, or under any part of the ``whole_cells``.
        """
        probes = self._probes(box, 0 if whole_cells else 0.5)
        if not np.isfinite(probes).all():
            return self.whole
        # The grid may bend, or wrap, between two probes by as much as they lie apart.
        bend = sum(np.abs(np.diff(probes, 2, axis)).max(axis=(1, 2)) for axis in (1, 2))
        # Interpolated corners, and rounded latitudes and longitudes, stray a little further.
        reach = 2 * bend + margin + (whole_cells or isinstance(self.theirs, Curvilinear)) / 2
        size = self.whole.width, self.whole.height
        left, top = np.clip(np.floor(probes.min(axis=(1, 2)) - reach), 0, size).astype(int)
        right, bottom = np.clip(np.floor(probes.max(axis=(1, 2)) + reach) + 1, 0, size).astype(int)
        return Box(int(top), int(bottom), int(left), int(right), *self.whole.shape)

    def cells_under(self, window: Box, box: Box) -> Array:
        """Return the index in the ``window`` of the cell under each centre, or -1."""
        return lattice.cells_under(box, self.positions, window, self.on_lattice)

    def overlay(self, ours: Box) -> Overlay:
        """Return how the cells of our whole grid lie on the other."""
        if self.turn is not None:
            west = self.middle - self.turn / 2 - self.corner[0]
            return Overlay(self._corners, float(self.turn), west, west + self.turn, np.inf)
        # A cell that spans half their grid, and far more than our cells usually do, is cut in two.
        diagonals = np.abs(self._probes(ours, 0.5, 0.5) - self._probes(ours, 0.5, -0.5)).sum(axis=0)
        usual = np.median(diagonals[np.isfinite(diagonals)]) if np.isfinite(diagonals).any() else 0
        widest = max(self.whole.width / 2, 16 * float(usual))
        return Overlay(self._corners, 0.0, -np.inf, np.inf, widest)

    def _corners(self, box: Box) -> Array:
        """Return the positions of a box's corners, in which areas go as those on the ground do."""
        corners = lattice.corners(box, partial(self.positions, nudge=0), self.on_lattice)
        edges = np.rint(corners)
        with np.errstate(invalid="ignore"):  # Grids that line up must leave no slivers.
            np.copyto(corners, edges, where=np.abs(corners - edges) < _ROUNDING)
        if self.globe is not None and isinstance(self.theirs, Affine):
            radians, squared_eccentricity = self.globe
            top = (self.theirs.f + self.theirs.e * self.corner[1]) * radians
            by_area(corners[1].reshape(-1), top, -self.theirs.e * radians, squared_eccentricity)
        return corners

    def _probes(self, box: Box, inset: float, shift: float = 0) -> Array:
        spans = (box.left, box.right), (box.top, box.bottom)
        lines = (np.linspace(a + inset, b - inset, _PROBES) + shift for a, b in spans)
        cols, rows = np.meshgrid(*lines)
        return self.positions(cols, rows)

    def _meets(self, ours: Grid) -> bool:
        box = Box.whole(*ours.shape)
        return min(self.window(box).shape) > 0 and bool(np.isfinite(self._probes(box, 0.5)).any())


def lies_at(ours: Grid, longitudes: Array, latitudes: Array) -> bool:
    """Tell whether our four corner cells hold these places, which are north-up."""
    if ours.crs is None or ours.crs.is_engineering:
        return True
    x, y = _transformer(_WGS_84, ours.crs.to_wkt()).transform(longitudes, latitudes)
    rows, cols = (np.array([0.5, size - 0.5]) for size in ours.shape)
    own = ours.transform
    east, south = x - (own.c + own.a * cols), y - (own.f + own.e * rows[:, None])
    east = (east + 180) % 360 - 180 if ours.crs.is_geographic else east
    return bool((np.abs([east / own.a, south / own.e]) < 0.5).all())


def _has_small_cells(grid: Grid) -> bool:
    metres = _METRES_IN_DEGREE if grid.crs is not None and grid.crs.is_geographic else grid.unit
    return max(grid.steps) * metres <= _LARGEST_ON_LATTICE


def _globe(crs: pyproj.CRS) -> tuple[float, float] | None:
    if not crs.is_geographic or (ellipsoid := crs.ellipsoid) is None:
        return None
    ratio = ellipsoid.semi_minor_metre / ellipsoid.semi_major_metre
    return crs.axis_info[0].unit_conversion_factor, 1 - ratio**2


def _off_the_grid(what: str, its_extent: str, ours: Grid) -> ValueError:
    return ValueError(
        f"{what} lies off the grid: it has {its_extent}, and the grid has {extent(ours)}. "
        "Check the CRS of both"
    )


@lru_cache(maxsize=8)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)
