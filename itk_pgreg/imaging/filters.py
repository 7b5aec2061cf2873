"""Separable filters over the trailing axes of ``(channels, *shape)`` arrays. Edges are repeated."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from itk_pgreg.compute.jit import inlined, kernel
from itk_pgreg.compute.simd import LANES, filled, load, store

ROWS = 8
"""Rows are padded this many at a time, since reading across a fresh write stalls the processor."""


def as_volumes(image: np.ndarray) -> np.ndarray:
    """``(channels, *shape)`` as kernels take it: contiguous float32 with three axes, of which a plane has one layer."""
    return np.ascontiguousarray(image, np.float32).reshape(len(image), *(1,) * (4 - image.ndim), *image.shape[1:])


@inlined
def _convolve(
    source: np.ndarray, middle: int, stride: int, low: int, high: int, weights: np.ndarray, result: np.ndarray,
    first: int, count: int,
) -> None:  # fmt: skip
    """Mix the runs of `source` that begin `stride` apart around `middle`, and between `low` and `high`."""
    for i in range(0, count, 2 * LANES):
        left, j = count - i, i + LANES
        a, b = weights[0] * load(source, middle + i, left), weights[0] * load(source, middle + j, left - LANES)
        for tap in range(1, len(weights)):
            before, after = max(middle - tap * stride, low), min(middle + tap * stride, high)
            a += weights[tap] * (load(source, before + i, left) + load(source, after + i, left))
            b += weights[tap] * (load(source, before + j, left - LANES) + load(source, after + j, left - LANES))
        store(result, first + i, left, a)
        store(result, first + j, left - LANES, b)


@kernel
def smooth_into(image: np.ndarray, weights: np.ndarray, step: int, result: np.ndarray) -> None:
    """`smooth` for kernels. The arrays are `as_volumes`, and `weights` come from `gaussian`."""
    (channels, nz, ny, nx), (_, mz, my, mx), radius = image.shape, result.shape, len(weights) - 1
    source, out, area, width = image.reshape(-1), result.reshape(-1), ny * nx, nx + 2 * radius
    layer, padded = np.empty(area if nz > 1 else 0, np.float32), np.empty((ROWS + 1) * width, np.float32)
    zero, one, spare = np.intp(0), np.intp(1), ROWS * width  # Numba would compile a form for each literal
    for number in range(channels * mz):
        bottom = number // mz * nz * area
        plane, top = source, bottom + number % mz * step * area
        if nz > 1:
            _convolve(source, top, area, bottom, bottom + (nz - 1) * area, weights, layer, zero, area)
            plane, top = layer, 0
        for y in range(0, my, ROWS):
            for row in range(min(ROWS, my - y)):
                middle, first = top + (y + row) * step * nx, row * width + radius
                _convolve(plane, middle, nx, top, top + area - nx, weights, padded, first, nx)
                for i in range(0, radius, LANES):
                    store(padded, first - radius + i, radius - i, filled(padded[first]))
                    store(padded, first + nx + i, radius - i, filled(padded[first + nx - 1]))
            for row in range(min(ROWS, my - y)):
                middle, first = row * width + radius, (number * my + y + row) * mx
                if step == 1:
                    _convolve(padded, middle, one, zero, spare, weights, out, first, nx)
                    continue
                _convolve(padded, middle, one, zero, spare, weights, padded, spare, nx)
                for i in range(mx):
                    out[first + i] = padded[spare + i * step]


@kernel
def _gradient(image: np.ndarray, result: np.ndarray) -> None:
    count, stride = image.size, 1
    for axis in range(len(result)):
        n, first = image.shape[3 - axis], (len(result) - 1 - axis) * count
        for low in range(0, count, n * stride):
            inner, last = (n - 2) * stride, (n - 1) * stride
            for i in range(0, inner, LANES):
                rise = load(image, low + 2 * stride + i, inner - i) - load(image, low + i, inner - i)
                store(result, first + low + stride + i, inner - i, 0.5 * rise)
            for i in range(0, stride, LANES):
                store(result, first + low + i, stride - i, filled(0))
                store(result, first + low + last + i, stride - i, filled(0))
        stride *= n


@cache
def gaussian(sigma: float) -> np.ndarray:
    """A Gaussian's weights from its centre outward."""
    half = np.exp(-0.5 * (np.arange(max(1, round(2.5 * sigma)) + 1) / sigma) ** 2)
    return (half / (2 * half.sum() - half[0])).astype(np.float32)


def reduced_shape(shape: Sequence[int], step: float) -> tuple[int, ...]:
    """The shape of every `step`-th sample, from index 0."""
    return tuple(int((n - 1) / step) + 1 for n in shape)


def smooth(image: np.ndarray, sigma: float, *, step: int = 1) -> np.ndarray:
    """Gaussian smoothing of each channel, keeping every `step`-th sample from index 0."""
    result = np.empty((len(image), *reduced_shape(image.shape[1:], step)), np.float32)
    smooth_into(as_volumes(image), gaussian(sigma), step, as_volumes(result))
    return result


def gradient(image: np.ndarray) -> np.ndarray:
    """Central differences ``(D, channels, *shape)``, zero on the two faces where they are undefined."""
    result = np.empty((image.ndim - 1, *image.shape), np.float32)
    _gradient(as_volumes(image), result.reshape(len(result), -1))
    return result
