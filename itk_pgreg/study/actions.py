"""What a person can do to a study, as entries for its journal."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.label_maps import read_label_map
from itk_pgreg.landmarks.hand_work import Calibration, Change, Exclusion, Painting, Point, undone_in
from itk_pgreg.landmarks.marks import ATLAS, Key, Mark
from itk_pgreg.study.given_marks import Landmarks, given_marks, place_of, refuse_outside
from itk_pgreg.study.intake import Intake, Manner, some
from itk_pgreg.study.journal import new_change
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.replaced import refuse_replaced
from itk_pgreg.study.study import Study


def marks(
    study: Study, marked: Marked, landmarks: Landmarks, image: str | None, frame: str | None, manner: Manner
) -> Intake:
    """The points of a file or of arrays. It is an error if they leave the study without a landmark."""
    found, intake = given_marks(landmarks, marked.geometries, image, frame), Intake(marked)
    if image and image not in (named := [mark.image for mark in found.marks + found.transferred]):
        raise InputError(f"the landmarks say that they are on {named[0]}, and not on {image}")
    if manner.afresh:
        intake.entries += [_point(intake, key, "automatic") for key in marked.work.points]
    intake.take_marks(found, place_of(landmarks), study.editions, manner)
    refuse_replaced(study, {entry.image for entry in intake.entries if isinstance(entry, Point) and entry.place})
    if not (after := marked.with_change(new_change("", intake.entries))).points:
        failed = after.report().unused
        cause = f"{failed[0]} did not register, so its marks cannot be passed on" if failed else "no point is placed"
        raise InputError(f"{cause}; mark an image with a low marking_order")
    return intake


def label_maps(study: Study, marked: Marked, maps: Mapping[str, Any], afresh: bool) -> Intake:
    intake = Intake(marked)
    if afresh:
        intake.entries += [Painting(**intake.about(name), digest="") for name in marked.work.maps]
    for name, source in maps.items():
        if marked.has_failed(name):
            raise InputError(f"{name} did not register, so its label map cannot be passed on")
        label_map = read_label_map(source, marked.geometries[name], name)
        if intake.take_map(name, label_map, study.journal.editions, afresh):
            refuse_replaced(study, [name])
            study.journal.add_map(label_map)
    return intake


def set_states(
    marked: Marked,
    image: str,
    landmarks: Collection[Any],
    state: Literal["accepted", "absent", "automatic"],
    shown: Mapping[str, np.ndarray] | None = None,
) -> Intake:
    """Of these landmarks of an image, or of all. A point that has been placed by hand needs no accepting.

    A point is accepted where it was `shown`, if that is given: it may have been moved since by other marks.
    """
    known, intake, held = marked.landmark_names, Intake(marked), marked.work.points
    names = [str(name) for name in landmarks] or known
    refuse_unknown(names, known)
    if state == "accepted":
        places = shown or _places(marked, image)
        if blank := [name for name in map(str, landmarks) if np.isnan(places.get(name, math.nan)).any()]:
            raise InputError(f"landmark {blank[0]} of {image} has no place to accept")
        wanted = [n for n in names if (image, n) not in held and np.isfinite(places.get(n, math.nan)).all()]
        intake.entries += [_point(intake, (image, name), state, places[name]) for name in wanted]
    elif state == "absent":
        intake.entries += [_point(intake, (image, name), state) for name in names]
    else:
        intake.entries += [_point(intake, (image, name), state) for name in names if (image, name) in held]
        intake.entries += [Painting(**intake.about(image), digest="")] * (not landmarks and image in marked.work.maps)
    return intake


def refuse_unknown(names: Collection[str], known: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"there is no landmark called {unknown[0]}; the landmarks are {', '.join(known[:40]) or 'none'}"
        )


def placing(marked: Marked, image: str, landmark: str, place: np.ndarray, curve: str = "") -> Intake:
    """One point on which a person has clicked. Unlike those of `marks`, it is new work wherever it lies."""
    intake = Intake(marked)
    refuse_outside([Mark(image, landmark, place)], marked.geometries, "not placed")
    intake.entries.append(_point(intake, (image, landmark), "placed", place, curve))
    return intake


def _places(marked: Marked, image: str) -> dict[str, np.ndarray]:
    if not marked.points or image == ATLAS:
        return {}
    return dict(zip(marked.points.names, next(marked.transferred([marked.by_name[image]]))[1].points))


def _point(intake: Intake, key: Key, state: Any, place: np.ndarray | None = None, curve: str = "") -> Point:
    coordinates = () if place is None else tuple(place[::-1].tolist())
    return Point(**intake.about(key[0]), landmark=key[1], state=state, place=coordinates, curve=curve)


def exclusions(marked: Marked, images: Sequence[str], excluded: bool) -> Intake:
    intake = Intake(marked)
    for image in (image for image in images if (image in marked.work.excluded) != excluded):
        about = intake.about(image)
        twin = len(marked.images.by_content[about["content"]]) > 1  # whose exclusion must not pass to its copy
        intake.entries.append(Exclusion(image=image, content="" if twin else about["content"], excluded=excluded))
    return intake


def calibrations(marked: Marked, scales: Mapping[str, float]) -> Intake:
    intake = Intake(marked)
    for image, scale in scales.items():
        if image in marked.geometries and marked.work.scales.get(image) != scale:
            intake.entries.append(Calibration(**intake.about(image), mm_per_pixel=float(scale)))
    return intake


def ruler_scale(marked: Marked, image: str, ends: Any, millimetres: float) -> float:
    """The width of a pixel, from two points in pixels that lie so many `millimetres` apart."""
    geometry, points = marked.geometries[image], np.array(ends, float)
    if points.shape != (2, len(geometry.shape)) or not 0 < millimetres < math.inf:
        raise InputError(f"a ruler is two points of {len(geometry.shape)} coordinates, and a length above 0")
    length = float(np.linalg.norm((points[1] - points[0])[::-1] * geometry.scaled(1.0).spacing_mm))
    if not 0 < length < math.inf:
        raise InputError("the two points of a ruler must lie apart")
    return millimetres / length


def undoing(changes: Sequence[Change], number: int | None) -> Change:
    """Of one change, or of the last that stands. Undoing an undoing brings the work back."""
    undone = undone_in(changes)
    if number is None:
        standing = [k for k, each in enumerate(changes, 1) if k not in undone and each.undoable and not each.undoes]
        if not standing:
            raise InputError("there is nothing to undo")
        number = standing[-1]
    if not 1 <= number <= len(changes) or number in undone:
        cause = "has been undone already" if number in undone else f"is not one of the {len(changes)} that were made"
        raise InputError(f"change {number} {cause}")
    return new_change(f"undo change {number} ({changes[number - 1].summary})", undoes=number)


def redoable(changes: Sequence[Change]) -> int | None:
    """The number of the last undoing that stands, if no new work has come after it."""
    undone = undone_in(changes)
    for number in range(len(changes), 0, -1):
        if not (target := changes[number - 1].undoes):
            break
        if number not in undone and not changes[target - 1].undoes:
            return number
    return None


def summary(verb: str, image: str, landmarks: Collection[Any]) -> str:
    return f"{verb} {image}" + f", {some(list(map(str, landmarks)))}" * bool(landmarks)
