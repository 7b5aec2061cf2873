"""What marks have taught about a set of points, and its use on one image."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.landmarks.transfer import AtlasPoints, Finding, fit_errors, usual_errors
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.teaching.detector import Detectors, Sight
from itk_pgreg.teaching.doubt import Signs, causes_of, expected_errors
from itk_pgreg.teaching.patches import cut, local_axes
from itk_pgreg.teaching.shapes import ShapePrior
from itk_pgreg.teaching.weighing import clues_of, posterior
from itk_pgreg.transforms.mapping import Mapping


@dataclass(frozen=True)
class Start:
    """Where a fit puts the atlas's points.

    Attributes
    ----------
    points, axes : stored indices ``(n, D)``, and ``(n, D, D)``, the map to them from frame pixels around each.
    mismatch : the fit's expected error at each, over the usual one there.
    pose : the warp's affine part.
    """

    points: np.ndarray
    axes: np.ndarray
    mismatch: np.ndarray
    pose: np.ndarray

    @classmethod
    def of(cls, model: Model, fit: Fit, points: np.ndarray) -> Start:
        mismatch = fit_errors(model, fit, points)[0] / usual_errors(model, points)
        axes = local_axes(fit.warp, points, affine.side_of(model.frame))
        return cls(Mapping(fit.warp).to_image(points), axes, mismatch, fit.warp.affine)

    def posed(self, points: np.ndarray) -> np.ndarray:
        """Stored `points` without the image's turn, size, mirroring or oblong pixels."""
        return affine.apply(np.linalg.inv(self.pose), points)


@dataclass(frozen=True)
class Lesson:
    """It holds sums over several images, and the pixels of none.

    Attributes
    ----------
    usual, scatters : each point's usual miss in frame pixels, and the covariance of its misses in that unit.
    detected, detectors : the numbers of the points that have a detector, and those.
    sharpness, mixture : how far each source is believed. See `weighing`.
    ambiguity : how far each point usually lies from where the others would put it, in usual misses.
    calibration : the factor by which the marked images' errors exceeded those expected.
    typical : the median expected error over the set, in frame pixels.
    examples : how many marks it was learnt from.
    """

    atlas: AtlasPoints
    usual: np.ndarray
    scatters: np.ndarray
    detected: np.ndarray
    detectors: Detectors | None
    shapes: ShapePrior | None
    sharpness: np.ndarray
    mixture: np.ndarray
    ambiguity: np.ndarray
    calibration: float
    typical: float
    examples: int

    def sight(self, start: Start, picture: Picture) -> Sight | None:
        steps = start.axes * self.usual[:, None, None]
        return self.detectors and self.detectors.look(cut(picture, start.points[self.detected], steps[self.detected]))

    def weigh(
        self, start: Start, sight: Sight | None, seen: np.ndarray, member: np.ndarray | None
    ) -> tuple[np.ndarray, Signs]:
        """Each source's move ``(n, D, 3)`` in usual misses, and the signs of error. The `sight` is of the `seen` points.

        `member` is the shape by which this image is in the shape prior, if it is.
        """
        (count, dimension), steps = start.points.shape, start.axes * self.usual[:, None, None]
        moves, doubts, surprise = np.zeros((count, dimension, 3)), self.scatters.copy(), np.zeros(count)
        if sight:
            clues = clues_of(sight.responses, self.scatters[seen])
            moves[seen, :, 0], doubts[seen] = posterior(clues, self.sharpness, dimension)
            moves[seen, :, 1] = sight.likeness
        spread = np.sqrt(np.einsum("naa->n", doubts) / np.einsum("naa->n", self.scatters))
        if self.shapes:
            found, to_steps = (
                start.points + (steps @ moves[..., :1])[..., 0],
                np.linalg.solve(steps, start.pose[:-1, :-1]),
            )
            wanted, room = self.shapes.given_the_others(start.posed(found), member)
            wanted, room = to_steps @ wanted[..., None], to_steps @ room @ to_steps.swapaxes(1, 2)
            doubts = doubts * np.maximum(start.mismatch, 1)[:, None, None] ** 4
            moves[..., 2:] = doubts @ np.linalg.solve(doubts + room, wanted)
            surprise = np.linalg.norm(wanted[..., 0], axis=1)
        return moves, Signs(start.mismatch, spread, np.linalg.norm(moves[..., 0], axis=1), surprise)

    def errors(self, model: Model, signs: Signs) -> np.ndarray:
        """In frame pixels."""
        vagueness = self.atlas.errors / usual_errors(model, self.atlas.points)
        return self.calibration * self.usual * expected_errors(signs, self.ambiguity, vagueness)

    def find(self, model: Model, fit: Fit, picture: Picture | None, member: np.ndarray | None = None) -> Finding:
        """Without the `picture`, only the shape prior has a say."""
        start = Start.of(model, fit, self.atlas.points)
        moves, signs = self.weigh(start, picture and self.sight(start, picture), self.detected, member)
        offsets = start.axes @ (self.usual[:, None] * (moves @ self.mixture))[..., None]
        errors = self.errors(model, signs)
        causes = causes_of(signs, errors, self.typical, affine.side_of(model.frame))
        return Finding(offsets[..., 0].astype(np.float32), errors.astype(np.float32), causes)
