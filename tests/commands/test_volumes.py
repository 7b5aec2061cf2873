"""Every command on volumes that are stored in every way, against the known joints and bones."""

import csv
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import write_series
from hands import table
from scipy.spatial.transform import Rotation

import itk_pgreg
from itk_pgreg.cli.main import main
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.settings import Settings
from itk_pgreg.study.sources import sources_of
from itk_pgreg.study.supervision import supervision_of

SIZE = 80
"""Of a phantom, whose voxels are 1 mm and whose indices are therefore its physical points."""
SERIES_ORIGIN = (5, -7, 11)
NEAR, OVERLAP = 2.5, 0.35
"""In mm, and Dice of bones three voxels thick. A direction or a spacing that is ignored costs far more."""


def hand_of(rng):
    """Without the shading and noise of its empty ground: these tests are of geometry, and learn from three volumes."""
    hand = phantom(rng, SIZE, 3, spread=0.3)
    above = hand.pixels - np.median(hand.pixels, (0, 1))
    return replace(hand, pixels=np.where(above > 10, above, 0).astype(np.uint8))


def stored(pixels, spacing=(1, 1, 1), degrees=(0, 0, 0), interpolator=sitk.sitkLinear):
    """The same scene on another grid about the same centre."""
    direction, size = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), np.rint(SIZE / np.array(spacing))
    grid = sitk.Image(size.astype(int).tolist(), sitk.sitkUInt8)
    grid.SetSpacing(spacing)
    grid.SetDirection(direction.ravel().tolist())
    grid.SetOrigin(((SIZE - 1) / 2 - direction @ ((size - 1) / 2 * spacing)).tolist())
    return sitk.Resample(sitk.GetImageFromArray(pixels), grid, sitk.Transform(), interpolator, 0, sitk.sitkUInt8, True)


def as_series(folder, image):
    """Returns how far the series lies from `image`."""
    rows_and_columns = np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel().round(8).tolist()
    write_series(folder, sitk.GetArrayFromImage(image).astype(np.int16), image.GetSpacing()[::-1], rows_and_columns)
    return np.subtract(SERIES_ORIGIN, image.GetOrigin())


def write_markups(path, points):
    lines = [f"{k},{x},{y},{z},0,0,0,1,1,1,0,{k},," for k, (x, y, z) in enumerate(points)]
    path.write_text("\n".join(["# Markups fiducial file version = 4.11", "# CoordinateSystem = LPS", *lines]))
    return path


def read_markups(path):
    rows = csv.reader(line for line in path.read_text().splitlines() if not line.startswith("#"))
    return np.array([row[1:4] for row in rows], float)


def miss(found, joints):
    return np.linalg.norm(found - joints, axis=1).mean()


def carried(atlas, points, name):
    """From the marked volume to another, by plain ITK."""
    to_atlas = sitk.ReadTransform(atlas / "transforms/oblique.image_to_atlas.h5")
    to_image = sitk.ReadTransform(atlas / f"transforms/{name}.atlas_to_image.h5")
    return np.array([to_image.TransformPoint(to_atlas.TransformPoint(point)) for point in points])


def dice(labels, hand):
    """Of the bones, whatever the grid of `labels`."""
    truth = sitk.Resample(sitk.GetImageFromArray(hand.labels), labels, sitk.Transform(), sitk.sitkNearestNeighbor)
    found, truth = sitk.GetArrayFromImage(labels), sitk.GetArrayFromImage(truth)
    return 2 * ((found == truth) & (truth > 0)).sum() / ((found > 0).sum() + (truth > 0).sum())


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    """A folder with ``images`` and their marked ``atlas``; the phantoms; and each one's joints in its file's space."""
    folder, rng = tmp_path_factory.mktemp("volumes"), np.random.default_rng(0)
    hands = {name: hand_of(rng) for name in ("oblique", "sagittal", "IM0000")}
    joints = {name: hand.joints[:, ::-1] for name, hand in hands.items()}
    joints["IM0000"] = joints["IM0000"] + as_series(
        folder / "images" / "series", stored(hands["IM0000"].pixels, (0.8, 0.9, 1.25), (8, 0, -10))
    )
    grid = (1.2, 0.8, 1), (8, -10, 15)
    sitk.WriteImage(stored(hands["oblique"].pixels, *grid), folder / "images" / "oblique.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(stored(hands["sagittal"].pixels), "PIR"), folder / "images" / "sagittal.nrrd")
    drawn = stored(hands["oblique"].labels, *grid, sitk.sitkNearestNeighbor)
    sitk.WriteImage(sitk.PermuteAxes(drawn, [1, 2, 0]), folder / "oblique.nrrd")
    marks = write_markups(folder / "oblique.fcsv", joints["oblique"])
    assert main(["register", str(folder / "images"), "-o", str(folder / "atlas"), "--landmarks", str(marks)]) == 0
    assert main(["mark", str(folder / "atlas"), str(folder / "oblique.nrrd")]) == 0
    return folder, hands, joints


def test_plain_itk_carries_the_joints_between_any_two_files(volumes):
    folder, _, joints = volumes
    rows = table(folder / "atlas/images.csv")
    assert [(row["status"], row["mirrored"]) for row in rows] == [("ok", "false")] * 3
    assert all(miss(carried(folder / "atlas", joints["oblique"], name), joints[name]) < NEAR for name in joints)
    assert all(row["image"] in (folder / "atlas/report.html").read_text() for row in rows)


def test_marks_lengths_and_label_maps_are_right_in_millimetres(pgreg, volumes, tmp_path):
    folder, hands, joints = volumes
    atlas = shutil.copytree(folder / "atlas", tmp_path / "atlas")
    pgreg("mark", atlas, "--export", tmp_path / "points", "--format", "fcsv")
    found = {name: read_markups(tmp_path / f"points/{name}.fcsv") for name in joints}
    for name in joints:
        by_transforms = miss(carried(atlas, joints["oblique"], name), joints[name])
        assert miss(found[name], joints[name]) < by_transforms + 0.1
    for name in ("oblique", "sagittal"):
        assert dice(sitk.ReadImage(atlas / f"labels/{name}.nrrd"), hands[name]) > OVERLAP
    said = pgreg("measure", atlas, "--length", "ray", 12, 16).out
    rows = list(csv.DictReader(io.StringIO(said)))
    assert [row["unit"] for row in rows] == ["mm"] * 3
    for row in rows:
        points = found[row["image"].split("/")[-1].split(".")[0]]
        assert float(row["value"]) == pytest.approx(np.linalg.norm(points[12] - points[16]), abs=0.01)
    assert "plane images" in pgreg("mark", atlas, "--export", tmp_path / "points.tps", status=2).err


def test_warp_moves_series_label_maps_and_points(pgreg, volumes, tmp_path):
    folder, hands, joints = volumes
    warp = "warp", folder / "atlas"
    pgreg(*warp, folder / "oblique.fcsv", "--to", "IM0000", "-o", tmp_path / "points.fcsv")
    assert miss(read_markups(tmp_path / "points.fcsv"), carried(warp[1], joints["oblique"], "IM0000")) < 0.1
    pgreg(*warp, folder / "oblique.nrrd", "--from", "oblique", "--to", "sagittal", "--labels", "-o", tmp_path / "l.nii")
    assert dice(sitk.ReadImage(tmp_path / "l.nii"), hands["sagittal"]) > OVERLAP
    pgreg(*warp, folder / "images/series", "-o", tmp_path / "moved.nrrd")
    moved, mean = (sitk.GetArrayFromImage(sitk.ReadImage(p)) for p in (tmp_path / "moved.nrrd", warp[1] / "atlas.nrrd"))
    assert np.corrcoef(moved[moved > 0], mean[moved > 0])[0, 1] > 0.8
    assert "3D" in pgreg(*warp, folder / "images/sagittal.nrrd", "-o", tmp_path / "flat.png", status=2).err
    one_slice = folder / "images/series/IM0000"
    assert "is 2D, but series/IM0000 is 3D" in pgreg(*warp, one_slice, "-o", tmp_path / "one.nrrd", status=2).err


def test_label_gives_one_answer_however_a_volume_is_stored(pgreg, volumes, tmp_path):
    hand, new = hand_of(np.random.default_rng(9)), tmp_path / "new"
    oblique = stored(hand.pixels, (0.8, 1, 1.3), (-12, 10, 15))
    shift = as_series(new, oblique)
    sitk.WriteImage(sitk.DICOMOrient(oblique, "SAL"), new / "reordered.mha")
    sitk.WriteImage(stored(hand.pixels), new / "plain.nrrd")
    sitk.WriteImage(stored(hand.pixels)[:, :, SIZE // 2], new / "slice.png")
    pgreg("label", volumes[0] / "atlas", new, "-o", tmp_path / "out")
    result = itk_pgreg.load(tmp_path / "out")
    assert (result.row("slice").status, result.row("slice").reason) == ("skipped", "is 2D, and the atlas is 3D")
    result.export_landmarks(tmp_path / "points", "fcsv")
    series, plain, reordered = (read_markups(path) for path in sorted((tmp_path / "points").iterdir()))
    assert miss(series - shift, reordered) < 0.05 and miss(reordered, plain) < NEAR
    assert miss(plain, hand.joints[:, ::-1]) < NEAR
    assert dice(sitk.ReadImage(tmp_path / "out/labels/reordered.nrrd"), hand) > OVERLAP


def test_the_reference_may_be_the_folder_of_a_series(volumes):
    images = volumes[0] / "images"
    hints = supervision_of(sources_of(images), {}, Settings(), None, images / "series", None, None)
    assert hints.reference == "series/IM0000"
