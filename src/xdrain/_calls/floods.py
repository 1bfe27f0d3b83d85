"""Floods: heights above the streams, rating curves and flood maps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import xarray as xr

from xdrain._algorithms.catchments.basins import Watershed
from xdrain._algorithms.floods.hand import Hand
from xdrain._algorithms.floods.inundation import FloodDepth, MatchLinks, WaterLevel, require_match
from xdrain._algorithms.floods.rating_curves import WettedSums
from xdrain._algorithms.geometry.rasterise import covered
from xdrain._algorithms.terrain.stencils import Stencil
from xdrain._algorithms.tiles.box import Array, Box, positions
from xdrain._algorithms.tiles.reductions import Extremes
from xdrain._calls.public import public
from xdrain._calls.rivers import stream_links
from xdrain._calls.shared.floodplain import checked_hand, surface_of_hand
from xdrain._calls.shared.links import checked_links, is_made_of, links_of, stream_cells
from xdrain._calls.shared.lookup import Table, by_label, is_table, looked_up, shared
from xdrain._calls.shared.path_heights import PathHeights
from xdrain._geo import features
from xdrain._geo.axes import metres_in
from xdrain._geo.grid import Raster
from xdrain._graph.layout import Cells
from xdrain._xarray import ground, read, variables
from xdrain._xarray.inputs import ABSENT, IF_PLAIN, Other
from xdrain._xarray.metadata import products, tags, units
from xdrain._xarray.options import Keywords, Reading, check_number, how_to_run
from xdrain._xarray.plan import Plan
from xdrain._xarray.results import described, in_kind

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_MOST_STAGES = 10_000


@public
def hand(
    directions: Raster,
    elevation: Other = None,
    streams: "Other | GeoDataFrame" = None,
    *,
    sea_level: float | None = None,
    z_factor: float | None = None,
    **options: Unpack[Keywords],
) -> Raster:
    """Return each cell's height above the first stream cell on its path, or above the sea.

    It is NaN where a path leaves the grid first, or reaches the sea from a last cell that is over
    50 m high, which is the line that a DEM was clipped along. A stream cell in a void has no
    height, so the next one down that has a height counts.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    elevation
        The heights to measure on, which need not be those that were routed. By default, the
        Dataset's. Along the directions of a burn, they are the ground: each cell takes the least at
        or upstream of it, and a Dataset keeps those that are given as its ``ground``.
    streams
        A mask of stream cells, or mapped rivers as a GeoDataFrame in any CRS, which cover every
        cell that they touch. By default, the Dataset's.
    sea_level
        Says that nodata is sea at this level, however high its shore. By default the sea is the
        one that routing found at 0, or that `mask_sea` made.
    z_factor
        As for `slope`. It matters only to the 50 m.
    **options
        ``variable``, ``name``, and those of `set_options`.

    See Also
    --------
    rating_curves, inundation : From HAND to a flood map.

    References
    ----------
    Rennó et al. (2008), HAND, a new terrain descriptor using SRTM-DEM: mapping terra-firme
    rainforest environments in Amazonia. Remote Sensing of Environment 112.

    Examples
    --------
    >>> net = xr.DataArray([[9, 4, 1]], dims=("y", "x")).hydro.route(threshold=3)
    >>> net.hydro.hand().hand.values
    array([[8., 3., 0.]])
    """
    mask = ABSENT if features.is_features(streams) else streams
    along = PathHeights.of(directions, options, elevation, z_factor=z_factor, streams=mask)
    along.require()
    plan, z = along.plan, along.cells()
    heights = plan.inputs["elevation"]
    if features.is_features(streams):
        lines = features.shapes(streams, np.array(1.0), plan.grid, outlines=True)
        drainage = plan.drawn("streams", covered, lines, bool)
    else:
        drainage = read.mask(plan, "streams")
    if sea_level is None:
        sweep = Hand(tags.sea_level_of(heights.array, plan.main), read.highest_shore(plan))
    else:
        check_number("sea_level", sea_level)
        sweep = Hand(float(sea_level), math.inf, one_sea=True)
    cells = plan.engine.sweep(sweep, codes=read.codes(plan), z=z, streams=drainage)
    if along.is_ground:  # A fill would have raised such land to the sea that it drains to.
        cells = plan.engine.map("hand", _not_below_sea, cells, dtype=cells.dtype)
    attrs = {"units": units.height_unit_name(*heights)}
    if sea_level is not None:
        attrs[tags.SEA_LEVELS] = repr(float(sea_level))
    grounds: list[xr.DataArray] = []
    if along.is_ground and elevation is not None:
        plan, grounds = ground.with_given(plan, "elevation")
    return in_kind(directions, plan, described(plan, cells, products.HAND, None, **attrs), grounds)


def _not_below_sea(box: Box, hand: Array) -> Array:
    return np.maximum(hand, 0)


@public
def rating_curves(
    net: xr.Dataset,
    stages: Sequence[float] | Array,
    *,
    roughness: "float | Table" = 0.06,
    min_slope: float = 1e-4,
    z_factor: float | None = None,
    **options: Unpack[Reading],
) -> xr.Dataset:
    """Compute each link's discharge at each stage, by Manning's equation.

    The channel is the cells of the link's catchment whose HAND is below the stage. With L the
    link's length and S its slope, ``A = volume / L``, ``R = volume / bed_area`` and
    ``discharge = A * R ** (2 / 3) * sqrt(S) / roughness``.

    Parameters
    ----------
    net
        A Dataset with an elevation, directions and streams. Its ``stream_links`` and ``hand`` are
        used, or else made.
    stages
        Rising heights of the water above the stream, in the heights' unit.
    roughness
        Manning's n: one number, or a table by link, as for `lookup`.
    min_slope
        The least slope of a link, so that one across a lake still carries water.
    z_factor
        As for `slope`.
    **options
        ``variable``, and those of `set_options`.

    Returns
    -------
    xarray.Dataset
        Along ``label``, which is a link's, and ``stage``: ``surface_area``, ``volume``,
        ``bed_area`` and ``discharge``, in metres and seconds. Each link also has the ``length``
        and the ``slope`` that were used.

    See Also
    --------
    stream_links, hand : Its inputs.
    inundation : Map a discharge.

    References
    ----------
    Zheng, Tarboton, Maidment, Liu and Passalacqua (2018), "River channel geometry and rating curve
    estimation using height above the nearest drainage", Journal of the American Water Resources
    Association 54.

    Examples
    --------
    >>> import xdrain
    >>> net = xdrain.synthetic_dem(100).hydro.route(500).hydro.stream_links(max_length=300)
    >>> net.hydro.rating_curves([0.5, 1, 2]).discharge.dims
    ('label', 'stage')
    """
    levels = _stages(stages)
    check_number("min_slope", min_slope, above=0)
    rough = _amount(roughness, "roughness", least=np.finfo(float).tiny)
    net = _with(net, options, "stream_links", "hand")
    surface = PathHeights.of(
        net, options, None, z_factor=z_factor, stream_links=None, hand=None, streams=IF_PLAIN
    )
    surface.require()
    plan, z = surface.plan, surface.cells()
    plan.require_one_slice()
    engine, metres = plan.engine, read.z_factor(plan, "elevation")
    # HAND may have been measured on other heights, which the Dataset does not have.
    hand = checked_hand(surface, z if is_made_of(plan, "hand", "elevation") else None)
    slope = engine.local(Stencil("slope", z_factor=metres), z=z, sizes=plan.cell_sizes(1))
    cover = WettedSums(tuple(levels), float(plan.grid.cell_areas.max()), math.prod(plan.grid.shape))
    extremes = engine.reduce(Extremes(), values=hand)
    wetted = engine.reduce(
        cover,
        labels=_catchments(plan),
        hand=hand,
        slope=slope,
        extremes=extremes,
        sizes=plan.cell_sizes(),
    )
    summaries = engine.computed([wetted, extremes, stream_cells(plan, z)])
    table, reach, cells = (summary.item() for summary in summaries)

    area, volume, bed = cover.totals(table.columns["sums"], reach)
    # A crop may have parted a link into several lines.
    lines = links_of(plan, cells).columns
    rows, drops = (
        positions(table.labels, lines["id"]),
        np.nan_to_num(lines["slope"]) * lines["length"],
    )
    length = np.bincount(rows, lines["length"], table.labels.size)
    gradient = np.maximum(np.bincount(rows, drops, table.labels.size) / length, min_slope)
    volume = volume * metres
    radius = volume / np.where(bed > 0, bed, 1)
    conveyed = volume / length[:, None] * radius ** (2 / 3) * np.sqrt(gradient)[:, None]

    dims, stage_unit = ("label", "stage"), units.height_unit_name(*plan.inputs["elevation"])
    curves = xr.Dataset(
        {
            "surface_area": (dims, area, {"units": "m2"}),
            "volume": (dims, volume, {"units": "m3"}),
            "bed_area": (dims, bed, {"units": "m2"}),
            "discharge": (dims, conveyed),
            "length": ("label", length, {"units": "m"}),
            "slope": ("label", gradient, {"units": "1"}),
        },
        {"label": table.labels, "stage": ("stage", levels, {"units": stage_unit})},
        {
            key: value
            for key, value in plan.inputs["stream_links"].array.attrs.items()
            if key == tags.MAX_LENGTH
        },
    )
    discharge = curves.discharge / _of_links(rough, curves["label"])
    return curves.assign(discharge=discharge.drop_attrs(deep=False).assign_attrs(units="m3 s-1"))


def _stages(stages: Sequence[float] | Array) -> Array:
    try:
        levels = np.array(stages, np.float64, ndmin=1)
    except (TypeError, ValueError):
        levels = np.empty(0)
    is_list = levels.ndim == 1 and 0 < levels.size <= _MOST_STAGES and np.isfinite(levels).all()
    if not (is_list and levels[0] >= 0 and levels[-1] > 0 and (np.diff(levels) > 0).all()):
        raise ValueError(
            f"stages must be up to {_MOST_STAGES:,} heights that rise from 0 or more, "
            "such as np.arange(0.5, 10, 0.5)"
        )
    return levels


def _amount(given: Any, what: str, least: float = -np.inf) -> xr.DataArray:
    """Return one number, or a table by link, in which NaN is unknown."""
    if not is_table(given):
        number = given.item() if isinstance(given, xr.DataArray | np.ndarray) else given
        check_number(what, number, **({"above": 0} if least > 0 else {"least": least}))
        return xr.DataArray(float(number))
    table = by_label(given, what)
    if (wrong := (table < least) | np.isinf(table)).any():
        label = table["label"].values[np.argwhere(wrong.values)[0, -1]]
        raise ValueError(f"link {label} has {table.values[wrong.values][0]:g}, which is no {what}")
    return table


def _of_links(amount: xr.DataArray, labels: xr.DataArray) -> xr.DataArray:
    if not amount.ndim:
        return amount
    if labels.size and not np.isin(labels, amount["label"]).any():
        raise ValueError(
            f"none of the table's labels is a link's, such as {labels.values[0]}. "
            "They are the ids of stream_network(), for the same stream_links"
        )
    return amount.reindex(label=labels.values)


def _with(net: xr.DataArray | xr.Dataset, options: Reading, *roles: str) -> xr.Dataset:
    """Add those of the links and the HAND that a Dataset lacks."""
    if not isinstance(net, xr.Dataset):
        raise ValueError(
            "this call needs a Dataset with an elevation, directions and streams, "
            "such as that of route(threshold=...)"
        )
    chosen = how_to_run(options) | {"variable": options.get("variable")}
    for role in roles:
        if not variables.candidates(net, role):
            net = hand(net, **chosen) if role == "hand" else stream_links(net, **chosen)
    return net


def _catchments(plan: Plan) -> Cells:
    return plan.engine.sweep(Watershed(), codes=read.codes(plan), outlets=checked_links(plan))


@public
def inundation(
    net: Raster,
    stage: "float | Table | None" = None,
    *,
    discharge: "float | Table | None" = None,
    curves: xr.Dataset | None = None,
    ground: Other = None,
    **options: Unpack[Keywords],
) -> Raster:
    """Return the ``depth`` of water above the ground, and its ``water_level``.

    Both are in the heights' unit. The water stands a stage above each cell's river. Dry land has a
    depth of 0 and a level of NaN. Both are NaN where HAND is, and in the catchment of a link that a
    table leaves out. Without a ground, the depth is the stage less HAND, which leaves out what a
    fill has buried.

    Parameters
    ----------
    net
        As for `rating_curves`. For one stage everywhere, HAND alone will do.
    stage
        One number, or a table by link, as for `lookup`.
    discharge
        In place of a stage: cubic metres a second, as one number or a table by link.
    curves
        For a discharge: the result of `rating_curves`. A link's stage is the lowest that carries
        its discharge, interpolated between those of the curves.
    ground
        The DEM before it was filled, breached or burned. By default, the Dataset's.
    **options
        ``variable``, ``name``, and those of `set_options`. With ``name="q10"``, the level is named
        ``q10_water_level``.

    See Also
    --------
    hand : Its input.
    rating_curves : The stage of each discharge.

    References
    ----------
    Zheng, Tarboton, Maidment, Liu and Passalacqua (2018), River channel geometry and rating curve
    estimation using height above the nearest drainage. Journal of the American Water Resources
    Association 54.

    Examples
    --------
    >>> net = xr.DataArray([[9, 4, 1]], dims=("y", "x")).hydro.route(threshold=3)
    >>> net.hydro.inundation(5).depth.values
    array([[0., 2., 5.]])
    """
    if (stage is None) == (discharge is None) or (discharge is None) != (curves is None):
        raise ValueError("give either a stage, or a discharge and the curves of rating_curves()")
    if curves is None:
        levels = _amount(stage, "stage")
    else:
        levels = _stages_for(_amount(discharge, "discharge", least=0), curves)
    if not isinstance(net, xr.Dataset) and not levels.ndim and ground is None:
        plan = Plan.of(net, options, "hand")
        read.require_hand(plan)
        depth = plan.engine.local(FloodDepth(levels.item()), hand=read.values(plan))
        return in_kind(net, plan, _depth(plan, depth, plan.main))

    whole = _with_links(net, curves, options) if levels.ndim else _with(net, options)
    is_stored = bool(variables.candidates(whole, "hand"))
    if not is_stored:
        is_burned = any(map(tags.is_burned, whole.data_vars.values()))
        chosen = how_to_run(options) | {"variable": options.get("variable")}
        whole = hand(whole, ground if is_burned else None, **chosen)
    surface = surface_of_hand(whole, options, ground, by_link=levels.ndim > 0)
    if levels.ndim:
        surface = replace(surface, plan=surface.plan.with_dims_of(levels, "label"))
    plan, z = surface.plan, surface.cells()
    is_of_streams = "ground" in plan.inputs and is_made_of(plan, "hand", "streams")
    inputs = {
        "hand": checked_hand(surface, z) if is_stored else read.values(plan, "hand"),
        "stages": _stages_by_cell(plan, levels, curves) if levels.ndim else None,
        "surface": z,
        "ground": read.heights(plan, "ground") if "ground" in plan.inputs else None,
        "streams": read.mask(plan, "streams") if is_of_streams else None,
    }
    one_stage, above = None if levels.ndim else levels.item(), plan.inputs["hand"].array
    depth = _depth(plan, plan.engine.local(FloodDepth(one_stage), **inputs), above)
    if z is None:
        return in_kind(net, plan, depth)
    named = replace(plan, name=None if plan.name is None else f"{plan.name}_water_level")
    cells = plan.engine.local(WaterLevel(one_stage), **inputs)
    level = described(named, cells, products.WATER_LEVEL, units=units.units_of(above))
    return in_kind(net, plan, depth, [level])


def _depth(plan: Plan, cells: Cells, hand: xr.DataArray) -> xr.DataArray:
    above = "" if "ground" in plan.inputs else " above the routed surface"
    long_name = products.FLOOD_DEPTH.long_name + above
    return described(
        plan, cells, products.FLOOD_DEPTH, long_name=long_name, units=units.units_of(hand)
    )


def _with_links(
    net: xr.DataArray | xr.Dataset, curves: xr.Dataset | None, options: Keywords
) -> xr.Dataset:
    """A Dataset without links gets those that the curves were made for."""
    cut = None if curves is None else curves.attrs.get(tags.MAX_LENGTH)
    if cut and isinstance(net, xr.Dataset) and not variables.candidates(net, "stream_links"):
        chosen = how_to_run(options) | {"variable": options.get("variable")}
        net = stream_links(net, max_length=float(cut), **chosen)
    return _with(net, options, "stream_links")


def _stages_by_cell(plan: Plan, levels: xr.DataArray, curves: xr.Dataset | None) -> Cells:
    """Give each cell the stage of the link that it drains to."""
    if curves is not None:  # They may have come from heights in another unit.
        theirs = metres_in(curves["stage"].attrs.get("units"))
        ours = units.height_unit(*plan.inputs["hand"])
        levels = levels * (theirs / ours) if theirs and ours else levels
    first = shared(plan, levels.isel(dict.fromkeys(levels.dims[:-1], 0)))
    counts = plan.engine.reduce(MatchLinks(), links=read.labels(plan, "stream_links"), table=first)
    stages = looked_up(plan, _catchments(plan), levels)
    return plan.engine.map("stages", _if_matched, stages, counts, dtype=stages.dtype)


def _if_matched(box: Box, stages: Array, matches: Array) -> Array:
    require_match(matches)
    return stages


def _stages_for(discharge: xr.DataArray, curves: xr.Dataset) -> xr.DataArray:
    flows = curves.get("discharge") if isinstance(curves, xr.Dataset) else None
    if flows is None or set(flows.dims) != {"label", "stage"}:
        raise ValueError("curves must be the Dataset that rating_curves() gives")
    curves = curves.sortby("stage")
    wanted = _of_links(discharge, curves["label"]).broadcast_like(curves["label"])
    wanted = wanted.transpose(..., "label")
    # Every curve starts from nothing. Where water spreads, a curve can fall before it rises again.
    stages = np.append(0, curves["stage"].values)
    carried = np.pad(curves.discharge.transpose("label", "stage").values, ((0, 0), (1, 0)))
    highest = np.maximum.accumulate(carried, axis=1)
    if (beyond := wanted.values > highest[:, -1]).any():
        link = np.argwhere(beyond)[0, -1]
        raise ValueError(
            f"link {curves['label'].values[link]} carries at most {highest[link, -1]:g} m3/s by "
            f"its curve, and not {wanted.values[beyond][0]:g}. Give rating_curves higher stages"
        )
    found, links = np.empty(wanted.shape), np.arange(len(carried))
    for index in np.ndindex(wanted.shape[:-1]):
        flow = wanted.values[index]
        upper = np.maximum((highest < flow[:, None]).sum(axis=1), 1)
        low, high = carried[links, upper - 1], carried[links, upper]
        share = (flow - low) / np.where(high == low, 1, high - low)
        found[index] = stages[upper - 1] + share * (stages[upper] - stages[upper - 1])
    return by_label(wanted.copy(data=found), "discharge")
