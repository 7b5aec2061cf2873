"""Spots, dark or light and of any size, each described by the pattern around it.

A point is the complex number ``x + iy``, so that a turn and a scaling are one multiplication.
"""

from dataclasses import dataclass

import numpy as np
from numba import uintp

from itk_pgreg.compute.jit import kernel
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.retrieval.pattern import BODY_PIXELS, Pattern, blur_inside

FEWEST_SPOTS, PIXELS_PER_SPOT = 250, 350
SMALL_SPOT = 2.3
"""The scale, in pixels, at which the smaller spots of a pattern are best seen."""
SURROUND, LOCAL = 6.0, 0.3
"""The reach in pixels of the local mean and contrast, and the share of contrast that is taken locally."""
OCTAVES, STEPS = 3, 3
SIGMAS = 1.2 * 2 ** (np.arange(STEPS + 2) / STEPS)
"""The scales of one octave. Spots are found on all but the first and the last."""
RADII = np.array([1.8, 3.3, 5.0, 7.0, 9.3])
"""The rings of a descriptor, in units of its spot's scale."""
RING_BLUR = np.array([-1, -0.5, 0, 0.5, 1.2])
"""In steps of scale. Outer rings move more when the skin stretches, so they are blurred more."""
ANGLES, HARMONICS = 24, 8
CODE_LENGTH = 2 * HARMONICS * len(RADII)
CODE_SCALE = 300.0
"""The length of a descriptor once it is rounded to bytes."""

_WAVES = np.arange(HARMONICS)


@dataclass(frozen=True)
class Spots:
    """The spots of a pattern, strongest first.

    Attributes
    ----------
    points : ``(n,)`` complex, in the pattern's pixels.
    frames : ``(n,)`` complex: each spot's scale, in the direction to which its code is turned.
    codes : ``(n, CODE_LENGTH)`` int8: the angular harmonics of the rings.
    """

    points: np.ndarray
    frames: np.ndarray
    codes: np.ndarray

    def __getitem__(self, chosen: np.ndarray | slice) -> Spots:
        return Spots(self.points[chosen], self.frames[chosen], self.codes[chosen])

    def descriptors(self, directions: np.ndarray) -> np.ndarray:
        """Unit vectors ``(n, CODE_LENGTH)``, as seen facing the complex `directions`."""
        turns = np.exp(1j * np.angle(directions / self.frames)[:, None, None] * _WAVES).astype(np.complex64)
        return (self._harmonics() * turns).view(np.float32).reshape(-1, CODE_LENGTH)

    def facing_brightest(self, most: int) -> Spots:
        """Each spot once for each of the `most` brightest directions around it: a round spot has no other."""
        inner = self._harmonics()[:, :-1].sum(1) * np.exp(-0.5 * (_WAVES / 3) ** 2) * (_WAVES > 0)
        profile = np.fft.irfft(inner, 2 * ANGLES)
        peaks = np.where((profile > np.roll(profile, 1, 1)) & (profile >= np.roll(profile, -1, 1)), profile, 0)
        best = np.argsort(-peaks, 1, kind="stable")[:, :most]
        kept = (np.take_along_axis(peaks, best, 1) > 0) | (np.arange(most) == 0)
        spots = self[np.nonzero(kept)[0]]
        frames = spots.frames * np.exp(1j * np.pi / ANGLES * best[kept]).astype(np.complex64)
        return Spots(spots.points, frames, _as_codes(spots.descriptors(frames)))

    def _harmonics(self) -> np.ndarray:
        return (self.codes * np.float32(1 / CODE_SCALE)).view(np.complex64).reshape(-1, len(RADII), HARMONICS)


def _as_codes(descriptors: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(descriptors * CODE_SCALE), -127, 127).astype(np.int8)


@kernel
def _blob_response(level: np.ndarray, gain: float, response: np.ndarray) -> None:
    """The determinant of the Hessian, which unlike the Laplacian does not respond to an edge."""
    for y in range(1, level.shape[0] - 1):
        above, row, below, out = level[y - 1], level[y], level[y + 1], response[y]
        for left in range(level.shape[1] - 2):
            x, right = uintp(left + 1), uintp(left + 2)
            mixed = np.float32(0.25) * (above[left] - above[right] - below[left] + below[right])
            twice = row[x] + row[x]
            out[x] = gain * ((row[left] + row[right] - twice) * (above[x] + below[x] - twice) - mixed * mixed)


@kernel
def _mark_peaks(response: np.ndarray, mask: np.ndarray, least: float, peaks: np.ndarray) -> None:
    for k in range(1, response.shape[0] - 1):
        for y in range(1, response.shape[1] - 1):
            for x in range(1, response.shape[2] - 1):
                value = response[k, y, x]
                if mask[y, x] and value > least and response[k, y, x - 1] < value >= response[k, y, x + 1]:
                    rival = value
                    for n in range(27):
                        rival = max(rival, response[k + n // 9 - 1, y + n // 3 % 3 - 1, x + n % 3 - 1])
                    peaks[k, y, x] = rival == value


def _flatten(pattern: Pattern) -> np.ndarray:
    """The layers with shading removed, and with strong contrast, such as glare or an outline, held in check."""
    layers = pattern.layers()
    grey, inside = layers
    detail = (grey - _local_mean(layers)) * inside
    size = np.abs(detail)
    contrast = LOCAL * _local_mean(np.stack([size, inside])) + (1 - LOCAL) * size.sum() / inside.sum()
    return np.stack([np.tanh(detail / (2 * contrast + np.float32(1e-3))), inside])


def _local_mean(layers: np.ndarray) -> np.ndarray:
    mean = blur_inside(smooth(layers, 1.5, step=3), SURROUND / 3)
    return spread(mean, layers.shape[1:], 1 / 3)


def _scale_space(layers: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each octave, the grey at every scale, blurred over the body alone, and the soft mask."""
    layers, octaves = smooth(layers, SIGMAS[0]), []
    for _ in range(OCTAVES + 1):
        stack = [layers]
        for increment in np.sqrt(np.diff(SIGMAS**2)).tolist():
            stack.append(smooth(stack[-1], increment))
        octaves.append((np.array([grey / (weight + np.float32(1e-4)) for grey, weight in stack]), stack[1][1]))
        layers = stack[STEPS][:, ::2, ::2]
    return octaves


def _find_blobs(greys: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places ``(3, n)`` of an octave's blobs as (step, y, x), their strengths, and whether they are light."""
    response, peaks = np.zeros_like(greys), np.zeros(greys.shape, bool)
    for grey, sigma, out in zip(greys, SIGMAS, response):
        _blob_response(grey, np.float32(sigma**4), out)
    _mark_peaks(response, inside > 0.85, 1e-4, peaks)
    at = np.array(np.unravel_index(np.flatnonzero(peaks), peaks.shape))
    step, y, x = at
    sides = [(response[tuple(at - unit)], response[tuple(at + unit)]) for unit in np.eye(3, dtype=int)[..., None]]
    vertex = [0.5 * (low - high) / (low + high - 2 * response[step, y, x] - 1e-12) for low, high in sides]
    return at + np.array(vertex), response[step, y, x], greys[step, y, x] > greys[step + 1, y, x]


def _read_rings(places: np.ndarray, greys: np.ndarray, inside: np.ndarray, coarser: np.ndarray) -> np.ndarray:
    """The band-passed grey ``(n, rings, ANGLES)`` around each blob, fading to zero off the body."""
    step, centres = places[0, :, None, None], places[1:, :, None, None]
    angles = np.arange(ANGLES) * 2 * np.pi / ANGLES
    circle = np.array([np.sin(angles), np.cos(angles)])[:, None, None]
    field = centres + SIGMAS[0] * 2 ** (step / STEPS) * RADII[:, None] * circle
    step = np.broadcast_to(step, field.shape[1:])[None]
    fine = sample(greys[None], np.concatenate([step + RING_BLUR[:, None], field]))
    coarse = sample(coarser[None], np.concatenate([step, field / 2]))
    return ((fine - coarse) * sample(np.pad(inside, 1)[None], field + 1))[0]


def _encode(rings: np.ndarray, light: np.ndarray) -> np.ndarray:
    # The root keeps one strong edge, or glare, from outweighing the rest.
    harmonics = np.fft.rfft(np.sign(rings) * np.abs(rings) ** 0.6)[..., :HARMONICS].astype(np.complex64)
    harmonics[..., 0] *= np.sqrt(0.5)
    harmonics /= np.linalg.norm(harmonics, axis=(1, 2), keepdims=True) + 1e-12
    # A ring's mean has no imaginary part and no turn changes it, so that place holds the spot's polarity.
    harmonics.imag[..., 0] = np.where(light, 0.15, -0.15)[:, None]
    descriptors = harmonics.view(np.float32).reshape(-1, CODE_LENGTH)
    return _as_codes(descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True))


def _all_blobs(octaves: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, ...]:
    """The columns of `_find_blobs` over all octaves, then each blob's octave and scale."""
    blobs = [_find_blobs(*octave) for octave in octaves]
    places, strengths, light = (np.concatenate(column, -1) for column in zip(*blobs))
    octave = np.repeat(np.arange(len(blobs)), [len(found[1]) for found in blobs])
    return places, strengths, light, octave, SIGMAS[0] * 2 ** (octave + places[0] / STEPS)


def at_spot_size(pattern: Pattern) -> Pattern:
    """Reduce a photograph in which even the smaller of the boldest spots are large, as in a close crop."""
    most = np.sqrt(np.count_nonzero(pattern.pixels) / BODY_PIXELS)
    if most < 1.2:
        return pattern
    _, strengths, _, _, scales = _all_blobs(_scale_space(pattern.layers()))
    boldest = scales[np.argsort(-strengths)[:50]]
    factor = min(np.quantile(boldest, 0.25) / SMALL_SPOT, most) if len(boldest) else 1
    return pattern.reduced(float(factor)) if factor > 1.2 else pattern


def find_spots(pattern: Pattern) -> Spots:
    """The strongest blobs. A large one counts for more: it is the likelier to be seen again."""
    octaves = _scale_space(_flatten(pattern))
    places, strengths, light, octave, scales = _all_blobs(octaves[:-1])
    best = np.argsort(-strengths * np.sqrt(scales), kind="stable")[
        : max(FEWEST_SPOTS, np.count_nonzero(pattern.pixels) // PIXELS_PER_SPOT)
    ]
    places, octave = places[:, best], octave[best]
    rings = np.zeros((len(best), len(RADII), ANGLES), np.float32)
    for k in np.unique(octave):
        rings[octave == k] = _read_rings(places[:, octave == k], *octaves[k], octaves[k + 1][0])
    points = ((places[2] + 1j * places[1]) * 2.0**octave).astype(np.complex64)
    return Spots(points, scales[best].astype(np.complex64), _encode(rings, light[best])).facing_brightest(1)
