import itertools

import numpy as np
import pytest

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.defaults import dense_sources
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise import search
from itk_pgreg.groupwise.difference import RELAXATION, difference_pull
from itk_pgreg.groupwise.driver import refine
from itk_pgreg.groupwise.group import Group
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.means import EvolvingMean
from itk_pgreg.groupwise.regulariser import Regulariser
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.transforms.warp import Warp

GRIDS = [(7, 9), (5, 6, 4)]

MEMBRANE = 0.15


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def slow_bending(u):
    axes = range(1, u.ndim)
    energy = sum((np.diff(u, 2, a) ** 2).sum() + MEMBRANE * (np.diff(u, 1, a) ** 2).sum() for a in axes)
    return (
        energy + 2 * sum((np.diff(np.diff(u, 1, a), 1, b) ** 2).sum() for a, b in itertools.combinations(axes, 2))
    ) / 2


@pytest.mark.parametrize("grid", GRIDS)
def test_bending_gradient_matches_finite_differences(grid):
    u, direction = (noise(len(grid), *grid, seed=seed).astype(float) for seed in (0, 1))
    slope = (slow_bending(u + 1e-4 * direction) - slow_bending(u - 1e-4 * direction)) / 2e-4
    assert (Regulariser.bending(np.ones(grid), MEMBRANE).gradient(u) * direction).sum() == pytest.approx(
        slope, rel=1e-3
    )


@pytest.mark.parametrize("grid", GRIDS)
def test_shape_modes_are_nearly_free_and_the_solver_solves(grid):
    modes, force = noise(2, len(grid), *grid), noise(len(grid), *grid, seed=2)
    plain = Regulariser.bending(np.ones(grid), MEMBRANE)
    relieved = plain.allowing(modes)
    assert np.linalg.norm(relieved.gradient(modes[0])) < 0.15 * np.linalg.norm(plain.gradient(modes[0]))
    root = noise(len(grid), len(grid), *grid, seed=3)
    hessian = np.einsum("ak...,bk...->ab...", root, root)
    start = 0.1 * noise(len(grid), *grid, seed=4)
    step = relieved.solve(hessian, force, 2 * start, 2, 0.1, 200) / 2
    balance = np.einsum("ab...,b...->a...", hessian, step) + 0.1 * step + relieved.gradient(start + step)
    assert np.linalg.norm(balance - force) < 0.03 * np.linalg.norm(force)


@pytest.mark.parametrize(("shape", "cell"), [((22, 30), 4), ((9, 12, 11), 2)])
def test_correlation_volume_matches_a_slow_sum(shape, cell):
    template = Template(
        shape, Level(step=1, cell=cell, reach=2, stiffness=1.0), noise(2, *shape), abs(noise(*shape, seed=1))
    )
    view = FeatureView(noise(2, *shape, seed=2), np.ones(shape, np.float32))
    volume, padded = search.Search(template).volume(view), np.pad(view.features, [(0, 0)] + [(2, 2)] * len(shape))
    owner = tuple((np.indices(shape) + cell // 2) // cell)
    for label, shift in enumerate(itertools.product(range(5), repeat=len(shape))):
        shifted = padded[(..., *(slice(s, s + n) for s, n in zip(shift, shape)))]
        slow = np.zeros(template.grid)
        np.add.at(slow, owner, (template.weight * template.mean * shifted).sum(0) / cell ** len(shape))
        np.testing.assert_allclose(volume[label], slow.ravel(), atol=1e-4)


def test_message_passing_gives_the_exact_min_marginals_of_a_chain():
    layout, costs = search._layout((4, 1), 4, 1), noise(4, 1, 9)
    tolls = 0.3 * ((layout.shifts[:, None] - layout.shifts) ** 2).sum(-1)
    paths = np.array(list(itertools.product(range(9), repeat=4)))
    totals = costs[np.arange(4), 0, paths].sum(1) + tolls[paths[:, 1:], paths[:, :-1]].sum(1)
    slow = np.array([[totals[paths[:, node] == label].min() for label in range(9)] for node in range(4)])
    beliefs = search.smooth_beliefs(costs[:, 0].T.copy(), layout, 0.3).T / search.CARRY**2
    np.testing.assert_allclose(beliefs - beliefs.min(1, keepdims=True), slow - totals.min(), atol=1e-4)


@pytest.mark.parametrize("grid", [(5, 21), (3, 4, 19)])
def test_message_passing_treats_every_line_of_nodes_alike(grid):
    layout = search._layout(grid, 2, 1)
    costs, tolls = noise(len(layout.shifts), *grid), 0.3 * ((layout.shifts[:, None] - layout.shifts) ** 2).sum(-1)
    beliefs = search.smooth_beliefs(costs.reshape(len(costs), -1).copy(), layout, 0.3)
    for axis in range(1, costs.ndim):
        lines = np.moveaxis(costs, (axis, 0), (0, -1))
        slow = lines.copy()
        for order in (range(len(lines)), range(len(lines) - 1, -1, -1)):
            message = 0
            for here, there in itertools.pairwise(order):
                message = ((message + lines[here])[..., None, :] + tolls).min(-1)
                slow[there] += (message := np.minimum(message - message.min(-1, keepdims=True), 0.3 * search.JUMP))
        costs = search.CARRY * np.moveaxis(slow, (0, -1), (axis, 0))
    np.testing.assert_allclose(beliefs.reshape(costs.shape), costs, atol=1e-4)


def test_the_pull_is_the_slope_of_the_squared_difference():
    shape = (65, 65)
    mean = 20 * smooth(noise(1, *shape), 4.0) * np.outer(np.hanning(65), np.hanning(65)).astype(np.float32)
    template, pixels = (
        Template(shape, Level(step=1, cell=8, stiffness=1.0), mean, np.ones(shape, np.float32)),
        np.indices(shape),
    )
    features = sample(mean, pixels + np.array([0.2, -0.1])[:, None, None])
    force, direction = (
        difference_pull(template, FeatureView(features, template.weight)).force,
        smooth(noise(2, 9, 9, seed=1), 2.0) + 0.3,
    )

    def energy(amount):
        return ((sample(features, pixels + amount * template.spread(direction)) - mean) ** 2).sum() / 2 / 8**2

    assert (force * direction).sum() / RELAXATION == pytest.approx((energy(-0.02) - energy(0.02)) / 0.04, rel=0.1)


@pytest.mark.parametrize(
    ("frame", "levels", "amplitude"),
    [
        (
            (129, 145),
            [
                Level(step=2, cell=4, reach=4, stiffness=0.2, rounds=2),
                Level(step=1, cell=8, stiffness=0.1, rounds=2, iterations=2),
            ],
            5.0,
        ),
        (
            (41, 49, 45),
            [
                Level(step=2, cell=2, stiffness=0.2, rounds=2, iterations=2),
                Level(step=1, cell=4, stiffness=0.1, rounds=2, iterations=2),
            ],
            1.5,
        ),
    ],
)
def test_a_group_recovers_known_warps(frame, levels, amplitude):
    scene, identity = smooth(noise(1, *frame), 2.0), np.eye(len(frame) + 1)
    rest = Warp.from_affine(identity, frame, 16.0)
    fields = [smooth(noise(len(frame), *rest.grid, seed=k), 1.5) for k in range(1, 6)]
    truths = [Warp(identity, amplitude * field / abs(field).max(), 16.0) for field in fields]
    pictures = [Picture.from_pixels(sample(scene, truth.field(frame))) for truth in truths]
    points = np.random.default_rng(0).uniform(0.25, 0.75, (100, len(frame))) * frame

    def scatter(warps):
        in_scene = np.array([truth(warp(points)) for truth, warp in zip(truths, warps)])
        return np.linalg.norm(in_scene - in_scene.mean(0), axis=-1).mean()

    with Workers() as workers:
        group = refine(
            Group(pictures, [rest] * 5, frame, np.ones(5)),
            levels,
            EvolvingMean(dense_sources(len(frame)), levels[0]),
            workers,
        )
    assert scatter(group.warps) < 0.15 * scatter([rest] * 5)
    assert all(affine.scale_of(warp.affine) == pytest.approx(1, abs=0.06) for warp in group.warps)
