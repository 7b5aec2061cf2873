"""The region that an object covers, from how its colours differ from the ground's."""

import itertools

import numpy as np
lazy from scipy.cluster import vq

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.regions import main_regions

RIM = 0.04
"""The share of an image's side, at each edge, that is taken to be mostly ground."""
COLOURS = 32
SAMPLES = 4000
SHADE = 0.04
"""Colours this close are one colour, where the grey spans 1."""
SETTLED = SHADE / 400
"""The k-means ends when a step brings the pixels less than this much nearer to their colours."""
CERTAIN = 4.0
"""No colour alone gives greater log odds."""


def rim_of(shape: tuple[int, ...]) -> np.ndarray:
    width, rim = max(1, round(RIM * affine.side_of(shape))), np.ones(shape, bool)
    rim[(slice(width, -width),) * len(shape)] = False
    return rim


def vivid(image: np.ndarray) -> np.ndarray:
    """With hue counting for more than shade, which light changes."""
    return np.concatenate([image[:1], 3 * image[1:]])


def outline(image: np.ndarray, evidence: np.ndarray | None = None) -> np.ndarray:
    """Which pixels of `image` ``(channels, *shape)`` are the object's.

    `evidence` gives log odds from elsewhere. Without it, the object is whatever is commoner inside than at the rim.
    """
    image, rim = smooth(vivid(image), 0.8), rim_of(image.shape[1:])
    if evidence is not None:
        return main_regions(Palette(image).settle(chance_of(4 * evidence), evidence) > 0.5)
    ground = rim
    for _ in range(2):
        palette = Palette(_evenly_lit(image, ground))
        ratio = smooth(palette.log_ratio(np.ones(rim.shape), ground)[None], 1.5)[0]
        mask = main_regions(palette.settle(chance_of(4 * (ratio - 1)), np.float32(-1) - rim) > 0.5)
        ground = rim if mask.mean() > 0.9 else ~mask
    return mask


def chance_of(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def _evenly_lit(image: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Less the quadratic surface that fits the `ground` robustly: lenses and lamps darken the corners."""
    axes = [np.ones(ground.shape), *(axis / n - 0.5 for axis, n in zip(np.indices(ground.shape), ground.shape))]
    terms = np.array([(a * b).ravel() for a, b in itertools.combinations_with_replacement(axes, 2)], np.float32)
    some = np.flatnonzero(ground)[:: 1 + int(ground.sum()) // SAMPLES]
    design, values = terms[:, some].T, image.reshape(len(image), -1)[:, some].T
    fitted = np.median(values, 0)
    for _ in range(4):
        misses = ((values - fitted) ** 2).sum(1, keepdims=True)
        roots = 1 / (1 + misses / (6 * np.median(misses) + 1e-6))
        surface = np.linalg.lstsq(roots * design, roots * values, rcond=1e-4)[0]
        fitted = design @ surface
    return image - (surface.T @ terms).reshape(image.shape)


class Palette:
    """An image reduced to a few colours by k-means."""

    def __init__(self, image: np.ndarray) -> None:
        pixels = image.reshape(len(image), -1).T
        some = pixels[np.linspace(0, len(pixels) - 1, SAMPLES).astype(int)]
        centres = some[np.argsort(some.sum(1))[np.linspace(20, SAMPLES - 21, COLOURS).astype(int)]]
        centres = vq.kmeans(some, centres, thresh=SETTLED)[0]  # which drops the colours that no pixel has
        self.colours = vq.vq(pixels, centres)[0].reshape(image.shape[1:])
        self.likeness = np.exp(-0.5 * ((centres[:, None] - centres) ** 2).sum(2) / SHADE**2)

    def log_ratio(self, figure: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """How much likelier each pixel's colour is under the weights `figure` than under `ground`."""
        colours, count = self.colours.ravel(), len(self.likeness)
        counts = np.array([np.bincount(colours, each.ravel(), count) for each in (figure, ground)])
        shares = np.log(counts @ self.likeness / (counts.sum(1, keepdims=True) + 1e-9) + 1e-5)
        return np.clip(shares[0] - shares[1], -CERTAIN, CERTAIN).astype(np.float32)[self.colours]

    def settle(self, chance: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """Mean-field steps on each pixel's `chance` of being the object: its colour, the `evidence`, its neighbours."""
        for _ in range(4):
            odds = self.log_ratio(chance, 1 - chance) + evidence
            chance = chance_of(2 * smooth((odds + 4 * chance - 2)[None], 1.0)[0])
        return chance
