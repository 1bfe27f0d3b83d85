"""Depressions' labels, their table and their sinks, against searches of one cell at a time."""

import heapq
import math

import numpy as np
import oracles
import pytest
from helpers import (
    assert_cells,
    cell_size,
    counted,
    dems,
    floats,
    masks,
    no_computing,
    raster,
    tilings,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import ndimage

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")
void_rules = st.sampled_from(["cross", "drain"])


def filled(z, sinks, voids):
    return oracles.fill_with_voids(z, sinks) if voids == "cross" else oracles.fill(z, sinks)


def labelled(z, level):
    bodies, count = ndimage.label(level > z, oracles.EIGHT)
    labels = np.zeros(z.shape, np.int64)
    for body in (bodies == i + 1 for i in range(count)):
        labels[body] = 1 + np.where(body, z, np.inf).argmin()
    return labels


def deep_pits(z, sinks, voids, depth):
    """From each cell, flood until the water is that deep, or meets an outlet or a lower cell."""
    ground = oracles.voids_standing(z, sinks).astype(z.dtype) if voids == "cross" else z
    ends, found = oracles.outlets(ground, sinks), np.zeros(z.shape, bool)
    for start in map(tuple, np.argwhere(z == z)):
        queue, seen = [(z[start], start)], {start}
        while True:
            height, cell = heapq.heappop(queue)
            found[start] = height > z[start] and height - z[start] >= z.dtype.type(depth)
            is_lower = z[cell] < z[start] or (z[cell] == z[start] and cell < start)
            if found[start] or ends[cell] or is_lower:
                break
            for other in {other for _, other in oracles.around(cell)} - seen:
                seen.add(other)
                heapq.heappush(queue, (ground[other], other))
    return found


@settings(max_examples=settings().max_examples // 4)
@given(dems(), tilings, void_rules, st.data())
def test_labels(dem, options, voids, draw):
    z, sinks = floats(dem), draw.draw(masks(dem)).values
    labels = dem.hydro.depressions(sinks=sinks, voids=voids, **options)
    assert_cells(labels, labelled(z, filled(z, sinks, voids)))


@settings(max_examples=settings().max_examples // 4)
@given(dems(longest=10), tilings, void_rules, st.data())
def test_table(dem, options, voids, draw):
    z, sinks = floats(dem), draw.draw(masks(dem)).values
    table = dem.hydro.depression_table(sinks=sinks, voids=voids)
    tiled = dem.hydro.depression_table(sinks=sinks, voids=voids, **options)
    assert_frame_equal(tiled, table, check_exact=True)

    level, area = filled(z, sinks, voids), math.prod(cell_size(dem))
    labels, depths = labelled(z, level), (level - z).astype("f4" if dem.dtype == "f4" else "f8")
    assert table.label.tolist() == np.unique(labels[labels > 0]).tolist()
    codes = dem.hydro.route(sinks=sinks, voids=voids).flow_direction.values
    for row in table.itertuples():
        body, lowest = labels == row.label, divmod(row.label - 1, z.shape[1])
        assert (row.geometry.y, row.geometry.x) == (dem.y[lowest[0]], dem.x[lowest[1]])
        assert (row.area, row.level) == (body.sum() * area, level[lowest])
        assert row.depth == depths[lowest]
        assert row.volume == math.fsum(depths[body]) * area
        paths = [list(oracles.path(codes, tuple(cell))) for cell in np.argwhere(body)]
        spill = min((len(path), path[1]) for path in paths if len(path) > 1)[1]
        assert (row.spill_y, row.spill_x) == (dem.y[spill[0]], dem.x[spill[1]])
        assert level[spill] == row.level
        assert not body[spill]


@settings(max_examples=settings().max_examples // 2)
@given(dems(), tilings, void_rules, st.sampled_from([1, 0, 0.1, 0.3, 2, 30]), st.data())
def test_sinks(dem, options, voids, depth, draw):
    z, sinks = floats(dem), draw.draw(masks(dem)).values
    cells = draw.draw(st.sampled_from([0, 0, 2, 5]))
    labels = labelled(z, filled(z, sinks, voids))
    large = np.bincount(labels.ravel())[labels] >= cells
    heights = z.astype("f4") if dem.dtype == "f4" else z
    area = cells * math.prod(cell_size(dem))
    found = dem.hydro.find_sinks(depth, min_area=area, sinks=sinks, voids=voids, **options).values
    assert_cells(found, deep_pits(heights, sinks, voids, depth) & large | sinks)
    left = dem.hydro.depression_depth(sinks=found, voids=voids).values[large]
    assert not ((left >= depth) & (left > 0)).any()


def trough(*heights, dtype=None, **keywords):
    """One row between high walls."""
    return raster(np.pad([heights], ((1, 1), (0, 0)), constant_values=99), dtype=dtype, **keywords)


def columns_of(mask):
    return np.nonzero(mask.values)[1].tolist()


def test_of_equal_pits_the_first_is_the_lower(tiling):
    dem = trough(9, 2, 2, 4, 2, 7, 2, 9)
    assert columns_of(dem.hydro.find_sinks(3)) == [1, 6]
    assert columns_of(dem.hydro.find_sinks(2)) == [1, 4, 6]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_pit_is_as_deep_as_subtraction_says(dtype):
    floors = np.arange(-90, 90) / 100
    dem = raster(np.round(floors[:, None, None] + np.pad([[0]], 1, constant_values=1) / 2, 2))
    dem = dem.astype(dtype)
    assert_cells(dem.hydro.find_sinks(0.5), dem.hydro.depression_depth() >= 0.5)


def test_a_level_shore_that_leads_nowhere_is_no_way_out(tiling):
    (row,) = (dem := trough(9, 5, 1, 2, 2, 5, 5, 0)).hydro.depression_table().itertuples()
    assert row.spill_x == dem.x[5]


def test_a_polder_spills_into_the_sea():
    z = np.zeros((30, 30), "f4")
    z[:, 20:], z[10:13, 20:25] = 3, -2
    dem = raster(z)
    for options in ({}, {"engine": "tiled", "tile_size": 10}):
        (row,) = dem.hydro.depression_table(**options).itertuples()
        assert (row.volume, row.level, row.spill_x) == (30, 0, dem.x[19])
        assert columns_of(dem.hydro.find_sinks(2, **options)) == [20]


def test_feet():
    dem, foot = trough(9, 2, 3, 5, 1, dx=10, crs=2264), 1200 / 3937
    (row,) = dem.hydro.depression_table().itertuples()
    assert (row.depth, row.level) == (3, 5)
    assert (row.area, row.volume) == pytest.approx((200 * foot**2, 500 * foot**3))
    assert dem.hydro.depression_table(z_factor=1).volume[0] == pytest.approx(500 * foot**2)
    assert dem.hydro.find_sinks(3, min_area=row.area).sum() == 1
    assert dem.hydro.find_sinks(3, min_area="19 m2").sum() == 0


def test_degrees_and_one_reading():
    z = np.random.default_rng(0).random((20, 24))
    dem = raster(z, 0.5, crs=4326, origin=(10, 80))
    lazy, reads = counted(dem, 12)
    table = lazy.hydro.depression_table(tile_size=12)
    assert set(reads.values()) == {1}
    assert_frame_equal(table, dem.hydro.depression_table(), check_exact=True)
    labels, areas = dem.hydro.depressions(), dem.hydro.cell_area()
    volumes = ndimage.sum(dem.hydro.depression_depth() * areas, labels, table.label)
    np.testing.assert_allclose(table.volume, volumes, rtol=1e-13)
    least = np.sort(table["area"])[len(table) // 2]
    found = lazy.hydro.find_sinks(0, min_area=least, tile_size=12).values
    assert set(labels.values[found]) == set(table.label[table["area"] >= least])


def test_a_cluster_gives_the_same_table_of_a_turned_slice(client):
    dem = xdrain.synthetic_dem((60, 70)).compute().round()
    turned = dem[::-1, ::-1].T.expand_dims("band").chunk()
    table = turned.hydro.depression_table(tile_size=35)
    assert_frame_equal(table, dem.hydro.depression_table(), check_exact=True)


def test_a_dataset_keeps_its_sinks_through_routing():
    dem = trough(9, 2, 8, 7, 8, 3, 9)
    dataset = dem.to_dataset(name="dem").hydro.find_sinks(2, sinks=dem == 7)
    net = dataset.hydro.route()
    assert columns_of(net.sinks) == [1, 3, 5]
    assert_cells(net.elevation, dem)
    assert columns_of(dataset.hydro.find_sinks(6, sinks=False).sinks) == [1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda dem: dem.hydro.find_sinks(-1), "min_depth must be"),
        (lambda dem: dem.hydro.find_sinks(1, min_area=-1), "min_area must be"),
        (lambda dem: dem.hydro.find_sinks(1, min_area="1 pond"), "min_area must be.*ha"),
        (lambda dem: dem.hydro.route(ground=False).hydro.find_sinks(1), "already filled"),
        (lambda dem: dem.hydro.depressions(voids="fill"), "voids must be"),
        (lambda dem: dem.hydro.depressions().hydro.route(), "needs elevations"),
        (lambda dem: dem.expand_dims(time=2).hydro.depression_table(), "one 2-D raster"),
        (lambda dem: dem.assign_attrs(units="ell").hydro.depression_table(), "z_factor"),
    ],
)
def test_a_mistake_is_named_before_any_work(call, cause):
    with no_computing(), pytest.raises(ValueError, match=cause):
        call(xdrain.synthetic_dem(2000))


@pytest.fixture
def prairie(data):
    return xdrain.open_dem(data / "misc" / "prairie_lidar.tif").compute()


def test_the_prairies_volumes_are_those_of_its_depths(prairie):
    table = prairie.chunk().hydro.depression_table(tile_size=256)
    volume = (prairie.hydro.depression_depth().astype("f8") * prairie.hydro.cell_area()).sum()
    assert table.volume.sum() == pytest.approx(float(volume), rel=1e-12)


def test_the_prairies_sinks_keep_its_potholes(prairie):
    net = prairie.hydro.route(sinks=prairie.hydro.find_sinks(0.5))
    assert (net.elevation - prairie).max() < 0.5 < prairie.hydro.depression_depth().max()
