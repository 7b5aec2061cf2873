"""Local energy, and division by it, which frees an image of its exposure."""

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, load, store
from itk_pgreg.imaging.filters import as_volumes, gaussian, smooth_into


@kernel
def _energy(channels: np.ndarray, energy: np.ndarray) -> None:
    count = energy.size
    for i in range(0, count, LANES):
        power = filled(0)
        for at in range(i, channels.size, count):
            value = load(channels, at, count - i)
            power += value * value
        store(energy, i, count - i, power)


@kernel
def _normalise(channels: np.ndarray, inside: np.ndarray, weights: np.ndarray, floor: float, sparse: bool) -> None:
    raw, smoothed = np.empty_like(channels[:1]), np.empty_like(channels[:1])
    _energy(channels, raw)
    smooth_into(raw, weights, np.intp(1), smoothed)
    energy, count, amount, area = smoothed.reshape(-1), smoothed.size, 0.0, 0.0
    for i in range(0, count, 1 + 2 * (count // 8000)):
        amount, area = amount + (energy[i] if sparse else np.sqrt(energy[i])) * inside[i], area + inside[i]
    typical = amount / max(area, 1.0)
    least = np.float32(floor * floor * (typical if sparse else typical * typical) + 1e-12)
    for i in range(count):
        energy[i] = inside[i] / np.sqrt(energy[i] + least)
    for first in range(0, channels.size, count):
        for i in range(0, count, LANES):
            store(channels, first + i, count - i, load(channels, first + i, count - i) * load(energy, i, count - i))


def energy_of(channels: np.ndarray) -> np.ndarray:
    """The sum of squares over channels, as a one-channel image."""
    energy = np.empty((1, *channels.shape[1:]), np.float32)
    _energy(as_volumes(channels), as_volumes(energy))
    return energy


def normalise(channels: np.ndarray, inside: np.ndarray, sigma: float, floor: float, sparse: bool = False) -> np.ndarray:
    """Divide in place by the local energy. Structure under `floor` times the typical amplitude fades out.

    That is the mean amplitude, or the root mean square if the object may be `sparse`. In a volume that is mostly
    empty, the mean is the noise's.
    """
    _normalise(as_volumes(channels), inside.ravel(), gaussian(sigma), floor, sparse)
    return channels
