"""Directions that split flow between neighbours. Where nothing is lower, they follow D8.

D-infinity is Tarboton (1997), Water Resources Research 33. Multiple flow directions are Quinn et
al. (1991), with the exponent of Holmgren (1994), in Hydrological Processes 5 and 8.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.routing.bitset import Distances
from xdrain._algorithms.routing.flats import Crossing, FlatDrainage, Undrained
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.compass import EASTWARD, NODATA, SINK, SOUTHWARD
from xdrain._algorithms.tiles.decoding import Storage
from xdrain._algorithms.tiles.jit import kernel

#: The codes of the neighbours, counter-clockwise from east. Shares are stored in this order.
WAYS = np.array([1, 128, 64, 32, 16, 8, 4, 2], np.uint8)
SOUTH, EAST = SOUTHWARD[WAYS], EASTWARD[WAYS]
#: The angle of a cell with no way out, as in TauDEM.
NO_ANGLE = -1
#: An angle this near to a neighbour's points at it alone. float32 is good to 3e-7 of a radian.
NEAR = 1e-6


def read_angles(storage: Storage, box: Box, tile: Array) -> Array:
    angles = storage.values(box, tile).astype(np.float32)
    if (illegal := (angles > 2 * np.pi + NEAR) | ((angles < 0) & (angles != NO_ANGLE))).any():
        at = int(illegal.argmax())
        raise ValueError(
            f"{tile.flat[at]:g} at {box.place(at)} is not an angle from 0 to 2 pi radians"
        )
    return angles


def bearings(dx: Array, dy: Array) -> Array:
    """Return each row's angles to the eight neighbours, and once more to the east."""
    angles = np.arctan2(-SOUTH * dy[:, None], EAST * dx[:, None]) % (2 * np.pi)
    return np.column_stack([angles, np.full(dx.size, 2 * np.pi)])


class _Drained(NamedTuple):
    """A tile's state: D8's own, with the heights from which the flow is then split."""

    tile: Undrained
    #: With a halo of one.
    z: Array
    dx: Array
    dy: Array


class _Divergent(FlatDrainage[_Drained]):
    """Find D8's directions first, since they cross the flats, and then split the flow."""

    def summarise(
        self, box: Box, z: Array, sea: Array | None, sinks: Array | None, sizes: CellSizes
    ) -> tuple[Crossing | None, _Drained]:
        summary, tile = self.survey(box, z, sea, sinks, sizes, seed=None)
        own = slice(self.halo, -self.halo)
        return summary, _Drained(tile, inner(z), sizes.dx[own], sizes.dy[own])

    def finish(self, box: Box, state: _Drained, answer: list[Distances] | None) -> Array:
        return self.split(self.drain(box, state.tile, answer), state.z, state.dx, state.dy)

    @abstractmethod
    def split(self, codes: Array, z: Array, dx: Array, dy: Array) -> Array:
        """Return the directions, given D8's."""


@dataclass(frozen=True)
class DInfinity(_Divergent):
    """One angle for each cell: that of its steepest facet."""

    dtype = np.float32

    def split(self, codes: Array, z: Array, dx: Array, dy: Array) -> Array:
        out = np.empty(codes.shape, np.float32)
        _angles(codes, z, dx, dy, bearings(dx, dy), out)
        return out


@dataclass(frozen=True)
class MultipleFlow(_Divergent):
    """Eight shares for each cell, of which each lower neighbour gets one (MFD)."""

    dtype = np.float32
    channels = 8
    working_bytes = 180
    exponent: float = 1.0

    def split(self, codes: Array, z: Array, dx: Array, dy: Array) -> Array:
        out = np.empty((*codes.shape, 8), np.float32)
        _shares(codes, z, dx, dy, self.exponent, out)
        return out


@kernel
def _drop(z: Array, row: int, col: int, way: int) -> float:
    """Return the fall to one neighbour, in float64, which holds it exactly. ``z`` has a halo."""
    return np.float64(z[row + 1, col + 1]) - z[row + 1 + SOUTH[way], col + 1 + EAST[way]]


@kernel
def _angles(codes: Array, z: Array, dx: Array, dy: Array, towards: Array, out: Array) -> None:
    """Find the steepest of eight triangular facets, each between a side and a corner neighbour.

    ``s1`` is a facet's slope towards its side, and ``s2`` that from the side on to the corner.
    Slopes are compared as squares, which spares their roots.
    """
    for row in range(codes.shape[0]):
        per_x, per_y = 1 / dx[row], 1 / dy[row]
        for col in range(codes.shape[1]):
            code = codes[row, col]
            if code == SINK or code == NODATA:  # noqa: SIM109
                out[row, col] = NO_ANGLE if code == SINK else np.nan
                continue
            # D8's direction is the steepest edge, so only the insides of facets can be steeper.
            way = 0
            for other in range(8):
                way = other if WAYS[other] == code else way
            length = (EAST[way] * dx[row]) ** 2 + (SOUTH[way] * dy[row]) ** 2
            steepest, facet, rise, run = _drop(z, row, col, way) ** 2 / length, -1, 0.0, 0.0
            for i in range(8):
                side, corner = (i + 1) & 6, i | 1
                along, across = (per_x, per_y) if side & 2 == 0 else (per_y, per_x)
                first = _drop(z, row, col, side)
                s1, s2 = first * along, (_drop(z, row, col, corner) - first) * across
                inside = (s1 > 0) & (s2 > 0) & (s2 * across < s1 * along)
                if inside & (s1 * s1 + s2 * s2 > steepest):
                    steepest, facet, rise, run = s1 * s1 + s2 * s2, i, s2, s1
            if facet < 0:
                out[row, col] = towards[row, way]
            elif facet & 1:
                out[row, col] = towards[row, facet + 1] - np.arctan(rise / run)
            else:
                out[row, col] = towards[row, facet] + np.arctan(rise / run)


@kernel
def _shares(codes: Array, z: Array, dx: Array, dy: Array, exponent: float, out: Array) -> None:
    """Share each cell's flow by slope to a power, times the length of contour that it crosses.

    Slopes are divided by the steepest before the power is taken, so that it cannot overflow.
    """
    per_length, contour, weights = np.empty(8), np.empty(8), np.empty(8)
    for row in range(codes.shape[0]):
        for way in range(8):
            length = np.hypot(EAST[way] * dx[row], SOUTH[way] * dy[row])
            per_length[way] = 1 / length
            contour[way] = length / 4 if way & 1 else dx[row] * dy[row] / length / 2
        for col in range(codes.shape[1]):
            code, steepest, total = codes[row, col], 0.0, 0.0
            for way in range(8):
                slope = _drop(z, row, col, way) * per_length[way]
                weights[way] = slope if slope > 0 else 0.0
                steepest = max(steepest, weights[way])
            if code == SINK or code == NODATA or not steepest:  # noqa: SIM109
                for way in range(8):
                    out[row, col, way] = np.nan if code == NODATA else WAYS[way] == code
                continue
            for way in range(8):
                if exponent != 1 and weights[way]:
                    weights[way] = (weights[way] / steepest) ** exponent
                weights[way] *= contour[way]
                total += weights[way]
            for way in range(8):
                out[row, col, way] = weights[way] * (1 / total)
