"""The cascade between two patterns that already lie roughly on each other."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.cascade.alignment import cascade_stages, error_sequence, run_stages
from itk_pgreg.cascade.descent import Pair
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.retrieval.pattern import blur_inside
from itk_pgreg.transforms.warp import Warp

TEXTURE = (0.8, 3.5, 4.0, 0.3)
"""The `texture` that the cascade aligns. It is made anew from both patterns, so no stored array depends on it."""


@dataclass(frozen=True)
class Comparison:
    """The error sequence of a pair, and the compared region of each as bytes, aligned to each other.

    An error of 0 is a perfect fit, and 1 is that of unrelated patterns.
    """

    errors: np.ndarray
    query: np.ndarray
    candidate: np.ndarray


def texture(layers: np.ndarray, inner: float, outer: float, reach: float, floor: float) -> np.ndarray:
    """The marks of a body, free of shading and contrast, with a variance of about a half. Zero off the body.

    The band between two blurs is divided by its energy within `reach`, plus the share `floor` of its mean energy.
    """
    inside = layers[1]
    band = (blur_inside(layers, inner) - blur_inside(layers, outer)) * inside
    energy = blur_inside(np.stack([band**2, inside]), reach)
    band /= np.sqrt(energy + floor * np.vdot(band, band) / (inside.sum() + 1) + 1e-10)
    return band[None] / np.sqrt(2 * np.vdot(band, band) / (inside.sum() + 1) + 1e-10)


def compare(query: np.ndarray, candidate: np.ndarray, weights: np.ndarray, rings: int, iterations: int) -> Comparison:
    """Align the `Pattern.layers` of a candidate to the query's, which lie on the same grid."""
    template, target = (Picture((texture(layers, *TEXTURE),), np.eye(3)) for layers in (candidate, query))
    stages = cascade_stages(target, rings, iterations)
    start = Warp.from_affine(np.eye(3), target.shape, stages[0].spacing)
    bands = list(run_stages(Pair(template, target, (weights[None],)), start, stages))
    # A small region resolves fewer rings; the missing ones have nothing to remove.
    errors = np.minimum(error_sequence(bands), 2)
    errors = np.pad(errors, (0, 1 + (rings + 1) * iterations - len(errors)), "edge")
    aligned, inside = bands[-1].warp.view(Picture((candidate[:1],), np.eye(3)), target.shape)
    shade = 255 * (0.35 + 0.65 * np.minimum(1, 2 * smooth(weights[None], 1.0)[0]))
    return Comparison(errors, (query[0] * shade).astype(np.uint8), (aligned[0] * inside * shade).astype(np.uint8))
