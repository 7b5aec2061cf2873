"""What a detector sees: the directions of the edges around a point, at three scales."""

import itertools
from functools import cache

import numpy as np
lazy import scipy.fft

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

SCALES = (0.6, 1.3, 2.8)
"""The side of a cell, in units of the landmark's usual miss. Each cell has two samples to a side."""
CELLS = {2: 24, 3: 12}
GREY = 0.3
"""The weight of the shading, beside the edges."""


def local_axes(warp: Warp, points: np.ndarray, reach: float) -> np.ndarray:
    """``(n, D, D)``: the linear map that is most like the warp within `reach` of each frame point."""
    dimension = points.shape[1]
    around = (affine.as_points(np.indices((5,) * dimension)) / 2 - 1) * reach
    places = warp((points[:, None] + around).reshape(-1, dimension)).reshape(len(points), -1, dimension)
    return places.swapaxes(1, 2) @ around / (around[:, 0] ** 2).sum()


def cut(picture: Picture, points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """``(n, scales, *samples)`` of grey around stored `points`. The columns of `axes` are steps of one usual miss."""
    count, dimension = points.shape
    shape, to_picture = (2 * CELLS[dimension],) * dimension, np.linalg.inv(picture.to_stored)
    grid = (np.indices(shape, np.float32).reshape(dimension, -1) - CELLS[dimension]) / 2
    steps = np.concatenate(np.multiply.outer(SCALES, to_picture[:-1, :-1] @ axes).swapaxes(0, 1))
    centres = affine.apply(to_picture, points).repeat(len(SCALES), 0)[..., None]
    levels = np.array([picture.level_for(max(size, 1e-6) ** (1 / dimension) / 2) for size in abs(np.linalg.det(steps))])
    patches = np.empty((len(steps), grid.shape[1]), np.float32)
    for level in set(levels.tolist()):
        step, centre = ((each[levels == level] / 2**level).astype(np.float32) for each in (steps, centres))
        patches[levels == level] = picture.view((step @ grid + centre).swapaxes(0, 1), level)[0][0]
    return patches.reshape(count, len(SCALES), *shape)


def spectra(patches: np.ndarray) -> np.ndarray:
    """``(n, scales, channels, *frequencies)`` of what `cut` gave, faded toward its rim."""
    dimension, grey = patches.ndim - 2, patches.reshape(-1, *patches.shape[2:]).astype(np.float32, copy=False)
    within, slopes = tuple(range(-dimension, 0)), gradient(grey)
    strength = np.sqrt(np.einsum("a...,a...->...", slopes, slopes))
    gain = 3 / (smooth(strength, 4.0) + 0.5 * strength.mean(within, keepdims=True) + 1e-6)
    # An edge counts for the directions within 45 degrees of its own.
    edges = _directions(dimension) @ (np.concatenate([slopes, strength[None]]) * gain).reshape(dimension + 1, -1)
    edges = np.sqrt(smooth(np.maximum(edges, 0, out=edges).reshape(-1, *grey.shape[1:]), 1.2, step=2))
    shading = smooth(grey, 1.0, step=2)
    shading *= GREY / (shading.std(within, keepdims=True) + 1e-6)
    channels = np.concatenate([edges, shading]).reshape(-1, *patches.shape[:2], *shading.shape[1:])
    channels -= channels.mean(within, keepdims=True)
    channels *= _window(dimension)
    return np.moveaxis(scipy.fft.rfftn(channels, axes=within), 0, 2)


@cache
def _directions(dimension: int) -> np.ndarray:
    """Along the axes and toward the corners. The last column takes off a share of the edge's strength."""
    ways = np.array(
        [w for w in itertools.product((-1, 0, 1), repeat=dimension) if np.count_nonzero(w) in (1, dimension)]
    )
    return np.c_[ways / np.linalg.norm(ways, axis=1, keepdims=True), np.full(len(ways), -0.7)].astype(np.float32)


@cache
def _window(dimension: int) -> np.ndarray:
    cells = CELLS[dimension]
    return np.prod(np.sin(np.pi / cells * np.indices((cells,) * dimension)) ** 2, 0).astype(np.float32)
