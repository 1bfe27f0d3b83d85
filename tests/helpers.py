"""Small rasters, strategies that draw them, and ways to watch a computation."""

import errno
import os
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import numpy as np
import oracles
import psutil
import pytest
import xarray as xr
from distributed import LocalCluster
from hypothesis import strategies as st

import xdrain

CACHES = ["retain", "disk", "evict"]
#: Whether to run every combination of a test's cases, where otherwise they take turns.
DEEP = os.environ.get("HYPOTHESIS_PROFILE") == "deep"


def in_turns(cases, variants):
    """Pair each case with one variant, so that all variants occur. If `DEEP`, with every one."""
    pairs = product(cases, variants) if DEEP else zip(cases, cycle(variants))
    return list(pairs)


def raster(values, dx=1.0, dy=None, dtype=None, crs=None, origin=(500_000, 4_000_000), **attrs):
    """A north-up DataArray. The origin is its north-west corner."""
    values = values if isinstance(values, da.Array) else np.asarray(values, dtype)
    y = origin[1] - (dy or dx) * (np.arange(values.shape[-2]) + 0.5)
    x = origin[0] + dx * (np.arange(values.shape[-1]) + 0.5)
    dims = ("time", "y", "x")[-values.ndim :]
    array = xr.DataArray(values, {"y": y, "x": x}, dims, attrs=attrs)
    return array.rio.write_crs(crs) if crs else array


def directions(codes, **keywords):
    """Directions from ESRI's codes."""
    return raster(codes, **keywords).hydro.as_flow_direction("esri")


def valley():
    """All its 840 cells leave at the east end of row 10."""
    rows, cols = np.mgrid[:21, :40]
    return raster(100 + 2 * abs(rows - 10) - cols / 2, 10, crs=32633)


def floats(dem):
    """The heights of a raster from `dems`, with NaN for nodata."""
    z = dem.values.astype(np.float64)
    z[z == dem.attrs.get("nodata", np.nan)] = np.nan
    return z


@st.composite
def dems(draw, longest=13):
    """Small DEMs that are rich in flats, nested pits, voids and islands."""
    shape = draw(st.tuples(*[st.sampled_from([*range(longest, 0, -1), *range(7, longest)])] * 2))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = np.dtype(draw(st.sampled_from(["f4", "f8", "i2", "i4", "u1"])))
    levels, patch = draw(st.sampled_from([2, 3, 5, 100, 1])), draw(st.integers(1, 4))

    def patches(coarse):
        return np.kron(coarse, np.ones((patch, patch), coarse.dtype))[: shape[0], : shape[1]]

    z = patches(rng.integers(0, levels, shape)).astype(float)
    z += rng.random(shape) < draw(st.sampled_from([0.1, 0, 0.4]))
    if draw(st.booleans()):  # A wall with one gap makes a lake that spans many tiles.
        wall = np.pad(np.zeros(np.maximum(np.subtract(shape, 2), 0)), 1, constant_values=levels)
        z += wall[: shape[0], : shape[1]]
        z[0, rng.integers(shape[1])] = rng.integers(levels)
    if dtype.kind == "f":
        z = z * draw(st.sampled_from([1, -1, 0.1])) + rng.random(shape) * draw(st.booleans())
    missing = rng.random(shape) < draw(st.sampled_from([0, 0.03, 0.3]))
    missing |= patches(rng.random(shape) < draw(st.sampled_from([0, 0, 0.2, 0.7])))
    marker = {"f": draw(st.sampled_from([np.nan, -9999])), "i": -32768, "u": 255}[dtype.kind]
    dx, dy = draw(st.sampled_from([(1, 1), (10, 30), (4, 3)]))
    return raster(np.where(missing, marker, z), dx, dy, dtype, nodata=marker)


def cell_size(dem):
    """The cell size that xdrain sees: a single row or column takes the other axis's step."""
    dx, dy = (abs(float(dem[d][1] - dem[d][0])) if dem[d].size > 1 else None for d in "xy")
    return dx or dy or 1.0, dy or dx or 1.0


@st.composite
def masks(draw, like):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    cells = rng.random(like.shape) < draw(st.sampled_from([0.03, 0.2, 0]))
    return xr.DataArray(cells, like.coords, like.dims)


tilings = st.fixed_dictionaries(
    {
        "engine": st.just("tiled"),
        # The `tiling` fixture has the smallest tiles, which would make hundreds here.
        "tile_size": st.tuples(*[st.sampled_from([3, 2, 4, 5, 9, 1])] * 2).filter(
            lambda size: DEEP or size[0] * size[1] >= 8
        ),
        "cache": st.sampled_from(CACHES),
    }
)


def assert_same(result, expected):
    """Assert equal bits, dtypes, coordinates and attrs."""
    result, expected = dask.compute(result, expected)
    xr.testing.assert_identical(result, expected)
    for name in expected.data_vars if isinstance(expected, xr.Dataset) else [...]:
        a, b = result[name].values, expected[name].values
        assert a.dtype == b.dtype
        assert np.where(a == a, a, 0).tobytes() == np.where(b == b, b, 0).tobytes()


def assert_cells(result, expected):
    np.testing.assert_array_equal(np.asarray(result), np.asarray(expected))


@contextmanager
def no_computing():
    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        yield


class Counted:
    """An array that counts how often each of its chunks is read."""

    def __init__(self, values):
        self.values, self.reads, self.lock = values, Counter(), threading.Lock()
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, window):
        if self.values[window].size:
            with self.lock:
                self.reads[tuple(part.start for part in window)] += 1
        return self.values[window].copy()


def counted(array, chunks):
    """Return a lazy copy of a raster, and the count of the reads of its chunks."""
    source = Counted(array.values)
    return array.copy(data=da.from_array(source, chunks, name=False)), source.reads


def scratch_bytes(folder, pid=None):
    """The size of the files in a folder, and of the nameless ones that a process has open there."""
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    handles = f"/proc/{pid or psutil.Process().pid}/fd"
    for name in os.listdir(handles) if os.path.isdir(handles) else []:
        try:
            if os.readlink(f"{handles}/{name}").startswith(str(folder)):
                size += os.stat(f"{handles}/{name}").st_size
        except FileNotFoundError:
            continue
    return size


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@contextmanager
def failing(after):
    """A disk that is full once this many tiles have been written, on one thread."""
    rename, written = os.replace, []

    def limited(source, target):
        if re.search(r"/(c/)?\d+([./]\d+)+$", Path(target).as_posix()):
            written.append(target)
            if len(written) > after:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(source, target)

    with mock.patch.object(os, "replace", limited), dask.config.set(scheduler="sync"):
        yield


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def local_cluster(workers=2, processes=True, **keywords):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **keywords,
    )


def globe(values, span=360, west=-180, **attrs):
    height, width = np.shape(values)
    return raster(values, span / width, 100 / height, crs=4326, origin=(west, 50), **attrs)


def rolled(array, shift):
    return array.roll(x=shift, roll_coords=False)


@st.composite
def networks(draw):
    """Random trees: longer and more tangled than any terrain's. Also gives a generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = rng.integers(1, 15, 2)
    codes = np.full(shape, 255, np.uint8)
    free = {cell for cell in np.ndindex(*shape) if rng.random() > 0.05}
    front, winding = [], draw(st.booleans())
    while free:
        if not front:
            cell = sorted(free)[rng.integers(len(free))]
            ways = [c for c, o in oracles.around(cell) if not oracles.inside(codes, o)]
            codes[cell], front = rng.choice([0, *ways]), [cell]
            free.remove(cell)
        i = -1 if winding and rng.random() < 0.8 else rng.integers(len(front))
        options = [(code, o) for code, o in oracles.around(front[i]) if o in free]
        if not options:
            front.pop(i)
            continue
        code, cell = options[rng.integers(len(options))]
        codes[cell] = code << 4 & 255 | code >> 4
        free.remove(cell)
        front.append(cell)
    codes[rng.random(shape) < draw(st.sampled_from([0, 0.05]))] = 255
    return directions(codes, dx=3, dy=draw(st.sampled_from([3, 7]))), rng


def island():
    z = np.zeros((9, 9), np.int16)
    z[2:7, 2:7], z[4, 4] = 5, -3
    return raster(z)


BANK, FALL, CELL = 0.1, 0.001, 2.0


def channel(metres=1.0):
    """V-shaped, 201 cells wide. Its banks drain straight to its floor, and that to the east."""
    rows, cols = np.mgrid[:201, :101]
    z = 50 + (BANK * abs(rows - 100) - FALL * cols) * CELL
    dem = raster(z / metres, CELL, crs=32633, units="m" if metres == 1 else "ft")
    return dem.hydro.route(150).hydro.stream_links(max_length=50).hydro.hand()


def in_memory_and_tiled(*sizes):
    """Return a fixture that runs a test in memory, and in tiles of each size."""

    @pytest.fixture(params=[None, *sizes], ids=lambda size: f"tiles-{size}")
    def tiles(request):
        options = {} if request.param is None else {"engine": "tiled", "tile_size": request.param}
        with xdrain.set_options(**options):
            yield

    return tiles
