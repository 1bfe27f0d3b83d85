"""x"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from xdrain._algorithms.depressions.breach import Breach
from xdrain._algorithms.depressions.carving import Carve, DrainFloors
from xdrain._algorithms.depressions.false_edges import EdgeChecked
from xdrain._algorithms.depressions.fill import Fill
from xdrain._algorithms.depressions.sea import WithSea
from xdrain._algorithms.depressions.surface import LevelVoids
from xdrain._algorithms.routing.flats import D8, FlatDrainage
from xdrain._algorithms.tiles.box import Array, Box, NumberedCells
from xdrain._algorithms.tiles.compass import is_sea
from xdrain._algorithms.tiles.decoding import Heights, as_integers
from xdrain._geo import features
from xdrain._graph.layout import Cells, PerTile
from xdrain._xarray import read
from xdrain._xarray.metadata import nodata, tags, units
from xdrain._xarray.options import check_choice, check_number
from xdrain._xarray.plan import Plan

VoidRule: TypeAlias = Literal["cross", "drain"]
SeaRule: TypeAlias = Literal["auto"] | None

MAX_DISTANCE = 500

#: Higher land lies on the line that a DEM was clipped along.
_HIGHEST_SHORE_METRES = 50

DEFAULT_DISTANCE = 50


def keeps_storage(plan: Plan) -> bool:
    """Tell whether filled heights can have the DEM's dtype and its form of nodata."""
    return not read.height_decoder(plan).storage.packed


def check_waters(voids: str, sea: str | None = None) -> None:
    check_choice("voids", voids, ("cross", "drain"))
    if not (sea is None or (isinstance(sea, str) and sea == "auto")):
        raise ValueError(f'sea must be "auto" or None, not {sea!r}. For other seas, use mask_sea')


def reach_of(plan: Plan, max_distance: int) -> int:
    check_number("max_distance", max_distance, least=1, whole=True)
    reach = min(int(max_distance), max(plan.grid.shape))
    if reach > MAX_DISTANCE:
        raise ValueError(f"max_distance is in cells, and at most {MAX_DISTANCE}")
    return reach


def open_seas(plan: Plan) -> PerTile[NumberedCells] | None:
    """Return the seeds of `mask_sea`, whose nodata is no void."""
    seeds = tags.sea_seeds_of(plan.main)
    if not seeds:
        return None
    return features.numbered_cells(features.cells_under(seeds, plan.grid, "seed", strict=False))


def surface_of(
    plan: Plan,
    kind: Callable[..., Fill | LevelVoids],
    outputs: Sequence[str],
    voids: str,
    sea: str | None,
) -> list[Cells]:
    """Return these outputs of `GivesSurface`, for the main input as it is or filled."""
    if keeps_storage(plan):
        decode, stored = read.height_decoder(plan), read.stored(plan)
    else:
        decode, stored = Heights.trusted(), read.heights(plan)
    land = kind(decode, voids_drain=voids == "drain")
    checked = EdgeChecked(
        land if sea is None else WithSea(land, logs=True),
        metres=units.height_unit(*plan.inputs["main"]) or 1.0,
        # With "drain" rivers are meant to end at any nodata, and what `mask_sea` made is water.
        refuses_cracks=voids == "cross" and "masked" not in tags.conditioning_of(plan.main),
    )
    return plan.engine.sweep_outputs(
        read.screened_sweep(plan, checked),
        outputs,
        stored=stored,
        sinks=read.sinks(plan),
        seas=open_seas(plan),
    )


def directions_of(plan: Plan, z: Cells, method: FlatDrainage[Any]) -> Cells:
    sizes = plan.cell_sizes(method.halo, shape_only=True)
    return plan.engine.sweep(method, z=z, sinks=read.sinks(plan), sizes=sizes)


def in_height_unit(plan: Plan, metres: float, z_factor: float | None = None) -> float:
    """Return a height in the unit of the call's heights. An unknown unit counts as metres."""
    heights = plan.inputs["elevation" if "elevation" in plan.inputs else "main"]
    return metres / (z_factor or units.height_unit(*heights) or 1.0)


def highest_shore(plan: Plan, z_factor: float | None = None) -> float:
    """Return the height above the sea, in the unit of the call's elevation."""
    return in_height_unit(plan, _HIGHEST_SHORE_METRES, z_factor)


def highest_masked_shore(plan: Plan) -> float:
    """Return the height itself, beside the sea that `mask_sea` made, or NaN if there is none."""
    return tags.sea_level_of(plan.inputs["elevation"].array, plan.main) + highest_shore(plan)


class Breached(NamedTuple):
    heights: Cells
    #: Whether the heights have the DEM's dtype and its form of nodata.
    as_stored: bool
    #: The surfaces that water flows over. Only the first has the sea marked.
    before: Cells
    after: Cells


def breached(
    plan: Plan, voids: str, sea: str | None, max_distance: int, max_depth: float | None
) -> Breached:
    if max_depth is not None:
        check_number("max_depth", max_depth, least=0)
    deepest = math.inf if max_depth is None else float(max_depth)
    shore = highest_shore(plan) if tags.is_burned(plan.main) else None
    breach = Breach(reach_of(plan, max_distance), sea is not None, deepest, shore)
    engine, mask = plan.engine, read.sinks(plan)
    before, holes = surface_of(plan, LevelVoids, ["surface", "voids"], voids, sea)
    codes = engine.sweep(D8(has_sea=sea is not None), z=before, sinks=mask)
    z = engine.local(breach, z=before, codes=codes, sinks=mask, voids=holes)
    fill, outputs = Fill(Heights.trusted(), voids_drain=voids == "drain"), ["elevation", "surface"]
    z, after = engine.sweep_outputs(fill, outputs, stored=z, sinks=mask, seas=open_seas(plan))
    dtype = plan.main.dtype.newbyteorder("=")
    if as_stored := dtype.kind != "f" and keeps_storage(plan):
        marker = next(iter(nodata.storage_of(plan.main).markers), 0)
        z = engine.map("integers", partial(as_integers, dtype, marker), z, dtype=dtype)
    return Breached(z, as_stored, before, after)


class Drained(NamedTuple):
    """Conditioned heights, with their description, and directions that never climb them."""

    heights: Cells
    step: str
    as_stored: bool
    directions: Cells


def by_filling(plan: Plan, voids: str, sea: str | None, method: FlatDrainage[Any]) -> Drained:
    heights, surface = surface_of(plan, Fill, ["elevation", "surface"], voids, sea)
    return Drained(heights, "filled", keeps_storage(plan), directions_of(plan, surface, method))


def by_carving(plan: Plan, voids: str, sea: str | None) -> Drained:
    stored, z, holes = surface_of(plan, LevelVoids, ["elevation", "surface", "voids"], voids, sea)
    codes = directions_of(plan, z, D8(has_sea=sea is not None))
    as_stored = keeps_storage(plan)
    heights, codes = plan.engine.sweep_outputs(
        Carve(read.height_decoder(plan) if as_stored else Heights.trusted()),
        ["elevation", "codes"],
        stored=stored,
        z=z,
        voids=holes,
        codes=codes,
        sinks=read.sinks(plan),
    )
    del stored, z, holes  # In memory, each is as large as the DEM.
    return Drained(heights, "filled", as_stored, plan.engine.sweep(DrainFloors(), codes=codes))


def by_breaching(
    plan: Plan,
    voids: str,
    sea: str | None,
    method: FlatDrainage[Any],
    max_distance: int | None,
    max_depth: float | None,
) -> Drained:
    distance = DEFAULT_DISTANCE if max_distance is None else max_distance
    heights, as_stored, before, surface = breached(plan, voids, sea, distance, max_depth)
    if sea is not None:
        surface = plan.engine.map("sea", _with_sea_of, before, surface, dtype=surface.dtype)
    del before  # In memory, it is as large as the DEM.
    return Drained(heights, "breached", as_stored, directions_of(plan, surface, method))


def _with_sea_of(box: Box, before: Array, after: Array) -> Array:
    """Mark the DEM's own sea, with its open voids, so that a polder raised to 0 stays land."""
    return np.where(is_sea(before) | np.isnan(before), before, after)
