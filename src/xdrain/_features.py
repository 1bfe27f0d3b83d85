"""Bring points and other features onto a raster's grid, and geometries back from it."""

import threading
from typing import Any

import numpy as np

from xdrain._algorithms.tiles import Array, Box
from xdrain._extras import require
from xdrain._graph.engine import PerTile
from xdrain._grid import Grid

#: rasterio's `shapes` and `rasterize` change the process's warning filters as they run.
GDAL_LOCK = threading.Lock()


def is_features(item: Any) -> bool:
    """Tell whether this is a GeoDataFrame or a GeoSeries, without importing geopandas."""
    return hasattr(type(item), "geom_type") and hasattr(type(item), "to_crs")


def in_crs_of(features: Any, grid: Grid, what: str) -> Any:
    if features.crs is None and grid.crs is not None:
        raise ValueError(f"the {what}s have no CRS. Give them theirs with set_crs")
    if features.crs is not None and grid.crs is None:
        raise ValueError(
            f"the {what}s have a CRS and the raster has none. Give it one: rio.write_crs, --crs"
        )
    if grid.crs is None or features.crs == grid.crs:
        return features
    if not (grid.crs.is_geographic or grid.crs.is_projected):
        raise ValueError(f"the raster's CRS is a local one, so the {what}s must be in the same")
    return features.to_crs(grid.crs)


def coordinates(points: Any, grid: Grid, what: str) -> Array:
    """Return the x and y of each point, in the raster's coordinates."""
    if is_features(points):
        shapes = in_crs_of(points, grid, what).geometry
        for i in np.flatnonzero(shapes.is_empty | shapes.isna())[:1]:
            raise ValueError(
                f"{what} {i + 1} has no location. If snap found nothing for it, "
                "drop it with points[points.found], or snap further"
            )
        for i in np.flatnonzero(shapes.count_coordinates() != 1)[:1]:
            raise ValueError(f"{what} {i + 1} is a {shapes.geom_type.iloc[i]}, not one point")
        xy = shapes.get_coordinates().to_numpy()
    else:
        try:
            xy = np.array(points, np.float64, ndmin=2)
        except (TypeError, ValueError):
            xy = np.empty((1, 0))
    if not len(xy) or (hasattr(points, "__len__") and not len(points)):
        raise ValueError(f"there are no {what}s")
    if xy.shape[1:] != (2,) or np.isnan(xy).any():
        raise ValueError(f"{what}s must be (x, y) pairs of numbers, or a GeoDataFrame of points")
    return xy


def to_cells(xy: Array, grid: Grid) -> Array:
    """Turn coordinates into north-up columns and rows, counted from the corners of cells."""
    transform = grid.transform
    east = xy[:, 0] - transform.c
    if grid.crs is not None and grid.crs.is_geographic:  # A grid may run from 0 to 360 degrees.
        middle = transform.a * grid.x.size / 2
        east = east - 360 * np.round((np.nan_to_num(east) - middle) / 360)
    return np.column_stack([east / transform.a, (xy[:, 1] - transform.f) / transform.e])


def from_cells(cells: Array, grid: Grid) -> Array:
    transform = grid.transform
    return cells * (transform.a, transform.e) + (transform.c, transform.f)


def extent(grid: Grid) -> str:
    (left, top), (right, bottom) = from_cells(np.array([(0, 0), grid.shape[::-1]]), grid)
    return f"x from {left:.10g} to {right:.10g}, y from {bottom:.10g} to {top:.10g}"


def cells_under(points: Any, grid: Grid, what: str) -> Array:
    """Return the id of the cell that holds each point."""
    xy = coordinates(points, grid, what)
    cols, rows = to_cells(xy, grid).T
    height, width = grid.shape
    for i in np.flatnonzero(~((cols >= 0) & (cols <= width) & (rows >= 0) & (rows <= height)))[:1]:
        raise ValueError(
            f"{what} {i + 1}, at ({xy[i, 0]:.10g}, {xy[i, 1]:.10g}), is off the grid, which has "
            f"{extent(grid)}. Pairs are (x, y), in the raster's CRS"
        )
    rows, cols = np.minimum(rows, height - 1), np.minimum(cols, width - 1)
    return rows.astype(np.int64) * width + cols.astype(np.int64)


def numbered_cells(ids: Array) -> PerTile:
    """Give each tile the ids that lie in it, and their numbers from 1."""
    order = np.argsort(ids, kind="stable")
    rising = ids[order]

    def within(box: Box) -> tuple[Array, Array]:
        first, last = np.searchsorted(rising, [box.top * box.width, box.bottom * box.width])
        cols = rising[first:last] % box.width
        found = order[first:last][(cols >= box.left) & (cols < box.right)]
        return ids[found], found + 1

    return PerTile(within, ids)


def frame(columns: Any, geometries: Any, grid: Grid) -> Any:
    """Return a GeoDataFrame, from geometries whose coordinates are columns and rows."""
    placed = require("shapely").transform(geometries, lambda cells: from_cells(cells, grid))
    return require("geopandas").GeoDataFrame(columns, geometry=placed, crs=grid.crs)
