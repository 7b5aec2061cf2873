"""The genetic selector (thesis, 3.3): evolve subsets of the most localisable parts."""

from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.geometry.matching import match_set, train
from itk_pgreg.parts.candidates import MISSING, Candidates, Correspondences
from itk_pgreg.selection.utility import JUDGES, Utility

POPULATION, GENERATIONS = 40, 14
POOL = 0.75
"""The share of the parts that pre-selection by localisability keeps."""
SIZES = (10, 70)


def _length(candidates: Candidates, alpha: float, utility: Utility, subset: np.ndarray) -> float:
    graph = train([subset], candidates, alpha)
    choices = match_set(graph, candidates, alpha)[0]
    return utility(graph.parts, candidates.chosen(choices, graph.parts), choices != MISSING)


def evolve(
    candidates: Candidates, alpha: float, utility: Utility, size: int | None, rng: np.random.Generator, workers: Workers
) -> list[np.ndarray]:
    """Every subset tried, the best first. Without a `size`, a child's is near its parents', so it evolves too."""
    pool = np.argsort(-candidates.localisability, kind="stable")[: max(2, int(POOL * len(candidates.sites)))]
    length = partial(_length, candidates.of_images(slice(JUDGES)), alpha, utility)

    def draw(parts: np.ndarray, count: float) -> np.ndarray:
        return np.sort(rng.choice(parts, min(len(parts), size or max(3, round(count))), replace=False))

    tried = [draw(pool, int(rng.integers(*SIZES))) for _ in range(POPULATION)]
    lengths = workers.map(length, tried)
    for _ in range(GENERATIONS):
        better, children = np.argsort(lengths, kind="stable")[: POPULATION // 2], []
        for _ in range(POPULATION // 2):
            first, second = (tried[k] for k in rng.choice(better, 2, replace=False))
            children.append(draw(np.union1d(first, second), (len(first) + len(second)) / 2 * rng.uniform(0.85, 1.15)))
        tried += children
        lengths += workers.map(length, children)
    return [tried[k] for k in np.argsort(lengths, kind="stable")]


def differing(subsets: list[np.ndarray], count: int) -> list[np.ndarray]:
    """The best `count` subsets that share at most half their parts, so that they fail on different images."""
    kept: list[int] = []
    for limit in (0.5, 1.0):
        for k, subset in enumerate(subsets):
            if len(kept) < count and k not in kept and all(np.isin(subset, subsets[j]).mean() <= limit for j in kept):
                kept.append(k)
    return [subsets[k] for k in kept]


def model_matches(subset: np.ndarray, candidates: Candidates, alpha: float, workers: Workers) -> Correspondences:
    """The best match of one model in every image."""
    graph = train([subset], candidates, alpha, workers.map)
    parts, choices = graph.parts, match_set(graph, candidates, alpha, workers.map)[0]
    points, found = candidates.chosen(choices, parts), 1.0 * (choices != MISSING)
    return Correspondences(candidates.sites[parts], candidates.radii[parts], points, found, np.arange(len(parts)))
