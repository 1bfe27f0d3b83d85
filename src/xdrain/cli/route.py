"""``xdrain route``."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from inspect import signature
from typing import TYPE_CHECKING, Any, Literal

import click
import xarray as xr

import xdrain
from xdrain._extras import require
from xdrain._io.vectors import numbers_in, read_points, write_geopackage
from xdrain._io.zarr_store import remove_store
from xdrain.cli.run import COUNT, POSITIVE, Run, products_option, run_options

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def _catchments(net: xr.Dataset, streams: str = "streams") -> xr.Dataset:
    return xdrain.watershed(xdrain.stream_links(net, streams), "stream_links", name="catchments")


_ROUTED = ("elevation", "flow_direction", "flow_accumulation", "streams")
_DERIVED: dict[str, Callable[[xr.Dataset], xr.Dataset]] = {
    "upstream_area": xdrain.upstream_area,
    "basins": xdrain.basins,
    "stream_links": xdrain.stream_links,
    "stream_order": xdrain.stream_order,
    "catchments": _catchments,
    "hand": xdrain.hand,
    "flow_length": xdrain.flow_length,
    "twi": xdrain.twi,
}
_NEED_STREAMS = {
    "streams",
    *(name for name, call in _DERIVED.items() if "streams" in signature(call).parameters),
}


@click.command()
@click.option(
    "--threshold", type=POSITIVE, metavar="CELLS", help="The least accumulation of a stream."
)
@products_option(
    [*_ROUTED, *_DERIVED, "watershed"],
    "the first three, with streams given --threshold and watershed given --outlets",
)
@click.option(
    "--voids",
    type=click.Choice(["cross", "drain"]),
    default="cross",
    help="Whether rivers cross holes in DEM (the default), or end in them.",
)
@click.option("--sinks", metavar="FILE", help="A raster of cells that water may leave through.")
@click.option("--mask-sea", is_flag=True, help="End rivers at the coast of a sea that has heights.")
@click.option("--sea-level", type=float, metavar="HEIGHT", help="Of that sea. Default: 0.")
@click.option(
    "--sea-seed",
    type=(float, float),
    multiple=True,
    metavar="X Y",
    help="A point in that sea, to use in place of the edge of DEM.",
)
@click.option("--breach", is_flag=True, help="Cut through embankments, and fill only what is left.")
@click.option("--max-distance", type=COUNT, metavar="CELLS", help="Of a cut. Default: 50.")
@click.option(
    "--outlets",
    metavar="FILE",
    help="Points to find watersheds for: a vector file, or a CSV with x, y or lon, lat.",
)
@click.option("--snap", type=POSITIVE, metavar="METRES", help="Move outlets this far to a stream.")
@click.option(
    "--area-column", metavar="NAME", help="Snap to the areas, in square metres, of this column."
)
@click.option(
    "--vectors",
    metavar="FILE.gpkg",
    help="Also write the streams, catchments, outlets and watersheds to a GeoPackage.",
)
@run_options
def route(
    threshold: float | None,
    products: list[str],
    voids: Literal["cross", "drain"],
    sinks: str | None,
    mask_sea: bool,
    sea_level: float | None,
    sea_seed: tuple[tuple[float, float], ...],
    breach: bool,
    max_distance: int | None,
    outlets: str | None,
    snap: float | None,
    area_column: str | None,
    vectors: str | None,
    **arguments: Any,
) -> None:
    """Fill DEM, and write it with its flow directions and accumulation to OUT.

    DEM is a file, a URL, several tiles, or synthetic:N for built-in terrain of N x N cells. OUT is
    a Zarr store, or OUT.tif for a Cloud-Optimised GeoTIFF of each product.
    """
    run = Run(**arguments)
    products = products or [
        *_ROUTED[: 4 if threshold else 3],
        *(["watershed"] if outlets else []),
    ]
    for wanted, given, message in (
        (_NEED_STREAMS & set(products), threshold, "streams and their products need --threshold"),
        ("watershed" in products or snap, outlets, "watershed and --snap need --outlets"),
        (sea_level is not None or sea_seed, mask_sea, "--sea-level and --sea-seed need --mask-sea"),
        (max_distance, breach, "--max-distance needs --breach"),
        (area_column, snap, "--area-column needs --snap"),
        (vectors, threshold or outlets, "--vectors needs --threshold or --outlets"),
        (vectors, str(vectors).lower().endswith(".gpkg"), "--vectors must end in .gpkg"),
    ):
        if wanted and not given:
            raise click.UsageError(message)
    if vectors:
        require("geopandas")

    with run.opened(products, [outlets, sinks], [vectors]) as dem:
        mask = xdrain.open_dem(sinks) if sinks else None
        if mask_sea:
            dem = xdrain.mask_sea(dem, sea_level or 0, sea_seed or None)
        if breach:
            dem = xdrain.breach_depressions(dem, max_distance or 50, mask)
        net = xdrain.route(dem, threshold, mask, voids)
        points = read_points(outlets, dem.rio.crs) if outlets else None
        if points is not None and not snap:
            net = net.hydro.watershed(points)
        areas = numbers_in(points, area_column, str(outlets)) if area_column else None
        if run.dry_run:  # Snapping would compute, and where the outlets lie changes no size.
            net, snap, vectors = net.hydro.basins(name="watershed"), None, None
        drainage = _stored_directions(net, run) if snap or vectors else nullcontext(net)
        with run.scheduled(), drainage as stored:
            if points is not None and snap:
                points = _snapped(stored, points, snap, areas)
                net = net.hydro.watershed(points)
            if vectors:
                layers = _layers(stored, threshold, points)
            results = {name: _DERIVED.get(name, lambda net: net)(net)[name] for name in products}
            run.write(xr.Dataset(results), _panels(products))
        if vectors:
            write_geopackage(layers, vectors)
            run.report(layers, vectors)


def _panels(products: list[str]) -> list[str | None]:
    """Choose what to draw. None is the elevation with its streams, which stands for the rest."""
    if "elevation" not in products or {"streams", "stream_order"}.isdisjoint(products):
        return [name for name in products if name != "flow_direction"] or ["flow_direction"]
    return [None, *(name for name in products if name not in (*_ROUTED, "stream_order"))]


@contextmanager
def _stored_directions(net: xr.Dataset, run: Run) -> Iterator[xr.Dataset]:
    """Keep the directions beside OUT for a while, so that each table need not route again."""
    path = f"{run.out.rstrip('/')}.xdrain-{uuid.uuid4().hex[:8]}.zarr"
    try:
        net.flow_direction.hydro.to_zarr(path, progress=not run.quiet)
        yield xr.open_zarr(path, mask_and_scale=False)
    finally:
        remove_store(path)


def _snapped(
    directions: xr.Dataset, points: "GeoDataFrame", distance: float, area: list[float] | None
) -> "GeoDataFrame":
    snapped = directions.hydro.upstream_area().hydro.snap(points, distance, area)
    if lost := [str(i + 1) for i, found in enumerate(snapped["found"]) if not found]:
        raise ValueError(
            f"there is no valid cell within {distance:g} m of outlet {', '.join(lost[:10])}. "
            "Remove it from the file, or snap further"
        )
    names = {"value": "upstream_area", "upstream_area": "upstream_area_original"}
    return snapped.drop(columns="found").rename(columns=names)


def _layers(
    net: xr.Dataset, threshold: float | None, points: "GeoDataFrame | None"
) -> dict[str, "GeoDataFrame"]:
    layers = {}
    if threshold:
        net = net.hydro.flow_accumulation().hydro.streams(threshold)
        layers["streams"] = net.hydro.stream_network()
        layers["catchments"] = _catchments(net).hydro.polygons()
    if points is not None:
        points = points.rename(columns={"label": "label_original"})
        layers["outlets"] = points.assign(label=range(1, len(points) + 1))
        layers["watersheds"] = net.hydro.watershed(points).watershed.hydro.polygons()
    return layers
