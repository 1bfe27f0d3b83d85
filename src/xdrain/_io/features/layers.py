"""Write a command's layers: all to one GeoPackage, or each to a GeoParquet file of its own."""

import os
import re
import sqlite3
import tempfile
import warnings
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from xdrain._extras import require
from xdrain._geo.features import is_features
from xdrain._io.credentials import is_remote, shown
from xdrain._io.features.reading import PARQUET
from xdrain._io.guards import resolved
from xdrain._io.names import locate

if TYPE_CHECKING:
    from pandas import DataFrame

SUFFIXES = (".gpkg", *PARQUET)


def check_layers(path: str, ours: str) -> None:
    """Refuse, before any work, a missing extra, or what `refuse_other_layers` does."""
    require("geopandas")
    if path.lower().endswith(PARQUET):
        require("pyarrow")
    else:
        refuse_other_layers(path, ours)


def layer_files(path: str, names: Collection[str]) -> list[str]:
    """Several layers of Parquet are named as several GeoTIFFs are: out_streams.parquet."""
    if len(names) == 1 or not path.lower().endswith(PARQUET):
        return [path]
    stem, suffix = os.path.splitext(path)
    return [f"{stem}_{name}{suffix}" for name in names]


def draft_layers(layers: Mapping[str, "DataFrame"], path: str, drafts: Mapping[str, str]) -> None:
    """``drafts`` has the place to write each of `layer_files` at."""
    if not path.lower().endswith(PARQUET):
        draft_geopackage(layers, path, drafts[path])
        return
    for layer, file in zip(layers.values(), layer_files(path, layers), strict=True):
        try:
            layer.to_parquet(drafts[file], index=False)
        except (OSError, require("pyarrow").ArrowException) as error:
            raise OSError(f"cannot write {shown(file)}: {error}") from None


def refuse_other_layers(path: str, ours: str) -> None:
    """Refuse to replace a GeoPackage in which a user keeps layers of their own.

    ``ours`` is a pattern for those that the command writes, as in "features:streams".
    """
    files, inner = locate(resolved(path), None)
    if not files.isfile(inner):
        return
    with tempfile.TemporaryDirectory() as folder:
        local = os.path.join(folder, "old.gpkg") if is_remote(path) else inner
        if is_remote(path):
            files.get_file(inner, local)
        try:
            with closing(_opened(os.path.realpath(local))) as database:
                layers = database.execute(
                    "SELECT data_type, table_name FROM gpkg_contents"
                ).fetchall()
        except sqlite3.DatabaseError:  # It is no GeoPackage, and so has no layers.
            return
    known = re.compile(f"{ours}|attributes:layer_styles")
    if others := sorted(name for kind, name in layers if not known.fullmatch(f"{kind}:{name}")):
        raise FileExistsError(
            f"{shown(path)} also holds {', '.join(others)}, which replacing it would delete. "
            "Write to another path"
        )


def draft_geopackage(layers: Mapping[str, "DataFrame"], path: str, draft: str) -> None:
    """Write the draft of a file, and check it: GDAL may only log a failure as it closes one."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")  # The raster had none.
            for name, layer in layers.items():
                require("pyogrio").write_dataframe(layer, draft, layer=name, driver="GPKG")
        with closing(_opened(draft)) as database:
            is_whole = database.execute("PRAGMA quick_check").fetchone() == ("ok",)
            for name, layer in layers.items():
                counts = {name: len(layer)}
                if is_features(layer):  # The spatial index is written last.
                    nowhere = layer.geometry.is_empty | layer.geometry.isna()
                    counts[f"rtree_{name}_geom_rowid"] = int((~nowhere).sum())
                for table, rows in counts.items():
                    counted = database.execute(f'SELECT count(*) FROM "{table}"').fetchone()
                    is_whole &= counted == (rows,)
        if not is_whole:
            raise RuntimeError("a part of it was not written")
    except NotImplementedError as error:  # Of a column's type, such as GeoParquet's durations.
        raise ValueError(f"a GeoPackage cannot hold a column: {error}. Drop it") from None
    except (RuntimeError, sqlite3.DatabaseError) as error:
        raise OSError(f"cannot write {shown(path)}: {error}. Is the disk full?") from None


def _opened(path: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)
