"""A study grows: new images come into it, its sources are found again, and its atlas is learnt anew."""

import dataclasses
import hashlib
import itertools
import os
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io.scan import ids_of, printable
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.settings import Settings
from itk_pgreg.study import batch
from itk_pgreg.study.images import FittedImages
from itk_pgreg.study.intake import some
from itk_pgreg.study.locations import SOURCES, Location
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.sample import Inputs
from itk_pgreg.study.sources import Source
from itk_pgreg.study.store import ROWS, FolderStore, write_rows
from itk_pgreg.study.study import Session, Study
from itk_pgreg.study.supervision import supervision_of

STAGING = ".adding"


@dataclass
class Arrivals:
    """What the inputs of `add` are to a study.

    Attributes
    ----------
    new : with names and ids that no other image has.
    found : the study's own images, under their names in it.
    replaced : other pictures in the place of its own, under their names too.
    """

    new: list[Source] = field(default_factory=list)
    found: list[Source] = field(default_factory=list)
    replaced: list[Source] = field(default_factory=list)


def sort_out(study: Study, sources: Sequence[Source], workers: Workers) -> Arrivals:
    """Only files that are new, or have been touched, are read."""
    images, known, arrivals = study.images, study.locations.images, Arrivals()
    at = {location.files: name for name, location in known.items() if name in images.by_name}
    unseen = [
        each for each in sources if not each.files or known.get(at.get(_files(each), "")) != Location.of(each.files)
    ]

    def hashes(source: Source) -> tuple[str, ...]:
        opened = batch.open_source(source, None)
        return (opened.content, opened.picture.digest()) if isinstance(opened, batch.Opened) else ()

    def as_own(source: Source, name: str) -> Source:
        return Source(name, images.by_name[name].id, source.content)

    def is_lost(name: str) -> bool:
        return name not in claimed and not (name in known and known[name].exists)

    names, claimed, others = set(images.by_name), set[str](), []
    with workers.stage("read", len(unseen)):
        contents = workers.map(hashes, unseen)
    for source, keys in zip(unseen, contents):
        same = [name for key in keys for name in images.by_content.get(key, ()) if images.content(name) == key]
        own = (name for name in same if name == at.get(_files(source)) or (name == source.name and name not in claimed))
        if name := next(itertools.chain(own, filter(is_lost, same)), None):
            arrivals.found.append(as_own(source, name))
            claimed.add(name)
        else:
            others.append(source)
    for source in others:
        by_name = source.files and source.name in images.by_name and is_lost(source.name)
        if name := at.get(_files(source)) or (source.name if by_name else None):
            (arrivals.replaced if images.by_name[name].geometry else arrivals.new).append(as_own(source, name))
        else:
            names.add(name := _free_name(source, names))
            arrivals.new.append(Source(name, "", source.content))
    arrivals.new = _with_ids(arrivals.new, {row.id.casefold() for row in images.rows})
    return arrivals


def _files(source: Source) -> tuple[str, ...]:
    return tuple(map(os.path.abspath, source.files))


def _free_name(source: Source, taken: Collection[str]) -> str:
    """A file takes in parent folders, and an object is numbered on."""
    parts = source.files[0].absolute().parts[1:] if source.files else ()
    longer = (printable("/".join(parts[-n:])) for n in range(source.name.count("/") + 2, len(parts) + 1))
    numbered = (
        f"image_{k:03d}" if source.name[:6] == "image_" else f"{source.name} ({k + 2})" for k in itertools.count()
    )
    return next(
        name for name in itertools.chain([source.name], longer, numbered) if name not in taken and name != ATLAS
    )


def _with_ids(sources: Sequence[Source], taken: Collection[str]) -> list[Source]:
    def free(id: str, name: str) -> str:
        return f"{id}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}" if id.casefold() in taken else id

    ids = ids_of([source.name for source in sources])
    return [replace(source, id=source.id or free(id, source.name)) for source, id in zip(sources, ids)]


def add_images(study: Study, session: Session, arrivals: Arrivals, scale: batch.Scale, workers: Workers) -> None:
    """Fit the new images beside the result. They join it when the session ends, as its index is replaced."""
    old, folder, sources = study.images, study.folder, arrivals.new
    scales = batch.scales_of(scale, [source.name for source in sources]) if sources else {}
    staging = folder and folder / STAGING / (batch.fingerprint(sources, study.info["model"], scales) or "objects")
    if staging and staging.name == "objects":
        shutil.rmtree(staging, ignore_errors=True)
    if staging and sources:
        staging.mkdir(parents=True, exist_ok=True)
    job, store = (
        batch.FitJob(old.model, study.info["settings"].get("method", "mesh")),
        FolderStore(staging) if staging else old.store,
    )
    new = batch.fit_all(job, sources, scales, Supervision(), store, workers)
    retried = {row.image for row in new}.intersection(old.by_name)
    usual = next(
        (old.fit(row.image).size / row.scale for row in old.rows if row.marking_order == 1 and row.scale), None
    )
    rows = batch.ranked(old.model, new, [row for row in old.rows if row.image not in retried], usual)
    study.note_sources([*arrivals.found, *sources])
    staged = [path.relative_to(staging).as_posix() for path in staging.glob("*/[!.]*")] if staging else []

    def move_in() -> None:
        if folder and staging:
            for name in staged:
                (folder / name).parent.mkdir(exist_ok=True)
                os.replace(staging / name, folder / name)
            study.locations.write(folder, folder)
            write_rows(folder / ROWS, rows)
            shutil.rmtree(folder / STAGING, ignore_errors=True)

    marked, grown = session.marked, FittedImages(old.model, rows, FolderStore(folder, staging) if folder else store)
    session.marked = Marked(grown, marked.changes, marked.published, study.journal.label_map)
    session.files, session.before_publishing = [*staged, SOURCES, ROWS], move_in
    session.added, session.has_changed = (
        None if retried else rows[len(rows) - len(new) :],
        session.has_changed or bool(new),
    )


def inputs_to_rebuild(study: Study, arrivals: Arrivals, scale: batch.Scale) -> tuple[Inputs, str | None]:
    """All the images, under their names and ids, with the settings and the calibrations that they had; and the mask."""
    marked, known = study.current(), study.locations
    given = {source.name: source for source in (*arrivals.found, *arrivals.replaced, *arrivals.new)}
    sources, missing = [], []
    for row in marked.rows:
        location = known.images.get(row.image)
        if row.image in given:
            sources.append(given.pop(row.image))
        elif location and location.exists:
            sources.append(Source(row.image, row.id, location.paths))
        elif row.geometry and row.image not in marked.work.excluded:
            missing.append(row.image)
    if missing:
        raise InputError(f"the sources of {some(missing)} are not where they were; give their folder, or exclude them")
    sources += given.values()
    scales = {
        n: float(g.spacing_mm[-1]) for n, g in marked.geometries.items() if g.calibration == "user" and n != ATLAS
    }
    for source in arrivals.replaced:
        scales.pop(source.name, None)
    scales |= batch.scales_of(scale, [source.name for source in sources])
    fields = {each.name for each in dataclasses.fields(Settings)}
    settings = Settings(**{name: value for name, value in study.info["settings"].items() if name in fields})
    marks: dict[str, dict[str, tuple[float, ...]]] = {}
    for (image, landmark), entry in marked.work.points.items() if settings.start == "landmarks" else ():
        if entry.state == "placed" and image != ATLAS:
            marks.setdefault(image, {})[landmark] = entry.place
    if known.mask and not Path(known.mask).exists():
        raise InputError(
            f"{known.mask}: the mask of this result is gone; put it back, or run register with --overwrite"
        )
    supervision = supervision_of(sources, scales, settings, marks or None, known.reference, known.mask, None)
    where, used = str(study.folder or "the study"), marked.model.network
    return Inputs(sources, scales, settings, supervision, where, weights=used.network if used else None), known.mask
