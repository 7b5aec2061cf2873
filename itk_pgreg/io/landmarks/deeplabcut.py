"""DeepLabCut's CSV: rows ``scorer``, perhaps ``individuals``, ``bodyparts`` and ``coords``, then one for each image."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Placed
from itk_pgreg.io.landmarks.headings import point_of
from itk_pgreg.io.text import Layout, Table, folded

LIKELY = 0.6
"""DeepLabCut's own default for the least likelihood at which a predicted point counts."""
_PATH = ("path 1", "path 2", "path 3")  # newer releases split the image's path over three columns
_VALUES = ("x", "y", "z", "likelihood")


def _column(cell: str, place: int) -> str:
    return f"{folded(cell)} in column {place + 1}"


class _Coords(Layout):
    def columns(self, cells: Sequence[str]) -> dict[str, list[int]]:
        if folded(cells[0]) != "coords":
            return {}
        found = {_column(cell, k): [k] for k, cell in enumerate(cells) if folded(cell) in _VALUES}
        first = min(found.values(), default=[0])[0]
        return {column: [k] for k, column in enumerate(_PATH[:first])} | found


LAYOUT = _Coords(dict.fromkeys(_PATH, ()), {}, bool, "coords,x,y,x,y")


def _parts(table: Table) -> dict[tuple[str, str], dict[str, str]]:
    """For each individual and body part, the column of each of its values."""
    above = {folded(cells[0]): [*map(str.strip, cells), *[""] * len(table.header)] for cells in table.above}
    if "bodyparts" not in above:
        raise InputError("a DeepLabCut table needs the row 'bodyparts' above the row 'coords'")
    parts: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    individual = part = ""
    for k, cell in enumerate(table.header):
        if folded(cell) in _VALUES:  # a spreadsheet with merged cells names a part only above its x
            individual = ("individuals" in above and above["individuals"][k]) or individual
            part = above["bodyparts"][k] or part
            if not part or folded(cell) in parts[individual, part]:
                raise InputError(f"column {k + 1}: each body part needs a name of its own")
            parts[individual, part][folded(cell)] = _column(cell, k)
    for (_, part), columns in parts.items():
        if "z" in columns:
            raise InputError("its points are triangulated from several cameras, and lie in no image; give the 2D table")
        if "x" not in columns or "y" not in columns:
            raise InputError(f"body part {part} needs an x and a y")
    return parts


def read(table: Table) -> Iterator[Placed]:
    parts = _parts(table)
    for row in table.rows:
        where, image = f"line {row.line}", "/".join(filter(None, row.text.values()))
        if not image:
            raise InputError(f"{where}: the image is blank")
        points = {
            key: point_of(row, [columns["x"], columns["y"]])
            for key, columns in parts.items()
            if not row.numbers.get(columns.get("likelihood", ""), 1) < LIKELY
        }
        # The parts that belong to no animal are those of the individual "single".
        present = {individual for (individual, _), point in points.items() if not math.isnan(point[0])}
        if len(animals := sorted(present - {"single"})) > 1:
            raise InputError(f"{where}: {animals[0]} and {animals[1]} are both on {image}, which can have one specimen")
        for (individual, part), point in points.items():
            if individual in present:  # a row with no point at all is a frame that no one has labelled yet
                yield Placed(where, image, part, point, "pixels")
