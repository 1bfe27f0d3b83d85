"""A grid that is placed by the latitude and longitude of each cell, as models and radars give."""

from collections.abc import Hashable
from dataclasses import dataclass

import dask
import numpy as np
import xarray as xr

from xdrain._algorithms.geometry.inverse_bilinear import locate, unit_vectors
from xdrain._algorithms.tiles.box import Array, Box

#: Of a larger grid, only so many rows and columns are kept. Over 4,000 km they lie 8 km apart,
#: where a straight line misses a map's curve by about a metre.
_MOST_NODES = 512


@dataclass(frozen=True, eq=False)
class Curvilinear:
    """The places of some of such a grid's cells, from which those of the others follow."""

    #: The rows and columns that are kept, and the unit vectors of their cells' centres.
    rows: Array
    cols: Array
    nodes: Array

    @classmethod
    def of(cls, longitudes: xr.Variable, latitudes: xr.Variable, window: Box) -> "Curvilinear":
        """Read the coordinates in a window, which has two rows and two columns or more."""
        rows, cols = (
            np.linspace(low, high - 1, min(high - low, _MOST_NODES)).round().astype(int)
            for low, high in (window[:2], window[2:4])
        )
        lon, lat = (read_coordinate(one[rows][:, cols]) for one in (longitudes, latitudes))
        lat[~((np.abs(lat) <= 90) & (np.abs(lon) <= 720))] = np.nan  # Markers such as -999.
        return cls(rows, cols, unit_vectors(lon.ravel(), lat.ravel()).reshape(*lat.shape, 3))

    @property
    def stride(self) -> int:
        """Return the most cells from one node to the next."""
        return int(max(np.diff(self.rows).max(), np.diff(self.cols).max()))

    def positions(self, longitudes: Array, latitudes: Array) -> tuple[Array, Array]:
        """Return columns and rows, counted from the corners of cells."""
        found = locate(self.nodes, unit_vectors(longitudes.ravel(), latitudes.ravel()))
        cols, rows = found.reshape(2, *longitudes.shape)
        return _in_cells(cols, self.cols), _in_cells(rows, self.rows)

    def extent(self) -> str:
        x, y, z = self.nodes[np.isfinite(self.nodes).all(axis=-1)].T
        if not x.size:
            return "no valid latitudes and longitudes"
        lon, lat = np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z))
        return (
            f"longitudes from {lon.min():.6g} to {lon.max():.6g}, "
            f"latitudes from {lat.min():.6g} to {lat.max():.6g}"
        )


def as_axes(
    longitudes: xr.Variable, latitudes: xr.Variable
) -> tuple[xr.Variable, xr.Variable] | None:
    """Return them in 1-D, if they only repeat the axes of a regular grid.

    Such a grid may reach the poles and go around the globe.
    """
    if longitudes.ndim != 2:
        return None
    for dims in (longitudes.dims, longitudes.dims[::-1]):
        lon, lat = _axis(longitudes, *dims), _axis(latitudes, *dims[::-1])
        if lon is not None and lat is not None:
            return lon, lat
    return None


def _axis(coordinate: xr.Variable, across: Hashable, along: Hashable) -> xr.Variable | None:
    """Return its first line, if that is evenly spaced, and the middle and last ones repeat it."""
    lines = coordinate.transpose(across, along)[[0, coordinate.sizes[across] // 2, -1]]
    first, *others = read_coordinate(lines)
    steps = np.diff(np.unwrap(first, period=360))
    if not (steps.size and steps[0] and np.allclose(steps, steps[0], rtol=0.01, atol=0)):
        return None
    is_repeated = np.allclose(others, first, rtol=0, atol=1e-4 * abs(steps[0]))
    return xr.Variable(along, first) if is_repeated else None


def read_coordinate(coordinate: xr.Variable) -> Array:
    """Read it in this process, as xarray reads an index, unless only a cluster has it."""
    from distributed import futures_of  # It is slow to import.

    is_remote = dask.is_dask_collection(coordinate) and futures_of(coordinate.data)
    return coordinate.compute(scheduler=None if is_remote else "sync").values.astype(np.float64)


def _in_cells(among_nodes: Array, kept: Array) -> Array:
    before = np.clip(np.nan_to_num(among_nodes), 0, kept.size - 2).astype(int)
    return kept[before] + (among_nodes - before) * np.diff(kept)[before] + 0.5
