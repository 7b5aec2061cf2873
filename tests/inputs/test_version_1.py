"""Every release opens a result folder of format version 1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hands import table, write_marks

import itk_pgreg
from itk_pgreg.datasets.animals import belly


@pytest.fixture(scope="module")
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def points_of(folder, image):
    return np.array([[row["x"], row["y"]] for row in table(folder / "landmarks.csv") if row["image"] == image], float)


def mean_miss(found, truth):
    return np.linalg.norm(np.subtract(found, truth), axis=1).mean()


def test_it_loads_with_the_transforms_and_landmarks_that_it_had(result, expected):
    atlas = itk_pgreg.load(result)
    assert [row.status for row in atlas.rows] == ["ok", "ok", "ok", "skipped"]
    for name, points in expected["image_points"].items():
        file = sitk.ReadTransform(result / "transforms" / f"{atlas.row(name).id}.atlas_to_image.h5")
        for transform in (atlas.atlas_to_image(name), file):
            np.testing.assert_allclose(list(map(transform.TransformPoint, expected["atlas_points"])), points, atol=1e-3)
        back = list(map(atlas.image_to_atlas(name).TransformPoint, points))
        np.testing.assert_allclose(back, expected["atlas_points"], atol=0.1)
        np.testing.assert_allclose(atlas.landmarks(name), expected["landmarks"][name], atol=1e-3)
        drawn = sitk.ReadImage(result / "labels" / f"{atlas.row(name).id}.nrrd")
        assert np.mean(sitk.GetArrayFromImage(atlas.label_map(name)) == sitk.GetArrayFromImage(drawn)) > 0.999


def test_it_is_marked_measured_and_evaluated(pgreg, result, expected, tmp_path):
    joints = {name: np.array(expected["joints"][name]) for name in expected["landmarks"]}
    pgreg("mark", result, write_marks(tmp_path / "marks.csv", {"hand_1.png": joints["hand_1.png"]}), "--replace")
    assert mean_miss(points_of(result, "hand_2.nrrd"), joints["hand_2.nrrd"]) < 0.5
    pgreg("measure", result, "--length", "middle", 12, 16, "-o", tmp_path / "lengths.csv")
    lengths = table(tmp_path / "lengths.csv")
    assert [row["unit"] for row in lengths] == ["pixels", "pixels", "mm"]
    true = [np.linalg.norm(points[12] - points[16]) * step for points, step in zip(joints.values(), (1, 1, 1.5))]
    np.testing.assert_allclose([float(row["value"]) for row in lengths], true, atol=0.75)
    assert itk_pgreg.evaluate(result, joints).errors["point_after"].summary["mean"] < 0.3


def test_it_warps(pgreg, stored, result, tmp_path):
    pgreg("warp", result, stored / "images/hand_0.png", "--to", "hand_1", "-o", tmp_path / "moved.png")
    moved, target = (sitk.ReadImage(path) for path in (tmp_path / "moved.png", stored / "images/hand_1.png"))
    assert np.corrcoef([sitk.GetArrayFromImage(image)[20:90, 30:80].ravel() for image in (moved, target)])[0, 1] > 0.9


@pytest.mark.parametrize("method", ["mesh", "aam", "tps"])
def test_it_labels_a_new_image(pgreg, stored, result, expected, tmp_path, method):
    pgreg("label", result, stored / "new.png", "--method", method, "-o", out := tmp_path / "out")
    assert table(out / "images.csv")[0]["status"] == "ok" and (out / "labels/new.nrrd").exists()
    assert mean_miss(points_of(out, "new.png"), expected["joints"]["new.png"]) < 1.5


def test_it_is_saved_again_with_its_report(result, expected, tmp_path):
    itk_pgreg.load(result).save(tmp_path / "copy")
    found = itk_pgreg.load(tmp_path / "copy").landmarks("hand_1")
    np.testing.assert_allclose(found, expected["landmarks"]["hand_1.png"], atol=1e-3)
    assert "All 3 images registered" in (tmp_path / "copy/report.html").read_text()


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_commands_that_only_read_leave_the_folder_as_it_was(pgreg, stored, result, tmp_path):
    before = contents(result)
    pgreg("measure", result)
    pgreg("evaluate", result)
    pgreg("warp", result, stored / "images/hand_0.png", "-o", tmp_path / "moved.png")
    pgreg("label", result, stored / "new.png", "-o", tmp_path / "out")
    itk_pgreg.load(result).label_map("hand_1")
    assert contents(result) == before


def test_it_measures_the_same_once_it_is_saved_in_the_new_format(result, upgraded):
    assert json.loads((upgraded / "manifest.json").read_text())["format_version"] == 2
    assert itk_pgreg.load(upgraded).measure(None) == itk_pgreg.load(result).measure(None)


@pytest.mark.parametrize("method", ["spots", "cascade"])
def test_a_gallery_ranks_as_it_did_and_can_grow(method, tmp_path):
    """The archive holds a gallery of four generated animals for each method, queries, and their scores at the time."""
    shutil.unpack_archive(Path(__file__).with_name("version_1_galleries.tar.xz"), tmp_path, filter="data")
    gallery, scores = (
        itk_pgreg.Gallery.load(tmp_path / f"{method}.npz"),
        json.loads((tmp_path / "ranks.json").read_text()),
    )
    for answer in gallery.match(tmp_path / "queries").answers:
        image, score = scores[method][answer.query]
        assert answer.candidates[0].image == image and not answer.probably_new
        if method == "cascade":  # the archive's scores of spots depend on the rest of the gallery
            assert answer.candidates[0].score == pytest.approx(score, rel=0.01)
    gallery.add({"new": belly(9, np.random.default_rng(0))}).save(tmp_path / "grown.npz")
    found = itk_pgreg.Gallery.load(tmp_path / "grown.npz").match([belly(9, np.random.default_rng(1))])
    assert found.answers[0].candidates[0].image == "new"
