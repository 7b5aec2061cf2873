"""From a score to the probability that two photographs show one animal, with no known identities.

A mirrored photograph is a stranger with the same kind of pattern, camera and backdrop, so the best scores of a few
such decoys show what chance reaches in this gallery. Whatever the real photographs score beyond that is recaptures.
All is reckoned on ``t = log(score)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

USUAL_CENTRE, USUAL_SPREAD, USUAL_RATE = np.log(2.7), 0.22, 0.1
"""What is assumed of a gallery too small to tell."""
CENTRE_WEIGHT, SPREAD_WEIGHT, RATE_WEIGHT = 3, 8, 10
"""How many photographs each of those assumptions is worth."""
MEDIAN, UPPER_MEAN = 0.3665, 1.18
"""The median of the standard Gumbel distribution, and the mean excess of its upper half over that."""
RARE = 0.05
"""The rate of recaptures is counted over one unit of ``t``, from where chance leaves this many to a photograph."""


@dataclass(frozen=True)
class Chance:
    """A photograph meets ``exp((centre - t) / spread)`` strangers that score ``t`` or more: a Gumbel tail."""

    centre: float
    spread: float

    @classmethod
    def of(cls, decoys: Sequence[float]) -> Chance:
        """From each decoy's best score. The lower half says nothing of the tail, and only places the median."""
        logs = np.sort(np.log(np.maximum(decoys, 1.0)))
        median = float(np.median(logs)) if len(logs) else 0.0
        excess = logs[(len(logs) + 1) // 2 :] - median
        spread = (excess.sum() / UPPER_MEAN + SPREAD_WEIGHT * USUAL_SPREAD) / (len(excess) + SPREAD_WEIGHT)
        centre = (len(logs) * (median - MEDIAN * spread) + CENTRE_WEIGHT * USUAL_CENTRE) / (len(logs) + CENTRE_WEIGHT)
        return cls(float(centre), float(spread))

    @property
    def usual(self) -> float:
        """The best score that a stranger is likeliest to have."""
        return float(np.exp(self.centre))


@dataclass(frozen=True)
class Calibration:
    """`rate` is the number of true matches that a photograph has in a unit of ``t``, just above `chance`."""

    chance: Chance
    rate: float

    @classmethod
    def of(cls, chance: Chance, scores: Sequence[float], photographs: int) -> Calibration:
        """From all the `scores` of so many `photographs`."""
        low, found = chance.usual * RARE**-chance.spread, np.array(scores, float)
        recaptures = max(np.count_nonzero((found > low) & (found < np.e * low)) - RARE * photographs, 0)
        return cls(chance, float((recaptures + RATE_WEIGHT * USUAL_RATE) / (photographs + RATE_WEIGHT)))

    def probability(self, score: float) -> float:
        """The odds are the density of true matches over that of strangers. NaN stays NaN."""
        with np.errstate(divide="ignore"):
            above = (np.log(score) - self.chance.centre) / self.chance.spread
        return float(expit(above + np.log(self.rate * self.chance.spread)))

    def score_at(self, probability: float) -> float:
        above = logit(probability) - np.log(self.rate * self.chance.spread)
        return float(np.exp(self.chance.centre + self.chance.spread * above))
