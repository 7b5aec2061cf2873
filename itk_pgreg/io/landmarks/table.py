"""Landmarks as a CSV table. The names of the columns say which frame the points are in."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Frame, Placed, to_millimetres
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.tables import write_table
from itk_pgreg.io.text import Layout, read_table
from itk_pgreg.landmarks.marks import Mark

IMAGE_HEADINGS = ("image", "imagename", "imagefile", "imageid", "file", "filename", "specimen")
_AXES: dict[Frame, tuple[str, ...]] = {
    "pixels": ("x", "y", "z"),
    "millimetres": ("x_mm", "y_mm", "z_mm"),
    "LPS": ("l", "p", "s"),  # these two are Slicer's export of a control point table
    "RAS": ("r", "a", "s"),
}


def _frames(columns: Collection[str]) -> list[Frame]:
    return [frame for frame, axes in _AXES.items() if axes[0] in columns and axes[1] in columns]


_LAYOUT = Layout(
    text={
        "image": IMAGE_HEADINGS,
        "landmark": ("landmark", "landmarkname", "landmarkid", "label", "name", "point"),
        "curve": ("curve",),
        "source": ("source",),
        "defined": ("defined",),
    },
    numbers={
        **{axis: (axis, f"{axis}px", f"{axis}pixel", f"{axis}pixels") for axis in "xyz"},
        **{f"{axis}_mm": (f"{axis}mm",) for axis in "xyz"},
        **{axis: (axis,) for axis in "lpras"},
    },
    is_header=lambda columns: bool(_frames(columns)),
    expected="image,landmark,x,y or image,landmark,x_mm,y_mm",
)


def read(path: Path) -> Iterator[Placed]:
    rows = read_table(path, _LAYOUT)
    if not rows:
        return
    frames = _frames(rows[0].numbers)
    frame = next((f for f in frames if any(not math.isnan(row.numbers[_AXES[f][0]]) for row in rows)), frames[0])
    counts: Counter[tuple[str | None, str]] = Counter()
    for row in rows:
        where, image, curve = f"line {row.line}", row.text.get("image"), row.text.get("curve", "")
        landmark = row.text.get("landmark")
        if image == "" or (landmark == "" and not curve):
            raise InputError(f"{where}: the {'image' if image == '' else 'landmark'} is blank")
        coordinates = tuple(row.numbers.get(axis, math.nan) for axis in _AXES[frame])
        if math.isnan(coordinates[0]) != math.isnan(coordinates[1]):
            raise InputError(f"{where}: one coordinate is blank; leave them all blank for a missing point")
        if row.text.get("defined") == "0":
            coordinates = (math.nan,) * 3
        name = landmark or f"{curve}_" * bool(curve) + str(counts[image, curve])
        counts[image, curve] += 1
        transferred = row.text.get("source", "").casefold() == "transferred"
        yield Placed(where, image, name, coordinates, frame, curve, transferred)


def write(path: Path, marks: Sequence[Mark], geometries: Mapping[str, Geometry]) -> None:
    axes = "xyz"[: len(marks[0].point)]
    columns = ["image", "landmark", *axes, *(f"{axis}_mm" for axis in axes)]
    columns += ["curve"] * any(mark.curve for mark in marks)

    def row(mark: Mark) -> dict[str, object]:
        millimetres = to_millimetres(geometries[mark.image], mark.point)
        values = mark.image, mark.landmark, *map(float, mark.point[::-1]), *map(float, millimetres[::-1]), mark.curve
        return dict(zip(columns, values))

    write_table(path, columns, map(row, marks))
