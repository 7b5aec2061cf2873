"""A set at some point of its registration, and how well its images agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.components import principal_mixtures
from itk_pgreg.compute.workers import Runner
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.target import Target
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp


@dataclass(frozen=True)
class Group:
    """Pictures, their warps from one `frame`, and the weight of each in the mean."""

    pictures: Sequence[Picture]
    warps: Sequence[Warp]
    frame: tuple[int, ...]
    shares: np.ndarray


@dataclass(frozen=True)
class AgreementNorm:
    """How well a usual image agrees with the mean, and the deviation of that."""

    typical: float
    spread: float

    @classmethod
    def of(cls, agreements: np.ndarray) -> AgreementNorm:
        """The median and a robust deviation, among the images that agree nearly as well as the better ones do."""
        good = np.percentile(agreements, 75)
        kept = agreements[agreements >= min(0.6 * good, good)]
        typical = float(np.median(kept))
        return cls(typical, max(1.5 * float(np.median(np.abs(kept - typical))), 0.04 * typical, 1e-6))

    def trust(self, agreements: np.ndarray) -> np.ndarray:
        """From 1 for a usual image to 0 for an outlier."""
        return np.clip(3 + (agreements - self.typical) / self.spread, 0, 1) * (agreements > 0.6 * self.typical)


@dataclass(frozen=True)
class GroupState:
    """A group as one level sees it.

    Attributes
    ----------
    views : of each image, one for each feature source.
    agreements : each image's correlation with the mean of the others.
    parts_of_mean : how much of the mean each image makes up.
    """

    group: Group
    target: Target
    views: Sequence[Sequence[FeatureView]]
    agreements: np.ndarray
    parts_of_mean: np.ndarray

    @property
    def norm(self) -> AgreementNorm:
        return AgreementNorm.of(self.agreements)


def shares_of(agreements: np.ndarray) -> np.ndarray:
    """Each image's weight in the mean: none for an outlier. The best two always count."""
    shares = AgreementNorm.of(agreements).trust(agreements)
    shares[np.argsort(agreements)[-2:]] = 1
    return shares


def shape_modes(warps: Sequence[Warp], shares: np.ndarray, structure: np.ndarray, count: int) -> np.ndarray:
    """The leading principal components of the displacements where there is structure, one deviation long."""
    if not count:
        return np.zeros((0, *warps[0].displacement.shape), np.float32)
    moves = np.stack([warp.displacement for warp in warps])
    return np.tensordot(principal_mixtures(moves * np.sqrt(structure), shares, count)[0], moves, 1)


def centred(warps: Sequence[Warp], shares: np.ndarray, workers: Runner) -> list[Warp]:
    """Move the frame to the set's mean shape. The warps are rebased, so their displacements hold no pose."""
    mean = np.zeros_like(warps[0].displacement)
    for warp, share in zip(warps, (shares / shares.sum()).tolist()):
        mean += share * warp.displacement
    bias = Warp(np.eye(len(mean) + 1), mean, warps[0].spacing).unfolded(0.3)
    step = (bias.undisplace(bias.nodes()) - bias.nodes()).astype(np.float32)
    return workers.map(lambda warp: warp.after(step), warps)
