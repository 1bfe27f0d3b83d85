"""Links of a greatest length."""

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import FALL, assert_cells, channel, dems, tilings
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain


@settings(max_examples=settings().max_examples // 2)
@given(dem=dems(), most=st.sampled_from([32, 45, 70]), options=tilings)
def test_links_are_cut_into_near_equal_parts(dem, most, options):
    net = dem.hydro.route(2)
    cut = net.hydro.stream_links(max_length=most)
    parts, whole = cut.hydro.stream_network(), net.hydro.stream_network()
    assert (parts["length"] <= most + 1e-9).all()
    assert set(parts["id"]) == set(np.unique(cut.stream_links)) - {0} >= set(whole["id"])
    assert set(parts["downstream_id"]) <= {0, *parts["id"]}
    owners = net.hydro.stream_links().stream_links.values.flat[parts["id"].to_numpy() - 1]
    for (_, own), link in zip(parts.groupby(owners), whole.itertuples(), strict=True):
        assert own["length"].sum() == pytest.approx(link.length)
        assert (own["order"] == link.order).all()
        assert (len(own) == 1) == (link.length <= most)
    with xdrain.set_options(**options), dask.config.set(scheduler="sync"):
        again = net.hydro.stream_network(max_length=most)
    pd.testing.assert_frame_equal(again.to_wkb(), parts.to_wkb(), check_exact=True)


def test_a_straight_river_is_cut_evenly_and_has_its_slope():
    for metres in (1, 0.3048):
        rivers = channel(metres).hydro.stream_network()
        assert rivers["length"].tolist() == [50] * 4
        np.testing.assert_allclose(rivers["slope"], FALL)
        np.testing.assert_allclose(rivers["top"] * metres, 50 - FALL * np.arange(0, 200, 50))
        assert_cells(rivers["bottom"][:-1], rivers["top"][1:])
