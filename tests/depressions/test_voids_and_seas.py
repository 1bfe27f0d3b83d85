"""Voids and seas: one rule in every call, for every tiling."""

import numpy as np
import oracles
import pytest
import xarray as xr
from helpers import assert_cells, assert_same, cell_size, floats, masks, raster, tilings
from hypothesis import given
from hypothesis import strategies as st

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")

#: Tiles that are smaller than the sea's square, about as large, and larger.
coarse_tilings = st.builds(
    lambda options, size: {**options, "tile_size": size},
    tilings,
    st.tuples(*[st.sampled_from([5, 3, 8, 11, 17])] * 2),
)


@st.composite
def coasts(draw):
    """DEMs with bodies at 0 that are sea or nearly so, islands, polders, voids and collars."""
    shape = draw(st.integers(9, 24)), draw(st.integers(9, 24))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    z = rng.integers(1, draw(st.sampled_from([3, 6, 90])), shape).astype(float)
    z[rng.random(shape) < draw(st.sampled_from([0, 0.03, 0.1, 0.3]))] = -2
    z[rng.random(shape) < draw(st.sampled_from([0, 0.1, 0.3]))] = draw(st.sampled_from([0.0, -0.0]))
    for _ in range(draw(st.integers(1, 2))):
        height, width = rng.integers(7, 12, 2)
        top, left = (
            rng.integers(max(n - size, 0) + 1)
            for n, size in zip(shape, (height, width), strict=True)
        )
        top *= rng.integers(2)
        z[top : top + height, left : left + width] = 0
    z[rng.random(shape) < draw(st.sampled_from([0, 0, 0.01]))] = 4
    holes = rng.random(shape) < draw(st.sampled_from([0, 0.02, 0.1, 0.3]))
    holes &= (z != 0) | (rng.random(shape) < 0.05)
    holes[:, -1] |= draw(st.booleans())
    dtype = np.dtype(draw(st.sampled_from(["f4", "f8", "i2"])))
    marker = -32768 if dtype.kind == "i" else draw(st.sampled_from([np.nan, -9999]))
    dx, dy = draw(st.sampled_from([(1, 1), (10, 30)]))
    return raster(np.where(holes, marker, z), dx, dy, dtype, nodata=marker)


@given(coasts(), coarse_tilings, st.data())
def test_route_and_the_three_calls(dem, options, draw):
    sinks = draw.draw(st.none() | masks(dem))
    z, mask = floats(dem), None if sinks is None else sinks.values
    surface, sea = oracles.fill_with_voids(z, mask), oracles.level_sea(z)
    elevation = np.where(np.isnan(z), np.nan, surface)
    codes = oracles.routed(z, surface, sea, *cell_size(dem), mask)
    # A separate call finds the sea in the filled heights, where a polder may have joined it.
    later_sea = oracles.level_sea(elevation)
    later_codes = oracles.routed(z, surface, later_sea, *cell_size(dem), mask)
    for how in ({}, options):
        net = dem.hydro.route(3, sinks, **how).compute()
        assert_cells(floats(net.elevation), elevation)
        assert_cells(net.flow_direction, codes)
        assert_cells(net.flow_accumulation, oracles.accumulation(codes))
        filled = dem.hydro.fill_depressions(sinks=sinks, **how)
        assert_cells(filled, net.elevation)
        assert_cells(filled.hydro.flow_direction(**how), later_codes)
        assert_cells(dem.hydro.depression_depth(sinks=sinks, **how), elevation - z)
    assert (codes == later_codes).all() or (sea != later_sea).any()


@given(
    coasts(), coarse_tilings, st.sampled_from(["cross", "drain"]), st.sampled_from(["auto", None])
)
def test_directions_of_an_unfilled_coast(dem, options, voids, sea):
    z = floats(dem)
    surface = oracles.voids_standing(z) if voids == "cross" else z
    codes = oracles.routed(z, surface, oracles.level_sea(z) & bool(sea), *cell_size(dem))
    for how in ({}, options):
        assert_cells(dem.hydro.flow_direction(voids=voids, sea=sea, **how), codes)
    for method in ("rho8", "dinf", "mfd"):
        whole = dem.hydro.flow_direction(method, voids=voids, sea=sea)
        unrouted = whole == 255 if method == "rho8" else whole.isnull()
        assert (unrouted == (codes == 255)).all()
    assert_same(dem.hydro.flow_direction("mfd", voids=voids, sea=sea, **options), whole)


@given(coasts(), coarse_tilings)
def test_the_epsilon_fill(dem, options):
    z = floats(dem)
    surface, sea = oracles.fill_with_voids(z), oracles.level_sea(z)
    codes = oracles.routed(z, surface, sea, *cell_size(dem))
    # For the oracle's paths, the sea's cells are sinks.
    expected = oracles.tilted(surface, np.where(sea & (z == 0), 0, codes), 0.01)
    tilted = dem.hydro.fill_depressions(0.01, **options).compute()
    np.testing.assert_allclose(tilted, np.where(np.isnan(z), np.nan, expected), rtol=0, atol=1e-12)
    assert not np.signbit(tilted.values[sea & (z == 0)]).any()
    assert_same(tilted, dem.hydro.fill_depressions(0.01))


@given(coasts(), coarse_tilings, st.sampled_from([2, 5]))
def test_breaching_aims_at_no_void_and_cuts_no_sea(dem, options, reach):
    z = floats(dem)
    sea = oracles.level_sea(z)
    standing = np.where(sea, z, oracles.voids_standing(z))
    cut = np.where(np.isnan(z), np.nan, oracles.breached(standing, reach, sea=sea))
    expected = np.where(np.isnan(z), np.nan, oracles.fill_with_voids(cut))
    assert_cells(floats(dem.hydro.breach_depressions(reach, **options).compute()), expected)


@given(coasts(), coarse_tilings, st.sampled_from(["found", "masked", "stated"]))
def test_hand_down_to_the_shore(dem, options, kind):
    net = (dem.hydro.mask_sea(1) if kind == "masked" else dem).hydro.route(6)
    codes, z, streams = net.flow_direction.values, floats(net.elevation), net.streams.values

    def above(cells):
        stream = next((cell for cell in cells if streams[cell] and z[cell] == z[cell]), None)
        beyond = tuple(np.add(cells[-1], oracles.STEPS[codes[cells[-1]]]))
        if stream is not None or not oracles.inside(z, beyond):
            return np.nan if stream is None else z[cells[0]] - z[stream]
        if kind == "stated":
            return z[cells[0]] + 3
        level = 0 if z[beyond] == 0 else 1 if kind == "masked" else np.nan
        return z[cells[0]] - level if z[cells[-1]] <= level + 50 else np.nan

    for how in ({}, options):
        hand = net.hydro.hand(sea_level=-3 if kind == "stated" else None, **how).hand
        assert_cells(hand, oracles.per_cell(codes, above, np.nan))


@pytest.fixture(params=[None, 3, 8, (13, 21)], ids=lambda size: f"tiles-{size}")
def _tiled(request):
    options = {} if request.param is None else {"engine": "tiled", "tile_size": request.param}
    with xdrain.set_options(**options):
        yield


def falling_south(heights, width=20):
    return np.repeat(np.array(heights, float)[:, None], width, axis=1)


def plateau():
    return np.pad(np.zeros((12, 12)), 3, constant_values=5)


def polder():
    z = np.pad(np.full((14, 14), -4.0), 2, constant_values=3)
    z[8, :2] = 0
    return z


@pytest.mark.usefixtures("_tiled")
@pytest.mark.parametrize(
    "z",
    [
        falling_south(range(19, -1, -1)),
        falling_south([3, 2, 1, *[0] * 10, -7, -14, -28]),
        plateau(),
        polder(),
    ],
    ids=["last-row", "contour", "plateau", "polder"],
)
def test_these_are_not_sea(z):
    net = raster(z).hydro.route().compute()
    assert_same(net, raster(z).hydro.route(sea=None))
    assert (net.flow_accumulation > 0).all()


@pytest.mark.usefixtures("_tiled")
@pytest.mark.parametrize(("depth", "is_sea"), [(8, True), (7, False)])
def test_a_sea_holds_a_square_of_eight(depth, is_sea):
    net = raster(falling_south([3, 2, 1, *[0] * depth])).hydro.route(4).compute()
    assert_cells(net.elevation[3:], np.zeros((depth, 20)))
    assert (net.flow_direction[3:] == 255).all() == (not net.streams.any()) == is_sea
    assert (net.flow_direction[:3] == 4).all()


@pytest.mark.usefixtures("_tiled")
@pytest.mark.parametrize(("rows", "lower", "is_sea"), [(8, 1, True), (8, 2, False), (11, 2, True)])
def test_lower_ground_beside_a_sea(rows, lower, is_sea):
    """20 heights touch it, so 2 are a tenth. But they are under a hundredth of 220 cells."""
    z = falling_south([2, 1, *[0] * rows])
    z[1, 7 : 7 + lower] = -1
    assert (raster(z).hydro.route().flow_direction[-1, 0] == 255) == is_sea


@pytest.mark.usefixtures("_tiled")
def test_a_polder_that_is_filled_to_0_stays_land_in_route():
    z = falling_south([5, -1, -1, 1, *[0] * 9])
    z[:, [0, -1]], z[3, 9] = 5, 0
    net = raster(z).hydro.route().compute()
    assert (net.elevation[1:3, 1:-1] == 0).all()
    assert (net.flow_direction[:3] != 255).all()
    assert net.flow_accumulation[2].max() > 10


@pytest.mark.usefixtures("_tiled")
def test_a_collar_of_0_ends_rivers_but_is_no_shore():
    z = np.pad(falling_south([903, 902, 901], width=4), 8)
    net = raster(z).hydro.route(99).hydro.hand()
    assert_cells(net.flow_direction != 255, z > 0)
    assert net.hand.isnull().all()
    assert_cells(net.hydro.hand(sea_level=0).hand, np.where(z, z, np.nan))


def test_a_pit_below_the_sea_is_not_breached_across_it():
    z = falling_south([5, 3, 1, *[0] * 9])
    z[1, 10] = -1
    breached = raster(z).hydro.breach_depressions()
    assert not breached[3:].any()
    assert (breached.hydro.route().flow_direction[3:] == 255).all()


def test_the_shores_limit_is_in_metres():
    net = raster(falling_south([160, 150, *[0] * 8]), units="ft").hydro.route(99)
    assert net.hydro.hand().hand[0, 0] == 160
    assert net.hydro.hand(z_factor=1).hand[0, 0].isnull()


def test_a_masked_seas_level_survives_a_store_and_another_elevation(tmp_path):
    dem = raster(falling_south([9, 7, 2, -30]))
    dem.hydro.mask_sea(2).hydro.route(99).hydro.to_zarr(tmp_path / "a.zarr")
    net = xr.open_zarr(tmp_path / "a.zarr")
    for hand in (net.hydro.hand().hand, net.hydro.hand(dem).hand):
        assert_cells(hand[:, 5], [7, 5, np.nan, np.nan])


def test_0_as_the_marker_of_nodata_is_no_sea():
    net = raster(falling_south([2, 1, *[0] * 9]), dtype="i2", nodata=0).hydro.route(99)
    assert net.hydro.hand().hand.isnull().all()


def test_a_sea_is_not_searched_as_a_flat(monkeypatch):
    monkeypatch.setattr("xdrain._algorithms.routing.bitset._MAX_BLOCKS", 20)
    dem = raster(falling_south([2, 1, *[0] * 90], width=90))
    for call in (xdrain.route, xdrain.flow_direction, xdrain.breach_depressions):
        call(dem)
    with pytest.raises(ValueError, match="too large to drain"):
        dem.hydro.route(sea=None)


@pytest.mark.parametrize("sea", [True, "yes", 0])
def test_a_mistaken_sea(sea):
    with pytest.raises(ValueError, match='sea must be "auto" or None'):
        raster([[1]]).hydro.route(sea=sea)
