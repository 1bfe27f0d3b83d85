"""Tasks are built when a graph runs, and where it is scheduled."""

import gc
import pickle

import dask
import pytest
from helpers import assert_cells, raster

import xdrain
from xdrain._graph import builder
from xdrain._graph.builder import Builder


@pytest.fixture
def built(monkeypatch):
    """The operations whose tasks have been built."""
    labels = []

    def noting(spec):
        labels.append(spec.operation.label)
        return Builder(spec)

    monkeypatch.setattr(builder, "Builder", noting)
    return labels


def test_an_operation_is_built_when_it_first_runs(built):
    net = xdrain.synthetic_dem(60).hydro.route(tile_size=20, ground=False)
    xdrain.estimate(net)
    net._repr_html_()
    assert built == []
    net.flow_accumulation.compute()
    net.flow_accumulation.compute()
    assert built == ["fill", "directions", "accumulate"]
    assert gc.isenabled()


def test_a_later_assignment_does_not_change_a_result():
    dem = raster([[5.0, 5, 5], [5, 1, 5], [5, 5, 4]]).chunk()
    results = dem.hydro.fill_depressions(), dem.hydro.slope(), dem.hydro.route().elevation
    expected = dem.compute().hydro.slope()
    dem[:] = 9
    assert_cells(results[1], expected)
    for filled in results[::2]:
        assert_cells(filled, [[5, 5, 5], [5, 4, 5], [5, 5, 4]])


def test_a_graph_travels_without_its_tasks():
    counts = xdrain.synthetic_dem(160).hydro.route(tile_size=10).flow_accumulation.data
    before = len(pickle.dumps(counts))
    expected = counts.compute()
    after = pickle.dumps(counts)
    assert len(after) < 1.5 * before < 1000 * counts.npartitions
    assert_cells(pickle.loads(after).compute(), expected)


def test_a_long_chain_of_calls_does_not_recurse():
    dem = raster([[5.0, 5, 5, 5], [5, 1, 2, 5], [5, 5, 5, 4]]).chunk()
    for _ in range(150):
        dem = dem.hydro.fill_depressions(tile_size=(3, 2))
    with dask.config.set(scheduler="sync"):
        filled = pickle.loads(pickle.dumps(dem.data)).compute()
    assert_cells(filled, [[5, 5, 5, 5], [5, 4, 4, 5], [5, 5, 5, 4]])
