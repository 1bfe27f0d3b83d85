"""The lazy arrays of one operation. They have their shapes and names before they have tasks."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeAlias

import dask.array as da
import numpy as np
from dask.tokenize import tokenize

from xdrain._algorithms.tiles.box import Box
from xdrain._algorithms.tiles.contract import Local, Operation, Output
from xdrain._graph.blueprints import Blueprint, Built, Key, OperationLayer, Tasks, TileLayer
from xdrain._graph.builder import Builder, Order, arrays_among
from xdrain._graph.costs import cost_of
from xdrain._graph.layers import Ancestry
from xdrain._graph.layout import Index, PerTile, Source
from xdrain._graph.scratch import Cache
from xdrain._graph.steps import Step
from xdrain._graph.tiling import Chunks

#: Adds an operation's tasks to a builder, and returns the step of each tile of each output.
#: A cluster's scheduler calls it, so it must pickle.
Steps: TypeAlias = Callable[[Builder], Iterable[Mapping[Index, Step]]]


def tiles_of(operation: Operation, inputs: Mapping[str, Source]) -> Chunks:
    """Return the chunks that an operation's lazy rasters broadcast to, without any channels."""
    chunks = [
        given.chunks[:-1] if declared.channels else given.chunks
        for declared in operation.inputs
        if isinstance(given := inputs[declared.name], da.Array) and not declared.coarse
    ]
    return tuple(max(sizes, key=len) for sizes in zip(*chunks, strict=True))


def order_for(
    operation: Operation,
    inputs: Mapping[str, Source],
    cache: Cache,
    wraps: bool,
    repeats: bool,
    boxes: Iterable[Box],
) -> Order:
    """Only the tiles with these ``boxes`` may be read."""
    chunks, boxes = tiles_of(operation, inputs), list(boxes)
    input_bytes = sum(
        given.itemsize * max(declared.channels, 1)
        for declared in operation.inputs
        if isinstance(given := inputs[declared.name], da.Array)
    )
    cost = cost_of(operation, chunks, input_bytes, cache.mode, cache.directory)
    token = tokenize(cache, operation, inputs, wraps, repeats)
    fixed = {name: _as_it_is_now(given, boxes) for name, given in inputs.items()}
    return Order(operation, fixed, chunks, cache, wraps, repeats, token, cost)


def _as_it_is_now(given: Source, boxes: Iterable[Box]) -> Source:
    """Return an input that no later assignment changes, and that travels without its makings."""
    if isinstance(given, PerTile):
        return PerTile({box: given.function(box) for box in boxes}.__getitem__)
    return given.copy() if isinstance(given, da.Array) else given


def lazy_outputs(
    order: Order, outputs: Mapping[str, Output], steps: Steps, chunks: Chunks | None = None
) -> list[da.Array]:
    """Return an array for each output, in the operation's own tiles or in these ``chunks``."""
    operation, chunks = order.operation, chunks or order.chunks
    named = {f"{label}-{tokenize(order.token, label)}": one for label, one in outputs.items()}
    ancestry = Ancestry(arrays_among(order.inputs).values())
    blueprint = Blueprint(ancestry.blueprints(), partial(_build, order, named, steps))
    has_seams = any(len(sizes) > 1 for sizes in order.chunks[-2:])
    waits = not isinstance(operation, Local) or (operation.halo > 0 and has_seams)
    annotations = ancestry.annotations()
    own = OperationLayer(blueprint, order.cost, waits, annotations)
    arrays = []
    for name, output in named.items():
        tiles = TileLayer(blueprint, name, annotations)
        graph = ancestry.under({f"{operation.label}-tasks-{order.token}": own, name: tiles})
        sizes = _chunks_of(output, chunks)
        arrays.append(da.Array(graph, name, sizes, meta=np.empty((0,) * len(sizes), output.dtype)))
    return arrays


def _chunks_of(output: Output, tiles: Chunks) -> Chunks:
    coarse = (tuple(-(-size // output.factor) for size in sizes) for sizes in tiles[-2:])
    channels = [(output.channels,)] if output.channels else []
    return (*tiles[:-2], *coarse, *channels)


def _build(order: Order, outputs: Mapping[str, Output], steps: Steps) -> Built:
    builder, as_chunk = Builder(order), (*[None] * (len(order.chunks) - 2), ...)
    tiles: dict[str, Tasks] = {name: {} for name in outputs}
    for (name, output), own in zip(outputs.items(), steps(builder), strict=True):
        for index, step in own.items():
            place = (*index, 0) if output.channels else index
            key: Key = (name, *place)
            tiles[name][key] = Step(operator.getitem, step, as_chunk).as_task(key)
    return Built(builder.waiting, builder.others, tiles)
