"""Values upstream and downstream, weighted lengths and contamination, against walks along paths."""

import math

import dask
import numpy as np
import pyproj
import pytest
import xarray as xr
from helpers import assert_cells, cell_size, dems, directions, raster, tilings, valley
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import paths

import xdrain

RULES = {"sum": math.fsum, "min": min, "max": max, "mean": lambda some: math.fsum(some) / len(some)}


def combined(op, values):
    known = [value for value in values if value == value]
    return RULES[op](known) if known or op == "sum" else np.nan


def drawn(dem, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(dem.shape) < 0.1, np.nan, rng.normal(size=dem.shape))
    return dem.hydro.route().flow_direction, values, rng.random(dem.shape) < 0.15


def cut(path, until):
    return path[: next((i + 1 for i, cell in enumerate(path) if until[cell]), None)]


def tiled(options, call):
    with xdrain.set_options(**options), dask.config.set(scheduler="sync"):
        return call().values


@settings(max_examples=settings().max_examples // 2)
@given(dem=dems(10), seed=st.integers(0, 99), op=st.sampled_from(list(RULES)), options=tilings)
def test_upstream_and_downstream(dem, seed, op, options):
    codes, values, until = drawn(dem, seed)
    walks, (above, below) = paths(codes.values), np.full((2, *dem.shape), np.nan)
    for cell, path in walks.items():
        above[cell] = combined(op, [values[other] for other in walks if cell in walks[other]])
        below[cell] = combined(op, [values[other] for other in cut(path, until)])
    np.testing.assert_allclose(
        tiled(options, lambda: codes.hydro.upstream(values, op)), above, 1e-14
    )
    if op != "mean":
        found = tiled(options, lambda: codes.hydro.downstream(values, op, until=until))
        np.testing.assert_allclose(found, below, 1e-15)


@settings(max_examples=settings().max_examples // 2)
@given(
    dem=dems(10), seed=st.integers(0, 99), flags=st.tuples(*[st.booleans()] * 4), options=tilings
)
def test_lengths_with_weights_and_until(dem, seed, flags, options):
    (codes, values, until), (dx, dy) = drawn(dem, seed), cell_size(dem)
    weighs, ends, skipna, is_down = flags
    weights = abs(values) if weighs else np.ones(dem.shape)
    walks = {cell: cut(path, until & ends) for cell, path in paths(codes.values).items()}

    def length(path):
        steps = np.hypot(*(np.diff(path, axis=0) * (dy, dx)).T)
        return (np.nansum if skipna else np.sum)(steps * [weights[cell] for cell in path[:-1]])

    expected = np.full(dem.shape, np.nan)
    for cell, path in walks.items():
        arriving = (other[: other.index(cell) + 1] for other in walks.values() if cell in other)
        if not is_down:
            expected[cell] = np.max([length(other) for other in arriving])
        elif until[path[-1]] or not ends:
            expected[cell] = length(path)
    keywords = {"weights": weights if weighs else None, "until": until if ends else None}
    way = "downstream" if is_down else "upstream"
    found = tiled(options, lambda: codes.hydro.flow_length(way, skipna=skipna, **keywords))
    np.testing.assert_allclose(found, expected, 1e-12, 1e-12)


def test_one_huge_weight_costs_other_paths_no_digits():
    codes, weights = valley().hydro.flow_direction(), np.full((21, 40), 1 / 3)
    expected = codes.hydro.flow_length("upstream", weights=weights)[15:]
    weights[0, 0] = 1e18
    assert_cells(codes.hydro.flow_length("upstream", weights=weights)[15:], expected)


def test_a_result_keeps_its_own_steps():
    def rain(*years):
        return xr.DataArray(np.ones(len(years)), {"time": list(years)}) * valley()

    net = valley().assign_coords(time=0).hydro.route().hydro.upstream(rain(2020, 2021), "sum")
    assert_cells(net.hydro.upstream(rain(2030, 2031), "sum").time, [2030, 2031])
    with pytest.raises(ValueError, match="differs along 'time' from the Dataset's upstream_sum"):
        net.hydro.upstream(rain(2030, 2031), "max")
    with pytest.raises(ValueError, match="differ along 'time'"):
        net.hydro.basins().hydro.zonal_stats({"a": rain(2020), "b": rain(2030)})


def test_a_mean_weighs_by_ground_area():
    codes = directions(np.full((40, 1), 4), dx=1, origin=(0, 80), crs=4326)
    values, areas = np.arange(40.0)[:, None], codes.hydro.cell_area().values
    assert codes.hydro.upstream(values, "mean")[-1] == pytest.approx(
        np.average(values, weights=areas)
    )
    assert areas.sum() == pytest.approx(codes.hydro.upstream_area()[-1].item())


def test_a_cells_area_outlives_the_dem_and_reads_no_cell():
    net = valley().to_dataset(name="dem").hydro.cell_area().hydro.route()
    assert (net.cell_area == 100).all()


@pytest.mark.parametrize(
    ("crs", "x", "y"),
    [
        (4326, np.arange(0, 360, 0.25), np.arange(40, 60, 0.25)),  # As ERA5, but south-up.
        (4326, np.arange(-1, 0.3, 0.004), np.arange(52, 51, -0.003)),
        (3857, np.arange(-9e4, 9e4, 700), np.arange(6.8e6, 6.6e6, -700)),
        (27700, np.arange(5.2e5, 5.5e5, 1000), np.arange(1.9e5, 1.7e5, -1000)),
    ],
)
def test_each_cell_takes_the_value_under_its_centre(crs, x, y):
    """The grid lies on both sides of Greenwich."""
    sinks = directions(np.zeros((70, 90)), dx=600, origin=(513_000, 200_000), crs=27700)
    values = xr.DataArray(np.arange(y.size * x.size).reshape(y.size, -1), {"y": y, "x": x})
    to_theirs = pyproj.Transformer.from_crs(27700, crs, always_xy=True)
    east, north = to_theirs.transform(*np.meshgrid(sinks.x, sinks.y))
    cols = np.floor((east - x[0]) / (x[1] - x[0]) + 0.5 + 1e-9).astype(int)
    rows = np.floor((north - y[0]) / (y[1] - y[0]) + 0.5 + 1e-9).astype(int)
    cols = cols % x.size if x.size == 1440 else cols
    inside = (cols >= 0) & (cols < x.size) & (rows >= 0) & (rows < y.size)
    expected = np.where(inside, rows * x.size + cols, np.nan)
    values = values.rio.write_crs(crs)
    assert_cells(sinks.hydro.flow_accumulation(values), expected)
    lazy = xr.concat([values, -values], "time").transpose("x", "time", "y").chunk(97)
    assert_cells(sinks.hydro.upstream(lazy, "max", tile_size=(33, 50)), [expected, -expected])


def test_values_that_miss_the_grid_are_refused():
    codes = valley().hydro.flow_direction()
    far = raster(np.ones((3, 3)), 1, origin=(100, 10), crs=4326).rename("rain")
    with pytest.raises(ValueError, match=r"'rain' lies off the grid.*x from 100 to 103"):
        codes.hydro.upstream(far, "sum")
    with pytest.raises(ValueError, match="the raster has no CRS"):
        directions([[1, 1]]).hydro.flow_accumulation(far)
    with pytest.raises(ValueError, match="negative"):
        codes.hydro.flow_length("upstream", weights=-codes.astype(float))


def test_contamination(tiling):
    codes = directions(
        [[64, 4, 64, 64, 64], [16, 1, 4, 1, 1], [16, 16, 4, 1, 1], [4, 4, 4, 255, 4]]
    )
    expected = [[0, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 1, 1, 1], [0, 0, 1, 0, 0]]
    assert_cells(codes.hydro.edge_contamination(), expected)


@pytest.mark.parametrize("masked", [False, True])
def test_the_sea_is_no_cause_of_contamination(masked):
    rows, cols = np.mgrid[:40, :40]
    island = np.maximum(12 - np.hypot(rows - 20, cols - 20) + 2 * np.sin(cols), 0)
    dem = raster(island).hydro.mask_sea() if masked else raster(island)
    net = dem.hydro.route()
    assert not net.hydro.edge_contamination().edge_contamination.any()
    if masked:  # Without the heights, the coast could be a clip line.
        assert net.flow_direction.hydro.edge_contamination().any()


def test_contamination_is_taudems(data):
    codes = xdrain.open_dem(data / "taudem-eno/enogeop.tif").hydro.as_flow_direction("taudem")
    found = codes.hydro.edge_contamination(tile_size=400).values
    assert 9000 < found.sum() < 11_000
    assert np.isnan(xdrain.open_dem(data / "taudem-eno/enogeoad8.tif").values[found]).all()
