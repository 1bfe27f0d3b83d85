"""Lines, polygons and snapped points."""

import dask
import numpy as np
import pytest
import xarray as xr
from geopandas.testing import assert_geodataframe_equal
from helpers import assert_cells, directions, raster, tilings
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize

import xdrain


@pytest.fixture(scope="module")
def net():
    dem = xdrain.synthetic_dem((120, 150), seed=4).compute()
    dem[:20, :30] = np.nan
    return dem.hydro.route(20).hydro.stream_links().hydro.stream_order().hydro.upstream_area()


def test_lines_agree_with_the_rasters(net):
    lines = net.hydro.stream_network().set_index("id")
    assert lines.crs == net.rio.crs
    assert lines.index.tolist() == np.unique(net.stream_links)[1:].tolist()
    assert_cells(lines["order"], net.stream_order.values.flat[lines.index.to_numpy() - 1])
    assert_cells(lines["upstream_area"], net.upstream_area.values.flat[lines.index.to_numpy() - 1])
    np.testing.assert_allclose(lines["length"], lines.length)
    assert lines.is_valid.all()
    assert lines["length"].min() > 0
    for label, line in lines.iterrows():
        x, y = map(xr.DataArray, np.array(line.geometry.coords)[:-1].T)
        assert (net.stream_links.sel(x=x, y=y) == label).all()
        if line.downstream_id:
            assert line.geometry.coords[-1] == lines.geometry[line.downstream_id].coords[0]
            assert x.size == (net.stream_links == label).sum()


def test_vectors_do_not_depend_on_tiles_or_orientation(net, scheduler):
    lines, catchments = net.hydro.stream_network(), net.hydro.watershed("stream_links")
    with xdrain.set_options(tile_size=(33, 47), cache="disk"):
        turned = catchments.isel(y=slice(None, None, -1)).transpose().chunk()
        assert_geodataframe_equal(turned.hydro.stream_network(), lines)
        assert turned.hydro.polygons().equals(catchments.hydro.polygons())


def test_no_streams_and_no_labels(net):
    assert net.hydro.stream_network(net.streams * 0).empty
    assert (net.streams * 0).hydro.polygons().empty


def test_a_lone_cell_is_a_line_to_its_side():
    lines = directions([[0, 1]], dx=10).hydro.stream_network(np.ones((1, 2)))
    assert lines.length.tolist() == lines["length"].tolist() == [5, 5]


@given(st.integers(0, 2**32), st.integers(2, 4), tilings)
def test_polygons_are_valid_and_seamless(seed, count, options):
    labels = np.random.default_rng(seed).integers(0, count, (9, 11))
    array = raster(labels * 2**33, dx=2, dy=3)
    whole = array.hydro.polygons()
    assert whole.is_valid.all()
    assert whole["label"].tolist() == [i * 2**33 for i in range(1, count)]
    assert whole.area.tolist() == whole["area"].tolist() == list(np.bincount(labels.flat)[1:] * 6)
    shapes = zip(whole.geometry, range(1, count), strict=True)
    assert_cells(rasterize(shapes, labels.shape, transform=array.rio.transform()), labels)
    with dask.config.set(scheduler="sync"):
        tiled = array.hydro.polygons(**options)
    assert tiled.is_valid.all()
    assert tiled.geom_equals_exact(whole, 0).all()
    assert whole.explode().exterior.is_ccw.all()


def test_polygons_need_whole_numbers_in_two_dimensions():
    with pytest.raises(ValueError, match=r"1\.5 at row 0, column 1"):
        raster([[1, 1.5]]).hydro.polygons()
    with pytest.raises(ValueError, match="one 2-D raster"):
        raster(np.ones((2, 2, 2))).hydro.polygons()
    assert len(raster([[[1, np.nan, 2]]]).hydro.polygons()) == 2
