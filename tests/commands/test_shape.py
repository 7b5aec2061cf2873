"""`shape` on generated hands: its tables, its exports and its page."""

import html
import json
import re
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from hands import save_table, table
from PIL import Image
from report.test_page import CHROMIUM, FLAGS, PROBE
from scipy.spatial import procrustes

import itk_pgreg
from itk_pgreg import InputError
from itk_pgreg.cli.main import main
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.study.shape_pictures import in_frame

WIDE, NARROW = "=wide", "</script><b>narrow, {{ 7 }}"


@pytest.fixture(scope="module")
def shaped(study, marked_once, tmp_path_factory):
    """A folder with the analysis of groups that truly differ in the spread of their fingers. One hand has no row."""
    folder = tmp_path_factory.mktemp("shape")
    joints = {f"hand_{k}.png": study[1][f"hand_{k}.png"] for k in range(11)}
    spread = {n: np.hypot(*(p[6] - p[25])) / np.hypot(*(p[12] - p[16])) for n, p in joints.items()}
    middle = np.median(list(spread.values()))
    rows = [{"file": n, "fingers": WIDE if s > middle else NARROW, "Spread": s} for n, s in spread.items()]
    words = "--groups", save_table(folder / "groups.csv", rows), "--covariate", "spread", "--distances", "--scale", 0.5
    assert main(["shape", *map(str, (marked_once, *words, "-o", folder / "out"))]) == 0
    return folder / "out"


def points_of(rows, key="image"):
    return {
        n: np.array([[r["x"], r["y"]] for r in rows if r[key] == n], float) for n in dict.fromkeys(r[key] for r in rows)
    }


def test_the_tables_describe_the_users_landmarks(shaped, marked_once):
    own, aligned = (points_of(table(path)) for path in (marked_once / "landmarks.csv", shaped / "procrustes.csv"))
    for row in (pairs := table(shaped / "distances.csv")):
        full = procrustes(own[row["image"]], own[row["other"]])[2]  # the square of the sine of their angle
        assert float(row["distance"]) == pytest.approx(2 * np.sin(np.arcsin(np.sqrt(full)) / 2), abs=1e-6)
    scores, modes = (
        {row["image"]: row for row in table(shaped / "scores.csv")},
        points_of(table(shaped / "modes.csv"), "mode"),
    )
    assert len(pairs) == 66 and list(scores) == itk_pgreg.load(marked_once).names
    for image, points in own.items():
        assert float(scores[image]["centroid_size"]) == pytest.approx(
            np.linalg.norm(points - points.mean(0)) / 2, rel=1e-5
        )
        rebuilt = modes["mean"] + sum(float(scores[image][f"PC{k}"]) * modes[f"PC{k}"] for k in range(1, 12))
        np.testing.assert_allclose(rebuilt, aligned[image], atol=0.003)
    assert scores["broken.png"]["reason"].startswith("unreadable") and not scores["broken.png"]["PC1"]
    left_out = [(row["image"], row["left_out_of"]) for row in table(shaped / "left_out.csv")]
    assert {("notes.txt", "everything"), ("hand_11.png", "whatever uses fingers")} < set(left_out)


def test_a_true_difference_is_found(shaped):
    tests = {(row["term"], row["allowing_for"]): row for row in table(shaped / "tests.csv")}
    groups, (pair,) = tests["fingers", ""], table(shaped / "pairs.csv")
    assert float(groups["p"]) < 0.02 and float(tests["Spread", ""]["p"]) < 0.01 and len(tests) == 7
    assert (groups["images"], groups["left_out"], pair["second"], pair["p"]) == ("11", "3", f"'{WIDE}", groups["p"])
    slope = points_of(table(shaped / "modes.csv"), "mode")["per Spread"]
    assert slope[6, 0] < 0 < slope[25, 0]


def test_a_groups_mean_image_has_the_groups_shape(shaped, marked_once):
    """The middles of the bones are bright where the group's own mean shape puts them."""
    shapes, means = (
        itk_pgreg.load(marked_once).shape(permutations=1)._shapes,
        points_of(table(shaped / "group_means.csv"), "group"),
    )
    images = {
        row["group"]: sitk.GetArrayFromImage(sitk.ReadImage(shaped / row["mean_image"]))
        for row in table(shaped / "groups.csv")
    }
    bones = {
        group: in_frame(shapes, (mean[[4, 5, 23, 24]] + mean[[5, 6, 24, 25]]) / 2) for group, mean in means.items()
    }
    for own, other in list(means), list(means)[::-1]:
        here, there = (sample(images[own][None], bones[group].T).mean() for group in (own, other))
        assert here > 150 > there


def test_the_exports_hold_the_same_shapes_at_their_true_sizes(shaped):
    lines, specimens = (
        (shaped / "export/landmarks.tps").read_text().splitlines(),
        table(shaped / "export/specimens.csv"),
    )
    points = np.array([line.split() for line in lines if "=" not in line], float).reshape(12, 26, 2)
    assert [line[3:] for line in lines if line.startswith("ID=")] == [
        row["ID"] for row in specimens
    ] and points.min() > 0
    flat = np.loadtxt(shaped / "export/morphoj_landmarks.txt", skiprows=1, usecols=range(1, 53))
    np.testing.assert_array_equal(flat, points.reshape(12, -1))
    aligned, sizes = (
        points_of(table(shaped / "procrustes.csv")),
        {r["image"]: r["centroid_size"] for r in table(shaped / "scores.csv")},
    )
    for row, own in zip(specimens, points):
        np.testing.assert_allclose(
            (own - own.mean(0)) * (1, -1), aligned[row["image"]] * float(sizes[row["image"]]), atol=1e-3
        )
    classes = [
        re.split("[\t,;]", line) for line in (shaped / "export/morphoj_classifiers.txt").read_text().splitlines()
    ]
    assert {len(row) for row in classes} == {2} and len({row[1] for row in classes[1:]}) == 2 and len(classes) == 12


def test_mirrored_and_cut_specimens_join_the_others(study, marked_once, tmp_path):
    pixels = [np.array(Image.open(study[0] / f"new/hand_{k}.png")) for k in (12, 13, 14)]
    cut = int(study[1]["hand_13.png"][:, 1].min()) + 4
    new = itk_pgreg.load(marked_once).label(
        {"a": pixels[0], "b": pixels[1], "c": pixels[2], "mirrored": pixels[0][:, ::-1], "cut": pixels[1][cut:]}
    )
    shape = new.shape(permutations=9)
    distances, rows = shape.distances(), {row["image"]: row for row in shape.rows}
    assert max(distances[0, 3], distances[1, 4]) < 0.02 < distances[0, 1]
    assert rows["mirrored"]["mirrored"] and rows["cut"]["estimated"] and not rows["b"]["estimated"]
    lacking = rows["cut"]["estimated"]
    assert [row["reason"] for row in new.shape(leave_out="incomplete", permutations=9).left_out] == [f"lacks {lacking}"]
    assert not new.shape(omit=lacking.split(", "), leave_out="incomplete", permutations=9).left_out
    slid = new.shape(curves=[range(2, 7)], permutations=9)
    slid.save(tmp_path / "out")
    assert [list(row.values()) for row in table(tmp_path / "out/export/sliders.csv")][0] == ["3", "4", "5"]
    assert np.abs(slid.aligned - shape.aligned)[:, 3:6].max() > 0.001


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"by": "sex"}, "--groups gives"),
        ({"groups": {"hand_0": "a", "hand_1": "a"}}, "makes 1 group"),
        ({"groups": {f"hand_{k}": k for k in range(12)}}, "give it to --covariate"),
        ({"groups": {f"hand_{k}": {"age": k // 2} for k in range(12)}}, "with --covariate: age"),
        (
            {"groups": {f"hand_{k}": {"sex": "mf"[k % 2], "site": "xy"[k // 6]} for k in range(12)}},
            "with --by.*sex, site",
        ),
        ({"groups": {"hand_0": {"age": "old"}}, "covariates": "age"}, "'old', which is not a number"),
        ({"groups": {"hand_0": {"age": 3}}, "covariates": "mass"}, "no column 'mass'"),
        ({"curves": [[1, 2, 3], [4, 2, 5]]}, "2 cannot slide"),
        ({"curves": [[1, 2, 99]]}, "no landmark called 99"),
        ({"omit": range(24)}, "there are 2"),
        ({"permutations": 10**9}, "1,000,000"),
    ],
)
def test_a_wrong_call_gets_its_cause(marked_once, options, cause):
    with pytest.raises(InputError, match=cause):
        itk_pgreg.load(marked_once).shape(**options)


def test_only_an_earlier_analysis_is_replaced(pgreg, marked, tmp_path):
    words = "shape", marked, "--permutations", 9, "-o"
    assert "another command" in pgreg(*words, marked, "--overwrite", status=2).err
    pgreg(*words, marked / "shape", "--distances")
    assert "--overwrite" in pgreg(*words, marked / "shape", status=2).err
    (marked / "shape/mine.txt").write_text("mine")
    pgreg(*words, marked / "shape", "--overwrite")
    assert (marked / "shape/mine.txt").exists() and not (marked / "shape/distances.csv").exists()


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_shows_each_specimen_and_follows_its_controls(shaped, tmp_path):
    steps = """
        const one = (selector) => document.querySelector(selector);
        const grid = (id) => one(`#${id} .grid`).getAttribute("d");
        const shown = all("#plot .point").map((dot) => {
          dot.dispatchEvent(new Event("pointerenter"));
          return [texts("#facts dd")[0], one("#specimen image").getAttribute("href")];
        });
        const grids = [grid("less"), grid("more"), grid("difference")];
        set(one("#mode"), 1); set(one("#magnify"), 9); set(one("#across"), one("#across").length - 1);
        grids.push(grid("more"), grid("difference"));
        return { shown, grids, legend: texts("#legend span"), points: all("#plot .point").length };"""
    page, text = tmp_path / "probed.html", (shaped / "shape.html").read_text("utf-8")
    page.write_text(text.replace("</head>", PROBE.replace("STEPS", steps) + "</head>"), "utf-8")
    command = [CHROMIUM, *FLAGS, "--dump-dom", f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    result = json.loads(html.unescape(re.search(r"<body[^>]*>(.*)</body>", dom, re.DOTALL)[1]))
    assert result["errors"] == []
    found = result["found"]
    assert {name for name, _ in found["shown"]} == {f"hand_{k}.png" for k in range(12)}
    assert len({picture for _, picture in found["shown"]}) == 12 and len(set(found["grids"])) == 5
    assert (found["legend"], found["points"]) == ([f"{NARROW} (6)", f"{WIDE} (5)"], 11) and "NaN" not in dom
