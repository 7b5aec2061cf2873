"""The re-search metric: a correlation volume at each node, made smooth by message passing.

Unlike a gradient it sees past the nearest local minimum, so it can move a joint to the right bone.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from numba import uintp

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, least, load, store
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging.affine import as_points
from itk_pgreg.imaging.correlation import row_starts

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
    rows: np.ndarray  # where each row of nodes begins among the padded cells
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
    return _Layout(
        cell, border, grid, shifts, starts, row_starts([0] * dimension, grid, padded), hops, np.ascontiguousarray(tolls)
    )


@kernel
def _correlate(
    template: np.ndarray, image: np.ndarray, starts: np.ndarray, rows: np.ndarray, volume: np.ndarray
) -> None:
    """Three shifts at a time, which share the template's values."""
    (labels, places), nodes = starts.shape, volume.shape[1]
    width, home = nodes // len(rows), labels // 2
    for row in range(len(rows)):
        for i in range(0, width, LANES):
            left = width - i
            for a in range(0, labels, 3):
                b, c = min(a + 1, labels - 1), min(a + 2, labels - 1)
                u = v = w = filled(0)
                for first in range(rows[row] + i, image.size, image.shape[1]):
                    for k in range(places):
                        value = load(template, first + starts[home, k], left)
                        u += value * load(image, first + starts[a, k], left)
                        v += value * load(image, first + starts[b, k], left)
                        w += value * load(image, first + starts[c, k], left)
                for label, sums in ((a, u), (b, v), (c, w)):
                    store(volume, label * nodes + row * width + i, left, sums * np.float32(1 / places))


@kernel
def _sweep(costs: np.ndarray, hops: np.ndarray, tolls: np.ndarray, jump: float, beliefs: np.ndarray) -> None:
    """Add to `beliefs` the min-sum messages from both ends of the middle axis of ``(labels, n, lines)``."""
    (labels, length, lines), pad = costs.shape, hops[0, 3]
    message, other = np.zeros((labels + 2 * pad) * LANES, np.float32), np.zeros((labels + 2 * pad) * LANES, np.float32)
    for line in range(0, lines, LANES):
        left = lines - line
        for step in (lines, -lines):
            node = line if step > 0 else (length - 1) * lines + line
            message[:] = 0
            for _ in range(length - 1):
                low = filled(np.inf)
                for label in range(labels):
                    at = (pad + label) * LANES
                    value = load(message, at, LANES) + load(costs, label * length * lines + node, left)
                    store(message, at, LANES, value)
                    low = least(low, value)
                for axis in range(len(hops)):
                    for label in range(labels):
                        at = (pad + label) * LANES
                        value = load(message, at, LANES)
                        for k in range(4):
                            value = least(
                                value, load(message, at + hops[axis, k] * LANES, LANES) + tolls[axis, k, label]
                            )
                        store(other, at, LANES, value)
                    message, other = other, message
                node += step
                for label in range(labels):
                    at, place = (pad + label) * LANES, label * length * lines + node
                    value = least(load(message, at, LANES) - low, jump)
                    store(message, at, LANES, value)
                    store(beliefs, place, left, load(beliefs, place, left) + value)


@kernel
def _carry(beliefs: np.ndarray, costs: np.ndarray, next_beliefs: np.ndarray) -> None:
    """The next axis's costs and first beliefs. The swept axis goes last, so the next one is the middle of three."""
    labels, length, lines = beliefs.shape
    for label in range(labels):
        for line in range(lines):
            for node in range(length):
                costs[label, uintp(line * length + node)] = np.float32(CARRY) * beliefs[label, node, line]
        for i in range(length * lines):
            next_beliefs[label, i] = costs[label, i]


@kernel
def _choose(
    beliefs: np.ndarray, volume: np.ndarray, shifts: np.ndarray, hops: np.ndarray, shift: np.ndarray, match: np.ndarray
) -> None:
    """Each node's best shift, by a parabola through its best label and the neighbours, and its correlation there."""
    labels, nodes = beliefs.shape
    best, reach = np.zeros(nodes, np.int32), shifts[labels - 1, 0]
    match[:] = np.inf
    for label in range(labels):
        for node in range(nodes):
            value, lowest = beliefs[label, node], match[node]
            best[node], match[node] = label if value < lowest else best[node], min(value, lowest)
    for node in range(nodes):
        label = best[node]
        for axis in range(len(hops)):
            hop = hops[axis, 2] if abs(shifts[label, axis]) < reach else 0
            before, at, after = beliefs[label - hop, node], beliefs[label, node], beliefs[label + hop, node]
            shift[axis, node] = shifts[label, axis] + (before - after) / (2 * (before + after - 2 * at) + 1e-9)
        match[node] = volume[label, node]


def smooth_beliefs(costs: np.ndarray, layout: _Layout, penalty: float) -> np.ndarray:
    """Min-marginals of `costs` ``(labels, nodes)`` along each axis in turn, with a quadratic toll between nodes.

    The costs are overwritten.
    """
    beliefs, spare, tolls = costs.copy(), np.empty_like(costs), layout.tolls * np.float32(penalty)
    for length in layout.grid:
        lines = beliefs.reshape(len(costs), length, -1)
        _sweep(costs.reshape(lines.shape), layout.hops, tolls, np.float32(JUMP * penalty), lines)
        _carry(lines, costs, spare)
        beliefs, spare = spare, beliefs
    return beliefs


@dataclass(frozen=True)
class Evidence:
    """What a term says of every shift of every node.

    Attributes
    ----------
    volume : ``(labels, nodes)``, how good each shift is.
    own : ``grid``, how good a perfect match would be.
    hessian : ``(D, D, *grid)``, how firmly that match would hold the node in each direction.
    """

    volume: np.ndarray
    own: np.ndarray
    hessian: np.ndarray

    def __add__(self, other: Evidence) -> Evidence:
        return Evidence(self.volume + other.volume, self.own + other.own, self.hessian + other.hessian)


class Search:
    """The metric for one mean."""

    def __init__(self, template: Template) -> None:
        self.template, self.layout = template, _layout(template.grid, template.level.cell, template.level.reach)
        self.mean = self.layout.regroup(template.probes[-1])
        self.unit = template.level.caution * template.cell_correlation
        self.home = (HOME * self.unit * (self.layout.shifts**2).sum(1, keepdims=True)).astype(np.float32)

    def volume(self, view: FeatureView) -> np.ndarray:
        """``(labels, nodes)``: the weighted correlation of each cell of the mean with the shifted view."""
        layout = self.layout
        volume = np.empty((len(layout.shifts), math.prod(layout.grid)), np.float32)
        _correlate(self.mean, layout.regroup(view.features), layout.starts, layout.rows, volume)
        return volume

    def pull(self, evidence: Evidence) -> Pull:
        """Pull each node to its best shift, as firmly in each direction as there is structure across it."""
        layout, own, volume = self.layout, evidence.own, evidence.volume
        beliefs = smooth_beliefs(self.home - volume, layout, PENALTY * self.unit)
        shift, match = np.empty((own.ndim, *own.shape), np.float32), np.empty_like(own)
        _choose(beliefs, volume, layout.shifts, layout.hops, shift.reshape(own.ndim, -1), match.ravel())
        hessian = np.clip(match / (own + np.float32(1e-6)), 0, 1) * evidence.hessian
        return Pull(np.einsum("ab...,b...->a...", hessian, shift), hessian)


def to_finer_shifts(coarse: Level, fine: Level, dimension: int) -> np.ndarray:
    """The matrix that interpolates a volume from the shifts of one level to those of a finer one."""
    places = np.arange(-fine.reach, fine.reach + 1) * fine.step / coarse.step
    tents = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(-coarse.reach, coarse.reach + 1)))
    return reduce(np.kron, [tents.astype(np.float32)] * dimension)
