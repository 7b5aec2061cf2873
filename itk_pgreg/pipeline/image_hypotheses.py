"""The ways in which one image might lie, and the choice of its start among them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itk_pgreg.groupwise.group import AgreementNorm
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pipeline.hypotheses import Hypothesis, choose
from itk_pgreg.pose.search import Poses, alike
from itk_pgreg.starts.detector import Votes
from itk_pgreg.starts.finder import Attempt, StartFinder
from itk_pgreg.starts.from_landmarks import StartMarks

TURNS = 4
ZOOM = 1.18
UNUSUAL = 1 / 1.15
"""The prior of another turn or polarity. The object may be symmetric, so it must agree clearly better."""
UNMIRRORED = 1.04
"""The prior of a plain pose, against a mirrored one that the pose search chose."""
POOR = 0.8
"""A start is poor under this share of the typical agreement, however widely the set varies."""
BEYOND_CHANCE = 0.25
"""Another turn counts only this far from chance toward the typical agreement. The best of many wrong ones gets less."""
STRAIN = 0.7
"""What bending takes from a start's score. Enough of it lets a wrong start agree as well as the right one."""


@dataclass(frozen=True)
class Subject:
    """A picture to fit, and what is known of it beforehand.

    Attributes
    ----------
    marks : from the user's landmarks or initial transform.
    pose, share : for an image that was learnt from: where it was found then, and how much of the mean it makes up.
    kept : a start that is to stay as it is.
    """

    picture: Picture
    marks: StartMarks | None = None
    pose: np.ndarray | None = None
    share: float = 0.0
    kept: Attempt | None = None

    @property
    def is_settled(self) -> bool:
        """Whether the user has said what its start is."""
        return bool(self.kept or (self.marks and not self.marks.rough))


def best_start(search: ImageSearch, first: Attempt, norm: AgreementNorm, chance: float) -> Attempt:
    """The start with the best score: agreement after a short fit, times its prior, with support, less bending."""
    hypotheses = [] if search.subject.is_settled else hypotheses_of(search, norm, chance)
    best = choose(first, hypotheses, lambda one: one.agreement, lambda one: STRAIN * one.strain - one.support).candidate
    distances = [search.finder.distance(best.warp, other.warp) for other in search.second_opinions]
    return replace(best, scatter=float(np.mean(distances or 0)))


def hypotheses_of(search: ImageSearch, norm: AgreementNorm, chance: float) -> list[Hypothesis[Attempt]]:
    """The first pose gets its best chance before other turns are set against it."""
    typical = norm.typical
    enough, real = max(typical - 2 * norm.spread, POOR * typical, 1e-6), chance + BEYOND_CHANCE * (typical - chance)
    return [
        Hypothesis("initial transform", search.initial_transform),
        Hypothesis("looser shape", search.looser, below=typical),
        Hypothesis("other polarity", search.other_polarity, prior=UNUSUAL, below=POOR * typical, above=real),
        Hypothesis("settled pose", search.settled, below=enough),
        Hypothesis("unmirrored", search.unmirrored, prior=UNMIRRORED),
        Hypothesis("other turns", search.other_turns, prior=UNUSUAL, below=enough, above=real),
        Hypothesis("other sizes", search.other_sizes, below=enough),
        Hypothesis("network", search.by_network),
    ]


class ImageSearch:
    """Makes the attempts of each hypothesis for one subject. The pose search runs at most once."""

    def __init__(self, finder: StartFinder, subject: Subject) -> None:
        self.finder, self.subject = finder, subject
        self._free = not finder.framing
        self._other_poses: list[np.ndarray] = []
        self.second_opinions: list[Attempt] = []

    @cached_property
    def _poses(self) -> Poses:
        return self.finder.pose.search(self.subject.picture)

    @cached_property
    def _pose(self) -> np.ndarray:
        finder, subject = self.finder, self.subject
        if finder.framing:
            return finder.framing.pose(subject.picture)
        if subject.marks:
            return subject.marks.pose(finder.detector.sites)
        return finder.pose.ranked(self._poses)[0] if subject.pose is None else subject.pose

    @cached_property
    def _picture(self) -> Picture:
        return self.finder.with_polarity(self.subject.picture, self._pose)

    @cached_property
    def _votes(self) -> Votes:
        return self.finder.detector.search(self._picture, self._pose)

    def likeliest(self) -> Attempt:
        if self.subject.is_settled:
            return self.subject.kept or self._through_marks()
        return self.finder.judged(self._picture, self._votes.usual(), self.subject.share)

    def _through_marks(self) -> Attempt:
        assert self.subject.marks
        start = self.subject.marks.start(self.finder.detector, self._pose)
        return self.finder.judged(self._picture, start, self.subject.share)

    def initial_transform(self, _: Attempt) -> Iterator[Attempt]:
        if self.subject.marks:
            yield self._through_marks()

    def looser(self, _: Attempt) -> Iterator[Attempt]:
        if self._votes.dissent:
            yield self.finder.judged(self._picture, self._votes.looser(), self.subject.share)

    def unmirrored(self, leader: Attempt) -> Iterator[Attempt]:
        if self._free and leader.warp.mirrored and not self.subject.marks:
            yield from self._turned(next(p for p in self.finder.pose.ranked(self._poses) if np.linalg.det(p) > 0))

    def other_turns(self, _: Attempt) -> Iterator[Attempt]:
        for pose in self.finder.pose.ranked(self._poses)[:TURNS] if self._free else ():
            yield from self._turned(pose)

    def other_polarity(self, leader: Attempt) -> Iterator[Attempt]:
        if self._free:
            yield from self._at(replace(leader.picture, inverted=not leader.picture.inverted), leader.warp.affine)

    def settled(self, leader: Attempt) -> Iterator[Attempt]:
        """Parts sought again from the pose that the leader's fit came to."""
        return self._resized(leader, 1.0)

    def other_sizes(self, leader: Attempt) -> Iterator[Attempt]:
        for zoom in (ZOOM, 1 / ZOOM):
            yield from self._resized(leader, zoom)

    def by_network(self, leader: Attempt) -> Iterator[Attempt]:
        if self.finder.coarse:
            attempts = list(self.finder.by_network(leader, self.subject.share))
            self.second_opinions = [leader, *attempts]
            yield from attempts

    def _resized(self, leader: Attempt, zoom: float) -> Iterator[Attempt]:
        if self._free:
            pose = leader.warp.rebased(self.finder.judge.template.structure).affine
            pose = pose @ self.finder.about_centre(zoom * np.eye(len(pose) - 1))
            yield from self._at(leader.picture, pose)

    def _turned(self, pose: np.ndarray) -> Iterator[Attempt]:
        """Unless a pose that lies alike has been tried."""
        if not alike(affine.turn_of(pose[None]), affine.turn_of(np.array([self._pose, *self._other_poses]))).any():
            self._other_poses.append(pose)
            yield from self._at(self.finder.with_polarity(self.subject.picture, pose), pose)

    def _at(self, picture: Picture, pose: np.ndarray) -> Iterator[Attempt]:
        votes = self.finder.detector.search(picture, pose)
        for start in (votes.usual, *[votes.looser] * votes.dissent):
            yield self.finder.judged(picture, start(), self.subject.share)
