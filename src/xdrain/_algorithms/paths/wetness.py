"""Indices of a cell's upstream area and its slope."""

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box, CellSizes


def wetness(least: float, box: Box, area: Array, degrees: Array, sizes: CellSizes) -> Array:
    """Return the topographic wetness index (Beven and Kirkby 1979)."""
    tangent = np.maximum(np.tan(np.radians(degrees, dtype=np.float64)), least)
    return np.log(area / sizes.dx[:, None] / tangent).astype(np.float32)
