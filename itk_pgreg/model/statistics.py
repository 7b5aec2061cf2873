"""How well an image fits, as a whole and place by place, by the standard of its own set."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.groupwise.group import AgreementNorm, GroupState
from itk_pgreg.imaging.filters import smooth

# How far an image's agreement has come from chance toward the set's typical one.
FAILED, DOUBTFUL, FLAWLESS = 0.42, 0.8, 0.88
USUAL_SPREADS = 2.0
"""An agreement within this many deviations of the typical one is no ground for doubt."""
BENT, SCATTERED = 2.4, 1.8
"""A fit that is not flawless is in doubt with this many times the usual strain, or the usual scatter of its starts."""
VOUCHED = 0.8
"""With this share of the usual support from the network, an image does not fail, whatever its edges say."""
UNMATCHED = 0.35
"""A place is unmatched under this share of the correlation that is usual there."""
MOST_UNMATCHED = 0.12
TWO_OBJECTS = "shows two such objects, of which one was fitted"
WEAK_SET, WEAK_WITH_NETWORK = 0.5, 0.28
"""A set with less clarity has not found one common structure. With a network, edges need not bear that out alone."""


@dataclass(frozen=True)
class CorrelationWindow:
    """Correlation within a `reach` in nodes. Under a `floor` share of a view's mean power, it fades."""

    reach: float = 1.2
    floor: float = 0.02

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        """A view's correlation with the mean around each node, from `Template.sums`."""
        cross, power, own = smooth(sums, self.reach)
        return cross / np.sqrt((power + self.floor * power.mean()) * own + 1e-12)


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
    least_clarity : under this, the whole set is in doubt.
    strain, scatter, support : the medians of those of an `Attempt`, or 0 where they are unknown.
    usual : the median correlation in the `window` around each node.
    importance : each node's share of the object's structure.
    """

    typical: float
    spread: float
    chance: float
    least_clarity: float
    strain: float
    scatter: float
    support: float
    window: CorrelationWindow
    usual: np.ndarray
    importance: np.ndarray

    @classmethod
    def learn(cls, state: GroupState, held: np.ndarray, workers: Workers) -> tuple[FitStatistics, np.ndarray, list]:
        """Without what starts tell, from the nodes that are `held`. Also each image's agreement, whole and local."""
        template, window = state.target.template, CorrelationWindow()
        sums = workers.map(template.sums, [views[0] for views in state.views], state.parts_of_mean)
        agreements, locals_ = np.array(list(map(template.correlation, sums))), list(map(window, sums))
        norm = AgreementNorm.of(agreements)
        least = min(0.6 * norm.typical, norm.typical)
        usual = np.median([local for local, agreement in zip(locals_, agreements) if agreement >= least], 0)
        importance = template.structure * held * (usual > 0.25)
        importance /= max(importance.sum(), 1e-9)
        plane = len(template.frame) == 2  # the limit on strain is known for plane images alone
        strain = float(np.median(workers.map(state.target.strain, state.group.warps))) if plane else 0.0
        return (
            cls(norm.typical, norm.spread, 0.0, WEAK_SET, strain, 0.0, 0.0, window, usual, importance),
            agreements,
            locals_,
        )

    @property
    def norm(self) -> AgreementNorm:
        return AgreementNorm(self.typical, self.spread)

    @property
    def weak(self) -> bool:
        return clarity_of(self.typical, self.chance) < self.least_clarity

    @property
    def doubt(self) -> float:
        """From 0 to 1: how far the set falls short of a clear common structure."""
        return float(np.clip(4 * (1.2 * self.least_clarity - clarity_of(self.typical, self.chance)), 0, 1))

    def relative(self, local: np.ndarray) -> np.ndarray:
        """An image's local correlation against the usual one. Where the set has nothing to match, it is about 1."""
        return (local + np.maximum(0.3 - self.usual, 0)) / np.maximum(self.usual, 0.3)

    def share(self, agreement: float) -> float:
        """How far an agreement has come from chance toward the typical one."""
        return 1 - (self.typical - agreement) / max(self.typical - self.chance, 0.4 * self.typical, 1e-6)

    def verdict(
        self,
        agreement: float,
        local: np.ndarray,
        inside: np.ndarray,
        strain: float = 0.0,
        scatter: float = 0.0,
        support: float = 0.0,
    ) -> tuple[str, str]:
        """The status and its reason. `inside` says which nodes lie within the image."""
        share = self.share(agreement)
        cropped = float((self.importance * (1 - inside)).sum())
        unmatched = float((self.importance * inside * (self.relative(local) < UNMATCHED)).sum())
        numbers = f"fit {agreement:.2f}, where {self.typical:.2f} is typical"
        if share < FAILED and support > VOUCHED * self.support > 0:
            return "doubtful", f"has the atlas's form, but not its detail ({numbers})"
        if share < FAILED:
            return "failed", f"does not look like the atlas ({numbers})"
        if self.weak:
            return "doubtful", "the set as a whole has not registered well"
        if cropped > MOST_UNMATCHED:
            return "doubtful", f"{cropped:.0%} of the object is out of view"
        if unmatched > MOST_UNMATCHED:
            return "doubtful", f"{unmatched:.0%} of the object is covered, unusual or misplaced"
        if share < DOUBTFUL and agreement < self.typical - USUAL_SPREADS * self.spread:
            return "doubtful", f"fits poorly ({numbers})"
        if share < FLAWLESS and agreement < self.typical - self.spread and unmatched > MOST_UNMATCHED / 2:
            return "doubtful", f"fits less well than most, and {unmatched:.0%} of the object matches nothing"
        if share < FLAWLESS and strain > BENT * self.strain > 0:
            return "doubtful", f"fits only when bent {strain / self.strain:.1f} times as much as is usual"
        if share < FLAWLESS and scatter > SCATTERED * self.scatter > 0:
            return "doubtful", "fits from different starts disagree"
        return "ok", ""
