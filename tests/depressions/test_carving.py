"""Carving, against its definition on the whole array."""

import dask
import numpy as np
import oracles
import pytest
from helpers import (
    assert_cells,
    assert_same,
    cell_size,
    counted,
    dems,
    floats,
    masks,
    raster,
    tilings,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import xdrain

OUTSIDE = 0


def carved(dem, dx, dy, sinks, voids):
    """The codes by Kruskal's algorithm over every saddle, one cell at a time."""
    sea = oracles.level_sea(dem)
    standing = oracles.voids_standing(dem, sinks) if voids == "cross" else dem
    codes = oracles.routed(dem, standing, sea, dx, dy, sinks)
    z = np.where(sea & np.isnan(dem), np.nan, standing)
    sea_voids = np.isnan(z) & ~np.isnan(standing)
    floors, count = ndimage.label(((codes == 0) & ~sinks) | sea_voids, oracles.EIGHT)

    def way_down(cell):
        cells = [cell]
        while oracles.inside(z, cell) and codes[cell] not in (0, 255):
            cell = dict(oracles.around(cell))[codes[cell]]
            cells.append(cell)
        return cells

    def place(cell):
        if not oracles.inside(z, cell):
            return (-np.inf, -1)
        higher = sum(oracles.at(z, other) > z[cell] for _, other in oracles.around(cell))
        return (np.fmax(z[cell], -np.inf), higher, cell)

    ring = [(row - 1, col - 1) for row, col in np.ndindex(z.shape[0] + 2, z.shape[1] + 2)]
    paths, places = ({cell: of(cell) for cell in ring} for of in (way_down, place))
    basin = {
        cell: floors[path[-1]] if oracles.inside(z, path[-1]) else OUTSIDE
        for cell, path in paths.items()
    }
    saddles = [
        (cell, other)
        for cell in np.ndindex(z.shape)
        for _, other in oracles.around(cell)
        if places[other] < places[cell]
    ]
    group, tree = np.arange(count + 1), []
    for a, b in sorted(saddles, key=lambda pair: (places[pair[0]], places[pair[1]])):
        if group[basin[a]] != group[basin[b]]:
            group[group == group[basin[a]]] = group[basin[b]]
            tree += [(a, b), (b, a)]

    out, exits, drained = codes.copy(), np.zeros(z.shape, bool), [OUTSIDE]
    for lower in drained:
        for start, target in tree:
            if basin[target] == lower and basin[start] not in drained:
                drained.append(basin[start])
                for cell in paths[start]:
                    out[cell] = next(code for code, to in oracles.around(cell) if to == target)
                    target = cell
                exits[target] = True
    rest = (floors > 0) & ~exits
    out[rest] = oracles.d8(np.where(floors > 0, 1.0, 2.0), sinks=~rest)[rest]
    return np.where(sea_voids, 255, out)


@st.composite
def coasts(draw):
    """A sea in the west, behind whose dike lie polders. Voids cut through the dike."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = 9, draw(st.integers(3, 7))
    land = rng.integers(-3, 4, shape).astype(float)
    land[:, 0] = rng.choice([1, 3, np.nan], 9)
    land[1:-1, 1:-1][rng.random((7, shape[1] - 2)) < 0.15] = np.nan
    land[[0, -1], 0] = 2
    return raster(np.pad(land, ((0, 0), (8, 0))), dtype=np.float32)


@st.composite
def landscapes(draw):
    """A DEM, and the keywords that carve it."""
    dem = draw(dems() | coasts())
    voids = draw(st.sampled_from(["cross", "cross", "drain"]))
    return dem, {"sinks": draw(masks(dem)), "voids": voids, "depressions": "carve"}


def expected(dem, keywords):
    return carved(floats(dem), *cell_size(dem), keywords["sinks"].values, keywords["voids"])


@settings(max_examples=settings().max_examples * 2 // 3)
@given(landscapes())
def test_carved_paths_follow_the_definition_have_no_loop_and_never_climb_the_fill(landscape):
    dem, keywords = landscape
    net, filled = dem.hydro.route(**keywords), dem.hydro.route(**keywords | {"depressions": "fill"})
    assert_cells(net.flow_direction, expected(dem, keywords))
    assert_same(net.elevation, filled.elevation)
    codes, z = net.flow_direction.values, floats(dem.copy(data=net.elevation.values))
    for code in (0, 255):
        assert_cells(codes == code, filled.flow_direction == code)
    for cells in oracles.paths(codes).values():  # Which refuses a loop.
        heights = z[tuple(np.transpose(cells))]
        assert (np.diff(heights[~np.isnan(heights)]) <= 0).all()


@settings(max_examples=settings().max_examples // 4)
@given(landscapes(), tilings)
def test_any_tiles_follow_the_definition(landscape, options):
    dem, keywords = landscape
    fewest = np.ceil(np.divide(dem.shape, 4)).astype(int)  # The shared tests have smaller tiles.
    options["tile_size"] = tuple(np.maximum(options["tile_size"], fewest).tolist())
    with dask.config.set(scheduler="sync"):
        codes = dem.chunk().hydro.route(**keywords, **options).flow_direction.values
    assert_cells(codes, expected(dem, keywords))


def test_a_river_keeps_to_its_bend_behind_a_dam():
    z = np.full((7, 9), 20.0)
    z[1:6, 1:8] = 9
    bend = [(3, 1), (2, 2), (1, 3), (1, 4), (1, 5), (2, 6), (3, 7)]
    z[tuple(np.transpose(bend))] = np.arange(7, 0, -1)
    z[3, 8] = 10
    codes = raster(z).hydro.route(depressions="carve").flow_direction.values
    assert oracles.path(codes, bend[0]) == [*bend, (3, 8)]


def test_saddles_that_differ_only_in_float64_are_told_apart():
    z = np.full((3, 3), 2000.0)
    z[1] = 1000 + 1e-10, 0, 1000
    for heights, code in ((z, 1), (z[:, ::-1], 16)):
        assert raster(heights).hydro.route(depressions="carve").flow_direction[1, 1] == code


def test_a_tile_of_over_2_to_the_23_cells_is_carved_like_a_small_one():
    """The terrain lies at the end of the tile, where its cells' numbers are greatest."""
    z = xdrain.synthetic_dem((40, 2100), seed=1).values.round()
    wide = np.pad(z, ((4000, 0), (0, 0)), constant_values=np.nan)
    small, large = (
        raster(heights).hydro.route(depressions="carve", sea=None, engine="in_memory")
        for heights in (wide[3999:], wide)
    )
    assert_cells(large.flow_direction[3999:], small.flow_direction)


@pytest.mark.parametrize(("cache", "most"), [("disk", 1), ("evict", 18)])
def test_each_tile_is_read_a_fixed_number_of_times(cache, most):
    dem, reads = counted(xdrain.synthetic_dem(40).compute(), 20)
    dem.hydro.route(depressions="carve", tile_size=20, cache=cache, ground=False).compute()
    assert set(reads.values()) == {most}


def test_a_filled_surface_is_refused_since_its_valleys_are_buried():
    with pytest.raises(ValueError, match="already filled"):
        raster([[3, 2, 1]]).hydro.route(ground=False).hydro.route(depressions="carve")
