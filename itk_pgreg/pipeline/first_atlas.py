"""The first atlas of a set, made from the images as they are or from their outlines, whichever is clearer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.groupwise.driver import Group, GroupState, refine, survey
from itk_pgreg.groupwise.levels import SCHEDULES, Level
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.training import begin_chance, contest_of, object_nodes
from itk_pgreg.model.verdict import WEAK_SET, clarity_of
from itk_pgreg.pipeline.start_search import Contest
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.group import PosedSet, frame_around, pose_set
from itk_pgreg.settings import Settings
from itk_pgreg.starts.from_affine import start_from_affine
from itk_pgreg.starts.from_landmarks import marked_images, posed_by_marks, start_from_landmarks
from itk_pgreg.starts.from_parts import PartSearch, start_from_parts
from itk_pgreg.starts.spline import Start, carried
from itk_pgreg.transforms.warp import Warp

FIRST_SET = 40
"""When parts are relearnt, the first atlas needs only this many images."""
CLEAR = 0.85
"""Images that typically agree this well with their first atlas need no test of its clarity."""
OUTLINE_LEAD = 0.1
"""Outlines are plainer than anatomy, so their atlas must be this much clearer."""
SHOWN = 0.7
"""With this agreement, the first atlas shows where the object ends."""
ROOM, LOOSE = 0.03, 0.9
"""The space to leave around the object, and the size under which it then gets a new frame, by the old one's side."""


@dataclass(frozen=True)
class Guidance:
    """What a user may add, in terms of the pictures.

    Attributes
    ----------
    reference : the number of the picture to take parts from.
    mask : a region of interest on it.
    marks : ``(pictures, landmarks, D)`` for the landmark start, NaN where absent.
    rough : the marks stand for transforms that may be no better than affine.
    """

    reference: int | None = None
    mask: Picture | None = None
    marks: np.ndarray | None = None
    rough: bool = False

    def marked(self, count: int) -> np.ndarray:
        return np.zeros(count, bool) if self.marks is None or self.rough else marked_images(self.marks)


@dataclass(frozen=True)
class Relearnt:
    """The survey of a first atlas, and the means of starting any image that were learnt from it."""

    seen: GroupState
    contest: Contest

    def clarity(self, workers: Workers) -> float:
        return clarity_of(self.seen.typical, begin_chance(self.contest, self.seen, workers)())


@dataclass(frozen=True)
class FirstAtlas:
    """A first atlas.

    Attributes
    ----------
    posed : all the images, as the `cutter` leaves them.
    first : the numbers of those in the `group`, whose warps began as the `start`.
    relearnt : from the group, if the settings ask for that.
    """

    cutter: Foreground
    posed: PosedSet
    first: np.ndarray
    start: Start
    group: Group
    relearnt: Relearnt | None = None

    def in_frame(self, points: np.ndarray) -> np.ndarray:
        """Points of the start's frame, in the group's."""
        return carried(points, self.start.warps, self.group.warps)


@dataclass(frozen=True)
class Job:
    """What every stage of one registration needs. `after_round` sees the whole set's start and each round."""

    settings: Settings
    guidance: Guidance
    count: int
    rng: np.random.Generator
    workers: Workers
    after_round: Callable[[Group], None] | None

    @property
    def relearn(self) -> bool:
        marked = self.guidance.marked(self.count)
        return self.settings.relearn and self.settings.start != "affine" and not marked.all()

    def dense(self, stage: str, group: Group, levels: Sequence[Level], watched: bool = True) -> Group:
        with self.workers.stage(stage, 5 * len(group.warps) * sum(level.rounds for level in levels)):
            return refine(group, levels, self.workers, self.after_round if watched else None)


def best_draft(pictures: Sequence[Picture], job: Job) -> FirstAtlas:
    """Before a fixed scene, cut the object out: the scene would agree better than any object does.

    Otherwise outlines are tried only if the images as they are show no common structure, and the films' framing only
    after that. Outlines agree better than anatomy does, even where they correspond far worse.
    """
    workers = job.workers
    with workers.stage("pose"):
        cutter = Foreground.for_fixed_scene(pictures, workers) if job.guidance.mask is None else Foreground()
    draft = _draft(pictures, cutter, job)
    if not draft.relearnt or draft.relearnt.seen.typical >= CLEAR:
        return draft
    with workers.stage("first fit"):
        clarity = draft.relearnt.clarity(workers)
    if clarity >= WEAK_SET:
        return draft
    plane = len(draft.group.frame) == 2  # nothing lies behind an object in a volume
    if plane and not cutter.used and job.guidance.mask is None and Foreground(True).finds_outlines(pictures, workers):
        rival = _draft(pictures, Foreground(True), job)
        if rival.relearnt and rival.relearnt.clarity(workers) > clarity + OUTLINE_LEAD:
            return rival
    if job.guidance.marks is None:
        framing = Framing.learn(draft.group.pictures, draft.group.warps, draft.group.frame)
        return _framed(draft, framing, job) if framing else draft
    return draft


def _framed(draft: FirstAtlas, framing: Framing, job: Job) -> FirstAtlas:
    """The first atlas again, from the `framing` and sideways moves alone."""
    group, schedule, workers = draft.group, SCHEDULES[len(draft.group.frame)], job.workers
    with workers.stage("first fit", 50 * len(group.warps)):
        warps = [Warp.from_affine(framing.pose(p), group.frame, schedule.sideways[0].spacing) for p in group.pictures]
        group = replace(group, warps=warps, shares=np.ones(len(warps)))
        for level in schedule.sideways:
            for _ in range(level.rounds):
                group = refine(group, [replace(level, rounds=1)], workers)
                group = replace(group, warps=workers.map(framing.held, group.pictures, group.warps))
        return _relearnt(
            draft, survey(refine(group, schedule.first, workers), schedule.first[-1], workers), job, framing
        )


def _relearnt(draft: FirstAtlas, seen: GroupState, job: Job, framing: Framing) -> FirstAtlas:
    draft = replace(draft, group=seen.group)
    contest = contest_of(seen, draft.in_frame(draft.start.sites), job.settings.mirror, job.rng, job.workers)
    return replace(draft, relearnt=Relearnt(seen, replace(contest, framing=framing)))


def _draft(pictures: Sequence[Picture], cutter: Foreground, job: Job) -> FirstAtlas:
    settings, guidance, workers = job.settings, job.guidance, job.workers
    with workers.stage("pose", 3 * job.count + 24):
        posed = pose_set(workers.map(cutter, pictures), workers, guidance.reference, settings.mirror)
        if guidance.marks is not None:
            posed = posed_by_marks(posed, guidance.marks, settings.mirror)
    schedule, first = SCHEDULES[len(posed.frame)], np.arange(job.count)
    if job.relearn:  # at random among the better posed, beside the reference and any marked ones
        better = np.sort(posed.typical[: max(FIRST_SET, round(0.9 * job.count))])
        first = np.union1d(better[:FIRST_SET], [posed.typical[0], *np.flatnonzero(guidance.marked(job.count))])
    with workers.stage("start", (4 * len(first) + 300) * settings.models):
        few = posed.subset(first)
        start = _start(few, None if guidance.marks is None else guidance.marks[first], job)
    region = (guidance.mask, int(few.typical[0])) if guidance.mask else None
    group = Group(few.pictures, start.warps, posed.frame, np.ones(len(first)), region)
    if job.after_round and not job.relearn:
        job.after_round(group)
    levels = schedule.capture * (settings.start == "affine" or guidance.rough) + schedule.first
    draft = FirstAtlas(cutter, posed, first, start, job.dense("first fit", group, levels, watched=not job.relearn))
    if not job.relearn:
        return draft
    with workers.stage("first fit", 6 * len(first)):
        seen = survey(draft.group, schedule.first[-1], workers)
        if seen.typical >= SHOWN and guidance.mask is None:
            seen = _around_object(seen, workers)
        return _relearnt(draft, seen, job, Framing())


def _start(posed: PosedSet, marks: np.ndarray | None, job: Job) -> Start:
    if job.settings.start == "affine":
        return start_from_affine(posed, job.workers)
    search = PartSearch(posed, job.guidance.mask, job.rng, job.workers)
    if marks is not None:
        return start_from_landmarks(search, marks, job.settings.votes)
    return start_from_parts(search, job.settings)


def _around_object(seen: GroupState, workers: Workers) -> GroupState:
    """In a closer frame, if the pose search took in much that is not the object."""
    group, places = seen.group, np.argwhere(object_nodes(seen, workers)) * seen.target.template.level.spacing
    extent = np.ptp(places, axis=0) + 2 * ROOM * affine.side_of(group.frame)
    if affine.side_of(extent) > LOOSE * affine.side_of(group.frame):
        return seen
    scale = float(np.median([affine.scale_of(warp.affine) for warp in group.warps]))
    frame, to_old = frame_around((places.min(0) + places.max(0)) / 2, extent, scale)
    warps = workers.map(lambda warp: warp.reframed(to_old, frame), group.warps)
    return survey(replace(group, frame=frame, warps=warps), seen.target.template.level, workers)
