"""Each writer, stopped at each of its steps by an error, a full disk and a kill.

A step is any change to the disk or the object store. A kill leaves what is there just before a
step, so one run gives all those states. Real kills are in test_failures.py.
"""

import asyncio
import errno
import io
import os
import re
import shutil
import signal
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import fsspec
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from fsspec.implementations.memory import MemoryFileSystem
from matplotlib.figure import Figure
from zarr.core.sync import sync

import xdrain
from xdrain._io import locks as disk
from xdrain._io.features.layers import draft_geopackage
from xdrain._io.publishing import publishing

pytestmark = pytest.mark.usefixtures("one_thread")
OLD, NEW = 1, 2


def cells(seed, shape=(2, 4)):
    values = np.random.default_rng(seed).random(shape, np.float32)
    return xr.DataArray(values, dims=("y", "x")).chunk(shape[1] // 2)


async def stragglers():
    """When one of zarr's concurrent writes fails, it raises without waiting for the others."""
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


class Disk:
    def __init__(self, folder):
        self.folder, self.url = folder / "here", str(folder / "here")
        self.folder.mkdir()

    def steps(self):
        names = "replace", "rename", "remove", "unlink", "rmdir", "link", "fsync"
        return [*((os, name) for name in names), (io, "open"), (disk, "_swap_at_once")]

    def state(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    def restore(self, state):
        sync(stragglers())
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        for name, (content, time) in state.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
            os.utime(name, ns=(time, time))


class Bucket(Disk):
    """It has no renaming. The disk is where a file's draft is made."""

    def __init__(self, folder):
        super().__init__(folder)
        self.url, self.files = f"memory://{folder.name}", fsspec.filesystem("memory")

    def steps(self):
        return [
            (MemoryFileSystem, name) for name in ("pipe_file", "put_file", "cp_file", "rm_file")
        ]

    def state(self):
        keys = self.files.find(self.url)
        return super().state() | {f"memory:/{key}": (self.files.cat_file(key), 0) for key in keys}

    def restore(self, state):
        for key in self.files.find(self.url):
            self.files.rm_file(key)
        super().restore({name: state[name] for name in state if "://" not in name})
        self.files.pipe({name: state[name][0] for name in state if "://" in name})


class Store:
    """Each writer says how to write a seed's output, and which seeds' outputs are there."""

    name, keywords, tiles_to_copy = "a.zarr", {}, True

    def prepare(self, path):
        pass

    def write(self, path, seed, overwrite):
        cells(seed).rename("z").hydro.to_zarr(path, overwrite=overwrite, **self.keywords)

    def seeds(self, path):
        found = set()
        for consolidated in (True, False):
            with suppress(FileNotFoundError, KeyError, ValueError):
                group = self.keywords.get("group")
                z = xr.open_zarr(path, group, chunks=None, consolidated=consolidated)["z"].values
                found.add(next((n for n in (OLD, NEW) if (z == cells(n)).all()), "a mixture"))
        return found


class Group(Store):
    keywords = {"group": "run", "zarr_format": 3}  # noqa: RUF012


class Added(Store):
    keywords = {"mode": "a"}  # noqa: RUF012

    def prepare(self, path):
        cells(9).rename("other").hydro.to_zarr(path)

    def seeds(self, path):
        assert xr.open_zarr(path, consolidated=False).other.equals(cells(9))
        return super().seeds(path)


class Cogs(Store):
    name, tiles_to_copy = "a.tif", False

    def write(self, path, seed, overwrite):
        xr.Dataset({"p": cells(seed), "q": cells(seed)}).hydro.to_cog(path, overwrite=overwrite)

    def seeds(self, path):
        found = set()
        for name in "pq":
            with suppress(FileNotFoundError), fsspec.open(f"{path[:-4]}_{name}.tif") as raw:
                with rasterio.MemoryFile(raw.read()) as memory, memory.open() as file:
                    z = file.read(1)
                found.add(next((n for n in (OLD, NEW) if (z == cells(n)).all()), "a mixture"))
        return found


class Vectors(Cogs):
    name = "a.gpkg"

    def write(self, path, seed, overwrite):
        points = gpd.GeoDataFrame(geometry=shapely.points(np.full((seed * 200, 2), seed)), crs=4326)
        with publishing([path], overwrite) as drafts:
            draft_geopackage({"outlets": points, "streams": points}, path, drafts[path])

    def seeds(self, path):
        with suppress(FileNotFoundError), fsspec.open(path) as file:
            return {len(gpd.read_file(io.BytesIO(file.read()), layer="streams")) / 200}
        return set()


class Picture(Cogs):
    name = "a.png"

    def write(self, path, seed, overwrite):
        with publishing([path], overwrite) as drafts:
            Figure((seed, 1), dpi=50).savefig(drafts[path])

    def seeds(self, path):
        from matplotlib.image import imread

        with suppress(FileNotFoundError), fsspec.open(path) as file:
            return {imread(file).shape[1] / 50}
        return set()


@contextmanager
def before_each_step(place, act):
    """Call ``act`` with whether the step takes up room."""
    lock, acting = threading.RLock(), []

    def watched(name, step):
        def call(*args, **keywords):
            mode = str(args[1] if len(args) > 1 else keywords.get("mode"))
            with lock:
                if not acting and (name != "open" or "w" in mode):
                    acting.append(True)
                    try:
                        act(name in ("open", "link", "fsync", "pipe_file", "put_file", "cp_file"))
                    finally:
                        acting.clear()
                return step(*args, **keywords)

        return call

    with ExitStack() as stack:
        for owner, name in place.steps():
            stack.enter_context(mock.patch.object(owner, name, watched(name, getattr(owner, name))))
        yield


def outline(state):
    """Two states that differ only in their random names need one trial."""
    return frozenset((re.sub("[0-9a-f]{32}", "", name), len(state[name][0])) for name in state)


@pytest.mark.filterwarnings("ignore:Object at", "ignore:.*non conformant file extension")
@pytest.mark.parametrize("overwrite", [False, True], ids=["new", "overwrite"])
@pytest.mark.parametrize("kind", [Disk, Bucket])
@pytest.mark.parametrize("writer", [Store, Group, Added, Cogs, Vectors, Picture])
def test_a_stopped_writer_leaves_the_old_or_the_new(writer, kind, overwrite, tmp_path):
    place, writer = kind(tmp_path), writer()
    path = f"{place.url}/{writer.name}"

    def write(seed=NEW):
        with xdrain.set_options(scratch_dir=place.folder):
            writer.write(path, seed, overwrite)

    writer.prepare(path)
    if overwrite:
        write(OLD)
    start, killed = place.state(), []
    with before_each_step(place, lambda takes_room: killed.append((place.state(), takes_room))):
        write()
    finished = place.state()
    assert writer.seeds(path) == {NEW}
    assert not [name for name in finished if "xdrain" in name]

    failed = []
    for stop, (_, takes_room) in enumerate(killed):
        for fault in (errno.EIO, errno.ENOSPC)[: 1 + takes_room]:
            taken = []

            def fail(takes_room, stop=stop, fault=fault, taken=taken):
                taken.append(True)
                stays_full = fault == errno.ENOSPC and takes_room and len(taken) > stop
                if len(taken) == stop + 1 or stays_full:
                    raise OSError(fault, os.strerror(fault))

            place.restore(start)
            try:
                with before_each_step(place, fail):
                    write()
            except OSError:
                sync(stragglers())  # zarr's other writes go on after one has failed.
                failed.append(place.state())
            else:  # Only tidying failed.
                assert writer.seeds(path) == {NEW}
    assert failed

    # Where there is no renaming, the output is not there while its tiles are copied.
    may_be_absent = not overwrite or (kind is Bucket and writer.tiles_to_copy)
    states = [*(state for state, _ in killed), *failed]
    for state in {outline(state): state for state in states}.values():
        place.restore(state)
        seeds = writer.seeds(path)
        assert seeds <= {OLD if overwrite else NEW, NEW}
        assert seeds or may_be_absent
        # Two files cannot appear in one step. After an error, a disk can undo the first.
        assert len(seeds) < 2 or (type(writer) is Cogs and (kind is Bucket or state not in failed))
        try:
            write()
        except FileExistsError:  # It was finished.
            assert (seeds, overwrite) == ({NEW}, False)
            assert finished.keys() <= place.state().keys()
        else:
            assert place.state().keys() == finished.keys()
        assert writer.seeds(path) == {NEW}


@contextmanager
def files_of_at_most(size):
    """A full disk for GDAL and SQLite too, which write without Python."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


class CogWithOverviews(Cogs):
    def write(self, path, seed, overwrite):
        cells(seed, (40, 1100)).hydro.to_cog(path, overwrite=overwrite)


class CogOfMaxima(Cogs):
    def write(self, path, seed, overwrite):
        (cells(seed, (40, 1100)) > 0.9).hydro.to_cog(path, overwrite=overwrite)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # pyogrio passes GDAL's log on.
@pytest.mark.parametrize("writer", [CogWithOverviews, CogOfMaxima, Vectors, Picture])
def test_a_disk_that_fills_in_the_last_bytes_keeps_the_old_file(writer, tmp_path):
    path = tmp_path / writer.name
    writer().write(str(path), NEW, False)
    size = path.stat().st_size
    writer().write(str(path), OLD, True)
    old = path.read_bytes()
    shares = [*np.random.default_rng(0).random(4), 0.9, 0.97, 0.99, 0.999]
    for room in (*(int(size * share) for share in shares), size - 1):
        with files_of_at_most(room), pytest.raises(OSError, match=r"full|large"):
            writer().write(str(path), NEW, True)
        assert path.read_bytes() == old
        assert os.listdir(tmp_path) == [writer.name]
