"""From a registered group to its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.groupwise.group import Group, GroupState
from itk_pgreg.groupwise.levels import Schedule
from itk_pgreg.groupwise.means import EvolvingMean, FixedMean, MeanFeatures
from itk_pgreg.groupwise.terms import FeatureTerm
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import reduced_shape, smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.regions import with_cut_holes
from itk_pgreg.model.appearance import AppearanceModel
from itk_pgreg.model.fit import PartMatches
from itk_pgreg.model.model import Model
from itk_pgreg.model.object_region import nodes_inside, object_nodes
from itk_pgreg.model.shape import ShapeModel
from itk_pgreg.model.statistics import FitStatistics
from itk_pgreg.pose.framing import Framing
from itk_pgreg.starts.finder import StartFinder
from itk_pgreg.transforms.warp import Warp


@dataclass(frozen=True)
class Approach:
    """How a set's images were fitted, which is how new ones will be.

    `mirror` allows mirrored poses, and `sites` and `radii` are the selected parts'.
    """

    foreground: Foreground | None
    framing: Framing | None
    mirror: bool
    sites: np.ndarray
    radii: np.ndarray
    schedule: Schedule
    mean: EvolvingMean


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
    features = _object_only(state, soft, judge.spacing)
    state = replace(state, target=FixedMean(frame, judge, features, state.target.modes, state.norm).target(judge))
    statistics, agreements, locals_ = FitStatistics.learn(state, held, workers)
    state = replace(state, agreements=agreements)
    finder = StartFinder.learn(state, approach.sites, approach.mirror, rng, workers)
    chance = finder.begin_chance(state, workers)
    for step, level in {each.step: each for each in approach.schedule.final + approach.schedule.fine}.items():
        if step != judge.step:
            features += _object_only(approach.mean.survey(group, level, workers), soft, judge.spacing)
    statistics = replace(statistics, chance=chance())
    statuses = np.array([statistics.verdict(*row)[0] for row in zip(agreements, locals_, insides)])
    # A set with too few ok images still needs its models, from whatever has not failed.
    good = next(np.flatnonzero(m) for m in (statuses == "ok", statuses != "failed", statuses != "") if m.sum() >= 2)

    sites = np.argwhere(nodes[(slice(None, None, 2),) * nodes.ndim]) * 2 * judge.spacing
    greys = np.array(workers.map(lambda k: _standard_grey(group, k, judge.step, region), good))
    appearance = workers.submit(AppearanceModel.learn, state, good, greys, region)
    shape = workers.submit(lambda: ShapeModel.learn(sites, np.array([group.warps[k](sites) for k in good.tolist()])))
    starts = workers.map(_spline_warp, matches, state.group.warps)
    calibrated = bool(np.isfinite(units[good]).any())
    widths = units if calibrated else np.array([affine.scale_of(picture.to_stored) for picture in group.pictures])
    scales = np.array([affine.scale_of(warp.affine) for warp in group.warps])
    model = Model(
        channels=group.pictures[0].channels,
        foreground=approach.foreground,
        framing=approach.framing,
        pose=finder.pose,
        detector=finder.detector,
        radii=approach.radii,
        schedule=approach.schedule,
        features=features,
        modes=state.target.modes,
        statistics=statistics,
        region=region,
        mean_image=_mean_grey(group, group.warps, good, 1, shown, workers),
        start_image=_mean_grey(group, starts, good, judge.step, region, workers),
        shape=shape.result(),
        appearance=appearance.result(),
        pixel_size=float(np.nanmean((scales * widths)[good])),
        calibrated=calibrated,
    )
    return model, state


def _at_pixels(values: np.ndarray, spacing: float, frame: Sequence[int], step: int) -> np.ndarray:
    return spread(values, reduced_shape(frame, step), step / spacing)


def _object_only(state: GroupState, soft: np.ndarray, spacing: float) -> tuple[MeanFeatures, ...]:
    """The state's means without the film's labels, which can be read in the mean features of a small set."""
    step = state.target.template.level.step
    shown = _at_pixels(soft, spacing, state.group.frame, step)

    def masked(term: FeatureTerm) -> MeanFeatures:
        mean, weight = term.template.mean, term.template.weight
        return MeanFeatures(term.source, step, shown * mean, shown * weight + (1 - shown) * np.median(weight))

    return tuple(masked(term) for term in (state.target.lead, *state.target.others) if isinstance(term, FeatureTerm))


def _mean_grey(
    group: Group, warps: Sequence[Warp], used: np.ndarray, step: int, shown: np.ndarray, workers: Workers
) -> np.ndarray:
    """The mean over the images that hold each pixel, fading to a flat background where it is not `shown`."""
    total, cover = np.zeros(shown.shape, np.float32), np.full(shown.shape, 1e-3, np.float32)
    views = workers.stream(lambda k: warps[k].view(group.pictures[k].shown, shown.shape, step), used.tolist())
    for values, inside in views:
        total += values[0] * (inside + np.float32(1e-3 / len(used)))
        cover += inside
    mean, rim = total / cover, shown * (1 - shown) + 1e-9
    return (shown * mean + (1 - shown) * np.average(mean, weights=rim)).astype(np.float32)


def _standard_grey(group: Group, image: int, step: int, region: np.ndarray) -> np.ndarray:
    """An image in the frame, with a mean of 0 and a deviation of 1 over the object."""
    grey = group.warps[image].view(group.pictures[image].shown, region.shape, step)[0][0]
    grey -= np.average(grey, weights=region)
    return grey / np.sqrt(np.average(grey**2, weights=region) + 1e-9)


def _spline_warp(matches: PartMatches, like: Warp) -> Warp:
    """A start's spline on a coarse grid."""
    nodes = like.nodes()[(slice(None), *(slice(None, None, 3),) * len(like.grid))]
    positions = matches.spline(affine.as_points(nodes)).T.reshape(nodes.shape)
    return Warp.from_positions(positions, 3 * like.spacing, like.affine)
