"""From rasters to points, lines and polygons. These calls compute, and need the "vector" extra."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Unpack

import numpy as np
import xarray as xr

from xdrain._algorithms.flow.paths import quantum
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.vectors.reaches import FindStreamCells, reaches
from xdrain._algorithms.vectors.snapping import Match, Searches, Snap
from xdrain._calls.public import public
from xdrain._calls.steps import upstream_areas
from xdrain._extras import require
from xdrain._geo import features
from xdrain._geo.features import Points
from xdrain._geo.outlines import Outlines, joined
from xdrain._graph.layout import PerTile
from xdrain._xarray import read
from xdrain._xarray.inputs import Other
from xdrain._xarray.metadata import products, tags
from xdrain._xarray.options import Reading, check_number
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
    unit = quantum(plan.grid.cell_sizes.area.max(), math.prod(plan.grid.shape))
    table = plan.engine.reduce_now(
        Outlines(unit), labels=read.labels(plan), sizes=plan.cell_sizes()
    )
    columns = {"label": table.labels, "area": table.columns["area"] * unit}
    return features.frame(columns, joined(table.columns["parts"]), plan.grid)


@public
def snap(
    accumulation: xr.DataArray | xr.Dataset,
    points: Points,
    distance: float,
    area: str | float | Sequence[float] | None = None,
    **options: Unpack[Reading],
) -> "GeoDataFrame":
    """Move points, such as gauges, onto the streams that they belong to.

    Parameters
    ----------
    accumulation
        An accumulation or an upstream area. Of a Dataset that has both, the area is used.
    points
        (x, y) pairs in the raster's CRS, or a GeoDataFrame of points in any.
    distance
        How far a point may move, in metres. Its own cell is always within reach.
    area
        Each point's reported area in square metres, or the name of a column of them, to be found
        in an `upstream_area`. A point moves to the cell whose area differs by the least factor.
        Without one, it moves to the greatest value, which is also downstream.
    **options
        ``variable``, and those of `set_options`.

    Returns
    -------
    geopandas.GeoDataFrame
        The points in their order, in the raster's CRS, with their own columns, the ``distance``
        moved, the raster's ``value`` there, and ``found``. That is false, and the geometry is
        empty, if there is no valid cell within reach.

    Examples
    --------
    >>> counts = xr.DataArray([[1, 2, 9]], {"y": [0], "x": [0, 30, 60]})
    >>> counts.hydro.snap([(20, 0)], distance=50)
       distance  value  found      geometry
    0      40.0    9.0   True  POINT (60 0)
    """
    shapely = require("shapely")
    check_number("distance", distance, least=0)
    plan = Plan.of(
        accumulation, options, "upstream_area", "flow_accumulation", "weighted_accumulation"
    )
    read.require_accumulation(plan)
    plan.require_one_slice()
    grid, sizes = plan.grid, plan.grid.cell_sizes
    cols, rows = features.to_cells(features.coordinates(points, grid, "point"), grid).T
    own = np.clip(np.nan_to_num(rows), 0, grid.y.size - 1).astype(np.int64)
    reported = _reported_areas(plan, points, area, sizes.area[own])
    searches = Searches(np.arange(rows.size), cols, rows, sizes.dx[own], sizes.dy[own], reported)
    near = partial(searches.near, distance)
    if not near(Box.whole(*grid.shape)).number.size:
        raise ValueError(
            f"every point is off the grid, which has {features.extent(grid)}. "
            "Pairs are (x, y), in the raster's CRS"
        )
    matches = plan.engine.reduce_now(
        Snap(distance),
        lambda box: near(box).number.size > 0,
        values=read.values(plan),
        searches=PerTile(near, searches, distance),
    )
    best = np.full((rows.size, len(Match._fields)), np.nan)
    for match in sorted(matches, reverse=True):
        best[match.number] = match
    _, moved, cell, value, _ = best.T
    found = ~np.isnan(cell)
    centres = shapely.points(np.column_stack(np.divmod(cell, grid.x.size)[::-1]) + 0.5)
    columns = {"distance": moved, "value": value, "found": found}
    result = features.frame(columns, np.where(found, centres, shapely.Point()), grid)
    return _with_columns(result, points) if features.is_features(points) else result


def _with_columns(result: "GeoDataFrame", points: "GeoDataFrame") -> "GeoDataFrame":
    result.index = points.index
    theirs = [name for name in getattr(points, "columns", ()) if name != points.geometry.name]
    for i, name in enumerate(theirs):
        taken = str(name).lower() in result  # Many file formats ignore the case of names.
        result.insert(i, f"{name}_original" if taken else name, points[name].array)
    return result


def _reported_areas(
    plan: Plan, points: Points, area: str | float | Sequence[float] | None, cell_areas: Array
) -> Array:
    if area is None:
        return np.full(cell_areas.size, np.nan)
    if tags.product_of(plan.main) is products.ACCUMULATION:
        raise ValueError("area is in square metres, so snap to upstream_area(), not to counts")
    given = features.column(points, area) if isinstance(area, str) else area
    try:
        reported = np.broadcast_to(np.asarray(given, np.float64), cell_areas.shape)
    except (TypeError, ValueError):
        raise ValueError(f"area must be {cell_areas.size} numbers, one for each point") from None
    least = cell_areas / 2 if tags.product_of(plan.main) is products.AREA else 0
    if (too_small := reported <= least).any():
        i = too_small.argmax()
        raise ValueError(
            f"the area of point {i + 1}, {reported[i]:g}, is less than a cell's. "
            "Give square metres, or NaN where it is unknown"
        )
    return reported
