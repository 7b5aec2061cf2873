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
"""Recaptures are counted in windows one unit of ``t`` wide, from where chance leaves this many to a photograph."""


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
    """`rates` are the true matches that a photograph has in a unit of ``t``, around each of the `places`."""

    chance: Chance
    places: np.ndarray
    rates: np.ndarray

    @classmethod
    def of(cls, chance: Chance, scores: Sequence[float], photographs: int) -> Calibration:
        """From all the `scores` of so many `photographs`. The rates never fall, so no higher score is less likely."""
        logs = np.sort(np.log([score for score in scores if score > 0]))
        lows = chance.centre - chance.spread * np.log(RARE) + np.linspace(0, 3, 31)
        counts = np.searchsorted(logs, lows + 1) - np.searchsorted(logs, lows)
        recaptures = np.maximum(counts - photographs * np.exp((chance.centre - lows) / chance.spread), 0)
        rates = (recaptures + RATE_WEIGHT * USUAL_RATE) / (photographs + RATE_WEIGHT)
        return cls(chance, lows + 0.5, np.maximum.accumulate(rates))

    def probability(self, score: float) -> float:
        """NaN stays NaN."""
        return float(expit(self._log_odds(np.log(score)))) if score > 0 else score

    def score_at(self, probability: float) -> float:
        logs = np.r_[-100, self.places, 100]
        return float(np.exp(np.interp(logit(probability), self._log_odds(logs), logs)))

    def _log_odds(self, logs: np.ndarray) -> np.ndarray:
        """Of the density of true matches over that of strangers."""
        rates = np.interp(logs, self.places, np.log(self.rates))
        return rates + (logs - self.chance.centre) / self.chance.spread + np.log(self.chance.spread)
