"""Collars of 0 around low land, cracks within one raster, and joins between clipped files."""

import numpy as np
import pytest
from helpers import assert_cells, assert_same, in_memory_and_tiled, no_computing, raster
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain
from xdrain import open_dem
from xdrain.cli import main

ROWS, COLS = np.mgrid[:41, :60]
#: All its 2,460 cells leave at the east end of row 20.
VALLEY = 101 - 0.01 * COLS + 0.1 * abs(ROWS - 20)
DISC = np.hypot((ROWS - 20) / 20.5, (COLS - 29.5) / 30) < 1
CALLS = {
    "route": xdrain.route,
    "carve": lambda dem: xdrain.route(dem, depressions="carve"),
    "fill": xdrain.fill_depressions,
    "breach": xdrain.breach_depressions,
    "directions": xdrain.flow_direction,
    "depth": xdrain.depression_depth,
    "depressions": xdrain.depressions,
    "table": xdrain.depression_table,
    "sinks": lambda dem: xdrain.find_sinks(dem, 1),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, one_thread):
    monkeypatch.chdir(tmp_path)


_tiled = in_memory_and_tiled(10, (21, 31))


def outflow(dem, **options):
    return int(dem.hydro.route(**options).flow_accumulation.max())


def without(cells, z=VALLEY):
    z = z.copy()
    z[cells] = np.nan
    return z


# Collars

COLLARED = {
    "wide": np.pad(VALLEY - 128, 10),
    "thin": np.pad(VALLEY - 128, 1),
    "one-side": np.pad(VALLEY - 128, ((0, 0), (0, 9))),
    "disc": np.where(DISC, VALLEY - 128, 0),
    "within-nodata": np.pad(np.pad(VALLEY - 128, 2), 11, constant_values=np.nan),
    "partly-above-0": np.pad(VALLEY - 72 - COLS, 10),
    "shallow": np.pad(VALLEY - 105, 10),
}


@pytest.mark.usefixtures("_tiled")
@pytest.mark.parametrize("kind", COLLARED)
def test_a_collar_of_0_around_low_land_must_be_declared(kind):
    z = COLLARED[kind]
    with pytest.raises(ValueError, match=r"0 seems to be a collar.*write_nodata\(0\)"):
        outflow(raster(z))
    declared, masked = raster(z, nodata=0), raster(without(z == 0, z))
    assert_cells(declared.hydro.route().flow_direction, masked.hydro.route().flow_direction)


@pytest.mark.usefixtures("_tiled")
def test_a_polder_beside_the_sea_is_no_collar():
    z = np.pad(VALLEY - 107, ((0, 0), (0, 110)))
    assert_cells(raster(z).hydro.route().flow_direction == 255, z == 0)


def test_a_collar_around_real_land_of_which_a_quarter_is_low(data):
    dem = open_dem(data / "taudem-eno" / "enogeo.tif").compute() - 200
    rows, cols = np.ogrid[: dem.shape[0], : dem.shape[1]]
    disc = np.hypot(rows / dem.shape[0] - 0.5, cols / dem.shape[1] - 0.5) < 0.48
    for options in ({}, {"engine": "tiled", "tile_size": 300}):
        with pytest.raises(ValueError, match="collar"):
            outflow(dem.where(disc, 0), **options)


def test_the_depth_that_shows_a_collar_is_in_metres():
    z = COLLARED["one-side"]
    assert outflow(raster(z, units="ft")) == outflow(raster(z + 0.5, units="ft"))


# Cracks


@pytest.mark.usefixtures("_tiled")
@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (np.s_[:, 30], "column 30"),
        (np.s_[:, 29:31], "column 29"),
        (np.s_[:, 31:33], "column 31"),
        (np.s_[:, 57], "column 57"),
        (np.s_[9], "row 9"),
        (np.s_[28:30], "row 28"),
    ],
)
def test_a_whole_line_of_nodata_names_fill_voids(cells, named):
    dem = raster(without(cells))
    with pytest.raises(ValueError, match=rf"{named} .* is all nodata.*fill_voids\(2\)"):
        outflow(dem)
    assert outflow(dem.hydro.fill_voids(2)) == 2460
    assert outflow(dem, voids="drain") < 2460


@pytest.mark.usefixtures("_tiled")
def test_a_crack_in_a_plain_of_whole_metres():
    z = np.round(101 - 0.01 * COLS + 0.5 * abs(ROWS - 20))
    with pytest.raises(ValueError, match="column 30"):
        outflow(raster(np.where(COLS == 30, np.nan, z)))


def test_a_crack_in_clipped_integers():
    z = np.where(DISC & (COLS != 30), 100 * VALLEY, -32768)
    with pytest.raises(ValueError, match="column 30"):
        outflow(raster(z, dtype="i2", nodata=-32768))


@pytest.mark.usefixtures("_tiled")
@pytest.mark.parametrize(
    "cells",
    [np.s_[20], np.s_[20:22], np.s_[20, 30:], np.s_[:35, 30], np.s_[:, 30:33], np.s_[:, -2:]],
    ids=["channel", "wider-channel", "inlet", "inlet-across", "strait", "margin"],
)
def test_masked_water_stays_an_outlet(cells):
    dem = raster(without(cells))
    assert_same(dem.hydro.route(), dem.hydro.route(voids="drain"))


def test_a_strait_that_mask_sea_made_is_no_crack():
    dem = raster(np.where(COLS == 30, -3, VALLEY)).hydro.mask_sea()
    assert outflow(dem) <= 41 * 30


def test_a_crack_in_real_terrain(data):
    dem = open_dem(data / "taudem-eno" / "enogeo.tif")[:200, :200].compute()
    for line in range(10, 200, 20):
        for cells in (np.s_[line], np.s_[:, line : line + 2]):
            with pytest.raises(ValueError, match="fill_voids"):
                dem.copy(data=without(cells, dem.values)).hydro.fill_depressions()


@pytest.mark.parametrize("call", CALLS)
def test_every_call_refuses_both(call):
    for z, cause in ((COLLARED["disc"], "collar"), (without(np.s_[:, 30]), "crack")):
        with pytest.raises(ValueError, match=cause):
            CALLS[call](raster(z))


def test_the_refusals_wait_for_the_computation():
    with no_computing():
        net = raster(COLLARED["disc"]).chunk(30).hydro.route()
    with pytest.raises(ValueError, match="collar"):
        net.compute()


@pytest.mark.parametrize(
    ("z", "way_out"),
    [(COLLARED["disc"], "--nodata 0"), (without(np.s_[:, 30]), "--fill-voids 2")],
    ids=["collar", "crack"],
)
def test_the_command_lines_advice_works(z, way_out, capsys):
    raster(z, crs=32633).rio.to_raster("dem.tif")
    assert main(["route", "dem.tif", "out.tif"]) == 1
    assert way_out in capsys.readouterr().err
    assert main(["route", "dem.tif", "out.tif", *way_out.split()]) == 0


# Joins


def clipped(path, cells, z=VALLEY, shift=0):
    """Save some cells, in the least rectangle that holds them."""
    dem = raster(without(~cells, z), 10, crs=32633, origin=(500_000 + shift, 4_000_000))
    dem[cells.any(axis=1), cells.any(axis=0)].rio.write_nodata(np.nan).rio.to_raster(path)
    return path


@pytest.mark.parametrize("tile_size", [None, 7, (21, 30)])
@pytest.mark.parametrize("width", [1, 2])
def test_a_river_crosses_the_line_that_two_basins_were_clipped_along(width, tile_size):
    line = COLS - ROWS - 10
    paths = [clipped("a.tif", line < 0), clipped("b.tif", line >= width)]
    for order in (paths, paths[::-1]):
        dem = open_dem(order, tile_size=tile_size).compute()
        np.testing.assert_allclose(dem, VALLEY, rtol=0, atol=1e-12)
        assert outflow(dem) == 2460


def test_a_join_of_ascii_files_of_other_grids_and_under_a_warp():
    line = COLS - ROWS - 10
    paths = [clipped("a.tif", line < 0), clipped("b.tif", line > 0)]
    text = [clipped("a.asc", line < 0), clipped("b.asc", line > 0)]
    np.testing.assert_allclose(open_dem(text, tile_size=16), VALLEY, rtol=0, atol=1e-4)
    assert open_dem(paths, resolution=5).notnull().all()
    shifted = open_dem(["a.tif", clipped("c.tif", line > 0, shift=3)])
    assert shifted[:, :60].notnull().all()


def test_masked_water_in_overlapping_files_stays():
    z = without((COLS == 30) | (COLS - ROWS == 10))
    for west, east in ((COLS <= 30, COLS >= 30), (COLS < 40, COLS > 20), (COLS >= 0, COLS > 30)):
        assert_cells(open_dem([clipped("a.tif", west, z), clipped("b.tif", east, z)]), z)
    # A patch that ends at one bank of a channel, and a gap that is too wide.
    paths = clipped("a.tif", COLS >= 0, z), clipped("b.tif", COLS - ROWS > 10, z)
    assert_cells(open_dem(paths), z)
    paths = clipped("a.tif", COLS - ROWS < 9), clipped("b.tif", COLS - ROWS > 11)
    assert_cells(open_dem(paths), without(abs(COLS - ROWS - 10) <= 1))


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 2**32), st.tuples(*[st.sampled_from([11, 7, 16])] * 2), st.booleans())
def test_ragged_joins_are_the_same_at_every_tiling(seed, tile_size, shifts):
    rng = np.random.default_rng(seed)
    z, paths = rng.random(VALLEY.shape), []
    for i, (row, col) in enumerate(rng.integers(10, 30, (3, 2))):
        cells = (abs(ROWS - row) < 9 + i) & (abs(COLS - col) < 12) & (rng.random(z.shape) < 0.5)
        paths.append(clipped(f"{i}.tif", cells, z + i, shift=3 * (shifts and i == 2)))
    assert_same(open_dem(paths, tile_size=tile_size), open_dem(paths))
