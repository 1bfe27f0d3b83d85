"""Paths as pointers: each node has the number of its next, and a path's end has its own.

Jumping a pointer replaces it by its target's, which halves the path that is left.
"""

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.jit import kernel

#: Each at least quadruples the length of path that has been followed.
_MOST_ROUNDS = 20


@kernel
def shorten_paths(target: Array) -> None:
    """Jump pointers in both directions, without branches, until most point at their end."""
    for i in range(target.size):
        target[i] = target[target[i]]
    for i in range(target.size):
        cell = np.uint64(target.size - 1 - i)
        target[cell] = target[target[target[cell]]]


def jump_to_ends(target: Array) -> None:
    """Point every node at the end of its path. One that leads into a loop stays within that."""
    for _ in range(_MOST_ROUNDS):
        shorten_paths(target)
        if _are_at_ends(target):
            return


@kernel
def _are_at_ends(target: Array) -> bool:
    """An end points at itself, so a node is at one if another jump would not move it."""
    for node in target:  # noqa: SIM110
        if target[node] != node:
            return False
    return True
