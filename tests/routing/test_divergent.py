"""rho8, D-infinity, multiple flow directions and wetness."""

import tracemalloc

import numpy as np
import oracles
import pytest
import xarray as xr
from helpers import CACHES, assert_cells, assert_same, dems, floats, no_computing, raster
from hypothesis import given
from hypothesis import strategies as st

import xdrain

CELLS = [(2, 2), (2, 5)]
WAYS = [1, 128, 64, 32, 16, 8, 4, 2]
divergent = pytest.mark.parametrize("method", ["dinf", "mfd"])


def plane(angle, dx, dy, side=5):
    """It falls towards ``angle``, counter-clockwise from east."""
    x, y = np.meshgrid(dx * np.arange(side), -dy * np.arange(side))
    return raster(-(x * np.cos(angle) + y * np.sin(angle)), dx, dy)


@pytest.mark.parametrize(("dx", "dy"), CELLS)
@pytest.mark.parametrize("angle", np.arange(0.2, 6.2, 0.55))
def test_on_a_plane_dinf_and_the_mean_of_rho8_are_its_aspect(angle, dx, dy):
    dem = plane(angle, dx, dy, 200)
    np.testing.assert_allclose(dem.hydro.flow_direction("dinf")[1:-1, 1:-1], angle, rtol=1e-6)
    codes = dem.hydro.flow_direction("rho8").values[1:-1, 1:-1]
    south, east = sum(
        (codes == code).mean() * np.array(step) for code, step in oracles.STEPS.items()
    )
    assert np.arctan2(-south * dy, east * dx) % (2 * np.pi) == pytest.approx(angle, abs=0.015)


def test_rho8_depends_on_its_seed_and_works_where_d8_does():
    dem = xdrain.synthetic_dem(60).compute().hydro.fill_depressions()
    codes = dem.hydro.flow_direction("rho8", seed=1)
    assert_same(dem.hydro.flow_direction("rho8", seed=1), codes)
    assert 0.02 < (dem.hydro.flow_direction("rho8", seed=2) != codes).mean() < 0.5
    counts = codes.hydro.flow_accumulation()
    assert_cells(counts, oracles.accumulation(codes.values))
    assert len(codes.hydro.stream_network(counts.hydro.streams(20))) > 1


@pytest.mark.parametrize(("exponent", "corner"), [(1, 0.25), (3, 1 / 6)])
def test_quinns_shares(exponent, corner):
    shares = plane(0, 2, 2).hydro.flow_direction("mfd", exponent=exponent)
    assert shares.dims == ("neighbour", "y", "x")
    np.testing.assert_allclose(
        shares[:, 2, 2], [1 - 2 * corner, corner, 0, 0, 0, 0, 0, corner], 1e-6
    )


@given(dems(), st.booleans(), st.sampled_from(["rho8", "dinf", "mfd"]), st.integers(0, 2**32))
def test_no_loops_and_all_mass_arrives(dem, fill, method, seed):
    dem = dem.hydro.fill_depressions() if fill else dem
    weights = 10 ** np.random.default_rng(seed).uniform(-3, 3, dem.shape)
    sums = dem.hydro.flow_direction(method).hydro.flow_accumulation(weights).values
    z = oracles.voids_standing(floats(dem))
    z[oracles.level_sea(floats(dem))] = np.nan
    assert_cells(np.isnan(sums), np.isnan(z))
    ends = oracles.last_cells(dem.hydro.flow_direction().values)
    assert sums[ends].sum() == pytest.approx(weights[z == z].sum(), rel=1e-12)


@given(dems())
def test_mfd_accumulation_solves_the_balance_of_each_cell(dem):
    directions = dem.hydro.flow_direction("mfd")
    shares = np.nan_to_num(directions.values).astype(float)
    shares /= np.maximum(shares.sum(axis=0), 1e-9)
    counts = np.nan_to_num(directions.hydro.flow_accumulation().values)
    flows = (
        np.roll(np.pad(counts * s, 1), oracles.STEPS[c], (0, 1))
        for s, c in zip(shares, WAYS, strict=True)
    )
    valid = np.isfinite(floats(dem))
    np.testing.assert_allclose(counts[valid], 1 + sum(flows)[1:-1, 1:-1][valid], rtol=1e-12)


@divergent
def test_flats_are_crossed_as_by_d8(method):
    dem = raster(np.pad(np.zeros((7, 9)), 1, constant_values=1))
    dem[4, 0] = 0
    codes, split = (
        dem.hydro.flow_direction()[1:-1, 1:-1],
        dem.hydro.flow_direction(method)[..., 1:-1, 1:-1],
    )
    ways = np.round(split.values / (np.pi / 4)) if method == "dinf" else split.values.argmax(axis=0)
    assert_cells(np.take(WAYS, ways.astype(int)), codes)


@divergent
def test_lazy_stored_and_stacked_input(method, tmp_path, scheduler):
    dem = xdrain.synthetic_dem((40, 50), tile_size=16).hydro.fill_depressions()
    rain = xr.concat([dem * 0 + 1, dem * 0 + 2], "time").drop_attrs(deep=False)
    expected = dem.compute().hydro.flow_direction(method).hydro.flow_accumulation()
    with no_computing(), xdrain.set_options(tile_size=16):
        ds = dem.to_dataset().hydro.flow_direction(method).hydro.flow_accumulation().hydro.twi()
        sums = ds.flow_direction[..., ::-1, :].hydro.flow_accumulation(rain)
    assert_cells(ds.flow_accumulation, expected)
    assert_cells(sums[1, ::-1], 2 * expected)
    ds.hydro.to_zarr(tmp_path / "a.zarr")
    np.testing.assert_allclose(
        xr.open_zarr(tmp_path / "a.zarr").hydro.upstream_area().upstream_area, 100 * expected
    )


def test_a_missing_weight_and_a_loop():
    line = raster([[0, 0, 0, 0]]).hydro.as_flow_direction("dinf")
    assert_cells(line.hydro.flow_accumulation([[1, np.nan, 1, 1]]), [[1, np.nan, np.nan, np.nan]])
    assert_cells(line.hydro.flow_accumulation([[1, np.nan, 1, 1]], skipna=True), [[1, 1, 2, 3]])
    with pytest.raises(ValueError, match=r"loop .* column 0"):
        raster([[0, np.pi]]).hydro.as_flow_direction("dinf").hydro.flow_accumulation()
    with pytest.raises(ValueError, match=r"90 at row 0, column 1.*radians"):
        raster([[0, 90]]).hydro.as_flow_direction("dinf")


def solved(directions, weights):
    """Solve each cell's balance in floats, by Jacobi's iteration, on square cells."""
    shares = directions.values.astype(float)
    if shares.ndim == 2:
        eighths = np.where(shares < 0, np.nan, shares / (np.pi / 4))
        shares = 1 - abs((eighths - np.arange(8)[:, None, None] + 4) % 8 - 4)
    shares = np.where(shares > (1e-6 if directions.ndim == 2 else 0), shares, 0)
    shares /= np.maximum(shares.sum(axis=0), 1e-9)
    sums, before = weights, None
    while before is None or not np.array_equal(sums, before, equal_nan=True):
        flows = (
            np.roll(np.pad(np.where(share > 0, sums * share, 0), 1), oracles.STEPS[code], (0, 1))
            for share, code in zip(shares, WAYS, strict=True)
        )
        sums, before = weights + sum(flows)[1:-1, 1:-1], sums
    return np.where(np.isnan(directions.values.reshape(-1, *sums.shape)[0]), np.nan, sums)


@pytest.fixture(scope="module")
def pitted():
    """Unfilled, so with sinks, and with a void and a coast."""
    dem = xdrain.synthetic_dem((45, 52), seed=2).compute()
    dem[20:24, 9:15] = dem[38:, :8] = np.nan
    return dem


@divergent
@pytest.mark.parametrize("powers", [0, 3, 25])
@pytest.mark.parametrize("skipna", [False, True])
def test_weights_of_any_size_and_sign_in_tiles(pitted, method, powers, skipna):
    directions, rng = pitted.hydro.flow_direction(method), np.random.default_rng(powers)
    weights = 10 ** rng.uniform(-powers, powers, pitted.shape) * rng.choice([-1, 1], pitted.shape)
    weights[rng.random(pitted.shape) < 0.004] = np.nan
    sums = directions.hydro.flow_accumulation(weights, skipna, engine="tiled", tile_size=(16, 19))
    sums = sums.compute()
    assert_same(sums, directions.hydro.flow_accumulation(weights, skipna))
    weights = np.nan_to_num(weights) if skipna else weights
    expected, gross = (solved(directions, given) for given in (weights, abs(weights)))
    assert_cells(sums.isnull(), np.isnan(expected))
    # The shares of an angle are rounded to float32.
    assert np.nanmax(abs(sums - expected) / (gross + 1e-99)) < (1e-12 if method == "mfd" else 1e-6)


@divergent
def test_what_leaves_a_crop_or_ends_in_it_is_what_went_in(pitted, method):
    crop = pitted.hydro.flow_direction(method)[..., 3:-3, 3:-3]
    weights = 10 ** np.random.default_rng(0).uniform(-6, 6, crop.shape[-2:])
    # A collar of sinks gathers the shares that leave, and nodata becomes sinks too.
    ends = {"dinf": -1, "mfd": 0}[method]
    walled = pitted.hydro.flow_direction(method)
    walled[...] = ends
    walled[..., 3:-3, 3:-3] = crop.fillna(ends)
    with xdrain.set_options(engine="tiled", tile_size=17):
        inner = crop.hydro.flow_accumulation(weights).values
        sums = walled.hydro.flow_accumulation(np.pad(weights, 3)).values
    valid = ~np.isnan(inner)
    np.testing.assert_allclose(sums[3:-3, 3:-3][valid], inner[valid], rtol=1e-12)
    is_end = (walled.values == ends).reshape(-1, *sums.shape).all(axis=0)
    assert sums[is_end].sum() == pytest.approx(weights.sum(), rel=1e-12)


@divergent
def test_a_mean_of_values_on_another_grid(pitted, method):
    directions = pitted.hydro.flow_direction(method)
    coarse = pitted.coarsen(x=4, y=5).mean().drop_attrs(deep=False)
    fine = np.kron(coarse.values, np.ones((5, 4)))
    sums, counts = (solved(directions, v) for v in (np.nan_to_num(fine), 1.0 * (fine == fine)))
    mean = directions.hydro.upstream(coarse, "mean", engine="tiled", tile_size=20)
    np.testing.assert_allclose(mean, sums / np.where(counts > 0, counts, np.nan), rtol=1e-6)


@divergent
@pytest.mark.parametrize("angle", [0.3, 2.2])
def test_a_plane_in_tiles(method, angle):
    directions = plane(angle, 2, 2, 70).hydro.flow_direction(method)
    tiled = directions.chunk().hydro.flow_accumulation(tile_size=16)
    assert_same(tiled, directions.hydro.flow_accumulation())


@pytest.mark.parametrize("cache", CACHES)
def test_a_plane_that_does_not_fit_is_refused_and_terrain_is_not(monkeypatch, cache):
    monkeypatch.setattr("xdrain._graph.costs.FEW_BYTES", 0)
    monkeypatch.setattr("xdrain._graph.costs.free_memory", lambda: 7_000_000)
    rough, smooth = (
        dem.hydro.flow_direction("mfd").chunk().hydro.upstream_area(tile_size=150, cache=cache)
        for dem in (xdrain.synthetic_dem(300).compute(), plane(0.3, 2, 2, 300))
    )
    rough.compute()
    with pytest.raises(ValueError, match=r'so smooth.*is free. Use flow_direction\("d8"\)'):
        smooth.compute()


@pytest.mark.parametrize(("method", "cache"), [("dinf", "evict"), ("mfd", "retain")])
def test_a_plane_stays_within_its_estimate(method, cache):
    directions = plane(0.3, 2, 2, 500).hydro.flow_direction(method).chunk()
    counts = directions.hydro.flow_accumulation(tile_size=100, cache=cache)
    directions[..., :9, :9].hydro.flow_accumulation(tile_size=4).compute()  # Loads the kernels.
    tracemalloc.start()
    try:
        counts.compute()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    estimate = counts.hydro.estimate()
    assert estimate.memory - estimate.smooth_memory < peak < estimate.memory


def test_a_loop_through_several_tiles():
    east, north, west, south = np.arange(4) * np.pi / 2
    angles = raster([[east, east, south], [north, -1, south], [north, west, west]])
    for side in (1, 2):
        tiled = angles.chunk().hydro.as_flow_direction("dinf", tile_size=side)
        with pytest.raises(ValueError, match="loop at or above row"):
            tiled.hydro.flow_accumulation(tile_size=side).compute()


@divergent
def test_what_divergent_directions_cannot_do(method):
    small = xdrain.synthetic_dem(50).hydro.flow_direction(method)
    with no_computing():
        for call in (xdrain.basins, xdrain.flow_length, lambda d: d.hydro.to_encoding("ldd")):
            with pytest.raises(ValueError, match="needs one path"):
                call(small)


@pytest.mark.parametrize("method", ["d8", "rho8", "dinf", "mfd"])
def test_twi(method):
    dem = xdrain.synthetic_dem(200, seed=1).compute().hydro.fill_depressions()
    directions, tangent = dem.hydro.flow_direction(method), np.tan(np.radians(dem.hydro.slope()))
    assert (tangent == 0).any()
    expected = np.log(directions.hydro.upstream_area() / 10 / np.maximum(tangent, 0.001))
    np.testing.assert_allclose(directions.hydro.twi(dem), expected, rtol=1e-5)
