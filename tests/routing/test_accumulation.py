"""Sums of weights and of areas along D8 paths."""

import math

import numpy as np
import oracles
import pytest
import xarray as xr
from helpers import assert_cells, assert_same, directions, networks, raster, tilings
from hypothesis import given

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")


@given(networks(), tilings)
def test_weighted_sums_are_rounded_once(network, options):
    codes, rng = network
    weights = rng.normal(size=codes.shape) * 10.0 ** rng.integers(-12, 14, codes.shape)
    weights[rng.random(codes.shape) < 0.02] = np.nan
    whole = codes.hydro.flow_accumulation(weights)
    np.testing.assert_allclose(whole, oracles.weighted(codes.values, weights), rtol=1e-15)
    assert_same(codes.hydro.flow_accumulation(weights, **options), whole)
    skipped = codes.hydro.flow_accumulation(weights, skipna=True, **options)
    np.testing.assert_allclose(
        skipped, oracles.weighted(codes.values, np.nan_to_num(weights)), 1e-15
    )


def test_a_missing_weight(tiling):
    line, weights = directions([[1, 1, 1, 1]]), [[1, np.nan, 1, 1]]
    assert_cells(line.hydro.flow_accumulation(weights), [[1, np.nan, np.nan, np.nan]])
    assert_cells(line.hydro.flow_accumulation(weights, skipna=True), [[1, 1, 2, 3]])
    marked = raster([[1, -9999, 1, 1]], nodata=-9999)
    assert_cells(line.hydro.flow_accumulation(marked, skipna=True), [[1, 1, 2, 3]])
    assert_cells(line.hydro.flow_accumulation([[0, 0, 0, 0]]), [[0, 0, 0, 0]])


def test_weights_over_time():
    net = xdrain.synthetic_dem((30, 40)).compute().hydro.route()
    scales = np.array([1e-20, 1, 1e20, -3, 5])[:, None, None]
    rain = np.random.default_rng(0).random((5, 30, 40)) * scales
    rain = xr.DataArray(rain, {"time": np.arange(5), "y": net.y, "x": net.x}, attrs={"units": "mm"})
    ds = net.assign(rain=rain.chunk(time=2, y=7, x=11))
    sums = ds.hydro.flow_accumulation("rain", tile_size=16).weighted_accumulation
    assert sums.dims == ("time", "y", "x")
    assert sums.units == "mm"
    for time in range(5):
        assert_cells(sums[time], net.flow_direction.hydro.flow_accumulation(rain[time]))
    flipped = rain.sortby("y").rename(y="Y").transpose("x", "time", "Y")
    assert_cells(net.flow_direction.hydro.flow_accumulation(flipped), sums)
    assert_cells(net.flow_direction.hydro.flow_accumulation(rain).time, rain.time)


def test_areas_of_the_whole_earth_add_up():
    codes = np.full((180, 360), 4)
    codes[-1] = 1
    area = directions(codes, crs=4326, origin=(-180, 90)).hydro.upstream_area()
    assert area[-1, -1] == pytest.approx(5.10065621724e14, rel=1e-9)


@pytest.mark.parametrize("call", ["basins", "flow_length", "upstream_area", "stream_order"])
def test_a_loop_over_four_tiles(call, tiling):
    codes = directions([[4, 4, 4, 4], [1, 1, 4, 16], [1, 64, 16, 16]])
    args = [np.ones(codes.shape)] if call == "stream_order" else []
    with pytest.raises(ValueError, match=r"loop through row [12], column [12]"):
        getattr(codes.hydro, call)(*args).compute()


@pytest.mark.parametrize(
    "weights",
    [
        [1, 2, 3, 4],
        [2.0**80, 1, -(2.0**80), 2.0**-60],  # The large ones cancel, and leave the small.
        [-(2.0**61), -(2.0**61), -(2.0**61), 3 * 2.0**61],
        [0.1, -0.1, 1e-20, -3e-20],
        [1e-290, 3e-290, -1e-291, 1e-291],
        np.float32([1e-30, 1e-3, -1e-3, 7]),
    ],
)
def test_a_sum_takes_the_digits_that_its_weights_need(weights, tiling):
    line, row = directions([[1, 1, 1, 1]]), np.array([weights], getattr(weights, "dtype", "f8"))
    exact = [math.fsum(row[0, :stop].tolist()) for stop in range(1, 5)]
    np.testing.assert_allclose(line.hydro.flow_accumulation(row)[0], exact, rtol=3e-16)
    exact = [math.fsum(row[0, start:].tolist()) for start in range(4)]
    np.testing.assert_allclose(line.hydro.downstream(row, "sum")[0], exact, rtol=3e-16)
