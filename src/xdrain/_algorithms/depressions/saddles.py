"""Graphs of basins and the saddles between them, shrunk to the few nodes that matter.

A node's *level* is the height of the highest saddle on its lowest route to node 0, the outside.
An edge is one uint64, which holds the numbers of its two nodes, and one height.
"""

from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.jit import kernel

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
#: Fibonacci hashing: the top bits of an edge times this are its slot in a table of recent ones.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: The most slots for edges in no known order. More would not fit the CPU's cache.
_SLOTS = 1 << 14
_BATCH = 1024


class Saddles(NamedTuple):
    """Edges between basins, each with the height at which water crosses it. Some may repeat."""

    ends: Array
    heights: Array

    @classmethod
    def between(cls, a: Array, b: Array, heights: Array) -> "Saddles":
        return cls(a.astype(np.uint64) << _HALF | b.astype(np.uint64), heights)

    @classmethod
    def joined(cls, *graphs: "Saddles") -> "Saddles":
        return cls(*map(np.concatenate, zip(*graphs, strict=True)))

    def renumbered(self, number: Array) -> "Saddles":
        return Saddles.between(number[self.ends >> _HALF], number[self.ends & _LOW], self.heights)


class Spills(NamedTuple):
    """Each node's level is that of its ``terminal``, but no lower than its ``floor``."""

    terminal: Array
    floor: Array

    def levels(self, known: Array | None) -> Array:
        """Return every node's level, given those of terminals 1, 2, ..."""
        if known is None:
            return self.floor
        return np.maximum(self.floor, np.insert(known, 0, -np.inf)[self.terminal])


def shrink(saddles: Saddles, nodes: int, terminals: int) -> tuple[Saddles, Spills]:
    """Reduce a graph to a spanning tree of its first ``terminals`` nodes, with the same levels.

    Every route from a node crosses a saddle at least as high as its lowest one, so it can merge
    with the node behind that saddle (Boruvka's step), which at least halves the graph. ``saddles``
    is used up.
    """
    ends, heights = saddles
    rounds = []
    while nodes > terminals:
        merged, floor, nodes = _merge_over_lowest(ends, heights, nodes, terminals)
        count = _renumber(ends, heights, merged)
        ends, heights = ends[:count], heights[:count]
        rounds.append((merged, floor))
    spills = Spills(np.arange(nodes, dtype=np.uint32), np.full(nodes, -np.inf, heights.dtype))
    for merged, floor in reversed(rounds):  # Undo the rounds, to reach the original nodes.
        spills = Spills(spills.terminal.take(merged), np.maximum(floor, spills.floor.take(merged)))
    rising = np.argsort(heights)
    tree = rising[_spanning(ends[rising], nodes)]
    return Saddles(ends[tree], heights[tree]), spills


@kernel
def saddles_between(z: Array, labels: Array) -> tuple[Array, Array]:
    """Return the edges between labelled basins, with few duplicates.

    The four cells of a 2 x 2 block all touch, so only the saddles from its lowest cell matter.
    Such a saddle is as high as the other cell. ``above`` and ``below`` hold the lowest cell's label
    for the four blocks around each cell of a row.
    """
    height, width = z.shape
    above, below = np.empty(width + 1, np.uint32), np.empty(width + 1, np.uint32)
    other = np.empty(width, np.uint32)
    facing, several = np.empty(width, np.uint32), np.empty(width, np.uint32)
    columns = np.empty(width + 1, np.uint32)
    new_ends, new_heights = np.empty(5 * width, np.uint64), np.empty(5 * width, z.dtype)
    recent = _table(4 * width, new_heights)
    # After each row, there must be room for the next row and for the table.
    spare = new_ends.size + recent[0].size
    ends, heights = np.empty(z.size // 4 + spare, np.uint64), np.empty(z.size // 4 + spare, z.dtype)
    count = 0
    _lowest_labels(z[0], z[0], labels[0], labels[0], below)
    for row in range(height):
        above, below = below, above
        under = min(row + 1, height - 1)
        own, level = labels[row], z[row]
        _lowest_labels(level, z[under], own, labels[under], below)
        # Most cells face one other basin at most, which a loop without branches finds.
        for col in range(width):
            mine, a, b, c, d = own[col], above[col], above[col + 1], below[col], below[col + 1]
            first = a if a != mine else b
            first = first if first != mine else c
            first = first if first != mine else d
            other[col] = first
            several[col] = (
                ((b != mine) & (b != first))
                | ((c != mine) & (c != first))
                | ((d != mine) & (d != first))
            )
            facing[col] = first != mine
        found = np.uint64(_places(facing, columns))
        for i in range(found):
            at = columns[i]
            new_ends[i], new_heights[i] = _edge(own[at], other[at]), level[at]
        # Every candidate is written, and the count moves on only past a real one.
        for i in range(_places(several, columns)):  # The few cells that face several basins.
            at = columns[i]
            for label in (above[at + 1], below[at], below[at + 1]):
                new_ends[found], new_heights[found] = _edge(own[at], label), level[at]
                found += np.uint64((label != own[at]) & (label != other[at]))
        count = _append(new_ends, new_heights, np.int64(found), recent, ends, heights, count)
        if count + spare > ends.size:
            ends, heights = _grown(ends), _grown(heights)
    count = _flush(recent, ends, heights, count)
    return ends[:count], heights[:count]


@kernel
def _lowest_labels(z0: Array, z1: Array, labels0: Array, labels1: Array, out: Array) -> None:
    """Find the label of the lowest cell in each 2 x 2 block of two rows, and in both end pairs."""
    last = z0.size - 1
    for col in range(last):
        a, b, c, d = z0[col], z0[col + 1], z1[col], z1[col + 1]
        la, lb, lc, ld = labels0[col], labels0[col + 1], labels1[col], labels1[col + 1]
        upper, lower = (lb if b < a else la), (ld if d < c else lc)
        out[col + 1] = lower if (d if d < c else c) < (b if b < a else a) else upper
    out[0] = labels1[0] if z1[0] < z0[0] else labels0[0]
    out[last + 1] = labels1[last] if z1[last] < z0[last] else labels0[last]


@kernel
def _places(marks: Array, places: Array) -> int:
    """List the marked columns without a branch, and return their count."""
    count = np.uint64(0)
    for col in range(marks.size):
        places[count] = col
        count += np.uint64(marks[col])
    return int(np.int64(count))


@kernel
def _edge(a: np.uint32, b: np.uint32) -> np.uint64:
    """The lower number comes first, so that an edge is the same from either end."""
    return np.uint64(a if a < b else b) << _HALF | np.uint64(b if a < b else a)


@kernel
def _grown(array: Array) -> Array:
    """Double an array's room, so that appending takes constant time on average."""
    grown = np.empty(2 * array.size, array.dtype)
    for i in range(array.size):
        grown[i] = array[i]
    return grown


@kernel
def _table(slots: int, like: Array) -> tuple[Array, Array, np.uint64]:
    """Return an empty direct-mapped table: its edges, their heights, and the shift of its hash.

    No edge is 0, which would join the outside to itself.
    """
    bits = 1
    while 1 << bits < slots:
        bits += 1
    return np.zeros(1 << bits, np.uint64), np.zeros(1 << bits, like.dtype), np.uint64(64 - bits)


@kernel
def _append(
    new_ends: Array,
    new_heights: Array,
    found: int,
    recent: tuple[Array, Array, np.uint64],
    ends: Array,
    heights: Array,
    count: int,
) -> int:
    """Pass edges through the ``recent`` ones, and return the new count of those that left them.

    An edge lowers its twin, or else pushes out the one in its slot. A branch would mispredict.
    """
    recent_ends, recent_heights, shift = recent
    end = np.uint64(count)
    for i in range(found):
        edge, height = new_ends[i], new_heights[i]
        slot = edge * _GOLDEN >> shift
        old, old_height = recent_ends[slot], recent_heights[slot]
        ends[end], heights[end] = old, old_height
        end += np.uint64((old != edge) & (old != 0))
        recent_ends[slot] = edge
        recent_heights[slot] = np.fmin(height, old_height if old == edge else height)
    return int(np.int64(end))


@kernel
def _flush(recent: tuple[Array, Array, np.uint64], ends: Array, heights: Array, count: int) -> int:
    """Append the edges that are still in the table, and return the new count."""
    recent_ends, recent_heights, _ = recent
    for slot in range(recent_ends.size):
        if recent_ends[slot]:
            ends[count], heights[count] = recent_ends[slot], recent_heights[slot]
            count += 1
    return count


@kernel
def _merge_over_lowest(
    ends: Array, heights: Array, nodes: int, terminals: int
) -> tuple[Array, Array, int]:
    """Return each node's new number, the height of its lowest saddle, and the new count."""
    floor = np.empty(nodes, heights.dtype)
    over = np.zeros(nodes, np.uint32)  # A node without saddles hangs on node 0, infinitely high.
    for node in range(nodes):
        floor[node] = -np.inf if node < terminals else np.inf
        over[node] = node if node < terminals else 0
    for i in range(ends.size):
        a, b, height = np.uint32(ends[i] >> _HALF), np.uint32(ends[i] & _LOW), heights[i]
        for near, far in ((a, b), (b, a)):
            old, before = floor[near], over[near]
            over[near] = before ^ ((before ^ far) * np.uint32(height < old))
            floor[near] = np.fmin(old, height)
    # The first of equal saddles wins at both ends, so the only cycles are pairs.
    merged = np.empty(nodes, np.uint32)
    count = 0
    for i in range(nodes):
        far = over[i]
        root = (over[far] == i) & (far >= i)
        over[i] = i if root else far
        merged[i] = count
        count += root
    for i in range(nodes):
        merged[i] = merged[_root(over, np.uint32(i))]
    return merged, floor, count


@kernel
def _root(parent: Array, node: np.uint32) -> np.uint32:
    """Find a node's root in a union-find forest, halving its path."""
    node = parent[parent[node]]
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _renumber(ends: Array, heights: Array, number: Array) -> int:
    """Rewrite the edges in place, without loops and most duplicates, and return their count."""
    # A batch is read whole before it is appended, and appending never overtakes reading.
    new_ends, new_heights = np.empty(_BATCH, np.uint64), np.empty(_BATCH, heights.dtype)
    recent = _table(min(ends.size, _SLOTS), heights)
    count = 0
    for start in range(0, ends.size, _BATCH):
        batch, batch_heights = ends[start : start + _BATCH], heights[start : start + _BATCH]
        found = np.uint64(0)
        for i in range(batch.size):
            a, b = number[batch[i] >> _HALF], number[batch[i] & _LOW]
            new_ends[found], new_heights[found] = _edge(a, b), batch_heights[i]
            found += np.uint64(a != b)
        count = _append(new_ends, new_heights, np.int64(found), recent, ends, heights, count)
    return _flush(recent, ends, heights, count)


@kernel
def _spanning(ends: Array, nodes: int) -> Array:
    """Mark the edges that Kruskal's algorithm keeps, of edges sorted by height."""
    parent = np.empty(nodes, np.uint32)
    for node in range(nodes):
        parent[node] = node
    keep = np.empty(ends.size, np.bool_)
    for i in range(ends.size):
        a = _root(parent, np.uint32(ends[i] >> _HALF))
        b = _root(parent, np.uint32(ends[i] & _LOW))
        keep[i] = a != b
        parent[b if a < b else a] = a if a < b else b
    return keep
