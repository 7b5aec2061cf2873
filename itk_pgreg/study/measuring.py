"""A result's table of named lengths and angles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from itk_pgreg.analysis.measurements import length_or_angle
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.landmarks import read_measurements
from itk_pgreg.landmarks.transfer import Transferred
from itk_pgreg.study.rows import ImageRow

Measurements = str | Path | Mapping[str, Sequence[Any]] | None
"""A file, or names mapped to two landmarks for a length or three for the angle at the middle one."""
COLUMNS = ("image", "measurement", "value", "unit", "expected_error", "calibration", "status")
_WORST_FIRST = ("failed", "absent", "out_of_view", "doubtful", "ok")


def _definitions(measurements: Measurements, names: Sequence[str]) -> dict[str, list[int]]:
    """Each measurement's landmark numbers. Without any, the length from each landmark to the next."""
    if measurements is None:
        measurements = {f"{a} to {b}": (a, b) for a, b in zip(names, names[1:])}
    where = "" if isinstance(measurements, Mapping) else f"{measurements}: "
    pairs = measurements.items() if isinstance(measurements, Mapping) else read_measurements(Path(measurements))
    definitions, folded = {}, [name.casefold() for name in names]
    for name, landmarks in pairs:
        if len(landmarks) not in (2, 3):
            raise InputError(f"{where}{name} needs two landmarks for a length, or three for an angle")
        for landmark in map(str, landmarks):
            if landmark not in names and folded.count(landmark.casefold()) != 1:
                raise InputError(f"{where}{name} uses '{landmark}', and the landmarks are {', '.join(names[:40])}")
        definitions[name] = [names.index(k) if k in names else folded.index(k.casefold()) for k in map(str, landmarks)]
    return definitions


def measure(
    measurements: Measurements,
    names: Sequence[str],
    images: Iterable[tuple[ImageRow, Transferred]],
    scales: Mapping[str, float],
) -> Iterator[dict[str, Any]]:
    """A row for each image and measurement. A length is in mm only if its image is calibrated."""
    definitions = None
    for row, found in images:
        assert row.geometry
        definitions = definitions or _definitions(measurements, names)
        geometry = row.geometry.scaled(scales[row.image]) if row.image in scales else row.geometry
        unit = "pixels" if geometry.calibration == "none" else "mm"
        # An uncalibrated length is in pixel widths, so that it is right for oblong pixels too.
        steps = (geometry.scaled(1.0) if unit == "pixels" else geometry).spacing_mm
        for name, numbers in definitions.items():
            value, error = length_or_angle(found.points[numbers] * steps, found.errors[numbers] * affine.side_of(steps))
            status = min((found.statuses[k] for k in numbers), key=_WORST_FIRST.index)
            cells = row.image, name, value, unit if len(numbers) == 2 else "degrees", round(error, 3)
            yield dict(zip(COLUMNS, (*cells, geometry.calibration, status)))
