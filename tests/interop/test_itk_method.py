from collections import Counter

import itk
import numpy as np
import pytest
import SimpleITK as sitk

from itk_pgreg import Aborted, GroupwiseRegistrationMethod, InputError
from itk_pgreg.interop.itk_objects import kernel_transform
from itk_pgreg.transforms.tps import Spline

TURNS = (0, 1, 2, 3, 0)


@pytest.fixture(scope="module")
def images(hands):
    """Each is given some quarter turns."""
    return [itk.image_from_array(np.rot90(hand.pixels, k).astype("f4", order="C")) for hand, k in zip(hands, TURNS)]


def quarter_turn(count):
    """As `np.rot90` moves the points of an image."""
    return sitk.Euler2DTransform((99.5, 99.5), -count * np.pi / 2)


def true_joints(hands, k):
    return np.array([quarter_turn(TURNS[k]).TransformPoint(point) for point in hands[k].joints[:, ::-1]])


@pytest.fixture(scope="module")
def run(images, hands):
    """Started from the user's transforms, of both libraries, with one input still to be pulled from a filter."""
    cast = itk.CastImageFilter.New(images[4])
    rough = [true_joints(hands, k)[:, ::-1] + np.random.default_rng(k).normal(0, 1, (26, 2)) for k in range(5)]
    starts = [quarter_turn(0), *(kernel_transform(Spline(rough[0], own)) for own in rough[1:])]
    method = GroupwiseRegistrationMethod.New(Images=[*images[:4], cast], InitialTransforms=starts)
    cast.InPlaceOff()
    events = []
    for event in (itk.StartEvent(), itk.IterationEvent(), itk.ProgressEvent(), itk.AbortEvent(), itk.EndEvent()):
        method.AddObserver(event, lambda event=event: events.append((event.GetEventName(), method.GetProgress())))
    method.RemoveObserver(method.AddObserver("AnyEvent", lambda: events.append(("removed", 0))))
    method.Update()
    return method, events


def test_transforms_carry_the_true_joints(run, hands):
    method = run[0]
    in_mean = [method.GetInverseTransform(0).TransformPoint(point) for point in true_joints(hands, 0).tolist()]
    for k in range(1, 5):
        assert method.GetStatus(k) == "ok"
        for transform, limit in ((method.GetTransform(k), 2), (method.GetInitialTransform(k), 8)):
            found = [tuple(transform.TransformPoint(point)) for point in in_mean]
            assert np.linalg.norm(found - true_joints(hands, k), axis=1).mean() < limit


def test_itk_resamples_an_input_onto_the_mean(run, images):
    mean, transform = run[0].GetMeanImage(), run[0].GetTransform(1)
    moved = itk.resample_image_filter(images[1], transform=transform, use_reference_image=True, reference_image=mean)
    moved, mean = itk.array_from_image(moved), itk.array_from_image(mean)
    assert np.corrcoef(moved[moved > 0], mean[moved > 0])[0, 1] > 0.9


def test_observers_see_the_run_once(run):
    method, events = run
    method.Update()
    counts = Counter(name for name, _ in events)
    assert (events[0], events[-1]) == (("StartEvent", 0), ("EndEvent", 1))
    assert (counts["StartEvent"], counts["AbortEvent"], counts["removed"]) == (1, 0, 0)
    assert counts["IterationEvent"] > 20 and counts["ProgressEvent"] > 20
    assert (np.diff([progress for name, progress in events if name == "ProgressEvent"]) > 0).all()


def test_a_changed_input_runs_again_and_an_observer_can_abort(images):
    images = [itk.image_duplicator(image) for image in images[:2]]
    method = GroupwiseRegistrationMethod.New(Images=images)
    method.SetOptions(start="affine")
    method.Update()
    aborted = []
    method.AddObserver(itk.IterationEvent(), method.AbortGenerateDataOn)
    method.AddObserver(itk.AbortEvent(), lambda: aborted.append(method.GetCurrentStage()))
    method.Update()
    images[0].Modified()
    with pytest.raises(Aborted):
        method.Update()
    assert aborted == ["read"]
    with pytest.raises(InputError, match="call Update"):
        method.GetTransform(0)


def test_wrong_calls_are_explained(images):
    method = GroupwiseRegistrationMethod.New()
    with pytest.raises(InputError, match="SetImages"):
        method.Update()
    with pytest.raises(InputError, match="must be one of"):
        method.AddObserver(itk.DeleteEvent(), print)
    method.SetImages(images)
    for starts, message in (
        ([quarter_turn(0)], "1 initial transforms for 5 images"),
        ([np.eye(3)] * 5, "image_000 is not a 2D itk or SimpleITK transform"),
        ([sitk.Euler3DTransform()] * 5, "image_000 is not a 2D itk or SimpleITK transform"),
    ):
        method.SetInitialTransforms(starts)
        with pytest.raises(InputError, match=message):
            method.Update()
