import csv
import pickle
import subprocess
import sys

import numpy as np
import pytest
from dicom_files import IDENTIFIERS, identifiers_in, write_dicom, write_series

import itk_pgreg
from itk_pgreg.cli.main import main
from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import Aborted, InputError
from itk_pgreg.io.scan import find_inputs
from itk_pgreg.study.sources import read_one

PIXELS = np.random.default_rng(0).integers(0, 4096, (20, 24)).astype(np.uint16)


@pytest.fixture
def archive(tmp_path):
    root = tmp_path / "archive"
    hand = {"BodyPartExamined": "HAND", "ViewPosition": "PA"}
    write_dicom(root / "a/IM1", PIXELS, "DX", ImagerPixelSpacing=[0.127, 0.127], ImageLaterality="L", **hand)
    write_dicom(
        root / "b/IM1",
        PIXELS + 1,
        "CR",
        ImagerPixelSpacing=[0.2, 0.2],
        PixelSpacing=[0.18, 0.17],
        Laterality="R",
        **hand,
    )
    write_dicom(root / "c/=im1.dcm", PIXELS + 2, "CR", BodyPartExamined="CHEST")
    write_series(root / "ct", np.stack([PIXELS + k for k in range(12)]))
    write_dicom(root / "dose", None, "SR")
    (root / "notes.txt").write_text("notes")
    (root / "short").write_bytes((root / "a/IM1").read_bytes()[:-50])
    return root


@pytest.mark.parametrize("format", ["nrrd", "nifti"])
def test_an_archive_keeps_its_pixels_and_calibration_and_loses_its_identifiers(archive, tmp_path, capfd, format):
    output = tmp_path / "out"
    assert main(["convert", str(archive), "-o", str(output), "--format", format]) == 0
    rows = list(csv.DictReader((output / "converted.csv").read_text().splitlines()))
    assert [(row["status"], row["spacing_tag"], row["spacing_x"], row["spacing_y"]) for row in rows] == [
        ("converted", "ImagerPixelSpacing", "0.127", "0.127"),
        ("converted", "PixelSpacing", "0.17", "0.18"),
        ("converted", "none", "", ""),
        ("converted", "PixelSpacing", "0.75", "0.5"),
        ("skipped", "", "", ""),
        ("skipped", "", "", ""),
        ("unreadable", "", "", ""),
    ]
    assert all(row["reason"] for row in rows[4:]) and rows[2]["output"].startswith("'=im1")
    scanned = {entry.name: entry.files[0] for entry in find_inputs([output])}
    for row in rows[:4]:
        before = read_one(archive / row["image"].removesuffix("/IM0000"))
        after = read_one(scanned[row["output"].lstrip("'")])
        np.testing.assert_array_equal(after.pixels, before.pixels)
        np.testing.assert_allclose(after.geometry.to_file, before.geometry.to_physical, atol=1e-6)
        assert after.geometry.calibration == before.geometry.calibration == row["calibration"]
    said = capfd.readouterr().err
    assert "4 converted, 2 skipped, 1 unreadable" in said and not any(word in said for word in IDENTIFIERS)
    assert identifiers_in(archive) and not identifiers_in(output)


def test_filters(archive, tmp_path):
    def converted(**filters):
        return [
            row.image for row in itk_pgreg.convert(archive, tmp_path / "out", overwrite=True, **filters) if row.output
        ]

    assert converted(modality="cr, dx") == ["a/IM1", "b/IM1", "c/=im1.dcm"]
    assert converted(body_part="hand", view=["PA", "AP"], laterality="R") == ["b/IM1"]
    with pytest.raises(InputError, match="no DICOM image to convert"):
        converted(body_part="FOOT")
    assert len(list((tmp_path / "out").glob("*.nrrd"))) == 1


def test_numbered_files_drop_the_names_of_their_sources(tmp_path):
    [row] = itk_pgreg.convert(write_dicom(tmp_path / "Zwiebelmann.dcm", PIXELS), tmp_path / "out", numbered=True)
    assert row.output == "image_000000.nrrd"
    assert identifiers_in(tmp_path / "out") == [("converted.csv", "Zwiebelmann")]


def test_an_interrupted_run_continues_and_a_finished_one_is_kept(archive, tmp_path):
    def stop(progress):
        if progress.done == 2:
            raise Aborted

    output = archive / "out"
    expected = itk_pgreg.convert(archive, tmp_path / "whole")
    with pytest.raises(Aborted):
        itk_pgreg.convert(archive, output, threads=1, observer=stop)
    assert find_inputs([output]) == []
    made = {path.name: path.stat().st_mtime_ns for path in output.rglob("*.nrrd")}
    assert itk_pgreg.convert(archive, output) == expected
    assert made and made == {name: (output / name).stat().st_mtime_ns for name in made}
    with pytest.raises(InputError, match="--overwrite"):
        itk_pgreg.convert(archive, output)
    assert itk_pgreg.convert(archive, output, overwrite=True) == expected


def test_a_users_file_is_never_replaced(tmp_path):
    write_dicom(tmp_path / "a.dcm", PIXELS)
    (tmp_path / "a.nrrd").write_text("mine")
    with pytest.raises(InputError, match="a.nrrd is not part of a result"):
        itk_pgreg.convert(tmp_path / "a.dcm", tmp_path, overwrite=True)
    assert (tmp_path / "a.nrrd").read_text() == "mine"


def test_the_work_can_be_sent_to_another_process(archive, tmp_path, monkeypatch):
    expected = itk_pgreg.convert(archive, tmp_path / "one")
    monkeypatch.setattr(Workers, "stream", lambda _, work, jobs: map(*pickle.loads(pickle.dumps((work, jobs)))))
    assert itk_pgreg.convert(archive, tmp_path / "two") == expected


def test_a_run_on_files_does_not_import_itk(archive, tmp_path):
    code = "import sys, itk_pgreg; itk_pgreg.convert(*sys.argv[1:]); itk_pgreg.read_image; print('itk' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, archive, tmp_path / "out"], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("False\n", "")
