"""The polygons of a raster of labels, in its columns and rows."""

import threading
from dataclasses import dataclass

import numpy as np
from affine import Affine
from rasterio.features import shapes

from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.contract import SIZES, Input
from xdrain._algorithms.tiles.reductions import ByLabel, Table
from xdrain._extras import require

#: rasterio's `shapes` changes the process's warning filters as it runs.
_SHAPES_LOCK = threading.Lock()


@dataclass(frozen=True)
class Outlines(ByLabel):
    """For each label but 0: a list of its ``parts``, one for each tile, and its ``area``."""

    inputs = Input("labels"), SIZES
    #: Areas are whole numbers of this.
    unit: float

    def rules(self) -> dict[str, np.ufunc]:
        return {"parts": np.add, "area": np.add}

    def rows(self, box: Box, labels: Array, sizes: CellSizes) -> Table:
        shapely = require("shapely")
        # The starts of runs along rows: far fewer than cells.
        changes = np.ones(labels.shape, bool)
        changes[:, 1:] = labels[:, 1:] != labels[:, :-1]
        starts = np.flatnonzero(changes)
        lengths = np.diff(starts, append=labels.size)
        found, number = np.unique(labels.flat[starts], return_inverse=True)
        cell_areas = np.round(sizes.area / self.unit).astype(np.int64)
        area = np.zeros(found.size, np.int64)
        np.add.at(area, number, lengths * cell_areas[starts // box.shape[1]])
        # GDAL outlines 32-bit integers only.
        numbers = np.repeat(number.astype(np.int32), lengths).reshape(labels.shape)

        pieces: list[list[object]] = [[] for _ in found]
        with _SHAPES_LOCK:
            corner = Affine.translation(box.left, box.top)
            for shape, i in shapes(numbers, labels != 0, connectivity=4, transform=corner):
                shell, *holes = map(np.array, shape["coordinates"])
                pieces[int(i)].append(shapely.Polygon(shell, holes))
        used = np.flatnonzero(found)
        own = [
            pieces[i][0] if len(pieces[i]) == 1 else shapely.MultiPolygon(pieces[i]) for i in used
        ]
        parts = ([part] for part in shapely.make_valid(np.array(own, object)))
        return Table(found[used], {"parts": np.fromiter(parts, object), "area": area[used]})


def joined(parts: Array) -> Array:
    """Return one geometry for each list of parts, which is the same however they were cut."""
    shapely = require("shapely")
    wholes = np.empty(parts.size, object)
    for i, own in enumerate(parts):
        wholes[i] = own[0]
        if len(own) > 1:
            # Corners are whole numbers here, so the union is exact, and `simplify` drops only the
            # vertices that seams left on straight sides.
            union = shapely.normalize(shapely.union_all(own))
            wholes[i] = shapely.simplify(union, 0, preserve_topology=False)
    return shapely.normalize(wholes)
