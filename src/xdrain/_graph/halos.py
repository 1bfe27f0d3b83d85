"""Surround a tile with cells of its neighbours, who send only strips along their sides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.adjacency import offset
from xdrain._algorithms.tiles.box import Array, Box


class Strips(NamedTuple):
    """The cells along a tile's four sides, as deep as its neighbours' halos."""

    box: Box
    north: Array
    south: Array
    west: Array
    east: Array

    @classmethod
    def of(cls, box: Box, depth: int, tile: Array) -> "Strips":
        sides = tile[:depth], tile[-depth:], tile[:, :depth], tile[:, -depth:]
        return cls(box, *(side.copy() for side in sides))  # A view would keep the tile alive.

    def facing(self, box: Box, turns: int) -> tuple[Array, int, int]:
        """Return the strip that is nearest to a box, and how far south and east of it it starts."""
        south, east = offset(box, self.box, turns)
        height, width = self.box.shape
        if south > 0:
            return self.north, south, east
        if south < 0:
            return self.south, south + height - self.south.shape[0], east
        if east > 0:
            return self.west, south, east
        return self.east, south, east + width - self.east.shape[1]


def surround(
    box: Box, depth: int, beyond: float, tile: Array, turns: Sequence[int] = (), *neighbours: Strips
) -> Array:
    """Return the tile with a halo, from all the tiles within ``depth`` of it, and their turns."""
    widths = [(depth, depth)] * 2 + [(0, 0)] * (tile.ndim - 2)
    out = np.pad(tile, widths, constant_values=beyond)
    for neighbour, own_turns in zip(neighbours, turns, strict=True):
        strip, south, east = neighbour.facing(box, own_turns)
        rows, own_rows = _overlap(south + depth, strip.shape[0], out.shape[0])
        cols, own_cols = _overlap(east + depth, strip.shape[1], out.shape[1])
        out[rows, cols] = strip[own_rows, own_cols]
    return out


def _overlap(start: int, length: int, room: int) -> tuple[slice, slice]:
    """Return where a run that begins at ``start`` meets the room: in the room, and in the run."""
    first, stop = max(start, 0), min(start + length, room)
    return slice(first, stop), slice(first - start, stop - start)
