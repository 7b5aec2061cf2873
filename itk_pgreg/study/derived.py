"""A folder of files that are worked out from a result."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import MANIFEST, OutputFolder, read_manifest
from itk_pgreg.io.images.itk_files import writable


@contextmanager
def derived_folder(folder: Path, kind: str, names: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """Yields where to write `names`. Only a folder of the same `kind` is ever replaced, so never a result."""
    if (folder / MANIFEST).exists() and read_manifest(folder).get("holds") != kind:
        raise InputError(f"{folder} holds a result of another command; choose another folder")
    with OutputFolder(writable(folder), names, overwrite) as output:
        yield output.staging
        output.finish({"holds": kind})
