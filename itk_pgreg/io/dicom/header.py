"""Opening a DICOM file and reading its header, without quoting it in any message."""

import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.io.inflating import inflated
from itk_pgreg.io.raster import LARGEST_FILE, TOO_LONG, check_size

# pydicom's warnings quote the values that they object to, and those may identify a patient.
warnings.filterwarnings("ignore", module="pydicom")


@contextmanager
def discreet(cause: str = "damaged DICOM file") -> Iterator[None]:
    """pydicom parses a value when it is first used, raises many types, and may quote the header in its message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{cause} ({type(error).__name__})") from None


def open_dataset(path: Path, pixels: bool = True) -> Dataset:
    """A file's dataset, also when it has no preamble or file meta group. The pixels are read when they are used."""
    with discreet():
        _check_deflated(path)
        return pydicom.dcmread(str(path), force=True, defer_size="1 MB", stop_before_pixels=not pixels)


def _check_deflated(path: Path) -> None:
    """pydicom inflates the whole of a deflated file before it reads any of the header."""
    with open(path, "rb") as file:
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        start = file.tell()
    if meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return
    pieces = inflated(path, start, -zlib.MAX_WBITS)
    head = b"".join(islice(pieces, 4))
    header = read_dataset(io.BytesIO(head), False, True, stop_when=lambda tag, *_: tag > Tag("Columns"))
    check_size(*size_of(header))
    if any(size > LARGEST_FILE for size in accumulate(map(len, pieces), initial=len(head))):
        raise InputError(TOO_LONG)


def size_of(dataset: Dataset) -> tuple[tuple[int, ...], int]:
    """The columns, the rows and any frames beyond one; and the channels."""
    frames = int(dataset.get("NumberOfFrames") or 1)
    size = dataset.get("Columns") or 0, dataset.get("Rows") or 0, frames
    return size[: 2 + (frames > 1)], dataset.get("SamplesPerPixel", 1)


def numbers(dataset: Dataset, tag: str, count: int) -> np.ndarray | None:
    """A tag's numbers, or None if it is absent or malformed."""
    try:
        values = np.array(dataset.get(tag), float).ravel()
    except TypeError, ValueError:
        return None
    return values if len(values) == count and np.isfinite(values).all() else None


def functional_groups(dataset: Dataset, name: str) -> list[Dataset]:
    """The macro in which an enhanced image keeps some tags, for all frames or for each; or else the dataset itself."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        if name and dataset.get(groups) and all(group.get(name) for group in dataset.get(groups)):
            # A tool that cuts frames out of a file may leave their groups behind.
            return [group.get(name)[0] for group in dataset.get(groups)][: (*size_of(dataset)[0], 1)[2]]
    return [dataset]


def check_is_image(dataset: Dataset) -> None:
    if "DirectoryRecordSequence" in dataset:
        raise NotAnImage("a DICOMDIR index; the files that it lists are read on their own")
    kind = dataset.get("SOPClassUID") or getattr(dataset, "file_meta", Dataset()).get("MediaStorageSOPClassUID")
    name = kind.name if kind and kind.name != str(kind) else "a DICOM object"
    if not dataset.get("Rows") or not dataset.get("Columns"):
        if "Image Storage" in name or not kind:
            raise InputError("damaged DICOM file: it ends before its pixels")
        raise NotAnImage(f"not an image: {name}")
    if "Dose" in name or "Spectroscopy" in name:
        raise NotAnImage(f"not an image: {name}")
    described = f"{dataset.get('ImageType', '')} {dataset.get('SeriesDescription', '')}".upper()
    if re.search(r"DOSE[ _]?(REPORT|INFO|SHEET|RECORD|SUMMARY)|SCREEN[ _]?SAVE|PATIENT PROTOCOL", described):
        raise NotAnImage("a dose sheet or screen capture")
