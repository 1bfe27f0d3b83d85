"""Rasters that follow flow paths: basins, links, orders, lengths and heights above streams."""

import math
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr

from xdrain._algorithms.flow.from_downstream import (
    Basins,
    Hand,
    LengthDown,
    PointWatershed,
    StreamLinks,
    Watershed,
)
from xdrain._algorithms.flow.from_upstream import LongestPath, Shreve
from xdrain._algorithms.flow.paths import AlongPaths, quantum
from xdrain._algorithms.flow.strahler import Strahler
from xdrain._geo import features
from xdrain._geo.features import Points
from xdrain._geo.grid import Raster
from xdrain._graph.engine import Cells
from xdrain._xarray import metadata as meta
from xdrain._xarray.job import ABSENT, Job, Other
from xdrain._xarray.lineage import recorded
from xdrain._xarray.options import Keywords, check_choice


def _along(job: Job, operation: AlongPaths, *inputs: Any, dtype: Any = np.int64) -> Cells:
    label = type(operation).__name__.lower()
    return job.sweep(label, operation, *inputs, dtype=dtype, halo=operation.halo)


@recorded
def basins(directions: Raster, **options: Unpack[Keywords]) -> Raster:
    """Label each cell by where its path ends: 1 + that cell's row-major index, north-up.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[1, 3, 4, 1]], dims=("y", "x")).hydro.flow_direction().hydro.basins().values
    array([[1, 1, 4, 4]])
    """
    job = Job(directions, options, "flow_direction")
    return job.result(_along(job, Basins(), job.codes()), meta.BASINS)


@recorded
def watershed(directions: Raster, outlets: "Points | Other", **options: Unpack[Keywords]) -> Raster:
    """Label each cell by the first outlet on its path, or 0.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    outlets
        (x, y) pairs in the raster's CRS, or a GeoDataFrame of points in any: the first point is
        label 1. Put gauges on the streams first, with `snap`. Or a raster of labels, such as
        `stream_links`.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[4, 3, 2, 1]], {"y": [0], "x": [0, 10, 20, 30]})
    >>> dem.hydro.flow_direction().hydro.watershed([(20, 0), (0, 0)]).values
    array([[2, 1, 1, 0]])
    """
    is_raster = isinstance(outlets, xr.DataArray | str) or (
        isinstance(outlets, np.ndarray) and outlets.ndim > 1 and outlets.shape[-1] != 2
    )
    job = Job(directions, options, "flow_direction", outlets=outlets if is_raster else ABSENT)
    if is_raster:
        cells = _along(job, Watershed(), job.codes(), job.labels("outlets"))
    else:
        ids = features.cells_under(outlets, job.grid, "outlet")
        _, first, where = np.unique(ids, return_index=True, return_inverse=True)
        for i in np.flatnonzero(first[where] != np.arange(ids.size))[:1]:
            raise ValueError(
                f"outlets {first[where[i]] + 1} and {i + 1} lie in the same cell, "
                "so one would have no watershed. Drop or move one"
            )
        cells = _along(job, PointWatershed(), job.codes(), features.numbered_cells(ids))
    return job.result(cells, meta.WATERSHED)


@recorded
def stream_links(directions: Raster, streams: Other = None, **options: Unpack[Keywords]) -> Raster:
    """Label each link: from a source or a junction down to the cell before the next junction.

    A label is 1 + the row-major index, north-up, of the link's last cell. Other cells are 0.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    streams
        A mask of stream cells. By default, the Dataset's.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> net = xr.DataArray([[3, 2, 1]], dims=("y", "x")).hydro.route(threshold=2)
    >>> net.hydro.stream_links().stream_links.values
    array([[0, 3, 3]])
    """
    job = Job(directions, options, "flow_direction", streams=streams)
    return job.result(_along(job, StreamLinks(), job.stream_codes()), meta.LINKS)


@recorded
def stream_order(
    directions: Raster,
    streams: Other = None,
    method: Literal["strahler", "shreve"] = "strahler",
    **options: Unpack[Keywords],
) -> Raster:
    """Return the order of each stream cell, and 0 off the streams.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    streams
        A mask of stream cells. By default, the Dataset's.
    method
        "strahler" (uint8) rises by one where streams of the same, highest order meet. "shreve"
        (int64) counts the sources upstream.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> net = xr.DataArray([[2, 1, 2]], dims=("y", "x")).hydro.route(threshold=1)
    >>> net.hydro.stream_order().stream_order.values
    array([[1, 2, 1]], dtype=uint8)
    """
    check_choice("method", method, ("strahler", "shreve"))
    job = Job(directions, options, "flow_direction", streams=streams)
    operation, dtype = (Strahler(), np.uint8) if method == "strahler" else (Shreve(), np.int64)
    cells = _along(job, operation, job.stream_codes(), dtype=dtype)
    return job.result(cells, meta.ORDER, long_name=f"{method.title()} stream order")


@recorded
def hand(
    directions: Raster, elevation: Other = None, streams: Other = None, **options: Unpack[Keywords]
) -> Raster:
    """Return each cell's height above the first stream cell on its path, or NaN if there is none.

    A stream cell in a void has no height, so the next one down that has a height counts.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    elevation
        The heights to measure on, which need not be those that were routed. By default, the
        Dataset's, unless streams or buildings were burned into them.
    streams
        A mask of stream cells. By default, the Dataset's.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> net = xr.DataArray([[9, 4, 1]], dims=("y", "x")).hydro.route(threshold=3)
    >>> net.hydro.hand().hand.values
    array([[8., 3., 0.]])
    """
    job = Job(directions, options, "flow_direction", elevation=elevation, streams=streams)
    heights, _ = job.array("elevation"), job.array("streams")
    if elevation is None and "burned" in meta.conditioning_of(heights):
        raise ValueError(
            "the Dataset's elevation is burned, which would add the burn to every height. "
            "Pass the original DEM as elevation=, or this one if that is what you mean"
        )
    z = job.heights("elevation")
    cells = _along(job, Hand(), job.codes(), z, job.mask("streams"), dtype=z.dtype)
    return job.result(cells, meta.HAND, units=meta.height_unit_name(*job.inputs["elevation"]))


@recorded
def flow_length(
    directions: Raster,
    direction: Literal["downstream", "upstream"] = "downstream",
    **options: Unpack[Keywords],
) -> Raster:
    """Return the length of each cell's path, in metres between the centres of cells.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    direction
        "downstream" is the length to the path's last cell. "upstream" is that of the longest path
        from a source.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[3, 2, 1]], {"y": [0], "x": [0, 30, 60]})
    >>> dem.hydro.flow_direction().hydro.flow_length().values
    array([[60., 30.,  0.]])
    """
    check_choice("direction", direction, ("downstream", "upstream"))
    job = Job(directions, options, "flow_direction")
    sizes = job.grid.cell_sizes
    unit = quantum(np.hypot(sizes.dx, sizes.dy).max(), math.prod(job.grid.shape))
    operation = LengthDown(unit) if direction == "downstream" else LongestPath(unit)
    cells = _along(job, operation, job.codes(), job.cell_sizes(operation.halo), dtype=np.float64)
    return job.result(cells, meta.LENGTH, long_name=f"flow length {direction}")
