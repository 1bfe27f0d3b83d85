"""A Dataset as the files of a Zarr group. xarray makes each of them, in memory."""

import json
import uuid
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, starmap

import dask.array as da
import numcodecs
import numpy as np
import xarray as xr
import zarr
from zarr.abc.buffer import Buffer
from zarr.buffer import cpu
from zarr.codecs import BloscCodec
from zarr.storage import MemoryStore

from xdrain._algorithms.tiles.box import Array
from xdrain._geo.axes import spatial_dims
from xdrain._graph.ancestry import rechunked
from xdrain._graph.layout import Chunks, Index, choose_tiles
from xdrain._graph.writes import Writers
from xdrain._io.stores.contents import in_publishing_order, is_document
from xdrain._io.stores.groups import group_document, quietly
from xdrain._xarray.metadata.describing import tidy
from xdrain._xarray.metadata.storing import for_zarr
from xdrain._xarray.options import set_options

_INNER_CHUNK = 512


@dataclass(frozen=True)
class StoreFiles:
    """Those of a group or an array, by their keys in its folder."""

    #: The metadata, in the order in which it is published.
    documents: dict[str, bytes]
    #: Of arrays that are not lazy, such as x and y.
    small_chunks: dict[str, bytes]
    tiles: set[str]

    @property
    def keys(self) -> set[str]:
        return {*self.documents, *self.small_chunks, *self.tiles}


@dataclass(frozen=True)
class StoreLayout:
    """Every file of the store that a Dataset becomes, and the writer of each tile."""

    #: All but the tiles, by key.
    files: dict[str, bytes]
    #: The lazy variables. Each of their tiles is one file.
    tiled: dict[str, xr.Variable]
    #: For each of them, what gives the key of a tile.
    key_of: Mapping[str, Callable[[Index], str]]
    zarr_format: int

    @classmethod
    def of(
        cls, dataset: xr.Dataset, zarr_format: int, shards: bool, consolidated: bool
    ) -> "StoreLayout":
        tiled = {
            str(name): var for name, var in dataset.variables.items() if var.chunks is not None
        }
        empty = dataset.copy(deep=False)
        for name in tiled:
            _prepare(empty.variables[name], zarr_format, shards)
        files: dict[str, Buffer] = {}
        store = MemoryStore(files)
        with quietly():
            empty.to_zarr(store, compute=False, consolidated=consolidated, zarr_format=zarr_format)
        keys = {
            name: partial(
                _tile_key, name, zarr.open_array(store, path=name).metadata.encode_chunk_key
            )
            for name in tiled
        }
        return cls({key: file.to_bytes() for key, file in files.items()}, tiled, keys, zarr_format)

    def part(self, name: str) -> StoreFiles:
        """Return the files of one array or, given no name, of the whole group."""
        prefix = f"{name}/" if name else ""
        own = {key[len(prefix) :]: self.files[key] for key in self.files if key.startswith(prefix)}
        tiles = (
            self.key_of[array](index)
            for array, variable in self.tiled.items()
            if name in ("", array)
            for index in np.ndindex(variable.data.numblocks)
        )
        return StoreFiles(
            {key: own[key] for key in in_publishing_order(filter(is_document, own))},
            {key: own[key] for key in own if not is_document(key)},
            {key[len(prefix) :] for key in tiles},
        )

    def storage(self) -> dict[str, object]:
        """Return all on which the bytes of a tile depend, besides its values."""
        facts: dict[str, object] = {}
        for name, variable in self.tiled.items():
            document = json.loads(
                self.files.get(f"{name}/.zarray") or self.files[f"{name}/zarr.json"]
            )
            document.pop("attributes", None)
            packing = ("scale_factor", "add_offset", "_FillValue", "missing_value")
            facts[name] = document, [variable.encoding.get(key) for key in packing]
        return facts

    def writers(
        self, name: str, put: Callable[[str, Buffer], object], done: Collection[str] = ()
    ) -> tuple[da.Array, Writers]:
        """Return a variable's cells and, for each tile not yet done, how to ``put`` its file."""
        variable = self.tiled[name]
        documents = {
            key: file
            for key, file in self.files.items()
            if key.startswith(f"{name}/") and is_document(key)
        }
        array = _Array(name, tuple(map(str, variable.dims)), documents, self.zarr_format)
        return variable.data, _TileWriters(
            array, variable.data.chunks, self.key_of[name], put, done
        )


def _tile_key(name: str, encode: Callable[[Index], str], index: Index) -> str:
    return f"{name}/{encode(index)}"


def _prepare(variable: xr.Variable, zarr_format: int, shards: bool) -> None:
    """Give a variable its encoding, and cells that cost nothing."""
    codec: object = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)
    if zarr_format == 3:
        codec = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
    tile = variable.data.chunksize
    layout: dict[str, object] = {"chunks": tile, "compressors": [codec]}
    if shards:
        layout.update(shards=tile, chunks=tuple(map(_inner_chunk, tile)))
    for_zarr(variable, layout)
    name = f"empty-{uuid.uuid4().hex}"  # dask would take milliseconds to hash one.
    variable.data = da.empty(variable.shape, dtype=variable.dtype, chunks=-1, name=name)


def _inner_chunk(side: int) -> int:
    divisors = (n for n in range(min(side, _INNER_CHUNK), _INNER_CHUNK // 8, -1) if side % n == 0)
    return next(divisors, side)


@dataclass(frozen=True)
class _Array:
    name: str
    dims: tuple[str, ...]
    documents: Mapping[str, bytes]
    zarr_format: int


class _TileWriters(Writers):
    """The writer of each tile that is not done. A planet has too many to keep them all."""

    def __init__(
        self,
        array: _Array,
        chunks: Chunks,
        key_of: Callable[[Index], str],
        put: Callable[[str, Buffer], object],
        done: Collection[str],
    ) -> None:
        self._array, self._key_of, self._put = array, key_of, put
        self._slices = [list(starmap(slice, pairwise([0, *accumulate(sizes)]))) for sizes in chunks]
        self._is_wanted = np.ones(tuple(map(len, chunks)), bool)
        for index in np.ndindex(self._is_wanted.shape) if done else ():
            self._is_wanted[index] = self._key_of(index) not in done

    def __getitem__(self, index: Index) -> Callable[[Array], object]:
        if not self._is_wanted[index]:
            raise KeyError(index)
        region = tuple(slices[i] for slices, i in zip(self._slices, index, strict=True))
        return partial(_write, self._array, region, self._key_of(index), self._put)

    def __iter__(self) -> Iterator[Index]:
        return (index for index in np.ndindex(self._is_wanted.shape) if self._is_wanted[index])

    def __len__(self) -> int:
        return int(self._is_wanted.sum())


def _write(
    array: _Array,
    region: tuple[slice, ...],
    key: str,
    put: Callable[[str, Buffer], object],
    tile: Array,
) -> object:
    """A region write opens its store anew. With the metadata in memory, that costs no request."""
    documents = dict([group_document(array.zarr_format), *array.documents.items()])
    files: dict[str, Buffer] = {name: cpu.Buffer.from_bytes(documents[name]) for name in documents}
    xr.Dataset({array.name: (array.dims, tile)}).to_zarr(
        MemoryStore(files),
        region=dict(zip(array.dims, region, strict=True)),
        mode="r+",
        consolidated=False,
        zarr_format=array.zarr_format,
        write_empty_chunks=True,  # Or the files would not show which tiles are done.
    )
    return put(key, files.pop(key))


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
            variable.data = rechunked(variable.data, variable.data.chunksize)
    return dataset
