"""Outputs that replace nothing by accident."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from xdrain._io.credentials import is_remote, shown


def resolved(path: str | os.PathLike[str]) -> str:
    """Return the one spelling of a path or URL."""
    name = os.fspath(path).removeprefix("file://")
    return name.rstrip("/") if is_remote(name) else os.path.realpath(os.path.expanduser(name))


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
