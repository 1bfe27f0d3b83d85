"""Where tiles lie, and inputs that differ from tile to tile."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, product
from typing import Any

import dask.array as da
import numpy as np
from dask.tokenize import tokenize

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._graph.inlining import Index
from xdrain._graph.tiling import Chunks


class PerTile:
    """An input that is worked out for each tile, from its box, while the graph is built."""

    def __init__(self, function: Callable[[Box], Any], *identity: Any) -> None:
        self.function, self.identity = function, identity

    def __dask_tokenize__(self) -> str:
        return tokenize(self.identity)


class Layout:
    def __init__(self, chunks: Chunks) -> None:
        self.chunks = chunks
        self.numblocks = tuple(map(len, chunks))
        self.rows, self.cols = ([0, *accumulate(sizes)] for sizes in chunks[-2:])

    def box(self, index: Index, span: int = 1) -> Box:
        """Return the box of a tile, or of a block that is ``span`` tiles a side."""
        (top, bottom), (left, right) = (
            (edges[i * span], edges[min((i + 1) * span, len(edges) - 1)])
            for edges, i in zip((self.rows, self.cols), index[-2:], strict=True)
        )
        return Box(top, bottom, left, right, self.rows[-1], self.cols[-1])

    def neighbours(self, index: Index, depth: int) -> Iterator[Index]:
        near = (
            range(
                max(bisect_right(edges, edges[i] - depth) - 1, 0),
                min(bisect_left(edges, edges[i + 1] + depth), len(edges) - 1),
            )
            for edges, i in zip((self.rows, self.cols), index[-2:], strict=True)
        )
        return ((*index[:-2], *place) for place in product(*near) if place != index[-2:])


def tiles_of(inputs: Sequence[Any]) -> Chunks:
    axes = zip(*(item.chunks for item in inputs if isinstance(item, da.Array)), strict=True)
    return tuple(max(sizes, key=len) for sizes in axes)


def plane(block: Any) -> Array:
    return np.asarray(block).reshape(block.shape[-2:])
