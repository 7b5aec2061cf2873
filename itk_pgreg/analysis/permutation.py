"""Whether shape depends on a group or a covariate: Goodall's F, tested by permutation."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import orth

_BATCH = 2_000_000
"""About how many numbers the permutations of one batch take."""


@dataclass(frozen=True)
class Effect:
    """Of a term.

    Attributes
    ----------
    explained : its share of all the variance in shape.
    slopes : ``(columns, k)``, the change in the scores for one unit of each of the term's columns.
    """

    df: int
    residual_df: int
    explained: float
    f: float
    p: float
    slopes: np.ndarray


def indicators(groups: np.ndarray) -> np.ndarray:
    """A column for each group but the first."""
    return (groups[:, None] == np.unique(groups)[1:]).astype(float)


def effect_of(
    scores: np.ndarray, term: np.ndarray, given: np.ndarray | None, permutations: int, rng: np.random.Generator
) -> Effect | None:
    """What the columns `term` explain of `scores` ``(images, k)`` beyond the columns `given`.

    What is permuted is the residual of the model without the term (Freedman and Lane, 1983). With nothing
    `given`, that is the exact test. Returns None if the term adds nothing, or leaves nothing to test against.
    """
    count = len(scores)
    reduced = orth(np.c_[np.ones(count), _standardised(np.empty((count, 0)) if given is None else given)])
    own = _standardised(term)
    left, singular, _ = np.linalg.svd(own - reduced @ (reduced.T @ own), full_matrices=False)
    added = left[:, singular > 1e-8]
    basis, df = np.c_[added, reduced], added.shape[1]
    residuals, residual_df = scores - reduced @ (reduced.T @ scores), count - basis.shape[1]
    total = (residuals**2).sum()
    if not df or residual_df < 1 or total < 1e-20:
        return None

    def shares(orders: np.ndarray) -> np.ndarray:
        """Of the term, in what the reduced model leaves. It rises with F, and stays finite."""
        fitted = basis[orders].mT.reshape(-1, count) @ residuals
        squares = (fitted**2).sum(1).reshape(len(orders), -1)
        return squares[:, :df].sum(1) / np.maximum(total - squares[:, df:].sum(1), 1e-12 * total)

    share, as_large = float(shares(np.arange(count)[None])[0]), 0
    batch = max(1, _BATCH // (basis.shape[1] * max(scores.shape)))
    for start in range(0, permutations, batch):
        orders = rng.permuted(np.tile(np.arange(count), (min(batch, permutations - start), 1)), axis=1)
        as_large += int((shares(orders) >= share * (1 - 1e-9)).sum())  # equal splits differ by rounding
    f = share / max(1 - share, 1e-15) * residual_df / df
    slopes = np.linalg.lstsq(term - reduced @ (reduced.T @ term), residuals)[0]
    explained = share * total / ((scores - scores.mean(0)) ** 2).sum()
    return Effect(df, residual_df, float(explained), f, (1 + as_large) / (1 + permutations), slopes)


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Without those that are constant."""
    varying = columns[:, np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(0)]
    centred = varying - varying.mean(0)
    return centred / np.linalg.norm(centred, axis=0)


def holm(p: np.ndarray) -> np.ndarray:
    """Adjusted so that the chance of any false finding among them is at most the level."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return adjusted
