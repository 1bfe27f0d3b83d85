"""Lazy, exact hydrology on elevation models of any size. Importing this registers ``.hydro``."""

from importlib.metadata import version

from xdrain import accessor  # noqa: F401
from xdrain._options import set_options
from xdrain.conditioning import depression_depth, fill_depressions
from xdrain.io.opening import open_dem
from xdrain.io.zarr_store import to_zarr
from xdrain.routing import flow_accumulation, flow_direction, route, streams
from xdrain.scheduling import after
from xdrain.synthetic import synthetic_dem

__version__ = version("xdrain")

__all__ = [
    "after",
    "depression_depth",
    "fill_depressions",
    "flow_accumulation",
    "flow_direction",
    "open_dem",
    "route",
    "set_options",
    "streams",
    "synthetic_dem",
    "to_zarr",
]
