"""rho8, D-infinity, multiple flow directions and wetness."""

import numpy as np
import oracles
import pytest
import xarray as xr
from helpers import assert_cells, assert_same, dems, floats, no_computing, raster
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


@divergent
def test_what_divergent_directions_cannot_do(method):
    small, huge = (xdrain.synthetic_dem(n).hydro.flow_direction(method) for n in (50, 46_000))
    with no_computing():
        with pytest.raises(ValueError, match=r"does not fit.*D8 and rho8"):
            huge.hydro.upstream_area()
        with pytest.raises(ValueError, match=r'engine="tiled".*D8 and rho8'):
            small.hydro.flow_accumulation(engine="tiled")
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
