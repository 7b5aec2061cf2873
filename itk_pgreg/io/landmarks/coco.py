"""COCO keypoints. Unlike its boxes, which count from a pixel's corner, its keypoints are pixel indices as ours are."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import Placed
from itk_pgreg.io.landmarks.json_values import label, numbers, objects, size
from itk_pgreg.io.raster import Geometry
from itk_pgreg.landmarks.marks import Mark

MARGIN = 0.1
"""The share of the points' extent that the box adds on each side, because trainers crop to it."""
_UNLABELLED, _VISIBLE = 0, 2


def read(document: dict[str, Any]) -> Iterator[Placed]:
    images = {label(image, "id"): image for image in objects(document, "images")}
    categories = {label(category, "id"): category for category in objects(document, "categories", [])}
    marked: dict[str, str] = {}
    for number, annotation in enumerate(objects(document, "annotations"), 1):
        where, values = f"annotation {number}", annotation.get("keypoints")
        if not values:
            continue
        names = categories.get(label(annotation, "category_id"), {}).get("keypoints")
        if not isinstance(names, list) or not names:
            names = list(range(len(values) // 3 if isinstance(values, list) else 1))
        points = np.reshape(numbers(values, 3 * len(names), f"{where}: its list of keypoints"), (-1, 3)).tolist()
        if all(visibility == _UNLABELLED for _, _, visibility in points):
            continue
        entry = images.get(key := label(annotation, "image_id"), {})
        if not (image := label(entry, "file_name")):
            raise InputError(f"{where}: no image with a file_name has the id '{key[:40]}'")
        if marked.setdefault(key, where) != where:
            raise InputError(f"{where}: {image} has {marked[key]} already, and an image can have one specimen")
        sides = size(entry, "width", "height")
        for k, (x, y, visibility) in enumerate(points):
            point = (math.nan, math.nan) if visibility == _UNLABELLED else (x, y)
            yield Placed(where, image, label(names, k) or str(k), point, "pixels", size=sides)


def text_of(specimens: Mapping[str, Sequence[Mark]], geometries: Mapping[str, Geometry]) -> str:
    """Each specimen has its marks in the same order."""
    images, annotations = [], []
    for number, (image, marks) in enumerate(specimens.items(), 1):
        (height, width), points = geometries[image].shape, np.array([mark.point[::-1] for mark in marks])
        present = np.isfinite(points).all(1)
        low, high = points[present].min(0), points[present].max(0) + 1
        low, high = np.clip([low - MARGIN * (high - low), high + MARGIN * (high - low)], 0, [width, height])
        triples = (
            [*p, _VISIBLE] if there else [0, 0, _UNLABELLED] for p, there in zip(points.round(4).tolist(), present)
        )
        images.append({"id": number, "file_name": image, "width": width, "height": height})
        annotations.append(
            {
                "id": number,
                "image_id": number,
                "category_id": 1,
                "keypoints": [value for triple in triples for value in triple],
                "num_keypoints": int(present.sum()),
                "bbox": np.r_[low, high - low].round(2).tolist(),
                "area": round(float(np.prod(high - low)), 2),
                "iscrowd": 0,
            }
        )
    names = [mark.landmark for mark in next(iter(specimens.values()))]
    category = {"id": 1, "name": "specimen", "supercategory": "specimen", "keypoints": names, "skeleton": []}
    document = {"info": {}, "licenses": [], "images": images, "annotations": annotations, "categories": [category]}
    return json.dumps(document, indent=1) + "\n"
