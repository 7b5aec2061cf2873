"""From the marked images to a `Lesson`. Every weight in it comes from leaving each of them out in turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.landmarks.transfer import AtlasPoints, Finding, usual_errors
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.teaching.detector import Sight
from itk_pgreg.teaching.doubt import Signs, difficulty, excess
from itk_pgreg.teaching.lesson import Judge, Lesson, Start
from itk_pgreg.teaching.schooling import Schooling, Teacher, school
from itk_pgreg.teaching.shapes import ShapePrior
from itk_pgreg.teaching.weighing import SHARPNESS, clues_of, common_move, learn_mixture, learn_sharpness, scatter_of

CORRECTION = 0.3
"""The weight of a corrected point beside one of a wholly marked image. It was chosen for being far off."""
FIRST_GUESS, GUESS_WEIGHT = 0.5, 4.0
"""A point's usual miss is this share of a fit's expected error there. The guess counts as so many marks."""
LUCK = 1.0
"""A point that is plainly unlike the guess is drawn no further toward it than this, in the logarithm, for one mark."""
FINEST = 0.5
"""The least usual miss, in frame pixels. Patches that are scaled by less would hold nothing."""
SHAPE_POINTS = range(5, 601)
"""Fewer points have hardly a shape beside their pose, and more take too long."""
WITNESSES, GUESSED = 24, 2.0
"""So many images teach, marked or not. A transferred point weighs this, over the squared number of marks, or 1."""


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


@dataclass(frozen=True)
class Learnt:
    """A `lesson`, the shape by which each of its prior's `members` is in it, and what it `found` on its witnesses."""

    lesson: Lesson
    members: dict[str, np.ndarray]
    found: dict[str, Finding]


def learn_lesson(
    model: Model,
    atlas: AtlasPoints,
    marked: Sequence[Example],
    sample: Mapping[str, Fit],
    picture_of: Callable[[str], Picture | None],
    workers: Workers,
) -> Learnt:
    """The `sample` of images, the best first, gives the shape prior and the witnesses."""
    (count, dimension), names, blank = atlas.points.shape, {each.name for each in marked}, np.nan * atlas.points
    best = list(sample)[:WITNESSES]
    examples = [
        *marked,
        *(Example(name, sample[name], blank, atlas.points, False) for name in best if name not in names),
    ]

    def teacher(example: Example) -> Teacher:
        sites = np.where(np.isnan(example.others), atlas.points, example.others)
        return Teacher(Start.of(model, example.fit, sites), example.marks, partial(picture_of, example.name))

    teachers = workers.map(teacher, examples)
    misses = np.reshape(list(map(_miss, examples, teachers)), (-1, count, dimension))
    by_hand = np.array([np.isfinite(each.marks[:, 0]) for each in examples], bool).reshape(-1, count)
    weights = by_hand * np.array([1.0 if each.whole else CORRECTION for each in examples])[:, None]
    known = np.isfinite(misses[..., 0])
    fair, witnesses = known & (weights == 1), np.array([each.name in best for each in examples], bool)
    usual = _usual_misses(np.nan_to_num(misses), fair, usual_errors(model, atlas.points))
    misses /= usual[:, None]
    scatters = np.array([scatter_of(misses[fair[:, k], k]) for k in range(count)])
    guesses = witnesses[:, None] * np.minimum(1, GUESSED / (weights.sum(0) ** 2 + 1e-9))
    schooling = school(teachers, np.where(by_hand, 1.0, guesses), misses, usual, workers)

    starts = dict(zip(sample, workers.map(lambda fit: Start.of(model, fit, atlas.points), sample.values())))
    members, side = _members(starts, marked), affine.side_of(model.frame)
    shapes = ShapePrior.learn(atlas.points, list(members.values()), usual, side) if count in SHAPE_POINTS else None
    judge = Judge(usual, scatters, _sharpness(schooling, scatters, misses, weights), shapes)

    def left_out(example: Example, teacher: Teacher, sight: Sight | None, seen: np.ndarray) -> tuple[np.ndarray, ...]:
        return judge(teacher.start, sight, np.flatnonzero(seen), members.get(example.name))

    trials = workers.map(left_out, examples, teachers, schooling.sights, schooling.shown)
    moves = np.reshape([each[0] for each in trials], (*misses.shape, 3))
    signs = np.reshape([each[1] for each in trials], (len(trials), len(Signs._fields), count))
    mixture, shifts = learn_mixture(moves[known], misses[known], weights[known]), np.zeros((count, dimension))
    for point, responses in schooling.hints.items():
        shifts[point] = common_move(responses, scatters[point])

    means = np.nansum(signs, 0) / np.maximum(np.isfinite(signs).sum(0), 1)
    errors, factors = difficulty(model, atlas.points, usual, means, by_hand.sum(0)), np.exp(excess(signs, means).sum(1))
    ratios = (np.linalg.norm(misses - moves @ mixture, axis=-1) * usual / (errors * factors))[fair]
    errors *= (np.minimum(ratios, 5).sum() + 2 * GUESS_WEIGHT) / (len(ratios) + 2 * GUESS_WEIGHT)
    typical, detected = float(np.median([*(errors * factors), errors])), np.flatnonzero(schooling.shown.any(0))
    lesson = Lesson(
        atlas, judge, detected, schooling.detectors, mixture, shifts, means, errors, typical, int(by_hand.sum())
    )
    # A witness is in the detectors, which would hold its points where they are. So it takes what they say without it.
    found = {
        each.name: lesson.finding(model, own.start, *trial)
        for each, own, trial in zip(examples, teachers, trials)
        if each.name in best and each.fit.agreement == sample[each.name].agreement  # or else it has been refitted
    }
    return Learnt(lesson, members, found)


def _miss(example: Example, teacher: Teacher) -> np.ndarray:
    """The move in frame pixels from each transferred point to its mark."""
    moves = np.linalg.solve(teacher.start.axes, (example.marks - teacher.start.points)[..., None])[..., 0]
    return np.where(np.isnan(example.others), np.nan, moves)


def _usual_misses(misses: np.ndarray, counted: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Each point's geometric mean, drawn toward what the fits let one expect, at the level that all points show."""
    guess = FIRST_GUESS * expected
    ratios = np.linalg.norm(misses, axis=-1) / guess
    logs = np.log(ratios + 0.1 * max(np.median(ratios[counted]) if counted.any() else 1, 0.1)) * counted
    level = logs.sum() / (counted.sum() + GUESS_WEIGHT)
    counts = np.maximum(counted.sum(0), 1e-9)
    excesses, most = logs.sum(0) / counts - level, LUCK / np.sqrt(counts)
    drawn = np.clip(excesses * GUESS_WEIGHT / (counts + GUESS_WEIGHT), -most, most)
    return np.maximum(guess * np.exp(level + excesses - drawn), FINEST)


def _members(starts: Mapping[str, Start], examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """Each image's shape: its marks where it has any, and otherwise the transferred points."""
    marks = {each.name: each.marks for each in examples}
    given = {name: marks.get(name, start.points) for name, start in starts.items()}
    return {
        name: each.posed(np.where(np.isnan(given[name]), each.points, given[name])) for name, each in starts.items()
    }


def _sharpness(schooling: Schooling, scatters: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shown = schooling.shown
    if not (tested := np.isfinite(misses[shown][:, 0])).any():
        return SHARPNESS
    responses = np.concatenate([sight.responses for sight in schooling.sights if sight])[tested]
    clues = clues_of(responses, scatters[shown.nonzero()[1][tested]])
    return learn_sharpness(clues, misses[shown][tested], weights[shown][tested])
