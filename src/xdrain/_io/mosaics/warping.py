"""Resample a group of files onto another grid, with GDAL.

What GDAL gives a cell depends on the window that it is asked for: it interpolates the transform
along each row, and sizes its kernel by the window's shape. So the windows here are fixed blocks of
the result's grid, which a tile takes whole, and the kernel's size is given.

GDAL's own WarpedVRT can be made as exact across tiles, and takes 0.4 to 0.9 of the time. But it
reads the files for itself, so their cells cannot be mended first. A crack between two files stayed
nodata, where every river would end. And where 10 m cells met 40 m ones, a plane got a step of 1.5
m.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import rasterio
from affine import Affine
from rasterio.io import DatasetWriter
from rasterio.session import DummySession
from rasterio.warp import Resampling, reproject

from xdrain._algorithms.tiles.box import Array, DType, Window
from xdrain._geo.projecting import CoordinateOperation, mapped, nearest_turn
from xdrain._io.mosaics.cracks import extended
from xdrain._io.mosaics.pieces import UNCOVERED, Pieces, Ranked
from xdrain._io.mosaics.source_files import Content

#: A cell whose centre is on the edge between two others is in the western or northern, despite
#: rounding. This part of a cell settles it.
TIE = 1e-6

_BLOCK_SIDE = 512
#: Blocks are halved until GDAL's straight lines are this near the truth, in the group's cells.
_BEND = 1 / 32
#: A block is measured at this many points along each side.
_PROBES = 9
#: No more of a group's cells are read at once.
_MOST_CELLS = 6 << 20
#: Where a cell spans more of the group's than this, those are averaged in squares first.
_WIDEST_KERNEL = 16
_LONGEST_STRIDE = 2048

# GDAL is given the operation, so it needs of a CRS only whether its x goes round the globe.
_PLANE = 'LOCAL_CS["plane",UNIT["metre",1]]'
_GLOBE = "OGC:CRS84"


class _WarpBlock(NamedTuple):
    """A window of the result that GDAL warps in one call."""

    target: Window
    #: The cells that it is made from, each of which stands for ``stride`` of the group's.
    source: Window
    stride: tuple[int, int]
    #: How many rows and columns of those a cell of the target spans, and at least one.
    span: tuple[float, float]

    @property
    def reach(self) -> tuple[int, int]:
        return math.ceil(self.span[0]) + 1, math.ceil(self.span[1]) + 1


@dataclass(frozen=True)
class CellTransform:
    """Between the cells of a group and those of a target grid."""

    source: Affine
    target: Affine
    operation: CoordinateOperation
    #: Whether the x of each is a longitude.
    in_degrees: tuple[bool, bool]
    #: The x of the group's middle.
    middle: float

    def to_target(self, cols: Array, rows: Array, longitude: float) -> tuple[Array, Array]:
        """``longitude`` tells on which turn of the globe the points lie."""
        x, y = self.operation.forward(*mapped(self.source, cols, rows))
        if self.in_degrees[1] and self.operation.pipeline:
            x = nearest_turn(x, longitude)
        return mapped(~self.target, x, y)

    def to_source(self, cols: Array, rows: Array) -> tuple[Array, Array]:
        there = mapped(self.target, cols, rows)
        x, y = self.operation.inverse(*there)
        if self.in_degrees[0] and self.operation.pipeline:
            x = nearest_turn(x, there[0] if self.in_degrees[1] else self.middle)
        return mapped(~self.source, x, y)

    def span(self, cols: Array, rows: Array) -> tuple[float, float]:
        """Return how many of the group's rows and columns a cell spans, near these points."""
        here, east, south = (
            np.array(self.to_source(cols + across, rows + down))
            for across, down in ((0, 0), (1, 0), (0, 1))
        )
        spans = np.hypot(east - here, south - here).reshape(2, -1)
        spans = spans[:, np.isfinite(spans).all(axis=0)]
        across, down = np.median(spans, axis=1).round(6) if spans.size else (1, 1)
        return max(float(down), 1), max(float(across), 1)


@dataclass(frozen=True)
class Warp:
    """Resample one group of files. A cell gets the same value whichever window is asked for."""

    mapping: CellTransform
    #: All the group's cells.
    extent: Window
    #: Those of the target that they may cover. Blocks start at the corner of ``grid``.
    footprint: Window
    grid: Window
    content: Content

    def __call__(self, pieces: Pieces, window: Window) -> Ranked:
        out = Ranked.blank(window, pieces.dtype)
        blocks = [
            block
            for square in self.grid.blocks(_BLOCK_SIDE, _BLOCK_SIDE, window & self.footprint)
            for block in self._blocks(square & self.footprint, window)
            if pieces.touching(_in_group(block.source, block.stride).grown(1, 1))
        ]
        for batch, source in _read_together(blocks):
            cells = self._read(pieces, source, batch[0].stride)
            for block in batch:
                warped = self._warp(cells.cut(block.source.slices_in(source)), block)
                part = block.target & window
                there, made = part.slices_in(window), part.slices_in(block.target)
                out.values[there], out.ranks[there] = warped.cut(made)
        return out

    def _blocks(self, target: Window, wanted: Window) -> Iterator[_WarpBlock]:
        """Halve a block until it is straight and small enough. Yield the parts that are wanted."""
        if not (target & wanted).size:
            return
        points = target.points(_PROBES, inset=0.5)
        places = np.array(self.mapping.to_source(*points))
        if np.isnan(places).all():
            return
        span = self.mapping.span(*points)
        stride = _stride(span[0]), _stride(span[1])
        block = _WarpBlock(target, self.extent, stride, (span[0] / stride[0], span[1] / stride[1]))
        cols, rows = places[0] / stride[1], places[1] / stride[0]
        needed = Window(*_range(rows), *_range(cols)).grown(*block.reach)
        whole = Window(
            0, -(-self.extent.bottom // stride[0]), 0, -(-self.extent.right // stride[1])
        )
        source = needed & whole.grown(*block.reach)

        # In cells of the coarser grid. A point off the globe counts as a bend.
        places /= np.array(span)[::-1, None, None]
        bend = np.abs(places[..., _PROBES // 2] - (places[..., 0] + places[..., -1]) / 2).max()
        bends_along, bends_down = not bend <= _BEND, not np.abs(np.diff(places, 2, 1)).max() <= 1
        height, width = target.shape
        large = _in_group(source, stride).size > _MOST_CELLS and target.size > 16 * 16
        if not source.size and not bends_down and bend <= 1:
            return
        if (bends_along and width > 4) or (large and width >= height):  # GDAL places 4 exactly.
            halves = target.blocks(height, -(-width // 2))
        elif (bends_down and height > _PROBES) or large:
            halves = target.blocks(-(-height // 2), width)
        else:
            yield from [block._replace(source=source)] if source.size else []
            return
        for half in halves:
            yield from self._blocks(half, wanted)

    def _read(self, pieces: Pieces, window: Window, stride: tuple[int, int]) -> Ranked:
        """Return a window of cells that each stand for ``stride`` of the group's."""
        if stride == (1, 1):
            return pieces.ranked(window)
        out = Ranked.blank(window, pieces.dtype)
        for part in window.blocks(_LONGEST_STRIDE // stride[0], _LONGEST_STRIDE // stride[1]):
            if not pieces.touching(_in_group(part, stride)):
                continue
            fine, there = pieces.ranked(_in_group(part, stride)), part.slices_in(window)
            middles = slice(stride[0] // 2, None, stride[0]), slice(stride[1] // 2, None, stride[1])
            out.values[there], out.ranks[there] = fine.cut(middles)
            if self.content != "labels":
                squares = fine.values.reshape(part.shape[0], stride[0], part.shape[1], stride[1])
                valid = ~np.isnan(squares)
                sums, counts = _sums(np.where(valid, squares, 0)), _sums(valid)
                np.divide(sums, counts, out=out.values[there], where=~np.isnan(out.values[there]))
        return out

    def _warp(self, cells: Ranked, block: _WarpBlock) -> Ranked:
        lowest, highest = cells.ranks.min(), cells.ranks.max()
        if lowest == highest:
            ranks = np.full(block.target.shape, lowest)
        else:
            ranks = self._reproject(cells.ranks, block, Resampling.nearest, UNCOVERED)
        if self.content == "labels":
            return Ranked(self._reproject(cells.values, block, Resampling.nearest, np.nan), ranks)
        values = cells.values
        if lowest == UNCOVERED:
            covered = cells.ranks != UNCOVERED
            values = extended(values, covered, block.reach, sloping=self.content == "heights")
        values = self._reproject(values, block, Resampling.bilinear, np.nan)
        values[ranks == UNCOVERED] = np.nan
        return Ranked(values, ranks)

    def _reproject(
        self, cells: Array, block: _WarpBlock, method: Resampling, nodata: float
    ) -> Array:
        mapping, tie = self.mapping, TIE * (method == Resampling.nearest)
        source = transform_of(block.source, mapping.source * Affine.scale(*block.stride[::-1]))
        pipeline = mapping.operation.with_paths
        crs = _GLOBE if pipeline and mapping.in_degrees[0] else _PLANE
        target = transform_of(block.target, mapping.target)
        with (
            rasterio.Env(session=DummySession()),
            _in_memory(
                block.source, cells.dtype, source * Affine.translation(tie, tie), crs
            ) as old,
            _in_memory(block.target, cells.dtype, target, _PLANE) as new,
        ):
            old.write(cells[None])
            try:
                reproject(
                    rasterio.band(old, 1),
                    rasterio.band(new, 1),
                    src_nodata=nodata,
                    dst_nodata=nodata,
                    resampling=method,
                    YSCALE=1 / block.span[0],
                    XSCALE=1 / block.span[1],
                    SOURCE_EXTRA=max(block.reach),
                    **({"COORDINATE_OPERATION": pipeline} if pipeline else {}),
                )
            except Exception as error:  # GDAL's errors have no public class in rasterio.
                if mapping.operation.grids and "pipeline" in str(error):
                    raise mapping.operation.lacks_grids() from error
                raise
            return new.read(1)


def _in_memory(window: Window, dtype: DType, transform: Affine, crs: str) -> DatasetWriter:
    """Given arrays, rasterio changes Python's filters of warnings, which is unsafe in threads."""
    height, width = window.shape
    # A corner at exactly 0, 0 may be taken for no transform.
    transform = Affine.translation(1e-100, 0) * transform
    return rasterio.open("", "w+", "MEM", width, height, 1, crs, transform, dtype)


def transform_of(window: Window, grid: Affine) -> Affine:
    """Return the transform of a window's own array."""
    return grid * Affine.translation(window.left, window.top)


def _stride(span: float) -> int:
    return min(math.ceil(span / _WIDEST_KERNEL), _LONGEST_STRIDE)


def _range(places: Array) -> tuple[int, int]:
    return math.floor(np.nanmin(places)), math.floor(np.nanmax(places)) + 1


def _in_group(window: Window, stride: tuple[int, int]) -> Window:
    down, across = stride
    top, bottom, left, right = window
    return Window(top * down, bottom * down, left * across, right * across)


def _sums(squares: Array) -> Array:
    return squares.sum(axis=1, dtype=np.float64).sum(axis=2)


def _read_together(blocks: Sequence[_WarpBlock]) -> Iterator[tuple[Sequence[_WarpBlock], Window]]:
    """Group blocks that one read can serve, since each opens files and decodes their chunks."""
    if not blocks:
        return
    source = Window.around([block.source for block in blocks])
    whole_cells = all(block.stride == (1, 1) for block in blocks)
    if len(blocks) == 1 or (whole_cells and source.size <= _MOST_CELLS):
        yield blocks, source
    else:
        yield from _read_together(blocks[: len(blocks) // 2])
        yield from _read_together(blocks[len(blocks) // 2 :])
