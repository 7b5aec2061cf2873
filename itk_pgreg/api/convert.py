"""From a DICOM archive to NRRD or NIfTI files that carry none of its headers."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import asdict, fields
from pathlib import Path

from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io.dicom.conversion import Conversion, Converter
from itk_pgreg.io.folder import OutputFolder
from itk_pgreg.io.images.itk_files import writable
from itk_pgreg.io.scan import Entry, find_inputs, ids_of
from itk_pgreg.io.tables import write_table

TABLE = "converted.csv"
FORMATS = {"nrrd": ".nrrd", "nifti": ".nii.gz"}
Codes = str | Iterable[str] | None


def _codes(wanted: Codes) -> list[str]:
    items = [wanted] if isinstance(wanted, str) else wanted or []
    return sorted({code.strip().upper() for item in items for code in item.split(",")} - {""})


def _fingerprint(jobs: Iterable[tuple[Entry, str]]) -> str:
    digest = hashlib.sha256()
    for entry, output in jobs:
        states = [(state.st_size, state.st_mtime_ns) for state in (f.stat() for f in entry.files if os.path.isfile(f))]
        digest.update(ascii((entry.files, output, states)).encode())
    return digest.hexdigest()


def convert(
    files: str | os.PathLike | Iterable[str | os.PathLike],
    output: str | os.PathLike,
    *,
    format: str = "nrrd",
    modality: Codes = None,
    body_part: Codes = None,
    view: Codes = None,
    laterality: Codes = None,
    numbered: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    executor: Executor | None = None,
    observer: Observer | None = None,
) -> list[Conversion]:
    """Convert every DICOM image or series at or below `files` into the folder `output`, with a table of what was done.

    Each image comes out as `read_image` gives it. After an interruption, the same call continues the work.

    Parameters
    ----------
    format : ``nrrd`` or ``nifti``.
    modality, body_part, view, laterality : keep only the images that have one of these codes, such as ``"CR,DX"``.
    numbered : name the new files by number and not after their sources, whose names may identify a patient.
    """
    if format not in FORMATS:
        raise InputError(f"'{format}' is not a format to convert to; choose {' or '.join(FORMATS)}")
    folder = writable(os.path.abspath(output))
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    entries = find_inputs(paths)
    if not any(Path(os.path.abspath(path)).is_relative_to(folder) for path in paths):
        entries = [entry for entry in entries if not entry.files[0].is_relative_to(folder)]
    stems = [f"image_{k:06d}" for k in range(len(entries))] if numbered else ids_of([entry.name for entry in entries])
    jobs = [(entry, stem + FORMATS[format]) for entry, stem in zip(entries, stems)]
    wanted = {"modality": modality, "body_part": body_part, "view": view, "laterality": laterality}
    filters = {column: found for column, codes in wanted.items() if (found := _codes(codes))}
    names, fingerprint = [TABLE, *(name for _, name in jobs)], f"{_fingerprint(jobs)} {filters!a}"
    with OutputFolder(folder, names, overwrite, fingerprint, scanned=True) as result:
        with Workers(threads, observer, executor) as workers, workers.stage("convert", len(jobs)):
            rows = list(workers.distribute(Converter(result.staging.absolute(), filters), jobs))
        if not any(row.output for row in rows):
            telling = max(rows, key=lambda row: (row.status == "unreadable", bool(row.photometric)), default=None)
            cause = f"{telling.image}: {telling.reason}" if telling else "there are no files"
            raise InputError(f"{', '.join(map(str, paths[:3]))}: no DICOM image to convert ({cause})")
        write_table(result.staging / TABLE, [field.name for field in fields(Conversion)], map(asdict, rows))
        result.finish({"kind": "convert", "format": format, "filters": filters})
    return rows
