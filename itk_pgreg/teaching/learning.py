"""From the marked images to a `Lesson`. Every weight in it comes from leaving each of them out in turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.landmarks.transfer import AtlasPoints, usual_errors
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.teaching.detector import Sight
from itk_pgreg.teaching.doubt import Signs, difficulty, excess
from itk_pgreg.teaching.lesson import Judge, Lesson, Start, patches_at
from itk_pgreg.teaching.patches import SCALES
from itk_pgreg.teaching.schooling import Schooling, Teacher, school
from itk_pgreg.teaching.shapes import ShapePrior
from itk_pgreg.teaching.weighing import clues_of, common_move, learn_mixture, learn_sharpness, scatter_of

CORRECTION = 0.3
"""The weight of a corrected point beside one of a wholly marked image. It was chosen for being far off."""
FIRST_GUESS, GUESS_WEIGHT = 0.5, 4.0
"""A point's usual miss is this share of a fit's expected error there. The guess counts as so many marks."""
SHAPE_POINTS = range(5, 601)
"""Fewer points have hardly a shape beside their pose, and more take too long."""
WITNESSES = 12
"""So many images show what is usual for each point. Unmarked ones make up the number."""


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
    count, dimension = atlas.points.shape

    def teacher(example: Example) -> Teacher:
        sites = np.where(np.isnan(example.others), atlas.points, example.others)
        return Teacher(Start.of(model, example.fit, sites), example.marks, partial(picture_of, example.name))

    teachers = workers.map(teacher, examples)
    misses = np.reshape(list(map(_miss, examples, teachers)), (-1, count, dimension))
    weights = np.isfinite(misses[..., 0]) * np.array([1.0 if each.whole else CORRECTION for each in examples])[:, None]
    known, fair = weights > 0, weights == 1
    usual = _usual_misses(np.nan_to_num(misses), fair, usual_errors(model, atlas.points))
    misses = np.nan_to_num(misses) / usual[:, None]
    scatters = np.array([scatter_of(misses[fair[:, k], k]) for k in range(count)])

    starts = dict(zip(sample, workers.map(lambda fit: Start.of(model, fit, atlas.points), sample.values())))
    members = _members(starts, examples)
    side, schooling = affine.side_of(model.frame), school(teachers, misses, known, usual, workers)
    shapes = ShapePrior.learn(atlas.points, list(members.values()), usual, side) if count in SHAPE_POINTS else None
    judge = Judge(usual, scatters, _sharpness(schooling, scatters, misses, weights), shapes)

    def left_out(example: Example, start: Start, sight: Sight | None, seen: np.ndarray) -> tuple[np.ndarray, ...]:
        return judge(start, sight, np.flatnonzero(seen), members.get(example.name))

    trials = workers.map(left_out, examples, [each.start for each in teachers], schooling.sights, schooling.tested)
    moves = np.reshape([each[0] for each in trials], (*misses.shape, 3))
    signs = np.reshape([each[1] for each in trials], (len(trials), len(Signs._fields), count))
    mixture = learn_mixture(moves[known], misses[known], weights[known])

    # A detector with too few examples is not kept. But where it points the same way on all images, the atlas is off.
    tested, wholly = schooling.tested.any(0)[schooling.points], (fair.mean(1) > 0.5)
    wanted = WITNESSES if not tested.all() else max(WITNESSES - wholly.sum(), 0)
    plain = sorted(sample, key=lambda name: name in {each.name for each in examples})[:wanted]

    def witness(name: str) -> tuple[Sight | None, np.ndarray]:
        start, detectors = starts[name], schooling.detectors
        picture = picture_of(name) if detectors else None
        sight = detectors and picture and detectors.look(patches_at(start, picture, usual, schooling.points))
        return sight, judge(start, sight and sight.of(tested), schooling.points[tested], members[name])[1]

    witnessed, shifts = workers.map(witness, plain), np.zeros((count, dimension))
    if (responses := [sight.responses[~tested] for sight, _ in witnessed if sight]) and not tested.all():
        shifts[schooling.points[~tested]] = common_move(np.mean(responses, 0), scatters[schooling.points[~tested]])

    seen = np.reshape([*signs[wholly], *(each for _, each in witnessed)], (-1, *signs.shape[1:]))
    means = np.nansum(seen, 0) / np.maximum(np.isfinite(seen).sum(0), 1)
    errors = usual * difficulty(model, atlas, means)
    ratios = np.linalg.norm(misses - moves @ mixture, axis=-1) * usual / errors / np.exp(excess(signs, means).sum(1))
    errors *= (np.minimum(ratios[fair], 5).sum() + 2 * GUESS_WEIGHT) / (fair.sum() + 2 * GUESS_WEIGHT)
    typical = float(np.median(errors * np.exp(excess(seen, means).sum(1)) if len(seen) else errors))
    detectors = schooling.detectors.of(tested) if schooling.detectors and tested.any() else None
    points, marks = schooling.points[tested], int(schooling.shown.sum())
    return Lesson(atlas, judge, points, detectors, mixture, shifts, means, errors, typical, marks), members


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
    return guess * np.exp((logs.sum(0) + GUESS_WEIGHT * level) / (counted.sum(0) + GUESS_WEIGHT))


def _members(starts: Mapping[str, Start], examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """Each image's shape: its marks where it has any, and otherwise the transferred points."""
    marks = {each.name: each.marks for each in examples}
    given = {name: marks.get(name, start.points) for name, start in starts.items()}
    return {
        name: each.posed(np.where(np.isnan(given[name]), each.points, given[name])) for name, each in starts.items()
    }


def _sharpness(schooling: Schooling, scatters: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not (tested := schooling.tested).any():
        return np.r_[np.zeros(len(SCALES)), 1.0]
    responses = np.concatenate([sight.responses for sight in schooling.sights if sight])
    return learn_sharpness(clues_of(responses, scatters[tested.nonzero()[1]]), misses[tested], weights[tested])
