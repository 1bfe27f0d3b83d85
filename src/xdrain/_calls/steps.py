"""Steps that several public calls share. Each takes a call's plan, and gives cells."""

import math
from collections.abc import Sequence
from typing import Any

from xdrain._algorithms.depressions.fill import Fill
from xdrain._algorithms.directions.flats import FlatDrainage
from xdrain._algorithms.flow.exact_sums import RowAreas
from xdrain._algorithms.flow.from_upstream import EqualAreas
from xdrain._algorithms.flow.spreading import Spread
from xdrain._algorithms.tiles.decoding import Heights
from xdrain._algorithms.tiles.reductions import Range
from xdrain._geo import features
from xdrain._graph.layout import Cells
from xdrain._xarray import read
from xdrain._xarray.metadata import nodata, tags, units
from xdrain._xarray.options import check_number
from xdrain._xarray.plan import Plan, fits_in_memory


def keeps_storage(plan: Plan) -> bool:
    """Tell whether filled heights can have the DEM's dtype and its form of nodata."""
    return not read.height_decoder(plan).storage.packed


def filled(plan: Plan, outputs: Sequence[str], voids_drain: bool) -> list[Cells]:
    """Return these of the filled "elevation", and the "surface" of floats that water flows over."""
    if keeps_storage(plan):
        decode, stored = read.height_decoder(plan), read.stored(plan)
    else:
        decode, stored = Heights.trusted(), read.heights(plan)
    seas = None
    if not voids_drain and (seeds := tags.sea_seeds_of(plan.main)):
        seas = features.numbered_cells(features.cells_under(seeds, plan.grid, "seed", strict=False))
    fill = Fill(decode, nodata_drains=voids_drain)
    return plan.engine.sweep_outputs(
        fill, outputs, stored=stored, sinks=read.sinks(plan), seas=seas
    )


def directions_of(plan: Plan, z: Cells, method: FlatDrainage[Any]) -> Cells:
    sizes = plan.cell_sizes(method.halo, shape_only=True)
    return plan.engine.sweep(method, z=z, sinks=read.sinks(plan), sizes=sizes)


def upstream_areas(plan: Plan) -> Cells:
    """Return those of the main input, which is directions of any method."""
    areas = Range.of(plan.grid.cell_sizes.area)
    if read.routing(plan) in tags.DIVERGENT:
        return spread(plan, by_area=True)
    if areas.low == areas.high:
        return plan.engine.sweep(EqualAreas(areas.low), codes=read.codes(plan))
    return plan.engine.sweep(RowAreas(areas), codes=read.codes(plan), sizes=plan.cell_sizes())


def spread(plan: Plan, by_area: bool = False, skipna: bool = False) -> Cells:
    """Accumulate the call's weights, or else areas or cells, along divergent directions."""
    forced = plan.settings.engine == "tiled"
    if forced or not fits_in_memory(math.prod(plan.grid.shape), 2):
        cause = 'engine="tiled" was asked for' if forced else "this one does not fit"
        raise ValueError(
            f"{read.routing(plan)!r} directions accumulate only with the whole raster in memory, "
            f'and {cause}. D8 and rho8 accumulate at any size: use flow_direction("d8") or "rho8"'
        )
    multiple = plan.inputs.shares is not None
    return plan.engine.whole(
        Spread(nodata.storage_of(plan.main), multiple, by_area, skipna),
        stored=read.divergent_directions(plan),
        weights=read.values(plan, "weights") if "weights" in plan.inputs else None,
        sizes=plan.cell_sizes(shape_only=True),
    )


def z_factor_of(plan: Plan, given: float | None, role: str = "main") -> float:
    """Return the metres in one unit of an input's heights."""
    if given is not None:
        check_number("z_factor", given, above=0)
    factor = given or units.height_unit(*plan.inputs[role])
    if factor is None:
        raise ValueError(
            f"the heights' unit {units.units_of(plan.inputs[role].array)!r} is unknown. "
            "Give z_factor, the metres in one unit"
        )
    return float(factor)
