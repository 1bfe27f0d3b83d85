"""The files that a path, a pattern or a list of them stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from xdrain._io.credentials import StorageOptions, as_gdal_reaches, gdal_settings, is_remote, shown
from xdrain._io.names import (
    Archived,
    file_behind,
    is_subdataset,
    locate,
    members_of,
    without_file_scheme,
)

Path: TypeAlias = str | os.PathLike[str]

#: Files that accompany rasters, and that a pattern such as "tiles/*" is not meant to match.
_SIDECARS = tuple(
    f".{suffix}"
    for suffixes in (
        "aux xml ovr msk rrd rde ige properties omd",  # Overviews, masks and further metadata.
        "prj wld tfw tifw tiffw pgw pngw jgw j2w blw bpw bqw gfw tab",  # Georeference.
        "hdr stx sta clr rsc sgrd mgrd rdc ref smp gri csy grf mp# idx ppg",  # Formats' own parts.
        "dbf cpg qml lyr lyrx",  # Attribute tables and styles.
    )
    for suffix in suffixes.split()
)


def expand(path: Path | Sequence[Path], storage_options: StorageOptions = None) -> list[str]:
    """Return the absolute paths that a path, a pattern or a list of them stands for."""
    paths = []
    for item in [path] if isinstance(path, str | os.PathLike) else path:
        name = os.path.expanduser(without_file_scheme(os.fspath(item)))
        if os.path.exists(name):
            paths.append(os.path.abspath(name))
        elif is_subdataset(name):
            paths.append(_absolute_subdataset(name))
        elif found := sorted(_matches(name, storage_options)):
            paths += _rasters_among(found) or found
        else:
            problem = "no file matches" if glob.has_magic(shown(name)) else "there is no file"
            raise FileNotFoundError(f"{problem} {shown(name)}")
    if not paths:
        raise ValueError("the list of files to open is empty")
    return list(dict.fromkeys(paths))


def _absolute_subdataset(name: str) -> str:
    """Workers may run in another folder."""
    for part in list(re.finditer(r'(?<=")[^"]+(?=")|[^:"]+', name))[1:]:
        if os.path.exists(part[0]):
            return name[: part.start()] + os.path.abspath(part[0]) + name[part.end() :]
    return name


def _rasters_among(files: list[str]) -> list[str]:
    # ER Mapper's cells have the name of their header without its suffix.
    parts = {file[:-4] for file in files if file.lower().endswith(".ers")}
    # ArcInfo's grids are folders, with their tables in one beside them.
    parts |= {file for file in files if os.path.basename(file) == "info" and os.path.isdir(file)}
    return [file for file in files if file not in parts and not file.lower().endswith(_SIDECARS)]


def _matches(pattern: str, storage_options: StorageOptions) -> Iterator[str]:
    if archived := Archived.parse(pattern):
        for archive in _matches(archived.archive, storage_options):
            yield from _members(archived._replace(archive=archive), storage_options)
    elif not is_remote(pattern):
        found = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        yield from map(os.path.abspath, found)
    elif not _is_remote_pattern(pattern, storage_options):
        yield pattern
    else:
        url = file_behind(pattern)
        files, path = locate(url, _options_for(pattern, storage_options))
        # In the spelling that was given, which is the only one that may stand inside another name.
        scheme = url[: url.find("://") + 3]
        prefix = pattern.removesuffix(url.removeprefix(scheme))
        for match in files.glob(path):
            yield prefix + files.unstrip_protocol(match).partition("://")[2]


def _is_remote_pattern(name: str, storage_options: StorageOptions) -> bool:
    url = file_behind(name)
    path = shown(url).partition("://")[2].partition("/")[2]  # A host's brackets are an address.
    if "*" in shown(name) or not glob.has_magic(path):
        return "*" in shown(name)
    # As on a disk, a file may have brackets in its very name.
    try:
        files, inner = locate(url, _options_for(name, storage_options))
    except (ImportError, ValueError):  # GDAL may reach what fsspec does not.
        return False
    return not files.exists(inner)


def _members(pattern: Archived, storage_options: StorageOptions) -> list[str]:
    if not glob.has_magic(pattern.member):
        return [pattern.name]
    with members_of(pattern, _options_for(pattern.archive, storage_options)) as members:
        if members.isfile(pattern.member):
            return [pattern.name]
        found = filter(members.isfile, members.glob(pattern.member))
        return [pattern._replace(member=member).name for member in found]


def _options_for(name: str, given: StorageOptions) -> StorageOptions:
    """Under one of GDAL's own names, look where GDAL does."""
    if given or not name.startswith("/vsi"):
        return given
    return as_gdal_reaches(file_behind(name), gdal_settings(remote=True))
