"""Join the stream cells of a whole grid into links, with memory that follows the streams."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xdrain._algorithms.directions.compass import EASTWARD, NODATA, SOUTHWARD
from xdrain._algorithms.flow.forest import Forest, Links
from xdrain._algorithms.flow.from_downstream import StreamLinks
from xdrain._algorithms.flow.strahler import Strahler
from xdrain._algorithms.tiles.box import Array, Box, Union


class Reaches(NamedTuple):
    columns: dict[str, Array]
    #: The columns and rows of all vertices, and the link that each belongs to.
    vertices: Array
    owners: Array


def stream_cells(box: Box, codes: Array, area: Array) -> tuple[Array, Array, Array]:
    cells = np.flatnonzero(codes != NODATA)
    return box.ids(cells), codes.flat[cells], area.flat[cells]


def reaches(grid: Box, tiles: Sequence[tuple[Array, Array, Array]], sizes: Any) -> Reaches:
    """Return the links, in the order of their labels."""
    cells = Union([tile[0] for tile in tiles])
    ids, size = cells.ids, cells.ids.size
    codes, area = (cells.gather([tile[i] for tile in tiles]) for i in (1, 2))
    rows, cols = np.divmod(ids, grid.width)
    south, east = SOUTHWARD[codes], EASTWARD[codes]
    moves = (codes != 0) & (cols + east >= 0) & (cols + east < grid.width)
    forest = Forest.of_links(grid, Links(ids, np.where(moves, ids + south * grid.width + east, -1)))
    down = forest.down.astype(np.int64)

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
    south = np.where(codes == 0, 1, south)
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
