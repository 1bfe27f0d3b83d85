"""Writers on shared file systems whose locks fall short, and on clouds whose copies do."""

import errno
import os
import socket
import threading
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import filelock
import fsspec
import pytest
import xarray as xr
from fsspec.asyn import get_loop
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.memory import MemoryFileSystem
from helpers import assert_cells, contents, failing
from test_interruptions import (
    NEW,
    OLD,
    Added,
    Cogs,
    Disk,
    Group,
    Picture,
    Store,
    Vectors,
    cells,
)
from test_stores import meanwhile

import xdrain
from xdrain._io.netcdf_file import draft_netcdf
from xdrain._io.publishing import publishing
from xdrain.cli import main

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.usefixtures("one_thread")
WRITERS = [(xdrain.to_zarr, "a.zarr"), (xdrain.to_cog, "a.tif")]


@pytest.fixture(autouse=True)
def dem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with xdrain.set_options(tile_size=20):
        yield xdrain.synthetic_dem((30, 40))


@pytest.fixture
def local_locks(monkeypatch):
    """Each writer is on a node of its own, whose lock the others do not see."""
    monkeypatch.setattr(fcntl, "flock", lambda *arguments: None)


def flock_fails(monkeypatch, number):
    def flock(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


class NetCDF(Cogs):
    name = "a.nc"

    def write(self, path, seed, overwrite):
        with publishing([path], overwrite) as drafts:
            draft_netcdf(cells(seed).to_dataset(name="z"), path, drafts[path], False)

    def seeds(self, path):
        z = xr.load_dataset(path).z.values
        return {next((n for n in (OLD, NEW) if (z == cells(n)).all()), "a mixture")}


@contextmanager
def before_step(place, number, act):
    """Call ``act`` once, before that one of the main thread's changes to the disk."""
    steps = count()

    def watched(step):
        def call(*args, **keywords):
            if threading.current_thread() is threading.main_thread() and next(steps) == number:
                act()
            return step(*args, **keywords)

        return call

    with ExitStack() as stack:
        for owner, name in place.steps():
            stack.enter_context(mock.patch.object(owner, name, watched(getattr(owner, name))))
        yield


@pytest.mark.filterwarnings("ignore:Object at", "ignore:.*non conformant file extension")
@pytest.mark.parametrize("replacing", [False, True], ids=["new", "replacing"])
@pytest.mark.parametrize("writer", [Store, Group, Added, Cogs, Vectors, Picture, NetCDF])
def test_a_second_writer_at_any_step_of_the_first(writer, replacing, tmp_path, local_locks):
    """The first is held up, just before a step, for as long as the second takes."""
    place, writer = Disk(tmp_path), writer()
    path = f"{place.url}/{writer.name}"
    writer.prepare(path)
    if replacing:
        writer.write(path, OLD, False)
    start, stopped = place.state(), 0
    for stop in count():
        place.restore(start)
        published = {}

        def second(published=published):
            writer.write(path, NEW, True)
            published.update(contents(place.folder))

        try:
            with before_step(place, stop, second):
                writer.write(path, OLD, True)
        except OSError as error:
            assert "another run has taken it over" in str(error)  # noqa: PT017
            assert contents(place.folder) == published
            assert writer.seeds(path) == {NEW}
            stopped += 1
        else:  # The second came before the first began, or after it had ended.
            assert writer.seeds(path) in ({OLD}, {NEW})
        assert not list(place.folder.rglob("*xdrain*"))
        if not published:
            break
    assert stopped


@pytest.mark.parametrize(("write", "path"), WRITERS)
def test_a_second_writer_that_is_still_at_work_mixes_no_cells(dem, write, path, local_locks):
    """The second writes some tiles and fails, and the first then goes on."""

    def broken():
        raise ValueError("the second fails")

    def second():
        with pytest.raises(ValueError, match="the second fails"):
            write(meanwhile(dem + 1, broken), path, overwrite=True)

    write(dem + 2, path)
    with pytest.raises(OSError, match="another run has taken it over"):
        write(meanwhile(dem, second), path, overwrite=True)
    assert_cells(xdrain.open_dem(path), dem + 2)


def test_a_writer_that_is_refused_or_adds_another_variable_stops_nobody(dem, local_locks):
    def refused():
        with pytest.raises(FileExistsError, match="exists"):
            (dem + 1).hydro.to_zarr("a.zarr")

    def add():
        (dem + 1).rename("second").hydro.to_zarr("a.zarr", mode="a")

    dem.hydro.to_zarr("a.zarr")
    meanwhile(dem, refused).hydro.to_zarr("a.zarr", overwrite=True)
    meanwhile(dem + 2, add).rename("first").hydro.to_zarr("a.zarr", mode="a")
    for height, name in enumerate(("elevation", "second", "first")):
        assert_cells(xr.open_zarr("a.zarr")[name], dem + height)
    assert os.listdir() == ["a.zarr"]


def test_a_store_that_is_a_mount_point(dem, monkeypatch):
    """It has no lock at all, and nothing may be put beside it."""
    os.mkdir("a.zarr")
    monkeypatch.setattr(os.path, "ismount", lambda path: path.endswith("a.zarr"))

    def second():
        assert os.listdir() == ["a.zarr"]
        (dem + 1).hydro.to_zarr("a.zarr", overwrite=True)

    with pytest.raises(OSError, match="another run has taken it over"):
        meanwhile(dem, second).hydro.to_zarr("a.zarr")
    assert_cells(xdrain.open_dem("a.zarr"), dem + 1)
    assert not list(Path().rglob("*xdrain*"))


def test_replacing_a_linked_group_spares_what_it_led_to(dem):
    for store in ("a.zarr", "b.zarr"):
        dem.hydro.to_zarr(store, group="own")
    os.symlink(os.path.abspath("b.zarr/own"), "a.zarr/linked")
    (dem + 1).hydro.to_zarr("a.zarr", group="linked", overwrite=True)
    assert_cells(xr.open_zarr("a.zarr", "linked").elevation, dem + 1)
    assert_cells(xr.open_zarr("b.zarr", "own").elevation, dem)


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
@pytest.mark.parametrize(("write", "path"), WRITERS)
def test_a_file_system_without_locks(dem, write, path, number, monkeypatch):
    flock_fails(monkeypatch, number)
    write(dem + 1, path)
    write(dem, path, overwrite=True)
    assert_cells(xdrain.open_dem(path), dem)
    assert os.listdir() == [path]


def test_the_lock_of_a_job_that_was_killed_on_another_node_is_named(dem, monkeypatch):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)  # As it does after ENOSYS.
    with failing(after=2), pytest.raises(OSError, match="No space"):
        dem.hydro.to_zarr("a.zarr")
    lock = Path(".a.zarr.xdrain-lock").resolve()
    lock.write_text(f"4321\nnot-{socket.gethostname()}\n")
    with pytest.raises(FileExistsError, match=f"was killed, delete its lock, {lock}$"):
        dem.hydro.to_zarr("a.zarr", resume=True)
    lock.unlink()
    with failing(after=2):
        dem.hydro.to_zarr("a.zarr", resume=True)
    assert_cells(xdrain.open_dem("a.zarr"), dem)


def test_a_full_disk_under_a_netcdf_file_does_not_advise_resuming(capsys):
    with failing(after=1):
        assert main(["route", "synthetic:40", "a.nc", "-q"]) == 1
    assert capsys.readouterr().err.endswith("cannot write a.nc (No space left on device)\n")
    assert not os.listdir()


class Blobs(MemoryFileSystem):
    protocol, store, pseudo_dirs = "blobs", {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("blobs://"))


class Azure(AsyncFileSystemWrapper):
    """As in adlfs, a copy is only started. Its target is empty until the second look at it."""

    protocol = "blobs"
    #: How the next copies end. All others succeed.
    outcomes = []  # noqa: RUF012

    def __init__(self, **options):
        super().__init__(Blobs(), **options)
        self._cp_file, self.service_client, self.copies = self._start_copy, self, {}
        self._loop = get_loop()

    _strip_protocol = Blobs._strip_protocol

    async def _start_copy(self, source, target):
        self.sync_fs.pipe_file(target, b"")
        outcome = self.outcomes.pop(0) if self.outcomes else "success"
        self.copies[target] = source, iter(["pending", outcome])

    def cp_file(self, source, target):
        fsspec.asyn.sync(self.loop, self._start_copy, source, target)

    def split_path(self, path):
        return "", path, None

    def get_blob_client(self, container, name):
        async def get_blob_properties():
            source, statuses = self.copies[name]
            if (status := next(statuses)) == "success":
                self.sync_fs.cp_file(source, name)
            return SimpleNamespace(copy=SimpleNamespace(status=status, status_description="500"))

        return SimpleNamespace(get_blob_properties=get_blob_properties)


@pytest.fixture
def azure(monkeypatch):
    fsspec.register_implementation("blobs", Azure, clobber=True)
    monkeypatch.setattr(Blobs, "store", {})
    monkeypatch.setattr(Azure, "outcomes", [])

    def stored(path):
        """Return the cells at a URL, once nothing else is left in its container."""
        assert not [key for key in Blobs.store if "xdrain" in key]
        Blobs().get(f"/c/{path}", f"copy/{len(list(Path().glob('copy/*')))}/{path}", recursive=True)
        return xdrain.open_dem(max(Path().glob(f"copy/*/{path}")))

    return stored


@pytest.mark.parametrize(("write", "path"), WRITERS)
def test_on_azure_a_draft_stays_until_its_copy_is_whole(dem, write, path, azure):
    for height in (1, 2):
        write(dem + height, f"blobs://c/{path}", overwrite=True)
        assert_cells(azure(path), dem + height)


def test_on_azure_a_copy_that_fails_is_an_error_and_loses_nothing(dem, azure):
    Azure.outcomes += ["failed"]
    with pytest.raises(OSError, match="ended as failed"):
        dem.hydro.to_cog("blobs://c/a.tif")
    assert not Blobs.store
    dem.hydro.to_cog("blobs://c/a.tif")
    Azure.outcomes += ["success", "aborted"]  # The first copy keeps the old file.
    with pytest.raises(OSError, match="ended as aborted"):
        (dem + 1).hydro.to_cog("blobs://c/a.tif", overwrite=True)
    assert_cells(azure("a.tif"), dem)

    dem.hydro.to_zarr("blobs://c/a.zarr")
    Azure.outcomes += ["failed"]
    with pytest.raises(OSError, match="ended as failed"):
        (dem + 1).hydro.to_zarr("blobs://c/a.zarr", overwrite=True)
    assert "/c/a.zarr/.zgroup" not in Blobs.store
    (dem + 1).hydro.to_zarr("blobs://c/a.zarr", resume=True, overwrite=True)
    assert_cells(azure("a.zarr"), dem + 1)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_file_on_s3_has_its_content_type(dem, bucket, is_large, monkeypatch):
    files, url = bucket
    if is_large:  # s3fs then copies it in parts.
        monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", 0)
    for _ in range(2):
        dem.hydro.to_cog(f"{url}/a.tif", overwrite=True)
        assert files.info(f"{url}/a.tif")["ContentType"] == "image/tiff"
