"""Write src/xdrain/__init__.py from the calls that accessor.py lists.

Editors and type checkers need each export spelt out, which would otherwise be a second list.
"""

import re
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "xdrain"
#: The public names that are no methods, since they take no raster.
OTHERS = {
    "_calls.files": "open_dem",
    "_calls.jobs": "Estimate",
    "_calls.terrain": "synthetic_dem",
    "_xarray.options": "set_options",
    "accessor": "Hydro",
}
HEAD = '''\
"""Lazy, exact hydrology on elevation models of any size. Importing this registers ``.hydro``."""

# `python scripts/exports.py` writes this file. To add a call, list it in accessor.py.

from importlib.metadata import version

'''


def text():
    by_module = defaultdict(list, {module: [name] for module, name in OTHERS.items()})
    accessor = (PACKAGE / "accessor.py").read_text("utf-8")
    for module, name in re.findall(r"^    \w+ = _\w+\((\w+)\.(\w+)\)$", accessor, re.MULTILINE):
        by_module[module if module.startswith("_") else f"_calls.{module}"].append(name)
    imports = "".join(
        f"from xdrain.{module} import (\n{lines('{},', names)})\n"
        for module, names in sorted(by_module.items())
    )
    listed = lines('"{}",', [name for names in by_module.values() for name in names])
    return f'{HEAD}{imports}\n__version__ = version("xdrain")\n\n__all__ = [\n{listed}]\n'


def lines(form, names):
    return "".join(f"    {form.format(name)}\n" for name in sorted(names))


if __name__ == "__main__":
    (PACKAGE / "__init__.py").write_text(text(), "utf-8")
