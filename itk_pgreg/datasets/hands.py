"""Articulated hand-like phantoms with known correspondence, as images or volumes."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth

# Each digit: where it starts across the wrist, its direction in radians from upright, and its bones' lengths.
_DIGITS = (
    (-0.085, -0.40, (0.20, 0.14, 0.09, 0.06)),
    (-0.035, -0.15, (0.23, 0.17, 0.12, 0.07)),
    (0.015, 0.06, (0.25, 0.19, 0.13, 0.075)),
    (0.065, 0.28, (0.25, 0.16, 0.11, 0.07)),
    (0.11, 0.85, (0.16, 0.12, 0.08)),
)
_Bone = tuple[np.ndarray, np.ndarray, float]


@dataclass(frozen=True)
class Phantom:
    """`pixels` of 8 bits, the `joints` ``(n, D)`` as indices, and `labels` that number the digits' bones."""

    pixels: np.ndarray
    joints: np.ndarray
    labels: np.ndarray


def _skeleton(dimension: int, spread: float, rng: np.random.Generator) -> tuple[list[_Bone], np.ndarray]:
    """Bones and joints about the origin, in a hand one unit long."""

    def point(y: float, x: float, z: float = 0.0) -> np.ndarray:
        return np.array([z, y, x][-dimension:])

    bones = [(point(0.60, -0.055), point(0.36, -0.06), 0.026), (point(0.60, 0.05), point(0.36, 0.055), 0.036)]
    bones += [
        (point(0.30, x - 0.012), point(0.295, x + 0.012), r) for x, r in ((-0.07, 0.016), (0, 0.024), (0.07, 0.019))
    ]
    joints, fan = [bones[0][1], bones[1][1]], spread * rng.normal(0, 0.18)
    for across, direction, lengths in _DIGITS:
        joint, angle, lift = point(0.25 + 0.3 * across**2, across), direction * (1 + fan), spread * rng.normal(0, 0.12)
        joints.append(joint)
        for k, length in enumerate(lengths):
            angle += spread * rng.normal(0, 0.045 if k == 1 else 0.02)
            heading = point(-np.cos(angle), np.sin(angle), lift * min(k, 1))
            heading /= np.linalg.norm(heading)
            end, radius = joint + heading * length * (1 + spread * rng.normal(0, 0.04)), 0.02 - 0.002 * k
            bones.append((joint + heading * (radius + 0.003), end - heading * (radius + 0.003), radius))
            joints.append(joint := end)
    return bones, np.array(joints)


def phantom(rng: np.random.Generator, size: int = 320, dimension: int = 2, spread: float = 1.0) -> Phantom:
    """One hand, `size` pixels a side. `spread` scales how much pose and proportions vary."""
    bones, joints = _skeleton(dimension, spread, rng)
    scale, thickness = 0.8 * size * (1 + rng.normal(0, 0.04)), 1 + 0.3 * (dimension - 2)
    pose = affine.matrix(
        scale * affine.rotation(rng.normal(0, 0.08), dimension), size * rng.normal(0.5, 0.015, dimension)
    )
    dense, flesh = np.zeros((2, *(size,) * dimension), np.float32)
    labels = np.zeros(dense.shape, np.uint8)
    for number, (first, last, radius) in enumerate(bones, 1):
        (first, last), radius = affine.apply(pose, np.array([first, last])), radius * scale * thickness
        reach = radius + 0.022 * scale
        low, high = np.minimum(first, last) - reach - 2, np.maximum(first, last) + reach + 3
        box = tuple(slice(*np.clip([a, b], 0, size).astype(int)) for a, b in zip(low, high))
        offsets = np.moveaxis(np.mgrid[box], 0, -1) - first
        along = np.clip(offsets @ (last - first) / ((last - first) ** 2).sum(), 0, 1)
        distance = np.linalg.norm(offsets - along[..., None] * (last - first), axis=-1)
        depth = radius * (1 - 1.5 * along * (1 - along)) - distance  # a bone is narrowest at its middle
        dense[box] = np.maximum(dense[box], np.clip(depth + 0.5, 0, 1) * (0.7 + 0.3 * np.exp(-(depth**2) / radius)))
        flesh[box] = np.maximum(flesh[box], np.clip((reach - distance) / (0.012 * scale), 0, 1))
        labels[box][depth > 0] = number
    shade = np.linspace(0, rng.normal(0, 0.08), size, dtype=np.float32)
    image = smooth((rng.uniform(0.15, 0.25) * flesh + rng.uniform(0.35, 0.5) * dense)[None], 0.6)[0] + shade + 0.18
    image += 0.012 * rng.standard_normal(image.shape, np.float32)
    return Phantom(np.clip(255 * image, 0, 255).astype(np.uint8), affine.apply(pose, joints), labels)
