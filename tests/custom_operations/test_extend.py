"""Users' own operations, and `geomorphons`, which is written as one."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from helpers import assert_cells, dems, floats, no_computing, raster, tilings
from hypothesis import given, settings

import xdrain
from xdrain.extend import (
    CODES,
    HEIGHTS,
    SIZES,
    FromDownstream,
    FromUpstream,
    Input,
    Like,
    Local,
    apply,
    check_tiling,
)

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def net():
    return xdrain.synthetic_dem(60).compute().hydro.route(30)


class Load(FromUpstream):
    inputs = CODES, Input("load")
    dtype = np.int64

    def nodes(self, box, codes, load):
        return load.astype(np.int64)


class FloatLoad(Load):
    dtype = np.float64

    def nodes(self, box, codes, load):
        return load.astype(np.float64) / 3


class DecayingLoad(FloatLoad):
    def flow(self, forest, values):
        for node in forest.order:
            values[forest.down[node]] += 0.9 * values[node]


class FirstStream(FromDownstream):
    inputs = CODES, Input("links")
    dtype = np.int64

    def nodes(self, box, codes, links):
        return links.astype(np.int64)


class Volume(Local):
    inputs = HEIGHTS, SIZES, Input("datum", optional=True)
    dtype = np.float64

    def apply(self, box, z, sizes, datum):
        return (z if datum is None else z - datum) * sizes.area[:, None]


class BelowTheMean(Local):
    inputs = (HEIGHTS,)
    dtype = Like("z")

    def apply(self, box, z):
        return z - z.mean()


def test_operations_along_paths_equal_xdrains_own(net):
    check_tiling(Load(), net, load="streams")
    expected = net.flow_direction.hydro.flow_accumulation(net.streams)
    assert_cells(apply(Load(), net, load="streams", engine="tiled", tile_size=17)["load"], expected)
    net = net.hydro.stream_links()
    check_tiling(FirstStream(), net.flow_direction, links=net.stream_links)
    found = apply(FirstStream(), net.flow_direction, links=net.stream_links)
    assert_cells(found, net.hydro.watershed("stream_links").watershed)


@pytest.mark.parametrize("operation", [DecayingLoad(), FloatLoad()], ids=["decay", "floats"])
def test_check_tiling_rejects_a_rule_that_tiles_change_and_names_a_cell(net, operation):
    with pytest.raises(ValueError, match="depends on the tiling") as caught:
        check_tiling(operation, net, load="ground")
    y, x, *size = map(
        int, re.search(r"y=(\d+), x=(\d+).*\((\d+), (\d+)\)", str(caught.value)).groups()
    )
    whole, tiled = (
        apply(operation, net.flow_direction, load=net.ground, **options)
        for options in ({}, {"engine": "tiled", "tile_size": tuple(size)})
    )
    assert whole[y, x] != tiled[y, x]


def test_check_tiling_rejects_a_local_operation_that_looks_too_far(net):
    with pytest.raises(ValueError, match="belowthemean depends on the tiling"):
        check_tiling(BelowTheMean(), net.ground.chunk(20))


def test_nan_may_be_the_blank(net):
    class StreamHeight(FromDownstream):
        inputs, dtype, blank = (CODES, Input("heights")), Like("heights"), np.nan

        def nodes(self, box, codes, heights):
            return heights

    heights = net.elevation.where(net.streams)
    check_tiling(StreamHeight(), net, heights=heights)
    found = apply(StreamHeight(), net.flow_direction, heights=heights)
    assert_cells(net.elevation - found, net.hydro.hand().hand)


def test_a_step_cannot_change_the_users_raster(net):
    class Lowered(BelowTheMean):
        def apply(self, box, z):
            z -= 5
            return z

    before = net.ground.copy()
    for run in (apply, check_tiling):
        with pytest.raises(ValueError, match="read-only"):
            run(Lowered(), net.ground)
    assert_cells(net.ground, before)


def test_a_result_is_like_any_calls(net, tmp_path):
    with no_computing():
        lazy = apply(Volume(), net.chunk(30), name="held", attrs={"units": "m3"})
    assert_cells(lazy.held, net.ground * np.float64(100))
    assert (lazy.held.units, lazy.held.rio.crs) == ("m3", net.rio.crs)
    assert_cells(apply(Volume(), net, datum="elevation").volume <= 0, True)
    lazy.hydro.to_zarr(tmp_path / "a.zarr")
    assert "held" not in xr.open_zarr(tmp_path / "a.zarr").hydro.fill_voids()


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda net: apply(Volume, net), TypeError, "must be an instance"),
        (lambda net: apply(Volume(), net, dattum=0), TypeError, "no further input 'dattum'.*datum"),
        (lambda net: apply(Load(), net), ValueError, "needs the raster load="),
        (lambda net: apply(Load(), net.ground, load=net.ground), ValueError, "flow directions"),
        (lambda net: apply(type("Slope", (Volume,), {})(), net), ValueError, "xdrain's own slope"),
        (lambda net: check_tiling(Volume(), net, tile_size=9), TypeError, "chooses tile_size"),
        (lambda net: net.hydro.geomorphons(1), ValueError, "radius must be"),
        (lambda net: net.hydro.geomorphons(flatness=90), ValueError, "flatness must be"),
    ],
)
def test_mistakes(net, call, error, cause):
    with pytest.raises(error, match=cause):
        call(net)


def test_no_example_in_the_docs_imports_a_private_name():
    root = Path(__file__).resolve().parents[2]
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        assert not re.search(r"(from|import) xdrain\._", page.read_text("utf-8")), page.name


def test_the_ten_forms():
    y, x = np.mgrid[-3:4, -3:4]
    shapes = {
        1: 0 * x,
        2: -np.hypot(x, y),
        3: -abs(x),
        4: -np.maximum(x, 0),
        5: 2 * x - abs(y),
        6: x,
        7: 2 * x + abs(y),
        8: np.maximum(x, 0),
        9: abs(x),
        10: np.hypot(x, y),
    }
    assert {form: raster(z).hydro.geomorphons(4)[3, 3].item() for form, z in shapes.items()} == {
        form: form for form in shapes
    }


def counts_of_directions(z, row, col, dx, dy, radius, flatness):
    """Return in how many directions the land is lower, and higher, from angles in degrees."""
    signs = []
    for south, east in set(np.ndindex(3, 3)) - {(1, 1)}:
        steps = [(k * (south - 1), k * (east - 1)) for k in range(1, radius)]
        angles = [
            math.degrees(math.atan2(z[row + r, col + c] - z[row, col], math.hypot(r * dy, c * dx)))
            for r, c in steps
            if math.hypot(r, c) < radius and 0 <= row + r < len(z) and 0 <= col + c < z.shape[1]
        ]
        rise, fall = np.fmax.reduce([0, *angles]), -np.fmin.reduce([0, *angles])
        is_level = max(rise, fall) <= flatness or rise == fall
        signs.append(
            None if 0 < abs(rise - fall) < 1e-9 else 0 if is_level else np.sign(rise - fall)
        )
    return None if None in signs else (signs.count(-1), signs.count(1))


@settings(max_examples=settings().max_examples // 2)
@given(dems(), tilings)
def test_a_form_follows_from_its_counts_of_lower_and_higher_directions(dem, options):
    if min(dem.shape) == 1:
        return
    z, (dx, dy) = floats(dem), np.abs(dem.rio.resolution())
    forms, by_counts = dem.hydro.geomorphons(3, flatness=2, **options).values, {}
    assert_cells(forms == 0, np.isnan(z))
    for row, col in np.argwhere(forms > 0):
        if counts := counts_of_directions(z, row, col, dx, dy, 3, 2):
            assert by_counts.setdefault(counts, forms[row, col]) == forms[row, col]
    assert [by_counts.get(one, form) for one, form in (((0, 0), 1), ((8, 0), 2), ((0, 8), 10))] == [
        1,
        2,
        10,
    ]


def test_forms_in_feet_and_in_overviews(tmp_path):
    dem = xdrain.synthetic_dem(1100).compute()
    forms = dem.hydro.geomorphons()
    in_feet = (dem.astype("f8") * 4).assign_attrs(units="ft")
    assert_cells(in_feet.hydro.geomorphons(z_factor=0.25), forms)
    forms[:, ::2], forms[:, 1::2] = 1, 9
    forms.hydro.to_cog(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif", overview_level=0) as file:
        assert (file.nodata, set(np.unique(file.read(1))) <= {1, 9}) == (0, True)
