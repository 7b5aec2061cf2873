"""How wrong each point is likely to be, and why."""

from typing import NamedTuple

import numpy as np

from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.landmarks.transfer import Cause
from itk_pgreg.model.model import Model


class Signs[Value](NamedTuple):
    """For each point of one image, the logarithms of what speaks against it.

    Attributes
    ----------
    mismatch : the fit's expected error there, over the usual one.
    strain : how sharply the warp bends there.
    departure : how far the dense fit has taken it from where the parts put it.
    faintness, spread : how weakly and how vaguely its detector answers.
    surprise : how far it and its neighbours lie from where the other points would put them.
    """

    mismatch: Value
    strain: Value
    departure: Value
    faintness: Value
    spread: Value
    surprise: Value


OWN = Signs(0.2, 0.1, 0.3, 0.15, 0.55, 0.5)
USUAL = Signs(0.0, 1.5, 0.0, 0.0, 0.0, 0.5)
"""The powers with which error grows: of a sign beyond what is usual for its point, and of that usual value."""
SLIDING, MISSES = 0.3, 0.65
"""The same for how freely the point can slide along an edge, and for how far the marked images missed it."""
UNUSUAL, HARMLESS = 3.0, 0.004
"""A point is doubtful with this many times the set's median expected error, if that is over this share of the side."""
TELLING = 0.15
"""A sign that adds less than this to the logarithm of the error is not the reason."""
_CAUSES = Signs(Cause.MISMATCH, Cause.BENT, Cause.DISSENT, Cause.MISMATCH, Cause.VAGUE, Cause.SURPRISE)


def difficulty(
    model: Model, points: np.ndarray, misses: np.ndarray, signs: np.ndarray, marks: np.ndarray
) -> np.ndarray:
    """Each frame point's error on an ordinary image, from its usual `misses`, mean `signs` and number of `marks`."""
    template, dimension = model.judge.template, len(model.frame)
    hessians = sample(smooth(template.hessian.reshape(-1, *template.grid), 0.7), points.T / template.level.spacing)
    firmness = np.linalg.eigvalsh(hessians.T.reshape(-1, dimension, dimension))[:, 0] / template.unit
    logs = np.array(USUAL) @ signs - SLIDING * np.log(np.maximum(firmness, 0) + 0.02) + MISSES * np.log(misses)
    # The marks' own errors are in the atlas's point and in the detector, and average out as more are made.
    return np.exp(logs - logs.mean() + np.log(misses).mean()) * (1 + 1 / np.maximum(marks, 1)) ** 0.75


def excess(signs: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """What each of the `signs` ``(..., signs, n)`` adds to the logarithm of the error. One that is NaN adds nothing."""
    return np.array(OWN)[:, None] * np.nan_to_num(signs - usual)


def causes_of(excesses: np.ndarray, errors: np.ndarray, typical: float, side: float) -> np.ndarray:
    """The `Cause` of each doubtful point: the sign that speaks most against it."""
    causes = np.where(excesses.max(0) > TELLING, np.array(_CAUSES)[excesses.argmax(0)], Cause.HARD)
    return (causes * (errors > max(UNUSUAL * typical, HARMLESS * side))).astype(np.uint8)
