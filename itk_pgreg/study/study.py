"""A result with its hand work, in a folder or in memory: reading it as it stands, and changing it safely."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import MANIFEST, listing, locked, read_manifest
from itk_pgreg.io.raster import MOST_PIXELS
from itk_pgreg.landmarks.editions import Edition
from itk_pgreg.landmarks.hand_work import Change
from itk_pgreg.study.components import from_json, part_of_result
from itk_pgreg.study.edits import IMAGE_TABLES, TABLE, take_painted_maps, take_table_edits
from itk_pgreg.study.images import FittedImages
from itk_pgreg.study.intake import Intake
from itk_pgreg.study.journal import FOLDER, Journal, file_digest, new_change
from itk_pgreg.study.locations import Locations
from itk_pgreg.study.marked import Marked, MarkReport
from itk_pgreg.study.marks_of_version_1 import is_of_version_1, migrate_marks
from itk_pgreg.study.publishing import CORRESPONDENCES, basis_of, files_of, publish
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.schema import PUBLISHED, Published
from itk_pgreg.study.store import MARKS, ROWS, FolderStore, read_model, read_rows

REPORT, CHANGES = "report.html", f"{FOLDER}/changes"
type Reporter = Callable[[Path, Marked, dict[str, Any], Workers], None]
"""Writes the report of a result with this manifest."""


class Study:
    """The state behind an `Atlas`.

    Attributes
    ----------
    info : the manifest's settings, versions and times.
    recorded : the result as its journal leaves it. `current` adds the edits that wait in its files.
    handed_out : the landmarks that a caller has been given, so that they are known if they come back.
    """

    def __init__(
        self, images: FittedImages, info: dict[str, Any], reporter: Reporter, published: Published | None = None
    ) -> None:
        self.images, self.info, self.reporter, self.published = images, info, reporter, published or Published(-1)
        self.folder: Path | None = None
        self.journal, self.handed_out = Journal(), dict[tuple[str, int], Edition]()
        self._state: dict[str, tuple[int, ...] | None] = {}
        self.forget()

    @classmethod
    def open(cls, folder: Path, reporter: Reporter) -> Study:
        """A result folder, or the shareable part of one."""
        info = {key: value for key, value in read_manifest(folder).items() if key not in ("files", "format_version")}
        if "model" not in info:
            raise InputError(f"{folder}: holds no atlas; it is not a result of register or label")
        with part_of_result(folder / MANIFEST):
            stated = [info.get(key, {}) for key in ("settings", "versions", "seconds")]
            msgspec.convert(stated, tuple[dict, dict, dict[str, float]])
        with part_of_result(folder / "model.npz"):
            digest = file_digest(folder / "model.npz")
        if digest != info["model"]:
            raise InputError(f"{folder}: the result is damaged; model.npz is not the one that the manifest names")
        study = cls(FittedImages(read_model(folder / "model.npz"), [], FolderStore(folder)), info, reporter)
        study.folder = folder
        study._read()
        return study

    @cached_property
    def locations(self) -> Locations:
        return Locations.read(self.folder) if self.folder else Locations()

    def forget(self) -> None:
        """Work everything out anew, after the journal or the images have changed."""
        self.recorded = Marked(self.images, self.journal.changes, self.published, self.journal.label_map)
        self._current: dict[bool, Marked] = {}

    def settle_in(self, folder: Path) -> None:
        """Belong to the folder that has just been written from this study."""
        self.folder, self.images = folder, FittedImages(self.images.model, self.images.rows, FolderStore(folder))
        self._state = self._state_on_disk()
        self.journal.catch_up()
        self.forget()

    # Reading

    def _state_on_disk(self) -> dict[str, tuple[int, ...] | None]:
        names = MANIFEST, ROWS, MARKS, CHANGES, TABLE, *IMAGE_TABLES
        paths = [self.folder / name for name in names] if self.folder else []
        states = (path.stat() if os.path.exists(path) else None for path in paths)
        return {name: state and (state.st_size, state.st_mtime_ns, state.st_ino) for name, state in zip(names, states)}

    def _read(self, same_images: bool = False) -> None:
        """All but the model, which another process cannot change without replacing the result."""
        folder, model = self.folder, self.images.model
        assert folder
        self._state = self._state_on_disk()
        if read_manifest(folder).get("model") != self.info["model"]:
            raise InputError(f"{folder} has been replaced since it was loaded; load it again")
        whole = any((folder / name).exists() for name in ("images.csv", "transforms", ROWS))
        if not same_images:
            rows = read_rows(folder / ROWS, len(model.frame)) if whole else []
            self.images = FittedImages(model, rows, self.images.store)
        self.journal, self.published = Journal(folder, self.journal if same_images else None), Published(-1)
        vars(self).pop("locations", None)
        if whole or (folder / MARKS).exists():  # the shareable part comes without marks
            with part_of_result(folder / MARKS):
                old = is_of_version_1(content := (folder / MARKS).read_bytes())
                self.published = self.published if old else PUBLISHED.decode(from_json(content))
            self.published = migrate_marks(folder, self.images, self.journal) if old else self.published
            with part_of_result(folder / MARKS):
                _check(self.published, len(model.frame))
        if self.published.after > len(self.journal.changes):
            missing = folder / CHANGES / f"{len(self.journal.changes) + 1:06d}.json"
            raise InputError(f"{missing}: the result is damaged; this record of hand work is missing")
        self.forget()

    def follow(self) -> bool:
        """Read only what others have saved since, for a reader that stays open. Returns whether there was any."""
        before, now = self._state, self._state_on_disk()
        if changed := {name for name in now if now[name] != before.get(name)} - {CHANGES}:
            try:
                self._read(same_images=ROWS not in changed)
            except BaseException:
                self._state = before
                raise
        elif self.journal.catch_up():
            self.forget()
            return True
        return bool(changed)

    def current(self, maps: bool = False) -> Marked:
        """With the edits that wait in its tables and, if asked, in its label `maps`. Nothing is written."""
        if self.folder and self._state != self._state_on_disk():
            self._read()
        if maps not in self._current:
            self._current[maps] = self.recorded.with_change(
                _change_of("edits in the result's files", self._edits(maps))
            )
        return self._current[maps]

    def _edits(self, maps: bool, new: Collection[str] = ()) -> Intake:
        intake = Intake(self.recorded)
        if self.folder:
            take_table_edits(self.folder, intake, self.journal, new)
            if maps:
                take_painted_maps(self.folder, intake, self.journal)
        return intake

    @property
    def editions(self) -> list[Edition]:
        return [*self.handed_out.values(), *self.journal.editions]

    # Changing

    @contextmanager
    def changing(self, new: Collection[str] = ()) -> Iterator[Session]:
        """Hold the folder, and take up the edits in its files.

        What the session is given is saved at its end, all or nothing, and the files are then brought up to date.
        """
        with ExitStack() as stack:
            if self.folder:
                stack.enter_context(locked(self.folder))
                self._read()
            session = Session(self.recorded)
            session.add("edits in the result's files", self._edits(True, new))
            yield session
            self.commit(session)

    def take_up(self) -> None:
        """Put the edits that wait in its files into the journal, which is not saved yet."""
        changes = self.current(maps=True).changes
        self.journal.changes[:] = changes
        self.forget()

    def commit(self, session: Session) -> None:
        """The folder, if there is one, must be held."""
        marked, folder = session.marked, self.folder
        with ExitStack() as stack:
            if folder:
                stack.enter_context(
                    listing(folder, [*files_of(marked), *marked.published.written, *session.files, MARKS])
                )
            self.journal.changes[:] = marked.changes
            self.journal.save()
            self.images = marked.images
            if len(self.journal.changes) > len(marked.changes):  # a review page saved some meanwhile
                marked = session.marked = Marked(
                    marked.images, self.journal.changes, marked.published, self.journal.label_map
                )
            session.before_publishing()
            if folder and (session.has_changed or not self._is_up_to_date(marked)):
                with Workers() as workers:
                    basis, added = basis_of(marked), session.added if self._lacks_only_rows(marked) else None
                    shown = (marked.published.basis.get("rows"), marked.published.images)
                    if marked.rows and shown != (basis["rows"], len(marked.rows)):
                        self.reporter(folder / REPORT, marked, self.info, workers)
                    self.published = publish(folder, marked, self.journal, workers, added)
        self._state = self._state_on_disk()
        self.journal.catch_up()
        self.forget()

    def _is_up_to_date(self, marked: Marked) -> bool:
        published = marked.published
        counts = (published.after, published.images) == (len(marked.changes), len(marked.rows))
        return counts and self._is_intact(marked, published.written) and published.basis == basis_of(marked)

    def _is_intact(self, marked: Marked, names: Collection[str]) -> bool:
        paths, written = {name: Path(self.folder or "", name) for name in names}, marked.published.written
        return all(path.is_file() and file_digest(path) == written.get(name) for name, path in paths.items())

    def _lacks_only_rows(self, marked: Marked) -> bool:
        """Whether the long tables only need the rows of the new images at their ends."""
        before = self.recorded
        return (
            (before.published.after, before.published.images) == (len(marked.changes), len(before.rows))
            and before.published.basis == basis_of(marked)
            and before.work == marked.work
            and self._is_intact(marked, [TABLE] * bool(marked.points))
            and Path(self.folder or "", CORRESPONDENCES).is_file()
        )


class Session:
    """The changes that one call makes, on top of those before it.

    Attributes
    ----------
    marked : the result as they leave it.
    added, files, before_publishing : the rows of new images, their files, and what puts those in place.
    """

    def __init__(self, marked: Marked) -> None:
        self.marked, self.has_changed = marked, False
        self.added: Sequence[ImageRow] | None = None
        self.files: list[str] = []
        self.before_publishing: Callable[[], None] = lambda: None
        self._told = MarkReport()

    def add(self, summary: str, intake: Intake) -> None:
        self.append(_change_of(summary, intake))
        for told, more in zip(
            (self._told.unknown, self._told.conflicts, self._told.notes),
            (intake.unknown, intake.conflicts, intake.notes),
        ):
            told.extend(each for each in more if each not in told)

    def append(self, change: Change | None) -> None:
        self.marked, self.has_changed = self.marked.with_change(change), self.has_changed or bool(change)

    def report(self) -> MarkReport:
        told, change = self._told, len(self.marked.changes) if self.has_changed else None
        return replace(
            self.marked.report(), unknown=told.unknown, conflicts=told.conflicts, notes=told.notes, change=change
        )


def _change_of(summary: str, intake: Intake) -> Change | None:
    return new_change(summary, intake.entries) if intake.entries else None


def _check(published: Published, dimension: int) -> None:
    for atlas in filter(None, (published.inherited, published.points)):
        count, shapes = len(atlas.names), (len(atlas.curves), atlas.points.shape, atlas.errors.shape)
        if (
            shapes != (count, (count, dimension), (count,))
            or (np.abs(np.c_[atlas.points, atlas.errors]) > MOST_PIXELS).any()
        ):
            raise ValueError("the landmarks do not fit the atlas")
    if not all(
        name in (TABLE, *IMAGE_TABLES) or name.endswith(".nrrd") and _is_map_file(name) for name in published.written
    ):
        raise ValueError("it lists files that are not ours")


def _is_map_file(name: str) -> bool:
    return name == "atlas_labels.nrrd" or Path(name).parent == Path("labels")
