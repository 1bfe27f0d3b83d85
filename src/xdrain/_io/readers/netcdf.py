"""NetCDF files, under any name."""

import os
import re
import threading
from collections.abc import Hashable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field

import xarray as xr
from xarray.backends import NetCDF4DataStore

from xdrain._algorithms.tiles.box import Array
from xdrain._extras import require
from xdrain._io.credentials import as_gdal_reaches, is_remote, shown
from xdrain._io.names import locate
from xdrain._io.readers.source import OpenedRaster, VariableReader, raster_in, source_of, unreadable
from xdrain._io.versions import Stamp, require_unchanged, stamps_of
from xdrain._xarray.metadata.nodata import storage_when_opened

_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")
_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
#: Other formats that are built on HDF5, as NetCDF 4 is.
_OTHER_HDF = (".h5", ".hdf", ".hdf5", ".he5", ".bag", ".kea")
_SUBDATASET = re.compile(r'netcdf:"?([^"]+)"?:/?([^/:]+)', re.IGNORECASE)
#: So that no thread closes a file that another reads. The library reads one at a time anyway.
_IN_USE = threading.Lock()


def variable_named_by(path: str) -> tuple[str, str] | None:
    """Return the local file and the variable of one of GDAL's names, such as NETCDF:"a.nc":z."""
    found = _SUBDATASET.fullmatch(path)
    return (found[1], found[2]) if found and os.path.isfile(found[1]) else None


def is_netcdf(path: str) -> bool:
    name = shown(path).lower()
    if name.endswith(_SUFFIXES):
        return not path.startswith("/vsi")
    if os.path.isfile(path) and not name.endswith(_OTHER_HDF):
        with open(path, "rb") as file:
            return file.read(4) in _SIGNATURES
    if name.startswith("http") and name.endswith(".grd"):  # Only this name is worth a request.
        with suppress(ImportError, OSError):
            files, url = locate(path, as_gdal_reaches(path, {}))
            return files.cat_file(url, 0, 4)[:4] in _SIGNATURES
    return False


@dataclass(frozen=True)
class _NetcdfReader(VariableReader):
    store: NetCDF4DataStore = field(repr=False)
    stamps: dict[str, Stamp | None] = field(repr=False)

    def _read(self, rows: slice, cols: slice) -> Array:
        if is_remote(self.path):
            return super()._read(rows, cols)
        # While xarray keeps a file open, HDF5 answers any later opening of it from the old state.
        with _IN_USE, closing(self.store):
            return super()._read(rows, cols)

    def _require_unchanged(self, rows: slice, cols: slice) -> None:
        require_unchanged(self.stamps, as_gdal_reaches(self.path, {}))


def open_netcdf(path: str, variable: Hashable | None, nodata: Iterable[float]) -> OpenedRaster:
    require("netCDF4")
    stamps = stamps_of([path], as_gdal_reaches(path, {}))
    address = f"{path}#mode=bytes" if path.startswith("http") and "#" not in path else path
    try:
        with _IN_USE, closing(NetCDF4DataStore.open(address)) as store:
            dataset = xr.open_dataset(store, cache=False, decode_times=False)
            array = raster_in(dataset, path, variable)
    except OSError as error:
        raise unreadable(path, error) from None
    version = stamps[path] and (shown(path), stamps[path])
    storage = storage_when_opened(array, nodata)
    reader = _NetcdfReader(
        (path,), path, storage, array.shape, version, array.variable, store, stamps
    )
    return source_of(array, reader, nodata)
