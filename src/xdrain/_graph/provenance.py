"""x"""

import gc
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import TypeVar

import numpy as np
from dask.task_spec import TaskRef

Kind = TypeVar("Kind")


def held_by(roots: Iterable[object], kinds: tuple[type[Kind], ...]) -> Iterator[Kind]:
    """Yield the objects of these kinds that the roots hold, however deeply."""
    opaque = (type, ModuleType, FunctionType, TaskRef, np.ndarray)
    stack = list(roots)
    seen = set()
    while stack:
        item = stack.pop()
        if id(item) in seen or isinstance(item, opaque):
            continue
        seen.add(id(item))
        if isinstance(item, kinds):
            yield item
        else:
            stack.extend(filter(gc.is_tracked, gc.get_referents(item)))
