"""Change elevations so that water finds its way."""

from collections.abc import Hashable
from typing import Any, TypeAlias, Unpack

import xarray as xr
from numpy.typing import NDArray

from xdrain import _metadata as meta
from xdrain._algorithms.cells import Heights
from xdrain._algorithms.spill import Depth, Fill
from xdrain._graph.engine import Cells, Output
from xdrain._grid import Raster
from xdrain._job import Job
from xdrain._lineage import recorded
from xdrain._options import Keywords

Other: TypeAlias = xr.DataArray | NDArray[Any] | Hashable | None
"""A second raster: an array on the same grid, or the name of a variable of the Dataset."""


@recorded
def fill_depressions(dem: Raster, *, sinks: Other = None, **options: Unpack[Keywords]) -> Raster:
    """Raise every depression to the level at which it spills.

    The result is the lowest surface at or above the DEM on which every cell has an 8-connected
    path, that never climbs, to the grid's edge, to nodata or to a sink. It has the DEM's dtype and
    its form of nodata. In a Dataset it replaces the elevation.

    Parameters
    ----------
    dem
        Elevations, or a Dataset that has them.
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
    job = Job(dem, options, "elevation", sinks=sinks)
    elevation, _, as_stored = filled(job)
    return job.elevation(elevation, "filled", as_stored)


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
    if meta.conditioning_of(job.main)[-1:] in (["filled"], ["breached"]):
        raise ValueError(
            "this surface is already filled, so every depth would be 0. Use the original DEM or, "
            f"if you changed the heights since, delete attrs[{meta.CONDITIONING!r}]"
        )
    read = job.reader()
    dtype = read.storage.dtype(job.main.dtype)
    depth = job.sweep("depth", Depth(read), job.stored(), job.mask("sinks"), dtype=dtype)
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
    results = job.engine.sweep("fill", fill, cells, job.mask("sinks"), outputs=outputs)
    return results[0], results[-1], as_stored
