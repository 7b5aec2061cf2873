"""All that a person has done to a study: a list of changes that only ever grows, and what stands after them.

The tags and field names of these records are their stored format.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from itk_pgreg.landmarks.marks import Key

type Coordinate = Annotated[float, msgspec.Meta(gt=-1e9, lt=1e9)]


class About(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    """An entry belongs to the picture with this `content`, a hash of its pixels. `image` is what it was called then."""

    image: str
    content: str


class Point(About, frozen=True, kw_only=True, tag="point"):
    """One landmark on one image. The state ``automatic`` takes an earlier entry back.

    Attributes
    ----------
    place : ``(x, y[, z])`` in pixels, if it is ``placed`` or ``accepted``.
    origin, edition : the file that it came from, and the edition of ours that the file began as.
    """

    landmark: str
    state: Literal["placed", "accepted", "absent", "automatic"]
    place: tuple[Coordinate, ...] = ()
    curve: str = ""
    origin: str = ""
    edition: str = ""

    def indices(self, dimension: int) -> np.ndarray:
        """In NumPy's axis order; NaN if it has no place."""
        return np.array(self.place[::-1]) if self.place else np.full(dimension, np.nan)


class Outline(About, frozen=True, kw_only=True, tag="outline"):
    """The curve that a landmark belongs to, where a person has changed only that."""

    landmark: str
    curve: str


class Painting(About, frozen=True, kw_only=True, tag="label_map"):
    """The `digest` of a label map, or nothing to take an earlier one back."""

    digest: str


class Note(About, frozen=True, kw_only=True, tag="note"):
    """A cell in one of the user's own columns. Without a `landmark` it is about the whole image."""

    landmark: str
    column: str
    text: str


class Exclusion(About, frozen=True, kw_only=True, tag="exclusion"):
    excluded: bool


class Calibration(About, frozen=True, kw_only=True, tag="calibration"):
    mm_per_pixel: Annotated[float, msgspec.Meta(gt=0)]


class Definition(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    """An entry about the whole study. A change that has one is of version 2."""


class Renaming(Definition, frozen=True, kw_only=True, tag="renaming"):
    landmark: str
    to: str


class Removal(Definition, frozen=True, kw_only=True, tag="removal"):
    """Of a landmark from every image."""

    landmark: str


class Ordering(Definition, frozen=True, kw_only=True, tag="ordering"):
    """These landmarks come first, in this order."""

    landmarks: tuple[str, ...]


class Measurement(Definition, frozen=True, kw_only=True, tag="measurement"):
    """Two `landmarks` for a length, three for the angle at the middle one, or none to take it back."""

    name: str
    landmarks: tuple[str, ...]


type Entry = Point | Outline | Painting | Note | Exclusion | Calibration | Renaming | Removal | Ordering | Measurement


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """What one call did. Changes are numbered from 1, and one that `undoes` another may itself be undone."""

    version: int = 1
    time: str
    summary: str
    entries: tuple[Entry, ...] = ()
    undoes: int | None = None
    undoable: bool = True


def _rekey(items: dict, change: Callable[[Any], Any]) -> None:
    """In place, and in the same order. An item whose key becomes None goes."""
    changed = {new: value for key, value in items.items() if (new := change(key)) is not None}
    items.clear()
    items.update(changed)


def undone_in(changes: Sequence[Change]) -> set[int]:
    undone: set[int] = set()
    for number in range(len(changes), 0, -1):
        if number not in undone and (target := changes[number - 1].undoes):
            undone.add(target)
    return undone


@dataclass
class HandWork:
    """What stands, by the names that the images have now.

    Attributes
    ----------
    since : the number of the change from which each point has been held by hand.
    earlier_points, earlier_maps, earlier_notes : all that are not undone, in order; points and notes with their change.
    landmarks : every landmark's curve, in the order in which they were first marked or have been put.
    renamings : the number of each change that renamed a landmark, with the old name and the new.
    strays : the entries that stand for pictures that are not in the study.
    """

    points: dict[Key, Point] = field(default_factory=dict)
    since: dict[Key, int] = field(default_factory=dict)
    maps: dict[str, str] = field(default_factory=dict)
    notes: dict[Key, dict[str, str]] = field(default_factory=dict)
    excluded: set[str] = field(default_factory=set)
    scales: dict[str, float] = field(default_factory=dict)
    earlier_points: dict[Key, list[tuple[int, Point]]] = field(default_factory=lambda: defaultdict(list))
    earlier_maps: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    earlier_notes: dict[tuple[Key, str], list[tuple[int, str]]] = field(default_factory=lambda: defaultdict(list))
    landmarks: dict[str, str] = field(default_factory=dict)
    strays: dict[tuple[str, str | None], Point | Painting] = field(default_factory=dict)
    renamings: list[tuple[int, str, str]] = field(default_factory=list)
    measurements: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def after(cls, changes: Sequence[Change], name_of: Callable[[str, str], str | None]) -> HandWork:
        """`name_of` gives the present name of a picture from its content and its former name, if it is there."""
        work, undone = cls(), undone_in(changes)
        for number, change in enumerate(changes, 1):
            for entry in change.entries if number not in undone else ():
                if isinstance(entry, Definition):
                    work._define(number, entry)
                elif (image := name_of(entry.content, entry.image)) is not None:
                    work._take(number, image, entry)
                elif isinstance(entry, Point | Painting):
                    work.strays[entry.content, entry.landmark if isinstance(entry, Point) else None] = entry
        work.strays = {
            key: entry
            for key, entry in work.strays.items()
            if (entry.state != "automatic" if isinstance(entry, Point) else entry.digest)
        }
        return work

    def _take(self, number: int, image: str, entry: Entry) -> None:
        match entry:
            case Point(landmark=landmark, state="automatic"):
                self.points.pop((image, landmark), None)
                self.since.pop((image, landmark), None)
            case Point(landmark=landmark):
                self.points[image, landmark] = entry
                self.since.setdefault((image, landmark), number)
                self.earlier_points[image, landmark].append((number, entry))
                self.landmarks[landmark] = entry.curve or self.landmarks.get(landmark, "")
            case Outline():
                self.landmarks[entry.landmark] = entry.curve
            case Painting(digest=""):
                self.maps.pop(image, None)
            case Painting():
                self.maps[image] = entry.digest
                self.earlier_maps[image].append(entry.digest)
            case Note():
                self.notes.setdefault((image, entry.landmark), {})[entry.column] = entry.text
                self.earlier_notes[(image, entry.landmark), entry.column].append((number, entry.text))
            case Exclusion():
                (self.excluded.add if entry.excluded else self.excluded.discard)(image)
            case Calibration():
                self.scales[image] = entry.mm_per_pixel

    def _define(self, number: int, entry: Definition) -> None:
        match entry:
            case Renaming(landmark=old, to=new):
                self._rename(old, new)
                self.renamings.append((number, old, new))
            case Removal():
                self._rename(entry.landmark, None)
            case Ordering(landmarks=first):
                self.landmarks = {name: "" for name in first if name in self.landmarks} | self.landmarks
            case Measurement(landmarks=()):
                self.measurements.pop(entry.name, None)
            case Measurement():
                self.measurements[entry.name] = entry.landmarks

    def _rename(self, old: str, new: str | None) -> None:
        """Without a `new` name the landmark goes. Its earlier points and notes stay known, or a file that comes back
        would bring them again."""
        keyed: list[dict] = [self.points, self.since, self.notes, self.strays, self.earlier_points if new else {}]
        for by_key in keyed:
            _rekey(by_key, lambda key: key if key[1] != old else new and (key[0], new))
        _rekey(self.earlier_notes, lambda key: ((key[0][0], new), key[1]) if new and key[0][1] == old else key)
        _rekey(self.landmarks, lambda name: new if name == old else None if name == new else name)
        self.measurements = {
            name: tuple(new or "" if each == old else each for each in landmarks)
            for name, landmarks in self.measurements.items()
            if new or old not in landmarks
        }

    def present_name(self, landmark: str, after: int) -> str:
        """Of the landmark that had this name after so many changes."""
        for number, old, new in self.renamings:
            landmark = new if number > after and landmark == old else landmark
        return landmark

    @property
    def landmark_columns(self) -> list[str]:
        """The headings of the user's own columns about landmarks."""
        return list(
            dict.fromkeys(column for (_, landmark), cells in self.notes.items() if landmark for column in cells)
        )
