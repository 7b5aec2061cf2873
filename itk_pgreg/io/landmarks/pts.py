"""The ``.pts`` files of active shape and appearance model tools: unnamed points in pixels, between braces."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Placed
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.text import number, read_text
from itk_pgreg.landmarks.marks import Mark


def read(path: Path) -> Iterator[Placed]:
    head, _, rest = read_text(path).partition("{")
    body, closed, _ = rest.partition("}")
    promised = re.search(r"n_points\s*:\s*(\d{1,9})", head, re.IGNORECASE)
    if not promised or not closed:
        raise InputError("not a whole .pts file: expected 'n_points: N', and then the points between { and }")
    rows = [(line, text.split()) for line, text in enumerate(body.split("\n"), head.count("\n") + 1) if text.strip()]
    if len(rows) != int(promised[1]):
        raise InputError(f"n_points is {promised[1]}, but the file has {len(rows)} points")
    for k, (line, cells) in enumerate(rows):
        if len(cells) not in (2, 3):
            raise InputError(f"line {line}: expected x and y, with a space between them")
        point = tuple(number(cell, line) for cell in cells)
        yield Placed(f"line {line}", None, str(k), (math.nan,) * 3 if math.isnan(sum(point)) else point, "pixels")


def text_of(marks: Sequence[Mark], geometry: Geometry) -> str:
    """A missing point is written as ``nan``, which keeps the later ones in their places."""
    points = (" ".join(f"{value:.4f}" for value in mark.point[::-1]) for mark in marks)
    return "\n".join(["version: 1", f"n_points: {len(marks)}", "{", *points, "}", ""])
