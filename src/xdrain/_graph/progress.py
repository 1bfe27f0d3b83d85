"""Compute with a progress bar, on whichever scheduler is in force."""

import sys
from typing import Any

import dask
from dask.base import get_scheduler
from dask.diagnostics.progress import ProgressBar


def compute(work: Any, progress: bool) -> Any:
    client = getattr(get_scheduler(), "__self__", None)
    if not progress:
        return dask.compute(work)[0]
    if not hasattr(client, "futures"):
        with ProgressBar(out=sys.stderr, dt=0.25):
            return dask.compute(work)[0]
    from contextlib import redirect_stdout

    from distributed import progress as show

    future = client.compute(work)  # type: ignore[union-attr]
    with redirect_stdout(sys.stderr):
        show(future, interval="250ms")
    return future.result()
