"""Zarr stores, and groups and arrays in them."""

import itertools
import os
import posixpath
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.box import Array
from xdrain._geo import geozarr
from xdrain._io.credentials import StorageOptions, is_remote, shown, storage_settings
from xdrain._io.names import is_subdataset, locate
from xdrain._io.readers.source import OpenedRaster, VariableReader, raster_in, source_of, unreadable
from xdrain._io.versions import (
    Stamp,
    changed,
    digest,
    not_found,
    require_unchanged,
    stamp_of,
    stamps_in,
    stamps_of,
)
from xdrain._xarray.metadata import tags
from xdrain._xarray.metadata.nodata import storage_when_opened

if TYPE_CHECKING:
    import zarr
    from zarr.abc.store import Store

ZARR_MARKS = (".zgroup", ".zarray", "zarr.json")
#: In a folder that is to become a store. Once it has Zarr's metadata too, it is finished.
UNFINISHED_FILE = ".xdrain_unfinished"


def is_store(path: str) -> bool:
    name = shown(path).lower().rstrip("/")
    if is_subdataset(path) or path.startswith("/vsi"):
        return False
    if name.endswith(".zarr") or (".zarr/" in name and not posixpath.splitext(name)[1]):
        return True
    return any(os.path.exists(os.path.join(path, mark)) for mark in (*ZARR_MARKS, UNFINISHED_FILE))


def refuse_unfinished(path: str, storage_options: StorageOptions, root: str | None = None) -> None:
    """Look in a folder, and in those above it as far as the store's ``root``."""
    folder = path.rstrip("/")
    root = folder.partition(".zarr/")[0] if root is None else root.rstrip("/")
    while len(folder) >= len(root):
        files, inner = locate(folder, storage_options)
        marks = (files.exists(f"{inner}/{mark}") for mark in ZARR_MARKS)
        if files.exists(f"{inner}/{UNFINISHED_FILE}") and not any(marks):
            raise tags.unfinished(shown(folder))
        folder = folder.rpartition("/")[0]


@dataclass(frozen=True)
class _Chunks:
    """The versions of an array's chunks, in four bytes each, since every task carries them."""

    folder: str
    #: 0 for a chunk that is not stored.
    checksums: Array
    dims: tuple[Hashable, ...]
    sides: tuple[int, ...]
    key: Callable[[tuple[int, ...]], str]

    def have_changed(self, window: Mapping[Hashable, slice], options: StorageOptions) -> bool:
        parts = (window.get(dim, slice(0, 1)) for dim in self.dims)
        spans = (
            range(part.start // side, (part.stop - 1) // side + 1)
            for part, side in zip(parts, self.sides, strict=True)
        )
        chunks = list(itertools.product(*spans))
        if is_remote(self.folder):  # Each costs a request, and one shows a store that was replaced.
            chunks = [max(chunks, key=self.checksums.item)]
        return any(self._has_changed(chunk, options) for chunk in chunks)

    def _has_changed(self, chunk: tuple[int, ...], options: StorageOptions) -> bool:
        try:
            stamp = stamp_of(f"{self.folder}/{self.key(chunk)}", options)
        except FileNotFoundError:
            files, folder = locate(self.folder, options)
            if not files.exists(folder):
                raise not_found(self.folder) from None
            return bool(self.checksums[chunk])
        return stamp is not None and _checksum(stamp) != self.checksums[chunk]


def _checksum(stamp: Stamp | None) -> int:
    return 0 if stamp is None else zlib.crc32(repr(stamp).encode())


@dataclass(frozen=True)
class _StoreReader(VariableReader):
    options: StorageOptions = field(repr=False)
    chunks: _Chunks | None = field(repr=False)
    #: Of the array's metadata, where its chunks cannot be listed, as over HTTP.
    stamps: dict[str, Stamp | None] = field(repr=False)

    def _require_unchanged(self, rows: slice, cols: slice) -> None:
        window = dict(zip(self.variable.dims, (rows, cols), strict=True))
        if self.chunks is not None and self.chunks.have_changed(window, self.options):
            raise changed(self.path)
        require_unchanged(self.stamps, self.options)


def open_store(
    path: str, variable: Hashable | None, nodata: Iterable[float], storage_options: StorageOptions
) -> OpenedRaster:
    options = storage_settings(path, storage_options)
    if path.startswith("s3://"):
        options["use_listings_cache"] = False
    refuse_unfinished(path, options)
    try:
        dataset, group, address = _open(path.rstrip("/"), options)
    except (KeyError, ValueError, FileNotFoundError) as error:
        raise unreadable(path, error) from None
    if variable is None and address != path.rstrip("/"):
        variable = posixpath.basename(path.rstrip("/"))
    array = raster_in(dataset, path, variable)
    # Other variables may be added or replaced while this one is read.
    names = [array.name, *(name for name in array.coords if name in dataset.variables)]
    names += ["sinks"] if tags.KEPT_SINKS in set(array.coords) - set(names) else []
    files, inner = locate(address, options)
    listings = [stamps_in(files, f"{inner.rstrip('/')}/{name}") for name in names]
    digests = tuple(map(digest, listings))
    folder, stored = f"{address}/{array.name}", group[str(array.name)]
    if digests[0] is None:
        document = ".zarray" if stored.metadata.zarr_format == 2 else "zarr.json"
        chunks, stamps = None, stamps_of([f"{folder}/{document}"], options)
    else:
        sides, key = stored.shards or stored.chunks, stored.metadata.encode_chunk_key
        checksums = np.zeros(-(-np.array(stored.shape) // sides), np.uint32)
        for chunk in np.ndindex(checksums.shape):
            checksums[chunk] = _checksum(listings[0].get(key(chunk)))
        chunks, stamps = _Chunks(folder, checksums, dataset[array.name].dims, sides, key), {}
    version = None if None in digests else (shown(path), *digests)
    storage = storage_when_opened(array, nodata)
    reader = _StoreReader(
        (path,), path, storage, array.shape, version, array.variable, options, chunks, stamps
    )
    if str(array.name).lower().endswith(".zarr"):  # A store that is one array gives it no name.
        array = array.rename(None)
    return source_of(array, reader, nodata)


def store_at(path: str) -> "str | Store":
    """Given a local path that holds "::", zarr would take it for a chain of fsspec's URLs."""
    from zarr.storage import LocalStore

    return path if is_remote(path) else LocalStore(path, read_only=True)


def _open(path: str, options: dict[str, object]) -> tuple[xr.Dataset, Any, str]:
    """Return a group, or the one that holds an array: as a Dataset, as zarr's, and its path."""
    import zarr

    node = zarr.open(store_at(path), mode="r", storage_options=options or None)
    if isinstance(node, zarr.Group):
        return _open_group(path, node, options), node, path
    above, name = posixpath.split(path)
    if name.lower().endswith(".zarr") or (group := _group_at(above, options)) is None:
        group = _group_around(node, above, name, options)
        fill_is_nodata = node.metadata.zarr_format == 2  # As in `xr.open_zarr`.
        store = xr.backends.ZarrStore(group, use_zarr_fill_value_as_mask=fill_is_nodata)
        return xr.open_dataset(store, cache=False, decode_times=False), group, above
    # xarray refuses a group whose arrays differ in size, as several resolutions do.
    others = [key for key, one in group.arrays() if one.ndim > 1 and one.shape != node.shape]
    return _open_group(above, group, options, others), group, above


def _group_at(path: str, options: dict[str, object]) -> "zarr.Group | None":
    import zarr

    try:
        return zarr.open_group(store_at(path), mode="r", storage_options=options or None)
    except OSError:  # There is none, or the user may read only what lies below it.
        return None


def _group_around(
    array: "zarr.Array[Any]", folder: str, name: str, options: dict[str, object]
) -> "zarr.Group":
    """xarray opens only groups. So make up one, in memory, for the folder that holds an array."""
    import zarr
    from zarr.storage import FsspecStore, LocalStore, StorePath

    document: dict[str, Any] = array.metadata.to_dict()
    named = array.attrs.get("spatial:dimensions", ["y", "x"])
    assert isinstance(named, list)
    dims = [*(f"dim_{i}" for i in range(array.ndim)), *named][-array.ndim :]
    if array.metadata.zarr_format == 2:
        document["attributes"] = {"_ARRAY_DIMENSIONS": dims, **array.attrs}
    else:
        document["dimension_names"] = document.get("dimension_names") or dims
    store: Store
    if is_remote(folder):
        store = FsspecStore.from_url(folder, options, read_only=True)
    else:
        store = LocalStore(folder, read_only=True)
    members = {"kind": "inline", "must_understand": False, "metadata": {name: document}}
    group = {"zarr_format": array.metadata.zarr_format, "consolidated_metadata": members}
    return zarr.Group(zarr.AsyncGroup.from_dict(StorePath(store), group))


def _open_group(
    path: str, group: "zarr.Group", options: dict[str, object], without: Iterable[str] = ()
) -> xr.Dataset:
    import zarr

    store, name, top = path, None, group
    if path.startswith("http") and ".zarr/" in path and not group.metadata.consolidated_metadata:
        # A web server lists no folders, so only the root's metadata can tell what a group holds.
        name = path.partition(".zarr/")[2]
        store = path.removesuffix(f"/{name}")
        top = zarr.open_group(store, mode="r", storage_options=options or None)
    dataset = xr.open_dataset(
        store_at(store),  # type: ignore[arg-type]  # xarray's hints leave out zarr's stores.
        engine="zarr",
        group=name or None,
        cache=False,
        decode_times=False,
        drop_variables=without,
        consolidated=top.metadata.consolidated_metadata is not None,
        storage_options=options or None,
    )
    # A group of several resolutions may hold the CRS and the transform of each.
    above, level = posixpath.split(path)
    pyramid = _group_at(above, options) if ".zarr/" in path else None
    if pyramid is not None and geozarr.level_of(pyramid.attrs, level):
        dataset.attrs |= geozarr.attrs_of(dataset.attrs, pyramid.attrs, level)
    return dataset
