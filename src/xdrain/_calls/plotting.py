"""Maps of rasters of any size. This needs the "plot" extra."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import xarray as xr

from xdrain._algorithms.directions.compass import DIRECTIONS
from xdrain._algorithms.tiles.box import Array
from xdrain._calls.terrain import hillshade
from xdrain._extras import require
from xdrain._geo import features
from xdrain._geo.grid import Grid
from xdrain._plot.coarsening import assemble, coarsen
from xdrain._plot.palettes import HYPSOMETRIC
from xdrain._xarray import metadata as meta
from xdrain._xarray import variables
from xdrain._xarray.job import Job
from xdrain._xarray.options import Reading

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WATER = ("#6aaed6", "#1f6fb5", "#08285e")


@dataclass(frozen=True)
class _Style:
    #: How cells become a pixel. See `coarsen`.
    rule: str = "mean"
    colormap: str = "viridis"
    #: "linear", "log", "signed", "compass", "order", "labels" or "relief".
    scale: str = "linear"


_STYLES = {
    name: style
    for names, style in {
        "elevation": _Style(scale="relief"),
        "flow_accumulation upstream_area weighted_accumulation": _Style("max", "GnBu", "log"),
        "streams stream_order sinks": _Style("max", scale="order"),
        "basins watershed": _Style("sample", scale="labels"),
        "stream_links": _Style("max", scale="labels"),
        "flow_direction aspect": _Style("sample", "twilight", "compass"),
        "direction_codes": _Style("sample"),
        "hillshade sky_view_factor openness": _Style(colormap="gray"),
        "curvature tpi": _Style(colormap="RdBu_r", scale="signed"),
        "slope tri roughness": _Style(colormap="magma_r"),
        "depression_depth twi": _Style(colormap="Blues"),
        "hand": _Style(colormap="YlGnBu_r"),
    }.items()
    for name in names.split()
}


def plot(
    data: xr.DataArray | xr.Dataset, ax: "Axes | None" = None, **options: Unpack[Reading]
) -> "Axes":
    """Draw a map that suits the raster, coarsening it tile by tile to the pixels of the axes.

    Elevation lies over its hillshade, accumulation has a log scale, streams are drawn by order,
    and labels have distinct colours. Of a Dataset it draws the elevation with any streams, or else
    the last result.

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
    job, rivers = _job(data, options)
    grid, product = job.grid, meta.product_of(job.main)
    style = _STYLES.get(product or ("streams" if job.main.dtype == bool else "elevation"), _Style())
    if job.main.attrs.get(meta.ROUTING) == "mfd":
        raise ValueError("'mfd' directions have no one bearing to draw: plot their accumulation")
    layers, rules = [job.values(role) for role in job.inputs], [style.rule, "max"]
    if product == meta.COLOURS.name:
        layers, rules = [job.stored()[i : i + 1].astype(np.float32) for i in range(4)], ["mean"] * 4
    else:
        job.require_one_slice()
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
    tiles = job.engine.collect("coarsen", partial(coarsen, factor, rules[: len(layers)]), *layers)
    images = [assemble(grid.shape, factor, patches) for patches in zip(*tiles, strict=True)]

    corners = features.from_cells(np.array([(0, 0), images[0].shape[::-1]]) * factor, grid)
    (left, top), (right, bottom) = corners
    aspect = stretch * grid.steps[0] / grid.steps[1]
    show = partial(
        ax.imshow, extent=(left, right, bottom, top), aspect=aspect, interpolation="nearest"
    )
    title = str(job.main.attrs.get("long_name", job.main.name or ""))
    if product == meta.COLOURS.name:
        show(np.dstack(images) / 255)
    else:
        _draw(ax, show, images[0], style, job.main, stretch)
    if rivers is not None:
        _draw_orders(ax, show, images[1], legend=meta.product_of(rivers) == meta.ORDER.name)
        title += " and streams"
    ax.set_title(title, parse_math=False)
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="small")
    return ax


def _job(data: Any, options: Any) -> tuple[Job, xr.DataArray | None]:
    if not isinstance(data, xr.Dataset) or options.get("variable") is not None:
        return Job(data, options), None
    dataset = variables.with_crs(data)
    if not variables.candidates(dataset, "elevation"):
        last = variables.candidates(dataset, "any")[-1:]
        return Job(data, {**options, "variable": next(iter(last), None)}, "any"), None
    names = variables.candidates(dataset, "stream_order", "streams")
    rivers = dataset[names[-1]] if names else None
    return Job(data, options, "elevation", rivers=rivers), rivers


def _stretch(grid: Grid) -> float:
    """Return how many times as high as wide a cell is on the ground."""
    if grid.crs is None or not grid.crs.is_geographic:
        return grid.steps[1] / grid.steps[0]
    middle = grid.y.size // 2
    return float(grid.cell_sizes.dy[middle] / grid.cell_sizes.dx[middle])


def _draw(
    ax: Any, show: Any, image: Array, style: _Style, array: xr.DataArray, stretch: float
) -> None:
    colors = require("matplotlib.colors")
    if style.scale == "order":
        _draw_orders(ax, show, image, legend=meta.product_of(array) == meta.ORDER.name)
        return
    if style.scale == "labels":
        show(_distinct(image))
        return
    units, colormap, scale = array.attrs.get("units"), style.colormap, style.scale
    if scale == "compass" and meta.product_of(array) == meta.DIRECTIONS.name:
        image, units = _bearings(image, array), "degrees from north"
    valid = image[image == image]
    if scale == "log" and not (valid.size and valid.min() >= 0 and valid.max() > 0):
        scale = "linear"
    low, high = np.percentile(valid, [0.5, 99.5]) if valid.size else (0, 1)
    low, high = (low, high) if low < high else (valid.min(), valid.max() + (np.ptp(valid) == 0))
    if scale == "log":
        norm = colors.LogNorm(np.median(valid[valid > 0]), valid.max() * 1.001, clip=True)
    elif scale == "signed":
        norm = colors.CenteredNorm(halfrange=max(-low, high))
    else:
        norm = colors.Normalize(*((0, 360) if scale == "compass" else (low, high)))
    if scale == "relief":
        stops = [(float(share[:-1]) / 100, colour) for share, colour in HYPSOMETRIC.items()]
        colormap = colors.LinearSegmentedColormap.from_list("relief", stops)
    key = require("matplotlib.cm").ScalarMappable(norm, colormap)
    pixels = key.to_rgba(np.ma.masked_invalid(image))
    if scale == "relief":
        pixels[..., :3] = np.clip(pixels[..., :3] * _shade(image, stretch)[..., None], 0, 1)
    show(pixels)
    bar = ax.figure.colorbar(key, ax=ax, shrink=0.7, aspect=30)
    bar.set_label("" if units in (None, "1") else str(units), parse_math=False)


def _shade(heights: Array, stretch: float) -> Array:
    """Return the light on each pixel, exaggerated so that plains and mountains both show."""
    rises = np.abs(np.diff(heights, axis=1))
    typical = np.percentile(rises[rises > 0], 90) if (rises > 0).any() else 1
    coords = {
        "y": -1e3 * stretch * np.arange(heights.shape[0]),
        "x": 1e3 * np.arange(heights.shape[1]),
    }
    lowered = xr.DataArray(heights - np.fmin.reduce(heights, axis=None), coords)
    return 0.35 + 0.65 * hillshade(lowered, z_factor=500 / typical, engine="in_memory").values / 181


def _bearings(codes: Array, directions: xr.DataArray) -> Array:
    if directions.attrs.get(meta.ROUTING) == "dinf":
        return np.where(codes < 0, np.nan, (90 - np.degrees(codes)) % 360)
    bearings = np.full(codes.shape, np.nan)
    for _, code, south, east in DIRECTIONS:
        bearings[codes == code] = math.degrees(math.atan2(east, -south)) % 360
    return bearings


def _distinct(labels: Array) -> Array:
    """Scatter labels over the colour wheel by multiples of irrational numbers."""
    valid = (labels == labels) & (labels != 0)
    rank = np.unique(np.where(valid, labels, 0), return_inverse=True)[1].reshape(labels.shape)
    hsv = np.dstack(
        [rank * 0.618034 % 1, 0.35 + rank * 0.414214 % 0.4, 0.7 + rank * 0.732051 % 0.28]
    )
    return np.dstack([require("matplotlib.colors").hsv_to_rgb(hsv), valid])


def _draw_orders(ax: Any, show: Any, orders: Array, legend: bool) -> None:
    """Draw higher orders darker, and the highest wider."""
    orders = np.nan_to_num(orders)
    top = orders.max()
    water = require("matplotlib.colors").LinearSegmentedColormap.from_list("water", _WATER)
    magnitudes = top > 20  # Shreve's orders double where Strahler's add one.

    def share(order: Any) -> Any:
        if top <= 1:
            return np.full(np.shape(order), 0.6)
        return np.log(np.maximum(order, 1)) / np.log(top) if magnitudes else (order - 1) / (top - 1)

    wide = np.where(share(orders) > 0.65, orders, 0)
    orders[1:] = np.maximum(orders[1:], wide[:-1])
    orders[:, 1:] = np.maximum(orders[:, 1:], wide[:, :-1])
    pixels = water(share(orders))
    pixels[..., 3] = orders > 0
    show(pixels)
    if legend and top:
        shown = np.unique(np.geomspace(1, top, 5).round()) if magnitudes else np.arange(1, top + 1)
        line = require("matplotlib.lines").Line2D
        keys = [line([], [], color=water(float(share(n))), label=f"{n:.0f}") for n in shown]
        ax.legend(
            handles=keys,
            title="order",
            loc="lower left",
            fontsize="x-small",
            title_fontsize="small",
        )
