"""Scale-cascaded alignment (the paper's algorithm 1), and viscous alignment through the same iteration."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itk_pgreg.cascade.descent import Pair, Stage, descend
from itk_pgreg.cascade.rings import apply_response, last_ring, ring_gain, ring_radius, ring_response
from itk_pgreg.cascade.viscous import viscous_flow
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

ITERATIONS = 20
CELLS_PER_CYCLE = 8
PIXELS_PER_CYCLE = 32
"""A ring works on the coarsest level that has this many pixels to its cycle, and to the image."""


@dataclass(frozen=True)
class Band:
    """The state after one stage.

    Attributes
    ----------
    pair : the images that it compared, with any change of exposure.
    warp : the total so far, from the target's frame to the template.
    errors : the mean squared error at full size before the stage and after each of its iterations. A stage
        that settles early repeats its last value, so an iteration's number means the same for every pair.
    """

    pair: Pair
    warp: Warp
    errors: np.ndarray


def pair_of(template: Picture, target: Picture, mask: np.ndarray | None = None) -> Pair:
    """`mask` weighs the pixels of the target. Colour is compared only if both have it."""
    weights = [np.ones((1, *target.shape), np.float32) if mask is None else mask[None].astype(np.float32)]
    while len(weights) < len(target.levels):
        weights.append(smooth(weights[-1], 0.9, step=2))
    channels = min(template.channels, target.channels)
    return Pair(template.with_channels(channels), target.with_channels(channels), tuple(weights))


def _ring_flow(ring: int, force: np.ndarray) -> np.ndarray:
    return apply_response(force, ring_response(ring, force.shape[1:]))


def _level(target: Picture, cycles: float) -> int:
    level = math.floor(math.log2(max(target.shape) / (PIXELS_PER_CYCLE * max(cycles, 1))) + 0.5)
    return min(max(level, 0), len(target.levels) - 1)


def _spacing(target: Picture, cycles: float) -> float:
    """A power of two, so that each grid refines the one before exactly."""
    return 2.0 ** max(1, round(math.log2(max(target.shape) / (CELLS_PER_CYCLE * max(cycles, 1)))))


def cascade_stages(target: Picture, rings: int | None = None, iterations: int = ITERATIONS) -> list[Stage]:
    """Rings 0 to `rings`, by default all that the image resolves: from translation to turbulence."""
    side = max(target.shape)
    last = last_ring(side) if rings is None else min(rings, last_ring(side))
    stages = []
    for ring in range(last + 1):
        level = 0 if ring == last else _level(target, 2 * ring_radius(ring))
        spacing = _spacing(target, ring_radius(ring))
        stages.append(Stage(partial(_ring_flow, ring), ring_gain(ring, side), level, spacing, iterations))
    return stages


def viscous_stages(target: Picture, divergence: float = 1.0, iterations: int = ITERATIONS) -> list[Stage]:
    """The one viscous filter, on each level of the pyramid in turn."""
    flow = partial(viscous_flow, divergence=divergence)
    return [Stage(flow, 1.0, level, 2.0 ** (level + 1), 2 * iterations) for level in range(_level(target, 1), -1, -1)]


def _exposed(pair: Pair, warp: Warp) -> Pair:
    """Give the template the target's mean and contrast where they overlap, if that removes much of the error.

    Otherwise a brighter object is explained as a thinner one.
    """
    level = min(1, len(pair.target.levels) - 1)
    view, target = pair.view(warp, level), pair.target.levels[level]
    share = view.weights.ravel() / (view.weights.sum() + np.float32(1e-12))
    both = np.stack([view.values, target]).reshape(2, len(target), -1)
    means = both @ share
    centred = both - means[..., None]
    spreads = np.sqrt((centred**2 @ share).sum(1)) + np.float32(1e-6)
    gain = spreads[1] / spreads[0]
    if ((centred[1] - gain * centred[0]) ** 2 @ share).sum() > 0.8 * view.error:
        return pair
    offset = (means[1] - gain * means[0]).reshape(-1, *[1] * len(warp.grid))
    return replace(pair, template=replace(pair.template, levels=tuple(gain * a + offset for a in pair.template.levels)))


def run_stages(pair: Pair, start: Warp, stages: Iterable[Stage], *, fit_exposure: bool = False) -> Iterator[Band]:
    """Apply the stages in turn, from a warp that has no folds. A grid is only ever made finer."""
    warp, error = start, pair.view(start).error
    for stage in stages:
        if stage.spacing < warp.spacing:
            warp = warp.regrid(pair.target.shape, stage.spacing)
        errors = np.full(stage.iterations + 1, error)
        if fit_exposure:
            pair = _exposed(pair, warp)
            errors[1:] = error = pair.view(warp).error
        for done, (moved, view) in enumerate(descend(pair, warp, stage), 1):
            warp, error = moved, (pair.view(moved) if stage.level else view).error
            errors[done:] = error
        yield Band(pair, warp, errors)


def error_sequence(bands: list[Band]) -> np.ndarray:
    """The error at the start, and after each iteration of the whole cascade."""
    return np.concatenate([bands[0].errors[:1], *(band.errors[1:] for band in bands)])


def band_field(before: Warp, after: Warp) -> np.ndarray:
    """The displacement ``q``, on the nodes of `after`, with ``after(p) = before(p + q(p))``."""
    return (before.undisplace(after.nodes() + after.displacement) - after.nodes()).astype(np.float32)
