"""What every format gives once it is opened."""

import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.box import Array, Box, DType
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._geo.grid import Grid, with_crs_coordinate
from xdrain._io.credentials import shown, without_secrets
from xdrain._xarray import variables
from xdrain._xarray.lineage import Reader
from xdrain._xarray.metadata import tags
from xdrain._xarray.metadata.nodata import declared_by, was_packed

#: Seconds between the tries of a read over HTTP, which neither netCDF nor fsspec repeats.
_RETRY_DELAYS = (0.5, 1, 2)


@dataclass(frozen=True)
class FileReader(Reader, ABC):
    """Reads windows of one file's raster, as floats with NaN. It pickles, with no open handle."""

    path: str = field(repr=False)
    storage: Storage
    shape: tuple[int, ...]
    #: That of all the files when they were opened, or None if it cannot be known.
    version: object

    def __call__(self, rows: slice, cols: slice) -> Array:
        """Return floats, with NaN for nodata."""
        with self._checked(rows, cols):
            return self._read(rows, cols)

    def bands(self, rows: int) -> Iterator[Array]:
        """Yield all the cells as they are stored, so many whole rows at a time, in one pass."""
        for window in self._band_windows(rows):
            yield self(*window)

    @abstractmethod
    def _read(self, rows: slice, cols: slice) -> Array: ...

    @abstractmethod
    def _require_unchanged(self, rows: slice, cols: slice) -> None:
        """Raise if the files that hold a window are not those that were opened."""

    @contextmanager
    def _checked(self, rows: slice, cols: slice) -> Iterator[None]:
        """Check after a read, since a file may change during one, and so explain any failure."""
        try:
            yield
        finally:
            self._require_unchanged(rows, cols)

    def _band_windows(self, rows: int) -> list[tuple[slice, slice]]:
        height, width = self.shape
        tops = range(0, height, rows)
        return [(slice(top, min(top + rows, height)), slice(0, width)) for top in tops]

    def _decoded(self, tile: Array) -> Array:
        return self.storage.values(Box.whole(*tile.shape), tile)


@dataclass(frozen=True)
class OpenedRaster:
    """One file's raster, of which only the header has been read."""

    path: str
    #: The raster's name, dims, coords, attrs and dtype, around a `placeholder`.
    frame: xr.DataArray
    read: FileReader
    #: The rows and columns that the file stores together.
    block: tuple[int, ...]
    markers: tuple[float, ...]
    packed: bool
    #: Whether a window can only be read by decoding from the start. Then use `FileReader.bands`.
    sequential: bool = False


def placeholder(shape: tuple[int, ...], dtype: DType) -> Array:
    """Return values that take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def unreadable(path: str, error: BaseException) -> OSError:
    cause = without_secrets(str(error.__cause__ or error), path)
    return OSError(f"cannot read {shown(path)}: {cause}")


@dataclass(frozen=True)
class VariableReader(FileReader):
    """xarray's lazy arrays pickle as the way to open their file."""

    variable: xr.Variable

    def _read(self, rows: slice, cols: slice) -> Array:
        delays = list(_RETRY_DELAYS) if self.path.startswith("http") else []
        while True:
            try:
                return self._decoded(self.variable[rows, cols].values)
            except MemoryError:
                raise
            except Exception as error:  # Codecs and file systems have errors of their own.
                if not delays:
                    raise unreadable(self.path, error) from None
                time.sleep(delays.pop(0))


def raster_in(dataset: xr.Dataset, path: str, variable: Hashable | None) -> xr.DataArray:
    """Return the variable, or the likeliest one, as (y, x)."""
    tags.require_finished(dataset, shown(path))
    dataset = variables.with_crs(dataset)
    if variable is None:
        roles = "elevation", "flow_direction", "any"
        array = variables.find(dataset, *roles)
    else:
        array = variables.select(dataset, variable)
    tags.require_finished(array, shown(path))
    array = with_crs_coordinate(array, dataset.attrs)
    if tags.has_sinks(array) and "sinks" in dataset.data_vars:
        array = array.assign_coords({tags.KEPT_SINKS: dataset.variables["sinks"]})
    grid = Grid.of(array)
    if others := {d: n for d, n in array.sizes.items() if d not in grid.dims and n > 1}:
        raise ValueError(
            f"{array.name!r} in {shown(path)} is not 2-D: it also has {others}. "
            "Open it with xarray, and call .hydro on that"
        )
    array = array.squeeze([dim for dim in array.dims if dim not in grid.dims], drop=True)
    return array.transpose(*grid.dims)


def source_of(array: xr.DataArray, reader: VariableReader, nodata: Iterable[float]) -> OpenedRaster:
    cells = placeholder(array.shape, reader.storage.dtype(array.dtype))
    frame = array.copy(deep=False, data=cells)
    stored = array.encoding.get("preferred_chunks", {})
    block = tuple(stored.get(dim, 1) for dim in array.dims)
    declared = (*nodata, *declared_by(array))
    return OpenedRaster(reader.path, frame, reader, block, declared, was_packed(array))
