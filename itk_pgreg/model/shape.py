"""A point distribution model of the object's dense points."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.components import principal_mixtures
from itk_pgreg.imaging import affine
from itk_pgreg.transforms.tps import Spline
from itk_pgreg.transforms.warp import Warp, grid_shape, node_field

MOST_MODES = 30


def mode_count(images: int) -> int:
    """Few enough modes that no one image can be rebuilt from them."""
    return min(MOST_MODES, images // 2 if images > 3 else 0)


def aligned(points: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """`points` ``(n, D)`` shifted, scaled, turned and, if need be, mirrored to fit `onto`."""
    mirrored = bool(np.linalg.det(affine.fit_affine(onto, points)) < 0)
    return affine.apply(np.linalg.inv(affine.fit_similarity(onto, points, mirrored=mirrored)), points)


def centroid_size(points: np.ndarray) -> float:
    return float(np.linalg.norm(points - points.mean(0)))


@dataclass(frozen=True)
class ShapeModel:
    """Shapes as ``mean + scores @ modes``, in frame pixels.

    Attributes
    ----------
    sites : ``(n, D)``, the frame points whose warped places make up a shape.
    mean : ``(n, D)``.
    modes : ``(k, n, D)``, orthogonal, each one standard deviation long, with its largest entry positive.
    explained : ``(k,)``, each mode's share of the variance.
    """

    sites: np.ndarray
    mean: np.ndarray
    modes: np.ndarray
    explained: np.ndarray

    @classmethod
    def learn(cls, sites: np.ndarray, shapes: np.ndarray) -> ShapeModel:
        """From each image's places of the `sites`, ``(images, n, D)``."""
        shapes = np.array([aligned(shape, sites) for shape in shapes])
        mean = shapes.mean(0)
        mixtures, explained = principal_mixtures(shapes - mean, np.ones(len(shapes)), mode_count(len(shapes)))
        return cls(sites, mean, np.tensordot(mixtures, shapes - mean, 1), explained)

    def scores(self, points: np.ndarray) -> np.ndarray:
        """A shape's place along each mode, in standard deviations."""
        return np.tensordot(self.modes, aligned(points, self.sites) - self.mean, 2) / (self.modes**2).sum((1, 2))

    def synthesise(self, scores: np.ndarray) -> np.ndarray:
        """The shape with these scores on the first modes."""
        return self.mean + np.tensordot(scores, self.modes[: len(scores)], 1)

    def warp(self, scores: np.ndarray, frame: tuple[int, ...]) -> Warp:
        """A smooth warp of the frame that moves the sites as these scores do."""
        few = slice(None, None, 1 + len(self.sites) // 400)
        spline = Spline(self.sites[few], (self.sites + self.synthesise(scores) - self.mean)[few])
        nodes = node_field(grid_shape(frame, 8.0), 8.0)
        positions = spline(affine.as_points(nodes)).T.reshape(nodes.shape)
        return Warp.from_positions(positions, 8.0, np.eye(len(frame) + 1)).unfolded()
