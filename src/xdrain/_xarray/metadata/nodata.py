"""How an array marks nodata and packs its values: as inputs declare it, and as results do."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.box import DType
from xdrain._algorithms.tiles.decoding import DEEPEST_METRES, Heights, Marker, Storage
from xdrain._geo.grid import Grid
from xdrain._xarray.metadata import products, tags
from xdrain._xarray.metadata.units import height_unit

#: An array's attrs, or its encoding.
Declarations: TypeAlias = Mapping[Hashable, Any]

#: The further markers of a filled DEM that came with several.
_MORE_NODATA = "xdrain_nodata"
_NODATA_KEYS = ("_FillValue", "nodata", "missing_value", _MORE_NODATA)


def _finite_markers(source: Declarations) -> list[float]:
    values = (value for key in _NODATA_KEYS for value in tags.numbers_in(source.get(key)))
    return [value for value in values if np.isfinite(value)]


def declared_by(array: xr.DataArray) -> list[float]:
    """Return every finite marker that the array declares, for its values or for its file's."""
    return [*_finite_markers(array.attrs), *_finite_markers(array.encoding)]


def packing_in(source: Declarations) -> tuple[float, float]:
    """Return the scale and the offset."""
    scale = tags.numbers_in(source.get("scale_factor", 1))
    offset = tags.numbers_in(source.get("add_offset", 0))
    return float(scale[0]), float(offset[0])


def in_dtype(values: Iterable[float | Marker], dtype: DType) -> tuple[Marker, ...]:
    """Return those of the nodata values that ``dtype`` can hold, as it holds them."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            held = [dtype.type(value) for value in values]
    elif dtype.kind in "iu":
        limits = np.iinfo(dtype)
        held = [dtype.type(v) for v in values if limits.min <= v <= limits.max and v == int(v)]
    else:
        held = []
    return tuple(dict.fromkeys(value for value in held if np.isfinite(value)))


def was_packed(array: xr.DataArray) -> bool:
    """Tell whether xarray unpacked the values as it read them."""
    return packing_in(array.encoding) != (1, 0)


def is_masked(array: xr.DataArray) -> bool:
    """Tell whether NaN has taken the place of the declared marker."""
    decoded = "dtype" in array.encoding and bool(_finite_markers(array.encoding))
    return array.dtype.kind == "f" and (decoded or not _finite_markers(array.attrs))


def storage_of(array: xr.DataArray) -> Storage:
    attrs = dict(array.attrs)
    is_derived = tags.product_of(array) not in (None, products.ELEVATION)
    if is_derived and not _finite_markers(array.encoding):
        # Arithmetic keeps attrs and drops the encoding. What was nodata in codes is now a number.
        attrs.pop("nodata", None)
    markers = _finite_markers(attrs)
    if not was_packed(array):  # Otherwise the marker is in other units than the values.
        markers += _finite_markers(array.encoding)
    return Storage(in_dtype(markers, array.dtype), *packing_in(attrs))


def storage_when_opened(array: xr.DataArray, nodata: Iterable[float]) -> Storage:
    """Return the storage of a decoded array, given more markers in its file's units."""
    storage = storage_of(array)
    # In the steps and the dtype in which xarray unpacks, so that they round as the values did.
    decoded = np.array(list(nodata), storage.dtype(array.dtype))
    decoded *= array.encoding.get("scale_factor", 1)
    decoded += array.encoding.get("add_offset", 0)
    markers = in_dtype([*storage.markers, *decoded], array.dtype)
    return Storage(markers, storage.scale, storage.offset)


def storage_of_codes(array: xr.DataArray, directions: Iterable[int]) -> Storage:
    """Return the storage of another tool's codes, none of whose directions may be nodata."""
    storage = storage_of(array)
    for code in directions:
        if code in storage.markers:
            raise ValueError(
                f"{code} is declared as nodata, but in this encoding it is a direction. "
                "Check the encoding, or drop the declaration with rio.write_nodata(None)"
            )
    return storage


def heights_of(array: xr.DataArray, grid: Grid) -> Heights:
    unit = min(height_unit(array, grid) or 1.0, 1.0)
    # Feet reach below -12,000 in the sea, but the usual markers must still be caught.
    deepest = max(DEEPEST_METRES / unit, -30_000.0)
    return Heights(storage_of(array), bool(declared_by(array)), deepest)


def declare_nan(result: xr.DataArray, in_files: float | Marker = np.nan) -> None:
    """Declare that nodata is NaN in the array, and this value once it is written."""
    # An unwritten chunk reads as _FillValue in Zarr v2, and as fill_value in v3.
    result.encoding["_FillValue"] = result.encoding["fill_value"] = result.dtype.type(in_files)


def declare_marker(result: xr.DataArray, marker: float | Marker) -> None:
    """Declare the value that marks nodata in the array itself.

    rioxarray takes a ``_FillValue`` in the encoding to mean NaN, and xarray refuses region writes
    of one in the attrs. So integers have ``missing_value``, which suits both. Floats cannot: xarray
    would write a ``_FillValue`` of NaN beside it, and refuse the pair when it reads them back.
    """
    held = result.dtype.type(marker)
    result.attrs["nodata"], result.encoding["fill_value"] = held.item(), held
    if result.dtype.kind == "f":
        result.encoding.pop("_FillValue", None)
        result.attrs["_FillValue"] = held
    else:
        result.encoding["missing_value"] = held


def declare_more(result: xr.DataArray, markers: Iterable[Marker]) -> None:
    if text := " ".join(repr(marker.item()) for marker in markers):
        result.attrs[_MORE_NODATA] = text


def declare_none(result: xr.DataArray) -> None:
    """Declare that every value of these integers counts."""
    # Zarr v3 must have a fill value, and GDAL takes it for nodata. No result reaches this one.
    result.encoding["fill_value"] = result.dtype.type(np.iinfo(result.dtype).max)
