"""COGs as other software meets them: under GDAL's settings, and their bands, types and names."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from helpers import assert_cells, contents, raster
from rasterio.env import get_gdal_config

import xdrain

#: Each setting in the manual of the GTiff driver, at values that are not its default. The COG
#: driver's manual adds none.
DOCUMENTED = {
    "BIGTIFF_OVERVIEW": "YES",
    "CHECK_DISK_FREE_SPACE": "NO",
    "COMPRESS_OVERVIEW": "LZW JPEG NONE ZSTD",
    "ESRI_XML_PAM": "TRUE",
    "GDAL_ENABLE_TIFF_SPLIT": "FALSE",
    "GDAL_GEOREF_SOURCES": "NONE",
    "GDAL_NUM_THREADS": "ALL_CPUS",
    "GDAL_TIFF_INTERNAL_MASK": "FALSE",
    "GDAL_TIFF_INTERNAL_MASK_TO_8BIT": "FALSE",
    "GDAL_TIFF_OVR_BLOCKSIZE": "128 1024",
    "GTIFF_DIRECT_IO": "YES",
    "GTIFF_IGNORE_READ_ERRORS": "TRUE",
    "GTIFF_LINEAR_UNITS": "BROKEN",
    "GTIFF_POINT_GEO_IGNORE": "TRUE",
    "GTIFF_READ_ANGULAR_PARAMS_IN_DEGREE": "YES",
    "GTIFF_REPORT_COMPD_CS": "TRUE FALSE",
    "GTIFF_SRS_SOURCE": "EPSG GEOKEYS",
    "GTIFF_VIRTUAL_MEM_IO": "YES",
    "GTIFF_WRITE_ANGULAR_PARAMS_IN_DEGREE": "YES",
    "GTIFF_WRITE_TOWGS84": "YES NO",
    "INTERLEAVE_OVERVIEW": "BAND PIXEL",
    "JPEG_QUALITY_OVERVIEW": "10",
    "MAX_Z_ERROR_OVERVIEW": "1",
    "PHOTOMETRIC_OVERVIEW": "YCBCR RGB MINISWHITE",
    "PREDICTOR_OVERVIEW": "2 3",
    "SPARSE_OK_OVERVIEW": "ON OFF",
    "TAB_APPROX_GEOTRANSFORM": "YES",
    "TIFF_READ_STREAMING": "YES",
    "TIFF_USE_OVR": "TRUE",
    "USE_RRD": "TRUE",
    "WEBP_LEVEL_OVERVIEW": "10",
    "WEBP_LOSSLESS_OVERVIEW": "YES",
    "ZLEVEL_OVERVIEW": "1",
    "ZSTD_LEVEL_OVERVIEW": "1",
}
#: Further ones that GDAL reads as it writes a TIFF.
OTHERS = {
    "COG_DELETE_TEMP_FILES": "NO",
    "COG_TMP_COMPRESSION": "LZW",
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": "NO",
    "GDAL_TIFF_DEFLATE_SUBCODEC": "ZLIB",
    "GDAL_TIFF_ENDIANNESS": "BIG INVERTED",
    "GTIFF_ALPHA": "PREMULTIPLIED",
    "GTIFF_DONT_WRITE_BLOCKS": "YES",
    "GTIFF_ESRI_CITATION": "NO",
    "GTIFF_IMPORT_FROM_EPSG": "NO",
    "GTIFF_USE_DEFER_STRILE_LOADING": "NO",
    "GTIFF_WRITE_IMAGE_STRUCTURE_METADATA": "NO",
    "VRT_VIRTUAL_OVERVIEWS": "YES",
}
SETTINGS = [(k, value) for k, values in (DOCUMENTED | OTHERS).items() for value in values.split()]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Return a writer of files with an overview each, and what it writes without settings."""
    cells = np.arange(1200, dtype="f4").reshape(2, 600)
    pole = "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39.25 +lon_0=18 +R=6371229"
    shifted = "+proj=tmerc +lon_0=9 +ellps=bessel +towgs84=598,73,418 +units=us-ft"
    arrays = {
        "grads": raster(cells, crs=27572),
        "sidecar": raster(cells.astype("i2"), 0.01, crs=pole, origin=(0, 0)),
        "bands": raster(np.stack([cells] * 3), crs=shifted),
        "colours": raster(cells, crs="EPSG:26915+5703").hydro.color_relief(),
    }

    def write(folder):
        for name, array in arrays.items():
            array.hydro.to_cog(f"{folder}/{name}.tif")
        return contents(folder)

    return write, write(tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize(("key", "value"), SETTINGS)
def test_gdals_settings_change_no_byte(written, key, value, monkeypatch):
    write, expected = written
    monkeypatch.setenv(key, value)
    with ThreadPoolExecutor(1) as thread:  # GDAL keeps some settings for the life of a thread.
        assert thread.submit(write, "out").result() == expected


def test_no_setting_outlives_the_call(monkeypatch):
    monkeypatch.setenv("COMPRESS_OVERVIEW", "LZW")
    raster([[1.0, 2]]).hydro.to_cog("a.tif")
    monkeypatch.delenv("COMPRESS_OVERVIEW")
    assert get_gdal_config("COMPRESS_OVERVIEW") is get_gdal_config("PREDICTOR_OVERVIEW") is None


def test_the_settings_of_a_rasterio_env_change_no_byte_and_are_kept(written):
    write, expected = written
    with rasterio.Env(**dict(SETTINGS)):
        assert write("out") == expected
        assert get_gdal_config("COMPRESS_OVERVIEW") == "ZSTD"


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (pd.date_range("2020-01-01", periods=2), ("2020-01-01", "2020-01-02")),
        (
            pd.date_range("2020-01-01", periods=2, freq="6h"),
            ("2020-01-01 00:00:00", "2020-01-01 06:00:00"),
        ),
        (
            xr.date_range("2020-02-29", periods=2, calendar="360_day", use_cftime=True),
            ("2020-02-29 00:00:00", "2020-02-30 00:00:00"),
        ),
        (["before", "after"], ("before", "after")),
        ([2, 1], ("time=2", "time=1")),
        (np.float32([0.1, 2]), ("time=0.1", "time=2.0")),
        (None, ("time=0", "time=1")),
    ],
)
def test_bands_are_named_by_their_coordinate(labels, names):
    cells = np.arange(12.0).reshape(2, 2, 3)
    bands = raster(cells) if labels is None else raster(cells).assign_coords(time=labels)
    bands.transpose("y", "time", "x").hydro.to_cog("a.tif")
    with rasterio.open("a.tif") as file:
        assert file.descriptions == names
    for name, band in zip(names, cells, strict=True):
        assert_cells(xdrain.open_dem("a.tif", name), band)


@pytest.fixture
def net():
    dem = xdrain.synthetic_dem((20, 600)).compute()
    dem[:5, :5] = np.nan
    net = dem.hydro.route(9).hydro.basins().hydro.stream_order().hydro.hillshade()
    return net.hydro.to_encoding("ldd").hydro.to_encoding("taudem").drop_vars("ground")


@pytest.mark.parametrize("form", ["zarr 2", "zarr 3", "netcdf"])
def test_integers_that_xarray_reopened_give_the_same_files(net, form):
    if form == "netcdf":
        net.to_netcdf("a.nc")
        stored = xr.load_dataset("a.nc")
    else:
        net.chunk(x=250).hydro.to_zarr("a.zarr", zarr_format=int(form[-1]))
        stored = xr.open_zarr("a.zarr")
    assert stored.flow_direction.dtype == np.float32
    net.hydro.to_cog("direct/")
    stored.hydro.to_cog("reopened/")
    assert contents("reopened") == contents("direct")


def test_integers_that_open_dem_reopened_keep_their_type_and_values(net):
    for name, path in zip(net, net.hydro.to_cog("first/"), strict=True):
        opened = xdrain.open_dem(path, tile_size=250)
        opened.hydro.to_cog("again.tif", overwrite=True)
        with rasterio.open("again.tif") as file:
            assert file.dtypes == (net[name].dtype.name,)
        assert_cells(xdrain.open_dem("again.tif"), opened)


def test_reopened_integers_that_were_changed_are_never_cut(net):
    net.hydro.to_zarr("a.zarr")
    codes = xr.open_zarr("a.zarr").flow_direction
    for changed in (codes.data + 0.5, codes.data * 300):
        with pytest.raises(ValueError, match=r"stored as uint8.*drop_encoding"):
            codes.copy(data=changed).hydro.to_cog("a.tif")
    codes.copy(data=codes.data + 0.5).drop_encoding().hydro.to_cog("a.tif")
    assert_cells(xdrain.open_dem("a.tif"), codes + 0.5)


def test_files_go_into_a_folder(net, bucket):
    files, url = bucket
    net = net[["elevation", "streams"]]
    os.mkdir("run.1")
    assert net.hydro.to_cog(Path("run.1")) == ["run.1/elevation.tif", "run.1/streams.tif"]
    assert net.streams.hydro.to_cog("new/") == ["new/streams.tif"]
    assert net.streams.hydro.to_cog(".") == ["./streams.tif"]
    assert sorted(os.listdir()) == ["new", "run.1", "streams.tif"]
    assert sorted(os.listdir("run.1")) == ["elevation.tif", "streams.tif"]
    assert net.streams.hydro.to_cog(f"{url}/out/") == [f"{url}/out/streams.tif"]
    assert net.elevation.hydro.to_cog(f"{url}/out") == [f"{url}/out/elevation.tif"]
    assert len(files.find(url)) == 2


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("i2", 32767), ("i4", 2**31 - 1), ("f4", float(np.finfo("f4").min))]
)
def test_no_nodata_value_is_complained_of(dtype, nodata, caplog):
    cells = raster(np.full((2, 600), nodata, dtype)).rio.write_nodata(nodata)
    with caplog.at_level(logging.WARNING):
        cells.hydro.to_cog("a.tif")
    assert not caplog.records
    with rasterio.open("a.tif") as file:
        assert file.nodata == nodata
