"""Points that were placed by hand outlive the showing of their image."""

import shutil

import numpy as np
import pytest
import slicer
from PGRegLib.logic import ATLAS, Logic


@pytest.fixture
def logic(scene, planes, tmp_path):
    logic = Logic(scene)
    logic.open(shutil.copytree(planes.result, tmp_path / "result"), planes.images)
    yield logic
    logic.close()


def points(logic):
    markups = logic.markups
    count = markups.GetNumberOfControlPoints()
    return [(markups.GetNthControlPointLabel(k), *markups.GetNthControlPointPosition(k)) for k in range(count)]


def same(found, expected):
    return len(found) == len(expected) and all(a == pytest.approx(b, abs=1e-6) for a, b in zip(found, expected))


def place(logic, planes, name, labels, on_atlas=False):
    logic.show(name, on_atlas)
    for label, point in zip(labels, planes.joints[name]):
        logic.markups.AddControlPoint(point.tolist(), label)


def send(logic, job=None):
    (job := job or logic.send_marks()).wait()
    logic.reload()
    return job.error


def test_they_come_back_with_their_image(logic, planes):
    place(logic, planes, "hand1.mha", ["L1", "L4", "twice", "twice"], on_atlas=True)
    placed = points(logic)
    logic.show(ATLAS)
    assert points(logic) == [] and logic.unsent_images() == ["hand1.mha"]
    logic.markups.AddControlPoint([-30, -40, 0], "centre")
    with pytest.raises(ValueError, match="no image called absent"):
        logic.show("absent")
    for on_atlas in (False, True, False):
        logic.show("hand1.mha", on_atlas)
        assert same(points(logic), placed) and logic.unsent_images() == [ATLAS]
    logic.markups.AddControlPoint([0, 0, 0])
    assert points(logic)[-1][0] not in ("L1", "L4")
    logic.show(ATLAS)
    assert same(points(logic), [("centre", -30, -40, 0)])


def test_a_correction_waits_while_other_marks_are_sent(logic, planes, sources):
    place(logic, planes, "hand0.mha", "abc")
    assert not send(logic)
    logic.show("hand1.mha")
    assert logic.unsent_images() == []
    corrected = planes.joints["hand1.mha"][1] + (1.5, 0, 0)
    logic.markups.SetNthControlPointPosition(1, *corrected)
    stale = points(logic)

    logic.show("hand0.mha")
    logic.markups.SetNthControlPointPosition(0, *(planes.joints["hand0.mha"][0] + (4, 0, 0)))
    assert not send(logic)
    logic.show("hand1.mha")
    assert points(logic)[1] == pytest.approx(("b", *corrected))
    assert np.linalg.norm(np.subtract(points(logic)[0][1:], stale[0][1:])) > 2
    assert not send(logic)
    assert sources(logic.atlas.folder, "hand1.mha") == {"a": "transferred", "b": "manual", "c": "transferred"}
    logic.show(ATLAS)
    assert logic.unsent_images() == []


def test_accepting_keeps_every_point_where_it_is_seen(logic, planes):
    place(logic, planes, "hand0.mha", "abcd")
    assert not send(logic)
    logic.show("hand1.mha", on_atlas=True)
    for k in (2, 3):
        logic.markups.SetNthControlPointPosition(k, *(planes.joints["hand1.mha"][k] + (3, 0, 0)))
    assert not send(logic, logic.absent("d"))
    logic.show("hand1.mha")
    seen = points(logic)[:3]
    assert seen[2] == pytest.approx(("c", *(planes.joints["hand1.mha"][2] + (3, 0, 0))))
    with pytest.raises(ValueError, match="d has no place"):
        logic.accept("d")
    assert not send(logic, logic.accept())
    logic.show(ATLAS)
    assert logic.unsent_images() == []
    logic.show("hand1.mha")
    assert logic.atlas.states("hand1.mha") == {"a": "accepted", "b": "accepted", "c": "by hand", "d": "absent"}
    assert all(a == pytest.approx(b, abs=1e-3) for a, b in zip(points(logic), seen))


def test_a_point_that_has_moved_since_it_was_shown_is_not_accepted(logic, planes):
    place(logic, planes, "hand0.mha", "a")
    assert not send(logic)
    logic.show("hand1.mha")
    (other := Logic(slicer.vtkMRMLScene())).open(logic.atlas.folder, planes.images)
    other.show("hand0.mha")
    other.markups.SetNthControlPointPosition(0, *(planes.joints["hand0.mha"][0] + (4, 0, 0)))
    assert not send(other)
    other.close()
    assert "have changed since they were shown" in send(logic, logic.accept("a"))
    assert logic.atlas.states("hand1.mha") == {"a": "automatic"}


def test_they_are_kept_when_sending_fails(logic, planes):
    place(logic, planes, "hand0.mha", "a")
    logic.markups.AddControlPoint([5000, 0, 0], "far")
    placed = points(logic)
    assert "far" in send(logic)
    logic.show("hand1.mha")
    logic.show("hand0.mha")
    assert same(points(logic), placed)


def test_they_wait_for_their_own_result_and_are_saved_with_the_scene(logic, planes, tmp_path):
    place(logic, planes, "hand2.mha", "ab")
    placed, folder = points(logic), logic.atlas.folder
    logic.open(planes.result, planes.images)
    logic.show("hand2.mha")
    assert points(logic) == []
    logic.close()

    (kept,) = logic.scene.GetNodesByClass("vtkMRMLMarkupsFiducialNode")
    assert kept.GetModifiedSinceRead()  # which makes Slicer ask before it closes the scene
    logic.scene.AddNode(storage := slicer.vtkMRMLMarkupsJsonStorageNode())
    storage.SetFileName(str(tmp_path / "kept.mrk.json"))
    kept.SetAndObserveStorageNodeID(storage.GetID())
    assert storage.WriteData(kept) and logic.scene.Commit(str(tmp_path / "scene.mrml"))
    (scene := slicer.vtkMRMLScene()).SetURL(str(tmp_path / "scene.mrml"))
    scene.RegisterNodeClass(storage)  # the application does this
    assert scene.Import()
    (later := Logic(scene)).open(folder, planes.images)
    later.show("hand2.mha")
    assert same(points(later), placed)
