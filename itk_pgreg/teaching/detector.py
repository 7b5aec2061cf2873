"""One landmark's detector: a correlation filter at each scale, and the misses of the marked images that look alike.

Both are ridge regressions, so what they would have said without any one example has a closed form.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.teaching.patches import CELLS, SCALES, spectra

FEWEST = 3
"""With fewer examples a detector is not kept: it cannot be tested, and would be a likeness of one image."""
BUMP = 1.3
"""The width, in cells, of the response that a filter is asked to give."""
RIDGE, LIKENESS_RIDGE = 30.0, 0.3
SPAN, STEPS = {2: 6.0, 3: 3.5}, {2: 29, 3: 13}
"""How far a landmark is sought, in usual misses, and at how many places along each axis."""
BROAD = 0.21
"""Likeness is judged on frequencies up to this many cycles a cell."""


@cache
def candidates(dimension: int) -> np.ndarray:
    """``(places, D)``: the moves that are weighed, in usual misses."""
    return SPAN[dimension] * (
        affine.as_points(np.indices((STEPS[dimension],) * dimension)) * 2 / (STEPS[dimension] - 1) - 1
    )


@dataclass(frozen=True)
class Sight:
    """What detectors make of patches: `responses` ``(n, places, scales)``, and the move ``(n, D)`` by `likeness`."""

    responses: np.ndarray
    likeness: np.ndarray

    def of(self, some: np.ndarray) -> Sight | None:
        return Sight(self.responses[some], self.likeness[some]) if some.any() else None


@dataclass(frozen=True)
class Detectors:
    """Of several landmarks. Each array is a sum over all of a landmark's examples.

    Attributes
    ----------
    filters : ``(n, scales, channels, *frequencies, 2)``, the real and imaginary parts.
    slopes, offsets : ``(n, features, D)`` and ``(n, D)``, from a patch's broad look to a move.
    """

    filters: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray

    def look(self, patches: np.ndarray) -> Sight:
        seen = spectra(patches)
        responses = _at_candidates((seen * self.filters.view(np.complex64)[..., 0]).sum(2))
        return Sight(responses, (_broad(seen)[:, None] @ self.slopes)[:, 0] + self.offsets)

    def of(self, some: np.ndarray) -> Detectors:
        return Detectors(self.filters[some], self.slopes[some], self.offsets[some])

    @classmethod
    def joined(cls, parts: list[Detectors]) -> Detectors:
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts))))


def learn_detector(marked: np.ndarray, transferred: np.ndarray, misses: np.ndarray) -> tuple[Detectors, Sight]:
    """From each example's patches around its mark and around the transferred point, and the move between the two.

    Also returns what it makes of each example's transferred point when it is learnt from the others.
    """
    examples, seen = spectra(marked), spectra(transferred)
    x, z = (np.ascontiguousarray(np.moveaxis(each, (0, 2), (-2, -1))) for each in (examples, seen))
    wanted, adjoint = _bump(misses.shape[1])[..., None, None], x.conj().swapaxes(-1, -2)
    ridge = RIDGE * (x.real**2 + x.imag**2).mean(tuple(range(1, x.ndim)), keepdims=True) + 1e-9
    gains = np.linalg.inv(adjoint @ x + ridge * np.eye(x.shape[-1], dtype=np.float32)) @ adjoint
    filters, gains = gains.sum(-1, keepdims=True) * wanted, gains.swapaxes(-1, -2)
    # Sherman and Morrison: without example i, the filter loses gain_i (y - x_i f) / (1 - x_i gain_i).
    lost = (wanted - x @ filters)[..., 0] / (1 - (x * gains).sum(-1).real)
    responses = _at_candidates(np.moveaxis((z @ filters)[..., 0] - (z * gains).sum(-1) * lost, -1, 0))
    slopes, offsets, likeness = _by_likeness(_broad(seen), misses)
    filters = np.ascontiguousarray(np.moveaxis(filters[..., 0], -1, 1), np.complex64)[None, ..., None]
    return Detectors(filters.view(np.float32), slopes[None], offsets[None]), Sight(responses, likeness)


def _by_likeness(looks: np.ndarray, misses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Kernel ridge regression. The mean miss is left out, since the atlas's point has it already."""
    count, centre = len(looks), looks.mean(0)
    looks = (looks - centre).reshape(count, len(SCALES), -1)
    scaled = (looks / (len(SCALES) * (looks**2).sum(2).mean(0)[:, None] + 1e-9)).reshape(count, -1)
    kernel = scaled @ looks.reshape(count, -1).T + 1e3  # the constant frees the mean
    inverse = np.linalg.inv(kernel.astype(float) + LIKENESS_RIDGE * np.eye(count))
    weights = inverse @ misses
    left_out = misses - weights / np.diag(inverse)[:, None] - (misses.sum(0) - misses) / max(count - 1, 1)
    slopes = (scaled.T @ weights).astype(np.float32)
    return slopes, -centre @ slopes, left_out


@cache
def _frequencies(dimension: int) -> list[np.ndarray]:
    cells = CELLS[dimension]
    return [np.fft.fftfreq(cells)] * (dimension - 1) + [np.fft.rfftfreq(cells)]


def _squared_frequencies(dimension: int) -> np.ndarray:
    return np.sum(np.square(np.meshgrid(*_frequencies(dimension), indexing="ij")), 0)


@cache
def _bump(dimension: int) -> np.ndarray:
    """The spectrum of a Gaussian of height 1 at no shift."""
    volume = (2 * np.pi * BUMP**2) ** (dimension / 2)
    return (volume * np.exp(-2 * (np.pi * BUMP) ** 2 * _squared_frequencies(dimension))).astype(np.float32)


def _broad(seen: np.ndarray) -> np.ndarray:
    low = seen[..., _squared_frequencies(seen.ndim - 3) <= BROAD**2]
    return np.ascontiguousarray(low).view(np.float32).reshape(len(seen), -1)


def _at_candidates(responses: np.ndarray) -> np.ndarray:
    """From spectra ``(n, scales, *frequencies)`` to ``(n, places, scales)``, by their Fourier series."""
    count = len(responses)
    for waves in _waves(responses.ndim - 2):  # each turns the first axis that is left, and puts it last
        moved = np.moveaxis(responses, 2, -1)
        responses = (moved.reshape(count, len(SCALES), -1, moved.shape[-1]) @ waves).reshape(*moved.shape[:-1], -1)
    return responses.real.reshape(count, len(SCALES), -1).swapaxes(1, 2)


@cache
def _waves(dimension: int) -> list[np.ndarray]:
    """For each axis, ``(scales, frequencies, places)``. The last holds only half of its frequencies."""
    places = np.outer(1 / np.array(SCALES), np.linspace(-1, 1, STEPS[dimension]) * SPAN[dimension])
    waves = [np.exp(2j * np.pi * each[:, None] * places[:, None]) for each in _frequencies(dimension)]
    waves[-1][:, 1:-1] *= 2
    return [(each / CELLS[dimension]).astype(np.complex64) for each in waves]
