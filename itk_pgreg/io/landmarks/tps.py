"""tpsDig's ``.tps`` files: many specimens, unnamed points, and y counted up from the bottom of the image."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Placed, from_grid
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.text import number, read_text
from itk_pgreg.landmarks.marks import Mark

_MISSING = (-1, -1)


@dataclass(frozen=True)
class Block:
    """A line ``KEY=value``, and the numbered lines below it as far as the next key."""

    line: int
    key: str
    value: str
    rows: list[tuple[int, str]]

    def count(self) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", self.value):
            raise InputError(f"line {self.line}: {self.key}= needs a whole number")
        return int(self.value)

    def points(self) -> Iterator[tuple[int, tuple[float, ...]]]:
        if self.count() != len(self.rows):
            raise InputError(f"line {self.line}: {self.key}={self.value}, but {len(self.rows)} points follow")
        for line, text in self.rows:
            point = tuple(number(cell, line) for cell in text.split())
            if len(point) != 2:
                raise InputError(f"line {line}: expected x and y, with a space between them")
            yield line, (math.nan, math.nan) if math.isnan(sum(point)) else point


def _specimens(path: Path) -> list[list[Block]]:
    specimens: list[list[Block]] = []
    for line, text in enumerate(read_text(path).split("\n"), 1):
        key, is_key, value = (part.strip() for part in text.strip("\x1a").partition("="))
        if is_key and key.upper() == "LM3":
            raise InputError(
                f"line {line}: LM3= points are not read; give a volume's landmarks as CSV or Slicer markups"
            )
        if is_key and key.upper() == "LM":
            specimens.append([])
        if not specimens and (is_key or key):
            raise InputError(f"line {line}: a .tps file begins with LM=")
        if is_key:
            specimens[-1].append(Block(line, key.upper(), value, []))
        elif key:
            specimens[-1][-1].rows.append((line, key))
    return specimens


def _image_of(blocks: Sequence[Block]) -> str | None:
    values = {block.key: block.value for block in blocks}
    return values.get("IMAGE") or values.get("ID") or None


def read(path: Path) -> Iterator[Placed]:
    specimens = _specimens(path)
    for blocks in specimens:
        image, curves, in_curves = _image_of(blocks), 0, False
        if image is None and len(specimens) > 1:
            raise InputError(f"line {blocks[0].line}: this specimen has neither IMAGE= nor ID=")
        found: list[tuple[int, tuple[float, ...], str]] = []
        for block in blocks:
            if block.key in ("CURVES", "OUTLINES"):  # the outlines are automatic tracings, with no matching points
                in_curves = block.key == "CURVES"
            elif block.key == "LM" or (block.key == "POINTS" and in_curves):
                curve = "" if block.key == "LM" else f"curve_{curves}"
                curves += bool(curve)
                found += [(line, point, curve) for line, point in block.points()]
        begun = any(point != _MISSING for _, point, _ in found)  # or else they are placeholders
        for k, (line, point, curve) in enumerate(found):
            coordinates = (math.nan, math.nan) if point == _MISSING and begun else point
            yield Placed(f"line {line}", image, str(k), coordinates, "upward", curve)


def scales(path: Path) -> Iterator[tuple[int, str, float]]:
    """The line, image and value of each ``SCALE=``."""
    for blocks in _specimens(path):
        for block in blocks:
            if block.key == "SCALE":
                yield block.line, _image_of(blocks) or path.stem, number(block.value, block.line)


def text_of(specimens: Mapping[str, Sequence[Mark]], geometries: Mapping[str, Geometry], ids: Mapping[str, str]) -> str:
    """Complete specimens, each with its marks in the same order.

    ``SCALE=`` is written only if every specimen has its own, because readers would mix millimetres with pixels.
    """
    spacings = np.array([geometries[image].spacing_mm for image in specimens])
    scaled = np.allclose(spacings[:, 0], spacings[:, -1], rtol=1e-4, atol=0)
    lines = []
    for (image, marks), spacing in zip(specimens.items(), spacings):
        curves: dict[str, list[str]] = {"": []}
        for mark, (x, y) in zip(marks, from_grid(geometries[image], np.array([m.point for m in marks]), "upward")):
            curves.setdefault(mark.curve, []).append(f"{x:.5f} {y:.5f}")
        fixed = curves.pop("")
        lines += [f"LM={len(fixed)}", *fixed, *[f"CURVES={len(curves)}"] * bool(curves)]
        for points in curves.values():
            lines += [f"POINTS={len(points)}", *points]
        lines += [f"IMAGE={image}", f"ID={ids[image]}", *[f"SCALE={spacing[-1]:.8g}"] * scaled]
    return "".join(re.sub(r"[\r\n]", " ", line) + "\n" for line in lines)
