"""The two means that images are fitted to: one that evolves with its group, and one that a model holds fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from itk_pgreg.compute.workers import Runner
from itk_pgreg.features.source import FeatureSource, FeatureView, view_of
from itk_pgreg.groupwise.group import AgreementNorm, Group, GroupState, centred, shape_modes, shares_of
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.target import Target
from itk_pgreg.groupwise.template import Template
from itk_pgreg.groupwise.terms import FeatureTerm
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

MODES = 8


@dataclass(frozen=True)
class EvolvingMean:
    """Built anew from the group in every round.

    Attributes
    ----------
    judge : the level at which fits are compared.
    region : the user's region of interest, and the number of the image that it is drawn on.
    """

    sources: tuple[FeatureSource, ...]
    judge: Level
    region: tuple[Picture, int] | None = None

    def survey(self, group: Group, level: Level, workers: Runner, known: GroupState | None = None) -> GroupState:
        """Build the mean at one level, and weigh the images anew against it."""
        group, views = _views(group, self.sources, level, workers, known)
        templates = self.templates(group, views, level, workers)
        lead, *others = (
            FeatureTerm(source, replace(template, mean=template.mean * self.focus(group, template)), level)
            for source, template in zip(self.sources, templates)
        )
        parts_of_mean = group.shares / group.shares.sum()
        agreements = np.array(workers.map(lead.template.agreement, [own[0] for own in views], parts_of_mean))
        shares = shares_of(agreements)
        count = min(MODES, int(shares.sum()) // 4) * level.guided
        target = Target(lead, shape_modes(group.warps, shares, lead.template.structure, count), tuple(others))
        return GroupState(replace(group, shares=shares), target, views, agreements, parts_of_mean)

    def templates(
        self, group: Group, views: Sequence[Sequence[FeatureView]], level: Level, workers: Runner
    ) -> list[Template]:
        """One for each source, from each image's `views`."""
        return [
            Template.of(each, group.shares, group.frame, level.no_finer_than(source.finest), workers.map)
            for source, each in zip(self.sources, zip(*views))
        ]

    def recentred(self, group: Group, workers: Runner) -> Group:
        return replace(group, warps=centred(group.warps, group.shares, workers))

    def focus(self, group: Group, template: Template) -> np.ndarray:
        """What lies at the edge of most films is the film's own, however well the images agree on it."""
        pairs, level = zip(group.pictures[:32], group.warps), template.level
        clear = np.mean([picture.clear_of_edge(warp.positions()) for picture, warp in pairs], 0)
        focus = template.spread(np.clip(4 * clear - 0.5, 0, 1).astype(np.float32))
        if self.region:
            inside = group.warps[self.region[1]].view(self.region[0], level.shape(group.frame), level.step)[0]
            near = smooth(inside, 8 / level.step)  # of a thin region, this stays far below 1
            focus = focus * np.minimum(1, 4 * near / max(near.max(), 1e-6))
        return focus


@dataclass(frozen=True)
class MeanView:
    """The `mean` features at every `step`-th pixel of the frame, and the `weight` of each pixel."""

    step: int
    mean: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class MeanFeatures:
    """The mean of one `source`, in a view for each step at which some level compares it."""

    source: FeatureSource
    views: tuple[MeanView, ...]

    def view_for(self, level: Level) -> MeanView | None:
        return next((view for view in self.views if view.step == max(level.step, self.source.finest)), None)


@dataclass(frozen=True)
class FixedMean:
    """A set's last mean. No image that is fitted to it changes it.

    Attributes
    ----------
    features : for each source, the leading one first.
    modes : the set's shape modes on the judge's grid, ``(k, D, *grid)``.
    norm : how well the set's own images agreed with it.
    """

    frame: tuple[int, ...]
    judge: Level
    features: tuple[MeanFeatures, ...]
    modes: np.ndarray
    norm: AgreementNorm
    _targets: dict[Level, Target] = field(default_factory=dict, init=False, repr=False)

    def target(self, level: Level) -> Target:
        if level not in self._targets:
            lead, *others = (
                FeatureTerm(
                    each.source, Template(self.frame, level.no_finer_than(view.step), view.mean, view.weight), level
                )
                for each in self.features
                if (view := each.view_for(level))
            )
            modes = self.modes[: None if level.guided else 0]
            if len(modes):
                modes = spread(modes, lead.template.grid, level.spacing / self.judge.spacing)
            self._targets[level] = Target(lead, modes, tuple(others))
        return self._targets[level]

    def survey(self, group: Group, level: Level, workers: Runner, known: GroupState | None = None) -> GroupState:
        """Weigh the images against the mean at one level."""
        target, sources = self.target(level), [each.source for each in self.features if each.view_for(level)]
        group, views = _views(group, sources, level, workers, known)
        agreements = np.array(workers.map(target.template.agreement, [own[0] for own in views]))
        group = replace(group, shares=self.norm.trust(agreements))
        return GroupState(group, target, views, agreements, np.zeros(len(views)))

    def recentred(self, group: Group, workers: Runner) -> Group:
        return group


type Mean = EvolvingMean | FixedMean


def _views(
    group: Group, sources: Sequence[FeatureSource], level: Level, workers: Runner, known: GroupState | None
) -> tuple[Group, list[Sequence[FeatureView]]]:
    """The group on the level's grid, and its views. A `known` state of the same warps lends them if they fit."""

    def look(picture: Picture, warp: Warp, views: Sequence[FeatureView]) -> tuple[Warp, Sequence[FeatureView]]:
        warp = warp.regrid(group.frame, level.spacing)
        return warp, views or [view_of(s, picture, warp, group.frame, max(level.step, s.finest)) for s in sources]

    lent = known.views if known and known.target.template.level.step == level.step else [()] * len(group.warps)
    warps, views = map(list, zip(*workers.map(look, group.pictures, group.warps, lent)))
    return replace(group, warps=warps), views
