"""The one owner of attrs and encoding: what inputs declare, and what results say of themselves.

Tags are text, so that they survive Zarr, NetCDF and GeoTIFF alike. Stored results depend on them.
"""

import json
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from rioxarray.raster_array import RasterArray

from xdrain._algorithms.tiles.decoding import DEEPEST_METRES, HUGE, Heights, Storage
from xdrain._geo.axes import metres_in, spatial_dims
from xdrain._geo.geodesy import same_place
from xdrain._geo.grid import Grid, Raster, grid_mapping

#: Which call made the array.
PRODUCT = "xdrain_product"
#: A JSON list of the names of the variables that it was made from.
SOURCES = "xdrain_sources"
#: What was done to an elevation, as words in order.
CONDITIONING = "xdrain_conditioning"
#: How directions were routed.
ROUTING = "xdrain_routing"
#: The width and height of the cells that directions were found on.
CELL_SIZE = "xdrain_cell_size"
#: `Grid.anchor` of the grid that directions were found on.
ANCHOR = "xdrain_anchor"
#: The x and y of the points from which a sea was masked: a JSON list of pairs.
SEA_SEEDS = "xdrain_sea_seeds"
#: In the encoding only: the files that a result was read from, which no writer may replace.
FILES = "xdrain_files"
#: The attrs that are carried into files and out of them.
_LASTING = (
    *("long_name", "standard_name", "units"),
    *(PRODUCT, SOURCES, CONDITIONING, ROUTING, CELL_SIZE, ANCHOR, SEA_SEEDS),
)
#: On a store and its arrays until they are whole: JSON, with the format and the job's fingerprint.
UNFINISHED = "xdrain_unfinished"

#: The further markers of a filled DEM that came with several.
_MORE_NODATA = "xdrain_nodata"
_NODATA_KEYS = ("_FillValue", "nodata", "missing_value", _MORE_NODATA)
_STORAGE_KEYS = frozenset(
    "chunks preferred_chunks chunksizes shards compressor compressors filters serializer "
    "fill_value original_shape contiguous".split()
)
#: Declared by float results that need a finite marker and cannot keep their input's.
_SPARE_MARKER = -32768.0


@dataclass(frozen=True)
class Product:
    """A kind of result. Float results have NaN for nodata."""

    name: str
    long_name: str
    units: str | None = None
    nodata: int | None = None

    def attrs(self) -> dict[str, Any]:
        units = {} if self.units is None else {"units": self.units}
        return {"long_name": self.long_name, **units, PRODUCT: self.name}


ELEVATION = Product("elevation", "elevation")
DEPTH = Product("depression_depth", "depth of depressions")
DIRECTIONS = Product("flow_direction", "flow direction", nodata=255)
ACCUMULATION = Product("flow_accumulation", "cells that drain through the cell", "1", 0)
STREAMS = Product("streams", "stream cells")
#: The product of directions in another tool's encoding.
FOREIGN_CODES = "direction_codes"
WEIGHTED = Product("weighted_accumulation", "sum of the weights that drain through the cell")
AREA = Product("upstream_area", "area that drains through the cell", "m2")
BASINS = Product("basins", "drainage basin", nodata=0)
WATERSHED = Product("watershed", "first outlet downstream", nodata=0)
LINKS = Product("stream_links", "stream link", nodata=0)
ORDER = Product("stream_order", "stream order", nodata=0)
HAND = Product("hand", "height above the nearest drainage")
LENGTH = Product("flow_length", "flow length", "m")
TWI = Product("twi", "topographic wetness index")
SLOPE = Product("slope", "slope", "degree")
ASPECT = Product("aspect", "aspect", "degree")
HILLSHADE = Product("hillshade", "hillshade", nodata=0)
CURVATURE = Product("curvature", "curvature", "m-1")
TPI = Product("tpi", "topographic position index")
TRI = Product("tri", "terrain ruggedness index")
ROUGHNESS = Product("roughness", "roughness")
OPENNESS = Product("openness", "openness", "degree")
SKY_VIEW = Product("sky_view_factor", "sky view factor", "1")
COLOURS = Product("color_relief", "colour relief")
SINKS = Product("sinks", "cells where water leaves the surface")
#: Results that cannot stand for an elevation.
NOT_HEIGHTS = {FOREIGN_CODES} | {
    product.name for product in (DIRECTIONS, ACCUMULATION, STREAMS, LINKS, ORDER, BASINS, WATERSHED)
}


def _numbers(value: Any) -> list[Any]:
    if isinstance(value, str):
        value = value.strip("{}[] ").replace(",", " ").split()
    items = [] if value is None else np.ravel(value).tolist()
    try:
        return [float(item) if isinstance(item, str) else item for item in items]
    except ValueError:
        raise ValueError(f"the nodata value or packing {value!r} is not a number") from None


def _declared(source: dict[Any, Any]) -> list[Any]:
    values = (value for key in _NODATA_KEYS for value in _numbers(source.get(key)))
    return [value for value in values if np.isfinite(value)]


def _packing(source: dict[Any, Any]) -> tuple[float, float]:
    scale, offset = _numbers(source.get("scale_factor", 1)), _numbers(source.get("add_offset", 0))
    return float(scale[0]), float(offset[0])


def in_dtype(values: Iterable[Any], dtype: np.dtype[Any]) -> tuple[Any, ...]:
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
    return _packing(array.encoding) != (1, 0)


def storage_of(array: xr.DataArray) -> Storage:
    markers = _declared(array.attrs)
    if product_of(array) not in (None, ELEVATION.name) and "_FillValue" not in array.encoding:
        # Arithmetic keeps attrs and drops the encoding. What was nodata in counts is now a number.
        markers = _declared({**array.attrs, "nodata": None})
    if not was_packed(array):  # Otherwise the marker is in other units than the values.
        markers += _declared(array.encoding)
    return Storage(in_dtype(markers, array.dtype), *_packing(array.attrs))


def storage_when_opened(
    array: xr.DataArray, nodata: Iterable[float]
) -> tuple[Storage, tuple[Any, ...]]:
    """Return the storage of a decoded array, and its markers, given more markers in file units."""
    storage, extra = storage_of(array), list(nodata)
    scale, offset = (array.encoding.get(k, v) for k, v in (("scale_factor", 1), ("add_offset", 0)))
    decoded = np.array(extra, storage.dtype(array.dtype))
    decoded *= scale
    decoded += offset
    markers = in_dtype([*storage.markers, *decoded], array.dtype)
    declared = (*extra, *_declared(array.attrs), *_declared(array.encoding))
    return Storage(markers, storage.scale, storage.offset), declared


def height_unit(array: xr.DataArray, grid: Grid) -> float | None:
    """Return the metres in one unit of height, or None if the heights name an unknown unit."""
    named = str(array.attrs.get("units") or "").strip()
    if named and named.lower() not in ("unknown", "none", "unspecified"):
        return metres_in(named)
    projected = grid.crs is not None and grid.crs.is_projected and grid.unit != 1000
    return grid.unit if projected else 1.0


def heights_of(array: xr.DataArray, grid: Grid) -> Heights:
    declares = bool(_declared(array.attrs) or _declared(array.encoding))
    unit = min(height_unit(array, grid) or 1.0, 1.0)
    # Feet reach below -12,000 in the sea, but the usual markers must still be caught.
    return Heights(storage_of(array), declares, max(DEEPEST_METRES / unit, -30_000.0))


def storage_of_codes(array: xr.DataArray, directions: Iterable[int]) -> Storage:
    """Return the storage of another tool's codes, none of whose directions may be nodata."""
    storage = storage_of(array)
    if clash := set(storage.markers) & set(directions):
        raise ValueError(
            f"{clash.pop()} is declared as nodata, but in this encoding it is a direction. "
            "Check the encoding, or drop the declaration with rio.write_nodata(None)"
        )
    return storage


def height_unit_name(array: xr.DataArray, grid: Grid) -> str:
    """Name the unit of heights, for a result that is in the same."""
    if named := array.attrs.get("units"):
        return str(named)
    in_crs_unit = grid.crs is not None and height_unit(array, grid) != 1
    return grid.crs.axis_info[0].unit_name if grid.crs and in_crs_unit else "m"


def product_of(array: xr.DataArray) -> str | None:
    return array.attrs.get(PRODUCT)


def is_accumulation(array: xr.DataArray) -> bool:
    """Tell an accumulation from a mask that was made of one, and has its attrs."""
    tagged = product_of(array) in (ACCUMULATION.name, AREA.name)
    return tagged and array.dtype.itemsize == 8 and "_FillValue" in array.encoding


def as_foreign_codes(array: xr.DataArray) -> xr.DataArray:
    return array.assign_attrs({PRODUCT: FOREIGN_CODES})


def set_sources(result: xr.DataArray, sources: Iterable[Hashable]) -> None:
    if names := [str(name) for name in sources if name is not None]:
        result.attrs[SOURCES] = json.dumps(names)


def sources_of(array: xr.DataArray) -> list[str]:
    return list(json.loads(array.attrs.get(SOURCES, "[]")))


def conditioning_of(array: xr.DataArray) -> list[str]:
    return str(array.attrs.get(CONDITIONING, "")).split()


def sea_seeds_of(array: xr.DataArray) -> list[list[float]]:
    return list(json.loads(array.attrs.get(SEA_SEEDS, "[]")))


def with_sea_seeds(array: xr.DataArray, seeds: Iterable[Iterable[float]]) -> xr.DataArray:
    pairs = [*sea_seeds_of(array), *([float(x), float(y)] for x, y in seeds)]
    return array.assign_attrs({SEA_SEEDS: json.dumps(pairs)})


def describe(
    result: xr.DataArray, product: Product, sources: Iterable[Hashable] = (), **attrs: Any
) -> xr.DataArray:
    """Give a new array fresh attrs and encoding, so that it survives any of xarray's writers."""
    result, mapping, files = tidy(result), grid_mapping(result), result.encoding.get(FILES)
    if mapping is None:  # If the CRS was lost, later calls must know.
        attrs["grid_mapping"] = result.attrs.get("grid_mapping")
    result.attrs = {**product.attrs(), **{k: v for k, v in attrs.items() if v is not None}}
    set_sources(result, sources)
    result.encoding = {FILES: files} if files else {}
    if mapping is not None:
        others = [str(name) for name in result.coords if name not in result.dims]
        # Without "coordinates", a default reopen leaves the CRS behind as a data variable.
        result.encoding.update(grid_mapping=mapping, coordinates=" ".join(others))
    if result.dtype.kind == "f":
        _declare(result, np.nan, masked=True)
    elif product.nodata is not None:
        _declare(result, product.nodata, masked=False)
    return result


def _declare(result: xr.DataArray, nodata: Any, masked: bool) -> None:
    """Declare the value that marks nodata: in the array or, if that is ``masked``, in files."""
    # xarray refuses region writes of an array whose _FillValue is in its attrs. An unwritten
    # chunk reads as _FillValue in Zarr v2, and as fill_value in v3.
    result.encoding["_FillValue"] = result.encoding["fill_value"] = result.dtype.type(nodata)
    if not masked:
        result.attrs["nodata"] = result.dtype.type(nodata).item()


def _is_masked(array: xr.DataArray) -> bool:
    """Tell whether NaN has taken the place of the declared marker."""
    decoded = "dtype" in array.encoding and bool(_declared(array.encoding))
    return array.dtype.kind == "f" and (decoded or not _declared(array.attrs))


def _rio_nodata(accessor: Any, usual: Any = RasterArray.nodata) -> Any:
    """rioxarray takes an encoded _FillValue to mean NaN, and fails if the array holds integers."""
    array = accessor._obj
    if PRODUCT in array.attrs and accessor.encoded_nodata is not None and not _is_masked(array):
        return accessor.encoded_nodata
    return usual.fget(accessor)


# This changes nothing for any array but xdrain's own results.
RasterArray.nodata = property(_rio_nodata)  # type: ignore[assignment,method-assign]


def describe_elevation(
    result: xr.DataArray, original: xr.DataArray, step: str | None, as_stored: bool
) -> xr.DataArray:
    """Describe heights that were made from ``original``.

    If ``as_stored``, nodata has the original's form. Otherwise it is NaN. Either way a finite
    marker stays declared if one was, since that is what allows -9999 as a height.
    """
    steps = " ".join([*conditioning_of(original), *([step] if step else [])])
    kept: dict[str, Any] = {
        key: original.attrs.get(key) for key in ("units", "standard_name", SEA_SEEDS)
    }
    kept[CONDITIONING] = steps or None
    result = describe(result, ELEVATION, **kept)
    if not (_declared(original.attrs) or _declared(original.encoding)):
        return result
    markers = storage_of(original).markers
    if as_stored and markers and not _is_masked(original):
        _declare(result, markers[0], masked=False)
    elif result.dtype.kind == "f":
        safe = markers and (as_stored or markers[0] <= -9999)
        _declare(result, markers[0] if safe else _SPARE_MARKER, masked=True)
    if as_stored and len(markers) > 1:
        result.attrs[_MORE_NODATA] = " ".join(repr(marker.item()) for marker in markers[1:])
    return result


def describe_opened(
    result: xr.DataArray, attrs: dict[Any, Any], markers: Iterable[Any], packed: bool
) -> xr.DataArray:
    """Describe values that were read from a file as floats, with NaN in place of ``markers``."""
    result = describe(result, ELEVATION)
    result.attrs = {key: value for key, value in attrs.items() if key in _LASTING}
    if held := in_dtype(markers, result.dtype):
        # A marker that unpacking or arithmetic can turn into a value would swallow that value.
        remote = held[0] <= -9999 or held[0] > HUGE
        _declare(result, held[0] if remote and not packed else _SPARE_MARKER, masked=True)
    return result


def tidy(data: Raster) -> Raster:
    """Return a shallow copy whose variables have forgotten how a file laid them out."""
    data = data.copy(deep=False)
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    for variable in variables.values():
        variable.encoding = {k: v for k, v in variable.encoding.items() if k not in _STORAGE_KEYS}
    return data


#: The dimension of the eight shares of "mfd" directions, counter-clockwise from east.
NEIGHBOUR = "neighbour"
DIVERGENT = ("dinf", "mfd")


def direction_tags(grid: Grid, routing: str) -> dict[str, Any]:
    return {
        ROUTING: routing,
        CELL_SIZE: " ".join(map(repr, map(float, grid.steps))),
        ANCHOR: " ".join(map(repr, map(float, grid.anchor))) or None,
    }


def routing_of(directions: xr.DataArray, grid: Grid) -> str:
    """Return how directions were routed, if they are tagged and still on their own grid."""
    attrs = directions.attrs
    if ROUTING not in attrs or product_of(directions) != DIRECTIONS.name:
        raise ValueError(
            "this call needs flow directions, and the array is not tagged as such. Make them with "
            "flow_direction() or route(), or import another tool's with as_flow_direction()"
        )
    sizes = zip((grid.x, grid.y), _numbers(attrs[CELL_SIZE]), strict=True)
    resampled = any(
        axis.spacing and abs(axis.spacing[0] - size) > 2 * axis.spacing[1] + 1e-4 * size
        for axis, size in sizes
    )
    anchor = tuple(_numbers(attrs.get(ANCHOR)))
    if resampled or (anchor and grid.crs and not same_place(anchor, grid.crs)):
        raise ValueError(
            "the directions were resampled or reprojected, so they no longer point at the same "
            "neighbours. Resample the elevation instead, and find directions on that"
        )
    return str(attrs[ROUTING])


def meaning_of(array: xr.DataArray) -> list[Any]:
    """Return the metadata on which the results of calls depend."""
    storage = storage_of(array)
    place = np.round(Grid.of(array).anchor, 6) if spatial_dims(array) and array.size else None
    return [storage.markers, storage.scale, storage.offset, array.attrs.get("units"), place]


def for_zarr(variable: xr.Variable, layout: dict[str, Any]) -> None:
    """Set the encoding of a tidied variable to that of a new store."""
    variable.encoding.update(layout)
    nodata = variable.attrs.get("_FillValue", variable.encoding.get("_FillValue"))
    if nodata is not None:
        variable.encoding["fill_value"] = nodata


def for_geotiff(array: xr.DataArray) -> tuple[np.dtype[Any], Any]:
    """Return the dtype and the nodata of a file of this array."""
    dtype = np.dtype(
        {"bool": "uint8", "float16": "float32"}.get(array.dtype.name, array.dtype.name)
    )
    markers = storage_of(array).markers
    return dtype, markers[0].item() if markers else np.nan if dtype.kind == "f" else None


def tags_of(array: xr.DataArray) -> dict[str, str]:
    """Return the attrs that still hold in another file."""
    return {str(key): str(value) for key, value in array.attrs.items() if key in _LASTING}


def unpacked(dataset: xr.Dataset) -> xr.Dataset:
    """Apply any packing that is still in attrs: a region write would pack the values again."""
    dataset = dataset.copy(deep=False)
    for name, variable in list(dataset.variables.items()):
        if _packing(variable.attrs) == (1, 0):
            variable.attrs.pop("scale_factor", None)
            variable.attrs.pop("add_offset", None)
        elif variable.chunks is not None:
            decoded = xr.decode_cf(xr.Dataset({name: variable}), decode_coords=False)[name].variable
            for key in ("dtype", "scale_factor", "add_offset", "_FillValue", "missing_value"):
                decoded.encoding.pop(key, None)
            dataset[name] = decoded
    return dataset


def require_finished(data: xr.DataArray | xr.Dataset, what: str = "the array's store") -> None:
    if UNFINISHED in data.attrs:
        raise ValueError(
            f"{what} is unfinished: its writing was interrupted, or is still going on. "
            "Run the same job with resume=True (--resume) to finish it"
        )
