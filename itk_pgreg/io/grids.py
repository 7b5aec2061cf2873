"""Moving images and label maps between the atlas and the images, with ITK's own resampler."""

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.io.raster import Geometry, Raster, make_image, place

MOST_LABELS = 1000


def check_grid(raster: Raster, geometry: Geometry, what: str, image: str) -> None:
    if raster.geometry.shape != geometry.shape:
        sizes = (" x ".join(map(str, shape[::-1])) for shape in (raster.geometry.shape, geometry.shape))
        raise InputError(f"{what} is {next(sizes)} pixels, but {image} is {next(sizes)}")


def on_grid(raster: Raster, geometry: Geometry, what: str, image: str) -> np.ndarray:
    """The pixels of a map drawn on `image`. Viewers may save its axes in another order or direction."""
    if (dimension := len(raster.geometry.shape)) != len(geometry.shape):
        raise InputError(f"{what} is {dimension}D, but {image} is {len(geometry.shape)}D")
    change = np.linalg.inv(raster.geometry.to_file) @ geometry.to_file
    turn, corners = np.rint(change[:-1, :-1]), affine.apply(change, affine.corners(geometry.shape))
    same_space = np.allclose([corners.min(0), corners.max(0) + 1], [0 * corners[0], raster.geometry.shape], atol=0.1)
    if same_space and np.allclose(change[:-1, :-1], turn, atol=1e-3) and np.abs(turn).sum() == len(turn):
        pixels = raster.pixels.transpose(0, *(1 + np.abs(turn).argmax(0)))
        return np.flip(pixels, tuple(1 + np.flatnonzero(turn.sum(0) < 0)))
    check_grid(raster, geometry, what, image)
    return raster.pixels


def resample(
    pixels: np.ndarray,
    frame: np.ndarray,
    transform: sitk.Transform,
    shape: tuple[int, ...],
    onto: np.ndarray,
    labels: bool,
) -> sitk.Image:
    """`pixels` in the physical `frame`, on the grid `shape` and `onto`; `transform` maps that grid's points to them."""
    grid = place(sitk.Image(shape[::-1], sitk.sitkUInt8), onto)
    return sitk.Resample(
        make_image(pixels, frame), grid, transform, sitk.sitkNearestNeighbor if labels else sitk.sitkLinear
    )


def as_labels(pixels: np.ndarray, what: str) -> np.ndarray:
    """One channel of whole numbers, in the smallest type that holds them."""
    first = pixels[0]
    if (
        (pixels != first).any()
        or not 0 <= first.min() <= first.max() < 2**32
        or (first != np.rint(first)).any()
        or len(np.unique(first)) > MOST_LABELS
    ):
        raise InputError(
            f"{what} is not a label map: it must hold up to {MOST_LABELS} whole numbers from 0, in one channel"
        )
    return first.astype(np.min_scalar_type(int(first.max())))


def mask_weights(mask: Raster, picture: Picture, geometry: Geometry, what: str, image: str) -> np.ndarray:
    """From 0 to 1 at each pixel of `picture`: where the mask is neither zero nor NaN. Messages use the two names."""
    marked = np.asarray(np.nan_to_num(on_grid(mask, geometry, what, image)).any(0))[None]
    weights = sample(marked, affine.grid_field(picture.to_stored, picture.shape))[0]
    if not weights.any():
        raise InputError(f"{what}: the mask is empty")
    return weights
