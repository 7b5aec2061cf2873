"""The stages of a registration in order, from pictures to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.core.picture import Picture
from itk_pgreg.core.settings import Settings
from itk_pgreg.core.workers import Workers
from itk_pgreg.groupwise.driver import Group, refine, survey, usual_agreement
from itk_pgreg.groupwise.levels import SCHEDULES, Level
from itk_pgreg.labelling.model import Fit, Model, Sparse, enough_agreement, sparse_of
from itk_pgreg.labelling.summary import Means, contest_of, summarise
from itk_pgreg.pose.group import PosedSet, pose_set
from itk_pgreg.starts.from_affine import start_from_affine
from itk_pgreg.starts.from_landmarks import marked_images, posed_by_marks, start_from_landmarks
from itk_pgreg.starts.from_parts import PartSearch, start_from_parts
from itk_pgreg.starts.spline import Start, carried
from itk_pgreg.transforms.tps import Spline

KEEP = 0.02
"""The first start stays only if it agrees this much better than the relearnt one, having had a longer fit."""


@dataclass(frozen=True)
class Guidance:
    """What a user may add, in terms of the pictures.

    Attributes
    ----------
    reference : the number of the picture to take parts from.
    mask : a region of interest on it.
    marks : ``(pictures, landmarks, D)`` for the landmark start, NaN where absent.
    """

    reference: int | None = None
    mask: Picture | None = None
    marks: np.ndarray | None = None


@dataclass(frozen=True)
class Learnt:
    model: Model
    means: Means
    fits: list[Fit]
    reference: int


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
    with workers.stage("start", (4 * count + 300) * settings.models):
        start = _start(posed, settings, guidance, rng, workers)
    reference, schedule = int(posed.typical[0]), SCHEDULES[len(posed.frame)]
    region = (guidance.mask, reference) if guidance.mask else None
    group = Group(posed.pictures, start.warps, posed.frame, np.ones(count), region)
    if after_round:
        after_round(group)

    def dense(stage: str, group: Group, levels: Sequence[Level]) -> Group:
        with workers.stage(stage, 5 * count * sum(level.rounds for level in levels)):
            return refine(group, levels, workers, after_round)

    group = dense("first fit", group, schedule.capture * (settings.start == "affine") + schedule.first)
    marked = marked_images(guidance.marks) if guidance.marks is not None else np.zeros(count, bool)
    anchors, sites = (carried(points, start.warps, group.warps) for points in (start.anchors, start.sites))
    splines = (Spline(anchors, warp(start.anchors)) for warp in start.warps)
    starts = [Sparse(*row) for row in zip(splines, start.points, start.confidence)]
    if settings.relearn and settings.start != "affine" and not marked.all():
        with workers.stage("relearn", 4 * count + 48):
            group, starts = _relearn(group, starts, sites, marked, settings.mirror, rng, workers)
    before = group.warps
    group = dense("final fit", group, schedule.final)
    with workers.stage("model", 12 * count):
        sources = {id(row.spline.source): row.spline.source for row in starts}
        moved = {key: carried(points, before, group.warps) for key, points in sources.items()}
        starts = [replace(row, spline=Spline(moved[id(row.spline.source)], row.spline.target)) for row in starts]
        kept = carried(sites, before, group.warps), start.radii
        return Learnt(*summarise(group, starts, kept, units, settings.mirror, rng, workers), reference)


def _start(
    posed: PosedSet, settings: Settings, guidance: Guidance, rng: np.random.Generator, workers: Workers
) -> Start:
    if settings.start == "affine":
        return start_from_affine(posed, workers)
    search = PartSearch(posed, guidance.mask, rng, workers)
    if guidance.marks is not None:
        return start_from_landmarks(search, guidance.marks, settings.votes)
    return start_from_parts(search, settings)


def _relearn(
    group: Group,
    starts: Sequence[Sparse],
    sites: np.ndarray,
    marked: np.ndarray,
    mirror: bool,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Group, list[Sparse]]:
    """Search every unmarked image again with parts from the first atlas, and the poor ones in other poses too."""
    seen = survey(group, SCHEDULES[len(group.frame)].first[-1], workers)
    contest, group, free = contest_of(seen, sites, mirror, rng, workers), seen.group, np.flatnonzero(~marked)
    own = seen.parts_of_mean
    attempts = workers.map(lambda k: contest.attempt(group.pictures[k], group.warps[k].affine, own[k]), free)
    enough = enough_agreement(*usual_agreement(np.array([attempt.agreement for attempt in attempts])))
    attempts = workers.map(lambda attempt, k: contest.improved(attempt, enough, own[k]), attempts, free)
    pictures, warps, starts, anchors = list(group.pictures), list(group.warps), list(starts), contest.locator.anchors
    for k, attempt in zip(free, attempts):
        if attempt.agreement + KEEP > seen.agreements[k]:
            pictures[k], warps[k] = attempt.picture, attempt.warp
        starts[k] = sparse_of(attempt, anchors, len(sites))
    return replace(group, pictures=pictures, warps=warps), starts
