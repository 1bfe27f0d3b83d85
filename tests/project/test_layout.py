"""The rules of docs/architecture.md that no linter holds."""

import ast
import re
import runpy
from pathlib import Path

import pytest

import xdrain

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src/xdrain"
TOPICS = {path.stem for path in SOURCE.glob("_calls/*.py")} - {"__init__", "public"}


def folders_in(path):
    return {one.name for one in path.iterdir() if any(one.glob("*.py"))}


def reference():
    """Return the names in each section."""
    _, *sections = (ROOT / "docs/reference.md").read_text("utf-8").split("\n## ")
    return {
        text.partition("\n")[0].lower().replace(" ", "_"): set(
            re.findall(r"auto\w+:: \S*?(\w+)\n", text)
        )
        for text in sections
    }


def test_the_topics_are_the_same_everywhere():
    assert set(reference()) == TOPICS
    assert folders_in(ROOT / "tests") - {"cli", "every_call", "project"} == TOPICS
    without_hydrology = {"files", "plotting", "jobs", "custom_operations"}
    assert folders_in(SOURCE / "_algorithms") - {"tiles", "geometry"} == TOPICS - without_hydrology


@pytest.mark.parametrize("topic", sorted(TOPICS))
def test_a_topic_defines_the_public_functions_of_its_section_and_no_other(topic):
    body = ast.parse((SOURCE / f"_calls/{topic}.py").read_text("utf-8")).body
    defined = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    elsewhere = {"Hydro", "set_options", "geomorphons"}
    assert {name for name in defined if name[0] != "_"} == reference()[topic] - elsewhere


def test_the_package_exports_what_the_accessor_lists():
    expected = runpy.run_path(str(ROOT / "scripts/exports.py"))["text"]()
    assert (SOURCE / "__init__.py").read_text("utf-8") == expected, "run scripts/exports.py"
    methods = {name for name in vars(xdrain.Hydro) if name[0] != "_"}
    assert all(getattr(xdrain.Hydro, name).__wrapped__ is getattr(xdrain, name) for name in methods)


def sources_outside(*folders):
    paths = (path for path in SOURCE.rglob("*.py") if path.parent.name not in folders)
    return {str(path.relative_to(SOURCE)): path.read_text("utf-8") for path in paths}


def test_only_the_engine_knows_dasks_layers():
    layers = re.compile(r"\.dask\b|highlevelgraph|dask\.(blockwise|task_spec)|\bunderlying\(")
    assert [
        name for name, text in sources_outside("_graph", "_compat").items() if layers.search(text)
    ] == []


def test_other_libraries_private_names_are_in_compat():
    trees = {name: ast.parse(text) for name, text in sources_outside("_compat").items()}
    for name, tree in trees.items():
        nodes = list(ast.walk(tree))
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own |= {
            node.attr for node in attributes if getattr(node.value, "id", "") in ("self", "cls")
        }
        own |= {"_replace", "_asdict", "_make"}  # Those of a NamedTuple are public.
        used = [node.attr for node in attributes if node.attr not in own]
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and not node.module.startswith("xdrain"):
                used += [*node.module.split("."), *(alias.name for alias in node.names)]
        assert not [word for word in used if re.match(r"_[a-zA-Z]", word)], name
