"""Colour heights."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.extremes import Range
from xdrain._algorithms.tiles.jit import kernel

Rgba: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Ramp:
    """Colours at stops. A stop is a height or, if it is ``relative``, a share of the range."""

    stops: tuple[float, ...]
    relative: tuple[bool, ...]
    colours: tuple[Rgba, ...]
    nodata: Rgba = (0, 0, 0, 0)

    def within(self, z: Array, limits: Range) -> Array:
        """Return each cell's four bytes as one uint32."""
        low, high = np.nan_to_num(limits)
        stops = np.where(self.relative, low + (high - low) * np.array(self.stops), self.stops)
        order = np.argsort(stops, kind="stable")
        out = np.empty((z.size, 4), np.uint8)
        colours = np.array(self.colours, np.float64)[order]
        _blend(z.reshape(-1), stops[order], colours, np.array(self.nodata, np.uint8), out)
        return out.view(np.uint32).reshape(z.shape)

    def __call__(self, box: Box, z: Array) -> Array:
        return self.within(z, (0, 0))


@kernel
def _blend(z: Array, stops: Array, colours: Array, nodata: Array, out: Array) -> None:
    above = 0
    for i in range(z.size):
        if z[i] != z[i]:
            for channel in range(4):
                out[i, channel] = nodata[channel]
            continue
        # Neighbours have similar heights, so the search starts from the last stop.
        while above < stops.size and stops[above] < z[i]:
            above += 1
        while above and stops[above - 1] >= z[i]:
            above -= 1
        low, high = max(above - 1, 0), min(above, stops.size - 1)
        share = (z[i] - stops[low]) / (stops[high] - stops[low]) if low != high else 0.0
        for channel in range(4):
            start = colours[low, channel]
            out[i, channel] = np.uint8(start + share * (colours[high, channel] - start) + 0.5)
