"""The options that every lazy call takes, and their defaults."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, Unpack

import numpy as np


class Options(TypedDict, total=False):
    """How a call runs. None of these changes its result. See `set_options`."""

    engine: Literal["auto", "tiled", "in_memory"]
    tile_size: int | tuple[int, int] | None
    cache: Literal["auto", "retain", "disk", "evict"]
    scratch_dir: str | os.PathLike[str] | None


class Reading(Options, total=False):
    """The options, with the variable to read from a Dataset."""

    variable: Hashable | None


class Keywords(Reading, total=False):
    """Those of `Reading`, with the name of the result."""

    name: Hashable | None


@dataclass(frozen=True)
class Settings:
    """The `Options` in force, checked and complete."""

    engine: Literal["auto", "tiled", "in_memory"] = "auto"
    tile_size: tuple[int, int] | None = None
    cache: Literal["auto", "retain", "disk", "evict"] = "auto"
    scratch_dir: str | None = None

    def updated(self, options: Mapping[str, object]) -> "Settings":
        changes: dict[str, Any] = dict(options)
        for name, value in options.items():
            if name == "engine":
                check_choice(name, value, ("auto", "tiled", "in_memory"))
            elif name == "cache":
                check_choice(name, value, ("auto", "retain", "disk", "evict"))
            elif name == "tile_size":
                changes[name] = None if value is None else check_pair(name, value)
            elif name == "scratch_dir":
                changes[name] = None if value is None else _directory(value)
            else:
                raise UnknownOptionError(
                    f"there is no option {name!r}: the options are "
                    + ", ".join(Options.__annotations__)
                )
        return replace(self, **changes)


def how_to_run(keywords: Mapping[str, object]) -> Any:
    """Return those of a call's keywords that are `Options`, to pass on to another call."""
    return {name: keywords[name] for name in keywords if name in Options.__annotations__}


class UnknownOptionError(ValueError, TypeError):
    """An unknown keyword is a TypeError to Python, and a ValueError to xarray's set_options."""


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_number(
    name: str, value: object, *, least: float = -np.inf, above: float = -np.inf, whole: bool = False
) -> None:
    number = np.nan
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value) if isinstance(value, Integral) or not whole else np.nan
    if np.isfinite(number) and number >= least and number > above:
        return
    bound = f" above {above:g}" if above > -np.inf else ""
    bound = f" of at least {least:g}" if least > -np.inf else bound
    raise ValueError(
        f"{name} must be a {'whole' if whole else 'finite'} number{bound}, not {value!r}"
    )


def check_pair(name: str, value: object) -> tuple[int, int]:
    """Return (rows, columns) from one number of cells or from two."""
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"{name} must be one number of cells or two, not {value!r}")
    for side in pair:
        check_number(name, side, least=1, whole=True)
    return int(pair[0]), int(pair[1])


def _directory(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"scratch_dir must be the path of a directory, not {value!r}")
    path = os.path.abspath(os.path.expanduser(value))
    if os.path.isfile(path):
        raise ValueError(f"scratch_dir must be a directory, and {path} is a file")
    return str(path)


class set_options:
    """Set the defaults of every later call, for good or inside a ``with`` block.

    Parameters
    ----------
    engine : {"auto", "tiled", "in_memory"}
        "auto" is tiled and lazy for dask input. It computes other input at once, unless the work
        would not fit in half the free memory.
    tile_size : int or (rows, columns)
        The exact size of tiles. By default the input's chunks are kept where they make good
        tiles, and regrouped where they do not.
    cache : {"auto", "retain", "disk", "evict"}
        Where a tile waits between its two passes: in memory, in local scratch space, or nowhere,
        so that it is computed again. "auto" retains small rasters and otherwise uses the disk.
    scratch_dir : path
        Where "disk" keeps tiles. The default is the worker's local directory, or dask's
        ``temporary_directory``.

    See Also
    --------
    estimate : What a job will need with these options.

    Examples
    --------
    >>> import xdrain
    >>> with xdrain.set_options(tile_size=100):
    ...     xdrain.synthetic_dem(250).hydro.fill_depressions().chunks
    ((100, 100, 50), (100, 100, 50))
    """

    current = Settings()

    def __init__(self, **options: Unpack[Options]) -> None:
        self._before = set_options.current
        set_options.current = self._before.updated(options)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        set_options.current = self._before
