"""Correlating an image with a bank of filters, without a copy of every window.

A window is a list of flat offsets, its *taps*, so one kernel serves any number of axes and channels.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, load, store


@lru_cache(512)
def offsets(box: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    """The flat indices of a `box` that lies at the first corner of an array of this `shape`."""
    flat = np.zeros(1, np.intp)
    for n, size in zip(box, shape):
        flat = (flat[:, None] * size + np.arange(n)).ravel()
    return flat


def row_starts(low: Sequence[int], high: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The flat index at which each row of the box from `low` to `high` begins."""
    first = sum(int(n) * math.prod(shape[axis + 1 :]) for axis, n in enumerate(low))
    return first + offsets((*(b - a for a, b in zip(low[:-1], high)), 1), tuple(shape))


@kernel
def correlate_into(
    filters: np.ndarray, source: np.ndarray, taps: np.ndarray, starts: np.ndarray, width: int, result: np.ndarray
) -> None:
    """``result[f, row * width + i] = filters[f] @ source[starts[row] + i + taps]``.

    Six filters meet two runs of pixels at a time, which keeps the sums in registers and the multipliers busy.
    """
    last, size, across = len(filters) - 1, result.shape[1], -(-width // LANES)
    runs = len(starts) * across
    for run in range(0, runs, 2):
        row, i, other = run // across, run % across * LANES, min(run + 1, runs - 1)
        next_row, j = other // across, other % across * LANES
        here, there = starts[row] + i, starts[next_row] + j
        for f in range(0, len(filters), 6):
            f1, f2, f3, f4, f5 = (
                min(f + 1, last),
                min(f + 2, last),
                min(f + 3, last),
                min(f + 4, last),
                min(f + 5, last),
            )
            a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = filled(0)
            for k in range(len(taps)):
                a, b = load(source, here + taps[k], width - i), load(source, there + taps[k], width - j)
                a0, b0 = a0 + filters[f, k] * a, b0 + filters[f, k] * b
                a1, b1 = a1 + filters[f1, k] * a, b1 + filters[f1, k] * b
                a2, b2 = a2 + filters[f2, k] * a, b2 + filters[f2, k] * b
                a3, b3 = a3 + filters[f3, k] * a, b3 + filters[f3, k] * b
                a4, b4 = a4 + filters[f4, k] * a, b4 + filters[f4, k] * b
                a5, b5 = a5 + filters[f5, k] * a, b5 + filters[f5, k] * b
            for number, a, b in ((f, a0, b0), (f1, a1, b1), (f2, a2, b2), (f3, a3, b3), (f4, a4, b4), (f5, a5, b5)):
                store(result, number * size + row * width + i, width - i, a)
                store(result, number * size + next_row * width + j, width - j, b)


def correlate(filters: np.ndarray, image: np.ndarray, low: Sequence[int], high: Sequence[int]) -> np.ndarray:
    """`filters` ``(n, channels, *window)``, centred on the pixels from `low` to `high` of ``(channels, *shape)``.

    The image is zero outside. Returns ``(n, *(high - low))``.
    """
    window, box = filters.shape[2:], [b - a for a, b in zip(low, high)]
    padded = np.zeros((len(image), *(n + w - 1 for n, w in zip(image.shape[1:], window))), np.float32)
    padded[(slice(None), *(slice(w // 2, w // 2 + n) for n, w in zip(image.shape[1:], window)))] = image
    rows = np.ascontiguousarray(filters, np.float32).reshape(len(filters), -1)
    taps, result = offsets(filters.shape[1:], padded.shape), np.empty((len(rows), math.prod(box)), np.float32)
    correlate_into(rows, padded.ravel(), taps, row_starts(low, high, padded.shape[1:]), int(box[-1]), result)
    return result.reshape(len(rows), *box)
