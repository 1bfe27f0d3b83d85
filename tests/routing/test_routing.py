"""The main job, against its definitions and against inputs that break other tools."""

import dask.array as da
import numpy as np
import oracles
import pytest
from helpers import (
    assert_cells,
    assert_same,
    cell_size,
    counted,
    dems,
    directions,
    floats,
    masks,
    raster,
    tilings,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import xdrain
from xdrain._algorithms.catchments.basins import Basins
from xdrain._algorithms.routing.accumulation import CountCells
from xdrain._algorithms.tiles.box import Box

BOWL = [[250, 260, 265, 270], [240, 200, 200, 210], [230, 220, 225, 205]]
HOLE = [[250, 260, 265, 270], [240, -9999, 100, 210], [230, 220, 225, 205]]

pytestmark = pytest.mark.usefixtures("one_thread")


def some_sinks(draw, dem):
    sinks = draw.draw(st.none() | masks(dem))
    return sinks, None if sinks is None else sinks.values


@given(dems(), tilings, st.data())
def test_fill_and_depth(dem, options, draw):
    sinks, mask = some_sinks(draw, dem)
    expected = oracles.fill(floats(dem), mask)
    for how in ({}, options):
        filled = dem.hydro.fill_depressions(sinks=sinks, voids="drain", **how)
        assert filled.dtype == dem.dtype
        assert_cells(floats(filled), expected)
        depth = dem.hydro.depression_depth(sinks=sinks, voids="drain", **how)
        assert_cells(depth, (expected - floats(dem)).astype(depth.dtype))


@pytest.mark.parametrize("seed", range(4))
def test_fill_where_whole_tiles_are_level_or_nodata(seed):
    random = np.random.default_rng(seed)
    terraces = random.choice([np.nan, 1, 2, 3, 4, 5, 6], (5, 5))
    z = np.kron(terraces, np.ones((4, 4)))
    dem, sinks = raster(z), random.random(z.shape) < 0.005
    how = {"sinks": dem.copy(data=sinks), "engine": "tiled", "tile_size": 4}
    assert_cells(dem.hydro.fill_depressions(voids="drain", **how), oracles.fill(z, sinks))
    crossed = np.where(np.isnan(z), np.nan, oracles.fill_with_voids(z, sinks))
    assert_cells(dem.hydro.fill_depressions(**how), crossed)


@given(dems(), tilings, st.data())
def test_directions_of_an_unfilled_dem_and_their_accumulation(dem, options, draw):
    sinks, mask = some_sinks(draw, dem)
    expected = oracles.d8(floats(dem), *cell_size(dem), mask)
    for how in ({}, options):
        codes = dem.hydro.flow_direction(sinks=sinks, voids="drain", sea=None, **how)
        assert_cells(codes, expected)
        assert_cells(codes.hydro.flow_accumulation(**how), oracles.accumulation(expected))


@given(dems(longest=22), tilings, st.sampled_from(["cross", "drain"]), st.data())
def test_route(dem, options, voids, draw):
    sinks, mask = some_sinks(draw, dem)
    z = floats(dem)
    surface = (oracles.fill_with_voids if voids == "cross" else oracles.fill)(z, mask)
    codes = oracles.d8(surface, *cell_size(dem), mask)
    counts = oracles.accumulation(codes)
    assert mask is not None or (codes != 0).all()
    for how in ({}, options):
        net = dem.hydro.route(3, sinks, voids, sea=None, **how).compute()
        assert_cells(floats(net.elevation), np.where(np.isnan(z), np.nan, surface))
        assert_cells(net.flow_direction, codes)
        assert_cells(net.flow_accumulation, counts)
        assert_cells(net.streams, counts >= 3)


@pytest.mark.parametrize("tile_size", [7, 16, (61, 23)])
def test_wide_winding_flats(tile_size):
    dem = xdrain.synthetic_dem((120, 130), seed=5).compute()
    dem = dem.copy(data=np.round(dem.values / 8))
    expected = oracles.d8(oracles.fill(floats(dem)), 10, 10)
    assert_cells(dem.hydro.route().flow_direction, expected)
    assert_cells(dem.hydro.route(engine="tiled", tile_size=tile_size).flow_direction, expected)


@pytest.mark.parametrize("marker", [np.nan, -9999, -3.4028235e38, np.inf, -np.inf])
def test_forms_of_nodata(marker, tiling):
    z = np.full((5, 5), 9, np.float32)
    z[2:4, 2:4], z[4, 4], z[0, 0] = 1, 4, marker
    dem = raster(z, **({"nodata": marker} if marker == -9999 else {}))
    z = z.copy()
    z[2:4, 2:4] = 4
    assert_cells(dem.hydro.fill_depressions(), z)
    z[0, 0] = np.nan
    assert_cells(dem.hydro.route().flow_direction, oracles.d8(z))


def test_a_stray_marker_is_not_a_wall(tiling):
    z = np.repeat(np.arange(6, 0, -1, dtype=np.float32)[:, None], 5, axis=1)
    z[3] = 9.96921e36
    assert_cells(raster(z).hydro.fill_depressions(), z)
    assert_cells(raster(z).hydro.flow_direction()[:4, 2], [4, 4, 4, 255])


def test_a_hole(tiling):
    dem = raster(HOLE, dtype="i2", nodata=-9999)
    assert_cells(dem.hydro.fill_depressions(voids="drain"), HOLE)
    net = dem.hydro.route()
    assert_cells(net.elevation[1], [240, -9999, 205, 210])
    assert net.flow_direction[1, 1] == 1
    assert net.flow_accumulation[2, 3] == 12
    assert_cells(dem.hydro.fill_depressions().hydro.flow_direction(), net.flow_direction)
    apart = dem.hydro.fill_depressions(voids="drain").hydro.flow_direction(voids="drain")
    assert_cells(dem.hydro.route(voids="drain").flow_direction, apart)


def test_a_shifted_or_undeclared_marker_is_an_error(tiling):
    dem = raster([[5, 6], [7, -32768]], dtype="i2", _FillValue=-32768)
    with pytest.raises(ValueError, match=r"-32718.0 at row 1, column 1.*declare"):
        (dem + 50.0).hydro.route().compute()
    with pytest.raises(ValueError, match=r"-9999.*declare"):
        raster(HOLE, dtype="f4", _FillValue=np.nan).hydro.flow_direction().compute()


def test_minus_9999_is_a_depth_where_another_marker_is_declared(tiling):
    dem = raster(np.array(HOLE, "f4"))
    dem.encoding["_FillValue"] = -32768
    dem[2, 3] = -9999
    assert dem.hydro.fill_depressions().hydro.flow_direction()[2, 2] == 1


def test_an_integer_flat(tiling):
    filled = raster(BOWL).hydro.fill_depressions()
    assert_cells(filled[1], [240, 205, 205, 210])
    assert_cells(filled.hydro.flow_direction()[1, 1:3], [1, 2])


def test_the_sign_of_zero_does_not_depend_on_tiles(tiling):
    z = np.where(np.random.default_rng(0).random((6, 6)) < 0.5, 0.0, -0.0)
    z[1:5, 1:5] = -1
    assert not np.signbit(raster(z).hydro.fill_depressions().values[1:5, 1:5]).any()


@pytest.mark.parametrize("tile_size", [3, 64, 500])
def test_a_high_lake(tile_size):
    z = np.full((7, 202), np.nextafter(np.float32(3000), np.float32(4000)))
    z[1:-1, 1:-1] = z[3, -1] = 3000
    net = raster(z).hydro.route(engine="tiled", tile_size=tile_size).compute()
    assert_cells(net.elevation, z)
    assert net.flow_accumulation[3, -1] == z.size


def test_a_large_flat():
    z = np.full((2002, 2002), 2, np.int16)
    z[1:-1, 1:-1] = z[700, 0] = 1
    net = raster(z).hydro.route()
    assert net.flow_accumulation[700, 0] == z.size
    for tile_size in (1001, (333, 700)):
        assert_same(raster(z).hydro.route(engine="tiled", tile_size=tile_size), net)


def test_a_winding_channel_is_read_once():
    z = np.ones((129, 16))
    z[1::2, 1:-1] = z[2:-1:4, -2] = z[4:-1:4, 1] = z[1, 0] = 0
    dem, reads = counted(raster(z), (43, 8))
    net = dem.hydro.route(tile_size=(43, 8), cache="disk", ground=False).compute()
    assert net.flow_accumulation[1, 0] == z.size
    assert_cells(net.flow_direction, oracles.d8(z))
    assert set(reads.values()) == {1}


def test_a_zigzag_river():
    codes = np.full((40, 2), 255)
    codes[::2, 0], codes[1::2, 1] = 2, 8
    counts = directions(codes).hydro.flow_accumulation(engine="tiled", tile_size=(7, 1))
    assert_cells(counts.sum("x"), np.arange(1, 41))


@pytest.mark.parametrize("options", [{}, {"engine": "tiled", "tile_size": 9000}])
def test_counts_outgrow_narrow_types(options):
    assert directions(np.ones((1, 70_000))).hydro.flow_accumulation(**options)[0, -1] == 70_000


@pytest.mark.parametrize("options", [{}, {"engine": "tiled"}])
def test_counts_outgrow_float32(options):
    codes = np.ones((4097, 4097), np.uint8)
    codes[1::2] = 16
    codes[::2, -1] = codes[1::2, 0] = 4
    assert directions(codes).hydro.flow_accumulation(**options)[-1, -1] == 16_785_409


def test_cell_ids_outgrow_32_bits():
    """The two last tiles of a 63,000 x 80,000 grid, and a river that runs through both."""
    block = Box(62_996, 63_000, 79_992, 80_000, 63_000, 80_000)
    boxes = [block._replace(right=79_996), block._replace(left=79_996)]
    codes = np.full((4, 4), 255, np.uint8)
    codes[2] = 1
    source = codes.copy()
    source[2, 0] = 255  # The block's own rim needs no answer from above.
    river = np.pad(np.hstack([source, codes]), 1, constant_values=255)

    def sweep(operation, tiles):
        pairs = (
            operation.summarise(box, codes=tile) for box, tile in zip(boxes, tiles, strict=True)
        )
        summaries, states = zip(*pairs, strict=True)
        (_, values), state = operation.merge(block, summaries)
        answers = operation.descend(boxes, state, values)
        return np.hstack(list(map(operation.finish, boxes, states, answers)))[2]

    assert_cells(sweep(CountCells(), [source, codes]), np.arange(8))
    assert_cells(sweep(Basins(), [river[:, :6], river[:, 4:]]), [0] + [62_999 * 80_000] * 7)


def test_a_grid_of_five_billion_cells_builds():
    codes = directions(da.full((63_000, 80_000), 255, np.uint8, chunks=4096))
    assert codes.hydro.flow_accumulation().shape == (63_000, 80_000)


def test_oblong_cells(tiling):
    dem = raster([[9, 9, 9], [9, 5, 4], [9, 3, 9]], dx=10, dy=30)
    assert dem.hydro.flow_direction()[1, 1] == 1


def test_a_loop_is_an_error_with_a_location(tiling):
    with pytest.raises(ValueError, match=r"loop through row 0, column [01]"):
        directions([[1, 16]]).hydro.flow_accumulation().compute()


@pytest.mark.parametrize("code", [5, 247])
def test_an_illegal_code_is_an_error_with_a_location(code, tiling):
    codes = [[1, 1, 1], [1, 1, code]]
    with pytest.raises(ValueError, match=f"{code} at row 1, column 2"):
        directions(codes).compute()
    with pytest.raises(ValueError, match=f"{code} at row 1, column 2"):
        directions(np.ones((2, 3))).copy(data=codes).hydro.flow_accumulation().compute()


def test_streams_leave_out_nodata(tiling):
    assert_cells(raster([[np.nan, 2.5, 1, 3e38]]).hydro.streams(2), [[0, 1, 0, 0]])
    assert_cells(raster([[99, 2, 1]], nodata=99).hydro.streams(2), [[0, 1, 0]])


def test_synthetic_terrain_does_not_depend_on_chunks_or_size():
    whole = xdrain.synthetic_dem((300, 200), seed=1).compute()
    assert_same(xdrain.synthetic_dem((300, 200), seed=1, tile_size=(37, 51)), whole)
    assert_cells(xdrain.synthetic_dem(77, seed=1), whole[:77, :77])
    assert (xdrain.synthetic_dem((300, 200), seed=2) != whole).all()
    assert whole.dtype == np.float32
    assert whole.rio.crs.is_projected


def test_synthetic_terrain_has_depressions_at_every_scale():
    depth = xdrain.synthetic_dem(3000).compute().hydro.depression_depth()
    labels, _ = oracles.ndimage.label(depth.values > 0, oracles.EIGHT)
    sizes = np.bincount(labels.ravel())[1:]
    assert set(np.log10(sizes).astype(int)) >= set(range(6))


@pytest.mark.parametrize(
    ("depressions", "given_as"), [("fill", "array"), ("breach", "dataset"), ("carve", "masked")]
)
def test_a_named_surface_leaves_the_dem_and_later_calls_take_the_surface(depressions, given_as):
    dem = xdrain.synthetic_dem(40, seed=2).compute()
    dem = dem.hydro.mask_sea(-1e3) if given_as == "masked" else dem
    plain = dem.hydro.route(20, depressions=depressions)
    data = dem.to_dataset() if given_as == "dataset" else dem
    net = data.hydro.route(20, depressions=depressions, name="surface")
    assert list(net) == ["elevation", "surface", *list(plain)[1:-1]]
    assert_cells(net.elevation, dem)
    assert_cells(net.surface, plain.elevation)
    assert_cells(net.hydro.hand().hand, plain.hydro.hand().hand)
    assert_cells(net.hydro.twi().twi, plain.hydro.twi().twi)
    assert list(net.hydro.burn_buildings(dem > 0, 1, variable="elevation")) == [
        "ground",
        "elevation",
    ]


def test_vectors_and_maps_take_a_named_surface():
    dem = xdrain.synthetic_dem(40, seed=2).compute().hydro.mask_sea(-1e3)
    plain, net = dem.hydro.route(20), dem.hydro.route(20, name="surface")
    point = [(dem.x[20].item(), dem.y[20].item())]
    for call in (xdrain.delineate, xdrain.flow_paths):
        assert call(net, point).equals(call(plain, point))
    drawn = [xdrain.plot(one, ax=Figure().subplots()).images[0].get_array() for one in (net, plain)]
    assert_cells(*drawn)


def test_the_dems_own_name_replaces_it():
    dem = xdrain.synthetic_dem(20).compute()
    assert_same(dem.hydro.route(name="elevation"), dem.hydro.route())


@settings(max_examples=settings().max_examples // 4)
@given(dem=dems(), voids=st.sampled_from(["cross", "drain"]), data=st.data())
def test_routing_with_breaching_is_breaching_and_then_routing(dem, voids, data):
    keywords = {"sinks": data.draw(masks(dem)), "voids": voids, "sea": None}
    limits = data.draw(st.sampled_from([{}, {"max_distance": 2}, {"max_depth": 1}]))
    net = dem.hydro.route(depressions="breach", **keywords, **limits)
    breached = dem.hydro.breach_depressions(**keywords, **limits)
    assert_same(net.elevation.rename(None), breached.drop_vars("kept_sinks").rename(None))
    assert_cells(net.flow_direction, breached.hydro.route(**keywords).flow_direction)


@pytest.mark.parametrize("depressions", ["breach", "carve"])
def test_a_polder_stays_land_however_it_is_drained(depressions):
    z = np.full((20, 30), 5, np.int16)
    z[:, :10], z[9, 10:14], z[3:5, 9] = 0, -2, -32768
    net = raster(z, nodata=-32768).hydro.route(depressions=depressions)
    assert (net.elevation[9, 10:14] == 0).all()
    assert_cells(net.flow_direction == 255, (z == 0) | (z == -32768))
    assert (net.flow_direction != 0).all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"depressions": "cut"}, "depressions must be"),
        ({"max_distance": 5}, 'max_distance belongs to depressions="breach"'),
        ({"depressions": "carve", "max_depth": 0}, 'max_depth belongs to depressions="breach"'),
        ({"depressions": "breach", "max_distance": 0}, "max_distance must be"),
        ({"depressions": "breach", "max_depth": -1}, "max_depth must be"),
        ({"name": "streams"}, "another of route's results"),
    ],
)
def test_route_refuses_keywords_that_do_not_fit(keywords, message):
    with pytest.raises(ValueError, match=message):
        raster([[3, 2, 1]]).hydro.route(**keywords)
