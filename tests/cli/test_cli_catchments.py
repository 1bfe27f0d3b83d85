"""From the command line: watersheds with their statistics, and other tools' directions."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from helpers import assert_cells, failing, raster, valley

import xdrain
from xdrain.cli import main


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    valley().rio.to_raster("dem.tif")
    Path("gauges.csv").write_text("id,x,y,area\n007,500395,3999905,x\n008,500195,3999895,y\n")
    return valley().hydro.route(30)


def layer(name, path="out.gpkg"):
    return gpd.read_file(path, layer=name)


def fills_of(command):
    keys = []
    with Callback(pretask=lambda key, *rest: keys.append(str(key))):
        assert main([*command.split(), "--tile-size", "21"]) == 0
    return sum("fill_summarise" in key for key in keys) / 2


def test_delineate_from_a_dem_and_from_its_store(net):
    days = pd.date_range("2020-01-01", periods=3)
    rain = raster(np.arange(3.0)[:, None, None] * np.ones((3, 3)), 1, origin=(14, 37), crs=4326)
    rain.assign_coords(time=days).rename("rain").to_netcdf("era.nc")
    raster(np.full((9, 9), 0.25), 100, crs=32633).rio.to_raster("clay.tif")
    stats = "--stats era.nc --stats soil=clay.tif --stats elevation --statistics mean,max"
    assert (
        fills_of(f"delineate dem.tif gauges.csv out.gpkg --threshold 30 {stats} --plot map.png")
        == 1
    )
    basins, series = layer("watersheds"), layer("by_time")
    assert basins["id"].tolist() == ["007", "008"]
    assert basins["area_original"].tolist() == ["x", "y"]
    assert (
        basins["area"].tolist()
        == basins.area.tolist()
        == [84_000, net.flow_accumulation[10, 19] * 100]
    )
    assert basins["soil_max"].tolist() == [0.25] * 2
    assert basins["elevation_mean"][0] == pytest.approx(net.elevation.mean())
    assert series["rain_mean"].tolist() == [0, 1, 2] * 2
    assert series["time"].tolist() == [*days] * 2
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")

    assert main(["route", "dem.tif", "net.zarr", "--threshold", "30"]) == 0
    assert main(["route", "dem.tif", "net.tif"]) == 0
    assert fills_of(f"delineate net.zarr gauges.csv again.gpkg {stats}") == 0
    assert layer("watersheds", "again.gpkg").equals(basins)
    assert fills_of("delineate net_flow_direction.tif gauges.csv out.gpkg --overwrite") == 0
    assert layer("watersheds").geom_equals(basins).all()


def test_statistics_of_bands_and_of_a_file_for_each_day():
    raster(np.ones((2, 9, 9)) * [[[3]], [[4]]], 100, crs=32633).rio.to_raster("bands.tif")
    for day in (1, 2):
        rain = raster(np.full((9, 9), day), 100, crs=32633).rename("rain")
        rain.assign_coords(time=pd.Timestamp(2020, 1, day)).to_netcdf(f"day{day}.nc")
    assert (
        main("delineate dem.tif gauges.csv out.gpkg --stats bands.tif --stats day*.nc".split()) == 0
    )
    assert layer("by_band")["bands_mean"].tolist() == [3, 4] * 2
    assert layer("by_time")["rain_mean"].tolist() == [1, 2] * 2


def test_an_outlet_that_finds_nothing_is_flagged(capsys):
    Path("gauges.csv").write_text("id,x,y\nfar,500395,3000000\nnear,500395,3999905\n")
    assert main(["delineate", "dem.tif", "gauges.csv", "out.gpkg"]) == 0
    assert "outlet 1 (id 'far')" in capsys.readouterr().err
    assert (
        layer("watersheds")["found"].tolist() == layer("outlets")["found"].tolist() == [False, True]
    )


def test_route_gives_whole_watersheds_routes_once_and_resumes(net):
    command = "route dem.tif out.zarr --threshold 30 --outlets gauges.csv --vectors out.gpkg"
    with failing(after=4):
        assert main([*command.split(), "--tile-size", "21"]) == 1
    with failing(after=12 - 4):
        assert fills_of(f"{command} --resume") == 1
    basins = layer("watersheds")
    assert (basins["id"].tolist(), basins["downstream_label"].tolist()) == (["007", "008"], [0, 1])
    assert basins.area[0] == 84_000
    assert (xr.open_zarr("out.zarr").watershed == 2).sum() * 100 == basins.area[1]


@pytest.mark.parametrize("encoding", ["esri", "taudem", "ldd", "whitebox"])
@pytest.mark.parametrize("path", ["codes.tif", "codes.asc"])
def test_another_tools_directions(net, encoding, path, capsys):
    codes = net.flow_direction.hydro.to_encoding(encoding).drop_attrs(deep=False).drop_encoding()
    codes.astype("i2").rio.to_raster(path)
    assert main(["route", path, "out.zarr"]) == 1
    assert f"{encoding}" in capsys.readouterr().err.partition("with --directions")[2]
    options = ["--directions", encoding, "--threshold", "30", "--elevation", "dem.tif"]
    assert main(["route", path, "out.zarr", *options, "--products", "flow_accumulation,hand"]) == 0
    assert_cells(xr.open_zarr("out.zarr").flow_accumulation, net.flow_accumulation)
    assert_cells(xr.open_zarr("out.zarr").hand, net.hydro.hand().hand)


def test_low_whole_heights_are_routed():
    smooth = np.round(xdrain.synthetic_dem(60).values / 9) % 16
    rough = np.random.default_rng(0).integers(1, 9, (40, 40))
    for heights in (np.abs(smooth - 8), rough):
        raster(heights, dtype="i2").rio.to_raster("low.tif")
        assert main(["route", "low.tif", "out.zarr", "--overwrite"]) == 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("delineate dem.tif gauges.csv", "give SOURCE, OUTLETS and OUT"),
        ("delineate dem.tif gauges.csv out.shp", "must end in .gpkg"),
        ("delineate dem.tif gauges.csv out.gpkg --stats nope.tif", "no file nope.tif"),
        ("delineate dem.tif gauges.csv out.gpkg --stats dem.tif --stats ./dem.tif", "named dem"),
        ("delineate codes.tif gauges.csv out.gpkg --breach", "routed already"),
        ("route codes.tif out.zarr", "--directions, which for xdrain's own is esri"),
        ("route codes.tif out.zarr --directions esri --mask-sea", "is for heights"),
        ("route codes.tif out.zarr --directions esri --products twi", "need --elevation"),
    ],
)
def test_mistakes(net, command, cause, capsys):
    net.flow_direction.hydro.to_cog("codes.tif")
    assert main(command.split()) != 0
    assert cause in capsys.readouterr().err
    assert not list(Path().glob("*out*"))
