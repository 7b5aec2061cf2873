"""A first atlas of a set: from poses, through a start and a short dense fit, to the means of starting any image."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.defaults import first_source
from itk_pgreg.features.resnet import ResNet
from itk_pgreg.features.source import FeatureSource
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.groupwise.driver import Watcher, refine, steps_of
from itk_pgreg.groupwise.group import Group, GroupState
from itk_pgreg.groupwise.levels import FIRST_LEVELS, SCHEDULES
from itk_pgreg.groupwise.means import EvolvingMean
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.object_region import object_nodes
from itk_pgreg.pipeline.image_hypotheses import Subject
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.group import PosedSet, frame_around, pose_set
from itk_pgreg.settings import Settings
from itk_pgreg.starts.detector import Detection
from itk_pgreg.starts.finder import Attempt, StartFinder
from itk_pgreg.starts.from_affine import start_from_affine
from itk_pgreg.starts.from_landmarks import StartMarks, posed_by_marks, start_from_landmarks
from itk_pgreg.starts.from_parts import PartSearch, start_from_parts
from itk_pgreg.starts.spline import Start, carried, in_frame_of
from itk_pgreg.transforms.warp import Warp

FIRST_SET = 40
"""When parts are relearnt, the first atlas needs only this many images."""
SHOWN = 0.7
"""With this agreement, the first atlas shows where the object ends."""
ROOM, LOOSE = 0.03, 0.9
"""The space to leave around the object, and the size under which it then gets a new frame, by the old one's side."""


@dataclass(frozen=True)
class Job:
    """What every stage of one registration needs.

    Attributes
    ----------
    watcher : sees the whole set's start and each round.
    network : gives the pretrained network, if it can be had. It is called only when that is wanted.
    hand : set once the object is known to be two-sided, as for `Model`.
    """

    pictures: Mapping[str, Picture]
    settings: Settings
    supervision: Supervision
    workers: Workers
    watcher: Watcher | None = None
    network: Callable[[], ResNet | None] = lambda: None
    hand: tuple[int, int] | None = None

    @property
    def mirror(self) -> bool:
        """Whether the search for a pose tries mirrored ones."""
        return self.settings.mirror and self.hand is None

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.settings.seed)

    @property
    def relearn(self) -> bool:
        return self.settings.relearn and self.settings.start != "affine"

    @cached_property
    def reference(self) -> int | None:
        return None if self.supervision.reference is None else list(self.pictures).index(self.supervision.reference)

    @cached_property
    def mask(self) -> Picture | None:
        """On the grid of the reference's picture."""
        mask, reference = self.supervision.mask, self.supervision.reference
        return mask.on_grid_of(self.pictures[reference]) if mask and reference else None

    @cached_property
    def points(self) -> np.ndarray | None:
        """The marks ``(pictures, landmarks, D)``, if there are any."""
        if not self.supervision.marks:
            return None
        return np.array([self.supervision.points_on(*item) for item in self.pictures.items()])

    @cached_property
    def marks(self) -> list[StartMarks | None]:
        return [self.supervision.start_marks(*item) for item in self.pictures.items()]

    def mean(self, posed: PosedSet, *sources: FeatureSource) -> EvolvingMean:
        region = (self.mask, int(posed.typical[0])) if self.mask else None
        return EvolvingMean(sources, SCHEDULES[len(posed.frame)].judge, region)


@dataclass(frozen=True)
class FirstAtlas:
    """Some of a set, registered well enough to learn from.

    Attributes
    ----------
    posed : all the images, cut out if there is a `foreground`.
    references : how many of them gave parts for the start.
    members : the numbers of those in the `state`, whose warps began as the `start`.
    mean : builds their mean from the sources that the set is to be fitted by.
    sites : the places in its frame of the start's selected parts.
    chance : the agreement that the `finder` reaches from a wrong turn.
    """

    foreground: Foreground | None
    posed: PosedSet
    references: int
    members: np.ndarray
    start: Start
    mean: EvolvingMean
    state: GroupState
    sites: np.ndarray
    finder: StartFinder
    chance: float

    def subjects(self, job: Job) -> list[Subject]:
        """Every image of the set, with what this atlas knows of it."""
        posed, members, group = self.posed, self.members, self.state.group
        if not job.relearn:
            return [Subject(attempt.picture, kept=attempt) for attempt in self._attempts()]
        # The frame has moved from the reference's shape to the mean one, and the poses move with it.
        fitted, shares = np.array([warp.affine for warp in group.warps]), np.zeros(len(posed.poses))
        poses = posed.poses @ np.median(np.linalg.inv(posed.poses[members]) @ fitted, 0)
        poses[members], shares[members] = fitted, self.state.parts_of_mean
        return list(map(Subject, posed.pictures, job.marks, poses, shares.tolist()))

    def _attempts(self) -> list[Attempt]:
        group, start = self.state.group, self.start
        warps = in_frame_of([warp.regrid(group.frame, start.warps[0].spacing) for warp in group.warps], start.warps)
        starts = (
            Detection(warp, affine.apply(np.linalg.inv(warp.affine), points), confidence)
            for warp, points, confidence in zip(warps, start.points, start.confidence)
        )
        return [Attempt(*row, 0.0) for row in zip(group.pictures, starts, group.warps, self.state.agreements)]


def first_atlas(job: Job, foreground: Foreground | None, references: int = 1) -> FirstAtlas:
    """Pose every image, start some of them, and fit those to their mean."""
    settings, workers, count = job.settings, job.workers, len(job.pictures)
    with workers.stage("pose", 3 * count + 24):
        pictures = workers.map(foreground, job.pictures.values()) if foreground else list(job.pictures.values())
        posed = pose_set(pictures, workers, job.reference, job.mirror)
        if job.points is not None:
            posed = posed_by_marks(posed, job.points, settings.mirror)
    return atlas_of_posed(job, foreground, posed, references)


def atlas_of_posed(job: Job, foreground: Foreground | None, posed: PosedSet, references: int) -> FirstAtlas:
    """The rest of `first_atlas`, with parts from this many `references`."""
    settings, workers, count = job.settings, job.workers, len(job.pictures)
    members = _members(posed, job) if job.relearn else np.arange(count)
    with workers.stage("start", (4 * len(members) + 300) * max(settings.models, references)):
        few = posed.subset(members)
        start = _start(few, None if job.points is None else job.points[members], references, job)
    group, mean = (
        Group(few.pictures, start.warps, posed.frame, np.ones(len(members))),
        job.mean(few, first_source(len(posed.frame))),
    )
    first = FIRST_LEVELS[len(posed.frame)]
    levels = first.capture * (settings.start == "affine" or job.supervision.rough) + first.sharpen
    with workers.stage("first fit", steps_of(group, levels) + 6 * len(members)):
        watcher = None if job.relearn else job.watcher
        if watcher:
            watcher(group)
        state = mean.survey(refine(group, levels, mean, workers, watcher), mean.judge, workers)
        if job.relearn and not job.mask and state.norm.typical >= SHOWN:
            state = _around_object(state, mean, workers)
        return FirstAtlas(foreground, posed, references, members, start, mean, state, *relearnt(state, start, job))


def framed_atlas(atlas: FirstAtlas, framing: Framing, job: Job) -> FirstAtlas:
    """A first atlas again, from the `framing` and sideways moves alone."""
    group, workers = atlas.state.group, job.workers
    first, mean = FIRST_LEVELS[len(group.frame)], atlas.mean
    with workers.stage("first fit", steps_of(group, first.sideways + first.sharpen)):
        warps = [Warp.from_affine(framing.pose(p), group.frame, first.sideways[0].spacing) for p in group.pictures]
        group = replace(group, warps=warps, shares=np.ones(len(warps)))
        for level in first.sideways:
            for _ in range(level.rounds):
                group = refine(group, [replace(level, rounds=1)], mean, workers)
                group = replace(group, warps=workers.map(framing.held, group.pictures, group.warps))
        state = mean.survey(refine(group, first.sharpen, mean, workers), mean.judge, workers)
        sites, finder, chance = relearnt(state, atlas.start, job)
    return replace(atlas, state=state, sites=sites, finder=replace(finder, framing=framing), chance=chance)


def _members(posed: PosedSet, job: Job) -> np.ndarray:
    """At random among the better posed, beside the reference and any that are marked by hand."""
    better = np.sort(posed.typical[: max(FIRST_SET, round(0.9 * len(posed.typical)))])
    marked = [k for k, name in enumerate(job.pictures) if name in job.supervision.marks and not job.supervision.rough]
    return np.union1d(better[:FIRST_SET], [posed.typical[0], *marked])


def _start(posed: PosedSet, marks: np.ndarray | None, references: int, job: Job) -> Start:
    if job.settings.start == "affine":
        return start_from_affine(posed, job.workers)
    search = PartSearch(posed, job.mask, job.rng, job.workers)
    if marks is not None:
        return start_from_landmarks(search, marks, job.settings.votes)
    return start_from_parts(search, job.settings, references)


def relearnt(state: GroupState, start: Start, job: Job) -> tuple[np.ndarray, StartFinder, float]:
    """The `sites`, `finder` and `chance` of a first atlas."""
    sites = carried(start.sites, start.warps, state.group.warps)
    finder = StartFinder.learn(state, sites, job.mirror, job.rng, job.workers)
    return sites, finder, finder.begin_chance(state, job.workers)()


def _around_object(state: GroupState, mean: EvolvingMean, workers: Workers) -> GroupState:
    """In a closer frame, if the pose search took in much that is not the object."""
    group, places = state.group, np.argwhere(object_nodes(state, workers)) * mean.judge.spacing
    extent = np.ptp(places, axis=0) + 2 * ROOM * affine.side_of(group.frame)
    if affine.side_of(extent) > LOOSE * affine.side_of(group.frame):
        return state
    scale = float(np.median([affine.scale_of(warp.affine) for warp in group.warps]))
    frame, to_old = frame_around((places.min(0) + places.max(0)) / 2, extent, scale)
    warps = workers.map(lambda warp: warp.reframed(to_old, frame), group.warps)
    return mean.survey(replace(group, frame=frame, warps=warps), mean.judge, workers)
