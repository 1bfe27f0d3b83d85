"""Exchange flow directions with other tools."""

from collections.abc import Mapping
from functools import partial
from typing import Literal, TypeAlias, Unpack

import numpy as np

from xdrain._algorithms.directions.encodings import Encoding
from xdrain._algorithms.flow.spreading import read_angles
from xdrain._geo.grid import Raster
from xdrain._xarray import metadata as meta
from xdrain._xarray.job import Job
from xdrain._xarray.lineage import recorded
from xdrain._xarray.options import Keywords

Codes: TypeAlias = (
    Literal["esri", "taudem", "grass", "whitebox", "ldd", "saga", "richdem"] | Mapping[str, int]
)


@recorded
def as_flow_direction(
    codes: Raster, encoding: Codes | Literal["dinf"], **options: Unpack[Keywords]
) -> Raster:
    """Import another tool's flow directions.

    An illegal code raises as its tile is read. A loop raises in any call that follows the paths.

    Parameters
    ----------
    codes
        The other tool's raster, or a Dataset that has it.
    encoding
        The tool's name, or a mapping from "N", "NE" and so on, and perhaps "sink" and "nodata",
        to codes. It is never guessed. "dinf" imports angles as TauDEM writes them.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> xr.DataArray([[6, 6, 5]], dims=("y", "x")).hydro.as_flow_direction("ldd").values
    array([[1, 1, 0]], dtype=uint8)
    """
    scheme = None if encoding == "dinf" else Encoding.of(encoding)
    job = Job(codes, options, meta.FOREIGN_CODES, "flow_direction", "any")
    routing = "d8" if scheme else "dinf"
    if meta.product_of(job.main) == meta.DIRECTIONS.name:
        routing = job.routing
        if encoding != {"d8": "esri", "rho8": "esri", "dinf": "dinf"}.get(routing):
            raise ValueError("these are xdrain's own directions: use them as they are")
    if scheme is None:
        read = partial(read_angles, meta.storage_of(job.main))
    else:
        read = partial(scheme.decode, meta.storage_of_codes(job.main, scheme.codes))
    cells = job.engine.map("import", read, job.stored(), dtype=np.uint8 if scheme else np.float32)
    if job.dataset is not None and meta.product_of(job.main) is None:
        job.dataset = job.dataset.assign({job.main.name: meta.as_foreign_codes(job.main)})
    return job.result(cells, meta.DIRECTIONS, **meta.direction_tags(job.grid, routing))


@recorded
def to_encoding(directions: Raster, encoding: Codes, **options: Unpack[Keywords]) -> Raster:
    """Export directions in another tool's codes.

    A cell that flows off the grid or into nodata becomes a pit in "ldd", and negative in "grass".
    In a Dataset the result is named for the encoding, as in ``flow_direction_ldd``.

    Parameters
    ----------
    directions
        Flow directions, or a Dataset that has them.
    encoding
        As for `as_flow_direction`.
    **options
        ``variable``, ``name``, and those of `set_options`.

    Examples
    --------
    >>> directions = xr.DataArray([[3, 2, 1]], dims=("y", "x")).hydro.flow_direction()
    >>> directions.hydro.to_encoding("ldd").values
    array([[6, 6, 5]], dtype=uint8)
    """
    scheme = Encoding.of(encoding)
    job = Job(directions, options, "flow_direction")
    cells = job.engine.map("export", scheme.encode, job.codes(), dtype=scheme.dtype, halo=1)
    tool = scheme.name if isinstance(encoding, str) else "custom"
    job.name = f"flow_direction_{tool}" if job.name is None else job.name
    product = meta.Product(meta.FOREIGN_CODES, f"flow direction ({tool})", nodata=scheme.nodata)
    return job.result(cells, product)
