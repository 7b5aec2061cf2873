"""The logic against real MRML nodes."""

import shutil
import subprocess
import time
from unittest.mock import Mock

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PGRegLib import nodes
from PGRegLib.logic import ATLAS, Logic

TO_RAS = np.array([-1, -1, 1])


@pytest.fixture(params=["planes", "volumes"])
def study(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def logic(scene, study, tmp_path):
    logic = Logic(scene)
    logic.open(shutil.copytree(study.result, tmp_path / "result"), study.images)
    yield logic
    logic.close()


def finish(job):
    job.wait()
    assert not job.error


def points_of(markups, world=False):
    get = markups.GetNthControlPointPositionWorld if world else markups.GetNthControlPointPosition
    return np.array([tuple(get(k)) for k in range(markups.GetNumberOfControlPoints())])


def by_itk(transform, ras):
    lps = (ras * TO_RAS)[:, : transform.GetDimension()]
    return nodes.padded(np.array([transform.TransformPoint(point) for point in lps])) * TO_RAS


def stored(study, name):
    """A transform as the package has written it."""
    return sitk.ReadTransform(study.result / "transforms" / f"{name}.h5")


def test_our_volumes_lie_where_slicer_reads_their_files(logic, study):
    logic.show("hand2.mha")
    theirs = study.load(logic.scene, "hand2.mha")
    assert np.allclose(nodes.pixel_to_ras(logic.volume), nodes.pixel_to_ras(theirs), atol=1e-4)
    assert np.array_equal(slicer.util.arrayFromVolume(logic.volume), slicer.util.arrayFromVolume(theirs))
    exported, read = nodes.image_of(theirs), sitk.ReadImage(study.images / "hand2.mha")
    assert np.allclose(nodes.pixel_to_lps(exported), nodes.pixel_to_lps(read), atol=1e-4)
    assert np.array_equal(sitk.GetArrayFromImage(exported), sitk.GetArrayFromImage(read))


def test_a_point_moved_by_slicer_lands_where_ours_does(logic, study):
    for name, joints in study.joints.items():
        logic.show(name, on_atlas=True)
        for point in joints:
            logic.markups.AddControlPoint(point.tolist())
        on_atlas = points_of(logic.markups, world=True)
        assert np.abs(on_atlas - joints).max() > 10
        ours = stored(study, name.replace(".mha", ".atlas_to_image"))
        assert np.linalg.norm(by_itk(ours, on_atlas) - joints, axis=1).max() < 0.05
        back = logic.volume.GetParentTransformNode().GetTransformFromParent()
        assert np.linalg.norm([back.TransformPoint(point) for point in on_atlas] - joints, axis=1).max() < 0.05


def test_slicer_reads_our_transform_files(logic, study):
    """Its cubic interpolation of a field differs a little from ITK's linear one."""
    node = logic.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    storage = logic.scene.AddNewNodeByClass("vtkMRMLTransformStorageNode")
    storage.SetFileName(str(study.result / "transforms" / "hand3.atlas_to_image.h5"))
    assert storage.ReadData(node)
    points = by_itk(stored(study, "hand3.image_to_atlas"), study.joints["hand3.mha"])
    theirs = [node.GetTransformFromParent().TransformPoint(point) for point in points]
    misses = np.linalg.norm(theirs - by_itk(stored(study, "hand3.atlas_to_image"), points), axis=1)
    assert misses.max() < 0.3


@pytest.mark.parametrize("on_atlas", [False, True])
def test_points_on_one_image_reach_all(logic, study, sources, on_atlas):
    logic.show("hand1.mha", on_atlas)
    for k, point in enumerate(study.joints["hand1.mha"]):
        logic.markups.AddControlPoint(point.tolist(), f"L{k}")
    finish(logic.send_marks())
    logic.reload()
    for name, joints in study.joints.items():
        logic.show(name)
        misses = np.linalg.norm(points_of(logic.markups) - joints, axis=1)
        assert misses.mean() < (0.001 if name == "hand1.mha" else 2)

    # Of the points that go back, only the one that was moved counts as placed by hand.
    logic.markups.SetNthControlPointPosition(3, *(joints[3] + (2, 0, 0)))
    finish(logic.send_marks())
    logic.reload()
    assert [label for label, source in sources(logic.atlas.folder, name).items() if source == "manual"] == ["L3"]
    logic.show(ATLAS)
    new = logic.markups.AddControlPoint([0, 0, 0])
    assert logic.markups.GetNthControlPointLabel(new) not in logic.atlas.landmark_names


def test_a_users_own_list_is_taken_in_world_coordinates(logic, study):
    logic.show("hand2.mha", on_atlas=True)
    own = logic.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    own.AddControlPoint(by_itk(stored(study, "hand2.image_to_atlas"), study.joints["hand2.mha"])[5].tolist(), "knuckle")
    finish(logic.send_marks(own))
    logic.reload()
    logic.show("hand2.mha")
    assert np.linalg.norm(points_of(logic.markups)[0] - study.joints["hand2.mha"][5]) < 0.2


def test_stepping_leaves_no_nodes_behind(logic, study):
    logic.show("hand0.mha")
    count = logic.scene.GetNumberOfNodes()
    for name in study.joints:
        logic.show(name, on_atlas=True)
    assert logic.scene.GetNumberOfNodes() == count
    logic.close()
    assert logic.scene.GetNumberOfNodesByClass("vtkMRMLDisplayableNode") == 0


def test_stepping_starts_no_process_unless_the_reader_has_died(logic, study, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", started := Mock(wraps=subprocess.Popen))
    for name in study.joints:
        logic.show(name)
    assert started.call_count == 0
    logic.atlas._process.kill()
    logic.atlas._process.wait()
    logic.show("hand0.mha")
    assert (logic.current, started.call_count) == ("hand0.mha", 1)
    process = logic.atlas._process
    logic.close()
    assert process.poll() is not None


def test_the_reader_ends_with_slicer_or_with_its_logic(scene, planes):
    (logic := Logic(scene)).open(planes.result)
    logic.atlas._process.stdin.close()
    assert logic.atlas._process.wait(30) == 0
    logic.reload()
    process = logic.atlas._process
    del logic
    assert process.poll() is not None


def test_a_colour_file_comes_through_and_a_damaged_one_is_named(scene, planes, tmp_path):
    images = shutil.copytree(planes.images, tmp_path / "Hände & Füße")
    grey = sitk.ReadImage(planes.images / "hand0.mha")
    colour = sitk.Compose([sitk.Cast(sitk.RescaleIntensity(grey, 0, top), sitk.sitkUInt8) for top in (255, 200, 100)])
    sitk.WriteImage(colour, images / "hand0.mha")
    (images / "hand1.mha").write_bytes((images / "hand1.mha").read_bytes()[:1000])
    (logic := Logic(scene)).open(planes.result, images)
    with pytest.raises(ValueError, match="^hand1.mha: "):
        logic.show("hand1.mha")
    logic.show("hand0.mha")
    assert np.array_equal(slicer.util.arrayFromVolume(logic.volume)[0], sitk.GetArrayFromImage(colour))


def test_loaded_volumes_with_one_name_and_one_in_a_sagittal_plane(scene, planes, tmp_path):
    logic, loaded = Logic(scene), [planes.load(scene, name) for name in planes.joints]
    turn = np.array([[0.0, 0, 1, 9], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    loaded[2].SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(turn @ nodes.pixel_to_ras(loaded[2])))
    for volume in loaded:
        volume.SetName("IM0001")
    finish(logic.register(logic.user_volumes(), tmp_path))
    logic.open(tmp_path)
    logic.show("IM0001 (1)")
    for point in planes.joints["hand0.mha"]:
        logic.markups.AddControlPoint(point.tolist())
    finish(logic.send_marks())
    logic.reload()
    logic.show(ATLAS)
    on_atlas = points_of(logic.markups)
    logic.show("IM0001 (3)", on_atlas=True)
    assert np.linalg.norm(points_of(logic.markups) - nodes.moved(turn, planes.joints["hand2.mha"]), axis=1).mean() < 2
    assert np.abs(points_of(logic.markups, world=True) - on_atlas).max() < 0.05
    assert logic.user_volumes() == loaded and not any(volume.GetParentTransformNode() for volume in loaded)


def test_a_volume_whose_slices_slicer_has_reversed_is_refused(scene, volumes):
    logic = Logic(scene)
    volumes.load(scene, "hand1.mha")
    logic.open(volumes.result)
    with pytest.raises(ValueError, match="hand1.mha is not on the grid"):
        logic.show("hand1.mha")


def test_a_colour_image_keeps_its_channels(scene):
    pixels = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    volume = nodes.add_volume(scene, sitk.GetImageFromArray(pixels, isVector=True), "photograph")
    assert np.array_equal(slicer.util.arrayFromVolume(volume)[0], pixels)
    assert np.array_equal(sitk.GetArrayFromImage(nodes.image_of(volume)), pixels)


def test_a_job_reports_progress_and_can_be_cancelled(scene, planes, tmp_path):
    job = Logic(scene).register(planes.images, tmp_path)
    while job.running and not job.fraction:
        time.sleep(0.01)
    assert job.stage != "starting"
    job.cancel()
    job.wait(10)
    assert (job.running, job.cancelled, job.error) == (False, True, "")
    with pytest.raises(ValueError, match="unfinished"):
        Logic(scene).open(tmp_path)


def test_bad_input_is_explained(scene, planes, tmp_path):
    logic = Logic(scene)
    job = logic.register(tmp_path / "absent", tmp_path / "result")
    job.wait()
    assert job.error.endswith("absent: no such file or folder")
    empty = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "hand1.mha")
    with pytest.raises(ValueError, match="hand1.mha holds no image"):
        logic.register([empty, empty], tmp_path)
    logic.open(planes.result)
    with pytest.raises(ValueError, match="hand0.mha is neither"):
        logic.show("hand0.mha")
    logic.show(ATLAS)
    with pytest.raises(ValueError, match="Place some points"):
        logic.send_marks()
    for _ in range(2):
        logic.markups.AddControlPoint([0, 0, 0], "tip")
    with pytest.raises(ValueError, match="Point 2 needs a label"):
        logic.send_marks()
