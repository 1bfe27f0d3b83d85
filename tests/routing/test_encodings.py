"""Other tools' codes, there and back."""

import numpy as np
import pytest
from helpers import assert_cells, directions, raster

pytestmark = pytest.mark.usefixtures("one_thread")


ROSE = [[32, 64, 128], [16, 0, 1], [8, 4, 2]]


@pytest.mark.parametrize(
    ("encoding", "rose"),
    [
        ("esri", ROSE),
        ("taudem", [[4, 3, 2], [5, 0, 1], [6, 7, 8]]),
        ("grass", [[3, 2, 1], [4, 0, 8], [5, 6, 7]]),
        ("whitebox", [[64, 128, 1], [32, 0, 2], [16, 8, 4]]),
        ("ldd", [[7, 8, 9], [4, 5, 6], [1, 2, 3]]),
        ("saga", [[7, 0, 1], [6, -1, 2], [5, 4, 3]]),
        ("richdem", [[2, 3, 4], [1, 0, 5], [8, 7, 6]]),
        (
            dict(nw=10, n=20, ne=30, w=40, sink=-2, e=60, sw=70, s=80, se=900),  # noqa: C408
            [[10, 20, 30], [40, -2, 60], [70, 80, 900]],
        ),
    ],
)
def test_encodings(encoding, rose, tiling):
    assert_cells(raster(rose).hydro.as_flow_direction(encoding), ROSE)
    assert_cells(raster(rose, dtype="f4")[::-1].hydro.as_flow_direction(encoding)[::-1], ROSE)
    walled = np.pad(ROSE, 1)
    walled[0, 0] = 255
    exported = directions(np.pad(walled, ((1, 0), (0, 0)))).hydro.to_encoding(encoding)
    assert_cells(exported[2:5, 1:4].values.flat[1:], np.ravel(rose)[1:])
    assert exported.hydro.as_flow_direction(encoding)[1, 0] == 255


def test_outlets_in_other_encodings(tiling):
    line = directions([[1, 1, 1]])
    assert_cells(line.hydro.to_encoding("ldd"), [[6, 6, 5]])
    assert_cells(line.hydro.to_encoding("grass"), [[8, 8, -8]])
    assert_cells(line.hydro.to_encoding("grass").hydro.as_flow_direction("grass"), line)
    with pytest.raises(ValueError, match="not tagged"):
        line.hydro.to_encoding("taudem").hydro.basins()


def test_code_0_is_north_to_saga(tiling):
    column = raster(np.zeros((4, 1), int)).hydro.as_flow_direction("saga")
    assert_cells(column.hydro.flow_accumulation(), [[4], [3], [2], [1]])
