"""The ``xdrain`` command."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
import xarray as xr
from dask.system import CPU_COUNT
from rasterio.crs import CRS

import xdrain
from xdrain.io.opening import expand
from xdrain.io.outputs import refuse_inputs
from xdrain.io.sources import shown

_SYNTHETIC = "synthetic:"


def main(args: Sequence[str] | None = None) -> int:
    """Run the command. A user's mistake is one line, and a non-zero exit."""
    try:
        return int(cli.main(args, "xdrain", standalone_mode=False) or 0)
    except click.ClickException as error:
        if isinstance(error, click.exceptions.NoArgsIsHelpError):
            error.show()
            return 2
        message, code = error.format_message(), 2
    except click.Abort:
        message, code = "interrupted", 130
    except (ValueError, OSError, ImportError, MemoryError) as error:
        message, code = str(error) or type(error).__name__, 1
    print("xdrain: error:", " ".join(message.split()), file=sys.stderr)
    return code


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(xdrain.__version__)
def cli() -> None:
    """Hydrology on elevation models of any size."""


def _job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the arguments that say what to read, where to write and how to run."""
    positive = click.IntRange(min=1)
    for decorate in reversed(
        [
            click.argument("paths", nargs=-1, metavar="DEM... OUT"),
            click.option("--variable", help="The variable or band to read."),
            click.option("--nodata", type=float, help="A value that marks nodata in DEM."),
            click.option(
                "--crs",
                type=CRS.from_user_input,
                metavar="CRS",
                help="The CRS of DEM, such as EPSG:4326, in place of any that it declares.",
            ),
            click.option("--tile-size", type=positive, metavar="CELLS", help="Cells a side."),
            click.option(
                "--cache",
                type=click.Choice(["auto", "retain", "disk", "evict"]),
                default="auto",
                help="Where tiles wait between passes.",
            ),
            click.option("--scratch-dir", metavar="DIR", help="Where --cache disk keeps them."),
            click.option("--workers", type=positive, metavar="N", help="Start N local workers."),
            click.option("--scheduler", metavar="ADDRESS", help="Use this dask scheduler."),
            click.option("--overwrite", is_flag=True, help="Replace OUT if it exists."),
            click.option("--resume", is_flag=True, help="Finish an interrupted OUT."),
            click.option("--quiet", "-q", is_flag=True, help="Show no progress."),
        ]
    ):
        command = decorate(command)
    return command


@cli.command()
@click.option(
    "--threshold",
    type=click.FloatRange(min=0, min_open=True),
    metavar="CELLS",
    help="Also write the streams that drain at least this many cells.",
)
@click.option(
    "--voids",
    type=click.Choice(["cross", "drain"]),
    default="cross",
    help="Whether rivers cross holes in DEM (the default), or end in them.",
)
@_job_options
def route(threshold: float | None, voids: Any, **job: Any) -> None:
    """Fill DEM, and write it with its flow directions and accumulation to the Zarr store OUT.

    DEM is a file, a URL, several tiles, or synthetic:N for built-in terrain of N x N cells.
    """
    with _opened(job) as dem:
        _write(xdrain.route(dem, threshold, voids=voids), job)


@contextmanager
def _opened(job: dict[str, Any]) -> Iterator[xr.DataArray]:
    """Open the DEM, with the job's options in force."""
    if len(job["paths"]) < 2:
        raise click.UsageError("give both DEM and OUT")
    *job["dem"], job["out"] = job["paths"]
    if job["workers"] and job["scheduler"]:
        raise click.UsageError("give --workers or --scheduler, not both")
    options = {name: job[name] for name in ("tile_size", "cache", "scratch_dir")}
    with xdrain.set_options(**options):
        first = job["dem"][0]
        if first.startswith(_SYNTHETIC) and len(job["dem"]) == 1:
            size = first.removeprefix(_SYNTHETIC)
            dem = xdrain.synthetic_dem(int(size) if size.isdigit() else size)
        else:
            refuse_inputs(job["out"], expand(job["dem"]))
            dem = xdrain.open_dem(job["dem"], job["variable"], job["nodata"])
        yield dem.rio.write_crs(job["crs"]) if job["crs"] else dem


def _write(result: xr.Dataset, job: dict[str, Any]) -> None:
    with _scheduler(job["workers"], job["scheduler"]):
        xdrain.to_zarr(
            result, job["out"], job["resume"], overwrite=job["overwrite"], progress=not job["quiet"]
        )
    if not job["quiet"]:
        click.echo(f"Wrote {', '.join(map(str, result))} to {shown(job['out'])}")


@contextmanager
def _scheduler(workers: int | None, address: str | None) -> Iterator[None]:
    if not (workers or address):
        yield
        return
    from distributed import Client, LocalCluster

    if address:
        with Client(address, timeout=10):
            yield
        return
    assert workers is not None
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=max(CPU_COUNT // workers, 1),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,  # A failure is reported once, by `main`.
    )
    with cluster, Client(cluster):
        yield
