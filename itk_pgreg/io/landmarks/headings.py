"""The headings and units that tables of points share."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Frame
from itk_pgreg.io.text import TableRow, folded

IMAGE_HEADINGS = ("image", "imagename", "imagefile", "imageid", "file", "filename", "specimen")
LANDMARK_HEADINGS = ("landmark", "landmarkname", "landmarkid", "label", "name", "point")
UNIT_HEADINGS = ("unit", "units")
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "um": 0.001, "inch": 25.4}
_UNITS = {
    "pixel": "px|pixels?|voxels?",
    "mm": "mm|millimet(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "um": "[uµμ]m|microns?|micromet(?:er|re)s?",
    "inch": "in|inch(?:es)?",
}
_UNIT = "|".join(_UNITS.values())
UNSAFE = rf"[xyz]\d*({_UNIT})?|[xyz]?units?[xyz]?|coordinatesystem|missing|absent|present|visibility"
"""Headings that say where a point is, or whether it is there at all."""
_IN_UNIT = rf"(?:[_. ]+[(\[]?(?P<unit>{_UNIT})[)\]]?)?"
_COORDINATE = [
    re.compile(pattern + _IN_UNIT, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(?P<name>.+)[_. -](?P<axis>[xyz])",
        r"(?P<axis>[xyz])[_. -]?(?P<name>[0-9]+)",
        r"(?P<name>.*[0-9])(?P<axis>[xyz])",
        rf"(?P<axis>[xyz])[_. -](?![(\[]?(?:{_UNIT})[)\]]?$)(?P<name>.+?)",
    )
]


def _unit(text: str) -> str | None:
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, folded(text))), None)


def paired(headings: Iterable[str]) -> dict[tuple[str, str], dict[str, str]]:
    """For each landmark and unit in headings such as ``x1``, ``wrist_y`` or ``X.3 (mm)``, the heading of each axis."""
    found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for heading in headings:
        if match := next(filter(None, (pattern.fullmatch(heading) for pattern in _COORDINATE)), None):
            found[match["name"].strip(), _unit(match["unit"] or "") or ""].setdefault(match["axis"].lower(), heading)
    return {key: axes for key, axes in found.items() if "x" in axes and "y" in axes}


def units_of(rows: Sequence[TableRow]) -> list[str]:
    """Each row's ``unit``: ``pixel``, a key of `MILLIMETRES`, or nothing. A unit that is stated once holds for all."""
    units = {"": ""}
    for row in rows:
        if (text := row.text.get("unit", "")) not in units:
            if (unit := _unit(text)) is None:
                raise InputError(f"line {row.line}: the unit is '{text[:40]}', and not one of {', '.join(_UNITS)}")
            units[text] = unit
    stated = set(units.values()) - {""}
    if len(stated) < 2:
        return [min(stated, default="")] * len(rows)
    for row in rows:
        if not row.text["unit"] and not all(map(math.isnan, row.numbers.values())):
            raise InputError(f"line {row.line}: the unit is blank, and the other rows differ in theirs")
    return [units[row.text["unit"]] for row in rows]


def with_unit(where: str, frame: Frame | None, unit: str) -> tuple[Frame, float]:
    """The frame of a row in `unit`, and the factor on its numbers. `frame` is what the headings say, if anything."""
    if frame is None:
        return ("millimetres", MILLIMETRES[unit]) if unit in MILLIMETRES else ("pixels", 1)
    if unit not in ("", own := "pixel" if frame == "pixels" else "mm"):
        raise InputError(f"{where}: the unit is {unit}, but the headings of the coordinates say {own}")
    return frame, 1


def point_of(row: TableRow, columns: Sequence[str]) -> tuple[float, ...]:
    """The numbers in the `columns` for x, y and perhaps z; all NaN if x and y are blank."""
    point = tuple(row.numbers.get(column, math.nan) for column in columns)
    if math.isnan(point[0]) != math.isnan(point[1]):
        cause = f"one coordinate of {columns[0]}, {columns[1]} is blank; leave them all blank for a missing point"
        raise InputError(f"line {row.line}: {cause}")
    return (math.nan,) * len(point) if math.isnan(point[0]) else point
