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
from itk_pgreg.retrieval.pattern import Pattern, blur_inside
from itk_pgreg.retrieval.recipes import SpotRecipe


@dataclass(frozen=True)
class Spots:
    """The spots of a pattern, strongest first.

    Attributes
    ----------
    points : ``(n,)`` complex, in the pattern's pixels.
    frames : ``(n,)`` complex: each spot's scale, in the direction to which its code is turned.
    codes : ``(n, code length)`` int8: the angular harmonics of the rings.
    """

    points: np.ndarray
    frames: np.ndarray
    codes: np.ndarray

    def __getitem__(self, chosen: np.ndarray | slice) -> Spots:
        return Spots(self.points[chosen], self.frames[chosen], self.codes[chosen])

    def descriptors(self, directions: np.ndarray, recipe: SpotRecipe) -> np.ndarray:
        """Unit vectors ``(n, code length)``, as seen facing the complex `directions`."""
        waves = np.arange(recipe.harmonics)
        turns = np.exp(1j * np.angle(directions / self.frames)[:, None, None] * waves).astype(np.complex64)
        return (self._harmonics(recipe) * turns).view(np.float32).reshape(-1, recipe.code_length)

    def facing_brightest(self, most: int, recipe: SpotRecipe) -> Spots:
        """Each spot once for each of the `most` brightest directions around it: a round spot has no other."""
        waves = np.arange(recipe.harmonics)
        inner = (
            self._harmonics(recipe)[:, :-1].sum(1) * np.exp(-0.5 * (waves / recipe.facing_harmonics) ** 2) * (waves > 0)
        )
        profile = np.fft.irfft(inner, 2 * recipe.angles)
        peaks = np.where((profile > np.roll(profile, 1, 1)) & (profile >= np.roll(profile, -1, 1)), profile, 0)
        best = np.argsort(-peaks, 1, kind="stable")[:, :most]
        kept = (np.take_along_axis(peaks, best, 1) > 0) | (np.arange(most) == 0)
        spots = self[np.nonzero(kept)[0]]
        frames = spots.frames * np.exp(1j * np.pi / recipe.angles * best[kept]).astype(np.complex64)
        return Spots(spots.points, frames, _as_codes(spots.descriptors(frames, recipe), recipe))

    def _harmonics(self, recipe: SpotRecipe) -> np.ndarray:
        descriptors = self.codes * np.float32(1 / recipe.code_scale)
        return descriptors.view(np.complex64).reshape(-1, len(recipe.radii), recipe.harmonics)


def _as_codes(descriptors: np.ndarray, recipe: SpotRecipe) -> np.ndarray:
    return np.clip(np.rint(descriptors * recipe.code_scale), -127, 127).astype(np.int8)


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


def _flatten(pattern: Pattern, recipe: SpotRecipe) -> np.ndarray:
    """The layers with shading removed, and with strong contrast, such as glare or an outline, held in check."""
    layers = pattern.layers()
    grey, inside = layers
    detail = (grey - _local_mean(layers, recipe.surround)) * inside
    size, share = np.abs(detail), recipe.local_contrast
    contrast = share * _local_mean(np.stack([size, inside]), recipe.surround) + (1 - share) * size.sum() / inside.sum()
    return np.stack([np.tanh(detail / (2 * contrast + np.float32(1e-3))), inside])


def _local_mean(layers: np.ndarray, reach: float) -> np.ndarray:
    mean = blur_inside(smooth(layers, 1.5, step=3), reach / 3)
    return spread(mean, layers.shape[1:], 1 / 3)


def _scale_space(layers: np.ndarray, recipe: SpotRecipe) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each octave, the grey at every scale, blurred over the body alone, and the soft mask."""
    layers, octaves = smooth(layers, recipe.finest_scale), []
    for _ in range(recipe.octaves + 1):
        stack = [layers]
        for increment in np.sqrt(np.diff(recipe.sigmas**2)).tolist():
            stack.append(smooth(stack[-1], increment))
        octaves.append((np.array([grey / (weight + np.float32(1e-4)) for grey, weight in stack]), stack[1][1]))
        layers = stack[recipe.steps][:, ::2, ::2]
    return octaves


def _find_blobs(greys: np.ndarray, inside: np.ndarray, recipe: SpotRecipe) -> tuple[np.ndarray, ...]:
    """The places ``(3, n)`` of an octave's blobs as (step, y, x), their strengths, and whether they are light."""
    response, peaks = np.zeros_like(greys), np.zeros(greys.shape, bool)
    for grey, sigma, out in zip(greys, recipe.sigmas, response):
        _blob_response(grey, np.float32(sigma**4), out)
    _mark_peaks(response, inside > 0.85, 1e-4, peaks)
    at = np.array(np.unravel_index(np.flatnonzero(peaks), peaks.shape))
    step, y, x = at
    sides = [(response[tuple(at - unit)], response[tuple(at + unit)]) for unit in np.eye(3, dtype=int)[..., None]]
    vertex = [0.5 * (low - high) / (low + high - 2 * response[step, y, x] - 1e-12) for low, high in sides]
    return at + np.array(vertex), response[step, y, x], greys[step, y, x] > greys[step + 1, y, x]


def _read_rings(
    places: np.ndarray, greys: np.ndarray, inside: np.ndarray, coarser: np.ndarray, recipe: SpotRecipe
) -> np.ndarray:
    """The band-passed grey ``(n, rings, angles)`` around each blob, fading to zero off the body."""
    step, centres = places[0, :, None, None], places[1:, :, None, None]
    angles = np.arange(recipe.angles) * 2 * np.pi / recipe.angles
    circle = np.array([np.sin(angles), np.cos(angles)])[:, None, None]
    field = centres + recipe.finest_scale * 2 ** (step / recipe.steps) * np.array(recipe.radii)[:, None] * circle
    step = np.broadcast_to(step, field.shape[1:])[None]
    fine = sample(greys[None], np.concatenate([step + np.array(recipe.ring_blur)[:, None], field]))
    coarse = sample(coarser[None], np.concatenate([step, field / 2]))
    return ((fine - coarse) * sample(np.pad(inside, 1)[None], field + 1))[0]


def _encode(rings: np.ndarray, light: np.ndarray, recipe: SpotRecipe) -> np.ndarray:
    harmonics = np.fft.rfft(np.sign(rings) * np.abs(rings) ** recipe.power)[..., : recipe.harmonics].astype(
        np.complex64
    )
    harmonics[..., 0] *= np.sqrt(0.5)
    harmonics /= np.linalg.norm(harmonics, axis=(1, 2), keepdims=True) + 1e-12
    # A ring's mean has no imaginary part and no turn changes it, so that place holds the spot's polarity.
    harmonics.imag[..., 0] = np.where(light, recipe.polarity, -recipe.polarity)[:, None]
    descriptors = harmonics.view(np.float32).reshape(-1, recipe.code_length)
    return _as_codes(descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True), recipe)


def _all_blobs(octaves: list[tuple[np.ndarray, np.ndarray]], recipe: SpotRecipe) -> tuple[np.ndarray, ...]:
    """The columns of `_find_blobs` over all octaves, then each blob's octave and scale."""
    blobs = [_find_blobs(*octave, recipe) for octave in octaves]
    places, strengths, light = (np.concatenate(column, -1) for column in zip(*blobs))
    octave = np.repeat(np.arange(len(blobs)), [len(found[1]) for found in blobs])
    return places, strengths, light, octave, recipe.finest_scale * 2 ** (octave + places[0] / recipe.steps)


def at_spot_size(pattern: Pattern, recipe: SpotRecipe) -> Pattern:
    """Reduce a photograph in which even the smaller of the boldest spots are large, as in a close crop."""
    most = np.sqrt(np.count_nonzero(pattern.pixels) / recipe.body_pixels)
    if most < 1.2:
        return pattern
    _, strengths, _, _, scales = _all_blobs(_scale_space(pattern.layers(), recipe), recipe)
    boldest = scales[np.argsort(-strengths)[:50]]
    factor = min(np.quantile(boldest, 0.25) / recipe.small_spot, most) if len(boldest) else 1
    return pattern.reduced(float(factor)) if factor > 1.2 else pattern


def find_spots(pattern: Pattern, recipe: SpotRecipe) -> Spots:
    """The strongest blobs. A large one counts for more: it is the likelier to be seen again."""
    octaves = _scale_space(_flatten(pattern, recipe), recipe)
    places, strengths, light, octave, scales = _all_blobs(octaves[:-1], recipe)
    best = np.argsort(-strengths * np.sqrt(scales), kind="stable")[
        : max(recipe.fewest_spots, np.count_nonzero(pattern.pixels) // recipe.pixels_per_spot)
    ]
    places, octave = places[:, best], octave[best]
    rings = np.zeros((len(best), len(recipe.radii), recipe.angles), np.float32)
    for k in np.unique(octave):
        rings[octave == k] = _read_rings(places[:, octave == k], *octaves[k], octaves[k + 1][0], recipe)
    points = ((places[2] + 1j * places[1]) * 2.0**octave).astype(np.complex64)
    spots = Spots(points, scales[best].astype(np.complex64), _encode(rings, light[best], recipe))
    return spots.facing_brightest(1, recipe)
