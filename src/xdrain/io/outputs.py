"""Keep outputs away from inputs."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import xarray as xr
from xarray.backends import CachingFileManager

from xdrain._graph.running import held_by
from xdrain.io.sources import FileReader, is_remote, shown


def resolved(path: str | os.PathLike[str]) -> str:
    """Return the one spelling of a path or URL."""
    name = os.fspath(path).removeprefix("file://")
    return name.rstrip("/") if is_remote(name) else os.path.realpath(os.path.expanduser(name))


def inputs_of(data: xr.Dataset) -> Iterator[str]:
    """Yield the files and stores that the data is read from."""
    from zarr.storage import FsspecStore, LocalStore

    for encoding in (data.encoding, *(var.encoding for var in data.variables.values())):
        if isinstance(source := encoding.get("source"), str):
            yield source
    lazy = [variable.data for variable in data.variables.values() if variable.chunks is not None]
    found: Any
    for found in held_by(lazy, (FileReader, LocalStore, FsspecStore, CachingFileManager)):
        if isinstance(found, FileReader):
            yield from found.files
        elif isinstance(found, LocalStore):
            yield str(found.root)
        elif isinstance(found, FsspecStore):
            yield found.fs.unstrip_protocol(found.path)
        else:
            yield from (str(arg) for arg in found._args[:1] if isinstance(arg, str | os.PathLike))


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
