"""What a person does to a study is kept, counts once, and can be taken back."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hands import by_hand, cells, edit, save_table, table, write_marks

import itk_pgreg

JOINTS = 26


def point(folder, image, landmark):
    return np.array([cells(folder)[image, landmark][axis] for axis in "xy"], float)


def moved(folder, image, landmark, by=3):
    return {(image, landmark): dict(zip("xy", point(folder, image, landmark) + by))}


def test_a_correction_stays_on_its_own_image_and_is_not_blamed(study, marked):
    atlas = itk_pgreg.load(marked)
    before = atlas.landmarks("hand_7")
    report = atlas.mark({"hand_3": {"16": study[1]["hand_3.png"][16] + 25}})
    np.testing.assert_allclose(atlas.landmarks("hand_7"), before, atol=0.1)  # it does teach the detectors
    np.testing.assert_allclose(atlas.landmarks("hand_3")[16], study[1]["hand_3.png"][16] + 25)
    assert not report.disagreeing and not report.conflicts


def test_corrections_that_all_go_their_own_ways_leave_the_atlas_alone(study, marked):
    atlas = itk_pgreg.load(marked)
    before, ways = atlas.landmarks("atlas.nrrd"), [(9, 0), (-8, 3), (1, -10)]
    atlas.mark({f"hand_{k}": {"9": study[1][f"hand_{k}.png"][9] + way} for k, way in enumerate(ways, 1)})
    np.testing.assert_allclose(atlas.landmarks("atlas.nrrd"), before, atol=0.1)


def test_points_are_accepted_called_absent_reset_and_undone(pgreg, study, marked):
    first, held = (marked / "landmarks.csv").read_text(), point(marked, "hand_2", "5")
    pgreg("mark", marked, "--accept", "hand_2", "5", "--absent", "hand_3", "7", "8")
    pgreg("mark", marked, write_marks(marked.parent / "second.csv", {"hand_1.png": study[1]["hand_1.png"] + 1}))
    rows = cells(marked)
    assert (rows["hand_2", "5"]["source"], rows["hand_3", "7"]["status"], rows["hand_3", "8"]["x"]) == (
        "accepted",
        "absent",
        "",
    )
    np.testing.assert_allclose(point(marked, "hand_2", "5"), held, atol=1e-3)
    lengths = {row["image"]: row for row in itk_pgreg.load(marked).measure({"bone": (7, 9)})}
    assert lengths["hand_3.png"]["status"] == "absent" and np.isnan(lengths["hand_3.png"]["value"])

    pgreg("mark", marked, "--reset", "hand_3", "7")
    assert cells(marked)["hand_3", "7"]["status"] == "ok" and ("hand_3", "8") in by_hand(marked)
    for _ in range(4):
        pgreg("mark", marked, "--undo")
    assert [row | {"edition": ""} for row in cells(marked).values()] == [
        row | {"edition": ""} for row in table(_saved(marked.parent / "first.csv", first))
    ]
    pgreg("mark", marked, "--undo", 7)  # the undoing of the second image's marks
    assert len(by_hand(marked)) == 2 * JOINTS
    assert len(pgreg("mark", marked, "--history").out.splitlines()) == 11
    assert "no landmark called 99" in pgreg("mark", marked, "--reset", "hand_3", 99, status=2).err


def _saved(path, text):
    path.write_text(text)
    return path


def test_an_excluded_image_leaves_the_tables_and_keeps_its_marks(study, marked, tmp_path):
    atlas = itk_pgreg.load(marked)
    atlas.mark({"hand_4": study[1]["hand_4.png"]})
    atlas.exclude("hand_4")
    assert "hand_4.png" not in {row["image"] for row in table(marked / "landmarks.csv") + atlas.measure(None)}
    assert "excluded by hand" in atlas.export_landmarks(tmp_path / "all.tps", "tps")["hand_4.png"]
    atlas.include("hand_4")
    assert len(by_hand(marked)) == 2 * JOINTS


def test_an_edit_counts_before_mark_has_seen_it_and_a_blank_is_absent(pgreg, marked):
    there = point(marked, "hand_5", "2") + (30, 40)
    edit(marked / "landmarks.csv", {("hand_5", "3"): dict(zip("xy", there)), ("hand_6", "3"): {"x": "", "y": ""}})
    for _ in range(2):
        lengths = {row["image"]: row for row in itk_pgreg.load(marked).measure({"bone": (2, 3)})}
        assert (
            lengths["hand_5.png"]["value"] == pytest.approx(50, abs=15) and lengths["hand_6.png"]["status"] == "absent"
        )
        pgreg("mark", marked)
    assert by_hand(marked)["hand_6", "3"] is None and by_hand(marked)["hand_5", "3"] == pytest.approx(there, abs=1e-3)


@pytest.mark.parametrize("format", ["csv", "mrk.json", "fcsv", "pts", "tps", "wide", "dlib", "coco"])
def test_an_old_export_brings_nothing_however_often_it_comes_back(study, marked, tmp_path, format):
    atlas, path = (
        itk_pgreg.load(marked),
        tmp_path / {"wide": "a.csv", "dlib": "a.xml", "coco": "a.json"}.get(format, f"a.{format}"),
    )
    assert set(atlas.export_landmarks(path, format)) == {"broken.png", "notes.txt"}
    atlas.mark({"hand_1": study[1]["hand_1.png"] + 1.5, "hand_0": {"4": study[1]["hand_0.png"][4] + 2}})
    before, elsewhere = by_hand(marked), shutil.move(path, tmp_path / f"moved-{path.name}")
    for _ in range(2):
        assert atlas.mark(elsewhere).change is None and by_hand(marked) == before


def test_two_edits_of_one_point_are_named_and_both_kept(pgreg, marked, tmp_path):
    for name, by in ("mine.csv", 3), ("yours.csv", -4):
        pgreg("mark", marked, "--export", tmp_path / name)
        edit(tmp_path / name, moved(marked, "hand_2", "6", by))
    automatic = point(marked, "hand_2", "6")
    assert "Conflict" not in pgreg("mark", marked, tmp_path / "mine.csv").err
    assert "Conflict: hand_2.png, landmark 6: yours.csv" in pgreg("mark", marked, tmp_path / "yours.csv").err
    assert "the later work stands" in pgreg("mark", marked, tmp_path / "mine.csv").err
    assert by_hand(marked)["hand_2", "6"] == pytest.approx(automatic - 4, abs=1e-3)
    pgreg("mark", marked, "--undo")
    assert by_hand(marked)["hand_2", "6"] == pytest.approx(automatic + 3, abs=1e-3)


def test_a_spreadsheet_that_rounds_and_drops_columns_places_nothing(pgreg, marked, tmp_path):
    kept = [
        {"image": r["image"], "landmark": r["landmark"], **{a: round(float(r[a]), 2) for a in "xy"}}
        for r in cells(marked).values()
    ]
    kept[100]["x"] += 2
    pgreg("mark", marked, save_table(tmp_path / "sheet.csv", kept))
    assert len(by_hand(marked)) == JOINTS + 1


def test_names_that_a_spreadsheet_changed_are_known_and_a_slip_is_refused(pgreg, study, atlas, tmp_path):
    joints = study[1]["hand_0.png"]
    itk_pgreg.load(atlas).mark({"hand_0": {"01": joints[1], "02": joints[2], "thumb": joints[4], "tip_1": joints[6]}})
    rows = [row | {"landmark": row["landmark"].lstrip("0").upper()} for row in table(atlas / "landmarks.csv")]
    save_table(atlas / "landmarks.csv", [row | {"x": 99} if k == 5 else row for k, row in enumerate(rows)])
    pgreg("mark", atlas)
    assert by_hand(atlas)["hand_1", "02"][0] == 99 and len(by_hand(atlas)) == 5

    slip = save_table(tmp_path / "slip.csv", [{"image": "hand_2", "landmark": "thumbb", "x": 50, "y": 60}])
    assert "may be a slip for 'thumb'" in pgreg("mark", atlas, slip, status=2).err
    pgreg("mark", atlas, slip, "--new", "thumbb")
    itk_pgreg.load(atlas).mark({"hand_2": {"tip_2": joints[8]}})
    assert itk_pgreg.load(atlas).landmark_names == ("01", "02", "thumb", "tip_1", "thumbb", "tip_2")


def test_the_users_own_columns_stay_as_text(pgreg, study, marked, tmp_path):
    edit(marked / "landmarks.csv", {("hand_2", "3"): {"remark": "=cracked"}})
    save_table(
        marked / "images.csv", [row | {"sex": "f" * (row["id"] == "hand_4")} for row in table(marked / "images.csv")]
    )
    pgreg("add", marked, study[0] / "new/hand_12.png")
    pgreg("mark", marked, "--accept", "hand_1", "--export", tmp_path / "all.csv")
    assert cells(marked)["hand_2", "3"]["remark"] == "'=cracked" and "'=cracked" in (tmp_path / "all.csv").read_text()
    assert [row["id"] for row in table(marked / "images.csv") if row["sex"]] == ["hand_4"]


def test_a_table_that_cannot_be_read_is_never_replaced(pgreg, study, marked):
    before = edit(marked / "landmarks.csv", {("hand_2", "3"): {"x": "12..5"}}).read_bytes()
    rebuild = "register", study[0] / "images", "--overwrite", "-o", marked
    for command in ("mark", marked), ("measure", marked), ("add", marked, study[0] / "new"), rebuild:
        assert "landmarks.csv" in pgreg(*command, status=2).err and (marked / "landmarks.csv").read_bytes() == before


def test_an_export_that_is_overwritten_with_edits_in_it_is_copied_first(pgreg, marked, tmp_path):
    command = "mark", marked, "--export", tmp_path / "all.csv", "--overwrite"
    pgreg(*command)
    pgreg(*command)
    edited = edit(tmp_path / "all.csv", moved(marked, "hand_2", "6")).read_bytes()
    pgreg(*command)
    assert [path.read_bytes() for path in (marked / "handwork/copies").iterdir()] == [edited]


def test_painting_in_any_label_map_is_kept_and_automatic_maps_stay_automatic(study, atlas):
    def pixels(name):
        return sitk.GetArrayFromImage(sitk.ReadImage(atlas / f"labels/{name}.nrrd"))

    drawn = np.zeros_like(sitk.GetArrayFromImage(sitk.ReadImage(study[0] / "images/hand_0.png")))
    drawn[100:150, 100:150] = 1
    (result := itk_pgreg.load(atlas)).mark_labels({"hand_0": drawn})
    untouched, painted = pixels("hand_3"), pixels("hand_2")
    painted[20:30, 20:60] = 2
    sitk.WriteImage(sitk.GetImageFromArray(painted), atlas / "labels/hand_2.nrrd")
    result.mark_labels({"hand_0": np.roll(drawn, 9, 0)})
    np.testing.assert_array_equal(pixels("hand_2"), painted)
    assert result.mark_labels({"hand_3": untouched}).change is None
    result.reset("hand_2")
    assert 2 not in pixels("hand_2")
    result.undo()
    np.testing.assert_array_equal(pixels("hand_2"), painted)


def test_a_calibration_made_later_reaches_the_tables_and_exports(pgreg, marked, tmp_path):
    before = {row["image"]: row for row in table(marked / "shape.csv")}
    pgreg("mark", marked, "--ruler", 10, 10, 40, 50, 20, "--image", "hand_1", "--all")
    pgreg("mark", marked, "--scale", save_table(tmp_path / "s.csv", [{"image": "hand_2", "mm_per_pixel": 0.25}]))
    pgreg("mark", marked, "--export", tmp_path / "all.tps")
    for name, scale in ("hand_1", 0.4), ("hand_2", 0.25):
        row = cells(marked)[name, "3"]
        size = next(float(row["centroid_size"]) for row in table(marked / "shape.csv") if name + "." in row["image"])
        assert float(row["x_mm"]) == pytest.approx(scale * float(row["x"]), rel=1e-5)
        assert size == pytest.approx(scale * float(before[f"{name}.png"]["centroid_size"]), rel=1e-5)
    assert (tmp_path / "all.tps").read_text().count("SCALE=0.4") == 11
    assert {row["unit"] for row in itk_pgreg.load(marked).measure(None)} == {"mm"}
