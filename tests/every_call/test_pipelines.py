"""Arrays as they arrive from xarray's and rioxarray's own readers, and from users' arithmetic."""

import os

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from helpers import assert_cells, directions, raster

import xdrain
from xdrain.cli import main


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dem():
    """In Web Mercator at 60 degrees north, where a lost CRS makes areas four times too large."""
    heights = xdrain.synthetic_dem((20, 24)).values.round()
    return raster(heights, 30, crs=3857, origin=(0, 8_399_738)).rename("dem")


def area(data):
    return data.hydro.route().hydro.upstream_area().upstream_area


@pytest.mark.parametrize(("dtype", "scale"), [("i2", 1.0), ("i2", 0.5), ("f4", 0.3048)])
def test_undecoded_variables_are_stored_as_they_mean(dem, dtype, scale):
    dem.astype(dtype).assign_attrs(scale_factor=scale).rio.to_raster("dem.tif")
    with rioxarray.open_rasterio("dem.tif") as opened:
        opened.to_dataset(name="dem").hydro.slope().hydro.to_zarr("a.zarr")
    np.testing.assert_allclose(xr.open_zarr("a.zarr").dem[0], dem * scale, rtol=1e-6)


def test_a_crs_in_any_of_its_usual_places(dem):
    bare = dem.drop_vars("spatial_ref").drop_encoding()
    for i, part in enumerate((dem[:10], dem[10:])):
        part.to_netcdf(f"{i}.nc")
    with xr.open_mfdataset(["0.nc", "1.nc"], data_vars="all") as joined:
        holders = (
            bare.assign_attrs(crs="EPSG:3857"),
            bare.to_dataset().assign_attrs(crs="EPSG:3857"),
        )
        for data in (joined, *holders):
            assert_cells(area(data), area(dem))


def test_a_variable_that_left_its_crs_behind_routes_but_gives_no_metres(dem):
    dem.to_netcdf("dem.nc")
    parted = xr.load_dataset("dem.nc").dem
    assert parted.hydro.route().flow_accumulation.max() > 1
    for call in (area, xdrain.slope):
        with pytest.raises(ValueError, match=r"without its CRS.*decode_coords"):
            call(parted)
    assert_cells(area(parted.rio.write_crs(3857)), area(dem))


def test_codes_and_other_variables_are_not_taken_for_heights(dem):
    ldd = dem.hydro.route().flow_direction.hydro.to_encoding("ldd").drop_attrs(deep=False)
    ds = ldd.to_dataset(name="ldd").hydro.as_flow_direction("ldd").hydro.flow_accumulation()
    for data in (ds, ds.assign(rain=dem)):
        with pytest.raises(ValueError, match="needs elevation"):
            data.hydro.streams(5).hydro.hand()
    assert "twi" in dem.to_dataset(name="Band1").hydro.flow_direction().hydro.twi()


def test_attrs_that_outlive_arithmetic(dem):
    ds = dem.to_dataset().assign(depth=dem.hydro.fill_depressions() - dem)
    assert_cells(ds.hydro.slope().slope, dem.hydro.slope())
    filled = dem.to_dataset().hydro.fill_depressions(name="filled")
    assert (filled.hydro.flow_direction().flow_direction != 0).all()
    counts = directions([[1, 1, 1]]).hydro.flow_accumulation()
    sums = directions([[1, 1, 1]]).hydro.flow_accumulation((counts >= 2).astype(float))
    assert_cells(sums, [[0, 1, 2]])


def test_swapped_arguments_and_a_masked_fill_are_refused(dem):
    net = dem.hydro.route(5)
    with pytest.raises(ValueError, match="needs elevations, not streams"):
        net.hydro.hand(net.streams, net.elevation)
    with pytest.raises(ValueError, match="mask, not an accumulation"):
        net.hydro.stream_order("flow_accumulation")
    assert "stream_order" in net.hydro.stream_order((net.flow_accumulation > 5).astype(int))
    with pytest.raises(ValueError, match="already filled"):
        net.elevation.hydro.mask_sea().hydro.depression_depth()


def test_a_file_that_was_opened_without_chunks_stays_unread(dem):
    dem.rio.to_raster("dem.tif")
    with rioxarray.open_rasterio("dem.tif") as opened:
        result = opened.hydro.slope(engine="tiled")
        assert not opened.variable._in_memory
        assert_cells(result[0], dem.hydro.slope())


@pytest.mark.parametrize(
    ("name", "opened"),
    [
        ("a.tif", rioxarray.open_rasterio),
        ("a.tif", lambda path: rioxarray.open_rasterio(path, chunks=True, lock=False) + 1),
        ("a.tif", lambda path: xdrain.open_dem(path).compute()),
        ("a.zarr", lambda path: xr.open_dataset(path, engine="zarr", decode_coords="all").dem),
    ],
)
def test_an_input_is_not_replaced_however_it_was_opened(dem, name, opened):
    write = xdrain.to_cog if name == "a.tif" else xdrain.to_zarr
    write(dem, name)
    with pytest.raises(ValueError, match="would overwrite the input"):
        write(opened(name).hydro.fill_depressions().hydro.slope(), name, overwrite=True)


def test_the_last_of_several_stores_is_not_taken_for_the_output(dem):
    for i in range(3):
        dem[7 * i : 7 * i + 7].to_zarr(f"{i}.zarr")
    assert main(["route", "0.zarr", "1.zarr", "2.zarr", "--overwrite"]) == 2
    for _ in range(2):
        assert main(["route", "0.zarr", "1.zarr", "2.zarr", "out.zarr", "--overwrite"]) == 0


def test_further_coordinates(dem):
    rich = dem.assign_coords(zone=dem.variable * 0, time=7).chunk(5)
    net = rich.hydro.route(tile_size=12)
    assert net.chunks == {"y": (12, 8), "x": (12, 12)}
    rain = dem.expand_dims(time=[1, 2]) * 0 + 1
    assert_cells(net.flow_direction.hydro.flow_accumulation(rain)[1], net.flow_accumulation)


def test_a_cog_takes_its_sidecars_along(dem):
    dem.hydro.to_cog("a.tif")
    open("a.tif.ovr", "w").close()
    unusual = dem.rio.write_crs("+proj=eqearth +lon_0=10")
    unusual.hydro.to_cog("a.tif", overwrite=True)
    assert not os.path.exists("a.tif.ovr")
    with rasterio.open("a.tif") as file:
        assert "eqearth" in file.crs.to_proj4()


def test_tiles_answer_for_their_own_markers_and_products(dem):
    dem[:10].rio.write_nodata(-32768).rio.to_raster("0.tif")
    dem[10:].where(dem.x > 99, -9999).rio.to_raster("1.tif")
    with pytest.raises(ValueError, match=r"1\.tif holds -9999"):
        xdrain.open_dem("*.tif").compute()
    assert xdrain.open_dem("*.tif", nodata=-9999).isnull().sum() == 30
    dem.hydro.hillshade().hydro.to_cog("shade.tif")
    with pytest.raises(ValueError, match="hold different things"):
        xdrain.open_dem("*.tif")


def test_coordinates_in_kilometres(dem):
    metres = raster(dem.values, 30, crs=3035, origin=(4_000_000, 3_000_000))
    km = metres.assign_coords({d: (metres[d] / 1000).assign_attrs(units="km") for d in "xy"})
    np.testing.assert_allclose(km.hydro.slope(), metres.hydro.slope(), rtol=1e-5)
    bounds = [data.hydro.route(5).hydro.stream_network().total_bounds for data in (km, metres)]
    np.testing.assert_allclose(*bounds)


def test_mfd_directions_through_a_geotiff(dem):
    shares = dem.hydro.flow_direction("mfd")
    shares.rio.to_raster("a.tif")
    with rioxarray.open_rasterio("a.tif") as opened:
        assert_cells(opened.hydro.flow_accumulation(), shares.hydro.flow_accumulation())
