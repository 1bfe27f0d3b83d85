"""Coarsen a raster tile by tile, for a picture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box


class Patch(NamedTuple):
    """A tile's share of some pixels: sums and counts for a mean, or greatest values."""

    window: tuple[slice, ...]
    values: Array
    counts: Array | None = None


def coarsen(factor: int, rules: Sequence[str], box: Box, *tiles: Array) -> list[Patch]:
    """A rule is "mean", "max" (thin lines survive) or "sample" (labels stay labels)."""
    spans = (box.top, box.bottom), (box.left, box.right)
    window = tuple(slice(low // factor, -(-high // factor)) for low, high in spans)
    starts = [np.arange(part.start, part.stop) * factor for part in window]
    rows, cols = (np.maximum(at - low, 0) for at, (low, _) in zip(starts, spans, strict=True))

    def reduced(ufunc: np.ufunc, tile: Array, dtype: Any = None) -> Array:
        return ufunc.reduceat(ufunc.reduceat(tile, cols, 1, dtype), rows, 0)

    patches = []
    for rule, tile in zip(rules, tiles, strict=True):
        if rule == "mean":
            valid = tile == tile
            sums = reduced(np.add, np.where(valid, tile, 0), np.float64)
            patches.append(Patch(window, sums, reduced(np.add, valid, np.int64)))
        elif rule == "max":
            patches.append(Patch(window, reduced(np.fmax, tile)))
        else:
            own = (starts[0] >= box.top)[:, None] & (starts[1] >= box.left)
            patches.append(Patch(window, np.where(own, tile[np.ix_(rows, cols)], np.nan)))
    return patches


def assemble(shape: Sequence[int], factor: int, patches: Sequence[Patch]) -> Array:
    size = [-(-length // factor) for length in shape]
    if patches[0].counts is None:
        image = np.full(size, np.nan)
        for window, values, _ in patches:
            image[window] = np.fmax(image[window], values)
        return image
    sums, counts = np.zeros((2, *size))
    for window, values, count in patches:
        sums[window] += values
        counts[window] += count
    return sums / np.where(counts, counts, np.nan)
