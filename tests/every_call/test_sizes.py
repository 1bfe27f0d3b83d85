"""Sizes on the ground, the unit of heights, and thresholds that are areas."""

import numpy as np
import pyproj
import pytest
from helpers import assert_cells, no_computing, raster

import xdrain

GEOD = pyproj.Geod(ellps="WGS84")
SINUSOIDAL = "+proj=sinu +datum=WGS84"


def grid_at(crs, lon, lat, size=100):
    """Return 5 x 5 cells at a place, with the longitude and latitude of each."""
    to_map = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    dem = raster(np.zeros((5, 5)), size, crs=crs, origin=to_map.transform(lon, lat))
    return dem, to_map.transform(*np.meshgrid(dem.x, dem.y), direction="INVERSE")


def true_area(dem):
    """Of the first cell, from its corners."""
    west, _, _, north = dem.rio.bounds()
    size = dem.rio.resolution()[0]
    x, y = west + size * np.array([0, 1, 1, 0]), north - size * np.array([1, 1, 0, 0])
    corners = pyproj.Transformer.from_crs(dem.rio.crs, 4326, always_xy=True).transform(x, y)
    return GEOD.polygon_area_perimeter(*corners)[0]


def cell_area(dem):
    return float((dem + np.arange(5, 0, -1)).hydro.flow_direction().hydro.upstream_area()[0, 0])


@pytest.mark.parametrize(
    "crs",
    [4087, 6933, 3395, "+proj=gall +datum=WGS84", "+proj=eqc +lat_ts=30 +lon_0=185 +datum=WGS84"],
)
@pytest.mark.parametrize("azimuth", [0, 90])
def test_a_true_slope_of_10_degrees_on_a_cylindrical_grid(crs, azimuth):
    dem, (lon, lat) = grid_at(crs, 20, 60)
    origin = np.full_like(lon, lon[2, 2]), np.full_like(lat, lat[2, 2])
    bearing, _, distance = GEOD.inv(*origin, lon, lat)
    along = distance * np.cos(np.radians(bearing - azimuth))
    tilted = dem.copy(data=along * np.tan(np.radians(10))).assign_attrs(units="m")
    assert float(tilted.hydro.slope()[2, 2]) == pytest.approx(10, abs=0.005)
    assert cell_area(dem) == pytest.approx(true_area(dem), rel=1e-5)


def test_a_cylindrical_grid_may_reach_the_poles():
    half = np.pi * 6_378_137
    pole = pyproj.Proj(4087)(0, 90)[1]  # From version 9.8, PROJ measures it on the ellipsoid.
    globe = raster(np.zeros((18, 36)), half / 18, pole / 9, crs=4087, origin=(-half, pole))
    ones = globe.copy(data=np.ones(globe.shape, int))
    assert ones.hydro.polygons()["area"][0] == pytest.approx(5.10066e14, rel=1e-4)


def test_a_bent_equal_area_grid_gives_areas_and_no_metres():
    dem, _ = grid_at(SINUSOIDAL, 100, 60)
    net = (dem + np.arange(5)).hydro.route("3 ha")
    for call in (xdrain.slope, xdrain.flow_length, xdrain.twi, xdrain.stream_network):
        with pytest.raises(ValueError, match=r"scale of .* is off by up to \d+%.*Reproject"):
            call(net)
    assert cell_area(dem) == pytest.approx(true_area(dem), rel=1e-5)
    assert net.hydro.basins().hydro.polygons()["area"].sum() == 25 * 100**2


@pytest.mark.parametrize(
    ("crs", "lon", "lat", "refused"),
    [
        (SINUSOIDAL, 3, 20, False),
        (3035, -20, 65, False),
        (3031, 0, -89.9999, False),
        (27572, 2, 47, False),
        (32633, 38, 0, False),
        (32633, 41, 0, True),
        (3413, -45, 30, True),
    ],
)
def test_a_scale_may_be_off_by_a_tenth(crs, lon, lat, refused):
    dem, _ = grid_at(crs, lon, lat)
    for call in (xdrain.slope, cell_area):
        if refused:
            with pytest.raises(ValueError, match="Reproject"):
                call(dem)
        else:
            call(dem)


@pytest.mark.parametrize("store", ["memory", "a.zarr", "a.nc"])
def test_the_unit_of_heights_is_the_crss_vertical_one(store, tmp_path):
    feet = raster(np.arange(5) * np.ones((3, 1)) / 0.3048006096, 10, crs="EPSG:26915+6360")
    if store != "memory":
        (feet.rename("z").to_netcdf if store == "a.nc" else feet.hydro.to_zarr)(tmp_path / store)
        feet = xdrain.open_dem(tmp_path / store)
    assert float(feet.hydro.slope()[1, 2]) == pytest.approx(5.71, abs=0.005)
    assert feet.hydro.tpi().attrs["units"] == "US survey foot"
    assert float(feet.assign_attrs(units="m").hydro.slope()[1, 2]) == pytest.approx(
        18.16, abs=0.005
    )


def test_metres_of_height_over_feet_on_the_map():
    dem = raster(np.arange(5) * np.ones((3, 1)), 10 / 0.3048006096, crs="EPSG:2264+5703")
    assert float(dem.hydro.slope()[1, 2]) == pytest.approx(5.71, abs=0.005)


RAMP = np.arange(12.0, 0, -1)[None].repeat(3, axis=0)


@pytest.mark.parametrize(
    "text",
    [
        "700 m2",
        "0.07 ha",
        "0.0007km2",
        " 7e-4 KM²",
        "700 m^2",
        "601 sq. m",
        ".17 acres",
        "0.07 hectares",
    ],
)
def test_a_threshold_as_an_area(text, tiling):
    net = raster(RAMP, 10).hydro.route(text)
    expected = net.flow_accumulation >= 7
    assert_cells(net.streams, expected)
    for accumulation in (net.flow_accumulation, net.flow_direction.hydro.upstream_area()):
        assert_cells(accumulation.hydro.streams(text), expected)


def test_an_area_on_cells_that_differ(tiling):
    net = raster(RAMP, 1, 20, crs=4326, origin=(0, 80)).hydro.route("600000 km2")
    expected = net.flow_direction.hydro.upstream_area() >= 6e11
    assert expected.sum("x").values.tolist() == [5, 9, 10]
    assert_cells(net.streams, expected)
    for dataset in (net, net.hydro.upstream_area()):
        assert_cells(dataset.hydro.streams("600000 km2").streams, expected)
    with pytest.raises(ValueError, match=r"unequal area.*upstream_area"):
        net.flow_accumulation.hydro.streams("1 km2")


def test_counts_that_were_cropped_or_masked_give_no_wrong_area(tiling):
    net = raster(RAMP, 1, 20, crs=4326, origin=(0, 80)).hydro.route()
    with pytest.raises(ValueError, match="before cropping"):
        net.isel(x=slice(3, None)).hydro.streams("1 km2").compute()
    net["flow_accumulation"] = net.flow_accumulation.where(net.x > 5)
    assert_cells(net.hydro.streams("1 km2").streams, net.flow_accumulation.notnull())


def test_an_equal_area_cylinders_counts_give_areas():
    dem, _ = grid_at(6933, 20, 60)
    counts = (dem + np.arange(5)).hydro.route().flow_accumulation
    assert_cells(counts.hydro.streams("3 ha"), counts >= 3)


@pytest.mark.parametrize(
    "text", ["1000", "1 km", "1,5 km2", "1,000 m2", "0 ha", "-1 ha", "km2", ""]
)
def test_a_text_that_is_no_area(text):
    with no_computing(), pytest.raises(ValueError, match=r"an area above 0.*km2"):
        xdrain.synthetic_dem(9).hydro.route(text)


def test_an_area_is_not_set_against_other_things():
    codes = raster(RAMP, 10).hydro.flow_direction()
    for array, cause in (
        (codes.hydro.flow_accumulation(RAMP), "weights"),
        (raster(RAMP), "does not say"),
    ):
        with pytest.raises(ValueError, match=cause):
            array.hydro.streams("1 ha")
