"""Lazy, exact hydrology on elevation models of any size. Importing this registers ``.hydro``."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from xdrain._calls.files import open_dem as open_dem
from xdrain._calls.jobs import Estimate as Estimate
from xdrain._calls.terrain import synthetic_dem as synthetic_dem
from xdrain._xarray.options import set_options as set_options
from xdrain.accessor import CALLS as _CALLS
from xdrain.accessor import Hydro as Hydro

__version__ = version("xdrain")

if TYPE_CHECKING:
    # Type checkers and editors do not run the other branch. They find the same functions here,
    # since a topic's module defines no other that is public.
    from xdrain._calls.catchments import *
    from xdrain._calls.depressions import *
    from xdrain._calls.files import *
    from xdrain._calls.floods import *
    from xdrain._calls.jobs import *
    from xdrain._calls.paths import *
    from xdrain._calls.plotting import *
    from xdrain._calls.preparation import *
    from xdrain._calls.rivers import *
    from xdrain._calls.routing import *
    from xdrain._calls.statistics import *
    from xdrain._calls.terrain import *
    from xdrain._calls.upscaling import *
    from xdrain._geomorphons import *
else:
    globals().update(_CALLS)
    __all__ = sorted([*_CALLS, "Estimate", "Hydro", "open_dem", "set_options", "synthetic_dem"])
