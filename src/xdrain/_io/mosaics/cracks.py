"""Carry values past the edges of tiles: across the cracks between them, and beyond a group."""

from collections.abc import Sequence

import numpy as np

from xdrain._algorithms.tiles.box import Array, Window

#: A gap of more cells is no crack.
WIDEST = 2
#: Whether a cell is closed, and how, depends on the cells this near.
CRACK_HALO = 2 * WIDEST
#: Owners of cells, besides the numbers of groups. A gap within one group is that group's affair.
NOBODY, ANYBODY = 0, -1


def may_have_cracks(windows: Sequence[Window]) -> bool:
    """Tell from their sides alone whether tiles may have a crack between them."""
    tops, lefts = {window.top for window in windows}, {window.left for window in windows}
    return any(
        window.bottom + width in tops or window.right + width in lefts
        for window in windows
        for width in range(1, WIDEST + 1)
    )


def close_cracks(values: Array, owners: Array) -> None:
    """Interpolate, in place, across narrow gaps between owners. Beside nodata they stay nodata.

    Where four tiles meet, a cell is closed from those that were closed before it.
    """
    for z, owner in ((values, owners), (values.T, owners.T), (values, owners)):
        gap = owner == NOBODY
        all_rows, all_cols = _last_before(gap)
        for width in range(1, WIDEST + 1):
            ends = np.minimum(all_cols + width + 1, z.shape[1] - 1)
            near, far = owner[all_rows, all_cols], owner[all_rows, ends]
            crack = gap[all_rows, ends - 1] & (ends - all_cols > width) & (far != NOBODY)
            crack &= (near != far) | (near == ANYBODY)
            rows, cols = all_rows[crack], all_cols[crack]
            start = z[rows, cols].astype(np.float64)
            rise = z[rows, cols + width + 1] - start
            for step in range(1, width + 1):
                z[rows, cols + step] = start + rise * step / (width + 1)
                owner[rows, cols + step] = ANYBODY
            goes_on = gap[all_rows, ends]
            all_rows, all_cols = all_rows[goes_on], all_cols[goes_on]


def extended(values: Array, covered: Array, reach: tuple[int, int], sloping: bool) -> Array:
    """Return values that go on for some rows and columns beyond the covered cells.

    A kernel that is cut off at a group's edge would flatten the slope there, and leave a step at
    the join. Cells are mirrored in the edge and, if ``sloping``, turned over, so a plane goes on.
    """
    values, covered = values.copy(), covered.copy()
    for z, known, cells in (
        (values, covered, reach[1]),
        (values[:, ::-1], covered[:, ::-1], reach[1]),
        (values.T, covered.T, reach[0]),
        (values.T[:, ::-1], covered.T[:, ::-1], reach[0]),
    ):
        rows, edges = _last_before(~known)
        for step in range(1, cells + 1):
            beyond = np.minimum(edges + step, z.shape[1] - 1)
            free = ~known[rows, beyond]
            rows, edges, beyond = rows[free], edges[free], beyond[free]
            edge, mirrored = z[rows, edges], z[rows, np.maximum(edges - step, 0)]
            mirrored = np.where(np.isnan(mirrored), edge, mirrored)
            z[rows, beyond] = 2 * edge - mirrored if sloping else mirrored
            known[rows, beyond] = True
    return values


def _last_before(gap: Array) -> tuple[Array, Array]:
    """Return the rows and columns of the cells after which a gap starts in their row."""
    starts = gap[:, 1:] > gap[:, :-1]
    return np.divmod(np.flatnonzero(starts), max(starts.shape[1], 1))  # Quicker than `nonzero`.
