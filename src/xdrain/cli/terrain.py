"""``xdrain terrain``."""

from functools import partial
from typing import Any

import click
import xarray as xr

import xdrain
from xdrain.cli.run import COUNT, POSITIVE, Run, products_option, run_options

#: Each product's call, and the options that it takes.
_PRODUCTS: dict[str, tuple[Any, str]] = {
    "slope": (xdrain.slope, "z_factor"),
    "aspect": (xdrain.aspect, ""),
    "hillshade": (xdrain.hillshade, "azimuth altitude z_factor"),
    "curvature": (xdrain.curvature, "z_factor"),
    "profile_curvature": (partial(xdrain.curvature, kind="profile"), "z_factor"),
    "plan_curvature": (partial(xdrain.curvature, kind="plan"), "z_factor"),
    "tpi": (xdrain.tpi, "radius"),
    "tri": (xdrain.tri, ""),
    "roughness": (xdrain.roughness, ""),
    "openness": (xdrain.openness, "radius z_factor"),
    "negative_openness": (partial(xdrain.openness, kind="negative"), "radius z_factor"),
    "sky_view_factor": (xdrain.sky_view_factor, "radius z_factor"),
    "color_relief": (xdrain.color_relief, "colors"),
}
_DEFAULT = ["slope", "aspect", "hillshade"]


@click.command()
@products_option(_PRODUCTS, ", ".join(_DEFAULT))
@click.option("--radius", type=COUNT, metavar="CELLS", help="Of tpi, openness and sky view.")
@click.option("--azimuth", type=float, metavar="DEGREES", help="Of the sun. Default: 315.")
@click.option("--altitude", type=float, metavar="DEGREES", help="Of the sun. Default: 45.")
@click.option("--z-factor", type=POSITIVE, metavar="METRES", help="The size of a unit of height.")
@click.option("--colors", metavar="FILE", help="A gdaldem colour file, or a colormap's name.")
@run_options
def terrain(products: list[str], **arguments: Any) -> None:
    """Write local measures of DEM to OUT: a Zarr store, or OUT.tif for a GeoTIFF of each.

    DEM is a file, a URL, several tiles, or synthetic:N for built-in terrain of N x N cells.
    """
    given = {
        name: arguments.pop(name) for name in "radius azimuth altitude z_factor colors".split()
    }
    given = {name: value for name, value in given.items() if value is not None}
    run, calls = Run(**arguments), {name: _PRODUCTS[name] for name in products or _DEFAULT}
    for name in set(given) - {word for _, takes in calls.values() for word in takes.split()}:
        raise click.UsageError(f"none of {', '.join(calls)} takes --{name.replace('_', '-')}")
    with run.opened(list(calls), [given.get("colors")]) as dem:
        results = {
            name: call(dem, **{word: given[word] for word in takes.split() if word in given})
            for name, (call, takes) in calls.items()
        }
        with run.scheduled():
            run.write(xr.Dataset(results), panels=list(results))
