"""Real DEMs, and other tools' answers for them."""

import numpy as np
import oracles
import pyflwdir
import pytest
import xarray as xr
from helpers import assert_cells, assert_same

import xdrain
from xdrain._geo.grid import Grid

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


@both_engines
def test_accumulation_orders_and_watershed_are_taudems(eno, options):
    def assert_taudems(result, name):
        theirs = eno(name).values
        assert (theirs > 0).sum() > 1000
        assert_cells(result.values[theirs > 0], theirs[theirs > 0])

    with xdrain.set_options(**options):
        codes = eno("p").hydro.as_flow_direction("taudem")
        assert_taudems(codes.hydro.flow_accumulation(), "ad8")
        assert_taudems(codes.hydro.stream_order(codes != 255), "gord")
        assert_cells(codes.hydro.stream_order(eno("src")), eno("ord3").fillna(0))
        shed = codes.hydro.watershed((codes.x[597], codes.y[533])).compute()
    assert shed.sum() == 154_269
    assert_cells(shed, eno("gw").notnull())


@pytest.mark.parametrize("options", [{"engine": "in_memory"}, {"tile_size": (4, 3)}])
def test_richdems_pairs(data, options):
    pairs = sorted((data / "richdem").glob("*.d8"))
    assert len(pairs) == 24
    for path in pairs:
        with xdrain.set_options(**options):
            counts = (
                xdrain.open_dem(path).hydro.as_flow_direction("richdem").hydro.flow_accumulation()
            )
        assert_cells(counts, xdrain.open_dem(path.with_suffix(".out")).fillna(0))


COELLO = {"S": 0, "SW": 1, "W": 2, "NW": 3, "N": 4, "NE": 5, "E": 6, "SE": 7}


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    ("codes", "encoding", "counts", "tile_size"),
    [
        ("coello/flow-direction-with-outfall.tif", COELLO, "coello/flow-accumulation.tif", 3),
        ("misc/fdir.asc", "esri", "misc/facc.asc", 50),
    ],
)
def test_accumulations_that_leave_out_the_cell(data, codes, encoding, counts, tile_size, tiled):
    with xdrain.set_options(engine="tiled" if tiled else "in_memory", tile_size=tile_size):
        ours = (
            xdrain.open_dem(data / codes)
            .hydro.as_flow_direction(encoding)
            .hydro.flow_accumulation()
        )
    assert_cells(ours, (xdrain.open_dem(data / counts) + 1).fillna(0))


@both_engines
def test_europes_ldd(data, options):
    with xr.open_dataset(data / "misc/ldd_eu.nc") as ldd, xdrain.set_options(**options):
        ldd = ldd.chunk().hydro.as_flow_direction("ldd").hydro.upstream_area()
        ldd = ldd.hydro.flow_accumulation().compute()
    theirs = pyflwdir.from_array(ldd.ec_ldd_repaired.fillna(255).values.astype(np.uint8), "ldd")
    assert_cells(ldd.flow_accumulation, np.maximum(theirs.upstream_area(), 0))
    assert ldd.upstream_area.max() == ldd.flow_accumulation.max() * 25e6
    assert "LAEA Europe" in ldd.upstream_area.rio.crs.to_wkt()


def test_dinf_is_taudems(eno):
    sloping = eno("sd8").values > 0
    ours = eno("fel").hydro.flow_direction("dinf", tile_size=300).values[sloping]
    assert np.abs((ours - eno("ang").values[sloping] + np.pi) % (2 * np.pi) - np.pi).max() < 6e-4
    angles, theirs = eno("ang").hydro.as_flow_direction("dinf"), eno("sca").values
    widths = np.broadcast_to(Grid.of(angles).cell_sizes.dx[:, None], angles.shape)
    sums = angles.hydro.flow_accumulation(widths).values
    assert (theirs > 0).sum() > 500_000
    np.testing.assert_allclose(sums[theirs > 0], theirs[theirs > 0], rtol=1.4e-4)


def test_no_river_crosses_the_masked_sea(data):
    dem = xdrain.open_dem(data / "srtm/N57E011.hgt", tile_size=500)
    net = dem.hydro.mask_sea(tile_size=500).hydro.route(100, tile_size=500).compute()
    sea = oracles.sea(dem.values, 0)
    assert 0.84 < sea.mean() < 0.88
    assert not net.flow_accumulation.values[sea].any()
    assert (
        net.flow_accumulation.values[oracles.last_cells(net.flow_direction.values)].sum()
        == (~sea).sum()
    )
    assert dem.hydro.route(100).streams.values[sea].any()


def test_breaching_the_pyrenees(data):
    dem = xdrain.open_dem(data / "srtm/pyrenees_N41-42E001_3s.tif").compute()
    breached = dem.hydro.breach_depressions()
    assert_same(dem.hydro.breach_depressions(engine="tiled", tile_size=700), breached)
    assert_cells(breached.hydro.fill_depressions(), breached)
    assert (breached > dem).sum() < (dem.hydro.fill_depressions() > dem).sum() / 5
