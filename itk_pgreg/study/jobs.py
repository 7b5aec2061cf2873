"""The long jobs that make a study: registering a set, and labelling new images."""

import dataclasses
import hashlib
import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numba
import numpy as np
import SimpleITK as sitk

from itk_pgreg import __version__
from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io import weights
from itk_pgreg.io.folder import OutputFolder
from itk_pgreg.io.images.itk_files import writable
from itk_pgreg.landmarks.hand_work import Exclusion, undone_in
from itk_pgreg.model.model import Model
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.study import actions, batch
from itk_pgreg.study.images import FittedImages
from itk_pgreg.study.journal import Journal
from itk_pgreg.study.kinds import with_kinds
from itk_pgreg.study.marked import Marked, MarkReport
from itk_pgreg.study.sample import Inputs, register_all
from itk_pgreg.study.schema import Published
from itk_pgreg.study.sources import Source
from itk_pgreg.study.store import NAMES, FolderStore, MemoryStore, Store, model_bytes
from itk_pgreg.study.study import Reporter, Session, Study
from itk_pgreg.study.succession import earlier_study, succeed, write_study
from itk_pgreg.study.taught import Taught


@dataclass(frozen=True)
class Destination:
    """Where a job's study goes: to the folder `output`, or without one to memory, where it follows an `earlier` one."""

    output: str | os.PathLike | None
    overwrite: bool
    reporter: Reporter
    earlier: Study | None = None

    @contextmanager
    def opened(self, job: str, *needed: Any) -> Iterator[tuple[OutputFolder | None, Store]]:
        """The folder, if any, and the store for the fits. `needed` are the inputs that the job reads."""
        if self.output is None:
            yield None, MemoryStore()
            return
        inputs = [item for given in needed for item in (given if isinstance(given, list | tuple) else [given])]
        folders = [Path(item).resolve() for item in inputs if isinstance(item, str | Path) and os.path.isdir(item)]
        if Path(self.output).resolve() in folders:
            raise InputError(f"{self.output} is also an input; write the result to another folder")
        with OutputFolder(writable(self.output), NAMES, self.overwrite, job) as folder:
            earlier_study(folder.path, self.reporter)  # so that a slip in its table stops the job before the work
            yield folder, FolderStore(folder.staging)

    def finish(
        self, study: Study, folder: OutputFolder | None, workers: Workers, work: Callable[[Session], None] | None = None
    ) -> MarkReport:
        if folder:
            return write_study(study, folder, workers, work)
        study.journal = self.earlier.journal if self.earlier else study.journal
        session = succeed(study, self.earlier)
        work(session) if work else None
        study.commit(session, workers)
        return session.report()


def register_set(
    inputs: Inputs,
    job: str,
    given: Any,
    mask: Any,
    to: Destination,
    workers: Workers,
    marks: Callable[..., None] | None,
) -> tuple[Study, MarkReport]:
    """`given` are the images as the caller gave them. `marks` adds the caller's marks to the study in a session."""
    with to.opened(job, given) as (folder, store):
        journal = to.earlier.journal if to.earlier and not folder else Journal(folder.path if folder else None)
        checkpoint = folder.staging / ".learnt.npz" if folder else None
        learnt, rows = register_all(replace(inputs, excluded=_excluded(journal)), store, workers, checkpoint)
        rows = rows if learnt.model.statistics.weak else with_kinds(inputs, rows, workers)
        info = describe_job(dataclasses.asdict(inputs.settings), learnt.model, workers)
        info |= {"lacked": learnt.lacked} if learnt.lacked else {}
        study = Study(FittedImages(learnt.model, rows, store), info, to.reporter)
        study.note_sources(inputs.sources)
        study.locations.reference = inputs.supervision.reference
        study.locations.mask = os.path.abspath(mask) if isinstance(mask, str | os.PathLike) else None

        def work(session: Session) -> None:
            _rescale(session, inputs.scales)
            marks(study, session) if marks else None

        return study, to.finish(study, folder, workers, work)


def label_images(
    atlas: Study, marked: Marked, sources: Sequence[Source], given: Any, scales: Mapping[str, float], method: str,
    to: Destination, workers: Workers,
) -> tuple[Study, MarkReport]:  # fmt: skip
    """Fit `sources` to the model of an `atlas`, and let them inherit what is `marked` on it."""
    marked = atlas.taught(marked, workers, find=False)
    model, label_map = marked.model, marked.atlas_map
    identity = atlas.info.get("model") or hashlib.sha256(model_bytes(model)).hexdigest()
    job = batch.fingerprint(sources, identity, method, scales, bool(marked.points), bool(label_map))
    with to.opened(job, atlas.folder, given) as (folder, store):
        rows = batch.ranked(
            model, batch.fit_all(batch.FitJob(model, method), sources, scales, Supervision(), store, workers)
        )
        batch.refuse_unusable(rows, sum(bool(row.geometry) for row in rows), 1, batch.place_of(given))
        info = describe_job({"method": method}, model, workers) | {"atlas": identity}
        inherited = Published(-1, inherited=marked.points, inherited_map=label_map.digest if label_map else "")
        landmarks, outlines = (
            each.lesson if each else None for each in (marked.taught.landmarks, marked.taught.outlines)
        )
        inherited = replace(inherited, taught=Taught(inherited_landmarks=landmarks, inherited_outlines=outlines))
        study = Study(FittedImages(model, rows, store), info, to.reporter, inherited)
        study.note_sources(sources)
        study.journal.add_map(label_map) if label_map else None
        report = to.finish(study, folder, workers, lambda session: _rescale(session, scales))
        return study, replace(report, notes=[*marked.taught.notes, *report.notes])


def _rescale(session: Session, scales: Mapping[str, float]) -> None:
    """A scale that is given now outranks one that was set by hand before."""
    again = {image: scale for image, scale in scales.items() if image in session.marked.work.scales}
    session.add("calibrate", actions.calibrations(session.marked, again))


def _excluded(journal: Journal) -> frozenset[str]:
    """The contents of the pictures that are excluded."""
    undone = undone_in(journal.changes)
    standing = (change for number, change in enumerate(journal.changes, 1) if number not in undone)
    states = {e.content: e.excluded for change in standing for e in change.entries if isinstance(e, Exclusion)}
    return frozenset(content for content, excluded in states.items() if excluded)


def describe_job(settings: Mapping[str, Any], model: Model, workers: Workers) -> dict[str, Any]:
    """The part of a manifest that says how the result was made."""
    versions = {"itk_pgreg": __version__, "python": platform.python_version(), "SimpleITK": sitk.__version__}
    versions.update(numpy=np.__version__, numba=numba.__version__)
    seconds = {stage: round(value, 2) for stage, value in workers.seconds.items()}
    features: dict[str, Any] = {"band": {"weight": 1.0}}
    if source := model.network:
        features["network"] = {"weight": round(source.weight, 3), "name": weights.REPOSITORY, "sha256": weights.SHA256}
    return {"settings": dict(settings), "features": features, "versions": versions, "seconds": seconds}
