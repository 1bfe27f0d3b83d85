"""Every call that gives a raster, as a function of a DEM. The shared tests run them all."""

import xdrain


def sinks(dem):
    return (dem * 7) % 23 < 1


def d8(dem):
    return dem.hydro.fill_depressions().hydro.flow_direction()


CALLS = {
    "fill_depressions": xdrain.fill_depressions,
    "fill_depressions-sinks": lambda dem: dem.hydro.fill_depressions(sinks=sinks(dem)),
    "depression_depth": xdrain.depression_depth,
    "flow_direction": xdrain.flow_direction,
    "flow_accumulation": lambda dem: d8(dem).hydro.flow_accumulation(),
    "streams": lambda dem: d8(dem).hydro.flow_accumulation().hydro.streams(3),
    "route": lambda dem: dem.hydro.route(3),
    "route-sinks": lambda dem: dem.hydro.route(3, sinks=sinks(dem)),
}

#: Public names that give no lazy raster from another.
OTHERS = {"after", "open_dem", "set_options", "synthetic_dem", "to_zarr"}
