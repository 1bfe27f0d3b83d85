"""The settings in force where a file is opened, in a form that can travel to the workers.

They may hold secrets, so whatever carries them keeps them out of its repr.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias
from urllib.parse import urlsplit

import rasterio.env

from xdrain._extras import require

#: For fsspec.
StorageOptions: TypeAlias = Mapping[str, object] | None

_GDAL_PREFIXES = ("GDAL_", "CPL_", "VSI", "GTIFF_", "AAIGRID_")
_CLOUD_PREFIXES = ("AWS_", "GS_", "AZURE_", "OSS_", "SWIFT_")
#: These describe one machine's installation.
_LOCAL = ("GDAL_DATA", "GDAL_DRIVER_PATH", "GDAL_CACHEMAX", "CPL_TMPDIR", "CPL_LOG")
_S3_VARIABLES = {
    "AWS_ACCESS_KEY_ID": "key",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_SESSION_TOKEN": "token",
    "AWS_ENDPOINT_URL": "endpoint_url",
}
_LIBRARIES = {"s3": "s3fs", "http": "aiohttp", "https": "aiohttp"}


def is_remote(path: str) -> bool:
    return "://" in path or path.startswith("/vsi")


def shown(path: str) -> str:
    """Return a path without the password or signed query that a URL may hold."""
    if "://" not in path:
        return path
    url = urlsplit(path)
    head, _, host = url.netloc.rpartition("@")
    return path.partition("?")[0].replace(f"{head}@{host}", host)


def gdal_settings(remote: bool) -> dict[str, object]:
    """Return GDAL's options, from the environment and from any `rasterio.Env`."""
    found = {**os.environ, **(rasterio.env.getenv() if rasterio.env.hasenv() else {})}
    prefixes = _GDAL_PREFIXES + _CLOUD_PREFIXES * remote
    return {k: v for k, v in found.items() if k.startswith(prefixes) and k not in _LOCAL}


@contextmanager
def gdal_using(settings: Mapping[str, object]) -> Iterator[None]:
    with rasterio.Env(session=rasterio.session.DummySession()):
        rasterio.env.setenv(**settings)  # `Env` itself refuses credentials.
        yield


def storage_settings(url: str, given: StorageOptions) -> dict[str, object]:
    """Return fsspec's options for a URL: those given, and otherwise the environment's for S3."""
    scheme = urlsplit(url).scheme
    if scheme in _LIBRARIES:
        require(_LIBRARIES[scheme])
    if given or scheme != "s3":
        return dict(given or {}) if is_remote(url) else {}
    return {name: os.environ[key] for key, name in _S3_VARIABLES.items() if key in os.environ}
