"""Accumulate along divergent directions.

What crosses a seam here does not reduce to a rim's worth, so the raster is one tile.
"""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.directions.divergent import EAST, NO_ANGLE, SOUTH, bearings
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.contract import SIZES, Input, Local
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.jit import kernel

#: An angle this near to a neighbour's points at it alone. float32 is good to 3e-7 of a radian.
_NEAR = 1e-6
#: Cells are worked on in bands of this many, which keeps them in the CPU's cache.
_BAND = 1 << 15


def read_angles(storage: Storage, box: Box, tile: Array) -> Array:
    angles = storage.values(box, tile).astype(np.float32)
    if (illegal := (angles > 2 * np.pi + _NEAR) | ((angles < 0) & (angles != NO_ANGLE))).any():
        at = int(illegal.argmax())
        raise ValueError(
            f"{tile.flat[at]} at {box.place(at)} is not an angle from 0 to 2 pi radians"
        )
    return angles


@dataclass(frozen=True)
class Spread(Local):
    """Sum ``weights``, or else the cells' areas or their number. The box must be the whole grid.

    Each cell has its *ways*, a bit for each neighbour that it flows to, and then only the shares
    of those neighbours, packed in the order of the bits.
    """

    dtype = np.float64
    working_bytes = 96
    storage: Storage
    #: Whether the stored directions are eight shares, and not an angle.
    multiple: bool
    by_area: bool = False
    skipna: bool = False

    @property
    def inputs(self) -> tuple[Input, ...]:
        stored = Input("stored", channels=8 if self.multiple else 0)
        return stored, Input("weights", optional=True), SIZES

    def apply(self, box: Box, stored: Array, weights: Array | None, sizes: CellSizes) -> Array:
        split = self._of_shares if self.multiple else self._of_angles
        ways, shares, missing = split(box, stored, sizes)
        sums = np.empty(box.shape)
        if weights is None:
            sums[...] = sizes.area[:, None] if self.by_area else 1
        else:
            sums[...] = np.nan_to_num(weights) if self.skipna else weights
        offsets = SOUTH * box.width + EAST
        stuck = _spread(ways.reshape(-1), shares, _staying(box, ways), offsets, sums.reshape(-1))
        if stuck >= 0:
            raise ValueError(f"the directions run in a loop at or above {box.place(stuck)}")
        sums[missing] = np.nan
        return sums

    def _of_angles(self, box: Box, stored: Array, sizes: CellSizes) -> tuple[Array, Array, Array]:
        angles = read_angles(self.storage, box, stored)
        ways, shares = np.empty(box.shape, np.uint8), np.empty((angles.size, 2), np.float32)
        _split_angles(angles, bearings(sizes.dx, sizes.dy), ways, shares)
        return ways, shares, np.isnan(angles)

    def _of_shares(self, box: Box, stored: Array, sizes: CellSizes) -> tuple[Array, Array, Array]:
        ways, missing = np.empty(box.shape, np.uint8), np.empty(box.shape, bool)
        shares = np.empty(stored.shape, np.float32)
        height = max(_BAND // box.width, 1)
        for top in range(0, box.height, height):  # In bands, since the channels may lie far apart.
            rows = slice(top, top + height)
            shares[rows] = self.storage.values(box, stored[rows])
            missing[rows] = np.isnan(shares[rows, :, 0])
            _pack_shares(shares[rows].reshape(-1, 8), ways[rows].reshape(-1))
        return ways, shares.reshape(-1, 8), missing


def _staying(box: Box, ways: Array) -> Array:
    """Return, for each cell, a bit for each of its packed shares that stays on the grid."""
    edge = adjacency.edge(box)
    flows = np.unpackbits(ways.flat[edge][:, None], axis=1, bitorder="little").astype(np.int64)
    on_grid = adjacency.step(box, edge[:, None], SOUTH, EAST) >= 0
    rank = flows.cumsum(axis=1) - flows
    stays = np.full(ways.size, 255, np.uint8)
    stays[edge] = ((flows * on_grid) << rank).sum(axis=1)
    return stays


@kernel
def _split_angles(angles: Array, towards: Array, ways: Array, shares: Array) -> None:
    """Share each cell between the two neighbours on either side of its angle, by their nearness."""
    for row in range(angles.shape[0]):
        edges = towards[row]
        for col in range(angles.shape[1]):
            angle, cell, way = np.float64(angles[row, col]), row * angles.shape[1] + col, 0
            for i in range(1, 9):
                way += angle >= edges[i] - _NEAR
            if not angle >= 0:
                ways[row, col] = 0
            elif way == 8 or angle <= edges[way] + _NEAR:
                ways[row, col], shares[cell, 0] = 1 << (way & 7), 1
            else:
                second = (angle - edges[way]) / (edges[way + 1] - edges[way])
                ways[row, col] = 1 << way | 1 << ((way + 1) & 7)
                # From south-east the next is east, whose bit comes first.
                shares[cell, int(way == 7)], shares[cell, int(way != 7)] = 1 - second, second


@kernel
def _pack_shares(shares: Array, ways: Array) -> None:
    """Move each cell's shares above 0 to its front, in place. NaN is not above 0."""
    for cell in range(ways.size):
        bits = count = 0
        for way in range(8):
            share = shares[cell, way]
            shares[cell, count] = share
            bits |= (share > 0) << way
            count += share > 0
        ways[cell] = bits


@kernel
def _spread(ways: Array, shares: Array, stays: Array, steps: Array, sums: Array) -> int:
    """Pass on each cell's sum once all its donors have. Return a cell that never can, or -1.

    ``waiting`` is twice the donors still to come, plus 1 if there ever were any: so 0 marks a
    source, and 1 a cell that has just become ready.
    """
    # For each set of ways: how many there are, and their steps by flat index, packed.
    counts, offsets = np.zeros(256, np.int64), np.zeros((256, 8), np.int64)
    for bits in range(256):
        for way in range(8):
            offsets[bits, counts[bits]] = steps[way]
            counts[bits] += bits >> way & 1
    waiting = np.zeros(sums.size, np.uint8)
    for cell in range(sums.size):
        bits = ways[cell]
        for i in range(counts[bits]):
            if stays[cell] >> i & 1:
                below = np.uint64(cell + offsets[bits, i])
                waiting[below] = (waiting[below] | 1) + 2
    queue = np.empty(sums.size + 1, np.uint32)
    head = tail = 0
    for start in range(0, sums.size, _BAND):
        for cell in range(start, min(start + _BAND, sums.size)):
            queue[tail] = cell
            tail += waiting[cell] == 0
        while head < tail:
            donor = queue[head]
            head += 1
            bits, total = ways[donor], 0.0
            for i in range(counts[bits]):
                total += shares[donor, i]
            each = sums[donor] / total  # Stored shares add up to 1 only as nearly as float32 can.
            for i in range(counts[bits]):
                if stays[donor] >> i & 1:
                    below = np.uint64(np.int64(donor) + offsets[bits, i])
                    sums[below] += each * shares[donor, i]
                    waiting[below] -= 2
                    queue[tail] = below
                    tail += waiting[below] == 1
    if tail < sums.size:
        for cell in range(sums.size):
            if waiting[cell] > 1:
                return cell
    return -1
