"""Directions from MERIT Hydro, HydroSHEDS and ArcGIS."""

import numpy as np
import pytest
from helpers import assert_cells, directions, raster

import xdrain

#: A closed basin, a river with its mouth, and the sea.
MERIT = np.array([[2, 4, 8, 1, 0, 247], [1, 255, 16, 128, 64, 247], [128, 64, 32, 4, 247, 247]])
OURS = [[2, 4, 8, 1, 0, 255], [1, 0, 16, 128, 64, 255], [128, 64, 32, 4, 255, 255]]
SIGNED = np.where(MERIT > 128, MERIT - 256, MERIT)


@pytest.mark.parametrize("encoding", ["merit", "hydrosheds"])
def test_a_closed_basin_stays_one(encoding, tiling):
    imported = raster(MERIT, dtype="u1").hydro.as_flow_direction(encoding)
    assert imported.hydro.flow_accumulation()[1, 1] == 9
    exported = imported.hydro.to_encoding(encoding)
    assert_cells(exported, MERIT)
    assert (exported.dtype, exported.rio.nodata) == (np.uint8, 247)
    assert_cells(directions([[16, 1, 255]]).hydro.to_encoding(encoding), [[16, 0, 247]])


@pytest.mark.parametrize(
    ("encoding", "codes", "nodata"),
    [
        ("merit", MERIT.astype("u1"), None),
        ("merit", MERIT.astype("u1"), 247),
        ("merit", MERIT.astype("i1"), None),
        ("merit", MERIT.astype("i1"), -9),
        ("hydrosheds", SIGNED.astype("i2"), -9),
        ("hydrosheds", np.array(OURS, "u1"), 255),
        ("esri", np.array(OURS, "u1"), None),
        ("esri", np.array(OURS, "u1"), 255),
        ("esri", MERIT.astype("u1"), 247),
    ],
)
def test_as_files_hold_them(tmp_path, encoding, codes, nodata):
    stored = raster(codes, crs=32633).rio.write_nodata(nodata)
    stored.rio.to_raster(tmp_path / "dir.tif")
    for array in (stored, xdrain.open_dem(tmp_path / "dir.tif")):
        assert_cells(array.hydro.as_flow_direction(encoding), OURS)


def test_undefined_directions_become_sinks(tiling):
    codes = raster([[1, 17, 16, 2, 4], [4, 1, 16, 64, 32], [64, 64, 247, 255, 1]])
    sunk = codes.hydro.as_flow_direction("esri", undefined="sink")
    assert_cells(sunk, [[1, 0, 16, 0, 4], [0, 0, 0, 64, 0], [0, 64, 0, 255, 1]])
    assert sunk.hydro.flow_accumulation()[0, 1] == 3


def test_the_errors_name_the_way_out(tiling):
    for codes in ([[1, 17, 16]], [[1, 1, 16]]):
        with pytest.raises(ValueError, match='undefined="sink"'):
            directions(codes).hydro.flow_accumulation().compute()
    with pytest.raises(ValueError, match=r'247 at .* "merit"'):
        directions(MERIT).compute()


@pytest.mark.parametrize(("encoding", "code"), [("esri", 256), ("esri", 2.5), ("taudem", 9)])
def test_what_is_no_sum_stays_illegal(encoding, code):
    with pytest.raises(ValueError, match=r"is not a code of .* declare it$"):
        raster([[code]]).hydro.as_flow_direction(encoding, undefined="sink")
