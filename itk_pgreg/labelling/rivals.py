"""Rival starts for one image, judged after a short dense fit."""

from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.core import affine
from itk_pgreg.core.picture import Picture
from itk_pgreg.groupwise.driver import Target
from itk_pgreg.pose.search import PoseModel, alike, shading_of
from itk_pgreg.starts.locator import Located, Locator
from itk_pgreg.transforms.warp import Warp

POSES = 4
ZOOM = 1.18
MARGIN = 1.15
"""A rival that turns, mirrors or inverts the image must agree this much better: the object may be symmetric."""


@dataclass(frozen=True)
class Attempt:
    """A start, the warp that a short fit made of it, and that warp's agreement with the mean."""

    picture: Picture
    located: Located
    warp: Warp
    agreement: float


@dataclass(frozen=True)
class Contest:
    """Finds starts with the `pose` model and the `locator`, and lets the `judge` choose."""

    pose: PoseModel
    locator: Locator
    judge: Target

    def attempt(self, picture: Picture, pose: np.ndarray, share: float = 0.0) -> Attempt:
        """`share` is how much of the judge's mean is this picture."""
        attempts = []
        for located in self.locator(picture, pose):
            warp = self.judge.fit(picture, located.warp)
            agreement = self.judge.template.agreement(self.judge.view(picture, warp), share)
            attempts.append(Attempt(picture, located, warp, agreement))
        return max(attempts, key=lambda attempt: attempt.agreement)

    def first(self, picture: Picture) -> Attempt:
        pose = self.pose(picture, 1)[0]
        return self.attempt(self._with_polarity(picture, pose), pose)

    def improved(self, best: Attempt, enough: float, share: float = 0.0) -> Attempt:
        """Try other poses, polarity and sizes, until one agrees `enough`."""
        if best.agreement >= enough:
            return best
        first, frame = best, self.locator.frame
        rivals = [(self._with_polarity(best.picture, pose), pose) for pose in self.pose(best.picture, POSES)]
        rivals.insert(1, (replace(best.picture, inverted=not best.picture.inverted), best.warp.affine))
        for picture, pose in rivals:
            rival = self.attempt(picture, pose, share)
            turns = affine.turn_of(np.array([first.warp.affine, pose]))
            similar = alike(turns, turns).all() and picture.inverted == first.picture.inverted
            if rival.agreement > max(best.agreement, first.agreement * (1 if similar else MARGIN)):
                best = rival
            if best.agreement >= enough:
                return best
        pose, centre = best.warp.rebased(self.judge.template.structure).affine, (np.array(frame) - 1) / 2
        for zoom in (1, ZOOM, 1 / ZOOM):
            rival = self.attempt(
                best.picture, pose @ affine.matrix(zoom * np.eye(len(frame)), centre * (1 - zoom)), share
            )
            best = rival if rival.agreement > best.agreement else best
        return best

    def _with_polarity(self, picture: Picture, pose: np.ndarray) -> Picture:
        opposed = shading_of(picture, pose, self.locator.frame) @ self.pose.shading < 0
        return replace(picture, inverted=bool(picture.inverted != opposed))
