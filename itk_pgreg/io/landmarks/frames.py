"""The frames in which landmark files give their points, and the maps between them and the stored grid."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.raster import Geometry

Frame = Literal["pixels", "upward", "millimetres", "LPS", "RAS"]
"""``upward`` is pixels with tpsDig's y. ``LPS`` is the frame in which ITK and Slicer read the image's file."""


@dataclass(frozen=True)
class Placed:
    """A point as a file gives it.

    Attributes
    ----------
    where : the place in the file, for messages.
    image : as the file spells it, or None in a file for one image.
    coordinates : ``(x, y[, z])``; all NaN if the point is missing.
    """

    where: str
    image: str | None
    landmark: str
    coordinates: tuple[float, ...]
    frame: Frame
    curve: str = ""
    transferred: bool = False


def _grid_to_millimetres(geometry: Geometry) -> np.ndarray:
    steps = np.linalg.norm(geometry.to_physical[:-1, :-1], axis=0)
    own_spacing = np.allclose(steps, geometry.spacing_mm, rtol=1e-6, atol=0)
    return geometry.to_physical if own_spacing else affine.matrix(np.diag(geometry.spacing_mm))


def to_millimetres(geometry: Geometry, points: np.ndarray) -> np.ndarray:
    """Stored-grid indices ``(..., D)`` in mm, both in NumPy's axis order; NaN if the image is not calibrated.

    This is the physical point, or the index times the spacing where a user's scale has replaced the image's own.
    """
    return affine.apply(_grid_to_millimetres(geometry), points)


def _grid_to_frame(geometry: Geometry, frame: Frame) -> np.ndarray:
    dimension = len(geometry.shape)
    if frame == "upward":
        if dimension != 2:
            raise InputError("a .tps file holds points of plane images, and this is a volume")
        return affine.matrix(np.diag([-1.0, 1]), np.array([geometry.shape[0], 0]))
    if frame == "millimetres":
        if geometry.calibration == "none":
            raise InputError("the points are in mm, but the image has no calibration; give pixels as x,y, or --scale")
        return _grid_to_millimetres(geometry)
    if frame == "RAS":
        return np.diag([1.0, -1, -1, 1][3 - dimension :]) @ geometry.to_file
    return geometry.to_file if frame == "LPS" else np.eye(dimension + 1)


def to_grid(geometry: Geometry, coordinates: np.ndarray, frame: Frame) -> np.ndarray:
    """A file's ``(n, 3)`` coordinates ``(x, y, z)`` as indices in NumPy's order. An absent z is NaN."""
    dimension, to_frame = len(geometry.shape), _grid_to_frame(geometry, frame)
    if (np.abs(coordinates) > 1e15).any():  # or it could overflow, and pass for a missing point
        raise InputError("a coordinate is far too large")
    depths = coordinates[~np.isnan(coordinates[:, 0]), 2]
    if dimension == 3 and np.isnan(depths).any():
        raise InputError("the image is a volume, and a point has no z")
    # Slicer puts a plane image at any depth, but all its points at the same one.
    if dimension == 2 and len(depths) and np.ptp(np.nan_to_num(depths)) > 1:
        raise InputError("the points differ in z, but the image is a plane")
    return affine.apply(np.linalg.inv(to_frame), coordinates[:, dimension - 1 :: -1])


def from_grid(geometry: Geometry, points: np.ndarray, frame: Frame) -> np.ndarray:
    """Indices ``(..., D)`` in NumPy's order as a file's ``(x, y[, z])``."""
    return affine.apply(_grid_to_frame(geometry, frame), points)[..., ::-1]
