"""Polygons on the map, from the rings that outline sets of a raster's labels."""

from collections.abc import Callable

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.vectors.outlines import Rings
from xdrain._extras import require
from xdrain._geo.features import from_cells
from xdrain._geo.grid import Grid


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
