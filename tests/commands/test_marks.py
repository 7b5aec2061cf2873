import csv
import io
import itertools
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hands import group_errors, table, write_marks
from PIL import Image

import itk_pgreg
from itk_pgreg.analysis.evaluation import distance_to_curve


def points_of(folder):
    found = {}
    for row in table(folder / "landmarks.csv"):
        found.setdefault(row["image"], []).append([float(row[axis] or "nan") for axis in "xy"])
    return {name: np.array(points) for name, points in found.items()}


def error(folder, truth):
    return np.mean([np.linalg.norm(p - truth[name], axis=1) for name, p in points_of(folder).items() if name in truth])


def marks_of(tmp_path, truth, *numbers):
    return write_marks(tmp_path / "marks.csv", {f"hand_{k}.png": truth[f"hand_{k}.png"] for k in numbers})


def test_one_marked_image_marks_all_and_more_help(pgreg, study, atlas, tmp_path):
    rng = np.random.default_rng(0)
    shaky = {name: points + rng.normal(0, 1, points.shape) for name, points in study[1].items()}
    pgreg("mark", atlas, marks_of(tmp_path, shaky, 0))
    unmarked = {name: points for name, points in study[1].items() if name not in list(study[1])[:5]}
    one = error(atlas, unmarked)
    assert "Leave-one-out error over 5" in pgreg("mark", atlas, marks_of(tmp_path, shaky, 1, 2, 3, 4)).err
    assert error(atlas, unmarked) < 0.7 * one < 1.3
    np.testing.assert_allclose(points_of(atlas)["hand_0.png"], shaky["hand_0.png"], atol=1e-3)
    assert {row["x_mm"] for row in table(atlas / "landmarks.csv")} == {""}


def test_a_marked_image_with_two_points_swapped_is_named_and_outvoted(study, atlas):
    marks = {f"hand_{k}.png": study[1][f"hand_{k}.png"].copy() for k in range(4)}
    marks["hand_2.png"][[6, 11]] = marks["hand_2.png"][[11, 6]]
    marks["hand_3.png"][:5] = np.nan
    result = itk_pgreg.load(atlas)
    assert result.mark(marks).disagreeing == {"hand_2.png": ["6", "11"]}
    assert np.linalg.norm(result.landmarks("hand_7") - study[1]["hand_7.png"], axis=1).max() < 2


def test_points_moved_in_the_table_stay_and_correct_the_other_images(pgreg, study, atlas, tmp_path):
    truth, wrong = study[1], study[1]["hand_0.png"].copy()
    wrong[4] += 6
    pgreg("mark", atlas, write_marks(tmp_path / "marks.csv", {"hand_0.png": wrong}))
    rows = table(atlas / "landmarks.csv")
    for row in rows:
        if row["image"] in ("hand_1.png", "hand_2.png") and row["landmark"] == "4":
            row["x"], row["y"] = truth[row["image"]][4]
    with open(atlas / "landmarks.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    pgreg("mark", atlas, tmp_path / "marks.csv")  # another file is given, and the edits are not lost
    found = points_of(atlas)
    np.testing.assert_allclose(found["hand_1.png"][4], truth["hand_1.png"][4], atol=1e-3)
    assert np.linalg.norm(found["hand_7.png"][4] - truth["hand_7.png"][4]) < 2
    assert sum(row["source"] == "manual" for row in table(atlas / "landmarks.csv")) == len(wrong) + 2


@pytest.mark.parametrize("format", ["tps", "mrk.json", "fcsv", "pts"])
def test_an_export_that_comes_back_unchanged_adds_no_marks(pgreg, study, atlas, tmp_path, format):
    pgreg("mark", atlas, marks_of(tmp_path, study[1], 0), "--export", tmp_path / f"all.{format}", "--format", format)
    pgreg("mark", atlas, tmp_path / f"all.{format}")
    assert itk_pgreg.load(atlas).mark({"hand_0": study[1]["hand_0.png"]}).marked == ["hand_0.png"]


def test_a_users_own_table_in_the_folder_is_not_replaced(pgreg, study, atlas):
    mine = write_marks(atlas / "landmarks.csv", {"hand_0.png": study[1]["hand_0.png"]})
    before = mine.read_bytes()
    assert "would be replaced" in pgreg("mark", atlas, mine, status=2).err and mine.read_bytes() == before


@pytest.mark.parametrize(("method", "limit"), [("mesh", 0.8), ("aam", 4.0), ("tps", 2.5)])
def test_new_images_are_labelled(pgreg, study, atlas, tmp_path, method, limit):
    marks = marks_of(tmp_path, study[1], 0)
    pgreg("label", atlas, study[0] / "new", "-o", tmp_path / "out", "--landmarks", marks, "--method", method)
    assert error(tmp_path / "out", study[1]) < limit and not (atlas / "landmarks.csv").exists()
    assert itk_pgreg.load(tmp_path / "out").info["atlas"] == itk_pgreg.load(atlas).info["model"]


def test_the_shareable_part_labels_with_marks_on_the_atlas(study, atlas, tmp_path):
    on_atlas = itk_pgreg.load(atlas).warp_points(study[1]["hand_0.png"], "hand_0")
    (tmp_path / "shared").mkdir()
    for name in ("manifest.json", "model.npz", "atlas.nrrd"):
        shutil.copy(atlas / name, tmp_path / "shared")
    result = itk_pgreg.load(tmp_path / "shared").label(study[0] / "new", landmarks={"atlas.nrrd": on_atlas})
    assert np.linalg.norm(result.landmarks("hand_13") - study[1]["hand_13.png"], axis=1).mean() < 1


def test_strange_cropped_and_covered_places_are_not_passed_off_as_found(study, atlas, tmp_path):
    image, joints = np.array(Image.open(study[0] / "new/hand_12.png")), study[1]["hand_12.png"]
    covered, (x, y), cut = image.copy(), joints[9].astype(int), int(joints[16, 1]) + 8
    covered[y - 16 : y + 16, x - 16 : x + 16] = 0
    rings = np.sin(np.hypot(*np.indices((256, 256)) - 100) / 5)
    images = {"covered": covered, "cropped": image[cut:], "half": image[cut + 25 :], "rings": rings}
    itk_pgreg.load(atlas).label(images, landmarks=marks_of(tmp_path, study[1], 0), output=tmp_path / "out")
    rows = {(row["image"], int(row["landmark"])): row for row in table(tmp_path / "out/landmarks.csv")}
    assert rows["covered", 9]["status"] == "doubtful" and rows["covered", 20]["status"] == "ok"
    assert float(rows["covered", 9]["expected_error"]) > 2 * float(rows["covered", 20]["expected_error"])
    assert rows["cropped", 16]["status"] in ("doubtful", "out_of_view")
    assert (rows["half", 16]["status"], rows["half", 16]["x"]) == ("out_of_view", "")
    assert {(row["status"], row["x"]) for (name, _), row in rows.items() if name == "rings"} == {("failed", "")}


def test_a_covered_joint_is_not_moved_to_the_edge_of_its_cover(study, atlas, tmp_path):
    images, places = {}, {}
    for number, joint in itertools.product((12, 13, 14), (9, 14)):
        name, image = f"{number}-{joint}", np.array(Image.open(study[0] / f"new/hand_{number}.png"))
        x, y = study[1][f"hand_{number}.png"][joint].astype(int)
        image[y - 16 : y + 16, x - 16 : x + 16] = 0
        images[name], places[name] = image, (joint, (y, x))
    for row, found in itk_pgreg.load(atlas).label(images, landmarks=marks_of(tmp_path, study[1], 0)).transferred():
        joint, place = places[row.image]
        assert found.statuses[joint] == "doubtful" and np.linalg.norm(found.points[joint] - place) < 11


def test_lengths_are_in_mm_only_with_a_scale(pgreg, study, atlas, tmp_path):
    assert "no landmarks yet" in pgreg("measure", atlas, status=2).err
    pgreg("mark", atlas, marks_of(tmp_path, study[1], 0))
    joints, words = study[1]["hand_5.png"], ["--length", "=bone", 2, 3, "--angle", "fork", 3, 2, 23]
    a, b = joints[3] - joints[2], joints[23] - joints[2]
    for options, unit, factor in ([], "pixels", 1), (["--scale", 0.5], "mm", 0.5):
        rows = csv.DictReader(io.StringIO(pgreg("measure", atlas, *words, *options).out))
        length, angle = (row for row in rows if row["image"] == "hand_5.png")
        assert (length["measurement"], length["unit"]) == ("'=bone", unit)
        assert float(length["value"]) == pytest.approx(factor * np.linalg.norm(a), rel=0.03)
        assert float(angle["value"]) == pytest.approx(np.degrees(np.arccos(a @ b / np.hypot(*a) / np.hypot(*b))), abs=2)
    assert "'99'" in pgreg("measure", atlas, "--length", "x", 2, 99, status=2).err


def test_label_maps_go_to_every_image_and_to_new_ones(pgreg, study, atlas, tmp_path):
    def bones(path):
        image = np.array(Image.open(path)).astype(float)
        return 3 * (image > (np.median(image) + np.percentile(image, 99)) / 2 + 15).astype(np.uint8)

    drawn = bones(study[0] / "images/hand_0.png")
    Image.fromarray(drawn).save(tmp_path / "hand_0.png")
    pgreg("mark", atlas, tmp_path / "hand_0.png")
    pgreg("label", atlas, study[0] / "new", "-o", tmp_path / "out")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(atlas / "labels/hand_0.nrrd")), drawn)
    for folder, name in (atlas, "images/hand_4"), (tmp_path / "out", "new/hand_13"):
        found = sitk.GetArrayFromImage(sitk.ReadImage(folder / "labels" / f"{name.split('/')[1]}.nrrd")) == 3
        true = bones(study[0] / f"{name}.png") == 3
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.85


def test_images_and_points_are_warped_between_two_images(pgreg, study, atlas, tmp_path):
    first, second = (study[0] / f"images/hand_{k}.png" for k in (0, 1))
    pgreg("warp", atlas, first, "--to", "hand_1", "-o", tmp_path / "moved.png")
    moved, wanted = (np.array(Image.open(path))[40:-20, 40:-40].ravel() for path in (tmp_path / "moved.png", second))
    assert np.corrcoef(moved, wanted)[0, 1] > 0.9
    pgreg("warp", atlas, marks_of(tmp_path, study[1], 0), "--to", "hand_1", "-o", tmp_path / "moved.csv")
    points = [[float(row["x"]), float(row["y"])] for row in table(tmp_path / "moved.csv")]
    assert np.linalg.norm(points - study[1]["hand_1.png"], axis=1).mean() < 1
    assert "--overwrite" in pgreg("warp", atlas, first, "-o", tmp_path / "moved.png", status=2).err


def test_evaluation_follows_the_protocol(pgreg, study, atlas, tmp_path):
    marks, truth = marks_of(tmp_path, study[1], *range(12)), dict(list(study[1].items())[:12])
    said = pgreg("evaluate", atlas, "--landmarks", marks, "--scale", 2, "--curve-size", 2, "--compare", atlas).out
    rows = {row["error"]: row for row in csv.DictReader(io.StringIO(said))}
    mean = {name: float(row["mean"]) for name, row in rows.items()}
    assert mean["point_after"] == pytest.approx(2 * group_errors(itk_pgreg.load(atlas), truth).mean(), rel=1e-4)
    assert mean["curve_after"] < mean["point_after"] < mean["point_before"] and rows["point_after"]["welch_p"] == "1"
    errors = itk_pgreg.evaluate(atlas, marks).errors
    assert errors["point_before"].welch(errors["point_after"])[0] > 0
    assert len(pgreg("evaluate", atlas, "--landmarks", marks, "--by", "landmark").out.splitlines()) == 27
    assert 0 < itk_pgreg.evaluate(atlas).description_length < 0.6
    square = np.array([[0.0, 0], [0, 2], [2, 2], [2, 0]])
    np.testing.assert_allclose(distance_to_curve(np.array([[1, 0.5], [5, 6]]), square), [0.5, 5])


def test_the_shape_model_explains_and_synthesises_the_set(atlas):
    result = itk_pgreg.load(atlas)
    shape, mean = result.procrustes("hand_3"), result.synthesise_shape()
    assert np.linalg.norm(result.synthesise_shape(result.row("hand_3").scores) - shape) < 0.5 * np.linalg.norm(
        mean - shape
    )
    assert (np.diff(result.shape_variance) <= 0).all() and 0.8 < result.shape_variance.sum() <= 1
    images = [sitk.GetArrayFromImage(result.synthesise_image(*scores)) for scores in ((), ([2],), ([], [2]))]
    np.testing.assert_allclose(images[0], result.model.mean_image, atol=1e-3)
    assert abs(images[1] - images[0]).max() > 0.3 and abs(images[2] - images[0]).max() > 0.02
