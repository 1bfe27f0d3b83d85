"""The conda environment has what pyproject.toml asks for."""

import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
#: The packages that conda-forge has under another name.
CONDA_NAMES = {"dask": "dask-core", "isal": "python-isal", "matplotlib": "matplotlib-base"}


def test_the_environment_has_every_dependency_and_extra_at_the_same_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    (everything,) = map(Requirement, extras["all"])
    assert everything.extras == set(extras) - {"all", "test"}
    wanted = [
        *project["dependencies"],
        *(one for name in everything.extras for one in extras[name]),
    ]
    expected = {
        f"{CONDA_NAMES.get(one.name, one.name.lower())}{one.specifier}"
        for one in map(Requirement, wanted)
        if one.name != "xdrain"
    }
    listed = yaml.safe_load((ROOT / "environment.yml").read_text("utf-8"))["dependencies"]
    packages = {one for one in listed if isinstance(one, str)}
    assert packages == {*expected, f"python{project['requires-python']}", "pip"}
