"""Lay the rasters of several files side by side, on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from affine import Affine

from xdrain._algorithms.tiles.box import Array, Box, DType
from xdrain._algorithms.tiles.decoding import COMMON_MARKER
from xdrain._geo.geodesy import same_place
from xdrain._geo.grid import Grid, georeferenced
from xdrain._io.credentials import shown
from xdrain._io.readers import FileReader, Source, placeholder
from xdrain._xarray.metadata import products, tags
from xdrain._xarray.metadata.units import height_unit


@dataclass(frozen=True)
class Piece:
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


def read_box(pieces: Sequence[Piece], box: Box, dtype: DType) -> Array:
    """Where pieces overlap, the last that has a value wins."""
    out = None
    for piece in pieces:
        target, values = piece.part(box)
        if out is None and values.shape == box.shape and values.dtype == dtype:
            out = values if len(pieces) == 1 else values.copy()
        else:
            out = np.full(box.shape, np.nan, dtype) if out is None else out
            np.copyto(out[target], values, where=~np.isnan(values))
    return np.full(box.shape, np.nan, dtype) if out is None else out


def _place(source: Source, grid: Grid, first: Source, base: Grid) -> tuple[int, int]:
    """Return the row and column of a source's corner, on the grid of the first."""
    own, origin = grid.transform, base.transform
    place = np.array([(own.f - origin.f) / origin.e, (own.c - origin.c) / origin.a])
    drift = (np.divide(grid.steps, base.steps) - 1) * grid.shape[::-1]
    if bool(grid.crs) != bool(base.crs) or (grid.crs and not same_place(base.anchor, grid.crs)):
        problem = "its CRS differs"
    elif np.abs(drift).max() > 0.05:
        problem = f"its cells are {grid.steps}, not {base.steps}"
    elif np.abs(place - place.round()).max() > 0.05:
        problem = "its cells are shifted by a part of a cell"
    elif len({tags.product_of(one.frame) or products.ELEVATION for one in (source, first)}) > 1:
        raise ValueError(
            f"{shown(source.path)} and {shown(first.path)} hold different things. "
            "Keep results apart from the tiles of a DEM"
        )
    elif height_unit(source.frame, base) != height_unit(first.frame, base):
        problem = "its heights are in another unit"
    else:
        return round(place[0]), round(place[1])
    raise ValueError(
        f"{shown(source.path)} does not fit the grid of {shown(first.path)}: {problem}. "
        "Warp the tiles to one grid first, for example with gdalwarp"
    )


def mosaic(sources: Sequence[Source]) -> tuple[xr.DataArray, list[Piece]]:
    """Return the frame of the whole, and each source's piece of it."""
    if len(sources) == 1:
        frame = sources[0].frame
        return frame, [Piece(sources[0].read, 0, 0, frame.shape[0], frame.shape[1])]
    grids = [Grid.of(source.frame) for source in sources]
    first = grids[0]
    places = [_place(*pair, sources[0], first) for pair in zip(sources, grids, strict=True)]
    top, left = (int(low) for low in np.min(places, axis=0))
    pieces = [
        Piece(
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
    frame = georeferenced(placeholder(shape, dtype), transform, crs)
    if crs is None and first.x.unit:
        for axis in "xy":
            frame[axis].attrs["units"] = sources[0].frame[first.x.dim].attrs["units"]
    return frame, pieces
