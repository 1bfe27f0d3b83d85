"""Label stream links, whole or cut into near-equal parts of a greatest length.

A link is cut in the first box that holds it whole. Until then its cells go up the tree, and their
labels come back down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xdrain._algorithms.paths.lengths import step_lengths
from xdrain._algorithms.paths.sweeps import FromDownstream
from xdrain._algorithms.tiles import adjacency
from xdrain._algorithms.tiles.adjacency import inner
from xdrain._algorithms.tiles.box import Array, Box, CellSizes, JoinedCells, own_labels, positions
from xdrain._algorithms.tiles.compass import CODES, EASTWARD, NODATA, SOUTHWARD, donors, leads_to
from xdrain._algorithms.tiles.contract import SIZES, Sweep
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.notices import no_longer_fits


@dataclass(frozen=True)
class StreamLinks(FromDownstream):
    """Label links by their last cells, of codes that are nodata off the streams."""

    #: Whether the next cell is a junction depends on its own neighbours.
    halo = 2
    dtype = np.int64

    def nodes(self, box: Box, codes: Array) -> Array:
        own, goes_on = inner(codes, 2), (inner(codes) != NODATA) & (donors(codes) < 2)
        return own_labels(box, (own != NODATA) & ~leads_to(own, goes_on))


def links_of_streams(box: Box, links: Array, streams: Array, codes: Array) -> Array:
    """NextCells cover the routed stream cells, and no others."""
    differs = ((links != 0) != streams) & (codes != NODATA)
    if differs.any():
        raise no_longer_fits("stream_links", "streams", box, int(differs.argmax()), "stream_links")
    return links


class _Cells(NamedTuple):
    """Stream cells, by rising id."""

    ids: Array
    #: The id of the next cell of the same link, or -1.
    onward: Array
    is_first: Array
    steps: Array


class _Labelled(NamedTuple):
    """A box's state: its stream cells, and the labels that it could give them."""

    ids: Array
    #: 0 where the link is not whole in this box.
    labels: Array
    #: In a block, where each part's cells stand.
    parts: Sequence[Array] = ()

    def completed(self, answer: Array | None) -> Array:
        labels = self.labels.copy()
        if answer is not None:
            labels[labels == 0] = answer
        return labels


@dataclass(frozen=True)
class CutLinks(Sweep[_Cells, _Labelled, _Labelled, Array]):
    """Label each part by its last cell, of codes that are nodata off the streams."""

    inputs = CODES, SIZES
    #: Whether the next cell is a junction depends on its own neighbours.
    halo = 2
    dtype = np.int64
    max_length: float

    def state_bytes(self, input_bytes: int) -> int:
        return 16  # If every cell is a stream.

    def summarise(self, box: Box, codes: Array, sizes: CellSizes) -> tuple[_Cells, _Labelled]:
        near, joining = adjacency.inner(codes), donors(codes)
        own = adjacency.inner(near)
        cells = np.flatnonzero(own != NODATA)
        ids, ways = box.ids(cells), own.flat[cells]
        south, east = SOUTHWARD[ways], EASTWARD[ways]
        goes_on = leads_to(own, (near != NODATA) & (joining < 2)).flat[cells]
        has_step = leads_to(own, near != NODATA).flat[cells]
        return self._cut(
            box,
            _Cells(
                ids,
                np.where(goes_on, adjacency.step(box, ids, south, east), -1),
                adjacency.inner(joining).flat[cells] != 1,
                step_lengths(sizes, cells // box.shape[1] + self.halo, south, east) * has_step,
            ),
        )

    def merge(self, box: Box, summaries: Sequence[_Cells]) -> tuple[_Cells, _Labelled]:
        joined = JoinedCells([part.ids for part in summaries])
        summary, state = self._cut(box, _Cells(*map(joined.gather, zip(*summaries, strict=True))))
        return summary, state._replace(parts=joined.parts)

    def descend(self, parts: Sequence[Box], state: _Labelled, answer: Array | None) -> list[Array]:
        labels = state.completed(answer)
        return [labels[places] for places in state.parts]

    def finish(self, box: Box, state: _Labelled, answer: Array | None) -> Array:
        labels = np.zeros(box.shape, np.int64)
        labels.flat[box.local(state.ids)] = state.completed(answer)
        return labels

    def _cut(self, box: Box, cells: _Cells) -> tuple[_Cells, _Labelled]:
        labels = np.zeros(cells.ids.size, np.int64)
        onward = np.where(cells.onward < 0, -1, positions(cells.ids, cells.onward))
        _label(*cells, onward, self.max_length, labels)
        left = _Cells(*(column[labels == 0] for column in cells))
        if left.ids.size and not adjacency.has_seams(box):
            raise ValueError(
                f"the directions run in a loop through {box.place(left.ids[0])}. "
                "Check that their encoding is the right one"
            )
        return left, _Labelled(cells.ids, labels)


@kernel
def _label(
    ids: Array,
    onward_ids: Array,
    is_first: Array,
    steps: Array,
    onward: Array,
    max_length: float,
    labels: Array,
) -> None:
    """Cut each link that is whole in this box. The cells of any other keep the label 0."""
    link, parts = np.empty(ids.size, np.int64), np.empty(ids.size, np.int64)
    for first in np.flatnonzero(is_first):
        cell, size, length = first, 0, 0.0
        while cell >= 0:
            link[size], size, length = cell, size + 1, length + steps[cell]
            cell = onward[cell]
        if onward_ids[link[size - 1]] >= 0:  # It goes on in another box.
            continue
        # Whole cells may not divide as evenly as the length does. Then one more part will do.
        count = max(int(np.ceil(length / max_length)), 1)
        while not _divide(link[:size], steps, length / count, count, max_length, parts):
            count += 1 + count // 50
        label = 0
        for i in range(size - 1, -1, -1):
            if i == size - 1 or parts[i] != parts[i + 1]:
                label = ids[link[i]] + 1
            labels[link[i]] = label


@kernel
def _divide(
    link: Array, steps: Array, share: float, count: int, max_length: float, parts: Array
) -> bool:
    """Give each cell the part that holds the middle of its step, and tell whether all are short."""
    travelled = length = 0.0
    for i in range(link.size):
        step = steps[link[i]]
        parts[i] = min(int((travelled + step / 2) / share), count - 1) if share else 0
        if i and not step:  # The last cell of a path is no part by itself.
            parts[i] = parts[i - 1]
        length = length + step if i and parts[i] == parts[i - 1] else step
        travelled += step
        if length > max_length:
            return False
    return True
