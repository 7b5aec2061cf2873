"""Converting one DICOM image or series to a file that carries none of its header."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.io.dicom.calibration import spacing_of
from itk_pgreg.io.dicom.codes import Header
from itk_pgreg.io.dicom.header import check_is_image, discreet, open_dataset
from itk_pgreg.io.dicom.pixels import read_dicom
from itk_pgreg.io.images.itk_files import header_of
from itk_pgreg.io.images.reading import first_bytes, is_dicom
from itk_pgreg.io.images.writing import write_image
from itk_pgreg.io.scan import Entry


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
class Converter:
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
                spacing = spacing_of(dataset)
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
        if spacing.calibration != "none":
            sizes |= zip(("spacing_x", "spacing_y", "spacing_z"), (float(f"{s:.7g}") for s in written.GetSpacing()))
        return replace(row, output=output, spacing_tag=spacing.tag, calibration=spacing.calibration, **sizes)


def _write(image: sitk.Image, path: Path) -> None:
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    if path.suffix == ".gz" and not np.allclose(direction.T @ direction, np.eye(len(direction)), atol=1e-4):
        raise InputError("its axes are tilted against each other, which ITK cannot keep in NIfTI; use NRRD")
    write_image(path, image)
