"""Odd files through every command that reads images: the right result, or a message that names the cause."""

import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import write_dicom
from hands import table, write_marks
from PIL import Image
from pydicom import uid

import itk_pgreg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SOUND = ["=palette é.png", "alpha.png", "turned.jpg", "nan.nrrd"]
UNREADABLE = {"cut.png": "cut short", "pages.tif": "2 pages", "empty.nrrd": "empty", "cut.dcm": "cut short"}
UNUSABLE = {**UNREADABLE, "constant.png": "blank", "pixel.png": "too small"}


@pytest.fixture(scope="module")
def odd(stored, tmp_path_factory):
    """The sound files all show the stored result's second hand."""
    folder, hand = tmp_path_factory.mktemp("odd é"), Image.open(stored / "images/hand_1.png")
    hand.convert("P").save(folder / "=palette é.png")
    hand.convert("RGBA").save(folder / "alpha.png")
    (exif := Image.Exif())[0x0112] = 6
    hand.save(folder / "turned.jpg", exif=exif, quality=98)
    holes = np.array(hand, np.float32)
    holes[:2, :9], holes[-2:, :9] = np.nan, np.inf
    sitk.WriteImage(sitk.GetImageFromArray(holes), folder / "nan.nrrd")
    hand.save(folder / "pages.tif", save_all=True, append_images=[hand])
    hand.save(folder / ".hidden.png")
    Image.new("L", hand.size, 7).save(folder / "constant.png")
    Image.new("L", (1, 1)).save(folder / "pixel.png")
    (folder / "empty.nrrd").touch()
    (folder / "cut.png").write_bytes((folder / "alpha.png").read_bytes()[:3000])
    (folder / "cut.dcm").write_bytes(write_dicom(folder / "cut.dcm", np.array(hand)).read_bytes()[:3000])
    return folder


@pytest.mark.parametrize("command", ["register", "label"])
def test_a_folder_is_fitted_but_for_what_cannot_be_used(pgreg, stored, odd, tmp_path, command):
    first = stored / ("images" if command == "register" else "result")
    pgreg(command, first, odd, "-o", tmp_path / "out")
    atlas = itk_pgreg.load(tmp_path / "out")
    assert set(atlas.names) - {path.name for path in (stored / "images").iterdir()} == {*SOUND, *UNUSABLE}
    assert all(atlas.row(name).status == "unreadable" and UNUSABLE[name] in atlas.row(name).reason for name in UNUSABLE)
    points = itk_pgreg.load(stored / "result").landmarks("hand_1")
    (tmp_path / "m.csv").write_text("image,x,y\n" + "".join(f"{SOUND[0]},{x},{y}\n" for x, y in points), "utf-8")
    pgreg("mark", tmp_path / "out", tmp_path / "m.csv")
    for name in SOUND:
        assert np.linalg.norm(itk_pgreg.load(tmp_path / "out").landmarks(name) - points, axis=1).mean() < 0.5
    pgreg("measure", tmp_path / "out", "-o", tmp_path / "lengths.csv")
    assert "'=palette é.png" in {row["image"] for row in table(tmp_path / "lengths.csv")}


def test_a_folder_is_matched_but_for_what_cannot_be_used(pgreg, stored, odd, tmp_path):
    pgreg("match", odd, odd, "-o", tmp_path / "ranks.csv", "--shortlist", 0)
    verdicts = table(tmp_path / "ranks.images.csv")
    assert len(table(tmp_path / "ranks.csv")) == len(SOUND) * (len(SOUND) - 1) and len(verdicts) == len(
        SOUND
    ) + 2 * len(UNUSABLE)
    assert all(UNUSABLE[row["image"]] in row["reason"] for row in verdicts[len(SOUND) :])


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_file_is_aligned_and_warped(pgreg, stored, odd, tmp_path, name):
    plain = stored / "images/hand_1.png"
    moved = itk_pgreg.align(odd / name, plain, rings=1, mask=odd / name).target_to_template.TransformPoint((50, 40))
    np.testing.assert_allclose(moved, (50, 40), atol=0.2)
    for file, output in (odd / name, tmp_path / "a.nrrd"), (plain, tmp_path / "b.nrrd"):
        pgreg("warp", stored / "result", file, "--from", "hand_1", "-o", output)
    found, wanted = (np.atleast_3d(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"{n}.nrrd"))) for n in "ab")
    assert np.abs(found.astype(float) - wanted)[30:-30, 30:-30].max() < 5


@pytest.mark.parametrize("name", UNUSABLE)
def test_a_file_that_cannot_be_used_stops_each_command_with_its_cause(pgreg, stored, result, odd, tmp_path, name):
    file, good, out = odd / name, stored / "images/hand_1.png", tmp_path / "out"
    calls = [
        ("register", file, good, "-o", out),
        ("label", result, file, "-o", out),
        ("align", file, good, "-o", out),
        ("align", good, file, "-o", out),
        ("match", file, good, "-o", tmp_path / "ranks.csv"),
        ("match", good, file, "-o", tmp_path / "ranks.csv"),
    ]
    if name in UNREADABLE:
        calls += [
            ("register", stored / "images", "--reference", good, "--mask", file, "-o", out),
            ("align", good, good, "--mask", file, "-o", out),
            ("warp", result, file, "--from", "hand_1", "-o", tmp_path / "a.nrrd"),
            ("mark", result, file, "--image", "hand_1"),
        ]
    for call in calls + [("convert", file, "-o", out)] * name.endswith(".dcm"):
        said = pgreg(*call, status=2).err
        assert name in said and UNUSABLE[name] in said, call
    assert [path.name for path in tmp_path.iterdir()] == ["result"]


def test_an_output_name_that_would_crash_itk_is_refused(pgreg, stored, tmp_path):
    out, image = tmp_path / os.fsdecode(b"\xff.nrrd"), stored / "images/hand_1.png"
    for call in (
        ["register", stored / "images"],
        ["label", stored / "result", image],
        ["warp", stored / "result", image],
    ):
        assert "not valid UTF-8" in pgreg(*call, "-o", out, status=2).err
    assert "not valid UTF-8" in pgreg("demo", "-o", out, status=2).err
    assert not out.exists()


def test_options_that_cannot_be_met_are_refused(pgreg, result, tmp_path):
    marks = write_marks(tmp_path / "marks.csv", {"hand_1.png": [(50, 50)]})
    assert "on hand_1.png, and not on hand_0.png" in pgreg("mark", result, marks, "--image", "hand_0", status=2).err
    assert "2 or more" in pgreg("demo", "-o", tmp_path / "demo", "--count", 1, status=2).err


def test_nan_is_outside_a_mask(stored):
    with pytest.raises(itk_pgreg.InputError, match="the mask is empty"):
        itk_pgreg.align(stored / "new.png", stored / "new.png", mask=np.full((112, 112), np.nan))


def test_the_program_prints_its_own_messages_and_not_those_of_the_decoders(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", np.eye(20, dtype=np.uint8), syntax=uid.JPEGBaseline8Bit)
    path.write_bytes(path.read_bytes().replace(b"\xff\xc4\0\x1f\0", b"\xff\xc4\0\x1f\x09"))

    def said(module, function):
        code = f"import sys; from itk_pgreg.cli.{module} import {function}; sys.exit({function}())"
        done = subprocess.run(
            [sys.executable, "-c", code, "convert", path, "-o", tmp_path / "out"], capture_output=True
        )
        assert done.returncode == 2
        return done.stderr.decode().splitlines()

    *noise, message = said("main", "main")
    assert noise and "undecodable" in message and said("program", "run") == [message]


@pytest.mark.parametrize("value", [np.inf, np.nan, 1e30, -1, 0.5])
def test_a_label_map_holds_whole_numbers(result, value):
    with pytest.raises(itk_pgreg.InputError, match="not a label map"):
        itk_pgreg.load(result).mark_labels({"hand_1": np.where(np.eye(112), value, 0)})
