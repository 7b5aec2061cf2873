"""A study that stays open while a page works on it."""

import threading
from collections import Counter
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
from itk_pgreg.landmarks.hand_work import About
from itk_pgreg.review.background import Background
from itk_pgreg.review.commands import Command, change_for, fitted_name
from itk_pgreg.review.overview import Overview, reason_for
from itk_pgreg.study import actions
from itk_pgreg.study.marked import Marked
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
            except InputError:
                with suppress(InputError):
                    self._study, self._readings = Study.open(self.folder, reporter), self._readings + 1
            return self._study

    @property
    def marked(self) -> Marked:
        """While the landmarks are the same ones, they keep their published places in the atlas until the next round."""
        with self._lock:
            marked = self.study.recorded
            if (points := marked.published.points) and "points" not in vars(marked):
                held = {landmark for (_, landmark), entry in marked.work.points.items() if entry.place}
                wanted = [pair for pair in marked.work.landmarks.items() if pair[0] in held]
                if wanted == list(zip(points.names, points.curves)) and not _is_redefined(marked):
                    marked.points = points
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
        while change and change.undoes:
            change = marked.changes[change.undoes - 1]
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
        last = None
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
            "maps": repr(sorted(work.maps.values())) if work.maps else marked.published.inherited_map,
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
        rows = self.study.images.rows
        return [(row.image, row.status, row.marking_order, round(row.fit, 3)) for row in rows if row.geometry]

    def points(self, image: str) -> dict[str, Any]:
        """An image's landmarks, and the size of its pixels along x, y and z in `unit`."""
        marked, report = self.marked, self.overview and self.overview.report
        row, geometry = marked.images.by_name[fitted_name(marked, image)], marked.geometries[image]
        steps = (geometry.scaled(1.0) if geometry.calibration == "none" else geometry).spacing_mm
        points = {name: dict[str, Any](name=name, state="automatic", place=None) for name in marked.landmark_names}
        if marked.points:
            found = next(marked.transferred([marked.by_name[image]]))[1]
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
            "status": row.status,
            "reason": row.reason,
            "points": list(points.values()),
            "steps": steps[::-1],
            "unit": "px" if geometry.calibration == "none" else "mm",
            "size": marked.images.fit(image).size * affine.side_of(marked.model.frame),
        }


def _is_redefined(marked: Marked) -> bool:
    """Whether a name may have passed to another landmark since the last round, as when one is deleted and made anew."""
    later = marked.changes[max(marked.published.after, 0) :]
    return any(change.undoes or change.version > 1 for change in later)
