"""The grid of a mosaic: the one that is asked for, or the finest tile's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from xdrain._algorithms.tiles.box import Array, Window
from xdrain._geo.geodesy import horizontal_crs, lonlat
from xdrain._geo.projecting import CoordinateOperation, in_degrees, mapped, nearest_turn, roughly
from xdrain._io.mosaics.aligned_groups import SLACK, AlignedGroup, is_in_crs
from xdrain._io.mosaics.source_files import SourceFile, is_rotated
from xdrain._io.mosaics.warping import TIE, CellTransform

#: Cells that are this many times finer than the files' were given in the wrong unit.
_FINEST = 250
#: A tile's place on another grid is found from points this many cells apart along its outline.
_OUTLINE_STEP = 64
#: In cells. Some projections put the far side of the globe all but infinitely far.
_FARTHEST = 2.0**40


@dataclass(frozen=True)
class GridRequest:
    """What a user asks of the grid."""

    #: As WKT.
    crs: str | None = None
    resolution: tuple[float, ...] | None = None
    bounds: tuple[float, ...] | None = None

    @classmethod
    def of(cls, crs: object, resolution: object, bounds: object) -> "GridRequest":
        try:
            text = None if crs is None else CRS.from_user_input(crs).to_wkt()
        except ValueError:
            text = ""
        if text == "":
            raise ValueError(f'crs must be a CRS, such as "EPSG:32633", not {crs!r}')
        sizes = _numbers((resolution,) * 2 if isinstance(resolution, Real) else resolution)
        if sizes is not None and (len(sizes) != 2 or min(sizes) <= 0):
            raise ValueError(
                "resolution must be a positive number, or a cell's width and height, "
                f"not {resolution!r}"
            )
        sides = _numbers(bounds)
        if sides is not None and len(sides) != 4:
            raise ValueError(f"bounds must be 4 numbers: west, south, east, north. Not {bounds!r}")
        return cls(text, sizes, sides)

    def ordered(self, degrees: bool) -> "GridRequest":
        """Refuse bounds that are swapped. Those across the date line get an east beyond 180."""
        if self.bounds is None:
            return self
        west, south, east, north = self.bounds
        if degrees and 180 < west - east < 360:
            east += 360
        if west >= east or south >= north:
            raise ValueError(
                f"bounds are west, south, east, north, and {self.bounds} are swapped or empty"
            )
        if degrees and (east - west > 720 or south > 90 or north < -90):
            raise ValueError(f"bounds are in the result's CRS, and {self.bounds} are not degrees")
        return replace(self, bounds=(west, south, east, north))


def _numbers(given: object) -> tuple[float, ...] | None:
    """Return finite numbers, or none if there is anything else."""
    if given is None:
        return None
    items = np.ravel(np.array(given, object))
    real = all(isinstance(item, Real) and not isinstance(item, bool) for item in items)
    return tuple(map(float, items)) if real and all(map(math.isfinite, items)) else ()


@dataclass(frozen=True, eq=False)
class TargetGrid:
    """The grid of the result, and where each group of files lies on it."""

    groups: Sequence[AlignedGroup]
    crs: str | None
    transform: Affine
    #: The group whose grid this is, if any.
    base: AlignedGroup | None
    bounds: tuple[float, ...] | None

    @classmethod
    def of(cls, groups: Sequence[AlignedGroup], request: GridRequest) -> "TargetGrid":
        ranked = finest_first(groups, request.crs)
        finest, bounds = ranked[0], request.bounds
        crs = request.crs or finest.crs
        own = _cell_size(finest, crs, bounds)
        width, height = request.resolution or own
        for group in ranked if request.resolution else [finest]:
            if _has_cells(group, crs, width, height):
                return cls(groups, crs, group.transform, group, bounds)
        target = cls(groups, crs, Affine.scale(width, -height), None, bounds)
        too_fine = own[0] * own[1] > width * height * _FINEST**2
        if request.resolution and (too_fine or target._is_within_a_cell()):
            unit = horizontal_crs(crs).axis_info[0].unit_name if crs else "that of the coordinates"
            raise ValueError(
                f"a resolution of {width:g} x {height:g} gives "
                f"{'far too many cells' if too_fine else 'no more than one cell'}. Its unit is "
                f"the result's ({unit}), in which the files' cells are {own[0]:g} x {own[1]:g}. "
                "For another unit, also give crs= (--to-crs)"
            )
        return target

    @cached_property
    def mappings(self) -> dict[AlignedGroup, CellTransform]:
        """Return those of the groups that must be warped."""
        return {
            group: _mapping(group, self.crs, self.transform, self.bounds)
            for group in self.groups
            if group is not self.base
        }

    def place(self, group: AlignedGroup, window: Window, file: SourceFile) -> Array:
        """Return the top, bottom, left and right, in our cells, of a part of a group near a tile.

        They are NaN if it has no place in our CRS.
        """
        if group is self.base:
            return np.array(window, float)
        mapping = self.mappings[group]
        cols, rows = mapping.to_target(*_probes(window), file.longitude)
        if mapping.in_degrees == (False, True):  # A projected tile may hold a pole.
            for latitude in (90.0, -90.0):
                pole = mapped(~self.transform, np.array([-180.0, 180]), np.full(2, latitude))
                col, row = (places[0] for places in mapping.to_source(*pole))
                if window.left < col < window.right and window.top < row < window.bottom:
                    cols, rows = pole[0], np.append(rows, pole[1])
        sides = [end.reduce(axis, None) for axis in (rows, cols) for end in (np.fmin, np.fmax)]
        return np.clip(sides, -_FARTHEST, _FARTHEST)

    @cached_property
    def _places(self) -> dict[AlignedGroup, Array]:
        places = {}
        for group in self.groups:
            sides = np.array([self.place(group, at, file) for file, at in group.windows.items()])
            places[group] = sides[np.isfinite(sides).all(axis=1)]
        if not any(map(len, places.values())):
            raise ValueError("the files have no place in the CRS that is asked for: choose another")
        return places

    def _is_within_a_cell(self) -> bool:
        sides = np.concatenate(list(self._places.values()))
        return bool(max(np.ptp(sides[:, :2]), np.ptp(sides[:, 2:])) < 1.5)

    @cached_property
    def footprints(self) -> dict[AlignedGroup, Window]:
        """Return the cells whose centres lie within each group's sides, and at least one."""
        return {
            group: _centres_within(sides) for group, sides in self._places.items() if len(sides)
        }

    @cached_property
    def extent(self) -> Window:
        """Return the cells of the whole mosaic."""
        return Window.around(list(self.footprints.values()))

    @cached_property
    def window(self) -> Window:
        """Return those within the bounds, outward to whole cells."""
        if self.bounds is None and max(self.extent.shape) >= _FARTHEST:
            raise ValueError("the files reach beyond the map of the result's CRS: give bounds")
        if self.bounds is None:
            return self.extent
        west, south, east, north = self.bounds
        (left, top), (right, bottom) = (
            ~self.transform * at for at in ((west, north), (east, south))
        )
        # Bounds that were printed from a grid's own do not add a row for their last digit.
        starts = np.floor(np.clip([top, left], -_FARTHEST, _FARTHEST) + 1e-3)
        stops = np.maximum(np.ceil(np.clip([bottom, right], None, _FARTHEST) - 1e-3), starts + 1)
        window = Window(int(starts[0]), int(stops[0]), int(starts[1]), int(stops[1])) & self.extent
        if not window.size or not any(
            window.touches(sides).any() for sides in self._places.values()
        ):
            top, bottom, left, right = self.extent
            corners = (*self.transform * (left, bottom), *self.transform * (right, top))
            extent = ", ".join(f"{side:.9g}" for side in corners)
            raise ValueError(
                f"the bounds {self.bounds} touch no tile. They are west, south, east, north in the "
                f"result's CRS, in which the tiles lie within ({extent})"
            )
        return window


def _probes(window: Window) -> tuple[Array, Array]:
    """Return points on the outline, and a few inside: that of the whole globe bounds nothing."""
    top, bottom, left, right = window
    along = np.linspace(0, 4, 4 * (max(window.shape) // _OUTLINE_STEP + 8) + 1)
    cols = np.interp(along, range(5), [left, right, right, left, left])
    rows = np.interp(along, range(5), [top, top, bottom, bottom, top])
    inside = window.points(9)
    return np.append(cols, inside[0]), np.append(rows, inside[1])


def _centres_within(sides: Array) -> Window:
    cells = np.floor(sides + 0.5 + TIE).astype(np.int64)
    top, left = cells[:, 0].min(), cells[:, 2].min()
    bottom, right = max(cells[:, 1].max(), top + 1), max(cells[:, 3].max(), left + 1)
    return Window(int(top), int(bottom), int(left), int(right))


def finest_first(groups: Sequence[AlignedGroup], crs: str | None) -> list[AlignedGroup]:
    """Of equally fine groups, the first is in the given CRS, or else has the most cells."""
    if len(groups) == 1:
        return list(groups)
    # One latitude for all, or cells of degrees would seem finer the nearer they are to a pole.
    latitudes = [lonlat(s.first.grid.crs, *s.middle)[1] for s in groups if s.first.grid.crs]
    latitude = np.median(np.clip(latitudes or [0], -89, 89))

    def coarseness(group: AlignedGroup) -> tuple[float, bool, int]:
        area, own = abs(group.transform.determinant), group.first.grid.crs
        if own is not None:
            area *= (own.axis_info[0].unit_conversion_factor or 1) ** 2
            area *= 6_371_000**2 * np.cos(np.radians(latitude)) if own.is_geographic else 1
        cells = sum(window.size for window in group.windows.values())
        return float(f"{area:.4g}"), not (crs and is_in_crs(group.first, crs)), -cells

    return sorted(groups, key=coarseness)


def _has_cells(group: AlignedGroup, crs: str | None, width: float, height: float) -> bool:
    if is_rotated(group.transform) or not is_in_crs(group.first, crs):
        return False
    ratios = np.array([-group.transform.e / height, group.transform.a / width])
    return bool((np.abs(ratios - 1) * group.first.grid.shape).max() <= SLACK)


def _cell_size(
    group: AlignedGroup, crs: str | None, bounds: tuple[float, ...] | None
) -> tuple[float, float]:
    """Return the group's own in its own CRS, and otherwise that of a square of the same area."""
    own = group.transform
    if is_in_crs(group.first, crs):
        return math.hypot(own.a, own.d), math.hypot(own.b, own.e)
    focus = _focus(group, crs, bounds)
    col, row = ~own * focus
    corners = mapped(own, col + np.array([0, 1, 0]), row + np.array([0, 0, 1]))
    x, y = CoordinateOperation.between(group.crs, crs, *focus).forward(*corners)
    x = nearest_turn(x, x[0]) if in_degrees(crs) else x
    side = math.sqrt(abs((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])))
    if not side > 0:
        raise ValueError(
            f"{group.first.name} has no place in the CRS of the result: choose another"
        )
    return (float(f"{side:.3g}"),) * 2


def _focus(
    group: AlignedGroup, crs: str | None, bounds: tuple[float, ...] | None
) -> tuple[float, float]:
    """Return the point of a group that matters most: its middle, or that nearest the bounds'."""
    if bounds is None or crs is None or group.crs is None:
        return group.middle
    middle = (bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2
    x, y = roughly(crs, group.crs, *middle)
    if not np.isfinite([x, y]).all():
        return group.middle
    x = float(nearest_turn(np.array(x), group.middle[0])) if in_degrees(group.crs) else x
    col, row = np.clip(~group.transform * (x, y), 0.5, np.array(group.extent.shape[::-1]) - 0.5)
    return group.transform * (col, row)


def _mapping(
    group: AlignedGroup, crs: str | None, transform: Affine, bounds: tuple[float, ...] | None
) -> CellTransform:
    if is_in_crs(group.first, crs):
        operation = CoordinateOperation()
    else:
        operation = CoordinateOperation.between(group.crs, crs, *_focus(group, crs, bounds))
    degrees = in_degrees(group.crs), in_degrees(crs)
    return CellTransform(group.transform, transform, operation, degrees, group.middle[0])
