"""Rival starts for one image, judged after a short dense fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from itk_pgreg.groupwise.driver import Target
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.search import PoseModel, alike, shading_of
from itk_pgreg.starts.detector import Detection, PartDetector
from itk_pgreg.transforms.warp import Warp

POSES = 4
ZOOM = 1.18
NEARLY, FAR = 0.93, 0.75
"""Other turns are tried below the first share of enough agreement, and tried first below the second."""
CROWDED = 0.92
"""A frame whose side is a greater share of the image's leaves no room for a second object."""
MARGIN = 1.15
"""A rival that turns, mirrors or inverts the image must agree this much better: the object may be symmetric."""
MIRROR_MARGIN = 1.04
"""The same, for a mirrored pose that the pose search itself chose."""
STRAIN, ODD_STRAIN = 1.5, 30.0
"""What bending takes from a rival's agreement, and how fast that grows for an image that looks unlike the set.

Enough bending lets a wrong start agree as well as the right one, above all where even that agrees poorly.
"""
WRONG_TURNS = (1.1, 2.1, -2.4)


@dataclass(frozen=True)
class Attempt:
    """A start, the warp that a short fit made of it, and that warp's agreement with the mean and its strain."""

    picture: Picture
    located: Detection
    warp: Warp
    agreement: float
    strain: float


def _lie_alike(pose: np.ndarray, other: np.ndarray) -> bool:
    return bool(alike(affine.turn_of(pose[None]), affine.turn_of(other[None])).all())


def _best(attempts: Sequence[Attempt], enough: float = 0.0) -> Attempt:
    shortfall = max(0, 0.95 - max(attempt.agreement for attempt in attempts) / enough) if enough > 0 else 0
    return max(attempts, key=lambda attempt: attempt.agreement - (STRAIN + ODD_STRAIN * shortfall) * attempt.strain)


@dataclass(frozen=True)
class Contest:
    """Finds starts with the `pose` model and the `locator`, and lets the `judge` choose.

    With a `framing`, that gives the pose and the place along the object. A start that agrees as well as
    `content` gets no rival.
    """

    pose: PoseModel
    locator: PartDetector
    judge: Target
    framing: Framing = Framing()
    content: float = 1.0

    def attempt(self, picture: Picture, pose: np.ndarray, share: float = 0.0) -> Attempt:
        """`share` is how much of the judge's mean is this picture."""
        return _best(self._attempts(picture, pose, share, thorough=False))

    def _attempts(self, picture: Picture, pose: np.ndarray, share: float, thorough: bool) -> list[Attempt]:
        attempts = []
        for located in self.locator(picture, pose, thorough):
            if self.framing:
                located = replace(located, warp=self.framing.held(picture, located.warp))
            warp = self.judge.fit(picture, located.warp)
            agreement = self.judge.template.agreement(self.judge.view(picture, warp), share)
            attempts.append(Attempt(picture, located, warp, agreement, self.judge.strain(warp)))
            if agreement >= self.content:
                break
        return attempts

    def first(self, picture: Picture, share: float = 0.0) -> Attempt:
        pose = self.framing.pose(picture) if self.framing else self.pose(picture, 1)[0]
        return self.attempt(self._with_polarity(picture, pose), pose, share)

    def improved(self, best: Attempt, enough: float, share: float = 0.0) -> Attempt:
        """Try other poses, polarity and sizes, until one agrees `enough`."""
        if self.framing:
            return best
        if best.warp.mirrored:
            plain = next(pose for pose in self.pose(best.picture, len(self.pose.turns)) if np.linalg.det(pose) > 0)
            rival = self.attempt(self._with_polarity(best.picture, plain), plain, share)
            best = best if best.agreement > MIRROR_MARGIN * rival.agreement else rival
        if best.agreement >= enough:
            return best
        # Before the searches below, which can bend a wrong start until it agrees nearly enough.
        if not _lie_alike(best.warp.affine, rare := self.pose.without_odds(best.picture)):
            rival = self.attempt(self._with_polarity(best.picture, rare), rare, share)
            if rival.agreement >= max(enough, MARGIN * best.agreement):
                return rival
        other, alikes = best, [best]  # the best of those that lie another way, and all of those that lie alike
        settled, eye = best.warp.rebased(self.judge.template.structure).affine, np.eye(len(self.locator.frame))

        def elsewhere() -> Iterator[tuple[Picture, np.ndarray]]:
            if best.agreement < NEARLY * enough:
                rivals = [(self._with_polarity(best.picture, pose), pose) for pose in self.pose(best.picture, POSES)]
                rivals.insert(1, (replace(best.picture, inverted=not best.picture.inverted), best.warp.affine))
                yield from rivals

        zoomed = [(best.picture, settled @ self._about_centre(zoom * eye)) for zoom in (1, ZOOM, 1 / ZOOM)]
        for picture, pose in (
            chain(elsewhere(), zoomed) if best.agreement < FAR * enough else chain(zoomed, elsewhere())
        ):
            same = _lie_alike(best.warp.affine, pose) and picture.inverted == best.picture.inverted
            found = self._attempts(picture, pose, share, thorough=same)
            if same:
                alikes += found
                best = _best(alikes, enough)
            else:
                other = max(other, _best(found), key=lambda attempt: attempt.agreement)
            if best.agreement >= enough or other.agreement >= max(enough, MARGIN * best.agreement):
                break
        return other if other.agreement >= MARGIN * best.agreement else best

    def second(self, picture: Picture, warp: Warp) -> float:
        """The agreement of another such object, apart from the one at `warp`; 0 if there is no sign of one."""
        frame = np.array(self.locator.frame)
        scale = affine.scale_of(warp.affine)
        if self.framing or scale * affine.side_of(frame) > CROWDED * picture.side:
            return 0.0
        centre, apart = warp(frame[None] / 2)[0], 0.45 * scale * frame.min()
        pose = self.pose.apart_from(picture, centre, apart)
        if pose is None:
            return 0.0
        rival = self.attempt(picture, pose)
        return rival.agreement if np.linalg.norm(rival.warp(frame[None] / 2)[0] - centre) > apart else 0.0

    def chance(self, picture: Picture, pose: np.ndarray, turn: float) -> float:
        """The agreement that a picture reaches when it starts turned wrongly from its right `pose`."""
        return self.attempt(picture, pose @ self._about_centre(affine.rotation(turn, len(pose) - 1))).agreement

    def _about_centre(self, linear: np.ndarray) -> np.ndarray:
        centre = (np.array(self.locator.frame) - 1) / 2
        return affine.matrix(linear, centre - linear @ centre)

    def _with_polarity(self, picture: Picture, pose: np.ndarray) -> Picture:
        if picture.uncut:  # a cut-out is always light on dark
            return picture
        opposed = shading_of(picture, pose, self.locator.frame) @ self.pose.shading < 0
        return replace(picture, inverted=bool(picture.inverted != opposed))
