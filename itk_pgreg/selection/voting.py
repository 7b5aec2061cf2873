"""Voting (thesis, 4.1.1): a candidate that many random models choose is probably the right one."""

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.geometry.matching import match_set, train
from itk_pgreg.parts.candidates import CANDIDATES, MISSING, Candidates, Correspondences
from itk_pgreg.selection.utility import JUDGES, Utility

SMALLEST, LARGEST = 8, 24
TRAINERS = 32
QUICK_VOTES = 4
ALPHAS = (0.5, 0.2, 1.25)
"""The geometry weights to choose from, the usual one first."""


def random_subsets(parts: int, votes: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Subsets of random size that use each part exactly `votes` times."""
    subsets: list[np.ndarray] = []
    for _ in range(votes):
        subsets += np.array_split(rng.permutation(parts), max(1, parts // int(rng.integers(SMALLEST, LARGEST + 1))))
    return subsets


def tally(graphs: Graphs, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each part's most voted real candidate in one image, and its share of the votes."""
    cells = (graphs.parts.max() + 1) * CANDIDATES
    votes = np.bincount(graphs.parts * CANDIDATES + choices, minlength=cells).reshape(-1, CANDIDATES)
    return votes[:, :MISSING].argmax(1), votes[:, :MISSING].max(1) / votes.sum(1)


def vote(
    candidates: Candidates, subsets: list[np.ndarray], alpha: float, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates ``(images, parts)`` that the models of `subsets` choose most, and their shares ``L``."""
    graphs = train(subsets, candidates.of_images(slice(TRAINERS)), alpha, workers.map)
    choices = match_set(graphs, candidates, alpha, workers.map)[0]
    winners, shares = map(np.array, zip(*(tally(graphs, row) for row in choices)))
    return winners, shares


def voted_matches(candidates: Candidates, subsets: list[np.ndarray], alpha: float, workers: Workers) -> Correspondences:
    winners, shares = vote(candidates, subsets, alpha, workers)
    return Correspondences(
        candidates.sites, candidates.radii, candidates.chosen(winners), shares, np.arange(shares.shape[1])
    )


def geometry_weight(candidates: Candidates, utility: Utility, rng: np.random.Generator, workers: Workers) -> float:
    """The ``alpha`` of equation 3.1 whose voted matches describe the images most briefly."""
    few, subsets = candidates.of_images(slice(JUDGES)), random_subsets(len(candidates.sites), QUICK_VOTES, rng)
    voted = [voted_matches(few, subsets, alpha, workers) for alpha in ALPHAS]
    return ALPHAS[np.argmin(workers.map(lambda m: utility(m.selected, m.points, m.confidence**4), voted))]
