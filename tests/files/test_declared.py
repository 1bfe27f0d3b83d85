"""One file is read as it declares itself."""

import gzip
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from helpers import assert_cells, raster
from rasterio.enums import ColorInterp

import xdrain
from xdrain._io.credentials import gdal_settings, gdal_using
from xdrain._io.listing import expand
from xdrain._io.readers import open_source, text_grids
from xdrain._io.readers.zarr_stores import UNFINISHED_FILE

pytestmark = pytest.mark.usefixtures("one_thread")

HEADER = "ncols 3\nnrows 2\nxllcorner 500000\nyllcorner 0\ncellsize 10\n"
GRASS = "north: 20\nsouth: 0\neast: 30\nwest: 0\nrows: 2\ncols: 3\n"


@pytest.fixture
def dem(tmp_path, monkeypatch):
    """It is also in a.tif, in the current folder."""
    monkeypatch.chdir(tmp_path)
    dem = raster(100 + np.arange(30).reshape(5, 6), 10, dtype="f4", crs=32633).rename("z")
    dem.rio.to_raster("a.tif")
    return dem


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8"])
def test_an_alpha_band_hides_cells(dem, dtype):
    shown = dem.values % 7 > 0
    with rasterio.open("a.tif") as file:
        profile = file.profile | {"count": 2, "dtype": dtype}
    with rasterio.open("b.tif", "w", **profile) as file:
        file.colorinterp = ColorInterp.gray, ColorInterp.alpha
        file.write(np.stack([dem.values * shown, 255 * shown]).astype(dtype))
    assert_cells(xdrain.open_dem("b.tif", tile_size=4), dem.where(shown))


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("f4", {"valid_range": np.float32([102, 127])}),
        ("i2", {"valid_min": np.int16(102), "valid_max": np.int16(127)}),
        ("i2", {"valid_range": np.int16([102, 127]), "scale_factor": np.float32(0.1)}),
        ("i2", {"valid_range": np.int16([102, 127]), "scale_factor": -2.0, "add_offset": 900.0}),
        ("i2", {"valid_range": np.float32([51, 63.5]), "scale_factor": 0.5}),
    ],
)
def test_cells_outside_the_valid_range_are_nodata(dem, dtype, attrs):
    dem[0, 0] = -9999
    dem.astype(dtype).assign_attrs(attrs).to_netcdf("a.nc")
    outside = (dem < 102) | (dem > 127)
    opened = xdrain.open_dem("a.nc")
    assert_cells(opened.isnull(), outside)
    raw = xr.load_dataset("a.nc", mask_and_scale=False)
    raw.hydro.to_zarr("a.zarr")
    for given in (opened, raw.z, xr.load_dataset("a.nc").z, xr.open_zarr("a.zarr").z):
        filled = given.hydro.fill_depressions()
        assert_cells(filled.isnull(), outside)
        assert not [key for key in filled.attrs if key.startswith("valid")]


def test_a_range_that_arithmetic_kept_hides_nothing(dem):
    dem.assign_attrs(valid_range=[0, 200]).to_netcdf("a.nc")
    metres = xr.load_dataset("a.nc").z
    assert (metres + 1).hydro.fill_depressions().notnull().all()
    with pytest.raises(ValueError, match=r"outside the valid range.*stale"):
        (metres * 3).hydro.fill_depressions()


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0 nan 3\n4 5 6\n",
        HEADER + "0 -NaN 3 4\r\n5 6,0",
        HEADER + "NODATA_value -9999\n0 null 3\n4 5 6\n\x1a",
        HEADER + "NODATA_value NA\n0 NA 3\n4 5 6\n",
        GRASS + "0 * 3\n4 5 6\n",
    ],
)
def test_words_for_nodata_in_a_text_grid(tmp_path, text):
    (tmp_path / "a.asc").write_text(text)
    assert_cells(xdrain.open_dem(tmp_path / "a.asc"), [[0, np.nan, 3], [4, 5, 6]])


def test_other_words_and_missing_cells_in_a_text_grid_are_errors(dem):
    Path("a.asc").write_text(HEADER + "1 2 3\n4 void 6\n")
    Path("b.asc").write_text(HEADER + "1 2 3\n4 nan 6\n")
    Path("c.asc").write_text(HEADER + "1 2 3\n4 5\n")
    for name in "ab":
        rasterio.shutil.copy(f"{name}.asc", f"{name}.vrt", driver="VRT")
    for name in ("a.asc", "a.vrt"):
        with pytest.raises(ValueError, match=r"a\.asc holds 'void'"):
            xdrain.open_dem(name).compute()
    with pytest.raises(ValueError, match=r"b\.asc has words for nodata"):
        xdrain.open_dem("b.vrt").compute()
    with pytest.raises(OSError, match=r"c\.asc.*fewer cells"):
        xdrain.open_dem("c.asc").compute()


def test_sequential_files_come_in_bands(dem, monkeypatch):
    monkeypatch.setattr(text_grids, "_BYTES_AT_ONCE", 151)  # It cuts numbers in two.
    rasterio.shutil.copy("a.tif", "a.asc", driver="AAIGrid")
    rasterio.shutil.copy("a.tif", "a.xyz", driver="XYZ")
    Path("a.asc.gz").write_bytes(gzip.compress(Path("a.asc").read_bytes()))
    for name, method in (("small.zip", zipfile.ZIP_DEFLATED), ("plain.zip", zipfile.ZIP_STORED)):
        with zipfile.ZipFile(name, "w", method) as archive:
            archive.write("a.tif")
            archive.write("a.asc")
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        archive.add("a.tif")
        archive.add("a.asc")
    rasterio.shutil.copy("/vsizip/small.zip/a.tif", "a.vrt", driver="VRT")
    dem.to_netcdf("a.nc")
    random_access = ["a.tif", "a.nc", "/vsizip/plain.zip/a.tif"]
    names = ["a.asc", "a.xyz", "a.vrt", "/vsigzip/a.asc.gz", "/vsizip/small.zip/a.*"]
    for path in expand([*random_access, *names, "/vsitar/a.tar.gz/*"]):
        source = open_source(path, None, [], None)
        assert source.sequential == (path not in expand(random_access))
        bands = list(source.read.bands(2))
        assert [len(band) for band in bands] == [2, 2, 1]
        assert_cells(np.concatenate(bands), dem)
        assert_cells(source.read(slice(3, 5), slice(1, 4)), dem[3:5, 1:4])


@pytest.mark.skipif(not psutil.LINUX, reason="it counts the bytes that the process reads")
def test_opening_a_text_grid_and_reading_its_bands_take_two_passes(tmp_path):
    path = tmp_path / "a.asc"
    path.write_text(HEADER.replace("3\nnrows 2", "500\nnrows 500") + ("1234 " * 500 + "\n") * 500)
    open_source(str(path), None, [], None)
    before = psutil.Process().io_counters().read_chars
    assert len(list(open_source(str(path), None, [], None).read.bands(10))) == 50
    assert psutil.Process().io_counters().read_chars - before < 2.2 * path.stat().st_size


@pytest.mark.parametrize(
    ("driver", "name"), [("Zarr", "b.zarr"), ("netCDF", "b.nc"), ("EHdr", "b.bil"), ("VRT", "b")]
)
def test_heights_in_the_vertical_unit_of_the_crs(dem, driver, name):
    feet = np.tile(np.arange(5) * 3937 / 1200, (5, 1))
    raster(feet, 10, dtype="f4", crs="EPSG:26915+6360").rio.to_raster("a.tif")
    rasterio.shutil.copy("a.tif", name, driver=driver)
    np.testing.assert_allclose(xdrain.open_dem(name).hydro.slope(), 5.7106, atol=1e-3)


def test_the_crs_of_a_store_that_gdal_wrote(dem):
    dem.rio.write_crs(2246).rio.to_raster("a.tif")
    rasterio.shutil.copy("a.tif", "b.zarr", driver="Zarr")
    store = xr.open_zarr("b.zarr")
    for given in (xdrain.open_dem("b.zarr"), store.b, store):
        net = given.hydro.route()
        assert net.flow_direction.rio.crs.to_epsg() == 2246
        area = net.flow_direction.hydro.upstream_area().min()
        assert float(area) == pytest.approx((10 * 1200 / 3937) ** 2)


@pytest.mark.parametrize("units", [{}, {"units": "km"}])
def test_a_crs_in_kilometres(dem, units):
    crs = "+proj=utm +zone=33 +datum=WGS84 +units=km"
    km = raster(np.tile(np.arange(5.0), (5, 1)), 0.01, crs=crs, origin=(500, 4000))
    slope = km.assign_coords({d: km[d].assign_attrs(units) for d in "xy"}).hydro.slope()
    np.testing.assert_allclose(slope, 5.7106, atol=1e-3)
    slope.hydro.to_cog("slope.tif")
    with rasterio.open("slope.tif") as file:
        assert tuple(file.bounds) == pytest.approx((500, 3999.95, 500.05, 4000))


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_is_known_by_its_content(dem, kind):
    dem = raster(dem.values, 0.01, origin=(10, 50)).rename(x="lon", y="lat").rename("z")
    dem.to_netcdf("a.grd", format=kind, engine="netcdf4")
    assert_cells(xdrain.open_dem("a.grd").hydro.slope(), dem.hydro.slope())


@pytest.mark.parametrize(
    "format_",
    "EHdr.bil ENVI.dat SAGA.sdat RST.rst ERS.ers RRASTER.grd ILWIS.mpr AAIGrid.asc".split(),
)
def test_a_pattern_passes_over_headers(dem, format_):
    Path("tiles").mkdir()
    rasterio.shutil.copy("a.tif", f"tiles/{format_}", driver=format_.partition(".")[0])
    for pattern in ("tiles/*", f"file://{Path.cwd()}/tiles/*"):
        assert expand(pattern) == [str(Path("tiles", format_).absolute())]


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_the_subdataset_that_an_error_recommends_opens(dem, monkeypatch):
    for table in "BC":
        rasterio.shutil.copy("a.tif", "a.gpkg", "GPKG", raster_table=table, append_subdataset="YES")
    with pytest.raises(ValueError, match="open one of") as error:
        xdrain.open_dem("a.gpkg")
    dem.to_netcdf("a.nc")
    names = str(error.value).split("'")[1], "GPKG:a.gpkg:C", 'NETCDF:"a.nc":z', "netcdf:a.nc:z"
    opened = list(map(xdrain.open_dem, names))
    monkeypatch.chdir("..")
    for one in opened:
        assert_cells(one, dem)


def test_patterns_in_and_of_archives(dem):
    for i, part in enumerate((dem[:2], dem[2:])):
        part.rio.to_raster("part.tif")
        for name in ("all.zip", f"tile{i}.zip"):
            with zipfile.ZipFile(name, "a") as archive:
                archive.write("part.tif", f"dem/{i}.tif")
                archive.writestr(f"dem/{i}.prj", "")
    for pattern in ("all.zip/dem/*", "{all.zip}/**/*.tif", "tile*.zip/dem/*.tif"):
        assert_cells(xdrain.open_dem(f"/vsizip/{pattern}"), dem)
    with pytest.raises(FileNotFoundError, match="no file matches"):
        xdrain.open_dem("/vsizip/all.zip/*.asc")


def test_paths_of_another_machine_are_not_applied(monkeypatch, tmp_path):
    monkeypatch.setenv("GDAL_CURL_CA_BUNDLE", __file__)
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "1")
    settings = gdal_settings(remote=True)
    assert "GDAL_CURL_CA_BUNDLE" not in settings
    assert settings["GDAL_HTTP_MAX_RETRY"] == "1"
    usable = {"GDAL_HTTP_NETRC_FILE": __file__, "AWS_SECRET_ACCESS_KEY": "/not/a/path"}
    with gdal_using({**usable, "GDAL_HTTP_CAPATH": str(tmp_path / "gone")}):
        assert usable.items() <= rasterio.env.getenv().items()
        assert "GDAL_HTTP_CAPATH" not in rasterio.env.getenv()


def test_a_store_is_unfinished_until_it_has_metadata(dem):
    plain = {name: {"compressors": None} for name in ("z", "x", "y")}
    dem.to_zarr("o.zarr", group="run", zarr_format=2, encoding=plain, consolidated=False)
    Path("o.zarr", UNFINISHED_FILE).touch()
    for name in ("o.zarr/run", 'ZARR:"o.zarr":/run/z'):
        assert_cells(xdrain.open_dem(name), dem)
    Path("o.zarr/.zgroup").unlink()
    shutil.copytree("o.zarr", "folder")
    for name in ("o.zarr", "folder", "o.zarr/run", 'ZARR:"o.zarr":/run/z', "ZARR:folder:/run/z"):
        with pytest.raises(ValueError, match=r"unfinished.*resume"):
            xdrain.open_dem(name)


def test_an_unfinished_store_of_the_first_format(dem):
    with zipfile.ZipFile(Path(__file__).parent / "stored/format-1.zip") as archive:
        archive.extractall(members=[n for n in archive.namelist() if n.startswith("unfinished")])
    for name in ("unfinished.zarr", 'ZARR:"unfinished.zarr":/flow_direction'):
        with pytest.raises(ValueError, match=r"unfinished.*resume"):
            xdrain.open_dem(name)
