"""An image gets the same method inside and beyond the sample."""

import numpy as np
import pytest
import SimpleITK as sitk
from hands import group_errors, hands, table

import itk_pgreg
from itk_pgreg.groupwise import optimiser

IMAGES, TRUTH = hands(7, size=160, spread=0.5)


def test_the_cascade_regularises_the_images_beyond_the_sample_and_those_labelled_later(monkeypatch, tmp_path):
    rings, filter_up_to = [], optimiser.filter_up_to
    monkeypatch.setattr(optimiser, "filter_up_to", lambda move, ring: rings.append(ring) or filter_up_to(move, ring))
    atlas = itk_pgreg.register(IMAGES, regulariser="cascade", sample=4, output=tmp_path)
    assert group_errors(atlas, TRUTH).max() < 0.7
    everywhere, rings[:] = sorted(rings), []
    itk_pgreg.load(tmp_path).label([IMAGES["hand_0"]])
    assert rings and everywhere == sorted(rings * len(IMAGES))


@pytest.fixture(scope="module")
def pairs():
    """Each image shows one hand and the same upside down, so only the user can say which end is which.

    In every other image, the true points are those of the lower hand.
    """
    images, truth = {}, {}
    for k, (name, image) in enumerate(IMAGES.items()):
        images[name] = np.vstack([image, image[::-1, ::-1]])
        points = np.vstack([TRUTH[name], (159, 319) - TRUTH[name]])
        truth[name] = (159, 319) - points if k % 2 else points
    return images, truth


def test_start_marks_reach_the_images_beyond_the_sample(pairs):
    images, truth = pairs
    assert group_errors(itk_pgreg.register(images, start="landmarks", landmarks=truth, sample=3), truth).max() < 1


def test_initial_transforms_reach_the_images_beyond_the_sample(pairs):
    images, truth = pairs
    transforms = [sitk.Euler2DTransform((79.5, 159.5), np.pi * (k % 2)) for k in range(len(images))]
    assert group_errors(itk_pgreg.register(images, initial_transforms=transforms, sample=3), truth).max() < 1


def test_simpler_methods_expect_their_own_larger_errors(atlas, tmp_path):
    (images, truth), real, expected = hands(6, seed=1), {}, {}
    for method in ("mesh", "aam", "tps"):
        result = atlas.label(
            images, method=method, landmarks={"atlas.nrrd": atlas.joints[:, ::-1]}, output=tmp_path / method
        )
        real[method] = np.concatenate([np.linalg.norm(result.landmarks(n) - p, axis=1) for n, p in truth.items()])
        expected[method] = np.array(
            [row["expected_error"] for row in table(tmp_path / method / "landmarks.csv")], float
        )
    for method in ("aam", "tps"):
        assert expected[method].mean() > expected["mesh"].mean()
        lost, foreseen = (np.square(errors[method]) - np.square(errors["mesh"]) for errors in (real, expected))
        assert np.corrcoef(lost, foreseen)[0, 1] > 0.8
