"""Inputs as agencies publish them and as servers give them."""

import os
import pickle
import struct
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from helpers import assert_cells, directions, raster, valley

import xdrain
from xdrain._geo.axes import metres_in
from xdrain._geo.projecting import CoordinateOperation
from xdrain._io.credentials import shown
from xdrain._io.listing import expand
from xdrain._io.series import open_values


@pytest.fixture
def dem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return raster(100 + np.arange(24).reshape(4, 6), 10, dtype="f4", crs=26915).rename("z")


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.zarr"])
@pytest.mark.parametrize("crs", ["EPSG:26915+6357", None])
def test_depths_are_not_taken_for_heights(dem, crs, name):
    depths = dem.rio.write_crs(crs) if crs else dem.assign_attrs(positive="down")
    writers = {"a.tif": depths.rio.to_raster, "a.nc": depths.to_netcdf}
    writers.get(name, depths.hydro.to_zarr)(name)
    if name == "a.zarr" and not crs:
        assert xr.open_zarr(name).z.positive == "down"
    for given in (depths, xdrain.open_dem(name), xdrain.open_dem(name, crs=32615)):
        for call in (xdrain.route, xdrain.fill_depressions, xdrain.aspect):
            with pytest.raises(ValueError, match="holds depths") as refusal:
                call(given)
    advice = str(refusal.value).partition("heights with ")[2].partition(", and leave")[0]
    heights = eval(advice, {"dem": given})
    assert np.nanmax(heights.hydro.route().elevation) <= -100
    assert depths.hydro.color_relief({0: "black", 200: "white"}).shape == (4, 4, 6)


@pytest.mark.parametrize(("dtype", "marker"), [("f4", -9999), ("u2", None)])
def test_depths_that_a_minus_would_spoil_are_to_be_opened_as_floats(dem, dtype, marker):
    depths = dem.astype(dtype).rio.write_nodata(marker).assign_attrs(positive="down")
    with pytest.raises(ValueError, match="Open it with open_dem"):
        depths.hydro.route()


def test_depths_and_heights_make_no_mosaic(dem):
    dem[:2].rio.write_crs("EPSG:26915+6357").rio.to_raster("sea.tif")
    dem[2:].rio.write_crs("EPSG:26915+5703").rio.to_raster("land.tif")
    with pytest.raises(ValueError, match=r"sea\.tif holds depths, and .*land\.tif does not"):
        xdrain.open_dem("*.tif")


@pytest.mark.parametrize(
    ("metres", "names"),
    [
        (1, ["masl", "mAHD", "mOD", "m+NAP", "m.a.s.l.", "m(AHD)", "mAOD", "m ü. NN", "mamsl"]),
        (0.3048, ["ftNAVD88", "feet, NGVD29", "ft.", "ftMSL"]),
        (0.01, ["cm+NAP"]),
        (1200 / 3937, ["US survey feet (NAVD88)"]),
        (None, ["m2", "m/s", "miles", "mbar", "model", ""]),
    ],
)
def test_units_that_name_their_datum(dem, metres, names):
    for name in names:
        assert metres_in(name) == metres
        if metres:
            assert_cells(dem.assign_attrs(units=name).hydro.slope(), dem.hydro.slope(metres))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("seconds", [3, 1])
def test_coordinates_that_were_rounded(seconds, dtype, tmp_path):
    size = seconds / 3600
    exact = raster(valley().values, size, crs=4326, origin=(11, 46))
    rounded = exact.assign_coords({dim: exact[dim].round(4).astype(dtype) for dim in "xy"})
    np.testing.assert_allclose(rounded.hydro.slope(), exact.hydro.slope(), rtol=1e-6)
    net = rounded.hydro.route(sinks=exact < 0)
    assert_cells(net.flow_direction, exact.hydro.flow_direction())
    counts = exact.hydro.flow_direction()[:, 3:14].hydro.flow_accumulation()
    assert_cells(net.flow_direction[:, 3:14].hydro.flow_accumulation(), counts)
    (path,) = rounded.hydro.to_cog(tmp_path / "a.tif")
    np.testing.assert_allclose(xdrain.open_dem(path).x, exact.x, rtol=0, atol=size / 50)
    with pytest.raises(ValueError, match="unevenly"):
        rounded.drop_isel(x=20).hydro.slope()


def test_a_z_factor_lets_feet_go_deep(dem, tiling):
    deep = dem - 15_000
    for call in (xdrain.slope, xdrain.hillshade, xdrain.curvature):
        assert_cells(call(deep, z_factor=0.3048), call(deep.assign_attrs(units="ft")))
    with pytest.raises(ValueError, match='units="ft"'):
        deep.hydro.slope().compute()
    deep[1, 1] = -32768
    with pytest.raises(ValueError, match="-32768"):
        deep.hydro.slope(z_factor=0.3048).compute()


def test_a_z_factor_counts_along_paths_too(dem):
    deep, flow = dem - 15_000, dem.hydro.flow_direction()
    feet, streams, start = deep.assign_attrs(units="ft"), dem < 103, [(dem.x[3], dem.y[3])]
    for call in (
        lambda z, **unit: flow.hydro.twi(elevation=z, **unit),
        lambda z, **unit: flow.hydro.hand(elevation=z, streams=streams, **unit),
        lambda z, **unit: flow.hydro.upscale(2, elevation=z, **unit).river_slope,
        lambda z, **unit: flow.hydro.flow_paths(start, elevation=z, **unit).slope,
        lambda z, **unit: flow.hydro.stream_network(streams=streams, elevation=z, **unit).slope,
        lambda z, **unit: z.where(dem != 108, z - 20).hydro.depression_table(**unit).volume,
    ):
        assert_cells(call(deep, z_factor=0.3048), call(feet))


def test_pysheds_codes(tiling):
    codes = raster([[2, 4, 8, 0], [1, -2, 16, -1], [128, 64, 32, 0]])
    ours = [[2, 4, 8, 255], [1, 0, 16, 0], [128, 64, 32, 255]]
    assert_cells(codes.hydro.as_flow_direction("pysheds"), ours)
    assert_cells(directions(ours).hydro.to_encoding("pysheds"), codes.where(codes != -1, -2))
    with pytest.raises(ValueError, match="pysheds"):
        codes.hydro.as_flow_direction("esri").compute()
    assert_cells(raster([[0.5, -1, -2]]).hydro.as_flow_direction("dinf"), [[0.5, -1, -1]])


@pytest.mark.parametrize(
    ("crs", "place"), [("ESRI:102022", (18.5, -34)), ("+proj=sinu +R=6371007.181", (100, 60))]
)
def test_watersheds_on_a_bent_equal_area_grid(crs, place, tiling):
    origin = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*place)
    dem = raster(valley().values[8:13, :8], 10, crs=crs, origin=origin)
    gauge = float(dem.x[-1]) + 2, float(dem.y[2]) + 3
    (found,) = dem.hydro.route().hydro.delineate([gauge]).itertuples()
    assert found.area == found.geometry.area == pytest.approx(4000)
    lon, lat = pyproj.Proj(crs)(
        [gauge[0], found.outlet_x], [gauge[1], found.outlet_y], inverse=True
    )
    moved = pyproj.CRS(crs).get_geod().line_length(lon, lat)
    assert found.distance == pytest.approx(moved, rel=1e-3)


#: Like several servers behind one address, it never gives the same ETag twice.
SERVER = """
import http.server, uuid
from RangeHTTPServer import RangeRequestHandler

class Handler(RangeRequestHandler):
    def end_headers(self):
        self.send_header("ETag", f'"{uuid.uuid4()}"')
        super().end_headers()

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def web(dem):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


def test_a_server_whose_etags_differ(dem, web):
    dem.rio.to_raster("a.tif")
    dem.to_netcdf("a.nc")
    dem.hydro.to_zarr("a.zarr")
    for name in ("a.tif", "a.nc", "a.zarr", "a.zarr/z"):
        assert_cells(xdrain.open_dem(f"{web}/{name}"), dem)
    opened = xdrain.open_dem(f"{web}/a.tif")
    os.utime("a.tif", (1, 1))
    with pytest.raises(OSError, match="has changed"):
        opened.compute()


SECRET = "TopSecret"
QUERY = f"?sp=r&sig={SECRET}%2Fand{SECRET}%3D"


@pytest.mark.parametrize(
    "spell",
    [
        lambda url: f"/vsicurl?url={quote(url + QUERY, safe='')}",
        lambda url: f"/vsicurl?header.X-Key={SECRET}&url={quote(url + QUERY, safe='')}&max_retry=0",
        lambda url: f"/vsizip/{{/vsicurl?url={quote(f'{url}.zip{QUERY}', safe='')}}}/a.tif",
        lambda url: "/vsicurl/" + url.replace("://", f"://me:{SECRET}@"),
        lambda url: url + QUERY,
    ],
)
def test_a_signature_appears_nowhere(dem, web, spell):
    dem.rio.to_raster("a.tif")
    Path("cut.tif").write_bytes(Path("a.tif").read_bytes()[:-40])
    Path("text.tif").write_text("no raster")
    for name in ("a.tif", "cut.tif", "text.tif"):
        with zipfile.ZipFile(f"{name}.zip", "w") as archive:
            archive.write(name, "a.tif")
    opened = xdrain.open_dem(spell(f"{web}/a.tif"))
    assert_cells(opened, dem)
    net = opened.hydro.route()
    seen = [net, opened.attrs, opened.encoding, *(one.encoding for one in net.variables.values())]
    net.hydro.to_zarr("out.zarr")
    opened.hydro.to_cog("out.tif")
    files = [Path("out.tif"), *Path("out.zarr").rglob("*")]
    seen += [file.read_bytes() for file in files if file.is_file()]
    os.utime("a.tif", (1, 1))
    os.utime("a.tif.zip", (1, 1))
    with pytest.raises(OSError, match=r"a\.tif.* has changed") as failure:
        opened.compute()
    seen.append(str(failure.value))
    for name in ("missing.tif", "text.tif", "cut.tif"):
        with pytest.raises(OSError, match=name) as failure:
            xdrain.open_dem(spell(f"{web}/{name}")).compute()
        seen.append(str(failure.value))
    assert [one for one in map(repr, seen) if SECRET in one] == []


def test_a_netcdf_file_keeps_no_signature(dem, web):
    dem.to_netcdf("a.nc")
    opened = xdrain.open_dem(f"{web}/a.nc?sig={SECRET}")
    assert SECRET not in repr([opened.encoding, *(one.encoding for one in opened.coords.values())])


def test_only_secrets_are_hidden():
    for name in ("s3://b/n4?.tif", "what?a=b.tif", "s3://b/me@home/a.tif"):
        assert shown(name) == name
    assert shown('NETCDF:"/vsicurl/https://h/a.nc?s=1":z') == 'NETCDF:"/vsicurl/https://h/a.nc":z'


def test_remote_patterns(dem, port, bucket):
    files, url = bucket
    for name in ("t1", "t2", "t3", "u[1]", "u1"):
        files.pipe(f"{url}/{name}.tif", b"-")
    with rasterio.Env(AWS_S3_ENDPOINT=f"127.0.0.1:{port}", AWS_HTTPS="NO"):
        for folder in (url, f"/vsis3/{url[5:]}"):
            for pattern, names in (("t[12]", "t1 t2"), ("t?", "t1 t2 t3"), ("u[1]", "u[1]")):
                expected = [f"{folder}/{name}.tif" for name in names.split()]
                assert expand(f"{folder}/{pattern}.tif") == expected
    with pytest.raises(FileNotFoundError, match=r"no file matches .*/v\?\.tif"):
        expand(f"{url}/v?.tif")


def test_brackets_on_the_web_and_in_archives(dem, web):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for number, part in enumerate((dem[:2], dem[2:], dem + 1), 1):
            part.rio.to_raster(f"t{number}.tif")
            archive.write(f"t{number}.tif")
    for folder in (web, "/vsizip/a.zip"):
        assert_cells(xdrain.open_dem(f"{folder}/t[12].tif"), dem)


def test_odd_local_names(dem, tmp_path):
    for name in ("a b.tif", "100%25.tif"):
        dem.rio.to_raster(name)
        for url in ((tmp_path / name).as_uri(), f"file://{tmp_path}/{name}"):
            assert_cells(xdrain.open_dem(url), dem)
    assert_cells(xdrain.open_dem(f"file://localhost{tmp_path}/a%20*.tif"), dem)
    dem.hydro.to_zarr("a::b.zarr")
    assert_cells(xdrain.open_dem("a::b.zarr"), dem)
    assert_cells(open_values("a::b.zarr")["z"], dem)
    dem.hydro.to_zarr((tmp_path / "c d.zarr").as_uri())
    assert_cells(xdrain.open_dem("c d.zarr"), dem)


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.zarr"])
def test_an_input_that_a_worker_cannot_see(dem, name):
    os.mkdir("mount")
    writers = {"a.tif": dem.rio.to_raster, "a.nc": dem.to_netcdf}
    writers.get(name, dem.hydro.to_zarr)(f"mount/{name}")
    sent = pickle.dumps(xdrain.open_dem(f"mount/{name}"))
    os.rename("mount", "unmounted")
    with pytest.raises(OSError, match=f"{name}.* is not found on .*this worker cannot see it"):
        pickle.loads(sent).compute()


@pytest.fixture
def shifted(tmp_path):
    """A CRS whose longitudes lie 0.01 degrees west, by a grid in a folder that only pyproj has."""
    folder, usual = tmp_path / "my grids", pyproj.datadir.get_data_dir()
    folder.mkdir()
    corner_and_steps = np.radians([9, 44, 1, 1])
    header = struct.pack("<16s80s4d2i24x", b"CTABLE V2.0", b"", *corner_and_steps, 4, 4)
    nodes = np.tile(np.radians([-0.01, 0]).astype("<f4"), 16)  # West is positive.
    (folder / "made_up.ct2").write_bytes(header + nodes.tobytes())
    pyproj.datadir.append_data_dir(folder)
    yield "+proj=longlat +ellps=intl +nadgrids=made_up.ct2"
    pyproj.datadir.set_data_dir(usual)


def test_a_datum_grid_that_only_pyproj_has(shifted, tmp_path):
    dem = raster(valley().values, 0.001, crs=shifted, origin=(10, 45)).rename("z")
    dem.to_netcdf(tmp_path / "a.nc")
    warped = xdrain.open_dem(tmp_path / "a.nc", crs=4326, resolution=0.001)
    np.testing.assert_allclose(warped.x, dem.x + 0.01, rtol=0, atol=1e-7)
    np.testing.assert_allclose(warped, dem, rtol=1e-6)
    (tmp_path / "my grids" / "made_up.ct2").unlink()
    with pytest.raises(ValueError, match=r"needs the grid made_up\.ct2"):
        warped.compute()
    with pytest.raises(ValueError, match=r"needs the grid absent\.tif"):
        CoordinateOperation("proj=pipeline step proj=hgridshift grids=absent.tif").forward(
            dem.x, dem.x
        )
