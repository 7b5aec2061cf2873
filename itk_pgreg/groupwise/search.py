"""The re-search metric: a correlation volume at each node, made smooth by message passing.

Unlike a gradient it sees past the nearest local minimum, so it can move a joint to the right bone.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numba import uintp

from itk_pgreg.core.affine import as_points
from itk_pgreg.core.jit import kernel
from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.template import Template, View

# Costs are in units of a typical cell's correlation with itself, and shifts in level pixels.
PENALTY = 0.025  # for each squared pixel by which neighbouring nodes' shifts differ
JUMP = 12.0  # the most that such a difference can cost, in penalties
HOME = 0.002  # for each squared pixel of shift
CARRY = 0.5  # the share of one axis's beliefs that the next axis takes as its costs


@dataclass(frozen=True)
class _Layout:
    """Index tables for one grid.

    Pixels are regrouped by their place within a cell, so that a shift of the image is a shift along a
    contiguous row of cells and the inner loop runs over all nodes at once.
    """

    cell: int
    border: int
    grid: tuple[int, ...]
    shifts: np.ndarray  # (labels, D)
    starts: np.ndarray  # (labels, cell**D): where each place of a cell is read from under each shift
    hops: np.ndarray  # (D, 4): label offsets of the neighbours that a message may come from
    tolls: np.ndarray  # (D, 4, labels): the squared length of each hop, infinite where it leaves the window

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(n + 2 * self.border for n in self.grid)

    def regroup(self, image: np.ndarray) -> np.ndarray:
        """``(channels, *shape)`` as ``(channels, cell**D * cells)``."""
        canvas = np.zeros((len(image), *(n * self.cell for n in self.padded)), np.float32)
        first = self.border * self.cell + self.cell // 2
        canvas[(slice(None), *(slice(first, first + n) for n in image.shape[1:]))] = image
        split = canvas.reshape(len(image), *(k for n in self.padded for k in (n, self.cell)))
        order = (0, *range(2, split.ndim, 2), *range(1, split.ndim, 2))
        return np.ascontiguousarray(split.transpose(order)).reshape(len(image), -1)


@lru_cache(16)
def _layout(grid: tuple[int, ...], cell: int, reach: int) -> _Layout:
    dimension, width, border = len(grid), 2 * reach + 1, -(-reach // cell) + 1
    padded = tuple(n + 2 * border for n in grid)
    shifts = as_points(np.indices((width,) * dimension)) - reach
    places = shifts[:, None] + as_points(np.indices((cell,) * dimension))
    phase = np.ravel_multi_index(tuple((places % cell).T), (cell,) * dimension).T
    origin = np.ravel_multi_index(tuple((places // cell + border).T), padded).T
    moves = np.array([-2, -1, 1, 2])
    leaves = np.abs(shifts.T[:, None] + moves[:, None]) > reach
    tolls = np.where(leaves, np.inf, moves[:, None] ** 2).astype(np.float32)
    hops = np.outer(width ** np.arange(dimension)[::-1], moves)
    starts = np.ascontiguousarray(phase * math.prod(padded) + origin)
    return _Layout(cell, border, grid, shifts, starts, hops, np.ascontiguousarray(tolls))


@kernel
def _correlate(template: np.ndarray, image: np.ndarray, starts: np.ndarray, count: int, volume: np.ndarray) -> None:
    """Four places of a cell at a time, which keeps the sums in registers."""
    home = starts[len(starts) // 2]
    for label in range(len(starts)):
        out = volume[label]
        for channel in range(len(image)):
            t, f, s = template[channel], image[channel], starts[label]
            for k in range(0, len(home), 4):
                t0, t1, t2, t3 = home[k], home[k + 1], home[k + 2], home[k + 3]
                f0, f1, f2, f3 = s[k], s[k + 1], s[k + 2], s[k + 3]
                for i in range(count):
                    out[i] += (
                        t[uintp(t0 + i)] * f[uintp(f0 + i)]
                        + t[uintp(t1 + i)] * f[uintp(f1 + i)]
                        + t[uintp(t2 + i)] * f[uintp(f2 + i)]
                        + t[uintp(t3 + i)] * f[uintp(f3 + i)]
                    )


@kernel
def _sweep(
    costs: np.ndarray, hops: np.ndarray, tolls: np.ndarray, jump: float, scratch: np.ndarray, beliefs: np.ndarray
) -> None:
    """Add to `beliefs` the min-sum messages from both ends of the middle axis of ``(outer, n, inner, labels)``."""
    length, labels, pad = costs.shape[1], costs.shape[3], hops[0, 3]
    for outer in range(costs.shape[0]):
        for inner in range(costs.shape[2]):
            for direction in range(2):
                message, other = scratch[0], scratch[1]
                message[:] = 0
                for k in range(length - 1):
                    node = length - 1 - k if direction else k
                    for i in range(labels):
                        message[uintp(pad + i)] += costs[outer, uintp(node), inner, i]
                    low = message[uintp(pad + labels // 2)]
                    for i in range(labels):
                        low = min(low, message[uintp(pad + i)])
                    for axis in range(len(hops)):
                        a, b, c, d = pad + hops[axis, 0], pad + hops[axis, 1], pad + hops[axis, 2], pad + hops[axis, 3]
                        for i in range(labels):
                            near = min(
                                message[uintp(b + i)] + tolls[axis, 1, i], message[uintp(c + i)] + tolls[axis, 2, i]
                            )
                            far = min(
                                message[uintp(a + i)] + tolls[axis, 0, i], message[uintp(d + i)] + tolls[axis, 3, i]
                            )
                            other[uintp(pad + i)] = min(min(near, far), message[uintp(pad + i)])
                        message, other = other, message
                    node = node - 1 if direction else node + 1
                    for i in range(labels):
                        value = min(message[uintp(pad + i)] - low, jump)
                        message[uintp(pad + i)] = value
                        beliefs[outer, uintp(node), inner, i] += value


def correlation_volume(template: Template, view: View) -> np.ndarray:
    """``(labels, *grid)``: the weighted correlation of each cell of the mean with the shifted view."""
    layout = _layout(template.grid, template.level.cell, template.level.reach)
    volume = np.zeros((len(layout.shifts), layout.grid[0], *layout.padded[1:]), np.float32)
    count = int(np.ravel_multi_index(tuple(n - 1 for n in layout.grid), layout.padded)) + 1
    mean, image = layout.regroup(template.probes[-1]), layout.regroup(view.features)
    _correlate(mean, image, layout.starts, count, volume.reshape(len(volume), -1))
    return volume[(slice(None), *(slice(n) for n in layout.grid))] / np.float32(layout.starts.shape[1])


def smooth_beliefs(costs: np.ndarray, layout: _Layout, penalty: float) -> np.ndarray:
    """Min-marginals of `costs` ``(*grid, labels)`` along each axis in turn, with a quadratic toll between nodes."""
    scratch = np.zeros((2, costs.shape[-1] + 2 * layout.hops[0, 3]), np.float32)
    for axis in range(len(layout.grid)):
        lines = costs.reshape(math.prod(layout.grid[:axis]), layout.grid[axis], -1, costs.shape[-1])
        costs = lines.copy()
        _sweep(lines, layout.hops, layout.tolls * np.float32(penalty), np.float32(JUMP * penalty), scratch, costs)
        costs *= np.float32(CARRY)
    return costs.reshape(*layout.grid, -1)


def search_pull(template: Template, view: View) -> Pull:
    """Pull each node to its best shift, as firmly in each direction as the mean has structure across it."""
    layout = _layout(template.grid, template.level.cell, template.level.reach)
    own = template.own_response[-1]
    unit = template.level.caution * template.cell_correlation
    volume = np.ascontiguousarray(np.moveaxis(correlation_volume(template, view), 0, -1))
    home = (HOME * unit * (layout.shifts**2).sum(1)).astype(np.float32)
    beliefs = smooth_beliefs(home - volume, layout, PENALTY * unit).reshape(own.size, -1)
    best, nodes = beliefs.argmin(1), np.arange(own.size)
    shift = layout.shifts[best].T.astype(np.float32)
    for axis, hop in enumerate(layout.hops[:, 2]):  # a parabola through the best label and its neighbours
        free = np.abs(shift[axis]) < template.level.reach
        before, at, after = (beliefs[nodes, best + k * hop * free] for k in (-1, 0, 1))
        shift[axis] += (before - after) / (2 * (before + after - 2 * at) + 1e-9)
    gain = np.clip(volume.reshape(own.size, -1)[nodes, best].reshape(own.shape) / (own + np.float32(1e-6)), 0, 1)
    hessian = gain * template.hessian
    return Pull(np.einsum("ab...,b...->a...", hessian, shift.reshape(-1, *own.shape)), hessian)
