"""Our transforms as objects of `itk`, which is imported only here and on demand because it takes seconds."""

from typing import Any

import numpy as np
import SimpleITK as sitk
lazy import itk

from itk_pgreg.transforms.tps import Spline


def kernel_transform(spline: Spline) -> Any:
    """A spline between physical points, in NumPy's axis order, as an `itk` kernel transform."""
    dimension = spline.source.shape[1]
    kind = itk.ThinPlateR2LogRSplineKernelTransform if dimension == 2 else itk.ThinPlateSplineKernelTransform
    transform = kind[itk.D, dimension].New()
    for landmarks, points in (
        (transform.GetSourceLandmarks(), spline.source),
        (transform.GetTargetLandmarks(), spline.target),
    ):
        landmarks.SetPoints(itk.vector_container_from_array(points[:, ::-1].astype(float).flatten()))
    transform.ComputeWMatrix()  # without it, TransformPoint crashes the process
    return transform


def to_itk_image(image: sitk.Image) -> Any:
    converted = itk.image_from_array(sitk.GetArrayFromImage(image), is_vector=image.GetNumberOfComponentsPerPixel() > 1)
    converted.SetSpacing(image.GetSpacing())
    converted.SetOrigin(image.GetOrigin())
    converted.SetDirection(itk.matrix_from_array(np.reshape(image.GetDirection(), (image.GetDimension(), -1))))
    return converted


def to_itk_transform(composite: sitk.CompositeTransform) -> Any:
    """A composite of affine maps and displacement fields."""
    dimension = composite.GetDimension()
    result = itk.CompositeTransform[itk.D, dimension].New()
    for k in range(composite.GetNumberOfTransforms()):
        step = composite.GetNthTransform(k)
        if isinstance(step, sitk.DisplacementFieldTransform):
            converted = itk.DisplacementFieldTransform[itk.D, dimension].New()
            converted.SetDisplacementField(to_itk_image(step.GetDisplacementField()))
        else:
            converted = itk.AffineTransform[itk.D, dimension].New()
            converted.SetMatrix(itk.matrix_from_array(np.reshape(step.GetMatrix(), (dimension, -1))))
            converted.SetTranslation(step.GetTranslation())
        result.AddTransform(converted)
    return result
