"""Starts for one image from a first atlas or a model, each judged after a short dense fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.groupwise.group import GroupState
from itk_pgreg.groupwise.target import Target
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.search import PoseModel
from itk_pgreg.starts.detector import Detection, PartDetector
from itk_pgreg.transforms.warp import Warp

POSE_EXAMPLES = 32
CROWDED = 0.92
"""A frame whose side is a greater share of the image's leaves no room for a second object."""
WRONG_TURNS = (1.1, 2.1, -2.4)
SHAPE_MODES, UNUSUAL_SHAPE, SHAPES = 5, 1.5, 2
"""Shapes lie this many deviations along each of the first few modes, and the best of them are tried as starts."""


@dataclass(frozen=True)
class Attempt:
    """A start, the warp that a short fit made of it, and that warp's agreement with the mean and its strain.

    Its `support` is its agreement by the network's features, times their weight. Its `scatter` is how far the
    network's starts lie from it, in frame pixels, once it has been chosen.
    """

    picture: Picture
    start: Detection
    warp: Warp
    agreement: float
    strain: float
    support: float = 0.0
    scatter: float = 0.0


@dataclass(frozen=True)
class StartFinder:
    """Finds starts with the `pose` model and the `detector`, and lets the `judge` fit them.

    With a `framing`, that gives the pose and the place along the object. The `coarse` targets lead from a pose to
    a start without parts, by the network's features.
    """

    pose: PoseModel
    detector: PartDetector
    judge: Target
    framing: Framing | None = None
    coarse: tuple[Target, ...] = ()

    @classmethod
    def learn(
        cls,
        state: GroupState,
        kept: np.ndarray,
        mirror: bool,
        rng: np.random.Generator,
        workers: Workers,
        veils: Sequence[np.ndarray] = (),
    ) -> StartFinder:
        """From a group at the judge's level. The detector's first parts lie at the frame points `kept`.

        With `veils` at that level, each image counts only where its own is above 0.
        """
        group = state.group
        best = np.argsort(-state.agreements)[: min(POSE_EXAMPLES, np.count_nonzero(group.shares))]
        pictures, poses = [group.pictures[k] for k in best], np.array([group.warps[k].affine for k in best])
        pose = workers.submit(PoseModel.learn, pictures, poses, group.frame, mirror)
        detector = PartDetector.learn(state, kept, rng, workers, veils)
        return cls(pose.result(), detector, state.target)

    def judged(self, picture: Picture, start: Detection, share: float = 0.0) -> Attempt:
        """`share` is how much of the judge's mean is this picture."""
        if self.framing:
            start = replace(start, warp=self.framing.held(picture, start.warp))
        warp = self.judge.fit(picture, start.warp)
        agreement = self.judge.template.agreement(self.judge.view(picture, warp), share)
        support = self.judge.support(picture, warp, share)
        return Attempt(picture, start, warp, agreement, self.judge.strain(warp), support)

    def by_network(self, leader: Attempt, share: float) -> Iterator[Attempt]:
        """From the `leader`'s pose, its own shape, and the set's unusual shapes that the picture is most like."""
        picture, (whole, *finer) = leader.picture, self.coarse
        pose = leader.warp.rebased(self.judge.template.structure).affine
        modes, spacing = self.detector.modes[:SHAPE_MODES], self.detector.spacing
        shapes = [Warp(pose, np.float32(sign * UNUSUAL_SHAPE) * mode, spacing) for mode in modes for sign in (-1, 1)]
        shapes.sort(key=lambda warp: -whole.template.agreement(whole.view(picture, warp)))
        plain = whole.fit(picture, Warp.from_affine(pose, self.detector.frame, spacing))
        for warp in (leader.warp, plain, *map(Warp.unfolded, shapes[:SHAPES])):
            for target in finer:
                warp = target.fit(picture, warp)
            yield self.judged(picture, self.detector.along(warp, leader.start), share)

    def distance(self, warp: Warp, other: Warp) -> float:
        """Between two warps on the judge's grid, on average where there is structure, in frame pixels."""
        gaps = np.linalg.norm(warp.positions() - other.positions(), axis=0) / affine.scale_of(warp.affine)
        return float(np.average(gaps, weights=self.judge.template.structure**2 + 1e-9))

    def with_polarity(self, picture: Picture, pose: np.ndarray) -> Picture:
        """Inverted if its broad shading opposes the set's. A cut-out is always light on dark."""
        opposed = not picture.uncut and self.pose.opposes(picture, pose, self.detector.frame)
        return replace(picture, inverted=not picture.inverted) if opposed else picture

    def about_centre(self, linear: np.ndarray) -> np.ndarray:
        """A linear map about the frame's centre."""
        centre = (np.array(self.detector.frame) - 1) / 2
        return affine.matrix(linear, centre - linear @ centre)

    def second_object(self, picture: Picture, warp: Warp) -> float:
        """The agreement of another such object, apart from the one at `warp`; 0 if there is no sign of one."""
        frame, scale = np.array(self.detector.frame), affine.scale_of(warp.affine)
        if self.framing or scale * affine.side_of(frame) > CROWDED * picture.side:
            return 0.0
        centre, apart = warp(frame[None] / 2)[0], 0.45 * scale * frame.min()
        if (pose := self.pose.apart_from(picture, centre, apart)) is None:
            return 0.0
        other = self._best_at(picture, pose)
        return other.agreement if np.linalg.norm(other.warp(frame[None] / 2)[0] - centre) > apart else 0.0

    def begin_chance(self, state: GroupState, workers: Workers) -> Callable[[], float]:
        """Begin to find the agreement that a group's best image reaches from wrong turns. The result waits for it."""
        best, dimension = int(state.agreements.argmax()), len(state.group.frame)
        right = state.group.warps[best].affine
        poses = [right @ self.about_centre(affine.rotation(turn, dimension)) for turn in WRONG_TURNS]
        attempts = workers.begin(partial(self._best_at, state.group.pictures[best]), poses)
        return lambda: float(np.median([attempt.agreement for attempt in attempts()]))

    def _best_at(self, picture: Picture, pose: np.ndarray) -> Attempt:
        votes = self.detector.search(picture, pose)
        starts = [votes.usual(), votes.looser()] if votes.dissent else [votes.usual()]
        plain = replace(self, judge=self.judge.lead_alone)
        return max((plain.judged(picture, start) for start in starts), key=lambda attempt: attempt.agreement)
