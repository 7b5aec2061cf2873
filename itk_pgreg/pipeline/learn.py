"""The order of the stages, from a set of pictures to its model."""

import numpy as np

from itk_pgreg.groupwise.group import Group, GroupState
from itk_pgreg.groupwise.levels import SCHEDULES, cascaded, for_framing
from itk_pgreg.model.fit import Fit, PartMatches
from itk_pgreg.model.model import Model
from itk_pgreg.model.training import Approach, train_model
from itk_pgreg.pipeline.first_atlas import Job
from itk_pgreg.pipeline.fit import Basis, fit_images
from itk_pgreg.pipeline.set_hypotheses import best_first_atlas
from itk_pgreg.starts.finder import Attempt
from itk_pgreg.starts.spline import carried


def learn(job: Job, units: np.ndarray) -> tuple[Model, list[Fit]]:
    """Register the job's pictures, whose pixels are `units` mm wide, or NaN.

    1. `best_first_atlas`: pose the images, find parts and their geometry, start 40 images, fit those, and relearn
       the parts from their mean.
    2. `fit_images`: start every image from that atlas, and fit all of them to their evolving mean.
    3. `train_model`, within that: keep what any other image will need, and judge each fit by it.
    """
    first = best_first_atlas(job)
    finder, frame, mean = first.finder, first.state.group.frame, job.mean(first.posed)
    schedule = for_framing(SCHEDULES[len(frame)]) if finder.framing else SCHEDULES[len(frame)]
    schedule = cascaded(schedule, frame) if job.settings.regulariser == "cascade" else schedule

    def conclude(group: Group, starts: list[Attempt]) -> tuple[Model, GroupState, list[PartMatches]]:
        # The frame has followed the mean shape since the starts were found.
        before, anchors, radii = [each.warp for each in starts], finder.detector.anchors, first.start.radii
        sites, moved = (carried(points, before, group.warps) for points in (first.sites, anchors))
        matches = [PartMatches.of(each.start, anchors, len(radii)).anchored_at(moved) for each in starts]
        approach = Approach(first.foreground, finder.framing, job.settings.mirror, sites, radii, schedule, mean)
        return *train_model(group, matches, approach, units, job.rng, job.workers), matches

    basis = Basis(finder, None, schedule, mean, conclude)
    return fit_images(first.subjects(job), basis, job.workers, watcher=job.watcher)
