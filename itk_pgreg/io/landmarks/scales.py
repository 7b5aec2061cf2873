"""A user's calibration: the width of a pixel in each image."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import tps
from itk_pgreg.io.landmarks.headings import IMAGE_HEADINGS, MILLIMETRES, UNIT_HEADINGS, units_of
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.io.text import Layout, naming, read_table

_LAYOUT = Layout(
    text={"image": IMAGE_HEADINGS, "unit": UNIT_HEADINGS},
    numbers={"mm_per_pixel": ("mmperpixel", "mmperpx", "mmpixel", "mmpx"), "units_per_pixel": ("unitsperpixel",)},
    is_header=lambda columns: "image" in columns and len({*columns} - {"image", "unit"}) > 0,
    expected="image,mm_per_pixel",
    unsafe=r".*(per(pixel|px|mm|cm|inch)|spacing|magnification|pixel(size|width|height|aspect)).*|[xyz]?scale[xyz]?",
)


def _rows(path: Path) -> Iterator[tuple[int, str, float]]:
    if path.suffix.lower() == ".tps":
        yield from tps.scales(path)
        return
    rows = read_table(path, _LAYOUT)
    for row, unit in zip(rows, units_of(rows)):
        if unit == "pixel" or (unit not in ("", "mm") and "mm_per_pixel" in row.numbers):
            raise InputError(f"line {row.line}: the unit is {unit}; give mm_per_pixel, or units_per_pixel and a length")
        for column, scale in row.numbers.items():
            yield row.line, row.text["image"], scale * (MILLIMETRES[unit or "mm"] if column == "units_per_pixel" else 1)


def read_scales(path: Path, names: Sequence[str]) -> dict[str, float]:
    """Millimetres per pixel, from a table or a ``.tps`` file, for those of `names` that it gives a value."""
    index = NameIndex(list(names))
    scales: dict[str, float] = {}
    with naming(path):
        for line, image, scale in _rows(path):
            with naming(f"line {line}"):
                if math.isnan(scale):
                    continue
                if not image:
                    raise InputError("the image is blank")
                if (name := index.find(image)) is None:
                    continue
                if scale <= 0:
                    raise InputError(f"the scale of {image} is {scale:g}, and must be above 0")
                if scales.setdefault(name, scale) != scale:
                    raise InputError(f"{image} already has another scale, {scales[name]:g}")
        if not scales:
            raise InputError("gives a scale for none of these images")
    return scales
