"""The Results table of Fiji and ImageJ. X and Y are in whatever unit the image had there, and the table omits it."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import headings
from itk_pgreg.io.landmarks.fiji_rois import given_name
from itk_pgreg.io.landmarks.frames import Placed, coordinates_of
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.text import Layout, Table, TableRow, folded

HUDDLED, SPREAD = 0.05, 0.25
"""How far the points reach from the top-left corner, as a share of the image. Under the first a unit is ruled out,
and the one unit that is left is believed only over the second."""
_MEASURES = {"area", "mean", "stddev", "mode", "min", "max", "median", "intden", "rawintden", "perim", "counter", "ch"}
_SUMMARIES = {"Mean", "SD", "Min", "Max"}


class _Results(Layout):
    def columns(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """ImageJ's own marks are its measures, and row numbers without a heading beside a capital X."""
        names = set(map(folded, cells))
        signs = len(names & _MEASURES) + (not cells[0].strip()) * (1 + ("X" in cells))
        ours = names & {*headings.IMAGE_HEADINGS, *headings.LANDMARK_HEADINGS, "z"} - {"label"}
        numbering = {} if cells[0].strip() else {"row": [0]}
        return super().columns(cells) | numbering if signs > 1 and not ours else {}


LAYOUT = _Results(
    text={"label": ("label",), "unit": headings.UNIT_HEADINGS, "row": ()},
    numbers={"X": ("x",), "Y": ("y",), "Slice": ("slice",), "Area": ("area",), "Length": ("length",)},
    is_header=lambda columns: "X" in columns and "Y" in columns,
    expected="Label,X,Y",
    unsafe=headings.UNSAFE,
)


def _label(row: TableRow) -> tuple[str | None, str]:
    """The image and the selection's name, from ``image[:selection]``, which in a stack ends with ``:slice``."""
    image, *rest = re.split(r":(?![\\/])", row.text.get("label", ""))
    names = rest[:-1] if "Slice" in row.numbers else rest
    return image or None, given_name(names[0]) if names else ""


def _is_point(row: TableRow) -> bool:
    """Points are known by their order, so a summary, a measured line or a row of words must not count as one."""
    if {row.text.get("label"), row.text.get("row")} & _SUMMARIES or row.numbers.get("Length", 0) > 0:
        return False
    return row.text.get("row", "").isdecimal() or not all(map(math.isnan, row.numbers.values()))


def read(table: Table) -> Iterator[Placed]:
    rows = list(filter(_is_point, table.rows))
    labels = list(map(_label, rows))
    uses, counts = Counter(labels), Counter[str | None]()
    for row, (image, name), unit in zip(rows, labels, headings.units_of(rows)):
        x, y, number = headings.point_of(row, ("X", "Y", "Slice"))
        landmark = name if name and uses[image, name] == 1 else str(counts[image])
        counts[image] += 1
        centroid = row.numbers.get("Area", 0) > 0  # of a region, which ImageJ measures from the pixel's corner
        yield Placed(f"line {row.line}", image, landmark, (x, y, number - 1), "imagej", unit=unit, corner=centroid)


def _pixel_sizes(geometry: Geometry) -> list[tuple[str, np.ndarray]]:
    """Each unit that ImageJ may have had for this image, with the width and height of a pixel in it."""
    own, in_file = (np.linalg.norm(m[:-1, :-1], axis=0)[:-3:-1] for m in (geometry.to_physical, geometry.to_file))
    spacings = [] if geometry.calibration == "none" else [geometry.spacing_mm[:-3:-1]]
    if spacings and not np.allclose(own, 1):  # ImageJ reads the header, and knows nothing of a scale that we were given
        spacings.append(own)
    sizes = [("pixel", np.ones(2))]
    sizes += [(unit, spacing / length) for spacing in spacings for unit, length in headings.MILLIMETRES.items()]
    if not np.allclose(in_file, 1):  # it takes a TIFF's dpi for a calibration
        sizes.append(("inch", in_file / headings.MILLIMETRES["inch"]))
    return sizes


def _distinct(sizes: Sequence[tuple[str, np.ndarray]]) -> list[np.ndarray]:
    return list({f"{size[0]:.5g} {size[1]:.5g}": size for _, size in sizes}.values())


def _pixel_size(geometry: Geometry, places: np.ndarray, stated: str) -> np.ndarray:
    def reach(size: np.ndarray) -> float:
        return float(np.nanmax(places / size / geometry.shape[:-3:-1], initial=0))

    sizes = [(unit, size) for unit, size in _pixel_sizes(geometry) if stated in ("", unit)]
    if not sizes:
        raise InputError(f"the points are in {stated}, but the image has no calibration; give pixels, or --scale")
    if stated and len(_distinct(sizes)) == 1:
        return sizes[0][1]
    if geometry.calibration in ("patient", "detector") and reach(size := geometry.spacing_mm[:-3:-1]) <= 1:
        return size  # ImageJ opens DICOM in mm
    fitting = _distinct([(unit, size) for unit, size in sizes if HUDDLED < reach(size) <= 1])
    if len(fitting) == 1 and reach(fitting[0]) > SPREAD:
        return fitting[0]
    raise InputError(
        "ImageJ writes X and Y in the unit that the image had there, and it is not clear which that was; "
        + "add a column 'unit' that says pixel, mm, cm, um or inch, or " * (not stated)
        + "remove the scale in Analyze > Set Scale and measure again"
    )


def in_pixels(geometry: Geometry, points: Sequence[Placed]) -> list[Placed]:
    """One image's points, which share a unit, with X and Y in pixels."""
    coordinates = coordinates_of(points)
    if not math.isnan(np.fmax.reduce(coordinates[:, 0])):
        coordinates[:, :2] /= _pixel_size(geometry, coordinates[:, :2], points[0].unit)
    return [replace(placed, coordinates=tuple(point), unit="pixel") for placed, point in zip(points, coordinates)]
