"""Change elevations so that water finds its way."""

from functools import partial
from typing import Any, Unpack

import numpy as np

from xdrain._algorithms.depressions import breach
from xdrain._algorithms.depressions.epsilon import Steps, Tilt
from xdrain._algorithms.depressions.fill import Depth, Fill
from xdrain._algorithms.depressions.waters import Sea
from xdrain._algorithms.directions.flats import D8
from xdrain._algorithms.tiles.decoding import Heights, as_integers
from xdrain._geo import features
from xdrain._geo.features import Points
from xdrain._geo.grid import Raster
from xdrain._graph.engine import Cells, Output
from xdrain._xarray import metadata as meta
from xdrain._xarray.job import Job, Other
from xdrain._xarray.lineage import recorded
from xdrain._xarray.options import Keywords, check_number

MAX_DISTANCE = 500


@recorded
def fill_depressions(
    dem: Raster, epsilon: float = 0.0, sinks: Other = None, **options: Unpack[Keywords]
) -> Raster:
    """Raise every depression to the level at which it spills.

    The result is the lowest surface at or above the DEM on which every cell has an 8-connected
    path, that never climbs, to the grid's edge, to nodata or to a sink. It has the DEM's dtype and
    its form of nodata. In a Dataset it replaces the elevation.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    epsilon
        If above 0, every step along the D8 paths of the filled surface also falls by at least this
        much, in the heights' unit. The result is then float64, with NaN for nodata.
    sinks
        A boolean raster of cells that water may leave through, such as closed lakes.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[5, 5, 5], [5, 1, 3], [5, 5, 5]], dims=("y", "x"))
    >>> dem.hydro.fill_depressions().values
    array([[5, 5, 5],
           [5, 3, 3],
           [5, 5, 5]])
    """
    check_number("epsilon", epsilon, least=0)
    job = Job(dem, options, "elevation", sinks=sinks)
    elevation, surface, as_stored = filled(job, surface=epsilon > 0)
    if not epsilon:
        return job.elevation(elevation, "filled", as_stored)
    codes = d8(job, surface)
    steps = job.sweep("steps", Steps(), codes, dtype=np.int64)
    tilted = job.sweep("tilt", Tilt(float(epsilon)), codes, surface, steps, dtype=np.float64)
    return job.elevation(tilted, "filled")


@recorded
def breach_depressions(
    dem: Raster, max_distance: int = 50, sinks: Other = None, **options: Unpack[Keywords]
) -> Raster:
    """Cut the cheapest channel out of each pit, and fill the depressions that are left.

    A channel is level with its pit, and leads to a lower cell or an outlet. Its cost is the summed
    depth of its cut. Integer heights stay integers, and others become floats with NaN for nodata.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    max_distance
        How many cells from its pit a channel may lead, up to 500.
    sinks
        A boolean raster of cells that water may leave through.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[9, 9, 9, 9], [9, 2, 7, 1], [9, 9, 9, 9]], dims=("y", "x"))
    >>> dem.hydro.breach_depressions().values[1]
    array([9, 2, 2, 1])
    """
    check_number("max_distance", max_distance, least=1, whole=True)
    job = Job(dem, options, "elevation", sinks=sinks)
    reach = min(int(max_distance), max(job.grid.shape))
    if reach > MAX_DISTANCE:
        raise ValueError(f"max_distance is in cells, and at most {MAX_DISTANCE}")
    z, mask = job.heights(), job.mask("sinks")
    floors = job.sweep("floors", D8(), z, mask, None, dtype=np.uint8, halo=D8.halo)
    cut = partial(breach.cut, reach)
    z = job.engine.map("breach", cut, z, floors, mask, dtype=z.dtype, halo=breach.halo_for(reach))
    fill = Fill(Heights.trusted())
    (z,) = job.engine.sweep("fill", fill, z, mask, None, outputs=[Output(z.dtype, fill.elevation)])
    storage, dtype = job.reader().storage, job.main.dtype.newbyteorder("=")
    if as_stored := dtype.kind != "f" and not storage.packed:
        restore = partial(as_integers, dtype, next(iter(storage.markers), 0))
        z = job.engine.map("integers", restore, z, dtype=dtype)
    return job.elevation(z, "breached", as_stored)


@recorded
def mask_sea(
    dem: Raster, level: float = 0.0, seeds: "Points | None" = None, **options: Unpack[Keywords]
) -> Raster:
    """Make nodata of the sea, so that rivers end at the coast. The result is floats.

    The sea is the cells at or below ``level`` that connect, through such cells or nodata, to the
    grid's edge. Inland hollows remain land.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
    level
        The sea's level, in the heights' unit.
    seeds
        Points in the sea, to use in place of the grid's edge: for a grid whose edge cuts low land,
        or an inland sea. (x, y) pairs in the raster's CRS, or a GeoDataFrame in any.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[0, 5, 5, 5], [0, 5, -3, 5], [0, 5, 5, 5]], dims=("y", "x"))
    >>> dem.hydro.mask_sea().values[1]
    array([nan,  5., -3.,  5.])
    """
    check_number("level", level)
    job = Job(dem, options, "elevation")
    z, cells = job.heights(), None
    if seeds is not None:
        cells = features.numbered_cells(features.cells_under(seeds, job.grid, "seed"))
        # `route` must not take an inland sea for a void.
        job.main = meta.with_sea_seeds(job.main, features.coordinates(seeds, job.grid, "seed"))
    sea = Sea(edge_drains=seeds is None, level=float(level))
    return job.elevation(job.sweep("sea", sea, z, None, cells, dtype=z.dtype), "masked")


@recorded
def depression_depth(dem: Raster, *, sinks: Other = None, **options: Unpack[Keywords]) -> Raster:
    """Return how far `fill_depressions` raises each cell, as floats in the heights' unit.

    Parameters
    ----------
    dem
        Elevations that have not been filled, or a Dataset that has them.
    sinks
        A boolean raster of cells that water may leave through.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> dem = xr.DataArray([[5, 5, 5], [5, 1, 3], [5, 5, 5]], dims=("y", "x"))
    >>> float(dem.hydro.depression_depth()[1, 1])
    2.0
    """
    job = Job(dem, options, "elevation", sinks=sinks)
    steps = [step for step in meta.conditioning_of(job.main) if step != "masked"]
    if steps[-1:] in (["filled"], ["breached"]):
        raise ValueError(
            "this surface is already filled, so every depth would be 0. Use the original DEM or, "
            f"if you changed the heights since, delete attrs[{meta.CONDITIONING!r}]"
        )
    read = job.reader()
    dtype = read.storage.dtype(job.main.dtype)
    depth = job.sweep("depth", Depth(read), job.stored(), job.mask("sinks"), None, dtype=dtype)
    return job.result(depth, meta.DEPTH, units=meta.height_unit_name(job.main, job.grid))


def filled(job: Job, voids_drain: bool = True, surface: bool = False) -> tuple[Cells, Cells, bool]:
    """Return the elevation, the floats that water flows over, and if the first is as stored."""
    read = job.reader()
    as_stored = not read.storage.packed
    cells = job.stored() if as_stored else job.heights()
    fill = Fill(read if as_stored else Heights.trusted(), nodata_drains=voids_drain)
    outputs = [Output(cells.dtype, fill.elevation)]
    if surface:
        outputs.append(Output(fill.heights.storage.dtype(cells.dtype), fill.surface))
    seas = None
    if not voids_drain and (seeds := meta.sea_seeds_of(job.main)):
        seas = features.numbered_cells(features.cells_under(seeds, job.grid, "seed", strict=False))
    results = job.engine.sweep("fill", fill, cells, job.mask("sinks"), seas, outputs=outputs)
    return results[0], results[-1], as_stored


def d8(job: Job, z: Cells, method: D8 | None = None, dtype: Any = np.uint8) -> Cells:
    """Return the directions of float heights, by D8 or by a method that extends it."""
    inputs = z, job.mask("sinks"), job.cell_sizes(D8.halo, shape_only=True)
    return job.sweep("directions", method or D8(), *inputs, dtype=dtype, halo=D8.halo)
