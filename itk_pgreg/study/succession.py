"""Writing a study into a folder, which may hold an earlier result whose hand work must live on."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import MANIFEST, OutputFolder, listed_files, write_bytes
from itk_pgreg.io.images.writing import write_image
from itk_pgreg.io.tables import write_table
from itk_pgreg.landmarks.hand_work import Entry, Painting, Point
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.landmarks.label_votes import vote
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.study.edits import ATLAS_MAP, IMAGE_TABLES, TABLE, is_edited
from itk_pgreg.study.intake import some
from itk_pgreg.study.journal import FOLDER, Journal, new_change
from itk_pgreg.study.marked import Marked, MarkReport
from itk_pgreg.study.publishing import publish
from itk_pgreg.study.rows import USABLE
from itk_pgreg.study.store import MARKS, ROWS, atlas_image, model_bytes, write_rows
from itk_pgreg.study.study import REPORT, Reporter, Session, Study
from itk_pgreg.transforms.mapping import Mapping

BRIDGES = 9
"""What lies on an old atlas reaches the new one through so many of the images that both have."""
STRAYS = "unused_marks.csv"


def earlier_study(folder: Path, reporter: Reporter) -> Study | None:
    """The result in a held `folder`, with the edits in its files taken up. Of a damaged one, those files are copied."""
    if not (folder / MANIFEST).exists():
        return None
    try:
        study = Study.open(folder, reporter)
        study.recorded.work  # noqa: B018 (reading it may meet the damage)
    except InputError:
        for name in listed_files(folder):
            editable = name in (TABLE, ATLAS_MAP, MARKS, *IMAGE_TABLES, "fits/atlas_drawn.nrrd") or name.startswith(
                "labels/"
            )
            if editable and (folder / name).is_file() and listed_files(folder) & {TABLE, ATLAS_MAP}:
                Journal(folder).keep_copy(folder / name)
        return None
    study.take_up()
    study.journal.save()
    for name in (name for name in study.published.written if is_edited(folder, study.recorded, name)):
        study.journal.keep_copy(folder / name)
    return study


def write_study(
    study: Study, output: OutputFolder, workers: Workers, work: Callable[[Session], None] | None = None
) -> MarkReport:
    """Write all but the fits, which are staged already, and move the result into place.

    `work` may add changes. If it refuses its input, the result is still finished before the error is raised.
    """
    earlier, journal = earlier_study(output.path, study.reporter), Journal(output.path)
    maps = [entry.digest for change in study.journal.changes for entry in change.entries if isinstance(entry, Painting)]
    journal.absorb(study.journal, list(filter(None, [*maps, study.published.inherited_map])))
    same = journal.changes == study.journal.changes and study.published.after == len(journal.changes)
    study.published = replace(study.published, after=study.published.after if same else -1, written={}, basis={})
    study.journal = journal
    session, refusal = succeed(study, earlier), None
    try:
        work(session) if work else None
    except InputError as error:
        refusal = error
    session.marked = study.taught(session.marked, workers)
    staging, marked, model = output.staging, session.marked, model_bytes(study.images.model)
    study.info["model"], journal.changes[:] = hashlib.sha256(model).hexdigest(), marked.changes
    with workers.stage("write", len(marked.rows)):
        (staging / "fits").mkdir(exist_ok=True)
        write_bytes(staging / "model.npz", model)
        write_image(staging / "atlas.nrrd", atlas_image(marked.model, marked.model.mean_image))
        write_rows(staging / ROWS, study.images.rows)
        study.locations.write(staging, output.path)
        study.published = publish(staging, marked, journal, workers)
        study.reporter(staging / REPORT, marked, study.info, workers)
    report = session.report()
    report.notes.extend(_tell_of_strays(marked, output.path))
    output.finish(study.info)
    study.settle_in(output.path)
    if refusal:
        raise InputError(f"{refusal}. The result is finished without these marks; give them to pgreg mark") from refusal
    return report


def succeed(study: Study, earlier: Study | None) -> Session:
    """A session on a new study, begun with what lay on an `earlier` one's atlas."""
    study.forget()
    old, new = earlier and earlier.recorded, study.recorded
    if not old or old.images.content(ATLAS) == new.images.content(ATLAS):
        return Session(new)
    best = sorted((row for row in old.rows if row.status in USABLE), key=lambda row: -row.fit)
    pairs = ((row.image, new.images.name_of(old.images.content(row.image), row.image)) for row in best)
    bridges = [(before, now) for before, now in pairs if now and not new.has_failed(now)][:BRIDGES]
    if not bridges:
        return Session(new)

    def carried(points: np.ndarray) -> np.ndarray:
        on_images = ((now, Mapping(old.images.fit(before).warp).to_image(points)) for before, now in bridges)
        return np.median([new.to_frame(*pair) for pair in on_images], 0)

    def carried_map(label_map: LabelMap) -> str:
        voters = ((old.from_atlas(label_map, before), new.images.fit(now).warp, 1.0) for before, now in bridges)
        return study.journal.add_map(vote(voters, new.model.frame))

    if "atlas" not in study.info:  # a result of `label` inherits from its own atlas
        if points := old.published.inherited:
            study.published = replace(study.published, inherited=replace(points, points=carried(points.points)))
        if earlier and old.published.inherited_map:
            label_map = earlier.journal.label_map(old.published.inherited_map)
            study.published = replace(study.published, inherited_map=carried_map(label_map))
    about, entries = {"image": ATLAS, "content": new.images.content(ATLAS)}, list[Entry]()
    for (image, landmark), entry in old.work.points.items():
        if image == ATLAS and entry.place:
            place = tuple(carried(np.array([entry.place[::-1]]))[0, ::-1].tolist())
            entries.append(Point(**about, landmark=landmark, state="placed", place=place, curve=entry.curve))
    if drawn := old.painted(ATLAS):
        entries.append(Painting(**about, digest=carried_map(drawn)))
    study.forget()
    session = Session(study.recorded)
    session.append(
        new_change("carry the marks on the atlas to the new one", entries, undoable=False) if entries else None
    )
    return session


def _tell_of_strays(marked: Marked, folder: Path) -> list[str]:
    """Hand work on pictures that are gone, or replaced, waits for them. Its points are also put in a table."""
    on_atlas = any(image == ATLAS for image, _ in marked.work.points) or ATLAS in marked.work.maps
    strays = [entry for entry in marked.work.strays.values() if entry.image != ATLAS or not on_atlas]
    if not strays:
        return []
    points = [entry for entry in strays if isinstance(entry, Point) and entry.place]
    axes, path = "xyz"[: len(marked.model.frame)], folder / FOLDER / STRAYS
    rows = ({"image": p.image, "landmark": p.landmark, "curve": p.curve, **dict(zip(axes, p.place))} for p in points)
    write_table(path, ["image", "landmark", *axes, "curve"], rows)
    names = list(dict.fromkeys(entry.image + " (replaced)" * (entry.image in marked.geometries) for entry in strays))
    return [f"The hand work on {some(names)} is kept but not used, as the pictures are not here. See {path}"]
