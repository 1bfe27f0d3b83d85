"""A file stays the one that was opened, and is seen anew when it is opened again."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from helpers import assert_cells, raster

import xdrain
from xdrain._io.listing import expand
from xdrain._io.readers import open_source
from xdrain._io.readers.zarr_stores import UNFINISHED_FILE
from xdrain._io.versions import version_in, version_of


@pytest.fixture
def dem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return raster(100 + np.arange(24).reshape(4, 6), 10, dtype="f4", crs=32633).rename("z")


def save(dem, name):
    """Write beside it and then copy, so that a file keeps its inode."""
    if name.endswith(".zarr"):
        dem.chunk(2).to_zarr(name, mode="w", zarr_format=2)
    elif name.endswith(".nc"):
        dem.to_netcdf("draft.nc")
        shutil.copyfile("draft.nc", name)
    else:
        dem.rio.to_raster(name)
    return name


@pytest.mark.parametrize("name", ["a.tif", "a.asc", "a.nc", "a.zarr"])
def test_a_replaced_input_is_an_error_until_it_is_opened_again(dem, name):
    opened = xdrain.open_dem(save(dem, name))
    assert_cells(opened, dem)
    save(dem + 1, name)
    with pytest.raises(OSError, match=f"{name} has changed"):
        opened.compute()
    assert_cells(xdrain.open_dem(name), dem + 1)
    os.rename(name, "elsewhere")
    with pytest.raises(OSError, match=f"{name}.* is not found"):
        opened.compute()


def test_a_copy_with_the_same_times_and_new_statistics_is_the_same_file(dem):
    opened = xdrain.open_dem(save(dem, "a.tif"))
    os.replace(shutil.copy2("a.tif", "b.tif"), "a.tif")
    Path("a.tif.aux.xml").write_text("<PAMDataset/>")
    assert_cells(opened, dem)


def test_a_vrt_checks_the_sources_that_a_read_touches(dem):
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{save(dem[top : top + 2], f"{top}.tif")}'
        '</SourceFilename><SrcRect xOff="0" yOff="0" xSize="6" ySize="2"/>'
        f'<DstRect xOff="0" yOff="{top}" xSize="6" ySize="2"/></SimpleSource>'
        for top in (0, 2)
    )
    vrt = '<VRTDataset rasterXSize="6" rasterYSize="4"><GeoTransform>0,9,0,0,0,-9</GeoTransform>'
    vrt += '<VRTRasterBand dataType="Float32" band="1">{}</VRTRasterBand></VRTDataset>'
    Path("a.vrt").write_text(vrt.format(sources))
    nested = '<SimpleSource><SourceFilename relativeToVRT="1">a.vrt</SourceFilename></SimpleSource>'
    Path("b.vrt").write_text(vrt.format(nested))
    inner, outer = (open_source(name, None, [], None).read for name in ("a.vrt", "b.vrt"))
    save(dem[2:] + 1, "2.tif")
    assert_cells(inner(slice(0, 2), slice(0, 6)), dem[:2])
    for read in (inner, outer):
        with pytest.raises(OSError, match=r"2\.tif has changed"):
            read(slice(1, 3), slice(0, 6))
        assert open_source(read.path, None, [], None).read.version not in (read.version, None)


def test_a_store_checks_only_the_chunks_that_are_read(dem):
    dem.T.expand_dims("time").chunk(2).to_zarr("a.zarr")
    read = open_source("a.zarr", "z", [], None).read
    Path("a.zarr/other").mkdir()
    Path("a.zarr/zarr.json").touch()
    assert open_source("a.zarr", "z", [], None).read.version == read.version
    Path("a.zarr/z/c/0/2/0").unlink()
    assert_cells(read(slice(0, 4), slice(0, 4)), dem[:, :4])
    with pytest.raises(OSError, match=r"a\.zarr has changed"):
        read(slice(0, 2), slice(3, 5))


def test_a_folders_version_covers_each_name_size_and_time(tmp_path):
    for name, text in (("a", "1"), ("b", "22")):
        (tmp_path / name).write_text(text)
    seen = [version_of(str(tmp_path))]
    (tmp_path / "a").rename(tmp_path / "c")
    seen.append(version_of(str(tmp_path)))
    os.utime(tmp_path / "c", (1, 1))
    seen.append(version_of(str(tmp_path)))
    assert len({None, *seen, version_of(str(tmp_path))}) == 4
    assert version_of(str(tmp_path / "a")) is version_of("/vsimem/a.tif") is None


def gdal_at(port):
    return rasterio.Env(AWS_S3_ENDPOINT=f"127.0.0.1:{port}", AWS_HTTPS="NO")


def test_tiles_on_s3_that_are_added_and_replaced(dem, port, bucket, client):
    files, url = bucket

    def put(part, name):
        files.put(save(part, "part.tif"), f"{url}/{name}.tif")

    def opened():
        with gdal_at(port):
            return xdrain.open_dem(f"{url}/*.tif", tile_size=(2, 6))

    put(dem[:2], "a")
    first, version = opened(), version_of(url)
    assert_cells(first, dem[:2])
    put(dem[2:], "b")
    assert_cells(opened(), dem)
    put(dem[:2] + 1, "a")
    with pytest.raises(OSError, match=r"a\.tif has changed"):
        first.compute()
    assert_cells(opened()[:2], dem[:2] + 1)
    with gdal_at(port):
        assert expand(f"/vsis3/{url[5:]}/b*") == [f"/vsis3/{url[5:]}/b.tif"]
    assert version != version_of(url) == (url, version_in(files, url))


def test_a_group_on_s3(dem, port, bucket):
    files, url = bucket
    files.pipe({f"{url}/{name}/{UNFINISHED_FILE}": b"" for name in ("a.zarr", "bare")})
    for name in ("a.zarr/run", "bare"):
        with gdal_at(port), pytest.raises(ValueError, match=r"unfinished.*resume"):
            xdrain.open_dem(f"{url}/{name}")
    dem.to_zarr("a.zarr", group="run", zarr_format=2)
    files.put("a.zarr/", f"{url}/a.zarr", recursive=True)
    opened = xdrain.open_dem(f"{url}/a.zarr/run")
    assert_cells(opened, dem)
    files.rm(f"{url}/a.zarr/run/z/0.0")
    with pytest.raises(OSError, match=r"a\.zarr/run has changed"):
        opened.compute()


SERVER = """
import http.server, os
from RangeHTTPServer import RangeRequestHandler

class Handler(RangeRequestHandler):
    def do_GET(self):
        if os.path.exists("busy") and self.path.endswith((".tif", "0.0")):
            os.remove("busy")
            return self.send_error(503)
        super().do_GET()

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


def test_a_web_server_that_is_busy_or_has_a_new_file(dem):
    save(dem, "a.tif")
    dem.to_zarr("a.zarr", group="run", zarr_format=2)
    os.rename(save(dem, "a.nc"), "a.grd")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
        try:
            address = f"http://127.0.0.1:{int(server.stdout.readline())}"
            for name, file in (
                ("a.tif",) * 2,
                ("a.zarr/run", "a.zarr/run/z/.zarray"),
                ("a.grd",) * 2,
            ):
                os.utime(file, (1, 1))
                Path("busy").touch()
                opened = xdrain.open_dem(f"{address}/{name}")
                assert_cells(opened, dem)
                assert name == "a.grd" or not Path("busy").exists()
                os.utime(file)
                with pytest.raises(OSError, match=f"{name}.* has changed"):
                    opened.compute()
        finally:
            server.kill()
