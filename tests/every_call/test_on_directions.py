"""The calls on directions: against pyflwdir's, and the mistakes that they name."""

import numpy as np
import pyflwdir
import pytest
from helpers import assert_cells, directions, no_computing, raster

import xdrain

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("options", [{}, {"engine": "tiled", "tile_size": (37, 53)}])
def test_agreement_with_pyflwdir(options):
    net = xdrain.synthetic_dem((400, 500), seed=2).compute().hydro.route(3)
    theirs = pyflwdir.from_array(net.flow_direction.values, "d8")
    streams = net.streams.values > 0
    with xdrain.set_options(**options):
        net = net.hydro.basins().hydro.stream_order().hydro.hand().compute()
    assert_cells(net.basins, theirs.basins(ids=theirs.idxs_pit.astype(np.int64) + 1))
    assert_cells(net.stream_order, theirs.stream_order(mask=streams))
    reaches = net.hand.notnull().values
    assert reaches.mean() > 0.99
    np.testing.assert_allclose(
        net.hand.values[reaches], theirs.hand(streams, net.elevation.values)[reaches], atol=1e-4
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda d: d.hydro.watershed([(5, 5), (5, 50)]),
            r"outlet 2, at \(5, 50\), is off the grid",
        ),
        (lambda d: d.hydro.watershed([(5, 5), (15, 5), (6, 6)]), "outlets 1 and 3 lie in the same"),
        (lambda d: d.hydro.watershed([]), "no outlets"),
        (lambda d: d.hydro.watershed([(1, 2, 3)]), "pairs of numbers"),
        (lambda d: d.hydro.stream_order(d[:, 1:]), "streams is on another grid"),
        (lambda d: d.hydro.stream_order(d.assign_coords(x=d.x + 10)), "coordinates differ"),
        (lambda d: d.hydro.stream_order(d.rio.write_crs(32632)), "its CRS is"),
        (lambda d: d.hydro.flow_accumulation(d.rio.write_crs(32632)), "lies off the grid"),
        (lambda d: d.hydro.flow_accumulation(2.0), "must be one raster"),
        (lambda d: d.hydro.subbasins(0), "min_area"),
        (lambda d: d.hydro.pfafstetter(19), "at most 18"),
        (lambda d: d.hydro.upscale(2.5), "factor"),
        (lambda d: d.hydro.hand(), "needs elevation"),
        (lambda d: d.hydro.stream_order(), "needs streams"),
        (lambda d: d.hydro.stream_order(d, "horton"), "method must be"),
        (lambda d: d.hydro.flow_length("up"), "direction must be"),
        (lambda d: d.hydro.to_encoding("arcgis"), "encoding must be one of"),
        (lambda d: d.hydro.to_encoding({"N": 1}), "This one has 'N'"),
        (lambda d: d.hydro.as_flow_direction("ldd"), "xdrain's own"),
        (lambda d: raster([[0]], nodata=0).hydro.as_flow_direction("saga"), "0 is declared"),
    ],
)
def test_a_mistake_is_named_before_any_work(call, cause):
    line = directions([[1, 1, 1]], dx=10, origin=(0, 10), crs=32633).chunk()
    with no_computing(), pytest.raises(ValueError, match=cause):
        call(line)
