"""What earlier releases stored. The archives in stored/ are synthetic terrain: format 1 is from
0.1.0, and format 2 from 0.2.0."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import assert_cells, contents, failing

import xdrain

only_format_1 = pytest.mark.parametrize("version", [1], indirect=True)
only_format_2 = pytest.mark.parametrize("version", [2], indirect=True)
#: These values are of other files than the net's.
DERIVED = {"dinf_accumulation", "mfd_accumulation", "discharge", "model_direction"}


@pytest.fixture(params=[1, 2], ids="format-{}".format)
def version(request):
    return request.param


@pytest.fixture(autouse=True)
def values(version, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / f"stored/format-{version}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return dict(np.load("values.npz"))


def assert_holds(array, expected):
    """Format 1 declares 0 as the nodata of counts and labels, so xarray gives NaN for it."""
    nodata = {"elevation": -32768, "flow_direction": 255}.get(array.name, 0)
    assert_cells(array.fillna(nodata) if expected.dtype.kind in "iu" else array, expected)


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("name", ["net_v2.zarr", "net_v3.zarr", "net_xarray.zarr", "net.nc"])
def test_a_store_opens_whole_and_later_calls_accept_it(name, masked, version, values):
    net = xr.load_dataset(name, mask_and_scale=masked)
    for variable in set(values) - DERIVED:
        if masked or values[variable].dtype.kind != "f":  # Floats were saved with NaN.
            assert_holds(net[variable], values[variable])
    for call in {"flow_accumulation", "stream_order", "basins", "upstream_area"} & set(values):
        assert_cells(getattr(net.hydro, call)()[call], values[call])
    links = net.hydro.stream_links(max_length=300 if version == 2 else None)
    assert_cells(links.stream_links, values["stream_links"])
    assert_cells(net.hydro.hand().hand, values["hand"])
    assert_cells(net.hydro.streams(30).streams, values["streams"])
    assert_cells(net.hydro.watershed("stream_links").watershed, values["watershed"])
    assert len(net.hydro.polygons()) == len(net.hydro.stream_network())
    assert "hand" not in net.hydro.streams(9)
    with pytest.raises(ValueError, match="not an accumulation"):
        net.hydro.stream_order("flow_accumulation")
    net.hydro.to_zarr("again.zarr")
    assert_holds(xr.open_zarr("again.zarr").stream_order, values["stream_order"])


def test_a_store_without_a_ground_floods_as_it_did_and_takes_one(values):
    net, dem = xr.open_zarr("net_v2.zarr"), xdrain.open_dem("dem.tif")
    depth = net.hydro.inundation(2).depth
    assert_cells(depth, np.maximum(2 - values["hand"], 0))
    assert depth.long_name == "depth of water above the routed surface"
    expected = depth + (net.elevation - dem).where(depth > 0, 0)
    for flood in (net.hydro.inundation(2, ground=dem), net.assign(ground=dem).hydro.inundation(2)):
        np.testing.assert_allclose(flood.depth, expected, atol=1e-5)


def test_the_dem_gives_the_stored_results(version, values):
    stored = xr.open_zarr("net_v2.zarr")
    waters = {"sinks": stored.sinks} if version == 2 else {"sea": None}
    net = xdrain.open_dem("dem.tif").hydro.route(30, ground=False, **waters)
    for name in net:
        assert_holds(net[name], values[name])


@pytest.mark.parametrize("name", ["net_v2.zarr", "net_v3.zarr", "net_xarray.zarr"])
def test_a_store_can_be_added_to_and_replaced(name, values):
    xr.open_zarr(name).hydro.slope().hydro.to_zarr(name, mode="a")
    assert_holds(xdrain.open_dem(name, "hand"), values["hand"])
    assert_cells(xr.open_zarr(name).slope, xdrain.open_dem("net.nc").hydro.slope())
    job().hydro.to_zarr(name, overwrite=True)
    assert set(xr.open_zarr(name)) == set(job())


def test_geotiffs(version):
    names = "elevation", "flow_direction", "flow_accumulation", "streams"
    net = xr.Dataset({name: xdrain.open_dem(f"net_{name}.tif") for name in names})
    expected = xdrain.open_dem("dem.tif").hydro.route(30, sea="auto" if version == 2 else None)
    for name in names:
        assert_holds(net[name], expected[name].values)
    assert_cells(net.hydro.hand().hand, expected.hydro.hand().hand)


@only_format_1
@pytest.mark.parametrize("method", ["dinf", "mfd"])
def test_divergent_directions(method, values):
    counts = xr.open_zarr(f"{method}.zarr").hydro.flow_accumulation().flow_accumulation
    np.testing.assert_allclose(counts, values[f"{method}_accumulation"], rtol=1e-14)


@only_format_2
def test_a_fill_with_its_sink_a_model_and_curves(values):
    routed = xdrain.open_dem("filled.zarr").hydro.route(30)
    for name in ("elevation", "sinks", "flow_direction"):
        assert_holds(routed[name], values[name])
    model = xr.open_zarr("model.zarr")
    assert_holds(model.flow_direction, values["model_direction"])
    assert_cells(
        model.hydro.to_encoding("ldd").flow_direction_ldd, model.flow_direction_ldd.fillna(255)
    )
    net, curves = xr.open_zarr("net_v2.zarr"), xr.load_dataset("curves.nc")
    assert_cells(curves.discharge, values["discharge"])
    assert_cells(net.hydro.rating_curves(curves.stage.values).discharge, values["discharge"])
    flows = curves.discharge.isel(stage=3, drop=True)
    assert (net.hydro.inundation(discharge=flows, curves=curves).depth > 0).any()


def job():
    return xdrain.synthetic_dem((70, 90), seed=3, tile_size=40).hydro.route(30, tile_size=40)


def test_an_unfinished_store_is_refused_and_then_written_again_whole(version):
    with pytest.raises(ValueError, match="unfinished"):
        xdrain.open_dem("unfinished.zarr")
    if version == 1:  # It has metadata, so xarray opens it.
        with pytest.raises(ValueError, match="unfinished"):
            xr.open_zarr("unfinished.zarr", consolidated=False).elevation.hydro.to_cog("a.tif")
    with pytest.raises(FileExistsError, match="resume=True"):
        job().hydro.to_zarr("unfinished.zarr")
    job().hydro.to_zarr("unfinished.zarr", resume=True)
    job().hydro.to_zarr("fresh.zarr")
    assert contents("unfinished.zarr") == contents("fresh.zarr")


@only_format_2
def test_no_tile_of_another_release_is_kept():
    with failing(after=5), pytest.raises(OSError, match="No space"):
        job().hydro.to_zarr("a.zarr")
    file = Path("a.zarr/.xdrain_unfinished")
    mark = json.loads(file.read_text())
    assert (mark["format"], mark["release"]) == (3, xdrain.__version__)
    file.write_text(json.dumps({**mark, "release": "0.1.9"}))
    for tile in Path("a.zarr").glob("*/?.?"):
        tile.write_text("another release's")
    job().hydro.to_zarr("a.zarr", resume=True)
    job().hydro.to_zarr("fresh.zarr")
    assert contents("a.zarr") == contents("fresh.zarr")
