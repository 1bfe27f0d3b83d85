"""From the command line: preparing a DEM, its depressions, and the methods of routing."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from helpers import assert_cells, valley

import xdrain
from xdrain.cli import main


def line(*points):
    """In cells from the north-west corner of `valley`."""
    return shapely.LineString([(500_000 + 10 * x, 4_000_000 - 10 * y) for x, y in points])


def save(name, shape, **columns):
    features = gpd.GeoDataFrame(columns, index=[0], geometry=[shape], crs=32633)
    features.to_file(name)
    return features


@pytest.fixture(autouse=True)
def dem(tmp_path, monkeypatch):
    """A valley with a road across it, a pothole and a hole."""
    monkeypatch.chdir(tmp_path)
    dem = valley()
    dem[6:15, 25] += 5
    dem[3, 8] -= 9
    dem[16, 12] = np.nan
    dem.rio.to_raster("dem.tif")
    return dem


def routed(options):
    assert main(["route", "dem.tif", "out.zarr", "--tile-size", "21", *options.split()]) == 0
    return xr.load_dataset("out.zarr", mask_and_scale=False)


def assert_holds(stored, expected):
    assert set(stored) == set(expected)
    for name in expected:
        assert_cells(stored[name], expected[name])


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--carve", {"depressions": "carve"}),
        ("--breach --max-depth 2", {"depressions": "breach", "max_depth": 2}),
    ],
)
def test_ways_out_of_depressions(dem, options, keywords):
    assert_holds(routed(options), dem.hydro.route(**keywords))


def test_a_culvert_drains_the_pond_and_the_pothole_is_kept(dem, capsys):
    save("culverts.gpkg", line((23.5, 10.5), (27.5, 10.5)))
    net = routed("--fill-voids 3 --burn-culverts culverts.gpkg --find-sinks 1")
    assert "lowered nothing" not in capsys.readouterr().err
    assert np.argwhere(net.sinks.values).tolist() == [[3, 8]]
    assert net.elevation[16, 12] == pytest.approx(valley()[16, 12])
    assert not (net.elevation > dem).any()
    assert net.flow_accumulation[10, -1] + net.flow_accumulation[3, 8] == dem.size


@pytest.mark.parametrize(
    "options", ["--tile-size 5", "--tile-size 21 --cache evict", "--workers 1"]
)
def test_culverts_that_lower_nothing_are_counted(dem, capsys, options):
    dem[6:15, 25] = 110  # A level road.
    dem.rio.to_raster("dem.tif")
    across, on_top = line((23.5, 10.5), (27.5, 10.5)), line((25.5, 7.5), (25.5, 12.5))
    far, in_the_hole = line((90, 0), (95, 0)), line((12.2, 16.5), (12.8, 16.5))
    lines = gpd.GeoSeries([None, across, on_top, far, in_the_hole], crs=32633)
    lines.to_file("culverts.gpkg")
    command = f"route dem.tif out.zarr --overwrite --burn-culverts culverts.gpkg {options}"
    assert main(command.split()) == 0
    assert "2 of the 3 culvert lines on the DEM lowered nothing: feature 3, 5." in (
        capsys.readouterr().err
    )


def test_a_burn_steers_the_water_and_adds_to_no_height(dem):
    river = save("river.gpkg", line((0, 12.5), (40, 12.5)), deep=30)
    house = save("house.gpkg", line((5, 5), (7, 7)).envelope)
    lake = save("lake.gpkg", line((30, 2), (34, 5)).envelope)
    net = routed(
        "--flatten-lakes lake.gpkg --lake-level 95 --burn-streams river.gpkg --stream-depth deep "
        "--burn-buildings house.gpkg --building-height 8 --threshold 100 "
        "--products elevation,hand,streams --vectors out.gpkg"
    )
    ground = dem.hydro.hydroflatten(lake, 95)
    burned = ground.hydro.burn_buildings(house, 8).hydro.burn_streams(river, 30)
    expected = burned.hydro.route(100).hydro.hand(ground)
    assert_holds(net, expected[["elevation", "hand", "streams"]])
    assert net.streams[12, -1]
    rivers = gpd.read_file("out.gpkg", layer="streams")
    # The valley's floor, two rows from the trench, is the least ground upstream of the mouth.
    assert rivers["bottom"][rivers["upstream_area"].idxmax()] == dem[11, -1]


def test_depressions_are_those_of_the_dem_whatever_is_done_about_them(dem):
    net = routed("--find-sinks 1 --breach --products depressions,depression_depth --vectors d.gpkg")
    assert_cells(net.depressions, dem.hydro.depressions())
    table = gpd.read_file("d.gpkg", layer="depressions")
    assert len(table) == 2
    assert table["volume"].sum() == pytest.approx(100 * net.depression_depth.sum())


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--method mfd --exponent 2", {"method": "mfd", "exponent": 2}),
        ("--method dinf", {"method": "dinf"}),
        ("--method rho8 --seed 4", {"method": "rho8", "seed": 4}),
    ],
)
def test_methods(dem, options, keywords):
    sinks = dem.hydro.find_sinks(1, min_area="0.01 ha")
    breached = dem.to_dataset(name="elevation").hydro.breach_depressions(sinks=sinks)
    expected = breached.hydro.flow_direction(**keywords).hydro.twi()
    products = "elevation,sinks,flow_direction,twi"
    net = routed(f"{options} --breach --find-sinks 1 --sink-area 0.01ha --products {products}")
    assert_holds(net, expected)


@pytest.mark.parametrize("options", ["--encoding ldd --products flow_direction", "--method mfd"])
def test_directions_as_geotiffs_with_a_map(dem, options):
    assert main(["route", "dem.tif", "out.tif", "--plot", "map.png", *options.split()]) == 0
    if "ldd" in options:
        expected = dem.hydro.route().flow_direction.hydro.to_encoding("ldd")
        assert_cells(xdrain.open_dem("out.tif"), expected)
    else:
        shares = dem.hydro.fill_depressions().hydro.flow_direction("mfd")
        assert_cells(xdrain.open_dem("out_flow_direction.tif", 3), shares[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--carve --breach", "not both"),
        ("--carve --method mfd", "only --method d8"),
        ("--max-depth 0", "needs --breach"),
        ("--burn-streams dem.tif", "needs --stream-depth"),
        ("--method dinf --products basins", "flow spreads"),
        ("--method dinf --encoding ldd", "flow spreads"),
        ("--encoding ldd --products twi", "for the product flow_direction"),
        ("--directions esri --find-sinks 0", "--find-sinks is for heights"),
        ("--directions esri --fill-voids 2", "--fill-voids is for heights"),
        ("--find-sinks 1 --sink-area large", "min_area"),
        ("--burn-culverts missing.gpkg", "missing.gpkg"),
    ],
)
def test_mistakes(options, message, capsys):
    assert main(["route", "dem.tif", "out.zarr", *options.split()]) != 0
    assert message in capsys.readouterr().err
    assert not Path("out.zarr").exists()


def test_burned_features_are_never_overwritten(capsys):
    save("river.gpkg", line((0, 12.5), (40, 12.5))).to_file("own.gpkg", layer="streams")
    options = "--burn-streams own.gpkg --stream-depth 1 --threshold 9 --vectors own.gpkg"
    assert main(["route", "dem.tif", "out.zarr", "--overwrite", *options.split()]) != 0
    assert "input" in capsys.readouterr().err
