"""Where a tile lies in its grid, and how cells are numbered."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

#: Cells within a tile are numbered in 31 bits. Cells of the whole grid have 64-bit ids.
MAX_TILE_CELLS = 2_000_000_000


class Window(NamedTuple):
    """A rectangle of cells, which need not lie in any grid. It has all the arithmetic of such."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def around(cls, windows: Sequence["Window"]) -> "Window":
        tops, bottoms, lefts, rights = zip(*windows, strict=True)
        return cls(min(tops), max(bottoms), min(lefts), max(rights))

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __and__(self, other: "Window") -> "Window":
        """Return the cells that are in both. Their `size` may be 0."""
        return Window(
            max(self.top, other.top),
            min(self.bottom, other.bottom),
            max(self.left, other.left),
            min(self.right, other.right),
        )

    def grown(self, rows: int, cols: int) -> "Window":
        return Window(self.top - rows, self.bottom + rows, self.left - cols, self.right + cols)

    def moved(self, rows: int, cols: int) -> "Window":
        return Window(self.top + rows, self.bottom + rows, self.left + cols, self.right + cols)

    def slices_in(self, other: "Window") -> tuple[slice, slice]:
        """Return the part of another window's array that this one overlaps."""
        top, bottom, left, right = self.moved(-other.top, -other.left)
        return slice(max(top, 0), max(bottom, 0)), slice(max(left, 0), max(right, 0))

    def blocks(self, height: int, width: int, touching: "Window | None" = None) -> list["Window"]:
        """Cut the window up from its north-west corner. Return all the parts, or some."""
        near = self & (touching or self)
        top = near.top - (near.top - self.top) % height
        left = near.left - (near.left - self.left) % width
        return [
            Window(row, row + height, col, col + width) & self
            for row in range(top, near.bottom if near.size else top, height)
            for col in range(left, near.right, width)
        ]

    def points(self, count: int, inset: float = 0.0) -> tuple[Array, Array]:
        """Return the columns and rows of a lattice of points that spans the window."""
        cols = np.linspace(self.left + inset, self.right - inset, count)
        rows = np.linspace(self.top + inset, self.bottom - inset, count)
        return cols + 0 * rows[:, None], rows[:, None] + 0 * cols

    def touches(self, windows: Array) -> Array:
        """Tell which of many windows, one in each row, share a cell with this one."""
        top, bottom, left, right = windows.T
        return (top < self.bottom) & (bottom > self.top) & (left < self.right) & (right > self.left)


class Box(NamedTuple):
    """A tile, or a block of tiles, with its place in a grid of ``height`` by ``width``.

    A cell's id is its row-major index in the whole grid.
    """

    top: int
    bottom: int
    left: int
    right: int
    height: int
    width: int
    #: Whether the grid goes around the globe, so that its first and last columns touch.
    wraps: bool = False

    @classmethod
    def whole(cls, height: int, width: int, wraps: bool = False) -> "Box":
        return cls(0, height, 0, width, height, width, wraps)

    @property
    def window(self) -> Window:
        return Window(self.top, self.bottom, self.left, self.right)

    @property
    def is_whole(self) -> bool:
        return self.shape == (self.height, self.width)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def coarse(self, factor: int) -> "Box":
        """Return the box in a grid whose cells are so many times as large, from the same corner."""
        top, bottom, left, right, height, width = (-(-length // factor) for length in self[:6])
        return Box(top, bottom, left, right, height, width, self.wraps)

    def border(self, depth: int = 1) -> Array:
        """Return the sorted ids of the cells within ``depth`` of the box's sides."""
        rows, cols = range(self.top, self.bottom), range(self.left, self.right)
        return self.on_lines([*rows[:depth], *rows[-depth:]], [*cols[:depth], *cols[-depth:]])

    def on_lines(self, rows: Sequence[int], cols: Sequence[int]) -> Array:
        """Return the sorted ids of the box's cells on any of these rows and columns."""
        across = np.array(rows, np.int64)[:, None] * self.width + np.arange(self.left, self.right)
        down = np.arange(self.top, self.bottom)[:, None] * self.width + np.array(cols, np.int64)
        ids = np.sort(np.concatenate([across.ravel(), down.ravel()]), kind="stable")
        return ids[np.diff(ids, prepend=-1) > 0]

    def holds(self, ids: Array) -> Array:
        """Tell which ids lie in the box. -1, which stands for no cell, does not."""
        rows, cols = np.divmod(ids, self.width)
        return (rows >= self.top) & (rows < self.bottom) & (cols >= self.left) & (cols < self.right)

    def slices_in(self, other: "Box") -> tuple[slice, slice]:
        """Return the part of another box's array that this one overlaps."""
        return self.window.slices_in(other.window)

    def local(self, ids: Array) -> Array:
        """Turn ids into flat indices of the box's own array."""
        rows, cols = np.divmod(ids, self.width)
        return (rows - self.top) * self.shape[1] + cols - self.left

    def ids(self, cells: Array) -> Array:
        """Undo `local`."""
        rows, cols = np.divmod(cells, self.shape[1])
        return (rows + self.top) * self.width + cols + self.left

    def place(self, index: int) -> str:
        """Say where a flat index of the box's own array lies, for an error message."""
        row, col = divmod(int(index), self.shape[1])
        return f"row {self.top + row}, column {self.left + col} (from 0 at the north-west corner)"


class CellSizes(NamedTuple):
    """The width, height and area of each row's cells, in metres on the ground."""

    dx: Array
    dy: Array
    area: Array

    def around(self, box: Box, halo: int) -> "CellSizes":
        """Return those of a box's rows and of its halo's. The first and last rows repeat."""
        rows = np.clip(np.arange(box.top - halo, box.bottom + halo), 0, box.height - 1)
        return CellSizes(*(values[rows] for values in self))


class NumberedCells(NamedTuple):
    """The cells under those of a user's points that lie in a tile, and the points' numbers."""

    ids: Array
    numbers: Array


def positions(sorted_ids: Array, wanted: Array) -> Array:
    """Return where each of ``wanted`` stands in ``sorted_ids``, or -1."""
    if not sorted_ids.size:
        return np.full(wanted.shape, -1)
    at = np.minimum(np.searchsorted(sorted_ids, wanted), sorted_ids.size - 1)
    return np.where(sorted_ids[at] == wanted, at, -1)


class JoinedCells:
    """The cells of several summaries, as one list sorted by id."""

    def __init__(self, parts: Sequence[Array]) -> None:
        ids = np.concatenate(parts)
        self._order = np.argsort(ids, kind="stable")
        self.ids = ids[self._order]
        rank = np.empty_like(self._order)
        rank[self._order] = np.arange(ids.size)
        #: For each part, where its cells stand in ``ids``.
        self.parts = np.split(rank, np.cumsum([part.size for part in parts[:-1]]))

    def gather(self, values: Sequence[Array]) -> Array:
        """Line up the parts' values with ``ids``."""
        return np.concatenate(values)[self._order]


def own_labels(box: Box, where: Array) -> Array:
    """Return 1 + the id of each cell that is true, and 0 elsewhere."""
    labels, cells = np.zeros(box.shape, np.int64), np.flatnonzero(where)
    labels.flat[cells] = box.ids(cells) + 1
    return labels
