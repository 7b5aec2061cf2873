"""Matching all parts at once under a linear shape model.

A graph of two-parent arcs sees only neighbours, so a whole finger can slip by one joint at little cost. The
shape model sees the whole object. It has no exact solver, so it starts from the graphs' matches and
improves each by expectation-maximisation over all the candidates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itk_pgreg.compute.cholesky import solve_in_place
from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, Lanes, filled, least, load, most, store, total
from itk_pgreg.imaging.correlation import correlate_into
from itk_pgreg.parts.candidates import MISSING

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
class ShapePrior:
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
        """The lower triangle of each part's share of the normal matrix."""
        at_parts = self.basis.astype(np.float32).transpose(1, 0, 2)
        return np.ascontiguousarray((at_parts @ at_parts.transpose(0, 2, 1))[(..., *np.tril_indices(len(self.basis)))])

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.ascontiguousarray(self.basis.reshape(len(self.basis), -1), np.float32)

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The most probable ``b`` for each row of `targets` ``(n, parts, D)`` with precisions ``(n, parts)``."""
        scores, moves = np.empty((len(targets), len(self.basis))), np.subtract(targets, self.sites, dtype=np.float32)
        _fit(self._rows, self._outer, np.ascontiguousarray(moves), np.ascontiguousarray(weights, np.float32), scores)
        return scores

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.sites + (scores.astype(np.float32) @ self._rows).reshape(*scores.shape[:-1], *self.sites.shape)

    def settle(self, points: np.ndarray, costs: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """Improve the hypotheses `scores` ``(n, k)`` on one image's candidates.

        Returns the best of them, and under it each part's expected place ``(parts, D)`` and its chance of having
        been found.
        """
        evidence = np.exp(-SHARPNESS * np.maximum(costs[:, :MISSING] - ALLOWANCE * np.maximum(costs[:, :1], 0), -1))
        evidence = np.ascontiguousarray(evidence, np.float32)
        shifts = np.ascontiguousarray((points[:, :MISSING] - self.sites[:, None]).transpose(0, 2, 1), np.float32)
        for width, kept in zip(WIDTHS, KEPT):
            precision, scores = ((width * self.noise) ** -2).astype(np.float32), np.array(scores, float, order="C")
            moves = np.empty((len(scores), *self.sites.shape), np.float32)
            found, merits = np.empty(moves.shape[:2], np.float32), np.empty(len(scores))
            _improve(self._rows, self._outer, shifts, evidence, precision, scores, moves, found, merits)
            best = sorted(range(len(merits)), key=(-merits).item)[:kept]  # NumPy would let go of the GIL
            scores = scores[best]
        return scores[0], self.sites + moves[best[0]], found[best[0]]


@kernel
def _fit(rows: np.ndarray, outer: np.ndarray, moves: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    (parts, size), count, dimension = outer.shape, len(rows), moves.shape[2]
    triangles, normal = np.empty((len(scores), size), np.float32), np.empty((count, count))
    correlate_into(weights, outer.reshape(-1), np.arange(0, outer.size, size), np.zeros(1, np.intp), size, triangles)
    pulls = np.empty(parts * dimension, np.float32)
    for row in range(len(scores)):
        for part in range(parts):
            for axis in range(dimension):
                pulls[part * dimension + axis] = weights[row, part] * moves[row, part, axis]
        for a in range(count):
            pull = np.float32(0)
            for i in range(len(pulls)):
                pull += rows[a, i] * pulls[i]
            scores[row, a] = pull
            for b in range(a + 1):
                normal[a, b] = triangles[row, a * (a + 1) // 2 + b] + (a == b)
        solve_in_place(normal, scores[row : row + 1])


@kernel
def _fading(gap: Lanes) -> Lanes:
    """``exp(-gap)`` to about four digits, as the 32nd power of a series; and zero from 14 on."""
    x = least(gap, 14) * (-1 / 32)
    value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(5):
        value *= value
    return value * least(most(1e6 * (14 - gap), 0), 1)


@kernel
def _improve(
    rows: np.ndarray, outer: np.ndarray, shifts: np.ndarray, evidence: np.ndarray, precision: np.ndarray,
    scores: np.ndarray, moves: np.ndarray, found: np.ndarray, merits: np.ndarray,
) -> None:  # fmt: skip
    """One round for each row of `scores`. The candidates' `shifts` ``(parts, D, K)`` are from the parts' sites."""
    (parts, dimension, count), size, weights = shifts.shape, rows.shape[1], np.empty_like(found)
    for row in range(len(scores)):
        for i in range(0, size, LANES):
            value = filled(0)
            for mode in range(len(rows)):
                value += scores[row, mode] * load(rows, mode * size + i, size - i)
            store(moves, row * size + i, size - i, value)
        merits[row] = 0
        for part in range(parts):
            gap = filled(0)
            for axis in range(dimension):
                miss = load(shifts, (part * dimension + axis) * count, count) - moves[row, part, axis]
                gap += miss * miss
            odds = load(evidence, part * count, count) * _fading(gap * (0.5 * precision[part]))
            chance = total(odds)
            for axis in range(dimension if chance > 1e-20 else 0):  # the inverse of a tinier sum may overflow
                moves[row, part, axis] = total(odds * load(shifts, (part * dimension + axis) * count, count)) / chance
            chance += np.float32(1e-9)  # smaller numbers become subnormal, which is ten times slower
            found[row, part] = chance / (chance + np.float32(UNFOUND))
            weights[row, part] = found[row, part] * precision[part] / REDUNDANCY
            merits[row] += np.log(chance + np.float32(UNFOUND)) / REDUNDANCY
    _fit(rows, outer, moves, weights, scores)
    for row in range(len(scores)):
        for mode in range(len(rows)):
            merits[row] -= 0.5 * scores[row, mode] ** 2
