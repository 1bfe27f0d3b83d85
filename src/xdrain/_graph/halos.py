"""Surround a tile with cells of its neighbours, who send only strips along their sides."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box

#: What lies beyond the grid's edge, for each kind of dtype: heights, directions and masks.
_BEYOND: dict[str, Any] = {"f": np.nan, "u": 255, "b": False}

Strips = tuple[Box, Array, Array, Array, Array]


def strips(box: Box, depth: int, tile: Array) -> Strips:
    sides = tile[:depth], tile[-depth:], tile[:, :depth], tile[:, -depth:]
    north, south, west, east = (side.copy() for side in sides)
    return box, north, south, west, east


def surround(box: Box, depth: int, tile: Array, *neighbours: Strips) -> Array:
    """Return the tile with a halo. ``neighbours`` are all the tiles within ``depth`` of it."""
    out = np.pad(tile, depth, constant_values=_BEYOND[tile.dtype.kind])
    for other, north, south, west, east in neighbours:
        top, left = other.top, other.left
        if other.top != box.top:
            strip = north if other.top > box.top else south
            top = top if strip is north else other.bottom - strip.shape[0]
        else:
            strip = west if other.left > box.left else east
            left = left if strip is west else other.right - strip.shape[1]
        offsets = top - box.top + depth, left - box.left + depth
        target, source = zip(*map(_overlap, offsets, strip.shape, out.shape), strict=True)
        out[target] = strip[source]
    return out


def _overlap(offset: int, length: int, room: int) -> Sequence[slice]:
    start, stop = max(offset, 0), min(offset + length, room)
    return slice(start, stop), slice(start - offset, stop - offset)
