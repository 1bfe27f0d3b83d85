"""A fingerprint of an array's whole history, by which an unfinished store knows its job.

Jobs that may give different values never share one. What cannot be identified gets a random one,
which no later run has.

dask's names for xdrain's results change with the cache mode, so a result is known by its call, its
arguments and its inputs. Any other lazy array is known by dask's name. Neither says what the files
hold, so the writer adds their versions.
"""

import hashlib
import pickle
import uuid
from collections.abc import Iterator, Mapping
from itertools import islice
from types import SimpleNamespace

import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import Layer, MaterializedLayer
from dask.task_spec import TaskRef
from dask.tokenize import tokenize
from xarray.backends import FileManager

from xdrain._compat.of_xarray import (
    backing_array,
    is_in_memory,
    is_lock,
    lazy_array_kinds,
    only_reads,
    options_of,
    path_opened_by,
)
from xdrain._geo.features import is_features
from xdrain._graph.ancestry import underlying
from xdrain._graph.provenance import held_by
from xdrain._xarray.lineage import address_of
from xdrain._xarray.metadata import nodata

#: A fingerprint is an attribute of the array's own layer, since equal names prove nothing: a file
#: may have been edited between two calls.
_NOTE = "xdrain_fingerprint"
#: Attrs that only describe, and that tools rewrite each time.
_REMARKS = ("history", "date_created", "date_modified", "created", "comment")


def record(array: xr.DataArray, *facts: object) -> None:
    """Note how a lazy array was made."""
    cells = underlying(array.data)
    vars(cells.dask.layers[cells.name]).setdefault(_NOTE, fingerprint(*facts))


def unidentified() -> str:
    return uuid.uuid4().hex


def fingerprint(*facts: object) -> str:
    digest = hashlib.sha256()
    for fact in facts:
        digest.update(hashlib.sha256(_bytes(fact)).digest())
    return digest.hexdigest()


def _bytes(fact: object) -> bytes:
    if isinstance(fact, xr.Dataset):
        return _bytes([dict(fact.data_vars), _attributes(fact)])
    if isinstance(fact, xr.DataArray):
        coords = {name: _variable(coord) for name, coord in fact.coords.variables.items()}
        declared = (
            nodata.storage_of(fact),
            nodata.declared_by(fact),
            fact.encoding.get("grid_mapping"),
        )
        return _bytes([fact.name, _variable(fact.variable), coords, declared])
    if isinstance(fact, da.Array):
        return _lazy_array(underlying(fact)).encode()
    if is_features(fact):
        return _bytes([str(fact.crs), fact.to_wkb(hex=True).to_csv()])
    if isinstance(fact, np.ma.MaskedArray):
        return _bytes([fact.data, np.ma.getmaskarray(fact)])
    if isinstance(fact, np.ndarray) and fact.dtype.kind in "biufmM":
        content = hashlib.sha256(np.ascontiguousarray(fact).view(np.uint8).data).hexdigest()
        return _bytes([fact.dtype.str, fact.shape, content])
    if isinstance(fact, Mapping) and all(type(value) in (str, float) for value in fact.values()):
        return repr(sorted(map(repr, fact.items()))).encode()  # The many attrs of a CRS, quickly.
    if isinstance(fact, Mapping):
        return _bytes(sorted(fingerprint(key, value) for key, value in fact.items()))
    if isinstance(fact, list | tuple):
        return fingerprint(*fact).encode()
    if isinstance(fact, np.ndarray | np.generic):
        return _bytes(fact.tolist())
    if isinstance(fact, float) and fact.is_integer():
        return repr(int(fact)).encode()
    if isinstance(fact, str | bytes | int | float | None):
        return repr(fact).encode()
    # An iterator is spent by now. And a repr would not do for the rest, since it may be cut short.
    return (unidentified() if isinstance(fact, Iterator) else tokenize(fact)).encode()


def _lazy_array(cells: da.Array) -> str:
    if noted := getattr(cells.dask.layers.get(cells.name), _NOTE, None):
        return str(noted)
    if all(map(only_reads, cells.dask.layers)):
        # xarray's name for it has the time of the store's folder, which adding a variable changes.
        views = list(held_by(cells.dask.layers.values(), lazy_array_kinds()))
        if len(views) == 1:
            return selection_of(views[0])
    notes = {_note_on(layer) for layer in cells.dask.layers.values()}
    return fingerprint(cells.name, sorted(filter(None, notes)))


def _note_on(layer: Layer) -> str | None:
    """A persisted array keeps its name, but no longer shows the files that it came from."""
    if type(layer) is MaterializedLayer and layer.mapping and not hasattr(layer, _NOTE):
        first, *others = (getattr(chunk, "value", chunk) for chunk in islice(layer.values(), 2))
        if isinstance(first, np.ndarray) and not others:
            return fingerprint(first)
        # Chunks that were cut from one array are named for its content.
        is_cut = isinstance(first, np.ndarray) and first.base is getattr(others[0], "base", 0)
        if isinstance(first, np.ndarray | TaskRef) and not (is_cut and first.base is not None):
            setattr(layer, _NOTE, unidentified())
    return getattr(layer, _NOTE, None)


def _attributes(data: xr.Dataset | xr.Variable) -> dict[object, object]:
    return {key: value for key, value in data.attrs.items() if key not in _REMARKS}


def _variable(variable: xr.Variable) -> list[object]:
    is_view = variable.chunks is None and not is_in_memory(variable)
    content = selection_of(backing_array(variable)) if is_view else variable.data
    return [variable.dims, content, _attributes(variable)]


def selection_of(view: object) -> str:
    """Identify one of xarray's lazy arrays: its file, what it selects, and how it decodes that."""
    digest = hashlib.sha256()
    pickler = _Describer(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # Or the bytes would depend on which equal objects are the same one.
    try:
        pickler.dump(view)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return unidentified()
    return digest.hexdigest()


class _Describer(pickle.Pickler):
    """Pickles handles by what they stand for, since they differ in every process."""

    def persistent_id(self, item: object) -> str | None:
        import zarr

        if isinstance(item, FileManager):
            return fingerprint(path_opened_by(item) or unidentified(), options_of(item))
        if isinstance(item, zarr.Array):
            return fingerprint(address_of(item.store), item.path)
        return "lock" if is_lock(item) else None
