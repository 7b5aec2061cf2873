"""Separable filters over the trailing axes of ``(channels, *shape)`` arrays. Edges are repeated."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numba import uintp

from itk_pgreg.core.jit import kernel

TAPS = 3
"""The pairs of taps that one pass over a row adds up in registers."""
BLOCK = 2048


@kernel
def _add_taps(
    source: np.ndarray,
    middle: int,
    at: tuple,
    weights: np.ndarray,
    tap: int,
    result: np.ndarray,
    first: int,
    count: int,
) -> None:
    """One pass: `TAPS` pairs of runs of `source` that begin `at` these places. The first also takes the `middle`."""
    a, b, c, d, e, f = uintp(at[0]), uintp(at[1]), uintp(at[2]), uintp(at[3]), uintp(at[4]), uintp(at[5])
    centre, u, v, w, middle, first = (
        weights[0],
        weights[tap],
        weights[tap + 1],
        weights[tap + 2],
        uintp(middle),
        uintp(first),
    )
    for k in range(count):
        i = uintp(k)
        sides = (
            u * (source[a + i] + source[b + i])
            + v * (source[c + i] + source[d + i])
            + w * (source[e + i] + source[f + i])
        )
        result[first + i] = sides + (centre * source[middle + i] if tap == 1 else result[first + i])


@kernel
def _convolve_across(
    source: np.ndarray, n: int, inner: int, weights: np.ndarray, step: int, result: np.ndarray
) -> None:
    """Along the middle axis of flat ``(outer, n, inner)``; `weights` is the kernel from its centre outward."""
    first = 0
    for low in range(0, len(source), n * inner):
        high = low + (n - 1) * inner
        for middle in range(low, high + 1, step * inner):
            for tap in range(1, len(weights), TAPS):
                before, after = middle - tap * inner, middle + tap * inner
                at = (
                    max(before, low), min(after, high), max(before - inner, low), min(after + inner, high),
                    max(before - 2 * inner, low), min(after + 2 * inner, high),
                )  # fmt: skip
                _add_taps(source, middle, at, weights, tap, result, first, inner)
            first += inner


@kernel
def _convolve_along(
    source: np.ndarray, n: int, weights: np.ndarray, padded: np.ndarray, sums: np.ndarray, result: np.ndarray
) -> None:
    """Along rows of `n`. A block of them is padded and laid end to end, since one long row vectorises well."""
    radius = len(weights) - 1
    width = n + 2 * radius
    for first in range(0, len(source), len(padded) // width * n):
        rows = min(len(padded) // width, (len(source) - first) // n)
        for row in range(rows):
            start, place = first + row * n, row * width
            for i in range(n):
                padded[uintp(place + radius + i)] = source[uintp(start + i)]
            for i in range(radius):
                padded[uintp(place + i)] = source[uintp(start)]
                padded[uintp(place + radius + n + i)] = source[uintp(start + n - 1)]
        for tap in range(1, len(weights), TAPS):
            before, after = radius - tap, radius + tap
            at = before, after, before - 1, after + 1, before - 2, after + 2
            _add_taps(padded, radius, at, weights, tap, sums, 0, rows * width - 2 * radius)
        for row in range(rows):
            for i in range(n):
                result[uintp(first + row * n + i)] = sums[uintp(row * width + i)]


@kernel
def _mix(matrix: np.ndarray, source: np.ndarray, result: np.ndarray) -> None:
    """``result = matrix @ source`` for stacked `source`, skipping the zeros that most of `matrix` is."""
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            weight = matrix[row, column]
            if weight != 0:
                for outer in range(len(source)):
                    for i in range(source.shape[2]):
                        result[outer, row, i] += weight * source[outer, column, i]


@kernel
def _difference(source: np.ndarray, stride: int, result: np.ndarray) -> None:
    for i in range(len(source) - 2 * stride):
        result[uintp(i + stride)] = np.float32(0.5) * (source[uintp(i + 2 * stride)] - source[i])


@cache
def _gaussian(sigma: float) -> np.ndarray:
    half = np.exp(-0.5 * (np.arange(max(1, round(2.5 * sigma)) + 1) / sigma) ** 2)
    return np.pad(half / (2 * half.sum() - half[0]), (0, -(len(half) - 1) % TAPS)).astype(np.float32)


def reduced_shape(shape: Sequence[int], step: float) -> tuple[int, ...]:
    """The shape of every `step`-th sample, from index 0."""
    return tuple(int((n - 1) / step) + 1 for n in shape)


def smooth(image: np.ndarray, sigma: float, *, step: int = 1) -> np.ndarray:
    """Gaussian smoothing of each channel, keeping every `step`-th sample from index 0."""
    image, weights = np.ascontiguousarray(image, np.float32), _gaussian(sigma)
    for axis in range(1, image.ndim - 1):
        before, n, after = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
        result = np.empty((*before, -(-n // step), *after), np.float32)
        _convolve_across(image.ravel(), n, math.prod(after), weights, step, result.ravel())
        image = result
    result, scratch = np.empty_like(image), np.empty((2, BLOCK + image.shape[-1] + 2 * len(weights)), np.float32)
    _convolve_along(image.ravel(), image.shape[-1], weights, *scratch, result.ravel())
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
    """Apply one sparse matrix ``(new, old)`` to each trailing axis of `array`: a separable linear map.

    The last axis has no rows to vectorise over, so BLAS takes it, when the array is at its smallest.
    """

    def last(array: np.ndarray) -> np.ndarray:
        return (array.reshape(-1, array.shape[-1]) @ matrices[-1].T).reshape(*array.shape[:-1], -1)

    grows = len(matrices[-1]) > array.shape[-1]
    array = last(array) if grows else array
    for axis, matrix in enumerate(matrices[:-1], array.ndim - len(matrices)):
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        stacked = np.ascontiguousarray(array, np.float32).reshape(math.prod(before), array.shape[axis], -1)
        array = np.zeros((*before, len(matrix), *after), np.float32)
        _mix(np.ascontiguousarray(matrix, np.float32), stacked, array.reshape(len(stacked), len(matrix), -1))
    return array if grows else last(array)
