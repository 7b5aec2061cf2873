"""The part detector, the wide search and the terms of the dense stage, each on its own."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hands import group_errors, hands

import itk_pgreg
from itk_pgreg.features.defaults import dense_sources
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.levels import WIDE_FOR_JOINTS
from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.wide_search import wide_search
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pipeline import learn


def misses(warp, sites, joints):
    return np.linalg.norm(warp(sites) - joints, axis=1)


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_the_detector_finds_the_joints_from_a_rough_pose(atlas, seed):
    images, truth = hands(1, seed)
    picture, joints = Picture.from_pixels(images["hand_0"][None]), truth["hand_0"][:, ::-1]
    rough = affine.matrix(np.eye(2), np.array([4.0, -4])) @ affine.fit_similarity(atlas.joints, joints)
    found = atlas.model.detector.search(picture, rough).usual()
    assert np.linalg.norm(affine.apply(rough, atlas.joints) - joints, axis=1).mean() > 5
    assert misses(found.warp, atlas.joints, joints).mean() < 1.5


def test_the_detector_does_not_find_the_parts_that_are_covered(atlas):
    images, truth = hands(1, 5)
    pixels, pose = images["hand_0"].copy(), affine.fit_similarity(atlas.joints, truth["hand_0"][:, ::-1])
    pixels[170:] = 50
    found = atlas.model.detector.search(Picture.from_pixels(pixels[None]), pose).usual()
    rows = found.warp(atlas.model.detector.sites)[:, 0]
    assert np.median(found.confidence[rows > 185]) < 0.3 and np.median(found.confidence[rows < 155]) > 0.7


@pytest.fixture(scope="module")
def fitted(atlas):
    """One of the atlas's own hands: its picture and its warp on the judge's grid."""
    warp = atlas.fit(0).warp.regrid(atlas.model.frame, atlas.model.schedule.judge.spacing)
    return Picture.from_pixels(hands(1)[0]["hand_0"][None]), warp


def searched(atlas, picture, warp):
    judge = atlas.model.judge
    return wide_search(atlas.model.mean.target(WIDE_FOR_JOINTS), judge, picture, warp, [judge.view(picture, warp)])


def test_the_wide_search_frees_a_joint_that_a_gradient_cannot(atlas, fitted):
    (picture, right), joint = fitted, atlas.joints[13:14]
    bump = np.exp(-0.5 * ((right.nodes() - joint.reshape(2, 1, 1)) ** 2).sum(0) / 16**2)
    wrong = replace(right, displacement=right.displacement + np.float32([12 * bump, 0 * bump]))
    descended = atlas.model.judge.fit(picture, atlas.model.judge.fit(picture, wrong))
    assert (
        misses(descended, joint, right(joint)) > 3
        and misses(searched(atlas, picture, descended), joint, right(joint)) < 1
    )


def test_the_wide_search_leaves_a_right_fit_and_a_covered_joint_alone(atlas, fitted):
    picture, right = fitted
    joints, pixels = right(atlas.joints), hands(1)[0]["hand_0"].copy()
    assert misses(searched(atlas, picture, right), atlas.joints, joints).max() < 0.5
    y, x = joints[13].astype(int)
    pixels[y - 9 : y + 9, x - 12 : x + 12] = 50
    assert misses(searched(atlas, Picture.from_pixels(pixels[None]), right), atlas.joints, joints)[13] < 0.5


@dataclass(frozen=True)
class Pin:
    """A term that holds every node at one displacement."""

    displacement: np.ndarray
    weight: float

    def observe(self, picture, warp):
        return (self.displacement - warp.displacement) / 2  # in pixels of the judge's level

    def pull(self, gap):
        return Pull(self.weight * gap, np.multiply.outer(np.eye(2), np.full(gap.shape[1:], self.weight)))


def test_the_dense_stage_minimises_the_sum_of_its_terms(atlas, fitted):
    (picture, right), judge = fitted, atlas.model.judge
    moves = [
        replace(judge, others=(Pin(right.displacement + 1, weight * judge.template.unit),)).fit(picture, right)
        for weight in (0.001, 1, 1000)
    ]
    weak, even, strong = (
        np.mean(warp.displacement_at(atlas.joints.T) - right.displacement_at(atlas.joints.T)) for warp in moves
    )
    assert abs(weak) < 0.1 < 0.25 < even < 0.85 < strong < 1.15


class Blind:
    """A feature source that sees nothing, and counts the pictures that it prepares."""

    prepared, finest, weight = 0, 1, 1.0

    def prepare(self, picture):
        self.prepared += 1

    def view(self, prepared, warp, shape, step):
        return FeatureView(np.zeros((2, *shape), np.float32), np.ones(shape, np.float32))


def test_a_second_feature_source_goes_through_learning_and_labelling(monkeypatch):
    (images, truth), blind = hands(5, size=160, spread=0.5), Blind()
    new = images.pop("hand_4"), truth.pop("hand_4")
    monkeypatch.setattr(learn, "dense_sources", lambda dimension: (*dense_sources(dimension), blind))
    atlas = itk_pgreg.register(images, threads=1)
    assert group_errors(atlas, truth).mean() < 0.5 and blind.prepared == 4
    assert [view.step for view in atlas.model.features[1].views] == [2, 1]
    itk_pgreg.pipeline.fit.fit_to_model(atlas.model, Picture.from_pixels(new[0][None]))
    assert blind.prepared == 5
