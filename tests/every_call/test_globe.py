"""A grid that spans 360 degrees has no east or west edge."""

import dask
import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from helpers import (
    CACHES,
    assert_cells,
    assert_same,
    dems,
    globe,
    no_computing,
    raster,
    rolled,
    tilings,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain
from xdrain.cli import main


@st.composite
def globes(draw):
    """Some have a level sea, which the date line may cut."""
    dem = draw(dems(longest=19).filter(lambda dem: dem.shape[1] > 2))
    z = dem.values.copy()
    z[: draw(st.sampled_from([0, 0, 9])), :9] = 0
    return globe(z, **dem.attrs)


def along_paths(dem):
    net = dem.hydro.route(3).hydro.hand().hydro.stream_order().hydro.flow_length("upstream")
    return net.hydro.edge_contamination().hydro.slope()


def spreading(dem):
    return dem.hydro.fill_depressions(1e-3).hydro.flow_direction("mfd").hydro.upstream_area()


#: Those whose ties go by neither a cell's index nor its place.
SYMMETRIC = [
    along_paths,
    spreading,
    lambda dem: dem.hydro.flow_direction("dinf").hydro.flow_accumulation(),
    lambda dem: dem.hydro.fill_voids(4).hydro.mask_sea(1).hydro.tpi(5),
    lambda dem: dem.hydro.breach_depressions(1),
]


@pytest.mark.parametrize("call", SYMMETRIC)
@settings(max_examples=settings().max_examples // 3)
@given(dem=globes(), shift=st.integers(1, 18), options=tilings)
def test_a_rolled_globe_gives_the_rolled_result(call, dem, shift, options):
    options["tile_size"] = tuple(3 * side for side in options["tile_size"])
    options["cache"] = "disk" if options["cache"] == "evict" else options["cache"]
    with xdrain.set_options(**options), dask.config.set(scheduler="sync"):
        result = call(rolled(dem, shift)).compute()
    assert_same(result, rolled(call(dem), shift))


def by_index(dem):
    net = dem.hydro.route(3, depressions="carve").hydro.basins().hydro.stream_links(max_length=3e7)
    return net.assign(
        breached=dem.hydro.breach_depressions(4),
        pits=dem.hydro.depressions(),
        found=dem.hydro.find_sinks(1),
    )


@settings(max_examples=settings().max_examples // 4)
@given(dem=globes(), rows=st.integers(3, 19), cols=st.integers(1, 9))
def test_other_calls_are_the_same_for_every_tiling(dem, rows, cols):
    with xdrain.set_options(tile_size=(rows, cols)), dask.config.set(scheduler="sync"):
        result = by_index(dem.chunk()).compute()
    assert_same(result, by_index(dem))


@settings(max_examples=settings().max_examples // 3)
@given(dem=globes())
def test_the_globe_is_the_middle_of_many_side_by_side(dem):
    """An oracle that does not wrap. Walls close its ends, which lie too far away to matter."""
    z = np.where((dem.values == dem.nodata) | np.isnan(dem.values), 2, dem.values) + 1000.0
    z[[0, -1], 0] = 0  # So that every turn has its own outlets.
    height, width = z.shape
    turns = height + 2
    wide = np.pad(np.tile(z, 2 * turns + 1), ((0, 0), (1, 1)), constant_values=2000)
    wide = raster(wide, 1 / 64, 100 / height, crs=4326, origin=(0, 50)).hydro.fill_depressions()
    assert_cells(globe(z).hydro.fill_depressions(), wide[:, 1 + turns * width :][:, :width])


def river(width=10, **keywords):
    """Six cells that run east, three on each side of the date line, into a sink among nodata."""
    z = np.full((3, width), np.nan)
    z[1, [-3, -2, -1, 0, 1, 2]] = 6, 5, 4, 3, 2, 1
    return globe(z, **keywords)


def test_a_river_crosses_the_date_line(tiling):
    counts = river().hydro.route().flow_accumulation
    assert_cells(counts[1], [4, 5, 6, 0, 0, 0, 0, 1, 2, 3])
    assert dask.is_dask_collection(counts) == (tiling is not None)


@pytest.mark.parametrize("width", [10, 359])
def test_359_degrees_do_not_wrap(width):
    assert river(width, span=359).hydro.route().flow_accumulation.max() == 3


@pytest.mark.parametrize(
    "place",
    [
        lambda dem: dem.assign_coords(x=dem.x + 180),
        lambda dem: dem.assign_coords(x=dem.x.astype("f4") * np.float32(1.00001)),
        lambda dem: dem[::-1, ::-1],
        lambda dem: dem.drop_vars("spatial_ref").drop_attrs().rename(x="lon", y="lat"),
        lambda dem: raster(dem.values, 4007501.6686, 1e6, crs=3857, origin=(-20037508.343, 1e6)),
        lambda dem: raster(dem.values, 3473506.089, 1e6, crs=6933, origin=(-17367530.445, 1e6)),
    ],
    ids=["0-360", "rounded", "flipped", "no-crs", "mercator", "equal-area"],
)
def test_global_grids_as_they_come(place):
    assert place(river()).hydro.route().flow_accumulation.max() == 6


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("step", [1, -1])
def test_a_repeated_column_counts_once(cache, step, tmp_path):
    dem = globe(np.round(xdrain.synthetic_dem((12, 18)).values), west=-190)

    def repeated(data):
        return xr.concat([data, data.isel(x=[0]).assign_coords(x=[180.0])], "x", data_vars="all")

    given = repeated(dem).isel(x=slice(None, None, step))
    with no_computing(), xdrain.set_options(tile_size=(12, 7), cache=cache):
        net = given.chunk().hydro.route(5).hydro.basins()
    net.hydro.to_zarr(tmp_path / "net.zarr")
    stored, expected = xr.open_zarr(tmp_path / "net.zarr"), dem.hydro.route(5).hydro.basins()
    for name in expected:
        assert_cells(stored[name].sortby("x"), repeated(expected[name]))
    assert stored.hydro.polygons().equals(expected.hydro.polygons())


def test_only_tagged_directions_wrap(tmp_path):
    codes = globe(np.array([[16, 16, 1, 1]], np.uint8))  # Off both edges.
    assert_cells(codes.hydro.as_flow_direction("esri").hydro.flow_accumulation(), [[2, 1, 1, 2]])
    with pytest.raises(ValueError, match="loop"):
        codes.hydro.as_flow_direction("esri", wrap=True).hydro.flow_accumulation()
    with pytest.raises(ValueError, match="spans 360"):
        codes[:, :3].hydro.as_flow_direction("esri", wrap=True)

    routed = river().hydro.flow_direction()
    routed.hydro.to_encoding("ldd").hydro.to_cog(tmp_path / "ldd.tif")
    exported = xdrain.open_dem(tmp_path / "ldd.tif")
    assert exported.hydro.as_flow_direction("ldd").hydro.flow_accumulation().max() == 6
    exported.drop_attrs(deep=False).rio.to_raster(bare := str(tmp_path / "bare.tif"))
    assert main(["route", bare, str(tmp_path / "a.zarr"), "--directions", "ldd", "--wrap"]) == 0
    assert xr.open_zarr(tmp_path / "a.zarr").flow_accumulation.max() == 6
    assert routed[:, 1:].hydro.flow_accumulation().max() == 3  # A crop has edges again.


def test_vectors_are_split_at_the_date_line(tiling):
    net = river().hydro.route(1)
    line = shapely.MultiLineString(
        [[(90, 0), (126, 0), (162, 0), (180, 0)], [(-180, 0), (-162, 0), (-126, 0), (-90, 0)]]
    )
    rivers, path = net.hydro.stream_network(), net.hydro.flow_paths([(90, 0)])
    for found in (rivers, path):
        assert shapely.force_2d(found.geometry[0]).equals_exact(line, 1e-9)
        assert found["length"][0] == pytest.approx(40_075_016.686 / 2)
    assert path.geometry[0].geoms[1].coords[0][2] == 3.5

    basin = net.hydro.delineate([(-90, 0)], distance=0)
    assert basin["area"][0] == pytest.approx(float(net.hydro.upstream_area().upstream_area.max()))
    assert sorted(part.bounds[::2] for part in basin.geometry[0].geoms) == [(-180, -72), (72, 180)]
    assert basin.geometry[0].equals(net.hydro.basins().hydro.polygons().geometry[0])


def test_points_and_shapes_reach_across_the_date_line(tiling):
    snapped = river().hydro.route(4).hydro.snap([(170, 0)], 4e6)
    assert snapped.geometry[0].x == -162
    lake = gpd.GeoSeries([shapely.box(150, -9, 210, 9)], crs=4326)
    assert_cells(river().hydro.burn_buildings(lake, 10)[1, [-2, -1, 0, 1]], [5, 14, 13, 2])
