"""Files, mosaics and URLs."""

import pickle
import subprocess
import sys

import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from helpers import assert_cells, no_computing

import xdrain


@pytest.fixture
def dem():
    dem = xdrain.synthetic_dem((40, 50)).compute()
    dem[10:13, 10:14] = np.nan
    return dem.copy(data=np.round(dem.values)).rio.write_nodata(-9999, encoded=True)


def assert_opened_as(opened, dem):
    assert opened.chunks is not None
    assert_cells(opened, dem)
    assert_cells(opened.x, dem.x)
    assert_cells(opened.y, dem.y)
    assert opened.rio.crs.to_epsg() == dem.rio.crs.to_epsg()


def save(dem, path):
    if path.suffix in (".nc", ".zarr"):
        dem.to_netcdf(path) if path.suffix == ".nc" else dem.to_zarr(path)
    else:
        dem.rio.to_raster(path)
    return path


@pytest.mark.parametrize("driver", ["GTiff", "COG", "VRT", "AAIGrid", "EHdr", "HFA"])
def test_what_gdal_reads(dem, tmp_path, driver):
    rasterio.shutil.copy(save(dem, tmp_path / "a.tif"), tmp_path / "copy", driver=driver)
    with no_computing():
        opened = xdrain.open_dem(tmp_path / "copy", tile_size=11)
    assert_cells(opened, dem)
    assert_cells(opened.hydro.route().flow_direction, dem.hydro.route().flow_direction)


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.zarr", "höhe [1].tif"])
def test_a_file_opens_lazily_and_pickles(dem, tmp_path, name, cluster):
    opened = xdrain.open_dem(save(dem, tmp_path / name), tile_size=30)
    assert_opened_as(pickle.loads(pickle.dumps(opened)), dem)
    assert_cells(opened.compute(scheduler=cluster), dem)


def test_no_file_stays_open(dem, tmp_path):
    xdrain.open_dem(save(dem, tmp_path / "a.tif")).compute()
    assert not [file for file in psutil.Process().open_files() if "a.tif" in file.path]


@pytest.mark.parametrize("suffix", [".tif", ".nc"])
def test_a_mosaic_with_an_overlap_a_gap_and_a_south_up_tile(dem, tmp_path, suffix):
    parts = [dem[:21, :30], dem[:21, 30:][::-1], dem[20:, :25]]
    paths = [save(part, tmp_path / f"{i}{suffix}") for i, part in enumerate(parts)]
    (tmp_path / "0.tif.aux.xml").write_text("<PAMDataset/>")
    dem[21:, 25:] = np.nan
    for source in (paths[::-1], tmp_path / "*"):
        assert_opened_as(xdrain.open_dem(source, tile_size=7), dem)


@pytest.mark.parametrize("suffix", [".tif", ".nc"])
def test_packing_and_further_nodata(dem, tmp_path, suffix):
    packed = ((dem - 1000) * 10).fillna(-32768).astype("i2")
    packed[0, 0], dem[0, 0] = -9999, np.nan
    packed.attrs.update(scale_factor=0.1, add_offset=1000, _FillValue=-32768)
    opened = xdrain.open_dem(save(packed, tmp_path / f"a{suffix}"), nodata=-9999)
    np.testing.assert_allclose(opened, dem, rtol=1e-6)


def test_a_mask_band_is_nodata(dem, tmp_path):
    dem.fillna(0).rio.write_nodata(None).rio.to_raster(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.write_mask(dem.notnull().values)
    assert_cells(xdrain.open_dem(tmp_path / "a.tif"), dem)


def test_several_bands_or_variables_need_a_choice(dem, tmp_path):
    dem = dem.drop_attrs(deep=False)
    both = xr.Dataset({"ground": dem, "canopy": dem.copy(data=dem.values + 9)})
    both.canopy.encoding = dem.encoding
    for name in ("a.tif", "a.nc"):
        with pytest.raises(ValueError, match=r"'ground', 'canopy'.*variable="):
            xdrain.open_dem(save(both, tmp_path / name))
        assert_cells(xdrain.open_dem(tmp_path / name, "canopy"), dem + 9)


def test_a_changed_file_gets_new_task_names(dem, tmp_path):
    before = xdrain.open_dem(save(dem, tmp_path / "a.tif")).data.name
    assert xdrain.open_dem(save(dem[::-1], tmp_path / "a.tif")).data.name != before


def test_a_missing_or_unreadable_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file .*nope\.tif"):
        xdrain.open_dem(tmp_path / "nope.tif")
    with pytest.raises(FileNotFoundError, match="no file matches"):
        xdrain.open_dem(tmp_path / "*.tif")
    for name in ("a.tif", "a.nc"):
        (tmp_path / name).write_text("not a raster")
        with pytest.raises(OSError, match=f"cannot read .*{name}"):
            xdrain.open_dem(tmp_path / name)


SERVER = """
import os, sys, http.server
from RangeHTTPServer import RangeRequestHandler
os.chdir(sys.argv[1])
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), RangeRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.mark.parametrize("name", ["a.tif", "a.zarr", "a.nc"])
def test_a_url(dem, tmp_path, name):
    save(dem, tmp_path / name)
    command = [sys.executable, "-c", SERVER, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = f"http://127.0.0.1:{int(server.stdout.readline())}"
            assert_opened_as(xdrain.open_dem(f"{address}/{name}"), dem)
            with pytest.raises(OSError, match=r"nope\.tif") as error:
                xdrain.open_dem(f"{address}/nope.tif?signature=hush")
            assert "hush" not in str(error.value)
        finally:
            server.kill()
