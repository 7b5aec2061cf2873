"""Sizes and overlaps of regions, against known answers and ITK."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.distance import cdist

from itk_pgreg.analysis.structures import Structure, compare, quantities, rim_of
from itk_pgreg.imaging.affine import rotation


def test_a_box_has_its_size_however_the_volume_is_stored():
    inside = np.zeros((9, 12, 14), bool)
    inside[2:5, 3:8, 1:11] = True
    pixels = np.where(inside, 7, 100)[None]
    structure = Structure(inside, np.diag([2.0, 0.5, 1.0])[[2, 0, 1]], np.eye(3))  # the atlas's z is the stored x
    found = {name: structure.measure(name, lambda: pixels) for name in quantities(3)}
    extents = {"extent_x": 10, "extent_y": 2.5, "extent_z": 6, "width": 2.5, "height": 6, "depth": 10}
    assert found == pytest.approx({"volume": 150, "intensity": 7, **extents})
    assert not structure.is_cut and Structure(inside[:5], np.eye(3), np.eye(3)).is_cut
    assert Structure(inside[:2], np.eye(3), np.eye(3)).is_empty


def test_width_and_height_turn_with_the_object():
    turn = rotation(0.5, 2)
    y, x = np.moveaxis((np.moveaxis(np.indices((200, 200)), 0, -1) - 100) @ turn, -1, 0)
    structure = Structure((x / 80) ** 2 + (y / 30) ** 2 < 1, np.eye(2), turn)
    assert [structure.measure(name, list) for name in ("width", "height")] == pytest.approx([160, 60], abs=1.1)


@pytest.mark.parametrize("shape", [(40, 50), (14, 16, 18)])
def test_scores_are_those_of_itk_and_of_all_pairs(shape):
    rng, spacing = np.random.default_rng(0), np.array([1.5, 1, 0.7])[-len(shape) :]
    places = np.moveaxis(np.indices(shape), 0, -1) / shape
    found, true = (np.linalg.norm(places - rng.uniform(0.4, 0.6, len(shape)), axis=-1) < r for r in (0.25, 0.33))
    images = [sitk.GetImageFromArray(each.astype(np.uint8)) for each in (found, true)]
    rims = [np.argwhere(sitk.GetArrayFromImage(sitk.BinaryContour(each, False))) for each in images]
    np.testing.assert_array_equal(rim_of(found), rims[0])
    (overlap := sitk.LabelOverlapMeasuresImageFilter()).Execute(*images)
    gaps = cdist(rims[0] * spacing, rims[1] * spacing)
    gaps = np.r_[gaps.min(0), gaps.min(1)]
    wanted = overlap.GetDiceCoefficient(), gaps.mean(), np.percentile(gaps, 95), gaps.max()
    assert compare(found, true, np.diag(spacing)) == pytest.approx(wanted)
    assert compare(found & False, true, np.diag(spacing))[0] == 0
