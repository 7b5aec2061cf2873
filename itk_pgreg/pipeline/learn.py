"""The order of the stages, from a set of pictures to its model."""

from dataclasses import replace

import numpy as np

from itk_pgreg.features.defaults import dense_sources
from itk_pgreg.groupwise.group import Group, GroupState
from itk_pgreg.groupwise.levels import SCHEDULES, cascaded, for_framing, for_network
from itk_pgreg.model.fit import Fit, PartMatches
from itk_pgreg.model.model import Model
from itk_pgreg.model.training import Approach, train_model
from itk_pgreg.pipeline.first_atlas import FirstAtlas, Job, first_atlas
from itk_pgreg.pipeline.fit import Basis, fit_images
from itk_pgreg.pipeline.second_source import with_network
from itk_pgreg.pipeline.set_hypotheses import best_first_atlas
from itk_pgreg.pipeline.sides import is_two_sided, one_handed
from itk_pgreg.starts.finder import Attempt
from itk_pgreg.starts.spline import carried


def learn(job: Job, units: np.ndarray) -> tuple[Model, list[Fit]]:
    """Register the job's pictures, whose pixels are `units` mm wide, or NaN.

    1. `best_first_atlas`: pose the images, find parts and their geometry, start 40 images, fit those, and relearn
       the parts from their mean.
    2. `_sides_settled`: do so again without mirrored poses, if the object turns out to be two-sided.
    3. `with_network`: add a pretrained network's features, if edges alone agree poorly.
    4. `fit_images`: start every image from that atlas, and fit all of them to their evolving mean.
    5. `train_model`, within that: keep what any other image will need, and judge each fit by it.
    """
    first, job = _sides_settled(best_first_atlas(job), job)
    first = with_network(first, job)
    finder, frame = first.finder, first.state.group.frame
    mean = job.mean(first.posed, *dense_sources(len(frame)), *first.mean.sources[1:])
    schedule = for_network(SCHEDULES[len(frame)]) if finder.coarse else SCHEDULES[len(frame)]
    schedule = for_framing(schedule) if finder.framing else schedule
    schedule = cascaded(schedule, frame) if job.settings.regulariser == "cascade" else schedule

    def conclude(group: Group, starts: list[Attempt]) -> tuple[Model, GroupState, list[PartMatches]]:
        # The frame has followed the mean shape since the starts were found.
        before, anchors, radii = [each.warp for each in starts], finder.detector.anchors, first.start.radii
        sites, moved = (carried(points, before, group.warps) for points in (first.sites, anchors))
        matches = [PartMatches.of(each.start, anchors, len(radii)).anchored_at(moved) for each in starts]
        usual = np.median([(each.scatter, each.support) for each in starts], 0).tolist()
        approach = Approach(
            first.foreground, finder.framing, job.mirror, job.hand, sites, radii, schedule, mean, *usual
        )
        return *train_model(group, matches, approach, units, job.rng, job.workers), matches

    basis = Basis(finder, None, first.chance, schedule, mean, conclude)
    return fit_images(first.subjects(job), basis, job.workers, watcher=job.watcher)


def _sides_settled(first: FirstAtlas, job: Job) -> tuple[FirstAtlas, Job]:
    if not job.mirror or job.settings.handed or not is_two_sided(first, job):
        return first, job
    job = one_handed(job)
    if any(picture.mirrored for picture in job.pictures.values()):
        return best_first_atlas(job), job
    if not first.finder.framing and (np.linalg.det(first.posed.poses) < 0).any():
        return first_atlas(job, first.foreground, first.references), job
    return replace(first, finder=replace(first.finder, pose=first.finder.pose.unmirrored())), job
