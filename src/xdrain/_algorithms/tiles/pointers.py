"""Paths as pointers: each node has the number of its next, and a path's end has its own."""

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.jit import kernel


@kernel
def shorten_paths(target: Array) -> None:
    """Jump pointers in both directions, without branches, until most point at their end."""
    for i in range(target.size):
        target[i] = target[target[i]]
    for i in range(target.size):
        cell = np.uint64(target.size - 1 - i)
        target[cell] = target[target[target[cell]]]
