"""The chooser on numbers, and each way in which an image may lie on generated hands."""

from dataclasses import replace

import numpy as np
import pytest
from hands import hands

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pipeline.hypotheses import Hypothesis, choose
from itk_pgreg.pipeline.image_hypotheses import ImageSearch, Subject, best_start
from itk_pgreg.pose.search import PoseModel


def offering(name, *merits, **rules):
    return Hypothesis(name, lambda leader: merits, **rules)


def winner(first, *hypotheses, **cost):
    return choose(first, hypotheses, lambda merit: merit, **cost).hypothesis


def test_an_unlikely_hypothesis_must_do_that_much_better():
    assert [winner(0.5, offering("turn", merit, prior=0.8)) for merit in (0.62, 0.63)] == ["first", "turn"]
    assert winner(0.5, offering("plain", 0.49, prior=1.04)) == "plain"


def test_a_refinement_takes_the_prior_of_what_it_refines():
    turn = offering("turn", 0.7, prior=0.8)
    assert [winner(0.5, turn, offering("size", merit)) for merit in (0.69, 0.71)] == ["turn", "size"]


def test_a_cost_counts_against_the_merit():
    assert winner(0.5, offering("bent", 0.6), cost=lambda merit: 0.2 * (merit > 0.55)) == "first"


def test_nothing_is_tried_once_the_leader_is_good_enough():
    asked = []

    def candidates(leader):
        for merit in (0.6, 0.85, 0.99):
            asked.append((leader, merit))
            yield merit

    hypotheses = [Hypothesis(name, candidates, below=0.8) for name in ("one", "another")]
    assert winner(0.5, *hypotheses) == "one" and asked == [(0.5, 0.6), (0.5, 0.85)]


def miss(atlas, attempt, joints):
    return np.linalg.norm(attempt.warp(atlas.joints) - joints, axis=1).mean()


@pytest.fixture(scope="module")
def hand(atlas):
    """A new hand's picture, its joints and its right pose."""
    images, truth = hands(1, seed=5)
    joints = truth["hand_0"][:, ::-1]
    return Picture.from_pixels(images["hand_0"][None]), joints, affine.fit_similarity(atlas.joints, joints)


@pytest.mark.parametrize(
    "wrong",
    [affine.rotation(np.pi, 2), affine.rotation(1.3, 2), np.diag([1.0, -1]), 0.6 * np.eye(2)],
    ids=["upside down", "on its side", "mirrored", "too small"],
)
def test_a_wrong_first_pose_is_overturned(atlas, hand, wrong):
    (picture, joints, pose), finder = hand, atlas.model.finder
    search = ImageSearch(finder, Subject(picture, pose=pose @ finder.about_centre(wrong)))
    first = search.likeliest()
    assert (
        miss(atlas, first, joints) > 5
        and miss(atlas, best_start(search, first, atlas.model.mean.norm, atlas.model.statistics.chance), joints) < 1.5
    )


def test_a_wrong_polarity_is_overturned(atlas, hand):
    (picture, joints, pose), finder = hand, atlas.model.finder
    misled = replace(finder, pose=replace(finder.pose, mean_shading=-finder.pose.mean_shading))
    first = (search := ImageSearch(misled, Subject(picture, pose=pose))).likeliest()
    best = best_start(search, first, atlas.model.mean.norm, atlas.model.statistics.chance)
    assert first.picture.inverted and not best.picture.inverted and miss(atlas, best, joints) < 1.5


def test_poses_are_sought_once_however_many_hypotheses_are_tried(atlas, monkeypatch):
    calls, search = [], PoseModel.search
    monkeypatch.setattr(PoseModel, "search", lambda *arguments: calls.append(1) or search(*arguments))
    noise = ImageSearch(
        atlas.model.finder, Subject(Picture.from_pixels(np.random.default_rng(0).random((1, 200, 200))))
    )
    assert best_start(
        noise, noise.likeliest(), atlas.model.mean.norm, atlas.model.statistics.chance
    ).agreement < 0.3 and calls == [1]
