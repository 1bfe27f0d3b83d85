"""The ground stays the ground: what is measured after a fill, a breach or a burn."""

import geopandas as gpd
import numpy as np
import oracles
import pytest
import shapely
import xarray as xr
from helpers import (
    assert_cells,
    assert_same,
    dems,
    floats,
    in_memory_and_tiled,
    masks,
    no_computing,
    raster,
    tilings,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import ndimage

import xdrain
from xdrain.cli import main

pytestmark = pytest.mark.usefixtures("one_thread")

TERRAIN = "slope aspect hillshade curvature tpi tri roughness openness sky_view_factor".split()


tiles = in_memory_and_tiled((41, 30), 23)


def valley(side_slope):
    """All its 4,100 cells leave at the east end of row 20."""
    rows, cols = np.mgrid[:41, :100]
    return raster(101 - 0.01 * cols + side_slope * abs(rows - 20), 10, crs=32633)


def lines(*paths):
    """Through (column, row) pairs of a raster of 10 m cells, at the centres of those."""
    placed = (np.array(path) * (10, -10) + (500_005, 3_999_995) for path in paths)
    return gpd.GeoDataFrame(geometry=[shapely.LineString(path) for path in placed], crs=32633)


@pytest.fixture
def dammed():
    """A steeper valley, with a road of 3 m across it."""
    dem = valley(0.5) + 0.1 * np.arange(100)[::-1]
    dem[:, 60] += 3
    return dem


CULVERT, RIVER = lines([(58, 20), (62, 20)]), lines([(50, 20), (105, 20)])
STEERED = {
    "filled": lambda dem: dem.hydro.route(100),
    "breached": lambda dem: dem.hydro.route(100, depressions="breach"),
    "carved": lambda dem: dem.hydro.route(100, depressions="carve"),
    "named": lambda dem: dem.rename("dem").hydro.route(100, name="surface"),
    "named, then burned": lambda dem: (
        dem.rename("dem").hydro.route(name="surface").hydro.burn_streams(RIVER, 5)
    ),
    "burned": lambda dem: dem.to_dataset(name="dem").hydro.burn_streams(RIVER, 5).hydro.route(100),
    "given": lambda dem: dem.hydro.burn_streams(RIVER, 5).hydro.route(100, ground=dem),
    "assigned": lambda dem: dem.hydro.route(100, ground=False).assign(ground=dem),
}


@pytest.mark.parametrize("how", STEERED)
def test_terrain_and_depressions_are_those_of_the_ground(dammed, how):
    net = STEERED[how](dammed)
    for call in (*TERRAIN, "color_relief", "depression_depth", "depressions"):
        assert_cells(getattr(xdrain, call)(net)[call], getattr(xdrain, call)(dammed))
    assert_cells(net.hydro.find_sinks(1).sinks, dammed.hydro.find_sinks(1))
    assert net.hydro.depression_table().equals(dammed.hydro.depression_table())
    drawn = (xdrain.plot(one, Figure().subplots()) for one in (net, dammed.rename("elevation")))
    assert_cells(*(ax.images[0].get_array() for ax in drawn))


def test_a_variable_that_is_named_is_taken_as_given(dammed):
    net = dammed.hydro.route()
    assert_cells(net.hydro.slope(variable="elevation").slope, net.elevation.hydro.slope())
    assert (net.hydro.slope().slope != net.elevation.hydro.slope()).any()
    with pytest.raises(ValueError, match="already filled"):
        net.hydro.depressions(variable="elevation")


@given(dems(), tilings)
def test_the_ground_is_the_dem_unchanged(dem, options):
    net = dem.hydro.route(**options)
    assert net.ground.dtype == dem.dtype
    assert_cells(net.ground, dem)
    assert_cells(net.ground.hydro.slope(), dem.hydro.slope())  # So it has the same nodata.


def test_the_ground_shares_no_memory_with_the_dem(dammed):
    assert not np.shares_memory(dammed.hydro.route().ground.values, dammed.values)


def test_which_calls_keep_a_ground(dammed):
    dataset, net = dammed.to_dataset(name="dem"), dammed.hydro.route()
    without = (
        dammed.hydro.route(ground=False),
        net.hydro.route(ground=False),
        dataset.hydro.route(name="surface"),
        dataset.hydro.fill_depressions(),
        dataset.hydro.breach_depressions(),
        dataset.hydro.burn_streams(RIVER, 1, name="burned"),
        dammed.hydro.fill_depressions().hydro.route(),
        dammed.hydro.burn_streams(RIVER, 1).hydro.route(),
    )
    assert not any("ground" in one for one in without)
    for one in (
        net.hydro.route(),
        net.hydro.fill_depressions(1e-3),
        net.hydro.breach_depressions(),
        net.hydro.burn_streams(RIVER, 1).hydro.route(),
        dataset.hydro.burn_buildings(RIVER, 1).hydro.burn_streams(RIVER, 1),
    ):
        assert_cells(one.ground, dammed)


def test_new_heights_outdate_the_ground(dammed):
    net = dammed.hydro.route().assign(elevation=valley(0.1))
    assert_cells(net.hydro.slope().slope, valley(0.1).hydro.slope())
    assert_cells(net.hydro.route().ground, valley(0.1))
    assert "ground" not in net.hydro.route(name="surface")


def test_a_dem_that_stayed_is_not_lost_to_a_later_result(dammed, tiles):
    dataset = dammed.to_dataset(name="elevation")
    for steered in (
        dataset.hydro.route(name="surface"),
        dataset.hydro.fill_depressions(name="surface"),
        dataset.hydro.burn_streams(RIVER, 5, name="surface"),
    ):
        for again in (steered.hydro.route(), steered.hydro.fill_depressions(name="elevation")):
            assert_cells(again.ground, dammed)
            assert_cells(again.hydro.slope().slope, dammed.hydro.slope())
    with pytest.raises(ValueError, match="replace the Dataset's ground"):
        dammed.hydro.route().hydro.slope(name="ground")


def test_an_elevation_that_the_user_changed_leaves_its_ground_behind(dammed):
    net = dammed.hydro.route(41)
    shifted = net.assign(elevation=net.elevation + 30)
    expected = net.drop_vars("ground").hydro.inundation(2).depth
    np.testing.assert_allclose(shifted.hydro.inundation(2).depth, expected)
    assert "ground" not in shifted.hydro.route()
    assert "ground" not in shifted.hydro.fill_depressions()
    with pytest.raises(ValueError, match="already filled"):
        shifted.hydro.breach_depressions()
    mask = dammed.to_dataset(name="dem").assign(ground=(dammed > 105).astype("u1"))
    filled = mask.hydro.fill_depressions()
    assert_cells(filled.hydro.slope().slope, filled.dem.hydro.slope())


def test_a_ground_that_is_given_serves_the_same_call(dammed, tiles):
    cut = dammed.hydro.fill_depressions().hydro.route(depressions="breach", ground=dammed)
    assert_same(cut, dammed.hydro.route(depressions="breach"))
    burned = dammed.hydro.burn_streams(RIVER, 5).hydro.route(41)
    expected = burned.hydro.hand(dammed).hydro.inundation(2).depth
    assert_cells(burned.hydro.inundation(2, ground=dammed).depth, expected)


def test_a_users_own_variable_of_that_name_is_not_replaced(dammed):
    dataset = xr.Dataset({"dsm": dammed, "ground": valley(0.5)})
    with pytest.raises(ValueError, match="'ground' of its own"):
        dataset.hydro.route()
    for net in (dataset.hydro.route(ground="ground"), dataset.hydro.route(ground=False)):
        assert_cells(net.ground, valley(0.5))
    assert_same(dammed.to_dataset(name="ground").hydro.route(), dammed.hydro.route())


@pytest.mark.parametrize("way", ["breach", "carve"])
def test_breaching_and_carving_start_again_from_the_ground(dammed, way, tiles):
    expected = dammed.hydro.route(100, depressions=way)
    assert_same(dammed.hydro.route(9).hydro.route(100, depressions=way)[list(expected)], expected)
    named = dammed.hydro.route(9).hydro.route(100, depressions=way, name="cut")
    assert_cells(named.hydro.hand().hand, expected.hydro.hand().hand)
    with no_computing():
        lazy = dammed.chunk()
        for filled in (lazy.hydro.fill_depressions(), lazy.hydro.route(ground=False)):
            with pytest.raises(ValueError, match="already filled"):
                filled.hydro.route(depressions=way)
            with pytest.raises(ValueError, match="already filled"):
                filled.hydro.breach_depressions()
        with pytest.raises(ValueError, match="undo the burn"):
            STEERED["burned"](lazy).hydro.route(depressions=way)


CORRECTIONS = {
    "burn_culverts": [CULVERT],
    "fill_voids": [],
    "hydroflatten": [lines([(10, 18), (14, 22)]).envelope],
    "mask_sea": [100.2],
}


@pytest.mark.parametrize("call", CORRECTIONS)
def test_a_correction_starts_from_the_ground_and_replaces_both(dammed, call, tiles):
    dammed[5, 5] = np.nan

    def correct(data):
        return getattr(xdrain, call)(data, *CORRECTIONS[call])

    expected = correct(dammed)
    net = correct(dammed.hydro.route(100).hydro.slope().hydro.hand())
    assert set(net) == {"elevation", "ground"}
    assert_cells(net.elevation, expected)
    assert_cells(net.ground, expected)
    assert_cells(correct(net).ground, correct(expected))
    named = correct(STEERED["named"](dammed))
    assert set(named) == {"dem", "surface"}
    assert_cells(named.dem, expected)
    assert_cells(named.hydro.route().elevation, expected.hydro.fill_depressions())
    with pytest.raises(ValueError, match="undo the burn"):
        correct(STEERED["burned"](dammed))


def test_culverts_in_a_fill_without_a_ground_are_refused(dammed):
    for filled in (dammed.hydro.fill_depressions(), dammed.hydro.route(ground=False)):
        with pytest.raises(ValueError, match="already filled"):
            filled.hydro.burn_culverts(CULVERT)


def test_curves_and_lines_leave_the_burn_out(tiles):
    dem = valley(0.5)
    burned = dem.hydro.burn_streams(RIVER, 5).hydro.route(300)
    plain = dem.hydro.route(300)
    for net in (burned.hydro.hand(elevation=dem), burned.assign(ground=dem)):
        assert_cells(net.ground, dem)
        np.testing.assert_allclose(net.hydro.stream_network()["slope"], [0.001])
        path = net.hydro.flow_paths([(500_005, 3_999_795)])
        np.testing.assert_allclose(path[["drop", "slope"]], [[0.99, 0.001]])
        flow = net.hydro.rating_curves([1]).discharge.item()
        assert flow == pytest.approx(8.68, abs=0.005)
        assert flow == pytest.approx(plain.hydro.rating_curves([1]).discharge.item(), rel=1e-3)
        np.testing.assert_allclose(net.hydro.upscale(10).river_slope[2, :-1], 0.001)
        area = net.hydro.upstream_area().upstream_area
        tangent = np.maximum(np.tan(np.radians(dem.hydro.slope())), 0.001)
        np.testing.assert_allclose(net.hydro.twi().twi, np.log(area / 10 / tangent), atol=1e-4)


def test_nothing_is_measured_on_a_burn_without_a_ground():
    net = valley(0.5).hydro.burn_streams(RIVER, 5).hydro.route(41)
    for call, *arguments in (["hand"], ["twi"], ["rating_curves", [1]], ["upscale", 5], ["slope"]):
        with pytest.raises(ValueError, match=r"burned.*ground=dem"):
            getattr(xdrain, call)(net, *arguments)
    assert net.hydro.stream_network()[["top", "bottom", "slope"]].isna().all(axis=None)
    assert net.hydro.flow_paths([(500_005, 3_999_795)])[["drop", "slope"]].isna().all(axis=None)
    with pytest.raises(ValueError, match="given as the ground are burned"):
        net.hydro.route(ground=net.elevation)


@settings(max_examples=settings().max_examples // 2)
@given(dems(), tilings, st.data())
def test_hand_after_a_burn_is_of_the_least_ground_upstream(dem, options, draw):
    burned = dem.hydro.burn_streams(draw.draw(masks(dem)), 7)
    net = burned.hydro.route(3, ground=dem)
    least = net.flow_direction.hydro.upstream(dem, "min").where(~np.isnan(floats(dem)))
    unburned = net.flow_direction.copy()
    del unburned.attrs["xdrain_burned"]
    expected = unburned.hydro.hand(least.drop_attrs(deep=False), net.streams)
    assert not (expected < 0).any()
    assert_cells(net.hydro.hand(**options).hand, expected)
    assert_cells(net.flow_direction.hydro.hand(dem, net.streams, **options), expected)
    assert not (net.hydro.stream_network()["slope"] < 0).any()
    assert not (net.hydro.hand().hydro.inundation(0, **options).depth > 0).any()


def test_no_discharge_wets_nothing_beside_a_burn(tiles):
    dem = valley(0.5)
    net = dem.hydro.burn_streams(lines([(-5, 23), (105, 23)]), 5).hydro.route(41).hydro.hand(dem)
    flood = net.hydro.inundation(discharge=0, curves=net.hydro.rating_curves([1, 2]))
    assert (flood.depth == 0).sum() == flood.hand.notnull().sum() > 4000
    assert flood.water_level.isnull().all()


ENTERING = {
    "to column 90": lines([(-5, 20), (90, 20)]),
    "with a gap": lines([(-5, 20), (48, 20)], [(52, 20), (105, 20)]),
    "whole": lines([(-5, 20), (105, 20)]),
}


@pytest.mark.parametrize("collar", [None, np.nan, 0])
@pytest.mark.parametrize("river", ENTERING)
def test_a_burn_opens_no_way_out_where_a_river_enters(river, collar, tiles):
    dem = valley(0.1)
    if collar is not None:
        padded = np.pad(dem.values, 9, constant_values=collar)
        dem = raster(padded, 10, crs=32633, origin=(499_910, 4_000_090))
    counts = dem.hydro.burn_streams(ENTERING[river], 5).hydro.route().flow_accumulation
    unburned = dem.hydro.route().flow_accumulation
    mouth = {"x": 500_995, "y": 3_999_795}
    # All the land beside a collar of 0 falls into it, with or without a burn.
    assert counts.sel(mouth) >= unburned.sel(mouth) >= (4100 if collar != 0 else 3800)


@pytest.mark.parametrize("gap", [5, 20, 40])
def test_nor_does_a_breach_of_the_burn(gap, tiles):
    river = lines([(-5, 20), (gap, 20)], [(gap + 4, 20), (105, 20)])
    net = valley(0.1).hydro.burn_streams(river, 5).hydro.route(depressions="breach")
    assert net.flow_accumulation[20, -1] == 4100


def test_a_burn_cuts_a_beach_and_leaves_the_sea(tiles):
    dem = valley(0.1) - 99
    dem[:, 69], dem[:, 70:] = 3, 0
    burned = dem.hydro.burn_streams(lines([(10, 20), (90, 20)]), 2)
    assert_cells(burned[20, 68:], [dem[20, 68] - 2, 1, *[0] * 30])
    assert (burned.hydro.route().flow_direction[:, 70:] == 255).all()


@given(dems(), tilings, st.data())
def test_a_burn_leaves_the_end_of_the_data_except_where_a_network_is_lowest(dem, options, draw):
    river = ndimage.binary_dilation(draw.draw(masks(dem)).values)
    z = floats(dem)
    nodata, _ = ndimage.label(np.pad(np.isnan(z), 1, constant_values=True), oracles.EIGHT)
    is_open = nodata == nodata[0, 0]
    at_end = ndimage.binary_dilation(is_open, oracles.EIGHT)[1:-1, 1:-1]
    levels = z.copy()
    for void in (nodata[1:-1, 1:-1] == i for i in range(2, nodata.max() + 1)):
        levels[void] = np.nanmin(z[ndimage.binary_dilation(void, oracles.EIGHT)])
    networks, count = ndimage.label(river & ~is_open[1:-1, 1:-1], oracles.EIGHT)
    lowest = np.array([np.nan, *(levels[networks == i + 1].min() for i in range(count))])
    is_burned = river & (~at_end | (z == lowest[networks]))
    burned = dem.hydro.burn_streams(river, 4, sea=None, **options)
    np.testing.assert_allclose(burned, z - 4 * is_burned, atol=1e-5)


def test_a_flood_is_as_deep_as_it_stands_above_the_ground(dammed, tiles):
    net = dammed.hydro.route(41)
    flood = net.hydro.inundation(0.5)
    # Behind the road, the river runs on a fill at the road's level.
    level, pond = dammed[20, 60].item() + 0.5, {"x": slice(50, 60), "y": slice(18, 23)}
    np.testing.assert_allclose(flood.water_level[pond], level)
    np.testing.assert_allclose(flood.depth[pond], level - dammed[pond])
    assert_cells(flood.water_level.notnull(), flood.depth > 0)
    assert flood.depth.long_name == "depth of water"
    assert not net.hydro.inundation(0).depth.any()

    bare = net.drop_vars("ground").hydro.inundation(0.5)
    assert_cells(bare.depth, np.maximum(0.5 - net.hydro.hand().hand, 0))
    assert_cells(bare.water_level, flood.water_level)
    assert bare.depth.long_name == "depth of water above the routed surface"
    assert_cells(bare.hydro.inundation(0.5, ground=dammed).depth, flood.depth)
    assert {"q10", "q10_water_level"} <= set(net.hydro.inundation(1, name="q10"))


def test_a_cut_is_wet_only_where_a_river_runs_in_it(dammed, tiles):
    net = dammed.hydro.route(41, depressions="breach")
    flood = net.hydro.inundation(0.25)
    assert flood.depth[20, 60] == 0.25  # Below the road, as in a culvert.
    below_road = np.zeros(dammed.shape, bool)
    below_road[20, 70:] = True
    flood = net.assign(streams=(net.streams.dims, below_road)).hydro.inundation(2)
    assert flood.depth[20, 59] > 0
    assert flood.depth[20, 60] == 0


def test_a_flood_on_hand_of_other_heights_counts_no_fill_twice(dammed):
    net = dammed.rename("elevation").hydro.route(41)
    own = net.hydro.hand(dammed.rename("elevation"))
    expected = np.maximum(1 - own.hand, 0)
    assert_cells(own.hydro.inundation(1).depth, expected)
    assert "water_level" not in own.hydro.inundation(1)
    for flood in (
        own.hydro.inundation(1, ground=dammed),
        net.hydro.hand("ground").hydro.inundation(1),
    ):
        assert_cells(flood.depth, expected)
        np.testing.assert_allclose(flood.water_level, (dammed + expected).where(expected > 0))
    with pytest.raises(ValueError, match="the elevation that HAND was measured on"):
        own.drop_vars("streams").hydro.inundation(1, ground=dammed)
    with pytest.raises(ValueError, match="needs a Dataset"):
        own.hand.hydro.inundation(1, ground=dammed)
    with pytest.raises(ValueError, match="one unit"):
        net.hydro.inundation(1, ground=dammed.assign_attrs(units="ft"))


@pytest.mark.parametrize("method", ["rho8", "dinf", "mfd"])
@pytest.mark.parametrize("depressions", ["fill", "breach"])
def test_route_takes_the_methods_of_flow_direction(method, depressions, tiles):
    dem = xdrain.synthetic_dem(50).compute()
    more = {"rho8": {"seed": 3}, "dinf": {}, "mfd": {"exponent": 2}}[method]
    net = dem.hydro.route("1 ha", depressions=depressions, method=method, **more)
    steps = net[["elevation", "ground"]].hydro.flow_direction(method, **more)
    assert_same(steps.hydro.flow_accumulation().hydro.streams("1 ha")[list(net)], net)
    with pytest.raises(ValueError, match='gives only method="d8"'):
        dem.hydro.route(depressions="carve", method=method)


def test_stores_keep_the_ground_and_geotiffs_do_not(dammed, tmp_path):
    net = dammed.hydro.route()
    net.hydro.to_zarr(tmp_path / "a.zarr")
    net.to_netcdf(tmp_path / "a.nc")
    for name in ("a.zarr", "a.nc"):
        assert_cells(xr.open_dataset(tmp_path / name).hydro.slope().slope, dammed.hydro.slope())
        assert_cells(xdrain.open_dem(tmp_path / name), net.elevation)
    assert not any("ground" in path[-10:] for path in net.hydro.to_cog(tmp_path / "a.tif"))
    (alone,) = net.ground.hydro.to_cog(tmp_path / "b.tif")
    assert_cells(xdrain.open_dem(alone), dammed)


def test_the_command_line_keeps_and_reads_the_ground(dammed, tmp_path, monkeypatch):
    def run(command):
        return main([*command.split(), "-q"])

    monkeypatch.chdir(tmp_path)
    dammed.hydro.to_cog("dem.tif")
    CULVERT.to_file("culvert.gpkg")
    RIVER.to_file("river.gpkg")
    gpd.GeoSeries.from_xy([500_995], [3_999_795], crs=32633).to_file("mouth.gpkg")
    assert run("route dem.tif net.zarr") == run("route dem.tif net.tif") == 0
    assert_cells(xr.open_zarr("net.zarr").ground, dammed)
    assert len(list(tmp_path.glob("net_*.tif"))) == 3

    assert run("terrain net.zarr slope.tif --products slope") == 0
    assert_cells(xdrain.open_dem("slope.tif"), dammed.hydro.slope())
    assert run("route net.zarr open.zarr --burn-culverts culvert.gpkg") == 0
    assert_cells(xr.open_zarr("open.zarr").ground, dammed.hydro.burn_culverts(CULVERT))
    assert run("route net.zarr cut.tif --breach --products elevation") == 0
    assert_cells(xdrain.open_dem("cut.tif"), dammed.hydro.breach_depressions())
    assert run("route net_elevation.tif cut.zarr --breach") == 1
    assert run("route net_elevation.tif cut.zarr --breach --ground dem.tif") == 0
    assert_cells(xr.open_zarr("cut.zarr").elevation, dammed.hydro.breach_depressions())

    assert run("route dem.tif burned.zarr --burn-streams river.gpkg --stream-depth 5") == 0
    for source in ("dem.tif", "net.zarr", "burned.zarr"):
        assert run(f"delineate {source} mouth.gpkg out.gpkg --stats elevation --overwrite") == 0
        mean = gpd.read_file("out.gpkg", layer="watersheds")["elevation_mean"].item()
        assert mean == pytest.approx(dammed.mean().item())


@pytest.mark.parametrize("tile_size", [None, 200])
def test_carolina(data, tile_size, tmp_path):
    dem = xdrain.open_dem(data / "carolina/dem.tif")
    with xdrain.set_options(tile_size=tile_size):
        dem.hydro.route("5 km2").hydro.hand().hydro.to_zarr(tmp_path / "net.zarr")
        net = xr.open_zarr(tmp_path / "net.zarr")
        level = (net.hydro.slope().slope == 0) * dem.hydro.cell_area()
        assert level.sum().values / 1e6 == pytest.approx(0.02, abs=0.005)

        (west, south, east, north), crs = dem.rio.bounds(), dem.rio.crs
        across = [shapely.LineString([(west, y), (east, y)]) for y in np.linspace(south, north, 9)]
        culverts = gpd.GeoSeries(across, crs=crs).segmentize(99)
        assert_cells(net.hydro.burn_culverts(culverts).elevation, dem.hydro.burn_culverts(culverts))

        flood = net.hydro.inundation(3).compute()
        above = (flood.water_level - dem).fillna(0).where(flood.hand.notnull())
        np.testing.assert_allclose(flood.depth, above, atol=1e-4)
        assert flood.depth.max() > 12
