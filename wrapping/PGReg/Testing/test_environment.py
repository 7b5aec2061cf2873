"""Finding the package's Python, and keeping it apart from Slicer's."""

import ast
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import slicer
from PGRegLib import environment
from PGRegLib.background import Job
from PGRegLib.logic import Logic

MODULE = Path(__file__).parents[1]


@pytest.fixture
def make(python):
    """A real virtual environment, with an empty package of the given version."""

    def make(folder, version=environment.VERSION):
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        if version:
            (next(folder.glob("lib/*/site-packages")) / "itk_pgreg.py").write_text(f"__version__ = {version!r}")
        return folder

    return make


def test_only_the_worker_imports_the_package():
    assert find_spec("itk_pgreg") is None, "run these tests in a Python that does not have the package"
    importers = {
        file.name
        for file in [*MODULE.glob("*.py"), *MODULE.glob("PGRegLib/*.py")]
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        and any(name in ast.unparse(node) for name in ("itk_pgreg", "worker"))
    }
    assert importers == {"worker.py"}


def test_the_module_asks_for_the_release_that_it_comes_with():
    source = MODULE.parents[1]
    assert environment.own_source() == source.resolve()
    assert f'__version__ = "{environment.VERSION}"' in (source / "itk_pgreg" / "__init__.py").read_text()
    assert 'requires-python = ">={}.{}"'.format(*environment.PYTHON) in (source / "pyproject.toml").read_text()


def test_each_place_comes_before_the_last(bare, make, tmp_path, monkeypatch):
    on_path = make(tmp_path / "on path")
    (script := on_path / "bin" / "pgreg").write_text("#!/bin/sh\n")  # as pip writes it when the path has a space
    script.chmod(0o755)
    (bare / "pgreg").symlink_to(script)
    assert environment.find().parents[1] == on_path
    assert make(environment.built()) == environment.find().parents[1]
    monkeypatch.setattr(environment, "own_source", lambda: tmp_path)
    assert make(tmp_path / ".venv") == environment.find().parents[1]
    monkeypatch.setenv("PGREG_PYTHON", str(make(tmp_path / "named") / "bin" / "python"))
    assert environment.find().parents[1] == tmp_path / "named"
    environment.remember(f' "{make(tmp_path / "gewählt")}" ')
    assert environment.find().parents[1] == tmp_path / "gewählt"
    environment.remember("")
    assert environment.find().parents[1] == tmp_path / "named"


def test_a_wrong_environment_is_passed_over_unless_it_was_named(bare, make, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "own_source", lambda: tmp_path)
    monkeypatch.chdir(MODULE.parents[1])  # where a careless probe would find the package
    make(tmp_path / ".venv", "0.0.1")
    with pytest.raises(environment.Missing, match="was found. .* has itk_pgreg 0.0.1, and this module needs"):
        environment.find()
    assert make(environment.built()) == environment.find().parents[1]
    (tmp_path / "notes.txt").touch()
    for named, fault in {
        sys.executable: "is Python 3.12, and itk_pgreg needs 3.15. Install Python 3.15",
        make(tmp_path / "empty", None): "does not have itk_pgreg. Press Build",
        tmp_path / "absent": "does not exist",
        tmp_path / "notes.txt": "is not a Python that runs",
    }.items():
        monkeypatch.setenv("PGREG_PYTHON", str(named))
        with pytest.raises(environment.Missing, match=f"^PGREG_PYTHON cannot be used: .* {fault}"):
            environment.find()


@pytest.mark.parametrize("inside", ["Scripts/python.exe", "python.exe"])
def test_the_layouts_of_windows(tmp_path, inside):
    (tmp_path / "Scripts").mkdir()
    (tmp_path / inside).touch()
    assert environment.python_of(tmp_path) == tmp_path / inside


@pytest.mark.parametrize(
    ("name", "content", "python"),
    [
        ("pgreg", b"#!/opt/py/bin/python3.15\nimport sys\n", "/opt/py/bin/python3.15"),
        ("pgreg.EXE", b'MZ\0#!\0\0#!"C:\\Program Files\\Py\\python.exe"\r\nPK', "C:\\Program Files\\Py\\python.exe"),
    ],
)
def test_pgreg_names_its_python(tmp_path, name, content, python):
    (tmp_path / name).write_bytes(content)
    assert environment.python_of(tmp_path / name) == Path(python)


def test_a_child_gets_nothing_from_slicers_launcher(python, planes, scene, tmp_path, monkeypatch):
    before = {**os.environ, "PYTHONPATH": str(tmp_path)}
    (tmp_path / "numpy.py").write_text("raise SystemExit('the NumPy of another Python')")
    monkeypatch.setattr(slicer, "app", object(), raising=False)
    monkeypatch.setattr(slicer.util, "startupEnvironment", lambda: before)
    for name in ("PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    (logic := Logic(scene)).open(planes.result)
    assert logic.summary() == "5 ok."
    job = Job({"looking": [python, "-c", "import os, sys; sys.exit(os.environ.get('LD_LIBRARY_PATH', 'unset'))"]})
    job.wait()
    assert job.error == "The work ended with status 1.\n" + before.get("LD_LIBRARY_PATH", "unset")


def test_a_missing_library_is_named(bare, make, planes, scene):
    make(environment.built())
    with pytest.raises(ValueError, match="has ended. .*No module named 'SimpleITK'"):
        Logic(scene).open(planes.result)
