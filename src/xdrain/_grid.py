"""A raster's axes, CRS and cell sizes, always in north-up terms."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyproj
import rioxarray  # noqa: F401  (registers .rio)
import xarray as xr
from affine import Affine

from xdrain._algorithms.tiles import Array, Box

Raster = TypeVar("Raster", xr.DataArray, xr.Dataset)
"""A DataArray gives a DataArray, and a Dataset gives a Dataset."""

_NAMES = {"Y": ("y", "lat", "latitude", "northing"), "X": ("x", "lon", "longitude", "easting")}
_STANDARD_NAMES = {
    "Y": ("latitude", "projection_y_coordinate", "grid_latitude"),
    "X": ("longitude", "projection_x_coordinate", "grid_longitude"),
}
_DEGREES = {
    "Y": ("degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen"),
    "X": ("degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee"),
}
_METRES_IN = {
    1.0: ("m", "meter", "meters", "metre", "metres"),
    0.1: ("dm", "decimeter", "decimeters", "decimetre", "decimetres"),
    0.01: ("cm", "centimeter", "centimeters", "centimetre", "centimetres"),
    0.001: ("mm", "millimeter", "millimeters", "millimetre", "millimetres"),
    1000.0: ("km", "kilometer", "kilometers", "kilometre", "kilometres"),
    0.3048: ("ft", "foot", "feet", "international foot", "international feet"),
    1200 / 3937: ("us survey foot", "us survey feet", "us ft", "ftus", "foot us", "survey foot"),
}


def metres_in(unit: Any) -> float | None:
    """Return the length of a named unit, or None for an unknown one."""
    name = str(unit).lower().replace("_", " ").replace("-", " ").strip()
    for candidate in (name, name.partition(" ")[0]):  # Also "m a.s.l." and "feet NAVD88".
        for metres, names in _METRES_IN.items():
            if candidate in names:
                return metres
    return None


class CellSizes(NamedTuple):
    """The width, height and area of each row's cells, in metres on the ground."""

    dx: Array
    dy: Array
    area: Array

    def around(self, box: Box, halo: int) -> "CellSizes":
        rows = np.clip(np.arange(box.top - halo, box.bottom + halo), 0, box.height - 1)
        return CellSizes(*(values[rows] for values in self))


@dataclass(frozen=True, eq=False)
class Axis:
    """One spatial dimension. ``centres`` run west to east or north to south, if there are any."""

    dim: Hashable
    size: int
    centres: Array | None
    flipped: bool
    in_degrees: bool
    unit: float | None

    @classmethod
    def of(cls, data: xr.DataArray, dim: Hashable, kind: str) -> "Axis":
        coord = data.coords[dim] if dim in data.coords else None  # noqa: SIM401  (`get` invents one)
        attrs = {} if coord is None else coord.attrs
        in_degrees = (
            str(dim).lower() in _NAMES[kind][1:3]
            or attrs.get("standard_name") == _STANDARD_NAMES[kind][0]
            or str(attrs.get("units")).lower() in _DEGREES[kind]
        )
        if coord is None:
            return cls(dim, data.sizes[dim], None, False, False, None)
        centres = coord.values
        if centres.dtype.kind not in "iuf" or not np.isfinite(centres).all():
            raise ValueError(f"the coordinates of {dim!r} must be finite numbers")
        if centres.dtype.kind != "f":
            centres = centres.astype(np.float64)
        if in_degrees and kind == "X" and 180 < np.abs(np.diff(centres)).max(initial=0) < 360:
            centres = np.unwrap(centres, period=360)
        steps = np.diff(centres)
        if (steps > 0).any() and (steps < 0).any():
            raise ValueError(f"the coordinates of {dim!r} are out of order: use sortby({dim!r})")
        flipped = bool(centres[-1] > centres[0] if kind == "Y" else centres[-1] < centres[0])
        unit = metres_in(attrs.get("units"))
        return cls(
            dim, centres.size, centres[::-1] if flipped else centres, flipped, in_degrees, unit
        )

    @cached_property
    def spacing(self) -> tuple[float, float] | None:
        """Return the step and how far off it may be, or None if the coordinates give no step."""
        if self.centres is None or self.size < 2:
            return None
        centres = self.centres.astype(np.float64)
        step = abs(centres[-1] - centres[0]) / (self.size - 1)
        jitter = np.abs(centres - np.linspace(centres[0], centres[-1], self.size)).max()
        largest = np.abs(self.centres).max()
        single = (centres.astype(np.float32) == centres).all()
        if not step or jitter > max(step / 50, 2 * single * np.spacing(np.float32(largest))):
            raise ValueError(
                f"the coordinates of {self.dim!r} are unevenly spaced, so cells have no one size. "
                "Resample the raster to a regular grid"
            )
        doubt = 2 * max(float(np.spacing(largest)), jitter) / (self.size - 1)
        # The plainest number that fits, so that a crop has the step of the whole.
        close = min(doubt, 1e-3 * step)
        plain = (float(f"{step:.{digits}g}") for digits in range(1, 18))
        return next(value for value in plain if abs(value - step) <= close), min(doubt, step / 100)

    def matches(self, other: "Axis") -> bool:
        if self.size != other.size or self.centres is None or other.centres is None:
            return self.size == other.size
        step = np.abs(np.diff(self.centres)).mean() if self.size > 1 else 0
        rounding = max(np.spacing(np.abs(axis).max()) for axis in (self.centres, other.centres))
        return bool(np.abs(self.centres - other.centres).max() <= max(step / 50, 4 * rounding))


def spatial_dims(data: xr.DataArray) -> tuple[Hashable, Hashable] | None:
    """Return the y and x dimensions, or None if the array does not have both."""
    found = []
    for kind in "YX":
        named = [dim for dim in data.dims if str(dim).lower() in _NAMES[kind]]
        labelled = [
            dim
            for dim in data.dims
            if dim in data.coords
            and (
                str((attrs := data.coords[dim].attrs).get("axis")).upper() == kind
                or attrs.get("standard_name") in _STANDARD_NAMES[kind]
                or str(attrs.get("units")).lower() in _DEGREES[kind]
            )
        ]
        found.append(named or labelled)
    rows, cols = found
    if len(rows) == len(cols) == 1 and rows != cols:
        return rows[0], cols[0]
    if data.ndim >= 2 and not (rows or cols or set(data.dims[-2:]) & set(data.coords)):
        return data.dims[-2], data.dims[-1]
    return None


def grid_mapping(data: xr.DataArray) -> Hashable | None:
    """Return the name of the coordinate that holds the CRS."""
    named = data.encoding.get("grid_mapping", data.attrs.get("grid_mapping"))
    if named in data.coords:
        return named
    return next((name for name, coord in data.coords.items() if holds_crs(coord)), None)


def holds_crs(variable: xr.DataArray) -> bool:
    marks = {"crs_wkt", "spatial_ref", "grid_mapping_name", "GeoTransform"}
    return variable.size == 1 and not marks.isdisjoint(variable.attrs)


@lru_cache(maxsize=32)
def _parse_crs(text: str) -> pyproj.CRS:
    crs = pyproj.CRS(text)
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    return crs.source_crs if crs.is_bound and crs.source_crs else crs


@dataclass(frozen=True, eq=False)
class Grid:
    y: Axis
    x: Axis
    #: The horizontal CRS.
    crs: pyproj.CRS | None
    #: The transform that the raster was stored with. Slicing leaves it stale.
    stored: Affine | None
    curved: bool

    @classmethod
    def of(cls, data: xr.DataArray) -> "Grid":
        dims = spatial_dims(data)
        if dims is None:
            raise ValueError(
                f"a raster needs two spatial dimensions, and this array has {data.dims}. "
                "Name them y and x, or lat and lon"
            )
        if not data.size:
            raise ValueError(f"the raster is empty: its sizes are {dict(data.sizes)}")
        y, x = Axis.of(data, dims[0], "Y"), Axis.of(data, dims[1], "X")
        mapping = grid_mapping(data)
        probe = data.copy(deep=False)
        if mapping is not None:
            probe.encoding["grid_mapping"] = mapping
        declared = probe.rio.crs
        crs = _parse_crs(declared.to_wkt()) if declared else None
        if crs is None and y.in_degrees and x.in_degrees:
            crs = _parse_crs("EPSG:4326")
        text = None if mapping is None else data.coords[mapping].attrs.get("GeoTransform")
        numbers = text.split() if isinstance(text, str) else text
        stored = None if numbers is None else Affine.from_gdal(*map(float, numbers))
        curved = y.centres is None and any(
            set(coord.dims) == set(dims)
            and str(name).lower().removesuffix("c") in _NAMES["X"] + _NAMES["Y"]
            for name, coord in data.coords.items()
        )
        return cls(y, x, crs, stored, curved)

    @property
    def dims(self) -> tuple[Hashable, Hashable]:
        return self.y.dim, self.x.dim

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    def require_same(self, other: "Grid", what: str) -> None:
        if not (self.y.matches(other.y) and self.x.matches(other.x)):
            shapes = " x ".join(map(str, other.shape)), " x ".join(map(str, self.shape))
            cause = "{} cells, not {}".format(*shapes) if other.shape != self.shape else ""
            cause = cause or "its coordinates differ"
        elif self.crs and other.crs and not same_place(self.anchor, other.crs):
            cause = f"its CRS is {other.crs.name}, not {self.crs.name}"
        else:
            return
        raise ValueError(
            f"{what} is on another grid ({cause}). "
            "Put it on this one first, for example with rio.reproject_match"
        )

    @cached_property
    def steps(self) -> tuple[float, float]:
        """Return a cell's width and height in the units of the coordinates."""
        stored = self.stored
        if self.curved or (stored and abs(stored.b) + abs(stored.d) > 1e-9 * abs(stored.a)):
            raise ValueError(
                "the grid is rotated or curvilinear, and this call needs distances. "
                "Reproject it to a north-up grid, for example with rio.reproject"
            )
        x, y = self.x.spacing, self.y.spacing
        if stored:
            x, y = _stored_step(x, abs(stored.a)), _stored_step(y, abs(stored.e))
        (dx, doubt_x), (dy, doubt_y) = x or y or (1.0, 0.0), y or x or (1.0, 0.0)
        if abs(dx - dy) <= 2 * (doubt_x + doubt_y) + 1e-12 * dx:
            dx = dy = dx if doubt_x <= doubt_y else dy
        return dx, dy

    @cached_property
    def transform(self) -> Affine:
        """Return the transform from north-up (column, row) to the corners of cells."""
        dx, dy = self.steps
        left, top = (self.stored.c, self.stored.f) if self.stored else (-dx / 2, dy / 2)
        if self.x.centres is not None:
            left = float(self.x.centres[0]) - dx / 2
        if self.y.centres is not None:
            top = float(self.y.centres[0]) + dy / 2
        if self.stored:
            left, top = _snapped(left, self.stored.c, dx), _snapped(top, self.stored.f, dy)
        return Affine(dx, 0, left, 0, -dy, top)

    @cached_property
    def anchor(self) -> tuple[float, ...]:
        """Return a point's x, y, longitude and latitude: a print of the CRS, in any spelling."""
        x, y = (
            0.0 if axis.centres is None else float(axis.centres[axis.size // 2])
            for axis in (self.x, self.y)
        )
        return (x, y, *_lonlat(self.crs, x, y)) if self.crs else ()

    @property
    def unit(self) -> float:
        """Return the metres in one unit of projected coordinates."""
        if self.crs is None or self.crs.is_geographic:
            return 1.0 if self.crs else self.x.unit or 1.0
        if self.x.unit == 1000:  # CF files give kilometres with a CRS in metres.
            return self.x.unit
        return float(self.crs.axis_info[0].unit_conversion_factor or 1.0)

    @cached_property
    def cell_sizes(self) -> CellSizes:
        dx, dy = self.steps
        crs, rows = self.crs, np.arange(self.y.size)
        if crs is None and self._looks_like_degrees():
            raise ValueError(
                "the coordinates look like degrees, and there is no CRS to say so. Give one, "
                'for example with dem.rio.write_crs("EPSG:4326")'
            )
        if crs is None or not (crs.is_geographic or _is_mercator(crs)):
            width, height = np.full(rows.size, dx * self.unit), np.full(rows.size, dy * self.unit)
            return CellSizes(width, height, width * height)
        northing = self.transform.f - dy * (rows + np.array([[0.0], [0.5], [1.0]]))
        if crs.is_geographic:
            radians = crs.axis_info[0].unit_conversion_factor
            if np.abs(northing[1]).max() * radians > np.pi / 2 * (1 + 1e-6):
                raise ValueError(
                    f"the CRS is {crs.name}, but {self.y.dim!r} goes beyond the poles. "
                    "Give the right one with rio.write_crs"
                )
            edges = np.clip(northing * radians, -np.pi / 2, np.pi / 2)
            return _on_ellipsoid(crs, edges, dx * radians, np.full(rows.size, dy * radians))
        edges = np.radians(_lonlat(crs, np.zeros_like(northing), northing)[1])
        west, east = _lonlat(crs, np.array([0, dx]), np.zeros(2))[0]
        return _on_ellipsoid(crs, edges, np.radians((east - west) % 360), edges[0] - edges[2])

    def _looks_like_degrees(self) -> bool:
        x, y = self.x.centres, self.y.centres
        if x is None or y is None or self.x.unit or max(self.steps) >= 1:
            return False
        return bool(np.abs(x).max() <= 360 and np.abs(y).max() <= 90)


def _stored_step(spacing: tuple[float, float] | None, stored: float) -> tuple[float, float]:
    """Prefer the stored transform's step, which is exact, if the coordinates still agree."""
    step, doubt = spacing or (stored, 0.0)
    return (stored if abs(stored - step) <= 2 * doubt else step), doubt


def _snapped(edge: float, stored: float, step: float) -> float:
    exact = stored + round((edge - stored) / step) * step
    return exact if abs(exact - edge) < 1e-6 * step else edge


def same_place(anchor: tuple[float, ...], crs: pyproj.CRS) -> bool:
    """Tell whether ``crs`` puts a grid's `Grid.anchor` where the grid's own CRS did."""
    found = _lonlat(crs, anchor[0], anchor[1])
    return bool(np.allclose(found, anchor[2:], rtol=0, atol=1e-6, equal_nan=True))


def _is_mercator(crs: pyproj.CRS) -> bool:
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
    return method.startswith(("Mercator", "Popular Visualisation"))


def _lonlat(crs: pyproj.CRS, x: Any, y: Any) -> Any:
    if not crs.is_projected:
        return x, y
    return _unprojection(crs.srs).transform(x, y)


@lru_cache(maxsize=32)
def _unprojection(text: str) -> pyproj.Transformer:
    crs = pyproj.CRS(text)
    return pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)


def _on_ellipsoid(crs: pyproj.CRS, latitudes: Array, across: float, along: Array) -> CellSizes:
    """Size cells from the latitudes of their tops, centres and bottoms, and their angles."""
    ellipsoid = crs.ellipsoid
    assert ellipsoid is not None
    major = ellipsoid.semi_major_metre
    squared = 1 - (ellipsoid.semi_minor_metre / major) ** 2
    bulge = 1 - squared * np.sin(latitudes) ** 2
    parallel = major / np.sqrt(bulge) * np.cos(latitudes)
    meridian = major * (1 - squared) / bulge**1.5
    top, centre, bottom = parallel * meridian
    # A row on the pole keeps half its cell.
    span = np.where(np.abs(latitudes).max(axis=0) < np.pi / 2, along, latitudes[0] - latitudes[2])
    area = (top + 4 * centre + bottom) / 6 * across * span  # Simpson's rule.
    return CellSizes(parallel[1] * across, meridian[1] * along, area)


def georeferenced(cells: Any, transform: Affine, crs: Any) -> xr.DataArray:
    """Return a (y, x) array with the coordinates of a transform."""
    array = xr.DataArray(cells, dims=("y", "x"))
    if not (transform.b or transform.d):
        y = transform.f + transform.e * (np.arange(array.shape[0]) + 0.5)
        x = transform.c + transform.a * (np.arange(array.shape[1]) + 0.5)
        array = array.assign_coords(y=y, x=x)
    array.rio.write_transform(transform, inplace=True)
    if crs:
        array.rio.write_crs(crs, inplace=True)
        if "x" in array.coords:
            array.rio.write_coordinate_system(inplace=True)
    return array
