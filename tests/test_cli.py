"""The command line."""

import subprocess
import sys

import pytest
import xarray as xr
from helpers import assert_cells

import xdrain
from xdrain.cli import main


@pytest.fixture
def dem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dem = xdrain.synthetic_dem((60, 70)).compute()
    dem[5, 5] = -9999
    dem.rio.to_raster("dem.tif")
    dem[5, 5] = float("nan")
    return dem


ROUTE = ["route", "dem.tif", "out.zarr", "--nodata", "-9999", "--tile-size", "32"]


def assert_routed(dem, threshold=9):
    stored = xr.open_zarr("out.zarr")
    assert stored.streams.encoding["chunks"] == (32, 32)
    for name, expected in dem.hydro.route(threshold).items():
        assert_cells(stored[name], expected)


def test_route_on_threads(dem, capsys):
    assert main([*ROUTE, "--threshold", "9"]) == 0
    assert "100% Completed" in capsys.readouterr().err
    assert_routed(dem)
    assert main([*ROUTE, "--threshold", "20", "--overwrite", "--quiet"]) == 0
    assert capsys.readouterr() == ("", "")
    assert_routed(dem, 20)


def run(*args):
    return subprocess.run([sys.executable, "-m", "xdrain", *args], capture_output=True, text=True)


def test_route_on_its_own_workers(dem):
    done = run(*ROUTE, "--threshold", "9", "--workers", "2")
    assert done.returncode == 0
    assert "100% Completed" in done.stderr
    assert "Warning" not in done.stderr
    assert_routed(dem)


def test_route_on_a_running_scheduler(dem, cluster):
    assert run(*ROUTE, "--threshold", "9", "--scheduler", cluster.scheduler.address).returncode == 0
    assert_routed(dem)


def test_a_mistake_on_a_worker_is_one_line(dem):
    done = run("route", "dem.tif", "out.zarr", "--workers", "1", "-q")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert "--nodata -9999" in done.stderr


def test_the_built_in_dem_and_several_tiles(dem):
    assert main(["route", "synthetic:50", "demo.zarr"]) == 0
    assert xr.open_zarr("demo.zarr").flow_direction.shape == (50, 50)
    dem[:30].rio.to_raster("a.tif")
    dem[30:].rio.to_raster("b.tif")
    assert main(["route", "a.tif", "b.tif", *ROUTE[2:], "--threshold", "9"]) == 0
    assert_routed(dem)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("route nope.tif out.zarr", "no file nope.tif"),
        ("route dem.tif dem.tif --overwrite", "would overwrite the input"),
        ("route dem.tif . --overwrite", "would overwrite the input"),
        ("route dem.tif notes --overwrite", "not a Zarr store"),
        ("route dem.tif out.zarr --threshold many", "--threshold"),
        ("route dem.tif out.zarr --tile-size 0", "--tile-size"),
        ("route dem.tif out.zarr --crs nonsense", "--crs"),
        ("route dem.tif out.zarr --workers 2 --scheduler here", "not both"),
        ("route synthetic:big out.zarr", "whole number"),
        ("route dem.tif", "DEM and OUT"),
        ("rout dem.tif out.zarr", "No such command"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(dem, tmp_path, capsys, args, cause):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("keep")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    assert main(args.split()) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert files() == before
