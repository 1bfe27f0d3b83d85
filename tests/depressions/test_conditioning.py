"""Epsilon filling and breaching."""

from unittest import mock

import numpy as np
import oracles
import pytest
from helpers import (
    assert_cells,
    assert_same,
    cell_size,
    dems,
    floats,
    island,
    masks,
    no_computing,
    raster,
    tilings,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")


@given(dems(), tilings, st.sampled_from([1e-11, 1e-3, 0.7]), st.data())
def test_epsilon_fill(dem, options, epsilon, draw):
    sinks = draw.draw(masks(dem)).values
    level = oracles.fill(floats(dem), sinks)
    expected = oracles.tilted(level, oracles.d8(level, *cell_size(dem), sinks), epsilon)
    z = dem.hydro.fill_depressions(epsilon, sinks, voids="drain", sea=None, **options).values
    assert z.dtype == np.float64
    np.testing.assert_allclose(z, expected, rtol=0, atol=1e-12)
    assert_cells(z[expected == level], level[expected == level])
    lowest = ndimage.minimum_filter(np.nan_to_num(z, nan=np.inf), 3)
    assert ((lowest < z) | oracles.outlets(z, sinks)).all()


def test_an_epsilon_that_is_too_small(tiling):
    with pytest.raises(ValueError, match=r"too small to tell apart at heights of 3000.*3e-11"):
        raster(np.full((4, 4), 3000.0)).hydro.fill_depressions(1e-13).compute()


@given(dems(longest=18), tilings, st.sampled_from([1, 2, 4, 9]), st.data())
def test_breaching(dem, options, reach, draw):
    sinks = draw.draw(masks(dem)).values
    result = dem.hydro.breach_depressions(
        reach, sinks, voids="drain", sea=None, **options
    ).compute()
    assert result.dtype == dem.dtype
    assert_cells(floats(result), oracles.fill(oracles.breached(floats(dem), reach, sinks), sinks))
    assert_cells(result.hydro.fill_depressions(sinks=sinks, voids="drain"), result)


@settings(max_examples=settings().max_examples // 4)
@given(dems(longest=10), tilings, st.sampled_from([1, 0, 0.5, 2, 20]))
def test_no_cut_is_deeper_than_max_depth(dem, options, depth):
    def around_high_ground(z, sources, reach, ends, sea, search=oracles.cheapest_path):
        return search(z, sources, reach, ends, z - z[sources[0]] > depth)

    z = floats(dem)
    with mock.patch.object(oracles, "cheapest_path", around_high_ground):
        expected = oracles.fill(oracles.breached(z, 4))
    result = dem.hydro.breach_depressions(4, max_depth=depth, voids="drain", sea=None, **options)
    assert_cells(floats(result), expected)
    assert not (z - floats(dem.hydro.breach_depressions(4, max_depth=depth)) > depth).any()


def valley(embankment=slice(18, 22)):
    rows, cols = np.mgrid[:40, :21]
    z = 0.5 * abs(cols - 10) + 0.1 * (40 - rows)
    z[embankment] = np.maximum(z[embankment], 6)
    return raster(z)


@pytest.mark.parametrize(
    "options", [{}, *({"engine": "tiled", "tile_size": n} for n in (18, 20, 7))]
)
def test_an_embankment_gets_a_cut_and_no_lake(options):
    dem = valley()
    change = (dem.hydro.breach_depressions(**options) - dem).values
    assert change.max() == 0
    assert np.nonzero(change)[0].tolist() == [18, 19, 20, 21]
    assert (dem.hydro.depression_depth() > 0).sum() > 50


def test_tied_pits_give_the_same_bytes(scheduler):
    dem = valley()
    dem[17, 6] = dem[17, 14] = dem[17, 10]
    expected = dem.hydro.breach_depressions()
    assert (expected <= dem).all()
    for size in (5, (40, 10)):
        assert_same(dem.hydro.breach_depressions(engine="tiled", tile_size=size), expected)


def test_a_pit_with_a_far_outlet_is_filled():
    dem = valley(slice(10, 30))
    breached = dem.hydro.breach_depressions(5)
    assert (breached > dem).any()
    assert (breached.hydro.flow_direction() != 0).all()


@pytest.mark.parametrize(("reach", "cuts"), [(50, 1), (8, 2)])
def test_a_level_floor_searches_once_or_once_for_each_part(reach, cuts):
    z = np.full((60, 60), 9.0)
    z[16:32, 16:32], z[34:] = 2, 1
    breached = raster(z).hydro.breach_depressions(reach).values
    assert breached.max() == 9
    assert (breached[33] == 2).sum() == cuts
    assert (breached <= z).all()


def test_level_sea_does_not_cut_its_way_to_a_hollow():
    z = np.pad(island().values, 20)
    z[24, 24] = 0
    z[23, 23] = -9
    assert (raster(z).hydro.breach_depressions(4) < z).sum() == 0


def test_sinks_keep_a_closed_basin(tiling):
    dem, sinks = island(), island() == -3
    assert_cells(dem.hydro.fill_depressions(sinks=sinks), dem)
    assert_cells(dem.hydro.breach_depressions(sinks=sinks), dem)
    assert dem.hydro.route(sinks=sinks).flow_accumulation[4, 4] == 9


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda dem: dem.hydro.fill_depressions(-1), "epsilon must be"),
        (lambda dem: dem.hydro.breach_depressions(0), "max_distance must be"),
        (lambda dem: dem.hydro.breach_depressions(501), "at most 500"),
        (lambda dem: dem.hydro.breach_depressions(max_depth=-1), "max_depth must be"),
        (lambda dem: dem.hydro.mask_sea(float("nan")), "level must be"),
        (lambda dem: dem.hydro.mask_sea(seeds=[(0, 0)]), "seed 1, at .* is off the grid"),
    ],
)
def test_a_mistake_is_named_before_any_work(call, cause):
    with no_computing(), pytest.raises(ValueError, match=cause):
        call(xdrain.synthetic_dem(2000))
