"""Coarsen a raster tile by tile, for a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input
from xdrain._algorithms.tiles.reductions import Gather
from xdrain._xarray.metadata.products import Coarsening


class PixelBlock(NamedTuple):
    """A tile's share of some pixels: sums and counts for a mean, or greatest values."""

    window: tuple[slice, ...]
    values: Array
    counts: Array | None = None


@dataclass(frozen=True)
class Coarsen(Gather[list[PixelBlock]]):
    """Make pixels of ``factor`` cells a side, of layers that are named "0", "1" and so on.

    A mode would need all of a pixel's cells at once, so labels take its first cell.
    """

    factor: int
    rules: tuple[Coarsening, ...]

    @property
    def inputs(self) -> list[Input]:
        return [Input(str(i)) for i in range(len(self.rules))]

    def summarise(self, box: Box, **layers: Array) -> list[list[PixelBlock]]:
        tiles = (layers[declared.name] for declared in self.inputs)
        return [_patches(self.factor, self.rules, box, *tiles)]


def _patches(factor: int, rules: Sequence[Coarsening], box: Box, *tiles: Array) -> list[PixelBlock]:
    spans = (box.top, box.bottom), (box.left, box.right)
    window = tuple(slice(low // factor, -(-high // factor)) for low, high in spans)
    starts = [np.arange(part.start, part.stop) * factor for part in window]
    rows, cols = (np.maximum(at - low, 0) for at, (low, _) in zip(starts, spans, strict=True))

    def reduced(ufunc: np.ufunc, tile: Array, dtype: DTypeLike | None = None) -> Array:
        return ufunc.reduceat(ufunc.reduceat(tile, cols, 1, dtype), rows, 0)

    patches = []
    for rule, tile in zip(rules, tiles, strict=True):
        if rule == "mean":
            valid = tile == tile
            sums = reduced(np.add, np.where(valid, tile, 0), np.float64)
            patches.append(PixelBlock(window, sums, reduced(np.add, valid, np.int64)))
        elif rule == "max":
            patches.append(PixelBlock(window, reduced(np.fmax, tile)))
        else:
            own = (starts[0] >= box.top)[:, None] & (starts[1] >= box.left)
            patches.append(PixelBlock(window, np.where(own, tile[np.ix_(rows, cols)], np.nan)))
    return patches


def assemble(shape: Sequence[int], factor: int, patches: Sequence[PixelBlock]) -> Array:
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
