"""The eight directions and their ESRI codes. Stored rasters depend on these values."""

import numpy as np

from xdrain._algorithms.tiles.adjacency import inner, shifted
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import Input
from xdrain._algorithms.tiles.decoding import Storage

E, SE, S, SW, W, NW, N, NE = (np.uint8(1 << bit) for bit in range(8))
SINK = np.uint8(0)
NODATA = np.uint8(255)
#: The input of every operation that follows D8 paths.
CODES = Input("codes", beyond=int(NODATA))


#: Name, code, rows south and columns east, in the order that settles ties.
DIRECTIONS = (
    ("E", E, 0, 1),
    ("N", N, -1, 0),
    ("W", W, 0, -1),
    ("S", S, 1, 0),
    ("NE", NE, -1, 1),
    ("NW", NW, -1, -1),
    ("SW", SW, 1, -1),
    ("SE", SE, 1, 1),
)

#: The step that each code takes. Sinks and nodata stay where they are.
SOUTHWARD, EASTWARD = np.zeros((2, 256), np.int64)
for _, _code, _south, _east in DIRECTIONS:
    SOUTHWARD[_code], EASTWARD[_code] = _south, _east


def leads_to(codes: Array, haloed: Array) -> Array:
    """Return where a cell's next cell is true in a mask that has a halo of one."""
    found = np.zeros(codes.shape, bool)
    for _, code, south, east in DIRECTIONS:
        found |= (codes == code) & shifted(haloed, south, east)
    return found


def donors(haloed: Array) -> Array:
    """Count the neighbours that flow into each cell, of codes that have a halo of one."""
    count = np.zeros(inner(haloed).shape, np.uint8)
    for _, code, south, east in DIRECTIONS:
        count += shifted(haloed, -south, -east) == code
    return count


def only_where(box: Box, codes: Array, mask: Array) -> Array:
    return np.where(mask, codes, NODATA)


def ending_at(box: Box, codes: Array, mask: Array) -> Array:
    return np.where(mask & (codes != NODATA), SINK, codes)


def read_codes(storage: Storage, box: Box, tile: Array) -> Array:
    """Return checked uint8 codes, also where a file gave them back as floats with NaN."""
    if tile.dtype == np.uint8 and set(storage.markers) <= {NODATA}:
        values = codes = tile
    else:
        values = storage.values(box, tile, float(NODATA))
        codes = np.clip(values, 0, NODATA).astype(np.uint8)
    # A direction has one bit set, and a sink none.
    illegal = (codes & (codes - 1)).astype(bool) & (codes != NODATA)
    if values is not codes:
        illegal |= codes != values
    if illegal.any():
        at = int(illegal.argmax())
        raise ValueError(
            f"{tile.flat[at]} at {box.place(at)} is not a D8 code. "
            "Directions cannot be interpolated or calculated with: derive them again"
        )
    return codes
