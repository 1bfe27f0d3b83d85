"""Basins and watersheds as rasters, against the definitions."""

import numpy as np
import oracles
import pytest
from helpers import assert_cells, directions, networks, tilings
from hypothesis import given

pytestmark = pytest.mark.usefixtures("one_thread")


@given(networks(), tilings)
def test_basins_watersheds_and_hand(network, options):
    codes, rng = network
    marks = rng.integers(1, 2**40, codes.shape) * (rng.random(codes.shape) < 0.1)
    z = np.where(rng.random(codes.shape) < 0.1, np.nan, rng.random(codes.shape))

    def expected(value_of_path, blank=0):
        return oracles.per_cell(codes.values, value_of_path, blank)

    def above(cells):
        return next((z[cells[0]] - z[c] for c in cells if marks[c] and z[c] == z[c]), np.nan)

    for how in ({}, options):
        assert_cells(codes.hydro.basins(**how), expected(lambda p: oracles.label(codes, p[-1])))
        first = expected(lambda cells: next((marks[c] for c in cells if marks[c]), 0))
        assert_cells(
            codes.hydro.watershed(codes.copy(data=marks).drop_attrs().drop_encoding(), **how), first
        )
        assert_cells(codes.hydro.hand(z, marks > 0, **how), expected(above, np.nan))


def test_outlets_as_points(tiling):
    line = directions([[1, 1, 1, 1, 255]], dx=10, origin=(0, 10))
    assert_cells(line.hydro.watershed([(25, 5), (1, 9)]), [[2, 1, 1, 0, 0]])
    assert_cells(line.hydro.watershed((35, 5)), [[1, 1, 1, 1, 0]])
    with pytest.raises(ValueError, match=r"outlet 2 lies on nodata.*column 4"):
        line.hydro.watershed([(5, 5), (45, 5)]).compute()
