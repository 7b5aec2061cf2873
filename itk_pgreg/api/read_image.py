"""`read_image`: any supported file as a SimpleITK image."""

import os

import SimpleITK as sitk

from itk_pgreg.study.sources import read_one


def read_image(path: str | os.PathLike) -> sitk.Image:
    """Read a file, or the folder of a DICOM series, with its true calibration and none of its header.

    A DICOM radiograph comes as a plane image, bright where dense. A spacing that comes from dpi is dropped.
    """
    return read_one(path).image()
