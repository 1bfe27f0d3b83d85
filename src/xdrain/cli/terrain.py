"""``xdrain terrain``."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import click
import xarray as xr

import xdrain
from xdrain.cli.command import COUNT, POSITIVE, with_options
from xdrain.cli.run import RUN_OPTIONS, Run, products_option

_PUBLIC = {name: getattr(xdrain, name) for name in vars(xdrain.Hydro) if name in xdrain.__all__}
_TOPIC = {xdrain.slope.__module__, xdrain.geomorphons.__module__}
#: Each product's call: those of the topic, and three with another default. A call's signature says
#: which options it takes.
_CALLS: dict[str, Callable[..., xr.DataArray]] = {
    **{name: call for name, call in _PUBLIC.items() if call.__module__ in _TOPIC},
    "profile_curvature": partial(xdrain.curvature, kind="profile"),
    "plan_curvature": partial(xdrain.curvature, kind="plan"),
    "negative_openness": partial(xdrain.openness, kind="negative"),
}
_DEFAULT = ["slope", "aspect", "hillshade"]


def _ground(run: Run) -> xr.DataArray:
    """Of a result that route stored, measure the ground."""
    elevation = run.open_dem()
    ground = run.open_ground(elevation)
    return elevation if ground is None else ground


@click.command()
@products_option(_CALLS, ", ".join(_DEFAULT))
@click.option(
    "--radius", type=COUNT, metavar="CELLS", help="Of tpi, openness, sky view and geomorphons."
)
@click.option("--azimuth", type=float, metavar="DEGREES", help="Of the sun. Default: 315.")
@click.option("--altitude", type=float, metavar="DEGREES", help="Of the sun. Default: 45.")
@click.option("--z-factor", type=POSITIVE, metavar="METRES", help="The size of a unit of height.")
@click.option("--colors", metavar="FILE", help="A gdaldem colour file, or a colormap's name.")
@with_options(*RUN_OPTIONS)
def terrain(products: list[str], **arguments: Any) -> None:
    """Write local measures of DEM to OUT: a Zarr store, OUT.nc, or OUT.tif for a GeoTIFF of each.

    DEM is a file, a URL, several tiles, or synthetic:N for built-in terrain of N x N cells.
    """
    given = {
        name: arguments.pop(name) for name in "radius azimuth altitude z_factor colors".split()
    }
    given = {name: value for name, value in given.items() if value is not None}
    run, names = Run.of(arguments), products or _DEFAULT
    takes = {name: given.keys() & signature(_CALLS[name]).parameters for name in names}
    if unused := sorted(set(given).difference(*takes.values())):
        raise click.UsageError(f"none of {', '.join(names)} takes --{unused[0].replace('_', '-')}")
    run.check(names, [given.get("colors")])
    with run.options():
        dem = _ground(run)
        results = {
            name: _CALLS[name](dem, name=name, **{word: given[word] for word in takes[name]})
            for name in names
        }
        with run.scheduled():
            run.write(xr.Dataset(results), panels=list(results))
