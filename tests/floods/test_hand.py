"""Heights above the nearest drainage."""

import numpy as np
import pytest
from helpers import assert_cells, raster

pytestmark = pytest.mark.usefixtures("one_thread")


def test_hand_passes_over_a_stream_in_a_void(tiling):
    dem = raster([[9, 9, 9, 9, 9], [9, 8, np.nan, 2, 1], [9, 9, 9, 9, 9]])
    net = dem.hydro.route(5).hydro.hand()
    assert net.streams[1, 2] == 1
    assert_cells(net.hand[1], [7, 6, np.nan, 0, 0])
