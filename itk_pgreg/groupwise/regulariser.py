"""The prior on a warp: bending is costly, except as the set itself commonly bends."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.compute.jit import inlined, kernel
from itk_pgreg.compute.simd import LANES, filled, load, store, total

MODE_COST = 0.1
"""What one deviation along a shape mode costs, as a share of a typical mode's bending."""


@inlined
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    even, odd = filled(0), filled(0)
    for i in range(0, len(a), 2 * LANES):
        even += load(a, i, len(a) - i) * load(b, i, len(a) - i)
        odd += load(a, i + LANES, len(a) - i - LANES) * load(b, i + LANES, len(a) - i - LANES)
    return total(even + odd)


@inlined
def _add(result: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(0, len(result), LANES):
        left = len(result) - i
        store(result, i, left, load(result, i, left) + factor * load(vector, i, left))


@kernel
def _with_margins(vector: np.ndarray, scale: float, offsets: np.ndarray) -> np.ndarray:
    """`scale` times a `vector`, between runs of zeros that are as long as any of the `offsets`."""
    margin = 0
    for offset in offsets:
        margin = max(margin, offset)
    padded = np.zeros(len(vector) + 2 * margin, np.float32)
    _add(padded[margin : margin + len(vector)], np.float32(scale), vector)
    return padded


@kernel
def _multiply(
    offsets: np.ndarray, diagonals: np.ndarray, relief: np.ndarray, padded: np.ndarray, result: np.ndarray
) -> None:
    """``(B - L' L) u``, where `padded` is ``u`` from `_with_margins`."""
    count, margin = diagonals.shape[1], (len(padded) - len(result)) // 2
    for i in range(0, count, LANES):
        left = count - i
        for at in range(i, len(result), count):
            value = filled(0)
            for k in range(len(offsets)):
                value += load(diagonals, k * count + i, left) * load(padded, margin + at + offsets[k], left)
            store(result, at, left, value)
    for mode in range(len(relief)):
        _add(result, -_dot(relief[mode], padded[margin:]), relief[mode])


@dataclass(frozen=True)
class Regulariser:
    """The energy ``u' (B - L' L) u / 2`` of a displacement ``u``.

    Attributes
    ----------
    offsets, diagonals : the bending matrix ``B`` over the nodes, by its diagonals, the main one first.
        It acts on each component.
    relief : ``L``, ``(modes, D * nodes)``.
    """

    offsets: np.ndarray
    diagonals: np.ndarray
    relief: np.ndarray

    @classmethod
    def bending(cls, weights: np.ndarray, membrane: float) -> Regulariser:
        """Squared second differences and `membrane` times the first, with a weight at each node."""
        units = np.eye(weights.ndim, dtype=int)
        stencils = [(1.0, [(0 * e, 1), (e, -2), (2 * e, 1)]) for e in units]
        stencils += [(membrane, [(0 * e, 1), (e, -1)]) for e in units]
        stencils += [(2.0, [(0 * a, 1), (a, -1), (b, -1), (a + b, 1)]) for a, b in itertools.combinations(units, 2)]
        strides = np.array([math.prod(weights.shape[axis + 1 :]) for axis in range(weights.ndim)])
        diagonals = {0: np.zeros(weights.shape, np.float32)}
        for factor, taps in stencils:
            room = np.array(weights.shape) - taps[-1][0]
            boxes = [tuple(slice(o, o + n) for o, n in zip(offset, room)) for offset, _ in taps]
            weight = factor * np.min([weights[box] for box in boxes], axis=0)
            for (box, (here, a)), (there, b) in itertools.product(zip(boxes, taps), taps):
                diagonal = diagonals.setdefault(int((there - here) @ strides), np.zeros(weights.shape, np.float32))
                diagonal[box] += a * b * weight
        stacked = np.stack([diagonal.ravel() for diagonal in diagonals.values()])
        return cls(np.array(list(diagonals)), stacked, np.zeros((0, weights.ndim * weights.size), np.float32))

    def allowing(self, modes: np.ndarray) -> Regulariser:
        """Let the shape `modes` ``(k, D, *grid)``, each one standard deviation long, pass almost free.

        With ``u = P b + r``, minimising ``r' B r + tau b' b`` over ``b`` leaves ``B - B P (P' B P + tau)^-1 P' B``.
        """
        if not len(modes):
            return self
        bent = np.array([self.gradient(mode).ravel() for mode in modes], float)
        inner = bent @ modes.reshape(len(modes), -1).T
        root = np.linalg.cholesky(inner + (MODE_COST * np.diag(inner).mean() + 1e-9) * np.eye(len(modes)))
        return replace(self, relief=np.linalg.solve(root, bent).astype(np.float32))

    def gradient(self, displacement: np.ndarray) -> np.ndarray:
        result = np.empty(displacement.shape, np.float32)
        padded = _with_margins(np.ascontiguousarray(displacement, np.float32).ravel(), 1.0, self.offsets)
        _multiply(self.offsets, self.diagonals, self.relief, padded, result.ravel())
        return result

    def solve(
        self, hessian: np.ndarray, force: np.ndarray, start: np.ndarray, pixel: float, damping: float, iterations: int,
        tolerance: float = 1e-4,
    ) -> np.ndarray:  # fmt: skip
        """The step ``d`` with ``(hessian + damping) d + (B - L' L) (u + d) = force``, by conjugate gradients.

        The `start` is ``pixel * u``, and the result is ``pixel * d``. It stops early once the squared residual has
        fallen to `tolerance` times the first.
        """
        blocks = np.ascontiguousarray(hessian, np.float32).reshape(len(force), len(force), -1)
        force, start = (np.ascontiguousarray(array, np.float32) for array in (force, start))
        step = np.empty(force.shape, np.float32)
        _conjugate_gradients(
            self.offsets, self.diagonals, self.relief, blocks, np.float32(damping), iterations, np.float32(tolerance),
            force.ravel(), start.ravel(), float(pixel), step.ravel(),
        )  # fmt: skip
        return step


@kernel
def _conjugate_gradients(
    offsets: np.ndarray, diagonals: np.ndarray, relief: np.ndarray, blocks: np.ndarray, damping: float,
    iterations: int, tolerance: float, force: np.ndarray, start: np.ndarray, pixel: float, x: np.ndarray,
) -> None:  # fmt: skip
    """The usual letters: residual, direction, its product and solution. The diagonal is the preconditioner."""
    dimension, count, size = len(blocks), diagonals.shape[1], len(x)
    padded, centre = _with_margins(start, 1 / pixel, offsets), diagonals[0]
    p, q, r, inverse = padded[(len(padded) - size) // 2 :], np.empty_like(x), np.empty_like(x), np.empty_like(x)
    _multiply(offsets, diagonals, relief, padded, q)
    sums, padded[:] = filled(0), 0
    for a in range(dimension):
        for i in range(0, count, LANES):
            left, at = count - i, a * count + i
            scale = 1 / (load(blocks, a * size + at, left) + damping + load(centre, i, left) + 1e-30)
            value = load(force, at, left) - load(q, at, left)
            store(r, at, left, value)
            store(inverse, at, left, scale)
            store(x, at, left, filled(0))
            sums += scale * value * value
    previous = first = power = total(sums)
    for _ in range(iterations):
        if power <= tolerance * first:
            break
        for i in range(0, size, LANES):
            left = size - i
            store(p, i, left, load(inverse, i, left) * load(r, i, left) + power / previous * load(p, i, left))
        _multiply(offsets, diagonals, relief, padded, q)
        sums = filled(0)
        for a in range(dimension):
            for i in range(0, count, LANES):
                left, at = count - i, a * count + i
                value = load(q, at, left) + damping * load(p, at, left)
                for other in range(i, size, count):
                    value += load(blocks, a * size + other, left) * load(p, other, left)
                store(q, at, left, value)
                sums += value * load(p, at, left)
        length, previous, sums = power / total(sums), power, filled(0)
        for i in range(0, size, LANES):
            left = size - i
            value = load(r, i, left) - length * load(q, i, left)
            store(r, i, left, value)
            store(x, i, left, load(x, i, left) + pixel * length * load(p, i, left))
            sums += load(inverse, i, left) * value * value
        power = total(sums)
