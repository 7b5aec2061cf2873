"""Every start, selector and kind of set, against the known joints of generated hands."""

import numpy as np
import pytest
import SimpleITK as sitk
from hands import group_errors, hands, table
from scipy import ndimage

import itk_pgreg
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth

IMAGES, TRUTH = hands(10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, 0.6),
        ({"relearn": False}, 1.5),
        ({"select": "genetic"}, 0.8),
        ({"parts": "sift"}, 1.5),
        ({"models": 5}, 0.6),
        ({"regulariser": "cascade"}, 0.6),
        ({"sample": 6}, 0.8),
        ({"start": "landmarks", "landmarks": TRUTH}, 0.4),
        ({"start": "landmarks", "landmarks": {"hand_3": TRUTH["hand_3"]}}, 0.6),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_method_finds_the_joints(settings, limit):
    assert group_errors(itk_pgreg.register(IMAGES, **settings), TRUTH).mean() < limit


def test_the_affine_start_works_while_the_fingers_keep_still():
    still, truth = hands(8, spread=0.15)
    assert group_errors(itk_pgreg.register(still, start="affine"), truth).mean() < 0.5


@pytest.mark.slow
def test_the_affine_start_fails_on_spread_fingers_where_parts_succeed():
    sets = [hands(10, seed, size=200, spread=1.3) for seed in range(4)]
    affine, parts = (
        np.array([group_errors(itk_pgreg.register(images, start=start), truth).mean() for images, truth in sets])
        for start in ("affine", "parts")
    )
    assert affine.mean() > 1 and parts.mean() < 0.5 and np.median(affine / parts) > 4


def test_a_mask_lies_on_the_grid_of_a_padded_file():
    padded = {name: np.pad(image, ((150, 20), (90, 30)), constant_values=9) for name, image in IMAGES.items()}
    mask = np.zeros((426, 376), np.uint8)
    mask[150 + 130 :] = 1
    atlas = itk_pgreg.register(padded, reference="hand_0", mask=mask, part_count=7, relearn=False)
    assert atlas.fit("hand_0").matches.points[:, 0].min() > 150 + 125


def test_part_count_and_mask_decide_the_selected_parts():
    mask = np.zeros((256, 256), np.uint8)
    mask[130:] = 1
    atlas = itk_pgreg.register(IMAGES, reference="hand_0", mask=mask, part_count=7, relearn=False)
    points = atlas.fit("hand_0").matches.points
    assert len(points) == 7 and points[:, 0].min() > 125


@pytest.mark.slow
def test_threads_and_file_order_do_not_change_the_transforms():
    few = dict(list(IMAGES.items())[:5])
    one, three = itk_pgreg.register(few, threads=1), itk_pgreg.register(dict(reversed(few.items())), threads=3)
    for name in few:
        np.testing.assert_array_equal(one.fit(name).warp.positions(), three.fit(name).warp.positions())
    assert group_errors(one, {name: TRUTH[name] for name in few}).mean() < 1


def test_two_images_work():
    images, truth = hands(2, spread=0.5)
    atlas = itk_pgreg.register(images)
    assert group_errors(atlas, truth).mean() < 0.6 and [row.status for row in atlas.rows] == ["ok", "ok"]


def test_noisy_images_are_not_reduced_to_their_outlines():
    rng = np.random.default_rng(0)
    atlas = itk_pgreg.register({name: image + rng.normal(0, 4, image.shape) for name, image in IMAGES.items()})
    assert not atlas.model.foreground and group_errors(atlas, TRUTH).max() < 0.6


@pytest.mark.parametrize("seed", range(3))
def test_an_untidy_set_is_posed_and_its_strangers_and_copies_are_named(seed):
    images, truth = hands(10, seed)
    images["hand_1"], truth["hand_1"] = np.rot90(images["hand_1"]), truth["hand_1"][:, ::-1] * (1, -1) + (0, 255)
    images["hand_2"], truth["hand_2"] = images["hand_2"][:, ::-1], truth["hand_2"] * (-1, 1) + (255, 0)
    images["hand_3"] = 255 - images["hand_3"]
    images["hand_4"], truth["hand_4"] = (
        np.pad(images["hand_4"], ((130, 0), (20, 110)), "edge"),
        truth["hand_4"] + (20, 130),
    )
    images["hand_5"], truth["hand_5"] = ndimage.zoom(images["hand_5"], 511 / 256, order=1), 2 * truth["hand_5"]
    images["stranger"] = smooth(np.random.default_rng(0).standard_normal((1, 256, 256)), 4.0)[0]
    images["twin"] = images["hand_6"]
    atlas = itk_pgreg.register(images)
    assert group_errors(atlas, truth).max() < 0.6
    assert atlas.row("hand_1").turn_degrees == pytest.approx(90, abs=15)
    assert [row.image for row in atlas.rows[:10] if row.mirrored] == ["hand_2"]
    assert [row.image for row in atlas.rows[:10] if row.inverted] == ["hand_3"]
    assert atlas.row("hand_5").scale == pytest.approx(2, abs=0.25)
    assert [row.image for row in atlas.rows if row.status != "ok"] == ["stranger"]
    assert atlas.row("stranger").status == "failed" and atlas.row("twin").reason == "duplicate of hand_6"
    assert not any(row.mirrored for row in itk_pgreg.register(images, mirror=False).rows)


def test_a_set_with_nothing_in_common_says_so():
    atlas = itk_pgreg.register(
        [smooth(np.random.default_rng(k).standard_normal((1, 200, 200)), 2.0)[0] for k in range(8)]
    )
    assert "as a whole" in atlas.warnings[0] and all(row.status != "ok" for row in atlas.rows)


@pytest.mark.slow
def test_an_object_that_differs_from_its_ground_only_in_colour():
    def painted(image):
        hue = image.astype(float) - 128
        return np.stack([128 + hue, 128 - hue, 128 + np.random.default_rng(0).normal(0, 9, hue.shape)], -1)

    colour = {name: painted(image) for name, image in IMAGES.items()}
    grey = {name: image.mean(-1) for name, image in colour.items()}
    with_colour, without = (group_errors(itk_pgreg.register(images), TRUTH).mean() for images in (colour, grey))
    assert with_colour < 0.5 and with_colour < without / 4


def test_volumes_in_any_axis_order():
    volumes, truth = hands(6, size=80, dimension=3, spread=0.6)
    images = {name: sitk.GetImageFromArray(volume) for name, volume in volumes.items()}
    images["hand_1"], truth["hand_1"] = sitk.PermuteAxes(images["hand_1"], [2, 0, 1]), truth["hand_1"][:, [2, 0, 1]]
    atlas = itk_pgreg.register(images)
    assert group_errors(atlas, truth).max() < 2
    assert affine.scale_of(atlas.fit("hand_1").warp.affine) == pytest.approx(atlas.model.pixel_size, rel=0.15)
    with pytest.raises(itk_pgreg.InputError, match="no 3D form"):
        itk_pgreg.register(images, parts="sift")
    with pytest.raises(itk_pgreg.InputError, match="mixes 2D images"):
        itk_pgreg.register({**images, "flat": IMAGES["hand_0"]})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_jointed_volumes_that_are_mostly_noise_register(seed):
    volumes, truth = hands(6, seed, size=96, dimension=3, spread=1.3)
    atlas = itk_pgreg.register(volumes)
    assert group_errors(atlas, truth).mean() < 2.5
    assert {(row.status, row.mirrored) for row in atlas.rows} == {("ok", False)}


def test_landmarks_on_a_missing_finger_are_doubtful(tmp_path):
    images, (x, y) = dict(list(IMAGES.items())[:7]), np.indices((256, 256))[::-1]
    joints = TRUTH["hand_2"]
    tip = int(joints[:, 1].argmin())
    gone = np.hypot(x - joints[tip, 0], y - joints[tip, 1]) < 24
    images["hand_2"] = np.where(gone, np.percentile(images["hand_2"], 30), images["hand_2"])
    itk_pgreg.register(images, output=tmp_path, landmarks={"hand_0": TRUTH["hand_0"]})
    statuses = [row["status"] for row in table(tmp_path / "landmarks.csv") if row["image"] == "hand_2"]
    assert statuses[tip] == "doubtful" and statuses.count("ok") > len(joints) / 2
