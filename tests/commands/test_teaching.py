"""Marks teach a study, and what they teach is saved, undone and passed on."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hands import table, write_marks
from PIL import Image

import itk_pgreg
from itk_pgreg.study.schema import Fitted
from itk_pgreg.study.store import FolderStore, read_rows, write_rows

SPOT = "spot"


@pytest.fixture(scope="module")
def spotted(study, tmp_path_factory):
    """Hands with a spot that lies elsewhere on each, so that no fit can carry it. Six are marked."""
    home, rng, truth = tmp_path_factory.mktemp("spotted"), np.random.default_rng(0), {}
    for name, joints in study[1].items():
        folder = "images" if (study[0] / "images" / name).exists() else "new"
        image, spot = (
            np.array(Image.open(study[0] / folder / name), float),
            joints[[5, 10]].mean(0) + rng.uniform(-5, 5, 2),
        )
        image += 150 * np.exp(-((np.indices(image.shape).T - spot[::-1]).T ** 2).sum(0) / 4)
        (home / folder).mkdir(exist_ok=True)
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(home / folder / name)
        truth[name] = {**{str(k): joints[k] for k in range(0, 26, 3)}, SPOT: spot}
    atlas = itk_pgreg.register(home / "images", output=home / "atlas")
    atlas.mark(dict(list(truth.items())[:6]))
    return home, truth


def spot_errors(atlas, truth):
    """Of the spots that were not marked: as found, and where the transform alone puts them."""
    names, site = [name for name in list(truth)[6:] if name in atlas.names], atlas.landmarks("atlas.nrrd")[-1:]
    found = [(atlas.landmarks(name)[-1], atlas.warp_points(site, None, name)[0]) for name in names]
    return np.linalg.norm(np.array(found) - [[truth[name][SPOT]] for name in names], axis=-1).mean(0)


def test_a_landmark_that_no_fit_can_carry_is_learnt_and_label_needs_only_what_was_saved(spotted, tmp_path):
    home, truth = spotted
    found, carried = spot_errors(itk_pgreg.load(home / "atlas"), truth)
    assert found < 0.5 * carried
    moved = shutil.copytree(home / "atlas", tmp_path / "atlas")
    (moved / "fits/sources.json").unlink()
    itk_pgreg.load(moved).label(home / "new", output=tmp_path / "out")
    found, carried = spot_errors(itk_pgreg.load(tmp_path / "out"), truth)
    assert found < 0.5 * carried


def test_added_images_get_what_was_learnt_and_the_others_stay(spotted, tmp_path):
    atlas = itk_pgreg.load(shutil.copytree(spotted[0] / "atlas", tmp_path / "atlas"))
    before = atlas.landmarks("hand_8")
    atlas.add(spotted[0] / "new")
    np.testing.assert_array_equal(atlas.landmarks("hand_8"), before)
    labelled = itk_pgreg.load(spotted[0] / "atlas").label(spotted[0] / "new/hand_13.png")
    np.testing.assert_allclose(atlas.landmarks("hand_13"), labelled.landmarks(0), atol=1e-3)


def test_without_its_sources_a_study_still_transfers_and_says_so_until_they_are_back(pgreg, spotted, tmp_path):
    home, truth = shutil.copytree(spotted[0], tmp_path / "home"), spotted[1]
    itk_pgreg.load(home / "atlas").locate(home / "images")
    (home / "images").rename(home / "away")
    (home / "atlas/fits/sources.json").unlink()
    report = itk_pgreg.load(home / "atlas").mark({"hand_5.png": {SPOT: truth["hand_5.png"][SPOT] + 0.2}})
    found, carried = spot_errors(itk_pgreg.load(home / "atlas"), truth)
    assert "are gone" in report.notes[0] and found == pytest.approx(carried, rel=0.3)
    assert "are gone" not in pgreg("add", home / "atlas", "--sources", home / "away").err
    assert spot_errors(itk_pgreg.load(home / "atlas"), truth)[0] < 0.5 * carried


def test_marked_images_go_to_the_end_of_the_marking_order(spotted):
    order = {row["image"]: int(row["marking_order"]) for row in table(spotted[0] / "atlas/images.csv")}
    assert sorted(order.values()) == list(range(1, 13)) and {order[f"hand_{k}.png"] for k in range(6)} == {
        *range(7, 13)
    }


def spoil(folder, name, change, status="ok"):
    """Store a worse fit of an image, as if the registration had gone wrong."""
    atlas = itk_pgreg.load(folder)
    row, fit = atlas.row(name), atlas.fit(name)
    local = fit.local if status == "ok" else 0.6 * fit.local
    fitted = Fitted(replace(fit, warp=change(fit.warp), status=status, local=local), row.geometry, row.content)
    FolderStore(folder).put(row.id, fitted, atlas.model.pixel_size)
    rows = read_rows(folder / "fits/index.json", 2)
    write_rows(folder / "fits/index.json", [replace(r, status=status) if r.id == row.id else r for r in rows])


def by_its_file(folder, name, landmark):
    atlas = itk_pgreg.load(folder)
    transform = sitk.ReadTransform(folder / "transforms" / f"{atlas.row(name).id}.atlas_to_image.h5")
    return np.array(
        transform.TransformPoint((atlas.landmarks("atlas.nrrd")[landmark] * atlas.model.pixel_size).tolist())
    )


def test_one_corrected_point_pulls_its_finger_and_undo_puts_all_back(study, marked):
    joints, sites = study[1]["hand_4.png"], itk_pgreg.load(marked).landmarks("atlas.nrrd")[:, ::-1]

    def bent(warp):
        along = np.tensordot(
            (sites[21] - sites[18]) / np.sum((sites[21] - sites[18]) ** 2), warp.nodes() - sites[18, :, None, None], 1
        )
        gaps = np.linalg.norm(warp.nodes() - sites[20, :, None, None], axis=0) / np.linalg.norm(sites[21] - sites[18])
        step = 22 * along.clip(0, 1.3) * np.exp(-0.5 * (gaps / 0.6) ** 4)
        return warp.after(np.array([0 * step, step], np.float32)).unfolded()

    spoil(marked, "hand_4", bent)
    atlas, wrong = itk_pgreg.load(marked), by_its_file(marked, "hand_4", 20)
    assert np.linalg.norm(wrong - joints[20]) > 5
    atlas.mark({"hand_4": {"21": joints[21]}})
    assert np.linalg.norm(atlas.landmarks("hand_4") - joints, axis=1)[18:22].max() < 1.5
    assert np.linalg.norm(by_its_file(marked, "hand_4", 20) - joints[20]) < 1.5
    atlas.undo()
    np.testing.assert_allclose(by_its_file(marked, "hand_4", 20), wrong, atol=1e-6)


def test_a_failed_image_comes_back_with_a_few_marks(study, marked):
    joints, turn = study[1]["hand_4.png"], np.array([[-1.0, 0, 255], [0, -1, 255], [0, 0, 1]])
    spoil(marked, "hand_4", lambda warp: replace(warp, affine=turn @ warp.affine), "failed")
    atlas = itk_pgreg.load(marked)
    assert atlas.mark({"hand_4": {"0": joints[0]}}).unused == ["hand_4.png"]
    assert not atlas.mark({"hand_4": {str(k): joints[k] for k in (6, 21)}}).unused
    assert next(row["status"] for row in table(marked / "images.csv") if row["id"] == "hand_4") == "ok"
    assert np.linalg.norm(atlas.landmarks("hand_4") - joints, axis=1).mean() < 1
    atlas.mark_labels({"hand_0": np.pad(np.ones((56, 56), np.uint8), 100)})
    assert "label 1" in [each.get_label() for each in atlas.plot("hand_4").axes[0].collections]
    atlas.reset("hand_4")
    assert atlas.row("hand_4").status == "failed" and np.isnan(atlas.landmarks("hand_4")).all()


def test_just_the_doubtful_points_have_a_reason_which_is_not_taken_for_a_note(pgreg, study, marked, tmp_path):
    image, (x, y) = np.array(Image.open(study[0] / "new/hand_12.png")), study[1]["hand_12.png"][9].astype(int)
    image[y - 16 : y + 16, x - 16 : x + 16] = 0
    itk_pgreg.load(marked).label({"covered": image}, output=tmp_path / "out")
    rows = table(tmp_path / "out/landmarks.csv")
    assert rows[9]["why_doubtful"] and all(bool(row["why_doubtful"]) == (row["status"] == "doubtful") for row in rows)
    pgreg("mark", tmp_path / "out", shutil.copy(tmp_path / "out/landmarks.csv", tmp_path / "back.csv"))
    assert not itk_pgreg.load(tmp_path / "out").history()


def test_the_number_of_threads_does_not_change_what_is_learnt(study, atlas, tmp_path):
    marks = write_marks(tmp_path / "marks.csv", dict(list(study[1].items())[:4]))
    one, three = (itk_pgreg.load(atlas).label(study[0] / "new/hand_12.png", landmarks=marks, threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one.landmarks(0), three.landmarks(0))


def test_wholly_marking_a_badly_fitted_image_does_not_harm_the_others(study, marked):
    shift = np.array([[1.0, 0, 9], [0, 1, 9], [0, 0, 1]])
    for name in "hand_4", "hand_5":
        spoil(marked, name, lambda warp: replace(warp, affine=shift @ warp.affine), "doubtful")
    atlas = itk_pgreg.load(marked)
    atlas.mark({name: study[1][f"{name}.png"] for name in ("hand_4", "hand_5")})
    assert np.linalg.norm(atlas.landmarks("hand_7") - study[1]["hand_7.png"], axis=1).mean() < 0.5
