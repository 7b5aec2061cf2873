"""An original as people see it: upright, in its true proportions, and a volume as three slices."""

import math
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from PIL import Image

from itk_pgreg.io.landmarks.frames import Placed, to_grid
from itk_pgreg.io.raster import Geometry

MARGIN, LEAST_CROP = 0.12, 0.16
"""A crop leaves this share of its content's size around it, and spans at least this share of the image."""
ON_SLICE = 1.0
"""A point within so many slices of one lies on it."""


@dataclass(frozen=True)
class Upright:
    """The stored axis behind each shown one, and whether it runs `backwards`. `shape` and `steps` are as shown."""

    order: list[int]
    backwards: np.ndarray
    shape: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, geometry: Geometry) -> Upright:
        """A plane is turned by its EXIF code. A volume takes the nearest axes of the patient, with the head on top."""
        if len(geometry.shape) == 2:
            corners = [Placed("", None, "", corner, "pixels") for corner in ((0, 0), (0, 1), (1, 0))]
            origin, *others = to_grid(geometry, corners, "viewed")
            cosines = np.array(others) - origin
        else:
            cosines = np.diag([-1, 1, 1]) @ geometry.axes / np.linalg.norm(geometry.axes, axis=0)
        shown = np.arange(len(cosines))
        order = max(map(list, permutations(range(len(shown)))), key=lambda each: np.abs(cosines[shown, each]).sum())
        steps = np.linalg.norm(geometry.axes, axis=0)
        return cls(order, cosines[shown, order] < 0, np.array(geometry.shape)[order], steps[order])

    def array(self, stored: np.ndarray) -> np.ndarray:
        """Of ``(channels, *shape)``."""
        return np.flip(stored.transpose(0, *np.add(self.order, 1)), tuple(np.flatnonzero(self.backwards) + 1))

    def points(self, stored: np.ndarray) -> np.ndarray:
        return np.where(self.backwards, self.shape - 1 - stored[:, self.order], stored[:, self.order])


@dataclass(frozen=True)
class View:
    """One plane. Its coordinates are ``(x, y)`` in pixels of the whole upright image.

    Attributes
    ----------
    pixels : bytes of grey or RGB, no finer than is needed.
    low, high : the outer corners of what they cover.
    steps : the width and height of a pixel of the image.
    points, near : the landmarks, and whether each lies on this plane.
    layers, stride : every `stride`-th pixel of the label map's layers, from the first within `low`.
    """

    pixels: np.ndarray
    low: np.ndarray
    high: np.ndarray
    steps: np.ndarray
    points: np.ndarray
    near: np.ndarray
    layers: np.ndarray
    stride: int

    @property
    def size(self) -> np.ndarray:
        """Its true width and height."""
        return (self.high - self.low) * self.steps


def views_of(
    pixels: np.ndarray,
    geometry: Geometry,
    points: np.ndarray,
    layers: np.ndarray,
    *,
    across: int,
    crop: bool,
    window: tuple[float, float] | None,
) -> list[View]:
    """`pixels`, `points` and `layers` are on the stored grid. No view is more than `across` pixels wide."""
    upright, levels = Upright.of(geometry), window or _levels(pixels)
    pixels, points, layers = upright.array(pixels), upright.points(points), upright.array(layers)
    placed, labelled = points[np.isfinite(points).all(1)], layers.any(0)
    areas = [labelled.sum(tuple(np.delete(range(labelled.ndim), k))) for k in range(labelled.ndim)]
    first, last = _box(upright, placed, areas) if crop else (0 * upright.shape, upright.shape)
    crossing, views = _crossing(upright, placed, areas), []
    for plane in [[0, 1]] if labelled.ndim == 2 else [[1, 2], [0, 2], [0, 1]]:
        index = [slice(first[k], last[k]) if k in plane else crossing[k] for k in range(labelled.ndim)]
        depths = np.abs(np.delete(points - crossing, plane, 1)).sum(1)
        xy = plane[::-1]
        spans = (last - first)[xy] * upright.steps[xy]
        size = np.minimum((last - first)[xy], np.ceil(across * spans / spans[0])).astype(int)
        stride = max(1, int(((last - first)[xy] / size).min()))
        views.append(
            View(
                _reduced(pixels[:, *index], levels, size),
                first[xy] - 0.5,
                last[xy] - 0.5,
                upright.steps[xy],
                points[:, xy],
                depths <= ON_SLICE,
                layers[:, *index][:, ::stride, ::stride].copy(),
                stride,
            )
        )
    return views


def _levels(pixels: np.ndarray) -> tuple[float, float]:
    """Black and white. A picture of 8 bits has been made to be looked at, and is left as it is."""
    if pixels.dtype == np.uint8 and pixels.ndim == 3 and pixels.max() > 63:
        return 0, 255
    step = math.ceil((pixels[0].size / 1e6) ** (1 / (pixels.ndim - 1)))
    some = pixels[:, *[slice(None, None, step)] * (pixels.ndim - 1)].astype(float)
    some = some[np.isfinite(some)]
    if not some.size or some.min() == some.max():
        return 0, 1
    low, high = np.percentile(some, [0.5, 99.5])
    return (low, high) if high > low else (some.min(), some.max())


def _reduced(plane: np.ndarray, levels: tuple[float, float], size: np.ndarray) -> np.ndarray:
    channels = []
    for channel in plane:
        if channel.dtype != np.uint8 or levels != (0, 255):
            scaled = (channel.astype(np.float32) - np.float32(levels[0])) * np.float32(255 / (levels[1] - levels[0]))
            channel = np.rint(np.nan_to_num(scaled, copy=False).clip(0, 255)).astype(np.uint8)
        channels.append(np.asarray(Image.fromarray(channel).resize(size.tolist(), Image.Resampling.HAMMING)))
    return np.stack(channels, -1) if len(channels) > 1 else channels[0]


def _box(upright: Upright, placed: np.ndarray, areas: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first index and the one past the last of a crop around the points and the labels."""
    if areas[0].any():
        placed = np.r_[placed, np.array([np.flatnonzero(area)[[0, -1]] for area in areas]).T]
    if not len(placed):
        return 0 * upright.shape, upright.shape
    spans = np.ptp(placed, axis=0) * upright.steps
    spans = np.maximum(spans + 2 * MARGIN * spans.max(), LEAST_CROP * (upright.shape * upright.steps).max())
    counts = np.minimum(np.ceil(spans / upright.steps) + 2, upright.shape).astype(int)
    first = np.clip(np.rint((placed.min(0) + placed.max(0) - counts + 1) / 2), 0, upright.shape - counts).astype(int)
    return first, first + counts


def _crossing(upright: Upright, placed: np.ndarray, areas: list[np.ndarray]) -> np.ndarray:
    """Where a volume is sliced: at its most central landmark, or else where the labels are largest."""
    if len(placed):
        central = placed[np.linalg.norm((placed - placed.mean(0)) * upright.steps, axis=1).argmin()]
        return np.clip(np.rint(central), 0, upright.shape - 1).astype(int)
    return np.array([area.argmax() for area in areas]) if areas[0].any() else upright.shape // 2
