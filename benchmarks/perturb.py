#!/usr/bin/env python3
"""Write a copy of a landmark set the way an untidy archive would hold it, ready for score.py.

    perturb.py SET COPY CHANGE [CHANGE ...] [--seed 0] [--count N]

rotate   every image by any angle           mirror   a third of the images
invert   a third of the images              frame    margins up to 60 %, off centre, and 0.5 to 1 times the pixels
cover    a dark card over a twentieth of the landmarks' bounding box, in a third of the images

--count takes the first N images, and goes round the set again, under new names, if N is larger.
Needs numpy, Pillow and SimpleITK.
"""

import argparse
import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from score import read_landmarks, read_units_per_pixel


@dataclass(frozen=True)
class Case:
    image: Image.Image
    points: np.ndarray
    units_per_pixel: float


def background(image: Image.Image) -> int:
    pixels = np.asarray(image)
    return int(np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])))


def centre(image: Image.Image) -> np.ndarray:
    return (np.array(image.size) - 1) / 2


def cover(case: Case, rng: np.random.Generator) -> Case:
    if rng.random() > 1 / 3:
        return case
    low, high = case.points.min(0), case.points.max(0)
    size = (high - low) * np.sqrt(1 / 20)
    corner = rng.uniform(low, high - size)
    image = case.image.copy()
    ImageDraw.Draw(image).rectangle([*corner, *(corner + size)], fill=0)
    return replace(case, image=image)


def mirror(case: Case, rng: np.random.Generator) -> Case:
    if rng.random() > 1 / 3:
        return case
    return replace(case, image=ImageOps.mirror(case.image), points=case.points * (-1, 1) + (case.image.width - 1, 0))


def rotate(case: Case, rng: np.random.Generator) -> Case:
    angle = rng.uniform(0, 2 * np.pi)
    image = case.image.rotate(
        np.degrees(angle), Image.Resampling.BICUBIC, expand=True, fillcolor=background(case.image)
    )
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return replace(case, image=image, points=(case.points - centre(case.image)) @ turn + centre(image))


def frame(case: Case, rng: np.random.Generator) -> Case:
    border = (rng.uniform(0, 0.3, (2, 2)) * case.image.size).astype(int)
    image = ImageOps.expand(case.image, tuple(border.ravel().tolist()), background(case.image))
    zoom = rng.uniform(0.5, 1)
    size = np.round(np.array(image.size) * zoom).astype(int)
    points = (case.points + border[0] + 0.5) * size / image.size - 0.5
    return Case(image.resize(tuple(size), Image.Resampling.LANCZOS), points, case.units_per_pixel / zoom)


def invert(case: Case, rng: np.random.Generator) -> Case:
    return case if rng.random() > 1 / 3 else replace(case, image=ImageOps.invert(case.image))


CHANGES = {change.__name__: change for change in (cover, mirror, rotate, frame, invert)}


def write_annotations(folder: Path, landmarks: dict[str, np.ndarray], scales: dict[str, float]) -> None:
    """The two tables that score.py reads."""
    marks = [(name, i, f"{x:.2f}", f"{y:.2f}") for name, points in landmarks.items() for i, (x, y) in enumerate(points)]
    tables = {
        "landmarks.csv": [("image", "landmark", "x", "y"), *marks],
        "scale.csv": [("image", "units_per_pixel"), *((name, f"{units:.5f}") for name, units in scales.items())],
    }
    for table, rows in tables.items():
        with open(folder / table, "w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


def perturb(source: Path, copy: Path, changes: list[str], seed: int = 0, count: int | None = None) -> None:
    rng, scale = np.random.default_rng(seed), read_units_per_pixel(source)
    landmarks, scales = {}, {}
    (copy / "images").mkdir(parents=True)
    originals = list(read_landmarks(source).items())
    for k in range(count or len(originals)):
        lap, (name, points) = k // len(originals), originals[k % len(originals)]
        case = Case(Image.open(source / "images" / name).convert("L"), points, scale[name])
        name = f"{lap}-{name}" if lap else name
        for change in CHANGES:
            if change in changes:
                case = CHANGES[change](case, rng)
        case.image.save(copy / "images" / name, quality=95)
        landmarks[name], scales[name] = case.points, case.units_per_pixel
    write_annotations(copy, landmarks, scales)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("copy", type=Path)
    parser.add_argument("changes", nargs="+", choices=CHANGES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int)
    args = parser.parse_args()
    perturb(args.set, args.copy, args.changes, args.seed, args.count)
