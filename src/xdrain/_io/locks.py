"""How one writer gets an output to itself. Files and Zarr stores share this part of writing.

A lock refuses a second writer. But some shared file systems have no locks, and on others each node
has its own. So a writer also takes its output over, which stops any earlier one: see `WorkFolder`.

Only their last step differs. A file is drafted in its writer's folder and renamed, in `publishing`.
A store's tiles must outlive their writer, to be resumed, and a bucket cannot rename a folder. So
they wait under a mark until the metadata is written, in `stores.claims`.
"""

import ctypes
import errno
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

#: Of Linux's renameat2, and of macOS's renamex_np.
_WORKING_DIRECTORY, _EXCHANGE = -100, 2
#: What flock says on NFS without its lock service, and on some FUSE and SMB mounts.
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Refuse a second writer, if the file system can.

    The system holds the lock, so it ends with a killed process. Where flock gives ENOSYS, filelock
    takes the file itself for the lock, and only the killed process's node can tell that it is over.
    """
    import filelock

    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    lock = filelock.FileLock(os.path.join(folder, f".{name}.xdrain-lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise FileExistsError(
            f"another run is writing {path}: wait for it, stop it, or write to another path. "
            f"If that run was killed, delete its lock, {lock.lock_file}"
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield
    finally:
        with suppress(OSError):  # On Windows, releasing the lock removes it.
            os.remove(lock.lock_file)
        lock.release()


@dataclass(frozen=True)
class WorkFolder:
    """One writer's own folder, beside those of any other writers of the same output.

    A writer changes the output only by paths that lead through this folder. So once a later writer
    has renamed it, the system refuses every further step, however long the first was held up.
    """

    path: str
    #: The output, as errors name it.
    output: str

    @classmethod
    def new_in(cls, parent: str, output: str) -> "WorkFolder":
        return cls(os.path.join(parent, uuid.uuid4().hex), output)

    def way_to(self, path: str) -> str:
        """Return ``<this folder>/../<path>``, which is the path only while this folder is there."""
        return os.path.join(self.path, os.path.relpath(path, self.path))

    def require(self) -> None:
        if not os.path.isdir(self.path):
            raise taken_over(self.output) from None

    @contextmanager
    def taking_over(self, tidy_after: Callable[[str], None] | None = None) -> Iterator[None]:
        """Stop the other writers, live or killed. Give each one's folder to ``tidy_after``."""
        parent = os.path.dirname(self.path)
        # This comes first, so that of two writers that start together, at least one sees the other.
        os.makedirs(self.path)
        try:
            for name in set(os.listdir(parent)) - {os.path.basename(self.path)}:
                stopped = os.path.join(parent, uuid.uuid4().hex)
                with suppress(FileNotFoundError):  # It has just ended by itself.
                    os.rename(self.way_to(os.path.join(parent, name)), stopped)
                    if tidy_after:
                        tidy_after(stopped)
                    _remove(stopped)
            self.require()
            yield
        except Exception:
            self.require()  # Each library has its own words for a folder that is gone.
            raise
        finally:
            shutil.rmtree(self.path, ignore_errors=True)
            with suppress(OSError):
                os.rmdir(parent)


def taken_over(output: object) -> OSError:
    return OSError(
        f"cannot write {output}: another run has taken it over or removed it, or this worker "
        "does not see the same store"
    )


def _remove(path: str) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        os.remove(path)


def swap(first: str, second: str) -> None:
    """Exchange two folders: in one step, if the file system can."""
    if _swap_at_once(os.fsencode(first), os.fsencode(second)):
        return
    os.rename(second, f"{first}.old")
    try:
        os.rename(first, second)
    except OSError:
        os.rename(f"{first}.old", second)
        raise
    os.rename(f"{first}.old", first)


def _swap_at_once(first: bytes, second: bytes) -> bool:
    system = None if sys.platform == "win32" else ctypes.CDLL(None)
    if rename := getattr(system, "renameat2", None):
        return not rename(_WORKING_DIRECTORY, first, _WORKING_DIRECTORY, second, _EXCHANGE)
    if rename := getattr(system, "renamex_np", None):
        return not rename(first, second, _EXCHANGE)
    return False
