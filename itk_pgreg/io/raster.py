"""An image as it is stored, and where it lies."""

import math
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine

MOST_PIXELS = 400_000_000
LARGEST_FILE = 4 * 2**30
TOO_LONG = f"too large: the limit for a file is {LARGEST_FILE >> 30} GB"
CALIBRATIONS = ("patient", "detector", "user", "none")
# NIfTI keeps no free metadata but this note, which every ITK format with a text header keeps too.
_NOTE_KEY, _NOTE = "ITK_FileNotes", "pgreg calibration: "
_COMMON_DPI = np.array([72, 96, 150, 200, 300, 600, 1200])


@dataclass(frozen=True)
class Geometry:
    """The grid of a stored image. Matrices map indices to physical points, both in NumPy's axis order.

    Attributes
    ----------
    to_file : the frame in which plain ITK reads the file. Transform files use it.
    to_physical : the frame of the caller's object, or of `read_image`. It has the true spacing, if any is known.
    calibration : ``patient``, ``detector``, ``user`` or ``none``.
    spacing_mm : the size of a pixel along each axis; NaN without a calibration.
    orientation : the EXIF code, 1 to 8, by which viewers turn the stored grid to show it.
    to_patient : ``(4, 4)``, for a plane image that has a place in space: from ``(0, y, x)`` to where Slicer shows it.
    """

    shape: tuple[int, ...]
    to_file: np.ndarray
    to_physical: np.ndarray
    calibration: str
    spacing_mm: np.ndarray
    orientation: int = 1
    to_patient: np.ndarray | None = None

    def __post_init__(self) -> None:
        """Refuse a header that would put NaN or infinity into every transform."""
        dimension = len(self.shape)
        if self.calibration not in CALIBRATIONS or self.spacing_mm.shape != (dimension,) or min(self.shape) < 1:
            raise InputError("its header does not describe an image")
        check_size(self.shape[::-1])
        for frame in (self.to_file, self.to_physical):
            if not _is_frame(frame, dimension):
                raise InputError("the spacing, origin or direction in its header is impossible")

    @classmethod
    def of(cls, image: sitk.Image, calibration: str | None = None) -> Geometry:
        """The geometry in an image's header. A spacing of 1, or of a common dpi, calibrates no plane image."""
        frame, spacing = frame_of(image), np.array(image.GetSpacing()[::-1])
        if calibration is None:
            default = np.allclose(spacing, 1) or np.isclose(25.4 / spacing[0], _COMMON_DPI, rtol=1e-4).any()
            calibration = "none" if default and len(spacing) == 2 else "user"
        return cls(image.GetSize()[::-1], frame, frame, calibration, spacing * (np.nan if calibration == "none" else 1))

    @property
    def axes(self) -> np.ndarray:
        """The physical step along each stored axis, as columns. Only their directions and ratios are trusted."""
        return (self.to_file if self.calibration == "none" else self.to_physical)[:-1, :-1]

    def scaled(self, mm_per_pixel: float) -> Geometry:
        """With the user's calibration, which is the width of a pixel."""
        steps = np.linalg.norm(self.axes, axis=0)
        return replace(self, calibration="user", spacing_mm=mm_per_pixel * steps / steps[-1])


@dataclass(frozen=True)
class Raster:
    """Stored `pixels` ``(channels, *shape)``, grey or RGB, with bright meaning dense in a radiograph."""

    pixels: np.ndarray
    geometry: Geometry

    @classmethod
    def of(cls, image: sitk.Image, calibration: str | None = None) -> Raster:
        note = image.GetMetaData(_NOTE_KEY) if image.HasMetaDataKey(_NOTE_KEY) else ""
        respaced = not np.allclose(image.GetSpacing()[:2], 1)
        if note in [_NOTE + kind for kind in CALIBRATIONS]:
            calibration = "user" if note.endswith("none") and respaced else note.removeprefix(_NOTE)
        check_size(image.GetSize(), image.GetNumberOfComponentsPerPixel())
        image = drop_single_axes(image)
        pixels = sitk.GetArrayFromImage(image)
        pixels = np.moveaxis(pixels, -1, 0) if pixels.ndim > image.GetDimension() else pixels[None]
        return cls(without_alpha(pixels), Geometry.of(image, calibration))

    def image(self) -> sitk.Image:
        """A SimpleITK image in the physical frame. Of any header it carries only the kind of calibration."""
        image = make_image(self.pixels, self.geometry.to_physical)
        image.SetMetaData(_NOTE_KEY, _NOTE + self.geometry.calibration)
        return image


def check_size(shape: tuple[int, ...], channels: int = 1) -> None:
    """Refuse an image from its header, before any memory is spent on it."""
    if math.prod(map(int, shape)) * channels > MOST_PIXELS:
        size = " x ".join(map(str, shape))
        raise InputError(f"too large: {size} pixels, and the limit is {MOST_PIXELS:,} values")


def _is_frame(frame: np.ndarray, dimension: int) -> bool:
    """Whether `frame` is an affine map that can be inverted, with steps from 1e-12 to 1e12."""
    if frame.shape != (dimension + 1,) * 2 or not np.abs(frame).max() < 1e12:
        return False
    steps = np.abs(frame[:-1, :-1]).max(0)
    is_affine = frame[-1].tolist() == [0] * dimension + [1]
    return is_affine and steps.min() > 1e-12 and abs(np.linalg.det(frame[:-1, :-1] / steps)) > 1e-6


def frame_of(image: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    """The map from an index to a physical point, in NumPy's axis order."""
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    return affine.reverse_axes(affine.matrix(direction * image.GetSpacing(), np.array(image.GetOrigin())))


def make_image(pixels: np.ndarray, frame: np.ndarray) -> sitk.Image:
    """A SimpleITK image from ``(channels, *shape)`` and the map from its indices to physical points."""
    vector = len(pixels) > 1
    image = sitk.GetImageFromArray(np.moveaxis(pixels, 0, -1) if vector else pixels[0], isVector=vector)
    return place(image, frame)


def place(image: sitk.Image, frame: np.ndarray) -> sitk.Image:
    """Give `image` the spacing, origin and direction of `frame`."""
    frame = affine.reverse_axes(frame)
    spacing = np.linalg.norm(frame[:-1, :-1], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(frame[:-1, -1].tolist())
    image.SetDirection((frame[:-1, :-1] / spacing).ravel().tolist())
    return image


def drop_single_axes(image: sitk.Image) -> sitk.Image:
    """A one-slice volume as a plane image, as ``image[:, :, 0]`` gives it."""
    size = image.GetSize()
    while len(size) > 2 and 1 in size:
        axis = len(size) - 1 - size[::-1].index(1)
        image = image[tuple(0 if k == axis else slice(None) for k in range(len(size)))]
        size = image.GetSize()
    if len(size) > 3:
        raise InputError(f"has {len(size)} dimensions; images must have 2 or 3")
    return image


def without_alpha(pixels: np.ndarray) -> np.ndarray:
    """Grey or RGB. Whatever is transparent becomes black."""
    if len(pixels) > 4 or np.iscomplexobj(pixels):
        raise InputError("its pixels are neither grey nor colour")
    if len(pixels) in (1, 3):
        return pixels
    colour, alpha = pixels[:-1], pixels[-1]
    return (
        colour
        if alpha.min() == alpha.max()
        else (colour * np.nan_to_num(alpha / np.float32(np.nanmax(alpha)))).astype(pixels.dtype)
    )
