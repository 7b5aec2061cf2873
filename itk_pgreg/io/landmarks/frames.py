"""The frames in which landmark files give their points, and the maps between them and the stored grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.raster import Geometry

Frame = Literal["pixels", "upward", "imagej", "millimetres", "LPS", "RAS"]
"""``upward`` is pixels with tpsDig's y. ``imagej`` is the pixel index times the size of a pixel in some unit.
``LPS`` is the frame in which Slicer shows the image."""
PIXEL_FRAMES = ("pixels", "upward", "imagej")
READINGS = ("stored", "viewed", "flipped", "viewed-flipped")
"""What pixel coordinates may mean: on the stored grid, or on the picture as a viewer turns it by its EXIF code, and
each with y running the other way than the format says."""
OFF_PLANE = 1.0
"""How much the depths of a plane image's points may differ, in mm or slices."""


@dataclass(frozen=True)
class Placed:
    """A point as a file gives it.

    Attributes
    ----------
    where : the place in the file, for messages.
    image : as the file spells it, or None in a file for one image.
    coordinates : ``(x, y[, z])``; all NaN if the point is missing.
    source : the table's ``source`` cell in lower case, or None if it has no such column.
    notes : the user's own columns, by heading. Those of a wide table belong to the whole image: `wide_notes`.
    unit : of ``imagej`` coordinates, if the file states it.
    corner : pixels count from the corner of the first pixel, and not from its centre.
    viewed : the tool turns a photograph by its EXIF code.
    size : the ``(width, height)`` of the picture that was marked, if the file states it.
    alias : another spelling of the image, to try if the first names none.
    edition : the table's ``edition`` cell, which says what it was when we wrote it.
    millimetres : the same point in mm, where a table gives both.
    """

    where: str
    image: str | None
    landmark: str
    coordinates: tuple[float, ...]
    frame: Frame
    curve: str = ""
    source: str | None = None
    notes: Mapping[str, str] | None = None
    wide_notes: Mapping[str, str] | None = None
    unit: str = ""
    corner: bool = False
    viewed: bool = False
    size: tuple[float, ...] | None = None
    alias: str = ""
    edition: str | None = None
    millimetres: tuple[float, ...] = ()

    @property
    def transferred(self) -> bool:
        return self.source == "transferred"


class OtherContent(InputError):
    """A file with a suffix that many programs use, which holds something else than landmarks."""


def coordinates_of(points: Sequence[Placed]) -> np.ndarray:
    """``(n, 3)``. An absent z is NaN."""
    return np.array([(*placed.coordinates, math.nan)[:3] for placed in points])


def _grid_to_millimetres(geometry: Geometry) -> np.ndarray:
    steps = np.linalg.norm(geometry.to_physical[:-1, :-1], axis=0)
    own_spacing = np.allclose(steps, geometry.spacing_mm, rtol=1e-6, atol=0)
    return geometry.to_physical if own_spacing else affine.matrix(np.diag(geometry.spacing_mm))


def to_millimetres(geometry: Geometry, points: np.ndarray) -> np.ndarray:
    """Stored-grid indices ``(..., D)`` in mm, both in NumPy's axis order; NaN if the image is not calibrated.

    This is the physical point, or the index times the spacing where a user's scale has replaced the image's own.
    """
    return affine.apply(_grid_to_millimetres(geometry), points)


def from_millimetres(geometry: Geometry, points: np.ndarray) -> np.ndarray:
    return affine.apply(np.linalg.inv(_grid_to_millimetres(geometry)), points)


def _grid_to_frame(geometry: Geometry, frame: Frame) -> np.ndarray:
    """For a plane that has a place in space, Slicer's frames take the index ``(0, y, x)``."""
    if frame == "upward":
        return affine.matrix(np.diag([-1.0, 1]), np.array([_height(geometry, "stored", frame), 0]))
    if frame == "millimetres":
        if geometry.calibration == "none":
            raise InputError("the points are in mm, but the image has no calibration; give pixels as x,y, or --scale")
        return _grid_to_millimetres(geometry)
    to_lps = geometry.to_file if geometry.to_patient is None else geometry.to_patient
    return np.diag([1.0, -1, -1, 1][-len(to_lps) :]) @ to_lps if frame == "RAS" else to_lps


def _shown_shape(geometry: Geometry, reading: str) -> tuple[int, ...]:
    return geometry.shape[::-1] if reading.startswith("viewed") and geometry.orientation > 4 else geometry.shape


def _height(geometry: Geometry, reading: str, frame: Frame) -> int:
    """What y upward and y downward add up to. tpsDig's sum is the height; ImageJ's is one less."""
    if frame == "upward" and len(geometry.shape) != 2:
        raise InputError("a .tps file holds points of plane images, and this is a volume")
    return _shown_shape(geometry, reading)[-2] - (frame == "imagej")


def own_reading(geometry: Geometry, placed: Placed) -> str:
    """The reading that the format's rule gives, unless the size that the file states fits only the other one."""
    readings = ("viewed", "stored") if placed.viewed else ("stored", "viewed")
    for reading in readings:
        if placed.size in (None, _shown_shape(geometry, reading)[:-3:-1]):
            return reading
    marked, own = (" x ".join(f"{side:g}" for side in size) for size in (placed.size or (), geometry.shape[::-1]))
    raise InputError(f"the points were placed on a picture of {marked} pixels, and the image has {own}")


def is_turn_open(geometry: Geometry, placed: Placed) -> bool:
    """Whether viewers turn the image, and the file does not show if its pixels are a viewer's."""
    by_size = placed.size is not None and _shown_shape(geometry, "viewed") != geometry.shape
    return geometry.orientation != 1 and not placed.viewed and not by_size


def _from_pixels(geometry: Geometry, indices: np.ndarray, points: Sequence[Placed], reading: str) -> np.ndarray:
    for index, placed in zip(indices, points):
        height = _height(geometry, reading, placed.frame)
        if (placed.frame == "upward") != reading.endswith("flipped"):
            index[-2] = height + (placed.corner and placed.frame == "imagej") - index[-2]
        index[-2:] -= 0.5 * placed.corner
    if not reading.startswith("viewed") or len(geometry.shape) != 2:
        return indices
    # EXIF: codes 5 to 8 swap the axes, and these codes run backwards along the stored y and x.
    backwards = [geometry.orientation in (3, 4, 6, 7), geometry.orientation in (2, 3, 7, 8)]
    swapped = indices[:, ::-1] if geometry.orientation > 4 else indices
    return np.where(backwards, np.array(geometry.shape) - 1 - swapped, swapped)


def to_grid(geometry: Geometry, points: Sequence[Placed], reading: str) -> np.ndarray:
    """Indices ``(n, D)`` in NumPy's order, of points that are all in pixels or all in one physical frame."""
    dimension, frame, coordinates = len(geometry.shape), points[0].frame, coordinates_of(points)
    if (np.abs(coordinates) > 1e15).any():  # or it could overflow, and pass for a missing point
        raise InputError("a coordinate is far too large")
    to_frame = np.eye(dimension + 1) if frame in PIXEL_FRAMES else _grid_to_frame(geometry, frame)
    axes, present = len(to_frame) - 1, ~np.isnan(coordinates[:, 0])
    indices = affine.apply(np.linalg.inv(to_frame), coordinates[:, axes - 1 :: -1])
    if frame in PIXEL_FRAMES:
        indices = _from_pixels(geometry, indices, points, reading)
    if axes == 3 and np.isnan(coordinates[present, 2]).any():
        raise InputError(f"the image is a {'volume' if dimension == 3 else 'plane in space'}, and a point has no z")
    # Slicer puts a plane image at any depth, but all its points at the same one.
    depths = indices[present, 0] if axes == 3 else np.nan_to_num(coordinates[present, 2])
    if dimension == 2 and len(depths) and np.ptp(depths) > OFF_PLANE:
        raise InputError(
            f"the points do not lie in one plane parallel to the image: their depths differ by {np.ptp(depths):.3g} mm"
            if axes == 3
            else "the points differ in z, but the image is a plane"
        )
    return indices[:, -dimension:]


def from_grid(geometry: Geometry, points: np.ndarray, frame: Frame) -> np.ndarray:
    """Indices ``(..., D)`` in NumPy's order as a file's ``(x, y[, z])``, in ``upward`` or a physical frame."""
    to_frame = _grid_to_frame(geometry, frame)
    if len(to_frame) > len(geometry.shape) + 1:
        points = np.insert(points, 0, 0, axis=-1)
    return affine.apply(to_frame, points)[..., ::-1]
