"""Find where water goes, and how much of it."""

from functools import partial
from typing import Literal, Unpack

import numpy as np
import xarray as xr

from xdrain import _metadata as meta
from xdrain._algorithms.cells import Storage, at_least
from xdrain._algorithms.extremes import WithRange
from xdrain._algorithms.flats import D8
from xdrain._algorithms.fold import Count, EqualAreas
from xdrain._algorithms.sums import RowAreas, Sum, bound_of, weights_of, with_bound
from xdrain._graph.engine import Cells, Output
from xdrain._grid import Raster
from xdrain._job import ABSENT, Job
from xdrain._lineage import recorded
from xdrain._options import Keywords, Reading, check_choice, check_number
from xdrain.conditioning import Other, filled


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
    sizes = job.cell_sizes(D8.halo)
    heights, surface, as_stored = filled(job, voids == "drain", surface=True)
    codes = job.sweep("d8", D8(), surface, job.mask("sinks"), sizes, dtype=np.uint8, halo=D8.halo)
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
    dem: Raster, method: Literal["d8"] = "d8", sinks: Other = None, **options: Unpack[Keywords]
) -> Raster:
    """Point each cell at its steepest lower neighbour, and drain flats without changing heights.

    The codes are ESRI's: E 1, SE 2, S 4, SW 8, W 16, NW 32, N 64, NE 128. A cell with no way out
    is 0, so fill the DEM first. Nodata is 255.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    method
        "d8".
    sinks
        A boolean raster of cells that water may leave through. They get code 0.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[3, 2, 1]], dims=("y", "x")).hydro.flow_direction().values
    array([[1, 1, 1]], dtype=uint8)
    """
    check_choice("method", method, ("d8",))
    job = Job(dem, options, "elevation", sinks=sinks)
    sizes = job.cell_sizes(D8.halo)
    inputs = job.heights(), job.mask("sinks"), sizes
    codes = job.sweep("d8", D8(), *inputs, dtype=np.uint8, halo=D8.halo)
    return job.result(codes, meta.DIRECTIONS, **meta.direction_tags(job.grid, method))


@recorded
def flow_accumulation(
    directions: Raster, weights: Other = None, skipna: bool = False, **options: Unpack[Keywords]
) -> Raster:
    """Count the cells that drain through each cell, itself included, or sum their weights.

    Counts are int64, and 0 on nodata. Sums are float64, and are named ``weighted_accumulation``.
    They are added exactly and rounded once, down to 1e-45 of the largest weight.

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
    if weights is None:
        return job.result(_counts(job, job.codes()), meta.ACCUMULATION)
    codes, values = job.codes(), job.values("weights")
    outputs = [Output(values.dtype, weights_of), Output(np.float64, bound_of)]
    values, bound = job.engine.sweep("largest", WithRange(with_bound), values, outputs=outputs)
    sums = job.sweep("sum", Sum(bool(skipna)), codes, values, bound, dtype=np.float64)
    return job.result(sums, meta.WEIGHTED, units=job.array("weights").attrs.get("units"))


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
    if area.min() == area.max():
        return job.sweep("area", EqualAreas(float(area[0])), job.codes(), dtype=np.float64)
    inputs = job.codes(), job.cell_sizes()
    return job.sweep("area", RowAreas(bound=float(area.max())), *inputs, dtype=np.float64)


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
