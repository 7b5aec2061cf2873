"""One step of a warp: the terms' pull balanced against the regulariser."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.cascade.rings import filter_up_to
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.regulariser import Regulariser
from itk_pgreg.transforms.warp import Warp

DAMPING = 0.001
ITERATIONS = 20


@dataclass(frozen=True)
class Pull:
    """A term near the current warp: a step ``d`` of the nodes, in level pixels, costs ``d' H d / 2 - f' d``.

    Attributes
    ----------
    force : ``f``, ``(D, *grid)``.
    hessian : ``H``, one block for each node, ``(D, D, *grid)``.
    """

    force: np.ndarray
    hessian: np.ndarray

    def __add__(self, other: Pull) -> Pull:
        return Pull(self.force + other.force, self.hessian + other.hessian)


def descend(warp: Warp, pull: Pull, regulariser: Regulariser, level: Level, unit: float) -> Warp:
    """The warp after one step, free of folds. `unit` is a typical Hessian."""
    move = regulariser.solve(pull.hessian, pull.force, warp.displacement, level.step, DAMPING * unit, ITERATIONS)
    if level.ring:
        move = filter_up_to(move, level.ring)
    return warp.after(move).unfolded()


def step_within(basis: np.ndarray, pull: Pull, stiffness: float, scores: np.ndarray | float = 0.0) -> np.ndarray:
    """The best step among the mixtures of `basis` ``(k, D, *grid)``, as their weights.

    The present weights `scores` plus the step cost ``stiffness / 2`` times their squared length.
    """
    rows = basis.reshape(len(basis), -1)
    normal = np.einsum("ab...,kb...->ka...", pull.hessian, basis).reshape(rows.shape) @ rows.T
    return np.linalg.solve(normal + stiffness * np.eye(len(rows)), rows @ pull.force.ravel() - stiffness * scores)
