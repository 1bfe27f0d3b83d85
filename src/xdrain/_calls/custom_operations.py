"""Run a user's own operation, and check it: the functions of `xdrain.extend`."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias, Unpack

import dask
import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.compass import CODES
from xdrain._algorithms.tiles.contract import HEIGHTS, SIZES, Z_FACTOR, Input, Local, Sweep
from xdrain._calls.public import public
from xdrain._geo.grid import Grid, Raster
from xdrain._graph.layout import PerTile, Source
from xdrain._xarray import ground, read
from xdrain._xarray.inputs import ABSENT
from xdrain._xarray.metadata import products
from xdrain._xarray.metadata.products import Product
from xdrain._xarray.options import Keywords, Options
from xdrain._xarray.plan import Plan
from xdrain._xarray.results import deliver
from xdrain._xarray.variables import as_dataset

AnyOperation: TypeAlias = Local | Sweep[Any, Any, Any, Any]

#: `check_tiling` cuts a raster into about so many rows and columns of tiles, with each cache. Five
#: tiles or more along a side make a tree of two levels, and so try the merges of merges.
_TILINGS = ((2, 2, "retain"), (1, 7, "disk"), (7, 1, "evict"), (6, 5, "disk"))


def apply(
    operation: AnyOperation,
    raster: Raster,
    *,
    attrs: Mapping[str, object] | None = None,
    nodata: int | None = None,
    **inputs: Any,
) -> Raster:
    """Run an operation, and give its result as any call does: lazy if the raster is.

    Parameters
    ----------
    operation
        A `Local`, a `Sweep`, a `FromUpstream` or a `FromDownstream`.
    raster
        Its first input, or a Dataset that has that: directions for `CODES`, the ground or else the
        elevation for `HEIGHTS`, and any values otherwise.
    attrs
        Of the result, such as its ``long_name`` and ``units``.
    nodata
        The value that marks nodata in a result of integers. Floats have NaN.
    **inputs
        Its further rasters, by their inputs' names: arrays on the same grid, or names of the
        Dataset's variables. `HEIGHTS` is the Dataset's elevation by default. `SIZES` and `Z_FACTOR`
        need not be given. Also ``variable``, ``name``, and the options of `xdrain.set_options`.

    Examples
    --------
    >>> from xdrain.extend import HEIGHTS, Like, Local, apply
    >>> class RiseToTheEast(Local):
    ...     inputs, halo, dtype = (HEIGHTS,), 1, Like("z")
    ...     def apply(self, box, z):
    ...         return z[1:-1, 2:] - z[1:-1, 1:-1]
    >>> apply(RiseToTheEast(), xr.DataArray([[1.0, 4, 9]], dims=("y", "x"))).values
    array([[ 3.,  5., nan]])
    """
    if not isinstance(operation, Local | Sweep):
        raise TypeError(
            "operation must be an instance of a Local, a Sweep, a FromUpstream or a "
            f"FromDownstream, not {operation!r:.60}"
        )
    if operation.label in products.BY_NAME:
        raise ValueError(
            f"later calls would take the result for xdrain's own {operation.label}. "
            "Give the class another name, or another label"
        )
    # Options are no part of the fingerprint by which a write is resumed, so they go apart.
    options = {name: inputs.pop(name) for name in Keywords.__annotations__ if name in inputs}
    return _applied(raster, operation, inputs, attrs or {}, nodata, **options)


@public
def _applied(
    raster: Raster,
    operation: AnyOperation,
    given: Mapping[str, Any],
    attrs: Mapping[str, Any],
    nodata: int | None,
    **options: Unpack[Keywords],
) -> Raster:
    plan, roles = _plan(raster, operation, given, options)
    sources = {one.name: _source(plan, operation, one, roles) for one in operation.inputs}
    sources = {name: _read_only(source) for name, source in sources.items()}
    if isinstance(operation, Local):
        cells = plan.engine.local(operation, **sources)
    else:
        cells = plan.engine.sweep(operation, **sources)
    product = Product(operation.label, operation.label, nodata=nodata)
    return deliver(raster, plan, cells, product, "channel" if operation.channels else None, **attrs)


def _plan(
    raster: xr.DataArray | xr.Dataset,
    operation: AnyOperation,
    given: Mapping[str, Any],
    options: Keywords,
) -> tuple[Plan, dict[str, str]]:
    """Return the plan, and the role in it of each input that is a raster."""
    first, *others = (
        one for one in operation.inputs if one.name not in (SIZES.name, Z_FACTOR.name)
    )
    takes = {one.name for one in operation.inputs} - {first.name, SIZES.name}
    if unknown := sorted(set(given) - takes):
        raise TypeError(
            f"{operation.label} has no further input {unknown[0]!r}: "
            f"it takes {', '.join(sorted(takes)) or 'none'}"
        )
    if operation.factor != 1 or any(one.channels or one.coarse for one in operation.inputs):
        raise ValueError("apply takes inputs of one value a cell, and gives a result on their grid")
    if CODES.name in (one.name for one in others):
        raise ValueError("CODES must be the first input, since the directions set the grid")

    roles, rasters = {first.name: "main"}, {}
    for one in others:
        # A prefix keeps the user's names apart from the roles that a plan knows.
        role = roles[one.name] = "elevation" if one.name == HEIGHTS.name else f"input {one.name}"
        rasters[role] = given.get(one.name, None if role == "elevation" else ABSENT)
    kind = {CODES.name: "flow_direction", HEIGHTS.name: "elevation"}.get(first.name, "any")
    plan = Plan.of(raster, options, kind, **rasters).with_z_factor(given.get(Z_FACTOR.name))
    return ground.for_measuring(plan, options) if kind == "elevation" else plan, roles


def _source(
    plan: Plan, operation: AnyOperation, declared: Input, roles: Mapping[str, str]
) -> Source:
    if declared.name == SIZES.name:
        return plan.cell_sizes(operation.halo)
    if declared.name == Z_FACTOR.name:
        if HEIGHTS.name not in roles:
            raise ValueError("Z_FACTOR is the unit of HEIGHTS, which must be an input too")
        metres = read.z_factor(plan, roles[HEIGHTS.name])
        return PerTile(lambda box: metres, metres)
    role = roles[declared.name]
    if role not in plan.inputs:
        if declared.optional:
            return None
        raise ValueError(f"{operation.label} needs the raster {declared.name}=")
    if declared.name == CODES.name:
        return read.codes(plan)
    if declared.name == HEIGHTS.name:
        return read.heights(plan, role)
    return read.values(plan, role)


def _read_only(source: Source) -> Source:
    """In memory, decoded cells may be the user's own array, which a step must not change."""
    if not isinstance(source, np.ndarray):
        return source
    view = source.view()
    view.flags.writeable = False
    return view


def check_tiling(operation: AnyOperation, raster: Raster, **inputs: Any) -> None:
    """Raise a ValueError, which names a cell, if one of some tilings changes any bit of the result.

    It runs the operation five times, and once in memory, so give it a few hundred cells a side of
    real terrain. It can find a fault, and cannot prove that there is none.

    Parameters
    ----------
    operation, raster, **inputs
        As for `apply`, without the options of `xdrain.set_options`.
    """
    if chosen := sorted(set(inputs) & set(Options.__annotations__)):
        raise TypeError(f"check_tiling chooses {chosen[0]} for itself")
    name = inputs["name"] = inputs.get("name") or operation.label

    def result(**options: Any) -> xr.DataArray:
        with dask.config.set(scheduler="sync"):
            found = apply(operation, raster, **inputs, **options)
            return as_dataset(found)[name].compute()

    whole = result(engine="in_memory")
    height, width = Grid.of(whole).shape
    for rows, cols, cache in _TILINGS:
        tile_size = math.ceil(height / rows), math.ceil(width / cols)
        tiled = result(engine="tiled", tile_size=tile_size, cache=cache)
        differs = ((tiled != whole) & (tiled.notnull() | whole.notnull())).values
        if differs.any():
            cell = np.unravel_index(differs.argmax(), differs.shape)
            place = ", ".join(f"{dim}={i}" for dim, i in zip(whole.dims, cell, strict=True))
            raise ValueError(
                f"{operation.label} depends on the tiling. At isel({place}) it gives "
                f"{tiled.values[cell]} in tiles of {tile_size}, and {whole.values[cell]} in one. "
                f"{differs.sum():,} of {differs.size:,} cells differ"
            )
