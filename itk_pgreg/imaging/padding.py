"""Removing the flat padding around a film that was turned, collimated or pasted onto a canvas.

The edge of the padding is the strongest line in such images, and it lies across the object at no fixed place.
"""

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.sampling import sample

FLAT, STRONG = 0.0012, 0.08
"""Mean differences from the padding, as shares of the range: none at all, and more than JPEG's ringing."""
FILLED = 0.85
"""A film fills its rectangle. An object on a flat ground does not, and is left alone."""
RINGING = 12
STEP = 2


def without_padding(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """For a padded 2D image: the film with its edge repeated outward, and maps from its indices to two places.

    Those are the indices of `image`, and a box in which the film spans -1 to 1.
    """
    grey = image[0, ::STEP, ::STEP]
    border, span = np.r_[grey[0], grey[-1], grey[:, 0], grey[:, -1]], np.ptp(grey[::4, ::4])
    if np.mean(np.abs(border - np.median(border)) <= FLAT * span) < 0.6:
        return None
    misses = smooth(np.abs(grey - np.median(border))[None], 1.0)[0]
    film = misses > FLAT * span
    if film.mean() < 0.1 or not (misses > STRONG * span).any():
        return None
    ends = _row_ends(film)
    turns = np.array([affine.rotation(angle, 2) for angle in np.radians(np.arange(-45, 45, 0.5))])
    turn = turns[np.ptp(turns @ ends.T, axis=2).prod(1).argmin()]
    outer, inner = (np.sort(points @ turn.T, 0)[[0, -1]] for points in (ends, _row_ends(misses > STRONG * span)))
    area = np.ptp(outer, axis=0).prod() / STEP**2
    if film.sum() < FILLED * area or area > 0.95 * film.size or np.ptp(outer, axis=0).min() < 8 * RINGING:
        return None
    low, high = np.minimum(inner[0], outer[0] + RINGING) + 4, np.maximum(inner[1], outer[1] - RINGING) - 4
    to_box = affine.matrix(np.diag(2 / (high - low)) @ turn, -(high + low) / (high - low))
    corners = affine.apply(np.linalg.inv(to_box), 2 * affine.corners((2, 2)) - 1)
    first, last = np.clip([corners.min(0), corners.max(0)], 0, np.array(image.shape[1:]) - 1).astype(int)
    to_image = affine.matrix(np.eye(2), first)
    places = np.clip(affine.grid_field(to_box @ to_image, last - first + 1), -1, 1)
    return sample(image, affine.apply_to_field(np.linalg.inv(to_box), places)), to_image, to_box @ to_image


def _row_ends(mask: np.ndarray) -> np.ndarray:
    """The first and last set pixel of each row, as indices of the whole image. They have the mask's convex hull."""
    rows = np.flatnonzero(mask.any(1))
    columns = np.r_[mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)]
    return STEP * np.c_[np.tile(rows, 2), columns].astype(float)
