"""Open one file, or many tiles as one mosaic."""

import glob
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import fsspec
import numpy as np
import xarray as xr
from affine import Affine

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.decoding import COMMON_MARKER
from xdrain._geo.geodesy import same_place
from xdrain._geo.grid import Grid, georeferenced
from xdrain._graph.arrays import generate
from xdrain._graph.layout import PerTile
from xdrain._graph.tiling import choose_tiles, split
from xdrain._io.credentials import is_remote, shown, storage_settings
from xdrain._io.readers import FileReader, Source, open_source
from xdrain._xarray import metadata as meta
from xdrain._xarray.lineage import record, version_of
from xdrain._xarray.options import set_options

Path: TypeAlias = str | os.PathLike[str]

#: Files that accompany rasters, and that a pattern such as "tiles/*" is not meant to match.
_SIDECARS = (".aux.xml", ".ovr", ".msk", ".prj", ".tfw", ".hdr")
#: A file that stores whole rows is read in bands of about this many cells.
_BAND_CELLS = 1 << 22


def open_dem(
    path: Path | Sequence[Path],
    variable: Hashable | None = None,
    nodata: float | None = None,
    *,
    tile_size: int | tuple[int, int] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> xr.DataArray:
    """Open a raster, or many tiles of one, as a lazy 2-D array of floats with NaN for nodata.

    Parameters
    ----------
    path
        A file or URL that GDAL reads, a NetCDF file or a Zarr store; or a glob pattern or a list
        of them. Tiles must share one grid. Gaps between them are nodata. Where they overlap, the
        last one that has a value wins.
    variable
        Which variable, or which band (its number from 1, or its description).
    nodata
        A value that marks nodata, besides any that the file declares.
    tile_size
        The chunks of the result. See `set_options`.
    storage_options
        For fsspec, to reach a remote Zarr store or to expand a remote pattern. These, and GDAL's
        settings from the environment or a `rasterio.Env`, travel to the workers.

    Examples
    --------
    >>> dem = open_dem("tiles/*.tif")  # doctest: +SKIP
    """
    if nodata is not None and (not isinstance(nodata, Real) or isinstance(nodata, bool)):
        raise ValueError(f"nodata must be a number, not {nodata!r}")
    settings = set_options.current.updated({} if tile_size is None else {"tile_size": tile_size})
    extra: list[float] = [] if nodata is None else [nodata]
    sources = [
        open_source(one, variable, extra, storage_options) for one in expand(path, storage_options)
    ]
    first = sources[0]
    if len(sources) == 1:
        frame, pieces = (
            first.frame,
            [_Piece(first.read, 0, 0, first.frame.shape[0], first.frame.shape[1])],
        )
    else:
        frame, pieces = _mosaic(sources)

    tiles = choose_tiles(
        frame.shape, tuple((side,) for side in first.block), settings.tile_size, keep=False
    )
    chunks = tiles
    if len(sources) == 1 and first.block[1] == frame.shape[1] > 2 * tiles[1][0]:
        # Each tile would decode whole rows, so read the rows once and cut them up.
        rows = max(first.block[0], min(tiles[0][0], _BAND_CELLS // frame.shape[1]), 1)
        chunks = split(frame.shape[0], rows), (frame.shape[1],)
    corners = np.array([(p.top, p.top + p.height, p.left, p.left + p.width) for p in pieces]).T

    def reader(box: Box) -> Any:
        top, bottom, left, right = corners
        near = (top < box.bottom) & (bottom > box.top) & (left < box.right) & (right > box.left)
        return partial(_read, [pieces[i] for i in np.flatnonzero(near)], box, frame.dtype)

    files = tuple(dict.fromkeys(file for source in sources for file in source.read.files))
    identity = list(map(version_of, files)), variable, nodata
    source = PerTile(reader, identity)
    cells = generate("open_dem", source, chunks, frame.dtype).rechunk(tiles, method="tasks")
    markers = [marker for source in sources for marker in source.markers]
    packed = any(source.packed for source in sources)
    dem = meta.describe_opened(frame.copy(deep=False, data=cells), first.attrs, markers, packed)
    dem.encoding[meta.FILES] = tuple(map(shown, files))
    record(dem, "open_dem", identity)
    return dem.rename(first.frame.name or meta.product_of(dem) or meta.ELEVATION.name)


def expand(path: Path | Sequence[Path], storage_options: Any = None) -> list[str]:
    """Return the absolute paths that a path, a pattern or a list of them stands for."""
    paths = []
    for item in [path] if isinstance(path, str | os.PathLike) else path:
        name = os.path.expanduser(os.fspath(item))
        if os.path.exists(name):
            paths.append(os.path.abspath(name))
        elif (is_remote(name) and "*" not in shown(name)) or ':"' in name:
            paths.append(name)  # The second is how GDAL names a subdataset.
        elif found := sorted(_matches(name, storage_options)):
            rasters = [one for one in found if not one.lower().endswith(_SIDECARS)]
            paths += rasters or found
        else:
            problem = "no file matches" if glob.has_magic(name) else "there is no file"
            raise FileNotFoundError(f"{problem} {shown(name)}")
    if not paths:
        raise ValueError("the list of files to open is empty")
    return list(dict.fromkeys(paths))


def _matches(pattern: str, storage_options: Any) -> Iterable[str]:
    if not is_remote(pattern):
        return map(os.path.abspath, glob.glob(pattern, recursive=True))
    files, path = fsspec.url_to_fs(pattern, **storage_settings(pattern, storage_options))
    return map(files.unstrip_protocol, files.glob(path))


@dataclass(frozen=True)
class _Piece:
    """A source's place in the mosaic."""

    read: FileReader
    top: int
    left: int
    height: int
    width: int
    flips: tuple[bool, bool] = (False, False)
    #: Whether the source declares no nodata, so that only other tiles would vouch for a -9999.
    doubtful: bool = False

    def part(self, box: Box) -> tuple[tuple[slice, ...], Array]:
        """Return where the source overlaps the box, and its values there."""
        target, window = [], []
        for start, size, low, high, flip in (
            (self.top, self.height, box.top, box.bottom, self.flips[0]),
            (self.left, self.width, box.left, box.right, self.flips[1]),
        ):
            first, last = max(low - start, 0), min(high - start, size)
            target.append(slice(start + first - low, start + last - low))
            window.append(slice(size - last, size - first) if flip else slice(first, last))
        values = self.read(*window)
        if self.doubtful and (values == COMMON_MARKER).any():
            raise ValueError(
                f"{shown(self.read.path)} holds {COMMON_MARKER} and declares no nodata. "
                f"If it marks nodata, say so: nodata={COMMON_MARKER} (--nodata {COMMON_MARKER})"
            )
        return tuple(target), np.flip(values, tuple(np.flatnonzero(self.flips)))


def _read(pieces: Sequence[_Piece], box: Box, dtype: Any) -> Array:
    out = None
    for piece in pieces:
        target, values = piece.part(box)
        if out is None and values.shape == box.shape and values.dtype == dtype:
            out = values if len(pieces) == 1 else values.copy()
        else:
            out = np.full(box.shape, np.nan, dtype) if out is None else out
            np.copyto(out[target], values, where=~np.isnan(values))
    return np.full(box.shape, np.nan, dtype) if out is None else out


def _mosaic(sources: Sequence[Source]) -> tuple[xr.DataArray, list[_Piece]]:
    grids = [Grid.of(source.frame) for source in sources]
    first = grids[0]
    places = []
    for source, grid in zip(sources, grids, strict=True):
        own, origin = grid.transform, first.transform
        place = np.array([(own.f - origin.f) / origin.e, (own.c - origin.c) / origin.a])
        drift = (np.divide(grid.steps, first.steps) - 1) * grid.shape[::-1]
        units = {
            meta.height_unit(s.frame.assign_attrs(s.attrs), first) for s in (source, sources[0])
        }
        if bool(grid.crs) != bool(first.crs) or (
            grid.crs and not same_place(first.anchor, grid.crs)
        ):
            problem = "its CRS differs"
        elif np.abs(drift).max() > 0.05:
            problem = f"its cells are {grid.steps}, not {first.steps}"
        elif np.abs(place - place.round()).max() > 0.05:
            problem = "its cells are shifted by a part of a cell"
        elif (
            len({s.attrs.get(meta.PRODUCT, meta.ELEVATION.name) for s in (source, sources[0])}) > 1
        ):
            raise ValueError(
                f"{shown(source.path)} and {shown(sources[0].path)} hold different things. "
                "Keep results apart from the tiles of a DEM"
            )
        elif len(units) > 1:
            problem = "its heights are in another unit"
        else:
            places.append((round(place[0]), round(place[1])))
            continue
        raise ValueError(
            f"{shown(source.path)} does not fit the grid of {shown(sources[0].path)}: {problem}. "
            "Warp the tiles to one grid first, for example with gdalwarp"
        )
    top, left = (int(low) for low in np.min(places, axis=0))
    pieces = [
        _Piece(
            source.read,
            row - top,
            col - left,
            *grid.shape,
            (grid.y.flipped, grid.x.flipped),
            not np.isfinite(source.markers).any(),
        )
        for source, grid, (row, col) in zip(sources, grids, places, strict=True)
    ]
    shape = max(p.top + p.height for p in pieces), max(p.left + p.width for p in pieces)
    dtype = np.result_type(*{source.frame.dtype for source in sources})
    # Each corner is that of a source, so that the coordinates do not depend on the files' order.
    west = next(g for g, p in zip(grids, pieces, strict=True) if p.left == 0).transform
    north = next(g for g, p in zip(grids, pieces, strict=True) if p.top == 0).transform
    transform = Affine(west.a, 0, west.c, 0, north.e, north.f)
    crs = sources[0].frame.rio.crs or first.crs
    frame = georeferenced(np.broadcast_to(np.zeros((), dtype), shape), transform, crs)
    for axis in "xy" if crs is None and first.x.unit else "":
        frame[axis].attrs["units"] = sources[0].frame[first.x.dim].attrs["units"]
    return frame, pieces
