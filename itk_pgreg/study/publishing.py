"""Writing the files of a result that follow from its hand work: the tables and the label maps."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging import affine
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.label_maps import write_label_map
from itk_pgreg.io.landmarks import to_millimetres
from itk_pgreg.io.tables import append_table, write_table
from itk_pgreg.landmarks.editions import Edition
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.landmarks.transfer import Transferred
from itk_pgreg.study.components import to_archive, to_json
from itk_pgreg.study.edits import IMAGE_TABLES, TABLE, map_file
from itk_pgreg.study.intake import map_key
from itk_pgreg.study.journal import Journal, file_digest
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.rows import ImageRow, correspondence_table, write_images_table, write_shape_table
from itk_pgreg.study.schema import PUBLISHED, TAUGHT, Published
from itk_pgreg.study.store import LESSONS, MARKS, write_transforms

CORRESPONDENCES = "correspondences.csv"


def files_of(marked: Marked) -> list[str]:
    """Those that `publish` writes, and people may edit."""
    maps = [map_file(marked, name) for name in (*marked.with_maps, *[ATLAS] * bool(marked.atlas_map))]
    return [*IMAGE_TABLES * bool(marked.rows), *[TABLE] * bool(marked.points), *maps]


def basis_of(marked: Marked) -> dict[str, str]:
    """Hashes of what the slow outputs depend on, beside the fits."""
    excluded = sorted(marked.work.excluded)
    taught, refitted = marked.taught, [(each.row.image, each.fit.agreement) for each in marked.taught.refits]
    outlines = taught.outlines and taught.outlines.lesson.mixture.tolist()
    bases = {
        "maps": (marked.work.maps, marked.published.inherited_map, excluded, refitted, outlines),
        "rows": (excluded, refitted),
        "taught": (taught.landmarks_basis, taught.outlines_basis, taught.unread),
    }
    return {name: hashlib.sha256(repr(basis).encode()).hexdigest()[:16] for name, basis in bases.items()}


def publish(
    folder: Path, marked: Marked, journal: Journal, workers: Workers, added: Sequence[ImageRow] | None = None
) -> Published:
    """Bring the files up to date, and save the `journal`. With `added`, they lack only those rows.

    Each file is recorded as an edition before anyone can see it, and one that was edited is copied before it goes.
    """
    before, basis, names = marked.published, basis_of(marked), files_of(marked)
    same_rows = added is not None or before.images == len(marked.rows)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        new = Path(scratch)
        (new / "labels").mkdir()
        if marked.rows:
            notes = {image: cells for (image, landmark), cells in marked.work.notes.items() if not landmark}
            write_images_table(new / "images.csv", marked.rows, notes)
            write_shape_table(new / "shape.csv", marked.rows, len(marked.model.shape.explained))
        if marked.points:
            found = list(marked.transferred(marked.fitted if added is None else [r for r in added if r.geometry]))
            journal.add_edition(edition := marked.edition(found))
            _write(new / TABLE, folder / TABLE, _landmark_table(marked, found, edition.stamp), added is not None)
        if marked.atlas_map:
            fresh = (
                {row.image for row in added or ()} if same_rows and basis["maps"] == before.basis.get("maps") else None
            )
            wanted = (
                n for n in (*marked.with_maps, ATLAS) if fresh is None or n in fresh or _is_stale(folder, marked, n)
            )
            keys = workers.map(lambda name: _write_map(new, marked, name), list(wanted))
            if any(keys):
                journal.add_edition(Edition.of_files(len(marked.changes), filter(None, keys)))
        if marked.rows and (added is not None or not same_rows or basis["rows"] != before.basis.get("rows")):
            table = correspondence_table(marked.rows if added is None else added, marked.fit, len(marked.model.frame))
            _write(folder / CORRESPONDENCES, folder / CORRESPONDENCES, table, added is not None)
        journal.save()
        _write_taught(folder, marked, workers)
        written = {name: before.written[name] for name in names if name in before.written}
        for name in dict.fromkeys([*names, *before.written]):
            if (new / name).exists() or name not in written:
                written |= _replace(folder, new, name, before, journal)
    published = replace(
        before, after=len(marked.changes), images=len(marked.rows), points=marked.points, written=written, basis=basis
    )
    (folder / MARKS).parent.mkdir(exist_ok=True)
    write_bytes(folder / MARKS, to_json(PUBLISHED.encode(published)))
    return published


def _write_taught(folder: Path, marked: Marked, workers: Workers) -> None:
    """The record comes first, since it says which transforms a run that is killed may have changed."""

    def transforms(name: str) -> None:
        warp, geometry = marked.fit(name).warp, marked.geometries[name]
        write_transforms(folder, marked.by_name[name].id, warp, geometry, marked.model.pixel_size)

    if marked.changes or marked.points or marked.atlas_map:
        (folder / LESSONS).parent.mkdir(exist_ok=True)
        write_bytes(folder / LESSONS, to_archive(TAUGHT.encode(marked.taught)))
        workers.map(transforms, marked.taught.ever_refitted)


def _replace(folder: Path, new: Path, name: str, before: Published, journal: Journal) -> dict[str, str]:
    """Put the new file in place, or remove the old one if there is none. Returns the new one's hash."""
    if (folder / name).is_file() and file_digest(folder / name) != before.written.get(name):
        journal.keep_copy(folder / name)
    if not (new / name).exists():
        (folder / name).unlink(missing_ok=True)
        return {}
    digest = file_digest(new / name)
    (folder / name).parent.mkdir(exist_ok=True)
    os.replace(new / name, folder / name)
    return {name: digest}


def _write(path: Path, earlier: Path, table: tuple[list[str], Iterator[dict[str, object]]], append: bool) -> None:
    if append:
        append_table(path, earlier, *table)
    else:
        write_table(path, *table)


def _is_stale(folder: Path, marked: Marked, name: str) -> bool:
    file = map_file(marked, name)
    return not (folder / file).is_file() or file_digest(folder / file) != marked.published.written.get(file)


def _write_map(folder: Path, marked: Marked, name: str) -> str:
    """Returns its key, if it is automatic."""
    label_map = marked.label_map(name)
    write_label_map(folder / map_file(marked, name), label_map, marked.geometries[name])
    return "" if marked.work.maps.get(name) == label_map.digest else map_key(marked, name, label_map)


def _landmark_table(
    marked: Marked, images: Sequence[tuple[ImageRow, Transferred]], stamp: str
) -> tuple[list[str], Iterator[dict[str, object]]]:
    """``landmarks.csv``. The expected error is in pixels, like ``x`` and ``y``."""
    atlas, axes = marked.points, "xyz"[: len(marked.model.frame)]
    assert atlas
    numbers = [*axes, *(f"{axis}_mm" for axis in axes), "expected_error", "expected_error_mm"]

    def cells() -> Iterator[dict[str, object]]:
        for row, found in images:
            geometry = marked.geometries[row.image]
            places = np.c_[found.points[:, ::-1], to_millimetres(geometry, found.points)[:, ::-1]].tolist()
            errors = np.outer(found.errors, [1, affine.side_of(geometry.spacing_mm)]).round(3).tolist()
            for k, name in enumerate(atlas.names):
                yield {
                    **marked.work.notes.get((row.image, name), {}),
                    "image": row.image,
                    "landmark": name,
                    **dict(zip(numbers, places[k] + errors[k])),
                    "source": found.sources[k],
                    "status": found.statuses[k],
                    "why_doubtful": found.reasons[k],
                    "curve": atlas.curves[k],
                    "edition": stamp,
                }

    columns = [
        "image",
        "landmark",
        *numbers,
        "source",
        "status",
        *["curve"] * any(atlas.curves),
        "edition",
        "why_doubtful",
    ]
    return columns + marked.work.landmark_columns, cells()
