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
    """Fit displacements `moves` ``(..., m, D)`` at `centres`. The more `slack` ``(..., m)``, the less one binds."""
    design = design_matrix(centres, centres)
    count, dimension = moves.shape[-2:]
    system = np.zeros((*moves.shape[:-2], count + dimension + 1, count + dimension + 1))
    system[..., :count, :], system[..., count:, :count] = design, design[:, count:].T
    diagonal = np.einsum("...ii->...i", system)
    diagonal[..., :count] += slack + 1e-9
    diagonal[..., count + 1 :] -= 1e-6  # too few or collinear centres stay solvable, with no stretch across them
    return np.linalg.solve(system, np.pad(moves, [(0, 0)] * (moves.ndim - 2) + [(0, dimension + 1), (0, 0)]))


def bending_modes(centres: np.ndarray, most: int) -> np.ndarray:
    """Coefficients ``(m + 1 + D, 1 + D + k)``: the affine terms, then the `most` smoothest warps of unit energy."""
    design, count = design_matrix(centres, centres), len(centres)
    free = np.linalg.svd(design[:, count:])[0][:, np.linalg.matrix_rank(design[:, count:]) :]
    energies, axes = np.linalg.eigh(free.T @ design[:, :count] @ free)
    kept = np.flatnonzero(energies > 1e-10)[-most:]
    bent = np.pad(free @ axes[:, kept] / np.sqrt(energies[kept]), [(0, design.shape[1] - count), (0, 0)])
    return np.c_[np.eye(design.shape[1])[:, count:], bent]


@dataclass(frozen=True)
class Spline:
    """The spline that sends each of the `source` points ``(m, D)`` exactly to its `target`."""

    source: np.ndarray
    target: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        fitted = coefficients(self.source, self.target - self.source, 0.0)
        return points + design_matrix(points, self.source) @ fitted
