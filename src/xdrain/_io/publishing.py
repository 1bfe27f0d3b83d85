"""Files that appear whole or not at all, on disk or on an object store.

A writer makes drafts in a folder of its own, and checks them. Only once all are whole do they take
their places, each in one step. An error among those steps undoes the earlier ones.
"""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import fsspec

from xdrain._compat.of_fsspec import copy_file
from xdrain._graph.scratch import scratch_directory
from xdrain._io.credentials import StorageOptions, is_remote, shown, storage_settings
from xdrain._io.guards import resolved
from xdrain._io.locks import WorkFolder, locked
from xdrain._xarray.options import set_options

#: GDAL and SQLite read these as part of a file, so an old one's must not outlive it.
_SIDECARS = (".aux.xml", ".ovr", ".msk", "-journal", "-wal", "-shm")
#: Holds a new file's stamp, in its writer's folder, until all the files of its set have appeared.
_NOTE = "published"


def is_folder(path: str, storage_options: StorageOptions = None) -> bool:
    """Tell whether a path or URL is a folder, or is spelt as one."""
    output = _output(path, storage_options)
    return path.endswith(("/", os.sep)) or bool(output.files.isdir(output.path))


def refuse_existing(file: str, overwrite: bool, storage_options: StorageOptions = None) -> None:
    """Refuse, before any work, a file that cannot or may not be written."""
    output = _output(file, storage_options)
    if not any(map(output.is_left_over_from, Path(output.drafts).glob("*"))):
        output.refuse_existing(overwrite)


@contextmanager
def publishing(
    files: Iterable[str], overwrite: bool, storage_options: StorageOptions = None
) -> Iterator[dict[str, str]]:
    """Give a local path to write each file at. On success, the files appear together."""
    outputs = {file: _output(file, storage_options) for file in files}
    with ExitStack() as stack:
        for output in outputs.values():
            stack.enter_context(output.claimed())
            output.refuse_existing(overwrite)
        yield {file: output.draft for file, output in outputs.items()}
        for output in outputs.values():
            output.stage()
        with ExitStack() as undo:
            for output in outputs.values():
                output.refuse_existing(overwrite)  # One may have appeared in the meantime.
                output.publish(undo)
            undo.pop_all()
        for output in outputs.values():
            Path(output.work.path, _NOTE).unlink(missing_ok=True)
        for output in outputs.values():
            output.work.require()  # Or a later writer may have seen the note, and removed the file.


def _output(file: str, storage_options: StorageOptions) -> "_File":
    path = resolved(file)
    if path.startswith("/vsi"):
        raise ValueError(f"write to a path or a URL such as s3://bucket/key, not {shown(path)}")
    return _Object(path, storage_options) if is_remote(path) else _File(path)


class _File:
    """One output on a disk, with the steps that `publishing` takes it through."""

    def __init__(self, path: str) -> None:
        folder, name = os.path.split(path)
        self.files, self.path, self.name = fsspec.filesystem("file"), path, path
        self.drafts = os.path.join(folder, f".{name}.xdrain-new")
        self.work = WorkFolder.new_in(self.drafts, self.name)
        #: Where the draft waits, on the file's own file system.
        self.staged = self.draft

    @property
    def draft(self) -> str:
        return os.path.join(self.work.path, "draft" + os.path.splitext(self.path)[1])

    def is_left_over_from(self, work_folder: str | Path) -> bool:
        """Tell whether the file is part of a set whose writer was stopped before it was whole."""
        note = Path(work_folder, _NOTE)
        if not (note.exists() and self.files.exists(self.path)):
            return False
        return note.read_text() == self._stamp(self.path)

    def refuse_existing(self, overwrite: bool) -> None:
        self.files.invalidate_cache()
        if self.files.isdir(self.path):
            raise IsADirectoryError(f"{self.name} is a directory: write to another path")
        if not overwrite and self.files.exists(self.path):
            raise FileExistsError(
                f"{self.name} exists: replace it with overwrite=True (--overwrite), "
                "or write to another path"
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other writers out, and clear what a killed one left."""
        with locked(self.path), self.work.taking_over(self._remove_if_left_over):
            yield

    def stage(self) -> None:
        for suffix in self._drafted():
            self._stage(self.draft + suffix, self.staged + suffix)

    def publish(self, undo: ExitStack) -> None:
        drafted = self._drafted()
        if not self.files.exists(self.path):
            Path(self.work.path, _NOTE).write_text(self._stamp(self.staged))
        for suffix in (*_SIDECARS, ""):
            path, kept = self.path + suffix, f"{self.staged}{suffix}.old"
            existed = self.files.exists(path)
            if existed and self._keep(path, kept):
                undo.callback(self._move, kept, path)  # Also if the move fails half way.
            if suffix in drafted:
                self._move(self.staged + suffix, path)
                if not existed:
                    undo.callback(self._remove, path)
            elif existed:
                self._remove(path)

    def _drafted(self) -> list[str]:
        return ["", *(suffix for suffix in _SIDECARS if os.path.exists(self.draft + suffix))]

    def _remove_if_left_over(self, work_folder: str) -> None:
        if self.is_left_over_from(work_folder):
            self._remove(self.path)

    def _remove(self, path: str) -> None:
        os.remove(self.work.way_to(path))

    def _stamp(self, path: str) -> str:
        status = os.stat(path)
        return f"{status.st_size} {status.st_mtime_ns}"

    def _stage(self, draft: str, staged: str) -> None:
        # Some file systems report a full disk only now.
        with open(draft, "r+b") as file:
            os.fsync(file.fileno())

    def _keep(self, path: str, kept: str) -> bool:
        with suppress(OSError):  # Not every file system has links.
            os.link(path, kept)
        return os.path.exists(kept)

    def _move(self, source: str, target: str) -> None:
        os.replace(source, target)


class _Object(_File):
    """A file on an object store. Its draft is local, and waits in the bucket once it is whole.

    A writer on another machine is not locked out. It clears the first one's upload, and so wins.
    """

    def __init__(self, url: str, storage_options: StorageOptions) -> None:
        self.files, self.path = fsspec.url_to_fs(url, **storage_settings(url, storage_options))
        self.name = shown(url)
        digest = hashlib.sha256(self.path.encode()).hexdigest()[:8]
        scratch = scratch_directory(set_options.current.scratch_dir)
        self.drafts = os.path.join(scratch, f"xdrain-{digest}-{posixpath.basename(self.path)}")
        self.work = WorkFolder.new_in(self.drafts, self.name)
        self.staged = f"{self.path}.xdrain-new/{os.path.basename(self.work.path)}"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with locked(self.drafts), self.work.taking_over(self._remove_if_left_over):
            self._clear_uploads(everyones=True)
            try:
                yield
            finally:
                self._clear_uploads(everyones=False)

    def _clear_uploads(self, everyones: bool) -> None:
        self.files.invalidate_cache()
        for path in self.files.find(posixpath.dirname(self.staged)):
            if everyones or path.startswith(self.staged):
                self._remove(path)

    def _remove(self, path: str) -> None:
        self.files.rm_file(path)

    def _stamp(self, path: str) -> str:
        details = self.files.info(path)
        return f"{details['size']} {details.get('ETag')}"

    def _stage(self, draft: str, staged: str) -> None:
        self.files.put_file(draft, staged)

    def _keep(self, path: str, kept: str) -> bool:
        copy_file(self.files, path, kept)
        return True

    def _move(self, source: str, target: str) -> None:
        copy_file(self.files, source, target)
