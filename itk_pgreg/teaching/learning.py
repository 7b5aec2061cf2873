"""From the marked images to a `Lesson`. Every weight in it comes from leaving each of them out in turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.landmarks.transfer import AtlasPoints, usual_errors
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.teaching.detector import FEWEST, Detectors, Sight, learn_detector
from itk_pgreg.teaching.lesson import Lesson, Start
from itk_pgreg.teaching.patches import CELLS, SCALES, cut
from itk_pgreg.teaching.shapes import ShapePrior
from itk_pgreg.teaching.weighing import DETECTOR, LIKENESS, SHAPE, clues_of, learn_mixture, learn_sharpness, scatter_of

CORRECTION = 0.3
"""The weight of a corrected point beside one of a wholly marked image. It was chosen for being far off."""
FIRST_GUESS, GUESS_WEIGHT = 0.5, 4.0
"""A point's usual miss is this share of a fit's expected error there. The guess counts as so many marks."""
SHAPE_POINTS = range(5, 601)
"""Fewer points have hardly a shape beside their pose, and more take too long."""
MOST_SAMPLES = 120_000_000
"""In all patches together. Beyond it, the later marks only move the atlas's points."""


@dataclass(frozen=True)
class Example:
    """A marked image.

    Attributes
    ----------
    marks : stored indices ``(n, D)``, NaN where it has none.
    others : where the atlas's points would lie without it; NaN if only it has them.
    whole : whether it was marked for its own sake, rather than corrected here and there.
    """

    name: str
    fit: Fit
    marks: np.ndarray
    others: np.ndarray
    whole: bool


def learn_lesson(
    model: Model,
    atlas: AtlasPoints,
    examples: Sequence[Example],
    sample: Mapping[str, Fit],
    picture_of: Callable[[str], Picture | None],
    workers: Workers,
) -> tuple[Lesson, dict[str, np.ndarray]]:
    """Also returns the shape by which each image of the `sample` is in the shape prior."""
    (count, dimension), side = atlas.points.shape, affine.side_of(model.frame)
    starts = workers.map(
        lambda e: Start.of(model, e.fit, np.where(np.isnan(e.others), atlas.points, e.others)), examples
    )
    misses = np.reshape([_miss(*pair) for pair in zip(examples, starts)], (-1, count, dimension))
    weights = np.isfinite(misses[..., 0]) * np.array([1.0 if each.whole else CORRECTION for each in examples])[:, None]
    usual = _usual_misses(np.nan_to_num(misses), weights == 1, usual_errors(model, atlas.points))
    misses = np.nan_to_num(misses) / usual[:, None]
    scatters = np.array([scatter_of(misses[:, k], 1.0 * (weights[:, k] == 1)) for k in range(count)])

    sampled = dict(zip(sample, workers.map(lambda fit: Start.of(model, fit, atlas.points), sample.values())))
    members = {name: start.posed(start.points) for name, start in sampled.items()}
    for each, start in zip(examples, starts):
        if each.name in members:
            members[each.name] = start.posed(np.where(np.isnan(each.marks), start.points, each.marks))
    shapes = ShapePrior.learn(atlas.points, list(members.values()), usual, side) if count in SHAPE_POINTS else None

    shown, detectors, sights = _detectors(examples, starts, usual, misses, weights > 0, picture_of, workers)
    sharpness, mixture = np.r_[np.zeros(len(SCALES)), 1.0], np.array([DETECTOR, LIKENESS, SHAPE])
    if sights:
        sharpness = learn_sharpness(
            clues_of(sights.responses, scatters[shown.nonzero()[1]]), misses[shown], weights[shown]
        )
    detected, ambiguity = np.flatnonzero(shown.any(0)), np.zeros(count)
    lesson = Lesson(
        atlas,
        usual,
        scatters,
        detected,
        detectors,
        shapes,
        sharpness,
        mixture,
        ambiguity,
        1.0,
        0.0,
        int((weights > 0).sum()),
    )

    plain = [lesson.weigh(start, None, detected, members[name])[1] for name, start in sampled.items()]
    lesson = replace(lesson, ambiguity=np.mean([signs.surprise for signs in plain] or [ambiguity], 0))
    typical, ends = (
        np.median([lesson.errors(model, signs) for signs in plain] or usual),
        np.r_[0, shown.sum(1).cumsum()],
    )
    if not weights.any():
        return replace(lesson, typical=float(typical)), members

    def left_out(k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, seen, member = slice(ends[k], ends[k + 1]), np.flatnonzero(shown[k]), members.get(examples[k].name)
        sight = Sight(sights.responses[own], sights.likeness[own]) if sights and len(seen) else None
        moves, signs = lesson.weigh(starts[k], sight, seen, member)
        return moves, lesson.errors(model, signs), lesson.errors(model, lesson.weigh(starts[k], None, seen, member)[1])

    moves, expected, blind = map(np.array, zip(*workers.map(left_out, range(len(examples)))))
    known, whole = weights > 0, weights == 1
    mixture = learn_mixture(moves[known], misses[known], weights[known])
    ratios = (np.linalg.norm(misses - moves @ mixture, axis=-1) * usual / expected)[whole]
    calibration = float((np.minimum(ratios, 5).sum() + 2 * GUESS_WEIGHT) / (len(ratios) + 2 * GUESS_WEIGHT))
    typical *= calibration * np.median((expected / blind)[known])
    return replace(lesson, mixture=mixture, calibration=calibration, typical=float(typical)), members


def _miss(example: Example, start: Start) -> np.ndarray:
    """The move in frame pixels from each transferred point to its mark."""
    moves = np.linalg.solve(start.axes, (example.marks - start.points)[..., None])[..., 0]
    return np.where(np.isnan(example.others), np.nan, moves)


def _usual_misses(misses: np.ndarray, counted: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Each point's geometric mean, drawn toward what the fits let one expect, at the level that all points show."""
    guess = FIRST_GUESS * expected
    ratios = np.linalg.norm(misses, axis=-1) / guess
    logs = np.log(ratios + 0.1 * max(np.median(ratios[counted]) if counted.any() else 1, 0.1)) * counted
    level = logs.sum() / (counted.sum() + GUESS_WEIGHT)
    return guess * np.exp((logs.sum(0) + GUESS_WEIGHT * level) / (counted.sum(0) + GUESS_WEIGHT))


def _detectors(
    examples: Sequence[Example],
    starts: Sequence[Start],
    usual: np.ndarray,
    misses: np.ndarray,
    known: np.ndarray,
    picture_of: Callable[[str], Picture | None],
    workers: Workers,
) -> tuple[np.ndarray, Detectors | None, Sight | None]:
    """Which of the `known` marks teach, the detectors, and their sight of each of those when it is left out."""
    dimension = misses.shape[-1]
    room = MOST_SAMPLES // (2 * len(SCALES) * (2 * CELLS[dimension]) ** dimension)
    shown = known & (known.sum(0) >= FEWEST)
    shown &= shown.sum(1).cumsum()[:, None] <= room

    def patches(example: Example, start: Start, wanted: np.ndarray) -> dict[int, np.ndarray]:
        if not wanted.any() or not (picture := picture_of(example.name)):
            return {}
        steps = (start.axes * usual[:, None, None])[wanted]
        pairs = np.stack([cut(picture, points[wanted], steps) for points in (example.marks, start.points)], 1)
        return dict(zip(np.flatnonzero(wanted).tolist(), pairs.astype(np.float16)))

    cuts = workers.map(patches, examples, starts, shown)
    shown[[not each for each in cuts]] = False
    shown &= shown.sum(0) >= FEWEST
    if not shown.any():
        return shown, None, None

    def detector(point: int) -> tuple[Detectors, Sight]:
        teachers = np.flatnonzero(shown[:, point])
        marked, transferred = np.stack([cuts[k][point] for k in teachers], 1)
        return learn_detector(marked, transferred, misses[teachers, point])

    detectors, sights = zip(*workers.map(detector, np.flatnonzero(shown.any(0)).tolist()))
    by_example = np.argsort(shown.T.nonzero()[1], kind="stable")
    responses = np.concatenate([sight.responses for sight in sights])[by_example]
    likeness = np.concatenate([sight.likeness for sight in sights])[by_example]
    return shown, Detectors.joined(list(detectors)), Sight(responses, likeness)
