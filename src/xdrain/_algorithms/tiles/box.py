"""What an algorithm is told of the tiling, and the four steps that the engine asks of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: Cells within a tile are numbered in 31 bits. Cells of the whole grid have 64-bit ids.
MAX_TILE_CELLS = 2_000_000_000


class Box(NamedTuple):
    """A tile, or a block of tiles, in a grid of ``height`` by ``width`` cells.

    A cell's id is its row-major index in the whole grid.
    """

    top: int
    bottom: int
    left: int
    right: int
    height: int
    width: int

    @classmethod
    def whole(cls, height: int, width: int) -> "Box":
        return cls(0, height, 0, width, height, width)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def is_whole(self) -> bool:
        return self.shape == (self.height, self.width)

    def seam_lines(self) -> tuple[list[int], list[int]]:
        """Return the outer rows and columns that face another tile."""
        rows = [self.top] * (self.top > 0) + [self.bottom - 1] * (self.bottom < self.height)
        cols = [self.left] * (self.left > 0) + [self.right - 1] * (self.right < self.width)
        return rows, cols

    def rim(self) -> Array:
        """Return the sorted ids of the cells that touch another tile."""
        return self._lines(*self.seam_lines())

    def border(self, depth: int = 1) -> Array:
        """Return the sorted ids of the cells within ``depth`` of the box's sides."""
        rows, cols = range(self.top, self.bottom), range(self.left, self.right)
        return self._lines([*rows[:depth], *rows[-depth:]], [*cols[:depth], *cols[-depth:]])

    def _lines(self, rows: list[int], cols: list[int]) -> Array:
        across = np.array(rows, np.int64)[:, None] * self.width + np.arange(self.left, self.right)
        down = np.arange(self.top, self.bottom)[:, None] * self.width + np.array(cols, np.int64)
        ids = np.sort(np.concatenate([across.ravel(), down.ravel()]), kind="stable")
        return ids[np.diff(ids, prepend=-1) > 0]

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


def positions(sorted_ids: Array, wanted: Array) -> Array:
    """Return where each of ``wanted`` stands in ``sorted_ids``, or -1."""
    if not sorted_ids.size:
        return np.full(wanted.shape, -1)
    at = np.minimum(np.searchsorted(sorted_ids, wanted), sorted_ids.size - 1)
    return np.where(sorted_ids[at] == wanted, at, -1)


class Union:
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


class Sweep(Protocol):
    """A global operation, as steps on tiles and on a tree of blocks of tiles.

    A *summary* is about the size of a rim and goes up the tree. An *answer* comes back down; the
    box that is the whole grid gets None. A *state* waits in between. No step may change its
    arguments, since dask may run it again.

    Heavy work on a block's state need not hold up the merges above it. An algorithm that has a
    number of ``jobs`` gets ``settle(state, job)`` called for each, side by side, and `descend` is
    given the list of their results.

    For estimates, an algorithm may have ``state_bytes(input_bytes)`` and ``working_bytes``, both
    for one cell. By default its state is as large as its inputs.
    """

    def summarise(self, box: Box, *tiles: Any) -> tuple[Any, Any]:
        """Return the summary and the state of one tile."""

    def merge(self, box: Box, summaries: Sequence[Any]) -> tuple[Any, Any]:
        """Return the summary and the state of a block, from the summaries of its parts."""

    def descend(self, parts: Sequence[Box], state: Any, answer: Any) -> Sequence[Any]:
        """Return the answer of each part of a block."""

    def finish(self, box: Box, state: Any, answer: Any) -> Any:
        """Return the result of one tile."""
