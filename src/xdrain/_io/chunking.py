"""The chunks in which a Dataset is written."""

from collections.abc import Hashable

import xarray as xr

from xdrain._geo.axes import spatial_dims
from xdrain._graph.layers import underlying
from xdrain._graph.tiling import choose_tiles
from xdrain._xarray.metadata.describing import tidy
from xdrain._xarray.options import set_options


def in_tiles(dataset: xr.Dataset) -> xr.Dataset:
    """Give every raster the regular chunks that Zarr needs, and load whatever else there is."""
    dataset = tidy(dataset)
    for name, variable in dataset.variables.items():
        dims = spatial_dims(dataset[name]) if variable.dtype.kind in "biuf" else None
        if dims is None or not variable.size:
            variable.load()
            continue
        if variable.chunks is None:
            shape = [variable.sizes[dim] for dim in dims]
            tiles = choose_tiles(shape, None, set_options.current.tile_size)
            chunks: dict[Hashable, int | tuple[int, ...]] = dict.fromkeys(variable.dims, 1)
            chunks.update(zip(dims, tiles, strict=True))
            variable.data = variable.chunk(chunks).data
        else:
            cells = underlying(variable.data)
            variable.data = cells.rechunk(cells.chunksize, method="tasks")
    return dataset
