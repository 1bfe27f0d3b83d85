"""The ``.hydro`` accessor. Each method is a function of `xdrain`, applied to the object."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import xarray as xr

from xdrain._calls import (
    burning,
    conditioning,
    directions,
    estimating,
    network,
    plotting,
    routing,
    scheduling,
    terrain,
    vectors,
)
from xdrain._io import cog, zarr_store

P = ParamSpec("P")


def _method(function: Callable[Concatenate[Any, P], Any]) -> Callable[Concatenate[Any, P], Any]:
    @wraps(function)
    def method(self: "Hydro", /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return function(self._data, *args, **kwargs)

    return method


@xr.register_dataarray_accessor("hydro")
@xr.register_dataset_accessor("hydro")
class Hydro:
    """Hydrology on a DataArray or a Dataset."""

    def __init__(self, data: xr.DataArray | xr.Dataset) -> None:
        self._data = data

    fill_depressions = _method(conditioning.fill_depressions)
    depression_depth = _method(conditioning.depression_depth)
    breach_depressions = _method(conditioning.breach_depressions)
    mask_sea = _method(conditioning.mask_sea)
    burn_streams = _method(burning.burn_streams)
    burn_buildings = _method(burning.burn_buildings)
    hydroflatten = _method(burning.hydroflatten)

    route = _method(routing.route)
    flow_direction = _method(routing.flow_direction)
    flow_accumulation = _method(routing.flow_accumulation)
    upstream_area = _method(routing.upstream_area)
    twi = _method(routing.twi)
    streams = _method(routing.streams)

    as_flow_direction = _method(directions.as_flow_direction)
    to_encoding = _method(directions.to_encoding)

    basins = _method(network.basins)
    watershed = _method(network.watershed)
    stream_links = _method(network.stream_links)
    stream_order = _method(network.stream_order)
    hand = _method(network.hand)
    flow_length = _method(network.flow_length)

    snap = _method(vectors.snap)
    stream_network = _method(vectors.stream_network)
    polygons = _method(vectors.polygons)

    slope = _method(terrain.slope)
    aspect = _method(terrain.aspect)
    hillshade = _method(terrain.hillshade)
    curvature = _method(terrain.curvature)
    tpi = _method(terrain.tpi)
    tri = _method(terrain.tri)
    roughness = _method(terrain.roughness)
    openness = _method(terrain.openness)
    sky_view_factor = _method(terrain.sky_view_factor)
    color_relief = _method(terrain.color_relief)

    plot = _method(plotting.plot)
    to_zarr = _method(zarr_store.to_zarr)
    to_cog = _method(cog.to_cog)
    estimate = _method(estimating.estimate)
    after = _method(scheduling.after)
