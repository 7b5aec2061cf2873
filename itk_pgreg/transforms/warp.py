"""The one dense transform: an affine map after a displacement that is linear between grid nodes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.transforms.folds import smallest_jacobians
from itk_pgreg.transforms.inversion import solve_displaced


def grid_shape(frame: Sequence[int], spacing: float) -> tuple[int, ...]:
    """The nodes, `spacing` apart from index 0, that cover a frame."""
    return tuple(int(np.ceil((n - 1) / spacing - 1e-6)) + 1 for n in frame)


@dataclass(frozen=True)
class Warp:
    """The map ``x -> affine(x + u(x))`` from a frame to an image, both in pixel indices.

    Attributes
    ----------
    affine : ``(D + 1, D + 1)``.
    displacement : ``u`` at the nodes, ``(D, *grid)`` float32. Beyond the grid its edge value holds.
    spacing : node ``i`` lies at frame index ``i * spacing``.
    """

    affine: np.ndarray
    displacement: np.ndarray
    spacing: float

    @classmethod
    def from_affine(cls, matrix: np.ndarray, frame: Sequence[int], spacing: float) -> Warp:
        return cls(matrix, np.zeros((len(frame), *grid_shape(frame, spacing)), np.float32), spacing)

    @classmethod
    def from_positions(cls, positions: np.ndarray, spacing: float, matrix: np.ndarray) -> Warp:
        """The warp that has the affine part `matrix` and sends its nodes to `positions` ``(D, *grid)``."""
        moved = affine.apply_to_field(np.linalg.inv(matrix), positions)
        return cls(matrix, moved - node_field(moved.shape[1:], spacing), spacing)

    @property
    def grid(self) -> tuple[int, ...]:
        return self.displacement.shape[1:]

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.affine) < 0)

    def nodes(self) -> np.ndarray:
        """The nodes' places in the frame, ``(D, *grid)``."""
        return node_field(self.grid, self.spacing)

    def positions(self) -> np.ndarray:
        """The nodes' places in the image, ``(D, *grid)``."""
        return affine.apply_to_field(self.affine, self.nodes() + self.displacement)

    def displacement_at(self, field: np.ndarray) -> np.ndarray:
        return sample(self.displacement, field * np.float32(1 / self.spacing))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Map frame points ``(n, D)`` to the image."""
        return affine.apply(self.affine, points + self.displacement_at(points.T).T)

    def inverse(self, points: np.ndarray) -> np.ndarray:
        """Map image points ``(n, D)`` to the frame."""
        return self.undisplace(affine.apply(np.linalg.inv(self.affine), points).T).T.astype(float)

    def undisplace(self, field: np.ndarray) -> np.ndarray:
        """Solve ``x + u(x) = y`` for a field of points ``y``."""
        return solve_displaced(self.displacement, self.spacing, field)

    def field(self, shape: Sequence[int], step: float = 1.0, scale: float = 1.0) -> np.ndarray:
        """`scale` times the image positions of the frame indices 0, `step`, 2 `step`, ...: ``(D, *shape)``."""
        scaled = affine.scaling(scale, len(shape)) @ self.affine
        return spread(affine.apply_to_field(scaled, self.nodes() + self.displacement), shape, step / self.spacing)

    def view(self, picture: Picture, shape: Sequence[int], step: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """A picture's values and inside mask in the frame, at every `step`-th index."""
        level = picture.level_for(step * affine.scale_of(self.affine))
        return picture.view(self.field(shape, step, 0.5**level), level)

    def regrid(self, frame: Sequence[int], spacing: float) -> Warp:
        """The same map on another grid. Halving the spacing is exact."""
        grid = grid_shape(frame, spacing)
        if (grid, spacing) == (self.grid, self.spacing):
            return self
        return Warp(self.affine, spread(self.displacement, grid, spacing / self.spacing), spacing)

    def reframed(self, to_frame: np.ndarray, frame: Sequence[int]) -> Warp:
        """The same map from another `frame`, whose indices the affine map `to_frame` sends to this one's."""
        places = affine.apply_to_field(to_frame, node_field(grid_shape(frame, self.spacing), self.spacing))
        positions = affine.apply_to_field(self.affine, places + self.displacement_at(places))
        return Warp.from_positions(positions, self.spacing, self.affine @ to_frame)

    def after(self, step: np.ndarray) -> Warp:
        """This warp applied after the displacement `step`, which is given on the same nodes."""
        return replace(self, displacement=step + self.displacement_at(self.nodes() + step))

    def rebased(self, weights: np.ndarray) -> Warp:
        """The same nodes, with the similarity that fits them best under `weights` moved into the affine part."""
        positions = self.positions()
        source, target = affine.as_points(self.nodes()), affine.as_points(positions)
        pose = affine.fit_similarity(source, target, weights.ravel(), mirrored=self.mirrored)
        return Warp.from_positions(positions, self.spacing, pose)

    def unfolded(self, least: float = 0.1) -> Warp:
        """Smooth the displacement locally until no cell shrinks below `least` of its volume at any corner."""
        displacement = self.displacement
        for attempt in range(200):
            smallest = smallest_jacobians(displacement, self.spacing, beyond=True)
            if not smallest.min() < least:
                break
            reach = 0.6 + 0.1 * attempt
            share = np.minimum(1, 3 * smooth(smallest[None] < least, reach))
            displacement = displacement + share * (smooth(displacement, reach) - displacement)
        return replace(self, displacement=displacement)


@lru_cache(64)
def node_field(grid: tuple[int, ...], spacing: float) -> np.ndarray:
    """The frame indices of a grid's nodes, ``(D, *grid)``. The array is shared: do not write to it."""
    return np.indices(grid, np.float32) * np.float32(spacing)


def pose_modes(nodes: np.ndarray) -> np.ndarray:
    """Displacements ``(k, D, *grid)`` of a generous scaling, turn and shift, and of a little shear."""
    eye, axes = np.eye(len(nodes)), tuple(range(1, nodes.ndim))
    centred = nodes - nodes.mean(axes, keepdims=True)
    linear = [0.2 * eye] + [0.2 * (np.outer(a, b) - np.outer(b, a)) for a, b in itertools.combinations(eye, 2)]
    linear += [0.015 * np.outer(a, b) for a in eye for b in eye]
    shifts = [np.multiply.outer(unit, np.full(nodes.shape[1:], 0.1 * nodes.max())) for unit in eye]
    return np.array([np.tensordot(matrix, centred, 1) for matrix in linear] + shifts, np.float32)
