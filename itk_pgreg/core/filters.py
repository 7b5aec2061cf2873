"""Separable filters over the trailing axes of ``(channels, *shape)`` arrays. Edges are repeated."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numba import uintp

from itk_pgreg.core.jit import kernel


@kernel
def _convolve_across(source: np.ndarray, weights: np.ndarray, step: int, result: np.ndarray) -> None:
    """Along the middle axis of ``(outer, n, inner)``; `weights` is the kernel from its centre outward."""
    last, inner = source.shape[1] - 1, source.shape[2]
    for outer in range(source.shape[0]):
        for row in range(result.shape[1]):
            centre, weight = uintp(row * step), weights[0]
            for i in range(inner):
                result[outer, row, i] = weight * source[outer, centre, i]
            for tap in range(1, len(weights)):
                low, high, weight = uintp(max(row * step - tap, 0)), uintp(min(row * step + tap, last)), weights[tap]
                for i in range(inner):
                    result[outer, row, i] += weight * (source[outer, low, i] + source[outer, high, i])


@kernel
def _convolve_along(source: np.ndarray, weights: np.ndarray, padded: np.ndarray, result: np.ndarray) -> None:
    """Along the rows of ``(rows, n)``."""
    n, radius = source.shape[1], len(weights) - 1
    for row in range(source.shape[0]):
        for i in range(radius):
            padded[i], padded[radius + n + i] = source[row, 0], source[row, n - 1]
        weight = weights[0]
        for i in range(n):
            padded[uintp(radius + i)] = source[row, i]
            result[row, i] = weight * source[row, i]
        for tap in range(1, radius + 1):
            weight = weights[tap]
            for i in range(n):
                result[row, i] += weight * (padded[uintp(radius + i - tap)] + padded[uintp(radius + i + tap)])


@kernel
def _difference(source: np.ndarray, stride: int, result: np.ndarray) -> None:
    for i in range(len(source) - 2 * stride):
        result[uintp(i + stride)] = np.float32(0.5) * (source[uintp(i + 2 * stride)] - source[i])


@cache
def _gaussian(sigma: float) -> np.ndarray:
    half = np.exp(-0.5 * (np.arange(max(1, round(2.5 * sigma)) + 1) / sigma) ** 2)
    return (half / (2 * half.sum() - half[0])).astype(np.float32)


def reduced_shape(shape: Sequence[int], step: float) -> tuple[int, ...]:
    """The shape of every `step`-th sample, from index 0."""
    return tuple(int((n - 1) / step) + 1 for n in shape)


def smooth(image: np.ndarray, sigma: float, *, step: int = 1) -> np.ndarray:
    """Gaussian smoothing of each channel, keeping every `step`-th sample from index 0."""
    image, weights = np.ascontiguousarray(image, np.float32), _gaussian(sigma)
    for axis in range(1, image.ndim - 1):
        before, n, after = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
        result = np.empty((math.prod(before), -(-n // step), math.prod(after)), np.float32)
        _convolve_across(image.reshape(len(result), n, -1), weights, step, result)
        image = result.reshape(*before, -1, *after)
    rows = image.reshape(-1, image.shape[-1])
    result = np.empty_like(rows)
    _convolve_along(rows, weights, np.empty(rows.shape[1] + 2 * len(weights), np.float32), result)
    return np.ascontiguousarray(result.reshape(image.shape)[..., ::step])


def gradient(image: np.ndarray) -> np.ndarray:
    """Central differences ``(D, channels, *shape)``, zero on the two faces where they are undefined."""
    image = np.ascontiguousarray(image, np.float32)
    result = np.empty((image.ndim - 1, *image.shape), np.float32)
    for axis, component in enumerate(result, 1):
        _difference(image.ravel(), math.prod(image.shape[axis + 1 :]), component.ravel())
        faces = component.swapaxes(0, axis)
        faces[0] = faces[-1] = 0
    return result


def along_axes(matrices: Sequence[np.ndarray], array: np.ndarray) -> np.ndarray:
    """Apply one matrix ``(new, old)`` to each trailing axis of `array`: a separable linear map, by BLAS."""
    first = array.ndim - len(matrices)
    array = (array.reshape(-1, array.shape[-1]) @ matrices[-1].T).reshape(*array.shape[:-1], -1)
    for axis in range(array.ndim - 2, first - 1, -1):
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        stacked = array.reshape(math.prod(before), array.shape[axis], -1)
        array = (matrices[axis - first] @ stacked).reshape(*before, -1, *after)
    return array
