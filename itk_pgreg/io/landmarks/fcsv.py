"""3D Slicer's older fiducial lists, ``.fcsv``."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Frame, Placed
from itk_pgreg.io.landmarks.markups import position_of
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.tables import as_text, from_text
from itk_pgreg.io.text import number, read_text, split_rows
from itk_pgreg.landmarks.marks import Mark

_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FRAMES: dict[str, Frame] = {"LPS": "LPS", "1": "LPS", "RAS": "RAS", "0": "RAS"}
_CURVE = "curve="  # the format has no curves, so a point's description names its curve
_STATUS, _UNPLACED = 14, ("0", "1", "3")  # Slicer 5 adds this cell, which the header does not list


def read(path: Path) -> Iterator[Placed]:
    frame: Frame = "LPS"
    columns, count = _COLUMNS.split(","), 0
    for line, cells in split_rows(read_text(path), ","):
        if cells[0].startswith("#"):
            key, _, value = (re.sub(r"[#\s]", "", part) for part in cells[0].upper().partition("="))
            if key.startswith("FIDUCIALLISTFILE"):  # Slicer 3 knew only RAS, and had other columns
                frame, columns = "RAS", ["label", "x", "y", "z"]
            elif key == "COORDINATESYSTEM":
                if value not in _FRAMES:
                    raise InputError(f"line {line}: the coordinate system is '{value[:40]}', and not LPS or RAS")
                frame = _FRAMES[value]
            elif key == "COLUMNS":
                columns = [cell.strip().lower() for cell in (value, *cells[1:])]
            continue
        row = {column: from_text(cell.strip()) for column, cell in zip(columns, cells)}
        if not all(axis in row for axis in "xyz"):
            raise InputError(f"line {line}: expected {_COLUMNS}")
        position = tuple(number(row[axis], line) for axis in "xyz")
        if np.isnan(position).any() or (len(cells) > _STATUS and cells[_STATUS].strip() in _UNPLACED):
            position = (math.nan,) * 3
        description = row.get("desc", "")
        curve = description.removeprefix(_CURVE) if description.startswith(_CURVE) else ""
        yield Placed(f"line {line}", None, row.get("label") or str(count), position, frame, curve)
        count += 1


def text_of(marks: Sequence[Mark], geometry: Geometry) -> str:
    """Missing points are left out, because older readers would take them for points at the origin."""
    text = io.StringIO()
    text.write(f"# Markups fiducial file version = 4.11\n# CoordinateSystem = LPS\n# columns = {_COLUMNS}\n")
    csv.writer(text, lineterminator="\n").writerows(
        [
            k,
            *position_of(mark, geometry),
            0,
            0,
            0,
            1,
            1,
            1,
            0,
            as_text(mark.landmark),
            mark.curve and _CURVE + mark.curve,
            "",
        ]
        for k, mark in enumerate(marks, 1)
        if np.isfinite(mark.point).all()
    )
    return text.getvalue()
