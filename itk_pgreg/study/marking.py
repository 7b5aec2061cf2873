"""The marks of a result: what people placed, what follows from it on the atlas, and the table of landmarks."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.landmarks import MarkFile, read_marks, to_millimetres
from itk_pgreg.io.raster import MOST_PIXELS, Geometry
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.io.tables import write_table
from itk_pgreg.landmarks.marks import ATLAS, Mark
from itk_pgreg.landmarks.transfer import AtlasPoints, Transferred, combine, disagreeing, fit_errors, left_out
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.study.components import part_of_result
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.transforms.mapping import Mapping as WarpMapping

Landmarks = str | Path | Mapping[str, Any]
"""A landmark file or folder, or for each image an array ``(n, D)`` or a mapping from names to points."""


@dataclass(frozen=True)
class Marking:
    """The state of a result's marks.

    Attributes
    ----------
    manual : the points that a person placed on this result's images, or on its atlas.
    inherited : the atlas's landmarks from the result that these images were labelled with.
    points : both combined, in the frame.
    drawn : the images that have a label map by hand.
    table : the hash of ``landmarks.csv`` as it was written, which shows whether someone has edited it.
    """

    manual: tuple[Mark, ...] = ()
    inherited: AtlasPoints | None = None
    points: AtlasPoints | None = None
    drawn: tuple[str, ...] = ()
    table: str = ""

    @classmethod
    def read(cls, path: Path, geometries: Mapping[str, Geometry]) -> Marking:
        """The stored marks of the images that have these `geometries`."""
        dimension = len(geometries[ATLAS].shape)
        with part_of_result(path):
            marking = msgspec.convert(
                json.loads(path.read_bytes()), cls, dec_hook=lambda _, v: np.array(list(v), float)
            )
            sound = [image in geometries for image in (*marking.drawn, *(mark.image for mark in marking.manual))]
            sound += [mark.point.shape == (dimension,) and _is_in_range(mark.point) for mark in marking.manual]
            for atlas in filter(None, (marking.inherited, marking.points)):
                count = len(atlas.names)
                shapes = len(atlas.curves), atlas.points.shape, atlas.errors.shape
                sound += [
                    shapes == (count, (count, dimension), (count,)),
                    _is_in_range(atlas.points),
                    _is_in_range(atlas.errors),
                ]
            if not all(sound):
                raise ValueError("the marks do not fit the images")
        return marking

    def write(self, path: Path) -> None:
        write_bytes(
            path, json.dumps(self, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else vars(v)).encode()
        )


def _is_in_range(points: np.ndarray) -> bool:
    return not (np.abs(points) > MOST_PIXELS).any()


@dataclass(frozen=True)
class MarkReport:
    """What `Atlas.mark` found.

    Attributes
    ----------
    marked : the images whose marks were used.
    leave_one_out : with several, the mean error of each when only the others are used, in `unit`.
    disagreeing : the landmarks of each marked image that lie far from where the others put them.
    unknown : image names in the file that are not in this result.
    unused : marked images that failed. Their marks are kept, but not passed on.
    """

    marked: list[str] = field(default_factory=list)
    leave_one_out: dict[str, float] = field(default_factory=dict)
    unit: str = "pixels"
    disagreeing: dict[str, list[str]] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)


def by_image(marks: Sequence[Mark], names: Sequence[str]) -> dict[str, np.ndarray]:
    place = {name: k for k, name in enumerate(names)}
    points: dict[str, np.ndarray] = defaultdict(lambda: np.full((len(names), len(marks[0].point)), np.nan))
    for mark in marks:
        if mark.landmark in place:
            points[mark.image][place[mark.landmark]] = mark.point
    return dict(points)


def load_marks(landmarks: Landmarks, geometries: Mapping[str, Geometry], image: str | None = None) -> MarkFile:
    """Marks from a file or from arrays. It is an error if none is on a known image, or one lies far off its own."""
    where = "the landmarks" if isinstance(landmarks, Mapping) else str(landmarks)
    found = (
        _given(landmarks, geometries)
        if isinstance(landmarks, Mapping)
        else read_marks(Path(landmarks), geometries, image)
    )
    if not found.marks and not found.transferred:
        raise InputError(f"{where}: names none of these images" + "".join(f" ({n}, ...)" for n in found.unknown[:1]))
    for mark in found.marks + found.transferred:
        shape = np.array(geometries[mark.image].shape)
        if (np.abs(mark.point - shape / 2) > 0.6 * shape).any():
            place, size = ", ".join(f"{x:g}" for x in mark.point[::-1]), " x ".join(map(str, shape[::-1]))
            raise InputError(
                f"{where}: landmark {mark.landmark} at ({place}) is outside {mark.image}, which is {size} pixels"
            )
    return found


def _given(landmarks: Mapping[str, Any], geometries: Mapping[str, Geometry]) -> MarkFile:
    index, marks, unknown = NameIndex(list(geometries)), [], []
    for wanted, points in landmarks.items():
        if (image := index.find(str(wanted))) is None:
            unknown.append(str(wanted))
            continue
        for name, point in points.items() if isinstance(points, Mapping) else enumerate(points):
            if np.shape(point) != (len(geometries[image].shape),):
                raise InputError(f"landmark {name} of {image} must have {len(geometries[image].shape)} coordinates")
            marks.append(Mark(image, str(name), np.array(point, float)[::-1]))
    return MarkFile(marks, unknown, [])


def distances(geometry: Geometry, a: np.ndarray, b: np.ndarray, unit: str) -> np.ndarray:
    """Between stored indices, in ``mm`` or ``pixels``."""
    return np.linalg.norm((a - b) * (geometry.spacing_mm if unit == "mm" else 1), axis=-1)


def common_unit(geometries: Sequence[Geometry]) -> str:
    return "mm" if all(geometry.calibration != "none" for geometry in geometries) else "pixels"


def combined(
    model: Model, marking: Marking, rows: Mapping[str, ImageRow], fit_of: Callable[[str], Fit]
) -> tuple[AtlasPoints | None, MarkReport]:
    """Bring every mark to the frame, and agree on one place for each landmark."""
    unused = sorted({m.image for m in marking.manual if m.image != ATLAS and rows[m.image].status == "failed"})
    marks, prior = [mark for mark in marking.manual if mark.image not in unused], marking.inherited
    curves = dict(zip(prior.names, prior.curves)) if prior else {}
    curves.update((mark.landmark, mark.curve or curves.get(mark.landmark, "")) for mark in marks)
    if not curves:
        return None, MarkReport(unused=unused)
    own, names, side = by_image(marks, list(curves)), tuple(curves), affine.side_of(model.frame)
    images = [image for image in own if image != ATLAS]
    fits = [fit_of(image) for image in images]
    maps = [WarpMapping(fit.warp) for fit in fits]
    places = [mapping.to_frame(own[image]) for mapping, image in zip(maps, images)]
    errors = [fit_errors(model, fit, points)[0] for fit, points in zip(fits, places)]
    if ATLAS in own:  # a mark on the atlas has no fit to be wrong about
        places, errors = [*places, own[ATLAS]], [*errors, np.full(len(names), 0.002 * side)]
    if prior:
        places.append(np.pad(prior.points, [(0, len(names) - len(prior.names)), (0, 0)], constant_values=np.nan))
        errors.append(np.pad(prior.errors, (0, len(names) - len(prior.names)), constant_values=1))
    stacked, spreads = np.array(places), np.array(errors)
    report = MarkReport(list(own), unused=unused)
    if len(places) > 1 and images:
        others = left_out(stacked, spreads)
        geometries = [geometry for image in images if (geometry := rows[image].geometry)]
        unit, far = common_unit(geometries), disagreeing(model, stacked, spreads, others)
        report = MarkReport(list(own), unit=unit, unused=unused)
        for image, mapping, geometry, elsewhere, wrong in zip(images, maps, geometries, others, far):
            misses = distances(geometry, mapping.to_image(elsewhere), own[image], unit)
            if np.isfinite(misses).any():
                report.leave_one_out[image] = float(np.nanmean(misses))
            if wrong.any():
                report.disagreeing[image] = [name for name, flag in zip(names, wrong) if flag]
    return AtlasPoints(names, tuple(curves.values()), *combine(stacked, spreads)), report


def write_landmarks(path: Path, atlas: AtlasPoints, images: Iterator[tuple[ImageRow, Transferred]]) -> None:
    """``landmarks.csv``. The expected error is in pixels, like ``x`` and ``y``."""
    axes = "xyz"[: atlas.points.shape[1]]
    millimetres = [f"{axis}_mm" for axis in axes]

    def cells() -> Iterator[dict[str, object]]:
        for row, found in images:
            assert row.geometry
            places = np.c_[found.points[:, ::-1], to_millimetres(row.geometry, found.points)[:, ::-1]].tolist()
            errors = np.outer(found.errors, [1, affine.side_of(row.geometry.spacing_mm)]).round(3).tolist()
            for k, name in enumerate(atlas.names):
                yield {
                    "image": row.image,
                    "landmark": name,
                    **dict(zip([*axes, *millimetres, "expected_error", "expected_error_mm"], places[k] + errors[k])),
                    "source": "manual" if found.manual[k] else "transferred",
                    "status": found.statuses[k],
                    "curve": atlas.curves[k],
                }

    columns = ["image", "landmark", *axes, *millimetres, "expected_error", "expected_error_mm", "source", "status"]
    write_table(path, columns + ["curve"] * any(atlas.curves), cells())
