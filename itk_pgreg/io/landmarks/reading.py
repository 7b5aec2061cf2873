"""From a landmark file, or a folder of them, to marks on the stored grids of known images."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import fiji_results
from itk_pgreg.io.landmarks.formats import READERS, read_points, suffix_of
from itk_pgreg.io.landmarks.frames import PIXEL_FRAMES, READINGS, OtherContent, Placed, own_reading, to_grid
from itk_pgreg.io.landmarks.placeholders import are_placeholders
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.scan import NameIndex, printable, visible_files
from itk_pgreg.io.text import naming
from itk_pgreg.landmarks.marks import ATLAS, Key, Mark

_FIJI_WORDS = re.compile(r"^(roiset|results)[-_ .]+|[-_ .]+(roiset|results)$", re.IGNORECASE)


@dataclass(frozen=True)
class MarkFile:
    """What a landmark file holds.

    Attributes
    ----------
    marks : the points that a person placed; NaN where the file says that one is missing.
    unknown : the image names in the file that match no image.
    transferred : the rows of a result's ``landmarks.csv`` whose source is ``transferred``.
    notes : the user's own columns of a table, by heading. In a wide table they belong to the landmark ``""``.
    cells : each point as its file gives it, with a table's ``source`` and ``edition``.
    origins : the file that each point came from.
    placeholders : the points that were skipped, because their coordinates only fill a place.
    frames : for each image whose points came as pixels, which of `READINGS` they were given.
    pixels : those points as the file has them, for `reread`.
    """

    marks: list[Mark]
    unknown: list[str]
    transferred: list[Mark]
    notes: dict[Key, dict[str, str]] = field(default_factory=dict)
    cells: dict[Key, Placed] = field(default_factory=dict, repr=False)
    origins: dict[Key, Path] = field(default_factory=dict)
    placeholders: list[Key] = field(default_factory=list)
    frames: dict[str, str] = field(default_factory=dict)
    pixels: dict[str, list[Placed]] = field(default_factory=dict, repr=False)

    @property
    def in_pixels(self) -> set[str]:
        return set(self.pixels)

    def reread(self, image: str, geometry: Geometry, frame: str) -> dict[str, np.ndarray]:
        """The stored indices of an image's points that came as pixels, by landmark, under one of `READINGS`."""
        points = self.pixels[image]
        return dict(zip((placed.landmark for placed in points), to_grid(geometry, points, _checked(frame))))

    def reframed(self, frames: Mapping[str, str], geometries: Mapping[str, Geometry]) -> MarkFile:
        """The same file, with these images read in these `frames`. Points in a physical frame stay as they are."""
        frames = {image: frame for image, frame in frames.items() if image in self.pixels}
        points = {image: self.reread(image, geometries[image], frame) for image, frame in frames.items()}
        marks, transferred = (
            [replace(mark, point=points.get(mark.image, {}).get(mark.landmark, mark.point)) for mark in marks]
            for marks in (self.marks, self.transferred)
        )
        return replace(self, marks=marks, transferred=transferred, frames=self.frames | frames)

    def renamed(self, names: Mapping[str, str]) -> MarkFile:
        """The same file, with other `names` for some of its landmarks."""

        def named[Point: (Mark, Placed)](points: list[Point]) -> list[Point]:
            return [replace(point, landmark=names.get(point.landmark, point.landmark)) for point in points]

        def keyed[Value](values: Mapping[Key, Value]) -> dict[Key, Value]:
            return {(image, names.get(landmark, landmark)): value for (image, landmark), value in values.items()}

        if not names:
            return self
        return replace(
            self,
            marks=named(self.marks),
            transferred=named(self.transferred),
            notes=keyed(self.notes),
            cells=keyed(self.cells),
            origins=keyed(self.origins),
            pixels={image: named(points) for image, points in self.pixels.items()},
        )


def _checked(frame: str) -> str:
    if frame not in READINGS:
        raise InputError(f"the frame is '{frame}', and not one of {', '.join(READINGS)}")
    return frame


class _Images:
    """Finds the image that a file's points lie on."""

    def __init__(self, geometries: Mapping[str, Geometry], given: str | None) -> None:
        self._images = NameIndex([name for name in geometries if name != ATLAS])
        self._atlas, self._given = NameIndex([ATLAS] * (ATLAS in geometries)), given

    def _find(self, *spellings: str) -> str | None:
        found = (self._images.find(wanted) or self._atlas.find(wanted) for wanted in spellings if wanted)
        return next(filter(None, found), None)

    def of(self, placed: Placed, file: Path) -> str | None:
        if placed.image is not None:
            return self._find(placed.image, placed.alias)
        if self._given is not None:
            if (name := self._find(self._given)) is None:
                raise InputError(f"there is no image called {self._given}")
            return name
        stem = file.name[: -len(suffix_of(file) or file.suffix) or None] or file.name
        paths = (printable((file.absolute().parent / bare).as_posix()) for bare in (stem, _FIJI_WORDS.sub("", stem)))
        if (name := self._find(next(paths), printable(stem), next(paths))) is None:
            raise InputError("it does not say which image it marks; name it after the image, or use mark --image")
        return name


def _groups(file: Path, in_folder: bool) -> Iterator[list[Placed]]:
    """A file's points, for each image and frame."""
    try:
        points = read_points(file)
    except OtherContent:
        if in_folder:
            return
        raise
    groups: dict[tuple, list[Placed]] = defaultdict(list)
    for placed in points:
        groups[placed.image, placed.frame, placed.unit].append(placed)
    yield from groups.values()


def read_marks(
    path: Path, geometries: Mapping[str, Geometry], image: str | None = None, *, frame: str | None = None
) -> MarkFile:
    """Read a landmark file, or every one below a folder. Points are not checked against the edges of their image.

    Parameters
    ----------
    image : what a file that names no image marks. By default it is the image or id that the file's name matches.
    frame : one of `READINGS`, for points in pixels. The default is ``stored``, unless the file itself shows that the
        picture was turned, as LabelMe's does.
    """
    stated, images = frame and _checked(frame), _Images(geometries, image)
    files = [file for file in visible_files(path) if suffix_of(file)] if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no landmark files ({', '.join(READERS)})")
    found: dict[Key, tuple[Mark, Placed, Path]] = {}
    unknown: dict[str, None] = {}
    result = MarkFile([], [], [])
    for file in files:
        with naming(file):
            for points in _groups(file, path.is_dir()):
                with naming(points[0].where):
                    if (name := images.of(points[0], file)) is None:
                        unknown[str(points[0].image)] = None
                        continue
                    _add_notes(result.notes, name, points)
                    skipped = are_placeholders(geometry := geometries[name], points)
                    result.placeholders.extend((name, placed.landmark) for placed in compress(points, skipped))
                    if not (points := list(compress(points, ~skipped))):
                        continue
                    with naming(name):
                        if points[0].frame == "imagej":
                            points = fiji_results.in_pixels(geometry, points)
                        own = own_reading(geometry, points[0])  # which also refuses a picture of another size
                        indices = to_grid(geometry, points, stated or own)
                if points[0].frame in PIXEL_FRAMES:
                    result.frames[name] = stated or own
                for placed, point in zip(points, indices):
                    _add(found, Mark(name, placed.landmark, point, placed.curve), placed, file)
    if not found and not unknown:
        raise InputError(f"{path}: holds no points" + ", only placeholders such as 0 0" * bool(result.placeholders))
    for key, (mark, placed, file) in found.items():
        (result.transferred if placed.transferred else result.marks).append(mark)
        result.origins[key], result.cells[key] = file, placed
        if placed.frame in PIXEL_FRAMES:
            result.pixels.setdefault(mark.image, []).append(placed)
    frames = {name: result.frames[name] for name in result.pixels}
    placeholders = [key for key in dict.fromkeys(result.placeholders) if key not in found]
    return replace(result, unknown=list(unknown), frames=frames, placeholders=placeholders)


def _add_notes(notes: dict[Key, dict[str, str]], image: str, points: list[Placed]) -> None:
    """Where a point is given twice, neither remark is lost."""
    for placed in points:
        for landmark, cells in (placed.landmark, placed.notes), ("", placed.wide_notes):
            for heading, text in (cells or {}).items():
                own = notes.setdefault((image, landmark), {})
                if text not in (earlier := own.setdefault(heading, text)):
                    own[heading] = f"{earlier}; {text}" if earlier else text


def _add(found: dict[Key, tuple[Mark, Placed, Path]], mark: Mark, placed: Placed, file: Path) -> None:
    """A point may be given twice only at the same place, or by hand as well as transferred: then the hand wins."""
    first, first_placed, first_file = found.setdefault((mark.image, mark.landmark), (mark, placed, file))
    if first is mark:
        return
    if first_placed.transferred != placed.transferred:
        if first_placed.transferred:
            found[mark.image, mark.landmark] = mark, placed, file
    elif not np.allclose(first.point, mark.point, rtol=0, atol=0.01, equal_nan=True):
        earlier = first_placed.where + f" of {first_file.name}" * (first_file != file)
        raise InputError(f"{placed.where}: landmark {mark.landmark} of {mark.image} is at another place in {earlier}")
