import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hands import table, write_marks
from PIL import Image

import itk_pgreg


def test_the_folder_holds_the_contract_and_plain_itk_reads_it(study):
    folder, truth = study[0] / "atlas", study[1]
    rows = {row["image"]: row for row in table(folder / "images.csv")}
    assert rows.pop("notes.txt")["status"] == "skipped"
    assert rows["broken.png"]["status"] == "unreadable" and rows.pop("broken.png")["reason"]
    assert {row["status"] for row in rows.values()} == {"ok"}
    assert sorted(int(row["marking_order"]) for row in rows.values()) == list(range(1, 13))
    to_atlas = sitk.ReadTransform(str(folder / "transforms/hand_0.image_to_atlas.h5"))
    to_image = sitk.ReadTransform(str(folder / "transforms/hand_5.atlas_to_image.h5"))
    moved = [to_image.TransformPoint(to_atlas.TransformPoint(point)) for point in truth["hand_0.png"].tolist()]
    assert np.linalg.norm(moved - truth["hand_5.png"], axis=1).mean() < 1
    assert {row["image"] for row in table(folder / "correspondences.csv")} == set(rows)
    assert np.std([float(row["mode_1"]) for row in table(folder / "shape.csv") if row["mode_1"]]) == pytest.approx(
        1, abs=0.01
    )
    assert not any(b"hand_" in (folder / name).read_bytes() for name in ("manifest.json", "model.npz", "atlas.nrrd"))


@pytest.mark.parametrize(("count", "value", "cause"), [(0, 0, "no usable"), (1, None, "only one"), (3, 7, "blank")])
def test_too_little_input_gets_one_line_and_leaves_nothing(pgreg, tmp_path, count, value, cause):
    (tmp_path / "in").mkdir()
    for k in range(count):
        Image.fromarray(np.full((40, 40), value or np.arange(40), np.uint8)).save(tmp_path / "in" / f"{k}.png")
    said = pgreg("register", tmp_path / "in", "-o", tmp_path / "out", status=2).err
    assert cause in said and said.count("\n") == 1 and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--start affine --parts sift", "contradicts"),
        ("--start landmarks", "needs --landmarks"),
        ("--models 0", "models must be"),
        ("--reference absent.png", "not one of the images"),
        ("--reference broken.png", "cannot be the reference"),
        ("--mask MARKS", "needs --reference"),
        ("--landmarks MARKS", "names none of these images"),
        ("--scale -1", "above 0"),
    ],
)
def test_wrong_options_are_refused_before_any_work(pgreg, study, tmp_path, monkeypatch, options, cause):
    monkeypatch.setattr("itk_pgreg.study.sample.learn", None)
    marks = write_marks(tmp_path / "marks.csv", {"other.png": [(1, 2)]})
    words = [marks if word == "MARKS" else word for word in options.split()]
    assert cause in pgreg("register", study[0] / "images", "-o", tmp_path / "out", *words, status=2).err


def test_only_overwrite_replaces_a_result_and_only_its_own_files(pgreg, study, atlas):
    (atlas / "transforms" / "mine.txt").write_text("mine")
    assert "--overwrite" in pgreg("register", study[0] / "new", "-o", atlas, status=2).err
    pgreg("register", study[0] / "new" / "hand_12.png", "-o", atlas, "--overwrite", status=2)
    assert len(itk_pgreg.load(atlas).fitted) == 12
    pgreg("register", study[0] / "new", "-o", atlas, "--overwrite")
    assert len(list((atlas / "transforms").iterdir())) == 9 and (atlas / "transforms" / "mine.txt").exists()


def test_an_input_folder_is_not_made_a_result(pgreg, study, atlas):
    old, new = study[0] / "images", study[0] / "new"
    for words in (
        ("register", old, new, "-o", new),
        ("label", atlas, new, "-o", new),
        ("label", atlas, new, "-o", atlas),
    ):
        assert "also an input" in pgreg(*words, "--overwrite", status=2).err
    assert len(list(new.iterdir())) == 4


def test_a_damaged_or_newer_result_says_so(pgreg, study, atlas, tmp_path):
    command = "label", atlas, study[0] / "new", "-o", tmp_path / "out"
    (atlas / "model.npz").write_bytes((atlas / "model.npz").read_bytes()[:5000])
    assert "damaged" in pgreg(*command, status=2).err
    manifest = json.loads((atlas / "manifest.json").read_text())
    (atlas / "manifest.json").write_text(json.dumps({**manifest, "format_version": 99}))
    assert "newer" in pgreg(*command, status=2).err


@pytest.mark.slow
def test_an_interrupted_job_resumes_to_the_same_result_unless_an_input_changed(study, tmp_path):
    images, stages = shutil.copytree(study[0] / "images", tmp_path / "images"), []

    def stop(progress):
        if progress.stage == "fit" and progress.done >= 9:
            raise itk_pgreg.Aborted

    def run(name, observer=None):
        return itk_pgreg.register(images, output=tmp_path / name, sample=5, threads=1, observer=observer)

    for name in ("resumed", "changed"):
        with pytest.raises(itk_pgreg.Aborted):
            run(name, stop)
    with pytest.raises(itk_pgreg.InputError, match="unfinished"):
        itk_pgreg.load(tmp_path / "resumed")
    resumed, whole = run("resumed", lambda progress: stages.append(progress.stage)), run("whole")
    assert "pose" not in stages and table(tmp_path / "resumed/images.csv") == table(tmp_path / "whole/images.csv")
    for row in whole.fitted:
        np.testing.assert_array_equal(resumed.fit(row.image).warp.positions(), whole.fit(row.image).warp.positions())
    shutil.copy(study[0] / "new" / "hand_12.png", images / "hand_0.png")
    run("changed", lambda progress: stages.append(progress.stage))
    assert "pose" in stages


def test_help_loads_no_numerical_library_and_a_run_on_files_no_itk(study, tmp_path):
    script = "import sys\nfrom itk_pgreg.cli.main import *\nbuild_parser()\nassert 'numpy' not in sys.modules\n"
    script += "assert main(sys.argv[1:]) == 0 and 'itk' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "register", study[0] / "new", "-o", tmp_path / "out"], check=True)


def test_demo(pgreg, tmp_path):
    assert float(pgreg("demo", "-o", tmp_path / "demo", "--count", 8).out.split(": ")[1].split()[0]) < 1
