"""Generated animals, for trying recognition without photographs."""

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.sampling import sample

SKIN = (128, 48)


def skin(individual: int) -> np.ndarray:
    """The blotches of one animal, from 0 (none) to 1, on a `SKIN` grid. The same number gives the same skin."""
    noise = np.random.default_rng([individual, 1]).standard_normal((1, *SKIN), np.float32)
    band = smooth(noise, 1.8) - smooth(noise, 3.6)
    return np.clip(2 * (band[0] / band.std() - 0.4), 0, 1)


def _photographed(individual: int, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The grey at `places` on the skin, which is stretched unevenly, lit unevenly and noisy."""
    waves = sample(rng.standard_normal((3, 4, 2)), places * (np.array([3, 1]) / SKIN)[:, None, None])
    blotches = sample(skin(individual)[None], places + 2 * waves[:2])[0]
    return (170 - 110 * blotches) * (1 + 0.12 * waves[2]) + 6 * rng.standard_normal(blotches.shape, np.float32)


def belly(individual: int, rng: np.random.Generator) -> np.ndarray:
    """A close crop of an animal, either way up, as bytes."""
    centre = (np.array(SKIN) - 1) / 2
    linear = affine.rotation(rng.normal(0, 0.04) + np.pi * rng.integers(2), 2) * rng.uniform(0.85, 1, 2)
    places = affine.grid_field(affine.matrix(linear, centre - linear @ centre), SKIN)
    return np.clip(_photographed(individual, places, rng), 0, 255).astype(np.uint8)


def animal(individual: int, rng: np.random.Generator, size: int = 240) -> tuple[np.ndarray, np.ndarray]:
    """A bent body in any direction on a plain backdrop, as bytes, and its midline ``(n, 2)`` of ``(x, y)``."""
    scale, heading = size / SKIN[0] * rng.uniform(0.65, 0.85), np.exp(2j * np.pi * rng.random())
    radius = SKIN[0] / (rng.uniform(0.3, 1.3) * rng.choice([-1, 1]))
    y, x = np.indices((size, size)) - size / 2
    around = 1 + (x + 1j * y) / (heading * scale * radius)  # the midline is an arc of the unit circle
    along, across = radius * np.angle(around), radius * (np.abs(around) - 1)
    grey = _photographed(individual, np.array([along + SKIN[0] / 2, across + SKIN[1] / 2]), rng)
    body = (2 * along / SKIN[0]) ** 6 + (2.2 * across / SKIN[1]) ** 2 < 1
    arc = (np.exp(1j * np.linspace(-0.4, 0.4, 5) * SKIN[0] / radius) - 1) * heading * scale * radius
    return np.where(body, np.clip(grey, 25, 255), 10).astype(np.uint8), np.c_[arc.real, arc.imag] + size / 2
