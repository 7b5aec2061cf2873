"""Marks from any images to the atlas, and from the atlas to every image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.model.statistics import UNMATCHED
from itk_pgreg.transforms.mapping import Mapping

# Lengths are shares of the frame's side.
SURE, UNSURE, LOST = 0.001, 0.013, 0.02
DOUBT = 0.03
"""A landmark whose expected error is greater is doubtful."""
EDGE = 0.02
"""So is one this near the image's edge: a fit squeezes a tip that is cropped off into what is left."""
MANY = 200
DISAGREEMENT = 0.035
NEIGHBOURHOOD = 0.05
"""How far a correction by hand carries to the other landmarks of its image."""


@dataclass(frozen=True)
class AtlasPoints:
    """Named landmarks in the frame, ``(n, D)``, and the expected error of each place, in frame pixels."""

    names: tuple[str, ...]
    curves: tuple[str, ...]
    points: np.ndarray
    errors: np.ndarray


def fit_errors(model: Model, fit: Fit, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The expected error of a fit at frame points, in frame pixels, and whether each place matched at all.

    It grows with the share of the local pattern that the mean leaves unexplained, and again where this image
    matches far worse than its set does. A simpler method than the mesh adds its distance from that.
    """
    maps = [model.statistics.usual, fit.local, np.zeros_like(fit.local) if fit.departure is None else fit.departure]
    usual, relative, departure = sample(np.stack(maps), np.nan_to_num(points.T) / model.schedule.judge.spacing)
    unexplained = np.sqrt(1 - np.clip(usual * np.minimum(relative, 1.1), 0, 1) ** 2)
    lost = np.clip(1 - relative / 0.8, 0, 1) + np.clip(2 * (0.9 - fit.agreement / model.statistics.typical), 0, 1)
    errors = SURE + UNSURE * unexplained**2 + LOST * lost + LOST * model.statistics.doubt
    return np.hypot(affine.side_of(model.frame) * errors, departure), relative >= UNMATCHED


def combine(places: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A robust mean of each landmark's `places` ``(marked, n, D)``, NaN where absent, and its expected error."""
    known = np.isfinite(places[..., 0])
    weights, filled = known / np.where(known, errors, 1) ** 2, np.nan_to_num(places)
    centre = np.array([np.median(filled[k, i], 0) if k.any() else filled[0, i] for i, k in enumerate(known.T)])
    for _ in range(8):
        misses = np.linalg.norm(filled - centre, axis=-1)
        trust = weights / (1 + weights * (misses / 3) ** 2) ** 2 + 1e-300
        centre = (trust[..., None] * filled).sum(0) / trust.sum(0)[:, None]
    # Marks that scatter more than they should make their mean less sure, however good their images are.
    scatter = (trust * misses**2).sum(0) / trust.sum(0) / np.maximum(known.sum(0) - 1, 1)
    expected = np.sqrt(np.maximum(1 / (weights.sum(0) + 1e-300), scatter))
    return np.where(known.any(0)[:, None], centre, np.nan), expected


def left_out(places: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """``(marked, n, D)``: where the other marked images put each landmark in the frame; NaN if none has it."""
    if len(places) > MANY:  # one among so many does not move a robust mean
        return np.broadcast_to(combine(places, errors)[0], places.shape)
    return np.array([combine(np.delete(places, k, 0), np.delete(errors, k, 0))[0] for k in range(len(places))])


def disagreeing(model: Model, places: np.ndarray, errors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """``(marked, n)``: the marks that lie far from where the `others` put them."""
    misses = np.linalg.norm(places - others, axis=-1)
    far = misses > np.maximum(DISAGREEMENT * affine.side_of(model.frame), 2 * errors)
    # Of three or more, the one that is far from the median is wrong, and does not make the rest so.
    for i in np.flatnonzero(np.isfinite(misses).sum(0) > 2):
        from_median = np.linalg.norm(places[:, i] - np.nanmedian(places[:, i], 0), axis=-1)
        far[:, i] &= from_median > np.maximum(0.5 * misses[:, i], 3 * np.nanmedian(from_median))
    return far


@dataclass(frozen=True)
class Transferred:
    """The landmarks of one image: stored indices ``(n, D)``, errors in its pixels, and a status for each."""

    points: np.ndarray
    errors: np.ndarray
    statuses: Sequence[str]
    manual: np.ndarray


def transfer(model: Model, fit: Fit, shape: Sequence[int], atlas: AtlasPoints, own: np.ndarray) -> Transferred:
    """Send the atlas's landmarks to an image of `shape`. Its `own` marks ``(n, D)`` stay, and draw their neighbours."""
    mapping, manual = Mapping(fit.warp), np.isfinite(own[:, 0])
    points, (errors, matched) = mapping.to_image(atlas.points), fit_errors(model, fit, atlas.points)
    errors, side = np.hypot(errors, atlas.errors), affine.side_of(model.frame)
    if manual.any():  # Gaussian-process regression on the corrections
        gaps = np.linalg.norm(atlas.points[:, None] - atlas.points[manual], axis=-1) / (NEIGHBOURHOOD * side)
        covariance = np.exp(-0.5 * gaps**2)
        points += covariance @ np.linalg.solve(covariance[manual] + np.eye(manual.sum()), (own - points)[manual])
    statuses = np.full(len(points), fit.status, object)
    if fit.status != "failed":
        room = np.minimum(points + 0.5, np.array(shape) - 0.5 - points).min(1)
        statuses[~matched | (errors > DOUBT * side) | (room < EDGE * side * fit.size)] = "doubtful"
        statuses[room < 0] = "out_of_view"
    blank = np.isin(statuses, ("failed", "out_of_view"))
    points[blank], errors[blank] = np.nan, np.nan
    points[manual], errors[manual], statuses[manual] = own[manual], 0, "ok"
    return Transferred(points, errors * fit.size, list(statuses), manual)
