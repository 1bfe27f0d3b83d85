"""The sweep that every operation along flow paths shares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xdrain._algorithms.directions.compass import DIRECTIONS, NODATA, leads_to, shifted
from xdrain._algorithms.flow.forest import Forest, Links
from xdrain._algorithms.tiles.box import Array, Box, Union


class AlongPaths(ABC):
    """Give each cell a value, and let values travel along the paths of D8 codes.

    The first input is the codes. A block of tiles is treated as a tile is, with the kept cells of
    its parts for nodes.
    """

    #: The cells around each tile that `nodes` and `result` are given.
    halo: ClassVar[int] = 0
    dtype: ClassVar[Any] = np.int64
    #: Whether the cells at which paths from the rim meet must be kept too.
    junctions: ClassVar[bool] = False

    @abstractmethod
    def nodes(self, box: Box, codes: Array, *tiles: Any) -> Array:
        """Return each cell's own value, which may have a further axis."""

    @abstractmethod
    def reduce(self, forest: Forest, nodes: Array) -> Array:
        """Return the values of the kept nodes, such that each stands for its whole stretch."""

    @abstractmethod
    def complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        """Return every node's final value, given those of the kept nodes."""

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        """Turn the final values into the tile's result."""
        return values

    def _tile(self, box: Box, tiles: Sequence[Any]) -> tuple[Forest, Array]:
        codes, nodes = tiles[0], self.nodes(box, *tiles)
        inner = codes[self.halo : -self.halo, self.halo : -self.halo] if self.halo else codes
        forest = Forest.of_tile(box, np.ascontiguousarray(inner), self.junctions)
        return forest, nodes.reshape(-1, *nodes.shape[2:])

    def _summary(self, forest: Forest, nodes: Array) -> tuple[Links, Array]:
        values = self.reduce(forest, nodes)
        return forest.links(), values

    def summarise(self, box: Box, *tiles: Any) -> tuple[Any, Any]:
        if box.is_whole:
            return None, tiles
        forest, nodes = self._tile(box, tiles)
        return self._summary(forest, nodes), tiles

    def merge(self, box: Box, summaries: Sequence[Any]) -> tuple[Any, Any]:
        links, values = zip(*summaries, strict=True)
        cells = Union([part.ids for part in links])
        joined = Links(cells.ids, cells.gather([part.targets for part in links]))
        forest, nodes = Forest.of_links(box, joined, self.junctions), cells.gather(values)
        return self._summary(forest, nodes), (forest, nodes, cells.parts)

    def descend(self, parts: Sequence[Box], state: Any, answer: Any) -> list[Array]:
        forest, nodes, places = state
        values = self.complete(forest, nodes, answer)
        return [values[at] for at in places]

    def finish(self, box: Box, state: Any, answer: Any) -> Array:
        values = self.complete(*self._tile(box, state), answer)
        return self.result(values.reshape(*box.shape, *values.shape[1:]), *state)


def quantum(largest: float, count: int) -> float:
    """Return the least power of two in which ``count`` such values sum within an int64."""
    return 2.0 ** (math.frexp(largest * count)[1] - 62)


@dataclass(frozen=True)
class Lengths(AlongPaths):
    """Lengths between cells' centres, as whole numbers of a quantum. Cell sizes are an input."""

    halo = 1
    quantum: float

    def steps(self, codes: Array, sizes: Any) -> Array:
        """Return each cell's step. The last cell of a path takes none."""
        table = np.zeros((codes.shape[0] - 2, 256), np.int64)
        for _, code, south, east in DIRECTIONS:
            there = slice(1 + south, codes.shape[0] - 1 + south)
            dx, dy = ((size[1:-1] + size[there]) / 2 for size in (sizes.dx, sizes.dy))
            table[:, code] = np.round(np.hypot(dx * east, dy * south) / self.quantum)
        own = shifted(codes, 0, 0)
        return np.take_along_axis(table, own * leads_to(own, codes != NODATA), axis=1)

    def result(self, values: Array, codes: Array, *tiles: Any) -> Array:
        return np.where(shifted(codes, 0, 0) == NODATA, np.nan, values * self.quantum)
