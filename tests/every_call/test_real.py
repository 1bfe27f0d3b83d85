"""Real DEMs, and other tools' answers for them."""

import numpy as np
import oracles
import pyflwdir
import pytest
import xarray as xr
from helpers import assert_cells, assert_same
from scipy import ndimage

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
COASTAL = [name for name in DEMS if any(word in name for word in ("N41", "N57", "nice"))]
TAUDEM = np.array([0, 1, 128, 64, 32, 16, 8, 4, 2])
both_engines = pytest.mark.parametrize(
    "options", [{"engine": "in_memory"}, {"tile_size": (200, 170)}], ids=["whole", "tiled"]
)


@pytest.fixture
def eno(data):
    return lambda name="": xdrain.open_dem(data / f"taudem-eno/enogeo{name}.tif")


@both_engines
def test_fill_and_directions_are_taudems(eno, options):
    net = eno().hydro.route(voids="drain", sea=None, **options).compute()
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
    sea = oracles.level_sea(dem.values)
    assert sea.any() == (name in COASTAL)
    assert not net.streams.values[sea].any()
    outside = sea | np.isnan(oracles.fill_with_voids(np.where(dem.isnull(), np.nan, 0)))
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
    assert_cells(angles.hydro.flow_accumulation(widths, engine="tiled", tile_size=300), sums)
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
    assert dem.hydro.route(100, sea=None).streams.values[sea].any()


@pytest.mark.parametrize("masked", [False, True])
def test_hand_reaches_down_to_the_shore(data, masked):
    dem = xdrain.open_dem(data / "srtm/N57E011.hgt").compute()
    net = (dem.hydro.mask_sea() if masked else dem).hydro.route(1000).hydro.hand().hydro.basins()
    land, last = net.flow_direction.values != 255, net.basins.values - 1
    rows, cols = np.divmod(last, dem.shape[1])
    leaves = np.isin(rows, (0, dem.shape[0] - 1)) | np.isin(cols, (0, dem.shape[1] - 1))
    cliff = net.elevation.values.flat[last] > 50
    unknown = net.hand.isnull().values
    assert unknown[~land].all()
    assert (leaves | cliff)[land & unknown].all()
    assert unknown[land].mean() < 0.07


@pytest.mark.parametrize("name", ["srtm/N57E011.hgt", "srtm/nice_asclat.nc"])
def test_breaching_leaves_the_sea_whole(data, name):
    dem = xdrain.open_dem(data / name).compute()
    net, sea = dem.hydro.breach_depressions().hydro.route(200), oracles.level_sea(dem.values)
    assert (net.flow_direction.values[sea] == 255).all()


def test_the_pyrenees_by_three_calls_and_by_mfd(data):
    dem = xdrain.open_dem(data / "srtm/pyrenees_N41-42E001_3s.tif").compute()
    net, filled = dem.hydro.route(), dem.hydro.fill_depressions()
    assert_cells(filled, net.elevation)
    counts = filled.hydro.flow_direction().hydro.flow_accumulation()
    inland = (filled != 0).values  # A polder that is filled to 0 passes for sea.
    assert_cells(counts.values[inland], net.flow_accumulation.values[inland])
    spread = filled.hydro.flow_direction("mfd").hydro.flow_accumulation().fillna(0).values
    rivers = inland & (net.flow_accumulation.values > 100_000)
    nearby = ndimage.maximum_filter(spread, 9)  # MFD braids on valley floors.
    assert (nearby[rivers] < net.flow_accumulation.values[rivers] / 2).mean() < 0.01


def with_holes(dem):
    holes = np.random.default_rng(0).random(dem.shape) < 0.0005
    holes[[0, -1]] = holes[:, [0, -1]] = False
    return dem.where(~holes), holes


@pytest.mark.parametrize("name", ["misc/prairie_lidar.tif", "taudem-eno/enogeo.tif"])
@pytest.mark.parametrize("condition", [xdrain.fill_depressions, xdrain.breach_depressions])
def test_no_water_ends_in_a_hole(data, name, condition):
    whole = xdrain.open_dem(data / name).compute()
    dem, holes = with_holes(whole)
    surface = condition(dem)
    assert_cells(surface.isnull(), dem.isnull())
    codes = surface.hydro.flow_direction()
    assert not np.isin(codes.values[holes], (0, 255)).any()
    assert not (codes == 0).any()
    shares = surface.hydro.flow_direction("mfd")
    np.testing.assert_allclose(shares.sum("neighbour").values[codes != 255], 1, rtol=1e-6)
    for method, directions in (("d8", codes), ("mfd", shares)):
        creek = condition(whole).hydro.flow_direction(method).hydro.flow_accumulation().max()
        assert directions.hydro.flow_accumulation().max() == pytest.approx(float(creek), rel=0.02)


def test_breaching_the_pyrenees(data):
    dem = xdrain.open_dem(data / "srtm/pyrenees_N41-42E001_3s.tif").compute()
    breached = dem.hydro.breach_depressions()
    assert_same(dem.hydro.breach_depressions(engine="tiled", tile_size=700), breached)
    assert_cells(breached.hydro.fill_depressions(), breached)
    assert (breached > dem).sum() < (dem.hydro.fill_depressions() > dem).sum() / 5
