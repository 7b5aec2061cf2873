"""The iteration of equations 3 to 6: a force from the images, a filter, and a step that advects the warp."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.imaging.filters import gradient
from itk_pgreg.imaging.grid_interpolation import pool, spread
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.folds import smallest_jacobians
from itk_pgreg.transforms.warp import Warp

DAMPING = 0.05
"""The weight of the prior on a step at unit gain, relative to the image's mean squared slope."""
LONGEST_STEP = 2.0
"""In pixels of the level. The force says nothing about what lies further off."""
LEAST_JACOBIAN = 0.1
SETTLED = 0.008
"""A stage ends after two steps in a row that each remove less than this share of the error."""


@kernel
def _misfit(moved: np.ndarray, target: np.ndarray, weights: np.ndarray) -> float:
    total = mass = 0.0
    for channel in range(len(moved)):
        for i in range(len(weights)):
            total += weights[i] * (target[channel, i] - moved[channel, i]) ** 2
    for i in range(len(weights)):
        mass += weights[i]
    return total / mass if mass > 0 else np.inf


@dataclass(frozen=True)
class PairView:
    """The template in the target's frame, the weight of each pixel, and the mean squared error."""

    values: np.ndarray
    weights: np.ndarray
    error: float


@dataclass(frozen=True)
class Pair:
    """A template, a target and the diagonal of equation 1's C, which is a pyramid like the target's."""

    template: Picture
    target: Picture
    weights: tuple[np.ndarray, ...]

    def view(self, warp: Warp, level: int = 0) -> PairView:
        """Equation 3 on a level of the target. What falls outside the template has no weight."""
        target = self.target.levels[level]
        values, weights = warp.view(self.template, target.shape[1:], 2**level)
        weights *= self.weights[level][0]
        return PairView(values, weights, self.error(values, weights, level))

    def error(self, values: np.ndarray, weights: np.ndarray, level: int) -> float:
        flat = len(values), -1
        return _misfit(values.reshape(flat), self.target.levels[level].reshape(flat), weights.ravel())


@dataclass(frozen=True)
class Stage:
    """One filter's turn: on which pyramid level and control grid, and for how long.

    `flow` turns a force on the nodes into a displacement, and `gain` is its amplitude in equation 12.
    """

    flow: Callable[[np.ndarray], np.ndarray]
    gain: float
    level: int
    spacing: float
    iterations: int


def descend(pair: Pair, warp: Warp, stage: Stage) -> Iterator[tuple[Warp, PairView]]:
    """Yield the warp after each step, with its view on the stage's level. No step folds it.

    The paper takes steps of a fixed gain. Here their directions are conjugate and their length minimises
    the linearised objective, in which the gain weakens the prior; that takes far fewer of them.
    """
    target, pixel = pair.target.levels[stage.level], 2**stage.level
    ratio = pixel / warp.spacing
    view, slow = pair.view(warp, stage.level), 0
    least = min(LEAST_JACOBIAN, 0.9 * smallest_jacobians(warp.displacement, warp.spacing).min())
    direction = momentum = last_force = np.zeros_like(warp.displacement)
    last_power = np.inf
    for _ in range(stage.iterations):
        slopes = gradient(view.values)
        weighted = slopes * view.weights
        force = pool(np.einsum("dc...,c...->d...", weighted, target - view.values), warp.grid, ratio)
        flow = stage.flow(force)
        power = float(np.vdot(force, flow))
        if not power > 1e-20:
            return
        carried = max(0.0, (power - float(np.vdot(last_force, flow))) / last_power)  # Polak-Ribiere
        if power + carried * np.vdot(force, direction) <= 0:
            carried = 0.0
        direction, momentum = flow + carried * direction, force + carried * momentum
        last_force, last_power = force, power
        change = np.einsum("dc...,d...->c...", slopes, spread(direction, target.shape[1:], ratio))
        prior = DAMPING / stage.gain * np.vdot(weighted, slopes) * np.vdot(momentum, direction) / force[0].size
        length = np.vdot(force, direction) / (np.vdot(change * view.weights, change) + prior)
        length = min(length, LONGEST_STEP / np.abs(direction).max())
        taken = _take_step(pair, warp, direction * np.float32(length * pixel), stage.level, view, least)
        if taken is None:
            return
        warp, view, left = taken
        yield warp, view
        slow = slow + 1 if left > 1 - SETTLED else 0
        if slow == 2:
            return


def _take_step(
    pair: Pair, warp: Warp, step: np.ndarray, level: int, before: PairView, least: float
) -> tuple[Warp, PairView, float] | None:
    """Shorten `step` until it lowers the error and keeps every Jacobian above `least`. Also the share of error left.

    The error is judged on the pixels that were in view before, so that changing the overlap gains nothing.
    """
    for _ in range(3):
        trial = warp.after(step)
        if smallest_jacobians(trial.displacement, trial.spacing).min() < least:
            trial = trial.unfolded(least)
            trial = trial if smallest_jacobians(trial.displacement, trial.spacing).min() >= least else warp
        view = pair.view(trial, level)
        error = pair.error(view.values, before.weights, level)
        if error < before.error and view.error < np.inf:
            return trial, view, error / before.error
        step = step * np.float32(0.35)
    return None
