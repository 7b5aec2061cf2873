"""A thumbnail of edge directions. It ignores polarity and exposure, and can be turned without the image."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, load, store
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.contrast import normalise
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample

FINE = 3
"""Edges are measured on a grid this much finer than the sketch's cells."""
FLOOR, LOCAL, POOL = 0.5, 2.0, 1.6


@cache
def _basis(dimension: int) -> np.ndarray:
    """An orthonormal basis ``(k, D, D)`` of the symmetric matrices with no trace."""
    eye = np.eye(dimension)
    pairs = [np.outer(a, b) + np.outer(b, a) for a, b in itertools.combinations(eye, 2)]
    diagonals = [np.diag(np.r_[np.ones(k), -k, np.zeros(dimension - k - 1)]) for k in range(1, dimension)]
    return np.array([m / np.linalg.norm(m) for m in pairs + diagonals], np.float32)


@kernel
def _tensor(slopes: np.ndarray, basis: np.ndarray, result: np.ndarray) -> None:
    """``result[k] = sum g' basis[k] g`` over the channels' gradients ``g``."""
    dimension, channels, count = slopes.shape
    for i in range(0, count, LANES):
        for k in range(len(basis)):
            left, value = count - i, filled(0)
            for at in range(i, channels * count, count):
                for a in range(dimension):
                    first = load(slopes, a * channels * count + at, left)
                    for b in range(dimension):
                        value += basis[k, a, b] * first * load(slopes, b * channels * count + at, left)
            store(result, k * count + i, left, value)


def sketch(picture: Picture, to_picture: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The structure tensor, less its trace, on a grid that `to_picture` places: ``(k, *shape)``."""
    dimension = len(shape)
    values, inside = picture.view_affine(to_picture @ affine.scaling(1 / FINE, dimension), [FINE * n for n in shape])
    slopes = gradient(values)
    normalise(slopes.reshape(-1, *inside.shape), inside, LOCAL, FLOOR)
    tensor = np.empty((len(_basis(dimension)), *inside.shape), np.float32)
    _tensor(slopes.reshape(dimension, len(values), -1), _basis(dimension), tensor.ravel())
    return smooth(tensor, POOL, step=FINE)


def turned(drawing: np.ndarray, turn: np.ndarray, radius: int) -> np.ndarray:
    """A sketch as it looks after `turn` about its centre, in a window of ``2 * radius + 1`` cells a side."""
    dimension, basis = len(turn), _basis(len(turn))
    centre = (np.array(drawing.shape[1:]) - 1) / 2 + 1
    to_drawing = affine.matrix(turn.T, centre - turn.T @ np.full(dimension, radius))
    framed = np.pad(drawing, [(0, 0)] + [(1, 1)] * dimension)
    moved = sample(framed, affine.grid_field(to_drawing, (2 * radius + 1,) * dimension))
    mixing = np.einsum("kab,lab->kl", basis, turn @ basis @ turn.T).astype(np.float32)
    return np.tensordot(mixing, moved, 1)
