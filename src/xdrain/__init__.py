"""Lazy, exact hydrology on elevation models of any size. Importing this registers ``.hydro``."""

from importlib.metadata import version

from xdrain import accessor  # noqa: F401
from xdrain._options import set_options
from xdrain.conditioning import depression_depth, fill_depressions
from xdrain.directions import as_flow_direction, to_encoding
from xdrain.io.opening import open_dem
from xdrain.io.zarr_store import to_zarr
from xdrain.network import basins, flow_length, hand, stream_links, stream_order, watershed
from xdrain.routing import flow_accumulation, flow_direction, route, streams, upstream_area
from xdrain.scheduling import after
from xdrain.synthetic import synthetic_dem
from xdrain.vectors import polygons, snap, stream_network

__version__ = version("xdrain")

__all__ = [
    "after",
    "as_flow_direction",
    "basins",
    "depression_depth",
    "fill_depressions",
    "flow_accumulation",
    "flow_direction",
    "flow_length",
    "hand",
    "open_dem",
    "polygons",
    "route",
    "set_options",
    "snap",
    "stream_links",
    "stream_network",
    "stream_order",
    "streams",
    "synthetic_dem",
    "to_encoding",
    "to_zarr",
    "upstream_area",
    "watershed",
]
