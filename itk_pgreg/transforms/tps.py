"""Thin-plate splines (Bookstein, 1989), with the kernels that ITK uses: r² log r in 2D and r in 3D."""

from dataclasses import dataclass

import numpy as np


def radial_basis(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The kernel between ``(n, D)`` points and ``(m, D)`` centres, signed so that it is a bending energy."""
    squared = np.maximum((points**2).sum(1)[:, None] + (centres**2).sum(1) - 2 * points @ centres.T, 1e-30)
    return 0.5 * squared * np.log(squared) if points.shape[1] == 2 else -np.sqrt(squared)


def design_matrix(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """``(n, m + 1 + D)``: times a spline's coefficients, it gives the displacement at `points`."""
    return np.c_[radial_basis(points, centres), np.ones(len(points)), points]


def coefficients(centres: np.ndarray, moves: np.ndarray, slack: np.ndarray | float) -> np.ndarray:
    """Fit displacements `moves` ``(m, k)`` at `centres`. The more `slack` a centre has, the less it binds."""
    count, dimension = centres.shape
    system = np.zeros((count + dimension + 1,) * 2)
    system[:count] = design_matrix(centres, centres)
    system[count:, :count] = system[:count, count:].T
    # The tiny ridge keeps too few or collinear centres solvable, with no stretch across their line.
    ridge = np.r_[np.broadcast_to(slack, count) + 1e-9, 0, np.full(dimension, -1e-6)]
    return np.linalg.solve(system + np.diag(ridge), np.r_[moves, np.zeros((dimension + 1, moves.shape[1]))])


@dataclass(frozen=True)
class Spline:
    """The spline that sends each of the `source` points ``(m, D)`` exactly to its `target`."""

    source: np.ndarray
    target: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        fitted = coefficients(self.source, self.target - self.source, 0.0)
        return points + design_matrix(points, self.source) @ fitted
