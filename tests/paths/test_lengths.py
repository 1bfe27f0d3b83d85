"""The lengths of paths, against walks along them."""

import numpy as np
import oracles
import pytest
from helpers import assert_same, cell_size, networks, tilings
from hypothesis import given

pytestmark = pytest.mark.usefixtures("one_thread")


@given(networks(), tilings)
def test_lengths(network, options):
    codes, size = network[0], cell_size(network[0])
    down = oracles.per_cell(
        codes.values, lambda p: oracles.path_length(codes.values, p, *size), np.nan
    )
    for way, expected in (("downstream", down), ("upstream", oracles.longest(codes.values, *size))):
        whole = codes.hydro.flow_length(way)
        np.testing.assert_allclose(whole, expected, rtol=1e-13)
        assert_same(codes.hydro.flow_length(way, **options), whole)
