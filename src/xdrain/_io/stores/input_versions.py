"""What a job's inputs hold at this moment, so that a resumed job has the same."""

import os
from typing import Any

import zarr
from rasterio.io import DatasetReader
from xarray.backends import FileManager
from zarr.storage import FsspecStore, MemoryStore, ObjectStore

from xdrain._compat.of_xarray import path_opened_by
from xdrain._compat.of_zarr import keys_of, unwrapped
from xdrain._io.credentials import is_remote
from xdrain._io.fingerprint import fingerprint, selection_of, unidentified
from xdrain._io.readers.source import FileReader
from xdrain._io.versions import version_in, version_of
from xdrain._xarray.lineage import Lineage, address_of


def state_of_inputs(lineage: Lineage) -> list[str]:
    versions = [
        *(reader.version for reader in lineage.readers if isinstance(reader, FileReader)),
        *(version for manager in lineage.managers for version in _versions_of_file(manager)),
        *map(_version_of_array, lineage.arrays),
    ]
    states = {unidentified() if version is None else fingerprint(version) for version in versions}
    return sorted({*states, *map(selection_of, lineage.views)})


def _versions_of_file(manager: FileManager[Any]) -> list[object]:
    path = path_opened_by(manager)
    if path is None:
        return [None]
    with manager.acquire_context() as file:
        parts = file.files if isinstance(file, DatasetReader) else []  # Such as a VRT's tiles.
    return [version_of(one) for one in parts or [path]]


def _version_of_array(array: "zarr.Array[Any]") -> object:
    """Only the array's own files count, since variables may be added to its store."""
    store, address = unwrapped(array.store), address_of(array.store)
    if not is_remote(address):
        return version_of(os.path.join(address, array.path) if os.path.isdir(address) else address)
    if isinstance(store, FsspecStore):
        files = getattr(store.fs, "sync_fs", store.fs)
        files = type(files)(*files.storage_args, **{**files.storage_options, "asynchronous": False})
        return version_in(files, f"{store.path}/{array.path}")
    if isinstance(store, ObjectStore):
        listed = store.store.list(array.path or None).collect()
        return sorted((one["path"], one["e_tag"], str(one["last_modified"])) for one in listed)
    if isinstance(store, MemoryStore):
        own = (item for item in keys_of(store).items() if item[0].startswith(array.path))
        return {key: content.as_numpy_array() for key, content in own}
    session = getattr(store, "session", None)  # icechunk's.
    return None if session is None or session.has_uncommitted_changes else session.snapshot_id
