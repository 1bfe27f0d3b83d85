"""A Dataset that was cropped, or whose variable was replaced, misleads no later call."""

import numpy as np
import pytest
import xarray as xr
from helpers import assert_cells, dems, in_memory_and_tiled, tilings
from hypothesis import given, settings

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")

CROP = {"x": slice(10, 45), "y": slice(15, 40)}


tiles = in_memory_and_tiled(13, (50, 20))


@pytest.fixture
def dem():
    return xdrain.synthetic_dem(50).compute()


def in_degrees(dem):
    return dem.assign_coords(y=60 - np.arange(50) / 99, x=np.arange(50) / 99).rio.write_crs(4326)


@pytest.mark.parametrize("how", ["cropped", "masked", "stored"])
def test_a_crop_keeps_the_areas_of_the_whole(dem, how, tiles, tmp_path):
    net = dem.hydro.route(30).compute()
    whole = net.hydro.upstream_area().hydro.twi().compute()
    inside = xr.zeros_like(dem, bool)
    inside[CROP] = True
    crop = net.where(inside) if how == "masked" else net[CROP]
    if how == "stored":
        crop.hydro.to_zarr(tmp_path / "crop.zarr")
        crop = xr.open_zarr(tmp_path / "crop.zarr")
    place = {"x": whole.x[CROP["x"]], "y": whole.y[CROP["y"]]}
    assert_cells(crop.hydro.upstream_area().upstream_area.sel(place), whole.upstream_area[CROP])
    assert crop.hydro.stream_network()["upstream_area"].max() == whole.upstream_area[CROP].max()
    assert_cells(crop.hydro.twi().twi.sel(place)[1:-1, 1:-1], whole.twi[CROP][1:-1, 1:-1])
    alone = crop.hydro.flow_accumulation().hydro.upstream_area().upstream_area
    assert_cells(alone, crop.flow_direction.hydro.upstream_area())
    assert alone.max() < whole.upstream_area[CROP].max()


@pytest.mark.parametrize("kind", ["degrees", "mfd"])
def test_a_crop_whose_counts_give_no_areas_needs_them_beforehand(dem, kind, tiles):
    net = in_degrees(dem).hydro.route(30) if kind == "degrees" else dem.hydro.route(method="mfd")
    net = net.compute()
    with pytest.raises(ValueError, match=r"upstream_area\(\) before cropping"):
        net[CROP].hydro.upstream_area().compute()
    whole = net.hydro.upstream_area().compute()
    assert_cells(whole[CROP].hydro.upstream_area().upstream_area, whole.upstream_area[CROP])


@settings(max_examples=settings().max_examples // 2)
@given(dems(), tilings)
def test_results_that_still_fit_pass_every_check(dem, options):
    net = dem.hydro.route(3).hydro.stream_links().hydro.hand()
    for variable in net.variables.values():  # As if they were opened from a store.
        variable.encoding = {"dtype": variable.dtype}
    with xdrain.set_options(**options):
        expected = net.flow_direction.hydro.upstream_area()
        assert_cells(net.hydro.upstream_area().upstream_area, expected)
        expected = net.drop_vars("hand").hydro.inundation(1).depth
        assert_cells(net.hydro.inundation(1).depth, expected)


REPLACED = {
    "by a mask": lambda net: net.flow_accumulation >= 400,
    "by fewer": lambda net: net.flow_accumulation.hydro.streams(400),
    "by more": lambda net: net.flow_accumulation.hydro.streams(9),
    "in part": lambda net: net.streams.where(net.x < net.x[25], 0),
}


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("how", REPLACED)
def test_links_and_hand_of_other_streams_are_refused(dem, how, stored, tiles, tmp_path):
    net = dem.hydro.route(30).hydro.stream_links().hydro.hand().compute()
    net["streams"] = REPLACED[how](net).compute()
    if stored:
        net.hydro.to_zarr(tmp_path / "net.zarr")
        net = xr.open_zarr(tmp_path / "net.zarr")
    with pytest.raises(ValueError, match=r"no longer fits its streams.*stream_links\(\) again"):
        net.hydro.stream_network()
    for call in (lambda: net.hydro.inundation(2).compute(), lambda: net.hydro.rating_curves([1])):
        with pytest.raises(ValueError, match="no longer fits"):
            call()
    with pytest.raises(ValueError, match=r"hand\(\) again"):
        net.hydro.stream_links().hydro.rating_curves([1])
    again, fresh = net.hydro.stream_links().hydro.hand(), net.drop_vars(["hand", "stream_links"])
    assert again.hydro.stream_network().equals(fresh.hydro.stream_network())
    assert_cells(again.hydro.inundation(2).depth, fresh.hydro.inundation(2).depth)


def test_results_of_other_streams_and_the_users_own_hand_are_taken_as_given(dem):
    net = dem.hydro.route(30)
    fewer = net.flow_accumulation.hydro.streams(400)
    other, expected = net.hydro.stream_links(fewer).hydro.hand(streams=fewer), dem.hydro.route(400)
    assert other.hydro.stream_network().equals(expected.hydro.stream_network())
    assert_cells(other.hydro.inundation(2).depth, expected.hydro.inundation(2).depth)
    net = net.hydro.hand().drop_vars("ground")
    net["hand"] = net.hand / 2
    assert_cells(net.hydro.inundation(2).depth, np.maximum(2 - net.hand, 0))


@pytest.mark.parametrize(
    "encoding",
    [{"dtype": "i2", "scale_factor": 0.1, "_FillValue": -32768}, {"least_significant_digit": 1}],
)
def test_heights_that_a_file_rounded_do_not_outdate_hand(dem, encoding, tmp_path):
    net = dem.hydro.route(30, ground=False).hydro.hand()
    net.to_netcdf(tmp_path / "a.nc", encoding={"elevation": encoding})
    stored = xr.load_dataset(tmp_path / "a.nc")
    assert_cells(stored.hydro.inundation(2).depth, net.hydro.inundation(2).depth)


def test_counts_of_other_directions_are_not_used(dem, tmp_path):
    dem.hydro.route().hydro.to_zarr(tmp_path / "net.zarr")
    net = xr.load_dataset(tmp_path / "net.zarr")
    net["flow_direction"] = net.flow_direction.where(net.x != net.x[25], 0)
    assert_cells(net.hydro.upstream_area().upstream_area, net.flow_direction.hydro.upstream_area())
    net = xr.load_dataset(tmp_path / "net.zarr")
    net.flow_direction[:, 25] = 0
    with pytest.raises(ValueError, match=r"flow_accumulation\(\) again"):
        net.hydro.upstream_area()


@pytest.mark.parametrize("name", ["x", "y", "spatial_ref", "member"])
def test_a_result_never_replaces_a_coordinate(dem, name):
    dem = dem.expand_dims("member")
    dataset = dem.to_dataset()
    for call in (dem.hydro.route, dataset.hydro.slope, dataset.hydro.fill_depressions):
        with pytest.raises(ValueError, match=f"'{name}' is a coordinate or a dimension"):
            call(name=name)


def test_nor_does_a_usual_name_or_a_new_dimension(dem):
    with pytest.raises(ValueError, match="'depth' is a coordinate"):
        dem.assign_coords(depth=0).hydro.route(30).hydro.inundation(1)
    with pytest.raises(ValueError, match="'rgba' is a coordinate or a dimension"):
        dem.to_dataset().hydro.color_relief(name="rgba")


@pytest.mark.parametrize("tile_size", [None, 100])
def test_carolina(data, tile_size, tmp_path):
    xdrain.open_dem(data / "carolina/dem.tif").hydro.route(1000).hydro.to_zarr(tmp_path / "a.zarr")
    net = xr.open_zarr(tmp_path / "a.zarr")
    with xdrain.set_options(tile_size=tile_size):
        crop = net.isel(x=slice(net.x.size // 2, None), y=slice(net.y.size // 2, None))
        expected = (crop.flow_accumulation * crop.hydro.cell_area().cell_area).max().values
        assert crop.hydro.upstream_area().upstream_area.max() == expected
        assert crop.hydro.stream_network()["upstream_area"].max() == expected
        assert crop.flow_direction.hydro.upstream_area().max() < expected / 2

        net = net.hydro.stream_links().compute()
        net["streams"] = net.flow_accumulation >= 20000
        with pytest.raises(ValueError, match="no longer fits"):
            net.hydro.stream_network()
        assert len(net.hydro.stream_links().hydro.stream_network()) == 3
