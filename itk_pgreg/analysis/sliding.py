"""Semilandmarks: points that mark a curve, but no place along it (Bookstein, 1997; Gunz et al., 2005).

The usual method slides along tangents, off the curve. Here each step is taken along a spline through the
specimen's own points, and the points keep their order.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.interpolate import CubicHermiteSpline
lazy from scipy.linalg import null_space, solve_triangular
lazy from scipy.optimize import nnls

from itk_pgreg.analysis.procrustes import centroid_sizes, superimpose, turns
from itk_pgreg.transforms.tps import radial_basis

ROUNDS, STEPS = 3, 8
"""How often the mean is made anew, and the most steps toward each. Without an end, all points would drift together."""
LEAST_GAP = 0.25
"""The share of the way to its neighbour that each point leaves. Where shapes differ much, points would pile up."""


def bending_energy(points: np.ndarray) -> np.ndarray:
    """The matrix E for which ``trace(Y.T @ E @ Y)`` is the energy of the spline from `points` to Y."""
    bent = null_space(np.c_[np.ones(len(points)), points].T)  # what no affine map can do
    kernel = bent.T @ radial_basis(points, points) @ bent
    return bent @ np.linalg.solve(kernel + 1e-9 * np.eye(len(kernel)), bent.T)


def slid(shapes: np.ndarray, curves: Sequence[Sequence[int]], by: str) -> np.ndarray:
    """With the inner points of `curves` where the ``bending`` from the mean, or the ``distance``, is least."""
    centres, sizes = shapes.mean(1, keepdims=True), centroid_sizes(shapes)[:, None, None]
    shapes = (shapes - centres) / sizes
    outlines = [_Outlines(shape, curves) for shape in shapes]
    for _ in range(ROUNDS):
        mean = superimpose(shapes, shapes[0])[1]
        energy = bending_energy(mean) if by == "bending" else np.eye(len(mean)) - 1 / len(mean)
        for shape, own in zip(shapes, outlines):
            for _ in range(STEPS):
                centred = shape - shape.mean(0)
                target = mean @ turns(mean, centred)
                if own.step(shape, energy, target * (target * centred).sum()) < 1e-6:
                    break
    return shapes * sizes + centres


class _Outlines:
    """The curves of one specimen, and how far along them its points now are."""

    def __init__(self, shape: np.ndarray, curves: Sequence[Sequence[int]]) -> None:
        chords = [np.linalg.norm(np.diff(shape[list(curve)], axis=0), axis=1) + 1e-9 for curve in curves]
        places = [np.r_[0, np.cumsum(each)] for each in chords]
        self._splines = [_spline(own, shape[list(curve)]) for own, curve in zip(places, curves)]
        self._inner = np.concatenate([curve[1:-1] for curve in curves])
        self._ends = np.cumsum([len(curve) - 2 for curve in curves])[:-1]
        self._first = self._places = np.concatenate([own[1:-1] for own in places])
        self._room = (1 - LEAST_GAP) * np.concatenate(chords)

    def _at(self, places: np.ndarray, derivative: int = 0) -> np.ndarray:
        parts = zip(self._splines, np.split(places, self._ends))
        return np.concatenate([spline(own, derivative) for spline, own in parts])

    def _widening(self, moves: np.ndarray) -> np.ndarray:
        """What the `moves` along the first axis add to each gap."""
        return np.concatenate([np.diff(own, axis=0, prepend=0, append=0) for own in np.split(moves, self._ends)])

    def step(self, shape: np.ndarray, energy: np.ndarray, target: np.ndarray) -> float:
        """Move the points of `shape` by one Gauss-Newton step, and return the longest move."""
        inner, tangents = self._inner, self._at(self._places, 1)
        system = energy[np.ix_(inner, inner)] * (tangents @ tangents.T)
        system += np.eye(len(inner)) * (1e-6 * system.trace() / len(inner) + 1e-6)  # some slides may cost nothing
        pull = energy @ (target - shape)
        moves = np.linalg.solve(system, (pull[inner] * tangents).sum(1))
        lacking = -self._room - self._widening(self._places - self._first + moves)
        if lacking.max() > 0:
            moves += _least_change(system, self._widening(np.eye(len(inner))), lacking)
        cost, trial = (pull * (target - shape)).sum(), shape.copy()
        for _ in range(8):  # a tangent says little of what lies round a bend
            trial[inner] = self._at(self._places + moves)
            if (energy @ (target - trial) * (target - trial)).sum() < cost:
                shape[:], self._places = trial, self._places + moves
                return float(np.abs(moves).max())
            moves /= 2
        return 0.0


def _spline(places: np.ndarray, points: np.ndarray) -> CubicHermiteSpline:
    """With slopes from the neighbours alone. A spline that is smoother overshoots after a sharp bend."""
    return CubicHermiteSpline(places, points, np.gradient(points, places, axis=0, edge_order=2))


def _least_change(system: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The x with ``rows @ x >= bounds`` and the least ``x @ system @ x`` (Lawson and Hanson, 1974, chapter 23)."""
    root = np.linalg.cholesky(system / system.trace())
    stacked = np.r_[solve_triangular(root, rows.T, lower=True), bounds[None]]
    last = np.eye(1, len(stacked), len(system))[0]
    rest = stacked @ nnls(stacked, last, maxiter=100 * len(rows))[0] - last
    return solve_triangular(root.T, -rest[:-1] / rest[-1])
