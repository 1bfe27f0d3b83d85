"""The lines of a stream network."""

import numpy as np
import pytest
import xarray as xr
from geopandas.testing import assert_geodataframe_equal
from helpers import assert_cells, directions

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
