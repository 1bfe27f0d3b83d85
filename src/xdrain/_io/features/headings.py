"""What the names of a table's columns say: which hold the coordinates, and in what unit."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdrain._geo.axes import metres_in

_LONGITUDES = ("lon", "long", "lng", "longitude", "dec_long_va")
#: The usual names of the two columns of coordinates.
_PAIRS = (("x", "easting"), ("y", "northing")), (_LONGITUDES, ("lat", "latitude", "dec_lat_va"))
_ALL = [name for x, y in _PAIRS for name in x + y]
#: Words that GIS exports put around those names, as in POINT_X, xcoord and decimalLatitude.
_FILLER = r"(?:point|coord|coordinate|decimal|dec|outlet|gauge|station)?"
#: A west or a south is not among them: it would turn the sign.
_DEGREES = r"(decimal|dec)?(°|º|deg|degrees?|dd)?(e|n|east|north)?(wgs(19)?84|epsg:?4326)?"


class Axes(NamedTuple):
    """The places of the columns of coordinates."""

    x: int
    y: int


def split_unit(name: str) -> tuple[str, str]:
    """Part a name from what follows it in brackets."""
    match = re.fullmatch(r"(.*?)\s*[(\[](.*)[)\]]", name, re.DOTALL)
    return (match[1], match[2].strip()) if match else (name, "")


def columns_named(names: Sequence[str], wanted: str) -> list[int]:
    """Unless a column has just that name, neither case nor a unit in brackets matters."""
    spellings = [(name.lower(), split_unit(name)[0].lower()) for name in names]
    exact = [i for i, name in enumerate(names) if name == wanted]
    return exact or [i for i, both in enumerate(spellings) if wanted.lower() in both]


def _unit_of_axis(name: str, axis: Sequence[str]) -> str | None:
    """Return the unit that a name gives, which may be "", or None if it is not one of the axis."""
    if name.lower() in axis:
        return ""
    stem, unit = split_unit(name.lower())
    words = re.sub(r"[\s_.#-]+", " ", stem).strip()
    match = re.fullmatch(rf"{_FILLER} ?(?:{'|'.join(axis)}) ?{_FILLER}(?: (?:in )?(\S+))?", words)
    if match is None or (match[1] and not (metres_in(match[1]) or _is_degrees(match[1]))):
        return None  # Also for a name such as x_error.
    return unit or match[1] or ""


def _is_degrees(unit: str) -> bool:
    return bool(re.fullmatch(_DEGREES, re.sub(r"[\s_.,]", "", unit)))


def names_an_axis(name: str, axis: Sequence[str] = _ALL) -> bool:
    return _unit_of_axis(name, axis) is not None


def is_longitude(name: str) -> bool:
    return names_an_axis(name, _LONGITUDES)


def _candidates(names: Sequence[str]) -> Iterator[list[list[int]]]:
    """Bare names come first, such as lon before POINT_X. Then x and y come before lon and lat."""
    lowered = [name.lower() for name in names]
    for pair in _PAIRS:
        firsts = [next((name for name in lowered if name in axis), None) for axis in pair]
        yield [[i for i, name in enumerate(lowered) if name == first] for first in firsts]
    for pair in _PAIRS:
        yield [[i for i, name in enumerate(names) if names_an_axis(name, axis)] for axis in pair]


def find_axes(names: Sequence[str], chosen: Sequence[str], path: str) -> Axes | None:
    """Return the columns that are ``chosen`` or, if none are, those that have usual names."""
    for x, y in [[columns_named(names, name) for name in chosen]] if chosen else _candidates(names):
        if x and y and len(x + y) > 2:
            twins = " and ".join(repr(names[i]) for i in max(x, y, key=len))
            raise ValueError(
                f"the columns {twins} of {path} name the same axis. "
                "Rename one or, for outlets, choose with --x-column and --y-column"
            )
        if x and y:
            return Axes(x[0], y[0])
    return None


def check_unit(name: str, metres: float | None, path: str) -> None:
    """Refuse a unit that is not so many metres, or for None degrees. It means another CRS."""
    unit = _unit_of_axis(name, _ALL)
    if metres is None:
        fits, expected = not unit or _is_degrees(unit), "degrees east and north"
    else:  # A table's "ft" may be either foot.
        fits = not unit or math.isclose(metres_in(unit) or 0, metres, rel_tol=1e-5)
        expected = "metres" if metres == 1 else f"units of {metres:.4g} m"
    if not fits:
        raise ValueError(
            f"the column {name!r} of {path} says {unit!r}, but its CRS is in {expected}. x and y "
            "are in the DEM's CRS, and lon and lat in WGS 84, unless --outlets-crs gives another"
        )
