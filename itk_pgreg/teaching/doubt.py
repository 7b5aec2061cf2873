"""How wrong each point is likely to be, and why."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.landmarks.transfer import Cause

POWERS = np.array([0.5, 0.5, 0.3, 0.3, 0.3, 1.0])
FACTOR = 0.8
"""A point's error, in usual misses, is about `FACTOR` times its `terms`, each to one of these powers."""
UNUSUAL = 2.0
"""A point is doubtful with this many times the set's median expected error."""
HARMLESS = 0.004
"""Unless that is under this share of the frame's side."""


@dataclass(frozen=True)
class Signs:
    """For each point of one image.

    Attributes
    ----------
    mismatch : the fit's expected error there, over the usual one.
    spread : how unsure the detector leaves it, from 0 to about 1.
    dissent, surprise : how far from it the detector and the other points would put it, in usual misses.
    """

    mismatch: np.ndarray
    spread: np.ndarray
    dissent: np.ndarray
    surprise: np.ndarray


def terms(signs: Signs, ambiguity: np.ndarray, vagueness: np.ndarray) -> np.ndarray:
    """``(6, n)``. `vagueness` is the error of the atlas's own point, over the usual error of a fit there."""
    own = signs.mismatch, signs.spread, 1 + signs.dissent, 1 + signs.surprise
    return np.array([*own, 1 + ambiguity, np.hypot(1, vagueness)])


def expected_errors(signs: Signs, ambiguity: np.ndarray, vagueness: np.ndarray) -> np.ndarray:
    return FACTOR * np.exp(POWERS @ np.log(terms(signs, ambiguity, vagueness)))


def causes_of(signs: Signs, errors: np.ndarray, typical: float, side: float) -> np.ndarray:
    """The `Cause` of each doubtful point: the sign that speaks most against it."""
    strengths = {
        Cause.HARD: np.ones(len(errors)),
        Cause.MISMATCH: signs.mismatch / 1.5,
        Cause.DISSENT: signs.dissent / 1.5,
        Cause.SURPRISE: signs.surprise / 4,
    }
    causes = np.array(list(strengths), np.uint8)[np.argmax(list(strengths.values()), 0)]
    return causes * (errors > max(UNUSUAL * typical, HARMLESS * side))
