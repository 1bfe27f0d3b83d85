"""Make one tile of a mosaic: lay its groups over each other, each warped if it must be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.tiles.box import Array, DType, Window
from xdrain._io.mosaics.cracks import CRACK_HALO, NOBODY, close_cracks
from xdrain._io.mosaics.joins import Patch, close_joins
from xdrain._io.mosaics.pieces import UNCOVERED, DecodedPart, Piece, Pieces, Ranked
from xdrain._io.mosaics.warping import Warp


class GroupPieces(NamedTuple):
    """What a tile needs of one group."""

    pieces: Sequence[Piece]
    warp: Warp | None


@dataclass(frozen=True)
class MosaicTile:
    """A window of a mosaic, with all that it takes to read it in any process."""

    layers: Sequence[GroupPieces]
    window: Window
    dtype: DType
    closes_cracks: bool

    def needs(self) -> list[tuple[int, int]]:
        reads = (piece.read for layer in self.layers for piece in layer.pieces)
        return [(read.stream, read.number) for read in reads if isinstance(read, DecodedPart)]

    def __call__(self, *parked: object) -> Array:
        handles = dict(zip(self.needs(), parked, strict=True))

        def ready(piece: Piece) -> Piece:
            if not isinstance(part := piece.read, DecodedPart):
                return piece
            return replace(piece, read=replace(part, parked=handles[part.stream, part.number]))

        groups = [
            (Pieces(list(map(ready, pieces)), self.dtype, self.closes_cracks), warp)
            for pieces, warp in self.layers
        ]
        if len(groups) != 1:
            return self._overlaid(groups)
        pieces, warp = groups[0]
        return warp(pieces, self.window).values if warp else pieces.values(self.window)

    def _overlaid(self, groups: Sequence[tuple[Pieces, Warp | None]]) -> Array:
        window = self.window.grown(CRACK_HALO, CRACK_HALO)
        out, owners = Ranked.blank(window, self.dtype), np.full(window.shape, NOBODY, np.int32)
        patches = []
        for owner, (pieces, warp) in enumerate(groups, NOBODY + 1):
            part = window & warp.footprint if warp else window
            if not part.size:
                continue
            values, ranks = warp(pieces, part) if warp else pieces.ranked(part)
            there = out.cut(part.slices_in(window))
            known = ~np.isnan(values)
            patches.append(Patch(owner, part.slices_in(window), known, ranks != UNCOVERED))
            wins = known & (np.isnan(there.values) | (ranks > there.ranks))
            wins |= (there.ranks == UNCOVERED) & (ranks != UNCOVERED)
            np.copyto(there.values, values, where=wins)
            np.copyto(there.ranks, ranks, where=wins)
            np.copyto(owners[part.slices_in(window)], owner, where=wins)
        if self.closes_cracks:
            joined = out.values.copy()  # Apart, so that neither reaches further through the other.
            close_joins(joined, patches)
            close_cracks(out.values, owners)
            np.copyto(out.values, joined, where=np.isnan(out.values))
        return np.ascontiguousarray(out.values[self.window.slices_in(window)])
