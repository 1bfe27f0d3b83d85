"""Local measures of a surface. Each takes heights with a halo, in which nodata is NaN.

``dx`` and ``dy`` are the sizes of each row's cells, in the unit of the heights.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from xdrain._algorithms.tiles.adjacency import beside, inner
from xdrain._algorithms.tiles.box import Array, Box, CellSizes
from xdrain._algorithms.tiles.contract import HEIGHTS, Input, Local
from xdrain._algorithms.tiles.jit import kernel

_F = np.float32
#: atan(x) / x in degrees, as a polynomial in x ** 2 on [0, 1]. The fit is good to 2e-8.
_ATAN = np.array(
    [
        57.2957786,
        -19.0984445,
        11.454931,
        -8.13811309,
        6.09688625,
        -4.29979416,
        2.44620402,
        -0.920755305,
        0.163307798,
    ],
    np.float32,
)
_WINDOWS_AT_ONCE = 100_000
PROFILE, PLAN, TOTAL = range(3)
RILEY, WILSON, RANGE = range(3)
POSITIVE, NEGATIVE, SKY = range(3)


@dataclass(frozen=True)
class Stencil(Local):
    """A kernel of this module, by name, so that it pickles small and keeps its disk cache."""

    inputs = HEIGHTS, Input("sizes", optional=True)
    name: str
    radius: int = 1
    arguments: tuple[float | tuple[float, ...], ...] = ()
    #: Metres in a unit of height, or None for a measure that needs no distances.
    z_factor: float | None = None
    #: Whether the kernel needs all nine cells of a 3 x 3 window.
    whole_windows: bool = True
    dtype: DTypeLike = np.float32

    @classmethod
    def hillshade(cls, azimuth: float, altitude: float, z_factor: float | None = None) -> "Stencil":
        around, up = math.radians(azimuth), math.radians(altitude)
        sun = math.sin(around) * math.cos(up), math.cos(around) * math.cos(up), math.sin(up)
        return cls("hillshade", arguments=(sun,), z_factor=z_factor, dtype=np.uint8)

    @property
    def label(self) -> str:
        return self.name

    @property
    def halo(self) -> int:
        return self.radius

    def apply(self, box: Box, z: Array, sizes: CellSizes | None) -> Array:
        if sizes is None or self.z_factor is None:
            dx = dy = np.ones(box.shape[0])
        else:
            own = slice(self.halo, -self.halo)
            dx, dy = sizes.dx[own] / self.z_factor, sizes.dy[own] / self.z_factor
        out = self._run(z, dx, dy)
        if not self.whole_windows:
            return out
        # Windows that lack cells are completed, and stacked into a raster three cells wide for
        # the same kernel. A few at a time, since nearly every cell may be beside nodata.
        cells = _incomplete(z)
        for start in range(0, cells.size, _WINDOWS_AT_ONCE):
            part = cells[start : start + _WINDOWS_AT_ONCE]
            rows, cols = np.divmod(part, box.shape[1])
            windows = np.lib.stride_tricks.sliding_window_view(z, (3, 3))[rows, cols]
            stacked = _completed(windows).reshape(-1, 3)
            out.flat[part] = self._run(stacked, dx[rows].repeat(3), dy[rows].repeat(3))[::3, 0]
        return out

    def _run(self, z: Array, dx: Array, dy: Array) -> Array:
        out = np.empty(np.subtract(z.shape, 2 * self.radius), self.dtype)
        _KERNELS[self.name](z, dx, dy, out, *self.arguments)
        return out


def _incomplete(z: Array) -> Array:
    """Return the valid cells whose windows may hold nodata."""
    own = inner(z)
    if not np.isnan(own.min()):
        return Box.whole(*own.shape).border()
    missing = np.isnan(z)
    return np.flatnonzero(beside(missing) & ~inner(missing))


def _completed(windows: Array) -> Array:
    """Fill in the missing cells of 3 x 3 windows, such that a plane goes on as a plane."""
    centre = windows[:, 1:2, 1:2]
    rise = windows - centre
    # A missing cell mirrors the opposite one. If both are missing, the sides give a corner.
    rise = np.where(np.isnan(rise), -rise[:, ::-1, ::-1], rise)
    sides = np.nan_to_num(rise[:, 1:2, :]) + np.nan_to_num(rise[:, :, 1:2])
    return np.where(np.isnan(windows), centre + np.where(np.isnan(rise), sides, rise), windows)


@kernel
def _angle(opposite: np.float32, adjacent: np.float32) -> np.float32:
    """Return atan2 in degrees, of two sides that are not negative. Unlike libm's, it vectorises."""
    steep = opposite > adjacent
    x = (adjacent if steep else opposite) / (opposite if steep else adjacent)
    # Estrin's scheme: the terms do not wait for each other.
    c, x2 = _ATAN, x * x
    x4 = x2 * x2
    x8 = x4 * x4
    low = (c[0] + c[1] * x2) + (c[2] + c[3] * x2) * x4
    total = low + ((c[4] + c[5] * x2) + (c[6] + c[7] * x2) * x4 + c[8] * x8) * x8
    return _F(90) - total * x if steep else total * x


@kernel
def _rises(up: Array, mid: Array, down: Array, col: int) -> tuple[float, float]:
    """Return 8 times the rise over one cell, east and north (Horn 1981). NaN stays NaN."""
    side, over = mid[col + 2] - mid[col], up[col + 1] - down[col + 1]
    rising, falling = up[col + 2] - down[col], down[col + 2] - up[col]
    own = mid[col + 1] - mid[col + 1]  # 0, or NaN on nodata.
    return (rising + falling) + (side + side) + own, (rising - falling) + (over + over) + own


@kernel
def slope(z: Array, dx: Array, dy: Array, out: Array) -> None:
    """Degrees from level, by Horn's (1981) differences. float32 doubles the cells in a vector."""
    for row in range(out.shape[0]):
        up, mid, down, result = z[row], z[row + 1], z[row + 2], out[row]
        per_x, per_y = _F(0.125 / dx[row]), _F(0.125 / dy[row])
        for col in range(result.size):
            east, north = _rises(up, mid, down, col)
            p, q = _F(east) * per_x, _F(north) * per_y
            result[col] = np.sqrt(p * p + q * q)
        for col in range(result.size):  # Two short loops overlap their steps better than one.
            result[col] = _angle(result[col], _F(1))


@kernel
def aspect(z: Array, dx: Array, dy: Array, out: Array) -> None:
    """Degrees clockwise from north. On level ground the angle is 0 over 0, which is NaN."""
    for row in range(out.shape[0]):
        up, mid, down, result = z[row], z[row + 1], z[row + 2], out[row]
        stretch = _F(dx[row] / dy[row])
        for col in range(result.size):
            east, north = _rises(up, mid, down, col)
            angle = _angle(abs(_F(east)), abs(_F(north) * stretch))
            angle = _F(180) - angle if north > 0 else angle
            angle = _F(360) - angle if east > 0 else angle
            result[col] = _F(0) if angle >= _F(360) else angle


@kernel
def hillshade(z: Array, dx: Array, dy: Array, out: Array, sun: tuple[float, float, float]) -> None:
    """``sun`` is the unit vector towards it: east, north and up."""
    sun_east, sun_north, sun_up = 254 * sun[0], 254 * sun[1], 254 * sun[2]
    light, norm = np.empty(out.shape[1]), np.empty(out.shape[1])
    shade = np.empty(out.shape[1], np.float32)
    for row in range(out.shape[0]):
        up, mid, down, result = z[row], z[row + 1], z[row + 2], out[row]
        per_x, per_y = 0.125 / dx[row], 0.125 / dy[row]
        for col in range(result.size):
            east, north = _rises(up, mid, down, col)
            p, q = east * per_x, north * per_y
            light[col], norm[col] = sun_up - p * sun_east - q * sun_north, 1 + p * p + q * q
        for col in range(result.size):
            shade[col] = _F(1) / np.sqrt(_F(norm[col]))
        for col in range(result.size):
            # One step of Newton's method gives float64's accuracy sooner than its root would.
            guess = np.float64(shade[col])
            shade[col] = light[col] * guess * (1.5 - 0.5 * norm[col] * guess * guess) + 1
        for col in range(result.size):
            value = _F(1) if shade[col] < 1 else shade[col]
            result[col] = np.int32(value + _F(0.5) if value == value else _F(0))


@kernel
def curvature(z: Array, dx: Array, dy: Array, out: Array, kind: int, per_metre: float) -> None:
    """Derivatives are those of Zevenbergen and Thorne (1987). Convex is positive."""
    for row in range(out.shape[0]):
        up, mid, down, result = z[row], z[row + 1], z[row + 2], out[row]
        per_x, per_y = 1 / dx[row], 1 / dy[row]
        for col in range(result.size):
            own = np.float64(mid[col + 1])
            east, west = mid[col + 2] - own, mid[col] - own
            north, south = up[col + 1] - own, down[col + 1] - own
            p, q = (east - west) * per_x / 2, (north - south) * per_y / 2
            r, t = (east + west) * per_x * per_x, (north + south) * per_y * per_y
            twist = (np.float64(up[col + 2]) - up[col]) - (np.float64(down[col + 2]) - down[col])
            s, steep = twist * per_x * per_y / 4, p * p + q * q
            if kind == TOTAL:
                bend, over = r + t, 1.0
            elif kind == PLAN:
                bend, over = r * q * q - 2 * s * p * q + t * p * p, steep * np.sqrt(steep)
            else:
                bend = r * p * p + 2 * s * p * q + t * q * q
                over = steep * (1 + steep) * np.sqrt(1 + steep)
            result[col] = 0.0 if over == 0 else 0 - bend / over * per_metre


@kernel
def relief(z: Array, dx: Array, dy: Array, out: Array, kind: int) -> None:
    """Ruggedness after Riley et al. (1999) or Wilson et al. (2007), or the range of heights."""
    for row in range(out.shape[0]):
        rows, result = (z[row], z[row + 1], z[row + 2]), out[row]
        for col in range(result.size):
            own = rows[1][col + 1]
            squares = sizes = low = high = _F(own - own)
            for line in range(3):
                for step in range(3):
                    rise = _F(rows[line][col + step] - own)
                    squares, sizes = squares + rise * rise, sizes + abs(rise)
                    low, high = (rise if rise < low else low), (rise if rise > high else high)
            if kind == RANGE:
                result[col] = high - low
            else:
                result[col] = np.sqrt(squares) if kind == RILEY else sizes / _F(8)


@kernel
def position(z: Array, dx: Array, dy: Array, out: Array) -> None:
    """The height above the mean of the other valid cells of a square.

    A running sum would round differently for each tiling, so each window is summed afresh.
    """
    side = z.shape[0] - out.shape[0] + 1
    sums, counts = np.empty((2, z.shape[1])), np.empty((2, z.shape[1]))
    for row in range(out.shape[0]):
        sums[:], counts[:] = 0, 0
        column_sums, column_counts = sums[0], counts[0]
        window_sums, window_counts = sums[1], counts[1]
        for step in range(side):
            line = z[row + step]
            for col in range(line.size):
                column_sums[col] += line[col] if line[col] == line[col] else 0.0
                column_counts[col] += line[col] == line[col]
        for step in range(side):
            moved_sums, moved_counts = column_sums[step:], column_counts[step:]
            for col in range(out.shape[1]):
                window_sums[col] += moved_sums[col]
                window_counts[col] += moved_counts[col]
        own, result = z[row + side // 2, side // 2 :], out[row]
        for col in range(result.size):
            excess = own[col] * window_counts[col] - window_sums[col]
            result[col] = excess / max(window_counts[col] - 1, 1)


@kernel
def horizon(z: Array, dx: Array, dy: Array, out: Array, kind: int) -> None:
    """Openness (Yokoyama et al. 2002) or sky view (Zaksek et al. 2011), along eight rays.

    A ray counts for the azimuths that are nearest to it, which differ where cells are oblong.
    """
    radius, width = (z.shape[0] - out.shape[0]) // 2, out.shape[1]
    highest, total = np.empty((2, width), np.float32), np.empty(width, np.float32)
    sign = -1.0 if kind == NEGATIVE else 1.0
    for row in range(out.shape[0]):
        own, ahead, behind = z[row + radius, radius:], highest[0], highest[1]
        total[:] = 0
        quarter = np.arctan(dy[row] / dx[row]) / (2 * np.pi)
        # Opposite rays go together. ``highest`` is the tangent of the horizon along each.
        for south, east in ((0, 1), (1, 0), (1, 1), (1, -1)):
            share = _F(quarter if not south else 0.125 if east else 0.25 - quarter)
            length = np.hypot(south * dy[row], east * dx[row])
            highest[:] = -np.inf
            steps = max(int(radius * 0.5**0.5), 1) if south and east else radius
            for step in range(1, steps + 1):
                per = _F(sign / (step * length))
                front = z[row + radius + south * step, radius + east * step :]
                back = z[row + radius - south * step, radius - east * step :]
                for col in range(width):
                    a, b = _F(front[col] - own[col]) * per, _F(back[col] - own[col]) * per
                    ahead[col] = a if a > ahead[col] else ahead[col]
                    behind[col] = b if b > behind[col] else behind[col]
            for col in range(width):
                # A ray that meets no valid cell continues the opposite one.
                a, b = ahead[col], behind[col]
                a = a if a > -np.inf else -b if b > -np.inf else _F(0)
                b = b if b > -np.inf else -a
                total[col] += share * (_hidden(a, kind) + _hidden(b, kind))
        whole, result = _F(1 if kind == SKY else 90), out[row]
        for col in range(width):
            result[col] = whole - total[col] + _F(own[col] - own[col])


@kernel
def _hidden(tangent: np.float32, kind: int) -> np.float32:
    """Return how much a horizon hides: as a share of the sky, or in degrees."""
    if kind == SKY:
        return tangent / np.sqrt(_F(1) + tangent * tangent) if tangent > 0 else _F(0)
    angle = _angle(abs(tangent), _F(1))
    return angle if tangent > 0 else -angle


_KERNELS = {
    "slope": slope,
    "aspect": aspect,
    "hillshade": hillshade,
    "curvature": curvature,
    "relief": relief,
    "position": position,
    "horizon": horizon,
}
