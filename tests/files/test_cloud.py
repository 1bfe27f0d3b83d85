"""Reading and writing an S3 mock on loopback, from workers that were told nothing about it."""

import builtins
import logging
import os
import pickle
import re
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import dask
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


@pytest.fixture
def no_shared_disk(client):
    """To the workers, the folders of drafts do not exist."""

    def hide(dask_worker):
        def blind(function):
            def call(path, *args, **keywords):
                if re.search(r"\.tif\.xdrain-new|xdrain-\w{8}-c_", str(path)):
                    raise FileNotFoundError(path)
                return function(path, *args, **keywords)

            return call

        dask_worker.patches = ExitStack()
        for module, name in (os, "stat"), (builtins, "open"):
            dask_worker.patches.enter_context(
                mock.patch.object(module, name, blind(getattr(module, name)))
            )

    client.run(hide)
    yield
    client.run(lambda dask_worker: dask_worker.patches.close())


def test_cogs_need_no_shared_disk(bucket, no_shared_disk, tmp_path):
    files, url = bucket
    net = xdrain.synthetic_dem((1100, 2100), tile_size=512).hydro.route(ground=False, tile_size=512)
    with dask.config.set(scheduler="threads"):
        expected = [Path(path).read_bytes() for path in net.hydro.to_cog(tmp_path / "a.tif")]
    assert [Path(path).read_bytes() for path in net.hydro.to_cog(tmp_path / "b.tif")] == expected
    assert [files.cat(path) for path in net.hydro.to_cog(f"{url}/c.tif")] == expected
