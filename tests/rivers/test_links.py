"""Stream links and their orders, against the definitions."""

import numpy as np
import oracles
import pytest
from helpers import assert_cells, directions, networks, tilings
from hypothesis import given
from hypothesis import strategies as st

TRIPLE = [[2, 4, 8], [255, 4, 255], [255, 4, 255], [255, 4, 255]]

pytestmark = pytest.mark.usefixtures("one_thread")


@given(networks(), tilings, st.sampled_from([1, 0.9]))
def test_orders_and_links(network, options, share):
    codes, rng = network
    streams = rng.random(codes.shape) < share
    masked = np.where(streams, codes, 255)
    for how in ({}, options):
        for method in ("strahler", "shreve"):
            order = codes.hydro.stream_order(streams, method, **how)
            assert_cells(order, oracles.order(masked, method))
        assert_cells(codes.hydro.stream_links(streams, **how), oracles.links(masked))


def test_a_triple_junction(tiling):
    codes = directions(TRIPLE)
    streams = codes != 255
    assert_cells(codes.hydro.stream_links(streams), [[1, 2, 3], *[[0, 11, 0]] * 3])
    assert_cells(codes.hydro.stream_order(streams)[:, 1], [1, 2, 2, 2])
    assert_cells(codes.hydro.stream_order(streams, "shreve")[:, 1], [1, 3, 3, 3])
    lines = codes.hydro.stream_network(streams)
    assert lines["downstream_id"].tolist() == [11, 11, 11, 0]
    assert lines["length"].tolist() == pytest.approx([2**0.5, 1, 2**0.5, 2])
