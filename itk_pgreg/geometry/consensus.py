"""Matching all parts at once under a linear shape model.

A graph of two-parent arcs sees only neighbours, so a whole finger can slip by one joint at little cost. The
shape model sees the whole object. It has no exact solver, so it starts from the graphs' matches and
improves each by expectation-maximisation over all the candidates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The most probable ``b`` for each row of `targets` ``(n, parts, D)`` with precisions ``(n, parts)``."""
        count = len(self.basis)
        normal = (weights.astype(np.float32) @ self._outer).reshape(-1, count, count) + np.eye(count)
        right = ((targets - self.sites) * weights[..., None]).reshape(len(targets), -1) @ self.basis.reshape(
            count, -1
        ).T
        return np.linalg.solve(normal, right[..., None])[..., 0]

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.sites + np.tensordot(scores, self.basis, 1)

    def settle(self, points: np.ndarray, costs: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """Improve the hypotheses `scores` ``(n, k)`` on one image's candidates.

        Returns them with their log probabilities ``(n,)``, and each part's expected place ``(n, parts, D)``
        and chance of having been found ``(n, parts)``.
        """
        evidence = np.exp(-SHARPNESS * np.maximum(costs[:, :MISSING] - ALLOWANCE * np.maximum(costs[:, :1], 0), -1))
        real = points[:, :MISSING]
        for width in WIDTHS:
            variance = ((width * self.noise) ** 2).astype(np.float32)
            predicted = self.predict(scores).astype(np.float32)
            gaps = sum((real[..., d] - predicted[..., d, None]) ** 2 for d in range(real.shape[-1]))
            odds = evidence * np.exp(-np.minimum(0.5 * gaps / variance[:, None], 30))
            total = odds.sum(-1) + np.float32(UNFOUND)
            found = odds.sum(-1) / total
            places = (odds.transpose(1, 0, 2) @ real).transpose(1, 0, 2) / odds.sum(-1)[..., None].clip(1e-35)
            scores = self.fit(places, found / variance / REDUNDANCY)
        return scores, np.log(total).sum(1) / REDUNDANCY - 0.5 * (scores**2).sum(1), places, found
