"""Sinks as rasters, points and polygons, and along a chain of calls."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from helpers import assert_cells, raster

import xdrain

BOTTOM = (500_045, 3_999_965)


@pytest.fixture
def dem():
    """A plain with a pothole that is 15 m deep, at row 3 and column 4."""
    rows, cols = np.mgrid[:7, :9]
    z = np.minimum(5 + 6 * np.maximum(abs(rows - 3), abs(cols - 4)), 20.0)
    return raster(z, 10, crs=32633).rename("dem")


def features(*shapes):
    return gpd.GeoDataFrame(geometry=list(shapes), crs=32633).to_crs(4326)


@pytest.mark.parametrize(
    "sinks",
    [
        BOTTOM,
        [BOTTOM, (0, 0)],
        np.array([BOTTOM]),
        features(shapely.Point(BOTTOM), shapely.Point(400_000, 3_000_000)),
        features(shapely.Point(BOTTOM).buffer(7)),
        features(shapely.Point(500_042, 3_999_962).buffer(1)),
        features(shapely.MultiPoint([BOTTOM])).geometry,
    ],
)
def test_points_and_polygons(dem, sinks, tiling):
    for data in (dem, dem[::-1]):
        net = data.hydro.route(sinks=sinks).compute()
        assert_cells(net.sinks, data == 5)
        assert_cells(net.flow_direction == 0, data == 5)
        assert_cells(net.elevation, data)
    assert_cells(dem.hydro.depression_depth(sinks=sinks), np.zeros(dem.shape))


def test_a_polygon_covers_the_centres_that_it_holds(dem):
    lake = features(shapely.box(500_032, 3_999_952, 500_058, 3_999_978))
    assert_cells(dem.hydro.flow_direction(sinks=lake) == 0, dem <= 11)


def test_a_raster_of_two_columns_is_no_list_of_points():
    assert_cells(raster([[1, 2], [3, 4]]).hydro.flow_direction(sinks=[[0, 0], [0, 1]])[1, 1], 0)


@pytest.mark.parametrize("sinks", [[BOTTOM[::-1]], features(shapely.Point(400_000, 3_000_000))])
def test_sinks_that_are_all_off_the_grid_are_refused(dem, sinks):
    with pytest.raises(ValueError, match=r"off the grid|none of the features lies on the grid"):
        dem.hydro.route(sinks=sinks)


@pytest.mark.parametrize("sinks", [[], features()])
def test_a_region_may_have_no_sinks(dem, sinks, tiling):
    assert_cells(dem.hydro.route(sinks=sinks).elevation, dem.hydro.route().elevation)


def through_zarr(array, folder):
    array.hydro.to_zarr(folder / "a.zarr")
    return xr.open_zarr(folder / "a.zarr").dem


def through_open_dem(array, folder):
    array.hydro.route().hydro.to_zarr(folder / "a.zarr")
    return xdrain.open_dem(folder / "a.zarr")


def through_netcdf(array, folder):
    array.to_netcdf(folder / "a.nc")
    return xr.load_dataset(folder / "a.nc")


@pytest.mark.parametrize(
    "between",
    [
        lambda array, folder: array,
        lambda array, folder: (array + 0)[::-1, 1:],
        lambda array, folder: array.hydro.burn_streams(array > 99, 1).hydro.mask_sea(-9),
        lambda array, folder: array.hydro.fill_depressions(1e-3).hydro.fill_depressions(),
        lambda array, folder: array.drop_attrs(deep=False).hydro.mask_sea(-9),
        lambda array, folder: array.to_dataset().hydro.slope(),
        through_zarr,
        through_netcdf,
        through_open_dem,
    ],
)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_conditioned_array_keeps_its_sinks(dem, between, lazy, tmp_path):
    breached = (dem.chunk(4) if lazy else dem).hydro.breach_depressions(sinks=dem == 5)
    net = between(breached, tmp_path).hydro.route().compute()
    assert net.elevation.min() == 5
    assert_cells(net.flow_direction == 0, net.elevation == 5)
    assert_cells(net.sinks, net.elevation == 5)
    assert "kept_sinks" not in net.variables
    assert "kept_sinks" not in breached.hydro.flow_direction().coords


def test_an_elevation_that_was_parted_from_its_sinks_asks_for_them(dem, tmp_path):
    net = dem.hydro.route(sinks=BOTTOM)
    dem.hydro.fill_depressions(sinks=BOTTOM).hydro.to_cog(tmp_path / "a.tif")
    for parted in (net.elevation, net.drop_vars("sinks"), xdrain.open_dem(tmp_path / "a.tif")):
        for call in (xdrain.route, xdrain.fill_depressions, xdrain.flow_direction):
            with pytest.raises(ValueError, match=r"parted from them.*sinks=False"):
                call(parted)
        assert parted.hydro.route(sinks=BOTTOM).elevation.min() == 5


def test_sinks_can_be_given_up(dem):
    for kept in (dem.hydro.route(sinks=BOTTOM), dem.hydro.fill_depressions(sinks=BOTTOM)):
        net = kept.hydro.route(sinks=False)
        assert net.elevation.min() == 20
        assert (net.hydro.flow_direction().flow_direction != 0).all()
