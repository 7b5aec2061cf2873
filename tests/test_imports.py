"""Imports point one way, the lazy ones included."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import itk_pgreg

ROOT = Path(itk_pgreg.__file__).parent
BELOW, ABOVE = ["compute", "imaging", "transforms"], ["interop", "study", "report", "api", "review", "cli"]
"""Between these lie `io` and the algorithms, side by side."""
RECORDS = ("itk_pgreg.landmarks.marks", "itk_pgreg.landmarks.label_maps")
"""Plain data, which `io` reads and writes."""


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


MODULES = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.glob("*/**/*.py")}
MODULES = {name.removesuffix(".__init__"): path for name, path in MODULES.items()}
GRAPH = {name: {other for other in imports_of(path) if other in MODULES} for name, path in MODULES.items()}


def may_import(package, other):
    order = [*BELOW, "middle", *ABOVE]
    own, its = (order.index(name if name in order else "middle") for name in (package, other))
    return its < own or (its == own and (package == "io") == (other == "io"))


def test_no_package_imports_one_above_it_and_algorithms_and_io_keep_apart():
    pairs = [(name, other) for name, others in GRAPH.items() for other in others if other not in RECORDS]
    assert ("itk_pgreg.api.atlas", "itk_pgreg.report.page") in pairs
    assert [pair for pair in pairs if not may_import(*(name.split(".")[1] for name in pair))] == []


def test_no_packages_import_each_other():
    graph = {}
    for name, others in GRAPH.items():
        package = name.split(".")[1]
        graph.setdefault(package, set()).update({other.split(".")[1] for other in others} - {package})
    assert list(TopologicalSorter(graph).static_order())[-1] == "cli"


def test_no_modules_import_each_other():
    graph = {name: {other for other in others if not name.startswith(other)} for name, others in GRAPH.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)
