"""Landmarks as a long table, with a row for each point. The names of the columns say which frame it is in."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import headings
from itk_pgreg.io.landmarks.frames import Frame, Placed, to_millimetres
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.tables import write_table
from itk_pgreg.io.text import Layout, Table, folded
from itk_pgreg.landmarks.marks import Mark

type Extra = Callable[[Mark], Mapping[str, object]]
"""The further cells of a point's row, under the same headings for every point."""

WRITTEN = ("expectederror", "expectederrormm", "status", "whydoubtful")
"""The `folded` headings that a result's table has and that are not read. Any other unread column is the user's."""
_AXES: dict[Frame, tuple[str, ...]] = {
    "pixels": ("x", "y", "z"),
    "millimetres": ("x_mm", "y_mm", "z_mm"),
    "LPS": ("l", "p", "s"),  # these two are Slicer's export of a control point table
    "RAS": ("r", "a", "s"),
}


def _frames(columns: Collection[str]) -> list[Frame]:
    return [frame for frame, axes in _AXES.items() if axes[0] in columns and axes[1] in columns]


class _Long(Layout):
    def columns(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """An axis counts only with its fellows: a lone ``p`` is one of the user's own columns."""
        found = super().columns(cells)
        axes = {axis for frame in _frames(found) for axis in _AXES[frame]}
        return {column: places for column, places in found.items() if column in self.text or column in axes}


LAYOUT = _Long(
    text={
        "image": headings.IMAGE_HEADINGS,
        "landmark": headings.LANDMARK_HEADINGS,
        "curve": ("curve",),
        "source": ("source",),
        "edition": ("edition",),
        "defined": ("defined",),
        "unit": headings.UNIT_HEADINGS,
    },
    numbers={
        **{axis: (axis, f"{axis}px", f"{axis}pixel", f"{axis}pixels") for axis in "xyz"},
        **{f"{axis}_mm": (f"{axis}mm",) for axis in "xyz"},
        **{axis: (axis,) for axis in "lpras"},
    },
    is_header=lambda columns: bool(_frames(columns)),
    expected="image,landmark,x,y or image,landmark,x_mm,y_mm",
    unsafe=headings.UNSAFE,
)


def read(table: Table) -> Iterator[Placed]:
    rows = table.rows
    table.refuse_filled(heading for axes in headings.paired(rows[0].others).values() for heading in axes.values())
    frames = _frames(rows[0].numbers)
    frame = next((f for f in frames if any(not math.isnan(row.numbers[_AXES[f][0]]) for row in rows)), frames[0])
    bare = frames == ["pixels"] and "x" in map(folded, table.header)
    own = [heading for heading in rows[0].others if folded(heading) not in WRITTEN]
    counts: Counter[tuple[str | None, str]] = Counter()
    for row, unit in zip(rows, headings.units_of(rows)):
        where, image, curve = f"line {row.line}", row.text.get("image"), row.text.get("curve", "")
        landmark = row.text.get("landmark")
        if image == "" or (landmark == "" and not curve):
            raise InputError(f"{where}: the {'image' if image == '' else 'landmark'} is blank")
        its_frame, factor = headings.with_unit(where, None if bare else frame, unit)
        coordinates = tuple(factor * value for value in headings.point_of(row, _AXES[frame]))
        if row.text.get("defined") == "0":
            coordinates = (math.nan,) * 3
        name = landmark or f"{curve}_" * bool(curve) + str(counts[image, curve])
        counts[image, curve] += 1
        source = row.text["source"].lower() if "source" in row.text else None
        notes = {heading: row.others[heading] for heading in own}
        both = its_frame == "pixels" and "millimetres" in frames
        millimetres = tuple(row.numbers.get(axis, math.nan) for axis in _AXES["millimetres"]) if both else ()
        given = where, image, name, coordinates, its_frame, curve, source, notes
        yield Placed(*given, edition=row.text.get("edition"), millimetres=millimetres)


def write(path: Path, marks: Sequence[Mark], geometries: Mapping[str, Geometry], extra: Extra | None = None) -> None:
    axes = "xyz"[: len(marks[0].point)]
    names = ["image", "landmark", *axes, *(f"{axis}_mm" for axis in axes)]

    def row(mark: Mark) -> dict[str, object]:
        millimetres = to_millimetres(geometries[mark.image], mark.point)
        values = mark.image, mark.landmark, *map(float, mark.point[::-1]), *map(float, millimetres[::-1])
        return {**dict(zip(names, values)), "curve": mark.curve, **(extra(mark) if extra else {})}

    columns = names + ["curve"] * any(mark.curve for mark in marks) + list(extra(marks[0]) if extra else ())
    write_table(path, columns, map(row, marks))
