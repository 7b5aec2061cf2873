"""The paper's pipeline (section 4): straighten, take a short list by multiscale PCA, re-rank it by the cascade."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np

from itk_pgreg.cascade.scoring import Curve
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.retrieval.comparison import compare, texture
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.ranking import Hit, merge
from itk_pgreg.retrieval.recipes import StripRecipe
from itk_pgreg.retrieval.straightening import straighten

COMPONENTS, MOST_EXAMPLES = 128, 600
RINGS, ITERATIONS = 4, 4
TRIMS = np.array(list(product(np.linspace(-0.3, 0.3, 13), repeat=2)))
"""How far a query's two ends may lie from a gallery image's, in lengths. The paper marks the feet by hand."""


def _layers(strip: np.ndarray) -> np.ndarray:
    return Pattern(strip, np.eye(3)).layers()


def _rows(trims: np.ndarray, length: int, every: int = 1) -> np.ndarray:
    """The rows ``(trims, n)`` that fill a strip once its ends have moved by `trims`. Beyond it they are -1."""
    places = np.linspace(trims[:, 0], 1 + trims[:, 1], length, axis=1)[:, every // 2 :: every]
    return np.where((places >= 0) & (places <= 1), np.rint(places * (length - 1)), -1).astype(int)


def responses(strip: np.ndarray, trims: np.ndarray, recipe: StripRecipe) -> np.ndarray:
    """First and second Gaussian derivatives at each scale, as a unit vector for each of the `trims`."""
    marks, parts = texture(_layers(strip), *recipe.texture), []
    marks -= marks.mean(1, keepdims=True)  # stripes along the body are the species', not the individual's
    for sigma in recipe.scales:
        first = gradient(smooth(marks, sigma))[:, 0]
        second = gradient(first).reshape(4, *strip.shape) * np.float32(sigma / 2)
        maps = np.concatenate([first, second[[0, 1, 3]]])[..., sigma // 2 :: sigma]
        rows = _rows(trims, len(strip), sigma)
        part = np.pad(np.concatenate(maps, 1), [(0, 1), (0, 0)])[rows].reshape(len(trims), -1)
        parts.append(part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-12))
    return np.hstack(parts) / np.float32(np.sqrt(len(recipe.scales)))


def _whole(strip: np.ndarray, recipe: StripRecipe) -> np.ndarray:
    return responses(strip, np.zeros((1, 2)), recipe)[0]


@dataclass(frozen=True)
class Strip:
    """A pattern, and the same straightened."""

    pattern: Pattern
    pixels: np.ndarray


@dataclass(frozen=True)
class StripGallery:
    """The straightened images, the principal `axes` of `examples` of them, and each image on those axes.

    The axes are taken about zero, which is the mean of a derivative, so that a gallery of one image has one.
    """

    strips: np.ndarray
    examples: int
    axes: np.ndarray
    projections: np.ndarray
    recipe: StripRecipe = StripRecipe()

    SHORTLIST: ClassVar[int] = 20
    CURVE: ClassVar[Curve] = Curve(0.8, 10.0)
    THRESHOLD: ClassVar[float] = 0.38

    @staticmethod
    def describe(pattern: Pattern, midline: np.ndarray | None, recipe: StripRecipe) -> Strip:
        return Strip(pattern, straighten(pattern, recipe, midline))

    @classmethod
    def build(cls, added: Sequence[Strip], recipe: StripRecipe, earlier: StripGallery | None = None) -> StripGallery:
        """The `added` images were described by `recipe`, as were those of an `earlier` gallery."""
        strips = np.array([*(earlier.strips if earlier else ()), *(item.pixels for item in added)])
        # A small gallery's axes span only its own images, so they are learnt again; a large one's stay.
        if earlier and earlier.examples == MOST_EXAMPLES:
            examples, axes, known = earlier.examples, earlier.axes, list(earlier.projections)
        else:
            examples, known = min(len(strips), MOST_EXAMPLES), []
            chosen = strips[np.linspace(0, len(strips) - 1, examples).astype(int)]
            axes = np.linalg.svd([_whole(strip, recipe) for strip in chosen], full_matrices=False)[2][:COMPONENTS]
        projections = known + [axes @ _whole(strip, recipe) for strip in strips[len(known) :]]
        return cls(strips, examples, axes, np.array(projections), recipe)

    def is_image(self, query: Strip, image: int) -> bool:
        return np.array_equal(query.pixels, self.strips[image])

    def rank(self, query: Strip, count: int, shortlist: int, curve: Curve, barred: Sequence[int] = ()) -> list[Hit]:
        """The best `count` images but for the `barred`. A midline has no head or tail, so both ways up are tried."""
        ways = query.pixels, query.pixels[::-1, ::-1]
        projected = np.concatenate([responses(way, TRIMS, self.recipe) @ self.axes.T for way in ways])
        cosines = projected @ self.projections.T
        cosines /= np.linalg.norm(self.projections, axis=1) + 1e-12
        order = np.argsort(-cosines.max(0), kind="stable")
        order, compared = order[~np.isin(order, barred)], []
        for image in order[:shortlist].tolist():
            way, trim = divmod(int(cosines[:, image].argmax()), len(TRIMS))
            trimmed = np.pad(ways[way], [(0, 1), (0, 0)])[_rows(TRIMS, len(query.pixels))[trim]]
            compared.append(self._compare(trimmed, image, curve))
        return merge(compared, order[shortlist:count])[:count]

    def _compare(self, strip: np.ndarray, image: int, curve: Curve) -> Hit:
        """The score is one less the weighted error: a correlation."""
        query = _layers(strip)
        comparison = compare(query, _layers(self.strips[image]), query[1], RINGS, ITERATIONS)
        return Hit(image, max(0.0, 1 - float(curve(comparison.errors))), comparison)
