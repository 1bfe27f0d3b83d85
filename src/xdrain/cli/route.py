"""``xdrain route``."""

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any

import click
import xarray as xr

import xdrain
from xdrain._calls.routing import Tool
from xdrain._geo.grid import Grid
from xdrain._io.features.layers import SUFFIXES, check_layers, layer_files
from xdrain._xarray.variables import GROUND
from xdrain.cli.command import POSITIVE, require_all, taken_from, with_options
from xdrain.cli.outlets import OUTLET_OPTIONS, Gauges, OutletOptions
from xdrain.cli.routing import ENCODING_OPTION, ROUTING_OPTIONS, Routed, Routing
from xdrain.cli.run import RUN_OPTIONS, Run, products_option

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def _catchments(net: xr.Dataset, streams: str = "streams") -> xr.Dataset:
    return xdrain.watershed(xdrain.stream_links(net, streams), "stream_links", name="catchments")


_LAYERS = "features:(streams|catchments|outlets|watersheds|depressions)"
_ROUTED = ("elevation", "flow_direction", "flow_accumulation", "streams")
_DERIVED: dict[str, Callable[..., xr.Dataset]] = {
    "upstream_area": xdrain.upstream_area,
    "basins": xdrain.basins,
    "stream_links": xdrain.stream_links,
    "stream_order": xdrain.stream_order,
    "catchments": _catchments,
    "hand": xdrain.hand,
    "flow_length": xdrain.flow_length,
    "twi": xdrain.twi,
    "edge_contamination": xdrain.edge_contamination,
}
#: These are of the DEM before it is filled.
_OF_DEPRESSIONS: dict[str, Callable[..., xr.DataArray]] = {
    "depression_depth": xdrain.depression_depth,
    "depressions": xdrain.depressions,
}


def _taking(parameter: str) -> set[str]:
    return {name for name, call in _DERIVED.items() if parameter in signature(call).parameters}


_NEED_STREAMS, _TAKE_Z_FACTOR = {"streams", *_taking("streams")}, _taking("z_factor")
_NEED_HEIGHTS = {"elevation", *_taking("elevation")}
_NEED_ONE_PATH = {*_DERIVED, "watershed"} - {"upstream_area", "twi"}


@click.command()
@with_options(
    products_option(
        [*_ROUTED, GROUND, *_DERIVED, *_OF_DEPRESSIONS, "watershed", "sinks"],
        "the first three, with streams, watershed and sinks given --threshold, --outlets and "
        "any sinks, and with the ground unless OUT is a GeoTIFF",
    ),
    ENCODING_OPTION,
    *ROUTING_OPTIONS,
    click.option(
        "--outlets",
        metavar="FILE",
        help="What to find watersheds for: a vector file, or a table of points.",
    ),
    *OUTLET_OPTIONS,
    click.option(
        "--vectors",
        metavar="FILE.gpkg|.parquet",
        help="Also write any streams, catchments, outlets, watersheds and depressions as layers.",
    ),
    click.option(
        "--z-factor", type=POSITIVE, metavar="METRES", help="The size of a unit of height."
    ),
    *RUN_OPTIONS,
)
def route(
    products: list[str],
    encoding: Tool | None,
    vectors: str | None,
    z_factor: float | None,
    **arguments: Any,
) -> None:
    """Fill DEM, and write it with its flow directions and accumulation to OUT.

    DEM is a file, a URL, several tiles, or synthetic:N for built-in terrain of N x N cells. OUT is
    a Zarr store, OUT.nc, or OUT.tif for a Cloud-Optimised GeoTIFF of each product.
    """
    routing, given = Routing.of(arguments), taken_from(arguments, OutletOptions)
    outlets, snap = given.outlets, given.snap
    run, threshold = Run.of(arguments), routing.threshold
    has_heights = routing.elevation or not routing.imports
    adds_ground = not (products or routing.imports or run.to_geotiff)
    products = products or [
        *_ROUTED[routing.imports : 4 if threshold else 3],
        *(["watershed"] if outlets else []),
        *(["sinks"] if routing.has_sinks else []),
    ]
    wanted = set(products)
    has_table = vectors and "depressions" in wanted
    require_all(
        (_NEED_STREAMS & wanted, threshold, "streams and their products need --threshold"),
        (_NEED_HEIGHTS & wanted, has_heights, "with --directions, those products need --elevation"),
        ("watershed" in wanted or snap is not None, outlets, "watershed and --snap need --outlets"),
        (GROUND in wanted, not routing.imports, "--directions have no ground of their own"),
        ("sinks" in wanted, routing.has_sinks, "the product sinks needs --sinks or --find-sinks"),
        (wanted & set(_OF_DEPRESSIONS), not routing.imports, "--directions have no depressions"),
        (encoding, "flow_direction" in wanted, "--encoding is for the product flow_direction"),
        (
            _NEED_ONE_PATH & wanted or encoding or outlets or (vectors and threshold),
            not routing.spreads,
            f"with --method {routing.method}, flow spreads. --encoding, --outlets, rivers as "
            f"vectors and {', '.join(sorted(_NEED_ONE_PATH))} need d8 or rho8",
        ),
        (
            z_factor,
            _TAKE_Z_FACTOR & wanted or has_table,
            f"--z-factor is for {' and '.join(sorted(_TAKE_Z_FACTOR))}",
        ),
        (
            vectors,
            threshold or outlets or has_table,
            "--vectors needs --threshold, --outlets or the product depressions",
        ),
        (
            vectors,
            str(vectors).lower().endswith(SUFFIXES),
            "--vectors must end in .gpkg or .parquet",
        ),
    )
    if vectors:
        check_layers(vectors, _LAYERS)
    layer_names = [
        *(["streams", "catchments"] if threshold else []),
        *(["outlets", "watersheds"] if outlets else []),
        *(["depressions"] if has_table else []),
    ]
    exported = {"flow_direction": f"flow_direction_{encoding}"} if encoding else {}
    names = [exported.get(name, name) for name in products]
    run.check(
        names, [outlets, *routing.files], layer_files(vectors, layer_names) if vectors else []
    )

    with run.options():
        routed = routing.routed(run)
        net = routed.net
        grid = Grid.of(net.flow_direction)
        gauges = given.read(grid) if outlets else None
        if gauges and snap == 0:  # An outlet off the grid is named before any routing.
            xdrain.watershed(net, gauges.features)
        with run.scheduled():
            layers, points = {}, gauges.features if gauges else None
            traces = (vectors and threshold) or (gauges and (vectors or snap != 0))
            if traces and not run.dry_run:
                net = run.held(net)
                if vectors and threshold:
                    layers = _river_layers(net, z_factor)
                if gauges:
                    basins = _basins(net, gauges)
                    layers, points = layers | gauges.layers(basins), gauges.placed(basins)
            if has_table and not run.dry_run:
                assert routed.unfilled is not None
                layers["depressions"] = xdrain.depression_table(
                    routed.unfilled, sinks=routed.sinks, z_factor=z_factor, **routing.waters
                )
            if "watershed" in wanted:  # Snapping would compute, and changes no size.
                net = (
                    net.hydro.basins(name="watershed")
                    if run.dry_run
                    else net.hydro.watershed(points)
                )
            routed = routed._replace(net=net.hydro.to_encoding(encoding) if encoding else net)
            names += [GROUND] * (adds_ground and GROUND in net)
            results = {name: _product(routed, name, routing, z_factor) for name in names}
            panels = [exported.get(name, name) if name else None for name in _panels(products)]
            run.write(xr.Dataset(results), panels, vectors, layers, points)


def _river_layers(net: xr.Dataset, z_factor: float | None) -> dict[str, "GeoDataFrame"]:
    return {
        "streams": xdrain.stream_network(net, z_factor=z_factor),
        "catchments": xdrain.polygons(_catchments(net), variable="catchments"),
    }


def _basins(net: xr.Dataset, gauges: Gauges) -> "GeoDataFrame":
    basins = xdrain.delineate(
        net, gauges.features.geometry, distance=gauges.distance, area=gauges.areas
    )
    gauges.check_areas(basins, net)
    if problem := gauges.not_found(basins, "streams" in net):
        keep = "" if gauges.distance == 0 else ", or keep it with --snap 0"
        raise ValueError(
            f"{problem}. Remove it from the file, let it move further with --snap{keep}"
        )
    return basins


def _product(routed: Routed, name: str, routing: Routing, z_factor: float | None) -> xr.DataArray:
    net, unfilled, sinks = routed
    if name in _OF_DEPRESSIONS:
        return _OF_DEPRESSIONS[name](unfilled, sinks=sinks, voids=routing.waters["voids"])
    if name == GROUND and GROUND not in net:
        raise ValueError("these heights are filled or burned, and have no ground: give --ground")
    if name not in _DERIVED:
        return net[name]
    return _DERIVED[name](net, **({"z_factor": z_factor} if name in _TAKE_Z_FACTOR else {}))[name]


def _panels(products: list[str]) -> list[str | None]:
    """Choose what to draw. None is the elevation with its streams, which stands for the rest."""
    if "elevation" not in products or {"streams", "stream_order"}.isdisjoint(products):
        return [name for name in products if name != "flow_direction"] or ["flow_direction"]
    return [None, *(name for name in products if name not in (*_ROUTED, "stream_order", "sinks"))]
