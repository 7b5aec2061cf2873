"""`measure`, `evaluate --labels` and `warp --jacobian`, on generated hands."""

import csv
import io
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hands import table
from PIL import Image

import itk_pgreg
from itk_pgreg import InputError
from itk_pgreg.datasets.hands import phantom


def printed(said):
    return list(csv.DictReader(io.StringIO(said.out)))


def test_a_mirrored_film_gives_the_same_signed_values(study, marked_once):
    pixels, joints = np.array(Image.open(study[0] / "new/hand_13.png")), study[1]["hand_13.png"]
    new = itk_pgreg.load(marked_once).label({"plain": pixels, "mirrored": pixels[:, ::-1]})
    texts = {"on_atlas": "signed_angle(6, 2, 25)", "by_side": "signed_distance(6, 12, 16, toward=25)"}
    plain, mirrored = new.measure(texts, wide=True)
    (a, b), (p, line) = joints[[6, 25]] - joints[2], joints[[6, 16]] - joints[12]
    true = np.degrees(np.angle((a @ (1, 1j)) / (b @ (1, 1j)))), -abs(np.linalg.det([p, line])) / np.hypot(*line)
    assert new.row("mirrored").mirrored and true[0] < -30
    for row in plain, mirrored:
        assert (row["on_atlas"], row["by_side"]) == pytest.approx(true, abs=2) and 0 < row["on_atlas_error"] < 3


def test_formulas_come_from_files_and_options_and_use_each_other(pgreg, marked_once, tmp_path):
    (tmp_path / "m.csv").write_text(
        "Name;From;To;Formula\nshare;;;bone / _ray\nbone;12;13;\n_ray;;;length(12, 13, Tip)\n"
    )
    words = "--measurements", tmp_path / "m.csv", "--formula", "tip", "point(16)", "--formula", "more", "bone + 1 mm"
    said = pgreg("measure", marked_once, *words)
    share, bone, more = printed(said)[:3]
    points = itk_pgreg.load(marked_once).landmarks(share["image"])[[12, 13, 16]]
    lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
    assert (float(share["value"]), share["unit"]) == (pytest.approx(lengths[0] / lengths.sum()), "ratio")
    assert (more["measurement"], more["value"], more["status"]) == ("more", "", "uncalibrated")
    assert "Left out broken.png: unreadable" in said.err
    more = printed(pgreg("measure", marked_once, *words, "--scale", 0.5))[2]
    assert float(more["value"]) == pytest.approx(float(bone["value"]) / 2 + 1)
    assert (
        "two measurements are called bone"
        in pgreg("measure", marked_once, *words, "--length", "bone", 1, 2, status=2).err
    )
    (tmp_path / "m.csv").write_text("name,formula,notes\nbone,distance(12, 13)\n")
    assert "line 2: the formula seems to be cut" in pgreg("measure", marked_once, *words, status=2).err


def test_a_shipped_file_is_used_as_far_as_the_landmarks_go(pgreg, marked_once, tmp_path):
    words = "measure", marked_once, "--formula", "CMC3", "point(12)", "--formula", "mcp3", "point(13)", "--measurements"
    said = pgreg(*words, "fingers")
    assert {row["measurement"] for row in printed(said)} == {"metacarpal_3"} and "for want of CMC1" in said.err
    assert "needs S" in pgreg(*words, "cephalometric", status=2).err
    assert "not one of cardiothoracic, cephalometric, cobb, fingers" in pgreg(*words, "toes", status=2).err
    (tmp_path / "copy.csv").write_text(pgreg("measure", "--show", "fingers").out)
    assert "copy.csv: metacarpal_1: there is no landmark 'CMC1'" in pgreg(*words, tmp_path / "copy.csv", status=2).err


def test_a_wide_table_joins_the_users_own_and_keeps_its_cells(pgreg, marked_once, tmp_path):
    own = "My study\n\nFile;Code;Latitude;status;bone;Note\n"
    own += "HAND_1;007;-51,12345678;ill;1,234;=1+1\nhand_2;8;−1,5E-03;NA;;\nx;;;;;\n"
    (tmp_path / "own.csv").write_text(own)
    (tmp_path / "mm.csv").write_text("image,mm_per_pixel\n" + "".join(f"hand_{k},0.5\n" for k in range(11)))
    words = (
        "measure",
        marked_once,
        "--length",
        "bone",
        2,
        3,
        "--angle",
        "fork",
        3,
        2,
        23,
        "--scale",
        tmp_path / "mm.csv",
    )
    said = pgreg(*words, "--groups", tmp_path / "own.csv")
    rows, long = {row["image"]: row for row in printed(said)}, printed(pgreg(*words))
    assert list(rows) == itk_pgreg.load(marked_once).names and rows["broken.png"]["status"] == "unreadable"
    theirs = [rows["hand_1.png"][name] for name in ("Code", "Latitude", "status_2", "bone_2", "Note")]
    assert theirs == ["007", "-51.12345678", "ill", "1,234", "'=1+1"] and rows["hand_2.png"]["Latitude"] == "-0.0015"
    for row in (row for row in long if row["unit"] != "pixels"):
        wide, name = rows[row["image"]], row["measurement"]
        assert (wide[name], wide[f"{name}_error"], wide["length_unit"]) == (row["value"], row["expected_error"], "mm")
    assert (rows["hand_11.png"]["bone"], rows["hand_11.png"]["reason"]) == ("", "other_unit: bone")
    assert "has no row for hand_0.png" in said.err and "no image of this result: x" in said.err
    for text, cause in ("image,age\nhand_1,3\nhand_1.png,4\n", "line 3"), ("image,age\nfoot,3\n", "names none"):
        (tmp_path / "own.csv").write_text(text)
        assert cause in pgreg(*words, "--groups", tmp_path / "own.csv", status=2).err


def test_label_maps_are_measured_and_scored(pgreg, study, tmp_path):
    rng, true = np.random.default_rng(0), tmp_path / "true"
    made = [phantom(rng, 256, spread=0.8) for _ in range(3)]
    maps = [np.select([hand.labels == 14, hand.labels == 15], [1, 5]).astype(np.uint8) for hand in made]
    true.mkdir()
    for name, labels in zip(("hand_0", "hand_1", "hand_2", "foot"), [*maps, maps[0]]):
        Image.fromarray(labels).save(true / f"{name}.png")
    images = shutil.copytree(
        study[0] / "images", tmp_path / "images", ignore=lambda *_: [f"hand_{k}.png" for k in range(3, 12)]
    )
    atlas = itk_pgreg.load(study[0] / "atlas").label(images, output=tmp_path / "out")
    said = pgreg("evaluate", atlas.folder, "--labels", true)
    assert float(printed(said)[0]["worst"]) > 0.85 and "vote of the true ones" in said.err
    atlas.mark_labels({"hand_0": true / "hand_0.png"})

    said = pgreg("evaluate", atlas.folder, "--labels", true, "--by", "structure", "--scale", 0.5)
    found = [sitk.GetArrayFromImage(atlas.label_map(f"hand_{k}")) == 5 for k in (1, 2)]
    dice = [2 * (a & (b == 5)).sum() / (a.sum() + (b == 5).sum()) for a, b in zip(found, maps[1:])]
    row = printed(said)[1]
    assert (row["structure"], float(row["dice"]), row["unit"]) == ("5", pytest.approx(np.mean(dice)), "mm")
    assert 0 < float(row["surface_distance"]) < 0.5 and "hand_0.png: its label map was drawn" in said.err
    assert "foot.png: of no image" in said.err

    rows = {row["image"]: row for row in atlas.measure(None, 0.5, wide=True)}
    drawn, other = rows["hand_0.png"], rows["hand_1.png"]
    assert drawn["label_5_area"] == (maps[0] == 5).sum() / 4 and other["label_5_area"] == found[0].sum() / 4
    assert drawn["label_1_extent_y"] == (maps[0] == 1).any(1).sum() / 2
    assert drawn["label_1_intensity"] == pytest.approx(made[0].pixels[maps[0] == 1].mean())
    (images / "hand_1.png").unlink()
    texts = {"ray": "structure(1, 5)", "whole": "area(ray) / (area(1) + area(5))", "grey": "intensity(ray)"}
    rows = {row["image"]: row for row in atlas.measure(texts, wide=True)}
    assert [rows["hand_1.png"][name] for name in ("whole", "grey", "status")] == [1, None, "no_source"]
    shutil.copyfile(images / "hand_2.png", images / "hand_0.png")
    with pytest.raises(InputError, match="is not the picture that was registered"):
        atlas.measure(texts)


def log_jacobian_by_itk(folder, name):
    """From the transform file alone."""
    atlas, transform = (
        sitk.ReadImage(folder / "atlas.nrrd"),
        sitk.ReadTransform(folder / f"transforms/{name}.atlas_to_image.h5"),
    )
    grid = atlas.GetSize(), atlas.GetOrigin(), atlas.GetSpacing()
    field = sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat64, *grid)
    return np.log(np.abs(sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field))))


def test_log_jacobians_are_itks_and_know_the_scale(pgreg, study, atlas, tmp_path):
    assert "Left out broken.png" in pgreg("warp", atlas, "--jacobian", "-o", tmp_path / "maps").err
    files = {row["image"]: row["file"] for row in table(tmp_path / "maps/jacobians.csv")}
    ours, inner = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "maps" / files["hand_3.png"])), np.s_[4:-4, 4:-4]
    np.testing.assert_allclose(ours[inner], log_jacobian_by_itk(atlas, "hand_3")[inner], atol=0.002)
    assert ours.std() > 0.03 and len(files) == 14
    result = itk_pgreg.load(atlas)
    scale = dict.fromkeys(result.names, 0.5) | {"hand_3.png": 1.5}
    scaled, relative = (
        sitk.GetArrayFromImage(result.log_jacobian("hand_3", scale=scale, relative=r)) for r in (False, True)
    )
    np.testing.assert_allclose(scaled, ours + 2 * np.log(3), atol=1e-4)
    assert np.ptp(relative - ours) < 1e-4 and abs(np.median(relative)) < 0.2
    with pytest.raises(InputError, match="calibrated, unlike the others"):
        result.log_jacobian("hand_3", scale={"hand_3.png": 1})
    pgreg("warp", atlas, "--jacobian", "--from", "hand_3", "-o", tmp_path / "one.nii.gz")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "one.nii.gz")), ours)
    assert "another command" in pgreg("warp", atlas, "--jacobian", "-o", atlas, "--overwrite", status=2).err


@pytest.mark.slow
def test_volumes_are_measured_in_millimetres(tmp_path):
    rng, images, steps = np.random.default_rng(0), {}, np.array([0.8, 0.9, 1.0])
    made = [phantom(rng, 80, 3, spread=0.3) for _ in range(4)]
    for k, hand in enumerate(made):
        images[f"v{k}"] = sitk.GetImageFromArray(hand.pixels)
        images[f"v{k}"].SetSpacing(steps)
    atlas = itk_pgreg.register(images, output=tmp_path / "out", landmarks={"v0": made[0].joints[:, ::-1]})
    maps = {f"v{k}": (hand.labels > 0).astype(np.uint8) for k, hand in enumerate(made)}
    atlas.mark_labels({"v0": maps["v0"]})
    first = atlas.measure({"x": "signed_distance(16, 2, 17, 0)"}, structures=True, wide=True)[0]
    p, a, b, c = made[0].joints[[16, 2, 17, 0], ::-1] * steps
    assert first["x"] == pytest.approx((p - a) @ (normal := np.cross(b - a, c - a)) / np.linalg.norm(normal), abs=1e-3)
    assert first["label_1_volume"] == pytest.approx(maps["v0"].sum() * steps.prod())
    errors = itk_pgreg.evaluate(atlas, labels=maps).errors
    assert errors["dice"].summary["worst"] > 0.6 and errors["surface_distance"].summary["worst"] < 1
    inner = np.s_[3:-3, 3:-3, 3:-3]
    ours = sitk.GetArrayFromImage(atlas.log_jacobian("v1"))
    np.testing.assert_allclose(ours[inner], log_jacobian_by_itk(atlas.folder, "v1")[inner], atol=0.002)
    shape = atlas.shape(dict(zip(images, "aabb")), curves=[range(12, 17)], permutations=99)
    shape.save(tmp_path / "shape")
    joints = made[0].joints[:, ::-1] * steps
    assert shape.centroid_sizes[0] == pytest.approx(np.linalg.norm(joints - joints.mean(0)), rel=1e-5)
    assert list(table(tmp_path / "shape/procrustes.csv")[0]) == ["image", "landmark", "x", "y", "z"]
    assert (tmp_path / "shape/export/landmarks.tps").read_text().startswith("LM3=26\n")
    assert (
        np.corrcoef(sitk.GetArrayFromImage(shape.mean_image("a")).ravel(), atlas.model.mean_image.ravel())[0, 1] > 0.5
    )
