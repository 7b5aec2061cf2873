"""Finding or building the Python that runs itk_pgreg. Slicer's own is too old, and is never changed."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import slicer

PYTHON = (3, 15)
VERSION = "0.1.0"
"""The release of itk_pgreg that `worker.py` belongs to."""
VARIABLE = "PGREG_PYTHON"
WORKER = Path(__file__).with_name("worker.py")
INSTALLERS = ["/usr/local/bin", "/opt/homebrew/bin"]
"""A program that macOS starts from the Dock does not have these on its PATH."""
NO_PYTHON = (
    "Install Python 3.15 from python.org, and press Build in the PGReg module. If it is installed already, "
    "enter its folder as the Python environment first."
)

# Any Python 3 must be able to run this. The current folder is left out, since it may be a checkout.
_PROBE = """
import json, sys
del sys.path[0]
try:
    from itk_pgreg import __version__ as version
except Exception:
    version = None
print(json.dumps([sys.version_info[:2], version, getattr(sys, "_base_executable", sys.executable)]))
"""


class Missing(ValueError):
    """There is no environment that can be used. The message gives the `cause`, and says what to do."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"{cause} Press Build in the PGReg module, or enter there a Python 3.15 environment that holds itk_pgreg."
            if base_python()
            else f"{cause} {NO_PYTHON}"
        )


# Starting a process


def variables() -> dict[str, str]:
    """The variables from before Slicer's launcher pointed them at its own libraries, less any that steer a Python."""
    given = slicer.util.startupEnvironment() if hasattr(slicer, "app") else os.environ
    return {name: value for name, value in given.items() if not name.upper().startswith(("PYTHON", "ITK_AUTOLOAD"))}


def process_options() -> dict[str, Any]:
    """Keywords for `subprocess`. On Windows a child would otherwise open a console."""
    return {"env": variables(), "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}


def worker() -> list[str]:
    """The command that runs `worker.py`, without its folder on the import path."""
    return [str(find()), "-P", str(WORKER)]


# Places


def _home() -> Path:
    """Outside Slicer's folders, which change with each release, and short, for Windows's limit on paths."""
    return Path.home() / ".pgreg"


def built() -> Path:
    return _home() / "environment"


def remembered() -> str:
    """The user's choice of environment; empty if there is none."""
    file = _home() / "slicer-choice.txt"
    return file.read_text("utf-8", "replace").strip() if file.is_file() else ""


def remember(choice: str) -> None:
    _home().mkdir(exist_ok=True)
    (_home() / "slicer-choice.txt").write_text(choice, "utf-8")


def _is_source(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() and (folder / "itk_pgreg" / "__init__.py").is_file()


def own_source() -> Path | None:
    """The checkout that this module lies in. A packaged extension has none."""
    return next(filter(_is_source, Path(__file__).resolve().parents), None)


def _which(program: str) -> str | None:
    """On the user's own PATH, which lacks Slicer's Python."""
    path = next((value for name, value in variables().items() if name.upper() == "PATH"), "")
    return shutil.which(program, path=os.pathsep.join([path, *INSTALLERS]))


def python_of(place: str | Path) -> Path:
    """The interpreter of an environment that is given by its folder, its Python or its ``pgreg``.

    A link to a Python is not followed, since that would lead out of a virtual environment.
    """
    path = Path(os.path.expanduser(str(place).strip().strip('"'))).absolute()  # Windows copies a path with quotes
    if path.stem.lower() == "pgreg" and path.is_file():
        # The script names its interpreter, as does the .exe that wraps it on Windows.
        named = re.search(rb'#!"?((?:/|[A-Za-z]:\\)[^\r\n"\0]*[/\\]python[\d.]*(?:\.exe)?)["\s]', path.read_bytes())
        path = Path(os.fsdecode(named[1])) if named else path.resolve().parent
    inside = ("bin/python3", "bin/python", "Scripts/python.exe", "python.exe", "python3", "python")
    return next((path / name for name in inside if (path / name).is_file()), path)


# Finding


def _probe(command: Sequence[str]) -> tuple[tuple[int, ...], str | None, str]:
    """A Python's version, that of its itk_pgreg, and the installation that it comes from."""
    try:
        run = subprocess.run(
            [*command, "-c", _PROBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=30, **process_options()
        )
        python, package, base = json.loads(run.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, IndexError, TypeError, ValueError) as error:
        raise ValueError("is not a Python that runs") from error
    return tuple(python), package, base


def _fault(python: Path) -> str:
    """Why this Python cannot be used; empty if it can."""
    try:
        version, package, _ = _probe([str(python)])
    except ValueError as error:
        return f"{python} {error if python.exists() else 'does not exist'}."
    if version < PYTHON:
        return f"{python} is Python {version[0]}.{version[1]}, and itk_pgreg needs 3.15."
    if package is None:
        return f"{python} does not have itk_pgreg."
    return "" if package == VERSION else f"{python} has itk_pgreg {package}, and this module needs {VERSION}."


def _choice() -> tuple[str, str]:
    """What the user has named, if anything, and where."""
    return (choice, "The chosen environment") if (choice := remembered()) else (os.environ.get(VARIABLE, ""), VARIABLE)


def _usual_places() -> Iterator[Path]:
    source = own_source()
    for place in (source and source / ".venv", built(), _which("pgreg")):
        if place and os.path.exists(place):
            yield python_of(place)


def find() -> Path:
    """The Python that the user has named, which is never passed over, or else the first usable one."""
    choice, origin = _choice()
    faults = []
    for python in [python_of(choice)] if choice else _usual_places():
        if not (fault := _fault(python)):
            return python
        faults.append(fault)
    opening = f"{origin} cannot be used:" if choice else "No Python environment with itk_pgreg was found."
    raise Missing(" ".join([opening, *faults]))


# Building


def base_python() -> str | None:
    """A Python that an environment can be built from. ``py`` is the launcher of Windows."""
    commands = [[str(python_of(choice))]] if (choice := _choice()[0]) else []
    for program, *options in (["python3.15"], ["py", "-3.15"], ["python3"], ["python"]):
        if found := _which(program):
            commands.append([found, *options])
    for command in commands:
        with suppress(ValueError):
            version, _, base = _probe(command)
            if version >= PYTHON:
                return base
    return None


def build_steps(python: str, source: Path) -> dict[str, list[str]]:
    """The commands that build the environment `built`, for a `Job`.

    The module's own checkout is linked and not copied, so that one update brings both the module and the package.
    """
    if not _is_source(source):
        raise ValueError(f"{source} is not the source of itk_pgreg.")
    inside = built() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pip = [str(inside), "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    return {
        "making the environment": [python, "-m", "venv", "--clear", str(built())],
        "installing itk_pgreg": [*pip, *["--editable"] * (source == own_source()), str(source.absolute())],
    }
