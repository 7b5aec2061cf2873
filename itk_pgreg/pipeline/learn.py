"""The stages of a registration in order, from pictures to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.groupwise.driver import Group, GroupState, escape_all, shares_of, usual_agreement
from itk_pgreg.groupwise.levels import cascaded, schedule_for
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.model import Fit, Model, PartMatches, enough_agreement, sparse_of
from itk_pgreg.model.training import Approach, Means, train_model
from itk_pgreg.pipeline.first_atlas import FirstAtlas, Guidance, Job, best_draft
from itk_pgreg.pipeline.start_search import Attempt, Contest
from itk_pgreg.pose.framing import Framing
from itk_pgreg.settings import Settings
from itk_pgreg.starts.spline import carried
from itk_pgreg.transforms.tps import Spline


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
    job = Job(settings, guidance, len(pictures), np.random.default_rng(settings.seed), workers, after_round)
    draft = best_draft(pictures, job)
    group, starts = _whole_set(draft, job)
    framing = draft.relearnt.contest.framing if draft.relearnt else Framing()
    before, schedule = group.warps, schedule_for(group.frame, bool(framing))
    schedule = cascaded(schedule, group.frame) if settings.regulariser == "cascade" else schedule
    group = job.dense("final fit", group, schedule.final)
    for bold in schedule.bold:
        with workers.stage("final fit", 5 * job.count):
            group = escape_all(group, bold, schedule.first[-1], workers)
    group = job.dense("fine fit", group, schedule.fine)
    with workers.stage("model", 12 * job.count):
        sources = {id(row.spline.source): row.spline.source for row in starts}
        moved = {key: carried(points, before, group.warps) for key, points in sources.items()}
        starts = [replace(row, spline=Spline(moved[id(row.spline.source)], row.spline.target)) for row in starts]
        sites = carried(draft.in_frame(draft.start.sites), before, group.warps)
        approach = Approach(sites, draft.start.radii, settings.mirror, draft.cutter, framing)
        return Learnt(*train_model(group, starts, approach, units, job.rng, workers))


def _whole_set(draft: FirstAtlas, job: Job) -> tuple[Group, list[PartMatches]]:
    """Every image's start. A marked image keeps the one that its marks gave."""
    start, group, anchors = draft.start, draft.group, draft.in_frame(draft.start.anchors)

    def first_start(i: int) -> PartMatches:
        return PartMatches(Spline(anchors, start.warps[i](start.anchors)), start.points[i], start.confidence[i])

    if not draft.relearnt:
        return group, list(map(first_start, range(job.count)))
    seen, contest = draft.relearnt.seen, draft.relearnt.contest
    with job.workers.stage("relearn", 2 * job.count):
        attempts = _search_again(draft, seen, contest, job.workers)
    rows = [(a.picture, a.warp, sparse_of(a, contest.locator.anchors, len(start.sites))) for a in attempts]
    for i in np.flatnonzero(job.guidance.marked(job.count)[draft.first]).tolist():
        rows[draft.first[i]] = group.pictures[i], group.warps[i], first_start(i)
    pictures, warps, starts = map(list, zip(*rows))
    shares = shares_of(np.array([attempt.agreement for attempt in attempts]))
    group = Group(pictures, warps, group.frame, shares, group.region and (group.region[0], int(draft.posed.typical[0])))
    if job.after_round:
        job.after_round(group)
    return group, starts


def _search_again(draft: FirstAtlas, seen: GroupState, contest: Contest, workers: Workers) -> list[Attempt]:
    """Search every image with parts from the first atlas, and the poor fits in other poses too."""
    posed, first, own = draft.posed, draft.first, np.zeros(len(draft.posed.poses))
    own[first] = seen.parts_of_mean
    if contest.framing:
        return workers.map(contest.first, posed.pictures, own)
    # The frame has moved from the reference's shape to the mean one, and the poses move with it.
    drift = np.median([np.linalg.inv(posed.poses[k]) @ warp.affine for k, warp in zip(first, seen.group.warps)], 0)
    poses = posed.poses @ drift
    poses[first] = [warp.affine for warp in seen.group.warps]
    attempts = workers.map(contest.attempt, posed.pictures, poses, own)
    enough = enough_agreement(*usual_agreement(np.array([attempt.agreement for attempt in attempts])))
    order = np.argsort([attempt.agreement for attempt in attempts]).tolist()  # the slowest first, so none ends alone
    improved = dict(zip(order, workers.map(lambda k: contest.improved(attempts[k], enough, float(own[k])), order)))
    return [improved[k] for k in range(len(order))]
