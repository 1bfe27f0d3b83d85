"""The command line."""

import json
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import oracles
import pytest
import xarray as xr
from helpers import assert_cells, raster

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
    assert capsys.readouterr().err == ""  # Nobody watches a pipe.
    assert_routed(dem)
    assert main([*ROUTE, "--threshold", "20", "--overwrite", "--quiet"]) == 0
    assert capsys.readouterr() == ("", "")
    assert_routed(dem, 20)


def run(*args):
    return subprocess.run([sys.executable, "-m", "xdrain", *args], capture_output=True, text=True)


def test_route_on_its_own_workers(dem):
    done = run(*ROUTE, "--threshold", "9", "--workers", "2")
    assert done.returncode == 0
    assert done.stderr == ""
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
        ("route dem.tif out.zarr --threshold 1km", "an area above 0"),
        ("route dem.tif out.zarr --z-factor 2", "--z-factor is for hand and twi"),
        ("route dem.tif out.zarr --tile-size 0", "--tile-size"),
        ("route dem.tif out.zarr --crs nonsense", "--crs"),
        ("route dem.tif out.zarr --workers 2 --scheduler here", "not both"),
        ("route synthetic:big out.zarr", "whole number"),
        ("route dem.tif out.zarr --products hand", "need --threshold"),
        ("route dem.tif out.zarr --products rivers", "'rivers' is not one of"),
        ("route dem.tif out.zarr --snap 50", "need --outlets"),
        ("route dem.tif out.zarr --outlets nope.gpkg", "nope.gpkg"),
        ("route dem.tif out.zarr --outlets notes/mine.txt", "must name the columns"),
        ("route dem.tif out.zarr --threshold 9 --vectors out.shp", "must end in .gpkg or .parquet"),
        ("route dem.tif map.png", "A map takes --plot"),
        ("route dem.tif out.zarr --plot map.doc", "--plot must end in"),
        ("terrain dem.tif out.zarr --radius 3", "takes --radius"),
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


def test_chosen_products(dem):
    chosen = ["--products", "hand, Stream-Order", "--products", "catchments,flow_length"]
    assert main([*ROUTE, "--threshold", "9", *chosen]) == 0
    stored, net = xr.open_zarr("out.zarr"), dem.hydro.route(9)
    assert set(stored) == {"hand", "stream_order", "catchments", "flow_length"}
    assert_cells(stored.hand, net.hydro.hand().hand)


OUTLETS = [*ROUTE, "--outlets", "gauges.csv", "--vectors", "out.gpkg"]


def test_outlets_to_a_geopackage(dem, tmp_path):
    net = dem.hydro.route(50).hydro.upstream_area()
    reported = net.hydro.snap((4000305.5, 3499605.5), 90)["value"][0] * 1.1
    rows = f"007,4000305.5,3499605.5,{reported}", "=1+1,4000505.5,3499805.5,"
    Path("gauges.csv").write_text("\n".join(["id,x,y,area", *rows]))
    command = [*OUTLETS, "--threshold", "50", "--snap", "90", "--area-column", "area"]
    assert main(command) == 0
    gauges = net.hydro.snap(
        [(4000305.5, 3499605.5), (4000505.5, 3499805.5)], 90, [reported, float("nan")]
    )
    layers = {
        name: gpd.read_file("out.gpkg", layer=name) for name in gpd.list_layers("out.gpkg").name
    }
    assert layers["outlets"].geom_equals(gauges).all()
    assert layers["outlets"]["id"].tolist() == ["007", "=1+1"]
    shed = net.hydro.watershed(gauges).watershed
    assert_cells(xr.open_zarr("out.zarr").watershed.fillna(0), shed)
    assert layers["watersheds"].area.sum() == (shed > 0).sum() * 100
    assert layers["streams"]["id"].tolist() == layers["catchments"]["label"].tolist()
    assert {path.name for path in tmp_path.iterdir()} == {
        "dem.tif",
        "gauges.csv",
        "out.gpkg",
        "out.zarr",
    }
    assert main([*command[:2], "other.zarr", *command[3:]]) == 1
    assert main([*command, "--overwrite"]) == 0


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffName;X;Y;\r\n;;;\r\nMühle, alt; 4000305,5 ;3499605,5;\r\n\r\n",
        '\n"Easting"\t"Northing"\n4.0003055e6\t3499605.5',
        "# Gauges, 2024\nsep=,\nLatitude, Longitude\n{lat}, {lon}\n",
    ],
)
def test_outlets_as_people_save_them(dem, text):
    point = gpd.GeoSeries.from_xy([4000305.5], [3499605.5], crs=3035).to_crs(4326)[0]
    Path("gauges.csv").write_text(text.format(lon=point.x, lat=point.y), "utf-8")
    assert main([*OUTLETS, "--snap", "0"]) == 0
    expected = dem.hydro.route().hydro.watershed([(4000305.5, 3499605.5)]).watershed
    assert_cells(xr.open_zarr("out.zarr").watershed.fillna(0), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x;y\n400,305;3499605", "x in line 2 of gauges.csv is '400,305'"),
        ("x;y\n400.305;3499605", "x in line 2 of gauges.csv is '400.305'"),
        ("x,y\n\n4000305,\n", "y in line 3"),
        ("x,y\n4000305,5,3499605,5", "line 2 of gauges.csv has more values"),
        ("x,y\n", "no outlets"),
        ("x,y\n3499605,4000305", "off the grid"),
    ],
)
def test_unclear_outlets_are_refused(dem, capsys, text, cause):
    Path("gauges.csv").write_text(text)
    assert main(OUTLETS) == 1
    assert cause in capsys.readouterr().err
    assert not Path("out.zarr").exists()


TAKEN = ["Label", "label", "geometry", "FID", "geom", "Distance", "upstream_area"]
FREE = ["label_original", "value", "found", "crs", "rowid", 'a "b"', "Höhe"]


@pytest.mark.parametrize(
    ("file", "snap"), [("gauges.csv", "90"), ("gauges.csv", "0"), ("gauges.geojson", "90")]
)
def test_every_column_reaches_the_geopackage(dem, file, snap):
    theirs = {name: f"00{i}" for i, name in enumerate(TAKEN + FREE)}
    point = gpd.GeoSeries.from_xy([4000305.5], [3499605.5], crs=3035).to_crs(4326)[0]
    if file.endswith(".csv"):
        rows = [*theirs, "Lon [°]", "Lat [°]"], [*theirs.values(), str(point.x), str(point.y)]
        Path(file).write_text("\n".join(map(";".join, rows)), "cp1252")
    else:
        feature = {"type": "Feature", "properties": theirs, "geometry": point.__geo_interface__}
        Path(file).write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    assert main([*ROUTE[:5], "--outlets", file, "--vectors", "out.gpkg", "--snap", snap]) == 0
    outlet = gpd.read_file("out.gpkg", layer="outlets").iloc[0]
    named = {value: name for name, value in outlet.items() if isinstance(value, str)}
    for name, value in theirs.items():
        is_taken = name in (TAKEN if snap != "0" else TAKEN[:5])
        assert named[value].startswith(f"{name}_original") if is_taken else named[value] == name
    assert outlet["label"] == 1
    assert snap == "0" or 0 <= outlet["distance"] <= 90


@pytest.mark.parametrize(("name", "size"), [("Area (km²)", 1e6), ("area_ha", 1e4), ("AC", 1)])
def test_a_column_of_areas_may_name_its_unit(dem, name, size):
    area = dem.hydro.route().hydro.upstream_area().hydro.snap((4000305, 3499605), 90)["value"][0]
    Path("gauges.csv").write_text(f"x,y,{name}\n4000305,3499605,{area / size}", "utf-8")
    options = ["--outlets", "gauges.csv", "--snap", "90", "--area-column", name]
    assert main([*ROUTE[:5], *options, "--products", "watershed"]) == 0
    assert xr.open_zarr("out.zarr").watershed.sum() * 100 == pytest.approx(area, rel=0.25)


@pytest.mark.parametrize("threshold", [[], ["--threshold", "1.5ha"]])
def test_an_outlet_beside_the_river_gets_the_rivers_watershed(tmp_path, monkeypatch, threshold):
    monkeypatch.chdir(tmp_path)
    rows, cols = np.mgrid[:21, :40]
    raster(100 + 2 * abs(rows - 10) - cols / 2, 10, crs=32633).rio.to_raster("dem.tif")
    Path("gauges.csv").write_text("x,y\n500305,3999905\n")  # A cell north of the river.
    command = ["route", "dem.tif", "out.zarr", "--outlets", "gauges.csv", "--overwrite", *threshold]
    for snap, least, most in (([], 400, 840), (["--snap", "0"], 1, 10)):
        assert main([*command, *snap]) == 0
        assert least <= xr.open_zarr("out.zarr").watershed.sum() <= most


def test_an_outlet_that_finds_nothing_is_named(dem, capsys):
    row, col = np.argwhere(dem.hydro.route(300).streams.values)[0]
    on_river = f"{dem.x[col].item()},{dem.y[row].item()},Mill"
    Path("gauges.csv").write_text(f"x,y,name\n{on_river}\n4000305,3490000,Far weir\n")
    assert main([*OUTLETS, "--threshold", "300"]) == 1
    assert "no stream within reach of outlet 2 (name 'Far weir')." in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["dem.tif", "gauges.csv"]


def test_areas_sinks_and_the_unit_of_heights(dem):
    Path("sinks.csv").write_text("x,y\n4000305,3499695\n")
    options = ["--threshold", "0.2 ha", "--sinks", "sinks.csv", "--z-factor", "0.3048", "--breach"]
    assert main([*ROUTE, *options, "--products", "streams,twi,elevation"]) == 0
    net = dem.hydro.breach_depressions(sinks=(4000305, 3499695)).hydro.route(20)
    assert net.flow_direction[30, 30] == 0
    assert_cells(xr.open_zarr("out.zarr").streams, net.streams)
    assert_cells(xr.open_zarr("out.zarr").twi, net.hydro.twi(z_factor=0.3048).twi)


def test_a_stored_result_keeps_its_sinks(dem, capsys):
    Path("sinks.csv").write_text("x,y\n4000305,3499695\n")
    assert main([*ROUTE, "--sinks", "sinks.csv"]) == 0
    for i, (source, sinks, count) in enumerate(
        [
            ("out.zarr", [], 1),
            ("dem.tif", ["--sinks", "out.zarr"], 1),
            ("out.zarr", ["--sinks", "none"], 0),
        ]
    ):
        assert main(["route", source, f"{i}.zarr", "--nodata", "-9999", *sinks]) == 0
        assert (xr.open_zarr(f"{i}.zarr").flow_direction == 0).sum() == count
    assert main(["route", "out.zarr", "other.zarr", "--sinks", "2.zarr"]) == 1
    assert "holds an elevation, and no sinks" in capsys.readouterr().err


def test_a_coast_needs_no_flag(data, tmp_path):
    source, out = str(data / "srtm/N57E011.hgt"), str(tmp_path / "out.zarr")
    at_sea = oracles.level_sea(xdrain.open_dem(source).values)
    assert main(["route", source, out, "--threshold", "1000", "--plot", f"{out}.png"]) == 0
    streams = xr.open_zarr(out).streams.values
    assert streams.any()
    assert not streams[at_sea].any()
    assert main(["route", source, out, "--threshold", "1000", "--sea", "none", "--overwrite"]) == 0
    assert xr.open_zarr(out).streams.values[at_sea].sum() > 9000


def test_terrain_and_pictures(dem):
    common = ["dem.tif", "out.zarr", "--nodata", "-9999", "--overwrite", "--plot", "map.png"]
    Path("ramp.txt").write_text("0% black\n100% white\n")
    chosen = [
        "--products",
        "tpi,plan-curvature,color_relief",
        "--radius",
        "3",
        "--colors",
        "ramp.txt",
    ]
    assert main(["terrain", *common, *chosen]) == 0
    stored = xr.open_zarr("out.zarr")
    assert_cells(stored.tpi, dem.hydro.tpi(3))
    assert_cells(stored.plan_curvature, dem.hydro.curvature("plan"))
    assert_cells(stored.color_relief, dem.hydro.color_relief("ramp.txt"))
    first = Path("map.png").read_bytes()
    assert main(["route", *common, "--threshold", "20"]) == 0
    assert Path("map.png").read_bytes() != first
    assert first.startswith(b"\x89PNG")


def test_conditioning(dem):
    sinks = (dem * 0).fillna(0).astype("uint8").drop_encoding()
    sinks[30, 30] = 1
    sinks.rio.to_raster("sinks.tif")
    level = str(float(dem.quantile(0.1)))
    options = [
        "--mask-sea",
        "--sea-level",
        level,
        "--breach",
        "--max-distance",
        "9",
        "--sinks",
        "sinks.tif",
    ]
    assert main([*ROUTE, *options, "--products", "twi,elevation"]) == 0
    net = (
        dem.hydro.mask_sea(float(level)).hydro.breach_depressions(9, sinks).hydro.route(sinks=sinks)
    )
    assert net.elevation.isnull().sum() > 100
    assert_cells(xr.open_zarr("out.zarr").twi, net.hydro.twi().twi)


def test_geotiffs(dem):
    job = ["dem.tif", "out.tif", "--nodata", "-9999", "--plot", "map.png", "--overwrite"]
    assert main(["route", *job, "--threshold", "9"]) == 0
    assert_cells(xdrain.open_dem("out_streams.tif"), dem.hydro.route(9).streams)
    for product in ("color_relief", "slope"):
        assert main(["terrain", *job, "--products", product]) == 0
    assert_cells(xdrain.open_dem("out.tif"), dem.hydro.slope())


def test_the_last_tile_is_not_taken_for_the_output(dem, capsys):
    for name in "abc":
        dem.drop_attrs(deep=False).rio.to_raster(f"{name}.tif")
    assert main(["terrain", "a.tif", "b.tif", "c.tif", "--products", "slope", "--overwrite"]) == 2
    assert "one more tile" in capsys.readouterr().err
