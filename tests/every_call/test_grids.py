"""Axes, cell sizes, nodata, Datasets, and what survives a round trip through a file."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from helpers import assert_cells, assert_same, no_computing, raster

import xdrain
from xdrain._geo.grid import Grid


@pytest.fixture
def dem():
    dem = xdrain.synthetic_dem((40, 50)).compute()
    dem[10:13, 10:14] = dem[:4, :6] = np.nan
    return dem


def south_plane(rows=7):
    return raster(np.repeat(np.arange(rows, 0, -1.0)[:, None], 5, axis=1))


def test_importing_and_building_do_not_import_numba():
    code = "import sys, xdrain as x; x.route(x.synthetic_dem(9000)); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_methods_share_the_functions_docstrings(dem):
    assert dem.hydro.route.__doc__ == xdrain.route.__doc__


@pytest.mark.parametrize("names", [("Y", "X"), ("northing", "easting"), ("j", "i")])
def test_axes_by_name_or_cf_attribute(dem, names):
    renamed = dem.rename(y=names[0], x=names[1]).transpose(*names[::-1])
    assert_cells(renamed.hydro.flow_direction().T, dem.hydro.flow_direction())


@pytest.mark.parametrize("names", [("lat", "lon"), ("Latitude", "LONGITUDE")])
def test_latitude_and_longitude_without_a_crs_are_wgs84(names):
    dem = raster([[9, 9, 9], [9, 5, 4], [9, 3.5, 9]], 0.01, origin=(5, 60))
    assert dem.rename(y=names[0], x=names[1]).hydro.flow_direction()[1, 1] == 1
    with pytest.raises(ValueError, match=r"look like degrees.*write_crs"):
        dem.hydro.flow_direction()
    assert dem.hydro.fill_depressions().shape == (3, 3)


def test_without_coordinates_row_0_is_north():
    assert (xr.DataArray(south_plane().values).hydro.flow_direction()[:-1] == 4).all()


def test_ascending_y_writes_with_a_short_last_chunk(tmp_path):
    for i, dem in enumerate([south_plane(), south_plane()[::-1]]):
        codes = dem.chunk(y=3).hydro.flow_direction(tile_size=3)
        assert codes.chunks[0] == (3, 3, 1)
        codes.to_zarr(tmp_path / f"{i}.zarr")
        stored = xr.open_zarr(tmp_path / f"{i}.zarr").flow_direction
        assert (stored.sortby("y")[1:] == 4).all()


def test_float32_jitter_does_not_break_ties():
    z = np.random.default_rng(0).integers(0, 4, (60, 70))
    exact = raster(z, 0.3, origin=(12345.6, 54321.7))
    rough = exact.assign_coords(x=exact.x.astype("f4"), y=exact.y.astype("f4"))
    assert_cells(rough.hydro.flow_direction(), raster(z).hydro.flow_direction())
    assert_cells(exact.hydro.flow_direction(), raster(z).hydro.flow_direction())


@pytest.mark.parametrize(("latitude", "area"), [(60, 479.7), (0, 949.8)])
def test_geographic_cells_have_their_ground_size(latitude, area):
    dem = raster(np.zeros((3, 3)), 1 / 3600, crs=4326, origin=(0, latitude))
    assert Grid.of(dem).cell_sizes.area == pytest.approx(area, abs=0.05)


@pytest.mark.parametrize(("crs", "northing"), [(3857, 8_399_738), (3395, 8_362_699)])
def test_mercator_cells_have_their_ground_size(crs, northing):
    sizes = Grid.of(raster(np.zeros((3, 3)), 100, crs=crs, origin=(0, northing))).cell_sizes
    assert [sizes.dx[0], sizes.dy[0]] == pytest.approx([50.1, 50.1], abs=0.07)


def test_feet_become_metres():
    assert Grid.of(raster(np.zeros((2, 2)), 30, crs=3089)).cell_sizes.dx[0] == pytest.approx(
        9.144018
    )


def test_longitudes_may_cross_the_antimeridian():
    dem = xr.DataArray([[4, 3, 2, 1]], {"lat": [0], "lon": [178.5, 179.5, -179.5, -178.5]})
    assert_cells(dem.hydro.flow_direction(), [[1, 1, 1, 1]])


def test_uneven_and_rotated_grids_fill_but_give_no_directions(dem):
    uneven = dem.isel(x=[0, 1, 2, 4, 5])
    rotated = dem.drop_vars(["x", "y"]).rio.write_transform(Affine(10, 2, 0, 2, -10, 0))
    for grid, cause in ((uneven, "unevenly"), (rotated, "rotated")):
        assert grid.hydro.fill_depressions().shape == grid.shape
        with pytest.raises(ValueError, match=cause):
            grid.hydro.flow_direction()


def test_directions_may_be_cropped_and_flipped_but_not_resampled(dem):
    codes = dem.hydro.route().flow_direction
    assert_cells(codes[::-1].hydro.flow_accumulation()[::-1], codes.hydro.flow_accumulation())
    assert codes[5:20, 30:31].hydro.flow_accumulation().min() == 1
    for changed in (codes[::2, ::2], codes[:, ::2], codes.rio.reproject(32632, resolution=10)):
        with pytest.raises(ValueError, match="resampled or reprojected"):
            changed.hydro.flow_accumulation()
    with pytest.raises(ValueError, match=r"not tagged.*flow_direction\(\)"):
        codes.drop_attrs().hydro.flow_accumulation()


@pytest.mark.parametrize("masked", [False, True])
def test_a_band_axis_from_open_rasterio(dem, tmp_path, masked):
    dem.fillna(-32768).astype("i2").rio.write_nodata(-32768).rio.to_raster(tmp_path / "dem.tif")
    with rioxarray.open_rasterio(tmp_path / "dem.tif", masked=masked) as opened:
        net = opened.hydro.route(5)
        assert net.streams.dims == ("band", "y", "x")
        assert_same(net.squeeze(), opened.squeeze().hydro.route(5))
        assert (net.flow_direction == 255).sum() == 24


@pytest.mark.parametrize("decoded", [False, True])
def test_packed_input(tmp_path, decoded):
    z = np.arange(25_000, -25_001, -1)[None]
    z[0, -1] = -32768
    packed = raster(z, dtype="i2", scale_factor=0.1, add_offset=5, _FillValue=np.int16(-32768))
    packed.to_dataset(name="z").to_netcdf(tmp_path / "in.nc")
    with xr.open_dataset(tmp_path / "in.nc", mask_and_scale=decoded) as opened:
        opened.hydro.route().to_zarr(tmp_path / "out.zarr")
    net = xr.open_zarr(tmp_path / "out.zarr")
    assert float(net.elevation[0, 0]) == pytest.approx(2505)
    assert net.elevation[0, -1].isnull()
    assert net.flow_accumulation[0, -2] == 50_000


def via_zarr(array, folder, zarr_format):
    array.chunk().to_zarr(folder / "a.zarr", zarr_format=zarr_format)
    return xr.open_zarr(folder / "a.zarr")[array.name]


def via_regions(array, folder, zarr_format):
    array.chunk(y=20).to_zarr(folder / "a.zarr", compute=False, zarr_format=zarr_format)
    for rows in (slice(0, 20), slice(20, 40)):
        unwritten = xr.open_zarr(folder / "a.zarr")[array.name][rows]
        # In format 2, xarray gives a fill value only to an array whose nodata is NaN.
        declared = array.rio.nodata is not None and (zarr_format == 3 or np.isnan(array.rio.nodata))
        assert unwritten.isnull().all() or not declared
        array[rows].drop_vars(["spatial_ref", "x"]).to_zarr(folder / "a.zarr", region={"y": rows})
    return xr.open_zarr(folder / "a.zarr")[array.name]


def via_netcdf(array, folder):
    array.to_netcdf(folder / "a.nc")
    return xr.load_dataset(folder / "a.nc")[array.name]


def via_geotiff(array, folder):
    array.rio.to_raster(folder / "a.tif")
    with rioxarray.open_rasterio(folder / "a.tif", masked=True) as opened:
        return opened.squeeze(drop=True).load()


def via_hydro(array, folder, zarr_format):
    array.hydro.to_zarr(folder / "a.zarr", zarr_format=zarr_format)
    return xdrain.open_dem(folder / "a.zarr")


TRIPS = [(trip, [n]) for trip in (via_zarr, via_regions, via_hydro) for n in (2, 3)]


@pytest.mark.parametrize(("trip", "args"), [*TRIPS, (via_netcdf, []), (via_geotiff, [])])
@pytest.mark.parametrize("form", ["nan", "int", "masked"])
def test_results_survive_a_round_trip(dem, tmp_path, trip, args, form):
    if form == "int":
        dem = dem.fillna(-32768).astype("i2").rio.write_nodata(-32768)
    elif form == "masked":
        dem = dem.rio.write_nodata(-9999, encoded=True)
    net, back = dem.hydro.route(5, voids="drain"), {}
    for name, array in net.items():
        (tmp_path / name).mkdir()
        back[name] = trip(array, tmp_path / name, *args)
        assert back[name].rio.crs == dem.rio.crs
        counted = name in ("flow_accumulation", "streams")
        assert_cells(back[name], array if counted else array.where(net.flow_direction != 255))
    assert_cells(back["elevation"].hydro.flow_direction(voids="drain"), net.flow_direction)
    assert_cells(back["flow_direction"].hydro.flow_accumulation(), net.flow_accumulation)
    assert_cells(back["flow_accumulation"].hydro.streams(5), net.streams)


def test_rioxarray_knows_the_nodata_of_results(dem):
    for dtype in ("i2", "f4"):
        net = dem.fillna(-9999).astype(dtype).rio.write_nodata(-9999).hydro.route()
        for name, nodata in (("elevation", -9999), ("flow_direction", 255)):
            assert net[name].rio.nodata == nodata
            assert net[name].rio.reproject(4326)[0, 0] == nodata
    assert np.isnan(dem.rio.write_nodata(-9999, encoded=True).hydro.route().elevation.rio.nodata)


def test_several_markers_stay_declared():
    dem = raster([[5, -1, 7, -2]], nodata=-1, missing_value=-2)
    assert_cells(dem.hydro.fill_depressions().hydro.flow_direction(), [[1, 255, 1, 255]])


def test_results_carry_none_of_the_inputs_attrs_or_encoding(dem, tmp_path):
    dem.attrs["STATISTICS_MAXIMUM"] = 5
    dem.chunk(7).to_zarr(tmp_path / "in.zarr", zarr_format=2)
    filled = xr.open_zarr(tmp_path / "in.zarr").hydro.fill_depressions(tile_size=16)
    assert "STATISTICS_MAXIMUM" not in filled.elevation.attrs
    filled.to_zarr(tmp_path / "out.zarr", zarr_format=3)
    assert_cells(xr.open_zarr(tmp_path / "out.zarr").elevation, dem.hydro.fill_depressions())


def test_a_crs_that_was_reopened_as_a_variable_is_kept(dem):
    net = dem.rename("Band1").to_dataset().reset_coords().hydro.route()
    assert net.flow_direction.rio.crs == dem.rio.crs
    assert list(net) == ["elevation", "flow_direction", "flow_accumulation", "ground"]


def test_a_dataset_gains_results_and_loses_stale_ones(dem):
    ds = xr.Dataset({"dem": dem.drop_attrs(), "rain": dem.drop_attrs()}).chunk(11)
    with no_computing(), xdrain.set_options(tile_size=20):
        ds = ds.hydro.depression_depth().hydro.flow_direction().hydro.flow_accumulation()
        ds = ds.hydro.streams(5, name="rivers")
        assert list(ds)[2:] == ["depression_depth", "flow_direction", "flow_accumulation", "rivers"]
        assert ds.chunks == {"y": (20, 20), "x": (20, 20, 10)}
        assert set(ds.hydro.flow_direction()) == {
            "dem",
            "rain",
            "depression_depth",
            "flow_direction",
        }
        assert set(ds.hydro.fill_depressions()) == {"dem", "rain"}
        assert set(ds.hydro.fill_depressions(name="filled")) == {*ds, "filled"}


def test_a_dataset_keeps_its_sinks_for_later_calls(dem):
    sinks = xr.zeros_like(dem, bool)
    sinks[20, 20] = True
    ds = dem.to_dataset().hydro.fill_depressions(sinks=sinks).hydro.flow_direction()
    assert ds.flow_direction[20, 20] == 0
    assert "flow_direction" in ds.hydro.flow_accumulation()
    assert_cells(ds.sinks, sinks)


def test_the_input_is_not_changed(dem):
    ds = dem.chunk(11).to_dataset().assign(rain=dem.chunk(11).drop_attrs())
    ds.elevation.encoding["chunks"] = (11, 11)
    before = ds.copy(deep=True)
    ds.hydro.route(5, tile_size=20).compute()
    assert_same(ds, before)
    assert ds.chunks == before.chunks
    assert repr(ds.elevation.encoding) == repr(before.elevation.encoding)


@pytest.mark.parametrize(
    ("chunks", "tiles"),
    [
        ({"y": 600, "x": 2000}, (600, 2000)),
        ({"y": 1, "x": -1}, (2048, 2048)),
        ({"y": 100, "x": 128}, (2100, 2048)),
        ({"y": -1, "x": -1}, (2048, 2048)),
        ({"y": (3, *[1000] * 4, 997), "x": 1000}, (1000, 1000)),
    ],
)
def test_chunks_are_kept_or_regrouped(chunks, tiles):
    dem = raster(da.zeros((5000, 5000), chunks=(chunks["y"], chunks["x"])))
    rows, cols = dem.hydro.fill_depressions().chunks
    assert (*set(rows[:-1]), *set(cols[:-1])) == tiles


def test_engines(dem, monkeypatch):
    assert dem.hydro.fill_depressions().chunks is None
    assert dem.chunk().hydro.fill_depressions(engine="in_memory").chunks is None
    assert dem.hydro.fill_depressions(engine="tiled").chunks is not None
    monkeypatch.setattr("xdrain._xarray.plan.WORKING_BYTES", 2**40)
    assert dem.hydro.fill_depressions().chunks is not None


def test_set_options_restores_the_defaults(dem):
    with xdrain.set_options(engine="tiled", tile_size=25):
        assert dem.hydro.fill_depressions(tile_size=30).chunks == ((30, 10), (30, 20))
    assert dem.hydro.fill_depressions().chunks is None


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda dem: dem[:0].hydro.route(), "empty"),
        (lambda dem: dem[0].hydro.route(), "two spatial dimensions"),
        (lambda dem: dem.astype(str).hydro.route(), "not text"),
        (lambda dem: dem.astype(complex).hydro.route(), "real numbers"),
        (lambda dem: (dem > 0).hydro.route(), "boolean mask"),
        (lambda dem: dem.isel(x=[0, 2, 1]).hydro.route(), "out of order"),
        (lambda dem: xr.Dataset({"dem": dem, "dsm": dem}).hydro.route(), "ambiguous.*variable="),
        (lambda dem: dem.to_dataset().hydro.route(variable="z"), "no variable 'z'"),
        (lambda dem: dem.to_dataset().hydro.flow_accumulation(), "no flow_direction"),
        (lambda dem: dem.hydro.route(cache="ram"), "cache must be one of"),
        (lambda dem: dem.hydro.route(engine="gpu"), "engine must be one of"),
        (lambda dem: dem.hydro.route(tile_size=0), "tile_size must be"),
        (lambda dem: dem.hydro.route(tile_size=2.5), "tile_size must be"),
        (lambda dem: dem.hydro.route(scratch_dir=__file__), "is a file"),
        (lambda dem: dem.hydro.route(tilesize=5), "no option 'tilesize'"),
        (lambda dem: xdrain.set_options(chache="disk"), "no option 'chache'"),
        (lambda dem: dem.hydro.route(threshold=float("nan")), "threshold must be"),
        (lambda dem: dem.hydro.route(voids="fill"), "voids must be"),
        (lambda dem: dem.hydro.route(sinks=dem[1:] > 0), "sinks is on another grid"),
        (lambda dem: dem.hydro.flow_direction("d4"), "method must be"),
        (lambda dem: dem.hydro.flow_direction().hydro.route(), "needs elevations"),
        (lambda dem: dem.hydro.flow_direction().hydro.streams(5), "needs an accumulation"),
        (lambda dem: dem.hydro.fill_depressions().hydro.depression_depth(), "already filled"),
        (lambda dem: xdrain.synthetic_dem(9000).hydro.route(tile_size=2), "limit of 100,000"),
        (lambda dem: xdrain.synthetic_dem((0, 5)), "shape must be"),
    ],
)
def test_a_mistake_is_named_before_any_work(dem, call, cause):
    with no_computing(), pytest.raises(ValueError, match=cause):
        call(dem.chunk())
