"""Sparse sets of cells, one bit each, and breadth-first search through them.

The grid is cut into blocks of 8 x 8 cells, wherever the tiles lie. A block is one uint64, a byte
for each row, so a few shifts advance the search on all of its cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xdrain._algorithms.tiles.adjacency import ring_lines
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel

# Blocks start one block north-west of the grid, which leaves room for a tile's halo.
_MARGIN = 8
#: What one row of blocks adds to a key.
_ROW = 1 << 32
#: An entry of the table of neighbours has 29 bits for a slot.
_MAX_BLOCKS = 1 << 29
#: So many blocks are tried one by one, before a binary search.
_NEAR = 16
_FIRST_COLUMN = np.uint64(0x0101010101010101)
_LAST_COLUMN = np.uint64(0x8080808080808080)
_0, _1, _2, _3, _7, _8, _56 = (np.uint64(n) for n in (0, 1, 2, 3, 7, 8, 56))
#: For each row of a block, its eight cells as bytes of 0 or 1.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)
#: A block's two marks lie side by side, since a large search waits on memory.
_UNSEEN, _ARRIVING = 0, 1
_NO_BITS, _NO_PLANES = np.empty(0, np.uint64), np.empty((0, 4), np.uint64)


class Bitset(NamedTuple):
    """Blocks that hold a cell. A key is a block's row in its upper half, and its column."""

    keys: Array
    bits: Array

    @classmethod
    def of(cls, marks: Array, count: int, top: int, left: int) -> list["Bitset"]:
        """Return the cells that each of the ``count`` lowest bits marks, of an array of bytes.

        The array's first cell lies at ``top``, ``left`` in the grid.
        """
        words, row, col, window = _canvas(top, left, marks.shape)
        window[...] = marks.view(np.uint8)
        return [cls(*_pack(words, np.uint64(bit), row, col)) for bit in range(count)]

    @classmethod
    def union(cls, parts: Sequence["Bitset"]) -> "Bitset":
        keys = np.concatenate([part.keys for part in parts])
        order = np.argsort(keys, kind="stable")
        keys, bits = keys[order], np.concatenate([part.bits for part in parts])[order]
        del order
        first = np.flatnonzero(np.diff(keys, prepend=-1))
        return cls(keys[first], np.bitwise_or.reduceat(bits, first))

    def only(self, bits: Array) -> "Bitset":
        """Keep the cells that are also in ``bits``, which has one entry for each block."""
        bits = self.bits & bits
        used = bits != 0
        return Bitset(self.keys[used], bits[used])

    def unpack(self, planes: Array, top: int, left: int, shape: tuple[int, ...]) -> Array:
        """Return uint8 cells whose i-th bit comes from each block's i-th plane."""
        words, row, col, window = _canvas(top, left, shape)
        _unpack(self.keys, planes, row, col, words)
        return window

    def within(self, other: "Bitset") -> "Bitset":
        return self.only(np.append(other.bits, _0)[_slots(other.keys, self.keys)])

    def on_lines(self, rows: ArrayLike, cols: ArrayLike) -> Array:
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


class Distances(NamedTuple):
    """Cells with their distances, as parts of blocks."""

    keys: Array
    bits: Array
    steps: Array

    @classmethod
    def start(cls, cells: Bitset) -> "Distances":
        return cls(*cells, np.zeros(cells.keys.size, np.int64))

    def plus(self, other: "Distances") -> "Distances":
        return Distances(*map(np.concatenate, zip(self, other, strict=True)))

    def with_copies_beyond(self, width: int) -> "Distances":
        """Repeat the first and last columns across the date line, for the tiles' rings."""
        result = self
        for col, copy in ((0, width), (width - 1, -1)):
            (block, bit), (to_block, to_bit) = divmod(col + _MARGIN, 8), divmod(copy + _MARGIN, 8)
            bits = (self.bits >> np.uint64(bit) & _FIRST_COLUMN) << np.uint64(to_bit)
            own = (self.keys & (_ROW - 1) == block) & (bits != 0)
            copies = Distances(self.keys[own] + to_block - block, bits[own], self.steps[own])
            result = result.plus(copies)
        return result

    def near(self, box: Box) -> "Distances":
        """Keep the blocks that reach the box or the ring of cells around it."""
        rows, cols = self.keys >> 32, self.keys & (_ROW - 1)
        (north, south), (west, east) = (np.array(ring_lines(box)) + _MARGIN) // 8
        keep = (rows >= north) & (rows <= south) & (cols >= west) & (cols <= east)
        return Distances(self.keys[keep], self.bits[keep], self.steps[keep])


class Search:
    """A set of cells, ready to be searched with 8-connected steps.

    If ``around`` is not 0, it is the width of a grid whose first and last columns touch.
    """

    def __init__(self, cells: Bitset, around: int = 0) -> None:
        if cells.keys.size >= _MAX_BLOCKS:
            raise ValueError(
                "a flat of over 30 billion cells is too large to drain. If it is sea, use mask_sea"
            )
        self.cells, self._around = cells, around
        self._neighbours = np.empty((cells.keys.size, 3), np.uint32)
        _neighbours(cells.keys, self._neighbours)

    def unreached(self, sources: Distances) -> Array:
        """Return the bits of the cells that no source leads to."""
        return self._search(sources, _NO_BITS, _NO_PLANES)[1]

    def distances(self, sources: Distances, watched: Array) -> Distances:
        """Return the distances of the cells in ``watched``, which has bits for each block."""
        return self._search(sources, watched, _NO_PLANES)[0]

    def planes(self, sources: Distances) -> Array:
        """Return, for each block, the three lowest bits of its distances, and where it has any."""
        planes = np.zeros((self.cells.keys.size, 4), np.uint64)
        planes[:, 3] = self.cells.bits & ~self._search(sources, _NO_BITS, planes)[1]
        return planes

    def _search(self, sources: Distances, watched: Array, planes: Array) -> tuple[Distances, Array]:
        keys, bits = self.cells
        order = np.argsort(sources.steps, kind="stable")
        starts = _slots(keys, sources.keys)[order], sources.bits[order], sources.steps[order]
        marks = np.zeros((keys.size + 1, 2), np.uint64)
        marks[:-1, _UNSEEN] = bits
        room = int(np.bitwise_count(watched).sum()) + 1
        found = Distances(
            np.empty(room, np.int64), np.empty(room, np.uint64), np.empty(room, np.int64)
        )
        count = _search(
            keys, self._neighbours, self._around, marks, *starts, planes, watched, *found
        )
        return Distances(*(part[:count].copy() for part in found)), marks[:-1, _UNSEEN]


def _canvas(top: int, left: int, shape: tuple[int, ...]) -> tuple[Array, int, int, Array]:
    """Return zeros in whole blocks, eight cells to a word, the first block, and the cells meant."""
    (row, down), (col, across) = divmod(top + _MARGIN, 8), divmod(left + _MARGIN, 8)
    words = np.zeros((-(-(down + shape[0]) // 8) * 8, -(-(across + shape[1]) // 8)), np.uint64)
    return words, row, col, words.view(np.uint8)[down:, across:][: shape[0], : shape[1]]


@kernel
def _slots(keys: Array, wanted: Array) -> Array:
    """Return the index of each wanted block. Absent blocks share the spare slot at the end."""
    slots = np.empty(wanted.size, np.int64)
    at = 0
    for i in range(wanted.size):
        # Most come in order, close behind the one before.
        stop = min(at + _NEAR, keys.size)
        while at < stop and keys[at] < wanted[i]:
            at += 1
        if at == keys.size or keys[at] != wanted[i]:
            at = np.searchsorted(keys, wanted[i])
        slots[i] = at if at < keys.size and keys[at] == wanted[i] else keys.size
    return slots


@kernel
def _pack(marks: Array, bit: np.uint64, first_row: int, first_col: int) -> tuple[Array, Array]:
    """Return the blocks of the cells that have this bit, in bytes that lie eight to a word."""
    rows, cols = marks.shape[0] // 8, marks.shape[1]
    keys, bits = np.empty(rows * cols, np.int64), np.empty(rows * cols, np.uint64)
    count = 0
    for row in range(rows):
        for col in range(cols):
            block = _0
            for line in range(8):
                lowest = marks[8 * row + line, col] >> bit & np.uint64(0x0101010101010101)
                # The product gathers the lowest bit of each of eight bytes in its top byte.
                byte = lowest * np.uint64(0x0102040810204080) >> _56
                block |= byte << np.uint64(8 * line)
            keys[count], bits[count] = (first_row + row) * _ROW + first_col + col, block
            count += block != 0
    return keys[:count].copy(), bits[:count].copy()


@kernel
def _neighbours(keys: Array, table: Array) -> None:
    """Index the three rows of blocks around each block.

    An entry is 8 times the slot of the row's first block, plus a bit for each of the western,
    middle and eastern blocks that exists.
    """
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


@kernel
def _over_and_under(bits: np.uint64) -> np.uint64:
    """Add the cells to the north and south, within the block."""
    return bits | bits << _8 | bits >> _8


@kernel
def _beside(bits: np.uint64) -> np.uint64:
    """Add the cells to the east and west. The masks keep a row from spilling into the next."""
    return bits | (bits & ~_LAST_COLUMN) << _1 | (bits & ~_FIRST_COLUMN) >> _1


@kernel
def _search(
    keys: Array,
    neighbours: Array,
    around: int,
    marks: Array,
    source_slots: Array,
    source_bits: Array,
    source_steps: Array,
    planes: Array,
    watched: Array,
    found_keys: Array,
    found_bits: Array,
    found_steps: Array,
) -> int:
    """Advance a front of cells one step at a time, and return how many entries were found.

    Sources, which are sorted by their steps, join when the front has come as far. A cell leaves
    ``unseen`` as it enters ``arriving``, so it is reached once, at its least distance. A block is
    in the queue exactly while it has arriving cells. The last slot stands for absent blocks: it has
    no unseen cell, so nothing arrives there.

    What is recorded depends on which array is not empty:

    - ``planes``: each cell's distance modulo 8, one bit in each of three planes.
    - ``watched``: the whole distances of these cells, in the three ``found`` arrays.
    - Neither: only what stays ``unseen``.
    """
    unseen, arriving, pairs = marks[:, _UNSEEN], marks[:, _ARRIVING], marks.reshape(-1)
    queue = np.empty(unseen.size, np.uint32)
    front, front_bits = np.empty(unseen.size, np.uint32), np.empty(unseen.size, np.uint64)
    queued, found, source, step = _0, 0, 0, 0
    while queued or source < source_slots.size:
        # With no front left, skip to the next source.
        step = step + 1 if queued else source_steps[source]
        while source < source_slots.size and source_steps[source] == step:
            slot = np.uint64(source_slots[source])
            queued = _arrive(slot, source_bits[source], pairs, queue, queued)
            source += 1
        # What arrived becomes the front, and is recorded.
        size, queued = queued, _0
        for i in range(size):
            block = queue[i]
            front[i], front_bits[i] = block, arriving[block]
            arriving[block] = 0
            if planes.size:
                for plane in range(3):
                    if step >> plane & 1:
                        planes[block, plane] |= front_bits[i]
            elif not watched.size:  # No distance is wanted, so cross the whole block at once.
                more = front_bits[i]
                while more:
                    more = _beside(_over_and_under(more)) & unseen[block]
                    front_bits[i] |= more
                    unseen[block] ^= more
            elif front_bits[i] & watched[block]:
                seen = front_bits[i] & watched[block]
                found_keys[found], found_bits[found], found_steps[found] = keys[block], seen, step
                found += 1
        # Grow the front into the three rows of blocks around each of its own.
        for i in range(size):
            block, bits = front[i], front_bits[i]
            queued = _grow(neighbours[block, 1], _over_and_under(bits), pairs, queue, queued)
            if bits << _56:
                queued = _grow(neighbours[block, 0], bits << _56, pairs, queue, queued)
            if bits >> _56:
                queued = _grow(neighbours[block, 2], bits >> _56, pairs, queue, queued)
        if around:
            queued = _across_date_line(keys, around, front[:size], front_bits, pairs, queue, queued)
    return found


@kernel
def _grow(
    entry: np.uint32, bits: np.uint64, pairs: Array, queue: Array, queued: np.uint64
) -> np.uint64:
    """Spread cells sideways in the row of three blocks that an entry of `_neighbours` names.

    No branch avoids an absent block: no cells arrive in the one that has the next slot.
    """
    slots = np.uint64(entry)
    first, west, middle, east = slots >> _3, slots & _1, slots >> _1 & _1, slots >> _2 & _1
    queued = _arrive(first, ((bits & _FIRST_COLUMN) << _7) * west, pairs, queue, queued)
    queued = _arrive(first + west, _beside(bits) * middle, pairs, queue, queued)
    return _arrive(
        first + west + middle, ((bits & _LAST_COLUMN) >> _7) * east, pairs, queue, queued
    )


@kernel
def _arrive(
    slot: np.uint64, bits: np.uint64, pairs: Array, queue: Array, queued: np.uint64
) -> np.uint64:
    """Let the unseen of these cells arrive, and return ``queued``. ``pairs`` is the marks, flat."""
    unseen, arriving = _2 * slot + np.uint64(_UNSEEN), _2 * slot + np.uint64(_ARRIVING)
    new, before = bits & pairs[unseen], pairs[arriving]
    pairs[unseen] ^= new
    pairs[arriving] = before | new
    queue[queued] = slot
    return queued + np.uint64((new != 0) & (before == 0))


@kernel
def _across_date_line(
    keys: Array,
    width: int,
    front: Array,
    front_bits: Array,
    pairs: Array,
    queue: Array,
    queued: np.uint64,
) -> np.uint64:
    """Grow `_search`'s front from the first column into the last, and back. Return ``queued``."""
    for here, there in ((_MARGIN, _MARGIN + width - 1), (_MARGIN + width - 1, _MARGIN)):
        for i in range(front.size):
            key = keys[front[i]]
            if key & (_ROW - 1) != here // 8:
                continue
            bits = (front_bits[i] >> np.uint64(here % 8) & _FIRST_COLUMN) << np.uint64(there % 8)
            for band, reach in enumerate((bits << _56, _over_and_under(bits), bits >> _56)):
                wanted = key + (band - 1) * _ROW + there // 8 - here // 8
                slot = np.searchsorted(keys, wanted)
                if slot < keys.size and keys[slot] == wanted:
                    queued = _arrive(np.uint64(slot), reach, pairs, queue, queued)
    return queued


@kernel
def _unpack(keys: Array, planes: Array, first_row: int, first_col: int, words: Array) -> None:
    """Write each block's cells as bytes, eight to a word, with one bit from each plane."""
    for i in range(keys.size):
        row, col = 8 * ((keys[i] >> 32) - first_row), (keys[i] & (_ROW - 1)) - first_col
        for line in range(8):
            word = _0
            for plane in range(4):
                byte = np.uint8(planes[i, plane] >> np.uint64(8 * line))
                word |= _SPREAD[byte] << np.uint64(plane)
            words[row + line, col] = word
