"""Marks from a file or from a caller's arrays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import MarkFile, read_marks
from itk_pgreg.io.landmarks.frames import is_turn_open
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.scan import NameIndex, printable
from itk_pgreg.landmarks.marks import Mark

Landmarks = str | Path | Mapping[str, Any]
"""A landmark file or folder, or for each image an array ``(n, D)`` or a mapping from names to points."""


def place_of(landmarks: Landmarks) -> str:
    """How a message names them."""
    return "the landmarks" if isinstance(landmarks, Mapping) else str(landmarks)


def origin_of(path: Path) -> str:
    return printable(str(path.resolve()))


def given_marks(
    landmarks: Landmarks, geometries: Mapping[str, Geometry], image: str | None = None, frame: str | None = None
) -> MarkFile:
    """It is an error if none is on a known image."""
    if isinstance(landmarks, Mapping):
        found = _of_arrays(landmarks, geometries)
    else:
        found = read_marks(Path(landmarks), geometries, image, frame=frame)
    if not found.marks and not found.transferred:
        example = "".join(f" ({name}, ...)" for name in found.unknown[:1])
        raise InputError(f"{place_of(landmarks)}: names none of these images{example}")
    return found


def marks_before_fitting(
    landmarks: Landmarks, geometries: Mapping[str, Geometry], frame: str | None, needed: bool
) -> list[Mark]:
    """Those placed by hand, checked. An open turn waits for the registration, unless they are `needed` for it."""
    found, where = given_marks(landmarks, geometries, None, frame), place_of(landmarks)
    turned = [] if frame else [i for i in turned_images(found, geometries) if not found.pixels[i][0].edition]
    if turned and needed:
        raise unclear_turn(where, turned[0])
    refuse_outside((mark for mark in found.marks + found.transferred if mark.image not in turned), geometries, where)
    return [mark for mark in found.marks if np.isfinite(mark.point).all()]


def is_outside(points: np.ndarray, geometry: Geometry) -> bool:
    """Whether any of them lies well beyond the image's edge."""
    return bool((np.abs(points - np.divide(geometry.shape, 2)) > 0.6 * np.array(geometry.shape)).any())


def refuse_outside(marks: Iterable[Mark], geometries: Mapping[str, Geometry], where: str) -> None:
    for mark in marks:
        if is_outside(mark.point, geometry := geometries[mark.image]):
            place, size = ", ".join(f"{x:g}" for x in mark.point[::-1]), " x ".join(map(str, geometry.shape[::-1]))
            raise InputError(
                f"{where}: landmark {mark.landmark} at ({place}) is outside {mark.image}, which is {size} pixels"
            )


def turned_images(found: MarkFile, geometries: Mapping[str, Geometry]) -> list[str]:
    """Those that viewers turn, and whose file leaves open whether its pixels are the viewer's."""
    return [image for image, points in found.pixels.items() if is_turn_open(geometries[image], points[0])]


def unclear_turn(where: str, image: str) -> InputError:
    return InputError(
        f"{where}: viewers turn {image} by its EXIF code, and nothing shows which way it lay when it was marked. "
        "Pass --frame viewed if it was upright as in a photo viewer, or --frame stored if it lay as ITK reads it"
    )


def _of_arrays(landmarks: Mapping[str, Any], geometries: Mapping[str, Geometry]) -> MarkFile:
    index, marks, unknown = NameIndex(list(geometries)), [], []
    for wanted, points in landmarks.items():
        if (image := index.find(str(wanted))) is None:
            unknown.append(str(wanted))
            continue
        for name, point in points.items() if isinstance(points, Mapping) else enumerate(points):
            if np.shape(point) != (len(geometries[image].shape),):
                raise InputError(f"landmark {name} of {image} must have {len(geometries[image].shape)} coordinates")
            place = np.array(point, float)[::-1]
            marks.append(Mark(image, str(name), place * (np.nan if np.isnan(place).any() else 1)))
    return MarkFile(marks, unknown, [])


def by_image(marks: Sequence[Mark], names: Sequence[str]) -> dict[str, np.ndarray]:
    place = {name: k for k, name in enumerate(names)}
    points: dict[str, np.ndarray] = defaultdict(lambda: np.full((len(names), len(marks[0].point)), np.nan))
    for mark in marks:
        if mark.landmark in place:
            points[mark.image][place[mark.landmark]] = mark.point
    return dict(points)
