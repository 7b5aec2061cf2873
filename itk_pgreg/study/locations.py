"""Where a result's sources lie. The file is private: it holds whole paths."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from itk_pgreg.io.folder import write_bytes
from itk_pgreg.study.components import part_of_result
from itk_pgreg.study.sources import Source

SOURCES = "fits/sources.json"


class Location(msgspec.Struct, frozen=True):
    """An image's `files`, and a `state` of them that changes whenever they are written."""

    files: tuple[str, ...]
    state: tuple[int, ...]

    @classmethod
    def of(cls, files: Iterable[Path]) -> Location:
        names = tuple(os.path.abspath(file) for file in files)
        states = [os.stat(name) for name in names if os.path.isfile(name)]
        sums = (sum(getattr(state, field) for state in states) for field in ("st_size", "st_mtime_ns", "st_ctime_ns"))
        return cls(names, tuple(sums))

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.files))

    @property
    def exists(self) -> bool:
        return all(map(os.path.isfile, self.files))

    @property
    def is_untouched(self) -> bool:
        return self.exists and Location.of(self.paths) == self


class Locations(msgspec.Struct, kw_only=True):
    """Of each image by its name, and the `reference` and the file of the `mask` that a rebuild needs again.

    `result` is where the result lay. If it has moved and its sources have moved with it, they are found.
    """

    version: int = 1
    result: str = ""
    images: dict[str, Location] = {}
    reference: str | None = None
    mask: str | None = None

    def add(self, sources: Iterable[Source]) -> None:
        self.images.update({source.name: Location.of(source.files) for source in sources if source.files})

    def write(self, folder: Path, result: Path) -> None:
        """Into `folder`, for the result that is or will be at `result`."""
        self.result = os.path.abspath(result)
        write_bytes(folder / SOURCES, json.dumps(msgspec.to_builtins(self)).encode())  # a path need not be Unicode

    @classmethod
    def read(cls, folder: Path) -> Locations:
        if not (folder / SOURCES).exists():
            return cls()
        with part_of_result(folder / SOURCES):
            found = msgspec.convert(json.loads((folder / SOURCES).read_bytes()), cls)
        for name, old in found.images.items() if found.result != os.path.abspath(folder) else ():
            files = tuple(os.path.abspath(folder / os.path.relpath(file, found.result)) for file in old.files)
            if not old.exists and (moved := Location(files, old.state)).exists:
                found.images[name] = moved
        return found
