"""The files that an array is read from, so that no writer replaces one."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import xarray as xr
from xarray.backends import FileManager

from xdrain._compat import backing_array, is_in_memory, path_opened_by
from xdrain._graph.layers import held_by
from xdrain._xarray.metadata import tags


@dataclass(frozen=True)
class Reader:
    """The base of xdrain's own readers."""

    #: Every file that the raster is made of, such as the tiles of a VRT.
    files: tuple[str, ...] = field(repr=False)


def files_of(dataset: xr.Dataset) -> Iterator[str]:
    """Yield the files and stores that a Dataset is read from."""
    yield from _files_noted_in(dataset.encoding)
    yield from files_of_unchunked(dataset[name] for name in dataset.variables)
    lazy = (var.data for var in dataset.variables.values() if var.chunks is not None)
    yield from _files_held_by(layer for array in lazy for layer in array.dask.layers.values())


def files_of_unchunked(arrays: Iterable[xr.DataArray]) -> tuple[str, ...]:
    """Return the files that a graph of these arrays might not show."""
    found: set[str] = set()
    for array in arrays:
        found.update(_files_noted_in(array.encoding))
        if array.chunks is None and not is_in_memory(array.variable):
            found.update(_files_held_by([backing_array(array.variable)]))
    return tuple(sorted(found))


def _files_noted_in(encoding: Mapping[Hashable, Any]) -> list[str]:
    paths = [encoding.get("source"), *(encoding.get(tags.FILES) or ())]
    return [path for path in paths if isinstance(path, str)]


def _files_held_by(roots: Iterable[object]) -> Iterator[str]:
    """Yield the files and stores that xarray's backends, inside these objects, read."""
    from zarr.storage import FsspecStore, LocalStore

    kinds: tuple[type[object], ...] = LocalStore, FsspecStore, FileManager, Reader
    for found in held_by(roots, kinds):
        if isinstance(found, Reader):
            yield from found.files
        elif isinstance(found, LocalStore):
            yield str(found.root)
        elif isinstance(found, FsspecStore):
            yield found.fs.unstrip_protocol(found.path)
        elif (path := path_opened_by(found)) is not None:
            yield path
