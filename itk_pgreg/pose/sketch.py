"""A thumbnail of edge directions. It ignores polarity and exposure, and can be turned without the image."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, load, store
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.contrast import normalise
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample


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


@dataclass(frozen=True)
class Sketcher:
    """Draws sketches.

    Attributes
    ----------
    cells : the side of the sketch of a whole object.
    fine : edges are measured on a grid this much finer than the cells.
    local, floor : the reach of the local contrast on that grid, and its floor, as for `normalise`.
    pool : the reach of a cell on that grid.
    """

    cells: int
    fine: int = 3
    local: float = 2.0
    floor: float = 0.5
    pool: float = 1.6

    def __call__(self, picture: Picture, to_picture: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """The structure tensor, less its trace, on a grid that `to_picture` places: ``(k, *shape)``."""
        dimension, finer = len(shape), [self.fine * n for n in shape]
        values, inside = picture.view_affine(to_picture @ affine.scaling(1 / self.fine, dimension), finer)
        slopes = gradient(values)
        normalise(slopes.reshape(-1, *inside.shape), inside, self.local, self.floor)
        tensor = np.empty((len(_basis(dimension)), *inside.shape), np.float32)
        _tensor(slopes.reshape(dimension, len(values), -1), _basis(dimension), tensor.ravel())
        return smooth(tensor, self.pool, step=self.fine)


SKETCHERS = {2: Sketcher(cells=20), 3: Sketcher(cells=12)}


def turned(drawing: np.ndarray, turn: np.ndarray, radius: int) -> np.ndarray:
    """A sketch as it looks after `turn` about its centre, in a window of ``2 * radius + 1`` cells a side."""
    dimension, basis = len(turn), _basis(len(turn))
    centre = (np.array(drawing.shape[1:]) - 1) / 2 + 1
    to_drawing = affine.matrix(turn.T, centre - turn.T @ np.full(dimension, radius))
    framed = np.pad(drawing, [(0, 0)] + [(1, 1)] * dimension)
    moved = sample(framed, affine.grid_field(to_drawing, (2 * radius + 1,) * dimension))
    mixing = np.einsum("kab,lab->kl", basis, turn @ basis @ turn.T).astype(np.float32)
    return np.tensordot(mixing, moved, 1)
