"""Affine maps, as homogeneous ``(D + 1, D + 1)`` matrices."""

import math
from collections.abc import Sequence

import numpy as np
from numba import uintp

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, load, store


def matrix(linear: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    """The map ``x -> linear @ x + offset``."""
    result = np.eye(len(linear) + 1)
    result[:-1, :-1], result[:-1, -1] = linear, offset
    return result


def scaling(factor: float, dimension: int) -> np.ndarray:
    """A uniform scaling about the origin."""
    result = np.zeros((dimension + 1, dimension + 1))
    result.flat[:: dimension + 2], result[-1, -1] = factor, 1
    return result


def apply(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map points of shape ``(..., D)``."""
    return points @ affine[:-1, :-1].T + affine[:-1, -1]


@kernel
def _map_field(affine: np.ndarray, field: np.ndarray, result: np.ndarray) -> None:
    dimension, count = field.shape
    for i in range(0, count, LANES):
        for row in range(dimension):
            value = filled(affine[row, dimension])
            for axis in range(dimension):
                value += affine[row, axis] * load(field, axis * count + i, count - i)
            store(result, row * count + i, count - i, value)


def apply_to_field(affine: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Map a field of points ``(D, *grid)``, in float32."""
    points, moved = np.ascontiguousarray(field, np.float32).reshape(len(field), -1), np.empty(field.shape, np.float32)
    _map_field(np.array(affine, np.float32, order="C"), points, moved.ravel())
    return moved


def scale_of(affine: np.ndarray) -> float:
    """The geometric mean of the map's stretches."""
    return float(abs(np.linalg.det(affine)) ** (1 / (len(affine) - 1)))


def side_of(shape: Sequence[float] | np.ndarray) -> float:
    """The side of the square, or cube, that is as large as `shape`."""
    return float(math.prod(map(float, shape)) ** (1 / len(shape)))


def turn_of(affine: np.ndarray) -> np.ndarray:
    """The orthogonal map nearest to the linear part. It takes a stack of maps too."""
    left, _, right = np.linalg.svd(affine[..., :-1, :-1])
    return left @ right


def reverse_axes(affine: np.ndarray) -> np.ndarray:
    """The same map for points in the opposite axis order: ITK's to NumPy's, or back."""
    return matrix(affine[:-1, :-1][::-1, ::-1], affine[:-1, -1][::-1])


@kernel
def _fill_grid(affine: np.ndarray, shape: np.ndarray, field: np.ndarray) -> None:
    last, width = len(shape) - 1, shape[-1]
    for component in range(len(shape)):
        for row in range(field.shape[1] // width):
            start, rest, slope = affine[component, last + 1], row, affine[component, last]
            for axis in range(last - 1, -1, -1):
                start, rest = start + affine[component, axis] * (rest % shape[axis]), rest // shape[axis]
            for i in range(width):
                field[component, uintp(row * width + i)] = start + slope * np.int32(i)


def grid_field(affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Where the map sends every index of a grid: ``(D, *shape)``, float32."""
    field = np.empty((len(shape), *shape), np.float32)
    _fill_grid(np.array(affine, float, order="C"), np.array(shape, np.intp), field.reshape(len(shape), -1))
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


@kernel
def _moments(rows: np.ndarray, weights: np.ndarray, centres: np.ndarray, products: np.ndarray) -> None:
    """The weighted mean of each row, and the sums of its products with the first few, all about their means."""
    for a in range(len(rows)):
        weight = value = 0.0
        for i in range(len(weights)):
            weight, value = weight + weights[i], value + weights[i] * rows[a, i]
        centres[a] = value / weight
    for a in range(len(rows)):
        for b in range(products.shape[1]):
            value = 0.0
            for i in range(len(weights)):
                value += weights[i] * (rows[a, i] - centres[a]) * (rows[b, i] - centres[b])
            products[a, b] = value


def fit_similarity(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None, *, mirrored: bool = False
) -> np.ndarray:
    """The weighted least-squares turn, scale and shift from `source` to `target` (Umeyama, 1991)."""
    dimension, rows = source.shape[1], np.concatenate([source.T, target.T], dtype=float)
    centres, products = np.empty(len(rows)), np.empty((len(rows), dimension))
    shares = np.ones(len(source)) if weights is None else np.array(weights, float)
    _moments(np.ascontiguousarray(rows), shares, centres, products)
    (source_centre, target_centre), (spread, shared) = centres.reshape(2, -1), products.reshape(2, dimension, -1)
    left, singular, right = np.linalg.svd(shared)
    signs = np.ones(len(singular))
    signs[-1] = np.sign(np.linalg.det(left @ right)) * (-1 if mirrored else 1)
    linear = (left * signs) @ right * (singular @ signs) / spread.trace()
    return matrix(linear, target_centre - linear @ source_centre)


def rotation(angle: float, dimension: int, axes: tuple[int, int] = (-2, -1)) -> np.ndarray:
    """A ``(D, D)`` turn in the plane of two axes. A positive angle turns a picture anticlockwise on screen."""
    turn, (a, b) = np.eye(dimension), axes
    turn[a, a] = turn[b, b] = np.cos(angle)
    turn[a, b], turn[b, a] = -np.sin(angle), np.sin(angle)
    return turn
