"""Real processes that are interrupted, killed, or run out of disk."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import SimpleITK as sitk
from hands import write_marks

import itk_pgreg
from itk_pgreg.io.images.writing import write_image, write_transform
from itk_pgreg.study.batch import fingerprint
from itk_pgreg.study.sources import sources_of

# Sends itself a signal as a file is about to take its name, so that every run stops at the same place.
SIGNALLED = """
import os, signal, sys
from itk_pgreg.cli.main import main
number, ending, *words = sys.argv[1:]
def stop(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(ending):
        os.kill(os.getpid(), int(number))
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
sys.addaudithook(stop)
sys.exit(main(words))
"""


def start(number, ending, words):
    command = [sys.executable, "-c", SIGNALLED, *map(str, (int(number), ending, *words))]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def outcome(process):
    said = process.communicate()[1]
    return process.returncode, said


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def bytes_of(path):
    """HDF5 stamps each object in a file with the time, so of a transform only the numbers count."""
    if path.suffix != ".h5" or path.name.startswith("."):
        return path.read_bytes()
    whole = sitk.ReadTransform(path)
    steps = map(whole.GetNthTransform, range(whole.GetNumberOfTransforms()))
    return [np.array(step.GetParameters() + step.GetFixedParameters()).tobytes() for step in steps]


def content(folder):
    """Every file, hidden or not, but those that hold the times of the stages or the folder's own place."""
    varying = "manifest.json", "report.html", "sources.json"
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in varying)
    return {path.relative_to(folder).as_posix(): bytes_of(path) for path in files}


def differences(first, second):
    first, second = content(first), content(second)
    return sorted(name for name in {*first, *second} if first.get(name) != second.get(name))


@pytest.mark.slow
def test_register_picks_up_after_a_kill_and_after_ctrl_c(pgreg, study, tmp_path):
    out, command = tmp_path / "out", ("register", study[0] / "new", "--sample", 2, "--threads")
    assert outcome(start(signal.SIGKILL, ".learnt.npz", (*command, 2, "-o", out))) == (-signal.SIGKILL, "")
    assert outcome(start(signal.SIGINT, "model.npz", (*command, 1, "-o", out))) == (1, "pgreg: interrupted\n")
    assert "unfinished" in pgreg("measure", out, status=2).err
    pgreg(*command, 1, "-o", out)
    pgreg(*command, 3, "-o", tmp_path / "whole")
    assert "pose" not in itk_pgreg.load(out).info["seconds"]
    assert differences(out, tmp_path / "whole") == []


@pytest.mark.slow
def test_an_overwrite_by_label_keeps_the_old_result_and_other_runs_out_until_it_ends(pgreg, study, atlas, tmp_path):
    command = "label", study[0] / "atlas", *sorted((study[0] / "new").iterdir())[:2], "--overwrite", "-o"
    with files_limited_to(20_000):
        process = start(0, "", (*command, atlas))
    status, said = outcome(process)
    assert status == 1 and said.endswith(".h5: File too large\n") and said.count("\n") == 1

    process = start(signal.SIGSTOP, "hand_13.image_to_atlas.h5", (*command, atlas, "--threads", 1))
    try:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        assert "another run" in pgreg(*command, atlas, status=2).err
    finally:
        process.kill()
    assert outcome(process) == (-signal.SIGKILL, "")
    assert all(name.startswith(".unfinished/") for name in differences(atlas, study[0] / "atlas"))
    assert len(itk_pgreg.load(atlas).fitted) == 12

    kept = (atlas / ".unfinished/fits/hand_12.npz").stat().st_mtime_ns
    pgreg(*command, atlas)
    pgreg(*command, tmp_path / "whole")
    assert (atlas / "fits/hand_12.npz").stat().st_mtime_ns == kept
    assert differences(atlas, tmp_path / "whole") == []


def test_a_killed_mark_can_be_repeated(pgreg, study, atlas, tmp_path):
    command = "mark", atlas, write_marks(tmp_path / "marks.csv", {"hand_0.png": study[1]["hand_0.png"]})
    assert outcome(start(signal.SIGKILL, "fits/marks.json", command))[0] == -signal.SIGKILL
    pgreg(*command)
    assert itk_pgreg.load(atlas).landmarks("hand_5") == pytest.approx(study[1]["hand_5.png"], abs=3)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".nii.gz", ".mha", ".png", ".tif", ".bmp"])
def test_an_image_that_just_misses_the_room_is_not_left_short(tmp_path, suffix):
    path, image = tmp_path / f"a{suffix}", sitk.GetImageFromArray(np.eye(90, dtype=np.uint8))
    write_image(path, image)
    whole = path.read_bytes()
    with pytest.raises(OSError) as caught, files_limited_to(len(whole) - 5):
        write_image(path, image)
    assert caught.value.filename == str(path) and content(tmp_path) == {path.name: whole}


def test_hdf5_never_meets_the_full_disk(tmp_path, capfd):
    field = sitk.DisplacementFieldTransform(sitk.GetImageFromArray(np.ones((300, 300, 2)), isVector=True))
    path, transform = tmp_path / "a.h5", sitk.CompositeTransform([field, sitk.AffineTransform(2)])
    write_transform(path, transform)
    with pytest.raises(OSError, match="File too large"), files_limited_to(path.stat().st_size - 5):
        write_transform(path, transform)
    assert capfd.readouterr().err == ""


def test_a_swap_of_like_files_and_a_small_change_of_marks_make_another_job(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (0, 0))
    sources, marks = sources_of(tmp_path), {"a": np.zeros((600, 2))}
    job = fingerprint(sources, marks)
    assert job and job == fingerprint(sources, {"a": np.zeros((600, 2))})
    marks["a"][300] = 1
    assert job != (job := fingerprint(sources, marks))
    changed = (tmp_path / "a").stat().st_ctime_ns
    while (tmp_path / "a").stat().st_ctime_ns == changed:  # the file system's clock is coarse
        shutil.copy2(tmp_path / "b", tmp_path / "a")
    assert job != fingerprint(sources, marks)
