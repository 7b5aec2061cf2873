"""Image objects of `itk`, SimpleITK, nibabel, pydicom and NumPy as rasters."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
lazy import itk

from itk_pgreg.errors import InputError
from itk_pgreg.io.images.reading import read_raster
from itk_pgreg.io.raster import Raster, check_size, storable
from itk_pgreg.io.scan import files_of
from itk_pgreg.io.text import naming
lazy from itk_pgreg.io.dicom.calibration import spacing_in_metadata
lazy from itk_pgreg.io.dicom.pixels import raster_of as raster_of_dataset
lazy from itk_pgreg.io.images.nifti import raster_of as raster_of_nibabel


def library_of(image: Any) -> str:
    """``itk``, ``nibabel``, ``numpy`` or ``pydicom``; anything else is served as ``SimpleITK``."""
    packages = {kind.__module__.split(".")[0] for kind in type(image).__mro__}
    return next((name for name in ("itk", "nibabel", "numpy", "pydicom") if name in packages), "SimpleITK")


def read_one(image: Any) -> Raster:
    """One image, given as an object, a file or the folder of one DICOM series. Errors name it."""
    files = files_of(image) if isinstance(image, str | os.PathLike) else ()
    with naming(image if files else "the image"):
        return read_raster(files) if files else raster_of(image)


def raster_of(image: Any) -> Raster:
    """An image object of any supported library. An array is ``[z,] y, x``, with colour last."""
    library = library_of(image)
    if library == "pydicom":
        return raster_of_dataset(image)
    if library == "nibabel":
        return raster_of_nibabel(image)
    if library == "numpy":
        raster = _raster_of_array(image)
    elif library == "itk":
        raster = Raster.of(_from_itk(image))
    elif isinstance(image, sitk.Image):
        raster = _raster_of_simpleitk(image)
    else:
        raise InputError(f"a {type(image).__name__} is not an image or a path")
    frame = raster.geometry.to_file  # an object that nobody has placed has the identity
    return replace(raster, placed=bool(raster.segment_fields) or not np.array_equal(frame, np.eye(len(frame))))


def _raster_of_simpleitk(image: sitk.Image) -> Raster:
    """ITK often takes the wrong spacing tag of a radiograph."""
    raster = Raster.of(image)
    if image.HasMetaDataKey("0008|0016") and len(raster.geometry.shape) == 2 and (found := spacing_in_metadata(image)):
        return replace(raster, geometry=replace(raster.geometry, calibration=found.calibration, spacing_mm=found.mm))
    return raster


def _raster_of_array(array: np.ndarray) -> Raster:
    colour = array.ndim > 2 and array.shape[-1] in (3, 4)
    if array.ndim - colour not in (2, 3) or array.dtype.kind not in "buif" or not array.size:
        raise InputError(f"an array of {array.dtype} with shape {array.shape} is not an image")
    check_size(array.shape)
    raster = Raster.of(sitk.GetImageFromArray(storable(array), isVector=colour), "none")
    return replace(raster, geometry=replace(raster.geometry, to_patient=None))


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
