"""Fold values from upstream: each cell takes in what its donors pass on.

Tiles exchange only their rims, as in Barnes (2017), "Parallel non-divergent flow accumulation for
trillion cell digital elevation models on desktops or clusters", Environmental Modelling & Software
92. Values are integers, so that the order of adding, which follows the tiling, cannot matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xdrain._algorithms.compass import NODATA
from xdrain._algorithms.forest import Forest
from xdrain._algorithms.jit import kernel
from xdrain._algorithms.tiles import Array, Box


@dataclass(frozen=True)
class Count:
    """Count the cells that drain through each cell. The input is D8 codes."""

    def summarise(self, box: Box, *tiles: Any) -> tuple[Any, Any]:
        (codes,) = tiles
        if box.is_whole:
            return None, codes
        return self._reduce(Forest.of_tile(box, codes), (codes != NODATA).reshape(-1)), codes

    def merge(self, box: Box, summaries: Sequence[Any]) -> tuple[Any, Any]:
        links, values = zip(*summaries, strict=True)
        forest, cells = Forest.of_block(box, links)
        nodes = cells.gather(values)
        return self._reduce(forest, nodes), (forest, nodes, cells.parts)

    def descend(self, parts: Sequence[Box], state: Any, answer: Any) -> list[Array]:
        forest, nodes, places = state
        values = self._complete(forest, nodes, answer)
        return [values[at] for at in places]

    def finish(self, box: Box, state: Any, answer: Any) -> Array:
        valid = (state != NODATA).reshape(-1)
        values = self._complete(Forest.of_tile(box, state), valid, answer)
        if not valid.all():
            values *= valid
        return values.reshape(box.shape)

    def _reduce(self, forest: Forest, nodes: Array) -> Any:
        values = forest.slots(nodes, 0, np.int64)
        values[forest.inboxes], values[forest.kept] = values[forest.kept], 0
        _add_down(forest.down, forest.order, values)
        return forest.links(), values[forest.inboxes].copy()

    def _complete(self, forest: Forest, nodes: Array, answer: Array | None) -> Array:
        values = forest.slots(nodes, 0, np.int64)
        if answer is not None:
            values[forest.kept] = answer
        _add_down(forest.down, forest.order, values)
        return values[: forest.down.size]


@kernel
def _add_down(down: Array, order: Array, values: Array) -> None:
    for node in order:
        values[down[node]] += values[node]
