"""Fitting one image to a mean, and a set to its own evolving mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from itk_pgreg.compute.components import principal_mixtures
from itk_pgreg.compute.workers import Workers
from itk_pgreg.groupwise.difference import difference_pull
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.optimiser import Pull, descend
from itk_pgreg.groupwise.regulariser import Regulariser
from itk_pgreg.groupwise.search import Search
from itk_pgreg.groupwise.template import FeatureView, Template
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

SOFT = 0.1
"""The stiffness where the images agree on nothing, as a share of the level's."""
MODES = 8
GAIN = 0.03
"""What a bold move must add to the local correlation, as a share of a typical cell's."""
COVERED, CONVINCING = 0.35, 0.8
"""Shares of the usual correlation. A place that has less than the first is left alone, unless it reaches the second."""


@dataclass(frozen=True)
class Target:
    """All that one level needs to fit an image: the mean, and the set's shape modes ``(k, D, *grid)``."""

    template: Template
    modes: np.ndarray

    @cached_property
    def regulariser(self) -> Regulariser:
        """Softer where the images agree on nothing, so that fingers can spread."""
        firmness = SOFT + (1 - SOFT) * self.template.structure**2
        return Regulariser.bending(self.template.level.stiffness * self.template.unit * firmness).allowing(self.modes)

    @cached_property
    def metric(self) -> Callable[[FeatureView], Pull]:
        return Search(self.template) if self.template.level.reach else partial(difference_pull, self.template)

    def view(self, picture: Picture, warp: Warp) -> FeatureView:
        return FeatureView.of(picture, warp, self.template.frame, self.template.level)

    def strain(self, warp: Warp) -> float:
        """The bending energy of a warp on this level's grid, as a share of the mean's correlation with itself."""
        moves = warp.rebased(self.template.structure).displacement / np.float32(self.template.level.step)
        return float((moves * self.regulariser.gradient(moves)).sum() / (self.template.own_response[-1].sum() + 1e-12))

    def fit(self, picture: Picture, warp: Warp, view: FeatureView | None = None) -> Warp:
        """Run the level's iterations. `view` saves work if the picture was already seen through `warp`."""
        level = self.template.level
        warp = warp.regrid(self.template.frame, level.spacing)
        for _ in range(level.iterations):
            pull = self.metric(view or self.view(picture, warp))
            warp, view = descend(warp, pull, self.regulariser, level, self.template.unit), None
        return warp


def shape_modes(warps: Sequence[Warp], shares: np.ndarray, structure: np.ndarray, count: int) -> np.ndarray:
    """The leading principal components of the displacements where there is structure, one deviation long."""
    if not count:
        return np.zeros((0, *warps[0].displacement.shape), np.float32)
    moves = np.stack([warp.displacement for warp in warps])
    return np.tensordot(principal_mixtures(moves * np.sqrt(structure), shares, count)[0], moves, 1)


def centred(warps: Sequence[Warp], shares: np.ndarray, workers: Workers) -> list[Warp]:
    """Move the frame to the set's mean shape. The warps are rebased, so their displacements hold no pose."""
    mean = np.zeros_like(warps[0].displacement)
    for warp, share in zip(warps, (shares / shares.sum()).tolist()):
        mean += share * warp.displacement
    bias = Warp(np.eye(len(mean) + 1), mean, warps[0].spacing).unfolded(0.3)
    step = (bias.undisplace(bias.nodes()) - bias.nodes()).astype(np.float32)
    return workers.map(lambda warp: warp.after(step), warps)


def usual_agreement(agreements: np.ndarray) -> tuple[float, float]:
    """The median and a robust deviation, among the images that agree nearly as well as the better ones do."""
    good = np.percentile(agreements, 75)
    kept = agreements[agreements >= min(0.6 * good, good)]
    typical = float(np.median(kept))
    return typical, max(1.5 * float(np.median(np.abs(kept - typical))), 0.04 * typical, 1e-6)


def shares_of(agreements: np.ndarray) -> np.ndarray:
    """Each image's weight in the mean: none for an outlier. The best two always count."""
    typical, spread = usual_agreement(agreements)
    shares = np.clip(3 + (agreements - typical) / spread, 0, 1) * (agreements > 0.6 * typical)
    shares[np.argsort(agreements)[-2:]] = 1
    return shares


@dataclass(frozen=True)
class Group:
    """A set at some point of its registration.

    Attributes
    ----------
    shares : each image's weight in the mean.
    region : the user's region of interest, and the number of the image that it is drawn on.
    """

    pictures: Sequence[Picture]
    warps: Sequence[Warp]
    frame: tuple[int, ...]
    shares: np.ndarray
    region: tuple[Picture, int] | None = None


@dataclass(frozen=True)
class GroupState:
    """A group as one level sees it: the mean, each image's view, and how well each agrees."""

    group: Group
    target: Target
    views: Sequence[FeatureView]
    agreements: np.ndarray
    parts_of_mean: np.ndarray

    @property
    def typical(self) -> float:
        """The agreement of a usual image."""
        return usual_agreement(self.agreements)[0]


def survey(group: Group, level: Level, workers: Workers, known: GroupState | None = None) -> GroupState:
    """Build the mean at one level, and weigh the images anew against it.

    A `known` survey of the same warps lends its views if they are of this level's size.
    """
    frame = group.frame

    def seen(picture: Picture, warp: Warp, view: FeatureView | None) -> tuple[Warp, FeatureView]:
        warp = warp.regrid(frame, level.spacing)
        return warp, view or FeatureView.of(picture, warp, frame, level)

    lent = known.views if known and known.target.template.level.step == level.step else [None] * len(group.warps)
    warps, views = map(list, zip(*workers.map(seen, group.pictures, group.warps, lent)))
    template = Template.of(views, group.shares, frame, level, workers.map)
    # What lies at the edge of most films is the film's own, however well the images agree on it.
    clear = np.mean([picture.clear_of_edge(warp.positions()) for picture, warp in zip(group.pictures[:32], warps)], 0)
    focus = template.spread(np.clip(4 * clear - 0.5, 0, 1).astype(np.float32))
    if group.region:
        inside = warps[group.region[1]].view(group.region[0], level.shape(frame), level.step)[0]
        near = smooth(inside, 8 / level.step)  # of a thin region, this stays far below 1
        focus = focus * np.minimum(1, 4 * near / max(near.max(), 1e-6))
    template = replace(template, mean=template.mean * focus)
    parts_of_mean = group.shares / group.shares.sum()
    agreements = np.array(workers.map(template.agreement, views, parts_of_mean))
    shares = shares_of(agreements)
    modes = shape_modes(warps, shares, template.structure, min(MODES, int(shares.sum()) // 4) * level.guided)
    return GroupState(
        replace(group, warps=warps, shares=shares), Target(template, modes), views, agreements, parts_of_mean
    )


def escape(bold: Target, judge: Target, picture: Picture, warp: Warp) -> Warp:
    """Try a far-reaching search, and keep its moves only where the `judge` then clearly gains.

    Taken everywhere, such a level would damage a good fit. Taken nowhere, a junction that lies far along
    an edge stays where it is.
    """
    template = judge.template
    warp = warp.regrid(template.frame, template.level.spacing)
    rival = judge.fit(picture, judge.fit(picture, bold.fit(picture, warp)))
    (before, _, _), (after, _, usual) = (smooth(template.sums(judge.view(picture, w)), 1.3) for w in (warp, rival))
    better = (after - before > GAIN * template.cell_correlation)[None]
    # Where the true place is covered, any edge nearby gains, and would hide that it is.
    covered = (before < COVERED * usual) & (after < CONVINCING * usual) & (template.structure > 0.5)
    better &= smooth(covered[None], 1.5) < 0.05
    share = np.minimum(1, 3 * smooth(better, 1.5))
    return replace(warp, displacement=warp.displacement + share * (rival.displacement - warp.displacement)).unfolded()


def escape_all(group: Group, bold: Level, judge: Level, workers: Workers) -> Group:
    """`escape` for the images that fit well. The look of an unusual one would only mislead it."""
    seen = survey(group, judge, workers)
    far = survey(group, bold, workers, seen).target

    def tried(picture: Picture, warp: Warp, share: float) -> Warp:
        return escape(far, seen.target, picture, warp) if share > 0 else warp

    return replace(seen.group, warps=workers.map(tried, group.pictures, seen.group.warps, seen.group.shares))


def _round(seen: GroupState, workers: Workers) -> Group:
    group, target = seen.group, seen.target

    def fitted(picture: Picture, warp: Warp, view: FeatureView) -> Warp:
        return target.fit(picture, warp, view).rebased(target.template.structure)

    warps = workers.map(fitted, group.pictures, group.warps, seen.views)
    return replace(group, warps=centred(warps, group.shares, workers))


def refine(
    group: Group, levels: Sequence[Level], workers: Workers, after_round: Callable[[Group], None] | None = None
) -> Group:
    """At each level: rebuild the mean, fit every image to it, centre the frame, and repeat."""
    for level in levels:
        for _ in range(level.rounds):
            group = _round(survey(group, level, workers), workers)
            if after_round:
                after_round(group)
    return group
