"""Matching all parts at once under a linear shape model.

A graph of two-parent arcs sees only neighbours, so a whole finger can slip by one joint at little cost. The
shape model sees the whole object. It has no exact solver, so it starts from the graphs' matches and
improves each by expectation-maximisation over all the candidates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itk_pgreg.core.jit import kernel
from itk_pgreg.core.records import MISSING

SHARPNESS = 0.8
"""The log odds of a candidate fall by this much for each unit of its cost."""
ALLOWANCE = 0.7
"""A part that looks unusual fits badly everywhere, so this share of its best cost is forgiven."""
UNFOUND = np.exp(-3.0)
"""The odds that a part is at none of its candidates."""
REDUNDANCY = 6.0
"""Overlapping parts repeat each other's evidence about this many times."""
WIDTHS = (4.0, 3.0, 2.0, 1.5, 1.0, 1.0)
KEPT = (10, 10, 5, 3, 3, 1)
"""How many hypotheses go on after each width."""


@dataclass(frozen=True)
class Consensus:
    """The model ``points = sites + b @ basis + noise``, with ``b`` standard normal.

    Attributes
    ----------
    sites : ``(parts, D)``.
    basis : ``(k, parts, D)``.
    noise : ``(parts,)`` standard deviations.
    """

    sites: np.ndarray
    basis: np.ndarray
    noise: np.ndarray

    @cached_property
    def _outer(self) -> np.ndarray:
        return np.einsum("apd,bpd->pab", self.basis, self.basis).reshape(len(self.sites), -1).astype(np.float32)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.basis.reshape(len(self.basis), -1).astype(np.float32)

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The most probable ``b`` for each row of `targets` ``(n, parts, D)`` with precisions ``(n, parts)``."""
        count = len(self.basis)
        normal = (weights.astype(np.float32) @ self._outer).reshape(-1, count, count) + np.eye(count)
        pulls = ((targets - self.sites) * weights[..., None]).reshape(len(targets), -1).astype(np.float32)
        return np.linalg.solve(normal, (pulls @ self._rows.T)[..., None])[..., 0]

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.sites + (scores.astype(np.float32) @ self._rows).reshape(*scores.shape[:-1], *self.sites.shape)

    def settle(self, points: np.ndarray, costs: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """Improve the hypotheses `scores` ``(n, k)`` on one image's candidates.

        Returns the best of them, and under it each part's expected place ``(parts, D)`` and its chance of having
        been found.
        """
        evidence = np.exp(-SHARPNESS * np.maximum(costs[:, :MISSING] - ALLOWANCE * np.maximum(costs[:, :1], 0), -1))
        real, evidence = np.ascontiguousarray(points[:, :MISSING].transpose(0, 2, 1)), evidence.astype(np.float32)
        for width, kept in zip(WIDTHS, KEPT):
            variance, places = ((width * self.noise) ** 2).astype(np.float32), self.predict(scores).astype(np.float32)
            odds = np.empty(places.shape[:2], np.float32)
            _expect(real, evidence, variance, np.empty(MISSING, np.float32), places, odds)
            odds += np.float32(1e-9)  # smaller numbers become subnormal, which slows BLAS tenfold
            found = odds / (odds + np.float32(UNFOUND))
            scores = self.fit(places, found / variance / REDUNDANCY)
            merits = np.log(odds + UNFOUND).sum(1) / REDUNDANCY - 0.5 * (scores**2).sum(1)
            best = np.argsort(-merits, kind="stable")[:kept]
            scores, places, found = scores[best], places[best], found[best]
        return scores[0], places[0], found[0]


@kernel
def _expect(
    points: np.ndarray, evidence: np.ndarray, variance: np.ndarray, odds: np.ndarray, places: np.ndarray,
    totals: np.ndarray,
) -> None:  # fmt: skip
    """Move predicted `places` to the mean of their candidate `points` ``(parts, D, K)``, and sum those odds."""
    for row in range(len(places)):
        for part in range(len(points)):
            total = np.float32(0)
            for k in range(len(odds)):
                gap = np.float32(0)
                for axis in range(points.shape[1]):
                    gap += (points[part, axis, k] - places[row, part, axis]) ** 2
                gap *= np.float32(0.5) / variance[part]
                odds[k] = evidence[part, k] * np.exp(-gap) if gap < 14 else 0
                total += odds[k]
            totals[row, part] = total
            for axis in range(points.shape[1] if total > 1e-20 else 0):  # the inverse of a tinier sum may overflow
                place = np.float32(0)
                for k in range(len(odds)):
                    place += odds[k] * points[part, axis, k]
                places[row, part, axis] = place / total
