"""Accuracy on annotated images, scored from the result files alone."""

import csv
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from labelling import split, write_suggested_marks
from marking import fitting_once, with_landmarks
from perturb import CHANGES, perturb
from PIL import Image
from score import score, score_marks
from untidy import bone_slopes, transferred, variance_ratio, verdicts

import itk_pgreg
from itk_pgreg.io import weights

pytestmark = pytest.mark.real_data
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.mark.parametrize(
    ("name", "settings", "mean", "worst"),
    [
        ("hands", {}, 1.0, 3),
        ("heads", {}, 1.55, 4),
        ("wings", {}, 1.85, 4),
        ("hands", {"select": "genetic"}, 1.5, 10),
        ("hands", {"parts": "sift"}, 2.0, 10),
        ("wings", {"start": "affine"}, 2.1, 10),
    ],
    ids=str,
)
def test_registration(name, settings, mean, worst, tmp_path):
    atlas = itk_pgreg.register(DATA / name / "images", output=tmp_path, **settings)
    figures = score(DATA / name, tmp_path)
    assert figures["group_mean"] <= mean and figures["group_worst"] <= worst and figures["folded_percent"] == 0
    assert figures["round_trip_p99"] < (0.2 if name == "wings" else 0.1)
    assert not atlas.warnings and sum(row.status == "ok" for row in atlas.rows) >= 0.9 * len(atlas)
    ours = itk_pgreg.evaluate(atlas, DATA / name / "landmarks.csv", scale=DATA / name / "scale.csv")
    assert ours.errors["point_after"].summary["mean"] == pytest.approx(figures["group_mean"], rel=0.01)
    if name == "hands" and not settings:
        true, found, _ = transferred(DATA / name, atlas, tmp_path)
        assert np.abs(bone_slopes(true, found) - 1).max() <= 0.1 and abs(variance_ratio(true, found) - 1) <= 0.15


@pytest.mark.parametrize(("name", "limit"), [("leaves", 3.5), ("photos", 7.8), ("teeth", 6.2), ("chests", 0.91)])
def test_sets_that_need_the_network(name, limit, tmp_path):
    """By the median, since one odd image can go either way from one processor to another."""
    hf_hub_download(weights.REPOSITORY, weights.FILE, revision=weights.REVISION)  # however slow the connection is
    atlas = itk_pgreg.register(DATA / name / "images", output=tmp_path)
    figures = score(DATA / name, tmp_path)
    assert figures["dice_mean"] >= limit if name == "chests" else figures["group_median"] <= limit
    assert "network" in atlas.info["features"] and not atlas.warnings and not any(row.mirrored for row in atlas.rows)
    assert sum(row.status == "ok" for row in atlas.rows) >= 0.7 * len(atlas)


def test_the_grain_of_the_table_does_not_lead_a_few_grey_photos(tmp_path):
    perturb(DATA / "photos", tmp_path / "set", [], count=24)
    itk_pgreg.register(tmp_path / "set" / "images", output=tmp_path / "result")
    assert score(tmp_path / "set", tmp_path / "result")["group_median"] <= 15  # 26 if it does


def test_volumes(tmp_path):
    itk_pgreg.register(DATA / "hippocampi" / "images", output=tmp_path)
    assert score(DATA / "hippocampi", tmp_path)["dice_mean"] >= 0.84


def test_the_spines_start_from_their_framing_and_are_in_doubt(tmp_path):
    atlas = itk_pgreg.register(DATA / "spines" / "images", output=tmp_path)
    assert score(DATA / "spines", tmp_path)["group_mean"] <= 13
    assert "as a whole" in atlas.warnings[0] and not any(row.status == "ok" for row in atlas.rows)


@pytest.mark.parametrize(("name", "clean_median"), [("hands", 0.95), ("wings", 1.85)])
def test_all_five_changes_together(name, clean_median, tmp_path):
    perturb(DATA / name, tmp_path / "set", list(CHANGES))
    atlas = itk_pgreg.register(tmp_path / "set" / "images", output=tmp_path / "result")
    errors, shares, flagged = verdicts(tmp_path / "set", atlas).T
    assert np.median(errors) <= 1.3 * clean_median
    assert flagged[shares > 0.02].all() and flagged[shares < 0.01].mean() <= 0.1


def first_of(name, count):
    return sorted((DATA / name / "images").iterdir())[:count]


def test_strangers_and_a_film_of_two_hands_are_named():
    hands, strangers = first_of("hands", 40), first_of("heads", 3) + first_of("wings", 3)
    left, right = (np.asarray(Image.open(path).convert("L").resize((500, 768))) for path in hands[:2])
    pairs = {"pair": np.hstack([left, right[:, ::-1]]), "two lefts": np.hstack([left, right])}
    atlas = itk_pgreg.register({**{path.name: path for path in hands + strangers}, **pairs})
    assert {row.image for row in atlas.rows if row.status == "failed"} == {path.name for path in strangers}
    assert {row.image for row in atlas.rows if "two such objects" in row.reason} == set(pairs)


def test_two_kinds_of_object_are_told_apart():
    atlas = itk_pgreg.register(first_of("hands", 15) + first_of("heads", 15))
    kinds = [{atlas.row(path.name).kind_found for path in first_of(name, 15)} for name in ("hands", "heads")]
    assert atlas.warnings and sorted(map(sorted, kinds)) == [[1], [2]]


def test_five_hands(tmp_path):
    perturb(DATA / "hands", tmp_path / "set", [], count=5)
    itk_pgreg.register(tmp_path / "set" / "images", output=tmp_path / "result")
    assert score(tmp_path / "set", tmp_path / "result")["group_mean"] <= 1.8


def test_labelling_new_hands(tmp_path):
    (old, new), folder = split(DATA / "hands"), DATA / "hands"
    atlas = itk_pgreg.register(old, output=tmp_path / "atlas")
    for count, method, limit in (1, "mesh", 1.4), (10, "mesh", 1.4), (10, "aam", 1.9), (10, "tps", 2.8):
        marks = write_suggested_marks(folder, atlas.folder, count, tmp_path / "marks.csv")
        atlas.label(new, output=tmp_path / "out", landmarks=marks, method=method, overwrite=True)
        figures = score_marks(folder, tmp_path / "out")
        assert figures["mean"] <= limit and figures["missing_percent"] <= 3
    strangers = split(DATA / "wings")[0][:3] + split(DATA / "heads")[0][:3]
    result = atlas.label(strangers, output=tmp_path / "strangers", landmarks=marks)
    assert all(row.status == "failed" and row.reason for row in result.rows)
    with open(tmp_path / "strangers" / "landmarks.csv", newline="") as file:
        assert {row["x"] for row in csv.DictReader(file)} == {""}


def test_marks_teach_on_the_heads():
    with fitting_once():
        figures = with_landmarks(DATA / "heads", 0)
    assert figures["1 marked"] > figures["3"] > figures["10"] > figures["all"]
    assert figures["10"] <= 1.52 and figures["all"] <= 1.3  # the fits alone give 1.69 and 1.59
    assert figures["wrong in tenth %"] >= 40 and figures["all flagged %"] <= 12 and figures["corrected ratio"] < 1
