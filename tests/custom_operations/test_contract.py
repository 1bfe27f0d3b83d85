"""Adding an operation: the recipe of the docs varied, and the mistakes that the engine catches."""

import numpy as np
import pytest
from helpers import assert_cells, dems, directions, floats, raster, tilings
from hypothesis import given

from xdrain._algorithms.paths.sweeps import FromDownstream, FromUpstream
from xdrain._algorithms.tiles.adjacency import inner, shifted
from xdrain._algorithms.tiles.compass import CODES, EASTWARD, NODATA, SOUTHWARD, donors
from xdrain._algorithms.tiles.contract import HEIGHTS, Input, Like, Local
from xdrain._algorithms.tiles.reductions import ByLabel, Table
from xdrain._xarray import read
from xdrain._xarray.metadata.products import Product
from xdrain._xarray.plan import Plan
from xdrain._xarray.results import deliver

pytestmark = pytest.mark.usefixtures("one_thread")


class HighestAbove(FromUpstream):
    inputs = CODES, HEIGHTS
    dtype = Like("z")
    blank = -np.inf

    def nodes(self, box, codes, z):
        return np.fmax(z, self.blank)

    def flow(self, forest, values):
        forest.max_down(values)


def highest_above(net, **options):
    plan = Plan.of(net, options, "flow_direction", elevation=None)
    z = read.heights(plan, "elevation")
    cells = plan.engine.sweep(HighestAbove(), codes=read.codes(plan), z=z)
    return deliver(net, plan, cells, Product("highest", "highest ground upstream"))


class SourcesAbove(FromUpstream):
    halo = 1
    dtype = np.int64

    def nodes(self, box, codes):
        return ((donors(codes) == 0) & (inner(codes) != NODATA)).astype(np.int64)


def sources_above(net, **options):
    plan = Plan.of(net, options, "flow_direction")
    cells = plan.engine.sweep(SourcesAbove(), codes=read.codes(plan))
    return deliver(net, plan, cells, Product("sources", "sources upstream"))


class EastLabelsBelow(FromDownstream):
    inputs = CODES, Input("labels", beyond=-7)
    halo = 1
    dtype = np.int64

    def nodes(self, box, codes, labels):
        return shifted(labels, 0, 1) * (inner(codes) != NODATA)

    def flow(self, forest, values):
        forest.add_up(values)


def east_labels_below(net, labels, **options):
    plan = Plan.of(net, options, "flow_direction", labels=labels)
    inputs = {"codes": read.codes(plan), "labels": read.labels(plan, "labels")}
    return deliver(net, plan, plan.engine.sweep(EastLabelsBelow(), **inputs), Product("sum", "sum"))


def paths(codes):
    """Yield each cell that has a direction, with all the cells of its path."""
    for start in zip(*np.nonzero(codes != NODATA), strict=True):
        path, (row, col) = [], start
        while 0 <= row < codes.shape[0] and 0 <= col < codes.shape[1] and codes[row, col] != NODATA:
            path.append((row, col))
            row, col = row + SOUTHWARD[codes[row, col]], col + EASTWARD[codes[row, col]]
        yield start, tuple(np.transpose(path))


@given(dems(longest=9), tilings)
def test_three_variations_of_the_recipe(dem, options):
    net = dem.hydro.route(voids="drain")
    codes, z = net.flow_direction.values, floats(net.elevation)
    valid, labels = codes != NODATA, 2**40 + np.arange(codes.size).reshape(codes.shape)
    east = np.pad(labels[:, 1:], [(0, 0), (0, 1)], constant_values=-7)
    is_source = net.flow_accumulation.values == 1
    highest, (sources, sums) = np.full(z.shape, -np.inf), np.zeros((2, *z.shape), np.int64)
    for start, path in paths(codes):
        highest[path] = np.maximum(highest[path], z[start])
        sources[path] += is_source[start]
        sums[start] = east[path].sum()
    for how in ({}, options):
        assert_cells(highest_above(net, **how).highest.values[valid], highest[valid])
        assert_cells(sources_above(net, **how).sources.values[valid], sources[valid])
        assert_cells(east_labels_below(net, labels, **how)["sum"].values[valid], sums[valid])


def test_a_result_that_differs_from_its_declaration_is_refused(tiling):
    class Wrong(HighestAbove):
        dtype = np.int64

    class Untrimmed(SourcesAbove):
        def nodes(self, box, codes):
            return codes.astype(np.int64)

    plan = Plan.of(directions([[1, 1, 1]]), {}, z=raster([[0.5, 0.2, 0.1]]))
    codes, z = read.codes(plan), read.values(plan, "z")
    with pytest.raises(TypeError, match=r"declares int64.*gave float64"):
        np.asarray(plan.engine.sweep(Wrong(), codes=codes, z=z))
    with pytest.raises(TypeError, match="nodes for a tile of"):
        np.asarray(plan.engine.sweep(Untrimmed(), codes=codes))
    for inputs in ({"codes": codes}, {"codes": codes, "z": z, "weights": z}):
        with pytest.raises(TypeError, match=r"takes the inputs \['codes', 'z'\]"):
            plan.engine.sweep(HighestAbove(), **inputs)


def test_channels_get_a_halo(tiling):
    class Northern(Local):
        inputs = (Input("pairs", beyond=9, channels=2),)
        halo, dtype, channels = 1, np.int64, 2

        def apply(self, box, pairs):
            return pairs[:-2, 1:-1]

    plan = Plan.of(raster([[1, 2], [3, 4]]), {})
    pairs = plan.engine.map(
        "pair", lambda box, z: np.dstack([z, -z]), read.stored(plan), dtype=np.int64, channels=2
    )
    moved = plan.array(plan.engine.local(Northern(), pairs=pairs), "pair")
    assert_cells(moved, [[[9, 9], [1, 2]], [[9, 9], [-1, -2]]])


class Census(ByLabel):
    inputs = Input("labels"), Input("values")

    def rules(self):
        return {"sum": np.add, "top": np.maximum}

    def rows(self, box, labels, values):
        used = labels != 0
        return Table(labels[used], {"sum": values[used], "top": values[used]})


@given(dems(), tilings)
def test_a_reduction_by_label(dem, options):
    labels = dem.hydro.route().hydro.basins().basins % 5
    values = np.arange(dem.size).reshape(dem.shape) - 9
    groups = {n: values[labels == n] for n in np.unique(labels) if n}
    for how in ({}, options):
        plan = Plan.of(labels, how, values=values)
        inputs = {"labels": read.labels(plan), "values": read.stored(plan, "values")}
        table = plan.engine.reduce_now(Census(), **inputs)
        assert_cells(table.labels, list(groups))
        assert_cells(table.columns["sum"], [group.sum() for group in groups.values()])
        assert_cells(table.columns["top"], [group.max() for group in groups.values()])


def test_a_reduction_merges_up_a_tree_and_refuses_a_sum_of_floats():
    plan = Plan.of(raster(np.ones((32, 32), int)), {"engine": "tiled", "tile_size": 1})
    table = plan.engine.reduce(Census(), labels=read.labels(plan), values=read.labels(plan))
    assert max(map(len, table.cells.dask.get_all_dependencies().values())) == 16  # Of 1024 tiles.
    with pytest.raises(TypeError, match="would depend on the tiling"):
        plan.engine.reduce_now(Census(), labels=read.labels(plan), values=read.values(plan))
