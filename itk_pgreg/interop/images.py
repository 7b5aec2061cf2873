"""Our images as objects of the caller's library. `io.images.objects` reads such objects."""

from typing import Any

import numpy as np
import SimpleITK as sitk
lazy import nibabel

from itk_pgreg.imaging import affine
from itk_pgreg.interop.itk_objects import to_itk_image
from itk_pgreg.io.images.objects import library_of, raster_of
from itk_pgreg.io.raster import frame_of
lazy from itk_pgreg.io.images.nifti import RAS_TO_LPS

__all__ = ["in_library", "library_of", "raster_of"]


def in_library(image: sitk.Image, library: str) -> Any:
    """`image` as an object of the library that `library_of` named. DICOM callers get SimpleITK."""
    if library == "itk":
        return to_itk_image(image)
    if library == "numpy":
        return sitk.GetArrayFromImage(image)
    if library == "nibabel":
        volume = image if image.GetDimension() == 3 else sitk.JoinSeries([image])
        array = sitk.GetArrayFromImage(image)
        if (components := image.GetNumberOfComponentsPerPixel()) > 1:
            array = np.moveaxis(array, -1, 0).reshape(components, 1, *volume.GetSize()[::-1])
        return nibabel.Nifti1Image(array.T, RAS_TO_LPS @ affine.reverse_axes(frame_of(volume)), dtype=array.dtype)
    return image
