"""The files that GDAL makes a raster of, and which of its cells each one holds."""

import os
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

import rasterio
from rasterio.io import DatasetReader

from xdrain._io.names import Archived

#: Reads do not depend on these, and a GIS writes them as soon as it shows a raster.
_INCIDENTAL = (".aux.xml", ".ovr", ".rrd", ".stx")
_SEQUENTIAL_NAME = re.compile(r"\.(asc|xyz|gz|tgz|zip)$", re.IGNORECASE)


class Part(NamedTuple):
    """A file, and the rows and columns of the raster that it has a bearing on."""

    name: str
    top: float
    bottom: float
    left: float
    right: float

    def touches(self, rows: slice, cols: slice) -> bool:
        in_rows = self.top < rows.stop and self.bottom > rows.start
        return bool(in_rows and self.left < cols.stop and self.right > cols.start)

    @property
    def is_incidental(self) -> bool:
        return self.name.lower().endswith(_INCIDENTAL)

    @property
    def is_sequential(self) -> bool:
        """Tell, by its name, whether it can only be decoded from its start."""
        archived = Archived.parse(self.name)
        if self.is_incidental or _SEQUENTIAL_NAME.search(self.name) or archived is None:
            return bool(_SEQUENTIAL_NAME.search(self.name))
        if archived.kind == "zip" and os.path.isfile(archived.archive):
            with zipfile.ZipFile(archived.archive) as archive:
                return any(member.compress_type for member in archive.infolist())
        return not archived.archive.lower().endswith(".tar")


def parts_of(file: DatasetReader, band: int, above: tuple[str, ...] = ()) -> Iterator[Part]:
    """Yield them all, also those of a VRT within the VRTs ``above``."""
    places: dict[str, list[Part]] = {}
    for part in _placed_sources(file, band):
        places.setdefault(os.path.normpath(part.name), []).append(part)
    for i, name in enumerate(file.files):
        names = [name]
        if i and name.lower().endswith(".vrt") and name not in above:
            with rasterio.open(name) as inner:
                names = [part.name for part in parts_of(inner, 1, (*above, name))]
        everywhere = [Part(name, 0, file.height, 0, file.width)]
        for place in places.get(os.path.normpath(name), everywhere):
            yield from (place._replace(name=one) for one in names)


def _placed_sources(file: DatasetReader, band: int) -> Iterator[Part]:
    sources = file.tags(band, ns="vrt_sources") if file.driver == "VRT" else {}
    for source in map(ElementTree.fromstring, sources.values()):
        name, place = source.find("SourceFilename"), source.find("DstRect")
        if name is not None and place is not None:
            is_relative = name.get("relativeToVRT") == "1"
            folder = os.path.dirname(file.files[0]) if is_relative else ""
            left, top, width, height = (
                float(place.attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize")
            )
            yield Part(os.path.join(folder, name.text or ""), top, top + height, left, left + width)
