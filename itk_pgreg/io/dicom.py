"""DICOM pixels, as plane images and volumes."""

import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, ImplicitVRLittleEndian, RLELossless, SecondaryCaptureImageStorage

from itk_pgreg.core import affine
from itk_pgreg.core.errors import InputError
from itk_pgreg.io.dicom_header import (
    VOLUME_MODALITIES,
    check_is_image,
    discreet,
    functional_group,
    numbers,
    open_dataset,
    spacing_of,
)
from itk_pgreg.io.itk_files import frame_in_itk, header_of
from itk_pgreg.io.raster import Geometry, Raster, check_size

_OLD_PYDICOM = pydicom.__version__.startswith("2.")
_colours = import_module("pydicom.pixel_data_handlers" if _OLD_PYDICOM else "pydicom.pixels")
_PIXEL_MODULE = (
    "Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation",
    "PlanarConfiguration", "NumberOfFrames", "PhotometricInterpretation", "PixelData",
)  # fmt: skip


def _stored_values(dataset: Dataset) -> np.ndarray:
    """The stored values, with colour as RGB. They are decoded from a copy that has nothing but the pixels."""
    syntax = getattr(dataset, "file_meta", Dataset()).get("TransferSyntaxUID", ImplicitVRLittleEndian)
    bare = Dataset({dataset[tag].tag: dataset[tag] for tag in _PIXEL_MODULE if tag in dataset})
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    if not bare.PixelData:
        raise EOFError
    if syntax.is_compressed and syntax != RLELossless:  # ITK garbles 16-bit colour in RLE
        return _decompress(bare)
    if bare.PhotometricInterpretation.startswith("YBR") and _OLD_PYDICOM:
        return _colours.convert_color_space(bare.pixel_array, "YBR_FULL", "RGB")
    return bare.pixel_array


def _decompress(bare: Dataset) -> np.ndarray:
    """ITK decodes the whole JPEG family, which pydicom does only with a plug-in that is under the GPL."""
    if bare.PhotometricInterpretation in ("MONOCHROME1", "PALETTE COLOR"):  # or ITK would apply them
        bare.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
    bare.preamble = bytes(128)
    bare.file_meta.FileMetaInformationGroupLength = 0
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = SecondaryCaptureImageStorage
    bare.SOPInstanceUID = bare.file_meta.MediaStorageSOPInstanceUID = UID("2.25.1")
    with tempfile.TemporaryDirectory() as folder:
        pydicom.dcmwrite(Path(folder, "pixels.dcm"), bare)
        reader = header_of(Path(folder, "pixels.dcm"), "GDCMImageIO")
        check_size(reader.GetSize(), reader.GetNumberOfComponents())
        values = sitk.GetArrayFromImage(reader.Execute())
    return values[0] if len(values) == 1 else values


def _grey_values(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    """After rescaling, with MONOCHROME1 turned over as ITK does it, and padding as dark as the darkest pixel."""
    if (spare := 8 * stored.itemsize - dataset.BitsStored) > 0:  # old files keep overlays in the spare bits
        stored = (stored << spare) >> spare
    values = stored
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = ~stored if dataset.PixelRepresentation else stored.dtype.type(2**dataset.BitsStored - 1) - stored
    rescale = functional_group(dataset, "PixelValueTransformationSequence")
    slope, intercept = numbers(rescale, "RescaleSlope", 1), numbers(rescale, "RescaleIntercept", 1)
    if slope is not None and intercept is not None and slope[0] and (slope[0], intercept[0]) != (1, 0):
        values = values * np.float32(slope[0]) + np.float32(intercept[0])
    if (first := numbers(dataset, "PixelPaddingValue", 1)) is not None:
        last = numbers(dataset, "PixelPaddingRangeLimit", 1)
        limits = np.sort(np.r_[first, first if last is None else last].astype(np.int64).astype(stored.dtype))
        padding = (stored >= limits[0]) & (stored <= limits[1])
        values = values if padding.all() else np.where(padding, values[~padding].min(), values)
    return values


def _pixels_of(dataset: Dataset) -> np.ndarray:
    """``(channels, *shape)``."""
    check_is_image(dataset)
    frames, channels = int(dataset.get("NumberOfFrames") or 1), dataset.get("SamplesPerPixel", 1)
    check_size((dataset.Columns, dataset.Rows, frames)[: 2 + (frames > 1)], channels)
    if frames > 1 and dataset.get("Modality") not in VOLUME_MODALITIES:
        raise InputError(f"holds {frames} frames, where one image was expected")
    with discreet("its DICOM pixels are missing, cut short or undecodable"):
        stored = _stored_values(dataset)
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    if channels == 3:
        return np.moveaxis(stored, -1, 0)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.moveaxis(_colours.apply_color_lut(stored, dataset), -1, 0)[:3]
    return _grey_values(dataset, stored)[None]


def raster_of(dataset: Dataset, path: Path | None = None) -> Raster:
    """A one-file image. If it is in a file, it takes its origin and direction from the frame that ITK gives that."""
    with discreet():
        pixels, (_, calibration, spacing) = _pixels_of(dataset), spacing_of(dataset)
        to_file = frame_in_itk(path, "GDCMImageIO") if path else None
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
            if int(dataset.get("NumberOfFrames") or 1) > 1:
                raise InputError("a slice of this DICOM series holds several frames")
            positions.append(dataset.ImagePositionPatient)
            planes.append(_pixels_of(dataset))
        origins = np.array(positions, float)
        step = (origins[-1] - origins[0]) / (len(files) - 1)
        if np.linalg.norm(np.diff(origins, axis=0) - step, axis=1).max() > 0.1 * np.linalg.norm(step):
            raise InputError("the slices of this DICOM series are unevenly spaced: some are missing or repeated")
        across, down = np.reshape(np.array(first.ImageOrientationPatient, float), (2, 3))
        _, calibration, spacing = spacing_of(first)
        dy, dx = np.nan_to_num(spacing, nan=1)
        frame = affine.reverse_axes(affine.matrix(np.c_[dx * across, dy * down, step], origins[0]))
        return _volume(np.stack(planes, 1), frame, calibration)


def _volume(pixels: np.ndarray, frame: np.ndarray, calibration: str) -> Raster:
    spacing = np.linalg.norm(frame[:-1, :-1], axis=0) * (np.nan if calibration == "none" else 1)
    return Raster(pixels, Geometry(pixels.shape[1:], frame, frame, calibration, spacing))
