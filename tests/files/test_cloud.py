"""Reading and writing an S3 mock on loopback, from workers that were told nothing about it."""

import logging
import pickle

import pytest
import rasterio
import xarray as xr
from helpers import assert_cells
from s3 import SECRET

import xdrain
from conftest import NOWHERE


def test_geotiffs_in_and_a_store_out(port, bucket, client, tmp_path, caplog):
    files, url = bucket
    dem = xdrain.synthetic_dem((60, 70)).compute()
    for i, part in enumerate((dem[:30], dem[30:])):
        part.rio.to_raster(tmp_path / "part.tif")
        files.put(str(tmp_path / "part.tif"), f"{url}/tiles/{i}.tif")
    gdal = {
        "AWS_S3_ENDPOINT": f"127.0.0.1:{port}",
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
    }
    with caplog.at_level(logging.INFO), xdrain.set_options(tile_size=40):
        with rasterio.Env(**gdal):
            opened = xdrain.open_dem(f"{url}/tiles/*.tif")
        net = opened.hydro.route(9)
        net.hydro.to_zarr(f"{url}/net.zarr")
        stored = xdrain.open_dem(f"{url}/net.zarr", "flow_direction")
        assert_cells(stored.hydro.flow_accumulation(), dem.hydro.route().flow_accumulation)
        with pytest.raises(ValueError, match="would overwrite the input"):
            stored.hydro.basins().hydro.to_zarr(f"{url}/net.zarr/", overwrite=True)
        with pytest.raises(FileExistsError):
            opened.hydro.to_zarr(f"{url}/net.zarr")
        opened.hydro.slope().hydro.to_zarr(f"{url}/net.zarr", overwrite=True)
        files.invalidate_cache()
        assert {key.split("/")[1] for key in files.find(url)} == {"tiles", "net.zarr"}
        assert list(xr.open_zarr(f"{url}/net.zarr")) == ["slope"]
        assert_cells(xdrain.open_dem(f"{url}/net.zarr"), dem.hydro.slope())
        with pytest.raises(ValueError, match="not a height") as error:
            (opened - 20_000).hydro.route().hydro.to_zarr(f"{url}/failed.zarr")
    shown = [caplog.text, error.value, client.get_worker_logs(), client.get_scheduler_logs(), net]
    shown += [files.cat(files.find(url)), dict(net.elevation.data.dask)]
    shown += [pickle.dumps([(var.attrs, var.encoding) for var in net.variables.values()])]
    assert SECRET not in repr(shown)


def test_storage_options_and_resuming(port, bucket, client, monkeypatch, tmp_path):
    url = bucket[1]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{NOWHERE}")  # Given options must win.
    options = {"key": "me", "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{port}"}
    dem, switch = xdrain.synthetic_dem(60, tile_size=30), tmp_path / "mended"
    flaky = dem.copy(
        data=dem.data.map_blocks(lambda tile: switch.read_text() and tile, meta=dem.data)
    )
    with pytest.raises(OSError, match="mended"):
        flaky.hydro.to_zarr(f"{url}/a.zarr", storage_options=options)
    with pytest.raises(ValueError, match="unfinished"):
        xdrain.open_dem(f"{url}/a.zarr", storage_options=options)
    switch.write_text("yes")
    flaky.hydro.to_zarr(f"{url}/a.zarr", resume=True, storage_options=options)
    assert_cells(xdrain.open_dem(f"{url}/a.zarr", storage_options=options), dem)
