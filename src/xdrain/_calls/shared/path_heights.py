"""The heights that are measured along flow paths: for HAND, rating curves and rivers' slopes.

They must never rise down a path. A filled or breached elevation does not. A burned one does not
either, but it would add the burn to every height. There, each cell takes the least ground at or
upstream of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from xdrain._algorithms.paths.extremes import LeastGround
from xdrain._algorithms.tiles.box import Array, Box
from xdrain._graph.layout import Cells
from xdrain._xarray import ground, read
from xdrain._xarray.inputs import ABSENT, IF_PLAIN, Other
from xdrain._xarray.metadata import tags
from xdrain._xarray.plan import Plan
from xdrain._xarray.variables import GROUND


@dataclass(frozen=True)
class PathHeights:
    """A call on directions, and the heights that it may measure along them."""

    #: Of a call on directions. Its "elevation" is the ground, if the directions are of a burn.
    plan: Plan
    #: Whether "elevation" is that ground.
    is_ground: bool
    #: Whether "elevation" is burned, and was not asked for, so that nothing can be measured.
    lacks_ground: bool = False

    @classmethod
    def of(
        cls,
        directions: xr.DataArray | xr.Dataset,
        options: Mapping[str, object],
        elevation: Other,
        *,
        optional: bool = False,
        z_factor: float | None = None,
        **others: object,
    ) -> "PathHeights":
        """Plan a call. Without an ``elevation`` it takes the Dataset's, which may be `optional`."""

        def planned(heights: object) -> Plan:
            plan = Plan.of(directions, options, "flow_direction", elevation=heights, **others)
            return plan.with_z_factor(z_factor)

        plan = planned(IF_PLAIN if optional and elevation is None else elevation)
        if "elevation" not in plan.inputs:
            return cls(plan, False)
        heights = plan.inputs["elevation"].array
        if not tags.is_burned(heights) and _were_burned(plan):
            return cls(plan, True)
        if elevation is not None:
            return cls(plan, False)
        if heights.name == GROUND and GROUND not in tags.sources_of(plan.main):
            # The routed surface was dropped, and paths climb the ground wherever it was filled.
            return cls(planned(ABSENT), False)
        if not tags.is_burned(heights):
            return cls(plan, False)
        if (under := ground.ground_of(plan, "elevation")) is None:
            return cls(plan, False, lacks_ground=True)
        return cls(plan.with_operand("elevation", under), True)

    def require(self) -> None:
        """Refuse a call that cannot do without heights."""
        self.plan.inputs["elevation"]  # The lookup refuses a missing input.
        if self.lacks_ground:
            raise ValueError(
                "the Dataset's elevation is burned, which would add the burn to every height, and "
                f"it has no ground. {ground.HOW_TO_GIVE}, or pass it as elevation= where the call "
                "takes one"
            )

    def cells(self) -> Cells | None:
        """Return floats with NaN for nodata, or None if the call has no heights."""
        engine, z = self.plan.engine, read.any_heights(self.plan)
        if z is not None and self.lacks_ground:
            return engine.map("unknown", _unknown, z, dtype=z.dtype)
        if z is not None and self.is_ground:
            return engine.sweep(LeastGround(), codes=read.codes(self.plan), values=z)
        return z


def _were_burned(plan: Plan) -> bool:
    """Tell whether directions were found on burned heights. Older ones say so by their source."""
    dataset = plan.inputs.dataset
    sources = [dataset[name] for name in tags.sources_of(plan.main) if dataset and name in dataset]
    return any(map(tags.is_burned, [plan.main, *sources]))


def _unknown(box: Box, z: Array) -> Array:
    return np.full_like(z, np.nan)
