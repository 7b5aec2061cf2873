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

from itk_pgreg.io.folder import write_bytes
from itk_pgreg.landmarks.editions import Edition
from itk_pgreg.landmarks.hand_work import Change, Entry
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.study.components import NewerFormat, from_archive, part_of_result, to_archive
from itk_pgreg.study.schema import EDITION, LABEL_MAP, PackedMap

FOLDER = "handwork"


def new_change(summary: str, entries: Sequence[Entry] = (), undoes: int | None = None, undoable: bool = True) -> Change:
    time = datetime.now().astimezone().isoformat(timespec="milliseconds")
    return Change(time=time, summary=summary, entries=tuple(entries), undoes=undoes, undoable=undoable)


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _unknown(editions: Sequence[Edition], known: Sequence[Edition]) -> list[Edition]:
    seen = {(each.stamp, each.digests, each.exported) for each in known}
    return [each for each in editions if (each.stamp, each.digests, each.exported) not in seen]


class Journal:
    """The changes, the editions and the painted maps of one result. They are in memory until `save`."""

    def __init__(self, result: Path | None = None) -> None:
        self.folder = result and result / FOLDER
        self.changes: list[Change] = []
        self._editions: list[Edition] = []
        self._new_editions: list[Edition] = []
        self._new_maps: dict[str, LabelMap] = {}
        self._recall: Callable[[], list[Edition]] | None = None
        for number in range(1, self._last("changes") + 1):
            with part_of_result(path := self._path(f"changes/{number:06d}.json")):
                stored = msgspec.json.decode(path.read_bytes(), type=dict)
                if stored["version"] > 1:
                    raise NewerFormat(f"version {stored['version']} of a change")
                self.changes.append(msgspec.convert(stored, Change))
        self._saved = len(self.changes)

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
        """Write what is new, with the folder locked. A change goes last, after all that it refers to."""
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
        for change in self.changes[self._saved :]:
            self._write(f"changes/{self._saved + 1:06d}.json", msgspec.json.encode(change))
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
        shift = len(self.changes) - shared
        for change in other.changes[shared:]:
            moved = change.undoes and change.undoes + shift * (change.undoes > shared)
            self.changes.append(msgspec.structs.replace(change, undoes=moved))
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
