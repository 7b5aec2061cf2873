"""`Atlas`: a result that can be marked, corrected, measured, grown and saved, and used to label new images."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.api.result import Key, Result
from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.interop.images import in_library
from itk_pgreg.io.folder import OutputFolder
from itk_pgreg.io.images.itk_files import writable
from itk_pgreg.io.landmarks import Export, MarkFile
from itk_pgreg.io.raster import make_image
from itk_pgreg.landmarks.hand_work import undone_in
from itk_pgreg.landmarks.label_maps import Segment
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.landmarks.transfer import Transferred
from itk_pgreg.settings import METHODS
from itk_pgreg.study import actions, batch
from itk_pgreg.study.exporting import export
from itk_pgreg.study.given_marks import Landmarks, place_of
from itk_pgreg.study.growth import add_images, inputs_to_rebuild, sort_out
from itk_pgreg.study.intake import Manner, some
from itk_pgreg.study.jobs import Destination, label_images, register_set
from itk_pgreg.study.mark_frames import marks_to_use
from itk_pgreg.study.marked import Marked, MarkReport
from itk_pgreg.study.measuring import Measurements, measure
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.sources import sources_of
from itk_pgreg.study.store import NAMES, FolderStore
from itk_pgreg.study.study import Session, Study
from itk_pgreg.study.succession import write_study
lazy from itk_pgreg.report.page import Content, write_report


@dataclass(frozen=True)
class Added:
    """The names of the inputs of `Atlas.add`: the `new` ones, the study's own that were `found` in another place, and
    those whose file has been `replaced` by another picture."""

    new: list[str]
    found: list[str]
    replaced: list[str]


def reporter(path: Path, marked: Marked, info: dict[str, Any], workers: Workers) -> None:
    warnings = marked.warnings(info)
    write_report(path, Content(marked.model, marked.rows, marked.images.fit, info, warnings), workers)


class Atlas(Result):
    """What `register`, `load` and `Atlas.label` return. If it has a folder, every change updates the folder.

    Each method that takes hand work returns a `MarkReport`, which `mark_report` keeps, and can be undone.
    """

    def __init__(self, study: Study, report: MarkReport | None = None) -> None:
        super().__init__(study)
        self.mark_report = report or MarkReport()

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the result folder. From now on this object belongs to it."""
        study = self._study
        study.take_up()
        with OutputFolder(writable(folder), NAMES, overwrite) as output, Workers() as workers:
            copy, store, rows = FolderStore(output.staging), study.images.store, study.images.rows
            fitted = [row.id for row in rows if row.geometry]
            workers.map(lambda id: copy.put(id, store.get(id), self.model.pixel_size), fitted)
            write_study(study, output, workers)

    # Hand work

    def mark(
        self,
        landmarks: Landmarks | None = None,
        image: Key | None = None,
        *,
        replace_all: bool = False,
        frame: str | None = None,
        new: Collection[str] = (),
    ) -> MarkReport:
        """Add points placed by hand, and transfer every landmark to every image.

        Parameters
        ----------
        landmarks : a file or folder, or a mapping from images to pixel coordinates. ``"atlas.nrrd"`` is the atlas.
            Of a file that we wrote, only what was changed counts. Without any, it takes up edits to the result's files.
        image : the image that the file marks, if neither its content nor its name says.
        replace_all : take back all earlier points. They stay in the `history`.
        frame : what a file's pixels mean: ``stored``, ``viewed``, ``flipped`` or ``viewed-flipped``.
        new : names that are new landmarks, however much they look like slips for others.
        """
        name = None if image is None else self.name_or_atlas(image)
        with self._study.changing(new) as session:
            if landmarks is not None:
                manner = Manner(replace_all, frame is not None, new)
                intake = actions.marks(self._study, session.marked, landmarks, name, frame, manner)
                session.add("mark " + "anew " * replace_all + Path(place_of(landmarks)).name, intake)
        return self._reported(session)

    def mark_labels(self, maps: Mapping[Key, Any], *, replace_all: bool = False) -> MarkReport:
        """Add label maps, each on the grid of its image or of ``"atlas.nrrd"``, and transfer their vote to all."""
        named = {self._fitted_name(key): source for key, source in maps.items()}
        with self._study.changing() as session:
            intake = actions.label_maps(self._study, session.marked, named, replace_all)
            session.add(f"label maps of {some(list(named))}", intake)
        return self._reported(session)

    def accept(self, image: Key, *landmarks: Any) -> MarkReport:
        """Vouch for these automatic points of an image, or for all. They stay where they are from now on."""
        return self._set_states("accept", image, landmarks, "accepted")

    def absent(self, image: Key, landmark: Any, *more: Any) -> MarkReport:
        """Say that a specimen lacks these landmarks."""
        return self._set_states("call absent", image, (landmark, *more), "absent")

    def reset(self, image: Key, *landmarks: Any) -> MarkReport:
        """Make these points of an image automatic again, or all of them and its label map."""
        return self._set_states("reset", image, landmarks, "automatic")

    def _set_states(self, verb: str, image: Key, landmarks: Sequence[Any], state: Any) -> MarkReport:
        name = self._fitted_name(image)
        with self._study.changing() as session:
            intake = actions.set_states(session.marked, name, landmarks, state)
            session.add(actions.summary(verb, name, landmarks), intake)
        return self._reported(session)

    def exclude(self, *images: Key) -> MarkReport:
        """Leave images out of the tables, the exports and any later atlas. Their hand work is kept."""
        return self._set_excluded("exclude", images, True)

    def include(self, *images: Key) -> MarkReport:
        """Take excluded images back."""
        return self._set_excluded("include", images, False)

    def _set_excluded(self, verb: str, images: Sequence[Key], excluded: bool) -> MarkReport:
        names = [self._fitted_name(self.row(image).image) for image in images]
        with self._study.changing() as session:
            session.add(f"{verb} {some(names)}", actions.exclusions(session.marked, names, excluded))
        return self._reported(session)

    def calibrate(self, scale: batch.Scale) -> MarkReport:
        """Set the mm per pixel, from a number for all images, a file or a mapping. It outranks their headers."""
        if isinstance(scale, Mapping):
            scale = {self._fitted_name(self.row(key).image): value for key, value in scale.items()}
        scales = batch.scales_of(scale, self.names)
        with self._study.changing() as session:
            session.add("calibrate", actions.calibrations(session.marked, scales))
        return self._reported(session)

    def ruler(self, image: Key, first: Sequence[float], second: Sequence[float], millimetres: float) -> float:
        """The mm per pixel of an image in which two points, in pixels, lie so far apart. Give it to `calibrate`."""
        return actions.ruler_scale(self._study.recorded, self._fitted_name(image), (first, second), millimetres)

    def undo(self, change: int | None = None) -> MarkReport:
        """Take back the last change, or the one with this number. To redo it, undo that in turn."""
        with self._study.changing() as session:
            session.append(actions.undoing(session.marked.changes, change))
        return self._reported(session)

    def history(self) -> list[dict[str, Any]]:
        """A row for each change, the first first."""
        changes = self._study.recorded.changes
        undone = undone_in(changes)
        return [
            {"change": k, "time": each.time, "what": each.summary, "entries": len(each.entries), "undone": k in undone}
            for k, each in enumerate(changes, 1)
        ]

    def _reported(self, session: Session) -> MarkReport:
        self.mark_report = session.report()
        return self.mark_report

    def _fitted_name(self, image: Key) -> str:
        if (name := self.name_or_atlas(image)) not in self.geometries:
            raise InputError(f"{name} was not fitted: {self.row(name).reason}")
        return name

    # What follows from it. Edits that wait in the result's files count.

    @property
    def landmark_names(self) -> tuple[str, ...]:
        points = self._study.current().points
        return points.names if points else ()

    def _with_landmarks(self) -> Marked:
        if not (marked := self._study.current()).points:
            raise InputError(f"{self.folder or 'the result'} has no landmarks yet; mark an image first")
        return marked

    def read_marks(self, landmarks: Landmarks, image: str | None = None, frame: str | None = None) -> MarkFile:
        """The points of a file on this result's images, in NumPy's axis order. The result is not changed."""
        return marks_to_use(self._study.recorded, landmarks, image, frame)

    def transferred(self, rows: Sequence[ImageRow] | None = None) -> Iterator[tuple[ImageRow, Transferred]]:
        """The landmarks of each fitted image, with their errors and statuses, in NumPy's axis order."""
        marked = self._with_landmarks()
        return marked.transferred(marked.fitted if rows is None else rows)

    def landmarks(self, image: Key) -> np.ndarray:
        """An image's landmarks ``(n, D)`` in pixels, in the order of `landmark_names`; NaN where there is none."""
        marked, name = self._with_landmarks(), self._fitted_name(image)
        if name == ATLAS and marked.points:
            return marked.points.points[:, ::-1].copy()
        found = list(marked.transferred([marked.by_name[name]]))
        self._study.handed_out[name, len(marked.changes)] = marked.edition(found)
        return found[0][1].points[:, ::-1]

    def export_landmarks(self, path: str | os.PathLike, format: str, *, overwrite: bool = False) -> Export:
        """Write ``csv``, ``mrk.json``, ``fcsv``, ``pts``, ``tps``, ``wide``, ``dlib`` or ``coco``.

        Returns a dict from each image that was left out to the reason.
        """
        self._with_landmarks()
        return export(self._study, Path(path), format, overwrite)

    def measure(self, measurements: Measurements, scale: batch.Scale = None) -> list[dict[str, Any]]:
        """Named lengths and angles, from a file or from a mapping of names to two or three landmarks."""
        return list(measure(measurements, self.landmark_names, self.transferred(), batch.scales_of(scale, self.names)))

    def label_map(self, image: Key) -> Any:
        """An image's label map: its own if it was marked, or else the atlas's. Overlapping `segments` are channels."""
        name = self._fitted_name(self.row(image).image)
        layers = self._with_maps().label_map(name).layers
        return in_library(make_image(layers, self.geometries[name].to_physical), self.row(name).library)

    @property
    def segments(self) -> tuple[Segment, ...]:
        """The name, colour, layer and value of each structure in the atlas's label map."""
        return self._with_maps().label_map(ATLAS).segments

    def _with_maps(self) -> Marked:
        if not (marked := self._study.current(maps=True)).atlas_map:
            raise InputError(f"{self.folder or 'the result'} has no label maps yet")
        return marked

    # New images

    def add(
        self,
        images: Any = (),
        *,
        rebuild: bool = False,
        scale: batch.Scale = None,
        threads: int | None = None,
        executor: Executor | None = None,
        observer: Observer | None = None,
    ) -> Added:
        """Bring new images into this study. Its own are known by their content, and their new places are noted.

        With `rebuild`, the atlas is learnt again from all of them. Names, ids and hand work stay.
        """
        study, sources = self._study, sources_of(images)
        with Workers(threads, observer, executor) as workers:
            if rebuild:
                study.current()
                arrivals = sort_out(study, sources, workers)
                inputs, mask = inputs_to_rebuild(study, arrivals, scale)
                job = batch.fingerprint(
                    inputs.sources, repr(inputs.settings), inputs.scales, len(study.journal.changes)
                )
                to = Destination(study.folder, True, reporter, study)
                self._study, self.mark_report = register_set(inputs, job, images, mask, to, workers, None)
            else:
                with study.changing(workers=workers) as session:
                    arrivals = sort_out(study, sources, workers)
                    add_images(study, session, arrivals, scale, workers)
                self._reported(session)
        return Added(*([source.name for source in each] for each in (arrivals.new, arrivals.found, arrivals.replaced)))

    def locate(self, images: Any) -> list[str]:
        """Note where the study's own images lie now, and add no others. Returns the names of those still missing."""
        with Workers() as workers, self._study.changing() as session:
            arrivals = replace(sort_out(self._study, sources_of(images), workers), new=[])
            add_images(self._study, session, arrivals, None, workers)
        known = self._study.locations.images
        return [row.image for row in self.fitted if not (row.image in known and known[row.image].exists)]

    def label(
        self,
        images: Any,
        *,
        output: str | os.PathLike | None = None,
        landmarks: Landmarks | None = None,
        frame: str | None = None,
        method: str = "mesh",
        scale: batch.Scale = None,
        overwrite: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        observer: Observer | None = None,
    ) -> Atlas:
        """Fit new images to this atlas, and give them its landmarks and label maps. This atlas is not changed.

        Parameters
        ----------
        output : a folder to write as the images are fitted, which keeps memory flat.
        landmarks, frame : marks on some of this atlas's images, in addition to those that it has, as for `mark`.
        method : ``mesh``, ``aam`` or ``tps``.
        """
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        sources, session = sources_of(images), Session(self._study.current(maps=True))
        scales = batch.scales_of(scale, [source.name for source in sources])
        if landmarks is not None:
            manner = Manner(settled=frame is not None)
            session.add("", actions.marks(self._study, session.marked, landmarks, None, frame, manner))
        with Workers(threads, observer, executor) as workers:
            to = Destination(output, overwrite, reporter)
            study, own = label_images(self._study, session.marked, sources, images, scales, method, to, workers)
        report = replace(session.report(), change=None) if landmarks is not None else MarkReport()
        return Atlas(study, replace(report, notes=report.notes + own.notes))


def load(folder: str | os.PathLike) -> Atlas:
    """Open a result folder, or the shareable part of one: ``manifest.json``, ``model.npz`` and ``atlas.nrrd``."""
    return Atlas(Study.open(Path(folder), reporter))
