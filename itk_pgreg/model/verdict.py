"""How well an image fits, as a whole and place by place, by the standard of its own set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.groupwise.driver import usual_agreement
from itk_pgreg.imaging.filters import smooth

# How far an image's agreement has come from chance toward the set's typical one.
FAILED, DOUBTFUL = 0.42, 0.8
SECOND_OBJECT = 0.55
UNMATCHED = 0.35
"""A place is unmatched under this share of the correlation that is usual there."""
MOST_UNMATCHED = 0.12
WEAK_SET = 0.5
"""A set with less clarity has not found one common structure."""


def local_correlation(sums: np.ndarray) -> np.ndarray:
    """A view's correlation with the mean around each node, from `Template.sums`."""
    cross, power, own = smooth(sums, 1.2)
    return cross / np.sqrt((power + 0.02 * power.mean()) * own + 1e-12)


def clarity_of(typical: float, chance: float) -> float:
    """How far a set's typical agreement has come from chance toward 1."""
    return (typical - chance) / max(1 - chance, 1e-6)


@dataclass(frozen=True)
class FitStatistics:
    """How the images of a set agree with its mean.

    Attributes
    ----------
    typical, spread : of the agreement of a whole image.
    chance : the agreement that a fit reaches from a wrong pose. A flexible warp can match some of anything.
    usual : the median local correlation at each node.
    importance : each node's share of the object's structure.
    """

    typical: float
    spread: float
    chance: float
    usual: np.ndarray
    importance: np.ndarray

    @classmethod
    def learn(
        cls, agreements: np.ndarray, locals_: Sequence[np.ndarray], structure: np.ndarray, chance: float
    ) -> FitStatistics:
        """`structure` is zero at the nodes that do not count."""
        typical, spread = usual_agreement(agreements)
        usual = np.median([local for local, a in zip(locals_, agreements) if a >= min(0.6 * typical, typical)], 0)
        importance = structure * (usual > 0.25)
        return cls(typical, spread, chance, usual, importance / max(importance.sum(), 1e-9))

    @property
    def weak(self) -> bool:
        return clarity_of(self.typical, self.chance) < WEAK_SET

    @property
    def doubt(self) -> float:
        """From 0 to 1: how far the set falls short of a clear common structure."""
        return float(np.clip(4 * (1.2 * WEAK_SET - clarity_of(self.typical, self.chance)), 0, 1))

    def relative(self, local: np.ndarray) -> np.ndarray:
        """An image's local correlation against the usual one. Where the set has nothing to match, it is about 1."""
        return (local + np.maximum(0.3 - self.usual, 0)) / np.maximum(self.usual, 0.3)

    def share(self, agreement: float) -> float:
        """How far an agreement has come from chance toward the typical one."""
        return 1 - (self.typical - agreement) / max(self.typical - self.chance, 0.4 * self.typical, 1e-6)

    def verdict(self, agreement: float, local: np.ndarray, inside: np.ndarray) -> tuple[str, str]:
        """The status and its reason. `inside` says which nodes lie within the image."""
        share = self.share(agreement)
        cropped = float((self.importance * (1 - inside)).sum())
        unmatched = float((self.importance * inside * (self.relative(local) < UNMATCHED)).sum())
        numbers = f"fit {agreement:.2f}, where {self.typical:.2f} is typical"
        if share < FAILED:
            return "failed", f"does not look like the atlas ({numbers})"
        if self.weak:
            return "doubtful", "the set as a whole has not registered well"
        if cropped > MOST_UNMATCHED:
            return "doubtful", f"{cropped:.0%} of the object is out of view"
        if unmatched > MOST_UNMATCHED:
            return "doubtful", f"{unmatched:.0%} of the object is covered, unusual or misplaced"
        if share < DOUBTFUL:
            return "doubtful", f"fits poorly ({numbers})"
        return "ok", ""
