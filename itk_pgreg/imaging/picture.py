"""An image as the algorithms see it: square pixels, a bounded size, values from 0 to 1, and a pyramid."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.padding import without_padding
from itk_pgreg.imaging.sampling import sample, sample_inside

MOST_PIXELS = {2: 640_000, 3: 2_200_000}
SHORTEST_SIDE = 12
MARGIN = 0.045


@dataclass(frozen=True)
class Picture:
    """A working copy of an image.

    Attributes
    ----------
    levels : arrays ``(channels, *shape)``. Index ``i`` of level ``k`` is index ``i * 2**k`` of level 0.
        There is one grey channel, or grey and two colour differences.
    to_stored : the affine map from a level-0 index to an index of the image as it is stored.
    to_box : for an oblique image, which fills only part of `shape`: a map that takes that part to [-1, 1] on each axis.
    inverted : whether `view` turns the values over.
    uncut : the picture that this one was cut out of, if it was.
    hand : what its header says, as two signs: the side of the body, and the side from which it is seen. 0 is unknown.
    mirrored : whether it has been turned over, left to right, to have another hand.
    """

    levels: tuple[np.ndarray, ...]
    to_stored: np.ndarray
    to_box: np.ndarray | None = None
    inverted: bool = False
    uncut: Picture | None = None
    hand: tuple[int, int] = (0, 0)
    mirrored: bool = False

    @classmethod
    def from_pixels(cls, pixels: np.ndarray, axes: np.ndarray | None = None, *, trim: bool = False) -> Picture:
        """Reduce stored `pixels` ``(channels, *shape)``, grey or RGB.

        The columns of `axes` ``(D, D)`` are the physical steps along each stored axis. The working grid
        follows the physical axes, so the way an image is stored does not affect it. With `trim`, flat padding
        around a film is left out.
        """
        shape = np.array(pixels.shape[1:])
        if shape.min() < SHORTEST_SIDE:
            size = " x ".join(map(str, shape[::-1]))
            raise InputError(f"too small: {size} pixels, and each side needs {SHORTEST_SIDE}")
        if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
            pixels = np.where(finite, pixels, pixels[finite].min() if finite.any() else 0)  # NaN is background
        axes = np.eye(len(shape)) if axes is None else axes
        image, to_stored = _square_up(*_bin(pixels, np.linalg.norm(axes, axis=0)), axes)
        to_box = affine.matrix(np.diag(2 / shape), 1 / shape - 1) @ to_stored
        if trim and len(shape) == 2 and (film := without_padding(image)):
            image, to_stored, to_box = film[0], to_stored @ film[1], film[2]
        oblique = np.abs(affine.apply(to_box, affine.corners(image.shape[1:]))).max() > 1.03 + 2 / min(image.shape[1:])
        return cls(pyramid(_normalise(image)), to_stored, to_box if oblique else None)

    @cached_property
    def prepared(self) -> dict[object, Any]:
        """What each feature source has made of it. A changed copy of the picture begins with none."""
        return {}

    @property
    def side(self) -> float:
        """Of a square or cube as large as the image, in level-0 pixels."""
        return affine.side_of(self.shape) if self.to_box is None else 2 / affine.scale_of(self.to_box)

    @property
    def shown(self) -> Picture:
        """The picture as people should see it."""
        return self.uncut or self

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels[0].shape[1:]

    @property
    def channels(self) -> int:
        return len(self.levels[0])

    def with_channels(self, channels: int) -> Picture:
        """The grey channel alone, or a grey picture as a colourless colour one."""
        if channels == self.channels:
            return self
        padding = [(0, channels - 1)] + [(0, 0)] * len(self.shape)
        return replace(self, levels=tuple(np.pad(level[:1], padding) for level in self.levels))

    def with_hand(self, hand: tuple[int, int]) -> Picture:
        """Mirrored, if its own hand differs from this one in just one of its signs."""
        if sum(own * wanted < 0 for own, wanted in zip(self.hand, hand)) != 1:
            return self
        flip = affine.matrix(np.diag([1.0, -1.0]), np.array([0, self.shape[1] - 1]))
        levels, to_box = pyramid(self.levels[0][..., ::-1].copy()), None if self.to_box is None else self.to_box @ flip
        return replace(self, levels=levels, to_stored=self.to_stored @ flip, to_box=to_box, hand=hand, mirrored=True)

    def on_grid_of(self, other: Picture) -> Picture:
        """On the grid of another working copy of the same stored grid, which may have been trimmed."""
        values = self.view_affine(np.linalg.inv(self.to_stored) @ other.to_stored, other.shape)[0]
        return Picture(pyramid(values), other.to_stored)

    def digest(self) -> str:
        """A hash of the content, which orders a set whatever its files are called."""
        return hashlib.sha256(self.shown.levels[0][0, ::2, ..., :: -1 if self.mirrored else 1].tobytes()).hexdigest()

    def clear_of_edge(self, field: np.ndarray) -> np.ndarray:
        """Which level-0 points ``(D, *grid)`` lie inside the film's margin, where its edges and marks are.

        A volume has no such margin.
        """
        margin = MARGIN * self.side if len(field) == 2 else -0.5
        if self.to_box is not None:
            limits = 1 - margin * np.linalg.norm(self.to_box[:-1, :-1], axis=1)
            return (np.moveaxis(np.abs(affine.apply_to_field(self.to_box, field)), 0, -1) <= limits).all(-1)
        return np.all([(axis >= margin) & (axis <= n - 1 - margin) for axis, n in zip(field, self.shape)], 0)

    def level_for(self, step: float) -> int:
        """The level to sample when neighbouring points lie `step` level-0 pixels apart."""
        return min(max(0, math.floor(math.log2(step) + 0.4)), len(self.levels) - 1)

    def view(self, field: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
        """Values and inside mask at a `field` of indices of one level."""
        values, inside = sample_inside(self.levels[level], field)
        if self.to_box is not None:
            inside *= (
                np.abs(affine.apply_to_field(self.to_box @ affine.scaling(2**level, len(field)), field)) <= 1
            ).all(0)
        if self.inverted:
            np.negative(values, out=values)
            values[0] += 1
        return values, inside

    def view_affine(self, to_picture: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Values and inside mask on a grid whose indices map to level-0 indices by `to_picture`."""
        level = self.level_for(affine.scale_of(to_picture))
        return self.view(affine.grid_field(affine.scaling(0.5**level, len(shape)) @ to_picture, shape), level)


def pyramid(image: np.ndarray) -> tuple[np.ndarray, ...]:
    levels = [image]
    while min(levels[-1].shape[1:]) >= 8:
        levels.append(smooth(levels[-1], 0.9, step=2))
    return tuple(levels)


def _bin(pixels: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average whole blocks of pixels until the image fits the budget, reducing the finest axes first."""
    shape = np.array(pixels.shape[1:])
    factors = np.ones(len(shape), int)
    while (shape // factors).prod() > MOST_PIXELS[len(shape)]:
        size = np.where(shape // (factors + 1) >= SHORTEST_SIDE, factors * spacing, np.inf)
        factors[size <= 1.05 * size.min()] += 1
    for axis, (factor, n) in enumerate(zip(factors, shape // factors), 1):
        blocks = [pixels[(slice(None),) * axis + (slice(k, n * factor, factor),)] for k in range(factor)]
        pixels = blocks[0].astype(np.float32, order="C")
        for block in blocks[1:]:
            pixels += block
    return pixels, affine.matrix(np.diag(factors), (factors - 1) / 2)


def _square_up(image: np.ndarray, to_stored: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Resample onto square pixels that follow the physical axes."""
    to_physical = affine.matrix(axes @ to_stored[:-1, :-1])
    step = affine.scale_of(to_physical)
    if np.allclose(to_physical, affine.scaling(step, len(axes)), atol=1e-3 * step):
        return image, to_stored
    box = affine.apply(to_physical, affine.corners(image.shape[1:]))
    step = max(step, (np.ptp(box, axis=0).prod() / (2 * MOST_PIXELS[len(axes)])) ** (1 / len(axes)))
    shape = np.round(np.ptp(box, axis=0) / step).astype(int) + 1
    if shape.min() < SHORTEST_SIDE:
        raise InputError("its spacing makes it too thin to register")
    to_image = np.linalg.inv(to_physical) @ affine.matrix(step * np.eye(len(axes)), box.min(0))
    return sample(image, affine.grid_field(to_image, shape)), to_stored @ to_image


def _normalise(image: np.ndarray) -> np.ndarray:
    """Grey from 0, and two colour differences if the image has any colour. The widest of them spans 1."""
    if len(image) == 3:
        red, green, blue = image
        grey = (red + green + blue) / 3
        colour = np.stack([(red - green) / 2, (red + green) / 4 - blue / 2])
        coloured = colour.reshape(2, -1)[:, ::7].std(1).max() > 0.05 * grey.ravel()[::7].std()
        image = np.concatenate([grey[None], colour]) if coloured else grey[None]
    lows, highs = np.percentile(image.reshape(len(image), -1)[:, :: 1 + image[0].size // 20_000], [0.5, 99.5], 1)
    if not (highs > lows).any():
        lows, highs = np.array([[channel.min(), channel.max()] for channel in image]).T
    if not (span := (highs - lows).max()) > 0:
        raise InputError("blank: every pixel has the same value")
    image[0] -= np.float32(lows[0])
    image *= np.float32(1 / span)
    for channel, low in zip(image, [0.0, *(lows[1:] / span).tolist()]):
        np.clip(channel, low - 1, low + 2, out=channel)
    return image
