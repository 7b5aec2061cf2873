"""What the page can ask for. Each command becomes one change of the journal.

Places are ``(x, y[, z])`` in the pixels of the stored grid.
"""

import unicodedata
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.landmarks.hand_work import Change, Coordinate, Entry, Measurement, Ordering, Removal, Renaming
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.study import actions
from itk_pgreg.study.intake import some
from itk_pgreg.study.journal import new_change
from itk_pgreg.study.marked import Marked

LONGEST_NAME = 80
type Place = tuple[Coordinate, ...]


class Command(msgspec.Struct, tag_field="do", tag=str.lower, forbid_unknown_fields=True):
    pass


class Move(Command):
    image: str
    landmark: str
    place: Place


class Add(Command):
    """A new landmark."""

    image: str
    landmark: str
    place: Place
    curve: str = ""


class Set(Command):
    """`points` has the landmarks of each image, and for those that are accepted the places where they were shown."""

    state: Literal["accepted", "absent", "automatic"]
    points: dict[str, Annotated[dict[str, Place], msgspec.Meta(min_length=1)]]


class Exclude(Command):
    image: str
    excluded: bool


class Ruler(Command):
    image: str
    ends: tuple[Place, Place]
    millimetres: float
    everywhere: bool = False


class Rename(Command):
    landmark: str
    to: str


class Remove(Command):
    landmark: str


class Order(Command):
    landmarks: tuple[str, ...]


class Measure(Command):
    name: str
    landmarks: tuple[str, ...]


class Undo(Command):
    pass


class Redo(Command):
    pass


DECODER = msgspec.json.Decoder(Move | Add | Set | Exclude | Ruler | Rename | Remove | Order | Measure | Undo | Redo)
_VERBS = {"accepted": "accept", "absent": "call absent", "automatic": "reset"}


def change_for(command: Command, marked: Marked) -> Change | None:
    """None if all is already as it asks."""
    if isinstance(command, Undo):
        return actions.undoing(marked.changes, None)
    if isinstance(command, Redo):
        if not (number := actions.redoable(marked.changes)):
            raise InputError("there is nothing to redo")
        return actions.undoing(marked.changes, number)
    summary, entries = _on_images(command, marked) or _on_landmarks(command, marked)
    return new_change(summary, entries) if entries else None


def fitted_name(marked: Marked, image: str) -> str:
    if image == ATLAS or image not in marked.geometries:
        raise InputError(f"the study has no fitted image called {image}")
    return image


def indices_of(marked: Marked, place: Sequence[float]) -> np.ndarray:
    if len(place) != len(marked.model.frame):
        raise InputError(f"a point must have {len(marked.model.frame)} coordinates")
    return np.array(place[::-1], float)


def _on_images(command: Command, marked: Marked) -> tuple[str, list[Entry]] | None:
    match command:
        case Move(image, landmark, place):
            actions.refuse_unknown([landmark], marked.landmark_names)
            intake = actions.placing(marked, fitted_name(marked, image), landmark, indices_of(marked, place))
            return actions.summary("place", image, [landmark]), intake.entries
        case Add(image, landmark, place, curve):
            _check_name(landmark, marked.landmark_names)
            _check_name(curve, ()) if curve else None
            if marked.has_failed(fitted_name(marked, image)):
                raise InputError(f"{image} did not register, so a new landmark cannot be passed on from it")
            intake = actions.placing(marked, image, landmark, indices_of(marked, place), curve)
            return actions.summary("add", image, [landmark]), intake.entries
        case Set(state, points):
            entries: list[Entry] = []
            for image, own in points.items():
                shown = {name: indices_of(marked, own[name]) for name in own if state == "accepted"}
                entries += actions.set_states(marked, fitted_name(marked, image), own, state, shown).entries
            landmarks = dict.fromkeys(name for own in points.values() for name in own)
            return actions.summary(_VERBS[state], some(list(points)), landmarks), entries
        case Exclude(image, excluded):
            intake = actions.exclusions(marked, [fitted_name(marked, image)], excluded)
            return f"{'exclude' if excluded else 'include'} {image}", intake.entries
        case Ruler(image, ends, millimetres, everywhere):
            points_given = [indices_of(marked, end)[::-1] for end in ends]
            scale = actions.ruler_scale(marked, fitted_name(marked, image), points_given, millimetres)
            images = list(marked.by_name) if everywhere else [image]
            return f"calibrate {some(images)}", actions.calibrations(marked, dict.fromkeys(images, scale)).entries
    return None


def _on_landmarks(command: Command, marked: Marked) -> tuple[str, list[Entry]]:
    known = marked.landmark_names
    match command:
        case Rename(landmark, to):
            _check_own([landmark], marked)
            _check_name(to, [name for name in known if name != landmark])
            return f"rename {landmark} to {to}", [Renaming(landmark=landmark, to=to)] * (to != landmark)
        case Remove(landmark):
            _check_own([landmark], marked)
            return f"delete {landmark} from every image", [Removal(landmark=landmark)]
        case Order(landmarks):
            _check_own(landmarks, marked)
            return "reorder the landmarks", [Ordering(landmarks=landmarks)] * (list(landmarks) != known)
        case Measure(name, ()):
            entry = Measurement(name=name, landmarks=())
            return f"delete the measurement {name}", [entry] * (name in marked.work.measurements)
        case Measure(name, landmarks):
            _check_name(name, list(marked.work.measurements))
            actions.refuse_unknown(landmarks, known)
            if len(landmarks) not in (2, 3) or len(set(landmarks)) < len(landmarks):
                raise InputError(f"{name} needs two landmarks for a length, or three for an angle")
            return f"measure {name}", [Measurement(name=name, landmarks=landmarks)]
    raise TypeError(command)


def _check_own(landmarks: Sequence[str], marked: Marked) -> None:
    actions.refuse_unknown(landmarks, marked.landmark_names)
    if (inherited := marked.published.inherited) and (theirs := [n for n in landmarks if n in inherited.names]):
        raise InputError(f"{theirs[0]} comes from the atlas that these images were labelled with; change it there")


def _check_name(name: str, taken: Sequence[str]) -> None:
    """A name must come back from a table as it went in, and differ from the others in more than letter case."""
    if not 0 < len(name) <= LONGEST_NAME or name != name.strip() or "Cc" in map(unicodedata.category, name):
        raise InputError(f"a name is one line of 1 to {LONGEST_NAME} characters, with no space at either end")
    if same := [other for other in taken if other.casefold() == name.casefold()]:
        raise InputError(f"the name {same[0]} is taken")
