"""A user's calibration: the width of a pixel in each image."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import tps
from itk_pgreg.io.landmarks.table import IMAGE_HEADINGS
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.io.text import Layout, naming, read_table

_LAYOUT = Layout(
    text={"image": IMAGE_HEADINGS},
    numbers={"mm_per_pixel": ("mmperpixel", "mmperpx", "mmpixel", "mmpx", "unitsperpixel")},
    is_header=lambda columns: len(columns) == 2,
    expected="image,mm_per_pixel",
)


def _rows(path: Path) -> Iterator[tuple[int, str, float]]:
    if path.suffix.lower() == ".tps":
        return tps.scales(path)
    return ((row.line, row.text["image"], row.numbers["mm_per_pixel"]) for row in read_table(path, _LAYOUT))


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
