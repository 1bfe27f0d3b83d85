"""Requests to fsspec's object stores. Their asynchronous methods have private names.

A copy within a store returns only once it is whole.
"""

import asyncio
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.asyn import sync

#: Seconds between looks at a copy. The pause doubles from the first to the longest.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


def copy_file(files: AbstractFileSystem, source: str, target: str) -> None:
    """Copy a file of any size, with its content type."""
    files.invalidate_cache()  # A listing has no content types.
    # Only s3fs has this key. It copies a large object in parts, into one that starts with no type.
    content_type = files.info(source).get("ContentType")
    files.cp_file(source, target, **({"ContentType": content_type} if content_type else {}))
    if _is_azure(files):
        sync(files.loop, _wait_for_azure, files, target)


async def copy_tile(files: Any, source: str, target: str) -> None:
    """Copy on an asynchronous file system, in as few requests as it allows."""
    await files._cp_file(source, target)
    if _is_azure(files):
        await _wait_for_azure(files, target)


async def find_files(files: Any, prefix: str) -> list[str]:
    return list(await files._find(prefix))


async def remove_file(files: Any, path: str) -> None:
    await files._rm_file(path)


async def remove_files(files: Any, paths: list[str]) -> None:
    """It takes few requests, but takes the paths for patterns."""
    await files._rm(paths)


def _is_azure(files: AbstractFileSystem) -> bool:
    return hasattr(files, "service_client")  # adlfs goes by several protocols, and under caches.


async def _wait_for_azure(files: Any, target: str) -> None:
    """adlfs only starts a copy. The target is empty until that ends, and stays so if it fails."""
    container, name, _ = files.split_path(target)
    blob, pause = files.service_client.get_blob_client(container, name), _FIRST_PAUSE
    while (copy := (await blob.get_blob_properties()).copy).status == "pending":
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    if copy.status in ("failed", "aborted"):
        await files._rm_file(target)
        raise OSError(f"the copy to {target} ended as {copy.status}: {copy.status_description}")
