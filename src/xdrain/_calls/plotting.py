"""Maps of rasters of any size. This needs the "plot" extra."""

import math
from functools import partial
from typing import TYPE_CHECKING, Unpack

import numpy as np
import xarray as xr

from xdrain._algorithms.depressions.voids import Voids
from xdrain._algorithms.depressions.with_sea import WithSea
from xdrain._algorithms.directions.compass import is_sea
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.decoding import Heights
from xdrain._calls.public import public
from xdrain._extras import require
from xdrain._geo import features
from xdrain._geo.grid import Grid
from xdrain._graph.layout import Cells
from xdrain._plot.coarsening import Coarsen, assemble
from xdrain._plot.drawing import draw, draw_orders
from xdrain._xarray import read, variables
from xdrain._xarray.inputs import ABSENT
from xdrain._xarray.metadata import products, tags
from xdrain._xarray.options import Reading
from xdrain._xarray.plan import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
def plot(
    data: xr.DataArray | xr.Dataset, ax: "Axes | None" = None, **options: Unpack[Reading]
) -> "Axes":
    """Draw a map that suits the raster, coarsening it tile by tile to the pixels of the axes.

    Elevation lies over its hillshade, with the sea as water. Accumulation has a log scale, streams
    are drawn by order, and labels have distinct colours. Of a Dataset it draws the elevation with
    any streams, or else the last result.

    Parameters
    ----------
    data
        What to draw.
    ax
        The matplotlib axes to draw on. By default, those of a new figure.
    **options
        ``variable``, and those of `set_options`.

    Examples
    --------
    >>> import xdrain
    >>> xdrain.synthetic_dem(300).hydro.route(threshold=100).hydro.plot().get_title()
    'elevation and streams'
    """
    require("matplotlib")
    if isinstance(ax, str):
        raise ValueError(f"ax must be matplotlib axes. To choose what to draw, use variable={ax!r}")
    plan = _plan(data, options)
    grid, product = plan.grid, tags.drawn_as(plan.main)
    if plan.inputs.shares is not None:
        raise ValueError("'mfd' directions have no one bearing to draw: plot their accumulation")
    if product.scale == "rgba":
        layers = [read.stored(plan)[i : i + 1].astype(np.float32) for i in range(4)]
        rules = [product.coarsening] * 4
    else:
        plan.require_one_slice()
        layers = [read.values(plan, role) for role in ("main", "rivers") if role in plan.inputs]
        rules = [product.coarsening, products.STREAMS.coarsening][: len(layers)]
    sea = None
    if _is_elevation(plan.main):
        layers[0], sea = _with_sea(plan, layers[0])
        layers, rules = [*layers, sea], [*rules, "mean"]
    stretch = _stretch(grid)
    if ax is None:
        tall = float(np.clip(stretch * grid.y.size / grid.x.size, 0.3, 1.4))
        size = (9, 7.2 * tall + 1) if tall < 1 else (7.2 / tall + 2.2, 8.2)
        ax = require("matplotlib.pyplot").subplots(figsize=size, dpi=120, layout="constrained")[1]
    # A pixel of the map is never smaller than one of the screen, or thin rivers would break up.
    room = ax.get_window_extent()
    factor = math.ceil(
        max(grid.x.size / room.width, grid.y.size * stretch / room.height) / min(stretch, 1) * 1.2
    )
    named = {str(i): layer for i, layer in enumerate(layers)}
    tiles = plan.engine.reduce_now(Coarsen(factor, tuple(rules)), None, **named)
    images = [assemble(grid.shape, factor, patches) for patches in zip(*tiles, strict=True)]

    corners = features.from_cells(np.array([(0, 0), images[0].shape[::-1]]) * factor, grid)
    (left, top), (right, bottom) = corners
    aspect = stretch * grid.steps[0] / grid.steps[1]
    show = partial(
        ax.imshow, extent=(left, right, bottom, top), aspect=aspect, interpolation="nearest"
    )
    title = str(plan.main.attrs.get("long_name", plan.main.name or ""))
    if product.scale == "rgba":
        show(np.dstack(images) / 255)
    else:
        draw(ax, show, images[0], plan.main, stretch, None if sea is None else images[-1] > 0.5)
    if "rivers" in plan.inputs:
        by_order = tags.product_of(plan.inputs["rivers"].array) is products.ORDER
        draw_orders(ax, show, images[1], legend=by_order)
        title += " and streams"
    ax.set_title(title, parse_math=False)
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="small")
    return ax


def _plan(data: xr.DataArray | xr.Dataset, options: Reading) -> Plan:
    if not isinstance(data, xr.Dataset) or options.get("variable") is not None:
        return Plan.of(data, options)
    dataset = variables.with_crs(data)
    if not variables.candidates(dataset, "elevation"):
        last = variables.candidates(dataset, "any")[-1:]
        return Plan.of(data, {**options, "variable": next(iter(last), None)}, "any")
    names = variables.candidates(dataset, "stream_order", "streams")
    routed = variables.candidates(dataset, "flow_direction")
    routed = [name for name in routed if tags.method_of(dataset[name]) != "mfd"]
    return Plan.of(
        data,
        options,
        "elevation",
        rivers=dataset[names[-1]] if names else ABSENT,
        directions=dataset[routed[0]] if routed else ABSENT,
    )


def _is_elevation(array: xr.DataArray) -> bool:
    """Others are drawn as relief too, but the 0s of a difference of heights are no sea."""
    product = tags.product_of(array)
    if product is None:
        return variables.looks_like_elevation(array)
    return product is products.ELEVATION and tags.is_as_made(array)


def _with_sea(plan: Plan, z: Cells) -> tuple[Cells, Cells]:
    """Return the heights, and 1 at sea: as the Dataset's directions have it, or as it is found."""
    directions = read.values(plan, "directions") if "directions" in plan.inputs else None
    if directions is None:  # The heights are taken from the sweep, so that they are read once.
        search = WithSea(Voids(Heights.trusted(), voids_drain=True))
        (z,) = plan.engine.sweep_outputs(search, ["surface"], stored=z)
    at_sea = partial(_at_sea, bool(tags.sea_levels_of(plan.main)))
    inputs = [z] if directions is None else [z, directions]
    return z, plan.engine.map("sea", at_sea, *inputs, dtype=np.float32)


def _at_sea(masked: bool, box: Box, z: Array, directions: Array | None = None) -> Array:
    level = is_sea(z) if directions is None else np.isnan(directions) & (z == 0)
    return (level | (masked & np.isnan(z))).astype(np.float32)


def _stretch(grid: Grid) -> float:
    """Return how many times as high as wide a cell is on the ground."""
    if grid.crs is None or not grid.crs.is_geographic:
        return grid.steps[1] / grid.steps[0]
    middle = grid.y.size // 2
    return float(grid.cell_sizes.dy[middle] / grid.cell_sizes.dx[middle])
