"""The Gabor ring filter bank (equations 11 and 12).

Frequencies are in cycles across the longest side of the grid. Filters are applied by the cosine transform,
which is the FFT of the mirrored field: nothing wraps around, and ring 1's half cycle is a basis function.
"""

import math
from functools import lru_cache, reduce

import numpy as np
lazy from scipy import fft

BANDWIDTH = 1 / 8
"""The paper's alpha."""
FINEST_PERIOD = 16
"""Pixels to a cycle on the last ring. Its filters reach three times their centre frequency."""


def ring_radius(ring: int) -> float:
    """The ring's centre frequency, which is also the width of its filters: 0, 1/2, 1, 2, ..."""
    return 2.0 ** (ring - 2) if ring else 0.0


def last_ring(side: int) -> int:
    """The paper's N, for an image whose longest side has `side` pixels."""
    return max(2, 2 + round(math.log2(side / FINEST_PERIOD)))


def ring_gain(ring: int, side: int) -> float:
    """The envelope of equation 12, with beta = 1 and the radius in cycles per pixel."""
    return math.exp(-ring_radius(ring) / side / (2 * BANDWIDTH**2))


def filter_directions(ring: int, dimension: int) -> np.ndarray:
    """Unit vectors ``(n, D)`` to the filters in the first orthant; the others are their mirror images.

    Ring 1 has one filter in each orthant, and each ring has twice as many as the one before.
    """
    count = 2 ** (ring - 1)
    places = (np.arange(count) + 0.5) / count
    if dimension == 2:
        return np.c_[np.sin(places * np.pi / 2), np.cos(places * np.pi / 2)]
    azimuth = (0.5 + np.arange(count) * (math.sqrt(5) - 1) / 2) % 1 * np.pi / 2  # a Fibonacci lattice
    across = np.sqrt(1 - places**2)
    return np.c_[places, across * np.sin(azimuth), across * np.cos(azimuth)]


@lru_cache(256)
def ring_response(ring: int, grid: tuple[int, ...]) -> np.ndarray:
    """Equation 11 at the cosine frequencies of `grid`, with unit gain at DC. The array is shared."""
    response = np.zeros(grid, np.float32)
    if ring == 0:
        response.flat[0] = 1
        return response
    frequencies = [np.arange(n) * max(grid) / (2 * n * ring_radius(ring)) for n in grid]
    for centre in filter_directions(ring, len(grid)):
        mirrored = [np.exp(-((f - c) ** 2) / 2) + np.exp(-((f + c) ** 2) / 2) for f, c in zip(frequencies, centre)]
        response += reduce(np.multiply.outer, mirrored)
    response[response < 1e-12] = 0  # subnormal numbers are slow
    return response / response.flat[0]


def apply_response(field: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Filter each component of a field ``(D, *grid)``."""
    axes = range(1, field.ndim)
    return fft.idctn(fft.dctn(field, axes=axes) * response, axes=axes, overwrite_x=True)


def filter_up_to(field: np.ndarray, ring: int) -> np.ndarray:
    """Equation 12 as a regulariser: a field ``(D, *grid)`` through rings 0 to `ring`, with unit gain at DC.

    The operator is symmetric and positive semi-definite, so a filtered force is still a way downhill.
    """
    grid = field.shape[1:]
    bank = np.sum([np.float32(ring_gain(k, max(grid))) * ring_response(k, grid) for k in range(ring + 1)], 0)
    return apply_response(field, bank / bank.flat[0])
