"""Read and write vector files, for the command line."""

import csv
import warnings
from collections.abc import Mapping
from typing import Any

from xdrain._extras import require
from xdrain.io.outputs import replacing

_TABLES = (".csv", ".tsv", ".txt")
#: Names of the columns of coordinates, and whether they are WGS 84 or in the raster's CRS.
_COLUMNS = (
    (("x", "easting"), ("y", "northing"), False),
    (("lon", "long", "lng", "longitude"), ("lat", "latitude"), True),
)


def read_features(path: str) -> Any:
    geopandas = require("geopandas")
    try:
        if len(layers := geopandas.list_layers(path).dropna()) != 1:
            names = ", ".join(layers["name"]) or "none"
            raise ValueError(f"{path} must hold one layer of features, and it holds: {names}")
        return geopandas.read_file(path, layer=layers["name"].iloc[0])
    except RuntimeError as error:
        raise OSError(f"cannot read {path}: {error}") from None


def read_points(path: str, crs: Any) -> Any:
    """Read a vector file, or a table whose first row names its columns."""
    if not path.lower().endswith(_TABLES):
        return read_features(path)
    geopandas = require("geopandas")
    table = _read_table(path)
    names = {str(name).lower(): name for name in table.columns}
    for across, along, degrees in _COLUMNS:
        x, y = ([names[name] for name in axis if name in names] for axis in (across, along))
        if x and y:
            xy = [_numbers(path, table[name]) for name in (x[0], y[0])]
            points = geopandas.points_from_xy(*xy, crs="EPSG:4326" if degrees else crs)
            return geopandas.GeoDataFrame(table.reset_index(drop=True), geometry=points)
    raise ValueError(
        f"the first row of {path} must name the columns x and y, or lon and lat. "
        f"It has: {', '.join(map(str, table.columns))}"
    )


def _read_table(path: str) -> Any:
    """Return a table of text, so that an id such as 00123 stays as it is, indexed by line."""
    import pandas

    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8: save it as CSV UTF-8") from None
    header = next((line for line in lines if line.strip(" \t\r\n,;")), "")
    reader = csv.reader(lines, delimiter=max(",;\t|", key=header.count), skipinitialspace=True)
    numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    rows = {line: row for line, row in numbered if any(row)}
    names = rows.pop(min(rows)) if rows else []
    while names and not names[-1]:
        names.pop()
    for line, row in rows.items():
        if any(row[len(names) :]) and len(names) > 1:
            raise ValueError(f"line {line} of {path} has more values than the first row has names")
    cells = [(row + [""] * len(names))[: len(names)] for row in rows.values()]
    table = pandas.DataFrame(cells, index=list(rows), columns=names)
    if len(set(map(str.lower, names))) < len(names):
        raise ValueError(f"two columns of {path} have the same name")
    return table


def _numbers(path: str, column: Any) -> list[float]:
    numbers = []
    for line, text in column.items():
        whole, comma, fraction = text.replace("\N{MINUS SIGN}", "-").partition(",")
        try:
            if (
                comma
                and len(fraction) == 3
                and len(whole.lstrip("+-")) <= 3
                and not _is_angle(column)
            ):
                raise ValueError  # It may group thousands.
            numbers.append(float(whole + "." * len(comma) + fraction))
        except ValueError:
            raise ValueError(
                f"{column.name} in line {line} of {path} is {text!r}: "
                "write a plain number, such as 1234.5"
            ) from None
    return numbers


def _is_angle(column: Any) -> bool:
    return column.name.lower().startswith("l")


def numbers_in(points: Any, name: str, path: str) -> list[float]:
    """Return a column of a file of points as numbers, with NaN where it is blank."""
    if name not in points:
        raise ValueError(f"{path} has no column {name!r}")
    text = points[name].astype(object).where(points[name].notna(), "").map(str).replace("", "nan")
    return _numbers(path, text.set_axis(range(2, len(text) + 2)))


def write_geopackage(layers: Mapping[str, Any], path: str) -> None:
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # The raster had none.
        for name, layer in layers.items():
            # A GeoPackage keeps "fid" for its own row numbers.
            renamed = {
                c: f"{c}_original" for c in layer.columns if str(c).lower() in ("fid", "geom")
            }
            try:
                layer.rename(columns=renamed).to_file(draft, layer=name, driver="GPKG")
            except RuntimeError as error:
                raise OSError(f"cannot write {path}: {error}") from None
