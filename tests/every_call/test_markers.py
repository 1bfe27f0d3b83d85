"""Undeclared markers of nodata, and real heights that have their values."""

import numpy as np
import pytest
from helpers import raster

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")


def collared(marker, dtype="f4", **attrs):
    """A valley, whose collar is whole tiles of 1 or 2 cells."""
    rows, cols = np.mgrid[:2, :4]
    z = np.pad(100.0 + 2 * rows - cols, [(0, 2), (0, 2)], constant_values=marker)
    return raster(z, 10, dtype=dtype, crs=32633, **attrs)


def assert_refused(dem, marker):
    for call in (dem.hydro.fill_depressions, dem.hydro.slope):
        with pytest.raises(ValueError, match=f"not a height.*--nodata {marker}"):
            call().compute()


def assert_accepted(dem):
    dem.hydro.fill_depressions().compute()
    dem.hydro.slope().compute()


def test_a_collar_is_refused_at_every_tiling(tiling):
    assert_refused(collared(32767), 32767)
    with pytest.raises(ValueError, match="--nodata -999"):
        collared(-999).hydro.route().compute()


@pytest.mark.parametrize(
    ("marker", "dtype"),
    [
        *((marker, "f4") for marker in (-32767, -999, -99999, 9999, 65535, 99999, 2**31 - 1)),
        *((32767, "i2"), (255, "u1"), (-(2**31), "i4")),
    ],
)
def test_the_usual_markers_in_arrays_and_files(marker, dtype, tmp_path):
    dem = collared(marker, dtype)
    dem.rio.to_raster(tmp_path / "a.tif")
    assert_refused(dem, marker)
    assert_refused(xdrain.open_dem(tmp_path / "a.tif"), marker)
    assert_accepted(xdrain.open_dem(tmp_path / "a.tif", nodata=marker))


def test_a_packed_marker(tmp_path):
    dem = collared(32767, "i2", scale_factor=0.1, add_offset=500.0).rename("z")
    dem.rio.to_raster(tmp_path / "a.tif")
    dem.to_netcdf(tmp_path / "a.nc")
    for given in (dem, xdrain.open_dem(tmp_path / "a.tif"), xdrain.open_dem(tmp_path / "a.nc")):
        assert_refused(given, 32767)


def test_with_other_nodata_only_impossible_heights_are_refused():
    dem = collared(32767, nodata=-32768)
    dem[0, 0] = -32768
    assert_refused(dem, 32767)
    assert_refused(collared(-32768, nodata=0, units="ft"), -32768)
    assert_accepted(collared(9999, nodata=-32768))
    assert_accepted(collared(255, "i2"))


def test_heights_that_end_at_a_marker_are_accepted_at_every_tiling(tiling):
    assert_accepted(raster([[9999, 9999, 9950, 20], [9999, 9999, 9900, 10]], dtype="f4"))


@pytest.mark.parametrize(
    ("value", "units"), [(32767, None), (65535, "cm"), (9999, "ft"), (-999, "m"), (-32768, "cm")]
)
def test_heights_that_pass_through_a_marker_are_accepted(value, units):
    assert_accepted(raster(value + 40 * np.arange(-4, 5).reshape(3, 3), dtype="f4", units=units))


@pytest.mark.parametrize(
    ("marker", "dtype"), [(1e20, "f4"), (1e10, "f8"), (-9999.9, "f4"), (-9999.9, "f8")]
)
def test_markers_that_are_huge_or_have_decimals(marker, dtype, tiling):
    dem = collared(marker, dtype)
    for given in (dem, dem.astype("f8")):
        for call in (given.hydro.route, given.hydro.slope, given.hydro.flow_direction):
            with pytest.raises(ValueError, match=r"not a height.*--nodata"):
                call().compute()
    assert_accepted(collared(marker, dtype, nodata=marker))
