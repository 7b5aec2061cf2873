"""The folder ``handwork``, which holds what people have done. Its files are written once, whole, and never changed.

The manifest does not list them, so nothing that replaces a result replaces them.
"""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock

from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.scan import MARKER
from itk_pgreg.landmarks.editions import Edition
from itk_pgreg.landmarks.hand_work import Change, Definition, Entry
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.study.components import NewerFormat, from_archive, part_of_result, to_archive
from itk_pgreg.study.schema import EDITION, LABEL_MAP, PackedMap

FOLDER = "handwork"


def new_change(summary: str, entries: Sequence[Entry] = (), undoes: int | None = None, undoable: bool = True) -> Change:
    time = datetime.now().astimezone().isoformat(timespec="milliseconds")
    version = 2 if any(isinstance(entry, Definition) for entry in entries) else 1
    return Change(version=version, time=time, summary=summary, entries=tuple(entries), undoes=undoes, undoable=undoable)


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _unknown(editions: Sequence[Edition], known: Sequence[Edition]) -> list[Edition]:
    seen = {(each.stamp, each.digests, each.exported) for each in known}
    return [each for each in editions if (each.stamp, each.digests, each.exported) not in seen]


def _change_file(number: int) -> str:
    return f"changes/{number:06d}.json"


def _moved(changes: Sequence[Change], kept: int, shift: int) -> list[Change]:
    """All but the first `kept`, once `shift` others have come before them."""
    return [
        msgspec.structs.replace(change, undoes=change.undoes and change.undoes + shift * (change.undoes > kept))
        for change in changes[kept:]
    ]


class Journal:
    """The changes, the editions and the painted maps of one result. They are in memory until `save`."""

    def __init__(self, result: Path | None = None, earlier: Journal | None = None) -> None:
        """The changes that an `earlier` journal of the same result has read or saved are not read again."""
        self.folder = result and result / FOLDER
        self.changes: list[Change] = earlier.changes[: earlier._saved] if earlier else []
        self._editions: list[Edition] = []
        self._new_editions: list[Edition] = []
        self._new_maps: dict[str, LabelMap] = {}
        self._recall: Callable[[], list[Edition]] | None = None
        self.changes += map(self._read, range(len(self.changes) + 1, self._last("changes") + 1))
        self._saved: int = len(self.changes)

    def _read(self, number: int) -> Change:
        with part_of_result(path := self._path(_change_file(number))):
            stored = msgspec.json.decode(path.read_bytes(), type=dict)
            if stored["version"] > 2:
                raise NewerFormat(f"version {stored['version']} of a change")
            return msgspec.convert(stored, Change)

    def catch_up(self) -> bool:
        """Read the changes that others have saved meanwhile, if there are any. Those not yet saved go after them."""
        saved, theirs = self._saved, list[Change]()
        while self.folder and self._path(_change_file(number := saved + len(theirs) + 1)).exists():
            theirs.append(self._read(number))
        if theirs:
            self.changes[saved:] = theirs + _moved(self.changes, saved, len(theirs))
            self._saved += len(theirs)
        return bool(theirs)

    @property
    def editions(self) -> list[Edition]:
        """The oldest first."""
        for number in range(len(self._editions) + 1, self._last("editions") + 1):
            with part_of_result(path := self._path(f"editions/{number:06d}.npz")):
                self._editions.append(EDITION.decode(from_archive(path)))
        if recall := self._recall:
            self._recall = None
            self._new_editions[:0] = _unknown(recall(), self._editions)
        return [*self._editions, *self._new_editions]

    def recall(self, earlier: Callable[[], list[Edition]]) -> None:
        """Of editions that were never recorded. They are worked out only if they are needed."""
        self._recall = earlier

    def add_edition(self, edition: Edition) -> None:
        self._new_editions.append(edition)

    def add_map(self, label_map: LabelMap) -> str:
        self._new_maps[label_map.digest] = label_map
        return label_map.digest

    def label_map(self, digest: str) -> LabelMap:
        if digest in self._new_maps:
            return self._new_maps[digest]
        with part_of_result(path := self._path(f"maps/{digest}.npz")):
            return LABEL_MAP.decode(from_archive(path)).unpacked()

    def save(self) -> None:
        """Write what is new. A change goes last, after all that it refers to. Editions need the folder held."""
        if not self.folder:
            return
        if self._recall:
            _ = self.editions
        for digest, label_map in self._new_maps.items():
            self._write(f"maps/{digest}.npz", to_archive(LABEL_MAP.encode(PackedMap.of(label_map))))
        self._new_maps = {}
        while self._new_editions:
            self._write(
                f"editions/{self._last('editions') + 1:06d}.npz", to_archive(EDITION.encode(self._new_editions[0]))
            )
            del self._new_editions[0]
        if self.changes[self._saved :]:
            self._save_changes()

    def append(self, change: Change) -> None:
        """Save one change now, whoever holds the folder. If that fails, the change is not kept."""
        self.changes.append(change)
        try:
            self._save_changes()
        except BaseException:
            self.changes.pop()
            raise

    def _save_changes(self) -> None:
        """They have a lock of their own, which no one holds for longer than this takes."""
        assert self.folder
        with FileLock(self.folder.with_name(f"{MARKER}.changes.lock"), timeout=30):
            self.catch_up()
            for change in self.changes[self._saved :]:
                self._write(_change_file(self._saved + 1), msgspec.json.encode(change))
                self._saved += 1

    def keep_copy(self, path: Path) -> Path | None:
        """Of a file that a person may have changed, before it is replaced."""
        if not self.folder:
            return None
        content = path.read_bytes()
        return self._write(f"copies/{hashlib.sha256(content).hexdigest()[:8]}-{path.name[-200:]}", content)

    def absorb(self, other: Journal, maps: Sequence[str]) -> None:
        """Add the work in an `other` journal, with those `maps` of it, to what is here."""
        shared = next((k for k, (a, b) in enumerate(zip(self.changes, other.changes)) if a != b), None)
        shared = min(len(self.changes), len(other.changes)) if shared is None else shared
        self.changes += _moved(other.changes, shared, len(self.changes) - shared)
        self._new_editions += _unknown(other.editions, self.editions)
        for digest in maps:
            self.add_map(other.label_map(digest))

    def _path(self, name: str) -> Path:
        assert self.folder
        return self.folder / name

    def _last(self, kind: str) -> int:
        """The highest number among the files of this kind."""
        names = os.listdir(self._path(kind)) if self.folder and self._path(kind).is_dir() else []
        return max((int(name[:6]) for name in names if re.fullmatch(r"\d{6}\.(json|npz)", name)), default=0)

    def _write(self, name: str, content: bytes) -> Path:
        (path := self._path(name)).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, content, durable=True)
        return path
