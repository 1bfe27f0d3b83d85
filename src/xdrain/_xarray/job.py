"""Carry one call from xarray objects to north-up arrays for the engine, and back."""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
import psutil
import xarray as xr
from numpy.typing import NDArray

from xdrain._algorithms.directions import compass
from xdrain._algorithms.tiles.box import MAX_TILE_CELLS, Box, Sweep
from xdrain._algorithms.tiles.decoding import Heights
from xdrain._geo.grid import Grid, with_crs_coordinate
from xdrain._graph.arrays import generate
from xdrain._graph.engine import Cells, Engine, Output
from xdrain._graph.layout import PerTile
from xdrain._graph.tiling import choose_tiles
from xdrain._xarray import metadata as meta
from xdrain._xarray import variables
from xdrain._xarray.lineage import files_of_unchunked
from xdrain._xarray.options import set_options

Other: TypeAlias = xr.DataArray | NDArray[Any] | Hashable | None
"""A further raster: an array on the same grid, or the name of a variable of the Dataset."""

#: The most memory that a call needs for each cell when it runs whole.
WORKING_BYTES = 48
#: cache="auto" retains rasters of up to this many cells.
_RETAINED_CELLS = 1 << 25


#: In place of a further raster that the call does without, whatever the Dataset holds.
ABSENT = object()


def fits_in_memory(cells: int, factor: int = 1) -> bool:
    return (
        cells <= MAX_TILE_CELLS
        and cells * factor * WORKING_BYTES <= psutil.virtual_memory().available / 2
    )


class Job:
    """One call on a DataArray or a Dataset.

    ``roles`` say which variable of a Dataset is the main input. ``others`` are the call's further
    rasters, each an array, the name of a variable, or None to look for it in the Dataset.
    """

    def __init__(
        self,
        data: xr.DataArray | xr.Dataset,
        options: Mapping[str, Any],
        *roles: str,
        **others: Any,
    ) -> None:
        options = dict(options)
        variable, self.name = options.pop("variable", None), options.pop("name", None)
        self.settings = set_options.current.updated(options)
        self.dataset: xr.Dataset | None = None
        if isinstance(data, xr.Dataset):
            meta.require_finished(data)
            self.dataset = variables.with_crs(data)
            if variable is None:
                self.main = variables.find(self.dataset, *roles)
            else:
                self.main = variables.select(self.dataset, variable)
        elif not isinstance(data, xr.DataArray):
            raise TypeError(
                f"expected an xarray DataArray or Dataset, not {type(data).__name__}. "
                'Wrap an array with xr.DataArray(values, dims=("y", "x"))'
            )
        elif variable is not None:
            raise ValueError("variable= chooses from a Dataset, and this is a DataArray")
        else:
            self.main = data
        _require_numbers(self.main, "the raster")
        meta.require_finished(self.main)
        self.main = with_crs_coordinate(
            self.main, {} if self.dataset is None else self.dataset.attrs
        )
        if self.main.attrs.get(meta.ROUTING) == "mfd":
            dim = meta.NEIGHBOUR if meta.NEIGHBOUR in self.main.dims else "band"  # From a GeoTIFF.
            if self.main.sizes.get(dim) != 8:
                raise ValueError(f"'mfd' directions need all eight shares along {meta.NEIGHBOUR!r}")
            self.main, *shares = (self.main.isel({dim: i}, drop=True) for i in range(8))
            others = {**{f"share {i + 1}": share for i, share in enumerate(shares)}, **others}
        self.grid = Grid.of(self.main)
        self.inputs: dict[str, tuple[xr.DataArray, Grid]] = {"main": (self.main, self.grid)}
        for role, given in others.items():
            if (array := self._other(role, given)) is not None:
                _require_numbers(array, role)
                meta.require_finished(array)
                self.inputs[role] = array, Grid.of(array)
                self.grid.require_same(self.inputs[role][1], role)
        self._files = files_of_unchunked(array for array, _ in self.inputs.values())
        self._plan()

    def _other(self, role: str, given: Any) -> xr.DataArray | None:
        if given is ABSENT:
            return None
        if isinstance(given, xr.DataArray):
            return given
        if isinstance(given, np.ndarray | da.Array | list):
            values = given if isinstance(given, da.Array) else np.asanyarray(given)
            dims = [dim for dim in self.main.dims if values.ndim > 2 or dim in self.grid.dims]
            if values.shape != tuple(self.main.sizes[dim] for dim in dims):
                raise ValueError(
                    f"{role} is on another grid: its shape is {values.shape}, not {self.main.shape}"
                )
            coords = {dim: self.main[dim].variable for dim in dims if dim in self.main.coords}
            return xr.DataArray(values, coords, dims)
        if self.dataset is not None and isinstance(given, str):
            return variables.select(self.dataset, given)
        if given is not None:
            raise ValueError(f"{role} must be a raster on the same grid, not {given!r:.60}")
        if self.dataset is not None and variables.candidates(self.dataset, role):
            found = variables.find(self.dataset, role, keyword=role)
            # Being the only other raster does not make a variable the heights.
            routed = str(found.name) in meta.sources_of(self.main)
            if (
                role != "elevation"
                or routed
                or meta.product_of(found)
                or variables.looks_like_elevation(found)
            ):
                return found
        return None

    def _plan(self) -> None:
        """Settle the leading dimensions, the engine and the tiles."""
        self.leading: dict[Hashable, int] = {}
        dims = {dim for array, _ in self.inputs.values() for dim in array.dims}
        # A scalar coordinate gives way to another input's dimension of that name.
        self.main = self.main.drop_vars(dims & set(self.main.coords) - set(self.main.dims))
        self._coords = dict(self.main.coords.variables)
        for role, (array, grid) in self.inputs.items():
            for dim in (dim for dim in array.dims if dim not in grid.dims):
                own = array.coords.variables.get(dim)
                known = self._coords.setdefault(dim, own) if own is not None else None
                size = self.leading.setdefault(dim, array.sizes[dim])
                if size != array.sizes[dim] or (known is not None and not known.equals(own)):
                    raise ValueError(f"{role} differs from the raster along {dim!r}")
        slices = math.prod(self.leading.values())
        cells = slices * math.prod(self.grid.shape)
        chunked = [pair for pair in self.inputs.values() if pair[0].chunks is not None]
        engine, cache = self.settings.engine, self.settings.cache
        self.tiled = engine == "tiled" or (
            engine == "auto" and (bool(chunked) or not fits_in_memory(cells))
        )
        if cache == "auto":
            cache = "retain" if cells <= _RETAINED_CELLS else "disk"
        self.engine = Engine(cache, self.settings.scratch_dir)
        if self.tiled:
            chunks = None
            for array, grid in chunked[:1]:
                chunks = tuple(array.variable.chunksizes[dim] for dim in grid.dims)
            tiles = choose_tiles(self.grid.shape, chunks, self.settings.tile_size, slices)
            # The short tile comes last in the input's own order, as Zarr requires.
            axes = zip(tiles, (self.grid.y, self.grid.x), strict=True)
            self._tiles = [sizes[::-1] if axis.flipped else sizes for sizes, axis in axes]
        elif cells // slices > MAX_TILE_CELLS:
            raise ValueError(
                f'engine="in_memory" takes at most {MAX_TILE_CELLS:,} cells: use engine="tiled"'
            )

    def array(self, role: str = "main") -> xr.DataArray:
        if role not in self.inputs:
            maker = ", such as that of route(threshold=...)" if role == "streams" else ""
            raise ValueError(
                f"this call needs {role}: pass {role}=, or call on a Dataset that has it{maker}"
            )
        return self.inputs[role][0]

    def stored(self, role: str = "main") -> Cells:
        """Return an input as it is stored, north-up, and in tiles if the job is tiled."""
        variable, grid = self.array(role).variable, self.inputs[role][1]
        if self.tiled:
            chunks: dict[Any, Any] = dict.fromkeys(variable.dims, 1)
            for axis, sizes in zip((grid.y, grid.x), self._tiles, strict=True):
                chunks[axis.dim] = sizes[::-1] if axis.flipped else sizes
            if variable.chunks is None:
                cells = variable.chunk(chunks).data
            else:
                cells = variable.data.rechunk(tuple(chunks.values()), method="tasks")
        else:
            cells = variable.values
        order = [variable.dims.index(d) for d in (*self.leading, *grid.dims) if d in variable.dims]
        cells = cells.transpose(order) if order != sorted(order) else cells
        if not cells.dtype.isnative:
            cells = cells.astype(cells.dtype.newbyteorder("="))
        index = (slice(None) if dim in variable.dims else None for dim in self.leading)
        return cells[(*index, *_flips(grid))]

    def _decoded(self, role: str, label: str, read: Callable[..., Any], dtype: Any) -> Cells:
        return self.engine.map(label, read, self.stored(role), dtype=dtype)

    def values(self, role: str = "main") -> Cells:
        """Return an input as floats, with NaN for nodata."""
        storage = meta.storage_of(self.array(role))
        return self._decoded(role, "values", storage.values, storage.dtype(self.array(role).dtype))

    def require_accumulation(self) -> None:
        if (product := meta.product_of(self.main)) in (meta.DIRECTIONS.name, meta.ELEVATION.name):
            raise ValueError(
                f"this call needs an accumulation, not {product}: call flow_accumulation() first"
            )

    def reader(self, role: str = "main") -> Heights:
        array = self.array(role)
        if array.dtype == bool or meta.product_of(array) in meta.NOT_HEIGHTS:
            found = "a boolean mask" if array.dtype == bool else meta.product_of(array)
            raise ValueError(f"this call needs elevations, not {found}")
        return meta.heights_of(*self.inputs[role])

    def heights(self, role: str = "main") -> Cells:
        """Return an input as checked heights, with NaN for nodata."""
        read = self.reader(role)
        return self._decoded(role, "heights", read, read.storage.dtype(self.array(role).dtype))

    def mask(self, role: str) -> Cells | None:
        if role not in self.inputs:
            return None
        if meta.is_accumulation(self.array(role)):
            raise ValueError(
                f"{role} must be a mask, not an accumulation: call streams() on it first"
            )
        return self._decoded(role, role, meta.storage_of(self.array(role)).mask, bool)

    def labels(self, role: str = "main") -> Cells:
        return self._decoded(role, "labels", meta.storage_of(self.array(role)).labels, np.int64)

    def stream_codes(self) -> Cells:
        """Return the main input's D8 codes on the streams, and nodata elsewhere."""
        self.array("streams")
        inputs = self.codes(), self.mask("streams")
        return self.engine.map("streams", compass.only_where, *inputs, dtype=np.uint8)

    def require_one_slice(self) -> None:
        if many := {dim: size for dim, size in self.leading.items() if size > 1}:
            raise ValueError(f"this call takes one 2-D raster, and this one also has {many}")

    @property
    def routing(self) -> str:
        return meta.routing_of(self.main, self.grid)

    def codes(self) -> Cells:
        """Return the main input as D8 codes."""
        if (routing := self.routing) in meta.DIVERGENT:
            raise ValueError(
                f"this call needs one path from each cell, and {routing!r} directions split. "
                'Use flow_direction("d8") or "rho8"'
            )
        read = partial(compass.read_codes, meta.storage_of(self.main))
        return self._decoded("main", "codes", read, np.uint8)

    def cell_sizes(self, halo: int = 0, shape_only: bool = False) -> PerTile:
        sizes = self.grid.proportions if shape_only else self.grid.cell_sizes
        rows: dict[tuple[int, int], Any] = {}

        def shared_along_row(box: Any) -> Any:
            return rows.setdefault(box[:2], sizes.around(box, halo))

        return PerTile(shared_along_row, sizes, halo)

    def drawn(self, label: str, function: Callable[..., Any], source: PerTile) -> Cells:
        """Return the float64 raster that ``function(box, source)`` makes of no other raster."""
        index = (None,) * len(self.leading)
        if not self.tiled:
            box = Box.whole(*self.grid.shape)
            return function(box, source.function(box))[index]
        tiles = PerTile(lambda box: partial(function, box, source.function(box)), function, source)
        return generate(label, tiles, tuple(self._tiles), np.float64)[index]

    def sweep(self, label: str, algorithm: Sweep, *inputs: Any, dtype: Any, halo: int = 0) -> Cells:
        return self.engine.sweep(label, algorithm, *inputs, outputs=[Output(dtype)], halo=halo)[0]

    def wrap(self, cells: Cells) -> xr.DataArray:
        """Give north-up cells the main input's dims, coords and order."""
        dims = [*self.leading, *self.grid.dims]
        order = [*(dim for dim in dims if dim not in self.main.dims), *self.main.dims]
        result = xr.DataArray(cells[(..., *_flips(self.grid))], dims=dims)
        result = result.transpose(*order).assign_coords(self.main.coords)
        result = result.assign_coords(
            {k: v for k, v in self._coords.items() if k not in result.coords}
        )
        tiles = result.variable.chunksizes
        for name, coord in list(result.coords.variables.items()) if tiles else ():
            if coord.chunks is not None:
                result.coords[name] = coord.chunk({dim: tiles[dim] for dim in coord.dims})
        result.attrs = (
            {"grid_mapping": self.main.attrs["grid_mapping"]} if self.grid.lost_crs else {}
        )
        result.encoding = {
            "grid_mapping": self.main.encoding.get("grid_mapping"),
            meta.FILES: self._files,
        }
        return result

    def with_channels(self, cells: Cells, dim: str, dtype: Any) -> xr.DataArray:
        """Wrap cells that each hold several values, and give those a new first dimension."""
        channels = xr.apply_ufunc(
            partial(_channels, dtype),
            self.wrap(cells),
            output_core_dims=[[dim]],
            dask="parallelized",
            output_dtypes=[dtype],
            dask_gufunc_kwargs={"output_sizes": {dim: cells.itemsize // np.dtype(dtype).itemsize}},
            keep_attrs=True,
        )
        return channels.transpose(dim, ...)

    def described(self, cells: Cells, product: meta.Product, **attrs: Any) -> xr.DataArray:
        sources = dict.fromkeys(array.name for array, _ in self.inputs.values())
        array = cells if isinstance(cells, xr.DataArray) else self.wrap(cells)
        result = meta.describe(array, product, sources, **attrs)
        result.name = product.name
        return result

    def result(self, cells: Cells, product: meta.Product, **attrs: Any) -> Any:
        return self._deliver(self.described(cells, product, **attrs))

    def elevation(self, cells: Cells, step: str, as_stored: bool = False) -> Any:
        """Return conditioned heights, in place of the main input."""
        result = meta.describe_elevation(self.wrap(cells), self.main, step, as_stored)
        result.name = self.main.name if self.main.name is not None else meta.ELEVATION.name
        if self.name not in (None, result.name):
            meta.set_sources(result, [result.name])
        return self._deliver(result)

    def _deliver(self, result: xr.DataArray) -> Any:
        if self.name is not None:
            result.name = self.name
        return result if self.dataset is None else self.collect(result)

    def collect(self, *results: xr.DataArray, replacing: Hashable = None) -> xr.Dataset:
        """Return the Dataset with the results, and with the sinks that they respect."""
        dataset = xr.Dataset() if self.dataset is None else self.dataset
        if "sinks" in self.inputs and not self._is_own("sinks"):
            sinks = meta.describe(self.wrap(self._spread(self.mask("sinks"))), meta.SINKS)
            results = (*results, sinks.rename(meta.SINKS.name))
        replaced = [replacing, *(result.name for result in results)]
        return variables.with_results(variables.without(dataset, replaced), results)

    def _is_own(self, role: str) -> bool:
        """Tell whether the input is the Dataset's variable of that name."""
        own = None if self.dataset is None else self.dataset.variables.get(role)
        return own is self.array(role).variable

    def _spread(self, cells: Cells) -> Cells:
        shape = (*self.leading.values(), *self.grid.shape)
        if not self.tiled:
            return np.broadcast_to(cells, shape)
        return da.broadcast_to(cells, shape, (*[1] * len(self.leading), *cells.chunks[-2:]))


def _channels(dtype: Any, cells: Any) -> Any:
    return cells[..., None].view(dtype)


def _flips(grid: Grid) -> list[slice]:
    return [slice(None, None, -1 if axis.flipped else None) for axis in (grid.y, grid.x)]


def _require_numbers(array: xr.DataArray, what: str) -> None:
    if array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "SUTO" else "other values"
        raise ValueError(f"{what} must hold real numbers, not {kind} (dtype {array.dtype})")
