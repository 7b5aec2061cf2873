"""Between SimpleITK, which is LPS, and MRML nodes, which are RAS. A plane image is a volume of one slice."""

from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

FLIP = np.diag([-1.0, -1, 1, 1])
"""LPS to RAS, and back."""


def padded(points: np.ndarray) -> np.ndarray:
    """Points ``(..., D)`` with a z of 0 if they have none."""
    return np.pad(points, [(0, 0)] * (points.ndim - 1) + [(0, 3 - points.shape[-1])])


def moved(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return padded(points) @ matrix[:3, :3].T + matrix[:3, 3]


def matrix_of(linear: Any, offset: Any) -> np.ndarray:
    """The ``(4, 4)`` form of an affine map of the plane or of space."""
    matrix, dimension = np.eye(4), len(offset)
    matrix[:dimension, :dimension], matrix[:dimension, 3] = np.reshape(linear, (dimension, -1)), offset
    return matrix


def pixel_to_lps(image: sitk.Image) -> np.ndarray:
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    return matrix_of(direction * image.GetSpacing(), image.GetOrigin())


def pixel_to_ras(volume: Any) -> np.ndarray:
    """From pgreg's pixel coordinates, which leave out an axis of one slice, to a volume's own RAS."""
    volume.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
    order = np.argsort(np.array(volume.GetImageData().GetDimensions()) == 1, kind="stable")
    return slicer.util.arrayFromVTKMatrix(matrix)[:, [*order, 3]]


def image_of(volume: Any) -> sitk.Image:
    """A volume's pixels and geometry, without any transform that it lies under."""
    data = volume.GetImageData()
    shape, channels = [n for n in data.GetDimensions()[::-1] if n > 1], data.GetNumberOfScalarComponents()
    pixels = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars()).reshape(shape + [channels] * (channels > 1))
    image, frame = sitk.GetImageFromArray(pixels, isVector=channels > 1), FLIP @ pixel_to_ras(volume)
    spacing = np.linalg.norm(frame[:3, : len(shape)], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(frame[: len(shape), 3].tolist())
    if len(shape) == 3 or np.allclose(frame[2, :2], 0):  # a plane that is not axial has no direction in 2D
        image.SetDirection((frame[: len(shape), : len(shape)] / spacing).ravel().tolist())
    return image


def _image_data(array: np.ndarray, size: tuple[int, ...]) -> vtk.vtkImageData:
    data = vtk.vtkImageData()
    data.SetDimensions(*(*size, 1)[:3])
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.reshape(np.prod(size), -1), deep=True))
    return data


def add_volume(scene: Any, image: sitk.Image, name: str) -> Any:
    kind = "Vector" if image.GetNumberOfComponentsPerPixel() > 1 else "Scalar"
    volume = scene.AddNewNodeByClass(f"vtkMRML{kind}VolumeNode", name)
    volume.SetAndObserveImageData(_image_data(sitk.GetArrayViewFromImage(image), image.GetSize()))
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP @ pixel_to_lps(image)))
    volume.CreateDefaultDisplayNodes()
    return volume


def add_transform(scene: Any, atlas_to_image: sitk.CompositeTransform, image_to_ras: np.ndarray, name: str) -> Any:
    """A node that puts a volume onto the atlas. `image_to_ras` takes the image's physical points to the volume's.

    It is built here because Slicer interpolates a field from a file cubically, and ours is linear.
    """
    affine, field = atlas_to_image.GetNthTransform(0), atlas_to_image.GetNthTransform(1).GetDisplacementField()
    data = _image_data(moved(FLIP, sitk.GetArrayFromImage(field)), field.GetSize())
    data.SetSpacing(*(*field.GetSpacing(), 1)[:3])
    data.SetOrigin(*moved(FLIP, np.array(field.GetOrigin())))
    grid = slicer.vtkOrientedGridTransform()
    grid.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(FLIP))
    grid.SetDisplacementGridData(data)
    grid.SetInterpolationModeToLinear()
    linear = vtk.vtkTransform()
    linear.SetMatrix((image_to_ras @ matrix_of(affine.GetMatrix(), affine.GetTranslation()) @ FLIP).ravel())
    whole = vtk.vtkGeneralTransform()
    whole.Concatenate(linear)
    whole.Concatenate(grid)
    node = scene.AddNewNodeByClass("vtkMRMLTransformNode", name)
    node.SetAndObserveTransformFromParent(whole)
    return node
