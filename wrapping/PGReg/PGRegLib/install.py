"""Finding the package's source, to install it into Slicer's Python."""

from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path


def is_installed() -> bool:
    invalidate_caches()
    return find_spec("itk_pgreg") is not None


def is_source(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() and (folder / "itk_pgreg" / "__init__.py").is_file()


def own_source() -> Path | None:
    """The checkout that this module lies in. A packaged extension has none."""
    return next(filter(is_source, Path(__file__).resolve().parents), None)
