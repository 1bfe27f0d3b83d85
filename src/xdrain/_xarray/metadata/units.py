"""The unit of heights."""

import xarray as xr

from xdrain._geo.axes import metres_in
from xdrain._geo.grid import Grid


def units_of(array: xr.DataArray) -> str | None:
    units = array.attrs.get("units")
    return str(units) if units else None


def height_unit(array: xr.DataArray, grid: Grid) -> float | None:
    """Return the metres in one unit of height, or None if the heights name an unknown unit."""
    named = (units_of(array) or "").strip()
    if named and named.lower() not in ("unknown", "none", "unspecified"):
        return metres_in(named)
    if grid.vertical_unit is not None:
        return grid.vertical_unit.metres
    projected = grid.crs is not None and grid.crs.is_projected and grid.unit != 1000
    return grid.unit if projected else 1.0


def height_unit_name(array: xr.DataArray, grid: Grid) -> str:
    """Name the unit of heights, for a result that is in the same."""
    if named := units_of(array):
        return named
    if grid.vertical_unit is not None:
        return "m" if grid.vertical_unit.metres == 1 else grid.vertical_unit.name
    in_crs_unit = grid.crs is not None and height_unit(array, grid) != 1
    return grid.crs.axis_info[0].unit_name if grid.crs and in_crs_unit else "m"
