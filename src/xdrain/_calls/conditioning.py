"""Change elevations so that water finds its way."""

from functools import partial
from typing import Unpack

from xdrain._algorithms.depressions.breach import Breach
from xdrain._algorithms.depressions.epsilon import Steps, Tilt
from xdrain._algorithms.depressions.fill import Depth, Fill
from xdrain._algorithms.depressions.sea import MaskSea
from xdrain._algorithms.directions.flats import D8
from xdrain._algorithms.tiles.decoding import Heights, as_integers
from xdrain._calls.public import public
from xdrain._calls.steps import directions_of, filled, keeps_storage
from xdrain._geo import features
from xdrain._geo.features import Points
from xdrain._geo.grid import Raster
from xdrain._xarray import read
from xdrain._xarray.inputs import Other
from xdrain._xarray.metadata import nodata, products, tags, units
from xdrain._xarray.options import Keywords, check_number
from xdrain._xarray.plan import Plan
from xdrain._xarray.results import deliver, deliver_elevation

MAX_DISTANCE = 500


@public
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
    plan = Plan.of(dem, options, "elevation", sinks=sinks)
    if not epsilon:
        (elevation,) = filled(plan, ["elevation"], voids_drain=True)
        return deliver_elevation(dem, plan, elevation, "filled", keeps_storage(plan))
    (surface,) = filled(plan, ["surface"], voids_drain=True)
    codes = directions_of(plan, surface, D8())
    steps = plan.engine.sweep(Steps(), codes=codes)
    tilted = plan.engine.sweep(Tilt(float(epsilon)), codes=codes, z=surface, steps=steps)
    return deliver_elevation(dem, plan, tilted, "filled")


@public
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
    plan = Plan.of(dem, options, "elevation", sinks=sinks)
    reach = min(int(max_distance), max(plan.grid.shape))
    if reach > MAX_DISTANCE:
        raise ValueError(f"max_distance is in cells, and at most {MAX_DISTANCE}")
    engine, z, mask = plan.engine, read.heights(plan), read.sinks(plan)
    codes = engine.sweep(D8(), z=z, sinks=mask)
    z = engine.local(Breach(reach), z=z, codes=codes, sinks=mask)
    z = engine.sweep(Fill(Heights.trusted()), stored=z, sinks=mask)
    dtype = plan.main.dtype.newbyteorder("=")
    if as_stored := dtype.kind != "f" and keeps_storage(plan):
        marker = next(iter(nodata.storage_of(plan.main).markers), 0)
        z = engine.map("integers", partial(as_integers, dtype, marker), z, dtype=dtype)
    return deliver_elevation(dem, plan, z, "breached", as_stored)


@public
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
    plan = Plan.of(dem, options, "elevation")
    z, cells, seed_tags = read.heights(plan), None, {}
    if seeds is not None:
        cells = features.numbered_cells(features.cells_under(seeds, plan.grid, "seed"))
        # `route` must not take an inland sea for a void.
        seed_tags = tags.sea_seed_tags(plan.main, features.coordinates(seeds, plan.grid, "seed"))
    land = plan.engine.sweep(MaskSea(float(level)), z=z, seeds=cells)
    return deliver_elevation(dem, plan, land, "masked", False, **seed_tags)


@public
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
    plan = Plan.of(dem, options, "elevation", sinks=sinks)
    steps = [step for step in tags.conditioning_of(plan.main) if step != "masked"]
    if steps[-1:] in (["filled"], ["breached"]):
        raise ValueError(
            "this surface is already filled, so every depth would be 0. Use the original DEM or, "
            f"if you changed the heights since, delete attrs[{tags.CONDITIONING!r}]"
        )
    sweep = Depth(read.height_decoder(plan))
    depth = plan.engine.sweep(sweep, stored=read.stored(plan), sinks=read.sinks(plan))
    return deliver(
        dem, plan, depth, products.DEPTH, units=units.height_unit_name(*plan.inputs["main"])
    )
