"""The least and the greatest value upstream of each cell, and on its path. A mark is one such."""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.sweeps import AlongPaths, FromDownstream, FromUpstream
from xdrain._algorithms.tiles.box import Array, Box, NumberedCells
from xdrain._algorithms.tiles.compass import CODES, NODATA
from xdrain._algorithms.tiles.contract import Input, Like


@dataclass(frozen=True)
class _Extreme(AlongPaths):
    """The least of some values is the negative of the greatest of their negatives."""

    inputs = CODES, Input("values")
    dtype = Like("values")
    blank = -np.inf
    #: 1 for the greatest, and -1 for the least.
    sign: int

    def nodes(self, box: Box, codes: Array, values: Array) -> Array:
        # Adding 0 turns -0 into 0. Otherwise the order of comparing would choose between them.
        return np.where((codes == NODATA) | np.isnan(values), self.blank, self.sign * values + 0)

    def result(self, final: Array, codes: Array, values: Array) -> Array:
        return np.where((codes == NODATA) | (final == self.blank), np.nan, self.sign * final + 0)


class ExtremeAbove(_Extreme, FromUpstream):
    """The extreme of the values at and upstream of each cell."""

    def flow(self, forest: Forest, values: Array) -> None:
        forest.max_down(values)


class ExtremeBelow(_Extreme, FromDownstream):
    """The extreme of the values on each cell's path."""

    def flow(self, forest: Forest, values: Array) -> None:
        forest.max_up(values)


@dataclass(frozen=True)
class LeastGround(ExtremeAbove):
    """The least height at or upstream of each cell. Voids have none, and the sea keeps its own."""

    sign: int = -1

    def result(self, final: Array, codes: Array, values: Array) -> Array:
        return np.where((codes == NODATA) | np.isnan(values), values, 0 - final)


class Marking(AlongPaths):
    """Find the cells that are linked to any of some marked ones."""

    inputs = CODES, Input("marks")
    dtype = np.bool_

    def nodes(self, box: Box, codes: Array, marks: NumberedCells) -> Array:
        marked = np.zeros(box.shape, np.uint8)
        marked.flat[box.local(marks.ids)] = 1
        return marked * (codes != NODATA)

    def result(self, final: Array, codes: Array, marks: NumberedCells) -> Array:
        return final > 0


@dataclass(frozen=True)
class BelowMarks(Marking, FromUpstream):
    """The marked cells, and all on their paths."""

    def flow(self, forest: Forest, values: Array) -> None:
        forest.max_down(values)


@dataclass(frozen=True)
class AboveMarks(Marking, FromDownstream):
    """The marked cells, and all that drain to one."""
