"""napari's CSV of a points layer or a shapes layer. Its axes are in NumPy's order, and its pixels are ours."""

import math
from collections.abc import Iterator

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Placed
from itk_pgreg.io.landmarks.headings import IMAGE_HEADINGS, LANDMARK_HEADINGS, UNSAFE, point_of
from itk_pgreg.io.text import Layout, Table

_AXES = ("axis-0", "axis-1", "axis-2")
_CURVES, _REGIONS = ("path", "polygon"), ("rectangle", "ellipse")

LAYOUT = Layout(
    text={"image": IMAGE_HEADINGS, "landmark": LANDMARK_HEADINGS, "shape": ("shapetype",)},
    numbers={"index": ("index",), **{axis: (axis.replace("-", ""),) for axis in _AXES}},
    is_header=lambda columns: "axis-0" in columns and "axis-1" in columns,
    expected="index,axis-0,axis-1",
    unsafe=rf"{UNSAFE}|axis\d+",
)


def read(table: Table) -> Iterator[Placed]:
    axes = [axis for axis in reversed(_AXES) if axis in table.rows[0].numbers]
    rows = [row for row in table.rows if row.text.get("shape", "").lower() not in _REGIONS]
    for k, row in enumerate(rows):
        where, shape, index = f"line {row.line}", row.text.get("shape"), row.numbers.get("index", k)
        if math.isnan(index):
            raise InputError(f"{where}: the index is blank")
        if shape is None:
            name, curve = row.text.get("landmark") or f"{index:.0f}", ""
        else:  # the index is that of the shape
            name, curve = str(k), f"curve_{index:.0f}" * (shape.lower() in _CURVES)
        yield Placed(where, row.text.get("image"), name, point_of(row, axes), "pixels", curve)
