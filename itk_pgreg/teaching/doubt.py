"""How wrong each point is likely to be, and why."""

from typing import NamedTuple

import numpy as np

from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.landmarks.transfer import AtlasPoints, Cause, usual_errors
from itk_pgreg.model.model import Model


class Signs[Value](NamedTuple):
    """For each point of one image, the logarithms of what speaks against it.

    Attributes
    ----------
    mismatch : the fit's expected error there, over the usual one.
    strain : how sharply the warp bends there.
    departure : how far the dense fit has taken it from where the parts put it.
    faintness, spread, dissent : how weakly and how vaguely its detector answers, and how far from the fit.
    surprise : how far it and its neighbours lie from where the other points would put them.
    """

    mismatch: Value
    strain: Value
    departure: Value
    faintness: Value
    spread: Value
    dissent: Value
    surprise: Value


OWN = Signs(0.3, 0.15, 0.15, 0.3, 0.3, 0.3, 0.4)
USUAL = Signs(0.0, 0.5, 0.5, 0.0, 0.0, 0.0, 0.4)
"""The powers with which error grows: of a sign beyond what is usual for its point, and of that usual value."""
SLIDING, VAGUENESS = 0.2, 0.5
"""The same for how freely the point can slide along an edge, and for the error of the atlas's own point."""
FACTOR = 1.0
UNUSUAL, HARMLESS = 2.0, 0.004
"""A point is doubtful with this many times the set's median expected error, if that is over this share of the side."""
_CAUSES = Signs(
    Cause.MISMATCH, Cause.BENT, Cause.DISSENT, Cause.MISMATCH, Cause.MISMATCH, Cause.DISSENT, Cause.SURPRISE
)
TELLING = 0.15
"""A sign that adds less than this to the logarithm of the error is not the reason."""


def difficulty(model: Model, atlas: AtlasPoints, usual: np.ndarray) -> np.ndarray:
    """Each point's error on an ordinary image, in usual misses. `usual` are its mean signs ``(signs, n)``."""
    template, dimension = model.judge.template, len(model.frame)
    hessians = sample(
        smooth(template.hessian.reshape(-1, *template.grid), 0.7), atlas.points.T / template.level.spacing
    )
    firmness = np.linalg.eigvalsh(hessians.T.reshape(-1, dimension, dimension))[:, 0] / template.unit
    logs = np.array(USUAL) @ usual - SLIDING * np.log(np.maximum(firmness, 0) + 0.02)
    vagueness = np.hypot(1, atlas.errors / usual_errors(model, atlas.points))
    return FACTOR * np.exp(logs - logs.mean()) * vagueness**VAGUENESS


def excess(signs: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """What each of the `signs` ``(..., signs, n)`` adds to the logarithm of the error. One that is NaN adds nothing."""
    return np.array(OWN)[:, None] * np.nan_to_num(signs - usual)


def causes_of(excesses: np.ndarray, errors: np.ndarray, typical: float, side: float) -> np.ndarray:
    """The `Cause` of each doubtful point: the sign that speaks most against it."""
    causes = np.where(excesses.max(0) > TELLING, np.array(_CAUSES)[excesses.argmax(0)], Cause.HARD)
    return (causes * (errors > max(UNUSUAL * typical, HARMLESS * side))).astype(np.uint8)
