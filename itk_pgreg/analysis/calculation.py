"""A list of steps on arrays with a row for each image, and how errors in its inputs carry through it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Step:
    """A `function` of earlier steps, or their sum with `weights`; or else the input with this `key`."""

    arguments: tuple[int, ...] = ()
    function: Callable[..., np.ndarray] | None = None
    weights: tuple[float, ...] = ()
    key: Hashable = None


class Calculation:
    """Each method that adds a step returns its number. A step that is there already is shared."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._numbers: dict[Step, int] = {}

    def _add(self, step: Step) -> int:
        if step not in self._numbers:
            self._numbers[step] = len(self.steps)
            self.steps.append(step)
        return self._numbers[step]

    def input(self, key: Hashable) -> int:
        return self._add(Step(key=key))

    def apply(self, function: Callable[..., np.ndarray], *arguments: int) -> int:
        return self._add(Step(arguments, function))

    def sum(self, arguments: Sequence[int], weights: Sequence[float] | float = 1.0) -> int:
        return self._add(Step(tuple(arguments), weights=tuple(np.broadcast_to(weights, len(arguments)).tolist())))

    def behind(self, result: int) -> list[int]:
        """The steps that `result` depends on, from itself backward."""
        found, waiting = {result}, [result]
        while waiting:
            new = set(self.steps[waiting.pop()].arguments) - found
            found |= new
            waiting += new
        return sorted(found, reverse=True)

    def run(
        self, results: Sequence[int], inputs: Mapping[Hashable, np.ndarray], errors: Mapping[Hashable, np.ndarray]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The value and the error ``(images,)`` of each of `results`. Neither is ever infinite.

        `inputs` are ``(images, size)``, and `errors` ``(images,)`` the standard deviation of each of their numbers,
        if they have any. These are taken to be independent, and small enough for the first derivative to hold.
        """
        needs = [self.behind(result) for result in results]
        values: dict[int, np.ndarray] = {}
        slopes: dict[int, list[np.ndarray]] = {}
        with np.errstate(all="ignore"):
            for number in sorted(set().union(*needs)):
                step = self.steps[number]
                arguments = [values[k] for k in step.arguments]
                if step.function:
                    value = step.function(*arguments)
                    slopes[number] = [_slope(step.function, arguments, k, value) for k in range(len(arguments))]
                else:
                    terms = [weight * argument for weight, argument in zip(step.weights, arguments)]
                    value = np.sum(terms, 0) if terms else inputs[step.key]
                values[number] = _finite(value)
            found = [(values[own[0]][:, 0], self._error(own, values, slopes, errors)) for own in needs]
        return [(value, np.where(np.isnan(value), np.nan, _finite(error))) for value, error in found]

    def _error(
        self,
        numbers: list[int],
        values: Mapping[int, np.ndarray],
        slopes: Mapping[int, list[np.ndarray]],
        errors: Mapping[Hashable, np.ndarray],
    ) -> np.ndarray:
        """By the chain rule from the result backward, so that a landmark used twice counts once."""
        pulls = {numbers[0]: np.ones_like(values[numbers[0]])}
        variance = np.zeros(len(pulls[numbers[0]]))
        for number in numbers:
            step, pull = self.steps[number], pulls.pop(number)
            if step.key in errors:
                variance += (pull**2).sum(1) * errors[step.key] ** 2
            for k, argument in enumerate(step.arguments):
                share = (pull[:, :, None] * slopes[number][k]).sum(1) if step.function else step.weights[k] * pull
                pulls[argument] = pulls.get(argument, 0) + share
        return np.sqrt(variance)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _slope(function: Callable[..., np.ndarray], arguments: list[np.ndarray], k: int, value: np.ndarray) -> np.ndarray:
    """``(images, outputs, inputs)``. The difference is one-sided: a central one is 0 at a kink such as that of abs."""
    step = 1e-7 * np.abs(arguments[k]).max(1, keepdims=True) + 1e-9
    nudged = (arguments[k] + step * axis for axis in np.eye(arguments[k].shape[1]))
    return np.stack([(function(*arguments[:k], each, *arguments[k + 1 :]) - value) / step for each in nudged], -1)
