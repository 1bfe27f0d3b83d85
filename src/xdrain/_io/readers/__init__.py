"""One file's raster: where it lies, and how to read a window of it in any process."""

from collections.abc import Hashable, Iterable

from xdrain._io.credentials import StorageOptions
from xdrain._io.readers import gdal, netcdf
from xdrain._io.readers.source import FileReader, OpenedRaster, placeholder
from xdrain._io.readers.zarr_stores import UNFINISHED_FILE, ZARR_MARKS, is_store, open_store

__all__ = [
    "UNFINISHED_FILE",
    "ZARR_MARKS",
    "FileReader",
    "OpenedRaster",
    "open_source",
    "placeholder",
]


def open_source(
    path: str, variable: Hashable | None, nodata: Iterable[float], storage_options: StorageOptions
) -> OpenedRaster:
    if is_store(path):
        return open_store(path, variable, nodata, storage_options)
    if variable is None and (named := netcdf.variable_named_by(path)):
        # GDAL knows fewer coordinates than xarray, and turns a grid without them upside down.
        return netcdf.open_netcdf(*named, nodata)
    if netcdf.is_netcdf(path):
        return netcdf.open_netcdf(path, variable, nodata)
    return gdal.open_raster(path, variable, nodata, storage_options)
