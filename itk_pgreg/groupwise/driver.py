"""Running a group through levels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from itk_pgreg.compute.workers import Runner
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.group import Group
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.means import Mean
from itk_pgreg.groupwise.wide_search import wide_search
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

type Watcher = Callable[[Group], None]
"""Sees the group after each round."""


def refine(group: Group, levels: Sequence[Level], mean: Mean, workers: Runner, watcher: Watcher | None = None) -> Group:
    """At each level: survey the mean, fit every image to it, and repeat."""
    for level in levels:
        for _ in range(level.rounds):
            group = (_wide_round if level.wide else _round)(group, level, mean, workers)
            if watcher:
                watcher(group)
    return group


def steps_of(group: Group, levels: Sequence[Level]) -> int:
    """About how many steps `refine` reports."""
    return 5 * len(group.warps) * sum(level.rounds for level in levels)


def _round(group: Group, level: Level, mean: Mean, workers: Runner) -> Group:
    state = mean.survey(group, level, workers)

    def fitted(picture: Picture, warp: Warp, views: Sequence[FeatureView]) -> Warp:
        return state.target.fit(picture, warp, views).rebased(state.target.template.structure)

    warps = workers.map(fitted, group.pictures, state.group.warps, state.views)
    return mean.recentred(replace(state.group, warps=warps), workers)


def _wide_round(group: Group, level: Level, mean: Mean, workers: Runner) -> Group:
    """Only for the images that fit well. The look of an unusual one would mislead the search."""
    state = mean.survey(group, mean.judge, workers)
    wide = mean.survey(group, level, workers, state).target

    def searched(picture: Picture, warp: Warp, views: Sequence[FeatureView], share: float) -> Warp:
        return wide_search(wide, state.target, picture, warp, views) if share > 0 else warp

    warps = workers.map(searched, group.pictures, state.group.warps, state.views, state.group.shares)
    return replace(state.group, warps=warps)
