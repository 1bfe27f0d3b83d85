"""Moving points onto streams."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from helpers import assert_cells, counted, directions, raster, tilings
from hypothesis import given
from hypothesis import strategies as st

import xdrain
from xdrain.cli import main


@pytest.fixture(scope="module")
def net():
    return xdrain.synthetic_dem(150).compute().hydro.route(60).hydro.upstream_area()


@pytest.fixture
def area():
    """A stream of 33 square kilometres in column 2, and a river of 5,000 in column 6."""
    values = np.full((5, 9), 1e4)
    values[:, 2], values[:, 6], values[:, 8] = 33e6, 5000e6, np.nan
    return raster(values, 100, crs=32633, xdrain_product="upstream_area")


GAUGE = (500_380, 3_999_750)


def test_the_greatest_value_or_the_least_factor(area, tiling):
    snapped = area.hydro.snap([GAUGE, GAUGE], 400, area=[30e6, np.nan], method="greatest")
    assert snapped.geometry.x.tolist() == [500_250, 500_650]
    assert snapped["distance"].tolist() == pytest.approx([130, 270])
    assert snapped["value"].tolist() == [33e6, 5000e6]
    assert area.hydro.snap([GAUGE], 0).geometry[0] == shapely.Point(500_350, 3_999_750)


@given(st.integers(0, 2**32), tilings, st.booleans(), st.booleans(), st.sampled_from([0, 14, 45]))
def test_against_the_rule(seed, options, with_streams, with_area, distance):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 100, 110, 150, 290, 300, 900], (9, 8))
    streams = (rng.random(values.shape) < 0.2) & (values > 0) if with_streams else None
    area = raster(values, 10, 20, xdrain_product="upstream_area")
    points = np.array([500_000, 4_000_000]) + rng.random((4, 2)) * (80, -180)
    reported = rng.choice([105, 260, np.nan], 4) if with_area else None
    x, y = np.meshgrid(area.x, area.y)
    expected = []
    for i, point in enumerate(points):
        moved = np.hypot(x - point[0], y - point[1])
        fit = (moved <= distance) | ((abs(x - point[0]) <= 5) & (abs(y - point[1]) <= 10))
        fit &= values > 0 if streams is None else streams
        score = moved
        if with_area and not np.isnan(reported[i]):
            error = abs(values - reported[i]) / reported[i]
            fit, score = fit & (error <= 0.25), error / 0.25 + moved / (distance or np.inf)
        elif streams is None:
            fit &= values >= values[fit].max(initial=0) / 2
        best = np.where(fit, score, np.inf).argmin()
        expected.append((x.flat[best], y.flat[best]) if fit.any() else (np.nan, np.nan))
    for how in ({}, options):
        snapped = area.hydro.snap(points, distance, reported, streams=streams, **how)
        assert_cells(snapped.bounds[["minx", "miny"]], expected)
        assert_cells(snapped["found"], ~np.isnan(expected)[:, 0])


@pytest.mark.parametrize("options", [{}, {"engine": "tiled", "tile_size": 37}])
def test_gauges_on_streams_stay(net, options):
    rows, cols = np.random.default_rng(0).permutation(np.argwhere(net.streams.values))[:200].T
    gauges = np.column_stack([net.x[cols], net.y[rows]])
    assert len(gauges) == 200
    assert_cells(net.hydro.snap(gauges, 100, **options).get_coordinates(), gauges)
    assert (net.hydro.snap(gauges, 100, method="greatest")["distance"] > 0).sum() > 190


def test_a_gauge_takes_the_stream_and_not_the_hillslope_beside_it(area, tiling):
    area[2, 3] = 29e6
    assert area.hydro.snap([GAUGE], 400, 30e6, streams=area > 30e6)["value"][0] == 33e6


@pytest.mark.parametrize("reported", [33, 330e6])
def test_an_area_that_matches_nothing_is_not_found(area, reported, tiling):
    assert not area.hydro.snap([GAUGE], 400, reported)["found"][0]
    assert area.hydro.snap([GAUGE], 400, reported, tolerance=1e3)["found"][0]


@pytest.mark.parametrize("is_lazy", [False, True])
def test_gauges_of_which_none_was_found_have_no_watersheds(net, is_lazy):
    net = net.chunk() if is_lazy else net
    gauges = net.hydro.snap([(4_000_700, 3_499_200)], 100, 1e12)
    sheds = net.hydro.watershed(gauges[gauges.found])
    assert_cells(sheds.watershed, np.zeros((150, 150)))
    assert sheds.hydro.polygons().empty


@pytest.mark.parametrize(("size", "cells"), [(1, 30), (100, 3)])
def test_the_default_distance(size, cells):
    counts = raster(np.ones((1, 40)), size)
    for column, found in ((cells, True), (cells + 1, False)):
        snapped = counts.hydro.snap(
            (counts.x[0], counts.y[0]), streams=(counts * counts.x == counts.x[column])
        )
        assert snapped["found"][0] == found


def test_reported_areas_are_matched_to_counts_too(net):
    row, col = np.argwhere(net.streams.values)[99]
    gauge, reported = (net.x[col] + 20, net.y[row]), float(net.upstream_area[row, col])
    counted_only = net.drop_vars("upstream_area")
    assert counted_only.hydro.snap(gauge, area=reported).equals(
        net.hydro.snap(gauge, area=reported)
    )


def test_snapping_keeps_rows_and_flags_what_found_nothing(area, tiling):
    points = shapely.points([GAUGE, (500_850, GAUGE[1]), (400_000, GAUGE[1])])
    columns = {"name": list("abc"), "distance": 7, "km2": [30e6] * 3}
    gauges = gpd.GeoDataFrame(columns, [9, 9, 2], geometry=points, crs=32633).to_crs(4326)
    snapped = area.hydro.snap(gauges, 60, "km2", method="greatest")
    assert snapped.crs == 32633
    assert snapped.index.tolist() == [9, 9, 2]
    assert snapped["name"].tolist() == list("abc")
    assert snapped["distance_original"].tolist() == [7] * 3
    assert snapped["found"].tolist() == [True, False, False]
    codes = directions(np.ones(area.shape), dx=100, crs=32633)
    with pytest.raises(ValueError, match=r"outlet 2 has no location.*found"):
        codes.hydro.watershed(snapped)
    assert codes.hydro.watershed(snapped[snapped.found]).sum() == 4


def test_snapping_measures_metres_on_a_geographic_grid():
    values = np.ones((9, 9))
    values[4, 8], values[0, 4] = 2, 3
    counts = raster(values, 0.001, crs=4326, origin=(200, 60.0045))
    snapped = counts.hydro.snap([(200.0045 - 360, 60)], 300, method="greatest")
    assert snapped["value"][0] == 2
    assert snapped["distance"][0] == pytest.approx(223.2, abs=0.1)


def test_a_dataset_snaps_to_its_area(net):
    point = [(net.x[70], net.y[60])]
    assert net.drop_vars("streams").hydro.snap(point, 0)["value"][0] == net.upstream_area[60, 70]


def flattened_river(surface):
    """A river 100 m wide, on cells of 1 m, that runs east along rows 100 to 200."""
    rows, cols = np.mgrid[:301, :400]
    water = {"sloping": -0.001 * cols, "stepped": -0.05 * (cols // 50), "level": cols == 0}
    dem = raster(100 + water[surface] + 0.1 * np.maximum(abs(rows - 150) - 50, 0), crs=32633)
    return dem.hydro.route().assign(ground=dem)


def in_column_300(net, rows):
    return [(net.x[300].item(), net.y[row].item()) for row in rows]


both_tilings = pytest.mark.parametrize(
    "options",
    [{}, {"engine": "tiled", "tile_size": (150, 100)}, {"engine": "tiled", "tile_size": 77}],
)


@both_tilings
def test_a_gauge_among_paths_side_by_side_is_not_found(options):
    net = flattened_river("sloping").drop_vars("ground")
    gauge = in_column_300(net, [150])
    assert not net.flow_accumulation.hydro.snap(gauge, **options)["found"].item()
    assert not net.hydro.delineate(gauge, **options)["found"].item()
    assert net.hydro.delineate(gauge, distance=0, **options)["area"].item() == 301
    dam = gpd.GeoSeries([shapely.LineString(in_column_300(net, [95, 205]))], crs=32633)
    assert net.hydro.delineate(dam, **options)["area"].item() == 90_601


@both_tilings
@pytest.mark.parametrize("surface", ["sloping", "stepped", "level"])
def test_a_gauge_on_a_flattened_river_has_most_of_it_or_is_not_found(surface, options):
    net = flattened_river(surface)
    gauges = in_column_300(net, [150, 130, 110, 102, 98])
    basins = net.hydro.delineate(gauges, **options)
    assert basins["found"].tolist() == [surface == "level"] * 2 + [False] * 3
    assert (basins["area"].dropna() > 75_000).all()
    assert_cells(net.hydro.snap(gauges, **options)["value"], basins["area"])


def test_a_gauge_by_the_bank_finds_the_river_once_that_is_in_reach():
    net = flattened_river("level")
    assert (net.hydro.snap(in_column_300(net, [110, 98]), 60)["value"] > 75_000).all()


def test_the_command_names_a_gauge_amid_a_flattened_river(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    net = flattened_river("sloping")
    net.ground.hydro.to_cog("dem.tif")
    gpd.GeoSeries(shapely.points(in_column_300(net, [150])), crs=32633).to_file("gauge.gpkg")
    assert main(["delineate", "dem.tif", "gauge.gpkg", "out.gpkg"]) == 0
    assert "no channel within reach of outlet 1" in capsys.readouterr().err
    assert not gpd.read_file("out.gpkg", layer="watersheds")["found"].item()


def test_gauges_on_land_that_the_fill_made_level_are_found(data):
    dem = xdrain.open_dem(data / "misc/prairie_lidar.tif").compute()
    net = dem.hydro.route()
    rows, cols = np.nonzero((net.flow_accumulation >= 100).values & (net.elevation > dem).values)
    gauges = np.column_stack([net.x[cols[::40]], net.y[rows[::40]]])
    assert len(gauges) > 50
    for one in (net.assign(ground=dem), net.drop_vars("ground", errors="ignore")):
        assert one.hydro.snap(gauges)["found"].all()


def test_snapping_reads_only_the_tiles_near_points(area):
    lazy, reads = counted(area, 3)
    lazy.hydro.snap([(500_150, 3_999_850)], 10, tile_size=3)
    assert list(reads) == [(0, 0)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda a: a.hydro.snap([GAUGE[::-1]], 100), "every point is off the grid"),
        (lambda a: a.hydro.snap([GAUGE], -1), "distance must be"),
        (lambda a: a.hydro.snap([GAUGE], 100, 0), "square metres"),
        (lambda a: a.hydro.snap([GAUGE], 100, [1e6, 1e6]), "one for each point"),
        (lambda a: a.hydro.snap([GAUGE], 100, "area"), "no column"),
        (lambda a: a.hydro.snap(gpd.GeoSeries(shapely.points([GAUGE])), 100), "no CRS"),
        (lambda a: a.hydro.snap(gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs=32633), 1), "Polygon"),
        (lambda a: a.hydro.snap([GAUGE], method="best"), "method must be"),
        (lambda a: a.hydro.snap([GAUGE], tolerance=0), "tolerance must be"),
    ],
)
def test_a_mistake_in_snapping_is_named(area, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(area)
