"""An image as it is stored, and where it lies."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.units import comes_from_dpi

MOST_PIXELS = 400_000_000
LARGEST_FILE = 4 * 2**30
TOO_LONG = f"too large: the limit for a file is {LARGEST_FILE >> 30} GB"
CUT_SHORT = "cannot be read: the file is cut short"
CALIBRATIONS = ("patient", "detector", "user", "none")
# NIfTI keeps no free metadata but this note, which every ITK format with a text header keeps too.
NOTE_KEY, _NOTE = "ITK_FileNotes", "pgreg calibration: "
_IMPOSSIBLE = "the spacing, origin or direction in its header is impossible"


@dataclass(frozen=True)
class Geometry:
    """The grid of a stored image. Matrices map indices to physical points, both in NumPy's axis order.

    Attributes
    ----------
    to_file : the frame in which plain ITK reads the file. Transform files use it.
    to_physical : the frame of the caller's object, or of `read_image`. It has the true spacing, if any is known.
        Without a calibration, it gives the shape of a pixel only if it makes the pixel's width 1.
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
        if not _is_frame(self.to_file, dimension) or not _is_frame(self.to_physical, dimension):
            raise InputError(_IMPOSSIBLE)
        if self.orientation not in range(1, 9) or not (self.to_patient is None or _is_frame(self.to_patient, 3)):
            raise InputError(_IMPOSSIBLE)

    @classmethod
    def of(cls, image: sitk.Image | sitk.ImageFileReader, calibration: str | None = None) -> Geometry:
        """The geometry in an image's header. A volume of one slice is a plane image, as ``image[:, :, 0]`` is."""
        shape, spacing, frame = image.GetSize()[::-1], np.abs(image.GetSpacing()[::-1]), frame_of(image)
        if not (np.isfinite(frame).all() and spacing.min() > 0):
            raise InputError(_IMPOSSIBLE)
        to_patient = None
        while len(shape) > 2 and 1 in shape:
            kept = np.delete(np.arange(len(shape)), shape.index(1))
            to_patient = plane_in_space(*frame[:3, [*kept, 3]].T) if len(shape) == 3 else None
            direction = (frame[:-1, :-1] / spacing)[np.ix_(kept, kept)]
            direction = direction if abs(np.linalg.det(direction)) > 1e-6 else np.eye(len(kept))
            shape, spacing = tuple(shape[k] for k in kept), spacing[kept]
            frame = affine.matrix(direction * spacing, frame[kept, -1])
        if len(shape) > 3:
            raise InputError(f"has {len(shape)} dimensions; images must have 2 or 3")
        calibration = calibration or ("none" if _is_default(spacing, frame, to_patient) else "user")
        spacing_mm = spacing * (np.nan if calibration == "none" else 1)
        return cls(shape, frame, frame, calibration, spacing_mm, to_patient=to_patient)

    @classmethod
    def upright(cls, shape: tuple[int, ...], to_file: np.ndarray, steps: np.ndarray, calibration: str) -> Geometry:
        """Of an image with no origin or direction. Without a calibration, `steps` give only the shape of a pixel."""
        if calibration == "none":
            return cls(shape, to_file, affine.matrix(np.diag(steps / steps[-1])), calibration, steps * np.nan)
        return cls(shape, to_file, affine.matrix(np.diag(steps)), calibration, steps)

    @property
    def axes(self) -> np.ndarray:
        """The physical step along each stored axis, as columns. Only their directions and ratios are trusted.

        A plane's are at right angles, however it lies in the patient. ITK cuts its direction from the 3D one,
        which is then a turn, squeezed by the cosine of the plane's tilt from the axial. Nearer the axial than not,
        the plane keeps that turn; otherwise the turn means nothing.
        """
        linear, steps = self.to_physical[:-1, :-1], self.spacing_mm
        lengths = np.linalg.norm(linear, axis=0)
        if self.calibration == "none":
            steps = lengths if math.isclose(lengths[-1], 1, rel_tol=1e-6) else np.ones(len(lengths))
        if len(steps) > 2 or _is_orthogonal(linear / lengths) and np.allclose(lengths / lengths[-1], steps / steps[-1]):
            return linear / lengths * steps
        left, squeeze, right = np.linalg.svd(linear / steps)
        return (left @ right if squeeze[1] > math.sqrt(0.5) * squeeze[0] else np.eye(2)) * steps

    def scaled(self, mm_per_pixel: float) -> Geometry:
        """With the user's calibration, which is the width of a pixel."""
        steps = np.linalg.norm(self.axes, axis=0)
        return replace(self, calibration="user", spacing_mm=mm_per_pixel * steps / steps[-1])

    def in_unit(self, millimetres: float) -> Geometry:
        """With a header whose lengths count so many mm each, or are no lengths if that is NaN."""
        steps = self.spacing_mm if self.calibration != "none" else np.linalg.norm(self.to_file[:-1, :-1], axis=0)
        calibration, scale = ("none", 1 / steps[-1]) if math.isnan(millimetres) else ("user", millimetres)
        frame = affine.scaling(scale, len(steps)) @ self.to_physical
        return replace(self, to_physical=frame, calibration=calibration, spacing_mm=steps * millimetres)

    def straightened(self) -> Geometry:
        """With the true `axes` as its physical frame, which is how `read_image` gives a file."""
        return replace(self, to_physical=affine.matrix(self.axes, self.to_physical[:-1, -1]))


@dataclass(frozen=True)
class Raster:
    """An image's `values` ``(channels, *shape)``, with bright meaning dense in a radiograph.

    Attributes
    ----------
    indices : the stored numbers, where a palette or an inverting table makes other values of them.
    placed : whether its header says where it lies. A photograph's or an array's does not.
    segment_fields : the fields of a Slicer segmentation's header. Its channels are then its layers.
    hand : as for a `Picture`.
    """

    values: np.ndarray
    geometry: Geometry
    indices: np.ndarray | None = None
    placed: bool = True
    segment_fields: Mapping[str, str] = field(default_factory=dict)
    hand: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, image: sitk.Image, calibration: str | None = None) -> Raster:
        note = image.GetMetaData(NOTE_KEY) if image.HasMetaDataKey(NOTE_KEY) else ""
        if ours := note in [_NOTE + kind for kind in CALIBRATIONS]:
            respaced = not math.isclose(image.GetSpacing()[0], 1, rel_tol=1e-6)
            calibration = "user" if note.endswith("none") and respaced else note.removeprefix(_NOTE)
        fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
        check_size(image.GetSize(), channels := image.GetNumberOfComponentsPerPixel())
        geometry, values = Geometry.of(image, calibration), sitk.GetArrayFromImage(image)
        if np.iscomplexobj(values) or (channels > 4 and not ours and not fields):
            raise InputError("its pixels are neither grey nor colour")
        values = np.moveaxis(values.reshape(*geometry.shape, channels), -1, 0)
        rgba = channels == 4 and not ours and not fields
        return cls(without_alpha(values) if rgba else values, geometry, segment_fields=fields)

    @cached_property
    def pixels(self) -> np.ndarray:
        """Grey or RGB. A microscope's channels are added to red, green and blue in turn."""
        if len(self.values) in (1, 3):
            return self.values
        kind = self.values.dtype if len(self.values) == 2 else np.float32
        return np.stack([self.values[k::3].sum(0, kind) for k in range(3)])

    def digest(self) -> str:
        """A hash of the pixels, by which a picture is known whatever its file is called."""
        digest = hashlib.sha256(repr((self.values.shape, self.values.dtype.str)).encode())
        digest.update(np.ascontiguousarray(self.values))
        return digest.hexdigest()[:32]

    def as_stored(self) -> Raster:
        """With the stored numbers as its values, as a label map or a mask needs them."""
        return self if self.indices is None else replace(self, values=self.indices, indices=None)

    def image(self) -> sitk.Image:
        """A SimpleITK image in the physical frame. Of any header it carries only the kind of calibration."""
        image = make_image(self.values, self.geometry.to_physical)
        image.SetMetaData(NOTE_KEY, _NOTE + self.geometry.calibration)
        return image


def check_size(shape: tuple[int, ...], channels: int = 1) -> None:
    """Refuse an image from its header, before any memory is spent on it."""
    if math.prod(map(int, shape)) * channels > MOST_PIXELS:
        size = " x ".join(map(str, shape))
        raise InputError(f"too large: {size} pixels, and the limit is {MOST_PIXELS:,} values")


def _is_frame(frame: np.ndarray, dimension: int) -> bool:
    """Whether `frame` is an affine map that can be inverted, with steps from 1e-12 to 1e12."""
    return frame.shape == (dimension + 1,) * 2 and _can_be_inverted(frame.astype(float).tobytes(), dimension)


@lru_cache(256)  # the images of a study share few frames, and checking each took half the time of opening it
def _can_be_inverted(matrix: bytes, dimension: int) -> bool:
    frame = np.frombuffer(matrix).reshape(dimension + 1, -1)
    if not np.abs(frame).max() < 1e12:
        return False
    steps = np.abs(frame[:-1, :-1]).max(0)
    is_affine = frame[-1].tolist() == [0] * dimension + [1]
    return is_affine and steps.min() > 1e-12 and abs(np.linalg.det(frame[:-1, :-1] / steps)) > 1e-6


def _is_orthogonal(direction: np.ndarray) -> bool:
    return np.allclose(direction.T @ direction, np.eye(len(direction)), atol=1e-6)


def _is_default(spacing: np.ndarray, frame: np.ndarray, to_patient: np.ndarray | None) -> bool:
    """Whether a spacing is what a program fills in when it knows none: 1 for a plane image, or a photograph's dpi.

    Only a scanner tilts a plane, and it knows the spacing. ITK puts the pages of a TIFF 1 apart.
    """
    if len(spacing) == 3:
        return spacing[0] == 1 and comes_from_dpi(spacing[1:])
    tilted = not _is_orthogonal(frame[:-1, :-1] / spacing) or not (to_patient is None or is_axial(to_patient))
    return not tilted and (np.allclose(spacing, 1) or comes_from_dpi(spacing))


def is_axial(to_patient: np.ndarray) -> bool:
    """Whether a plane lies at one z, so that its 2D frame is the whole truth about it."""
    return np.allclose(to_patient[1:3, 0], 0, atol=1e-6)


def plane_in_space(down: np.ndarray, across: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The map from ``(0, y, x)`` to space, from the steps along y and x. All are in NumPy's axis order."""
    normal = np.cross(down, across)  # x cross y, since reversing the axes changes the handedness
    if not (length := np.linalg.norm(normal)) > 0:
        raise InputError(_IMPOSSIBLE)
    return affine.matrix(np.c_[normal / length, down, across], origin)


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


def storable(array: np.ndarray) -> np.ndarray:
    """In a type and byte order that ITK has."""
    kind = {"b1": np.uint8, "f2": np.float32}.get(array.dtype.str[1:], array.dtype.newbyteorder("="))
    return array.astype(kind, copy=False)


def without_alpha(pixels: np.ndarray) -> np.ndarray:
    """All but the last channel, which is the opacity. Whatever is transparent becomes black."""
    colour, alpha = pixels[:-1], pixels[-1]
    return (
        colour
        if alpha.min() == alpha.max()
        else (colour * np.nan_to_num(alpha / np.float32(np.nanmax(alpha)))).astype(pixels.dtype)
    )
