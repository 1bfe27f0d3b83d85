"""Sets of tiles as they really come: on other grids, across the date line, cracked and zipped."""

import os
import pickle
import tracemalloc
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from affine import Affine
from helpers import CACHES, assert_cells, assert_same, no_computing
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain
from xdrain import open_dem
from xdrain._io.mosaics import warping
from xdrain._io.readers.source import FileReader
from xdrain.cli import main

UTM = "EPSG:32633"
WEST, NORTH = 500_000, 4_000_000
VALLEY = (100 + 2 * abs(np.arange(21)[:, None] - 10) - np.arange(40) / 2).astype("f4")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, one_thread):
    monkeypatch.chdir(tmp_path)


def grid(west, north, width, height=None):
    return Affine(width, 0, west, 0, -(height or width), north)


def save(path, z, transform, crs=UTM, tags=(), **profile):
    profile |= {"height": z.shape[0], "width": z.shape[1], "count": 1, "dtype": z.dtype}
    with rasterio.open(path, "w", crs=crs, transform=transform, **profile) as file:
        file.write(z, 1)
        file.update_tags(**dict(tags))
    return str(path)


def cut(path, rows, cols, z=VALLEY, **keywords):
    """Save a part of a raster of 10 m cells."""
    transform = grid(WEST + 10 * cols[0], NORTH - 10 * rows[0], 10)
    return save(path, z[slice(*rows), slice(*cols)], transform, **keywords)


def sample(path, surface, shape, transform, crs=UTM, **keywords):
    """Save the heights at the centres of a grid's cells."""
    centres = transform * np.meshgrid(np.arange(shape[1]) + 0.5, np.arange(shape[0]) + 0.5)
    return save(path, surface(*centres, crs), transform, crs, **keywords)


def hills(crs, x0, y0, wave=np.inf):
    """A surface over the metres of one CRS, which PROJ alone places in any other."""

    def surface(x, y, own):
        x, y = pyproj.Transformer.from_crs(own, crs, always_xy=True).transform(x, y)
        x, y = x - x0, y - y0
        return 900 + x / 10 + y / 20 + 9 * np.sin(x / wave) * np.cos(y / wave)

    return surface


def error_of(dem, surface):
    return abs(dem.values - surface(*np.meshgrid(dem.x, dem.y), dem.rio.crs))


def outflow(dem):
    return int(dem.hydro.route().flow_accumulation.max())


def has_holes(dem):
    """Tell whether nodata lies between two heights of a row or a column."""
    valid = dem.notnull().values.astype(int)
    starts = (np.diff(valid, axis=axis, prepend=0).clip(0).sum(axis) for axis in (0, 1))
    return any(count.max() > 1 for count in starts)


# Other grids

PLANE = hills(UTM, WEST, NORTH)
TO_DEGREES = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform
#: Grids whose west edge is at, or overlaps, that of the valley's eastern half.
EASTERN = {
    "coarser": ((7, 7), grid(WEST + 200, NORTH, 30), UTM),
    "oblong": ((21, 10), grid(WEST + 200, NORTH, 20, 10), UTM),
    "shifted": ((21, 20), grid(WEST + 204, NORTH, 10), UTM),
    "half-shifted": ((21, 20), grid(WEST + 205, NORTH, 10), UTM),
    "cracked": ((7, 7), grid(WEST + 220, NORTH, 30), UTM),
    "rotated": ((30, 22), grid(WEST + 180, NORTH + 50, 11) * Affine.rotation(3), UTM),
    "degrees": ((20, 14), grid(*TO_DEGREES(WEST + 200, NORTH + 50), 1 / 6000), "EPSG:4326"),
}


@pytest.mark.parametrize("kind", EASTERN)
def test_a_tile_on_another_grid_joins_without_a_seam_or_a_step(kind):
    paths = (
        sample("a.tif", PLANE, (21, 20), grid(WEST, NORTH, 10)),
        sample("b.tif", PLANE, *EASTERN[kind]),
    )
    with no_computing():
        dem = open_dem(paths[::-1])
    assert dem.rio.resolution() == (10, -10)
    assert np.nanmax(error_of(dem, PLANE)) < 1e-3
    inside = dem.sel(y=slice(NORTH, NORTH - 210))
    assert inside[:, :39].notnull().all()
    assert_cells(inside[:, :20], open_dem("a.tif"))


@pytest.mark.parametrize("kind", ["coarser", "shifted", "degrees"])
def test_a_valley_that_crosses_the_join_drains_as_one(kind):
    def valley(x, y, crs):
        x, y = pyproj.Transformer.from_crs(crs, UTM, always_xy=True).transform(x, y)
        return 100 + abs(y - NORTH + 105) / 5 - (x - WEST) / 20

    paths = cut("a.tif", (0, 21), (0, 20)), sample("b.tif", valley, *EASTERN[kind])
    dem = open_dem(paths, bounds=(WEST, NORTH - 210, WEST + 400, NORTH))
    assert outflow(dem) == 840
    if kind != "degrees":  # That one overlaps.
        assert_same(open_dem(paths[::-1]), open_dem(paths))


def test_copernicus_tiles_change_their_width_at_50_north():
    surface, second = hills(UTM, 570_000, 5_540_000, wave=600), 1 / 3600
    for i, (north, width) in enumerate([(50, second), (50 + 30 * second, 1.5 * second)]):
        for j, west in enumerate((16, 16 + 30 * second)):
            transform = grid(west - width / 2, north + second / 2, width, second)
            shape, point = (30, round(30 * second / width)), {"AREA_OR_POINT": "Point"}
            sample(f"{i}{j}.tif", surface, shape, transform, "EPSG:4326", tags=point)
    dem = open_dem("*.tif")
    assert dem.shape == (60, 60)
    assert error_of(dem, surface).max() < 0.02
    assert_cells(dem[30:], open_dem("0?.tif"))


def test_another_datum_is_shifted():
    surface = hills("EPSG:6677", -12_000, -33_000, wave=900)
    sample("a.tif", surface, (30, 30), grid(139.7, 35.71, 1 / 3000), "EPSG:6668")
    sample("b.tif", surface, (30, 29), grid(139.71, 35.71, 1 / 3000), "EPSG:4301")
    dem = open_dem("*.tif")
    assert dem.rio.crs == "EPSG:6668"
    assert np.nanmax(error_of(dem, surface)) < 0.01
    assert not has_holes(dem)


@pytest.mark.parametrize(
    ("crs", "resolution", "tolerance"),
    [("EPSG:3035", None, 0.1), ("EPSG:4326", (0.001, 0.0005), 0.3), (None, 4, 0.04)],
)
def test_the_grid_that_is_asked_for(crs, resolution, tolerance):
    surface = hills(UTM, WEST, NORTH, wave=400)
    for i in range(2):
        sample(f"{i}.tif", surface, (30, 15), grid(WEST + 450 * i, NORTH, 30))
    sample("whole.tiff", surface, (30, 30), grid(WEST, NORTH, 30))
    dem = open_dem("*.tif", crs=crs, resolution=resolution)
    assert dem.rio.crs == (crs or UTM)
    np.testing.assert_allclose(np.abs(dem.rio.resolution()), resolution or 30)
    assert np.nanmax(error_of(dem, surface)) < tolerance
    assert_cells(dem, open_dem("whole.tiff", crs=crs, resolution=resolution))


def test_long_rows_are_placed_truly():
    """GDAL alone would be an eighth of a cell off, which is 0.6 m here."""
    surface = hills(UTM, WEST, 6_650_000)
    sample("a.tif", surface, (40, 600), grid(14.5, 60, 1 / 600, 1 / 1200), "EPSG:4326")
    assert np.nanmax(error_of(open_dem("a.tif", crs=UTM, resolution=95), surface)[8:-8]) < 0.25


def test_a_polar_tile_covers_its_pole():
    save("a.tif", np.ones((20, 20), "f4"), grid(-1e5, 1e5, 1e4), "EPSG:3413")
    dem = open_dem("a.tif", crs=4326, resolution=(10, 0.1))
    assert dem.rio.bounds()[::2] == (-180, 180)
    assert dem.y[0] == pytest.approx(89.95)
    assert_cells(dem[:9], 1)


def test_a_coarse_resolution_reads_little_at_a_time(monkeypatch):
    monkeypatch.setattr(warping, "_LONGEST_STRIDE", 128)
    sample("a.tif", PLANE, (900, 900), grid(WEST, NORTH, 1), tiled=True)
    dem = open_dem("a.tif", resolution=100)
    tracemalloc.start()
    dem.load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 900 * 900 * 8 / 3
    assert dem.shape == (9, 9)
    assert error_of(dem, PLANE).max() < 0.5


@st.composite
def tile_sets(draw):
    """Rough tiles with voids: some on one grid, with cracks and overlaps, and some on others."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = draw(st.lists(st.sampled_from([None, None, *EASTERN]), min_size=2, max_size=5))
    for i, kind in enumerate(kinds):
        row, col = np.multiply(divmod(i, 2), 10)
        shape, transform, crs = EASTERN.get(kind, (None, grid(WEST + 90, NORTH, 10), UTM))
        shape = tuple(rng.integers(7, 12, 2)) if shape is None else (7, 7 + i)
        z = np.where(rng.random(shape) < 0.05 * (i % 2), np.nan, 99 * rng.random(shape))
        save(f"{i}.tif", z, transform * Affine.translation(col * (not kind), row * (not kind)), crs)
    return [f"{i}.tif" for i in range(len(kinds))]


@settings(max_examples=settings().max_examples // 4)
@given(
    data=st.data(),
    tile_size=st.tuples(*[st.sampled_from([11, 7, 16])] * 2),
    grid=st.sampled_from([(None, None), (UTM, 8), (UTM, 27), (3035, None)]),
    block=st.sampled_from([512, 16]),
)
def test_every_tiling_and_crop_has_the_same_bits(data, tile_size, grid, block):
    paths, request = data.draw(tile_sets()), {"crs": grid[0], "resolution": grid[1]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(warping, "_BLOCK_SIDE", block)
        whole = open_dem(paths, **request).compute()
        assert_same(open_dem(paths, tile_size=tile_size, **request), whole)
        row, col = np.argwhere(whole.notnull().values)[int(whole.count()) // 2]
        part = whole[max(row - 3, 0) : row + 4, max(col - 3, 0) : col + 4]
        assert_cells(open_dem(paths, bounds=part.rio.bounds(), **request), part)


def test_a_warped_mosaic_pickles():
    paths = cut("a.tif", (0, 21), (0, 20)), sample("b.tif", PLANE, *EASTERN["degrees"])
    assert_same(pickle.loads(pickle.dumps(open_dem(paths))), open_dem(paths))


def test_the_last_file_with_a_value_wins_across_grids():
    patch = np.full((21, 40), np.nan, "f4")
    patch[:5] = 3
    base, last = cut("a.tif", (0, 21), (0, 40)), cut("c.tif", (0, 20), (0, 40), patch)
    middle = save("b.tif", np.full((5, 20), 2, "f4"), grid(WEST, NORTH, 20))
    assert_cells(open_dem([base, middle, last])[:, 0], [3] * 5 + [2] * 5 + [*VALLEY[10:, 0]])
    assert_cells(open_dem([middle, base]), VALLEY)


# What is never resampled


def test_one_grid_in_any_spelling_is_not_resampled():
    z = np.random.default_rng(0).random((21, 40))
    cut("a.tif", (0, 21), (0, 15), z, crs="EPSG:26915")
    cut("b.tif", (0, 21), (15, 30), z, crs="+proj=utm +zone=15 +ellps=GRS80")
    cut("c.tif", (0, 21), (30, 40), z, crs="EPSG:26915+5703")
    for request in ({}, {"crs": pyproj.CRS(26915).to_wkt("WKT1_ESRI"), "resolution": 10}):
        assert_cells(open_dem("*.tif", **request), z)


def test_bounds_crop_outward_and_read_only_the_files_that_they_touch():
    for i in range(4):
        cut(f"{i}.tif", (0, 21), (10 * i, 10 * i + 10))
    whole = open_dem("*.tif").compute()
    dem = open_dem("*.tif", bounds=(WEST + 109, NORTH - 51, WEST + 300, NORTH + 999))
    os.remove("0.tif")
    os.remove("3.tif")
    assert_same(dem, whole[:6, 10:30].rio.write_transform(grid(WEST + 100, NORTH, 10)))


def test_a_crop_of_one_file_keeps_its_axes():
    coords = {"lat": 40 + np.arange(21) / 10, "lon": np.arange(40) / 10}
    dem = xr.DataArray(VALLEY.cumsum(0), coords, name="z")
    dem.to_netcdf("a.nc")
    xr.testing.assert_equal(open_dem("a.nc", bounds=(1, 40.2, 2, 40.5)), dem[2:6, 10:21])


@pytest.mark.parametrize(("dtype", "tags"), [("i4", {"xdrain_product": "basins"}), ("u1", {})])
def test_labels_are_not_interpolated(dtype, tags):
    labels = (VALLEY // 7 * 10).astype(dtype)
    cut("a.tif", (0, 21), (0, 20), labels, tags=tags)
    cut("b.tif", (0, 21), (21, 40), labels, tags=tags)
    assert open_dem("?.tif")[:, 20].isnull().all()
    for resolution in (4, 25):
        warped = open_dem("?.tif", resolution=resolution).values
        assert set(warped[~np.isnan(warped)]) <= set(labels.flat)


def test_directions_are_cropped_but_not_warped():
    directions = open_dem(cut("dem.tif", (0, 21), (0, 40))).hydro.flow_direction()
    directions.hydro.to_cog("own.tif")
    directions.hydro.to_encoding("taudem").hydro.to_cog("exported.tif")
    for name in ("own.tif", "exported.tif"):
        with pytest.raises(ValueError, match=f"{name} holds flow directions"):
            open_dem(name, crs=3035)
    assert open_dem("own.tif", bounds=(0, 0, WEST + 50, NORTH)).hydro.flow_accumulation().max() > 1


def test_untagged_directions_are_not_imported_after_a_warp():
    cut("a.tif", (0, 21), (0, 40), np.ones((21, 40), "u1"))
    with pytest.raises(ValueError, match="resampled"):
        open_dem("a.tif", resolution=20).hydro.as_flow_direction("esri")


def test_heights_keep_the_unit_that_their_crs_gave_them():
    save("a.tif", VALLEY, grid(2e6, 7e5, 10), "EPSG:2264")
    slopes = (open_dem("a.tif", crs=crs).hydro.slope().compute() for crs in (None, 32617))
    np.testing.assert_allclose(*(slope.median() for slope in slopes), rtol=0.01)


@pytest.mark.parametrize("marker", [-9999, -32768, 32767, -999])
def test_an_undeclared_marker_is_not_blurred_into_a_height(marker):
    z = VALLEY.copy()
    z[5, 5] = marker
    cut("a.tif", (0, 21), (0, 40), z)
    with pytest.raises(ValueError, match=f"nodata={marker}"):
        open_dem("a.tif", resolution=40).compute()
    assert open_dem("a.tif", nodata=marker, resolution=40).min() > 80


# The date line


@pytest.mark.parametrize(("west", "east"), [(179, -180), (179, 180), (359, 0), (-11, 350)])
def test_tiles_meet_across_the_date_line(west, east):
    paths = [
        save(f"{left}.tif", VALLEY[:, cols], grid(left, 1, 0.05), "EPSG:4326")
        for left, cols in ((west, slice(20)), (east, slice(20, 40)))
    ]
    dem = open_dem(paths)
    assert_cells(dem, VALLEY)
    assert dem.x[0] % 360 == pytest.approx((west + 0.025) % 360)
    assert outflow(dem) == 840
    assert_same(open_dem(paths[::-1]), dem)


@pytest.mark.parametrize("count", [1, 4])
def test_a_global_set_stays_and_may_be_cropped_across_the_line(count):
    z = np.random.default_rng(0).random((18, 36))
    for i, part in enumerate(np.hsplit(z, count)):
        save(f"{i}.tif", part, grid(-180 + 90 * i, 90, 10), "EPSG:4326")
    assert_cells(open_dem("*.tif"), z)
    assert_cells(open_dem("*.tif", bounds=(-180, -90, 180, 90)), z)
    for west, east in ((160, -150), (160, 210), (-200, -150)):
        dem = open_dem("*.tif", bounds=(west, -90, east, 90))
        assert_cells(dem, np.roll(z, 2, axis=1)[:, :5])
        assert dem.x[0] == west + 5


def test_a_global_set_has_no_seam_in_a_projection():
    save("a.tif", np.ones((18, 36), "f4"), grid(-180, 90, 10), "EPSG:4326")
    # The date line runs through the centres of the cells on a diagonal.
    assert_cells(open_dem("a.tif", crs=3413, resolution=2e5, bounds=(-2e6, 1e6, -1e6, 2e6)), 1)
    with pytest.raises(ValueError, match="give bounds"):
        open_dem("a.tif", crs=3413)


def test_warps_across_the_date_line():
    surface = hills("EPSG:32660", 830_000, 110_000)
    sample("60.tif", surface, (20, 20), grid(815_000, 120_000, 1000), "EPSG:32660")
    sample("1.tif", surface, (20, 20), grid(165_000, 120_000, 1000), "EPSG:32601")
    for left in (179.8, -180):
        sample(f"{left}.tiff", surface, (20, 20), grid(left, 1, 0.01), "EPSG:4326")
    for dem in (open_dem("*.tif", crs=4326), open_dem("*.tiff", crs=32601)):
        assert 35 < dem.x.size < 50
        assert not has_holes(dem)
        assert np.nanmax(error_of(dem, surface)) < 5  # Of 100 m from cell to cell.


# Cracks


def test_the_valley_with_a_column_missing():
    cut("a.tif", (0, 21), (0, 20))
    cut("b.tif", (0, 21), (21, 40))
    assert_cells(open_dem("*.tif"), VALLEY)
    assert outflow(open_dem("*.tif")) == 840


@pytest.mark.parametrize(("gap", "stagger"), [(1, 0), (2, 0), (2, 2), (3, 0)])
def test_cracks_close_where_four_tiles_meet_but_voids_and_wide_gaps_stay(gap, stagger):
    z = np.add.outer(6 * np.arange(14.0), 3 * np.arange(14.0))
    z[1, 1] = z[2, 4] = np.nan
    for i, (cols, row) in enumerate([((0, 5), 5), ((5 + gap, 14), 5 + stagger)]):
        cut(f"{i}n.tif", (0, row), cols, z)
        cut(f"{i}s.tif", (row + gap, 14), cols, z)
    z[2, 5 : 5 + gap] = np.nan  # Beside a void.
    if gap > 2:
        z[5:8] = z[:, 5:8] = np.nan
    for tile_size in (None, 3, (5, 6)):
        assert_cells(open_dem("*.tif", tile_size=tile_size), z)


# Refusals


def test_two_things_on_one_footprint_are_named_but_a_patch_still_wins():
    dem = cut("N40_dem.tif", (0, 21), (0, 40))
    counts = cut("N40_num.tif", (0, 21), (0, 40), np.ones((21, 40), "u1"))
    for source in ("*.tif", [dem, counts]):  # A shell makes a list of a pattern.
        with pytest.raises(ValueError, match=r"N40_dem\.tif and .*N40_num\.tif cover the same"):
            open_dem(source)
    with pytest.raises(ValueError, match="different things"):
        open_dem([dem, Path(counts).rename("bytes.tiff")])
    patch = np.where(VALLEY > 110, VALLEY + 1, np.nan)
    cut("N40_new.tif", (0, 21), (0, 40), patch)
    with pytest.raises(ValueError, match="give a list"):
        open_dem("*.tif")
    assert_cells(open_dem([dem, "N40_new.tif"]), np.fmax(VALLEY, patch))


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("EPSG:32633+5773", "EPSG:32633+3855", r"vertical datums differ.*a\.tif.*EGM96.*EGM2008"),
        ("EPSG:26915+5703", "EPSG:26915+6360", "another unit"),
        (UTM, None, r"b\.tif has no CRS"),
        (UTM, "+proj=utm +zone=33 +ellps=bessel", "knows no shift"),
    ],
)
def test_tiles_that_no_warp_can_join(first, second, cause):
    paths = cut("a.tif", (0, 21), (0, 20), crs=first), cut("b.tif", (0, 21), (20, 40), crs=second)
    with pytest.raises(ValueError, match=cause):
        open_dem(paths)


@pytest.mark.parametrize(
    ("crs", "keywords", "cause"),
    [
        (UTM, {"crs": 4326, "resolution": 30}, r"no more than one cell.*\(degree\)"),
        (UTM, {"resolution": 1 / 3600}, r"far too many cells.*\(metre\)"),
        (UTM, {"resolution": 0}, "positive number"),
        (UTM, {"resolution": "30m"}, "positive number"),
        (UTM, {"bounds": (1, 2, 3)}, "4 numbers"),
        (UTM, {"bounds": (WEST + 99, 0, WEST, NORTH)}, "swapped"),
        (UTM, {"bounds": (16, 30, 14, 40), "crs": 4326}, "swapped"),
        (UTM, {"bounds": (WEST, NORTH - 9, WEST + 9, NORTH), "crs": 4326}, "not degrees"),
        (UTM, {"bounds": (14, 30, 16, 40)}, r"touch no tile.*\(500000, 3999790, 500400, 4000000\)"),
        (UTM, {"bounds": (WEST + 110, 0, WEST + 190, NORTH)}, "touch no tile"),
        (UTM, {"crs": "nonsense"}, "crs must be a CRS"),
        ("EPSG:32633+5773", {"crs": "EPSG:3035+3855"}, "vertical datums differ"),
        (None, {"crs": UTM}, "has none to warp from"),
    ],
)
def test_bad_arguments(crs, keywords, cause):
    paths = cut("a.tif", (0, 21), (0, 10), crs=crs), cut("b.tif", (0, 21), (20, 40), crs=crs)
    with pytest.raises(ValueError, match=cause):
        open_dem(paths, **keywords)


def test_each_argument_is_part_of_the_identity():
    cut("a.tif", (0, 21), (0, 40))
    requests = [
        {},
        {"resolution": 10.1},
        {"resolution": 10.11},
        {"resolution": 10.1, "crs": "EPSG:32632"},
        {"bounds": (WEST, 0, WEST + 50, NORTH)},
        {"bounds": (WEST + 50, 0, WEST + 100, NORTH)},
    ]
    assert len({open_dem("a.tif", **request).data.name for request in requests}) == len(requests)


# Files that are decoded from their start


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("keywords", [{}, {"resolution": 12}])
def test_a_zipped_or_ascii_file_is_decoded_once(monkeypatch, cache, keywords):
    z = np.random.default_rng(0).integers(1, 99, (270, 300)).astype("f4")
    cut("a.asc", (0, 270), (0, 20), z, driver="AAIGrid")
    cut("b.bil", (0, 270), (20, 300), z, driver="EHdr")
    with zipfile.ZipFile("b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("b.bil", "b.hdr", "b.prj"):
            archive.write(name)
    expected = open_dem(cut("whole.tif", (0, 270), (0, 300), z), **keywords).compute()
    decoded, decode = Counter(), FileReader._decoded

    def counting(reader, cells):
        decoded[reader.path] += cells.size
        return decode(reader, cells)

    monkeypatch.setattr(FileReader, "_decoded", counting)
    with xdrain.set_options(tile_size=200, cache=cache):
        dem = open_dem(["a.asc", "/vsizip/b.zip/b.bil"], **keywords)
        assert not decoded
        if cache == "disk":
            dem.hydro.route().hydro.to_zarr("net.zarr")
            assert decoded.total() == z.size
        assert_cells(dem, expected)


# The command line


def test_the_command_line_warps_and_crops(capsys):
    def run(*words):
        return main(["terrain", *words, "out.zarr", "--products", "slope", "-q", "--overwrite"])

    cut("a.tif", (0, 21), (0, 20), crs=None)
    cut("b.tif", (0, 21), (20, 40), crs="EPSG:32632")
    assert run("a.tif", "b.tif", "--crs", UTM, "--to-crs", "EPSG:3035", "--resolution", "20") == 0
    expected = open_dem(cut("c.tif", (0, 21), (0, 40)), crs=3035, resolution=20)
    assert_cells(open_dem("out.zarr"), expected.hydro.slope())

    bounds = "--bounds", "-5", "0", str(WEST + 50), str(NORTH)
    for source in ("a.tif", "c.tif"):
        assert run(source, "--crs", UTM, *bounds) == 0
        assert open_dem("out.zarr").shape == (21, 5)
    for words in (bounds, ("--resolution", "20")):
        assert run("b.tif", "--crs", UTM, *words) == 2
        assert "--to-crs" in capsys.readouterr().err
    assert run("b.tif", "--crs", UTM) == 0
    assert open_dem("out.zarr").rio.crs == UTM
