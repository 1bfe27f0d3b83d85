"""Accumulate along divergent directions.

What crosses a seam here does not reduce to a rim's worth, so the raster is one tile.
"""

from typing import Any

import numpy as np

from xdrain._algorithms.directions.divergent import EAST, NO_ANGLE, SOUTH, bearings
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.jit import kernel

#: An angle this near to a neighbour's points at it alone. float32 is good to 3e-7 of a radian.
_NEAR = 1e-6
_BAND = 1 << 15


def read_angles(storage: Storage, box: Box, tile: Array) -> Array:
    angles = storage.values(box, tile).astype(np.float32)
    if (illegal := (angles > 2 * np.pi + _NEAR) | ((angles < 0) & (angles != NO_ANGLE))).any():
        at = int(illegal.argmax())
        raise ValueError(
            f"{tile.flat[at]} at {box.place(at)} is not an angle from 0 to 2 pi radians"
        )
    return angles


def spread(storage: Storage, sizes: Any, weights: Any, skipna: bool, *planes: Array) -> Array:
    """Return the sums of ``weights``.

    ``planes`` are one stored array of angles or eight of shares and then, for None, the weights.
    """
    if weights is None:
        weights, planes = planes[-1], planes[:-1]
    shape, box = planes[0].shape, Box.whole(*planes[0].shape)
    first = (
        read_angles(storage, box, planes[0]) if len(planes) == 1 else storage.values(box, planes[0])
    )
    missing = np.isnan(first)
    ways = np.empty(shape, np.uint8)
    if len(planes) == 1:
        shares = np.empty((missing.size, 2), np.float32)
        _split_angles(first, bearings(sizes.dx, sizes.dy), ways, shares)
    else:
        shares, flat = np.empty((missing.size, 8), np.float32), ways.reshape(-1)
        band = max(_BAND // shape[1], 1)
        for top in range(0, shape[0], band):  # In bands, since the planes may be strided.
            cells = slice(top * shape[1], (top + band) * shape[1])
            rows = [storage.values(box, plane[top : top + band]) for plane in planes]
            _pack_shares(np.array(rows, np.float32).reshape(8, -1), shares[cells], flat[cells])
    sums = np.empty(shape)
    sums[...] = np.nan_to_num(weights) if skipna else weights
    stuck = _spread(ways, shares, SOUTH, EAST, sums.reshape(-1))
    if stuck >= 0:
        raise ValueError(f"the directions run in a loop at or above {box.place(stuck)}")
    sums[missing] = np.nan
    return sums


@kernel
def _split_angles(angles: Array, towards: Array, ways: Array, shares: Array) -> None:
    """Give each cell a bit for each neighbour that it flows to, and their shares in that order."""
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
                shares[cell, int(way == 7)], shares[cell, int(way != 7)] = 1 - second, second


@kernel
def _pack_shares(planes: Array, shares: Array, ways: Array) -> None:
    for cell in range(ways.size):
        bits = count = 0
        for way in range(8):
            share = planes[way, cell]
            shares[cell, count] = share
            bits |= (share > 0) << way
            count += share > 0
        ways[cell] = bits


@kernel
def _spread(ways: Array, shares: Array, south: Array, east: Array, sums: Array) -> int:
    """Pass on each cell's sum once all its donors have. Return a cell that never can, or -1."""
    height, width = ways.shape
    counts, offsets = np.zeros(256, np.int64), np.zeros((256, 8), np.int64)
    for bits in range(256):
        for way in range(8):
            offsets[bits, counts[bits]] = south[way] * width + east[way]
            counts[bits] += bits >> way & 1
    # ``stays`` has a bit for each of a cell's shares that stays on the grid.
    stays, waiting = np.empty(sums.size, np.uint8), np.zeros(sums.size, np.uint8)
    for row in range(height):
        for col in range(width):
            bits, cell, kept = ways[row, col], row * width + col, 255
            if row == 0 or col == 0 or row == height - 1 or col == width - 1:
                kept = rank = 0
                for way in range(8):
                    if bits >> way & 1:
                        kept |= (
                            0 <= row + south[way] < height and 0 <= col + east[way] < width
                        ) << rank
                        rank += 1
            stays[cell] = kept
            for i in range(counts[bits]):
                if kept >> i & 1:
                    below = np.uint64(cell + offsets[bits, i])
                    waiting[below] = (waiting[below] | 1) + 2
    queue, flat = np.empty(sums.size + 1, np.uint32), ways.reshape(-1)
    head = tail = 0
    for start in range(0, sums.size, _BAND):
        for cell in range(start, min(start + _BAND, sums.size)):
            queue[tail] = cell
            tail += waiting[cell] == 0
        while head < tail:
            donor = queue[head]
            head += 1
            bits, total = flat[donor], 0.0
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
    for cell in range(sums.size if tail < sums.size else 0):
        if waiting[cell] > 1:
            return cell
    return -1
