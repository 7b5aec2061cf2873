"""Detectors from the marked images' pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.teaching.detector import FEWEST, Detectors, Sight, learn_detector
from itk_pgreg.teaching.lesson import Start, patches_at
from itk_pgreg.teaching.patches import CELLS, SCALES

MOST_SAMPLES = 120_000_000
"""In all patches together. Beyond it, the later marks only move the atlas's points."""


@dataclass(frozen=True)
class Teacher:
    """A marked image's `start` from the others' marks, its own `marks`, and its picture if that can be had."""

    start: Start
    marks: np.ndarray
    picture: Callable[[], Picture | None]


@dataclass(frozen=True)
class Schooling:
    """A detector for each point that has been `shown` ``(teachers, n)`` at all.

    Attributes
    ----------
    tested : the same for the points that have enough examples to leave one out.
    sights : for each teacher, of its `tested` points, by the detectors that the other teachers would have given.
    """

    shown: np.ndarray
    tested: np.ndarray
    detectors: Detectors | None
    sights: list[Sight | None]

    @property
    def points(self) -> np.ndarray:
        return np.flatnonzero(self.shown.any(0))


def school(
    teachers: Sequence[Teacher], misses: np.ndarray, known: np.ndarray, usual: np.ndarray, workers: Workers
) -> Schooling:
    """`misses` ``(teachers, n, D)`` are `known` for some marks, and are in the `usual` miss of each point."""
    dimension, shown = misses.shape[-1], np.reshape([np.isfinite(each.marks[:, 0]) for each in teachers], known.shape)
    shown = shown.astype(bool)
    shown &= shown.sum(1).cumsum()[:, None] <= MOST_SAMPLES // (2 * len(SCALES) * (2 * CELLS[dimension]) ** dimension)

    def patches(teacher: Teacher, wanted: np.ndarray) -> dict[int, np.ndarray]:
        if not wanted.any() or not (picture := teacher.picture()):
            return {}
        pairs = [patches_at(teacher.start, picture, usual, wanted, points) for points in (teacher.marks, None)]
        return dict(zip(np.flatnonzero(wanted).tolist(), np.stack(pairs, 1).astype(np.float16)))

    cuts = workers.map(patches, teachers, shown)
    shown[[k for k, each in enumerate(cuts) if not each]] = False
    tested = shown & known & ((shown & known).sum(0) >= FEWEST)
    shown = np.where(tested.any(0), tested, shown)

    def detector(point: int) -> tuple[Detectors, Sight]:
        own = np.flatnonzero(shown[:, point])
        marked, transferred = np.stack([cuts[k][point] for k in own], 1)
        return learn_detector(marked, transferred, misses[own, point])

    points = np.flatnonzero(shown.any(0)).tolist()
    learnt = dict(zip(points, workers.map(detector, points)))
    places = shown.cumsum(0) - 1

    def sight(teacher: int) -> Sight | None:
        own = [(learnt[point][1], places[teacher, point]) for point in np.flatnonzero(tested[teacher]).tolist()]
        responses, likeness = [each.responses[k] for each, k in own], [each.likeness[k] for each, k in own]
        return Sight(np.array(responses), np.array(likeness)) if own else None

    detectors = Detectors.joined([each for each, _ in learnt.values()]) if learnt else None
    return Schooling(shown, tested, detectors, [sight(k) for k in range(len(teachers))])
