"""Find where water goes, and how much of it."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr

from xdrain._algorithms.directions.divergent import DInfinity, Multiple
from xdrain._algorithms.directions.flats import D8, FlatDrainage
from xdrain._algorithms.flow.exact_sums import WeightedSum
from xdrain._algorithms.flow.from_upstream import Count
from xdrain._algorithms.terrain.stencils import Stencil, wetness
from xdrain._algorithms.tiles.decoding import Storage, at_least
from xdrain._algorithms.tiles.reductions import Extremes
from xdrain._calls.public import public
from xdrain._calls.steps import (
    directions_of,
    filled,
    keeps_storage,
    spread,
    upstream_areas,
    z_factor_of,
)
from xdrain._geo.grid import Raster
from xdrain._graph.layout import Cells
from xdrain._xarray import read
from xdrain._xarray.inputs import ABSENT, Other
from xdrain._xarray.metadata import nodata, products, tags, units
from xdrain._xarray.metadata.describing import describe, describe_elevation
from xdrain._xarray.options import Keywords, Reading, check_choice, check_number
from xdrain._xarray.plan import Plan
from xdrain._xarray.results import deliver, deliver_dataset


@public
def route(
    dem: Raster,
    threshold: float | None = None,
    sinks: Other = None,
    voids: Literal["cross", "drain"] = "cross",
    **options: Unpack[Reading],
) -> xr.Dataset:
    """Fill a DEM, find its D8 directions, and accumulate them.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    threshold
        How many cells must drain through a cell to make it a stream.
    sinks
        A boolean raster of cells that water may leave through, such as closed lakes.
    voids
        A void is nodata that does not reach the grid's edge, such as a radar gap. With "cross" it
        is filled, directed and counted like a pit, though its ``elevation`` stays nodata. With
        "drain", rivers end in it, as they do with the three separate calls.
    **options
        ``variable``, and those of `set_options`.

    Returns
    -------
    xarray.Dataset
        The filled ``elevation``, ``flow_direction``, ``flow_accumulation`` and, given a threshold,
        ``streams``.

    Examples
    --------
    >>> import xdrain
    >>> net = xdrain.synthetic_dem(300).hydro.route(threshold=100)
    >>> list(net)
    ['elevation', 'flow_direction', 'flow_accumulation', 'streams']
    """
    check_choice("voids", voids, ("cross", "drain"))
    if threshold is not None:
        check_number("threshold", threshold, above=0)
    plan = Plan.of(dem, options, "elevation", sinks=sinks)
    if plan.name is not None:
        raise ValueError("route gives several variables, so it takes no name=: rename them after")
    plan.cell_sizes(shape_only=True)  # A grid without distances is refused before any work.
    heights, surface = filled(plan, ["elevation", "surface"], voids_drain=voids == "drain")
    codes = directions_of(plan, surface, D8())
    del surface  # In memory, it is as large as the DEM.
    counts = plan.engine.sweep(Count(), codes=codes)

    routed = tags.direction_tags(plan.grid, "d8")
    results = [
        describe_elevation(plan.array(heights), plan.main, "filled", keeps_storage(plan)),
        describe(plan.array(codes), products.DIRECTIONS, [products.ELEVATION.name], **routed),
        describe(plan.array(counts), products.ACCUMULATION, [products.DIRECTIONS.name]),
    ]
    if threshold is not None:
        cells = _streams(plan, counts, Storage(), threshold)
        results.append(describe(plan.array(cells), products.STREAMS, [products.ACCUMULATION.name]))
    return deliver_dataset(plan, results, replacing=plan.main.name)


@public
def flow_direction(
    dem: Raster,
    method: Literal["d8", "rho8", "dinf", "mfd"] = "d8",
    sinks: Other = None,
    seed: int = 0,
    *,
    exponent: float = 1.0,
    **options: Unpack[Keywords],
) -> Raster:
    """Point each cell at its steepest lower neighbour, and drain flats without changing heights.

    The codes are ESRI's: E 1, SE 2, S 4, SW 8, W 16, NW 32, N 64, NE 128. A cell with no way out
    is 0, so fill the DEM first. Nodata is 255.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    method
        "d8", or "rho8", which draws between neighbours so that long paths follow the aspect.
        "dinf" gives float32 angles, in radians counter-clockwise from east, with -1 for no way
        out. "mfd" gives float32 shares along a new first dimension ``neighbour``, counter-clockwise
        from east. Both have NaN for nodata, and take D8's way across flats.
    sinks
        A boolean raster of cells that water may leave through. They get code 0.
    seed
        For "rho8". A draw depends on the seed and the cell's place alone.
    exponent
        For "mfd": the power of the slope in each share. Higher ones concentrate the flow.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[3, 2, 1]], dims=("y", "x")).hydro.flow_direction().values
    array([[1, 1, 1]], dtype=uint8)
    """
    check_choice("method", method, ("d8", "rho8", "dinf", "mfd"))
    check_number("seed", seed, least=0, whole=True)
    check_number("exponent", exponent, above=0)
    if exponent != 1 and method != "mfd":
        raise ValueError(f'exponent belongs to method="mfd", not {method!r}')
    methods: dict[str, FlatDrainage[Any]] = {
        "d8": D8(),
        "rho8": D8(int(seed)),
        "dinf": DInfinity(),
        "mfd": Multiple(float(exponent)),
    }
    plan = Plan.of(dem, options, "elevation", sinks=sinks)
    cells = directions_of(plan, read.heights(plan), methods[method])
    channels = tags.NEIGHBOUR if method == "mfd" else None
    routed = tags.direction_tags(plan.grid, method)
    return deliver(dem, plan, cells, products.DIRECTIONS, channels, **routed)


@public
def flow_accumulation(
    directions: Raster, weights: Other = None, skipna: bool = False, **options: Unpack[Keywords]
) -> Raster:
    """Count the cells that drain through each cell, itself included, or sum their weights.

    Counts are int64, and 0 on nodata. Sums are float64, and are named ``weighted_accumulation``.
    They are added exactly and rounded once, down to 1e-45 of the largest weight.

    With "dinf" and "mfd" directions, counts are float64 too, and the raster must fit in memory.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    weights
        A raster on the same grid. It may have further dimensions, such as time.
    skipna
        Count a missing weight as 0. By default it makes every cell downstream NaN.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> directions = xr.DataArray([[3, 2, 1]], dims=("y", "x")).hydro.flow_direction()
    >>> directions.hydro.flow_accumulation().values
    array([[1, 2, 3]])
    """
    plan = Plan.of(
        directions, options, "flow_direction", weights=ABSENT if weights is None else weights
    )
    if read.routing(plan) in tags.DIVERGENT:
        cells = spread(plan, skipna=bool(skipna))
    elif weights is None:
        cells = plan.engine.sweep(Count(), codes=read.codes(plan))
    else:
        values = read.values(plan, "weights")
        cells = plan.engine.sweep(
            WeightedSum(bool(skipna)),
            codes=read.codes(plan),
            weights=values,
            extremes=plan.engine.reduce(Extremes(), values=values),
        )
    if weights is None:
        return deliver(directions, plan, cells, products.ACCUMULATION)
    unit = units.units_of(plan.inputs["weights"].array)
    return deliver(directions, plan, cells, products.WEIGHTED, units=unit)


@public
def upstream_area(directions: Raster, **options: Unpack[Keywords]) -> Raster:
    """Return the ground area, in square metres, that drains through each cell, itself included.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[3, 2, 1]], {"y": [0], "x": [0, 30, 60]})
    >>> dem.hydro.flow_direction().hydro.upstream_area().values
    array([[ 900., 1800., 2700.]])
    """
    plan = Plan.of(directions, options, "flow_direction")
    return deliver(directions, plan, upstream_areas(plan), products.AREA)


@public
def twi(
    directions: Raster,
    elevation: Other = None,
    *,
    min_slope: float = 0.001,
    z_factor: float | None = None,
    **options: Unpack[Keywords],
) -> Raster:
    """Return the topographic wetness index, ``ln(a / tan(slope))``, as float32.

    ``a`` is the `upstream_area` over the cell's width, in metres, and the slope is that of `slope`.

    Parameters
    ----------
    directions
        Flow directions of any method, or a Dataset that has them.
    elevation
        The heights that give the slope. By default, the Dataset's.
    min_slope
        The least ``tan(slope)``, which keeps the index finite on flats.
    z_factor
        As for `slope`.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> net = xr.DataArray([[3, 2, 1]], dims=("y", "x")).hydro.route()
    >>> np.exp(net.hydro.twi().twi.values).round(3)
    array([[1., 2., 3.]], dtype=float32)
    """
    check_number("min_slope", min_slope, above=0)
    plan = Plan.of(directions, options, "flow_direction", elevation=elevation)
    z = read.heights(plan, "elevation")
    stencil = Stencil("slope", z_factor=z_factor_of(plan, z_factor, "elevation"))
    slopes = plan.engine.local(stencil, z=z, sizes=plan.cell_sizes(stencil.halo))
    inputs = upstream_areas(plan), slopes, plan.cell_sizes()
    index = plan.engine.map("twi", partial(wetness, float(min_slope)), *inputs, dtype=np.float32)
    return deliver(directions, plan, index, products.TWI)


@public
def streams(accumulation: Raster, threshold: float, **options: Unpack[Keywords]) -> Raster:
    """Mark with 1 the cells whose accumulation reaches a threshold, and all others with 0.

    Parameters
    ----------
    accumulation
        An accumulation or an upstream area, or a Dataset that has one.
    threshold
        The least value of a stream, in the array's own unit.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[1, 2, 3]], dims=("y", "x")).hydro.streams(2).values
    array([[0, 1, 1]], dtype=uint8)
    """
    check_number("threshold", threshold)
    plan = Plan.of(
        accumulation, options, "flow_accumulation", "upstream_area", "weighted_accumulation"
    )
    read.require_accumulation(plan)
    storage: Storage = nodata.storage_of(plan.main)
    if tags.is_accumulation(plan.main):  # A cell counts itself, so 0 is where there is none.
        storage = replace(storage, markers=(*storage.markers, plan.main.dtype.type(0)))
    cells = _streams(plan, read.stored(plan), storage, threshold)
    return deliver(accumulation, plan, cells, products.STREAMS)


def _streams(plan: Plan, cells: Cells, storage: Storage, threshold: float) -> Cells:
    return plan.engine.map("streams", partial(at_least, storage, threshold), cells, dtype=np.uint8)
