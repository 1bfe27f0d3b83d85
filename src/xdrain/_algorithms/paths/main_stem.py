"""Main stems: going upstream, the donor that brings the most."""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import (
    CODES,
    EASTWARD,
    NE,
    NODATA,
    NW,
    SE,
    SINK,
    SOUTHWARD,
    SW,
    E,
    N,
    S,
    W,
)
from xdrain._algorithms.tiles.contract import Input, Local
from xdrain._algorithms.tiles.jit import kernel


@dataclass(frozen=True)
class MainDonors(Local):
    """Make a sink of each cell that does not bring the most to its next cell.

    What a cell ``brings`` is an area, or the length of a path. Of equals, the first in row-major
    order is the main donor. So the paths that are left are the stems, and none joins another.
    """

    inputs = CODES, Input("brings", beyond=np.nan)
    halo = 2
    dtype = np.uint8

    def apply(self, box: Box, codes: Array, brings: Array) -> Array:
        main = np.empty(inner(codes).shape, np.uint8)
        _main_donors(codes, brings, main)
        out = inner(codes, 2).copy()
        _only_main(main, SOUTHWARD, EASTWARD, out)
        return out


@kernel
def _main_donors(codes: Array, brings: Array, out: Array) -> None:
    """Give each cell, but for the outer ring, the code of its main donor, or `SINK`."""
    for row in range(out.shape[0]):
        up, mid, down = codes[row], codes[row + 1], codes[row + 2]
        above, level, below, main = brings[row], brings[row + 1], brings[row + 2], out[row]
        for col in range(main.size):
            best = _greater((-1.0, SINK), up[col], above[col], SE)
            best = _greater(best, up[col + 1], above[col + 1], S)
            best = _greater(best, up[col + 2], above[col + 2], SW)
            best = _greater(best, mid[col], level[col], E)
            best = _greater(best, mid[col + 2], level[col + 2], W)
            best = _greater(best, down[col], below[col], NE)
            best = _greater(best, down[col + 1], below[col + 1], N)
            main[col] = _greater(best, down[col + 2], below[col + 2], NW)[1]


@kernel
def _greater(
    best: tuple[float, np.uint8], code: np.uint8, brings: float, towards: np.uint8
) -> tuple[float, np.uint8]:
    """A neighbour counts only if it flows here. The first of equals wins."""
    wins = (code == towards) & (brings > best[0])
    return (brings if wins else best[0]), (towards if wins else best[1])


@kernel
def _only_main(main: Array, southward: Array, eastward: Array, codes: Array) -> None:
    """Make a sink of each cell whose code is not that of its next cell's main donor."""
    for row in range(codes.shape[0]):
        for col in range(codes.shape[1]):
            code = codes[row, col]
            is_main = main[row + 1 + southward[code], col + 1 + eastward[code]] == code
            codes[row, col] = code if is_main | (code == NODATA) else SINK
