"""Detectors from the pixels of the marked images, and of a few others where marks are scarce."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.teaching.detector import FEWEST, Detectors, Sight, learn_detector, mean_response
from itk_pgreg.teaching.lesson import Start, patches_at
from itk_pgreg.teaching.patches import CELLS, SCALES, spectra

MOST_SAMPLES = 120_000_000
"""In all patches together. Beyond it, the later teachers are not shown."""
MOST_POINTS = {2: 600, 3: 100}
"""The later points get no detector. This bounds the memory and the time for each image."""


@dataclass(frozen=True)
class Teacher:
    """An image's `start` from the others' marks, its own `marks`, and its picture if that can be had."""

    start: Start
    marks: np.ndarray
    picture: Callable[[], Picture | None]


@dataclass(frozen=True)
class Schooling:
    """A detector for each point that has been `shown` ``(teachers, n)``.

    Attributes
    ----------
    sights : for each teacher, of its `shown` points, by the detectors that the other teachers would have given.
    hints : for a point with very few marks, the mean response of the other teachers to those alone.
    """

    shown: np.ndarray
    detectors: Detectors | None
    sights: list[Sight | None]
    hints: dict[int, np.ndarray]


def school(
    teachers: Sequence[Teacher], weights: np.ndarray, misses: np.ndarray, usual: np.ndarray, workers: Workers
) -> Schooling:
    """Each point of each teacher has a weight. One without a mark is taken to lie where it was transferred.

    `misses` ``(teachers, n, D)`` are NaN where unknown, and are in the `usual` miss of each point.
    """
    dimension, shown = misses.shape[-1], weights > 0
    shown[:, MOST_POINTS[dimension] :] = False
    marked = np.array([np.isfinite(each.marks[:, 0]) for each in teachers], bool).reshape(shown.shape)
    samples = (shown * (1 + marked)).sum(1).cumsum() * len(SCALES) * (2 * CELLS[dimension]) ** dimension
    shown &= (samples[:, None] <= MOST_SAMPLES) & (shown.sum(0) >= FEWEST)

    def patches(teacher: Teacher, wanted: np.ndarray, marked: np.ndarray) -> list[dict[int, np.ndarray]]:
        """Around its transferred points, and around its marks."""
        if not wanted.any() or not (picture := teacher.picture()):
            return []
        kinds = (np.flatnonzero(wanted), None), (np.flatnonzero(wanted & marked), teacher.marks)
        cuts = (
            patches_at(teacher.start, picture, usual, points, places).astype(np.float16) for points, places in kinds
        )
        return [dict(zip(points.tolist(), each)) for (points, _), each in zip(kinds, cuts)]

    cuts = workers.map(patches, teachers, shown, marked)
    shown[[k for k, each in enumerate(cuts) if not each]] = False
    shown &= shown.sum(0) >= FEWEST

    def detector(point: int) -> tuple[Detectors, Sight, np.ndarray | None]:
        own = np.flatnonzero(shown[:, point])
        seen, by_hand = spectra(np.stack([cuts[k][0][point] for k in own])), marked[own, point]
        examples, hint = seen.copy(), None
        if by_hand.any():
            examples[by_hand] = spectra(np.stack([cuts[k][1][point] for k in own[by_hand]]))
        if 0 < by_hand.sum() < FEWEST and not by_hand.all():
            hint = mean_response(examples[by_hand][:1], seen[~by_hand])
        return *learn_detector(examples, seen, weights[own, point], misses[own, point]), hint

    points, places = np.flatnonzero(shown.any(0)).tolist(), shown.cumsum(0) - 1
    learnt = dict(zip(points, workers.map(detector, points)))

    def sight(teacher: int) -> Sight | None:
        own = [(learnt[point][1], places[teacher, point]) for point in np.flatnonzero(shown[teacher]).tolist()]
        responses, likeness = [each.responses[k] for each, k in own], [each.likeness[k] for each, k in own]
        return Sight(np.array(responses), np.array(likeness)) if own else None

    detectors = Detectors.joined([each[0] for each in learnt.values()]) if learnt else None
    hints = {point: hint for point, (_, _, hint) in learnt.items() if hint is not None}
    return Schooling(shown, detectors, [sight(k) for k in range(len(teachers))], hints)
