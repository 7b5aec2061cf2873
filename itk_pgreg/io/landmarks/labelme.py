"""LabelMe's JSON. It shows a photograph turned by its EXIF code, and counts from the corner of the first pixel."""

from collections.abc import Iterator
from typing import Any

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Placed
from itk_pgreg.io.landmarks.json_values import label, numbers, objects, size

_POINTS, _CURVES = ("point", "line"), ("linestrip", "polygon")


def read(document: dict[str, Any]) -> Iterator[Placed]:
    image, sides = label(document, "imagePath") or None, size(document, "imageWidth", "imageHeight")
    for number, shape in enumerate(objects(document, "shapes"), 1):
        kind, where = label(shape, "shape_type").lower() or "polygon", f"shape {number}"
        if kind not in _POINTS + _CURVES:
            continue
        name, points = label(shape, "label") or str(number - 1), shape.get("points")
        if not isinstance(points, list):
            raise InputError(f"{where}: it has no list of 'points'")
        for k, point in enumerate(points):
            landmark, place = name if kind == "point" else f"{name}_{k}", numbers(point, 2, f"{where}: a point")
            curve = name * (kind in _CURVES)
            yield Placed(where, image, landmark, place, "pixels", curve, corner=True, viewed=True, size=sides)
