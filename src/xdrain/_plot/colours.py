"""Colour heights by a ramp: of stops, of a gdaldem colour file, or of a matplotlib colormap."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.contract import HEIGHTS, Input, Local
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.reductions import Range
from xdrain._extras import require
from xdrain._io.text import read_text

Rgba: TypeAlias = tuple[int, ...]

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
#: A spreadsheet's error, in place of a height, only looks like one.
_COMMENT = re.compile(r"/|#(?!DIV/0!|N/A|NAME\?|NUM!|REF!|VALUE!)")


@dataclass(frozen=True)
class Ramp(Local):
    """Colours at stops. A stop is a height or, if it is ``relative``, a share of the range."""

    inputs = HEIGHTS, Input("extremes", optional=True)
    dtype = np.uint8
    channels = 4
    stops: tuple[float, ...]
    relative: tuple[bool, ...]
    colours: tuple[Rgba, ...]
    nodata: Rgba = (0, 0, 0, 0)

    def apply(self, box: Box, z: Array, extremes: Range | None) -> Array:
        low, high = np.nan_to_num(extremes or (0, 0))
        stops = np.where(self.relative, low + (high - low) * np.array(self.stops), self.stops)
        order = np.argsort(stops, kind="stable")
        out = np.empty((z.size, 4), np.uint8)
        colours = np.array(self.colours, np.float64)[order]
        _blend(z.reshape(-1), stops[order], colours, np.array(self.nodata, np.uint8), out)
        return out.reshape(*z.shape, 4)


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
    return ["#" + bytes(round(255 * part) for part in parts).hex()] if fractions else parts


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
    for number, line in enumerate(read_text(path).splitlines(), 1):
        place = f"line {number} of {path}"
        line = line.replace("\N{MINUS SIGN}", "-").strip()
        if line.upper().startswith("INTERPOLATION"):  # QGIS's header.
            if not line.upper().endswith("INTERPOLATED"):
                raise ValueError(f"{place}: only interpolated ramps can be read, not {line!r}")
            continue
        if _COMMENT.match(line) or not line.strip(",; \t"):
            continue
        line = re.sub(r"\s+%", "%", re.split(r"\s#(?![0-9a-fA-F]{6,8}\b)", line)[0])
        if _has_decimal_comma(line):
            raise ValueError(f"{place}: write the numbers in {line!r} with a point, or no comma")
        value, *words = re.findall(r"[^\s,;:\"]+", line)
        labelled = len(words) > 4 and line.count(",") >= 5  # QGIS ends each line with a label.
        stops.append((place, value, words[:4] if labelled else words))
    return _ramp(stops, str(path))


def _has_decimal_comma(line: str) -> bool:
    """Tell whether a comma stands within a number, in a line that something else divides."""
    fields = re.split(r"[\s;:\"]+|,(?=[\s\"])", line)
    if fields[0].count(",") >= 3:  # The whole stop. The rest is a label.
        return False
    return any(re.fullmatch(r"[-+]?[\d.]*,\d[\d.eE+-]*%?", field) for field in fields)


def _ramp(stops: Sequence[_Stop], source: str) -> Ramp:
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
    _refuse_fractions(stops)
    values, relatives, colours = zip(*found, strict=True)
    return Ramp(values, relatives, colours, nodata)


def _refuse_fractions(stops: Sequence[_Stop]) -> None:
    """Refuse colours, or alphas, that reach 1 and no further. They would be black, or unseen."""
    numbered = [stop for stop in stops if len(stop[2]) > 1 and str(stop[1]).lower() not in _NODATA]
    for channels in (slice(3), slice(3, 4)):
        tops = [max(map(float, words[channels]), default=0) for _, _, words in numbered]
        if max(tops, default=0) == 1:
            place, _, words = numbered[tops.index(1)]
            raise ValueError(
                f"{place}: {' '.join(map(str, words))!r} seems to be on a scale from 0 to 1. "
                "Give red, green, blue and any alpha from 0 to 255, or as #rrggbb"
            )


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


@kernel
def _blend(z: Array, stops: Array, colours: Array, nodata: Array, out: Array) -> None:
    """Mix the colours of the stops on either side of each height. ``stops`` are sorted."""
    above = 0
    for i in range(z.size):
        if z[i] != z[i]:
            for channel in range(4):
                out[i, channel] = nodata[channel]
            continue
        # Neighbours have similar heights, so the search starts from the last stop.
        while above < stops.size and stops[above] < z[i]:
            above += 1
        while above and stops[above - 1] >= z[i]:
            above -= 1
        low, high = max(above - 1, 0), min(above, stops.size - 1)
        share = (z[i] - stops[low]) / (stops[high] - stops[low]) if low != high else 0.0
        for channel in range(4):
            start = colours[low, channel]
            out[i, channel] = np.uint8(start + share * (colours[high, channel] - start) + 0.5)
