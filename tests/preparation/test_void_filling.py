"""Interpolating holes and cracks."""

import numpy as np
import pytest
from helpers import assert_cells, cell_size, dems, floats, no_computing, raster, tilings
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")


def interpolated(z, reach, dx, dy):
    padded, out = np.pad(z, reach, constant_values=np.nan), z.copy()

    def nearest(row, col, south, east):
        for i in range(1, reach + 1):
            if not np.isnan(height := padded[reach + row + i * south, reach + col + i * east]):
                return height, np.hypot(i * south * dy, i * east * dx)
        return np.nan, np.nan

    for row, col in np.argwhere(np.isnan(z)):
        estimates, weights = [], []
        for south, east in ((0, 1), (1, 0), (1, 1), (1, -1)):
            (a, to_a), (b, to_b) = nearest(row, col, south, east), nearest(row, col, -south, -east)
            if not np.isnan(a + b):
                estimates.append((a * to_b + b * to_a) / (to_a + to_b))
                weights.append(1 / (to_a * to_b))
        out[row, col] = np.average(estimates, weights=weights) if weights else np.nan
    return out


@settings(max_examples=settings().max_examples // 4)
@given(dems(), tilings, st.sampled_from([2, 1, 3, 20]))
def test_against_a_search_from_each_cell(dem, options, reach):
    z, result = floats(dem), dem.hydro.fill_voids(reach, **options).values
    np.testing.assert_allclose(result, interpolated(z, reach, *cell_size(dem)), 1e-6, 1e-12)
    assert_cells(result[z == z], z[z == z])


@pytest.mark.parametrize(("slope", "error"), [(0.3, 1e-12), (0, 0)])
def test_a_plane_is_restored_and_the_sea_is_left(slope, error):
    rows, cols = np.mgrid[:30, :40]
    plane = np.where(cols < 34, 7.1 + slope * (rows - 2 * cols), np.nan)
    z = plane.copy()
    z[:, 20:22] = z[5:15, 4:14] = np.nan
    np.testing.assert_allclose(raster(z).hydro.fill_voids(), plane, rtol=0, atol=error)


def test_the_inlets_of_a_masked_sea_stay_open(tiling):
    z = np.full((5, 7), 4.0)
    z[2, :3], z[2, 5] = -1, np.nan
    assert_cells(raster(z).hydro.mask_sea().hydro.fill_voids()[2], [np.nan] * 3 + [4] * 4)


@pytest.mark.parametrize(("reach", "cause"), [(0, "at least 1"), (2.5, "whole"), (501, "most 500")])
def test_a_mistake_is_named_before_any_work(reach, cause):
    with no_computing(), pytest.raises(ValueError, match=cause):
        xdrain.synthetic_dem(2000).hydro.fill_voids(reach)
