"""Compilation that waits for the first call, so that importing xdrain does not import numba."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np


class kernel:
    """Decorate a function as a serial numba kernel that releases the GIL.

    dask supplies the threads. There is no ``fastmath``: it would let the vector body and the
    scalar tail of a loop round differently, and so make results depend on the tiling. numba's disk
    cache watches only a kernel's own file, so a kernel calls no kernel of another module.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @cached_property
    def compiled(self) -> Any:
        import numba

        dispatcher = numba.njit(nogil=True, error_model="numpy")(self.function)
        try:
            dispatcher.enable_caching()
        except RuntimeError:  # No directory is writable: each process compiles for itself.
            return dispatcher
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Let one kernel call another."""
        return self.compiled._numba_type_

    def __call__(self, *args: Any) -> Any:
        # Read-only and strided inputs would each compile a slower variant.
        return self.compiled(
            *(
                np.require(a, None, ["C", "A", "W"]) if isinstance(a, np.ndarray) else a
                for a in args
            )
        )
