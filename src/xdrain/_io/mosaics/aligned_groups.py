"""Sort files into aligned groups. The files of one share a grid, and are joined without a warp."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from affine import Affine

from xdrain._algorithms.tiles.box import Window
from xdrain._geo.geodesy import horizontal_crs, same_place
from xdrain._geo.projecting import (
    CoordinateOperation,
    in_degrees,
    mapped,
    nearest_turn,
    vertical_datum,
)
from xdrain._io.mosaics.source_files import SourceFile, is_rotated, require_a_patch

#: Grids that differ by no more than this part of a cell are one.
SLACK = 0.05


@dataclass(frozen=True, eq=False)
class AlignedGroup:
    """Files whose cells lie on one grid, which starts at the group's north-west corner."""

    crs: str | None
    transform: Affine
    #: Each tile's place. Their order does not depend on that of the files.
    windows: dict[SourceFile, Window]

    @cached_property
    def extent(self) -> Window:
        return Window.around(list(self.windows.values()))

    @property
    def first(self) -> SourceFile:
        return next(iter(self.windows))

    @property
    def middle(self) -> tuple[float, float]:
        return self.transform * (self.extent.right / 2, self.extent.bottom / 2)

    @property
    def period(self) -> int | None:
        """Return the columns in one turn of the globe, if the group goes all round it."""
        if not in_degrees(self.crs) or is_rotated(self.transform):
            return None
        columns = 360 / self.transform.a
        is_whole = abs(columns - round(columns)) <= SLACK
        return round(columns) if is_whole and round(columns) <= self.extent.right else None


def aligned_groups(files: Sequence[SourceFile]) -> list[AlignedGroup]:
    """Neither the groups nor their order depend on the order of the files."""
    ordered = sorted(files, key=lambda file: (-file.transform.f, file.transform.c, file.name))
    return [group for same_crs in _by_crs(ordered) for group in _by_grid(same_crs)]


def is_in_crs(file: SourceFile, crs: str | None) -> bool:
    """Tell whether a CRS is the tile's own in any spelling, or hardly moves its cells."""
    if file.crs == crs or file.crs is None or crs is None:
        return file.crs == crs
    if not same_place(file.grid.anchor, horizontal_crs(crs)):
        return False
    cols, rows = file.window.points(3)
    x, y = mapped(file.transform, cols, rows)
    new_x, new_y = CoordinateOperation.between(file.crs, crs, x[1, 1], y[1, 1]).forward(x, y)
    moved = mapped(~file.transform, nearest_turn(new_x, x) if in_degrees(crs) else new_x, new_y)
    shifts = np.hypot(moved[0] - cols, moved[1] - rows)
    return bool(np.isfinite(shifts).any() and np.nanmax(shifts) <= SLACK)


def _by_crs(files: Sequence[SourceFile]) -> list[list[SourceFile]]:
    by_crs: list[list[SourceFile]] = []
    by_spelling: dict[str | None, list[SourceFile]] = {}
    for file in files:
        if file.crs not in by_spelling:
            same_crs = next(
                (same_crs for same_crs in by_crs if is_in_crs(file, same_crs[0].crs)), []
            )
            if not same_crs:
                by_crs.append(same_crs)
            by_spelling[file.crs] = same_crs
        by_spelling[file.crs].append(file)
    return by_crs


def _by_grid(files: Sequence[SourceFile]) -> Iterator[AlignedGroup]:
    transforms = np.array([file.transform[:6] for file in files]).T
    heights, widths = np.array([file.grid.shape for file in files]).T
    rest = np.arange(len(files))
    while rest.size:
        to_cells = ~files[rest[0]].transform
        a, b, x, d, e, y = transforms[:, rest]
        cols, rows = mapped(to_cells, x, y)
        fits = (np.abs(cols - cols.round()) <= SLACK) & (np.abs(rows - rows.round()) <= SLACK)
        for across, down in ((widths[rest], 0), (0, heights[rest])):
            corner = mapped(to_cells, x + a * across + b * down, y + d * across + e * down)
            fits &= np.hypot(corner[0] - cols - across, corner[1] - rows - down) <= SLACK
        rows, cols = rows[fits].round(), cols[fits].round()
        places = zip(rest[fits], rows - rows.min(), cols - cols.min(), strict=True)
        yield _aligned_group(
            {files[i]: files[i].window.moved(int(r), int(c)) for i, r, c in places}
        )
        rest = rest[~fits]


def _aligned_group(windows: dict[SourceFile, Window]) -> AlignedGroup:
    footprints: dict[Window, list[SourceFile]] = {}
    for file, window in windows.items():
        for other in footprints.setdefault(window, []):
            if other.number != file.number:
                require_a_patch(other, file)
        footprints[window].append(file)
    first = next(iter(windows))
    if is_rotated(first.transform):
        transform = first.transform * Affine.translation(-windows[first].left, -windows[first].top)
    else:  # Each side is that of a tile, to the last digit.
        west = next(file.transform for file, window in windows.items() if window.left == 0)
        north = next(file.transform for file, window in windows.items() if window.top == 0)
        transform = Affine(west.a, 0, west.c, 0, north.e, north.f)
    crs = next((file.crs for file in windows if vertical_datum(file.crs)), first.crs)
    return AlignedGroup(crs, transform, windows)
