"""DICOM pixels, as plane images and volumes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import generate_fragments
from pydicom.pixels import apply_color_lut
from pydicom.uid import UID, ImplicitVRLittleEndian, JPEGExtended12Bit, RLELossless, SecondaryCaptureImageStorage

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.codestreams import Claim, claim_of
from itk_pgreg.io.dicom.calibration import SPACING_TAGS, Spacing, is_tomogram, spacing_of
from itk_pgreg.io.dicom.codes import hand_of
from itk_pgreg.io.dicom.header import check_is_image, discreet, functional_groups, numbers, open_dataset, size_of
from itk_pgreg.io.dicom.placement import VOLUME_MODALITIES, Planes
from itk_pgreg.io.images.itk_files import geometry_in_itk, itk_path
from itk_pgreg.io.raster import Geometry, Raster, check_size, storable

_PIXEL_MODULE = (
    "Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation",
    "PlanarConfiguration", "NumberOfFrames", "PhotometricInterpretation",
    "PixelData", "FloatPixelData", "DoubleFloatPixelData",
)  # fmt: skip
_PLACE_OF_PLANE = (
    "SOPClassUID", "Modality", *SPACING_TAGS, "ImagePositionPatient", "ImageOrientationPatient",
    "DetectorInformationSequence",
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
    # ITK decodes the whole JPEG family, which pydicom does only with a plug-in that is under the GPL.
    if syntax.is_compressed and syntax != RLELossless:  # ITK garbles 16-bit colour in RLE
        with _file_for_itk(bare) as path:
            values = sitk.GetArrayFromImage(sitk.ReadImage(itk_path(path), imageIO="GDCMImageIO"))
        return values[0] if len(values) == 1 else values
    return bare.pixel_array


def _claims(pixel_data: bytes) -> list[Claim]:
    """Of each fragment that begins a frame. Its stream's header may run on into the next fragment."""
    fragments = list(generate_fragments(pixel_data))
    if not any(fragments[1:]):  # the first is the offset table
        raise EOFError
    data = b"".join(fragments)
    return [claim for start in accumulate(map(len, fragments)) if (claim := claim_of(data, start))]


@contextmanager
def _file_for_itk(bare: Dataset) -> Iterator[Path]:
    """A temporary file of compressed pixels, once their streams are known to claim no more than the header."""
    for claim in _claims(bare.PixelData):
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


def _geometry_in_itk(dataset: Dataset, path: Path) -> Geometry | None:
    """The geometry that ITK gives the file. It complains of 12-bit JPEG even when it reads only the header."""
    plain = len(size_of(dataset)[0]) == 2 and "SharedFunctionalGroupsSequence" not in dataset
    if _syntax_of(dataset) != JPEGExtended12Bit or not plain:
        return geometry_in_itk(path, "GDCMImageIO", "user")
    with _file_for_itk(_bare(dataset, _PIXEL_MODULE + _PLACE_OF_PLANE)) as copy:
        return geometry_in_itk(copy, "GDCMImageIO", "user")


def _grey_values(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    """After rescaling, with MONOCHROME1 turned over as ITK does it, and padding as dark as the darkest pixel."""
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


def _values_of(dataset: Dataset) -> tuple[np.ndarray, np.ndarray | None]:
    """``(channels, *shape)``; and the stored numbers, if they are shown through a palette or turned over."""
    size, channels = size_of(dataset)
    if channels not in (1, 3):
        raise InputError("its pixels are neither grey nor colour")
    with discreet("its DICOM pixels are missing, cut short or undecodable"):
        stored = storable(_stored_values(dataset))
    if stored.shape != size[::-1] + (channels,) * (channels > 1):
        raise InputError(_OTHER_SIZE)
    if channels == 3:
        return np.moveaxis(stored, -1, 0), None
    if stored.dtype.kind != "f" and (spare := 8 * stored.itemsize - dataset.BitsStored) > 0:
        stored = (stored << spare) >> spare  # old files keep overlays in the spare bits
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.moveaxis(apply_color_lut(stored, dataset), -1, 0)[:3], stored[None]
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    return _grey_values(dataset, stored)[None], stored[None] if inverted else None


def raster_of(dataset: Dataset, path: Path | None = None) -> Raster:
    """A one-file image. If it is in a file, a plane takes its origin and direction from the frame that ITK gives."""
    with discreet():
        check_is_image(dataset)
        size, channels = size_of(dataset)
        check_size(size, channels)
        planes, spacing = Planes.of(dataset), spacing_of(dataset)
        if len(size) > 2 and not planes and not _is_older_volume(dataset):
            raise InputError(f"holds {size[2]} frames, where one image was expected")
        values, indices = _values_of(dataset)
        in_itk = _geometry_in_itk(dataset, path) if path else None
        if len(size) == 2:
            return Raster(values, _plane(size[::-1], spacing, planes, in_itk), indices, hand=hand_of(dataset))
        if not planes:
            if not in_itk:
                raise InputError(f"holds {size[2]} frames and not their places; give it as a file that ITK can open")
            return Raster(values, _volume(size[::-1], in_itk.to_file, spacing), indices)
        _check_one_spacing([numbers(g, "PixelSpacing", 2) for g in functional_groups(dataset, "PixelMeasuresSequence")])
        order, frame = planes.stacked(spacing.steps, "frames of this DICOM file")
        geometry = _volume(size[::-1], frame, spacing)
        if order is not None:  # ITK leaves the frames as they are stored, and no transform fits such a grid
            return Raster(values[:, order], geometry, None if indices is None else indices[:, order])
        return Raster(values, replace(geometry, to_file=in_itk.to_file) if in_itk else geometry, indices)


def _is_older_volume(dataset: Dataset) -> bool:
    """Whether its frames are slices by the kind of image, which gives no place for each."""
    enhanced = "PerFrameFunctionalGroupsSequence" in dataset
    return not enhanced and (dataset.get("Modality") in VOLUME_MODALITIES or is_tomogram(dataset))


def _plane(shape: tuple[int, ...], spacing: Spacing, planes: Planes | None, in_itk: Geometry | None) -> Geometry:
    if in_itk is None:
        frame = affine.matrix(np.diag(spacing.steps))
        to_patient = planes.first(spacing.steps) if planes else None
        return Geometry(shape, frame, frame, spacing.calibration, spacing.mm, to_patient=to_patient)
    frame = affine.matrix(in_itk.axes / in_itk.spacing_mm * spacing.steps, in_itk.to_file[:-1, -1])
    to_patient = in_itk.to_patient if planes else None  # Slicer reads through ITK
    return Geometry(shape, in_itk.to_file, frame, spacing.calibration, spacing.mm, to_patient=to_patient)


def read_dicom(files: Sequence[Path]) -> Raster:
    """One file, or the ordered slices of a series."""
    if len(files) == 1:
        return raster_of(open_dataset(files[0]), files[0])
    with discreet("damaged DICOM series"):
        first = open_dataset(files[0])
        check_is_image(first)
        check_size((first.Columns, first.Rows, len(files)), first.get("SamplesPerPixel", 1))
        places, spacings, slices = [], [], []
        for dataset in map(open_dataset, files):
            if size_of(dataset) != size_of(first) or len(size_of(first)[0]) > 2 or not (place := Planes.of(dataset)):
                raise InputError("the files of this DICOM series are not single slices of one size, each with a place")
            places.append(place)
            spacings.append(spacing_of(dataset))
            slices.append(_values_of(dataset)[0])
        _check_one_spacing([spacing.steps for spacing in spacings])
        order, frame = Planes.joined(places).stacked(spacings[0].steps, "slices of this DICOM series")
        values = np.stack(slices if order is None else [slices[k] for k in order], 1)
        return Raster(values, _volume(values.shape[1:], frame, spacings[0]))


def _check_one_spacing(spacings: Sequence[np.ndarray | None]) -> None:
    stated = np.array([steps for steps in spacings if steps is not None])
    if not np.allclose(stated, stated[:1], rtol=1e-3, atol=0):
        raise InputError("its slices have pixels of different sizes")


def _volume(shape: tuple[int, ...], frame: np.ndarray, spacing: Spacing) -> Geometry:
    spacing_mm = np.linalg.norm(frame[:-1, :-1], axis=0) * (np.nan if spacing.calibration == "none" else 1)
    return Geometry(shape, frame, frame, spacing.calibration, spacing_mm)
