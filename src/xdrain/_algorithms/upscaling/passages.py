"""All that the choice of outlets must know of a coarse cell: where the paths through it leave.

An *exit* is a fine cell whose path leaves the coarse cell, or ends. It is one number: `WAYS` times
its row-major place in the coarse cell, plus the index of its step in `DIRECTIONS`, or `ENDS`.

A coarse cell's channels are its `CANDIDATES` for the outlet, their upstream areas, their
*entries*, and the exit of each cell of its border. A candidate that it lacks is -1. Only one whose
path ends has an entry: the place at which its main river comes into the coarse cell, or rises.
"""

from dataclasses import dataclass

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.compass import CODES, DIRECTIONS, NODATA
from xdrain._algorithms.tiles.contract import SIZES, Input, Local
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.pointers import jump_to_ends

CANDIDATES, WAYS, ENDS = 5, 16, 8
#: The first channel of the areas, of the entries, and of the border.
AREAS, ENTRIES, BORDER = CANDIDATES, 2 * CANDIDATES, 3 * CANDIDATES
#: By the index of a way: the rows south and the columns east.
STEPS = np.array([*(step[2:] for step in DIRECTIONS), (0, 0)])
#: Any candidate but the first drains at least this share of a coarse cell.
_LEAST_SHARE = 0.25
#: Rows of coarse cells are taken together up to so many fine cells, which stay in the cache.
_BAND_CELLS = 1 << 16
_WAY_OF_CODE = np.full(256, ENDS)
_WAY_OF_CODE[[code for _, code, _, _ in DIRECTIONS]] = range(8)


def border_channels(factor: int) -> Array:
    """Return the channel of each fine cell of a coarse one's border, and -1 inside."""
    on_border = np.pad(np.zeros((factor - 2, factor - 2), bool), 1, constant_values=True)
    channels = np.full((factor, factor), -1, np.int32)
    channels[on_border] = BORDER + np.arange(on_border.sum())
    return channels


def channel_count(factor: int) -> int:
    return BORDER + 4 * (factor - 1)


def _effective_area(factor: int) -> Array:
    """Return a star around the centre lines, which no river can pass without crossing.

    The shape is that of Yamazaki, Masutomi, Oki and Kanae (2008), "An improved upscaling method to
    construct a global river map".
    """
    away = np.abs(np.arange(factor) - (factor - 1) / 2)
    on_line, root = away <= 0.5, np.sqrt(away)
    return (root[:, None] + root <= np.sqrt(factor / 2)) | on_line[:, None] | on_line


@dataclass(frozen=True)
class Passages(Local):
    """The first candidate is the exit of the largest river in the effective area, or that ends.

    The others are the largest other exits.
    """

    inputs = CODES, Input("areas"), SIZES
    halo = 1
    dtype = np.float64
    factor: int = 1

    @property
    def channels(self) -> int:
        return channel_count(self.factor)

    def apply(self, box: Box, codes: Array, areas: Array, sizes: CellSizes) -> Array:
        factor = self.factor
        out = np.full((*box.coarse(factor).shape, self.channels), -1.0)
        least = _LEAST_SHARE * factor**2 * sizes.area[::factor]
        effective, channels = _effective_area(factor), border_channels(factor)
        rows = max(_BAND_CELLS // (factor * box.shape[1]), 1)
        for top in range(0, len(out), rows):
            band = areas[top * factor : (top + rows) * factor]
            leads_to, exits = np.empty(band.size, np.uint32), np.empty(band.size, np.int32)
            _next_cells(codes[top * factor :][: len(band) + 2], factor, leads_to, exits)
            jump_to_ends(leads_to)
            own = out[top : top + rows]
            _pass_through(band, leads_to, exits, least[top:], effective, channels, own)
        _find_entries(codes, areas, sizes.area, factor, out)
        return out


@kernel
def _pass_through(
    band: Array,
    leads_to: Array,
    exits: Array,
    least: Array,
    effective: Array,
    channels: Array,
    out: Array,
) -> None:
    """Fill in the candidates and the border of each coarse cell of a band of areas.

    A fine cell is a flat index in the band, and ``leads_to`` has its exit.
    """
    factor, width, area = effective.shape[0], band.shape[1], band.reshape(-1)
    for row in range(out.shape[0]):
        top = row * factor
        height = min(factor, band.shape[0] - top)
        for col in range(out.shape[1]):
            own, left = out[row, col], col * factor
            across, greatest, first = min(factor, width - left), 0.0, np.uint64(0)
            for anywhere in (False, True):  # A sliver of land may miss the effective area.
                for r in range(0 if greatest else height):
                    for c in range(across):
                        cell = np.uint64((top + r) * width + left + c)
                        counts = anywhere | effective[r, c] | (exits[cell] % WAYS == ENDS)
                        wins = counts & (area[cell] > greatest)
                        greatest, first = (area[cell], cell) if wins else (greatest, first)
            if not greatest:
                continue
            own[0], own[AREAS] = exits[leads_to[first]], area[leads_to[first]]
            for r in range(height):
                for c in range(0, across, 1 if r == 0 or r == factor - 1 else factor - 1):
                    cell = np.uint64((top + r) * width + left + c)
                    own[channels[r, c]] = found = exits[leads_to[cell]]
                    if (leads_to[cell] == cell) & (area[cell] >= least[row]) & (found != own[0]):
                        _insert(own, found, area[cell])


@kernel
def _find_entries(ringed: Array, areas: Array, cell_areas: Array, factor: int, out: Array) -> None:
    """Find the entry of each candidate at which a path ends."""
    for row, col, candidate in np.ndindex(out.shape[0], out.shape[1], CANDIDATES):
        found = int(out[row, col, candidate])
        if found >= 0 and found % WAYS == ENDS:
            top, left = row * factor, col * factor
            out[row, col, ENTRIES + candidate] = _entry(
                ringed[1 + top :, 1 + left :],
                areas[top : top + factor, left : left + factor],
                cell_areas[top:],
                factor,
                found // WAYS,
            )


@kernel
def _entry(codes: Array, areas: Array, cell_areas: Array, factor: int, place: int) -> int:
    """Go upstream from a place by the greatest area, for as long as that is in the coarse cell.

    The arrays start at the coarse cell's corner, and ``areas`` ends where it does.
    """
    row, col = divmod(place, factor)
    while True:
        from_outside, greatest, donor = areas[row, col] - cell_areas[row], 0.0, (row, col)
        for way in range(ENDS):
            r, c = row - STEPS[way, 0], col - STEPS[way, 1]
            is_inside = 0 <= r < areas.shape[0] and 0 <= c < areas.shape[1]
            if is_inside and _WAY_OF_CODE[codes[r, c]] == way:
                from_outside -= areas[r, c]
                if areas[r, c] > greatest:
                    greatest, donor = areas[r, c], (r, c)
        if not greatest or from_outside > greatest:
            return row * factor + col
        row, col = donor


@kernel
def _next_cells(ringed: Array, factor: int, leads_to: Array, exits: Array) -> None:
    """Point each cell at its next, and an exit at itself. Number each as if it were one."""
    width = ringed.shape[1] - 2
    for row in range(ringed.shape[0] - 2):
        down, within = row % factor, 0  # The place in the coarse cell.
        for col in range(width):
            way = _WAY_OF_CODE[ringed[row + 1, col + 1]]
            south, east = STEPS[way, 0], STEPS[way, 1]
            ends = ringed[np.uint64(row + 1 + south), np.uint64(col + 1 + east)] == NODATA
            stays = (np.uint64(down + south) < factor) & (np.uint64(within + east) < factor)
            cell = row * width + col
            leads_to[cell] = cell + (south * width + east) * (stays & (not ends))
            exits[cell] = (down * factor + within) * WAYS + (ENDS if ends else way)
            within = 0 if within == factor - 1 else within + 1


@kernel
def _insert(channels: Array, found: int, area: float) -> None:
    """Keep the candidates after the first in falling order of area."""
    at = CANDIDATES
    while at > 1 and channels[AREAS + at - 1] < area:
        if at < CANDIDATES:
            channels[at], channels[AREAS + at] = channels[at - 1], channels[AREAS + at - 1]
        at -= 1
    if at < CANDIDATES:
        channels[at], channels[AREAS + at] = found, area
