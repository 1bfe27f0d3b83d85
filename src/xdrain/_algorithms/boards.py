"""Sparse sets of cells, one bit each, and breadth-first search through them.

The grid is cut into blocks of 8 x 8 cells, wherever the tiles lie. A block is one uint64, a byte
for each row, so a few shifts advance the search on all of its cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.jit import kernel
from xdrain._algorithms.tiles import Array, Box

# Blocks start one block north-west of the grid, which leaves room for a tile's halo.
_MARGIN = 8
_ROW = 1 << 32
_MAX_BLOCKS = 1 << 29
_FIRST_COLUMN = np.uint64(0x0101010101010101)
_LAST_COLUMN = np.uint64(0x8080808080808080)
_0, _1, _3, _7, _8, _56, _58 = (np.uint64(n) for n in (0, 1, 3, 7, 8, 56, 58))
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_BIT_INDEX = np.argsort((_DE_BRUIJN << np.arange(64, dtype=np.uint64)) >> _58).astype(np.uint8)


class Board(NamedTuple):
    """Blocks that hold a cell. A key is a block's row in its upper half, and its column."""

    keys: Array
    bits: Array

    @classmethod
    def of(cls, mask: Array, top: int, left: int) -> "Board":
        """Pack a mask whose first cell lies at ``top``, ``left`` in the grid."""
        (row, down), (col, across) = divmod(top + _MARGIN, 8), divmod(left + _MARGIN, 8)
        rows, cols = -(-(down + mask.shape[0]) // 8), -(-(across + mask.shape[1]) // 8)
        aligned = np.zeros((rows * 8, cols * 8), bool)
        aligned[down : down + mask.shape[0], across : across + mask.shape[1]] = mask
        return cls(*_pack(aligned.view(np.uint64), row, col))

    @classmethod
    def union(cls, boards: Sequence["Board"]) -> "Board":
        keys = np.concatenate([board.keys for board in boards])
        order = np.argsort(keys, kind="stable")
        keys, bits = keys[order], np.concatenate([board.bits for board in boards])[order]
        del order
        first = np.flatnonzero(np.diff(keys, prepend=-1))
        return cls(keys[first], np.bitwise_or.reduceat(bits, first))

    def only(self, bits: Array) -> "Board":
        """Keep the cells that are also in ``bits``, which has one entry for each block."""
        bits = self.bits & bits
        used = bits != 0
        return Board(self.keys[used], bits[used])

    def unpack(self, canvas: Array, top: int, left: int) -> None:
        """Set the board's cells to 255 on a uint8 canvas of zeros."""
        _paint(*self, np.ones(self.keys.size, np.int64), canvas, top + _MARGIN, left + _MARGIN, 255)

    def within(self, other: "Board") -> "Board":
        return self.only(np.append(other.bits, _0)[_slots(other.keys, self.keys)])

    def on_lines(self, rows: Array, cols: Array) -> Array:
        """Return, for each block, the bits of the cells on any of these rows and columns."""
        bits = np.zeros(self.keys.size, np.uint64)
        for lines, blocks, pattern, stride in (
            (rows, self.keys >> 32, np.uint64(0xFF), 8),
            (cols, self.keys & (_ROW - 1), _FIRST_COLUMN, 1),
        ):
            block, within = np.divmod(np.asarray(lines, np.int64) + _MARGIN, 8)
            table = np.zeros(max(block.max(initial=0), blocks.max(initial=0)) + 1, np.uint64)
            np.bitwise_or.at(table, block, pattern << (within * stride).astype(np.uint64))
            bits |= table[blocks]
        return bits & self.bits


class Wave(NamedTuple):
    """Cells with their distances, as parts of blocks."""

    keys: Array
    bits: Array
    steps: Array

    @classmethod
    def start(cls, board: Board) -> "Wave":
        return cls(*board, np.zeros(board.keys.size, np.int64))

    def plus(self, other: "Wave") -> "Wave":
        return Wave(*map(np.concatenate, zip(self, other, strict=True)))

    def near(self, box: Box) -> "Wave":
        """Keep the blocks that reach the box or the ring of cells around it."""
        rows, cols = self.keys >> 32, self.keys & (_ROW - 1)
        keep = (rows >= (box.top - 1 + _MARGIN) // 8) & (rows <= (box.bottom + _MARGIN) // 8)
        keep &= (cols >= (box.left - 1 + _MARGIN) // 8) & (cols <= (box.right + _MARGIN) // 8)
        return Wave(self.keys[keep], self.bits[keep], self.steps[keep])

    def paint(self, canvas: Array, top: int, left: int, weight: int) -> None:
        """Add ``weight`` times each cell's distance to a uint8 canvas, modulo 256."""
        _paint(*self, canvas, top + _MARGIN, left + _MARGIN, weight)


class Maze:
    """The cells of a board, ready to be searched with 8-connected steps."""

    def __init__(self, board: Board) -> None:
        if board.keys.size >= _MAX_BLOCKS:
            raise ValueError(
                "a flat of over 30 billion cells is too large to drain: make the sea nodata first"
            )
        self.board = board
        self._neighbours = _neighbours(board.keys)

    def restrict(self, bits: Array) -> None:
        """Wall up every cell that is not in ``bits``."""
        self.board = Board(self.board.keys, bits)

    def search(self, sources: Wave, watched: Array | None = None) -> tuple[Wave, Array]:
        """Return the distances of the ``watched`` bits, and the bits that were never reached."""
        keys, bits = self.board
        watched = bits[:0] if watched is None else watched
        order = np.argsort(sources.steps, kind="stable")
        slots = _slots(keys, sources.keys)[order]
        unseen = np.append(bits, _0)
        # Room for one record a cell: pages that stay untouched cost nothing.
        room = int(np.bitwise_count(watched).sum()) + 1
        found = Wave(np.empty(room, np.int64), np.empty(room, np.uint64), np.empty(room, np.int64))
        count = _search(
            keys,
            self._neighbours,
            unseen,
            slots,
            sources.bits[order],
            sources.steps[order],
            watched,
            *found,
        )
        return Wave(*(part[:count] for part in found)), unseen[:-1]


def _slots(keys: Array, wanted: Array) -> Array:
    """Return the index of each wanted block. Absent blocks share the spare slot at the end."""
    at = np.searchsorted(keys, wanted)
    at[np.append(keys, -1)[at] != wanted] = keys.size
    return at


@kernel
def _pack(mask: Array, first_row: int, first_col: int) -> tuple[Array, Array]:
    """Return the blocks of a boolean mask that is viewed as eight cells to a word."""
    rows, cols = mask.shape[0] // 8, mask.shape[1]
    keys, bits = np.empty(rows * cols, np.int64), np.empty(rows * cols, np.uint64)
    count = 0
    for row in range(rows):
        for col in range(cols):
            block = _0
            for line in range(8):
                byte = mask[8 * row + line, col] * np.uint64(0x0102040810204080) >> _56
                block |= byte << np.uint64(8 * line)
            keys[count], bits[count] = (first_row + row) * _ROW + first_col + col, block
            count += block != 0
    return keys[:count].copy(), bits[:count].copy()


@kernel
def _neighbours(keys: Array) -> Array:
    """Index the three rows of blocks around each block.

    An entry is 8 times the slot of the row's first block, plus a bit for each of the western,
    middle and eastern blocks that exists.
    """
    table = np.empty((keys.size, 3), np.uint32)
    for band in range(3):
        first = 0
        for i in range(keys.size):
            west = keys[i] + (band - 1) * _ROW - 1
            while first < keys.size and keys[first] < west:
                first += 1
            entry = first * 8
            for j in range(first, min(first + 3, keys.size)):
                gap = keys[j] - west
                entry |= (1 << (gap & 3)) * (gap < 3)
            table[i, band] = entry
    return table


@kernel
def _search(
    keys: Array,
    neighbours: Array,
    unseen: Array,
    source_slots: Array,
    source_bits: Array,
    source_steps: Array,
    watched: Array,
    found_keys: Array,
    found_bits: Array,
    found_steps: Array,
) -> int:
    spare = np.uint64(keys.size)
    arriving = np.zeros(unseen.size, np.uint64)
    queue = np.empty(unseen.size, np.uint32)
    front, front_bits = np.empty(unseen.size, np.uint32), np.empty(unseen.size, np.uint64)
    queued, found, source, step = _0, 0, 0, 0
    while queued or source < source_slots.size:
        step = step + 1 if queued else source_steps[source]
        while source < source_slots.size and source_steps[source] == step:
            slot = np.uint64(source_slots[source])
            new = source_bits[source] & unseen[slot]
            queue[queued] = slot
            queued += np.uint64((new != 0) & (arriving[slot] == 0))
            unseen[slot] ^= new
            arriving[slot] |= new
            source += 1
        size, queued = queued, _0
        for i in range(size):
            block = queue[i]
            front[i], front_bits[i] = block, arriving[block]
            arriving[block] = 0
            if watched.size:
                seen = front_bits[i] & watched[block]
                found_keys[found], found_bits[found], found_steps[found] = keys[block], seen, step
                found += seen != 0
        for i in range(size):
            bits = front_bits[i]
            for band in range(3):
                if band == 0:
                    rows = bits << _56
                else:
                    rows = bits | bits << _8 | bits >> _8 if band == 1 else bits >> _56
                if rows == 0:
                    continue
                entry = np.uint64(neighbours[front[i], band])
                at = entry >> _3
                for side in range(3):
                    if side == 0:
                        reach = (rows & _FIRST_COLUMN) << _7
                    elif side == 1:
                        reach = rows | (rows & ~_LAST_COLUMN) << _1 | (rows & ~_FIRST_COLUMN) >> _1
                    else:
                        reach = (rows & _LAST_COLUMN) >> _7
                    exists = entry >> np.uint64(side) & _1
                    slot = at if exists else spare
                    at += exists
                    new, before = reach & unseen[slot], arriving[slot]
                    queue[queued] = slot
                    queued += np.uint64((new != 0) & (before == 0))
                    unseen[slot] ^= new
                    arriving[slot] = before | new
    return found


@kernel
def _paint(
    keys: Array, bits: Array, steps: Array, canvas: Array, top: int, left: int, weight: int
) -> None:
    flat, width = canvas.reshape(-1), canvas.shape[1]
    for i in range(keys.size):
        corner = ((keys[i] >> 32) * 8 - top) * width + (keys[i] & (_ROW - 1)) * 8 - left
        rest, amount = bits[i], np.uint8(steps[i] * weight)
        while rest:
            lowest = rest & (~rest + _1)
            bit = _BIT_INDEX[lowest * _DE_BRUIJN >> _58]
            flat[np.uint64(corner + np.int64(bit >> 3) * width + np.int64(bit & 7))] += amount
            rest ^= lowest
