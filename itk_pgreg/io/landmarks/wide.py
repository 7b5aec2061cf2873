"""Landmarks as a wide table, with a row for each image and columns ``x1,y1,...`` or ``wrist_x,wrist_y,...``."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import headings
from itk_pgreg.io.landmarks.frames import Placed
from itk_pgreg.io.tables import from_text, write_table
from itk_pgreg.io.text import Layout, Table
from itk_pgreg.landmarks.marks import Mark


class _Wide(Layout):
    def columns(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """The coordinates go by their own headings. R leaves the heading of its row names blank."""
        typed = [from_text(cell.strip()) for cell in cells]
        found = {
            heading: [k for k, cell in enumerate(typed) if cell == heading]
            for axes in headings.paired(typed).values()
            for heading in axes.values()
        }
        return {**({} if typed[0] else {"image": [0]}), **super().columns(cells), **found} if found else {}


LAYOUT = _Wide(
    text={"image": (*headings.IMAGE_HEADINGS, "id", "specimenid", "name", "label"), "unit": headings.UNIT_HEADINGS},
    numbers={},
    is_header=bool,
    expected="image,landmark,x,y or image,x1,y1,x2,y2",
    unsafe=rf"{headings.UNSAFE}|landmark|landmarkname|landmarkid|point",
)


def read(table: Table) -> Iterator[Placed]:
    first = table.rows[0]
    points, names = headings.paired(first.numbers), set()
    for (name, _), axes in points.items():
        if name in names:
            raise InputError(f"landmark {name} has columns in two units; delete those in {axes['x']} or the others")
        names.add(name)
    if all(re.fullmatch("[0-9]{1,9}", name) for name in names):  # a sorted header has x10 before x2
        points = dict(sorted(points.items(), key=lambda item: int(item[0][0])))
    # Half a pair, such as a wrist_x whose wrist_y is misspelt, is no note.
    table.refuse_filled(heading for heading in first.others if re.fullmatch(r".+[_.][xyXY]|[xyXY][_.].+", heading))
    if "image" not in first.text and len(table.rows) > 1:
        raise InputError("no column names the images; call it 'image'")
    for row, stated in zip(table.rows, headings.units_of(table.rows)):
        where, image = f"line {row.line}", row.text.get("image")
        if image == "":
            raise InputError(f"{where}: the image is blank")
        for (name, unit), axes in points.items():
            if unit and stated not in ("", unit):
                raise InputError(f"{where}: the unit is {stated}, but the heading {axes['x']} says {unit}")
            frame, factor = headings.with_unit(where, None, unit or stated)
            point = headings.point_of(row, [axes[axis] for axis in sorted(axes)])
            yield Placed(where, image, name, tuple(factor * value for value in point), frame, wide_notes=row.others)


def write(path: Path, specimens: Mapping[str, Sequence[Mark]]) -> None:
    """Each specimen has its marks in the same order."""
    first = next(iter(specimens.values()))
    numbered = all(re.fullmatch("[0-9]+", mark.landmark) for mark in first)
    columns = ["image"] + [
        f"{axis}{mark.landmark}" if numbered else f"{mark.landmark}_{axis}"
        for mark in first
        for axis in "xyz"[: len(mark.point)]
    ]
    rows = ([image, *(float(v) for mark in marks for v in mark.point[::-1])] for image, marks in specimens.items())
    write_table(path, columns, (dict(zip(columns, row)) for row in rows))
