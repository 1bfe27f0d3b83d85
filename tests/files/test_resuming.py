"""Resuming fails closed: jobs that give different values never share a fingerprint."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import rioxarray
import xarray as xr
from helpers import failing, raster
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain
from xdrain._io.fingerprint import fingerprint
from xdrain._io.stores.input_versions import state_of_inputs
from xdrain._xarray.lineage import Lineage

pytestmark = pytest.mark.usefixtures("one_thread")


def heights(seed):
    z = np.random.default_rng(seed).integers(1, 9, (2, 6, 8)).astype("f4")
    return raster(z, 10, crs=32633).assign_coords(time=[2010, 2020]).rename("z")


def save(seed):
    """Write each input, or edit it where it lies."""
    stack = heights(seed)
    stack.to_netcdf("new.nc")
    os.replace("new.nc", "z.nc")
    stack.rio.to_raster("z.tif")
    if Path("z.zarr").exists():
        xr.Dataset({"z": (stack.dims, stack.values)}).to_zarr("z.zarr", mode="r+")
    else:
        stack.to_zarr("z.zarr", zarr_format=2)
        rasterio.shutil.copy("z.tif", "z.vrt", driver="VRT")
    Path("colours.txt").write_text(f"1 0 0 0\n9 {seed}00 9 9\n")


def store(**keywords):
    return xr.open_zarr("z.zarr", decode_coords="all", **keywords).z


def netcdf(**keywords):
    return xr.open_dataset("z.nc", decode_coords="all", **keywords).z


#: Each gives one of two slices.
SOURCES = {
    "netcdf": lambda i: netcdf().isel(time=i, drop=True),
    "netcdf-chunked": lambda i: netcdf(chunks={}).isel(time=i, drop=True),
    "zarr": lambda i: store()[i],
    "zarr-unchunked": lambda i: store(chunks=None).isel(time=i, drop=True),
    "from_zarr": lambda i: raster(da.from_zarr("z.zarr/z")[i], 10),
    "vrt": lambda i: rioxarray.open_rasterio("z.vrt", chunks={}).isel(band=i, drop=True),
    "open_dem": lambda i: xdrain.open_dem("z.tif", i + 1),
    "loaded": lambda i: netcdf()[i].load(),
    "loaded-chunked": lambda i: netcdf()[i].load().chunk(4),
}
UNIDENTIFIED = {
    "persisted": lambda i: store()[i].chunk(4).persist(),
    "nameless": lambda i: raster(da.from_array(netcdf()[i].values, 4, name=False), 10),
}
#: Each has two forms.
STEPS = {
    "none": lambda dem, i: dem,
    "scaled": lambda dem, i: dem * (2 + i),
    "flipped": lambda dem, i: dem.isel(x=slice(None, None, 2 * i - 1)).assign_coords(x=dem.x),
    "nodata": lambda dem, i: dem.rio.write_nodata(3 + i, encoded=False),
    "units": lambda dem, i: dem.assign_attrs(units=["m", "ft"][i]),
    "cells": lambda dem, i: dem.assign_coords(x=dem.x * (2 + i)),
    "crs": lambda dem, i: dem.rio.write_crs([3857, 2263][i]),
    "function": lambda dem, i: dem.copy(data=dem.chunk().data.map_blocks(lambda tile: tile**i)),
}
CALLS = {
    "none": lambda dem, i: dem,
    "slope": lambda dem, i: dem.hydro.slope(),
    "route": lambda dem, i: dem.hydro.route(2 + i).streams,
    "sinks": lambda dem, i: dem.hydro.fill_depressions(sinks=np.eye(6, 8, i, bool)),
    "weights": lambda dem, i: dem.hydro.flow_direction().hydro.flow_accumulation(
        np.ma.masked_array(np.ones((6, 8)), np.eye(6, 8, i))
    ),
    "colour file": lambda dem, i: dem.hydro.color_relief("colours.txt"),
    "colours": lambda dem, i: dem.hydro.color_relief(zip([1, 7 + i], ["red", "blue"], strict=True)),
}


def job_of(array):
    """Return the fingerprint that a write leaves in its mark."""
    with failing(after=0), pytest.raises(OSError, match="No space"):
        array.rename("result").hydro.to_zarr("out.zarr", overwrite=True)
    (mark,) = (
        path for path in Path().rglob(".xdrain_unfinished") if "null" not in path.read_text()
    )
    return json.loads(mark.read_text())["job"]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(0)
    with xdrain.set_options(engine="tiled", tile_size=4):
        yield


@settings(max_examples=settings().max_examples * 2 // 3)
@given(
    source=st.sampled_from([*SOURCES, *UNIDENTIFIED]),
    step=st.sampled_from(list(STEPS)),
    call=st.sampled_from(list(CALLS)),
    change=st.sampled_from(["slice", "step", "argument", "files"]),
)
def test_jobs_that_give_different_values_never_share_a_fingerprint(source, step, call, change):
    def run(slice=0, step_form=0, argument=0):
        dem = STEPS[step]((SOURCES | UNIDENTIFIED)[source](slice), step_form)
        result = CALLS[call](dem, argument)
        return job_of(result), result.values

    save(0)
    first, values = run()
    if change == "files":
        save(1)
    second, others = run(*(int(change == kind) for kind in ("slice", "step", "argument")))
    assert first != second or np.array_equal(values, others, equal_nan=True)


@pytest.mark.parametrize("source", SOURCES | UNIDENTIFIED)
def test_another_slice_or_an_edited_input_is_refused(source):
    def job(i):
        return (SOURCES | UNIDENTIFIED)[source](i).hydro.slope()

    with failing(after=2), pytest.raises(OSError, match="No space"):
        job(0).hydro.to_zarr("out.zarr")
    for i in (1, 0):
        with pytest.raises(ValueError, match="other inputs"):
            job(i).hydro.to_zarr("out.zarr", resume=True)
        save(1)


def test_an_edited_colour_file_is_refused():
    dem = heights(0)[0]
    before = job_of(dem.hydro.color_relief("colours.txt"))
    assert job_of(dem.hydro.color_relief("colours.txt", cache="evict")) == before
    save(1)
    assert job_of(dem.hydro.color_relief("colours.txt")) != before


def test_long_arguments_count_in_full():
    first = pd.Series(np.arange(1000.0))
    assert fingerprint(first) != fingerprint(first.mask(first == 500))


def jobs():
    with xdrain.set_options(engine="tiled", tile_size=4):
        results = {
            name: source(1).hydro.route(2) for name, source in (SOURCES | UNIDENTIFIED).items()
        }
    return {
        name: fingerprint(net, state_of_inputs(Lineage.of_dataset(net)))
        for name, net in results.items()
    }


def test_the_same_job_is_known_in_another_process_if_its_inputs_can_be_identified():
    code = "import json, test_resuming; print(json.dumps(test_resuming.jobs()))"
    path = os.pathsep.join(sys.path)
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path}
    )
    there = json.loads(output)
    assert {name for name, job in jobs().items() if job == there[name]} == set(SOURCES)
