"""From the atlas's landmarks to those of one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.model.statistics import TWO_OBJECTS, UNMATCHED
from itk_pgreg.transforms.mapping import Mapping

# Lengths are shares of the frame's side.
SURE, UNSURE, LOST = 0.001, 0.013, 0.02
DOUBT = 0.03
"""A landmark whose expected error is greater is doubtful."""
NEIGHBOURHOOD, ALONE = 0.05, 0.3
"""How far a correction carries to its image's other landmarks, and the share of its square that is its own."""
BESIDE, PATCH = 0.07, 6
"""A landmark that matches less than is usual is doubtful this near so many nodes that match nothing."""
USUAL = 0.8
"""A place matches as well as is usual with this share of the set's correlation there."""
CLEAR = 0.6
"""Where the set's own correlation is lower, a poor match alone says less than a lesson's signs do."""
SOURCES = {"automatic": "transferred", "placed": "manual", "absent": "manual", "accepted": "accepted"}


class Cause(IntEnum):
    """Why a point is doubtful. The numbers are stored."""

    NONE = 0
    UNMATCHED = 1
    MISMATCH = 2
    DISSENT = 3
    SURPRISE = 4
    HARD = 5
    BENT = 6
    VAGUE = 7
    LOST = 8


REASONS = {
    Cause.UNMATCHED: "nothing here looks like the atlas; the part may be covered or missing",
    Cause.MISMATCH: "this place matches the atlas less well than it usually does",
    Cause.DISSENT: "two ways of finding it disagree",
    Cause.SURPRISE: "it lies oddly among the other landmarks",
    Cause.BENT: "the fit bends sharply here",
    Cause.VAGUE: "several places nearby look as likely",
    Cause.LOST: "the image fits too poorly here to say where it is",
    Cause.HARD: "this landmark is hard to place on any image",
}
GRAVE = (REASONS[Cause.UNMATCHED], REASONS[Cause.LOST])
"""The other reasons only single out the points that are worth a look, and most images have some of those."""


@dataclass(frozen=True)
class AtlasPoints:
    """Named landmarks in the frame, ``(n, D)``, and the expected error of each place, in frame pixels."""

    names: tuple[str, ...]
    curves: tuple[str, ...]
    points: np.ndarray
    errors: np.ndarray


def fit_errors(model: Model, fit: Fit, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The expected error of a fit at frame points, in frame pixels, and its match there relative to the usual one.

    It grows with the share of the local pattern that the mean leaves unexplained, and again where this image
    matches far worse than its set does. A simpler method than the mesh adds its distance from that.
    """
    maps = [model.statistics.usual, fit.local, np.zeros_like(fit.local) if fit.departure is None else fit.departure]
    usual, relative, departure = sample(np.stack(maps), np.nan_to_num(points.T) / model.schedule.judge.spacing)
    lost = np.clip(1 - relative / USUAL, 0, 1) + np.clip(2 * (0.9 - fit.agreement / model.statistics.typical), 0, 1)
    errors = _error_at(model, usual * np.minimum(relative, 1.1)) + LOST * lost
    return np.hypot(affine.side_of(model.frame) * errors, departure), relative


def usual_errors(model: Model, points: np.ndarray) -> np.ndarray:
    """The `fit_errors` of an image that matches as well as is usual."""
    return affine.side_of(model.frame) * _error_at(model, _usual_match(model, points))


def _usual_match(model: Model, points: np.ndarray) -> np.ndarray:
    return sample(model.statistics.usual[None], points.T / model.schedule.judge.spacing)[0]


def _error_at(model: Model, correlation: np.ndarray) -> np.ndarray:
    return SURE + UNSURE * (1 - np.clip(correlation, 0, 1) ** 2) + LOST * model.statistics.doubt


def _beside_unmatched(model: Model, fit: Fit, points: np.ndarray) -> np.ndarray:
    """Where part of an object is missing, its last landmark is drawn to the stump, and half matches there."""
    places = np.argwhere((fit.local < UNMATCHED) & (model.statistics.usual > CLEAR)) * model.schedule.judge.spacing
    gaps = np.linalg.norm(points[:, None] - places, axis=-1)
    return (gaps < BESIDE * affine.side_of(model.frame)).sum(1) >= PATCH


def _drawn_along(places: np.ndarray, errors: np.ndarray, held: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Gaussian-process regression on the corrections. An unsure point follows further than a sure one, and a
    correction that is far greater than was expected tells less of its neighbours."""
    gaps = np.linalg.norm(places[:, None] - places[held], axis=-1) / NEIGHBOURHOOD
    covariance = np.outer(errors, errors[held]) * np.exp(-0.5 * gaps**2)
    return covariance @ np.linalg.solve(
        covariance[held] + np.diag(errors[held] ** 2 + ALONE * (moves**2).sum(1)), moves
    )


@dataclass(frozen=True)
class Finding:
    """What a lesson adds to one image's fit, for each landmark.

    Attributes
    ----------
    offsets : ``(n, D)``, from the transferred point to the one that is found, in stored indices.
    errors, causes : the expected error in frame pixels, or NaN if the lesson lacks the landmark; and a `Cause`.
    """

    offsets: np.ndarray
    errors: np.ndarray
    causes: np.ndarray


@dataclass(frozen=True)
class Transferred:
    """The landmarks of one image: stored indices ``(n, D)``, errors in its pixels, and each one's status and source.

    A doubtful one has a reason.
    """

    points: np.ndarray
    errors: np.ndarray
    statuses: Sequence[str]
    sources: Sequence[str]
    reasons: Sequence[str]


def transfer(
    model: Model,
    fit: Fit,
    shape: Sequence[int],
    atlas: AtlasPoints,
    own: np.ndarray,
    states: np.ndarray,
    finding: Finding | None = None,
) -> Transferred:
    """Send the atlas's landmarks to an image of `shape`. Its `own` points ``(n, D)`` stay, and draw their neighbours.

    `states` say of each whether it is ``placed``, ``accepted``, ``absent`` or ``automatic``.
    """
    held, side = np.isfinite(own[:, 0]), affine.side_of(model.frame)
    points, (errors, relative) = Mapping(fit.warp).to_image(atlas.points), fit_errors(model, fit, atlas.points)
    errors = np.hypot(errors, atlas.errors)
    causes = np.where(errors > DOUBT * side, Cause.LOST, Cause.NONE)
    if finding:
        points, errors = points + finding.offsets, np.where(np.isnan(finding.errors), errors, finding.errors)
        causes = np.where(causes, causes, finding.causes)
    if held.any():
        points += _drawn_along(atlas.points / side, errors * fit.size, held, (own - points)[held])
    unmatched = (relative < UNMATCHED) | ((relative < USUAL) & _beside_unmatched(model, fit, atlas.points))
    causes[unmatched & ((_usual_match(model, atlas.points) > CLEAR) | (not finding))] = Cause.UNMATCHED
    # With a finding, each point of an image that merely fits poorly is judged on its own.
    alone = finding and fit.status == "doubtful" and not model.statistics.weak and fit.reason != TWO_OBJECTS
    statuses = np.full(len(points), "ok" if alone else fit.status, object)
    if fit.status != "failed":
        statuses[causes > 0] = "doubtful"
        statuses[np.minimum(points + 0.5, np.array(shape) - 0.5 - points).min(1) < 0] = "out_of_view"
    points[held], statuses[held], statuses[states == "absent"] = own[held], "ok", "absent"
    blank, errors[states == "placed"] = np.isin(statuses, ("failed", "out_of_view", "absent")), 0
    points[blank], errors[blank] = np.nan, np.nan
    of_image = f"the image is doubtful: {fit.reason}"
    reasons = [REASONS.get(cause, of_image) * (status == "doubtful") for cause, status in zip(causes, statuses)]
    return Transferred(points, errors * fit.size, list(statuses), [SOURCES[state] for state in states], reasons)
