"""From rasters to lines and polygons. These calls compute, and need the "vector" extra."""

import math
from typing import TYPE_CHECKING, Unpack

import xarray as xr

from xdrain._algorithms.flow.paths import quantum
from xdrain._algorithms.tiles.box import Box
from xdrain._algorithms.vectors.reaches import FindStreamCells, reaches
from xdrain._calls.public import public
from xdrain._calls.totals import upstream_areas
from xdrain._extras import require
from xdrain._geo import features
from xdrain._geo.outlines import Outlines, joined
from xdrain._xarray import read
from xdrain._xarray.inputs import Other
from xdrain._xarray.options import Reading
from xdrain._xarray.plan import Plan

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@public
def stream_network(
    directions: xr.DataArray | xr.Dataset, streams: Other = None, **options: Unpack[Reading]
) -> "GeoDataFrame":
    """Return one line for each link, running downstream through the centres of its cells.

    A line ends where the next one begins. Memory follows the number of stream cells.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    streams
        A mask of stream cells. By default, the Dataset's.
    **options
        ``variable``, and those of `set_options`.

    Returns
    -------
    geopandas.GeoDataFrame
        ``id`` is the link's label in `stream_links`, and ``downstream_id`` that of the next link,
        or 0. ``order`` is Strahler's, ``length`` is in metres, and ``upstream_area`` is in square
        metres, at the link's last cell.

    Examples
    --------
    >>> dem = xr.DataArray([[3, 2, 1]], {"y": [0], "x": [0, 30, 60]})
    >>> dem.hydro.route(threshold=2).hydro.stream_network().geometry[0].wkt
    'LINESTRING (30 0, 60 0)'
    """
    shapely = require("shapely")
    plan = Plan.of(directions, options, "flow_direction", streams=streams)
    plan.require_one_slice()
    codes, area = read.stream_codes(plan), upstream_areas(plan)
    tiles = plan.engine.reduce_now(FindStreamCells(), codes=codes, area=area)
    columns, vertices, owners = reaches(Box.whole(*plan.grid.shape), tiles, plan.grid.cell_sizes)
    lines = shapely.linestrings(vertices, indices=owners) if owners.size else []
    return features.frame(columns, lines, plan.grid)


@public
def polygons(labels: xr.DataArray | xr.Dataset, **options: Unpack[Reading]) -> "GeoDataFrame":
    """Return one valid polygon or multipolygon for each label but 0.

    Parameters
    ----------
    labels
        A raster of whole numbers, or a Dataset that has a watershed or basins.
    **options
        ``variable``, and those of `set_options`.

    Returns
    -------
    geopandas.GeoDataFrame
        ``label``, in rising order, and its ground ``area`` in square metres.

    Examples
    --------
    >>> xr.DataArray([[7, 7, 0]], {"y": [5], "x": [5, 15, 25]}).hydro.polygons().bounds
       minx  miny  maxx  maxy
    0   0.0   0.0  20.0  10.0
    """
    require("shapely")
    plan = Plan.of(labels, options, "watershed", "basins", "stream_links", "any")
    plan.require_one_slice()
    unit = quantum(plan.grid.cell_areas.max(), math.prod(plan.grid.shape))
    table = plan.engine.reduce_now(
        Outlines(unit), labels=read.labels(plan), sizes=plan.cell_sizes(shape_only=True)
    )
    columns = {"label": table.labels, "area": table.columns["area"] * unit}
    return features.frame(columns, joined(table.columns["parts"]), plan.grid)
