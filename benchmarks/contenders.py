"""Each tool's way of doing each piece of work, and the timing of one of them.

`compare.py` runs this file once for each, under the Python that has the tool:

    python contenders.py TOOL WORK DEM FOLDER REPEATS

A contender sets itself up untimed, and returns the function to time. That returns its answers, or a
function that reads them back.
"""

import json
import resource
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio

CONTENDERS = {}
THRESHOLD = 1000


def contender(function):
    tool, work = function.__name__.split("_", 1)
    CONTENDERS[tool, work] = function
    return function


class Dem:
    def __init__(self, path, folder):
        self.path, self.folder = str(path), Path(folder)
        with rasterio.open(path) as file:
            self.z, self.profile = file.read(1), file.profile
        self.transform, self.crs = self.profile["transform"], self.profile["crs"]

    def file(self, name):
        return str(self.folder / name)

    def read(self, name):
        with rasterio.open(self.file(name)) as file:
            return file.read(1)

    @cached_property
    def float32_file(self):
        profile = {**self.profile, "dtype": "float32", "nodata": -9999}
        with rasterio.open(self.file("float32.tif"), "w", **profile) as file:
            file.write(self.z.astype(np.float32), 1)
        return self.file("float32.tif")

    @cached_property
    def array(self):
        import xdrain

        return xdrain.open_dem(self.path).copy(data=self.z)


def chain_answers(filled, accumulation):
    return {"filled": filled, "largest": np.nanmax(accumulation)}


@contender
def xdrain_chain(dem):
    array = dem.array

    def run():
        net = array.hydro.route(THRESHOLD)
        return lambda: chain_answers(net.elevation, net.flow_accumulation)

    return run


@contender
def xdrain_tiled(dem):
    import xarray as xr

    dem.array.hydro.to_zarr(dem.file("dem.zarr"))

    def run():
        out = dem.file("net.zarr")
        xr.open_zarr(dem.file("dem.zarr")).hydro.route(THRESHOLD).hydro.to_zarr(out, overwrite=True)
        return lambda: chain_answers(
            xr.open_zarr(out).elevation, xr.open_zarr(out).flow_accumulation
        )

    return run


@contender
def xdrain_fill(dem):
    array = dem.array
    return lambda: {"filled": array.hydro.fill_depressions()}


@contender
def pyflwdir_chain(dem):
    import pyflwdir

    def run():
        filled, codes = pyflwdir.dem.fill_depressions(dem.z, nodata=-9999)
        counts = pyflwdir.from_array(codes, "d8", check_ftype=False).upstream_area()
        streams = counts >= THRESHOLD
        return lambda: {**chain_answers(filled, counts), "streams": streams}

    return run


@contender
def richdem_fill(dem):
    import richdem

    def run():
        z = richdem.rdarray(dem.z.copy(), no_data=-9999, geotransform=dem.transform.to_gdal())
        richdem.FillDepressions(z, in_place=True)
        return {"filled": z}

    return run


@contender
def overflow_chain(dem):
    import overflow
    from osgeo import gdal

    if not hasattr(gdal.Dataset, "Close"):  # GDAL before 3.8.
        gdal.Dataset.Close = gdal.Dataset.FlushCache
    source, (filled, codes, counts) = dem.float32_file, map(dem.file, ("f.tif", "d.tif", "a.tif"))

    def run():
        overflow.fill(source, filled)
        overflow.flow_direction(filled, codes)
        overflow.accumulation(codes, counts)
        return lambda: chain_answers(dem.read("f.tif"), dem.read("a.tif"))

    return run


@contender
def grass_chain(dem):
    """r.watershed routes through depressions, so there is no filled surface to check."""
    project = dem.file("grass")

    def grass(*command):
        subprocess.run(["grass", *command], check=True, capture_output=True)

    def module(command):
        grass(f"{project}/PERMANENT", "--exec", *command.split(), "--overwrite")

    grass("-c", dem.path, "-e", project)
    grass(f"{project}/PERMANENT", "--exec", "r.in.gdal", f"input={dem.path}", "output=dem")

    def answers():
        module(f"r.out.gdal -f input=counts output={dem.file('a.tif')}")
        return {"largest": np.nanmax(dem.read("a.tif"))}

    def run():
        module("r.watershed -s -a elevation=dem accumulation=counts drainage=codes")
        return answers

    return run


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main(tool, work, path, folder, repeats):
    """Warm the JIT on a corner of the DEM, then keep the least CPU time of several runs."""
    folder = Path(folder)
    for name in ("warm", "timed"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir(parents=True)
    with rasterio.open(path) as file:
        corner = file.read(1, window=((0, 1100), (0, 1100)))
        profile = {**file.profile, "height": corner.shape[0], "width": corner.shape[1]}
    with rasterio.open(folder / "warm/dem.tif", "w", **profile) as file:
        file.write(corner, 1)
    CONTENDERS[tool, work](Dem(folder / "warm/dem.tif", folder / "warm"))()

    run, times = CONTENDERS[tool, work](Dem(path, folder / "timed")), []
    while len(times) < int(repeats) and sum(times) < 20:
        answers = None
        start = cpu_seconds()
        answers = run()
        times.append(cpu_seconds() - start)
    np.savez(folder / "answers.npz", **(answers() if callable(answers) else answers))
    (folder / "time.json").write_text(json.dumps(min(times)))


if __name__ == "__main__":
    main(*sys.argv[1:])
