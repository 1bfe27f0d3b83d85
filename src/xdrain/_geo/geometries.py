"""Lines and polygons on the map, from vertices and rings in a raster's columns and rows."""

from collections.abc import Callable

import numpy as np

from xdrain._algorithms.geometry.polygonise import Rings
from xdrain._algorithms.tiles.box import Array
from xdrain._extras import require
from xdrain._geo.features import from_cells
from xdrain._geo.grid import Grid


def lines_of(vertices: Array, owners: Array, count: int, grid: Grid) -> Array:
    """Return a line, which may be empty, for each of ``count`` owners. These come in rising order.

    One that crosses the date line is a multiline. Its parts end on the grid's two sides.
    """
    shapely = require("shapely")
    lines = np.full(count, shapely.LineString())
    if not owners.size:
        return lines
    begins = np.diff(owners, prepend=-1) > 0
    if grid.wraps:
        vertices, owners, begins = _split(vertices, owners, begins, grid.x.size)
    with np.errstate(invalid="ignore"):  # A path that lies wholly in a void has no heights.
        parts = shapely.linestrings(vertices, indices=np.cumsum(begins) - 1)
    gather_parts(parts, owners[begins], shapely.multilinestrings, lines)
    return lines


def _split(vertices: Array, owners: Array, begins: Array, width: int) -> tuple[Array, Array, Array]:
    """Halve each step across the date line, with a vertex on each side of it."""
    vertices = vertices.copy()
    cols = vertices[:, 0]
    cols[(cols < 0) | (cols > width)] %= width
    after = np.flatnonzero(~begins & (abs(np.diff(cols, prepend=0)) > 1))
    middles = np.repeat((vertices[after - 1] + vertices[after]) / 2, 2, axis=0)
    middles[::2, 0] = np.where(cols[after - 1] > cols[after], width, 0)
    middles[1::2, 0] = width - middles[::2, 0]
    at = np.repeat(after, 2)
    return (
        np.insert(vertices, at, middles, axis=0),
        np.insert(owners, at, owners[at]),
        np.insert(begins, at, np.tile([False, True], after.size)),
    )


def polygons_of(rings: Rings, count: int, grid: Grid) -> Array:
    """Return a polygon, which may be empty, or a multipolygon for each of ``count`` sets.

    Shells run counter-clockwise, as in GeoJSON. The corners are turned and placed while they are
    still an array, since shapely would copy millions of small geometries to do either.
    """
    shapely = require("shapely")
    wholes = np.full(count, shapely.Polygon())
    if not rings.owners.size:
        return wholes
    last = rings.owners.size - 1
    backwards = from_cells(rings.corners[::-1], grid)
    closed = shapely.linearrings(backwards, indices=last - rings.rings[::-1])[::-1]
    is_hole = rings.shells != np.arange(closed.size)
    order = np.lexsort((is_hole, rings.shells))
    parts = shapely.polygons(closed[order], indices=np.cumsum(~is_hole[order]) - 1)
    gather_parts(parts, rings.owners[~is_hole], shapely.multipolygons, wholes)
    return wholes


def gather_parts(parts: Array, owners: Array, join: Callable[..., object], wholes: Array) -> None:
    """Put each owner's only part among the ``wholes``, or what ``join`` makes of its several."""
    is_alone = np.bincount(owners)[owners] == 1
    wholes[owners[is_alone]] = parts[is_alone]
    if not is_alone.all():
        join(parts[~is_alone], indices=owners[~is_alone], out=wholes)
