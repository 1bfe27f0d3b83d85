"""Operations of your own, which run as xdrain's do: lazy, tiled, and in bounded memory.

An operation is a class of one of four kinds, with NumPy in it and no dask. `apply` runs it on a
raster, and `check_tiling` tells whether its result is the same for every tiling.
"""

from xdrain._algorithms.paths.sweeps import FromDownstream, FromUpstream
from xdrain._algorithms.tiles.box import Box, CellSizes
from xdrain._algorithms.tiles.compass import CODES
from xdrain._algorithms.tiles.contract import HEIGHTS, SIZES, Z_FACTOR, Input, Like, Local, Sweep
from xdrain._algorithms.tiles.jit import kernel
from xdrain._calls.custom_operations import apply, check_tiling
from xdrain._calls.public import public
from xdrain._geo.grid import Raster
from xdrain._xarray.options import Keywords

__all__ = [
    "CODES",
    "HEIGHTS",
    "SIZES",
    "Z_FACTOR",
    "Box",
    "CellSizes",
    "FromDownstream",
    "FromUpstream",
    "Input",
    "Keywords",
    "Like",
    "Local",
    "Raster",
    "Sweep",
    "apply",
    "check_tiling",
    "kernel",
    "public",
]
