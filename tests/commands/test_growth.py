"""Images are added, moved, renamed and replaced, and the atlas is learnt again."""

import shutil

import numpy as np
import pytest
from hands import by_hand, cells, edit, hands, table
from PIL import Image

import itk_pgreg


def contents(folder, pattern):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def test_new_images_join_every_table_and_the_old_ones_stay_as_they_are(pgreg, study, marked):
    transforms, rows = contents(marked, "transforms/*"), (marked / "landmarks.csv").read_text()
    assert "4 new" in pgreg("add", marked, study[0] / "new", study[0] / "images").err
    assert transforms.items() < contents(marked, "transforms/*").items()
    assert (marked / "landmarks.csv").read_text().startswith(rows)
    for name in ("images.csv", "shape.csv", "correspondences.csv", "report.html", "landmarks.csv"):
        assert "hand_15.png" in (marked / name).read_text()
    assert np.linalg.norm(itk_pgreg.load(marked).landmarks("hand_14") - study[1]["hand_14.png"], axis=1).mean() < 1
    assert sorted(int(row["marking_order"] or 0) for row in table(marked / "images.csv"))[2:] == list(range(1, 17))
    assert "0 new" in pgreg("add", marked, study[0] / "new").err and len(itk_pgreg.load(marked)) == 18


def test_another_picture_with_a_taken_name_gets_its_own(study, marked, tmp_path):
    (tmp_path / "later").mkdir()
    shutil.copy(study[0] / "new/hand_12.png", tmp_path / "later/hand_0.png")
    atlas = itk_pgreg.load(marked)
    assert atlas.add(tmp_path / "later").new == ["later/hand_0.png"]
    assert atlas.row("hand_0.png").id == "hand_0" != atlas.row("later/hand_0.png").id
    assert np.linalg.norm(atlas.landmarks("later/hand_0.png") - study[1]["hand_12.png"], axis=1).mean() < 1


@pytest.mark.slow
def test_a_study_in_memory_grows_too():
    images, joints = hands(5, size=128, spread=0.5)
    atlas = itk_pgreg.register(list(images.values())[:4], landmarks={"image_000": joints["hand_0"]})
    assert atlas.add([images["hand_4"]]).new == ["image_004"]
    assert np.linalg.norm(atlas.landmarks(4) - joints["hand_4"], axis=1).mean() < 1
    with pytest.raises(itk_pgreg.InputError, match="sources of image_000"):
        atlas.add(rebuild=True)
    atlas.add(list(images.values()), rebuild=True)
    assert len(atlas) == 5 and np.allclose(atlas.landmarks(0), joints["hand_0"])


@pytest.fixture(scope="module")
def small_once(tmp_path_factory):
    home, (images, joints) = tmp_path_factory.mktemp("small"), hands(6, size=128, spread=0.5)
    (home / "images").mkdir()
    for k, (name, pixels) in enumerate(images.items()):
        Image.fromarray(pixels).save(home / ("images" if k < 5 else "") / f"{name}.png")
    marks = {"hand_0": joints["hand_0"], "hand_1": {"3": (50, 60)}}
    itk_pgreg.register(home / "images", output=home / "atlas", landmarks=marks)
    return home, joints


@pytest.fixture
def small(small_once, tmp_path):
    """A study of five images that has been moved, together with its sources; and the true joints."""
    home = shutil.copytree(small_once[0], tmp_path / "home")
    assert itk_pgreg.load(home / "atlas").locate(home / "images") == []
    return home, small_once[1]


def test_all_hand_work_survives_a_rebuild_and_follows_a_renamed_file(pgreg, small):
    home, joints = small
    atlas = itk_pgreg.load(home / "atlas")
    atlas.mark({"atlas.nrrd": {"drawn": atlas.landmarks("atlas.nrrd")[10]}})
    atlas.calibrate({"hand_2": 0.5})
    atlas.exclude("hand_4")
    edit(home / "atlas/landmarks.csv", {("hand_2", "7"): {"x": "", "y": ""}})
    (home / "images/hand_1.png").rename(home / "images/renamed.png")
    pgreg("register", home / "images", home / "hand_5.png", "-o", home / "atlas", "--overwrite")
    held, atlas = by_hand(home / "atlas"), itk_pgreg.load(home / "atlas")
    assert (held.pop(("renamed", "3")), held.pop(("hand_2", "7"))) == ((50, 60), None)
    np.testing.assert_allclose(list(held.values()), joints["hand_0"], atol=1e-3)
    np.testing.assert_allclose(atlas.landmarks("hand_5")[-1], joints["hand_5"][10], atol=1)
    assert atlas.row("hand_4").reason == "excluded by hand" and atlas.row("hand_2").geometry.spacing_mm[0] == 0.5


def test_a_replaced_picture_is_noticed_and_its_marks_wait_for_the_right_one(pgreg, small):
    home, file = small[0], small[0] / "images/hand_1.png"
    original, atlas = shutil.move(file, home / "original.png"), home / "atlas"
    shutil.copy(home / "hand_5.png", file)
    assert "not the picture" in pgreg("warp", atlas, file, "-o", home / "moved.png", status=2).err
    with pytest.raises(itk_pgreg.InputError, match="not the picture"):
        itk_pgreg.load(atlas).mark({"hand_1": {"4": (40, 40)}})
    assert "--rebuild" in pgreg("add", atlas, home / "images").err
    assert "hand_1.png (replaced) is kept but not used" in pgreg("add", atlas, "--rebuild").err
    assert cells(atlas)["hand_1", "3"]["source"] == "transferred"
    pgreg("add", atlas, original)
    assert by_hand(atlas)["original", "3"] == (50, 60)


def test_a_rebuild_asks_for_sources_that_have_moved_and_keeps_the_ids(pgreg, small):
    home, atlas = small[0], small[0] / "atlas"
    before, model = by_hand(atlas), itk_pgreg.load(atlas).info["model"]
    (home / "images").rename(home / "archive")
    assert "are not where they were" in pgreg("add", atlas, "--rebuild", status=2).err
    pgreg("add", atlas, home / "hand_5.png", "--sources", home / "archive", "--rebuild")
    assert by_hand(atlas) == before and itk_pgreg.load(atlas).info["model"] != model
    assert [row["id"] for row in table(atlas / "images.csv")] == [f"hand_{k}" for k in range(6)]
    for name in ("manifest.json", "model.npz", "atlas.nrrd", "report.html"):
        assert b"archive" not in (atlas / name).read_bytes()
