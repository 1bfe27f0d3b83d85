"""The least accumulation of a stream: a number in the raster's own unit, or an area as text."""

import math
import re
from typing import NamedTuple

from xdrain._xarray.options import check_number

_SQUARE_METRES_IN = {"m2": 1.0, "ha": 1e4, "km2": 1e6, "acre": 4046.8564224, "mi2": 1609.344**2}
_SPELLINGS = {"sqm": "m2", "sqkm": "km2", "sqmi": "mi2", "hectare": "ha", "ac": "acre"}
_AREA = re.compile(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([a-z].*)")


class Threshold(NamedTuple):
    """The least that must drain through a cell."""

    value: float
    #: Whether the value is in square metres.
    is_area: bool

    @classmethod
    def of(
        cls, given: float | str, above: float = float("-inf"), name: str = "threshold"
    ) -> "Threshold":
        if not isinstance(given, str):
            check_number(name, given, above=above)
            return cls(given, is_area=False)
        match = _AREA.fullmatch(given.lower().replace("²", "2"))
        unit = re.sub(r"[\s^*.]", "", match[2]).removesuffix("s") if match else ""
        size = _SQUARE_METRES_IN.get(_SPELLINGS.get(unit, unit))
        if match is None or size is None or not 0 < float(match[1]) < float("inf"):
            raise ValueError(
                f'{name} must be a number, or an area above 0 such as "1.5 km2", not {given!r}. '
                f"The units are {', '.join(_SQUARE_METRES_IN)}"
            )
        # So that "0.07 ha" is 700 m2, and not a rounding more than seven cells of 100.
        return cls(float(f"{float(match[1]) * size:.15g}"), is_area=True)

    def in_cells(self, cell_area: float | None) -> "Threshold":
        """Turn an area into the least count whose `upstream_area` reaches it, on equal cells."""
        if cell_area is None:
            return self
        near = math.floor(self.value / cell_area)  # The quotient may round either way.
        count = next(n for n in (near - 1, near, near + 1, near + 2) if n * cell_area >= self.value)
        return Threshold(count, is_area=False)
