"""Places and sizes on the ground."""

from functools import lru_cache
from typing import TypeVar

import numpy as np
import pyproj

from xdrain._algorithms.tiles.box import Array, CellSizes

Numbers = TypeVar("Numbers", float, Array)


@lru_cache(maxsize=32)
def horizontal_crs(text: str) -> pyproj.CRS:
    crs = pyproj.CRS(text)
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    return crs.source_crs if crs.is_bound and crs.source_crs else crs


def same_place(anchor: tuple[float, ...], crs: pyproj.CRS) -> bool:
    """Tell whether ``crs`` puts a grid's `Grid.anchor` where the grid's own CRS did."""
    found = lonlat(crs, anchor[0], anchor[1])
    return bool(np.allclose(found, anchor[2:], rtol=0, atol=1e-6, equal_nan=True))


def is_mercator(crs: pyproj.CRS) -> bool:
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
    return method.startswith(("Mercator", "Popular Visualisation"))


def lonlat(crs: pyproj.CRS, x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    if not crs.is_projected:
        return x, y
    return _unprojection(crs.srs).transform(x, y)


@lru_cache(maxsize=32)
def _unprojection(text: str) -> pyproj.Transformer:
    crs = pyproj.CRS(text)
    return pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)


def on_ellipsoid(crs: pyproj.CRS, latitudes: Array, across: float, along: Array) -> CellSizes:
    """Size cells from the latitudes of their tops, centres and bottoms, and their angles."""
    ellipsoid = crs.ellipsoid
    assert ellipsoid is not None
    major = ellipsoid.semi_major_metre
    squared = 1 - (ellipsoid.semi_minor_metre / major) ** 2
    bulge = 1 - squared * np.sin(latitudes) ** 2
    parallel = major / np.sqrt(bulge) * np.cos(latitudes)
    meridian = major * (1 - squared) / bulge**1.5
    top, centre, bottom = parallel * meridian
    # A row on the pole keeps half its cell.
    span = np.where(np.abs(latitudes).max(axis=0) < np.pi / 2, along, latitudes[0] - latitudes[2])
    area = (top + 4 * centre + bottom) / 6 * across * span  # Simpson's rule.
    return CellSizes(parallel[1] * across, meridian[1] * along, area)
