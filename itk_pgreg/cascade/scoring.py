"""The weighted error of equation 13."""

from dataclasses import dataclass
from itertools import product

import numpy as np


@dataclass(frozen=True)
class Curve:
    """The scoring curve over the iterations of a whole cascade.

    Attributes
    ----------
    cutoff : the paper's sigma_c, as a share of the iterations. Later, more local, deformations count little.
    order : the paper's O. The higher it is, the flatter the curve and the sharper its cut.
    """

    cutoff: float
    order: float

    def weights(self, count: int) -> np.ndarray:
        """Equation 13 for iterations 0 to ``count - 1``, scaled to sum to 1."""
        place = np.arange(1, count) / ((count - 1) * self.cutoff)
        logarithm = 2 / self.order * np.log(place) - np.exp(np.minimum(self.order * np.log(place), 50))
        weights = np.r_[0, np.exp(logarithm - logarithm.max())]
        return weights / weights.sum()

    def __call__(self, errors: np.ndarray) -> np.ndarray:
        """The weighted error of each sequence in ``(..., iterations)``."""
        return errors @ self.weights(errors.shape[-1])


def learn_curve(same: np.ndarray, different: np.ndarray) -> Curve:
    """The curve that best parts the error sequences ``(pairs, iterations)`` of true and of false pairs.

    It maximises Fisher's ratio, which unlike a count of mistakes still has a peak when there are none.
    """

    def separation(curve: Curve) -> float:
        low, high = curve(same), curve(different)
        return float((high.mean() - low.mean()) / np.sqrt(low.var() + high.var() + 1e-12))

    shapes = product(np.geomspace(0.05, 2, 25).tolist(), (1.0, 2.0, 4.0, 10.0))
    return max((Curve(cutoff, order) for cutoff, order in shapes), key=separation)
