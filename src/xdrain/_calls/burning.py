"""Put what is known of streams, buildings and lakes into a DEM."""

from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from xdrain._algorithms.depressions import waters
from xdrain._algorithms.vectors.rasterise import draw
from xdrain._geo import features as _features
from xdrain._geo.grid import Raster
from xdrain._graph.engine import Cells
from xdrain._xarray.job import ABSENT, Job, Other
from xdrain._xarray.lineage import recorded
from xdrain._xarray.options import Keywords, check_number

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Features: TypeAlias = "GeoDataFrame | Other"


@recorded
def burn_streams(
    dem: Raster, features: Features, depth: float | str, **options: Unpack[Keywords]
) -> Raster:
    """Lower every cell that a stream touches, so that routing follows it. The result is floats.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    features
        A GeoDataFrame of lines or polygons, in any CRS, or a raster mask.
    depth
        How far, in the heights' unit, or the name of a column. Of overlaps, the deepest counts.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[5, 5]], dims=("y", "x")).hydro.burn_streams([[0, 1]], depth=2).values
    array([[5., 3.]])
    """
    return _burned(dem, features, "depth", depth, -1, options)


@recorded
def burn_buildings(
    dem: Raster, features: Features, height: float | str, **options: Unpack[Keywords]
) -> Raster:
    """Raise buildings and walls, so that water goes around them. The result is floats.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    features
        A GeoDataFrame in any CRS, or a raster mask. A polygon covers the cells whose centres it
        holds, and a line all that it touches.
    height
        How far, in the heights' unit, or the name of a column. Of overlaps, the highest counts.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[5, 5]], dims=("y", "x")).hydro.burn_buildings([[0, 1]], height=8).values
    array([[ 5., 13.]])
    """
    return _burned(dem, features, "height", height, 1, options)


@recorded
def hydroflatten(
    dem: Raster, features: Features, level: float | str | None = None, **options: Unpack[Keywords]
) -> Raster:
    """Give each lake one level, however many tiles it covers. The result is floats.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    features
        A GeoDataFrame of polygons, in any CRS, or a raster mask.
    level
        The level, or the name of a column. Without one, lake cells that touch each other take
        the height of the lowest cell around them.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[6, 1, 9, 4]], dims=("y", "x")).hydro.hydroflatten([[0, 1, 1, 0]]).values
    array([[6., 4., 4., 4.]])
    """
    job = _job(dem, features, options)
    levels = _amounts(features, "level", np.nan if level is None else level, optional=True)
    cover = _cover(job, features, np.where(np.isnan(levels), np.inf, levels))
    z = job.heights()
    if np.isnan(levels).any():
        cells = job.sweep("flatten", waters.LakeLevels(), z, cover, dtype=z.dtype)
    else:
        cells = job.engine.map("flatten", waters.with_levels, z, cover, dtype=z.dtype)
    return job.elevation(cells, "flattened")


def _burned(dem: Any, features: Any, name: str, amount: Any, sign: int, options: Any) -> Any:
    job = _job(dem, features, options)
    cover = _cover(job, features, _amounts(features, name, amount), outlines=sign < 0)
    z = job.heights()
    cells = job.engine.map("burn", partial(waters.moved, sign), z, cover, dtype=z.dtype)
    return job.elevation(cells, "burned")


def _job(dem: Any, features: Any, options: Any) -> Job:
    if features is None or (isinstance(features, str) and not hasattr(dem, "data_vars")):
        raise ValueError(
            "features must be a GeoDataFrame or a raster mask. Open a file with geopandas.read_file"
        )
    mask = ABSENT if _features.is_features(features) else features
    return Job(dem, options, "elevation", features=mask)


def _amounts(features: Any, name: str, amount: Any, optional: bool = False) -> Any:
    """Return one number, or one for each feature."""
    if not isinstance(amount, str):
        if not (optional and amount != amount):
            check_number(name, amount, least=-np.inf if optional else 0)
        return float(amount)
    amounts = _features.column(features, amount)
    wrong = np.isinf(amounts) if optional else ~(np.isfinite(amounts) & (amounts >= 0))
    for i in np.flatnonzero(wrong)[:1]:
        raise ValueError(f"feature {i + 1} has {amounts[i]:g} in {amount!r}, which is no {name}")
    return amounts


def _cover(job: Job, features: Any, values: Any, outlines: bool = False) -> Cells:
    """Return the features' values where they lie, and NaN elsewhere."""
    if "features" in job.inputs:
        spread = partial(waters.where_true, float(values))
        return job.engine.map("cover", spread, job.mask("features"), dtype=np.float64)
    return job.drawn("rasterise", draw, _features.shapes(features, values, job.grid, outlines))
