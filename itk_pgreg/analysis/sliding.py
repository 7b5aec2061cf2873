"""Semilandmarks: points that mark a curve, but no place along it (Bookstein, 1997; Gunz et al., 2005).

The usual method slides along tangents, off the curve. Here each step is taken along a spline through the
specimen's own points, and no point passes its neighbour.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.interpolate import CubicSpline
lazy from scipy.linalg import null_space

from itk_pgreg.analysis.procrustes import centroid_sizes, superimpose, turns
from itk_pgreg.transforms.tps import radial_basis

ROUNDS, STEPS = 3, 8
"""How often the mean is made anew, and the most steps toward each. Without an end, all points would drift together."""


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
        chords = [np.linalg.norm(np.diff(shape[list(curve)], axis=0), axis=1) for curve in curves]
        self._places = [np.r_[0, np.cumsum(each + 1e-9)] for each in chords]
        self._splines = [CubicSpline(places, shape[list(curve)]) for places, curve in zip(self._places, curves)]
        self._inner = [list(curve[1:-1]) for curve in curves]

    def step(self, shape: np.ndarray, energy: np.ndarray, target: np.ndarray) -> float:
        """Move the points of `shape` by one Gauss-Newton step, and return the longest move."""
        inner = np.concatenate(self._inner)
        tangents = np.concatenate([spline(places[1:-1], 1) for spline, places in zip(self._splines, self._places)])
        system = energy[np.ix_(inner, inner)] * (tangents @ tangents.T)
        system += np.eye(len(inner)) * (1e-6 * system.trace() / len(inner) + 1e-6)  # some slides may cost nothing
        moves = np.linalg.solve(system, (energy[inner] @ (target - shape) * tangents).sum(1))
        # One factor for a whole curve keeps the step's direction, and no gap shrinks below half of what it was.
        split = np.split(moves, np.cumsum([len(each) for each in self._inner])[:-1])
        for spline, places, numbers, move in zip(self._splines, self._places, self._inner, split):
            closing = (-np.diff(np.r_[0, move, 0]) / np.diff(places)).max()
            places[1:-1] += move / max(1, 2 * closing)
            shape[numbers] = spline(places[1:-1])
        return float(np.abs(moves).max())
