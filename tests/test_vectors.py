"""Lines, polygons and snapped points."""

import dask
import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from geopandas.testing import assert_geodataframe_equal
from helpers import assert_cells, counted, directions, raster, tilings
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize

import xdrain


@pytest.fixture(scope="module")
def net():
    dem = xdrain.synthetic_dem((120, 150), seed=4).compute()
    dem[:20, :30] = np.nan
    return dem.hydro.route(20).hydro.stream_links().hydro.stream_order().hydro.upstream_area()


def test_lines_agree_with_the_rasters(net):
    lines = net.hydro.stream_network().set_index("id")
    assert lines.crs == net.rio.crs
    assert lines.index.tolist() == np.unique(net.stream_links)[1:].tolist()
    assert_cells(lines["order"], net.stream_order.values.flat[lines.index.to_numpy() - 1])
    assert_cells(lines["upstream_area"], net.upstream_area.values.flat[lines.index.to_numpy() - 1])
    np.testing.assert_allclose(lines["length"], lines.length)
    assert lines.is_valid.all()
    assert lines["length"].min() > 0
    for label, line in lines.iterrows():
        x, y = map(xr.DataArray, np.array(line.geometry.coords)[:-1].T)
        assert (net.stream_links.sel(x=x, y=y) == label).all()
        if line.downstream_id:
            assert line.geometry.coords[-1] == lines.geometry[line.downstream_id].coords[0]
            assert x.size == (net.stream_links == label).sum()


def test_vectors_do_not_depend_on_tiles_or_orientation(net, scheduler):
    lines, catchments = net.hydro.stream_network(), net.hydro.watershed("stream_links")
    with xdrain.set_options(tile_size=(33, 47), cache="disk"):
        turned = catchments.isel(y=slice(None, None, -1)).transpose().chunk()
        assert_geodataframe_equal(turned.hydro.stream_network(), lines)
        assert turned.hydro.polygons().equals(catchments.hydro.polygons())


def test_no_streams_and_no_labels(net):
    assert net.hydro.stream_network(net.streams * 0).empty
    assert (net.streams * 0).hydro.polygons().empty


def test_a_lone_cell_is_a_line_to_its_side():
    lines = directions([[0, 1]], dx=10).hydro.stream_network(np.ones((1, 2)))
    assert lines.length.tolist() == lines["length"].tolist() == [5, 5]


@given(st.integers(0, 2**32), st.integers(2, 4), tilings)
def test_polygons_are_valid_and_seamless(seed, count, options):
    labels = np.random.default_rng(seed).integers(0, count, (9, 11))
    array = raster(labels * 2**33, dx=2, dy=3)
    whole = array.hydro.polygons()
    assert whole.is_valid.all()
    assert whole["label"].tolist() == [i * 2**33 for i in range(1, count)]
    assert whole.area.tolist() == whole["area"].tolist() == list(np.bincount(labels.flat)[1:] * 6)
    shapes = zip(whole.geometry, range(1, count), strict=True)
    assert_cells(rasterize(shapes, labels.shape, transform=array.rio.transform()), labels)
    with dask.config.set(scheduler="sync"):
        tiled = array.hydro.polygons(**options)
    assert tiled.is_valid.all()
    assert tiled.geom_equals(whole).all()
    assert tiled.count_coordinates().tolist() == whole.count_coordinates().tolist()


def test_polygons_need_whole_numbers_in_two_dimensions():
    with pytest.raises(ValueError, match=r"1\.5 at row 0, column 1"):
        raster([[1, 1.5]]).hydro.polygons()
    with pytest.raises(ValueError, match="one 2-D raster"):
        raster(np.ones((2, 2, 2))).hydro.polygons()
    assert len(raster([[[1, np.nan, 2]]]).hydro.polygons()) == 2


@pytest.fixture
def area():
    """A stream of 33 square kilometres in column 2, and a river of 5,000 in column 6."""
    values = np.full((5, 9), 1e4)
    values[:, 2], values[:, 6], values[:, 8] = 33e6, 5000e6, np.nan
    return raster(values, 100, crs=32633, xdrain_product="upstream_area")


GAUGE = (500_380, 3_999_750)


def test_snapping_by_area_and_by_size(area, tiling):
    snapped = area.hydro.snap([GAUGE, GAUGE], 400, area=[30e6, np.nan])
    assert snapped.geometry.x.tolist() == [500_250, 500_650]
    assert snapped["distance"].tolist() == pytest.approx([130, 270])
    assert snapped["value"].tolist() == [33e6, 5000e6]
    assert area.hydro.snap([GAUGE], 0).geometry[0] == shapely.Point(500_350, 3_999_750)


def test_snapping_keeps_rows_and_flags_what_found_nothing(area, tiling):
    points = shapely.points([GAUGE, (500_850, GAUGE[1]), (400_000, GAUGE[1])])
    columns = {"name": list("abc"), "distance": 7, "km2": [30e6] * 3}
    gauges = gpd.GeoDataFrame(columns, [9, 9, 2], geometry=points, crs=32633).to_crs(4326)
    snapped = area.hydro.snap(gauges, 60, "km2")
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
    snapped = counts.hydro.snap([(200.0045 - 360, 60)], 300)
    assert snapped["value"][0] == 2
    assert snapped["distance"][0] == pytest.approx(223.2, abs=0.1)


def test_a_dataset_snaps_to_its_area(net):
    point = [(net.x[70], net.y[60])]
    assert net.hydro.snap(point, 0)["value"][0] == net.upstream_area[60, 70]


def test_snapping_reads_only_the_tiles_near_points(area):
    lazy, reads = counted(area, 3)
    lazy.hydro.snap([(500_150, 3_999_850)], 10, tile_size=3)
    assert list(reads) == [(0, 0)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda a: a.hydro.snap([GAUGE[::-1]], 100), "every point is off the grid"),
        (lambda a: a.hydro.snap([GAUGE], -1), "distance must be"),
        (lambda a: a.hydro.snap([GAUGE], 100, 30), "square metres"),
        (lambda a: a.hydro.snap([GAUGE], 100, [1e6, 1e6]), "one for each point"),
        (lambda a: a.hydro.snap([GAUGE], 100, "area"), "no column"),
        (lambda a: a.hydro.snap(gpd.GeoSeries(shapely.points([GAUGE])), 100), "no CRS"),
        (lambda a: a.hydro.snap(gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs=32633), 1), "Polygon"),
        (lambda a: a.hydro.route().hydro.snap([GAUGE], 100, 1e6), "upstream_area"),
    ],
)
def test_a_mistake_in_snapping_is_named(area, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(area)
