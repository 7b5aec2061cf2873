"""Accuracy on annotated images, scored from the result files alone."""

import csv
from pathlib import Path

import pytest
from labelling import split, write_suggested_marks
from score import score, score_marks

import itk_pgreg

pytestmark = pytest.mark.real_data
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.mark.parametrize(
    ("name", "settings", "mean"),
    [
        ("hands", {}, 1.2),
        ("heads", {}, 1.7),
        ("wings", {}, 1.9),
        ("hands", {"select": "genetic"}, 1.5),
        ("hands", {"parts": "sift"}, 2.0),
        ("wings", {"start": "affine"}, 2.1),
    ],
    ids=str,
)
def test_registration(name, settings, mean, tmp_path):
    atlas = itk_pgreg.register(DATA / name / "images", output=tmp_path, **settings)
    figures = score(DATA / name, tmp_path)
    assert figures["group_mean"] <= mean and figures["folded_percent"] == 0
    assert figures["round_trip_p99"] < (0.2 if name == "wings" else 0.1)
    assert not atlas.warnings and sum(row.status == "ok" for row in atlas.rows) >= 0.9 * len(atlas)
    ours = itk_pgreg.evaluate(atlas, DATA / name / "landmarks.csv", scale=DATA / name / "scale.csv")
    assert ours.errors["point_after"].summary["mean"] == pytest.approx(figures["group_mean"], rel=0.01)


def test_volumes(tmp_path):
    itk_pgreg.register(DATA / "hippocampi" / "images", output=tmp_path)
    assert score(DATA / "hippocampi", tmp_path)["dice_mean"] >= 0.84


def test_a_set_that_does_not_register_says_so():
    atlas = itk_pgreg.register(split(DATA / "spines")[1])
    assert "as a whole" in atlas.warnings[0] and not any(row.status == "ok" for row in atlas.rows)


def test_labelling_new_hands(tmp_path):
    (old, new), folder = split(DATA / "hands"), DATA / "hands"
    atlas = itk_pgreg.register(old, output=tmp_path / "atlas")
    for count, method, limit in (1, "mesh", 1.7), (10, "mesh", 1.4), (10, "aam", 1.9), (10, "tps", 2.8):
        marks = write_suggested_marks(folder, atlas.folder, count, tmp_path / "marks.csv")
        atlas.label(new, output=tmp_path / "out", landmarks=marks, method=method, overwrite=True)
        figures = score_marks(folder, tmp_path / "out")
        assert figures["mean"] <= limit and figures["missing_percent"] <= 3
    strangers = split(DATA / "wings")[0][:3] + split(DATA / "heads")[0][:3]
    result = atlas.label(strangers, output=tmp_path / "strangers", landmarks=marks)
    assert all(row.status == "failed" and row.reason for row in result.rows)
    with open(tmp_path / "strangers" / "landmarks.csv", newline="") as file:
        assert {row["x"] for row in csv.DictReader(file)} == {""}
