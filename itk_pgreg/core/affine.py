"""Affine maps, as homogeneous ``(D + 1, D + 1)`` matrices."""

from collections.abc import Sequence

import numpy as np


def matrix(linear: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """The map ``x -> linear @ x + offset``."""
    result = np.eye(len(linear) + 1)
    result[:-1, :-1], result[:-1, -1] = linear, offset
    return result


def scaling(factor: float, dimension: int) -> np.ndarray:
    """A uniform scaling about the origin."""
    return matrix(factor * np.eye(dimension))


def apply(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map points of shape ``(..., D)``."""
    return points @ affine[:-1, :-1].T + affine[:-1, -1]


def apply_to_field(affine: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Map a field of points ``(D, *grid)``, keeping its type."""
    affine = affine.astype(field.dtype)
    moved = affine[:-1, :-1] @ field.reshape(len(field), -1)
    moved += affine[:-1, -1:]
    return moved.reshape(field.shape)


def scale_of(affine: np.ndarray) -> float:
    """The geometric mean of the map's stretches."""
    return float(abs(np.linalg.det(affine)) ** (1 / (len(affine) - 1)))


def side_of(shape: Sequence[float] | np.ndarray) -> float:
    """The side of the square, or cube, that is as large as `shape`."""
    return float(np.prod(shape, dtype=float) ** (1 / len(shape)))


def turn_of(affine: np.ndarray) -> np.ndarray:
    """The orthogonal map nearest to the linear part. It takes a stack of maps too."""
    left, _, right = np.linalg.svd(affine[..., :-1, :-1])
    return left @ right


def reverse_axes(affine: np.ndarray) -> np.ndarray:
    """The same map for points in the opposite axis order: ITK's to NumPy's, or back."""
    return matrix(affine[:-1, :-1][::-1, ::-1], affine[:-1, -1][::-1])


def grid_field(affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Where the map sends every index of a grid: ``(D, *shape)``, float32."""
    field = np.empty((len(shape), *shape), np.float32)
    axes = np.ogrid[tuple(slice(n) for n in shape)]
    for component, row in zip(field, affine):
        leading = sum((a * axis for a, axis in zip(row, axes[:-1])), np.full(1, row[-1]))
        np.add(leading.astype(np.float32), (row[-2] * axes[-1]).astype(np.float32), out=component)
    return field


def as_points(field: np.ndarray) -> np.ndarray:
    """A field ``(D, *grid)`` as a list of points ``(n, D)``."""
    return field.reshape(len(field), -1).T


def corners(shape: Sequence[int] | np.ndarray) -> np.ndarray:
    """The indices of a grid's corners, ``(2**D, D)``."""
    return as_points(np.indices((2,) * len(shape))) * (np.array(shape) - 1.0)


def fit_affine(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The weighted least-squares affine map from `source` to `target`, both ``(n, D)``."""
    root = np.sqrt(np.ones(len(source)) if weights is None else weights)[:, None]
    rows = np.linalg.lstsq(np.c_[source, np.ones(len(source))] * root, target * root, rcond=None)[0].T
    return matrix(rows[:, :-1], rows[:, -1])


def fit_similarity(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None, *, mirrored: bool = False
) -> np.ndarray:
    """The weighted least-squares turn, scale and shift from `source` to `target` (Umeyama, 1991)."""
    share = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = share @ source, share @ target
    centred = source - source_centre
    left, singular, right = np.linalg.svd((target - target_centre).T @ (centred * share[:, None]))
    signs = np.ones(len(singular))
    signs[-1] = np.sign(np.linalg.det(left @ right)) * (-1 if mirrored else 1)
    linear = (left * signs) @ right * (singular @ signs) / (share @ (centred**2).sum(1))
    return matrix(linear, target_centre - linear @ source_centre)


def rotation(angle: float, dimension: int, axes: tuple[int, int] = (-2, -1)) -> np.ndarray:
    """A ``(D, D)`` turn in the plane of two axes. A positive angle turns a picture anticlockwise on screen."""
    turn, (a, b) = np.eye(dimension), axes
    turn[a, a] = turn[b, b] = np.cos(angle)
    turn[a, b], turn[b, a] = -np.sin(angle), np.sin(angle)
    return turn
