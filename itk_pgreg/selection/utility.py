"""The description length of a set under a sparse correspondence (thesis, equation 3.3)."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import gradient
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.transforms import tps
from itk_pgreg.transforms.warp import grid_shape, node_field

JUDGES = 16
"""How many images a model is judged on."""
CELL = 4
SLACK = 0.004


def volume_ratios(positions: np.ndarray, spacing: float) -> np.ndarray:
    """The Jacobian determinant at the inner nodes of maps ``(n, D, *grid)``, repeated out to the edges."""
    dimension = positions.shape[1]
    slopes = gradient(positions.reshape(-1, *positions.shape[2:])).reshape(dimension, *positions.shape) / spacing
    inner = slopes[(..., *(slice(1, -1),) * dimension)]
    determinant = sum(
        np.linalg.det(np.eye(dimension)[list(order)]) * math.prod(inner[axis, :, k] for axis, k in enumerate(order))
        for order in itertools.permutations(range(dimension))
    )
    return np.pad(np.asarray(determinant, np.float32), [(0, 0)] + [(1, 1)] * dimension, "edge")


def saving(views: np.ndarray, volumes: np.ndarray) -> float:
    """How much shorter the mean of `views` ``(n, channels, *shape)`` makes their description, per image pixel.

    The thesis sums ``|I - mean|`` over each image's own pixels, so that every model explains the same ones.
    Summing in the frame, with `volumes` as the change of variables, is the same integral. A pixel that the
    frame misses is described by zero, so it saves nothing.
    """
    return float(((np.abs(views) - np.abs(views - views.mean(0))).sum(1) * volumes).mean())


class Utility:
    """Scores models on posed feature `images`, which have a pixel for every `step` of the frame. Lower is better."""

    def __init__(self, images: Sequence[np.ndarray], sites: np.ndarray, step: float) -> None:
        self.images, shape = images[:JUDGES], images[0].shape[1:]
        self.side, self.step = step * affine.side_of(shape), step
        self.nodes = node_field(grid_shape(shape, CELL), CELL)
        self.centres = sites / self.side
        self.design = tps.design_matrix(affine.as_points(self.nodes) * step / self.side, self.centres)
        self.baseline = float(np.mean([np.abs(image).sum(0).mean() for image in self.images]))

    def __call__(self, parts: np.ndarray, points: np.ndarray, found: np.ndarray) -> float:
        """`points` ``(images, m, D)`` are the matches of `parts`, of which `found` ``(images, m)`` are real."""
        count, centres = len(self.images), self.centres[parts]
        design = self.design[:, np.r_[parts, len(self.centres) : self.design.shape[1]]]
        fitted = tps.coefficients(centres, points[:count] / self.side - centres, SLACK / (found[:count] + 1e-6))
        moves = (design @ fitted * (self.side / self.step)).transpose(0, 2, 1).reshape(count, *self.nodes.shape)
        positions = self.nodes + moves.astype(np.float32)
        shape = self.images[0].shape[1:]
        volumes = spread(np.clip(volume_ratios(positions, CELL), 0, 2), shape, 1 / CELL)
        views = np.array([sample(*pair) for pair in zip(self.images, spread(positions, shape, 1 / CELL))])
        return self.baseline - saving(views, volumes)
