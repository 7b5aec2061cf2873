"""DICOM pixels and calibration. No header text leaves this module but the few coded values of `Header`."""

import re
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

from itk_pgreg.core import affine
from itk_pgreg.core.errors import InputError, NotAnImage
from itk_pgreg.io.images import header_of
from itk_pgreg.io.raster import Geometry, Raster, check_size, drop_single_axes, frame_of, place

SPACING_TAGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
_PIXEL_MODULE = (
    "Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation",
    "PlanarConfiguration", "NumberOfFrames", "PhotometricInterpretation", "PixelData",
)  # fmt: skip

# pydicom's warnings quote the values that they object to, and those may identify a patient.
warnings.filterwarnings("ignore", module="pydicom")


@dataclass(frozen=True)
class Header:
    """What a DICOM image is of, in coded terms, and which tag gives its spacing."""

    modality: str
    body_part: str
    view: str
    laterality: str
    photometric: str
    spacing_tag: str

    @classmethod
    def of(cls, dataset: Dataset) -> "Header":
        def code(*tags: str, pattern: str) -> str:
            """Staff type free text into these fields too, so only what looks like a code passes."""
            value = next((str(dataset.get(tag)).strip().upper() for tag in tags if dataset.get(tag)), "")
            names = re.findall(r"\w{2,}", str(dataset.get("PatientName", "")).upper())
            return value if re.fullmatch(pattern, value) and not set(names) & set(value.split("_")) else ""

        return cls(
            code("Modality", pattern="[A-Z]{2,8}"),
            code("BodyPartExamined", pattern="[A-Z_]{2,16}"),
            code("ViewPosition", pattern="[A-Z_]{2,10}"),
            code("ImageLaterality", "Laterality", pattern="[LRBU]"),
            code("PhotometricInterpretation", pattern=r"MONOCHROME[12]|RGB|PALETTE COLOR|YBR_\w+"),
            spacing_of(dataset)[0],
        )


def open_dataset(path: Path, *, pixels: bool = True) -> Dataset:
    """A file's dataset, also when it has no preamble or file meta group."""
    try:
        dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)
    except Exception as error:  # the parser raises many types, and their messages may quote the header
        raise InputError(f"damaged DICOM file ({type(error).__name__})") from None
    dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
    return dataset


def _numbers(dataset: Dataset, tag: str, count: int) -> np.ndarray | None:
    """A tag's numbers, or None if it is absent or malformed."""
    try:
        values = np.array(dataset.get(tag), float).ravel()
    except (TypeError, ValueError):
        return None
    return values if len(values) == count and np.isfinite(values).all() else None


def spacing_of(dataset: Dataset) -> tuple[str, str, np.ndarray]:
    """The first tag with a positive spacing, the kind of calibration that it is, and its value as ``(y, x)``."""
    values = {
        tag: value for tag in SPACING_TAGS if (value := _numbers(dataset, tag, 2)) is not None and value.min() > 0
    }
    if not values:
        return "none", "none", np.full(2, np.nan)
    (tag, spacing), *others = values.items()
    # PS3.3 10.7: a PixelSpacing that differs from the detector's has been corrected to the patient.
    corrected = not np.allclose(spacing, others[0][1]) if others else "ImagePositionPatient" in dataset
    patient = tag == "PixelSpacing" and (corrected or bool(dataset.get("PixelSpacingCalibrationType")))
    return tag, "patient" if patient else "detector", spacing


def slice_position(dataset: Dataset) -> float | None:
    """How far along its normal a slice lies, or None for an image that is not a slice."""
    orientation, origin = _numbers(dataset, "ImageOrientationPatient", 6), _numbers(dataset, "ImagePositionPatient", 3)
    if orientation is None or origin is None:
        return None
    return float(np.cross(orientation[:3], orientation[3:]) @ origin)


def check_is_image(dataset: Dataset) -> None:
    if "DirectoryRecordSequence" in dataset:
        raise NotAnImage("a DICOMDIR index; the files that it lists are read on their own")
    kind = dataset.get("SOPClassUID")
    name = kind.name if kind and kind.name != str(kind) else "a DICOM object"
    if not dataset.get("Rows") or not dataset.get("Columns"):
        if "Image Storage" in name or not kind:
            raise InputError("damaged DICOM file: it ends before its pixels")
        raise NotAnImage(f"not an image: {name}")
    described = f"{dataset.get('ImageType', '')} {dataset.get('SeriesDescription', '')}".upper()
    if re.search(r"DOSE[ _]?(REPORT|INFO|SHEET|RECORD|SUMMARY)|SCREEN[ _]?SAVE|PATIENT PROTOCOL", described):
        raise NotAnImage("a dose sheet or screen capture")


def _stored_values(dataset: Dataset) -> np.ndarray:
    """The stored pixel values. ITK decodes the compressed syntaxes, from a copy with nothing but the pixels."""
    syntax = getattr(dataset, "file_meta", Dataset()).get("TransferSyntaxUID", ImplicitVRLittleEndian)
    bare = Dataset({dataset[tag].tag: dataset[tag] for tag in _PIXEL_MODULE if tag in dataset})
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    if not syntax.is_compressed:
        return bare.pixel_array
    if bare.PhotometricInterpretation in ("MONOCHROME1", "PALETTE COLOR"):  # or ITK would apply them
        bare.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = SecondaryCaptureImageStorage
    bare.SOPInstanceUID = bare.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    with tempfile.TemporaryDirectory() as folder:
        pydicom.dcmwrite(Path(folder, "pixels.dcm"), bare, write_like_original=False)
        values = sitk.GetArrayFromImage(sitk.ReadImage(str(Path(folder, "pixels.dcm")), imageIO="GDCMImageIO"))
    return values[0] if len(values) == 1 else values


def pixels_of(dataset: Dataset) -> np.ndarray:
    """``(channels, *shape)`` after rescaling, with MONOCHROME1 turned over and padding as dark as the darkest pixel."""
    check_is_image(dataset)
    check_size(
        (dataset.Columns, dataset.Rows, int(dataset.get("NumberOfFrames") or 1)), dataset.get("SamplesPerPixel", 1)
    )
    try:
        stored = _stored_values(dataset)
    except Exception as error:
        raise InputError(f"its DICOM pixels are missing, cut short or undecodable ({type(error).__name__})") from None
    if dataset.get("SamplesPerPixel", 1) == 3:
        return np.moveaxis(stored, -1, 0)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.moveaxis(pydicom.pixel_data_handlers.apply_color_lut(stored, dataset), -1, 0)
    values = stored
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = ~stored if dataset.PixelRepresentation else stored.dtype.type(2**dataset.BitsStored - 1) - stored
    if (first := _numbers(dataset, "PixelPaddingValue", 1)) is not None:
        last = _numbers(dataset, "PixelPaddingRangeLimit", 1)
        limits = np.sort(np.r_[first, first if last is None else last].astype(np.int64).astype(stored.dtype))
        padding = (stored >= limits[0]) & (stored <= limits[1])
        values = values if padding.all() else np.where(padding, values[~padding].min(), values)
    slope, intercept = _numbers(dataset, "RescaleSlope", 1), _numbers(dataset, "RescaleIntercept", 1)
    if slope is not None and intercept is not None and slope[0] and (slope[0], intercept[0]) != (1, 0):
        values = values * np.float32(slope[0]) + np.float32(intercept[0])
    return values[None]


def raster_of(dataset: Dataset, to_file: np.ndarray | None = None) -> Raster:
    """A one-file image. `to_file` is its frame as ITK reads it, which supplies the origin and direction."""
    pixels, (_, calibration, spacing) = pixels_of(dataset), spacing_of(dataset)
    if pixels.ndim > 3:
        if to_file is None or dataset.get("Modality") not in ("CT", "MR", "PT"):
            raise InputError(f"holds {pixels.shape[1]} frames, where one image was expected")
        return Raster(
            pixels, Geometry(pixels.shape[1:], to_file, to_file, "patient", np.linalg.norm(to_file[:-1, :-1], axis=0))
        )
    frame = np.eye(3) if to_file is None else to_file
    direction = frame[:-1, :-1] / np.linalg.norm(frame[:-1, :-1], axis=0)
    to_physical = affine.matrix(direction * np.nan_to_num(spacing, nan=1), frame[:-1, -1])
    return Raster(
        pixels, Geometry(pixels.shape[1:], to_physical if to_file is None else frame, to_physical, calibration, spacing)
    )


def read_dicom(files: Sequence[Path]) -> Raster:
    """One file, or the ordered slices of a series."""
    if len(files) > 1:
        return _read_series(files)
    dataset = open_dataset(files[0])
    check_is_image(dataset)
    try:
        reader = header_of(files[0], "GDCMImageIO")
    except RuntimeError:  # ITK cannot read this file at all, so there is no frame of its own to match
        return raster_of(dataset)
    outline = place(sitk.Image([min(n, 2) for n in reader.GetSize()], sitk.sitkUInt8), frame_of(reader))
    return raster_of(dataset, frame_of(drop_single_axes(outline)))


def _read_series(files: Sequence[Path]) -> Raster:
    headers = [open_dataset(path, pixels=False) for path in files]
    check_size((headers[0].Columns, headers[0].Rows, len(files)))
    origins = np.array([header.ImagePositionPatient for header in headers], float)
    step = (origins[-1] - origins[0]) / (len(files) - 1)
    if np.linalg.norm(np.diff(origins, axis=0) - step, axis=1).max() > 0.1 * np.linalg.norm(step):
        raise InputError("the slices of this DICOM series are unevenly spaced: some are missing or repeated")
    across, down = np.reshape(np.array(headers[0].ImageOrientationPatient, float), (2, 3))
    dy, dx = np.nan_to_num(spacing_of(headers[0])[2], nan=1)
    frame = affine.reverse_axes(affine.matrix(np.c_[dx * across, dy * down, step], origins[0]))
    pixels = np.stack([pixels_of(open_dataset(path)) for path in files], 1)
    return Raster(pixels, Geometry(pixels.shape[1:], frame, frame, "patient", np.linalg.norm(frame[:-1, :-1], axis=0)))
