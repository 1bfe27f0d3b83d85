"""Grids that only GeoZarr's attrs give."""

import numpy as np
import pyproj
import pytest
import xarray as xr
import zarr
from affine import Affine
from helpers import assert_cells, no_computing, raster

import xdrain

#: It rises by 1 m in each cell of 10 m, to the east.
PLANE = raster(np.tile(np.arange(100, 106), (4, 1)), 10, dtype="f4", crs=32633)
SLOPE = np.degrees(np.arctan(0.1))
GRID = {
    "proj:code": "EPSG:32633",
    "spatial:dimensions": ["y", "x"],
    "spatial:shape": [4, 6],
    "spatial:transform": [10, 0, 500_000, 0, -10, 4_000_000],
}
UTM = pyproj.CRS(32633)


def bare(attrs=GRID, dims=("y", "x")):
    return xr.DataArray(PLANE.values, dims=dims, name="z", attrs=attrs)


def assert_on_grid(array, like=PLANE):
    assert array.rio.crs == like.rio.crs
    assert array.rio.transform(recalc=True) == like.rio.transform()


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("on_group", [(), ("proj:code",), tuple(GRID)])
def test_the_attrs_of_an_array_or_of_its_group(tmp_path, on_group, zarr_format, tiling):
    own = {key: value for key, value in GRID.items() if key not in on_group}
    store = tmp_path / "a.zarr"
    dataset = bare(own).to_dataset().assign_attrs({key: GRID[key] for key in on_group})
    dataset.to_zarr(store, zarr_format=zarr_format, consolidated=False)
    reopened = xr.open_zarr(store, consolidated=False)
    with no_computing():
        slopes = [xdrain.open_dem(path).hydro.slope() for path in (store, store / "z")]
        slopes += [reopened.hydro.slope().slope, *([] if on_group else [reopened.z.hydro.slope()])]
    for slope in slopes:
        assert_on_grid(slope)
        np.testing.assert_allclose(slope, SLOPE, rtol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"proj:code": None, "proj:wkt2": UTM.to_wkt()},
        {"proj:code": None, "proj:projjson": UTM.to_json_dict()},
        {"spatial:registration": "node", "spatial:transform": [10, 0, 500_005, 0, -10, 3_999_995]},
        {"spatial:transform": None, "spatial:bbox": [500_000, 3_999_960, 500_060, 4_000_000]},
        {
            "spatial:registration": "node",
            "spatial:transform": None,
            "spatial:bbox": [500_005, 3_999_965, 500_055, 3_999_995],
        },
    ],
)
def test_each_spelling_of_one_grid(changes):
    assert_on_grid(bare(GRID | changes).hydro.slope())


def test_dimensions_of_any_name_order_and_direction(tiling):
    expected = PLANE.hydro.route().flow_direction
    named = bare(GRID | {"spatial:dimensions": ["row", "col"]}, ("row", "col"))
    stacked = named.expand_dims(time=2).transpose("col", "row", "time")
    net = stacked.to_dataset().hydro.route()
    assert_cells(net.flow_direction.isel(time=1).T, expected)
    assert_cells(net.hydro.upstream_area().upstream_area.max(), 600)
    south_up = bare(GRID | {"spatial:transform": [10, 0, 500_000, 0, 10, 3_999_960]})
    assert_cells(south_up.hydro.slope().y[::-1], PLANE.y)


def test_coordinates_and_a_grid_mapping_win():
    crop = PLANE[1:, 2::2].assign_attrs(GRID)
    assert_on_grid(crop.drop_vars("spatial_ref").hydro.slope(), crop)
    assert crop.rio.write_crs(32634).hydro.slope().rio.crs == 32634
    dataset = bare({"proj:code": "EPSG:32634"}).to_dataset()
    assert dataset.assign_attrs(GRID | {"proj:wkt2": UTM.to_wkt()}).hydro.slope().rio.crs == 32634


def test_attrs_that_do_not_apply_are_not_read():
    assert_on_grid(PLANE.assign_attrs({"proj:projjson": "no longer JSON"}).hydro.slope())
    dataset = bare({}).to_dataset().assign(table=(("step", "end"), [[0, 1]])).assign_attrs(GRID)
    assert_on_grid(dataset.hydro.slope().slope)


def test_values_masks_and_files_are_placed_by_them(tmp_path, tiling):
    coarse = {"spatial:transform": [30, 0, 500_000, 0, -40, 4_000_000], "proj:code": "EPSG:32633"}
    rain = xr.DataArray([[1.0, 5.0]], dims=("y", "x"), attrs=coarse)
    totals = bare().hydro.flow_direction().hydro.flow_accumulation(weights=rain)
    assert_cells(totals[:, 0], [18] * 4)
    elsewhere = bare(GRID | {"spatial:transform": [10, 0, 0, 0, -10, 0]}) > 103
    with pytest.raises(ValueError, match="another grid"):
        bare().hydro.fill_depressions(sinks=elsewhere)
    (path,) = bare().hydro.to_cog(tmp_path / "a.tif")
    assert_on_grid(xdrain.open_dem(path))


@pytest.mark.parametrize(
    ("dem", "cause"),
    [
        (bare()[1:], "crop"),
        (bare(GRID | {"proj:code": "EPSG:1"}), "proj:code"),
        (bare(GRID | {"spatial:transform": [10, 0, 0]}), "6 numbers"),
        (bare(GRID | {"spatial:transform_type": "rpc"}), "affine"),
        (bare(GRID | {"spatial:registration": "edge"}), "registration"),
        (bare(GRID | {"spatial:transform": [10, 2, 0, 2, -10, 0]}), "rotated"),
        (bare().to_dataset().assign(b=bare(GRID | {"proj:code": "EPSG:32634"})), "different grids"),
    ],
)
def test_what_gives_no_grid_is_refused(dem, cause):
    with pytest.raises(ValueError, match=cause):
        dem.hydro.slope()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_store_that_is_one_array(tmp_path, zarr_format):
    path = tmp_path / "a.zarr"
    keywords = {"chunks": (2, 3), "fill_value": -9999, "zarr_format": zarr_format}
    array = zarr.create_array(path, data=PLANE.values, attributes=GRID, **keywords)
    opened = xdrain.open_dem(path, tile_size=2)
    assert opened.name == "elevation"
    assert_on_grid(opened)
    assert_cells(opened, PLANE)
    with pytest.raises(ValueError, match="overwrite the input"):
        opened.hydro.to_zarr(path, overwrite=True)
    array[0, 0] = 7
    with pytest.raises(OSError, match="has changed"):
        opened.compute()


@pytest.mark.parametrize("member", ["{}", "{}/z"])
def test_each_level_of_several_resolutions(tmp_path, member):
    levels = {"fine": (PLANE.values, 10), "coarse": (PLANE.values[::2, ::2], 20)}
    layout = [
        {"asset": name, "spatial:transform": [size, 0, 500_000, 0, -size, 4_000_000]}
        for name, (_, size) in levels.items()
    ]
    attrs = {"proj:code": "EPSG:32633", "multiscales": {"layout": layout}}
    root = zarr.create_group(tmp_path / "a.zarr", attributes=attrs)
    for name, (cells, _) in levels.items():
        root.create_array(member.format(name), data=cells, dimension_names=("y", "x"))
    for name, (cells, size) in levels.items():
        for path in {name, member.format(name)}:
            opened = xdrain.open_dem(tmp_path / "a.zarr" / path)
            assert opened.rio.crs == 32633
            assert opened.rio.transform() == Affine(size, 0, 500_000, 0, -size, 4_000_000)
            assert_cells(opened, cells)
