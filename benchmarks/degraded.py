"""Worse copies of a photograph of an animal on a plain backdrop, as they come from the field.

Each takes ``(rows, columns, 3)`` from 0 to 255 and the body's mask, and returns both. Lengths are shares of the
square root of the body's area, and every strength is drawn anew for each photograph.
"""

import io

import numpy as np
from PIL import Image
from scipy import ndimage


def _size(body):
    return np.sqrt(body.sum())


def _noise(shape, sigma, rng):
    step = max(1, int(np.min(sigma) / 2))
    coarse = ndimage.gaussian_filter(rng.standard_normal(np.array(shape) // step, np.float32), np.divide(sigma, step))
    noise = np.array(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BILINEAR))
    return noise / noise.std()


def _belly(body):
    """The middle of the trunk, where the body is thickest, as (row, column)."""
    thickness = ndimage.uniform_filter(ndimage.uniform_filter(body * 1.0, int(_size(body) / 2)), int(_size(body) / 2))
    return np.array(np.unravel_index(thickness.argmax(), body.shape))


def _cropped(image, body, low, high):
    window = tuple(slice(max(0, int(a)), int(b)) for a, b in zip(low, high))
    return image[window], body[window]


def blur(image, body, rng, strength=1.0):
    """Out of focus, and shaken along one axis."""
    sigmas = strength * _size(body) * rng.uniform(0.006, 0.02) * rng.permutation([1, 1.5])
    return ndimage.gaussian_filter(image, (*sigmas, 0)) + rng.normal(0, 2, image.shape) * body[..., None], body


def glare(image, body, rng, strength=1.0):
    """Wet skin: white flecks in patches, over a sheen."""
    patches = _noise(body.shape, 0.1 * _size(body), rng)
    flecks = _noise(body.shape, _size(body) * rng.permutation([0.01, 0.025]), rng)
    white = np.clip(flecks + 0.7 * patches - rng.uniform(0.7, 1.4) / strength, 0, 1) + 0.12 * np.clip(patches, 0, 2)
    return image + (255 - image) * (np.minimum(white, 1) * body)[..., None], body


def small(image, body, rng, strength=1.0):
    """A few pixels across each spot, in a poor JPEG."""
    shape = np.rint(np.array(body.shape[::-1]) * min(1, rng.uniform(35, 60) / strength / _size(body))).astype(int)
    stored = io.BytesIO()
    as_picture(image).resize(shape.tolist(), Image.Resampling.LANCZOS).save(stored, "JPEG", quality=60)
    return np.array(Image.open(stored), np.float32), np.array(Image.fromarray(body).resize(shape.tolist()))


def partial(image, body, rng, strength=1.0):
    """A window on some of the trunk."""
    centre = _belly(body) + rng.uniform(-0.2, 0.2, 2) * _size(body)
    half = rng.uniform(0.25, 0.45, 2) * _size(body) / strength
    return _cropped(image, body, centre - half, centre + half)


def loose(image, body, rng, strength=1.0):
    """Uncut, on mottled ground of any colour, whose marks are about as large and as bold as the spots."""
    margins = (rng.uniform(0, 0.15 * strength, (2, 2)) * len(body)).astype(int).tolist()
    image, body = np.pad(image, [*margins, (0, 0)]), np.pad(body, margins)
    marks = np.tanh(2 * _noise(body.shape, _size(body) * rng.uniform(0.012, 0.04), rng))
    tints = np.stack([_noise(body.shape, 0.15 * _size(body), rng) for _ in range(3)], -1)
    ground = (rng.uniform(70, 150) + rng.normal(0, 15, 3) + 8 * tints) * (1 + 0.4 * strength * marks[..., None])
    return np.where(body[..., None], image, ground), body


def tray(image, body, rng, strength=1.0):
    """Uncut, on a pale tray with the same stains in every photograph."""
    stains = np.clip(_noise(body.shape, 0.006 * len(body), np.random.default_rng(0)) - 1.5, 0, 1)
    stains = ndimage.shift(stains, rng.uniform(-0.05, 0.05, 2) * len(body), order=1, mode="mirror")
    ground = np.array([190, 195, 200]) * (1 - 0.6 * stains + 0.06 * _noise(body.shape, 40, rng))[..., None]
    return np.where(body[..., None], image, ground), body


def mixed(image, body, rng):
    """A loose crop, and milder forms of glare, blur, a partial view and a small size, all at once."""
    for change, strength in (glare, 0.7), (loose, 0.6), (blur, 0.5), (small, 0.55), (partial, 0.5):
        image, body = change(image, body, rng, strength)
    return image, body


CHANGES = {change.__name__: change for change in (blur, glare, small, partial, loose, tray, mixed)}


def as_picture(image):
    return Image.fromarray(np.clip(image, 0, 255).astype(np.uint8))


def degraded(path, change, seed):
    """The photograph at `path`, whose name is a number, after one of the `CHANGES`."""
    image = np.array(Image.open(path).convert("RGB"), np.float32)
    body = ndimage.binary_fill_holes((image != image[0, 0]).any(-1))
    return np.array(as_picture(CHANGES[change](image, body, np.random.default_rng([seed, int(path.stem)]))[0]))
