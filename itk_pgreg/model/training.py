"""From a registered group to its model, its mean image and the fit of each of its images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.groupwise.driver import Group, GroupState, Target, survey
from itk_pgreg.groupwise.levels import SCHEDULES
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import reduced_shape, smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.regions import grown, main_regions, opened, with_cut_holes
from itk_pgreg.model.appearance import AppearanceModel
from itk_pgreg.model.model import Fit, Model, PartMatches, nodes_inside
from itk_pgreg.model.shape import ShapeModel
from itk_pgreg.model.verdict import FitStatistics, local_correlation
from itk_pgreg.pipeline.start_search import WRONG_TURNS, Contest
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.search import PoseModel
from itk_pgreg.starts.detector import PartDetector
from itk_pgreg.transforms.warp import Warp


@dataclass(frozen=True)
class Means:
    """The mean grey image in the frame after the dense stage, and before it. Only the object is shown."""

    after: np.ndarray
    before: np.ndarray


@dataclass(frozen=True)
class Shareable:
    """The content of ``model.npz``."""

    model: Model
    means: Means


@dataclass(frozen=True)
class Approach:
    """How a set's images were started, which is how new ones will be.

    `sites` and `radii` are the selected parts', and `mirror` allows mirrored poses.
    """

    sites: np.ndarray
    radii: np.ndarray
    mirror: bool
    cutter: Foreground
    framing: Framing


def contest_of(seen: GroupState, kept: np.ndarray, mirror: bool, rng: np.random.Generator, workers: Workers) -> Contest:
    """Relearn the pose model and the parts from a surveyed group."""
    group, best = seen.group, np.argsort(-seen.agreements)[: min(32, np.count_nonzero(seen.group.shares))]
    poses = np.array([group.warps[k].affine for k in best])
    pose = PoseModel.learn([group.pictures[k] for k in best], poses, group.frame, mirror)
    return Contest(pose, PartDetector.learn(seen, kept, rng, workers), seen.target)


def begin_chance(contest: Contest, seen: GroupState, workers: Workers) -> Callable[[], float]:
    """Begin to find the agreement that the best image reaches from wrong poses. The result waits for it."""
    best = int(seen.agreements.argmax())
    wrongly = partial(contest.chance, seen.group.pictures[best], seen.group.warps[best].affine)
    agreements = workers.begin(wrongly, WRONG_TURNS)
    return lambda: float(np.median(agreements()))


def object_nodes(seen: GroupState, workers: Workers) -> np.ndarray:
    """The nodes of the main connected region where the images agree, with its holes filled."""
    usual = _standard(seen, np.ones(1), workers)[0].usual * (seen.target.template.structure > 0.05)
    agreed = grown(opened(usual > 0.5 * np.percentile(usual, 95)))
    return main_regions(agreed) if agreed.any() else np.ones(usual.shape, bool)


def _mean_grey(
    group: Group, warps: Sequence[Warp], shares: np.ndarray, step: int, shown: np.ndarray, workers: Workers
) -> np.ndarray:
    """The mean over the images that hold each pixel, fading to a flat background where it is not `shown`."""
    total, cover, used = (
        np.zeros(shown.shape, np.float32),
        np.full(shown.shape, 1e-3, np.float32),
        np.flatnonzero(shares).tolist(),
    )
    for values, inside in workers.stream(lambda k: warps[k].view(group.pictures[k].shown, shown.shape, step), used):
        total += values[0] * (inside + np.float32(1e-3 / len(used)))
        cover += inside
    mean, rim = total / cover, shown * (1 - shown) + 1e-9
    return (shown * mean + (1 - shown) * np.average(mean, weights=rim)).astype(np.float32)


def train_model(
    group: Group,
    starts: Sequence[PartMatches],
    approach: Approach,
    units: np.ndarray,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Model, Means, list[Fit]]:
    """`units` are each picture's mm per pixel, or NaN."""
    frame, schedule = group.frame, SCHEDULES[len(group.frame)]
    level, seen = schedule.first[-1], survey(group, schedule.first[-1], workers)
    insides = workers.map(nodes_inside, group.pictures, seen.group.warps)
    held = np.average(insides, 0, group.shares) > 0.85  # a place that images often lack is not missed
    nodes = with_cut_holes(object_nodes(seen, workers), held)
    soft = np.clip(3 * smooth(nodes[None], 1.0)[0] - 0.5, 0, 1)
    region, shown = (_at_pixels(soft, level.spacing, frame, step) for step in (level.step, 1))
    coarse = _object_only(seen.target, soft, level.spacing)
    standard, seen, locals_ = _standard(replace(seen, target=coarse), held, workers)
    contest = contest_of(seen, approach.sites, approach.mirror, rng, workers)
    chance = begin_chance(contest, seen, workers)
    bold, fine = (
        _object_only(survey(group, each, workers, seen).target, soft, level.spacing)
        for each in (schedule.bold[-1], schedule.fine[-1])
    )
    standard = replace(standard, chance=chance())
    statuses = np.array([standard.verdict(*row)[0] for row in zip(seen.agreements, locals_, insides)])
    # A set with too few ok images still needs its models, from whatever has not failed.
    good = next(np.flatnonzero(m) for m in (statuses == "ok", statuses != "failed", statuses != "") if m.sum() >= 2)

    sites = np.argwhere(nodes[(slice(None, None, 2),) * nodes.ndim]) * 2 * level.spacing
    greys = np.array(workers.map(lambda k: _standard_grey(group, k, level.step, region), good))
    appearance = workers.begin(lambda each: AppearanceModel.learn(seen, good, each, region), [greys])
    warps = [group.warps[k] for k in good.tolist()]
    shape = workers.begin(lambda each: ShapeModel.learn(each, np.array([warp(each) for warp in warps])), [sites])
    shares = np.isin(np.arange(len(starts)), good)
    first = workers.map(_spline_warp, starts, seen.group.warps)
    means = Means(
        _mean_grey(group, group.warps, shares, 1, shown, workers),
        _mean_grey(group, first, shares, level.step, region, workers),
    )

    scales = np.array([affine.scale_of(warp.affine) for warp in group.warps])[good]
    calibrated = bool(np.isfinite(units[good]).any())
    unit = (
        units[good] if calibrated else np.array([affine.scale_of(group.pictures[k].to_stored) for k in good.tolist()])
    )
    pixel_size = float(np.nanmean(scales * unit))
    model = Model(
        contest.pose,
        contest.locator,
        bold,
        coarse,
        fine,
        standard,
        shape()[0],
        appearance()[0],
        region,
        approach.radii,
        pixel_size,
        calibrated,
        approach.cutter,
        approach.framing,
    )
    fits = workers.map(model.judged, group.pictures, group.warps, starts, seen.views, seen.parts_of_mean)
    return model, means, fits


def _standard(
    seen: GroupState, held: np.ndarray, workers: Workers
) -> tuple[FitStatistics, GroupState, list[np.ndarray]]:
    """How the images agree with the survey's target: the standard, the survey with that, and each local map."""
    template = seen.target.template
    sums = workers.map(template.sums, seen.views, seen.parts_of_mean)
    agreements, locals_ = np.array(list(map(template.correlation, sums))), list(map(local_correlation, sums))
    return (
        FitStatistics.learn(agreements, locals_, template.structure * held, 0.0),
        replace(seen, agreements=agreements),
        locals_,
    )


def _at_pixels(values: np.ndarray, spacing: float, frame: Sequence[int], step: int) -> np.ndarray:
    return spread(values, reduced_shape(frame, step), step / spacing)


def _object_only(target: Target, soft: np.ndarray, spacing: float) -> Target:
    """Without the film's labels, which can be read in the mean features of a small set."""
    template = target.template
    shown = _at_pixels(soft, spacing, template.frame, template.level.step)
    weight = shown * template.weight + (1 - shown) * np.median(template.weight)
    return replace(target, template=replace(template, mean=shown * template.mean, weight=weight))


def _standard_grey(group: Group, image: int, step: int, region: np.ndarray) -> np.ndarray:
    """An image in the frame, with a mean of 0 and a deviation of 1 over the object."""
    grey = group.warps[image].view(group.pictures[image].shown, region.shape, step)[0][0]
    grey -= np.average(grey, weights=region)
    return grey / np.sqrt(np.average(grey**2, weights=region) + 1e-9)


def _spline_warp(start: PartMatches, like: Warp) -> Warp:
    """A start's spline on a coarse grid."""
    nodes = like.nodes()[(slice(None), *(slice(None, None, 3),) * len(like.grid))]
    return Warp.from_positions(
        start.spline(affine.as_points(nodes)).T.reshape(nodes.shape), 3 * like.spacing, like.affine
    )
