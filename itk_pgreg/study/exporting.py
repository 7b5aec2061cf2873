"""Exports of the landmarks, each recorded so that it is known when it comes back."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import listed_files, locked
from itk_pgreg.io.landmarks import Export, write_marks
from itk_pgreg.landmarks.marks import Mark
from itk_pgreg.landmarks.transfer import GRAVE
from itk_pgreg.study.given_marks import origin_of
from itk_pgreg.study.journal import file_digest
from itk_pgreg.study.study import Study


def export(study: Study, path: Path, format: str, overwrite: bool) -> Export:
    """A result that cannot be written to can still be exported, but cannot take the files back either."""
    writable = study.folder if study.folder and os.access(study.folder, os.W_OK) else None
    if writable:
        with study.changing():  # an edition stands on recorded work alone
            pass
    with locked(writable) if writable else nullcontext():
        return _export(study, path, format, overwrite, bool(writable))


def _export(study: Study, path: Path, format: str, overwrite: bool, record: bool) -> Export:
    marked, journal = study.current(), study.journal
    assert marked.points
    found, marks, flags, sources = list(marked.transferred(marked.fitted)), [], {}, {}
    edition, columns = marked.edition(found), marked.work.landmark_columns
    for row, own in found:
        for k, (name, curve) in enumerate(zip(marked.points.names, marked.points.curves)):
            marks.append(Mark(row.image, name, own.points[k], curve))
            slight = own.statuses[k] == "doubtful" and own.reasons[k] not in GRAVE
            flags[row.image, name], sources[row.image, name] = "ok" if slight else own.statuses[k], own.sources[k]

    def extra(mark: Mark) -> dict[str, object]:
        key = mark.image, mark.landmark
        notes = {column: marked.work.notes.get(key, {}).get(column) for column in columns}
        return {"source": sources[key], "edition": edition.stamp, **notes}

    def before(files: Sequence[Path]) -> None:
        ours = {(study.folder / name).resolve() for name in listed_files(study.folder)} if study.folder else set()
        known = {digest for each in journal.editions for digest in each.digests}
        for file in (file for file in files if file.exists()):
            if file.resolve() in ours:
                raise InputError(f"{file} is part of the result; export to another place")
            if record and file_digest(file) not in known:  # it may hold edits that never came back
                journal.keep_copy(file)
        journal.add_edition(replace(edition, exported=tuple(map(origin_of, files))))
        journal.save() if record else None

    statuses, reasons = ({row.image: getattr(row, name) for row in marked.rows} for name in ("status", "reason"))
    written = write_marks(
        path, marks, marked.geometries, statuses, format,
        overwrite=overwrite, reasons=reasons, flags=flags, extra=extra, before=before,
    )  # fmt: skip
    journal.add_edition(edition.of_files(edition.after, map(file_digest, written.files)))
    journal.save() if record else None
    return written
