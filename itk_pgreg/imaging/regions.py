"""Connected regions of boolean masks. Neighbours share a face."""

import numpy as np
lazy from scipy import ndimage

FLANKED = 0.8


def main_regions(mask: np.ndarray) -> np.ndarray:
    """The largest connected region and any that are a quarter of its size, with their holes filled."""
    if not mask.any():
        return mask
    labels = ndimage.label(mask)[0]
    sizes = np.bincount(labels[mask])
    return ndimage.binary_fill_holes((sizes >= 0.25 * sizes.max())[labels])


def with_cut_holes(mask: np.ndarray, film: np.ndarray) -> np.ndarray:
    """With the holes that the edge of the `film` cuts open, as it does the vault of a skull.

    Such a hole is apart from the rest of the film's ground, and the mask flanks it on all sides but one.
    """
    before = [np.logical_or.accumulate(mask, axis) for axis in range(mask.ndim)]
    after = [np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis) for axis in range(mask.ndim)]
    flanked, labels = np.sum(before + after, 0) >= 2 * mask.ndim - 1, ndimage.label(film & ~mask)[0]
    holes = np.bincount(labels.ravel(), flanked.ravel()) > FLANKED * np.bincount(labels.ravel())
    return mask | (holes[labels] & (labels > 0))
