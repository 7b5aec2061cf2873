"""Rank-k and ROC curves, for rankings whose right answers are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Performance:
    """How well the queries whose individual is in the gallery were recognised.

    Attributes
    ----------
    queries : how many such queries there are.
    rank_k : entry ``k - 1`` is the share of them with a right image among the first ``k``.
    false_rates, true_rates : the ROC curve over all pairs of a query and a gallery image, as the score
        that a pair needs is lowered.
    """

    queries: int
    rank_k: np.ndarray
    false_rates: np.ndarray
    true_rates: np.ndarray

    @classmethod
    def of(
        cls, scores: Sequence[np.ndarray], right: Sequence[np.ndarray], mates: np.ndarray, pairs: int
    ) -> Performance:
        """From each query's falling `scores`, where NaN is the lowest, and which of them are `right`.

        `mates` counts each query's right images in the whole gallery, and `pairs` counts all pairs, so
        that those too poor to be listed are not forgotten.
        """
        firsts = [hits.argmax() for hits in right if hits.any()]
        rank_k = np.bincount(firsts, minlength=max(1, *map(len, right))).cumsum() / np.count_nonzero(mates)
        falling = -np.nan_to_num(np.concatenate(scores), nan=-1.0)
        order = np.argsort(falling, kind="stable")
        hits, last_of_tie = np.concatenate(right)[order], np.diff(falling[order], append=np.inf) > 0
        false_rates = (~hits).cumsum()[last_of_tie] / max(pairs - mates.sum(), 1)
        true_rates = hits.cumsum()[last_of_tie] / mates.sum()
        return cls(int(np.count_nonzero(mates)), rank_k, np.r_[0, false_rates, 1], np.r_[0, true_rates, 1])

    def within(self, rank: int) -> float:
        """The share of queries with a right image among the first `rank`."""
        return float(self.rank_k[min(rank, len(self.rank_k)) - 1])

    @property
    def area(self) -> float:
        """The area under the ROC curve."""
        return float(np.diff(self.false_rates) @ (self.true_rates[1:] + self.true_rates[:-1]) / 2)
