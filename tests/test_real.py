"""Real DEMs, and other tools' answers for them."""

import numpy as np
import oracles
import pytest
from helpers import assert_cells, assert_same

import xdrain

DEMS = [
    "coello/coello-dem-4000.tif",
    "gdaldem/dem.tif",
    "misc/dem.asc",
    "misc/kentucky_feet.tif",
    "misc/local_crs.tif",
    "misc/prairie_lidar.tif",
    "srtm/N41E001.hgt.zip",
    "srtm/N42E001.hgt.zip",
    "srtm/N57E011.hgt",
    "srtm/gabon_N00E010-011_3s.tif",
    "srtm/nice_asclat.nc",
    "srtm/pyrenees_N41-42E001_3s.tif",
    "taudem-eno/enogeo.tif",
]
TAUDEM = np.array([0, 1, 128, 64, 32, 16, 8, 4, 2])
both_engines = pytest.mark.parametrize(
    "options", [{"engine": "in_memory"}, {"tile_size": (200, 170)}], ids=["whole", "tiled"]
)


@pytest.fixture
def eno(data):
    return lambda name="": xdrain.open_dem(data / f"taudem-eno/enogeo{name}.tif")


@both_engines
def test_fill_and_directions_are_taudems(eno, options):
    net = eno().hydro.route(**options).compute()
    assert_cells(net.elevation, eno("fel"))
    sloping = eno("sd8").values > 0
    assert sloping.sum() == 580_296
    assert_cells(net.flow_direction.values[sloping], TAUDEM[eno("p").values[sloping].astype(int)])


@pytest.mark.parametrize("name", DEMS)
def test_every_dem_routes(data, name):
    dem = xdrain.open_dem(data / name)
    net = dem.hydro.route(100, tile_size=(333, 401), cache="disk").compute()
    assert_same(net, dem.compute().hydro.route(100))
    dem, net = (item.sortby(dem.dims[0], ascending=False) for item in (dem, net))
    codes = net.flow_direction.values
    assert (codes != 0).all()
    outside = np.isnan(oracles.fill_with_voids(np.where(dem.isnull(), np.nan, 0)))
    assert_cells(codes == 255, outside)
    assert net.flow_accumulation.values[oracles.last_cells(codes)].sum() == (~outside).sum()
    assert_cells(net.elevation.isnull(), dem.isnull())


def test_two_srtm_tiles_open_as_the_pyrenees(data):
    mosaic = xdrain.open_dem(data / "srtm/N4*.hgt.zip")
    whole = xdrain.open_dem(data / "srtm/pyrenees_N41-42E001_3s.tif")
    assert mosaic.equals(whole)
    assert mosaic.rio.crs == whole.rio.crs
