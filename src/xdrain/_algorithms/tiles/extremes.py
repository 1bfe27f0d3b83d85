"""The least and greatest value of a whole slice, for each of its tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box

#: Least and greatest. Both are NaN where there is no value.
Range: TypeAlias = tuple[float, float]


def _range(values: Any) -> Range:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


@dataclass(frozen=True)
class WithRange:
    """A sweep whose result is ``function(tile, range)``."""

    function: Callable[[Array, Range], Any]

    def summarise(self, box: Box, *tiles: Any) -> tuple[Range, Any]:
        own = _range(tiles[0])
        return own, (tiles[0], own)

    def merge(self, box: Box, summaries: Sequence[Range]) -> tuple[Range, Range]:
        return _range(summaries), _range(summaries)

    def descend(self, parts: Sequence[Box], state: Range, answer: Range | None) -> list[Range]:
        return [answer or state] * len(parts)

    def finish(self, box: Box, state: Any, answer: Range | None) -> Any:
        return self.function(state[0], answer or state[1])
