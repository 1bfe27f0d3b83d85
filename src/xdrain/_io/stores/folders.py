"""Folders of keys, alike on a disk, on an object store, and in any zarr Store."""

import asyncio
import glob
import hashlib
import os
import posixpath
import uuid
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Iterable,
    Iterator,
)
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from zarr.abc.buffer import Buffer
from zarr.abc.store import Store
from zarr.buffer import cpu
from zarr.storage import FsspecStore, LocalStore, ObjectStore

from xdrain._compat.of_fsspec import copy_tile, find_files, remove_file, remove_files
from xdrain._compat.of_zarr import in_zarrs_loop
from xdrain._io.credentials import StorageOptions, is_remote, shown, storage_settings
from xdrain._io.guards import resolved
from xdrain._io.locks import WorkFolder, locked, swap
from xdrain._xarray.lineage import address_of

Result = TypeVar("Result")

#: Drafts wait in a folder whose name ends in this: beside a store or, failing that, inside it.
DRAFTS = ".xdrain-new"
#: Requests at a time.
_SIDE_BY_SIDE = 32
#: No more keys than this are deleted one by one.
_FEW = 8


@dataclass(frozen=True)
class Folder:
    """A folder in any zarr Store. The subclasses add what a disk and a bucket do better."""

    store: Store = field(repr=False)
    path: str
    #: The folder's own path or URL, which may hold a secret.
    address: str = field(repr=False)

    def __truediv__(self, name: str) -> Self:
        if not name:
            return self
        return replace(self, path=self.key(name), address=f"{self.address}/{name}")

    def __str__(self) -> str:
        return shown(self.address)

    def key(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def drafts(self) -> Self:
        """Return the folder for the drafts of a store that is this folder."""
        if not self.path:
            return self / DRAFTS
        return replace(self, path=self.path + DRAFTS, address=self.address + DRAFTS)

    def alone(self) -> AbstractContextManager[None]:
        """Keep other writers out, where that can be done."""
        return nullcontext()

    @contextmanager
    def keeping_its_time(self) -> Iterator[None]:
        """xarray names its arrays by the time of their folder, and a resumed job by those names."""
        before = os.stat(self.address) if os.path.isdir(self.address) else None
        yield
        if before is not None:
            with suppress(PermissionError):  # The folder is another user's.
                os.utime(self.address, ns=(before.st_atime_ns, before.st_mtime_ns))

    def names(self) -> set[str]:
        """Return what lies directly in the folder."""
        return set(self._run(_listed(self.store.list_dir, self.path)))

    def keys(self) -> set[str]:
        """Return every file, at any depth."""
        prefix = self.key("")
        found = self._run(_listed(self.store.list_prefix, prefix))
        return {key.removeprefix(prefix) for key in found if key.startswith(prefix)}

    def is_cut_short(self, name: str) -> bool:
        """Tell whether a file is empty, as a power cut can leave it."""
        return False

    def read(self, name: str) -> bytes | None:
        found = self._run(self.store.get(self.key(name), cpu.buffer_prototype))
        return None if found is None else found.to_bytes()

    def write(self, name: str, content: bytes | Buffer) -> None:
        buffer = cpu.Buffer.from_bytes(content) if isinstance(content, bytes) else content
        self._run(self.store.set(self.key(name), buffer))

    def delete(self, names: Collection[str]) -> None:
        self._for_each(self.store.delete, map(self.key, names))

    def clear(self) -> None:
        self.delete(self.keys())

    def prune(self) -> None:
        """Remove the folder if it is empty."""

    def prune_all(self) -> None:
        """Remove the empty folders in it, at any depth, and then prune it."""

    def copy(self, names: Collection[str], target: "Folder") -> None:
        async def copy(name: str) -> None:
            content = await self.store.get(self.key(name), cpu.buffer_prototype)
            if content is None:
                raise FileNotFoundError(f"{name} is gone")
            await target.store.set(target.key(name), content)

        self._for_each(copy, names)

    def _for_each(self, step: Callable[[str], Awaitable[None]], names: Iterable[str]) -> None:
        async def in_turn() -> None:
            for name in queue:
                await step(name)

        async def side_by_side() -> None:
            # All must have ended before a failure is reported, or they would outlive the writer.
            turns = (in_turn() for _ in range(_SIDE_BY_SIDE))
            for outcome in await asyncio.gather(*turns, return_exceptions=True):
                if outcome is not None:
                    raise outcome

        queue = iter(names)
        self._run(side_by_side())

    def _run(self, request: Coroutine[Any, Any, Result]) -> Result:
        try:
            return in_zarrs_loop(request)
        except Exception as error:  # Each store's library has errors of its own.
            raise self._cannot_write(error) from None

    def _cannot_write(self, error: Exception) -> OSError:
        number, cause = getattr(error, "errno", None), getattr(error, "strerror", None) or error
        message = f"cannot write {self} ({cause})"
        return OSError(number, message) if number else OSError(message)


def digest_of(path: str) -> str:
    """Return a short name for the path of a group or an array in its store."""
    return hashlib.sha256(path.encode()).hexdigest()[:8]


async def _listed(listing: Callable[[str], AsyncIterator[str]], path: str) -> list[str]:
    return [key async for key in listing(path)]


@dataclass(frozen=True)
class DiskFolder(Folder):
    """A folder on a disk, which can be locked, and swapped for another in one step."""

    #: Set by `taken_over`. Every change goes through it, so none is made after another's takeover.
    work: WorkFolder | None = None

    @property
    def can_be_renamed(self) -> bool:
        return bool(self.path)

    def alone(self) -> AbstractContextManager[None]:
        return locked(self.address) if self.can_be_renamed else nullcontext()

    @contextmanager
    def taken_over(self, path: str) -> Iterator[Self]:
        """Stop any other writer of a group or array of this store, whom the lock did not refuse."""
        parent, name = os.path.split(self.address)
        beside = os.path.join(parent, f".{name}.xdrain-writers")
        writers = beside if self.can_be_renamed else self.drafts().address + "/writers"
        # A member's writers have a folder within, so that a writer of the whole store stops all.
        work = WorkFolder.new_in(f"{writers}/{digest_of(path)}" if path else writers, str(self))
        with ExitStack() as stack:
            stack.callback(self._remove_empty, writers)
            with self.keeping_its_time():
                stack.enter_context(work.taking_over())
            yield replace(self, work=work)

    def _remove_empty(self, writers: str) -> None:
        with self.keeping_its_time(), suppress(OSError):
            if os.path.isdir(writers):
                os.rmdir(writers)
            self.drafts().prune()

    def names(self) -> set[str]:
        if os.path.isfile(self.address):
            raise FileExistsError(f"{self} exists and is not a Zarr store: write to another path")
        return set(os.listdir(self.address)) if os.path.exists(self.address) else set()

    def keys(self) -> set[str]:
        found: set[str] = set()
        for folder, folders, files in os.walk(self.address):
            links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
            inside = folder[len(self.address) + 1 :].replace(os.sep, "/")
            found.update(posixpath.join(inside, name) for name in (*files, *links))
        return found

    def is_cut_short(self, name: str) -> bool:
        return not os.path.getsize(os.path.join(self.address, name))

    def read(self, name: str) -> bytes | None:
        try:
            with open(os.path.join(self.address, name), "rb") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes | Buffer) -> None:
        """The file appears in one step. Until then it has a name such as zarr would give it."""
        partial = f"{name}.{uuid.uuid4().hex}.partial"
        raw = content if isinstance(content, bytes) else content.as_numpy_array().data
        try:
            self._require_work()
            os.makedirs(os.path.dirname(os.path.join(self.address, name)), exist_ok=True)
            Path(self._way_to(partial)).write_bytes(raw)
            os.replace(self._way_to(partial), self._way_to(name))
        except OSError as error:
            with suppress(OSError):
                os.remove(os.path.join(self.address, partial))
            self._require_work()
            raise self._cannot_write(error) from None

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.remove(self._way_to(name))
        self._require_work()
        for folder in sorted({posixpath.dirname(name) for name in names} - {""}, reverse=True):
            with suppress(OSError):
                while folder:
                    os.rmdir(self._way_to(folder))
                    folder = posixpath.dirname(folder)

    def clear(self) -> None:
        if os.path.islink(self.address):  # What it leads to may be part of another store.
            os.remove(self._way_to(""))
            return
        # shutil.rmtree holds the folders open, and so would go on after a takeover.
        self.delete(self.keys())
        self.prune_all()

    def prune_all(self) -> None:
        for folder, _, _ in os.walk(self._way_to(""), topdown=False):
            with suppress(OSError):
                os.rmdir(folder)

    def prune(self) -> None:
        with suppress(OSError):
            os.rmdir(self._way_to(""))

    def swap_with(self, other: "DiskFolder") -> None:
        swap(self._way_to(""), other._way_to(""))

    def _way_to(self, name: str) -> str:
        folder = self.work.way_to(self.address) if self.work else self.address
        return os.path.join(folder, name) if name else folder

    def _require_work(self) -> None:
        if self.work:
            self.work.require()


@dataclass(frozen=True)
class BucketFolder(Folder):
    """fsspec copies on the server, and deletes many keys in one request."""

    store: FsspecStore = field(repr=False)

    def names(self) -> set[str]:
        self.store.fs.invalidate_cache()
        return super().names() - {""}

    def keys(self) -> set[str]:
        self.store.fs.invalidate_cache()
        prefix = self._full("")
        found = self._run(find_files(self.store.fs, prefix))
        files = (key for key in found if key.startswith(prefix) and not key.endswith("/"))
        return {key.removeprefix(prefix) for key in files}

    def delete(self, names: Collection[str]) -> None:
        async def delete(path: str) -> None:
            with suppress(FileNotFoundError):
                await remove_file(self.store.fs, path)

        paths = list(map(self._full, names))
        # `rm` takes names for patterns, and may not say that one of them was refused.
        if len(paths) <= _FEW or any(map(glob.has_magic, paths)):
            self._for_each(delete, paths)
        else:
            self._run(remove_files(self.store.fs, paths))

    def copy(self, names: Collection[str], target: Folder) -> None:
        assert isinstance(target, BucketFolder)
        self._for_each(
            lambda name: copy_tile(self.store.fs, self._full(name), target._full(name)), names
        )

    def _full(self, name: str) -> str:
        return f"{self.store.path.rstrip('/')}/{self.key(name)}"


def folder_of(store: object, storage_options: StorageOptions = None) -> Folder:
    """Return the folder that is a store.

    Where it can, it is a folder in its parent, so that drafts can wait beside it.
    """
    if isinstance(store, str | os.PathLike):
        address = resolved(store)
        if not is_remote(address):
            return _on_disk(address)
        options = storage_settings(address, storage_options)
        return _in_bucket(FsspecStore.from_url(address, options), address)
    if not isinstance(store, Store):
        raise ValueError(f"store must be a path, a URL or a zarr Store, not {type(store).__name__}")
    if storage_options:
        raise ValueError("storage_options are for a URL: a zarr Store has its own")
    if store.read_only or not (store.supports_deletes and store.supports_listing):
        raise ValueError(
            f"this {type(store).__name__} is read-only, or cannot list and delete. "
            "Open it for writing, or write to a path"
        )
    address = address_of(store)
    if type(store) in (LocalStore, FsspecStore, ObjectStore) and not is_remote(address):
        return _on_disk(resolved(address))
    if type(store) is FsspecStore:
        return _in_bucket(store, address)
    return Folder(store, "", address)


def _on_disk(path: str) -> DiskFolder:
    parent, name = os.path.split(path)
    if os.path.isdir(path) and (os.path.ismount(path) or not os.access(parent, os.W_OK)):
        parent, name = path, ""
    return DiskFolder(LocalStore(parent), name, path)


def _in_bucket(store: FsspecStore, address: str) -> BucketFolder:
    parent, name = posixpath.split(store.path.rstrip("/"))
    if not parent.strip("/"):  # Beside a bucket is another bucket.
        return BucketFolder(store, "", address)
    return BucketFolder(FsspecStore(store.fs, path=parent), name, address)
