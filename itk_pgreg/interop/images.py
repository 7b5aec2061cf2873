"""Image objects of `itk`, SimpleITK, nibabel, pydicom and NumPy, to our rasters and back."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
lazy import itk
lazy import nibabel

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.interop.itk_objects import to_itk_image
from itk_pgreg.io.raster import Raster, check_size, make_image
lazy from itk_pgreg.io.dicom import pixels as dicom_pixels
lazy from itk_pgreg.io.dicom.header import spacing_in_metadata

_NIFTI_TO_ITK = np.diag([-1.0, -1, 1, 1])  # RAS to LPS
_NIFTI_UNITS = {1: 1e3, 3: 1e-3}  # metres and microns, in mm


def library_of(image: Any) -> str:
    """``itk``, ``nibabel``, ``numpy`` or ``pydicom``; anything else is served as ``SimpleITK``."""
    packages = {kind.__module__.split(".")[0] for kind in type(image).__mro__}
    return next((name for name in ("itk", "nibabel", "numpy", "pydicom") if name in packages), "SimpleITK")


def raster_of(image: Any) -> Raster:
    """An image object of any supported library. An array is ``[z,] y, x``, with colour last."""
    library = library_of(image)
    if library == "pydicom":
        return dicom_pixels.raster_of(image)
    if library == "numpy":
        return _raster_of_array(image)
    if library == "itk":
        return Raster.of(_from_itk(image))
    if library == "nibabel":
        return _in_nifti_units(Raster.of(_from_nibabel(image)), image.header)
    if not isinstance(image, sitk.Image):
        raise InputError(f"a {type(image).__name__} is not an image or a path")
    raster = Raster.of(image)
    # ITK often takes the wrong spacing tag of a radiograph.
    if image.HasMetaDataKey("0008|0016") and raster.pixels.ndim == 3 and (found := spacing_in_metadata(image)):
        return replace(raster, geometry=replace(raster.geometry, calibration=found[0], spacing_mm=found[1]))
    return raster


def _raster_of_array(array: np.ndarray) -> Raster:
    colour = array.ndim > 2 and array.shape[-1] in (3, 4)
    if array.ndim - colour not in (2, 3) or array.dtype.kind not in "buif" or not array.size:
        raise InputError(f"an array of {array.dtype} with shape {array.shape} is not an image")
    check_size(array.shape)
    return Raster.of(sitk.GetImageFromArray(_storable(array), isVector=colour), "none")


def _from_itk(source: Any) -> sitk.Image:
    if not hasattr(source, "GetBufferedRegion"):
        raise InputError(f"a {type(source).__name__} is not an image; of a filter, pass its output")
    pixels = itk.array_view_from_image(source)
    check_size(pixels.shape)
    image = sitk.GetImageFromArray(pixels, isVector=pixels.ndim > source.GetImageDimension())
    image.SetSpacing(tuple(source.GetSpacing()))
    # A cropped itk image keeps its parent's origin, and begins at an index other than zero.
    image.SetOrigin(tuple(source.TransformIndexToPhysicalPoint(source.GetBufferedRegion().GetIndex())))
    image.SetDirection(itk.array_from_matrix(source.GetDirection()).ravel().tolist())
    return image


def _from_nibabel(source: Any) -> sitk.Image:
    """NIfTI keeps time on its fourth axis, and the components of a pixel on its fifth or in a record."""
    check_size(source.shape)
    shape = (*source.shape, 1, 1, 1, 1)[:5]
    if shape[3] > 1 or np.prod(source.shape[5:]) > 1:
        raise InputError(f"has {len(source.shape)} dimensions; images must have 2 or 3")
    try:
        array = np.asanyarray(source.dataobj)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError("its file is missing, damaged or cut short") from error
    if array.dtype.names:
        array = np.stack([array[name] for name in array.dtype.names], -1)
    frame = _NIFTI_TO_ITK @ (source.header.get_best_affine() if source.affine is None else source.affine)
    if not abs(np.linalg.det(frame)) > 0:
        raise InputError("its affine is singular")
    return make_image(_storable(array.reshape(*shape[:3], -1).T), affine.reverse_axes(frame))


def _in_nifti_units(raster: Raster, header: Any) -> Raster:
    """The frame stays the caller's affine, and only measurements follow the header's units."""
    unit = int(header["xyzt_units"]) & 7 if "xyzt_units" in getattr(header, "keys", list)() else 0
    if not (factor := _NIFTI_UNITS.get(unit)):
        return raster
    spacing = factor * np.linalg.norm(raster.geometry.to_physical[:-1, :-1], axis=0)
    return replace(raster, geometry=replace(raster.geometry, calibration="user", spacing_mm=spacing))


def _storable(array: np.ndarray) -> np.ndarray:
    """In a type and byte order that ITK has."""
    kind = {"b1": np.uint8, "f2": np.float32}.get(array.dtype.str[1:], array.dtype.newbyteorder("="))
    return np.ascontiguousarray(array, kind)


def in_library(image: sitk.Image, library: str) -> Any:
    """`image` as an object of the library that `library_of` named. DICOM callers get SimpleITK."""
    if library == "itk":
        return to_itk_image(image)
    if library == "numpy":
        return sitk.GetArrayFromImage(image)
    if library == "nibabel":
        volume = image if image.GetDimension() == 3 else sitk.JoinSeries([image])
        frame = affine.matrix(
            np.reshape(volume.GetDirection(), (3, 3)) * volume.GetSpacing(), np.array(volume.GetOrigin())
        )
        array = sitk.GetArrayFromImage(image)
        if (components := image.GetNumberOfComponentsPerPixel()) > 1:
            array = np.moveaxis(array, -1, 0).reshape(components, 1, *volume.GetSize()[::-1])
        return nibabel.Nifti1Image(array.T, _NIFTI_TO_ITK @ frame, dtype=array.dtype)
    return image
