"""The viscous filter: equations 7 to 10, solved by FFT."""

from functools import lru_cache

import numpy as np
from scipy import fft


@lru_cache(16)
def _symbols(grid: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The spectra of minus the Laplacian, and of the central difference along each axis (less its factor i)."""
    cycles = [*map(fft.fftfreq, grid[:-1]), fft.rfftfreq(grid[-1])]
    angles = 2 * np.pi * np.array(np.meshgrid(*cycles, indexing="ij"), np.float32)
    laplacian = (4 * np.sin(angles / 2) ** 2).sum(0)
    laplacian.flat[0] = np.inf  # equation 9 leaves DC out
    return laplacian, np.sin(angles)


def solve_periodic(force: np.ndarray, smoothness: float, divergence: float) -> np.ndarray:
    """The periodic ``q`` with ``w1 lap q + w2 grad div q = -f``, for a `force` ``(D, *grid)`` less its mean.

    At each frequency the matrix is ``w1 L I + w2 d d'``, which the Sherman-Morrison formula inverts.
    """
    grid, axes = force.shape[1:], range(1, force.ndim)
    laplacian, difference = _symbols(grid)
    stiffness = smoothness * laplacian
    spectrum = fft.rfftn(force, axes=axes)
    along = (difference * spectrum).sum(0) * (divergence / (stiffness + divergence * (difference**2).sum(0)))
    return fft.irfftn((spectrum - difference * along) * (1 / stiffness), grid, axes=axes)


def viscous_flow(force: np.ndarray, divergence: float) -> np.ndarray:
    """The flow that `force` drives in a fluid half as wide again as the image, with ``w2 / w1 = divergence``.

    ``w1`` only sets the rate. It is chosen to give the slowest wave unit gain, as a ring has at DC.
    """
    padded = [fft.next_fast_len(3 * n // 2, real=True) for n in force.shape[1:]]
    margins = [(0, 0), *((0, wide - n) for wide, n in zip(padded, force.shape[1:]))]
    flow = solve_periodic(np.pad(force, margins), 1.0, divergence) * np.float32((2 * np.pi / max(padded)) ** 2)
    return flow[tuple(map(slice, force.shape))]
