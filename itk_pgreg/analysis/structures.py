"""Sizes of the structures in a label map, and how far one map is from another."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
lazy from scipy import ndimage
lazy from scipy.spatial import KDTree

from itk_pgreg.analysis.units import AREA, INTENSITY, LENGTH, VOLUME, Unit

SCORES = ("dice", "surface_distance", "hausdorff_95", "hausdorff")
_EXTENTS = ("width", "height", "depth"), ("extent_x", "extent_y", "extent_z")


def quantities(dimension: int) -> dict[str, Unit]:
    """What can be measured of a structure."""
    extents = {name: LENGTH for names in _EXTENTS for name in names[:dimension]}
    return {**({"area": AREA} if dimension == 2 else {"volume": VOLUME}), **extents, "intensity": INTENSITY}


class Structure:
    """The pixels of an image that are `inside`.

    Parameters
    ----------
    axes : the physical step along each stored axis, as columns.
    turn : the orthogonal map from the atlas's axes to the physical ones.
    """

    def __init__(self, inside: np.ndarray, axes: np.ndarray, turn: np.ndarray) -> None:
        self._inside, self._axes, self._turn = inside, axes, turn

    @cached_property
    def _rim(self) -> np.ndarray:
        return rim_of(self._inside)

    @property
    def is_empty(self) -> bool:
        return not len(self._rim)

    @property
    def is_cut(self) -> bool:
        """Whether it reaches the image's edge."""
        return bool((self._rim == 0).any() or (self._rim + 1 == self._inside.shape).any())

    def measure(self, quantity: str, pixels: Callable[[], np.ndarray | None]) -> float:
        """`pixels` gives the image ``(channels, *shape)``, if it can be had."""
        if self.is_empty:
            return np.nan
        if quantity == "intensity":
            return np.nan if (values := pixels()) is None else float(values[:, self._inside].mean(dtype=float))
        if quantity in ("area", "volume"):
            return float(np.count_nonzero(self._inside) * abs(np.linalg.det(self._axes)))
        if quantity in _EXTENTS[0]:
            steps = (self._turn.T @ self._axes)[-1 - _EXTENTS[0].index(quantity)]
        else:
            steps = np.diag(np.linalg.norm(self._axes, axis=0))[-1 - _EXTENTS[1].index(quantity)]
        return float(np.ptp(self._rim @ steps) + np.linalg.norm(steps))  # half a pixel lies beyond each last centre


def rim_of(inside: np.ndarray) -> np.ndarray:
    """The indices ``(n, D)`` of the pixels that have a side on the outside."""
    for box in ndimage.find_objects(inside.view(np.uint8)):
        return np.argwhere(inside[box] & ~ndimage.binary_erosion(inside[box])) + [side.start for side in box]
    return np.zeros((0, inside.ndim), int)


def compare(found: np.ndarray, true: np.ndarray, axes: np.ndarray) -> tuple[float, ...]:
    """The `SCORES` of two regions. Distances go from each rim pixel to the other rim, and both ways are pooled."""
    if not true.any():
        return (np.nan,) * 4
    if not found.any():
        return 0.0, np.nan, np.nan, np.nan
    ours, theirs = (rim_of(region) @ axes.T for region in (found, true))
    gaps = np.r_[KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]]
    dice = 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))
    return float(dice), gaps.mean(), *np.percentile(gaps, [95, 100])
