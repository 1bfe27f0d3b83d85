"""What all writers share: tiles to write, and outputs that replace nothing by accident."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import xarray as xr

from xdrain._geo.axes import spatial_dims
from xdrain._graph.tiling import choose_tiles
from xdrain._io.credentials import is_remote, shown
from xdrain._xarray import metadata as meta
from xdrain._xarray.lineage import files_held_by, files_noted_in, files_of_unchunked
from xdrain._xarray.options import set_options


def resolved(path: str | os.PathLike[str]) -> str:
    """Return the one spelling of a path or URL."""
    name = os.fspath(path).removeprefix("file://")
    return name.rstrip("/") if is_remote(name) else os.path.realpath(os.path.expanduser(name))


def inputs_of(data: xr.Dataset) -> Iterator[str]:
    """Yield the files and stores that the data is read from."""
    yield from files_noted_in(data.encoding)
    yield from files_of_unchunked(data[name] for name in data.variables)
    lazy = (variable.data for variable in data.variables.values() if variable.chunks is not None)
    yield from files_held_by(layer for array in lazy for layer in array.dask.layers.values())


def refuse_inputs(output: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    """Refuse an output that is an input, holds one, or lies inside one."""
    target = resolved(output).replace(os.sep, "/") + "/"
    for name in set(inputs):
        source = resolved(name).replace(os.sep, "/") + "/"
        same = os.path.exists(name) and os.path.exists(output) and os.path.samefile(name, output)
        if same or source.startswith(target) or target.startswith(source):
            raise ValueError(
                f"the output {shown(os.fspath(output))} would overwrite the input {shown(name)}. "
                "Write to another path"
            )


def refuse_existing(file: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse, before any work, a local file that cannot or may not be written."""
    path = resolved(file)
    if is_remote(path):
        raise ValueError(f"{shown(path)} must be a local path: write it here, and then upload it")
    if os.path.isdir(path):
        raise IsADirectoryError(f"{path} is a directory: write to another path")
    if os.path.exists(path) and not overwrite:
        raise FileExistsError(
            f"{path} exists: replace it with overwrite=True (--overwrite), or write to another path"
        )


@contextmanager
def replacing(file: str | os.PathLike[str]) -> Iterator[str]:
    """Give a path to write to, in a folder of its own. On success it becomes ``file``."""
    folder, name = os.path.split(resolved(file))
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".xdrain-", dir=folder) as drafts:
        yield os.path.join(drafts, name)
        os.replace(os.path.join(drafts, name), os.path.join(folder, name))
        # GDAL keeps some CRSs beside a file, and would go on reading the old overviews.
        for sidecar in (name + suffix for suffix in (".aux.xml", ".ovr", ".msk")):
            if os.path.exists(os.path.join(drafts, sidecar)):
                os.replace(os.path.join(drafts, sidecar), os.path.join(folder, sidecar))
            elif os.path.exists(os.path.join(folder, sidecar)):
                os.remove(os.path.join(folder, sidecar))


def in_tiles(dataset: xr.Dataset) -> xr.Dataset:
    """Give every raster the regular chunks that Zarr needs, and load whatever else there is."""
    dataset = meta.tidy(dataset)
    for name, variable in dataset.variables.items():
        dims = spatial_dims(dataset[name]) if variable.dtype.kind in "biuf" else None
        if dims is None or not variable.size:
            variable.load()
            continue
        if variable.chunks is None:
            shape = [variable.sizes[dim] for dim in dims]
            tiles = choose_tiles(shape, None, set_options.current.tile_size)
            chunks: Any = {**dict.fromkeys(variable.dims, 1), **dict(zip(dims, tiles, strict=True))}
            variable.data = variable.chunk(chunks).data
        else:
            variable.data = variable.data.rechunk(variable.data.chunksize, method="tasks")
    return dataset
