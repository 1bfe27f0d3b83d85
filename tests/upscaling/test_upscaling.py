"""From fine directions to a model's coarse grid."""

import numpy as np
import pyflwdir
import pytest
import xarray as xr
from helpers import assert_cells, assert_same, dems, directions, globe, rolled, valley
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain
from xdrain.cli import main


def outlet_cells(coarse, fine):
    """Return the fine row-major index of each coarse cell's outlet, or -1."""
    cols, rows = (
        np.abs(fine[dim].values - coarse[f"outlet_{dim}"].values[..., None]).argmin(-1)
        for dim in "xy"
    )
    return np.where(coarse.outlet_x.notnull(), rows * fine.x.size + cols, -1)


def check(net, factor, coarse):
    """Hold every variable against the fine calls."""
    cells = outlet_cells(coarse, net)
    valid, at = cells >= 0, cells[cells >= 0]
    has_land = (net.flow_direction != 255).coarsen(y=factor, x=factor, boundary="pad").max()
    assert_cells(valid, has_land)
    assert_cells(coarse.flow_direction != 255, valid)
    rows, cols = np.divmod(at, net.x.size)
    assert_cells([rows // factor, cols // factor], np.nonzero(valid))

    def of_outlets(array):
        return array.values.flat[at]

    labels = xr.zeros_like(net.flow_accumulation).drop_attrs(deep=False)
    labels.values.flat[at] = np.flatnonzero(valid) + 1
    codes, areas = net.flow_direction, net.flow_direction.hydro.upstream_area()
    zones = codes.hydro.watershed(labels)
    assert_cells(coarse.upstream_area.values[valid], of_outlets(areas))
    subgrid = np.bincount(zones.values.ravel(), codes.hydro.cell_area().values.ravel())
    np.testing.assert_allclose(coarse.subgrid_area.values[valid], subgrid[of_outlets(labels)], 1e-9)

    # One step below an outlet lies the zone of the next.
    below = pyflwdir.from_array(np.where(codes == 255, 247, codes).astype("u1"), "d8").idxs_ds[at]
    following = np.where(below == at, 0, zones.values.flat[below]) - 1
    basins, lengths = of_outlets(codes.hydro.basins()), codes.hydro.flow_length()
    ends = np.where(following < 0, basins - 1, cells.flat[following])
    length = of_outlets(lengths) - lengths.values.flat[ends]
    is_mouth = length == 0
    np.testing.assert_allclose(
        coarse.river_length.values[valid][~is_mouth], length[~is_mouth], 1e-9
    )
    assert (coarse.river_length.values[valid] > 0).all()
    z = net.elevation.hydro.fill_voids(1).where(net.elevation != net.elevation.rio.nodata).values
    drops = z.flat[at].astype("f8") - z.flat[ends]
    slopes, known = coarse.river_slope.values[valid], np.isfinite(drops) & ~is_mouth
    known &= np.isfinite(net.elevation.values.flat[at] + net.elevation.values.flat[ends])
    np.testing.assert_allclose((slopes * length)[known], drops[known], 1e-9)
    assert (slopes >= 0).all()

    assert coarse.hydro.flow_accumulation().flow_accumulation.max() <= valid.sum()  # No loop.
    onward = np.where(coarse.flow_direction == 255, 247, coarse.flow_direction).astype("u1")
    onward = pyflwdir.from_array(np.pad(onward, 1, constant_values=0), "d8").idxs_ds
    padded = np.pad(np.arange(valid.size).reshape(valid.shape), 1, constant_values=-9)
    onward = padded.flat[onward].reshape(padded.shape)[1:-1, 1:-1][valid]
    expected = np.where(following < 0, np.flatnonzero(valid), following)
    assert_cells(coarse.misrouted.values[valid], onward != expected)
    assert_cells(coarse.flow_direction.values[valid] == 0, following < 0)


@settings(max_examples=settings().max_examples // 2)
@given(dems(longest=40), st.sampled_from([2, 3, 4, 7]), st.integers(9, 30), st.integers(9, 30))
def test_every_variable_follows_from_the_fine_directions(dem, factor, rows, cols):
    net = dem.hydro.route()
    coarse = net.hydro.upscale(factor)
    assert_same(net.hydro.upscale(factor, engine="tiled", tile_size=(rows, cols)), coarse)
    if min(dem.shape) > 1 and (net.flow_direction != 255).sum() > 1:
        check(net, factor, coarse)


@pytest.mark.parametrize("tile_size", [3, 12, 30])
def test_a_river_that_passes_many_cells_without_an_outlet(tile_size):
    """A brook runs beside a larger river, which takes all the outlets."""
    codes = np.ones((3, 30), int)
    codes[2], codes[1:, :3], codes[:, -1] = 64, 64, (4, 1, 64)
    net = directions(codes).to_dataset().hydro.flow_accumulation()
    net["elevation"] = net.flow_direction.hydro.flow_length().drop_attrs(deep=False)
    coarse = net.hydro.upscale(3, engine="tiled", tile_size=tile_size).compute()
    check(net, 3, coarse)
    assert_cells(coarse.river_length, [[3, 3, 22, 3, 3, 3, 3, 3, 3, 3]])


@pytest.mark.parametrize("name", ["gabon_N00E010-011_3s", "pyrenees_N41-42E001_3s"])
def test_fewer_cells_are_misrouted_than_by_pyflwdir(data, name):
    net = xdrain.open_dem(data / f"srtm/{name}.tif").compute().hydro.route()
    coarse = net.hydro.upscale(20, engine="tiled", tile_size=700).compute()
    check(net, 20, coarse)
    codes = np.where(net.flow_direction == 255, 247, net.flow_direction).astype("u1")
    fine = pyflwdir.from_array(codes, "d8")
    errors = fine.upscale_error(*fine.upscale(20, "eam_plus"))
    assert coarse.misrouted.sum() < (errors == 0).sum() / 3


@pytest.mark.parametrize(("factor", "length"), [(4, 40), (6, 40), (13, 10)])
@pytest.mark.parametrize("tile_size", [None, 8, 24])
def test_a_mouth_has_the_river_within_its_cell(factor, length, tile_size):
    """The valley's river is 40 cells long, and falls by 0.05. Its sides are steeper."""
    options = {"engine": "tiled", "tile_size": tile_size} if tile_size else {}
    coarse = valley().hydro.route().hydro.upscale(factor, **options).compute()
    mouth = coarse.isel(coarse.upstream_area.argmax(...))
    assert mouth.flow_direction == 0
    assert [mouth.river_length.item(), mouth.river_slope.item()] == pytest.approx([length, 0.05])


def test_a_mouth_follows_the_main_river_and_not_a_longer_brook(tiling):
    """The river comes in from the west along the bottom row, and ends in a sink."""
    codes = np.full((3, 9), 4)
    codes[2] = [1, 1, 1, 1, 1, 1, 1, 1, 0]
    codes[:2, 6:] = [[4, 16, 16], [4, 64, 64]]
    coarse = directions(codes, dx=10, dy=30).hydro.upscale(3)
    assert_cells(coarse.river_length, [[30, 30, 30]])


def test_the_coarse_grid():
    coarse = valley().hydro.route().hydro.upscale(6)
    assert coarse.rio.transform()[:6] == (60, 0, 500_000, 0, -60, 4_000_000)
    assert (coarse.rio.shape, coarse.rio.crs) == ((4, 7), valley().rio.crs)
    assert coarse.subgrid_area.sum() == coarse.upstream_area.max() == 84_000
    assert coarse.hydro.flow_accumulation().flow_accumulation.max() == 28
    assert coarse.hydro.streams("4 ha").streams.sum() == (coarse.upstream_area >= 4e4).sum()
    assert valley().hydro.route().hydro.upscale(50).hydro.cell_area().cell_area == 500**2


def test_resampled_directions_are_sent_to_upscale():
    with pytest.raises(ValueError, match=r"upscale\(factor\)"):
        valley().hydro.flow_direction()[::2, ::2].hydro.basins()


def test_around_the_globe():
    dem = globe(xdrain.synthetic_dem((40, 60)).values)
    coarse, other = (one.hydro.route().hydro.upscale(4) for one in (dem, rolled(dem, 24)))
    assert_same(rolled(coarse, 6).drop_vars("outlet_x"), other.drop_vars("outlet_x"))
    assert "xdrain_wraps" in coarse.flow_direction.attrs
    with pytest.raises(ValueError, match="must divide their 60 columns"):
        dem.hydro.route().hydro.upscale(7)


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("net.zarr", "model.nc"),
        ("p.tif --directions taudem --elevation dem.tif", "model.zarr"),
        ("dem.tif --workers 1", "model.nc"),
    ],
)
def test_the_command(source, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = valley().hydro.route()
    net.hydro.to_zarr("net.zarr")
    net.elevation.hydro.to_cog("dem.tif")
    net.flow_direction.hydro.to_encoding("taudem").hydro.to_cog("p.tif")
    command = ["upscale", *source.split(), out, "--factor", "4", "--encoding", "ldd"]
    assert main([*command, "--plot", "map.png"]) == 0
    expected = net.hydro.upscale(4).hydro.to_encoding("ldd").drop_vars("flow_direction")
    stored = xr.load_dataset(out)
    assert set(stored) == set(expected)
    for name in expected:
        assert_cells(stored[name], expected[name])
    assert stored.rio.crs == net.rio.crs
    assert_cells(
        stored.hydro.as_flow_direction("ldd").flow_direction, net.hydro.upscale(4).flow_direction
    )
    assert main(command) == 1  # It exists.
    assert not list(tmp_path.glob(".*"))
