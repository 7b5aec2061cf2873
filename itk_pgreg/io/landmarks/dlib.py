"""dlib's XML, which ml-morph and imglab use: a box on each image, with parts at whole pixel indices."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
lazy from xml.etree import ElementTree

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import OtherContent, Placed
from itk_pgreg.io.text import read_text
from itk_pgreg.landmarks.marks import Mark

_NOT_PRESENT = 2**31 - 1  # dlib puts an absent part here, or at the greatest 64-bit number


def _point(part: ElementTree.Element, where: str) -> tuple[float, float]:
    try:
        x, y = (float(part.get(axis, "")) for axis in "xy")
    except ValueError:
        raise InputError(f"{where}: part '{part.get('name', '')[:40]}' needs numbers for x and y") from None
    return (x, y) if x < _NOT_PRESENT and y < _NOT_PRESENT else (math.nan, math.nan)


def read(path: Path) -> Iterator[Placed]:
    if not re.search(r"<dataset[\s>]", text := read_text(path)):
        raise OtherContent("not a dlib XML file: it has no <dataset>")
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"not valid XML: {error}") from error
    for number, element in enumerate(root.iterfind(".//{*}image"), 1):
        where, image = f"image {number}", element.get("file", "").strip()
        boxes = [box for box in element.iterfind("{*}box[{*}part]") if box.get("ignore", "0") in ("0", "false")]
        if boxes and not image:
            raise InputError(f"{where}: it names no file")
        if len(boxes) > 1:
            raise InputError(f"{where}: {image} has {len(boxes)} boxes with parts, and an image can have one specimen")
        alias = re.sub(r"\.jpg$", "", image)  # ml-morph works on copies, which it saves as JPEG
        for k, part in enumerate(boxes[0].iterfind("{*}part") if boxes else ()):
            name = part.get("name", "").strip() or str(k)
            yield Placed(where, image, name, _point(part, where), "pixels", alias=alias)


def text_of(specimens: Mapping[str, Sequence[Mark]]) -> str:
    """Points are rounded, because dlib refuses a fraction. The box is the tightest, as ml-morph makes it."""
    root = ElementTree.Element("dataset")
    images = ElementTree.SubElement(root, "images")
    for image, marks in specimens.items():
        parts = {mark.landmark: mark.point.round().astype(int) for mark in marks if np.isfinite(mark.point).all()}
        low, high = np.min(list(parts.values()), 0), np.max(list(parts.values()), 0)
        sides = dict(zip(("top", "left", "height", "width"), map(str, [*low, *(high - low + 1)])))
        box = ElementTree.SubElement(ElementTree.SubElement(images, "image", file=image), "box", sides)
        for name, (y, x) in parts.items():
            ElementTree.SubElement(box, "part", name=name, x=str(x), y=str(y))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode", xml_declaration=True)
    return re.sub(r"[\x00-\x08\x0b-\x1f]", "\N{REPLACEMENT CHARACTER}", text) + "\n"  # XML cannot hold these
