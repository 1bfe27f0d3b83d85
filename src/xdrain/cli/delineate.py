"""``xdrain delineate``."""

import os
import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import pandas as pd
import xarray as xr

from xdrain._algorithms.statistics.moments import STATISTICS
from xdrain._calls.shared.watersheds import delineated
from xdrain._geo import features
from xdrain._geo.grid import Grid
from xdrain._io.features.layers import SUFFIXES, check_layers, draft_layers, layer_files
from xdrain._io.publishing import publishing, refuse_existing
from xdrain._io.series import open_values
from xdrain._xarray.ground import for_measuring
from xdrain._xarray.inputs import Inputs
from xdrain._xarray.plan import Plan
from xdrain.cli.command import (
    COMMAND_OPTIONS,
    Command,
    choices_option,
    taken_from,
    with_options,
)
from xdrain.cli.outlets import OUTLET_OPTIONS, Gauges, OutletOptions
from xdrain.cli.reporting import draw_map, giving_notices
from xdrain.cli.routing import ROUTING_OPTIONS, Routing

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_LAYERS = r"features:(outlets|watersheds)|attributes:by_\w+"
#: A map shows this share of the watersheds' size around them.
_MARGIN = 0.1


@click.command()
@with_options(
    click.argument("paths", nargs=-1, metavar="SOURCE... OUTLETS OUT"),
    click.option(
        "--stats",
        multiple=True,
        metavar="[NAME=]FILE",
        help="A raster to take statistics of, on any grid and perhaps over time; or elevation.",
    ),
    choices_option("--statistics", STATISTICS, "Which, of: {choices}. Default: mean."),
    *OUTLET_OPTIONS,
    *ROUTING_OPTIONS,
    *COMMAND_OPTIONS,
)
def delineate(
    paths: tuple[str, ...],
    stats: tuple[str, ...],
    statistics: list[str],
    **arguments: Any,
) -> None:
    """Write the whole watershed of each of OUTLETS to OUT.gpkg, or to GeoParquet.

    SOURCE is a DEM, as for route, or a result that route stored. OUTLETS is a vector file of
    points, lines or lakes, or a table of points: a CSV or a workbook. OUT.parquet gives a file for
    each layer, such as OUT_watersheds.parquet.
    """
    if len(paths) < 3:
        raise click.UsageError("give SOURCE, OUTLETS and OUT")
    if not paths[-1].lower().endswith(SUFFIXES):
        raise click.UsageError("OUT must end in .gpkg or .parquet")
    if statistics and not stats:
        raise click.UsageError("--statistics needs --stats")
    *sources, outlets, out = paths
    routing, given = Routing.of(arguments), taken_from(arguments, OutletOptions, outlets=outlets)
    if routing.spreads:
        raise click.UsageError("watersheds need one path from each cell: --method d8 or rho8")
    command = Command(paths=tuple(sources), out=out, **arguments)
    named = list(map(_name_and_file, stats))

    def checked_files(layers: Sequence[str]) -> list[str]:
        files = [*layer_files(out, layers), *filter(None, [command.plot])]
        command.refuse_inputs(files, [outlets, *routing.files, *(file for _, file in named)])
        for file in files:
            refuse_existing(file, command.overwrite)
        return files

    checked_files(["outlets", "watersheds"])  # Before anything is opened.
    check_layers(out, _LAYERS)

    with command.options():
        net = routing.stored_or_routed(command)
        gauges = given.read(Grid.of(net.flow_direction))
        values = _values(named, net)
        files = checked_files(["outlets", "watersheds", *_series_names(values, net)])
        with (
            command.scheduled(),
            giving_notices(command),
            publishing(files, command.overwrite) as drafts,
        ):
            net = command.held(net)
            basins, table = _delineated(net, gauges, values, statistics or ["mean"])
            columns = {str(name): one.values for name, one in table.items() if one.ndim == 1}
            layers = gauges.layers(basins.assign(**columns)) | _series(table)
            draft_layers(layers, out, drafts)
            if command.plot:
                draw_map(_around(net, basins), [None], drafts[command.plot], basins)
    if problem := gauges.not_found(basins, "streams" in net):
        click.echo(f"xdrain: {problem}. Its row has found = false", err=True)
    if cut := int(basins["truncated"].sum()):
        click.echo(
            f"xdrain: {cut} of the watersheds may go on beyond the DEM: see truncated", err=True
        )
    command.report_layers(layers, layer_files(out, layers))
    command.report(["a map"], command.plot)


def _delineated(
    net: xr.Dataset, gauges: Gauges, values: dict[Hashable, xr.DataArray | str], stats: list[str]
) -> tuple["GeoDataFrame", xr.Dataset]:
    """Return what `delineate` and `catchment_stats` give. Calling both would search twice."""
    shapes = gauges.features.geometry
    basins, table = delineated(net, shapes, values, stats, gauges.distance, gauges.areas, {})
    assert basins is not None
    gauges.check_areas(basins, net)
    return basins, table


def _name_and_file(text: str) -> tuple[str | None, str]:
    named = None if os.path.exists(text) else re.fullmatch(r"(\w+)=(.+)", text)
    return (named[1], named[2]) if named else (None, text)


def _values(
    named: Sequence[tuple[str | None, str]], net: xr.Dataset
) -> dict[Hashable, xr.DataArray | str]:
    """Return each file's rasters, or the name of one of the source's own."""
    values: dict[Hashable, xr.DataArray | str] = {}
    for name, file in named:
        is_own = file in net.data_vars and not os.path.exists(file)
        found: dict[str, Any] = {file: _measured(net, file)} if is_own else open_values(file)
        for own, array in found.items():
            key = own if name is None else name if len(found) == 1 else f"{name}_{own}"
            if key.lower() in (str(other).lower() for other in values):
                raise click.UsageError(
                    f"two of --stats are named {key}: name them, as in NAME=FILE"
                )
            values[key] = array
    return values


def _measured(net: xr.Dataset, name: str) -> str:
    """Return the variable to take statistics of: for the elevation, the ground under it."""
    if name != "elevation":
        return name
    return str(for_measuring(Plan.of(net, {}, "elevation"), {}).main.name)


def _series_name(dims: Sequence[Hashable]) -> str:
    return re.sub(r"\W", "_", " ".join(["by", *map(str, dims)]))


def _series_names(values: dict[Hashable, xr.DataArray | str], net: xr.Dataset) -> list[str]:
    """Foresee the tables of `_series`, so that their files are claimed before any routing."""
    names = set()
    for array in values.values():
        if not isinstance(array, str) and array.ndim > 2:
            placed = Inputs.find(net.flow_direction, None, (), {"values": array})["values"]
            further = [dim for dim in placed.array.dims if dim not in placed.grid.dims]
            names.add(_series_name(further))
    return sorted(names)


def _series(table: xr.Dataset) -> dict[str, pd.DataFrame]:
    """Return the statistics that have further dimensions as long tables, such as "by_time"."""
    tables = {}
    for dims in {one.dims for one in table.values() if one.ndim > 1}:
        frame = table[[name for name, one in table.items() if one.dims == dims]].to_dataframe(dims)
        frame = frame.reset_index()
        # A GeoPackage has no type for the dates of other calendars.
        frame = frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "object"], str))
        tables[_series_name(dims[1:])] = frame
    return tables


def _around(net: xr.Dataset, basins: "GeoDataFrame") -> xr.Dataset:
    if not basins["found"].any():
        return net
    grid = Grid.of(net.flow_direction)
    corners = features.to_cells(basins.total_bounds.reshape(2, 2), grid)
    low, high = corners.min(axis=0), corners.max(axis=0)
    margin = _MARGIN * (high - low).max() + 2
    window = {}
    for axis, start, stop in zip((grid.x, grid.y), low - margin, high + margin, strict=True):
        start, stop = np.clip([start, stop], 0, axis.size).astype(int)
        window[axis.dim] = (
            slice(axis.size - stop, axis.size - start) if axis.flipped else slice(start, stop)
        )
    return net.isel(window)
