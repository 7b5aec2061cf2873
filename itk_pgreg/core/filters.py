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
def _convolve_along(source: np.ndarray, n: int, weights: np.ndarray, result: np.ndarray) -> None:
    """Along rows of `n`, laid end to end: as one long row, which vectorises well, and then their ends again."""
    radius = len(weights) - 1
    for start in range(radius, len(source) - radius, 2048):
        count, weight = min(2048, len(source) - radius - start), weights[0]
        for i in range(count):
            result[uintp(start + i)] = weight * source[uintp(start + i)]
        for tap in range(1, radius + 1):
            weight = weights[tap]
            for i in range(count):
                result[uintp(start + i)] += weight * (source[uintp(start + i - tap)] + source[uintp(start + i + tap)])
    for row in range(0, len(source), n):
        for k in range(min(2 * radius, n)):
            i = k if k < radius or n < 2 * radius else n - 2 * radius + k
            total = weights[0] * source[uintp(row + i)]
            for tap in range(1, radius + 1):
                total += weights[tap] * (
                    source[uintp(row + max(i - tap, 0))] + source[uintp(row + min(i + tap, n - 1))]
                )
            result[uintp(row + i)] = total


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
    result = np.empty_like(image)
    _convolve_along(image.ravel(), image.shape[-1], weights, result.ravel())
    return np.ascontiguousarray(result[..., ::step])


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
