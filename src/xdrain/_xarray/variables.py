"""Find a call's inputs among a Dataset's variables, and put its results there."""

from collections.abc import Hashable, Iterable
from typing import Any

import xarray as xr

from xdrain._geo.axes import spatial_dims
from xdrain._geo.grid import holds_crs
from xdrain._xarray import metadata as meta

_ELEVATION_NAMES = frozenset(
    "elevation elev elv elevtn dem dtm dsm z height altitude topo topography".split()
)
_ELEVATION_STANDARD_NAMES = ("surface_altitude", "height_above_mean_sea_level")


def with_crs(dataset: xr.Dataset) -> xr.Dataset:
    """Make a coordinate again of a CRS that was reopened as a data variable."""
    named = {var.attrs.get("grid_mapping") for var in dataset.data_vars.values()}
    named |= {var.encoding.get("grid_mapping") for var in dataset.data_vars.values()}
    # open_mfdataset also repeats it along the dimensions that it joins.
    scalars = {
        name: xr.Variable((), 0, var.attrs)
        for name, var in dataset.data_vars.items()
        if name in named or holds_crs(var)
    }
    return dataset.drop_vars(scalars).assign_coords(scalars)


def select(dataset: xr.Dataset, name: Hashable) -> xr.DataArray:
    if name not in dataset.data_vars:
        raise ValueError(f"there is no variable {name!r}: the Dataset has {_listed(dataset)}")
    return dataset[name]


def candidates(dataset: xr.Dataset, *roles: str) -> list[Hashable]:
    """Return the variables that best fit the first of ``roles`` that any fits."""
    rasters = {
        name: var
        for name, var in dataset.data_vars.items()
        if var.dtype.kind in "biuf" and spatial_dims(var)
    }
    for role in roles:
        if role == "elevation":
            tiers = _elevations(rasters)
        elif role == "any":
            tiers = [list(rasters)]
        else:
            tiers = [
                [name for name, var in rasters.items() if meta.product_of(var) == role],
                [name for name in rasters if name == role],
            ]
        if found := next(filter(None, tiers), None):
            return found
    return []


def _elevations(rasters: dict[Hashable, xr.DataArray]) -> list[list[Hashable]]:
    possible = {
        name: var
        for name, var in rasters.items()
        if meta.product_of(var) in (None, meta.ELEVATION.name)
        and var.dtype != bool
        and name not in ("sinks", "streams")
    }
    named = [name for name, var in possible.items() if looks_like_elevation(var)]
    # Arithmetic keeps attrs, so a tag alone does not outrank a name.
    conditioned = [
        name
        for name, var in possible.items()
        if meta.conditioning_of(var)
        and (not named or name in named or set(map(str, named)) & set(meta.sources_of(var)))
    ]
    return [conditioned, named, list(possible)]


def find(dataset: xr.Dataset, *roles: str, keyword: str = "variable") -> xr.DataArray:
    names, what = candidates(dataset, *roles), roles[0]
    if len(names) > 1:
        raise ValueError(
            f"the Dataset is ambiguous: the {what} could be any of {_listed(names)}. "
            f"Choose one with {keyword}="
        )
    if not names:
        raise ValueError(
            f"the Dataset has no {what}: its variables are {_listed(dataset)}. "
            f"Make it first, or name it with {keyword}="
        )
    return dataset[names[0]]


def looks_like_elevation(array: xr.DataArray) -> bool:
    return (
        str(array.name).lower() in _ELEVATION_NAMES
        or array.attrs.get("standard_name") in _ELEVATION_STANDARD_NAMES
    )


def _listed(names: Iterable[Hashable]) -> str:
    return ", ".join(map(repr, names)) or "none"


def without(dataset: xr.Dataset, replaced: Iterable[Hashable]) -> xr.Dataset:
    """Drop variables, and every result that was derived from them."""
    gone = [name for name in replaced if name in dataset.data_vars]
    for name in gone:
        gone += [
            other
            for other, var in dataset.data_vars.items()
            if str(name) in meta.sources_of(var) and other not in gone
        ]
    return dataset.drop_vars(gone)


def with_results(dataset: xr.Dataset, results: Iterable[xr.DataArray]) -> xr.Dataset:
    """Add results under their names, and give every lazy variable their chunks."""
    dataset = meta.tidy(dataset)
    chunks: dict[Any, Any] = {}
    for result in results:
        missing = {k: v.variable for k, v in result.coords.items() if k not in dataset.variables}
        dataset = dataset.assign_coords(missing).assign({result.name: result.variable})
        chunks.update(result.variable.chunksizes)
    for variable in dataset.variables.values():
        if variable.chunks is not None:
            axes = {i: chunks[dim] for i, dim in enumerate(variable.dims) if dim in chunks}
            variable.data = variable.data.rechunk(axes, method="tasks")
    return dataset


def as_dataset(data: xr.DataArray | xr.Dataset) -> xr.Dataset:
    if not isinstance(data, xr.DataArray | xr.Dataset):
        raise TypeError(f"expected an xarray DataArray or Dataset, not {type(data).__name__}")
    meta.require_finished(data)
    if isinstance(data, xr.Dataset):
        return with_crs(data)
    name = meta.product_of(data) or meta.ELEVATION.name if data.name is None else data.name
    return data.to_dataset(name=name)
