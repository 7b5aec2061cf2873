"""The records that cross from one stage to the next."""

from dataclasses import dataclass

import numpy as np

CANDIDATES = 16
"""The thesis's K. The last one stands for "this part is not in this image"."""
MISSING = CANDIDATES - 1


@dataclass(frozen=True)
class Candidates:
    """Where each part might lie in each posed image, whatever kind of part it is. Units are frame pixels.

    Attributes
    ----------
    sites : ``(parts, D)``, each part's usual place.
    radii : ``(parts,)``.
    points : ``(images, parts, CANDIDATES, D)`` float32.
    costs : ``(images, parts, CANDIDATES)`` float32, in standard deviations of a true match's cost.
    localisability : ``(parts,)``; higher is better.
    """

    sites: np.ndarray
    radii: np.ndarray
    points: np.ndarray
    costs: np.ndarray
    localisability: np.ndarray

    def of_images(self, images: np.ndarray | slice) -> Candidates:
        return Candidates(self.sites, self.radii, self.points[images], self.costs[images], self.localisability)

    def scaled(self, factor: float) -> Candidates:
        points = self.points * np.float32(factor)
        return Candidates(self.sites * factor, self.radii * factor, points, self.costs, self.localisability)

    def chosen(self, choices: np.ndarray, parts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The points ``(images, parts, D)`` that `choices` ``(images, parts)`` pick."""
        return np.take_along_axis(self.points[:, parts], choices[..., None, None], 2)[:, :, 0].astype(float)


@dataclass(frozen=True)
class Correspondences:
    """A sparse correspondence across the set, in frame pixels.

    Attributes
    ----------
    sites, radii : ``(parts, D)`` and ``(parts,)``.
    points : ``(images, parts, D)``, in the frame as each image is posed in it.
    confidence : ``(images, parts)`` from 0 (not found) to 1.
    selected : the numbers of the parts that make up the chosen model.
    """

    sites: np.ndarray
    radii: np.ndarray
    points: np.ndarray
    confidence: np.ndarray
    selected: np.ndarray
