"""Plan one raster from many files: its grid, and the pieces that each of its tiles is made from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import xarray as xr

from xdrain._algorithms.tiles.box import Array, Box, DType, Window
from xdrain._geo.grid import Grid, georeferenced
from xdrain._geo.projecting import in_degrees
from xdrain._io.credentials import shown
from xdrain._io.mosaics.aligned_groups import AlignedGroup, aligned_groups
from xdrain._io.mosaics.cracks import CRACK_HALO, may_have_cracks
from xdrain._io.mosaics.overlaying import GroupPieces, MosaicTile
from xdrain._io.mosaics.pieces import FIRST_RANK, DecodedParts, Piece, Screen
from xdrain._io.mosaics.source_files import (
    CONTINUOUS,
    Content,
    SourceFile,
    content_of,
    on_one_turn,
    require_alike,
    require_one_vertical_datum,
)
from xdrain._io.mosaics.target import GridRequest, TargetGrid, finest_first
from xdrain._io.mosaics.warping import Warp, transform_of
from xdrain._io.readers.source import OpenedRaster, placeholder
from xdrain._xarray.metadata import nodata, tags
from xdrain._xarray.metadata.units import height_unit, height_unit_name, holds_depths


class _Placed(NamedTuple):
    """A group's pieces. Each array has a row for each piece: a window of the target grid."""

    pieces: list[Piece]
    warp: Warp | None
    #: Where they may give a cell its value.
    covers: Array
    #: Where they may have any bearing on one.
    reaches: Array


@dataclass(frozen=True)
class Mosaic:
    """The plan of one raster of many files. It has read only their headers."""

    groups: Sequence[_Placed]
    #: The result's cells, on the target grid.
    window: Window
    dtype: DType
    content: Content
    #: The source that gives the result its name and attrs.
    first: OpenedRaster
    #: None if the result has the first source's own coordinates.
    target: TargetGrid | None

    @property
    def is_warped(self) -> bool:
        return any(group.warp for group in self.groups)

    def tile_at(self, box: Box) -> MosaicTile:
        window = box.window.moved(self.window.top, self.window.left)
        halo = CRACK_HALO * (len(self.groups) > 1)
        near = window.grown(halo, halo)
        layers = [
            GroupPieces([pieces[i] for i in np.flatnonzero(near.touches(reaches))], warp)
            for pieces, warp, covers, reaches in self.groups
            if near.touches(covers).any()
        ]
        return MosaicTile(layers, window, self.dtype, self.content in CONTINUOUS)

    def frame(self) -> xr.DataArray:
        """Return the result's name, attrs and coordinates, around a placeholder."""
        first = self.first.frame
        if self.target is None:
            top, bottom, left, right = self.window
            return first[top:bottom, left:right]
        transform, grid = transform_of(self.window, self.target.transform), Grid.of(first)
        frame = georeferenced(
            placeholder(self.window.shape, self.dtype), transform, self.target.crs
        )
        if self.target.crs is None and grid.x.unit:
            for axis in "xy":
                frame[axis].attrs["units"] = first[grid.x.dim].attrs["units"]
        frame.name, frame.attrs = first.name, dict(first.attrs)
        frame.encoding[tags.STORED_AS] = nodata.stored_as(first)
        if self.is_warped:  # Resampling makes new pits.
            frame.attrs.pop(tags.CONDITIONING, None)
        if height_unit(frame, Grid.of(frame)) != height_unit(first, grid):  # The old CRS gave it.
            frame.attrs["units"] = height_unit_name(first, grid)
        if holds_depths(first, grid) and not holds_depths(frame, Grid.of(frame)):
            frame.attrs["positive"] = "down"
        return frame


def mosaic(
    by_argument: Sequence[Sequence[OpenedRaster]], request: GridRequest, parts: DecodedParts
) -> Mosaic:
    """Plan the mosaic of the files that each of a user's paths and patterns stands for."""
    numbered = [
        (source, argument) for argument, sources in enumerate(by_argument) for source in sources
    ]
    if len(numbered) == 1 and request == GridRequest():
        source = numbered[0][0]
        return _one_file(source, Window(0, source.frame.shape[0], 0, source.frame.shape[1]), parts)
    files = [SourceFile.of(source, i, argument) for i, (source, argument) in enumerate(numbered)]
    content = content_of(files)
    require_alike(files, content)
    require_one_vertical_datum(files, request.crs)
    target = _target(files, request)
    first = min(target.groups, key=lambda group: group is not target.base).first
    if content == "directions" and target.mappings:
        raise ValueError(
            f"{next(iter(target.mappings)).first.name} holds flow directions, which would no "
            "longer point at the same neighbours on another grid. For a coarser grid, use "
            "upscale(). For another CRS, warp the elevation and route that"
        )
    is_crop = target.base and len(target.groups) == len(target.base.windows) == 1
    if is_crop and (first.crs, first.transform) == (target.crs, files[0].transform):
        whole = _piece(first, first.window, FIRST_RANK)
        return _one_file(first.source, whole.stored(target.window), parts)

    ranks = _ranks(target.groups)
    groups = [_placed(group, target, ranks, content, parts) for group in target.footprints]
    dtype = np.result_type(*{file.source.frame.dtype for file in files})
    return Mosaic(groups, target.window, dtype, content, first.source, target)


def _one_file(source: OpenedRaster, window: Window, parts: DecodedParts) -> Mosaic:
    height, width = source.frame.shape
    pieces = parts.of(Piece(source.read, shown(source.path), Window(0, height, 0, width)), source)
    windows = np.array([piece.window for piece in pieces])
    group = _Placed(pieces, None, windows, windows)
    return Mosaic([group], window, source.frame.dtype, "heights", source, None)


def _target(files: Sequence[SourceFile], request: GridRequest) -> TargetGrid:
    if request.crs and files[0].crs is None:
        raise ValueError(
            f"crs= is the CRS to warp to, and {files[0].name} has none to warp from. Declare it "
            "first: with --crs, gdal_edit -a_srs, or rio.write_crs on the result"
        )
    if any(map(in_degrees, {request.crs, *(file.crs for file in files)})):
        groups = aligned_groups(on_one_turn(files, None))
    else:
        groups = aligned_groups(files)
    degrees = in_degrees(request.crs or finest_first(groups, None)[0].crs)
    request = request.ordered(degrees)
    if degrees and request.bounds:
        groups = aligned_groups(on_one_turn(files, (request.bounds[0], request.bounds[2])))
    return TargetGrid.of(groups, request)


def _ranks(groups: Sequence[AlignedGroup]) -> dict[SourceFile, int]:
    """Files of one group that follow each other share a rank, which spares the warp some work."""
    group_of = {file: group for group in groups for file in group.windows}
    runs = groupby(sorted(group_of, key=lambda file: file.number), group_of.get)
    return {file: rank for rank, (_, run) in enumerate(runs, FIRST_RANK) for file in run}


def _piece(file: SourceFile, window: Window, rank: int) -> Piece:
    flips = file.grid.y.flipped, file.grid.x.flipped
    doubtful = not np.isfinite(file.source.markers).any()
    return Piece(file.source.read, file.name, window, flips, rank, doubtful)


def _placed(
    group: AlignedGroup,
    target: TargetGrid,
    ranks: dict[SourceFile, int],
    content: Content,
    parts: DecodedParts,
) -> _Placed:
    cracked = content in CONTINUOUS and may_have_cracks(list(group.windows.values()))
    interpolated = cracked or bool(target.mappings)
    # On a map, the two ends of a group that goes round the globe meet.
    period = None if in_degrees(target.crs) else group.period
    turns, margin = (-period, period, 0) if period else (0,), group.extent.grown(0, 1)
    pieces: list[tuple[Piece, SourceFile]] = []
    for file in sorted(group.windows, key=lambda file: file.number):
        piece = _piece(file, group.windows[file], ranks[file])
        if interpolated and content == "heights":
            piece = replace(piece, screen=Screen.of(file))
        for part in parts.of(piece, file.source):
            windows = (part.window.moved(0, columns) for columns in turns)
            pieces += [(replace(part, window=at), file) for at in windows if (at & margin).size]

    def places(rows: int, cols: int) -> Array:
        windows = ((piece.window.grown(rows, cols), file) for piece, file in pieces)
        return np.array([target.place(group, window, file) for window, file in windows])

    # The headers show a crack between files, but not a join within their overlap.
    halo = CRACK_HALO * (content in CONTINUOUS and len(group.windows) > 1)
    covers = places(halo, halo)
    if group is target.base:
        return _Placed([piece for piece, _ in pieces], None, covers, covers)
    mapping, footprint = target.mappings[group], target.footprints[group]
    warp = Warp(mapping, group.extent, footprint, target.extent, content)
    # The kernel reaches a cell's span, and mirrors at an edge. The rest is room for it to vary.
    span = mapping.span(*(footprint & target.window).points(3))
    reaches = places(*(3 * math.ceil(cells + 1) + halo for cells in span))
    outward = np.array([-1, 1, -1, 1])
    reaches = np.fmax(reaches * outward, covers * outward) * outward
    return _Placed([piece for piece, _ in pieces], warp, covers + outward, reaches + 2 * outward)
