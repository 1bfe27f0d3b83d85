"""Burn buildings, streams and culverts into a DEM."""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.depressions.surface import at_end_of_data
from xdrain._algorithms.geometry.rasterise import Shapes, stroked_cells
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box, positions
from xdrain._algorithms.tiles.contract import HEIGHTS, SEA, Input, Like, Local
from xdrain._algorithms.tiles.notices import CULVERT_LOG
from xdrain._algorithms.tiles.reductions import ByLabel, Table


def raised(box: Box, z: Array, amounts: Array) -> Array:
    return np.where(amounts == amounts, z + amounts, z).astype(z.dtype)


def where_true(value: float, box: Box, mask: Array) -> Array:
    return np.where(mask, value, np.nan)


def river_beds(box: Box, z: Array, sea: Array | None, depths: Array) -> Array:
    """Return a surface's heights under the rivers, and NaN elsewhere. The sea is never lowest."""
    beds = z if sea is None else np.where(sea, np.inf, z)
    return np.where(np.isnan(depths), np.nan, beds)


@dataclass(frozen=True)
class BurnStreams(Local):
    """Lower the rivers' cells, without opening a way off the data where one of them enters it.

    A trench that reaches the data's end is an outlet there. Where a river enters, that outlet would
    be lower than the river's own bed for a long way down, and the river would run backwards. So the
    cells at the data's end are left as they are, except where a connected network of rivers is
    lowest. ``lowest`` has, on each river cell, the least of its network's `river_beds`.
    """

    inputs = HEIGHTS, SEA, Input("voids"), Input("depths"), Input("lowest")
    halo = 1
    dtype = Like("z")
    highest_shore: float

    def apply(
        self, box: Box, z: Array, sea: Array | None, voids: Array, depths: Array, lowest: Array
    ) -> Array:
        heights = inner(z) + 0  # A copy, in which -0.0 is 0.0.
        is_left = at_end_of_data(z, sea, self.highest_shore) & (heights != lowest)
        if sea is not None:
            # A river ends at the shore: a trench in the sea would make land of it. A channel that
            # lies wholly at 0 is meant to be burned.
            is_left = np.where(inner(sea), lowest < np.inf, is_left)
        burned = ~np.isnan(depths) & ~is_left
        heights[burned] = heights[burned] - depths[burned]
        heights[voids] = np.nan
        return heights


@dataclass(frozen=True)
class Inverts(ByLabel):
    """The lowest "height" under each culvert's line and the "top" one, or NaN if it has none.

    The shapes' values number the lines.
    """

    inputs = HEIGHTS, Input("lines")

    def rules(self) -> dict[str, np.ufunc]:
        return {"height": np.fmin, "top": np.fmax}

    def rows(self, box: Box, z: Array, lines: Shapes) -> Table:
        cells, numbers = stroked_cells(box, lines)
        heights = z.flat[cells] + 0  # So that -0.0 and 0.0 are one.
        return Table(numbers, {"height": heights, "top": heights})


def log_culverts(features: Array, inverts: Table) -> Table:
    """Tell `CULVERT_LOG` of the lines. ``features`` has the index of each line's own."""
    lowers = inverts.columns["top"] > inverts.columns["height"]
    idle = features[inverts.labels[~lowers].astype(np.int64)] + 1
    CULVERT_LOG.info("burned culverts", extra={"lines": lowers.size, "idle": idle.tolist()})
    return inverts


def lowered_to_inverts(box: Box, z: Array, lines: Shapes, inverts: Table) -> Array:
    """A cell of several lines takes the lowest of their heights. Nodata stays."""
    cells, numbers = stroked_cells(box, lines)
    heights = inverts.columns["height"][positions(inverts.labels, numbers)]
    lower = heights < z.flat[cells]
    out = z.copy()
    np.minimum.at(out.reshape(-1), cells[lower], heights[lower])
    return out
