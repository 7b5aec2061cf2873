"""What marks have taught about a set of points, and its use on one image."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.landmarks.transfer import AtlasPoints, Finding, fit_errors, usual_errors
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.teaching.detector import Detectors, Sight
from itk_pgreg.teaching.doubt import Signs, causes_of, excess
from itk_pgreg.teaching.patches import cut, local_axes
from itk_pgreg.teaching.shapes import ShapePrior
from itk_pgreg.teaching.weighing import clues_of, posterior
from itk_pgreg.transforms.mapping import Mapping

BROAD, NARROW, NEIGHBOURS = 0.15, 0.02, 0.07
"""Shares of the frame's side. A patch follows only the warp's broad stretch: finer bends would hide its errors."""


@dataclass(frozen=True)
class Start:
    """Where a fit puts the atlas's points.

    Attributes
    ----------
    points, axes : stored indices ``(n, D)``, and ``(n, D, D)``, the map to them from frame pixels around each.
    pose : the warp's affine part.
    mismatch, strain, departure : as in `Signs`, but not as logarithms. The last is in frame pixels.
    """

    points: np.ndarray
    axes: np.ndarray
    pose: np.ndarray
    mismatch: np.ndarray
    strain: np.ndarray
    departure: np.ndarray

    @classmethod
    def of(cls, model: Model, fit: Fit, sites: np.ndarray) -> Start:
        side, points = affine.side_of(model.frame), Mapping(fit.warp).to_image(sites)
        axes, near = (local_axes(fit.warp, sites, reach * side) for reach in (BROAD, NARROW))
        strain = np.linalg.norm(np.linalg.solve(axes, near) - np.eye(sites.shape[1]), axis=(1, 2))
        departure = np.linalg.norm(fit.matches.spline(sites) - points, axis=1) / fit.size
        mismatch = fit_errors(model, fit, sites)[0] / usual_errors(model, sites)
        return cls(points, axes, fit.warp.affine, mismatch, strain, departure)

    def posed(self, points: np.ndarray) -> np.ndarray:
        """Stored `points` without the image's turn, size, mirroring or oblong pixels."""
        return affine.apply(np.linalg.inv(self.pose), points)


@dataclass(frozen=True)
class Judge:
    """Weighs what the fit, the detectors and the other points say of each point.

    Attributes
    ----------
    usual, scatters : each point's usual miss in frame pixels, and the covariance of its misses in that unit.
    sharpness : how far the detectors are believed. See `weighing`.
    """

    usual: np.ndarray
    scatters: np.ndarray
    sharpness: np.ndarray
    shapes: ShapePrior | None

    def __call__(
        self, start: Start, sight: Sight | None, seen: np.ndarray, member: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each source's move ``(n, D, 3)`` in usual misses, and the `Signs`, which are NaN where there is no sight.

        The `sight` is of the points `seen`. `member` is the shape by which this image is in the prior, if it is.
        """
        (count, dimension), steps = start.points.shape, start.axes * self.usual[:, None, None]
        moves, doubts = np.zeros((count, dimension, 3)), self.scatters.copy()
        (faintness, spread), surprise = np.full((2, count), np.nan), np.zeros(count)
        if sight:
            clues = clues_of(sight.responses, self.scatters[seen])
            moves[seen, :, 0], doubts[seen] = posterior(clues, self.sharpness, dimension)
            moves[seen, :, 1] = sight.likeness
            faintness[seen] = -np.log(np.maximum(sight.responses[..., :2].sum(-1).max(1), 0.01))
            spread[seen] = np.log(np.einsum("naa->n", doubts[seen])) / 2
        if shapes := self.shapes:
            found = start.posed(start.points + (steps @ moves[..., :1])[..., 0])
            (wanted, room), to_steps = (
                shapes.given_the_others(found, member),
                np.linalg.solve(steps, start.pose[:-1, :-1]),
            )
            wanted, room = to_steps @ wanted[..., None], to_steps @ room @ to_steps.swapaxes(1, 2)
            doubts = doubts * np.maximum(start.mismatch, 1)[:, None, None] ** 4
            moves[..., 2:] = doubts @ np.linalg.solve(doubts + room, wanted)
            near = np.exp(-0.5 * (shapes.gaps / NEIGHBOURS) ** 2)
            surprise = near @ np.log1p(np.linalg.norm(wanted[..., 0], axis=1)) / near.sum(1)
        mismatch, strain, departure = np.log([start.mismatch, 0.1 + start.strain, 1 + start.departure / self.usual])
        return moves, np.array(Signs(mismatch, strain, departure, faintness, spread, surprise))


@dataclass(frozen=True)
class Lesson:
    """It holds sums over several images, and the pixels of none.

    Attributes
    ----------
    detected, detectors : the numbers of the points that have a detector, and those.
    mixture : the weight of each source's move.
    shifts : ``(n, D)``, a move in usual misses that every image gets.
    signs, errors : each point's mean `Signs`, and its expected error in frame pixels on an image that has those.
    typical : the median expected error over the set.
    examples : how many marks it was learnt from.
    """

    atlas: AtlasPoints
    judge: Judge
    detected: np.ndarray
    detectors: Detectors | None
    mixture: np.ndarray
    shifts: np.ndarray
    signs: np.ndarray
    errors: np.ndarray
    typical: float
    examples: int

    def find(self, model: Model, fit: Fit, picture: Picture | None, member: np.ndarray | None = None) -> Finding:
        """Without the `picture`, the detectors have no say."""
        start, sight = Start.of(model, fit, self.atlas.points), None
        if self.detectors and picture:
            sight = self.detectors.look(patches_at(start, picture, self.judge.usual, self.detected))
        return self.finding(model, start, *self.judge(start, sight, self.detected, member))

    def finding(self, model: Model, start: Start, moves: np.ndarray, signs: np.ndarray) -> Finding:
        offsets = start.axes @ (self.judge.usual[:, None] * (self.shifts + moves @ self.mixture))[..., None]
        errors = self.errors * np.exp((excesses := excess(signs, self.signs)).sum(0))
        causes = causes_of(excesses, errors, self.typical, affine.side_of(model.frame))
        return Finding(offsets[..., 0].astype(np.float32), errors.astype(np.float32), causes)


def patches_at(
    start: Start, picture: Picture, usual: np.ndarray, wanted: np.ndarray, points: np.ndarray | None = None
) -> np.ndarray:
    """Around the `wanted` ones of the start's points, or of other `points`."""
    steps = start.axes * usual[:, None, None]
    return cut(picture, (start.points if points is None else points)[wanted], steps[wanted])
