"""From a registered group to its model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.source import FeatureView, view_of
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.groupwise.group import Group, GroupState
from itk_pgreg.groupwise.levels import Level, Schedule
from itk_pgreg.groupwise.means import EvolvingMean, FixedMean, MeanFeatures, MeanView
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import reduced_shape, smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.regions import with_cut_holes
from itk_pgreg.model.appearance import AppearanceModel
from itk_pgreg.model.fit import PartMatches
from itk_pgreg.model.model import Model
from itk_pgreg.model.object_region import nodes_inside, object_nodes
from itk_pgreg.model.shape import ShapeModel
from itk_pgreg.model.stamps import stamp_nodes
from itk_pgreg.model.statistics import WEAK_SET, WEAK_WITH_NETWORK, FitStatistics
from itk_pgreg.model.veil import WITNESSES, VeiledGroup, filled
from itk_pgreg.pose.framing import Framing
from itk_pgreg.starts.finder import StartFinder
from itk_pgreg.transforms.warp import Warp

START_EXAMPLES = 40
"""The mean of the starts is only looked at, and more images do not change its look."""


@dataclass(frozen=True)
class Approach:
    """How a set's images were fitted, which is how new ones will be.

    `hand` is as for `Model`, `sites` and `radii` are the selected parts', and the last two are the starts' medians.
    """

    foreground: Foreground | None
    framing: Framing | None
    mirror: bool
    hand: tuple[int, int] | None
    sites: np.ndarray
    radii: np.ndarray
    schedule: Schedule
    mean: EvolvingMean
    scatter: float
    support: float


def train_model(
    group: Group,
    matches: Sequence[PartMatches],
    approach: Approach,
    units: np.ndarray,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Model, GroupState]:
    """The model, and the group as it sees it. `units` are each picture's mm per pixel, or NaN."""
    frame, judge = group.frame, approach.schedule.judge
    state = approach.mean.survey(group, judge, workers)
    insides = workers.map(nodes_inside, group.pictures, state.group.warps)
    held = np.average(insides, 0, group.shares) > 0.85  # a place that images often lack is not missed
    nodes = with_cut_holes(object_nodes(state, workers), held)
    soft = np.clip(3 * smooth(nodes[None], 1.0)[0] - 0.5, 0, 1)
    region, shown = (_at_pixels(soft, judge.spacing, frame, step) for step in (judge.step, 1))
    stamps = _at_pixels(stamp_nodes(state.group, nodes, workers), judge.spacing, frame, judge.step) > 0.5
    veiled = VeiledGroup.of(group, region, stamps, judge.step, workers)
    views = _mean_views(veiled, approach.mean, judge, soft, workers, state.views)
    features = tuple(MeanFeatures(source, (view,)) for source, view in zip(approach.mean.sources, views))
    state = replace(state, target=FixedMean(frame, judge, features, state.target.modes, state.norm).target(judge))
    statistics, agreements, locals_ = FitStatistics.learn(state, held, workers)
    state = replace(state, agreements=agreements)
    finder = StartFinder.learn(
        state, approach.sites, approach.mirror, rng, workers, [veil * region for veil in veiled.veils]
    )
    chance, schedule = finder.begin_chance(state, workers), approach.schedule

    def completed(own: MeanFeatures, levels: Sequence[Level]) -> MeanFeatures:
        for level in levels:
            if not own.view_for(level):
                alone = replace(approach.mean, sources=(own.source,))
                own = replace(own, views=(*own.views, *_mean_views(veiled, alone, level, soft, workers)))
        return own

    levels, (lead, *others) = schedule.final + schedule.fine, features
    features = completed(lead, levels), *(completed(each, schedule.coarse + levels) for each in others)
    least = WEAK_WITH_NETWORK if schedule.coarse and not approach.framing else WEAK_SET
    statistics = replace(
        statistics, chance=chance(), least_clarity=least, scatter=approach.scatter, support=approach.support
    )
    statuses = np.array([statistics.verdict(*row)[0] for row in zip(agreements, locals_, insides)])
    # A set with too few ok images still needs its models, from whatever has not failed.
    good = next(np.flatnonzero(m) for m in (statuses == "ok", statuses != "failed", statuses != "") if m.sum() >= 2)

    sites = np.argwhere(nodes[(slice(None, None, 2),) * nodes.ndim]) * 2 * judge.spacing
    greys = np.array(workers.map(lambda k: _standard_grey(veiled, k, region), good))
    appearance = workers.submit(
        AppearanceModel.learn, state, good, greys, np.array([veiled.veils[k] for k in good.tolist()]), region
    )
    shape = workers.submit(lambda: ShapeModel.learn(sites, np.array([group.warps[k](sites) for k in good.tolist()])))
    some = good[:START_EXAMPLES].tolist()
    starts = workers.stream(lambda k: veiled.through(k, _spline_warp(matches[k], state.group.warps[k])), some)
    start_image = _mean_grey(starts, region)
    calibrated = bool(np.isfinite(units[good]).any())
    widths = units if calibrated else np.array([affine.scale_of(picture.to_stored) for picture in group.pictures])
    scales = np.array([affine.scale_of(warp.affine) for warp in group.warps])
    model = Model(
        channels=group.pictures[0].channels,
        foreground=approach.foreground and approach.foreground.without_scene(group.pictures),
        framing=approach.framing,
        hand=approach.hand,
        pose=finder.pose,
        detector=finder.detector,
        radii=approach.radii,
        schedule=approach.schedule,
        features=features,
        modes=state.target.modes,
        statistics=statistics,
        region=region,
        detail_limit=veiled.limit,
        mean_image=_mean_grey(workers.stream(veiled.full_size, good.tolist()), shown),
        start_image=start_image,
        shape=shape.result(),
        appearance=appearance.result(),
        pixel_size=float(np.nanmean((scales * widths)[good])),
        calibrated=calibrated,
    )
    return model, state


def _at_pixels(values: np.ndarray, spacing: float, frame: Sequence[int], step: int) -> np.ndarray:
    return spread(values, reduced_shape(frame, step), step / spacing)


def _mean_views(
    veiled: VeiledGroup,
    mean: EvolvingMean,
    level: Level,
    soft: np.ndarray,
    workers: Workers,
    known: Sequence[Sequence[FeatureView]] = (),
) -> list[MeanView]:
    """Of each source, fading to nothing outside the object's `soft` nodes. Views that are `known` save work."""
    group, sources, steps = veiled.group, mean.sources, [max(level.step, source.finest) for source in mean.sources]
    group = replace(group, warps=[warp.regrid(group.frame, level.spacing) for warp in group.warps])

    def seen(k: int) -> list[FeatureView]:
        picture, warp = group.pictures[k], group.warps[k]
        views = known[k] if known else [view_of(s, picture, warp, group.frame, step) for s, step in zip(sources, steps)]
        insides = [veiled.seen(k, view.inside, step) for view, step in zip(views, steps)]
        return [
            FeatureView(np.multiply(view.features, inside, out=None if known else view.features), inside)
            for view, inside in zip(views, insides)
        ]

    def kept(template: Template) -> MeanView:
        shown, weight = _at_pixels(soft, mean.judge.spacing, group.frame, template.level.step), template.weight
        faded = shown * mean.focus(group, template) * template.mean
        return MeanView(template.level.step, faded, shown * weight + (1 - shown) * np.median(weight))

    return list(map(kept, mean.templates(group, workers.map(seen, range(len(group.warps))), level, workers)))


def _mean_grey(greys: Iterable[tuple[np.ndarray, np.ndarray]], shown: np.ndarray) -> np.ndarray:
    """The mean of `greys`, each where it is seen, fading to a flat background where it is not `shown`."""
    (total, cover), count = np.zeros((2, *shown.shape), np.float32), 0
    for grey, seen in greys:
        count += 1
        total += grey * seen
        cover += seen
    witnessed = np.clip(cover + 1 - min(WITNESSES, (count + 1) // 2), 0, 1)
    mean, rim = filled(total / (cover + np.float32(1e-9)), witnessed), shown * (1 - shown) + 1e-9
    return (shown * mean + (1 - shown) * np.average(mean, weights=rim)).astype(np.float32)


def _standard_grey(veiled: VeiledGroup, image: int, region: np.ndarray) -> np.ndarray:
    """An image in the frame, with a mean of 0 and a deviation of 1 over the object."""
    weights = region * veiled.veils[image]
    weights /= weights.sum() + np.float32(1e-9)
    grey = veiled.greys[image] - np.vdot(veiled.greys[image], weights)
    return grey / np.sqrt(np.vdot(grey**2, weights) + np.float32(1e-9))


def _spline_warp(matches: PartMatches, like: Warp) -> Warp:
    """A start's spline on a coarse grid."""
    nodes = like.nodes()[(slice(None), *(slice(None, None, 3),) * len(like.grid))]
    positions = matches.spline(affine.as_points(nodes)).T.reshape(nodes.shape)
    return Warp.from_positions(positions, 3 * like.spacing, like.affine)
