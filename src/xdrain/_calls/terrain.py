"""Local measures of the terrain.

Slopes use each row's cell size on the ground. At the grid's edge and beside nodata, the missing
neighbours are continued from the others, so every valid cell gets a value.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from xdrain._algorithms.terrain import stencils as surface
from xdrain._algorithms.terrain.stencils import Stencil
from xdrain._algorithms.tiles.extremes import WithRange
from xdrain._geo.grid import Raster
from xdrain._graph.engine import Cells
from xdrain._plot.palettes import ramp_of
from xdrain._xarray import metadata as meta
from xdrain._xarray.job import Job
from xdrain._xarray.lineage import recorded
from xdrain._xarray.options import Keywords, check_choice, check_number

MAX_RADIUS = 1000


def _measured(job: Job, stencil: Stencil) -> Cells:
    sizes = None if stencil.z_factor is None else job.cell_sizes()
    return job.engine.stencil(
        stencil.name, stencil, job.heights(), sizes, dtype=stencil.dtype, halo=stencil.radius
    )


def z_factor_of(job: Job, given: float | None, role: str = "main") -> float:
    if given is not None:
        check_number("z_factor", given, above=0)
    factor = given or meta.height_unit(*job.inputs[role])
    if factor is None:
        raise ValueError(
            f"the heights' unit {job.array(role).attrs['units']!r} is unknown. "
            "Give z_factor, the metres in one unit"
        )
    return float(factor)


def _sloping(
    dem: Any, options: Any, product: meta.Product, stencil: Stencil, z_factor: float | None
) -> Any:
    job = Job(dem, options, "elevation")
    return job.result(
        _measured(job, replace(stencil, z_factor=z_factor_of(job, z_factor))), product
    )


def _vertical(dem: Any, options: Any, product: meta.Product, stencil: Stencil) -> Any:
    job = Job(dem, options, "elevation")
    units = meta.height_unit_name(job.main, job.grid)
    return job.result(_measured(job, stencil), product, units=units)


def _choice(name: str, value: str, choices: tuple[str, ...]) -> tuple[int]:
    check_choice(name, value, choices)
    return (choices.index(value),)


def _wide(name: str, radius: int, *arguments: int) -> Stencil:
    check_number("radius", radius, least=1, whole=True)
    if radius > MAX_RADIUS:
        raise ValueError(f"radius is in cells, and at most {MAX_RADIUS}: coarsen the DEM instead")
    return Stencil(name, int(radius), arguments, whole_windows=False)


@recorded
def slope(dem: Raster, z_factor: float | None = None, **options: Unpack[Keywords]) -> Raster:
    """Return the slope in degrees, by Horn's method.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    z_factor
        The metres in one unit of height. By default that follows from the ``units`` attribute,
        else from a projected CRS, and is otherwise 1.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[0, 1, 2]], dims=("y", "x")).hydro.slope().values.round(3)
    array([[45., 45., 45.]], dtype=float32)
    """
    return _sloping(dem, options, meta.SLOPE, Stencil("slope"), z_factor)


@recorded
def aspect(dem: Raster, **options: Unpack[Keywords]) -> Raster:
    """Return the direction that the ground faces, in degrees clockwise from north.

    It is NaN on level ground.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[0, 1, 2]], dims=("y", "x")).hydro.aspect().values
    array([[270., 270., 270.]], dtype=float32)
    """
    return _sloping(dem, options, meta.ASPECT, Stencil("aspect"), 1)


@recorded
def hillshade(
    dem: Raster,
    azimuth: float = 315,
    altitude: float = 45,
    z_factor: float | None = None,
    **options: Unpack[Keywords],
) -> Raster:
    """Return the light on each cell, from 1 to 255 as uint8. Nodata is 0.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    azimuth, altitude
        Where the sun stands, in degrees clockwise from north, and above the horizon.
    z_factor
        As for `slope`.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[5, 5]], dims=("y", "x")).hydro.hillshade().values
    array([[181, 181]], dtype=uint8)
    """
    check_number("azimuth", azimuth)
    check_number("altitude", altitude, least=0)
    if altitude > 90:
        raise ValueError(f"altitude must be at most 90 degrees, not {altitude}")
    around, up = math.radians(azimuth), math.radians(altitude)
    sun = math.sin(around) * math.cos(up), math.cos(around) * math.cos(up), math.sin(up)
    stencil = Stencil("hillshade", arguments=(sun,), dtype=np.uint8)
    return _sloping(dem, options, meta.HILLSHADE, stencil, z_factor)


@recorded
def curvature(
    dem: Raster,
    kind: Literal["profile", "plan", "total"] = "total",
    z_factor: float | None = None,
    **options: Unpack[Keywords],
) -> Raster:
    """Return the curvature in 1/m. Convex ground is positive.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    kind
        "profile" is that of the line of steepest descent, and "plan" that of the contour; both
        are 0 on level ground. "total" is the negative Laplacian.
    z_factor
        As for `slope`.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> float(xr.DataArray([[0, 1, 0]], dims=("y", "x")).hydro.curvature()[0, 1])
    2.0
    """
    job = Job(dem, options, "elevation")
    factor = z_factor_of(job, z_factor)
    arguments = *_choice("kind", kind, ("profile", "plan", "total")), 1 / factor
    cells = _measured(job, Stencil("curvature", arguments=arguments, z_factor=factor))
    return job.result(cells, meta.CURVATURE, long_name=f"{kind} curvature")


@recorded
def tpi(dem: Raster, radius: int = 1, **options: Unpack[Keywords]) -> Raster:
    """Return the topographic position index: the height above the mean of the cells around.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    radius
        How many cells the square reaches to each side. Only its valid cells count.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> float(xr.DataArray([[0, 3, 2]], dims=("y", "x")).hydro.tpi()[0, 1])
    2.0
    """
    return _vertical(dem, options, meta.TPI, _wide("position", radius))


@recorded
def tri(
    dem: Raster, method: Literal["riley", "wilson"] = "riley", **options: Unpack[Keywords]
) -> Raster:
    """Return the terrain ruggedness index, from the differences to the eight neighbours.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    method
        "riley" is the root of the sum of their squares, and "wilson" the mean of their sizes.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> float(xr.DataArray([[0, 0, 0], [0, 2, 0], [0, 0, 0]]).hydro.tri("wilson")[1, 1])
    2.0
    """
    stencil = Stencil("relief", arguments=_choice("method", method, ("riley", "wilson")))
    return _vertical(dem, options, meta.TRI, stencil)


@recorded
def roughness(dem: Raster, **options: Unpack[Keywords]) -> Raster:
    """Return the range of heights in each cell's 3 x 3 window.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> float(xr.DataArray([[0, 3, 2]], dims=("y", "x")).hydro.roughness()[0, 1])
    3.0
    """
    return _vertical(dem, options, meta.ROUGHNESS, Stencil("relief", arguments=(surface.RANGE,)))


@recorded
def openness(
    dem: Raster,
    kind: Literal["positive", "negative"] = "positive",
    radius: int = 10,
    z_factor: float | None = None,
    **options: Unpack[Keywords],
) -> Raster:
    """Return the mean angle, in degrees, from the zenith or the nadir to the horizon.

    It is 90 on a plane.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    kind
        "positive" looks from the zenith, and is high on ridges. "negative" is high in valleys.
    radius
        How many cells each of the eight rays reaches.
    z_factor
        As for `slope`.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[0, 1, 2]], dims=("y", "x")).hydro.openness().values
    array([[90., 90., 90.]], dtype=float32)
    """
    stencil = _wide("horizon", radius, *_choice("kind", kind, ("positive", "negative")))
    product = replace(meta.OPENNESS, long_name=f"{kind} openness")
    return _sloping(dem, options, product, stencil, z_factor)


@recorded
def sky_view_factor(
    dem: Raster, radius: int = 10, z_factor: float | None = None, **options: Unpack[Keywords]
) -> Raster:
    """Return the share of the sky's hemisphere that is visible, from 0 to 1.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    radius
        How many cells each of the eight rays reaches.
    z_factor
        As for `slope`.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[5, 5]], dims=("y", "x")).hydro.sky_view_factor().values
    array([[1., 1.]], dtype=float32)
    """
    stencil = _wide("horizon", radius, surface.SKY)
    return _sloping(dem, options, meta.SKY_VIEW, stencil, z_factor)


@recorded
def color_relief(
    dem: Raster,
    colors: str
    | os.PathLike[str]
    | Mapping[Any, Any]
    | Sequence[Any]
    | Callable[..., Any]
    | None = None,
    **options: Unpack[Keywords],
) -> Raster:
    """Colour the heights. The result is uint8, with a new first dimension ``rgba``.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    colors
        Stops, as (height, colour) pairs or a mapping; the path of a gdaldem colour file; or a
        matplotlib colormap or its name, which spans the DEM's range. A height may be a percentage
        of that range, such as "50%", or "nv" for nodata, which is otherwise transparent. A colour
        is three or four numbers from 0 to 255, "#rrggbb", or one of gdaldem's names.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[0, 50]], dims=("y", "x"))
    >>> dem.hydro.color_relief({0: "black", 100: (200, 100, 0)}).values[:, 0, 1]
    array([100,  50,   0, 255], dtype=uint8)
    """
    ramp, job = ramp_of(colors), Job(dem, options, "elevation")
    if any(ramp.relative):
        words = job.sweep("colour", WithRange(ramp.within), job.heights(), dtype=np.uint32)
    else:
        words = job.engine.map("colour", ramp, job.heights(), dtype=np.uint32)
    return job.result(job.with_channels(words, "rgba", np.uint8), meta.COLOURS)
