"""What an array was made from: the files behind it, and a fingerprint of its whole history.

No writer replaces those files, and an unfinished store knows its job by the fingerprint.

dask's own names change with the cache mode and with every change to the code. A fingerprint holds
only public facts: the call, its arguments and its inputs. Stored data depends on how it is made.
"""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import xarray as xr
from xarray.backends import FileManager

from xdrain._graph.running import held_by
from xdrain._xarray import metadata as meta
from xdrain._xarray.options import Options

P = ParamSpec("P")
R = TypeVar("R")

#: From the name of a dask array to its fingerprint. Other arrays are known by their names.
_KNOWN: dict[str, str] = {}


@dataclass(frozen=True)
class Reader:
    """The base of xdrain's own readers."""

    #: Every file that the raster is made of, such as the tiles of a VRT.
    files: tuple[str, ...] = field(repr=False)


def fingerprint(*facts: Any) -> str:
    digest = hashlib.sha256()
    for fact in facts:
        digest.update(hashlib.sha256(_bytes(fact)).digest())
    return digest.hexdigest()


def _bytes(fact: Any) -> Any:
    if isinstance(fact, xr.Dataset):
        return _bytes(dict(fact.data_vars))
    if isinstance(fact, xr.DataArray):
        axes = {dim: fact[dim].values for dim in fact.dims if dim in fact.coords}
        return _bytes([fact.dims, _content(fact), axes, meta.meaning_of(fact)])
    if hasattr(fact, "__dask_graph__"):
        return _KNOWN.get(fact.name, fact.name).encode()
    if hasattr(fact, "to_wkb"):  # A GeoDataFrame or a GeoSeries.
        return _bytes([str(fact.crs), fact.to_wkb(hex=True).to_csv()])
    if isinstance(fact, np.ndarray) and fact.dtype.kind in "biuf":
        content = hashlib.sha256(np.ascontiguousarray(fact).data).hexdigest()
        return _bytes([fact.dtype.name, fact.shape, content])
    if isinstance(fact, Mapping):
        return _bytes(
            sorted(((str(key), value) for key, value in fact.items()), key=lambda p: p[0])
        )
    if isinstance(fact, list | tuple):
        return fingerprint(*fact).encode()
    if isinstance(fact, np.ndarray | np.generic):
        return _bytes(fact.tolist())
    if isinstance(fact, float) and fact.is_integer():
        return repr(int(fact)).encode()
    return repr(fact).encode()


def _content(array: xr.DataArray) -> Any:
    """Return the values or their graph or, if they are still in files, those files' versions."""
    if array.chunks is not None or array.variable._in_memory:
        return array.data
    return [array.name, array.shape, *map(version_of, files_of_unchunked([array]))]


def version_of(path: str) -> tuple[Any, ...]:
    """Return what tells a file from its later versions."""
    if not os.path.exists(path):
        return (path,)
    files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    stats = [os.stat(file) for file in files or [path]]
    return path, sum(stat.st_size for stat in stats), max(stat.st_mtime_ns for stat in stats)


def files_of_unchunked(arrays: Iterable[xr.DataArray]) -> tuple[str, ...]:
    """Return the files that a graph of these arrays might not show."""
    found: set[str] = set()
    for array in arrays:
        found.update(files_noted_in(array.encoding))
        if array.chunks is None and not array.variable._in_memory:
            found.update(files_held_by([array.variable._data]))
    return tuple(sorted(found))


def files_noted_in(encoding: Mapping[Any, Any]) -> list[str]:
    paths = [encoding.get("source"), *(encoding.get(meta.FILES) or ())]
    return [path for path in paths if isinstance(path, str)]


def files_held_by(roots: Iterable[Any]) -> Iterator[str]:
    """Yield the files and stores that xarray's backends, inside these objects, read."""
    from zarr.storage import FsspecStore, LocalStore

    for found in held_by(roots, (LocalStore, FsspecStore, FileManager, Reader)):
        if isinstance(found, Reader):
            yield from found.files
        elif isinstance(found, LocalStore):
            yield str(found.root)
        elif isinstance(found, FsspecStore):
            yield found.fs.unstrip_protocol(found.path)
        else:
            opened = getattr(found, "_args", ())[:1]
            yield from (str(path) for path in opened if isinstance(path, str | os.PathLike))


def record(array: xr.DataArray, *facts: Any) -> None:
    if array.chunks is not None:
        _KNOWN.setdefault(array.data.name, fingerprint(*facts))


def recorded(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public call, so that its lazy results have fingerprints."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: Any = function(*args, **kwargs)
        arrays = result.data_vars.values() if isinstance(result, xr.Dataset) else [result]
        if any(array.chunks is not None for array in arrays):
            given = signature.bind(*args, **kwargs).arguments
            given.update(given.pop("options", {}))
            facts = {
                name: value
                for name, value in given.items()
                if name not in Options.__annotations__ and not _is_default(signature, name, value)
            }
            made = fingerprint(function.__name__, facts)
            for array in arrays:
                if meta.product_of(array) is not None and not _is_among(array, given.values()):
                    record(array, made, meta.product_of(array), array.name)
        return result

    return call


def _is_default(signature: inspect.Signature, name: str, value: Any) -> bool:
    default = signature.parameters[name].default if name in signature.parameters else None
    return value is default or (isinstance(value, str | int | float) and value == default)


def _is_among(array: xr.DataArray, inputs: Any) -> bool:
    """Tell whether the array was only passed through, as a variable of a Dataset."""
    datasets = (item for item in inputs if isinstance(item, xr.Dataset))
    lazy = (var for dataset in datasets for var in dataset.variables.values() if var.chunks)
    return array.chunks is not None and any(var.data.name == array.data.name for var in lazy)
