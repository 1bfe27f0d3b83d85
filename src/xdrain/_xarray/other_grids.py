"""Settle where values lie that may be on another grid, and crop them to the part under ours."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._geo.axes import lonlat_names, rejoined, spatial_dims
from xdrain._geo.curvilinear import as_axes, read_coordinate
from xdrain._geo.grid import Grid, grid_mapping, with_crs_coordinate
from xdrain._geo.sampling import Sampler, lies_at
from xdrain._xarray import variables


def rasters_in(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return the variables that hold values, each with all that says where it lies."""
    dataset = with_places(dataset)
    bounds = {one.attrs.get("bounds") for one in dataset.coords.values()}
    names = [name for name in variables.candidates(dataset, "any") if name not in bounds]
    return {str(name): with_crs_coordinate(dataset[name], dataset.attrs) for name in names}


def with_places(dataset: xr.Dataset) -> xr.Dataset:
    """Make coordinates of a CRS, and of latitudes and longitudes, that are data variables."""
    names = lonlat_names(dataset.variables) or ()
    is_all = set(dataset.data_vars) <= set(names)  # Then they are the values.
    return variables.with_crs(dataset if is_all else dataset.set_coords(names))


def placed(
    main: xr.DataArray, ours: Grid, array: xr.DataArray, role: str
) -> tuple[xr.DataArray, Grid, Sampler] | None:
    """Return the crop, its grid and its sampler, or None if its cells are to pair up with ours."""
    array, what = with_crs_coordinate(array, {}), role if array.name is None else repr(array.name)
    if (places := _places(array, what)) is not None:
        if _pairs_up(main, ours, array, places):
            return None
        array = array.drop_vars([k for k, one in array.coords.items() if _is_spatial(one, places)])
        lon, lat = as_axes(*places) or places
        if lon.ndim == 2:
            theirs = Grid.without_coordinates(array, lat.dims)
            return _cropped(array, theirs, Sampler.onto_places(ours, lon, lat, what), ours)
        array = array.assign_coords({lon.dims[0]: lon, lat.dims[0]: lat})
        array = array.rename({lon.dims[0]: "lon", lat.dims[0]: "lat"}).copy(deep=False)
        array.rio.write_crs(4326, inplace=True)  # Otherwise it copies the cells.
    joined = rejoined(array)
    theirs = Grid.of(joined)
    axes = ours.y, ours.x, theirs.y, theirs.x
    is_as_given = places is None and joined is array
    if any(axis.centres is None for axis in axes) or (is_as_given and not ours.difference(theirs)):
        return None
    if theirs.shape == (1, 1) and theirs.stored is None:
        raise ValueError(f"{what} has one cell, whose size is unknown: give it with its neighbours")
    return _cropped(joined, theirs, Sampler.between(ours, theirs, what), ours)


def _places(array: xr.DataArray, what: str) -> tuple[xr.Variable, xr.Variable] | None:
    """Return the longitudes and latitudes that an array has besides its axes: 2-D, or both 1-D."""
    names, dims = lonlat_names(array.coords.variables), spatial_dims(array)
    if names is None or dims is None or _is_mapped(array):
        return None
    lon, lat = (array.coords.variables[name] for name in names)
    if lon.ndim == 1:
        return (lon, lat) if {*lon.dims, *lat.dims} == set(dims) else None
    if not set(dims) <= set(lon.dims):
        return None
    return _fixed(lon, dims, what), _fixed(lat, dims, what)


def _fixed(coordinate: xr.Variable, dims: tuple[Hashable, Hashable], what: str) -> xr.Variable:
    """WRF repeats its coordinates at every step."""
    steps = [dim for dim in coordinate.dims if dim not in dims]
    first, last = (coordinate.isel(dict.fromkeys(steps, i)).transpose(*dims) for i in (0, -1))
    if steps and not np.array_equal(read_coordinate(first), read_coordinate(last), equal_nan=True):
        raise ValueError(f"the cells of {what} move along {steps[0]!r}: give one step at a time")
    return first


def _is_mapped(array: xr.DataArray) -> bool:
    """Tell whether a grid mapping says where the cells are."""
    if grid_mapping(array) is None:
        return False
    grid = Grid.of(array)
    if grid.crs is None or grid.x.centres is None or grid.y.centres is None:
        return False
    # A mapping of plain latitude and longitude may only give the datum of the 2-D ones.
    is_plain = grid.crs.is_geographic and not grid.crs.is_derived
    return not is_plain or (grid.x.in_degrees and grid.y.in_degrees)


def _is_spatial(coordinate: xr.DataArray, places: tuple[xr.Variable, xr.Variable]) -> bool:
    along_grid = not {*places[0].dims, *places[1].dims}.isdisjoint(coordinate.dims)
    return along_grid or coordinate.ndim == 0  # A grid mapping has no dimension.


def _pairs_up(
    main: xr.DataArray, ours: Grid, array: xr.DataArray, places: tuple[xr.Variable, xr.Variable]
) -> bool:
    """Tell whether an array that has latitudes and longitudes is on our own grid."""
    dims = spatial_dims(array)
    assert dims is not None
    if tuple(array.sizes[dim] for dim in dims) != ours.shape:
        return False
    corners = _at_corners(places, dims, ours.shape)
    if (own := _places(main, "the raster")) is not None:
        return np.allclose(corners, _at_corners(own, ours.dims, ours.shape), 0, 1e-5, True)
    if ours.crs is None or ours.x.centres is None or ours.y.centres is None:
        return True  # Nothing tells where ours are, so the usual rules for pairing decide.
    lon, lat = (one[ours.north_up] for one in corners)
    return not ours.difference(Grid.of(array)) and lies_at(ours, lon, lat)


def _at_corners(
    places: tuple[xr.Variable, ...], dims: tuple[Hashable, Hashable], shape: tuple[int, int]
) -> Array:
    ends = {dim: [0, size - 1] for dim, size in zip(dims, shape, strict=True)}
    both = (one.isel(ends, missing_dims="ignore") for one in places)
    return np.stack([read_coordinate(one.set_dims(dict.fromkeys(dims, 2))) for one in both])


def _cropped(
    array: xr.DataArray, theirs: Grid, sampler: Sampler, ours: Grid
) -> tuple[xr.DataArray, Grid, Sampler]:
    window = sampler.window(Box.whole(*ours.shape), whole_cells=True)
    crop, axes = {}, []
    for axis, low, high in ((theirs.y, *window[:2]), (theirs.x, *window[2:4])):
        crop[axis.dim] = (
            slice(axis.size - high, axis.size - low) if axis.flipped else slice(low, high)
        )
        centres = None if axis.centres is None else axis.centres[low:high]
        axes.append(replace(axis, size=high - low, centres=centres))
    return array.isel(crop), replace(theirs, y=axes[0], x=axes[1]), sampler.within(window)
