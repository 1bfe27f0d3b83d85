"""The DEM that a command reads, and the options that say how."""

from dataclasses import dataclass, replace

import click
import numpy as np
import xarray as xr
from rasterio.crs import CRS

import xdrain
from xdrain._algorithms.routing.encodings import encodings_that_fit
from xdrain._geo.grid import Grid
from xdrain._io.credentials import shown
from xdrain._io.listing import expand
from xdrain._io.mosaics.aligned_groups import is_in_crs
from xdrain._io.mosaics.source_files import SourceFile
from xdrain._io.mosaics.target import GridRequest
from xdrain._io.opening import DemFiles
from xdrain._io.readers import netcdf
from xdrain._io.readers.zarr_stores import is_store
from xdrain._xarray import variables
from xdrain._xarray.metadata import nodata, tags
from xdrain._xarray.variables import NoSuchVariableError

_SYNTHETIC = "synthetic:"
#: Cells a side of the part of a file that is looked at, to tell directions from heights.
_SAMPLE = 512

#: Each is a field of `DemOptions`.
SOURCE_OPTIONS = [
    click.option("--variable", help="The variable or band to read."),
    click.option("--nodata", type=float, help="A value that marks nodata in DEM."),
    click.option(
        "--crs",
        type=CRS.from_user_input,
        metavar="CRS",
        help="The CRS of DEM, such as EPSG:4326, in place of any that it declares.",
    ),
    click.option("--to-crs", type=CRS.from_user_input, metavar="CRS", help="Warp DEM to this CRS."),
    click.option(
        "--resolution",
        type=float,
        metavar="SIZE",
        help="Warp DEM to cells of this size, in the units of the result's CRS.",
    ),
    click.option(
        "--bounds",
        type=float,
        nargs=4,
        metavar="W S E N",
        help="Crop DEM to these, in the result's CRS.",
    ),
]


@dataclass(frozen=True)
class DemOptions:
    """The paths of a command's DEM, and the options of `xdrain.open_dem`."""

    paths: tuple[str, ...]
    variable: str | None
    nodata: float | None
    crs: CRS | None
    to_crs: CRS | None
    resolution: float | None
    bounds: tuple[float, float, float, float] | None

    @property
    def _is_synthetic(self) -> bool:
        return len(self.paths) == 1 and self.paths[0].startswith(_SYNTHETIC)

    def dem_files(self) -> list[str]:
        return [] if self._is_synthetic else expand(self.paths)

    def open_dem(self, refuses_codes: bool = False) -> xr.DataArray:
        request = GridRequest.of(self.to_crs, self.resolution, self.bounds)
        if self._is_synthetic:
            if request != GridRequest():
                raise click.UsageError("--to-crs, --resolution and --bounds are for files")
            return self._synthetic_dem()
        files = DemFiles.open(self.paths, self.variable, self.nodata)
        if refuses_codes:
            _refuse_codes(files)
        if self.crs and not self.to_crs and request != GridRequest():
            _refuse_another_crs(files, self.crs)
        files = files.declared_in(self.crs) if self.crs else files
        return files.joined(request, xdrain.set_options.current)

    def open_variable(self, name: str) -> xr.DataArray | None:
        """Return a variable of a source that is one store or NetCDF file, if it has that."""
        files = self.dem_files()
        if len(files) != 1 or not (is_store(files[0]) or netcdf.is_netcdf(files[0])):
            return None
        try:
            return replace(self, variable=name, nodata=None).open_dem()
        except NoSuchVariableError:
            return None

    def open_ground(self, elevation: xr.DataArray) -> xr.DataArray | None:
        """Return the ground that a store or a NetCDF file has under its elevation."""
        if self.variable is not None or not tags.is_steered(elevation):
            return None
        found, names = {}, [variables.GROUND, *tags.sources_of(elevation)]
        for name in names:  # The list grows as it is read.
            if name not in found and (array := self.open_variable(name)) is not None:
                found[name] = array
                names += tags.sources_of(array)
        return variables.ground_under(xr.Dataset(found), elevation)

    def of_file(self, path: str) -> "DemOptions":
        """Return the source of another file, which is cropped and warped as this one is."""
        return replace(self, paths=(path,), variable=None, nodata=None)

    def open_beside(self, path: str, like: xr.DataArray, option: str) -> xr.DataArray:
        heights = self.of_file(path).open_dem()
        Grid.of(like).require_same(Grid.of(heights), option)
        return heights

    def _synthetic_dem(self) -> xr.DataArray:
        size = self.paths[0].removeprefix(_SYNTHETIC)
        if not size.isdigit():
            raise click.UsageError(f"N in synthetic:N must be a whole number, not {size!r}")
        dem = xdrain.synthetic_dem(int(size))
        return dem.rio.write_crs(self.crs) if self.crs else dem


def _refuse_codes(files: DemFiles) -> None:
    """Directions that carry no tag would be routed as heights, to a plausible and wrong result."""
    source = files.sources[len(files.sources) // 2]
    if tags.product_of(source.frame) is not None:
        return
    height, width = source.frame.shape
    if not source.sequential:
        rows, cols = (
            slice(max((n - _SAMPLE) // 2, 0), min((n + _SAMPLE) // 2, n)) for n in (height, width)
        )
        sample = source.read(rows, cols)
    elif np.dtype(nodata.stored_as(source.frame)[0]).kind in "iu":
        sample = next(source.read.bands(max(_SAMPLE**2 // width, 3)))
    else:
        return
    grid = Grid.of(source.frame)
    if fitting := encodings_that_fit(sample[grid.north_up]):
        raise ValueError(
            f"{shown(source.path)} seems to hold flow directions, and no heights. Say whose codes "
            f"they are, with --directions {' or '.join(fitting)}. If they are heights, give "
            "--directions none"
        )


def _refuse_another_crs(files: DemFiles, crs: CRS) -> None:
    """Beside --resolution or --bounds, --crs is more often meant as the CRS to warp to."""
    tiles = {tile.crs: tile for tile in (SourceFile.of(source, 0, 0) for source in files.sources)}
    for tile in tiles.values():
        try:
            agrees = tile.crs is None or is_in_crs(tile, crs.to_wkt())
        except ValueError:  # No way leads from the one to the other.
            agrees = False
        if not agrees:
            raise click.UsageError(
                f"--crs replaces the CRS that {tile.name} declares, and warps nothing. To warp, "
                "give --to-crs in its place. If the file's CRS is wrong, give both"
            )
