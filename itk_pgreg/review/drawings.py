"""What the page lays over an image or cuts out of it: the atlas, the outlines of labels, and the sheet's crops."""

import io

import numpy as np
from PIL import Image
lazy import contourpy

from itk_pgreg.imaging.sampling import sample_inside
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.review.originals import Original, Plane
from itk_pgreg.study.marked import Marked
from itk_pgreg.transforms.mapping import Mapping

BLEND = 640
"""The most pixels along a side of the warped atlas, which has no finer detail."""
CROP, CROP_SHARE = 160, {2: 0.18, 3: 0.6}
"""A crop's side in pixels, and as a share of the atlas's."""


def _png(channels: np.ndarray) -> bytes:
    pixels, file = np.moveaxis(channels.clip(0, 1) * 255 + 0.5, 0, -1).astype(np.uint8), io.BytesIO()
    Image.fromarray(pixels[..., 0] if len(channels) == 1 else pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _windowed(values: np.ndarray, original: Original) -> np.ndarray:
    low, high = original.window
    return (values - low) / (high - low or 1)


def warped_atlas(marked: Marked, atlas: Original, image: str, plane: Plane, index: int) -> bytes:
    """A PNG that covers one plane of an image, clear outside the atlas's frame."""
    size, fit = marked.geometries[image].shape[::-1], marked.fit(image)
    centres = [(np.arange(n := min(size[a], BLEND)) + 0.5) * size[a] / n - 0.5 for a in (plane.down, plane.across)]
    places = np.full((len(size), *map(len, centres)), float(index))
    places[[plane.down, plane.across]] = np.meshgrid(*centres, indexing="ij")
    in_frame = Mapping(fit.warp).to_frame(places[::-1].reshape(len(size), -1).T).T.reshape(places.shape)
    values, inside = sample_inside(atlas.values, in_frame)
    grey = _windowed(values[0], atlas)
    return _png(np.stack([1 - grey if fit.inverted else grey, inside]))


def crop(marked: Marked, original: Original, image: str, centre: np.ndarray) -> bytes:
    """A PNG about a point, turned, mirrored and scaled to lie as in the atlas, so that all images look alike."""
    frame, fine = marked.model.frame, 2 * CROP
    offsets = np.zeros((len(frame), fine, fine))
    offsets[-2:] = (np.indices((fine, fine)) + 0.5 - CROP) * CROP_SHARE[len(frame)] * max(frame) / fine
    places = np.tensordot(marked.fit(image).warp.affine[:-1, :-1], offsets, 1) + centre[:, None, None]
    size = np.array(original.values.shape[1:])
    start = np.floor(places.min((1, 2))).clip(0, size - 2).astype(int)
    stop = np.maximum(np.ceil(places.max((1, 2))).clip(0, size).astype(int) + 1, start + 2)
    values, inside = sample_inside(original.values[:, *map(slice, start, stop)], places - start[:, None, None])
    values = np.where(inside > 0, values, original.window[0])
    return _png(_windowed(values.reshape(-1, CROP, 2, CROP, 2).mean((2, 4)), original))


def outlines(label_map: LabelMap, plane: Plane, index: int) -> list[dict[str, object]]:
    """Each segment's closed lines in one plane, as ``(across, down)`` along the edges of its pixels."""
    layers, found = plane.cut(label_map.layers, index), list[dict[str, object]]()
    for segment in label_map.segments:
        region, lines = layers[..., segment.layer] == segment.value, []
        if region.any():
            rows, columns = (np.flatnonzero(region.any(axis))[[0, -1]] for axis in (1, 0))
            box = np.pad(region[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1], 1)
            traced = contourpy.contour_generator(z=box, line_type="Separate").lines(0.5)
            lines = [np.add(line, [columns[0] - 1, rows[0] - 1]) for line in traced]  # type: ignore[arg-type]
        found.append({"name": segment.name_or_number, "colour": segment.colour, "lines": lines})
    return found
