import itertools

import numpy as np
import pytest

from itk_pgreg.compute.workers import Workers
from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.geometry.matching import LOOSE_ARC, match
from itk_pgreg.geometry.shape_prior import ShapePrior
from itk_pgreg.parts.candidates import CANDIDATES, MISSING, Candidates
from itk_pgreg.selection import genetic, voting
from itk_pgreg.selection.multimodel import common_images


def slow_cost(graph, points, costs, alpha, choices):
    """Equation 3.1 for each row of choices."""
    total = costs[graph.parts, choices].sum(1)
    for (a, b), offset, whitener in zip(graph.arcs, graph.offsets, graph.whiteners):
        span = points[graph.parts[a], choices[:, a]] - points[graph.parts[b], choices[:, b]]
        missing = (choices[:, a] == MISSING) | (choices[:, b] == MISSING)
        total += alpha * np.where(missing, LOOSE_ARC, (((span - offset) @ whitener.T) ** 2).sum(1))
    return total


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_matching_equals_brute_force(dimension, seed):
    rng, count = np.random.default_rng(seed), 2 + seed
    sites = rng.uniform(0, 100, (count, dimension))
    points = (sites[:, None] + rng.normal(0, 12, (count, CANDIDATES, dimension))).astype(np.float32)
    allowed, costs = [0, 7, 12, MISSING], np.full((count, CANDIDATES), 1e6, np.float32)
    costs[:, allowed] = rng.uniform(0, 4, (count, 4))
    graph = Graphs.link([np.arange(count)], sites, 1.0)
    graph = graph.re_estimated(points[graph.parts].transpose(1, 0, 2), np.ones((CANDIDATES, count)), 1.0)
    choices, totals = match(graph, points, costs, 0.7)
    least = slow_cost(graph, points, costs, 0.7, np.array(list(itertools.product(allowed, repeat=count)))).min()
    assert totals[0] == pytest.approx(least, rel=1e-4)
    assert slow_cost(graph, points, costs, 0.7, choices[None])[0] == pytest.approx(least, rel=1e-4)


def decoyed(rng, images=12, parts=40):
    """True matches hidden among decoys whose appearance is as good."""
    sites = rng.uniform(0, 300, (parts, 2))
    points, truth = (
        sites[:, None] + rng.uniform(-70, 70, (images, parts, CANDIDATES, 2)),
        rng.integers(0, MISSING, (images, parts)),
    )
    true_points = sites + rng.normal(0, 10, (images, 1, 2)) + rng.normal(0, 1, (images, parts, 2))
    np.put_along_axis(points, truth[..., None, None], true_points[:, :, None], 2)
    costs = rng.normal(1, 1, points.shape[:3])
    np.put_along_axis(costs, truth[..., None], rng.normal(-0.5, 1, (images, parts, 1)), 2)
    costs[..., MISSING] = 4
    return Candidates(
        sites, np.full(parts, 10.0), points.astype(np.float32), costs.astype(np.float32), np.ones(parts)
    ), truth


def test_voting_finds_matches_that_appearance_alone_misses():
    rng = np.random.default_rng(0)
    candidates, truth = decoyed(rng)
    with Workers() as workers:
        winners, _ = voting.vote(candidates, voting.random_subsets(40, 10, rng), 0.5, workers)
    assert (candidates.costs.argmin(2) == truth).mean() < 0.5 < 0.85 < (winners == truth).mean()


def test_the_shape_model_settles_on_the_true_shift():
    candidates, truth = decoyed(np.random.default_rng(1))
    model = ShapePrior(candidates.sites, 20 * np.repeat(np.eye(2)[:, None], 40, 1), np.full(40, 2.5))
    starts = np.array(list(itertools.product([-0.7, 0, 0.7], repeat=2)))
    _, places, _ = model.settle(candidates.points[0], candidates.costs[0], starts)
    assert np.median(np.linalg.norm(places - candidates.chosen(truth)[0], axis=1)) < 0.5


def test_evolution_gathers_the_useful_parts_and_chooses_their_number():
    candidates = decoyed(np.random.default_rng(2), 4, 120)[0]

    def length(parts, *_):
        return (parts >= 25).sum() - (parts < 25).sum()

    with Workers() as workers:
        best = genetic.evolve(candidates, 0.5, length, None, np.random.default_rng(0), workers)
    assert (best[0] < 25).mean() > 0.6 > (best[-1] < 25).mean()
    first, second = genetic.differing(best, 2)
    assert np.isin(second, first).mean() <= 0.5


def test_the_common_mean_has_images_when_the_better_halves_share_none():
    assert common_images(np.array([np.arange(8), np.arange(8)])).tolist() == [0, 1, 2, 3]
    assert common_images(np.array([np.arange(8), -np.arange(8)])).tolist() == [3, 4]
