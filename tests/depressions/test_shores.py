"""Shores that were resampled, and what the command line says of the sea."""

import dask
import numpy as np
import oracles
import pytest
from helpers import assert_cells, cell_size, raster
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import Resampling

import xdrain
from xdrain._algorithms.depressions.sea import SeaAtZero
from xdrain.cli import main

pytestmark = pytest.mark.usefixtures("one_thread")
TILINGS = [{}, {"engine": "tiled", "tile_size": 5}, {"engine": "tiled", "tile_size": (13, 8)}]


def falling_south(heights, width=20):
    return raster(np.repeat(np.array(heights, "f4")[:, None], width, axis=1), 10, crs=32633)


def at_sea(dem, **options):
    return ((dem.hydro.flow_direction(**options) == 255) & (dem == 0)).values


@pytest.mark.parametrize("method", ["cubic", "lanczos"])
@pytest.mark.parametrize(
    ("resolution", "steepness", "dtype"), [(None, 1, "f4"), (40, 1, "f4"), (None, 10, "i2")]
)
def test_a_real_coast_that_rings_below_0(data, method, resolution, steepness, dtype):
    dem = xdrain.open_dem(data / "srtm" / "N57E011.hgt")[:500, 600:1100].compute()
    dem = (steepness * dem).astype(dtype).drop_attrs(deep=False).drop_encoding()
    dem = dem.rio.write_nodata(-32768)
    smooth, ringing = (
        dem.rio.reproject(32632, resolution=resolution, resampling=Resampling[name])
        for name in ("bilinear", method)
    )
    sea = at_sea(ringing)
    assert sea.sum() > 0.95 * (ringing == 0).sum()
    assert at_sea(smooth)[sea].mean() > 0.98
    assert_cells(at_sea(ringing, engine="tiled", tile_size=300), sea)


@pytest.mark.parametrize("options", TILINGS)
@pytest.mark.parametrize(
    ("heights", "is_sea"),
    [
        ([9, 4, -0.3, -0.1, *[0] * 9], True),
        ([3, 1, *[0] * 9, -0.3, -0.8, -1.3], False),
        ([3, 1, -0.1, *[0] * 9, -0.1, -0.6, -2], False),
        ([3, *[0] * 9, *[-0.2] * 10], False),
    ],
    ids=["ringing", "contour", "ringing-contour", "terrace-above-a-polder"],
)
def test_what_lies_behind_the_lower_ground_decides(heights, is_sea, options):
    dem = falling_south(heights)
    assert_cells(at_sea(dem, **options), (dem == 0) & is_sea)


@pytest.mark.parametrize("options", [{}, {"engine": "tiled", "tile_size": (3, 130)}])
@pytest.mark.parametrize(("length", "is_sea"), [(500, True), (499, False)])
def test_a_deep_band_must_be_large(length, is_sea, options):
    dem = falling_south([90, -6, *[0] * 9], length)
    assert_cells(at_sea(dem, **options), (dem == 0) & is_sea)


@pytest.mark.parametrize("options", [{}, {"engine": "tiled", "tile_size": (7, 260)}])
@pytest.mark.parametrize(("rows", "is_sea"), [(20, True), (19, False)])
def test_a_band_that_rounding_parted_from_the_land_must_be_scarce(rows, is_sea, options):
    dem = falling_south([9, 0, -1, *[0] * rows], 500)
    dem[2, 0] = 0  # The 0s on its two sides are one body.
    dem[3, 9] = -1
    assert_cells(at_sea(dem, **options), (dem == 0) & is_sea)


@pytest.mark.parametrize("depressions", ["fill", "breach", "carve"])
def test_every_way_of_routing_ends_at_a_ringing_shore(depressions):
    dem = falling_south([9, 4, -0.3, -0.1, *[0] * 9])
    for options in TILINGS:
        net = dem.hydro.route(depressions=depressions, **options)
        assert_cells(net.flow_direction == 255, dem == 0)


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 2**32), st.tuples(*[st.sampled_from([5, 3, 8, 11])] * 2))
def test_shores_with_ground_below_0_at_any_tiling(seed, tile_size):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([6, 3, 0.3, 0.5, 0.3])
    z = rng.choice([3, -0.5, -1, 0, np.nan], rng.integers(12, 22, 2), p=shares)
    left = rng.integers(4)
    z[: rng.integers(8, 12), left : left + rng.integers(8, 14)] = 0
    dem = raster(z)
    codes = oracles.routed(z, oracles.fill_with_voids(z), oracles.level_sea(z), *cell_size(dem))
    for options in ({}, {"engine": "tiled", "tile_size": tile_size}):
        assert_cells(dem.hydro.route(**options).flow_direction, codes)


@pytest.fixture
def coast(tmp_path, monkeypatch):
    """It has 179 cells of sea, around one of nodata."""
    monkeypatch.chdir(tmp_path)
    dem = falling_south([3, 2, 1, *[0] * 9])
    dem[-1, 0] = np.nan
    dem.rio.to_raster("coast.tif")


@pytest.mark.usefixtures("coast")
@pytest.mark.parametrize(
    "words",
    [
        "route coast.tif out.zarr",
        "route coast.tif out.tif --tile-size 5 --cache evict --products basins",
        "route coast.tif out.nc --tile-size 7 --breach --method dinf",
        "route coast.tif out.zarr --threshold 2 --vectors out.gpkg --plot out.png",
        "upscale coast.tif out.zarr --factor 2",
    ],
)
def test_the_command_line_counts_the_sea(words, capsys):
    assert main(words.split()) == 0
    assert capsys.readouterr().err == (
        "xdrain: took 179 cells at 0 for sea, where rivers end. If they are land, give --sea none\n"
    )


@pytest.mark.usefixtures("coast")
def test_the_count_comes_back_from_a_cluster(cluster, capsys):
    words = f"route coast.tif out.zarr --tile-size 6 --scheduler {cluster.scheduler.address}"
    with dask.config.set(scheduler=None):
        assert main(words.split()) == 0
    assert "took 179 cells" in capsys.readouterr().err


@pytest.mark.usefixtures("coast")
def test_the_count_takes_no_second_search(monkeypatch):
    boxes, summarise = [], SeaAtZero.summarise
    monkeypatch.setattr(
        SeaAtZero, "summarise", lambda self, box, z: boxes.append(box) or summarise(self, box, z)
    )
    assert main(["route", "coast.tif", "out.zarr", "--tile-size", "6"]) == 0
    assert len(boxes) == len(set(boxes)) > 1


@pytest.mark.usefixtures("coast")
@pytest.mark.parametrize(
    "words",
    [
        "route coast.tif out.zarr --sea none --plot out.png --products elevation",
        "route synthetic:30 out.zarr",
        "terrain coast.tif out.zarr --plot out.png",
    ],
)
def test_nothing_is_said_where_no_river_ends_at_a_sea(words, capsys):
    assert main(words.split()) == 0
    assert not capsys.readouterr().err
