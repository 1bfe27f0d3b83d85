"""From rasters to points, lines and polygons. These calls compute, and need the "vector" extra."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.features import shapes

from xdrain._algorithms.flow.paths import quantum
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.vectors.reaches import reaches, stream_cells
from xdrain._algorithms.vectors.snapping import Match, Searches, best_cells
from xdrain._calls.routing import areas
from xdrain._extras import require
from xdrain._geo import features
from xdrain._geo.features import Points
from xdrain._graph.layout import PerTile
from xdrain._xarray import metadata as meta
from xdrain._xarray.job import Job, Other
from xdrain._xarray.options import Reading, check_number

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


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
    job = Job(directions, options, "flow_direction", streams=streams)
    job.require_one_slice()
    tiles = job.engine.collect("stream_cells", stream_cells, job.stream_codes(), areas(job))
    columns, vertices, owners = reaches(Box.whole(*job.grid.shape), tiles, job.grid.cell_sizes)
    lines = shapely.linestrings(vertices, indices=owners) if owners.size else []
    return features.frame(columns, lines, job.grid)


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
    shapely = require("shapely")
    job = Job(labels, options, "watershed", "basins", "stream_links", "any")
    job.require_one_slice()
    unit = quantum(job.grid.cell_sizes.area.max(), math.prod(job.grid.shape))
    tiles = job.engine.collect("outline", partial(_outlines, unit), job.labels(), job.cell_sizes())
    owners, parts, sizes = map(np.concatenate, zip(*tiles, strict=True))
    order = np.argsort(owners, kind="stable")
    found, first, counts = np.unique(owners[order], return_index=True, return_counts=True)
    parts = parts[order]
    whole = parts[first]
    for i in np.flatnonzero(counts > 1):
        # Corners are whole numbers here, so the union is exact, and `simplify` drops only the
        # vertices that seams left on straight sides.
        joined = shapely.union_all(parts[first[i] : first[i] + counts[i]])
        whole[i] = shapely.simplify(shapely.normalize(joined), 0, preserve_topology=False)
    columns = {"label": found, "area": np.add.reduceat(sizes[order], first) * unit}
    return features.frame(columns, shapely.normalize(whole), job.grid)


def _outlines(unit: float, box: Box, labels: Array, sizes: Any) -> tuple[Array, Array, Array]:
    """Return a tile's labels, their shapes in columns and rows, and their areas in ``unit``."""
    shapely = require("shapely")
    changes = np.ones(labels.shape, bool)  # The starts of runs along rows: far fewer than cells.
    changes[:, 1:] = labels[:, 1:] != labels[:, :-1]
    starts = np.flatnonzero(changes)
    lengths = np.diff(starts, append=labels.size)
    found, number = np.unique(labels.flat[starts], return_inverse=True)
    area = np.zeros(found.size, np.int64)
    np.add.at(
        area, number, lengths * np.round(sizes.area / unit).astype(np.int64)[starts // box.shape[1]]
    )
    numbers = np.repeat(number.astype(np.int32), lengths).reshape(labels.shape)

    pieces: list[list[Any]] = [[] for _ in found]
    with features.GDAL_LOCK:
        corner = Affine.translation(box.left, box.top)
        for shape, i in shapes(numbers, labels != 0, connectivity=4, transform=corner):
            shell, *holes = map(np.array, shape["coordinates"])
            pieces[int(i)].append(shapely.Polygon(shell, holes))
    used = np.flatnonzero(found)
    joined = [
        pieces[i][0] if len(pieces[i]) == 1 else shapely.MultiPolygon(pieces[i]) for i in used
    ]
    return found[used], shapely.make_valid(np.array(joined, object)), area[used]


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
    job = Job(accumulation, options, "upstream_area", "flow_accumulation", "weighted_accumulation")
    job.require_accumulation()
    job.require_one_slice()
    grid, sizes = job.grid, job.grid.cell_sizes
    cols, rows = features.to_cells(features.coordinates(points, grid, "point"), grid).T
    own = np.clip(np.nan_to_num(rows), 0, grid.y.size - 1).astype(np.int64)
    reported = _reported_areas(job, points, area, sizes.area[own])
    searches = Searches(np.arange(rows.size), cols, rows, sizes.dx[own], sizes.dy[own], reported)
    near = partial(searches.near, distance)
    if not near(Box.whole(*grid.shape)).number.size:
        raise ValueError(
            f"every point is off the grid, which has {features.extent(grid)}. "
            "Pairs are (x, y), in the raster's CRS"
        )
    inputs = job.values(), PerTile(near, searches, distance)
    tiles = job.engine.collect(
        "snap", partial(best_cells, distance), *inputs, where=lambda box: near(box).number.size
    )
    best = np.full((rows.size, len(Match._fields)), np.nan)
    for match in sorted((match for tile in tiles for match in tile), reverse=True):
        best[match.number] = match
    _, moved, cell, value, _ = best.T
    found = ~np.isnan(cell)
    centres = shapely.points(np.column_stack(np.divmod(cell, grid.x.size)[::-1]) + 0.5)
    columns = {"distance": moved, "value": value, "found": found}
    result = features.frame(columns, np.where(found, centres, shapely.Point()), grid)
    return _with_columns(result, points) if features.is_features(points) else result


def _with_columns(result: Any, points: Any) -> Any:
    result.index = points.index
    theirs = [name for name in getattr(points, "columns", ()) if name != points.geometry.name]
    for i, name in enumerate(theirs):
        taken = str(name).lower() in result  # Many file formats ignore the case of names.
        result.insert(i, f"{name}_original" if taken else name, points[name].array)
    return result


def _reported_areas(job: Job, points: Any, area: Any, cell_areas: Array) -> Array:
    if area is None:
        return np.full(cell_areas.size, np.nan)
    if meta.product_of(job.main) == meta.ACCUMULATION.name:
        raise ValueError("area is in square metres, so snap to upstream_area(), not to counts")
    if isinstance(area, str):
        area = features.column(points, area)
    try:
        reported = np.broadcast_to(np.asarray(area, np.float64), cell_areas.shape)
    except (TypeError, ValueError):
        raise ValueError(f"area must be {cell_areas.size} numbers, one for each point") from None
    least = cell_areas / 2 if meta.product_of(job.main) == meta.AREA.name else 0
    for i in np.flatnonzero(reported <= least)[:1]:
        raise ValueError(
            f"the area of point {i + 1}, {reported[i]:g}, is less than a cell's. "
            "Give square metres, or NaN where it is unknown"
        )
    return reported
