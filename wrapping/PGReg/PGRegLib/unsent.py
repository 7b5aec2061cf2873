"""Points that were placed or moved by hand and not sent, while their image is out of the scene.

They wait in hidden point lists, so Slicer treats them like any other unsaved work, and saves them with the scene.
"""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from PGRegLib import nodes

Points = list[tuple[str, np.ndarray]]
"""Labels, which the user may have repeated, with places in pixels."""

RESULT, IMAGE, TO_PIXELS = "PGReg.unsent.result", "PGReg.unsent.image", "PGReg.unsent.toPixels"


def keep(scene: Any, result: str, image: str, points: Points, pixel_to_ras: np.ndarray) -> None:
    """The frame is stored too, because the image may come back in another: from its file, or as a loaded volume."""
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", f"Unsent points of {image}")
    node.CreateDefaultDisplayNodes()
    node.SetDisplayVisibility(False)
    node.SetAttribute(RESULT, result)
    # Slicer's scene files cannot hold every character in an attribute.
    node.SetAttribute(IMAGE, quote(image))
    node.SetAttribute(TO_PIXELS, json.dumps(np.linalg.inv(pixel_to_ras).tolist()))
    for label, point in points:
        node.AddControlPoint(nodes.moved(pixel_to_ras, point).tolist(), label)


def _of_result(scene: Any, result: str) -> list[Any]:
    return [node for node in scene.GetNodesByClass("vtkMRMLMarkupsFiducialNode") if node.GetAttribute(RESULT) == result]


def images(scene: Any, result: str) -> list[str]:
    return sorted({unquote(node.GetAttribute(IMAGE)) for node in _of_result(scene, result)})


def lists(scene: Any, result: str, image: str) -> list[Any]:
    return [node for node in _of_result(scene, result) if node.GetAttribute(IMAGE) == quote(image)]


def laid_over(landmarks: dict[str, np.ndarray], kept: Sequence[Any]) -> Points:
    """`landmarks`, each replaced by the first point of the `kept` lists that has its label, and then the others."""
    replaced, added = {}, []
    for node in kept:
        to_pixels = np.array(json.loads(node.GetAttribute(TO_PIXELS)))
        for k in range(node.GetNumberOfControlPoints()):
            label = node.GetNthControlPointLabel(k)
            point = nodes.moved(to_pixels, np.array(node.GetNthControlPointPosition(k)))
            if label in landmarks and label not in replaced:
                replaced[label] = point
            else:
                added.append((label, point))
    return [*(landmarks | replaced).items(), *added]
