"""Catchments that may go on beyond the DEM: `edge_contamination`, and the column `truncated`."""

import dask
import numpy as np
import pytest
import xarray as xr
from helpers import assert_cells, counted, dems, floats, globe, raster, tilings
from hypothesis import given
from oracles import paths

import xdrain


def tiled(size):
    return {} if size is None else {"engine": "tiled", "tile_size": size}


def centres(net, rows, cols):
    y, x = net.flow_direction.dims
    return np.column_stack([net[x].values[cols], net[y].values[rows]])


def by_the_definition(net):
    """Walk every path. The heights are in metres, and any sea is at 0 beside low land."""
    codes, z = net.flow_direction.values, floats(net.elevation)
    walks = paths(codes)

    def around(cell):
        return [(cell[0] + r - 1, cell[1] + c - 1) for r, c in np.ndindex(3, 3)]

    def is_exposed(cell):
        def is_sea(other):
            on_grid = 0 <= other[0] < z.shape[0] and 0 <= other[1] < z.shape[1]
            return on_grid and z[other] == 0

        return any(other not in walks and not is_sea(other) for other in around(cell))

    def is_over_a_saddle(cell, other):
        way_out = walks[other][-1]
        is_apart = walks[cell][-1] != way_out or len(walks[cell]) - 1 > 48
        is_low = z[cell] <= z[way_out] + 5 and z[other] <= z[way_out] + 5
        return is_apart and is_low and len(walks[other]) - 1 <= 32 and is_exposed(way_out)

    flagged = np.zeros(z.shape, bool)
    for cell, path in walks.items():
        others = [other for other in around(cell) if other in walks]
        if (len(path) > 1 and is_exposed(cell)) or any(is_over_a_saddle(cell, o) for o in others):
            flagged[tuple(np.transpose(path))] = True
    return flagged


@given(dems(), tilings)
def test_against_the_definition(dem, options):
    net = dem.hydro.route(sea=None)
    with dask.config.set(scheduler="sync"):
        for how in ({}, options):
            flagged = net.hydro.edge_contamination(**how).edge_contamination
            assert_cells(flagged, by_the_definition(net))


@pytest.mark.parametrize("size", [None, 30, (70, 45)])
def test_against_the_definition_where_paths_are_long(size):
    dem = xdrain.synthetic_dem((100, 120)).compute()
    dem = dem.copy(data=1 + 40 * (dem.values - dem.values.min()) / np.ptp(dem.values))
    dem[40:, :12] = 0
    net = dem.hydro.route()
    assert_cells(
        net.hydro.edge_contamination(**tiled(size)).edge_contamination, by_the_definition(net)
    )


def river_through_a_hollow(depth, length=20):
    """A river runs east along row 10. The west edge cuts a hollow in its bed, which drains west.

    The valley's sides fall away to the north and the south edge, far below the river.
    """
    rows, cols = np.mgrid[:21, :120]
    bed = np.where(
        cols < length, 300 - depth * (1 - cols / (length - 1)), 300 - 0.1 * (cols - length)
    )
    sides = np.select([abs(rows - 10) < 9, abs(rows - 10) == 9], [20 * abs(rows - 10), 170], -99)
    return raster(bed + sides, 30, crs=32633)


@pytest.mark.parametrize("size", [None, 7, (21, 20)])
@pytest.mark.parametrize(
    ("depth", "length", "unit", "expected"),
    [(4, 20, "m", True), (6, 20, "m", False), (15, 20, "ft", True), (4, 40, "m", False)],
)
def test_a_river_that_enters_in_a_hollow(depth, length, unit, expected, size):
    net = river_through_a_hollow(depth, length).assign_attrs(units=unit).hydro.route()
    gauge, options = centres(net, [10], [100]), tiled(size)
    flagged = net.hydro.edge_contamination(**options).edge_contamination
    assert flagged[10, 100] == expected
    assert net.hydro.delineate(gauge, **options)["truncated"].item() == expected
    assert net.hydro.catchment_stats(gauge, "elevation", **options).truncated.item() == expected


def test_truncated_is_the_same_for_each_gauge_alone_in_small_tiles(data):
    """Alone, a watershed has only the tiles near it read, and its hollow may lie in another."""
    net = xdrain.open_dem(data / "carolina/dem.tif")[112:337, 125:375].compute().hydro.route()
    flagged = net.hydro.edge_contamination().edge_contamination.values
    plain = net.flow_direction.hydro.edge_contamination().values
    by_hollows = np.argwhere(flagged & ~plain)
    others = np.argwhere(~flagged & (net.flow_accumulation.values > 50))
    rng = np.random.default_rng(0)
    with dask.config.set(scheduler="sync"):
        for row, col in [*rng.permutation(by_hollows)[:12], *rng.permutation(others)[:8]]:
            basins = net.hydro.delineate(centres(net, [row], [col]), distance=0, **tiled(24))
            assert basins["truncated"].item() == flagged[row, col]


def test_a_hollow_across_the_date_line():
    """The hollow ends beside nodata, 20 columns west of the saddle, on the globe's other side."""
    z = river_through_a_hollow(4).values
    z = np.roll(np.pad(z, [(0, 0), (60, 0)], constant_values=np.nan), -75, axis=1)
    net = globe(z).hydro.route(voids="drain").compute()
    for size in (None, 15):
        assert net.hydro.edge_contamination(**tiled(size)).edge_contamination[10, 60]
        basins = net.hydro.delineate(centres(net, [10], [60]), distance=0, **tiled(size))
        assert basins["truncated"].item()


def test_a_watershed_amid_a_tile_reads_no_other():
    net = xdrain.synthetic_dem(480).compute().hydro.route()
    lazy = {name: counted(net[name], 160) for name in ("elevation", "flow_direction")}
    stored = xr.Dataset({name: array for name, (array, _) in lazy.items()})
    rows, cols = np.nonzero(net.flow_accumulation.values[230:250, 230:250] == 5)
    stored.hydro.delineate(centres(net, rows + 230, cols + 230), distance=0, tile_size=160)
    for _, reads in lazy.values():
        assert list(reads) == [(160, 160)]


@pytest.mark.parametrize("size", [None, 7])
@pytest.mark.parametrize(
    ("rim", "unit", "is_clip"), [(49, "m", False), (51, "m", True), (160, "ft", False)]
)
def test_high_land_beside_a_sea_at_0_is_a_clip_line(rim, unit, is_clip, size):
    """A crater in the sea slopes inward to a sink. Its outermost cells fall into the sea."""
    rings = np.max(abs(np.mgrid[-14:15, -14:15]), axis=0)
    dem = raster(np.where(rings > 5, 0, rim - 5 + rings), 30, units=unit)
    net = dem.hydro.route(sinks=rings == 0)
    assert net.hydro.edge_contamination(**tiled(size)).edge_contamination[14, 14] == is_clip


@pytest.mark.parametrize("size", [None, 128])
def test_a_collar_of_0_flags_the_same_rivers_as_one_of_nodata(data, size):
    dem = xdrain.open_dem(data / "carolina/dem.tif").compute()
    rows, cols = np.indices(dem.shape)
    inside = np.hypot(rows - 225, cols - 250) < 150
    net, with_nan = (dem.where(inside, collar).hydro.route() for collar in (0, np.nan))
    counts, whole = (one.flow_accumulation.values for one in (net, dem.hydro.route()))
    is_river = counts >= 300
    expected = with_nan.hydro.edge_contamination().edge_contamination.values[is_river]
    flagged = net.hydro.edge_contamination(**tiled(size)).edge_contamination.values[is_river]
    assert_cells(flagged, expected)

    gauges = centres(net, *np.nonzero(is_river))[::20]
    basins = net.hydro.delineate(gauges, distance=0, **tiled(size))
    assert_cells(basins["truncated"], expected[::20])
    has_lost = (counts < whole / 2)[is_river]
    assert flagged[has_lost].mean() > 0.85


def test_the_shares_of_real_rivers_that_are_flagged(data):
    """Crop three DEMs to their middle halves, and see which river cells lose their land."""
    lost, kept = [], []
    for name, side in [
        ("carolina/dem.tif", None),
        ("taudem-eno/enogeo.tif", None),
        ("srtm/gabon_N00E010-011_3s.tif", 600),
    ]:
        dem = xdrain.open_dem(data / name)[:side, :side].compute()
        middle = tuple(slice(size // 4, 3 * size // 4) for size in dem.shape)
        whole = dem.hydro.route().flow_accumulation.values[middle]
        net = dem[middle].hydro.route()
        counts = net.flow_accumulation.values
        flagged = net.hydro.edge_contamination().edge_contamination.values
        is_river = np.pad(((whole >= 1000) & (counts >= 300))[10:-10, 10:-10], 10)
        lost += flagged[is_river & (counts < whole / 2)].tolist()
        kept += flagged[is_river & (counts > 0.98 * whole)].tolist()

        gauges = centres(net, *np.nonzero(is_river))
        for size in (None, 100):
            stats = net.hydro.catchment_stats(gauges, "elevation", distance=0, **tiled(size))
            assert_cells(stats.truncated, flagged[is_river])
    assert np.mean(lost) >= 0.85
    assert np.mean(kept) <= 0.25
