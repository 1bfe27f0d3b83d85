"""Find where water goes, and how much of it."""

from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr

from xdrain._algorithms.directions.divergent import SHARES, DInfinity, Multiple
from xdrain._algorithms.directions.flats import D8
from xdrain._algorithms.flow.exact_sums import RowAreas, Sum, bound_of, weights_of, with_bound
from xdrain._algorithms.flow.from_upstream import Count, EqualAreas
from xdrain._algorithms.flow.spreading import spread
from xdrain._algorithms.terrain.stencils import Stencil, wetness
from xdrain._algorithms.tiles.decoding import Storage, at_least
from xdrain._algorithms.tiles.extremes import WithRange
from xdrain._calls.conditioning import d8, filled
from xdrain._calls.terrain import z_factor_of
from xdrain._geo.grid import Raster
from xdrain._graph.engine import Cells, Output, whole
from xdrain._xarray import metadata as meta
from xdrain._xarray.job import ABSENT, Job, Other, fits_in_memory
from xdrain._xarray.lineage import recorded
from xdrain._xarray.options import Keywords, Reading, check_choice, check_number


@recorded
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
    job = Job(dem, options, "elevation", sinks=sinks)
    if job.name is not None:
        raise ValueError("route gives several variables, so it takes no name=: rename them after")
    tags = meta.direction_tags(job.grid, "d8")
    job.cell_sizes(shape_only=True)  # A grid without distances is refused before any work.
    heights, surface, as_stored = filled(job, voids == "drain", surface=True)
    codes = d8(job, surface)
    del surface
    counts = _counts(job, codes)

    elevation = meta.describe_elevation(job.wrap(heights), job.main, "filled", as_stored)
    results = [elevation.rename(meta.ELEVATION.name)]
    chain = [(codes, meta.DIRECTIONS, tags), (counts, meta.ACCUMULATION, {})]
    if threshold is not None:
        chain.append((_streams(job, counts, Storage(), threshold), meta.STREAMS, {}))
    for cells, product, attrs in chain:
        result = meta.describe(job.wrap(cells), product, [results[-1].name], **attrs)
        results.append(result.rename(product.name))
    return job.collect(*results, replacing=job.main.name)


@recorded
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
    algorithm, dtype = {
        "d8": (D8(), np.uint8),
        "rho8": (D8(int(seed)), np.uint8),
        "dinf": (DInfinity(), np.float32),
        "mfd": (Multiple(exponent=float(exponent)), SHARES),
    }[method]
    job = Job(dem, options, "elevation", sinks=sinks)
    cells = d8(job, job.heights(), algorithm, dtype)
    if method == "mfd":
        cells = job.with_channels(cells, meta.NEIGHBOUR, np.float32)
    return job.result(cells, meta.DIRECTIONS, **meta.direction_tags(job.grid, method))


@recorded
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
    job = Job(directions, options, "flow_direction", weights=ABSENT if weights is None else weights)
    divergent = job.routing in meta.DIVERGENT
    if weights is None:
        counts = _spread(job, 1.0) if divergent else _counts(job, job.codes())
        return job.result(counts, meta.ACCUMULATION)
    sums = _spread(job, None, bool(skipna)) if divergent else _sums(job, bool(skipna))
    return job.result(sums, meta.WEIGHTED, units=job.array("weights").attrs.get("units"))


def _sums(job: Job, skipna: bool) -> Cells:
    codes, values = job.codes(), job.values("weights")
    outputs = [Output(values.dtype, weights_of), Output(np.float64, bound_of)]
    values, bound = job.engine.sweep("largest", WithRange(with_bound), values, outputs=outputs)
    return job.sweep("sum", Sum(skipna), codes, values, bound, dtype=np.float64)


def _spread(job: Job, weights: Any, skipna: bool = False) -> Cells:
    """Accumulate along divergent directions: these ``weights`` or, for None, the job's."""
    forced = job.settings.engine == "tiled"
    if forced or not fits_in_memory(job.grid.y.size * job.grid.x.size, 2):
        cause = 'engine="tiled" was asked for' if forced else "this one does not fit"
        raise ValueError(
            f"{job.routing!r} directions accumulate only with the whole raster in memory, and "
            f'{cause}. D8 and rho8 accumulate at any size: use flow_direction("d8") or "rho8"'
        )
    roles = [role for role in job.inputs if role == "main" or role.startswith("share")]
    planes = [job.stored(role) for role in roles] + (
        [job.values("weights")] if weights is None else []
    )
    storage = meta.storage_of(job.main)
    return whole("spread", partial(spread, storage, job.grid.proportions, weights, skipna), *planes)


@recorded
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
    job = Job(directions, options, "flow_direction")
    return job.result(areas(job), meta.AREA)


def areas(job: Job) -> Cells:
    area = job.grid.cell_sizes.area
    if job.routing in meta.DIVERGENT:
        return _spread(job, area[:, None])
    if area.min() == area.max():
        return job.sweep("area", EqualAreas(float(area[0])), job.codes(), dtype=np.float64)
    inputs = job.codes(), job.cell_sizes()
    return job.sweep("area", RowAreas(bound=float(area.max())), *inputs, dtype=np.float64)


@recorded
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
    job = Job(directions, options, "flow_direction", elevation=elevation)
    z, sizes = job.heights("elevation"), job.cell_sizes()
    stencil = Stencil("slope", z_factor=z_factor_of(job, z_factor, "elevation"))
    slopes = job.engine.map("slope", stencil, z, sizes, dtype=np.float32, halo=1)
    index = partial(wetness, float(min_slope))
    return job.result(
        job.engine.map("twi", index, areas(job), slopes, sizes, dtype=np.float32), meta.TWI
    )


@recorded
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
    job = Job(accumulation, options, "flow_accumulation", "upstream_area", "weighted_accumulation")
    job.require_accumulation()
    cells = _streams(job, job.stored(), meta.storage_of(job.main), threshold)
    return job.result(cells, meta.STREAMS)


def _counts(job: Job, codes: Cells) -> Cells:
    return job.sweep("accumulate", Count(), codes, dtype=np.int64)


def _streams(job: Job, cells: Cells, storage: Storage, threshold: float) -> Cells:
    return job.engine.map("streams", partial(at_least, storage, threshold), cells, dtype=np.uint8)
