"""Make a colour ramp of stops, of a gdaldem colour file, or of a matplotlib colormap."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._extras import require
from xdrain._plot.ramps import Ramp, Rgba

Colour: TypeAlias = str | Sequence[float]
Colormap: TypeAlias = Callable[[Array], Array]
Colours: TypeAlias = (
    str | os.PathLike[str] | Mapping[Any, Colour] | Iterable[tuple[float | str, Colour]] | Colormap
)
#: A stop's place, for a message; its height; and the words of its colour.
_Stop: TypeAlias = tuple[str, float | str, Sequence[float | str]]

#: Green lowlands, brown hills and white peaks.
HYPSOMETRIC = {
    "0%": "#5c9463",
    "15%": "#9fbf7c",
    "35%": "#e3dc9e",
    "60%": "#c9a06b",
    "82%": "#9c7d69",
    "100%": "#f7f4f0",
}
#: The names that gdaldem knows, with its values.
_NAMES = {
    "white": "#ffffff",
    "black": "#000000",
    "red": "#ff0000",
    "green": "#00ff00",
    "blue": "#0000ff",
    "yellow": "#ffff00",
    "magenta": "#ff00ff",
    "cyan": "#00ffff",
    "aqua": "#00bfbf",
    "grey": "#bfbfbf",
    "gray": "#bfbfbf",
    "orange": "#ff7f00",
    "brown": "#bf7f3f",
    "purple": "#7f00ff",
    "violet": "#7f00ff",
    "indigo": "#007fff",
}
_NODATA = ("nv", "nodata", "null")


def ramp_of(colors: Colours | None) -> Ramp:
    if colors is None:
        colors = HYPSOMETRIC
    if isinstance(colors, os.PathLike) or (
        isinstance(colors, str) and (os.path.isfile(colors) or re.search(r"[./\\]", colors))
    ):
        return _from_file(Path(colors).expanduser())
    if isinstance(colors, str) or callable(colors):
        return _from_colormap(colors)
    try:
        pairs = colors.items() if isinstance(colors, Mapping) else colors
        stops = [(f"the stop {value!r}", value, _words(colour)) for value, colour in pairs]
    except (TypeError, ValueError):
        raise ValueError(
            "colors must be (height, colour) pairs, a colour file or a colormap's name"
        ) from None
    return _ramp(stops, "colors")


def _words(colour: Colour) -> Sequence[float | str]:
    if isinstance(colour, str):
        return [colour]
    parts = list(colour)
    fractions = all(0 <= part <= 1 for part in parts) and any(isinstance(p, float) for p in parts)
    return [round(255 * part) for part in parts] if fractions else parts


def _from_colormap(colormap: str | Colormap) -> Ramp:
    if isinstance(colormap, str):
        known = require("matplotlib").colormaps
        if colormap not in known:
            raise ValueError(f"{colormap!r} is neither a file nor one of matplotlib's colormaps")
        return _from_colormap(known[colormap])
    shares = np.linspace(0, 1, 256)
    colours = np.round(255 * colormap(shares)).astype(int).tolist()
    return Ramp(tuple(shares.tolist()), (True,) * shares.size, tuple(map(tuple, colours)))


def _from_file(path: Path) -> Ramp:
    stops = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        place = f"line {number} of {path}"
        line = line.replace("\N{MINUS SIGN}", "-").strip()
        if line.upper().startswith("INTERPOLATION"):  # QGIS's header.
            if not line.upper().endswith("INTERPOLATED"):
                raise ValueError(f"{place}: only interpolated ramps can be read, not {line!r}")
            continue
        if line.startswith(("#", "/")) or not line.strip(",; \t"):
            continue
        if re.match(r"[-+]?\d+,\d+%?[\s;:]", line):
            raise ValueError(f"{place}: write the height in {line!r} with a point, or no comma")
        line = re.sub(r"\s+%", "%", re.split(r"\s#(?![0-9a-fA-F]{6,8}\b)", line)[0])
        value, *words = re.findall(r"[^\s,;:\"]+", line)
        labelled = len(words) > 4 and line.count(",") >= 5  # QGIS ends each line with a label.
        stops.append((place, value, words[:4] if labelled else words))
    return _ramp(stops, str(path))


def _ramp(stops: Iterable[_Stop], source: str) -> Ramp:
    found, nodata = [], Ramp.nodata
    for place, value, words in stops:
        text = str(value).strip().lower()
        try:
            number = 0 if text in _NODATA else float(text.removesuffix("%"))
        except ValueError:
            number = np.nan
        if not np.isfinite(number):
            raise ValueError(f"{place}: {value!r} is not a height, a percentage or nv")
        if text in _NODATA:
            nodata = _colour(place, words)
        else:
            relative = text.endswith("%")
            found.append((number / 100 if relative else number, relative, _colour(place, words)))
    if not found:
        raise ValueError(f"there are no stops in {source}")
    values, relatives, colours = zip(*found, strict=True)
    return Ramp(values, relatives, colours, nodata)


def _colour(place: str, words: Sequence[float | str]) -> Rgba:
    text = _NAMES.get(str(words[0]).lower(), str(words[0])) if len(words) == 1 else ""
    try:
        parts = bytes.fromhex(text[1:]) if text.startswith("#") else list(map(float, words))
    except ValueError:
        parts = []
    if len(parts) not in (3, 4) or not all(0 <= part <= 255 and part % 1 == 0 for part in parts):
        raise ValueError(
            f"{place}: {' '.join(map(str, words))!r} is not a colour. Give red, green, blue and "
            f"perhaps alpha, each from 0 to 255; or #rrggbb; or one of {', '.join(_NAMES)}"
        )
    return (*map(int, parts), 255)[:4]
