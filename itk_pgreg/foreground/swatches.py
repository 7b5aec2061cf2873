"""What a model keeps of a fixed scene: the colours and grain of each part of it, and not where they lie.

The scene itself may show a card with a name. A swatch is a bag of pixels drawn at random from one coarse cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.cluster import vq
lazy from scipy.spatial import distance

from itk_pgreg.foreground.outline import CERTAIN, SAMPLES, SETTLED, vivid
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import reduced_shape, smooth

CELLS = 10
"""To a side of the image."""
DRAWN = 256
"""The pixels in a swatch."""
LOOKS = 96
"""An image is reduced to this many looks, each a colour and a grain, before it is compared."""
GRAIN = 0.15
"""The weight of the log of the fine detail's strength, beside colours whose grey spans 1."""
ALIKE = 0.06
"""Looks this close are one look. The light changes from image to image."""
UNKNOWN = 0.002
"""The likeness to a swatch under which a pixel is not of it."""
NOVEL = 1.3
"""With no swatch of the object, a pixel is the object's if it misses all of the ground's by this much."""


def _looks(image: np.ndarray) -> np.ndarray:
    """Each pixel's colour and grain, ``(*shape, channels + 1)``."""
    colour = smooth(vivid(image), 0.8)
    grain = np.sqrt(smooth(energy_of(image[:1] - colour[:1]), 1.0))
    return np.moveaxis(np.concatenate([colour, np.float32(GRAIN) * np.log(grain + np.float32(0.01))]), 0, -1)


def _cells(shape: Sequence[int], cell: int) -> np.ndarray:
    """The number of each pixel's cell."""
    return np.ravel_multi_index(tuple(np.indices(shape) // cell), reduced_shape(shape, cell))


@dataclass(frozen=True)
class Swatches:
    """For images of one `shape`, divided into cells of `cell` pixels a side.

    Attributes
    ----------
    ground : ``(cells, pixels, channels + 1)``.
    figure : ``(pixels, channels + 1)``, of the object. Without any, the object is whatever is unlike the ground.
    """

    shape: tuple[int, ...]
    cell: int
    ground: np.ndarray
    figure: np.ndarray

    @classmethod
    def learn(cls, examples: Sequence[tuple[np.ndarray, np.ndarray]]) -> Swatches:
        """From images of the scene, each with the mask of its object."""
        shape, rng = examples[0][1].shape, np.random.default_rng(0)
        cell = max(round(affine.side_of(shape) / CELLS), 1)
        cells = _cells(shape, cell).ravel()
        looks = np.array([_looks(image).reshape(len(cells), -1) for image, _ in examples], np.float16)
        masks = np.array([mask.ravel() for _, mask in examples])

        def swatch(number: int) -> np.ndarray:
            here = np.flatnonzero(cells == number)
            pixels = looks[:, here][~masks[:, here]]
            return rng.choice(pixels if len(pixels) >= len(here) / 2 else everywhere, DRAWN)

        everywhere, figure = looks[0][~masks[0]], looks[masks]
        ground = np.array([swatch(number) for number in range(cells.max() + 1)])
        return cls(examples[0][0].shape, cell, ground, rng.choice(figure, 4 * DRAWN) if len(figure) else figure)

    def evidence(self, image: np.ndarray) -> np.ndarray | None:
        """The log odds that each pixel of `image` is the object's, or None if it shows another scene."""
        if image.shape != self.shape:
            return None
        pixels = _looks(image).reshape(image[0].size, -1)
        some = pixels[np.linspace(0, len(pixels) - 1, SAMPLES).astype(int)]
        centres = vq.kmeans(some, some[:: SAMPLES // LOOKS], thresh=10 * SETTLED)[0]
        looks = vq.vq(pixels, centres)[0].reshape(image.shape[1:])

        places = _cells(looks.shape, self.cell), looks

        def misses(swatch: np.ndarray) -> np.ndarray:
            return 0.5 * distance.cdist(centres, swatch, "sqeuclidean") / ALIKE**2

        from_ground = np.array(list(map(misses, self.ground)))
        ground = np.exp(-from_ground).mean(2)
        if np.median(ground[places]) < UNKNOWN:
            return None
        if len(self.figure):
            odds = np.log((np.exp(-misses(self.figure)).mean(1) + UNKNOWN) / (ground + UNKNOWN))
        else:
            # A scene holds the object where that never moved away, so a match says little.
            odds = np.maximum(3 * (from_ground.min(2) / NOVEL - 1), -1)
        return np.clip(odds, -CERTAIN, CERTAIN).astype(np.float32)[places]
