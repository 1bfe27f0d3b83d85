"""Count the cells, or the area, that drain through each cell along D8 paths.

Sums of weights are in `paths.sums`. Accumulation along D-infinity and MFD is in `mfd_accumulation`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from xdrain._algorithms.paths.forest import Forest
from xdrain._algorithms.paths.sweeps import FromUpstream
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.compass import CODES, EASTWARD, NODATA, SINK, SOUTHWARD
from xdrain._algorithms.tiles.contract import Input, Local
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.notices import no_longer_fits


@dataclass(frozen=True)
class CountCells(FromUpstream):
    """Count the cells that drain through each cell."""

    label = "accumulate"
    dtype: ClassVar[DTypeLike] = np.int64
    carried = np.int64

    def nodes(self, box: Box, codes: Array) -> Array:
        return codes != NODATA

    def reduce(self, forest: Forest, nodes: Array) -> Array:
        return forest.inflow_sums(nodes)

    def result(self, final: Array, codes: Array) -> Array:
        if codes.max() == NODATA:  # What flows into nodata has left the surface.
            final *= codes != NODATA
        return final


@dataclass(frozen=True)
class EqualAreas(CountCells):
    """Upstream areas, on a grid whose cells all have this ``area``."""

    label = "area"
    dtype = np.float64
    area: float

    def result(self, final: Array, codes: Array) -> Array:
        return np.where(codes == NODATA, np.nan, final * self.area)


@dataclass(frozen=True)
class AreasOfCounts(Local):
    """A cell counts itself and its donors. Beside the data's end, it may count cropped cells too.

    The result is the ``areas`` or, without those, the counts times the ``cell_area``.
    """

    inputs = CODES, Input("counts", beyond=0), Input("areas", optional=True)
    halo = 1
    dtype = np.float64
    cell_area: float | None
    #: Whether the result includes the cells that a crop has cut off.
    has_cropped: bool

    def apply(self, box: Box, codes: Array, counts: Array, areas: Array | None) -> Array:
        unfit, cropped = _first_unfit_counts(codes, counts, SOUTHWARD, EASTWARD)
        if unfit >= 0:
            raise no_longer_fits("flow_accumulation", "directions", box, unfit, "flow_accumulation")
        if cropped >= 0 and not self.has_cropped:
            raise cropped_away(box, cropped)
        if areas is not None:
            return areas.astype(np.float64, copy=False)
        return np.where(inner(codes) == NODATA, np.nan, inner(counts) * self.cell_area)


def cropped_away(box: Box, at: int) -> ValueError:
    return ValueError(
        f"the count at {box.place(at)} is not that of the Dataset's directions, so they cannot "
        "give its area. Call upstream_area() before cropping or, for the areas within the crop "
        "alone, drop flow_accumulation from it"
    )


@kernel
def _first_unfit_counts(
    codes: Array, counts: Array, southward: Array, eastward: Array
) -> tuple[int, int]:
    """Return the first cell whose count no crop explains, and the first that one does, or -1."""
    height, width = codes.shape
    inflow = np.zeros((height + 2, width + 2), np.int64)  # The halo may flow one cell further out.
    for row in range(height):
        for col in range(width):
            code = codes[row, col]
            if code != NODATA and code != SINK:
                inflow[row + 1 + southward[code], col + 1 + eastward[code]] += counts[row, col]
    cropped = -1
    for row in range(1, height - 1):
        for col in range(1, width - 1):
            surplus = counts[row, col] - 1 - inflow[row + 1, col + 1]
            if surplus != 0 and codes[row, col] != NODATA:
                at = (row - 1) * (width - 2) + col - 1
                if surplus < 0 or codes[row - 1 : row + 2, col - 1 : col + 2].max() != NODATA:
                    return at, cropped
                cropped = at if cropped < 0 else cropped
    return -1, cropped
