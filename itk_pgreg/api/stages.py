"""The stages of a registration in order, from pictures to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.core.picture import Picture
from itk_pgreg.core.settings import Settings
from itk_pgreg.core.workers import Workers
from itk_pgreg.groupwise.driver import Group, Survey, escape_all, refine, shares_of, survey, usual_agreement
from itk_pgreg.groupwise.levels import SCHEDULES, Level, cascaded
from itk_pgreg.labelling.model import Fit, Model, Sparse, enough_agreement, sparse_of
from itk_pgreg.labelling.rivals import Attempt
from itk_pgreg.labelling.summary import Means, contest_of, summarise
from itk_pgreg.pose.group import PosedSet, pose_set
from itk_pgreg.starts.from_affine import start_from_affine
from itk_pgreg.starts.from_landmarks import marked_images, posed_by_marks, start_from_landmarks
from itk_pgreg.starts.from_parts import PartSearch, start_from_parts
from itk_pgreg.starts.spline import Start, carried
from itk_pgreg.transforms.tps import Spline

FIRST_SET = 40
"""When parts are relearnt, the first atlas needs only this many images."""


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


@dataclass(frozen=True)
class Learnt:
    model: Model
    means: Means
    fits: list[Fit]


def learn(
    pictures: Sequence[Picture],
    units: np.ndarray,
    settings: Settings,
    guidance: Guidance,
    workers: Workers,
    after_round: Callable[[Group], None] | None = None,
) -> Learnt:
    """Register `pictures`, whose pixels are `units` mm wide, or NaN. `after_round` sees the start and each round."""
    rng, count = np.random.default_rng(settings.seed), len(pictures)
    with workers.stage("pose", 2 * count + 24):
        posed = pose_set(pictures, workers, guidance.reference, settings.mirror)
        if guidance.marks is not None:
            posed = posed_by_marks(posed, guidance.marks, settings.mirror)
    schedule, reference = SCHEDULES[len(posed.frame)], int(posed.typical[0])
    marked = (
        marked_images(guidance.marks) if guidance.marks is not None and not guidance.rough else np.zeros(count, bool)
    )
    relearn = settings.relearn and settings.start != "affine" and not marked.all()
    first = np.arange(count)
    if relearn:  # at random among the better posed, beside the reference and any marked ones
        better = np.sort(posed.typical[: max(FIRST_SET, round(0.9 * count))])
        first = np.union1d(better[:FIRST_SET], [reference, *np.flatnonzero(marked)])

    def dense(stage: str, group: Group, levels: Sequence[Level]) -> Group:
        with workers.stage(stage, 5 * len(group.warps) * sum(level.rounds for level in levels)):
            return refine(group, levels, workers, after_round if len(group.warps) == count else None)

    with workers.stage("start", (4 * len(first) + 300) * settings.models):
        few, marks = posed.subset(first), None if guidance.marks is None else guidance.marks[first]
        start = _start(few, settings, replace(guidance, marks=marks), rng, workers)
    region = (guidance.mask, int(few.typical[0])) if guidance.mask else None
    group = Group(few.pictures, start.warps, posed.frame, np.ones(len(first)), region)
    if after_round and not relearn:
        after_round(group)
    group = dense(
        "first fit", group, schedule.capture * (settings.start == "affine" or guidance.rough) + schedule.first
    )
    anchors, sites = (carried(points, start.warps, group.warps) for points in (start.anchors, start.sites))
    splines = (Spline(anchors, warp(start.anchors)) for warp in start.warps)
    starts = [Sparse(*row) for row in zip(splines, start.points, start.confidence)]
    if relearn:
        with workers.stage("relearn", 2 * count + 3 * len(first)):
            seen = survey(group, schedule.first[-1], workers)
            attempts, anchors = _search_again(seen, first, posed, sites, settings.mirror, rng, workers)
            placed = {
                k: (group.pictures[i], group.warps[i], starts[i]) for i, k in enumerate(first.tolist()) if marked[k]
            }
            found = ((a.picture, a.warp, sparse_of(a, anchors, len(sites))) for a in attempts)
            pictures, warps, starts = map(list, zip(*(placed.get(k, row) for k, row in enumerate(found))))
            shares = shares_of(np.array([attempt.agreement for attempt in attempts]))
            group = Group(pictures, warps, posed.frame, shares, region and (region[0], reference))
        if after_round:
            after_round(group)
    before = group.warps
    levels = cascaded(schedule.final, posed.frame) if settings.regulariser == "cascade" else schedule.final
    group = dense("final fit", group, [level for level in levels if level.step > 1])
    with workers.stage("escape", 5 * count):
        group = escape_all(group, schedule.bold, schedule.first[-1], workers)
    group = dense("fine fit", group, [level for level in levels if level.step == 1])
    with workers.stage("model", 12 * count):
        sources = {id(row.spline.source): row.spline.source for row in starts}
        moved = {key: carried(points, before, group.warps) for key, points in sources.items()}
        starts = [replace(row, spline=Spline(moved[id(row.spline.source)], row.spline.target)) for row in starts]
        kept = carried(sites, before, group.warps), start.radii
        return Learnt(*summarise(group, starts, kept, units, settings.mirror, rng, workers))


def _start(
    posed: PosedSet, settings: Settings, guidance: Guidance, rng: np.random.Generator, workers: Workers
) -> Start:
    if settings.start == "affine":
        return start_from_affine(posed, workers)
    search = PartSearch(posed, guidance.mask, rng, workers)
    if guidance.marks is not None:
        return start_from_landmarks(search, guidance.marks, settings.votes)
    return start_from_parts(search, settings)


def _search_again(
    seen: Survey,
    first: np.ndarray,
    posed: PosedSet,
    sites: np.ndarray,
    mirror: bool,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[list[Attempt], np.ndarray]:
    """Search every image with parts from the atlas of the `first` ones, and the poor fits in other poses too."""
    contest, own = contest_of(seen, sites, mirror, rng, workers), np.zeros(len(posed.poses))
    own[first] = seen.parts_of_mean
    # The frame has moved from the reference's shape to the mean one, and the poses move with it.
    drift = np.median([np.linalg.inv(posed.poses[k]) @ warp.affine for k, warp in zip(first, seen.group.warps)], 0)
    poses = posed.poses @ drift
    poses[first] = [warp.affine for warp in seen.group.warps]
    attempts = workers.map(contest.attempt, posed.pictures, poses, own)
    enough = enough_agreement(*usual_agreement(np.array([attempt.agreement for attempt in attempts])))
    return workers.map(contest.improved, attempts, [enough] * len(own), own), contest.locator.anchors
