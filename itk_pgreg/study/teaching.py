"""Letting a study's hand work teach it, which needs its sources again."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.landmarks.transfer import AtlasPoints, Finding, usual_errors
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.study import batch
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.rows import USABLE
from itk_pgreg.study.schema import Fitted
from itk_pgreg.study.sources import Source
from itk_pgreg.study.taught import Findings, Refit, Taught
from itk_pgreg.teaching.detector import FEWEST
from itk_pgreg.teaching.learning import Example, Learnt, learn_lesson
from itk_pgreg.teaching.lesson import Lesson
from itk_pgreg.teaching.outlines import Sites
from itk_pgreg.teaching.refit import misses_marks, refit

SAMPLE = 128
"""The shape prior is learnt from so many images, the marked ones first."""
MOST_MAPS = 40
type Sources = Callable[[str], Source | None]
"""The source of an image, if it is still to be had."""


@dataclass(frozen=True)
class Original:
    """An image's `source`, and the hashes that tell whether it still holds the picture that was fitted."""

    source: Source | None
    content: str
    digest: str

    def open(self) -> Picture | None:
        opened = self.source and batch.open_source(self.source, None)
        if isinstance(opened, batch.Opened) and opened.is_picture(self.content, self.digest):
            return opened.picture
        return None


@dataclass(frozen=True)
class FindJob:
    """A lesson's work on one image, wherever it runs. The result also says whether the pixels were lacking."""

    model: Model
    lesson: Lesson

    def __call__(self, item: tuple[Original, Fit, np.ndarray | None]) -> tuple[Finding, bool]:
        original, fit, member = item
        picture = original.open() if self.lesson.detectors else None
        finding = self.lesson.find(self.model, fit, picture and replace(picture, inverted=fit.inverted), member)
        return finding, bool(self.lesson.detectors) and not picture


def teach(marked: Marked, sources: Sources, workers: Workers, find: bool = True) -> Marked:
    """With all that its hand work teaches. What is known already is kept. Without `find`, only lessons are learnt."""
    return _Teacher(marked, sources, workers, find).taught()


class _Teacher:
    def __init__(self, marked: Marked, sources: Sources, workers: Workers, find: bool) -> None:
        self.marked, self.sources, self.workers, self.find, self.model = marked, sources, workers, find, marked.model
        self.unread: set[str] = set()

    def taught(self) -> Marked:
        marked, before = self.marked, self.marked.taught
        # A result that was stored without lessons keeps its landmarks until its marks change.
        if not before.landmarks_basis and marked.published.after >= 0:
            before = replace(before, **_bases(marked.as_published()))
        taught = replace(before, **_bases(marked))
        regained = any(self._original(name).open() for name in before.unread if name in marked.geometries)
        fresh = regained or taught.landmarks_basis != before.landmarks_basis
        taught = replace(taught, refits=self._refits()) if fresh else taught
        redrawn = (
            regained or taught.outlines_basis != before.outlines_basis or (fresh and before.refits + taught.refits)
        )
        self.marked = marked.with_taught(taught)
        landmarks = self._of_landmarks() if fresh else self._extended(before.landmarks)
        outlines = self._of_outlines() if redrawn else self._extended(before.outlines)
        unread = tuple(sorted(self.unread.union(() if fresh else before.unread)))
        ever = tuple(dict.fromkeys([*before.ever_refitted, *taught.refitted]))
        taught = replace(taught, landmarks=landmarks, outlines=outlines, unread=unread, ever_refitted=ever)
        return self.marked.with_taught(self._ordered(taught))

    def _original(self, name: str) -> Original:
        images = self.marked.images
        return Original(self.sources(name), images.by_name[name].content, images.digest(name))

    def _picture(self, name: str) -> Picture | None:
        if not (picture := self._original(name).open()):
            self.unread.add(name)
        return picture and replace(picture, inverted=self.marked.images.fit(name).inverted)

    def _refits(self) -> tuple[Refit, ...]:
        marked, atlas = self.marked, self.marked.points

        def refitted(name: str) -> Refit | None:
            assert atlas
            (marks, states), row = marked.own(name, atlas.names), marked.images.by_name[name]
            fit, placed, held = marked.images.fit(name), states == "placed", np.isfinite(marks[:, 0])
            if not misses_marks(self.model, fit, atlas.points[placed], marks[placed]):
                return None
            picture = self._picture(name)
            new = refit(self.model, fit, picture, atlas.points[held], marks[held]) if picture else None
            if not new or not row.geometry or new.status == "failed":
                return None
            described = batch.row_of(self.model, Source(name, row.id, None), Fitted(new, row.geometry, row.content))
            kept = {field: getattr(row, field) for field in ("library", "digest", "marking_order", "kind_found")}
            return Refit(replace(described, scale=round(row.scale * new.size / fit.size, 3), **kept), new)

        names = dict.fromkeys(image for image, _ in marked.work.points if image not in (ATLAS, *marked.work.excluded))
        return tuple(filter(None, self.workers.map(refitted, names))) if atlas and self.find else ()

    def _of_landmarks(self) -> Findings | None:
        marked, atlas = self.marked, self.marked.points
        if not atlas:
            return None
        examples = marked.examples()
        learnt = self._learnt(atlas, examples, marked.taught.inherited_landmarks)
        return self._findings(learnt, [each.name for each in examples if np.isfinite(each.marks).all()])

    def _of_outlines(self) -> Findings | None:
        marked, inherited = self.marked, self.marked.taught.inherited_outlines
        names = [name for name in marked.map_voters if name != ATLAS][:MOST_MAPS]
        if not marked.work.maps:
            return self._findings(Learnt(inherited, {}, {})) if inherited else None
        if len(names) < FEWEST or not marked.atlas_map or len((sites := Sites.of(marked.atlas_map)).points) < 2:
            return None

        def example(name: str) -> Example:
            fit, drawn = marked.fit(name), marked.painted(name)
            assert drawn
            return Example(name, fit, sites.on(drawn, fit.warp, self.model.frame), sites.points, True)

        blank, errors = ("",) * len(sites.points), usual_errors(self.model, sites.points) / np.sqrt(len(names))
        atlas = AtlasPoints(blank, blank, sites.points, errors)
        return self._findings(self._learnt(atlas, self.workers.map(example, names), None), names)

    def _learnt(self, atlas: AtlasPoints, examples: Sequence[Example], inherited: Lesson | None) -> Learnt:
        """An `inherited` lesson serves until more has been marked here than it was learnt from."""
        count = sum(int(np.isfinite(each.marks[:, 0]).sum()) for each in examples)
        if inherited and inherited.atlas.names == atlas.names and count <= inherited.examples:
            return Learnt(replace(inherited, atlas=atlas), {}, {})
        sound = [row.image for row in batch.best_first(self.marked.rows)]
        names = list(dict.fromkeys([*(each.name for each in examples if each.whole), *sound]))
        sample = {name: self.marked.fit(name) for name in names[:SAMPLE]}
        return learn_lesson(self.model, atlas, examples, sample, self._picture, self.workers)

    def _findings(self, learnt: Learnt, done: Sequence[str] = ()) -> Findings:
        """On every image but those that are `done` by hand."""
        lesson, shape = learnt.lesson, learnt.lesson.atlas.points.shape
        still = Finding(np.zeros(shape, np.float32), lesson.errors.astype(np.float32), np.zeros(shape[0], np.uint8))
        found = learnt.found | dict.fromkeys(done, still)
        names = [row.image for row in self.marked.rows if self.find and row.status in USABLE and row.image not in found]
        items = ((self._original(name), self.marked.fit(name), learnt.members.get(name)) for name in names)
        if names:
            with self.workers.stage("search", len(names)):
                for name, (finding, lacked) in zip(names, self.workers.distribute(FindJob(self.model, lesson), items)):
                    found[name] = finding
                    self.unread.update([name] * lacked)
        return Findings.of(lesson, found)

    def _extended(self, known: Findings | None) -> Findings | None:
        """To the images that have been added since."""
        return known and self._findings(Learnt(known.lesson, {}, known.by_image))

    def _ordered(self, taught: Taught) -> Taught:
        work, landmarks = self.marked.work, len(self.marked.landmark_names)
        held = Counter(image for image, _ in work.points)
        done = {*work.maps, *(image for image, count in held.items() if 2 * count >= landmarks)} - {ATLAS}
        rows = [row for row in self.marked.images.rows if row.image not in work.excluded]
        order = batch.to_mark(self.model, rows, done) if done else []
        return replace(taught, order=tuple(order), marked=tuple(sorted(done)))


def _bases(marked: Marked) -> dict[str, Any]:
    """Hashes of the hand work that each lesson follows from."""
    work, points, excluded = marked.work, marked.points, sorted(marked.work.excluded)
    placed = [(key, entry.place) for key, entry in work.points.items() if entry.state == "placed"]
    bases = {
        "landmarks_basis": points and (placed, points.names, points.points.round(3).tolist(), excluded),
        "outlines_basis": (work.maps, marked.published.inherited_map, excluded),
    }
    return {name: hashlib.sha256(repr(basis).encode()).hexdigest()[:16] for name, basis in bases.items()}
