"""Recognise the spatial dimensions of an array, their steps and their units."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.box import Array

NAMES = {"Y": ("y", "lat", "latitude", "northing"), "X": ("x", "lon", "longitude", "easting")}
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


def metres_in(unit: object) -> float | None:
    """Return the length of a named unit, or None for an unknown one."""
    name = str(unit).lower().replace("_", " ").replace("-", " ").strip()
    for candidate in (name, name.partition(" ")[0]):  # Also "m a.s.l." and "feet NAVD88".
        for metres, names in _METRES_IN.items():
            if candidate in names:
                return metres
    return None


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
            str(dim).lower() in NAMES[kind][1:3]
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
        named = [dim for dim in data.dims if str(dim).lower() in NAMES[kind]]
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
