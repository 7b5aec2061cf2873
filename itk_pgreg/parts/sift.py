"""SIFT parts (thesis, 3.2.2): descriptors at edge and symmetry points, kept if they match there and back."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging.contrast import energy_of, normalise
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.parts.candidates import CANDIDATES, MISSING, Candidates
from itk_pgreg.parts.search import ABSENT, REACH

STEPS = (2.8, 4.0, 5.6)
"""Frame pixels in a pixel of the view at each scale: ``s0 * sqrt(2)**i``."""
RADIUS = 9.0
"""Half the side of a descriptor's window, in pixels of its view."""
JURY = 24
RETURN = 2.5
"""A backward match within this many pixels of its view has come home."""


@dataclass(frozen=True)
class Keypoints:
    """Interest points ``(n, 2)`` of one view, in its pixels, and their unit-length descriptors."""

    points: np.ndarray
    descriptors: np.ndarray


def keypoints(values: np.ndarray, inside: np.ndarray) -> Keypoints:
    """Ridges of edge strength, thinned to a chequerboard, and its hollows, which lie midway between edges."""
    grey = values[:1]
    slopes = gradient(smooth(grey, 0.8))[:, 0]
    strength = np.sqrt(energy_of(slopes))
    contrast = energy_of(normalise(slopes, inside, 3.0, 1.0))
    edge, calm = strength[0], smooth(strength, 1.2)[0]
    on_edge = (edge >= cv2.dilate(edge, np.ones((1, 3)))) | (edge >= cv2.dilate(edge, np.ones((3, 1))))
    on_edge &= (np.indices(edge.shape).sum(0) % 2 == 0) & (contrast[0] > 0.3)
    between = (calm <= cv2.erode(calm, np.ones((3, 3)))) & (smooth(contrast, 3.0)[0] > 0.15)
    points = np.argwhere(on_edge | between)
    # The images are posed already, so the descriptors stay upright. A window is six times a keypoint's size.
    places = [cv2.KeyPoint(float(x), float(y), RADIUS / 3, 0) for y, x in points]
    band = grey[0] - smooth(grey, 8.0)[0]  # eight bits would lose faint detail beside a broad shading
    pixels = np.clip(128 + band * (40 / (band.std() + 1e-9)), 0, 255).astype(np.uint8)
    descriptors = cv2.SIFT_create(sigma=0.8).compute(pixels, places)[1] if places else np.zeros((0, 128), np.float32)
    return Keypoints(points.astype(np.float32), np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-9)))


def _distances(wanted: Keypoints, among: Keypoints, reach: float) -> np.ndarray:
    """Descriptor distances ``(wanted, among)``; the greatest possible where the points are too far apart."""
    near = np.abs(wanted.points[:, None, 0] - among.points[:, 0]) < reach
    near &= np.abs(wanted.points[:, None, 1] - among.points[:, 1]) < reach
    return np.sqrt(np.maximum(2 - 2 * (wanted.descriptors @ among.descriptors.T) * near, 0))


def forward_backward(reference: Keypoints, other: Keypoints, reach: float) -> np.ndarray:
    """For each reference point, whether the best match of its best match is itself (the thesis's algorithm 1)."""
    if not len(other.points) or not len(reference.points):
        return np.zeros(len(reference.points), bool)
    distances = _distances(reference, other, reach)
    back = distances.argmin(0)[distances.argmin(1)]
    return np.linalg.norm(reference.points[back] - reference.points, axis=1) <= RETURN


def _nearest(parts: Keypoints, other: Keypoints, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Each part's best separate matches, and their distances."""
    points, costs = (
        np.zeros((len(parts.points), CANDIDATES, 2), np.float32),
        np.full((len(parts.points), CANDIDATES), 2.0),
    )
    if len(other.points):
        distances, rows = _distances(parts, other, reach), np.arange(len(points))
        for k in range(MISSING):
            best = distances.argmin(1)
            points[:, k], costs[:, k] = other.points[best], distances[rows, best]
            y, x = (np.abs(other.points[:, axis] - points[:, k, axis, None]) for axis in range(2))
            distances[(y < RETURN) & (x < RETURN)] = 2
    return points, costs


def find_sift(
    scales: Sequence[Sequence[Keypoints]], reference: int, region: np.ndarray, count: int, workers: Workers
) -> Candidates:
    """About `count` parts from the reference, inside a `region` of the frame. `scales` has a row for each step."""
    found = []
    for step, images in zip(STEPS, scales):
        own, reach = images[reference], REACH * np.sqrt(region.size) / step
        jury = [image for k, image in enumerate(images[:JURY]) if k != reference]
        passed = np.mean(workers.map(forward_backward, [own] * len(jury), jury, [reach] * len(jury)), 0)
        passed *= region[tuple((own.points * step).astype(int).T)]
        # The thesis keeps all that pass in half the images. We keep the best that are apart, for coverage.
        gap = 0.6 * np.sqrt(region.sum() * len(STEPS) / count) / step
        kept: list[int] = []
        for k in np.argsort(-passed, kind="stable")[: int((passed > 0.2).sum())]:
            if not kept or np.linalg.norm(own.points[kept] - own.points[k], axis=1).min() > gap:
                kept.append(k)
        parts = Keypoints(own.points[kept], own.descriptors[kept])
        points, costs = map(np.array, zip(*workers.map(_nearest, [parts] * len(images), images, [reach] * len(images))))
        best = np.delete(costs[:, :, 0], reference, 0)
        costs = np.maximum((costs - np.median(best, 0)[:, None]) / (best.std(0)[:, None] + 0.03), -3)
        costs[..., MISSING] = ABSENT
        found.append((parts.points * step, np.full(len(kept), RADIUS * step), passed[kept], points * step, costs))
    sites, radii, passed = (np.concatenate([row[k] for row in found]) for k in range(3))
    points, costs = (np.concatenate([row[k] for row in found], 1).astype(np.float32) for k in (3, 4))
    return Candidates(sites.astype(float), radii, points, costs, passed)
