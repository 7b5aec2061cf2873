"""Connected regions of boolean masks. Neighbours share a face.

SimpleITK is loaded in any case, and importing `scipy.ndimage` would add a quarter of a second to every run.
"""

import numpy as np
import SimpleITK as sitk

FLANKED = 0.8


def _components(mask: np.ndarray) -> np.ndarray:
    """Each region's number from 1, and 0 outside the mask."""
    labeller = sitk.ConnectedComponentImageFilter()
    labeller.SetNumberOfWorkUnits(1)
    return sitk.GetArrayFromImage(labeller.Execute(sitk.GetImageFromArray(mask.astype(np.uint8)))).astype(int)


def grown(mask: np.ndarray, beyond: bool = False) -> np.ndarray:
    """With the neighbours of its pixels. `beyond` is the value outside the array."""
    padded = np.pad(mask, 1, constant_values=beyond)
    rolled = [np.roll(padded, shift, axis) for axis in range(mask.ndim) for shift in (-1, 1)]
    return mask | np.any(rolled, 0)[(slice(1, -1),) * mask.ndim]


def opened(mask: np.ndarray) -> np.ndarray:
    """Without specks and threads."""
    return grown(~grown(~mask, beyond=True))


def main_regions(mask: np.ndarray) -> np.ndarray:
    """The largest connected region and any that are a quarter of its size, with their holes filled."""
    if not mask.any():
        return mask
    labels = _components(mask)
    sizes = np.bincount(labels.ravel())[1:]
    ground = _components(np.pad(~np.r_[False, sizes >= 0.25 * sizes.max()][labels], 1, constant_values=True))
    return (ground != ground.flat[0])[(slice(1, -1),) * mask.ndim]


def with_cut_holes(mask: np.ndarray, film: np.ndarray) -> np.ndarray:
    """With the holes that the edge of the `film` cuts open, as it does the vault of a skull.

    Such a hole is apart from the rest of the film's ground, and the mask flanks it on all sides but one.
    """
    before = [np.logical_or.accumulate(mask, axis) for axis in range(mask.ndim)]
    after = [np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis) for axis in range(mask.ndim)]
    flanked, labels = np.sum(before + after, 0) >= 2 * mask.ndim - 1, _components(film & ~mask)
    holes = np.bincount(labels.ravel(), flanked.ravel()) > FLANKED * np.bincount(labels.ravel())
    return mask | (holes[labels] & (labels > 0))
