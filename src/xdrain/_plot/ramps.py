"""Colour heights."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import HEIGHTS, Input, Local
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import Range

Rgba: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Ramp(Local):
    """Colours at stops. A stop is a height or, if it is ``relative``, a share of the range."""

    inputs = HEIGHTS, Input("extremes", optional=True)
    dtype = np.uint8
    channels = 4
    stops: tuple[float, ...]
    relative: tuple[bool, ...]
    colours: tuple[Rgba, ...]
    nodata: Rgba = (0, 0, 0, 0)

    def apply(self, box: Box, z: Array, extremes: Range | None) -> Array:
        low, high = np.nan_to_num(extremes or (0, 0))
        stops = np.where(self.relative, low + (high - low) * np.array(self.stops), self.stops)
        order = np.argsort(stops, kind="stable")
        out = np.empty((z.size, 4), np.uint8)
        colours = np.array(self.colours, np.float64)[order]
        _blend(z.reshape(-1), stops[order], colours, np.array(self.nodata, np.uint8), out)
        return out.reshape(*z.shape, 4)


@kernel
def _blend(z: Array, stops: Array, colours: Array, nodata: Array, out: Array) -> None:
    """Mix the colours of the stops on either side of each height. ``stops`` are sorted."""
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
