"""Sub-basins and Pfafstetter's codes."""

import numpy as np
import pyflwdir
import pytest
from helpers import assert_cells, dems, directions, tilings
from hypothesis import given, settings
from hypothesis import strategies as st

import xdrain

STEPS = {1: 1, 2: 1 + 1j, 4: 1j, 8: -1 + 1j, 16: -1, 32: -1 - 1j, 64: -1j, 128: 1 - 1j}


class Tree:
    """Directions as lists of donors, for plain recursion."""

    def __init__(self, codes):
        height, width = self.shape = codes.shape
        self.donors = {cell: [] for cell in np.flatnonzero(codes.values != 255).tolist()}
        self.mouths = []
        for cell in self.donors:
            there = complex(*divmod(cell, width)[::-1]) + STEPS.get(codes.values.flat[cell], 0)
            row, col = int(there.imag), int(there.real)
            below = row * width + col if 0 <= row < height and 0 <= col < width else cell
            (self.donors.get(below, self.mouths) if below != cell else self.mouths).append(cell)

    def above(self, cell):
        return [cell, *(other for donor in self.donors[cell] for other in self.above(donor))]

    def painted(self, groups):
        out = np.zeros(self.shape, np.int64)
        for label, cells in groups.items():
            out.flat[cells] = label
        return out


def expected_subbasins(tree, least):
    parts = {}

    def unassigned(cell, is_mouth=False):
        """Return the cells, and the outlets of the parts that drain straight to them."""
        cells, inflows = [cell], []
        for more, outlets in map(unassigned, tree.donors[cell]):
            cells, inflows = cells + more, inflows + outlets
        if len(cells) < least and not is_mouth:
            return cells, inflows
        if len(cells) < least and inflows:
            cells += parts.pop(min(inflows, key=lambda label: (-len(parts[label]), label)))
        parts[cell + 1] = cells
        return [], [cell + 1]

    for mouth in tree.mouths:
        unassigned(mouth, is_mouth=True)
    return parts


@settings(max_examples=settings().max_examples // 2)
@given(dems(longest=16), tilings, st.integers(1, 30))
def test_subbasins(dem, options, least):
    net = dem.hydro.route()
    tree, cell_area = Tree(net.flow_direction), float(dem.hydro.cell_area()[0, 0])
    labels = net.flow_direction.hydro.subbasins(least * cell_area, **options).values
    assert_cells(labels, tree.painted(expected_subbasins(tree, least)))
    for label in np.unique(labels[labels > 0]):
        own = set(np.flatnonzero(labels == label))
        # All but its outlet flow into it, so it is connected.
        assert {donor for cell in own for donor in tree.donors[cell]} & own == own - {label - 1}
        assert len(own) >= least or (label - 1 in tree.mouths and own == {*tree.above(label - 1)})


def expected_codes(tree, levels):
    area = {cell: len(tree.above(cell)) for cell in tree.donors}

    def by_size(cells):
        return sorted(cells, key=lambda cell: (-area[cell], cell))

    def stem(cell):
        return [cell, *(stem(by_size(tree.donors[cell])[0]) if tree.donors[cell] else ())]

    out = np.zeros(tree.shape, np.int64)

    def divide(stretch, code, left, taken):
        """The stretch runs upstream. The ``taken`` tributaries are units of their own."""
        joins = {one: i for i, at in enumerate(stretch) for one in by_size(tree.donors[at])[1:]}
        rest = [one for one in joins if one not in taken]
        if not left:
            out.flat[[*stretch, *(cell for one in rest for cell in tree.above(one))]] = code
            return
        largest, digit, start = by_size(rest)[:4], 10 * code + 1, 0
        for tributary in sorted(largest, key=joins.get):
            stop = joins[tributary] + 1
            divide(stretch[start:stop], digit, left - 1, [*taken, *largest])
            divide(stem(tributary), digit + 1, left - 1, [])
            digit, start = digit + 2, stop
        divide(stretch[start:], digit, left - 1, taken)

    for mouth in tree.mouths:
        divide(stem(mouth), 0, levels, [])
    return out


@settings(max_examples=settings().max_examples // 2)
@given(dems(longest=16), tilings, st.integers(1, 3))
def test_pfafstetter(dem, options, levels):
    codes = dem.hydro.route().flow_direction
    assert_cells(codes.hydro.pfafstetter(levels, **options), expected_codes(Tree(codes), levels))


def test_two_tributaries_give_five_digits(tiling):
    codes = directions([[255, 4, 255, 255, 255], [1, 1, 1, 1, 0], [255, 255, 255, 64, 255]])
    assert_cells(codes.hydro.pfafstetter(1)[1:], [[4, 3, 3, 1, 1], [0, 0, 0, 2, 0]])


@pytest.mark.parametrize("levels", [1, 2])
def test_pfafstetter_agrees_with_pyflwdir(data, levels):
    """On Gabon's largest basin, where no two of the tributaries that count tie."""
    net = xdrain.open_dem(data / "srtm/gabon_N00E010-011_3s.tif").compute().hydro.route()
    net = net.hydro.upstream_area().hydro.basins()
    inside = net.basins.values == net.upstream_area.values.argmax() + 1
    theirs = pyflwdir.from_array(np.where(inside, net.flow_direction, 247).astype("u1"), "d8")
    expected, _ = theirs.subbasins_pfafstetter(levels, net.upstream_area.values, upa_min=0)
    result = net.hydro.pfafstetter(levels, engine="tiled", tile_size=900).pfafstetter
    # pyflwdir never divides the stretch at the mouth, as Verdin and Verdin do.
    expected = np.where(expected == 11, 10 + result.values % 10, expected)
    assert_cells(result.values[inside], expected[inside])
