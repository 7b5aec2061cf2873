"""3D Slicer's markups files, ``.mrk.json``."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Placed, from_grid
from itk_pgreg.io.landmarks.json_values import label, numbers, objects
from itk_pgreg.io.raster import Geometry
from itk_pgreg.landmarks.marks import Mark

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_CURVES = ("curve", "closedcurve")
_POINT_LISTS = ("fiducial", "line", "angle")
_REGIONS = ("roi", "plane")


def _choice(parent: dict[str, Any], key: str, choices: Sequence[str], where: str) -> str:
    """One of `choices`, the first of which is the default."""
    value = str(parent.get(key, choices[0])).strip().casefold()
    if value not in choices:
        raise InputError(f"{where}: {key} is '{str(parent[key])[:40]}', and not one of {', '.join(choices)}")
    return value


def _position(point: dict[str, Any], where: str) -> tuple[float, ...]:
    if _choice(point, "positionStatus", ("defined", "undefined", "preview", "missing"), where) != "defined":
        return (math.nan,) * 3
    return numbers(point.get("position"), 3, f"{where}: its position")


def read(document: dict[str, Any]) -> Iterator[Placed]:
    count = 0
    for m, markup in enumerate(objects(document, "markups"), 1):
        kind = _choice(markup, "type", _POINT_LISTS + _CURVES + _REGIONS, f"markup {m}")
        if kind in _REGIONS:
            continue
        lps = _choice(markup, "coordinateSystem", ("lps", "ras"), f"markup {m}") == "lps"
        points, curve = objects(markup, "controlPoints", []), ""
        if kind in _CURVES and points:  # Slicer labels a curve's points NAME-1, NAME-2 and so on
            curve = (
                label(markup, "name") or re.sub(r"[-_ ]?\d{1,9}$", "", label(points[0], "label")) or f"curve_{m - 1}"
            )
        for k, point in enumerate(points, 1):
            where, name = f"markup {m}, point {k}", label(point, "label") or str(count)
            yield Placed(where, None, name, _position(point, where), "LPS" if lps else "RAS", curve)
            count += 1


def position_of(mark: Mark, geometry: Geometry) -> list[float]:
    """Three LPS numbers. Slicer puts a point that has only two at the origin."""
    return [*from_grid(geometry, mark.point, "LPS").tolist(), 0.0][:3]


def text_of(marks: Sequence[Mark], geometry: Geometry) -> str:
    lists: dict[str, list[dict[str, Any]]] = {}
    for mark in marks:
        placed = {"position": position_of(mark, geometry), "positionStatus": "defined"}
        state = placed if np.isfinite(mark.point).all() else {"positionStatus": "undefined"}
        lists.setdefault(mark.curve, []).append({"label": mark.landmark, **state})
    markups = [
        {
            **({"type": "Curve", "name": curve} if curve else {"type": "Fiducial"}),
            "coordinateSystem": "LPS",
            "controlPoints": points,
        }
        for curve, points in lists.items()
    ]
    return json.dumps({"@schema": _SCHEMA, "markups": markups}, indent=1) + "\n"
