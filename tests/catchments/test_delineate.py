"""Whole watersheds, their statistics and flow paths, against walks along the paths."""

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio.features
import shapely
import xarray as xr
from geopandas.testing import assert_geodataframe_equal
from helpers import assert_cells, assert_same, cell_size, counted, dems, directions, tilings, valley
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles import paths
from scipy import ndimage

import xdrain


def covered(shape, like):
    if shape.is_empty:
        return np.zeros(like.shape, bool)
    return shapely.contains_xy(shape, *np.meshgrid(like.x, like.y))


def assert_same_frame(found, expected):
    pd.testing.assert_frame_equal(found.to_wkb(), expected.to_wkb(), check_exact=True)


@st.composite
def with_outlets(draw):
    """A DEM, and for each outlet its shape and its cells: points, which may repeat, and lakes."""
    dem = draw(dems(11))
    assume(min(dem.shape) > 1)
    (dx, dy), rng = cell_size(dem), np.random.default_rng(draw(st.integers(0, 999)))
    shapes, masks = [], []
    for _ in range(draw(st.integers(1, 6))):
        (top, bottom), (left, right) = (np.sort(rng.integers(n, size=2)) for n in dem.shape)
        if rng.random() < 0.7:
            bottom, right = top, left
        x, y = dem.x.values[[left, right]], dem.y.values[[bottom, top]]
        box = shapely.box(x[0] - dx / 4, y[0] - dy / 4, x[1] + dx / 4, y[1] + dy / 4)
        shapes.append(box.centroid if (top, left) == (bottom, right) else box)
        masks.append(covered(box, dem))
    return dem, gpd.GeoSeries(shapes), masks


@settings(max_examples=settings().max_examples * 2 // 3)
@given(drawn=with_outlets(), options=tilings)
def test_watersheds_are_all_that_drains_to_their_outlets(drawn, options):
    dem, outlets, masks = drawn
    net = dem.hydro.route()
    walks, tainted = paths(net.flow_direction.values), net.hydro.edge_contamination()
    values = np.random.default_rng(0).normal(size=dem.shape)

    def tables():
        stats = net.hydro.catchment_stats(
            outlets, {"v": values}, ["mean", "std", "max"], distance=0
        )
        return net.hydro.delineate(outlets, distance=0), stats

    basins, stats = tables()
    for i, (row, mask) in enumerate(zip(basins.itertuples(), masks, strict=True)):
        inside = np.zeros(dem.shape, bool)
        for cell, path in walks.items():
            inside[cell] = any(mask[other] for other in path)
        assert row.geometry.is_valid
        assert_cells(covered(row.geometry, dem), inside)
        assert (row.label, row.found) == (i + 1, inside.any())
        assert (
            row.truncated == tainted.edge_contamination.values[inside].any() == stats.truncated[i]
        )
        if not row.found:
            assert np.isnan([row.area, row.outlet_x, stats.v_mean[i]]).all()
            continue
        assert (
            row.area == row.geometry.area == stats.area[i] == inside.sum() * np.prod(cell_size(dem))
        )
        found = [stats[name][i] for name in ("v_mean", "v_std", "v_max")]
        np.testing.assert_allclose(
            found, [rule(values[inside]) for rule in (np.mean, np.std, np.max)], 1e-12, 1e-14
        )
        if (outlets.geom_type == "Point").all():
            (cell,) = map(tuple, np.argwhere(mask))
            below = (n for other in walks[cell][1:] for n, one in enumerate(masks, 1) if one[other])
            assert row.downstream_label == next(below, 0)
    with xdrain.set_options(**options), dask.config.set(scheduler="sync"):
        again = tables()
    assert_same_frame(again[0], basins)
    assert_same(again[1], stats)


@settings(max_examples=settings().max_examples // 2)
@given(dem=dems(10), seed=st.integers(0, 99), options=tilings)
def test_flow_paths(dem, seed, options):
    net, (dx, dy) = dem.hydro.route().hydro.flow_length("upstream"), cell_size(dem)
    cells = [*map(tuple, np.random.default_rng(seed).integers(dem.shape, size=(4, 2)))]
    points = [(dem.x[col].item(), dem.y[row].item()) for row, col in cells]
    walks = paths(net.flow_direction.values)
    for way in ("downstream", "upstream"):
        lines = net.hydro.flow_paths(points, way)
        for line, cell in zip(lines.itertuples(), cells, strict=True):
            assert line.found == (cell in walks) != line.geometry.is_empty
            if not line.found:
                continue
            x, y, z = shapely.get_coordinates(line.geometry, include_z=True).T
            passed = np.round([(dem.y[0].item() - y) / dy, (x - dem.x[0].item()) / dx]).astype(int)
            path = list(dict.fromkeys(zip(*passed.tolist(), strict=True)))
            assert line.length == pytest.approx(line.geometry.length)
            if way == "downstream":
                assert path == walks[cell]
            else:
                assert (path[-1], path) == (cell, walks[path[0]][: len(path)])
                assert line.length == pytest.approx(net.flow_length[cell].item())
            heights = net.elevation.values[tuple(passed)]
            known = (heights == heights) & (heights != dem.nodata)
            assert_cells(z[known], heights[known])
            assert_cells(line.drop, z[0] - z[-1])
        with xdrain.set_options(**options), dask.config.set(scheduler="sync"):
            assert_same_frame(net.hydro.flow_paths(points, way), lines)


def at(row, col):
    return shapely.Point(500_005 + 10 * col, 3_999_995 - 10 * row)


@pytest.mark.parametrize("cache", ["retain", "disk"])
def test_gauges_keep_their_columns_and_the_lost_are_flagged(scheduler, cache):
    dam = shapely.LineString([at(0, 9), at(20, 9)])
    shapes = [at(9, 39), at(900, 0), shapely.Point(), at(10, 19), dam, at(900, 0).buffer(5)]
    columns = {"name": list("abcdef"), "area": [8e4, *[np.nan] * 5]}
    gauges = gpd.GeoDataFrame(columns, list("uvwxyz"), geometry=shapes, crs=32633).to_crs(4326)
    dem, reads = counted(valley(), 16)
    with xdrain.set_options(tile_size=16, cache=cache):
        net = dem.hydro.route(30) if scheduler == "threads" else valley().chunk().hydro.route(30)
        basins = net.hydro.delineate(gauges, area="area")
    assert set(reads.values()) <= {1}
    assert list(basins) == [
        *("name", "area_original", "label", "downstream_label", "area", "outlet_x", "outlet_y"),
        *("distance", "found", "truncated", "geometry"),
    ]
    assert (list(basins.index), basins.crs) == (list("uvwxyz"), 32633)
    assert (
        basins.found.tolist()
        == basins.truncated.tolist()
        == [True, False, False, True, True, False]
    )
    assert basins.downstream_label.tolist() == [0, 0, 0, 1, 4, 0]
    assert basins["area"].iloc[0] == 84_000
    np.testing.assert_allclose(basins["distance"], [10, np.nan, np.nan, 0, 0, np.nan], atol=1e-3)
    assert basins.geometry.iloc[0].contains(basins.geometry.iloc[3])
    labels = net.hydro.watershed(gauges.iloc[[3, 4]]).watershed
    assert (labels == 2).sum() * 100 == basins["area"].iloc[4]
    assert (labels > 0).sum() * 100 == basins["area"].iloc[3]


def test_bare_directions_snap_by_their_own_accumulation():
    codes = valley().hydro.flow_direction()
    assert codes.hydro.delineate(at(9, 39).coords)["area"].item() == 84_000
    assert codes.hydro.delineate(at(9, 20).coords, distance=0)["area"].item() < 2000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net: net.hydro.delineate([(0, 0)]), "every outlet is off the grid"),
        (lambda net: net.hydro.delineate([]), "no outlets"),
        (lambda net: net.hydro.delineate(at(1, 1).coords, distance=0, area=5), "leave one"),
        (lambda net: net.hydro.flow_paths([(0, 0)]), "every point is off the grid"),
        (lambda net: net.hydro.catchment_stats(at(1, 1).coords, "rain"), "no variable 'rain'"),
        (lambda net: net.elevation.hydro.flow_direction("dinf").hydro.delineate([(0, 0)]), "split"),
    ],
)
def test_mistakes(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(valley().hydro.route())


def test_a_loop_through_an_outlet_is_refused(tiling):
    codes = directions([[1, 1, 4], [64, 16, 16]])
    with pytest.raises(ValueError, match="loop"):
        codes.hydro.delineate([(codes.x[0].item(), codes.y[0].item())], distance=0)


@pytest.mark.parametrize("call", [xdrain.flow_paths, xdrain.delineate])
def test_points_that_snap_lost_are_not_said_to_be_off_the_grid(call):
    net = valley().hydro.route(500)
    lost = net.hydro.snap((net.x[0].item(), net.y[0].item()))
    with pytest.raises(ValueError, match=r"has a location\. If snap found"):
        call(net, lost)


def test_a_small_watershed_reads_few_tiles_of_a_stored_result():
    net = xdrain.synthetic_dem(768).compute().hydro.route(50)
    lazy = {name: counted(array, 96) for name, array in net.items()}
    stored = xr.Dataset({name: array for name, (array, _) in lazy.items()})
    # Where four tiles meet.
    counts = net.flow_accumulation[380:388, 380:388]
    gauge = counts.where(counts < 300).argmax(...)
    point = [(counts.x[gauge["x"]].item(), counts.y[gauge["y"]].item())]
    basins = stored.hydro.delineate(point, tile_size=96)
    assert_geodataframe_equal(basins, net.hydro.delineate(point))
    assert not lazy.pop("ground")[1]
    for _, reads in lazy.values():
        assert 0 < len(reads) <= 4  # Of 64.
        assert reads.total() <= 9


@pytest.mark.parametrize("direction", ["downstream", "upstream"])
@pytest.mark.parametrize("seed", range(4))
def test_flow_paths_read_only_the_tiles_that_they_touch(direction, seed):
    net = xdrain.synthetic_dem(240, seed=seed).compute().hydro.route(ground=False)
    rows, cols = np.nonzero(((net.flow_accumulation > 300) & (net.flow_accumulation < 900)).values)
    chosen = np.random.default_rng(seed).choice(rows.size, 3)
    points = np.column_stack([net.x[cols[chosen]], net.y[rows[chosen]]])
    lazy = {name: counted(net[name], 20) for name in ("flow_direction", "elevation")}
    stored = xr.Dataset({name: array for name, (array, _) in lazy.items()})
    paths = stored.hydro.flow_paths(points, direction, tile_size=20)
    assert_geodataframe_equal(paths, net.hydro.flow_paths(points, direction))

    if direction == "downstream":
        marks = xr.zeros_like(net.elevation)
        marks.values[rows[chosen], cols[chosen]] = 1
        cells = net.flow_direction.hydro.flow_accumulation(marks).values > 0
    else:
        cells = net.flow_direction.hydro.watershed(points).values > 0
    touched = cells.reshape(12, 20, 12, 20).any(axis=(1, 3))
    assert len(lazy["elevation"][1]) == touched.sum() < 72
    # Only a neighbour's own codes tell whether it drains into the watershed.
    around = ndimage.binary_dilation(cells, np.ones((3, 3)))
    allowed = around if direction == "upstream" else cells
    assert len(lazy["flow_direction"][1]) == allowed.reshape(12, 20, 12, 20).any(axis=(1, 3)).sum()


@pytest.mark.parametrize("tiles", [None, 25])
def test_catchment_stats_of_an_ensemble_are_those_of_its_members(tiles):
    dems = [xdrain.synthetic_dem(60, seed=seed).compute() for seed in range(3)]
    dem = xr.concat(dems, xr.DataArray(["a", "b", "c"], dims="member", name="member"))
    net = (dem.chunk(member=1, y=tiles, x=tiles) if tiles else dem).hydro.route(20)
    rain = dems[0].drop_attrs(deep=False) * xr.DataArray([1.0, 2.0], dims="time")
    points = [(dem.x[i].item(), dem.y[j].item()) for i, j in [(20, 30), (45, 12)]]
    table = net.hydro.catchment_stats(points, {"z": "elevation", "rain": rain}, iter(["mean"]))
    assert table.rain_mean.dims == ("label", "member", "time")
    assert table["area"].attrs == {"units": "m2"}
    assert np.unique(table["area"]).size > 2
    for name, one in zip("abc", dems, strict=True):
        alone = one.hydro.route(20).hydro.catchment_stats(points, {"z": "elevation", "rain": rain})
        xr.testing.assert_identical(table.sel(member=name, drop=True), alone)
    with pytest.raises(ValueError, match="member"):
        net.hydro.catchment_stats(points, dem.assign_coords(member=["c", "b", "a"]))


def test_nested_gauges_in_the_pyrenees(data):
    dem = xdrain.open_dem(data / "srtm/pyrenees_N41-42E001_3s.tif").compute()
    net = dem.hydro.route(1000).hydro.upstream_area()
    # Along the longest river, so that each lies in the next.
    mouth = net.upstream_area.argmax(...)
    river = net.hydro.flow_paths([(net.x[mouth["x"]].item(), net.y[mouth["y"]].item())], "upstream")
    vertices = river.get_coordinates().values
    gauges = vertices[np.linspace(150, len(vertices) - 1, 25).astype(int)]
    lazy = net.chunk(512)
    basins, stats = (
        lazy.hydro.delineate(gauges),
        lazy.hydro.catchment_stats(gauges, dem.rename("z")),
    )
    assert basins.downstream_label.tolist() == [*range(2, 26), 0]
    areas, geod = dem.hydro.cell_area().values, basins.crs.get_geod()
    for row, mean in zip(basins.itertuples(), stats.z_mean.values, strict=True):
        upstream = net.upstream_area.sel(x=row.outlet_x, y=row.outlet_y, method="nearest").item()
        assert row.area == pytest.approx(upstream, 1e-14)
        assert geod.geometry_area_perimeter(row.geometry)[0] == pytest.approx(upstream, 1e-6)
        inside = rasterio.features.geometry_mask(
            [row.geometry], dem.shape, dem.rio.transform(), invert=True
        )
        known = inside & ~np.isnan(dem.values)
        assert mean == pytest.approx(np.average(dem.values[known], weights=areas[known]), 1e-12)
    assert (inside & ~known).any()  # It has voids.
