"""The prior on a warp: bending is costly, except as the set itself commonly bends."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from numba import uintp

from itk_pgreg.core.jit import kernel

MEMBRANE = 0.15
MODE_COST = 0.1
"""What one deviation along a shape mode costs, as a share of a typical mode's bending."""


@kernel
def _multiply(offsets: np.ndarray, diagonals: np.ndarray, vectors: np.ndarray, result: np.ndarray) -> None:
    count = vectors.shape[1]
    for row in range(len(vectors)):
        result[row] = 0
        for k in range(len(offsets)):
            first, other = max(0, -offsets[k]), max(0, offsets[k])
            for i in range(count - abs(offsets[k])):
                result[row, uintp(first + i)] += diagonals[k, uintp(first + i)] * vectors[row, uintp(other + i)]


@dataclass(frozen=True)
class Regulariser:
    """The energy ``u' (B - L' L) u / 2`` of a displacement ``u``.

    Attributes
    ----------
    offsets, diagonals : the bending matrix ``B`` over the nodes, by its diagonals. It acts on each component.
    relief : ``L``, ``(modes, D * nodes)``.
    """

    offsets: np.ndarray
    diagonals: np.ndarray
    relief: np.ndarray

    @classmethod
    def bending(cls, weights: np.ndarray) -> "Regulariser":
        """Squared second differences and a little of the first, with a weight at each node."""
        units = np.eye(weights.ndim, dtype=int)
        stencils = [(1.0, [(0 * e, 1), (e, -2), (2 * e, 1)]) for e in units]
        stencils += [(MEMBRANE, [(0 * e, 1), (e, -1)]) for e in units]
        stencils += [(2.0, [(0 * a, 1), (a, -1), (b, -1), (a + b, 1)]) for a, b in itertools.combinations(units, 2)]
        strides = np.array([math.prod(weights.shape[axis + 1 :]) for axis in range(weights.ndim)])
        diagonals: dict[int, np.ndarray] = {}
        for factor, taps in stencils:
            room = np.array(weights.shape) - taps[-1][0]
            boxes = [tuple(slice(o, o + n) for o, n in zip(offset, room)) for offset, _ in taps]
            weight = factor * np.min([weights[box] for box in boxes], axis=0)
            for (box, (here, a)), (there, b) in itertools.product(zip(boxes, taps), taps):
                diagonal = diagonals.setdefault(int((there - here) @ strides), np.zeros(weights.shape, np.float32))
                diagonal[box] += a * b * weight
        stacked = np.stack([diagonal.ravel() for diagonal in diagonals.values()])
        return cls(np.array(list(diagonals)), stacked, np.zeros((0, weights.ndim * weights.size), np.float32))

    def allowing(self, modes: np.ndarray) -> "Regulariser":
        """Let the shape `modes` ``(k, D, *grid)``, each one standard deviation long, pass almost free.

        With ``u = P b + r``, minimising ``r' B r + tau b' b`` over ``b`` leaves ``B - B P (P' B P + tau)^-1 P' B``.
        """
        if not len(modes):
            return self
        bent = self.bend(modes).reshape(len(modes), -1).astype(float)
        inner = bent @ modes.reshape(len(modes), -1).T
        root = np.linalg.cholesky(inner + (MODE_COST * np.diag(inner).mean() + 1e-9) * np.eye(len(modes)))
        return replace(self, relief=np.linalg.solve(root, bent).astype(np.float32))

    def bend(self, fields: np.ndarray) -> np.ndarray:
        """``B`` times each component of `fields`."""
        rows = np.ascontiguousarray(fields, np.float32).reshape(-1, self.diagonals.shape[1])
        result = np.empty_like(rows)
        _multiply(self.offsets, self.diagonals, rows, result)
        return result.reshape(fields.shape)

    def gradient(self, displacement: np.ndarray) -> np.ndarray:
        relieved = (self.relief @ displacement.ravel()) @ self.relief
        return self.bend(displacement) - relieved.reshape(displacement.shape)

    def solve(self, hessian: np.ndarray, force: np.ndarray, damping: float, iterations: int) -> np.ndarray:
        """The step ``d`` with ``(hessian + damping + B - L' L) d = force``, by conjugate gradients."""
        dimension = len(force)
        blocks = np.ascontiguousarray(hessian, np.float32).reshape(dimension, dimension, -1).copy()
        diagonal = np.einsum("aan->an", blocks)
        diagonal += np.float32(damping)
        inverse = 1 / (diagonal + self.diagonals[self.offsets == 0])
        residual = np.array(force, np.float32).reshape(dimension, -1)
        step, direction, product = np.zeros((3, *residual.shape), np.float32)
        _conjugate_gradients(
            self.offsets, self.diagonals, self.relief, blocks, inverse.ravel(), iterations, residual, direction,
            product, step,
        )  # fmt: skip
        return step.reshape(force.shape)


@kernel
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _conjugate_gradients(
    offsets: np.ndarray, diagonals: np.ndarray, relief: np.ndarray, blocks: np.ndarray, inverse: np.ndarray,
    iterations: int, residual: np.ndarray, direction: np.ndarray, product: np.ndarray, step: np.ndarray,
) -> None:  # fmt: skip
    r, p, q, x = residual.reshape(-1), direction.reshape(-1), product.reshape(-1), step.reshape(-1)
    previous = first = np.float32(1)
    for iteration in range(iterations):
        for i in range(len(r)):
            q[i] = inverse[i] * r[i]
        size = _dot(r, q)
        first = size if iteration == 0 else first
        if size <= np.float32(1e-4) * first:
            break
        for i in range(len(r)):
            p[i] = q[i] + size / previous * p[i]
        _multiply(offsets, diagonals, direction, product)
        for a in range(len(blocks)):
            for b in range(len(blocks)):
                for i in range(blocks.shape[2]):
                    product[a, i] += blocks[a, b, i] * direction[b, i]
        for mode in range(len(relief)):
            amount = _dot(relief[mode], p)
            for i in range(len(q)):
                q[i] -= amount * relief[mode, i]
        length, previous = size / _dot(p, q), size
        for i in range(len(r)):
            x[i] += length * p[i]
            r[i] -= length * q[i]
