"""What a graph can tell of where its array came from: the objects that it reads, and notes.

A *note* is a text that says how an array was made. It lies on the array's own layer, since equal
names prove nothing: a file may have been edited between two calls.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, NoneType
from typing import TypeVar

import dask.array as da
import numpy as np
from dask.highlevelgraph import Layer, MaterializedLayer
from dask.task_spec import TaskRef

from xdrain._algorithms.tiles.box import Array
from xdrain._graph.ancestry import underlying

Kind = TypeVar("Kind")

#: The note's key in a layer's ``collection_annotations``, which dask keeps but does not act on.
_NOTE = "xdrain_note"


def name_of_tiles(array: da.Array) -> str:
    """Return a name that is the same whether or not the array is deferred."""
    return str(underlying(array).name)


def layers_of(array: da.Array) -> dict[str, object]:
    """Return the layers by name, to be searched with `held_by`."""
    return dict(underlying(array).dask.layers)


def write_note(array: da.Array, note: str) -> None:
    """The first note stays, since a call may hand another's result on."""
    cells = underlying(array)
    _write(cells.dask.layers[cells.name], note)


def note_on(array: da.Array) -> str | None:
    cells = underlying(array)
    return _note(cells.dask.layers.get(cells.name))


def notes_behind(array: da.Array, identify: Callable[[Array], str]) -> list[str]:
    """Return the notes on all of an array's layers, and one for each layer of finished chunks.

    A persisted array keeps its name, but no longer shows the files that it came from. A lone chunk
    is known by ``identify``. Several would take too long, and get a note that no other layer has.
    """
    notes = set()
    for layer in underlying(array).dask.layers.values():
        if type(layer) is MaterializedLayer and layer.mapping and _note(layer) is None:
            chunks = [getattr(chunk, "value", chunk) for chunk in islice(layer.values(), 2)]
            if len(chunks) == 1 and isinstance(chunks[0], np.ndarray):
                notes.add(identify(chunks[0]))
            elif isinstance(chunks[0], np.ndarray | TaskRef) and not _are_cut_from_one(chunks):
                _write(layer, uuid.uuid4().hex)
        if (note := _note(layer)) is not None:
            notes.add(note)
    return sorted(notes)


def _are_cut_from_one(chunks: Sequence[object]) -> bool:
    """Such chunks are not persisted: dask names them for the content of their array."""
    first, *others = (getattr(chunk, "base", None) for chunk in chunks)
    return first is not None and all(base is first for base in others)


def _note(layer: Layer | None) -> str | None:
    return None if layer is None else (layer.collection_annotations or {}).get(_NOTE)


def _write(layer: Layer, note: str) -> None:
    layer.collection_annotations = {_NOTE: note, **(layer.collection_annotations or {})}


def held_by(roots: Iterable[object], kinds: tuple[type[Kind], ...]) -> Iterator[Kind]:
    """Yield the objects of these kinds that the roots hold, however deeply.

    Each library keeps its open files in tasks of its own shape, so the search knows no shape.
    """
    opaque = (type, ModuleType, FunctionType, TaskRef, np.ndarray, str, bytes, int, float, NoneType)
    stack, seen = list(roots), set()
    while stack:
        item = stack.pop()
        if isinstance(item, opaque) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, kinds):
            yield item
        else:
            stack.extend(_contents(item))


def _contents(item: object) -> list[object]:
    """Return an object's attributes, and its items or what it is bound to. Nothing is computed."""
    state = object.__getstate__(item)  # None, its ``__dict__``, or that and its slots.
    parts = state if isinstance(state, tuple) else (state,)
    found = [value for part in parts if isinstance(part, dict) for value in part.values()]
    if isinstance(item, dict):
        found += dict.values(item)
    elif isinstance(item, list | tuple | set | frozenset):
        found += item
    elif isinstance(item, partial):
        found += item.func, item.args, item.keywords
    elif isinstance(item, MethodType | BuiltinMethodType):
        found.append(item.__self__)
    return found
