"""A scene that is the same in every image: the camera and the apparatus keep still, and only the object moves."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import smooth

WITNESSES = 20
SHADOW = 0.6
"""A shadow leaves at least this share of the light."""
SAME = 0.9
"""Fine detail that correlates this well between two images, with no alignment, is one and the same thing."""
STILL = 0.3
"""The share of an image's detail that must keep still before it can mislead a registration."""


def _detail(image: np.ndarray) -> np.ndarray:
    fine = smooth(image, 0.6)
    return fine - smooth(fine, 1.5)


def _still_share(first: np.ndarray, second: np.ndarray) -> float:
    a, b = _detail(first[:1])[0], _detail(second[:1])[0]
    cross, own, other = smooth(np.stack([a * b, a * a, b * b]), 3.0, step=2)
    strength = (own * other) ** 0.25
    return float((strength * (cross > SAME * strength**2)).sum() / (strength.sum() + 1e-12))


def shows(image: np.ndarray, scene: np.ndarray) -> bool:
    return image.shape == scene.shape and _still_share(image, scene) > STILL / 2


def still_images(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Some of `images` that show one scene, or none if most of them do not."""
    shape, count = Counter(image.shape for image in images).most_common(1)[0]
    alike = [image for image in images if image.shape == shape][:WITNESSES]
    if count < max(4, 0.6 * len(images)) or np.median(list(map(_still_share, alike[:5], alike[1:]))) < STILL:
        return []
    return alike


def lit_like(image: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """`image` with the gain and offset that make each channel match the `scene` wherever it can."""
    some = slice(None, None, 1 + scene[0].size // 3000)
    x, y = (each.reshape(len(each), -1)[:, some] for each in (image, scene))
    gain, offset = np.ones((len(x), 1)), np.median(y - x, 1, keepdims=True)
    for _ in range(6):
        misses = ((gain * x + offset - y) ** 2).sum(0)
        weights = 1 / (1 + misses / (4 * np.percentile(misses, 30) + 1e-8)) ** 2
        mean_x, mean_y = (np.average(each, 1, weights)[:, None] for each in (x, y))
        gain = np.sqrt((((y - mean_y) ** 2) @ weights + 1e-6) / (((x - mean_x) ** 2) @ weights + 1e-6))[:, None]
        offset = mean_y - gain * mean_x
    return (np.float32(gain) * image.reshape(len(x), -1) + np.float32(offset)).reshape(image.shape)


def empty_scene(images: Sequence[np.ndarray]) -> np.ndarray:
    """The scene without the object. At each pixel it is the mean of the images that repeat each other there.

    A median would hold the object wherever that lies in half of the images.
    """
    images = [lit_like(image, images[0]) for image in images]
    detail = [smooth(energy_of(_detail(image)), 2.0)[0] for image in images]
    weights = np.zeros((len(images), *detail[0].shape), np.float32)
    for a, b in itertools.combinations(range(len(images)), 2):
        miss = smooth(energy_of(images[a] - images[b]), 2.0)[0]
        likeness = np.square(np.square((np.minimum(detail[a], detail[b]) + 1e-4) / (miss + 1e-4)))
        weights[a] += likeness
        weights[b] += likeness
    return np.einsum("n...,nc...->c...", weights / weights.sum(0), np.array(images))


def intrusion(image: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """The log odds that each pixel of `image` shows something other than the `scene` or a shadow on it."""
    image, scene = smooth(lit_like(image, scene), 0.5), smooth(scene, 0.5)
    cross, power = smooth(np.stack([(image * scene).sum(0), energy_of(scene)[0]]), 1.0)
    miss = smooth(energy_of(image - np.clip(cross / (power + 1e-6), SHADOW, 1) * scene), 0.7)[0]
    noise, detail = np.percentile(miss, 25) + 1e-5, smooth(energy_of(_detail(scene)), 1.5)[0]
    # A plain place may be the object's own middle, so a match there says less than a match of detail.
    odds = np.log(miss / (8 * noise + 0.1 * detail) + 1e-6)
    return np.clip(3 * odds, -1.5 - 4.5 * detail / (detail + 3 * noise), 3).astype(np.float32)


def cover_share(change: np.ndarray, mask: np.ndarray) -> float:
    """How much of the `change` from the scene under `mask` is one way.

    It is near 1 where an object covers the scene, and near 0 where the scene itself has bent, as a beating heart does.
    """
    values = change[:, mask]
    return float(np.linalg.norm(values.sum(1)) / (np.linalg.norm(values, axis=0).sum() + 1e-9))
