"""From a DICOM archive to NRRD or NIfTI files that carry none of its headers."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.api.store import write_image
from itk_pgreg.core.errors import InputError, NotAnImage
from itk_pgreg.core.workers import Observer, Workers
from itk_pgreg.io.dicom import read_dicom
from itk_pgreg.io.dicom_header import Header, check_is_image, discreet, open_dataset, spacing_of
from itk_pgreg.io.folder import OutputFolder
from itk_pgreg.io.images import first_bytes, is_dicom
from itk_pgreg.io.itk_files import header_of, writable
from itk_pgreg.io.scan import Entry, find_inputs, ids_of
from itk_pgreg.io.tables import write_table

TABLE = "converted.csv"
FORMATS = {"nrrd": ".nrrd", "nifti": ".nii.gz"}
Codes = str | Iterable[str] | None


@dataclass(frozen=True)
class Conversion:
    """What was done with one file or series: a row of ``converted.csv``.

    Attributes
    ----------
    image : its path below the folder that was given.
    status : ``converted``, ``skipped`` or ``unreadable``; `reason` explains the last two.
    output : the name of the new file.
    spacing_x, spacing_y, spacing_z : in mm, or None without a calibration. `spacing_tag` is their source.
    """

    image: str
    status: str
    reason: str = ""
    output: str = ""
    modality: str = ""
    body_part: str = ""
    view: str = ""
    laterality: str = ""
    photometric: str = ""
    columns: int | None = None
    rows: int | None = None
    slices: int | None = None
    spacing_x: float | None = None
    spacing_y: float | None = None
    spacing_z: float | None = None
    spacing_tag: str = ""
    calibration: str = ""


@dataclass(frozen=True)
class _Converter:
    """Converts one input. It holds only plain values, so that it can be sent to another process."""

    folder: Path
    filters: Mapping[str, list[str]]

    def __call__(self, job: tuple[Entry, str]) -> Conversion:
        (entry, output), row = job, Conversion(job[0].name, "converted")
        try:
            if not is_dicom(first_bytes(entry.files[0])):
                if entry.name.lower().endswith(".dcm"):
                    raise InputError("empty, cut short or not DICOM")
                raise NotAnImage("not a DICOM file")
            with discreet():
                dataset = open_dataset(entry.files[0])
                row = replace(row, **asdict(Header.of(dataset)))
                check_is_image(dataset)
                tag, calibration, _ = spacing_of(dataset)
            for column, codes in self.filters.items():
                if (code := getattr(row, column)) not in codes:
                    reason = f"its {column.replace('_', ' ')} is {code or 'not given'}, and not {' or '.join(codes)}"
                    return replace(row, status="skipped", reason=reason)
            if not (self.folder / output).exists():  # or an interrupted run has already made it
                _write(read_dicom(entry.files).image(), self.folder / output)
        except InputError as error:
            return replace(row, status="skipped" if isinstance(error, NotAnImage) else "unreadable", reason=str(error))
        written = header_of(self.folder / output)
        sizes = dict(zip(("columns", "rows", "slices"), written.GetSize()))
        if calibration != "none":
            sizes |= zip(("spacing_x", "spacing_y", "spacing_z"), (float(f"{s:.7g}") for s in written.GetSpacing()))
        return replace(row, output=output, spacing_tag=tag, calibration=calibration, **sizes)


def _write(image: sitk.Image, path: Path) -> None:
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    if path.suffix == ".gz" and not np.allclose(direction.T @ direction, np.eye(len(direction)), atol=1e-4):
        raise InputError("its axes are tilted against each other, which ITK cannot keep in NIfTI; use NRRD")
    write_image(path, image)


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
            rows = list(workers.distribute(_Converter(result.staging.absolute(), filters), jobs))
        if not any(row.output for row in rows):
            telling = max(rows, key=lambda row: (row.status == "unreadable", bool(row.photometric)), default=None)
            cause = f"{telling.image}: {telling.reason}" if telling else "there are no files"
            raise InputError(f"{', '.join(map(str, paths[:3]))}: no DICOM image to convert ({cause})")
        write_table(result.staging / TABLE, [field.name for field in fields(Conversion)], map(asdict, rows))
        result.finish({"kind": "convert", "format": format, "filters": filters})
    return rows
