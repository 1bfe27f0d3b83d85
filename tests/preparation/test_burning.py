"""Streams, buildings and lakes, against shapely's own predicates."""

import geopandas as gpd
import numpy as np
import oracles
import pytest
import shapely
from helpers import assert_cells, dems, floats, masks, no_computing, raster, tilings
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from xdrain._algorithms.tiles.box import Box
from xdrain._geo import features
from xdrain._geo.grid import Grid

LEVEL = raster(np.zeros((12, 15), np.int16), 10, crs=32633, origin=(500_000, 120))
X, Y = np.meshgrid(LEVEL.x, LEVEL.y)

pytestmark = pytest.mark.usefixtures("one_thread")


def frame(*geometries, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(geometries), crs=32633)


def some_points(seed, count):
    points = np.random.default_rng(seed).random((count, 2)) * (250, 220) - 50
    return np.vstack([(70.1, 60.3), points]) + np.array([500_000, 0])


@given(st.integers(0, 2**32), tilings)
def test_a_line_burns_the_cells_that_it_touches(seed, options):
    line = shapely.LineString(some_points(seed, 4))
    touched = line.intersects(shapely.box(X - 5, Y - 5, X + 5, Y + 5))
    assert_cells(LEVEL.hydro.burn_streams(frame(line), 2, **options), -2 * touched)


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(1, 24)), min_size=2, max_size=4), tilings)
def test_a_line_through_corners_and_along_seams_is_connected(vertices, options):
    line = frame(shapely.LineString(np.array(vertices) * 5 + (500_000, 0)))
    burned = LEVEL.hydro.burn_streams(line, 1, **options)
    assert_cells(burned, LEVEL.hydro.burn_streams(line, 1))
    assert ndimage.label(burned.values < 0)[1] == 1


@given(st.integers(0, 2**32), tilings)
def test_polygons_cover_centres_and_the_highest_wins(seed, options):
    points = shapely.points(some_points(seed, 3))
    ring = points[0].buffer(70).difference(points[0].buffer(25))
    shapes = [shapely.GeometryCollection([ring | points[1].buffer(40)]), points[2].buffer(60), None]
    expected = np.maximum(
        *(h * shapely.contains_xy(s, X, Y) for s, h in zip(shapes, (7, 3), strict=False))
    )
    assert_cells(LEVEL.hydro.burn_buildings(frame(*shapes, h=[7, 3, 1]), "h", **options), expected)


def test_a_river_thinner_than_a_cell_and_another_crs(tiling):
    river = frame(shapely.box(500_001, 51, 500_149, 52), shapely.Point(500_005, 5, 9)).to_crs(4326)
    burned = LEVEL.hydro.burn_streams(river, 1.5)
    assert burned.dtype == np.float32
    assert (burned[6] == -1.5).all()
    assert burned.sum() == -1.5 * 16


def test_each_tile_gets_only_the_features_near_it():
    lines = frame(*(shapely.LineString([(x, 0), (x, 120)]) for x in (500_005, 500_145)))
    near = features.shapes(lines, np.array(1.0), Grid.of(LEVEL), outlines=True).function
    assert [len(near(Box(0, 12, c, c + 5, 12, 15)).segments) for c in (0, 5, 10)] == [1, 0, 1]


@given(dems(), tilings, st.data())
def test_a_lake_takes_the_lowest_height_of_its_shore(dem, options, draw):
    lakes = ndimage.binary_dilation(draw.draw(masks(dem)).values)
    z = floats(dem)
    expected = z.copy()
    labels, count = ndimage.label(lakes, oracles.EIGHT)
    for lake in (labels == i + 1 for i in range(count)):
        shore = z[ndimage.binary_dilation(lake, oracles.EIGHT) & ~lake]
        expected[lake & (z == z)] = np.fmin.reduce(shore, initial=np.inf)
    if np.isinf(expected).any():
        with pytest.raises(ValueError, match="no shore"):
            dem.hydro.hydroflatten(lakes, **options).compute()
    else:
        assert_cells(dem.hydro.hydroflatten(lakes, **options), expected)


def test_levels_by_column_or_shore(tiling):
    dem = LEVEL.copy(data=np.tile(np.arange(15), (12, 1)))
    boxes = shapely.box(500_020, 20, 500_050, 100), shapely.box(500_090, 20, 500_130, 100)
    flat = dem.hydro.hydroflatten(frame(*boxes, level=[2.5, None]), "level")
    assert_cells(flat[5], [0, 1, 2.5, 2.5, 2.5, 5, 6, 7, 8, 8, 8, 8, 8, 13, 14])
    assert (dem.hydro.hydroflatten(frame(*boxes), -4) == -4).sum() == 56


def test_hand_refuses_a_burned_dem_unless_it_is_passed():
    river = frame(shapely.LineString([(500_000, 55), (500_150, 55)]))
    net = LEVEL.hydro.burn_streams(river, 5).hydro.route(10)
    with pytest.raises(ValueError, match=r"burned.*elevation="):
        net.hydro.hand()
    assert net.hydro.hand(LEVEL).hand.max() == 0
    assert net.hydro.hand("elevation").hand.max() == 5


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 2**32), tilings)
def test_culverts_that_cross_each_look_at_the_original_heights(seed, options):
    z = np.random.default_rng(seed).integers(-9, 90, LEVEL.shape)
    z = np.where(z % 9 == 0, np.nan, z)
    lines = [shapely.LineString(some_points(seed + i, 2)[i > 0 :]) for i in range(4)]
    expected = z.copy()
    for line in lines:
        own = line.intersects(shapely.box(X - 5, Y - 5, X + 5, Y + 5))
        expected[own] = np.minimum(expected[own], np.fmin.reduce(z[own], initial=np.inf))
    assert_cells(LEVEL.copy(data=z).hydro.burn_culverts(frame(*lines, None), **options), expected)


def test_the_parts_of_a_culvert_are_separate_unless_they_join(tiling):
    dem = LEVEL.copy(data=np.tile(np.arange(15), (12, 1)))
    parts = [[(500_000 + x, 55) for x in ends] for ends in ((15, 35), (55, 35), (85, 105))]
    burned = dem.hydro.burn_culverts(frame(shapely.MultiLineString(parts)).to_crs(4326))
    assert_cells(burned[6, :12], [0, 1, 1, 1, 1, 1, 6, 7, 8, 8, 8, 11])


HOUSE = frame(shapely.box(500_020, 20, 500_050, 50), h=[None], name=["mill"])


@pytest.mark.parametrize(
    ("features", "height", "cause"),
    [
        (HOUSE.set_crs(None, allow_override=True), 1, "have no CRS"),
        (HOUSE.set_crs(32632, allow_override=True), 1, "none of the features lies on the grid"),
        (HOUSE[:0], 1, "table of features is empty"),
        (HOUSE, -1, "height must be"),
        (HOUSE, "h", "feature 1 has nan in 'h'"),
        (HOUSE, "name", "must hold numbers"),
        (HOUSE, "storeys", "no column 'storeys'"),
        ("houses.gpkg", 1, "read_file"),
        (LEVEL[1:], 1, "another grid"),
    ],
)
def test_a_mistake_is_named_before_any_work(features, height, cause):
    with no_computing(), pytest.raises(ValueError, match=cause):
        LEVEL.chunk().hydro.burn_buildings(features, height)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [(HOUSE, "feature 1 is a Polygon"), (HOUSE[:0], "is empty"), (LEVEL, "must be a GeoDataFrame")],
)
def test_a_culvert_is_a_line(lines, cause):
    with no_computing(), pytest.raises(ValueError, match=cause):
        LEVEL.chunk().hydro.burn_culverts(lines)
