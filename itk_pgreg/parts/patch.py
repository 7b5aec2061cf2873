"""Patch parts (thesis, 3.2.1): a mean and a spread of the features over a disc."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from itk_pgreg.features.defaults import patch_source
from itk_pgreg.features.source import FeatureSource
from itk_pgreg.imaging import affine

ANGLES = (0, -0.25, 0.25, -0.5, 0.5)
SCALES = (1, 0.85, 1.18)
MISS = 0.6
"""How far a sample usually is from the mean."""
BATCH = 16
"""The samples of this many parts fit in a core's cache."""


@dataclass(frozen=True)
class PatchRecipe:
    """What a patch is made of.

    Attributes
    ----------
    radius : of the largest part, in pixels of the view in which parts are sought.
    step : frame pixels in a pixel of that view.
    stride : a patch is sampled at every so many pixels, which is also the grid of the coarse search.
    """

    dimension: int
    source: FeatureSource
    radius: int
    step: int = 2
    stride: int = 2

    @classmethod
    def usual(cls, dimension: int) -> PatchRecipe:
        return cls(dimension, patch_source(dimension), radius=12 if dimension == 2 else 6)

    @cached_property
    def lattice(self) -> np.ndarray:
        """Where the largest part is sampled, ``(n, D)`` from the centre outward: a smaller one takes the first few."""
        half = self.radius // self.stride
        points = affine.as_points(np.indices((2 * half + 1,) * self.dimension)) - half
        order = np.argsort((points**2).sum(1), kind="stable")
        return self.stride * points[order[(points[order] ** 2).sum(1) <= half**2 + half]]

    def sample_count(self, radii: np.ndarray) -> np.ndarray:
        """How many points of the lattice lie in discs of these radii."""
        return np.searchsorted(np.linalg.norm(self.lattice, axis=1), radii + 1.0)


@cache
def part_poses(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The turns and scales of a part, ``(poses, D, D)``, and for each the four nearest others.

    The identity comes first, then the plain turns, which are all that the coarse search tries.
    """
    planes = list(itertools.combinations(range(dimension), 2))
    angles = ANGLES[1:] if dimension == 2 else ANGLES[1:3]
    turns = [np.eye(dimension)] + [affine.rotation(a, dimension, plane) for a in angles for plane in planes]
    poses = np.array([scale * turn for scale in SCALES for turn in turns])
    distances = np.linalg.norm(poses[:, None] - poses, axis=(2, 3))
    return poses, np.ascontiguousarray(np.argsort(distances, kind="stable")[:, 1:5])


def _estimate(
    samples: np.ndarray, counts: np.ndarray, hidden: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `PatchParts` fields of parts that use the first `counts` of the lattice points in `samples`."""
    used = np.broadcast_to((np.arange(samples.shape[2]) < counts[:, None])[..., None], samples.shape[1:])
    used = used.astype(np.float32)
    count = used.sum((1, 2), keepdims=True)
    samples = used * (samples - (samples * used).sum((2, 3), keepdims=True) / count)
    samples /= np.sqrt((samples**2).sum((2, 3), keepdims=True) / count + 0.01)
    mean = samples.mean(0)
    misses = np.abs(samples - mean)
    if hidden is not None:  # a blank sample would pass for a perfect match
        misses += np.float32(MISS) * hidden * used
    # Few examples understate the spread, so it is drawn toward a constant.
    spread = (misses.sum(0) + 6 * MISS) / (len(samples) - 1 + 6)
    weight = used / (spread * count)
    costs = (misses * weight).sum((2, 3))
    beta = 1 / np.sqrt(((len(samples) - 1) * costs.var(0) + 20 * 0.1**2) / (len(samples) - 1 + 20))
    # A spread is a mean absolute miss, so a true match's fit is about 1 before it is scaled by beta.
    return mean, weight * beta[:, None, None], beta


@dataclass(frozen=True)
class PatchParts:
    """A set of parts. Lengths are pixels of the view in which they are sought.

    Attributes
    ----------
    sites : ``(parts, D)``, the usual places.
    radii : ``(parts,)``.
    mean, weight : ``(parts, lattice points, channels)``; the weight is ``beta / sigma`` of equation 3.5.
    usual : ``(parts,)``, the cost of a typical true match.
    """

    recipe: PatchRecipe
    sites: np.ndarray
    radii: np.ndarray
    mean: np.ndarray
    weight: np.ndarray
    usual: np.ndarray

    @classmethod
    def learn(
        cls,
        recipe: PatchRecipe,
        sites: np.ndarray,
        radii: np.ndarray,
        samples: Sequence[np.ndarray],
        mapper: Callable = map,
        hidden: np.ndarray | None = None,
    ) -> PatchParts:
        """Estimate the parts from each example's `samples` ``(parts, lattice points, channels)``.

        `hidden` ``(parts, lattice points, 1)`` is the share of the examples in which a sample has been blanked.
        """
        counts = recipe.sample_count(radii)

        def some(first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            chosen = slice(first, first + BATCH)
            examples = np.array([example[chosen] for example in samples], np.float32)
            return _estimate(examples, counts[chosen], None if hidden is None else hidden[chosen])

        return cls(recipe, sites, radii, *map(np.concatenate, zip(*mapper(some, range(0, len(sites), BATCH)))))

    def squares(self) -> np.ndarray:
        """The means as little images with a pixel for each sample: ``(parts, channels, *side)``."""
        dimension, stride = self.recipe.dimension, self.recipe.stride
        half = self.recipe.radius // stride + 1
        squares = np.zeros((len(self.mean), self.mean.shape[2], *(2 * half + 1,) * dimension), np.float32)
        squares[(..., *(self.recipe.lattice // stride + half).T)] = self.mean.transpose(0, 2, 1)
        return squares

    def localisability(self) -> np.ndarray:
        """Equation 3.6: the least that the mean patch changes when it slides one or two samples in any direction."""
        squares, dimension = self.squares(), self.sites.shape[1]
        axes, changes = tuple(range(2, 2 + dimension)), []
        for shift in itertools.product(range(-2, 3), repeat=dimension):
            if shift > (0,) * dimension and np.linalg.norm(shift) <= 2.3:
                moved = np.roll(squares, shift, axes)
                both = (moved != 0) & (squares != 0)
                change = (np.abs(moved - squares) * both).sum((1, *axes))
                changes.append(change / np.maximum(both.sum((1, *axes)), 1))
        return np.min(changes, 0)
