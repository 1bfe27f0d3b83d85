"""The files of a mosaic: where each lies, and whether they belong together."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from affine import Affine

from xdrain._algorithms.tiles.box import Array, Window
from xdrain._geo.geodesy import lonlat
from xdrain._geo.grid import Grid
from xdrain._geo.projecting import in_degrees, mapped, nearest_turn, vertical_datum
from xdrain._io.credentials import shown
from xdrain._io.readers.source import OpenedRaster
from xdrain._xarray.metadata import nodata, products, tags
from xdrain._xarray.metadata.units import height_unit, holds_depths

#: What cells hold.
Content: TypeAlias = Literal["heights", "amounts", "labels", "directions"]
#: Only these may be interpolated.
CONTINUOUS = "heights", "amounts"

#: How the layers that come beside the heights of ASTER, SRTM, NASADEM, ALOS, Copernicus and
#: TanDEM-X end their names: counts of scenes, masks, errors and pictures. Then the usual words.
_COMPANION = re.compile(
    r"[_.](num|swb|msk|stk|edm|flm|wbm|hem|amp|am2|com|cov|lsm|wam"
    r"|mask|count|err|error|slope|aspect|hillshade)(\.[a-z]\w*)*$",
    re.IGNORECASE,
)

#: Tiles that leave no wider gap between their longitudes are a global set, and stay as they are.
_OCEAN = 90


@dataclass(frozen=True, eq=False)
class SourceFile:
    """One of a mosaic's files, with its place on the ground and among the others."""

    source: OpenedRaster
    #: Its place among the files. Where tiles overlap, the last that has a value wins.
    number: int
    #: Which of the user's paths and patterns it came from.
    argument: int
    grid: Grid
    #: As WKT, with any vertical part.
    crs: str | None
    #: North-up, unless the file is rotated.
    transform: Affine
    #: That of its middle, on the mosaic's turn of the globe, if longitudes matter.
    longitude: float = 0.0

    @classmethod
    def of(cls, source: OpenedRaster, number: int, argument: int) -> "SourceFile":
        grid = Grid.of(source.frame)
        crs, stored = source.frame.rio.crs or grid.crs, grid.stored
        transform = stored if stored and is_rotated(stored) else grid.transform
        return cls(source, number, argument, grid, crs.to_wkt() if crs else None, transform)

    @property
    def window(self) -> Window:
        return Window(0, self.grid.shape[0], 0, self.grid.shape[1])

    @property
    def name(self) -> str:
        return shown(self.source.path)

    @property
    def product(self) -> products.Product:
        return tags.product_of(self.source.frame) or products.ELEVATION

    @property
    def holds_classes(self) -> bool:
        """Plain bytes are masks, classes or directions far more often than heights."""
        frame = self.source.frame
        dtype, *packing = nodata.stored_as(frame)
        is_bytes = np.dtype(dtype).itemsize == 1 and packing == [1, 0]
        return "flag_meanings" in frame.attrs or (is_bytes and tags.product_of(frame) is None)

    @property
    def height_unit(self) -> float | None:
        return height_unit(self.source.frame, self.grid)

    @property
    def holds_depths(self) -> bool:
        return holds_depths(self.source.frame, self.grid)


def is_rotated(transform: Affine) -> bool:
    return bool(abs(transform.b) + abs(transform.d) > 1e-9 * abs(transform.a))


def content_of(files: Sequence[SourceFile]) -> Content:
    product = files[0].product
    if product in (products.DIRECTIONS, products.FOREIGN_CODES):
        return "directions"
    if product.coarsening != "mean" or all(file.holds_classes for file in files):
        return "labels"
    return "heights" if product is products.ELEVATION else "amounts"


def require_alike(files: Sequence[SourceFile], content: Content) -> None:
    """Refuse tiles that no warp can make one raster of."""
    first, unit = files[0], files[0].height_unit
    for file in files[1:]:
        if file.product != first.product:
            raise ValueError(
                f"{file.name} and {first.name} hold different things. "
                "Keep results apart from the tiles of a DEM"
            )
        if (file.crs is None) != (first.crs is None):
            without, other = (first, file) if file.crs else (file, first)
            raise ValueError(
                f"{without.name} has no CRS, and {other.name} has one. "
                "Give it its own, for example with gdal_edit -a_srs, or give all one with --crs"
            )
        if file.holds_depths != first.holds_depths:
            depths, heights = (file, first) if file.holds_depths else (first, file)
            raise ValueError(
                f"{depths.name} holds depths, and {heights.name} does not. Convert the depths to "
                "heights first, for example with gdalwarp -t_srs and a CRS of heights"
            )
        if file.height_unit != unit and content in CONTINUOUS:
            raise ValueError(
                f"{file.name} does not fit {first.name}: its heights are in another unit. Convert "
                "one of them or, if they are in the same, declare it: gdal_edit -units"
            )


def require_one_vertical_datum(files: Sequence[SourceFile], crs: str | None) -> None:
    """A tile that names none is taken to be on that of the others."""
    named = [(file.name, file.crs) for file in files] + [("the CRS that is asked for", crs)]
    datums = {datum: name for name, text in named if (datum := vertical_datum(text))}
    if len(datums) > 1:
        (datum, name), (other_datum, other) = list(datums.items())[:2]
        raise ValueError(
            f"the vertical datums differ: {name} is on {datum}, and {other} is on {other_datum}. "
            "Convert the heights to one first, for example with gdalwarp -t_srs and a geoid grid"
        )


def require_a_patch(under: SourceFile, over: SourceFile) -> None:
    """Of two files on one footprint, refuse the later unless it was meant to replace the other."""
    companions = [_COMPANION.search(os.path.basename(file.name)) for file in (under, over)]
    layers = {match and match[1].lower() for match in companions}
    if len(layers) > 1 or under.holds_classes != over.holds_classes:
        raise ValueError(
            f"{under.name} and {over.name} cover the same cells, and by their names or types they "
            'hold different things. Open the heights alone, with a pattern such as "*_dem.tif"'
        )
    if under.argument == over.argument:
        raise ValueError(
            f"{under.name} and {over.name} cover the same cells, so they may hold different "
            "things. Narrow the pattern or, if one is a patch for the other, give a list that "
            "has the patch last"
        )


def on_one_turn(
    files: Sequence[SourceFile], wanted: tuple[float, float] | None
) -> list[SourceFile]:
    """Move tiles by 360 degrees, so that they lie together, or between the ``wanted`` longitudes.

    A tile that holds both ends of those is then there twice.
    """
    west, middle, east = np.array([_longitudes(file) for file in files]).T
    first = last = _turns(west, middle, east)
    if wanted is not None:
        # A tile that only meets the wanted longitudes with its edge has no cell there.
        lowest = np.floor((wanted[0] - east) / 360 + 1e-10) + 1
        highest = np.ceil((wanted[1] - west) / 360 - 1e-10) - 1
        nearest = np.round((np.mean(wanted) - middle) / 360)
        inside = lowest <= highest
        if ((lowest != first) | (highest != first))[inside].any():
            first, last = np.where(inside, lowest, nearest), np.where(inside, highest, nearest)
    return [
        _turned(file, middle[i], turns)
        for i, file in enumerate(files)
        for turns in range(int(first[i]), int(last[i]) + 1)
    ]


def _longitudes(file: SourceFile) -> tuple[float, float, float]:
    """Return those of a tile's west, middle and east."""
    x, y = mapped(file.transform, *file.window.points(5))
    if file.grid.crs is not None and not in_degrees(file.crs):
        x = np.nan_to_num(lonlat(file.grid.crs, x, y)[0], nan=0, posinf=0, neginf=0)
        x = nearest_turn(x, x[2, 2])
    return x.min(), x[2, 2], x.max()


def _turns(west: Array, middle: Array, east: Array) -> Array:
    """Return the turns to add to each tile, so that the widest gap is outside the mosaic."""
    turns = -np.floor((middle - west.min()) / 360)
    order = np.argsort(west + 360 * turns)
    starts = (west + 360 * turns)[order]
    ends = np.maximum.accumulate((east + 360 * turns)[order])
    gaps = np.append(starts[1:], starts[0] + 360) - ends
    widest = int(gaps.argmax())
    if gaps[widest] > max(gaps[-1], _OCEAN):
        turns[order[: widest + 1]] += 1
        if ends[widest] > 0 and starts[widest + 1] >= 180:  # Around Greenwich, from 0 to 360.
            turns -= 1
    return turns


def _turned(file: SourceFile, longitude: float, turns: int) -> SourceFile:
    shift = Affine.translation(360 * turns * in_degrees(file.crs), 0)
    return replace(file, transform=shift * file.transform, longitude=longitude + 360 * turns)
