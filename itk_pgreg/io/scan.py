"""From the files and folders that a user gives to a list of named inputs."""

import hashlib
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath

from itk_pgreg.errors import InputError
from itk_pgreg.imaging.picture import SHORTEST_SIDE
from itk_pgreg.io.images.reading import SUFFIXES, first_bytes, is_dicom
lazy from itk_pgreg.io.dicom.placement import place_in_series

MOST_FILES = 500_000
MARKER = ".pgreg"
"""A file of this name marks a folder as our own output, finished or not, and scans pass it by."""
_RADIOGRAPH = re.compile(rb"\x08\0\x60\0(CS\x02\0|\x02\0\0\0)(CR|DX|MG|OT|RG|XA|RF|SR)")  # the Modality element


@dataclass(frozen=True)
class Entry:
    """One input: its name in every table, and its file, or the slices of its DICOM series."""

    name: str
    files: tuple[Path, ...]


def find_inputs(paths: Sequence[str | os.PathLike]) -> list[Entry]:
    """Every visible file at or below `paths`, once each, by name."""
    found: dict[Path, tuple[Path, int]] = {}
    for given in (Path(os.path.abspath(path)) for path in paths):
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
        if given.name.upper() == "DICOMDIR" and given.is_file():
            given = given.parent
        for file in visible_files(given) if given.is_dir() else [given]:
            found.setdefault(file, (file, len(file.relative_to(given).parts) or 1))
            if len(found) > MOST_FILES:
                raise InputError(f"{given}: more than the limit of {MOST_FILES:,} files")
    files = list(found)
    depths = [depth for _, depth in found.values()]
    while True:  # the same name under two of the given paths takes in parent folders until it differs
        names = [printable("/".join(file.parts[-depth:])) for file, depth in zip(files, depths)]
        counts = Counter(names)
        if len(counts) == len(names):
            return sorted(_with_series(dict(zip(files, names))), key=lambda entry: entry.name)
        if clash := next((n for n, f, d in zip(names, files, depths) if counts[n] > 1 and d > 2 * len(f.parts)), None):
            raise InputError(f"{clash}: two files have this name once it is made printable; rename one")
        depths = [depth + (counts[name] > 1) for depth, name in zip(depths, names)]


def files_of(path: str | os.PathLike) -> tuple[Path, ...]:
    """A file, or the slices in the folder of one DICOM series. Other files beside those slices are passed by."""
    if not os.path.isdir(path):
        return (Path(os.path.abspath(path)),)
    entries = find_inputs([path])
    series = [entry for entry in entries if len(entry.files) > 1] or entries
    if len(series) != 1:
        raise InputError(f"{path}: holds {len(series)} files or series, where one image was expected")
    return series[0].files


def printable(name: str) -> str:
    """A file name as valid text, whatever bytes the file system holds."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def visible_files(folder: Path) -> Iterator[Path]:
    """The files below `folder`, in order, without hidden files and result folders.

    A broken link and a folder that cannot be listed count as files, so that they are reported when they are read.
    """
    seen, closed = set(), []
    for parent, folders, files in os.walk(
        folder, onerror=lambda error: closed.append(Path(error.filename)), followlinks=True
    ):
        real = os.path.realpath(parent)
        if real in seen or MARKER in files or ("manifest.json" in files and "transforms" in folders):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if os.path.isfile(path) or not os.path.exists(path))
    yield from closed


def _with_series(names: dict[Path, str]) -> Iterator[Entry]:
    """Join the slices of each CT or MR series into one entry, named after the first of its files."""
    series: dict[tuple, list[tuple[float, Path]]] = defaultdict(list)
    for file, name in names.items():
        place = _place_in_series(file)
        if place:
            series[place[0]].append((place[1], file))
        else:
            yield Entry(name, (file,))
    for slices in series.values():
        files = tuple(file for _, file in sorted(slices))
        if len({position for position, _ in slices}) >= SHORTEST_SIDE:
            yield Entry(min(names[file] for file in files), files)
        else:
            yield from (Entry(names[file], (file,)) for file in files)


def _place_in_series(file: Path) -> tuple[tuple, float] | None:
    try:
        head = first_bytes(file)
        # Parsing every header of an archive of radiographs would take ten times as long as this glance.
        if not is_dicom(head) or _RADIOGRAPH.search(head):
            return None
        return place_in_series(file)
    except InputError:  # reported when the file is read
        return None


def stem_of(name: str) -> str:
    """A file's name without its image suffix. A DICOM file named by a dotted number has none."""
    path = PurePosixPath(name)
    if name.lower().endswith(".nii.gz"):
        return path.name[:-7]
    return path.stem if name.lower().endswith(SUFFIXES) or path.suffix[1:].isalpha() else path.name


def ids_of(names: Sequence[str]) -> list[str]:
    """A file stem for each name, with a hash of the name added where stems collide in any letter case."""
    stems = [_safe_stem(name) for name in names]
    keys = [unicodedata.normalize("NFC", stem).casefold() for stem in stems]
    counts = Counter(keys)
    return [
        stem if counts[key] == 1 else f"{stem}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"
        for stem, key, name in zip(stems, keys, names)
    ]


def _safe_stem(name: str) -> str:
    """A stem that makes a visible file on any system."""
    stem = re.sub(r'^\.|[\x00-\x1f\\:*?"<>|]', "_", stem_of(name))
    return stem.encode(errors="replace")[:180].decode(errors="ignore") or "_"


def _folded_parts(name: str) -> tuple[str, ...]:
    """macOS stores an accent apart from its letter, Windows has backslashes, and pasted text has no-break spaces."""
    return PurePosixPath(unicodedata.normalize("NFKC", name.strip().replace("\\", "/")).casefold()).parts


def _as_number(name: str) -> str:
    """What a spreadsheet leaves of a name that is all digits, which is ``7`` of ``007``; of any other, nothing."""
    return name.lstrip("0") or "0" if name.isdecimal() else ""


class NameIndex:
    """Finds an image by its id or any unique ending of its name, in any letter case, with or without its suffix."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = set(names)
        self._by_id = dict(zip(ids_of(names), names))
        # Keyed by path parts, and by whether the last part has lost its suffix.
        self._whole: dict[tuple, list[str]] = defaultdict(list)
        self._endings: dict[tuple, list[str]] = defaultdict(list)
        self._numbers: dict[str, list[str]] = defaultdict(list)
        for name in names:
            parts = _folded_parts(name) or ("",)
            if number := _as_number(stem_of(parts[-1])):
                self._numbers[number].append(name)
            for bare, own in enumerate([parts, (*parts[:-1], stem_of(parts[-1]))]):
                self._whole[own, bare].append(name)
                for start in range(1, len(own)):
                    self._endings[own[start:], bare].append(name)

    def find(self, wanted: str) -> str | None:
        """The name that `wanted` means, or None. A longer path that ends with a name also means it."""
        if wanted in self._exact:
            return wanted
        parts = _folded_parts(wanted)
        for start, bare in product(range(len(parts)), (0, 1)):
            key = parts[start:], bare
            if fits := self._whole.get(key) or (start == 0 and self._endings.get(key)):
                if len(fits) > 1:
                    raise InputError(f"'{wanted}' could be {fits[0]} or {fits[1]}; give more of its path")
                return fits[0]
        numbered = self._numbers.get(_as_number(wanted.strip()), [])
        if len(numbered) > 1 and wanted not in self._by_id:
            raise InputError(f"'{wanted}' could be {numbered[0]} or {numbered[1]}; give its whole name")
        return self._by_id.get(wanted) or next(iter(numbered), None)
