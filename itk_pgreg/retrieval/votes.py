"""Which gallery images a query's spots vote for. A vote counts as far as nearby votes agree with its pose."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.retrieval.spots import Spots

NEAREST, FURTHEST = 2.0, 25.0
"""Two votes can agree if their spots are this many spot scales apart. A body is nearly rigid so far."""
STRAIN = 0.25
"""How far the skin between them may stretch or turn, as a share of their distance."""
BEST_VOTES = 10
"""An image's support is that of its best few votes."""
MOST_SEEDS = 100


@kernel
def _agreements(
    here: np.ndarray, scales: np.ndarray, there: np.ndarray, turns: np.ndarray, agreement: np.ndarray
) -> None:
    """How well the turn and scale of each of two votes predict the other's place."""
    for i in range(len(here)):
        for j in range(i):
            span, seen = here[i] - here[j], there[i] - there[j]
            squared, scale = span.real**2 + span.imag**2, max(scales[i], scales[j])
            if (NEAREST * scale) ** 2 < squared < (FURTHEST * scale) ** 2:
                a, b = seen - turns[i] * span, seen - turns[j] * span
                miss = (a.real**2 + a.imag**2 + b.real**2 + b.imag**2) / (2 * STRAIN**2)
                length = seen.real**2 + seen.imag**2
                if miss < 5 * length:
                    agreement[i, j] = agreement[j, i] = np.exp(-miss / length)


@dataclass(frozen=True)
class Votes:
    """Tentative matches between spots of a query, `here`, and of one gallery image, `there`."""

    here: Spots
    there: Spots
    weights: np.ndarray

    def affinity(self) -> np.ndarray:
        """``(votes, votes)``: each pair's agreement times both weights."""
        agreement = np.zeros((len(self.weights),) * 2, np.float32)
        turns = self.there.frames / self.here.frames
        _agreements(self.here.points, np.abs(self.here.frames), self.there.points, turns, agreement)
        return agreement * self.weights * self.weights[:, None]

    def support(self) -> float:
        return float(np.sort(self.affinity().sum(1))[-BEST_VOTES:].sum())

    def seeds(self) -> np.ndarray:
        """The votes of the largest cluster that agrees, by spectral matching (Leordeanu and Hebert, 2005)."""
        affinity = self.affinity()
        best = np.argsort(-affinity.sum(1), kind="stable")[:MOST_SEEDS]
        belief = np.abs(np.linalg.eigh(affinity[best][:, best])[1][:, -1])
        order = np.argsort(-belief, kind="stable")
        chosen = best[order[belief[order] > 0.15 * belief.max()]]
        for spots in self.here, self.there:  # one match to a spot
            chosen = chosen[np.sort(np.unique(spots.points[chosen], return_index=True)[1])]
        return chosen
