"""Settling what the pixel coordinates of new marks mean, where their file leaves it open."""

from collections.abc import Mapping, Sequence

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import MarkFile
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.landmarks.readings import by_landmarks, by_object
from itk_pgreg.landmarks.returns import Finding, Given
from itk_pgreg.study.given_marks import (
    Landmarks,
    given_marks,
    is_outside,
    place_of,
    refuse_outside,
    turned_images,
    unclear_turn,
)
from itk_pgreg.study.marked import Marked

FEWEST = 3
"""Fewer marks never show that y runs the other way: they may be corrections of a fit that is far off."""
JURY = 20
"""So many images of a file are enough to tell."""


def settle_frames(found: MarkFile, findings: Sequence[Finding], marked: Marked, where: str) -> dict[str, str]:
    """The reading of each image that is not the usual one. It is an error if one is open and nothing tells."""
    new: dict[str, list[str]] = {}
    foreign = set()
    for finding in findings:
        mark = finding.given.mark
        if finding.outcome == "placed" and mark.image in found.pixels and mark.image != ATLAS:
            new.setdefault(mark.image, []).append(mark.landmark)
            foreign.update([mark.image] * (finding.edition is None))
    judge = _Judge(found, new, marked)
    turned = [image for image in turned_images(found, marked.geometries) if image in new]
    plain = [image for image in new if image in foreign and marked.geometries[image].orientation == 1]
    flipped = judge.is_flipped(plain, where)
    frames = dict.fromkeys(plain * flipped, "flipped")
    judge.learn_from(plain, "flipped" if flipped else "stored")
    if returned := [image for image in turned if image not in foreign]:  # typed into our table, from a viewer
        frames |= {
            image: "viewed" for image in returned if judge.by_landmarks([image], ("stored", "viewed")) == "viewed"
        }
    if open_ := [image for image in turned if image in foreign]:
        usual, other = ("stored", "viewed"), ("flipped", "viewed-flipped")
        readings = judge.possible(open_, other if flipped else usual)
        reading = judge.by_landmarks(open_, (*readings, *judge.possible(open_, other * (not plain))))
        reading = reading or (readings[0] if len(readings) == 1 else judge.by_object(open_, readings))
        if readings and not reading:
            raise unclear_turn(where, open_[0])
        frames |= dict.fromkeys(open_, reading or "stored")
    return {image: frame for image, frame in frames.items() if frame != "stored"}


def marks_to_use(marked: Marked, landmarks: Landmarks, image: str | None, frame: str | None) -> MarkFile:
    """For a job that only reads them. The registration settles an open turn, and none may lie far off its image."""
    found, where = given_marks(landmarks, marked.geometries, image, frame), place_of(landmarks)
    turned = set() if frame else set(turned_images(found, marked.geometries))
    open_ = (mark for mark in found.marks if mark.image in turned and not found.pixels[mark.image][0].edition)
    findings = [Finding(Given(mark), "placed", None) for mark in open_ if np.isfinite(mark.point).all()]
    found = found.reframed(settle_frames(found, findings, marked, where), marked.geometries)
    refuse_outside(found.marks + found.transferred, marked.geometries, where)
    return found


class _Judge:
    """Sends the `new` landmarks of images to the frame under each reading."""

    def __init__(self, found: MarkFile, new: Mapping[str, list[str]], marked: Marked) -> None:
        self.found, self.new, self.marked = found, new, marked
        self.names = list(dict.fromkeys(name for names in new.values() for name in names))
        known = dict(zip(marked.points.names, marked.points.points)) if marked.points else {}
        none = np.full(len(marked.model.frame), np.nan)
        self.expected = np.array([known.get(name, none) for name in self.names]).reshape(-1, len(none))

    def _points(self, image: str, reading: str) -> np.ndarray:
        points, own = self.found.reread(image, self.marked.geometries[image], reading), set(self.new[image])
        return np.array([points[name] if name in own else np.nan * self.expected[0] for name in self.names])

    def _places(self, images: Sequence[str], readings: Sequence[str]) -> dict[str, np.ndarray]:
        """Without readings that come to the same as an earlier one."""
        jury, places = [image for image in images if not self.marked.has_failed(image)][:JURY], dict[str, np.ndarray]()
        for reading in readings if jury else ():
            own = np.array([self.marked.to_frame(image, self._points(image, reading)) for image in jury])
            if not any(np.allclose(own, other, atol=0.01, equal_nan=True) for other in places.values()):
                places[reading] = own
        return places

    def possible(self, images: Sequence[str], readings: Sequence[str]) -> list[str]:
        """The readings under which every point lies on its image."""
        geometries = self.marked.geometries
        return [each for each in readings if not any(is_outside(self._points(i, each), geometries[i]) for i in images)]

    def by_landmarks(self, images: Sequence[str], readings: Sequence[str]) -> str | None:
        places = self._places(images, readings)
        return by_landmarks(self.marked.model, places, self.expected) if len(places) > 1 else None

    def by_object(self, images: Sequence[str], readings: Sequence[str]) -> str | None:
        places = self._places(images, readings)
        return by_object(self.marked.model, places) if len(places) > 1 else next(iter(places), None)

    def is_flipped(self, images: Sequence[str], where: str) -> bool:
        """Whether y runs the other way than the format says. That the marks miss the object is only a reason to ask."""
        if sum(len(self.new[image]) for image in images) < FEWEST:
            return False
        reading = self.by_landmarks(images, ("stored", "flipped"))
        if reading is None and self.by_object(images, ("stored", "flipped")) == "flipped":
            raise InputError(
                f"{where}: the marks of {images[0]} miss the object, and would lie on it if y ran the other way. "
                "Pass --frame flipped if it does, or --frame stored if they are right as they are"
            )
        return reading == "flipped"

    def learn_from(self, images: Sequence[str], reading: str) -> None:
        """Where the atlas lacks a landmark, take it from these images, whose reading is settled."""
        for places in self._places(images, [reading]).get(reading, ()):
            self.expected = np.where(np.isfinite(self.expected), self.expected, places)
