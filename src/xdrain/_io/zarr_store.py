"""Write a Zarr store tile by tile, so that it can be resumed and is never taken for finished."""

import json
import os
import shutil
import warnings
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import dask.array as da
import fsspec
import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.box import Array
from xdrain._graph.running import Writers, require_scratch, write_chunks
from xdrain._io.chunking import in_tiles
from xdrain._io.credentials import StorageOptions, is_remote, shown, storage_settings
from xdrain._io.fingerprint import fingerprint
from xdrain._io.guards import refuse_inputs, resolved
from xdrain._io.readers import ZARR_MARKS
from xdrain._xarray import variables
from xdrain._xarray.lineage import files_of
from xdrain._xarray.metadata.storing import for_zarr, unpacked
from xdrain._xarray.metadata.tags import UNFINISHED

if TYPE_CHECKING:
    import zarr

ZarrFormat: TypeAlias = Literal[2, 3]

#: The version of the mark on an unfinished store.
_FORMAT = 2
#: In place of a job's fingerprint, where no tile may be kept and any job may start again.
_NO_JOB = ""
#: An overwrite is written beside its target, under this suffix, and then takes its place.
_NEW, _OLD = ".xdrain-new", ".xdrain-old"
_INNER_CHUNK = 512


def to_zarr(
    data: xr.DataArray | xr.Dataset,
    store: str | os.PathLike[str],
    resume: bool = False,
    *,
    overwrite: bool = False,
    zarr_format: ZarrFormat = 2,
    shards: bool = False,
    progress: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Compute all variables in one graph, and write each tile to a Zarr store as it is ready.

    The store is marked as unfinished until its last tile is written. It never replaces an input.

    Parameters
    ----------
    data
        What to write.
    store
        A path, or the URL of an object store.
    resume
        Write only the tiles that an unfinished store lacks. It must have come from the same
        inputs, arguments and tiles. The cache mode and the scheduler may differ.
    overwrite
        Replace an existing store. A finished one stays whole until the new one is complete.
    zarr_format
        GDAL reads 2, and only its recent versions read 3.
    shards
        With format 3, store each tile as one shard of smaller chunks.
    progress
        Show a progress bar.
    storage_options
        For fsspec, such as credentials or an endpoint.

    Examples
    --------
    >>> import tempfile, xdrain
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     xdrain.synthetic_dem(300).hydro.route().hydro.to_zarr(f"{folder}/net.zarr")
    ...     list(xr.open_zarr(f"{folder}/net.zarr"))
    ['elevation', 'flow_accumulation', 'flow_direction']
    """
    if zarr_format not in (2, 3):
        raise ValueError(f"zarr_format must be 2 or 3, not {zarr_format!r}")
    if shards and zarr_format == 2:
        raise ValueError("shards need zarr_format=3")
    if not isinstance(store, str | os.PathLike):
        raise ValueError(f"store must be a path or a URL, not {type(store).__name__}")
    dataset = variables.as_dataset(data)
    target = _Store.at(store, storage_options)
    refuse_inputs(target.url, files_of(dataset))
    dataset = unpacked(in_tiles(dataset))
    tiled = {str(name): var for name, var in dataset.variables.items() if var.chunks is not None}
    layout = {name: (var.data.chunksize, var.dtype.name) for name, var in tiled.items()}
    job = fingerprint(dataset, layout, zarr_format, shards)

    place = _choose_place(target, job, resume, overwrite)
    require_scratch(var.data for var in tiled.values())
    if not (resume and place.job() == job):
        place.remove()
        _lay_out(dataset, place, job, zarr_format, shards)
    work = [(var.data, _missing(place, name, var, zarr_format)) for name, var in tiled.items()]
    write_chunks(work, os.path.basename(shown(target.url)) if progress else None)
    if place is not target:
        place.move_over(target)
    target.mark_finished()
    if place is not target:
        place.remove()


def check_store(store: str, resume: bool, overwrite: bool) -> None:
    """Refuse, before the job is known, a store that no job could be written to."""
    target = _Store.at(store)
    if not (resume and (overwrite or target.job() is not None)):
        _choose_place(target, _NO_JOB, resume, overwrite)


def remove_store(store: str) -> None:
    _Store.at(store).remove()


@dataclass(frozen=True)
class _Store:
    url: str = field(repr=False)
    options: dict[str, object] = field(repr=False)

    @classmethod
    def at(cls, path: str | os.PathLike[str], options: StorageOptions = None) -> "_Store":
        return cls(resolved(path), storage_settings(resolved(path), options))

    @property
    def access(self) -> dict[str, Any]:
        """Return the keywords with which zarr and xarray reach the store."""
        return {"storage_options": self.options} if self.options else {}

    def _files(self) -> tuple[fsspec.AbstractFileSystem, str]:
        files, path = fsspec.url_to_fs(self.url, **self.options)
        files.invalidate_cache()
        return files, path

    def group(self, mode: Literal["r", "r+"] = "r") -> "zarr.Group":
        import zarr

        return zarr.open_group(self.url, mode=mode, use_consolidated=False, **self.access)

    def is_empty(self) -> bool:
        files, path = self._files()
        return not files.exists(path) or (files.isdir(path) and not files.ls(path))

    def is_zarr(self) -> bool:
        files, path = self._files()
        return files.isdir(path) and any(files.exists(f"{path}/{mark}") for mark in ZARR_MARKS)

    def job(self) -> str | None:
        """Return the fingerprint of the job that has yet to finish here, if there is one."""
        mark = self.group().attrs.get(UNFINISHED) if self.is_zarr() else None
        if mark is None:
            return None
        # Another release may give other values or another layout, so none of its tiles is kept.
        stated = json.loads(str(mark))
        return str(stated["job"]) if _mark(stated["job"]) == {UNFINISHED: mark} else _NO_JOB

    def keys(self, name: str) -> set[str]:
        """Return the files of an array. An empty one is what a power cut can leave."""
        files, path = self._files()
        found = files.find(f"{path}/{name}", detail=True)
        return {key[len(f"{path}/{name}/") :] for key, info in found.items() if info["size"]}

    def remove(self) -> None:
        files, path = self._files()
        if not self.is_empty():
            if is_remote(self.url):
                files.rm(path, recursive=True)
            else:
                shutil.rmtree(path)

    def move_over(self, target: "_Store") -> None:
        if is_remote(self.url):  # With no renaming, this store stays whole until the copy is.
            files, path = self._files()
            destination = target._files()[1]
            target.remove()
            keys = sorted(files.find(path), key=lambda key: key.count("/"))
            copies = [destination + key[len(path) :] for key in keys]
            root = sum(key.count("/") == path.count("/") + 1 for key in keys)
            files.copy(keys[:root], copies[:root])  # The mark goes first.
            files.copy(keys[root:], copies[root:])
            return
        old = _Store(target.url + _OLD, {})
        if os.path.exists(target.url):
            old.remove()
            os.rename(target.url, old.url)
        os.rename(self.url, target.url)
        old.remove()

    def mark_finished(self) -> None:
        import zarr

        files, path = self._files()
        if not is_remote(self.url):
            for key in files.find(path):
                if key.endswith(".partial"):  # zarr's name for a chunk that was being written.
                    os.remove(key)
        group = self.group("r+")
        nodes: list[zarr.Array[Any] | zarr.Group] = [*group.array_values(), group]
        for node in nodes:
            if UNFINISHED in node.attrs:
                del node.attrs[UNFINISHED]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")  # Not yet in v3's spec.
            zarr.consolidate_metadata(group.store)


def _choose_place(target: _Store, job: str, resume: bool, overwrite: bool) -> _Store:
    """Return where to write: at the target, or beside a finished store that is to be replaced."""
    name, beside = shown(target.url), _Store(target.url + _NEW, target.options)
    if resume and overwrite and beside.job() == job:
        return beside
    if target.is_empty():
        return target
    if not target.is_zarr():
        raise FileExistsError(f"{name} exists and is not a Zarr store: write to another path")
    unfinished = target.job()
    if unfinished is None and overwrite:
        if resume and beside.job():
            raise _other_job(beside)
        return beside
    if unfinished is None:
        raise FileExistsError(
            f"{name} exists{' and is finished' * resume}: replace it with overwrite=True "
            "(--overwrite), or write to another path"
        )
    if resume and unfinished not in (job, _NO_JOB):
        raise _other_job(target)
    if not (resume or overwrite):
        raise FileExistsError(
            f"{name} exists and is unfinished: finish it with resume=True (--resume), or start "
            "again with overwrite=True (--overwrite)"
        )
    return target


def _other_job(store: _Store) -> ValueError:
    return ValueError(
        f"cannot resume {shown(store.url)}: it came from other inputs, arguments or tiles. "
        "Run the job that began it, or start again with overwrite=True (--overwrite) alone"
    )


def _mark(job: str) -> dict[str, str]:
    return {UNFINISHED: json.dumps({"format": _FORMAT, "release": version("xdrain"), "job": job})}


def _lay_out(
    dataset: xr.Dataset, store: _Store, job: str, zarr_format: ZarrFormat, shards: bool
) -> None:
    """Write the mark, the metadata and the coordinates, and no tile."""
    import numcodecs
    import zarr.codecs

    # Until the layout is whole, the mark names no job, so that a resumed write starts again.
    mark, blank = _mark(job), _mark(_NO_JOB)
    zarr.open_group(
        store.url, mode="w-", zarr_format=zarr_format, attributes=dict(blank), **store.access
    )
    empty = dataset.copy(deep=False).assign_attrs(blank)
    codec: object = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)
    if zarr_format == 3:
        codec = zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
    for variable in empty.variables.values():
        if variable.chunks is not None:
            tile = variable.data.chunksize
            layout: dict[str, object] = {"chunks": tile, "compressors": [codec]}
            if shards:
                layout.update(shards=tile, chunks=tuple(map(_inner_chunk, tile)))
            for_zarr(variable, layout)
            variable.attrs = {**variable.attrs, **mark}
            variable.data = da.empty(variable.shape, dtype=variable.dtype, chunks=-1)
    empty.to_zarr(
        store.url,
        mode="a",
        compute=False,
        consolidated=False,
        zarr_format=zarr_format,
        **store.access,
    )
    store.group("r+").attrs.update(mark)


def _inner_chunk(side: int) -> int:
    divisors = (n for n in range(min(side, _INNER_CHUNK), _INNER_CHUNK // 8, -1) if side % n == 0)
    return next(divisors, side)


def _missing(store: _Store, name: str, variable: xr.Variable, zarr_format: ZarrFormat) -> Writers:
    """Return the writing of each tile that is not in the store. A tile is one file, or none."""
    import zarr

    array = store.group()[name]
    assert isinstance(array, zarr.Array)
    written, key_of = store.keys(name), array.metadata.encode_chunk_key
    dims = [str(dim) for dim in variable.dims]
    regions = da.core.slices_from_chunks(variable.data.chunks)
    return {
        index: partial(_write, store, name, dict(zip(dims, at, strict=True)), zarr_format)
        for index, at in zip(np.ndindex(variable.data.numblocks), regions, strict=True)
        if key_of(index) not in written
    }


def _write(
    store: _Store, name: str, region: dict[str, slice], zarr_format: ZarrFormat, tile: Array
) -> None:
    try:
        xr.Dataset({name: (tuple(region), tile)}).to_zarr(
            store.url,
            region=region,
            mode="r+",
            consolidated=False,
            zarr_format=zarr_format,
            write_empty_chunks=True,  # Or the files would not show which tiles are done.
            **store.access,
        )
    except OSError as error:
        raise OSError(
            error.errno,
            f"cannot write {shown(store.url)} ({error.strerror or error}). It is unfinished: "
            "mend the cause, and go on with resume=True (--resume)",
        ) from None
