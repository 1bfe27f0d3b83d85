"""Join the stream cells of a whole grid into links, with memory that follows the streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.directions.compass import CODES, EASTWARD, NODATA, SINK, SOUTHWARD
from xdrain._algorithms.flow.forest import Forest, Links
from xdrain._algorithms.flow.from_downstream import StreamLinks
from xdrain._algorithms.flow.strahler import Strahler
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.box import Array, Box, CellSizes, JoinedCells
from xdrain._algorithms.tiles.contract import Input
from xdrain._algorithms.tiles.reductions import Gather


class Reaches(NamedTuple):
    columns: dict[str, Array]
    #: The columns and rows of all vertices, and the link that each belongs to.
    vertices: Array
    owners: Array


class StreamCells(NamedTuple):
    ids: Array
    codes: Array
    area: Array


@dataclass(frozen=True)
class FindStreamCells(Gather[StreamCells]):
    """The codes are nodata off the streams."""

    inputs = CODES, Input("area")

    def summarise(self, box: Box, codes: Array, area: Array) -> list[StreamCells]:
        cells = np.flatnonzero(codes != NODATA)
        return [StreamCells(box.ids(cells), codes.flat[cells], area.flat[cells])]


def reaches(grid: Box, tiles: Sequence[StreamCells], sizes: CellSizes) -> Reaches:
    """Return the links, in the order of their labels."""
    cells = JoinedCells([tile.ids for tile in tiles])
    ids, size = cells.ids, cells.ids.size
    codes = cells.gather([tile.codes for tile in tiles])
    area = cells.gather([tile.area for tile in tiles])
    rows, cols = np.divmod(ids, grid.width)
    south, east = SOUTHWARD[codes], EASTWARD[codes]
    below = np.where(codes == SINK, -1, adjacency.step(grid, ids, south, east))
    forest = Forest.of_links(grid, Links(ids, below))
    down = forest.down.astype(np.int64)

    # A link's last cell flows into a junction, or nowhere.
    ends_link = np.bincount(down, minlength=size + 1) > 1
    ends_link[size] = True
    last = np.flatnonzero(ends_link[down])
    numbers = np.zeros(size, np.int64)
    numbers[last] = np.arange(1, last.size + 1)
    link = StreamLinks().complete(forest, numbers, None) - 1
    strahler = Strahler()
    orders = strahler.result(strahler.complete(forest, np.zeros((size, 3), np.uint8), None), codes)

    # A link runs on to the junction. One that is a lone last cell runs to that cell's side.
    joins = down[last] < size
    lone = ~joins & (np.bincount(link, minlength=last.size) == 1)
    reach = np.ones(size)
    reach[last] = joins + lone / 2
    south = np.where(codes == SINK, 1, south)
    there = np.clip(rows + south, 0, grid.height - 1)
    dx, dy = ((values[rows] + values[there]) / 2 for values in (sizes.dx, sizes.dy))
    steps = np.hypot(dx * east, dy * south) * reach

    centres = np.column_stack([cols, rows]) + 0.5
    tails = last[joins | lone]
    beyond = centres[tails] + np.column_stack([east, south])[tails] * reach[tails, None]
    owners = np.concatenate([link[forest.order], link[tails]])
    grouped = np.argsort(owners, kind="stable")
    labels = ids[last] + 1
    columns = {
        "id": labels,
        "downstream_id": np.where(joins, labels[link[down[last] * joins]], 0),
        "order": orders[last],
        "length": np.bincount(link, steps, last.size).astype(np.float64),
        "upstream_area": area[last],
    }
    return Reaches(
        columns, np.concatenate([centres[forest.order], beyond])[grouped], owners[grouped]
    )
