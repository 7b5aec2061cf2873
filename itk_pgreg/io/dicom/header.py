"""What a DICOM header says about its image. No text leaves it but the few coded values of `Header`."""

import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.io.inflating import inflated
from itk_pgreg.io.raster import LARGEST_FILE, TOO_LONG, check_size

SPACING_TAGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
VOLUME_MODALITIES = ("CT", "MR", "PT")
_SERIES_TAGS = ["Modality", "SeriesInstanceUID", "ImagePositionPatient", "ImageOrientationPatient", "Rows", "Columns"]
_PERSONAL_TAGS = (
    "PatientName", "PatientID", "OtherPatientNames", "PatientBirthName", "ReferringPhysicianName",
    "PerformingPhysicianName", "OperatorsName", "AccessionNumber", "StudyID",
)  # fmt: skip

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


@dataclass(frozen=True)
class Header:
    """What a DICOM image is of, in coded terms."""

    modality: str
    body_part: str
    view: str
    laterality: str
    photometric: str

    @classmethod
    def of(cls, dataset: Dataset) -> Header:
        personal = set(re.findall("[A-Z]{3,}", " ".join(str(dataset.get(tag) or "") for tag in _PERSONAL_TAGS).upper()))

        def code(*tags: str, pattern: str) -> str:
            """Staff type free text into these fields too, so only what looks like a code, and is no name, passes."""
            value = next((str(dataset.get(tag)).strip().upper() for tag in tags if dataset.get(tag)), "")
            return value if re.fullmatch(pattern, value) and personal.isdisjoint(re.findall("[A-Z]+", value)) else ""

        return cls(
            code("Modality", pattern="[A-Z]{2,8}"),
            code("BodyPartExamined", pattern="[A-Z_ -]{2,16}"),
            code("ViewPosition", pattern="[A-Z_ -]{2,16}"),
            code("ImageLaterality", "Laterality", pattern="[LRBU]"),
            code("PhotometricInterpretation", pattern="MONOCHROME[12]|RGB|PALETTE COLOR|YBR_(FULL|FULL_422|ICT|RCT)"),
        )


def open_dataset(path: Path) -> Dataset:
    """A file's dataset, also when it has no preamble or file meta group. The pixels are read when they are used."""
    with discreet():
        _check_deflated(path)
        return pydicom.dcmread(str(path), force=True, defer_size="1 MB")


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
        if dataset.get(groups) and all(group.get(name) for group in dataset.get(groups)):
            return [group.get(name)[0] for group in dataset.get(groups)]
    return [dataset]


def spacing_of(dataset: Dataset) -> tuple[str, str, np.ndarray]:
    """The first tag with a positive spacing, the kind of calibration that it is, and its value as ``(y, x)``."""
    measures = functional_groups(dataset, "PixelMeasuresSequence")[0]
    values = {
        tag: value for tag in SPACING_TAGS if (value := numbers(measures, tag, 2)) is not None and value.min() > 0
    }
    if not values:
        return "none", "none", np.full(2, np.nan)
    (tag, spacing), *others = values.items()
    # PS3.3 10.7: a PixelSpacing that differs from the detector's has been corrected to the patient.
    corrected = not np.allclose(spacing, others[0][1]) if others else dataset.get("Modality") in VOLUME_MODALITIES
    patient = tag == "PixelSpacing" and (corrected or bool(dataset.get("PixelSpacingCalibrationType")))
    return tag, "patient" if patient else "detector", spacing


def spacing_in_metadata(image: sitk.Image) -> tuple[str, np.ndarray] | None:
    """The calibration and spacing in the tags that SimpleITK kept, unless the caller has set a spacing since."""
    header = Dataset()
    with discreet():
        for name in (*SPACING_TAGS, "PixelSpacingCalibrationType", "Modality"):
            tag = Tag(name)
            if image.HasMetaDataKey(key := f"{tag.group:04x}|{tag.element:04x}"):
                setattr(header, name, image.GetMetaData(key).strip())
    read = [np.ones(2), *(value for name in SPACING_TAGS if (value := numbers(header, name, 2)) is not None)]
    return spacing_of(header)[1:] if any(np.allclose(image.GetSpacing()[1::-1], value) for value in read) else None


def place_in_series(path: Path) -> tuple[tuple, float] | None:
    """What the slices of a volume share, and how far along their normal this one lies; None if it is no slice."""
    with discreet():
        _check_deflated(path)
        header = pydicom.dcmread(str(path), force=True, stop_before_pixels=True, specific_tags=[*_SERIES_TAGS])
        orientation, origin = numbers(header, "ImageOrientationPatient", 6), numbers(header, "ImagePositionPatient", 3)
        if header.get("Modality") not in VOLUME_MODALITIES or orientation is None or origin is None:
            return None
        shared = [str(header.get(tag)) for tag in ("SeriesInstanceUID", "Rows", "Columns")]
        return (*shared, *orientation.round(2)), float(np.cross(orientation[:3], orientation[3:]) @ origin)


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
