"""DICOM pixels, as plane images and volumes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, ImplicitVRLittleEndian, JPEGExtended12Bit, RLELossless, SecondaryCaptureImageStorage

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.dicom.header import (
    SPACING_TAGS,
    VOLUME_MODALITIES,
    check_is_image,
    discreet,
    functional_groups,
    numbers,
    open_dataset,
    size_of,
    spacing_of,
)
from itk_pgreg.io.dicom.streams import claims_in
from itk_pgreg.io.images.itk_files import frame_in_itk, itk_path
from itk_pgreg.io.raster import Geometry, Raster, check_size

_OLD_PYDICOM = pydicom.__version__.startswith("2.")
_colours = import_module("pydicom.pixel_data_handlers" if _OLD_PYDICOM else "pydicom.pixels")
_PIXEL_MODULE = (
    "Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation",
    "PlanarConfiguration", "NumberOfFrames", "PhotometricInterpretation", "PixelData",
)  # fmt: skip
_PLACE_OF_PLANE = (
    "SOPClassUID", "Modality", *SPACING_TAGS, "ImagePositionPatient", "ImageOrientationPatient",
    "DetectorInformationSequence", "ImagePlanePixelSpacing",
)  # fmt: skip
_OTHER_SIZE = "damaged DICOM file: its pixels are not of the size that its header gives"


def _syntax_of(dataset: Dataset) -> UID:
    return getattr(dataset, "file_meta", Dataset()).get("TransferSyntaxUID", ImplicitVRLittleEndian)


def _bare(dataset: Dataset, tags: Sequence[str]) -> Dataset:
    """A copy with only these tags, none of which says anything of the patient."""
    bare = Dataset({dataset[tag].tag: dataset[tag] for tag in tags if tag in dataset})
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = _syntax_of(dataset)
    return bare


def _stored_values(dataset: Dataset) -> np.ndarray:
    """The stored values, with colour as RGB."""
    bare, syntax = _bare(dataset, _PIXEL_MODULE), _syntax_of(dataset)
    if not bare.PixelData:
        raise EOFError
    # ITK decodes the whole JPEG family, which pydicom does only with a plug-in that is under the GPL.
    if syntax.is_compressed and syntax != RLELossless:  # ITK garbles 16-bit colour in RLE
        with _file_for_itk(bare) as path:
            values = sitk.GetArrayFromImage(sitk.ReadImage(itk_path(path), imageIO="GDCMImageIO"))
        return values[0] if len(values) == 1 else values
    if bare.PhotometricInterpretation.startswith("YBR") and _OLD_PYDICOM:
        return _colours.convert_color_space(bare.pixel_array, "YBR_FULL", "RGB")
    return bare.pixel_array


@contextmanager
def _file_for_itk(bare: Dataset) -> Iterator[Path]:
    """A temporary file of compressed pixels, once their streams are known to claim no more than the header."""
    for claim in claims_in(bare.PixelData):
        check_size((claim.columns, claim.rows), claim.channels)
        if claim.columns > bare.Columns or claim.rows > bare.Rows or claim.channels > bare.SamplesPerPixel:
            raise InputError(_OTHER_SIZE)
        if claim.twelve_bit_jpeg:  # or ITK first tries its 16-bit decoder, which prints complaints
            for tag, bits in ("BitsAllocated", 12), ("BitsStored", 12), ("HighBit", 11):
                bare.add_new(tag, "US", bits)
    if bare.PhotometricInterpretation in ("MONOCHROME1", "PALETTE COLOR"):  # or ITK would apply them
        bare.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
    bare.preamble = bytes(128)
    bare.file_meta.FileMetaInformationGroupLength = 0
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = bare.get("SOPClassUID", SecondaryCaptureImageStorage)
    bare.SOPInstanceUID = bare.file_meta.MediaStorageSOPInstanceUID = UID("2.25.1")
    with tempfile.TemporaryDirectory() as folder:
        pydicom.dcmwrite(Path(folder, "pixels.dcm"), bare)
        yield Path(folder, "pixels.dcm")


def _frame_of_file(dataset: Dataset, path: Path) -> np.ndarray | None:
    """The frame that ITK gives the file. It complains of 12-bit JPEG even when it reads only the header."""
    plain = len(size_of(dataset)[0]) == 2 and "SharedFunctionalGroupsSequence" not in dataset
    if _syntax_of(dataset) != JPEGExtended12Bit or not plain:
        return frame_in_itk(path, "GDCMImageIO")
    with _file_for_itk(_bare(dataset, _PIXEL_MODULE + _PLACE_OF_PLANE)) as copy:
        return frame_in_itk(copy, "GDCMImageIO")


def _grey_values(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    """After rescaling, with MONOCHROME1 turned over as ITK does it, and padding as dark as the darkest pixel."""
    if (spare := 8 * stored.itemsize - dataset.BitsStored) > 0:  # old files keep overlays in the spare bits
        stored = (stored << spare) >> spare
    values = stored
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = ~stored if dataset.PixelRepresentation else stored.dtype.type(2**dataset.BitsStored - 1) - stored
    rescales = [_rescale(group) for group in functional_groups(dataset, "PixelValueTransformationSequence")]
    if set(rescales) != {(1, 0)}:
        slopes, intercepts = np.array(rescales, np.float32).T.reshape(2, -1, *[1] * (values.ndim - 1))
        values = values * slopes + intercepts
    if (first := numbers(dataset, "PixelPaddingValue", 1)) is not None:
        last = numbers(dataset, "PixelPaddingRangeLimit", 1)
        limits = np.sort(np.r_[first, first if last is None else last].astype(np.int64).astype(stored.dtype))
        padding = (stored >= limits[0]) & (stored <= limits[1])
        if padding.any():  # assigning is several times faster than picking out the other pixels
            values = values.copy()
            values[padding] = values.max()
            values[padding] = values.min()
    return values


def _rescale(group: Dataset) -> tuple[float, float]:
    slope, intercept = numbers(group, "RescaleSlope", 1), numbers(group, "RescaleIntercept", 1)
    return (1, 0) if slope is None or intercept is None or not slope[0] else (slope[0], intercept[0])


def _pixels_of(dataset: Dataset) -> np.ndarray:
    """``(channels, *shape)``."""
    check_is_image(dataset)
    size, channels = size_of(dataset)
    check_size(size, channels)
    if len(size) > 2 and dataset.get("Modality") not in VOLUME_MODALITIES:
        raise InputError(f"holds {size[2]} frames, where one image was expected")
    if channels not in (1, 3):
        raise InputError("its pixels are neither grey nor colour")
    with discreet("its DICOM pixels are missing, cut short or undecodable"):
        stored = _stored_values(dataset)
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    if stored.shape != size[::-1] + (channels,) * (channels > 1):
        raise InputError(_OTHER_SIZE)
    if channels == 3:
        return np.moveaxis(stored, -1, 0)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.moveaxis(_colours.apply_color_lut(stored, dataset), -1, 0)[:3]
    return _grey_values(dataset, stored)[None]


def raster_of(dataset: Dataset, path: Path | None = None) -> Raster:
    """A one-file image. If it is in a file, it takes its origin and direction from the frame that ITK gives that."""
    with discreet():
        pixels, (_, calibration, spacing) = _pixels_of(dataset), spacing_of(dataset)
        places = [numbers(g, "ImagePositionPatient", 3) for g in functional_groups(dataset, "PlanePositionSequence")]
        if len(places) > 1 and all(place is not None for place in places):
            _even_step(np.array(places), "frames of this DICOM file")
        to_file = _frame_of_file(dataset, path) if path else None
        if pixels.ndim > 3:
            if to_file is None:
                raise InputError(f"holds {pixels.shape[1]} frames; give a volume as a file that ITK can open")
            return _volume(pixels, to_file, calibration)
        frame = np.eye(3) if to_file is None else to_file
        direction = frame[:-1, :-1] / np.linalg.norm(frame[:-1, :-1], axis=0)
        to_physical = affine.matrix(direction * np.nan_to_num(spacing, nan=1), frame[:-1, -1])
        to_file = to_physical if to_file is None else to_file
        return Raster(pixels, Geometry(pixels.shape[1:], to_file, to_physical, calibration, spacing))


def read_dicom(files: Sequence[Path]) -> Raster:
    """One file, or the ordered slices of a series."""
    if len(files) == 1:
        return raster_of(open_dataset(files[0]), files[0])
    with discreet("damaged DICOM series"):
        first = open_dataset(files[0])
        check_is_image(first)
        check_size((first.Columns, first.Rows, len(files)), first.get("SamplesPerPixel", 1))
        positions, planes = [], []
        for dataset in map(open_dataset, files):
            if len(size_of(dataset)[0]) > 2:
                raise InputError("a slice of this DICOM series holds several frames")
            positions.append(dataset.ImagePositionPatient)
            planes.append(_pixels_of(dataset))
        origins = np.array(positions, float)
        step = _even_step(origins, "slices of this DICOM series")
        across, down = np.reshape(np.array(first.ImageOrientationPatient, float), (2, 3))
        _, calibration, spacing = spacing_of(first)
        dy, dx = np.nan_to_num(spacing, nan=1)
        frame = affine.reverse_axes(affine.matrix(np.c_[dx * across, dy * down, step], origins[0]))
        return _volume(np.stack(planes, 1), frame, calibration)


def _even_step(origins: np.ndarray, what: str) -> np.ndarray:
    step = (origins[-1] - origins[0]) / (len(origins) - 1)
    if np.linalg.norm(np.diff(origins, axis=0) - step, axis=1).max() >= 0.1 * np.linalg.norm(step):
        raise InputError(f"the {what} are unevenly spaced: some are missing or repeated")
    return step


def _volume(pixels: np.ndarray, frame: np.ndarray, calibration: str) -> Raster:
    spacing = np.linalg.norm(frame[:-1, :-1], axis=0) * (np.nan if calibration == "none" else 1)
    return Raster(pixels, Geometry(pixels.shape[1:], frame, frame, calibration, spacing))
