"""Whether the network's features join the band-pass, with what weight, and from which first fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.network import NetworkFeatures
from itk_pgreg.groupwise.driver import refine
from itk_pgreg.groupwise.group import Group, GroupState
from itk_pgreg.groupwise.levels import NETWORK_LEVELS, Level
from itk_pgreg.groupwise.means import EvolvingMean
from itk_pgreg.pipeline.first_atlas import FirstAtlas, Job, relearnt
from itk_pgreg.pipeline.fit import start_images
from itk_pgreg.pipeline.hypotheses import Hypothesis, choose
from itk_pgreg.transforms.warp import Warp

SCALE, MOST = 3.5, 4.0
"""The weight is `SCALE` times the square of what the band-pass leaves unexplained over what it explains."""
PAYS = 0.45
"""A lower weight changes too little to be worth the network's time."""
LED = 0.985
"""The prior of fits that the network has led. It gains a little on any fit, merely by being asked."""


def weight_for(typical: float) -> float:
    """Where the band-pass typically agrees this well with a first atlas."""
    return min(SCALE * ((1 - typical) / max(typical, 1e-3)) ** 2, MOST)


def with_network(atlas: FirstAtlas, job: Job) -> FirstAtlas:
    """The first atlas with both sources, if the network is wanted and its weights are to hand."""
    state, features, workers = atlas.state, job.settings.features, job.workers
    weight = max(weight_for(state.norm.typical), PAYS * (features == "network"))
    if features == "band" or len(state.group.frame) > 2 or weight < PAYS or not (network := job.network()):
        return atlas
    group, best = state.group, np.argsort(-state.agreements).tolist()
    with workers.stage("network", 110 * len(best)):
        pictures, poses = [group.pictures[k] for k in best], [group.warps[k].affine for k in best]
        source = NetworkFeatures.learn(network, pictures, poses, group.frame, weight, workers)
        both = replace(atlas.mean, sources=(*atlas.mean.sources, source))
        if not job.relearn:
            return _learnt_from(both.survey(group, both.judge, workers), replace(atlas, mean=both), job)
        atlas = _learnt_from(_best_fits(atlas, both, job), replace(atlas, mean=both), job)
        # The odd shapes that the network has reached now teach the parts, which brings odder ones within reach.
        subjects = atlas.subjects(job)
        group, _ = start_images([subjects[k] for k in atlas.members], atlas.finder, None, atlas.chance, workers)
        return _learnt_from(_sharpened(group, both, workers), atlas, job)


def _learnt_from(state: GroupState, atlas: FirstAtlas, job: Job) -> FirstAtlas:
    sites, finder, chance = relearnt(state, atlas.start, job)
    alone = replace(atlas.mean, sources=atlas.mean.sources[1:])
    coarse = tuple(alone.survey(state.group, level, job.workers).target for level in NETWORK_LEVELS.capture)
    finder = replace(finder, framing=atlas.finder.framing, coarse=coarse)
    return replace(atlas, state=state, sites=sites, finder=finder, chance=chance)


def _sharpened(group: Group, both: EvolvingMean, workers: Workers) -> GroupState:
    return both.survey(refine(group, NETWORK_LEVELS.sharpen, both, workers), both.judge, workers)


def _best_fits(atlas: FirstAtlas, both: EvolvingMean, job: Job) -> GroupState:
    """The first atlas's fits, those after the network has led them on, or its own from the poses alone."""
    group, workers, levels = atlas.state.group, job.workers, NETWORK_LEVELS.capture

    def led(group: Group, levels: Sequence[Level], _: GroupState) -> Iterator[GroupState]:
        if not atlas.finder.framing and (job.points is None or job.supervision.rough):
            yield _sharpened(refine(group, levels, replace(both, sources=both.sources[1:]), workers), both, workers)

    def merit(state: GroupState) -> float:
        supports = workers.map(state.target.support, group.pictures, state.group.warps, state.parts_of_mean)
        return float(np.mean(state.agreements + supports))

    poses = [Warp.from_affine(warp.affine, group.frame, levels[0].spacing) for warp in group.warps]
    hypotheses = [
        Hypothesis("led by the network", partial(led, group, levels[1:]), prior=LED),
        Hypothesis("network alone", partial(led, replace(group, warps=poses), levels), prior=LED),
    ]
    return choose(_sharpened(group, both, workers), hypotheses, merit).candidate
