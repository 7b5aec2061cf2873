"""Laying what was drawn on an image onto that image's grid, and moving images with ITK's own resampler."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import SimpleITK as sitk
lazy from scipy import ndimage

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.io.raster import Geometry, Raster, check_size, is_axial, make_image, place
from itk_pgreg.io.text import naming

MOST_LABELS = 1000
# For the EXIF codes that swap the axes: those of the stored grid that run backwards in what a viewer shows.
_SHOWN_BACKWARDS = {5: (), 6: (1,), 7: (1, 2), 8: (2,)}


def on_grid(raster: Raster, geometry: Geometry, what: str, image: str) -> np.ndarray:
    """The values of a map drawn on all of `image`. Viewers may save its axes in another order or direction."""
    if (values := _covering(raster, geometry)) is not None:
        return values
    if (dimension := len(raster.geometry.shape)) != len(geometry.shape):
        raise InputError(f"{what} is {dimension}D, but {image} is {len(geometry.shape)}D")
    sizes = (" x ".join(map(str, shape[::-1])) for shape in (raster.geometry.shape, geometry.shape))
    raise InputError(f"{what} is {next(sizes)} pixels, but {image} is {next(sizes)}")


def _covering(raster: Raster, geometry: Geometry) -> np.ndarray | None:
    """As `on_grid`, but None if the map has another size than the image."""
    shape = as_volume(geometry.shape)
    for change in _changes_of_index(raster, geometry):
        values, start = _on_lattice(raster.values.reshape(-1, *as_volume(raster.geometry.shape)), change) or (
            None,
            None,
        )
        if values is not None and values.shape[1:] == shape and not np.any(start):
            return values.reshape(-1, *geometry.shape)
    if raster.geometry.shape == geometry.shape:
        return raster.values
    turned = geometry.orientation in _SHOWN_BACKWARDS and raster.geometry.orientation == 1
    if turned and len(geometry.shape) == 2 and raster.geometry.shape == geometry.shape[::-1]:
        return np.flip(raster.values.swapaxes(1, 2), _SHOWN_BACKWARDS[geometry.orientation])
    return None


def as_volume(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A plane is a volume of one slice."""
    return (1, *shape)[-3:]


def frame_in_space(frame: np.ndarray) -> np.ndarray:
    """A plane's own frame lies at z = 0."""
    result = np.eye(4)
    result[-len(frame) :, -len(frame) :] = frame
    return result


def _changes_of_index(raster: Raster, geometry: Geometry) -> Iterator[np.ndarray]:
    """The maps from the raster's indices to the image's, both as volumes, that their headers allow; likeliest first.

    It may have been drawn where Slicer shows the image, where ITK puts its file, or on what `read_image` gives.
    """
    if not raster.placed:
        return
    own = raster.geometry
    if own.to_patient is not None or geometry.to_patient is not None:
        there = [frame_in_space(geometry.to_file) if geometry.to_patient is None else geometry.to_patient]
        there += [geometry.to_physical] * (len(geometry.shape) == 3)
        here = frame_in_space(own.to_file) if own.to_patient is None else own.to_patient
        yield from (np.linalg.inv(frame) @ here for frame in there)
    if own.to_patient is None or (is_axial(own.to_patient) and len(geometry.shape) == 2):
        stated = [own.to_file] + [own.to_physical] * (own.calibration != "none")  # which has the header's unit
        for here, frame in product(stated, [geometry.to_file, geometry.to_physical]):
            yield np.linalg.inv(frame_in_space(frame)) @ frame_in_space(here)


def _on_lattice(values: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`values` ``(channels, z, y, x)`` along the image's axes, and the image's index of the first of them.

    None unless `change` takes them onto adjoining pixels of the image.
    """
    shape = np.array(values.shape[1:])
    long = np.flatnonzero(shape > 1)
    turn = np.zeros((3, 3), int)
    turn[:, long] = np.rint(change[:3, long].clip(-2, 2))
    whole, corners = affine.matrix(turn, np.rint(change[:3, 3])), affine.corners(shape)
    one_to_one = (np.abs(turn[:, long]).sum(0) == 1).all() and np.abs(turn).sum(1).max() <= 1
    if not one_to_one or np.abs(affine.apply(change - whole, corners)).max() > 0.1:
        return None
    turn[np.flatnonzero(~turn.any(1)), np.flatnonzero(shape == 1)] = 1
    values = np.flip(values, tuple(1 + np.flatnonzero(turn.sum(0) < 0))).transpose(0, *(1 + np.abs(turn).argmax(1)))
    return values, affine.apply(whole, corners).min(0).astype(int)


def drawn_on(raster: Raster, geometry: Geometry, what: str, image: str) -> np.ndarray:
    """As `on_grid`, for labels, which may cover part of the image and are 0 elsewhere.

    Then they must say where they lie, by an origin of their own or by being a segmentation. A map that merely has
    another size belongs to another image.
    """
    with naming(what):
        check_size(geometry.shape[::-1], len(raster.values))
    if (values := _covering(raster, geometry)) is not None:
        return np.ascontiguousarray(values)
    values, shape = raster.values.reshape(-1, *as_volume(raster.geometry.shape)), as_volume(geometry.shape)
    laid = np.zeros((len(values), *shape), values.dtype)
    changes = [c for c in _changes_of_index(raster, geometry) if raster.segment_fields or _is_moved(c)]
    if not values.any() and raster.segment_fields:
        return laid.reshape(-1, *geometry.shape)
    values, start = _drawn_part(values)
    changes = [change @ affine.matrix(np.eye(3), start) for change in changes]
    if any(_paste(values, change, laid) for change in changes) or (
        raster.segment_fields and any(_resample(values, change, laid) for change in changes)
    ):
        return laid.reshape(-1, *geometry.shape)
    if raster.segment_fields:
        raise InputError(f"{what} has segments outside {image}; it was drawn on another image")
    return on_grid(raster, geometry, what, image)


def _is_moved(change: np.ndarray) -> bool:
    return bool(np.abs(change[:3, 3]).max() > 0.5)


def _drawn_part(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smallest box that holds all but the zeros, and the index of its first voxel."""
    drawn = values.any(0)
    spans = [np.flatnonzero(drawn.any(others)) if drawn.any() else [0] for others in ((1, 2), (0, 2), (0, 1))]
    return values[:, *(slice(span[0], span[-1] + 1) for span in spans)], np.array([span[0] for span in spans])


def _paste(values: np.ndarray, change: np.ndarray, laid: np.ndarray) -> bool:
    """Into `laid`, if they lie on its pixels."""
    if not (found := _on_lattice(values, change)):
        return False
    values, start = found
    if (start < 0).any() or ((stop := start + values.shape[1:]) > laid.shape[1:]).any():
        return False
    laid[:, *map(slice, start, stop)] = values
    return True


def _resample(values: np.ndarray, change: np.ndarray, laid: np.ndarray) -> bool:
    """Into `laid`, if they lie within it. Slicer lets a segmentation have finer voxels than its image."""
    corners, shape = affine.apply(change, affine.corners(values.shape[1:])), np.array(laid.shape[1:])
    if (corners < -1).any() or (corners > shape).any():
        return False
    for layer, onto in zip(values.view(np.uint8) if values.dtype == bool else values, laid):
        onto[:] = ndimage.affine_transform(layer, np.linalg.inv(change), 0, onto.shape, order=0, mode="grid-constant")
    return bool(laid.any())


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


def mask_of(mask: Raster, geometry: Geometry, what: str, image: str) -> np.ndarray:
    """Where the number stored in `mask` is neither 0 nor NaN, in any channel or layer. Messages use the two names."""
    inside = np.nan_to_num(mask.as_stored().values).any(0, keepdims=True)
    if not inside.any():
        raise InputError(f"{what}: the mask is empty")
    return drawn_on(replace(mask, values=inside), geometry, what, image)[0]


def mask_weights(mask: Raster, picture: Picture, geometry: Geometry, what: str, image: str) -> np.ndarray:
    """`mask_of` at each pixel of `picture`, from 0 to 1."""
    marked = mask_of(mask, geometry, what, image)[None]
    weights = sample(marked, affine.grid_field(picture.to_stored, picture.shape))[0]
    if not weights.any():
        raise InputError(f"{what}: the mask is empty")
    return weights
