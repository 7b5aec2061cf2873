"""A study that stays open while a page works on it."""

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from itk_pgreg.api.atlas import reporter
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.scan import printable
from itk_pgreg.landmarks.hand_work import About, Change, Ordering, Removal, Renaming
from itk_pgreg.review.background import Background
from itk_pgreg.review.commands import Command, change_for, fitted_name
from itk_pgreg.review.overview import Overview, reason_for
from itk_pgreg.study import actions
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.publishing import basis_of
from itk_pgreg.study.study import Study

ERRORS = ".pgreg.errors.json"
"""The leave-one-out error that was seen with each number of marked images. It is only drawn, and may be lost."""


class Errors(msgspec.Struct):
    basis: tuple[str, str] = ("", "")
    means: dict[int, float] = {}


class Workbench:
    """A change goes straight to the journal, whoever holds the folder. The tables follow in the `background`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._study, self._lock = folder, Study.open(folder, reporter), threading.RLock()
        if not any(row.geometry for row in self._study.images.rows):
            raise InputError(f"{folder}: holds an atlas, but no images; label some with it, and review that result")
        self.overview: Overview | None = None
        self._last: Marked | None = None
        self.background = Background(folder, self._look, self._take)
        self._readings, self._errors = 0, Errors()
        with suppress(OSError, msgspec.DecodeError):
            self._errors = msgspec.json.decode((folder / ERRORS).read_bytes(), type=Errors)

    def __enter__(self) -> Self:
        self.background.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.background.finish(lambda: self.is_behind)

    @property
    def study(self) -> Study:
        """As it is on disk. While a command is replacing the result, it is the one from before."""
        with self._lock:
            try:
                self._readings += self._study.follow()
            except InputError, OSError:
                with suppress(InputError, OSError):
                    self._study, self._readings = Study.open(self.folder, reporter), self._readings + 1
            return self._study

    @property
    def marked(self) -> Marked:
        """While the landmarks are the same ones, they keep their published places in the atlas until the next round.

        Working those out reads the fit of every marked image, which a save must not wait for.
        """
        with self._lock:
            marked = self.study.recorded
            if marked is not self._last:
                if _has_published_landmarks(marked):
                    marked.points = marked.published.points
                if (last := self._last) and _has_same_rows(marked, last):  # which take long in a large study
                    marked.rows, marked.by_name, marked.geometries = last.rows, last.by_name, last.geometries
                self._last = marked
            return marked

    @property
    def is_behind(self) -> bool:
        marked = self.study.recorded
        return (marked.published.after, marked.published.images) != (len(marked.changes), len(marked.rows))

    def _look(self) -> object:
        with self._lock:
            return len(self.study.journal.changes), self._readings

    def _take(self, overview: Overview) -> None:
        report, errors = overview.report, self._errors
        basis, count = (self._study.info["model"], report.unit), len(report.leave_one_out)
        means = {n: mean for n, mean in errors.means.items() if n < count and errors.basis == basis}
        means |= {count: float(np.mean(list(report.leave_one_out.values())))} if count else {}
        with self._lock:
            self.overview, self._errors = overview, Errors(basis, means)
        if means != errors.means:
            with suppress(OSError):
                write_bytes(self.folder / ERRORS, msgspec.json.encode(self._errors))

    def save(self, command: Command) -> dict[str, Any]:
        """Returns once the change is on disk, with what it did and to which image and landmark."""
        with self._lock:
            marked = self.marked
            if change := change_for(command, marked):
                self._study.journal.append(change)
                self._study.forget()
        change = change and _first_cause(change, marked.changes)
        about = [entry for entry in change.entries if isinstance(entry, About)] if change else []
        images, landmarks = {e.image for e in about}, {getattr(e, "landmark", None) for e in about}
        one = [names.pop() if len(names) == 1 else None for names in (images, landmarks)]
        return {"summary": change.summary if change else "", "image": one[0], "landmark": one[1]}

    # What the page shows

    def revision(self) -> str:
        """Changes whenever the `state` does."""
        return repr((self._look(), id(self.overview), self.background.problem, len(self.background.told)))

    def state(self) -> dict[str, Any]:
        revision, marked, overview = self.revision(), self.marked, self.overview
        work, points, report = marked.work, marked.points, overview and overview.report
        places = dict(zip(points.names, points.points[:, ::-1])) if points else {}
        curves = work.landmarks | (dict(zip(points.names, points.curves)) if points else {})
        basis, last = basis_of(marked), None
        with suppress(InputError):
            last = actions.undoing(marked.changes, None).undoes
        return {
            "revision": revision,
            "title": printable(self.folder.resolve().name),
            "edition": f"{self._study.info['model'][:16]} {len(marked.rows)}",
            "landmarks": [{"name": n, "curve": curves[n], "atlas": places.get(n)} for n in marked.landmark_names],
            "measurements": [{"name": name, "landmarks": own} for name, own in work.measurements.items()],
            "held": list(Counter(image for image, _ in work.points).items()),
            "excluded": sorted(work.excluded),
            "reading": self._readings,
            "fits": basis["rows"],
            "maps": basis["maps"] if work.maps or marked.published.inherited_map else "",
            "undo": last and marked.changes[last - 1].summary,
            "redo": bool(actions.redoable(marked.changes)),
            "busy": self.is_behind or not overview or overview.after != len(marked.changes),
            "problem": self.background.problem,
            "told": self.background.told,
            "doubtful": overview and overview.doubtful(marked),
            "errors": list(self._errors.means.items()) if report else [],
            "unit": report and report.unit,
        }

    def images(self) -> list[tuple[str, str, int | None, float]]:
        """The name, status, marking order and fit of each that has been fitted."""
        rows = self.marked.rows
        return [(row.image, row.status, row.marking_order, round(row.fit, 3)) for row in rows if row.geometry]

    def points(self, image: str) -> dict[str, Any]:
        """An image's landmarks, and the size of its pixels along x, y and z in `unit`."""
        marked, report = self.marked, self.overview and self.overview.report
        row, geometry, fit = marked.by_name[fitted_name(marked, image)], marked.geometries[image], marked.fit(image)
        steps = (geometry.scaled(1.0) if geometry.calibration == "none" else geometry).spacing_mm
        points = {name: dict[str, Any](name=name, state="automatic", place=None) for name in marked.landmark_names}
        if marked.points:
            found = next(marked.transferred([row]))[1]
            for k, name in enumerate(marked.points.names):
                place = found.points[k, ::-1] if np.isfinite(found.points[k]).all() else None
                error = float(found.errors[k]) * affine.side_of(steps)
                points[name] |= {"place": place, "error": error, "reason": reason_for(row, found, k)}
        for name in points:
            if entry := marked.work.points.get((image, name)):
                far = report and entry.place and name in report.disagreeing.get(image, ())
                reason = "It lies far from where the other marked images put it" if far else ""
                points[name] |= {"state": entry.state, "place": entry.place or None, "reason": reason}
        return {
            "image": image,
            "status": fit.status,
            "reason": fit.reason,
            "points": list(points.values()),
            "steps": steps[::-1],
            "unit": "px" if geometry.calibration == "none" else "mm",
            "size": fit.size * affine.side_of(marked.model.frame),
        }


def _has_published_landmarks(marked: Marked) -> bool:
    published = marked.published
    later = (_first_cause(change, marked.changes) for change in marked.changes[max(published.after, 0) :])
    if not published.points or any(isinstance(e, Renaming | Removal | Ordering) for c in later for e in c.entries):
        return False
    held = {name for (image, name), entry in marked.work.points.items() if entry.place and not marked.has_failed(image)}
    return held.union(published.inherited.names if published.inherited else ()) == set(published.points.names)


def _has_same_rows(marked: Marked, other: Marked) -> bool:
    by_hand = (marked.work.scales, marked.work.excluded) == (other.work.scales, other.work.excluded)
    return by_hand and marked.images is other.images and marked.published is other.published


def _first_cause(change: Change, changes: Sequence[Change]) -> Change:
    """The change itself, or the work that it undoes or redoes."""
    while change.undoes:
        change = changes[change.undoes - 1]
    return change
