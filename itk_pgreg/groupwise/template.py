"""The evolving mean that every image is compared with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, load, store
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.imaging.grid_interpolation import pool, spread
from itk_pgreg.transforms.warp import grid_shape

NOISE = 0.6
"""Added to each pixel's variance, so that no pixel is trusted without limit."""
PILES = 4
"""Views are added in a fixed number of piles, so that no sum depends on the number of threads."""


@kernel
def _add_view(features: np.ndarray, inside: np.ndarray, share: float, sums: np.ndarray) -> None:
    """To the `sums` of each channel, of the cover and of the energy."""
    count = len(inside)
    for i in range(0, count, LANES):
        left, power, cover = count - i, filled(0), len(features) + i
        for at in range(i, len(features), count):
            value = load(features, at, left)
            store(sums, at, left, load(sums, at, left) + share * value)
            power += value * value
        store(sums, cover, left, load(sums, cover, left) + share * load(inside, i, left))
        store(sums, cover + count, left, load(sums, cover + count, left) + share * power)


@kernel
def _products(weighted_mean: np.ndarray, weight: np.ndarray, features: np.ndarray, products: np.ndarray) -> None:
    count = len(weight)
    for i in range(0, count, LANES):
        left, cross, power = count - i, filled(0), filled(0)
        for at in range(i, len(features), count):
            value = load(features, at, left)
            cross, power = cross + load(weighted_mean, at, left) * value, power + value * value
        store(products, i, left, cross)
        store(products, count + i, left, load(weight, i, left) * power)


@kernel
def _leave_out(products: np.ndarray, own: np.ndarray, share: float, sums: np.ndarray) -> None:
    for i in range(len(own)):
        cross, power = products[0, i], products[1, i]
        sums[0, i], sums[1, i] = cross - share * power, power
        sums[2, i] = max(own[i] - 2 * share * cross + share * share * power, 0)


@dataclass(frozen=True)
class Template:
    """The set's mean features at one level, and the weight of each pixel: the inverse of its variance."""

    frame: tuple[int, ...]
    level: Level
    mean: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(
        cls,
        views: Sequence[FeatureView],
        shares: np.ndarray,
        frame: tuple[int, ...],
        level: Level,
        mapper: Callable = map,
    ) -> Template:
        """Average the views, each with its share, over the images that cover a pixel."""

        def add_up(first: int) -> np.ndarray:
            sums = np.zeros((len(views[0].features) + 2, *views[0].inside.shape), np.float32)
            for view, share in zip(views[first::PILES], shares[first::PILES].astype(np.float32)):
                _add_view(view.features.ravel(), view.inside.ravel(), share, sums.ravel())
            return sums

        sums = np.sum(list(mapper(add_up, range(PILES))), 0)
        total, cover, power = sums[:-2], sums[-2], sums[-1]
        # Where few images reach, the mean fades: those few would only agree with themselves.
        cover = np.maximum(cover, np.float32(0.4 * shares.sum()))
        mean = total / cover
        variance = smooth(power / cover - energy_of(mean), 1.5)[0]
        return cls(frame, level, mean, 1 / (np.maximum(variance, 0) + np.float32(NOISE)))

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return grid_shape(self.frame, self.level.spacing)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Interpolate values at the nodes to every pixel."""
        return spread(values, self.weight.shape, 1 / self.level.cell)

    def pool(self, fields: np.ndarray) -> np.ndarray:
        """Average fields around each node, under the node's own interpolation weights."""
        return pool(fields, self.grid, 1 / self.level.cell, self.level.cell ** -len(self.frame))

    @cached_property
    def probes(self) -> np.ndarray:
        """``(D + 1, channels, *shape)``: the weighted slopes of the mean, then the weighted mean."""
        return np.concatenate([gradient(self.mean), self.mean[None]]) * self.weight

    @cached_property
    def own_response(self) -> np.ndarray:
        """What the probes give on the mean itself, at each node. The last entry says how much is there to see."""
        return self.pool(np.einsum("pc...,c...->p...", self.probes, self.mean))

    @cached_property
    def hessian(self) -> np.ndarray:
        """``(D, D, *grid)``: the Gauss-Newton Hessian lumped onto the nodes, which bounds the full one."""
        return self.pool(np.einsum("ac...,bc...->ab...", self.probes[:-1], gradient(self.mean)))

    @cached_property
    def structure(self) -> np.ndarray:
        """From 0 to 1 at each node: how far the images agree that something is there."""
        signal = self.own_response[-1]
        return signal / (signal + np.float32(0.5 * signal.mean() + 1e-9))

    @cached_property
    def unit(self) -> float:
        """A typical Hessian where there is structure. Stiffness and damping are multiples of it."""
        trace = np.einsum("aa...->...", self.hessian)
        return float((trace * trace).sum() / (trace.sum() + 1e-12)) / len(self.frame) + 1e-12

    @cached_property
    def cell_correlation(self) -> float:
        """Of a typical cell with itself, where there is structure."""
        own = self.own_response[-1]
        return float((own * own).sum() / (own.sum() + 1e-12)) + 1e-12

    def sums(self, view: FeatureView, share: float = 0.0) -> np.ndarray:
        """``(3, *grid)``: around each node, the weighted products mean by view, view by view and mean by mean.

        A view that makes up `share` of the mean is first taken out of it, or it would agree with itself.
        """
        products = np.empty((2, *self.weight.shape), np.float32)
        _products(self.probes[-1].ravel(), self.weight.ravel(), view.features.ravel(), products.ravel())
        pooled, sums = self.pool(products), np.empty((3, *self.grid), np.float32)
        _leave_out(pooled.reshape(2, -1), self.own_response[-1].ravel(), min(float(share), 0.5), sums.reshape(3, -1))
        return sums

    def correlation(self, sums: np.ndarray) -> float:
        """Of a view with the mean, where the set has structure."""
        cross, power, own = sums.reshape(3, -1) @ self.structure.ravel()
        return float(cross / np.sqrt(power * own + 1e-12))

    def agreement(self, view: FeatureView, share: float = 0.0) -> float:
        return self.correlation(self.sums(view, share))
