"""Masking a sea that has heights."""

import numpy as np
import oracles
import pytest
from helpers import (
    assert_cells,
    dems,
    floats,
    island,
    tilings,
)
from hypothesis import given
from hypothesis import strategies as st

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")


@given(dems(), tilings, st.sampled_from([0, 1, 2.5]))
def test_mask_sea(dem, options, level):
    z = floats(dem)
    assert_cells(dem.hydro.mask_sea(level, **options), np.where(oracles.sea(z, level), np.nan, z))
    for row, col in np.argwhere(z <= level)[:1]:
        seed = np.zeros(z.shape, bool)
        seed[row, col] = True
        masked = dem.hydro.mask_sea(level, [(dem.x[col], dem.y[row])], **options)
        assert_cells(masked, np.where(oracles.sea(z, level, seed), np.nan, z))


def test_rivers_end_at_the_coast_and_a_hollow_is_land(tiling):
    net = island().hydro.mask_sea().hydro.route().compute()
    assert_cells(net.flow_direction != 255, island() != 0)
    assert net.elevation[4, 4] == 5
    assert net.flow_accumulation.values[oracles.last_cells(net.flow_direction.values)].sum() == 25


def test_an_inland_sea_is_no_void(tiling, tmp_path):
    dem = island()
    dem.hydro.mask_sea(-1, (dem.x[4], dem.y[4])).hydro.to_zarr(tmp_path / "sea.zarr")
    masked = xdrain.open_dem(tmp_path / "sea.zarr")
    assert masked.isnull().sum() == 1
    assert masked.hydro.breach_depressions().hydro.route().flow_direction[4, 4] == 255
    assert masked[:3].hydro.route().flow_direction.max() < 255
    with pytest.raises(ValueError, match="seed 1 lies at a height of 5"):
        dem.hydro.mask_sea(0, (dem.x[3], dem.y[3])).compute()
