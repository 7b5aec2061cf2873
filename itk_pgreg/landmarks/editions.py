"""The landmarks as we once wrote them out, against which a file that comes back is compared."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from itk_pgreg.landmarks.marks import Mark

SAME = 0.01
"""A point that comes back within this many pixels has not been moved."""
EXACT = 0.001
"""The same, for a file that may not be ours at all. A person seldom comes this close by chance."""
TELLING = 0.2
"""A file is ours if this share of some image's points are automatic ones that we wrote."""


@dataclass(frozen=True)
class Edition:
    """One writing of the landmarks, or of the label maps.

    Attributes
    ----------
    after : how many changes had been made.
    images, contents : each image's name and the hash of its pixels.
    points : ``(images, landmarks, D)`` stored indices, NaN where blank.
    by_hand : ``(images, landmarks)``, which of them a person had placed, accepted or called absent.
    spacings : ``(images, D)``, the calibration behind their millimetres.
    exported : the paths of the files, if they were an export.
    digests : of the exported files' bytes, or of the label maps.
    """

    after: int
    images: tuple[str, ...]
    contents: tuple[str, ...]
    landmarks: tuple[str, ...]
    points: np.ndarray
    by_hand: np.ndarray
    spacings: np.ndarray
    exported: tuple[str, ...] = ()
    digests: tuple[str, ...] = ()

    @classmethod
    def of_files(cls, after: int, digests: Iterable[str]) -> Edition:
        """One that holds no points."""
        none = np.zeros((0, 0))
        return cls(after, (), (), (), none, none, none, digests=tuple(digests))

    @cached_property
    def stamp(self) -> str:
        """What a table says in its ``edition`` column. The letter keeps a spreadsheet from taking it for a number."""
        text = repr((self.after, self.contents, self.landmarks, self.spacings.tolist())).encode()
        return "v" + hashlib.sha256(text + self.points.tobytes()).hexdigest()[:8]

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.landmarks)}


def is_same(point: np.ndarray, written: np.ndarray, tolerance: float = SAME, rounded: bool = False) -> bool:
    """Whether `point` is what was `written`, or both are blank. If it may be `rounded`, also to fewer decimals."""
    gaps = np.abs(point - written)
    if np.isnan(gaps[0]):
        return bool(np.isnan(point[0]) and np.isnan(written[0]))
    if gaps.max() <= tolerance:
        return True
    units = (1, 0.1, 0.01) if rounded else ()
    return any(
        gaps.max() <= 0.501 * unit and np.abs(point / unit - np.rint(point / unit)).max() < 1e-4 for unit in units
    )


class Issued:
    """All editions, looked up by the names that their images have now."""

    def __init__(self, editions: Sequence[Edition], name_of: Callable[[str, str], str | None]) -> None:
        self.editions, self._rows = editions, defaultdict[str, dict[int, int]](dict)
        self._stamps = {edition.stamp: number for number, edition in enumerate(editions)}
        self._paths = {path: number for number, edition in enumerate(editions) for path in edition.exported}
        for number, edition in enumerate(editions):
            for row, picture in enumerate(zip(edition.contents, edition.images)):
                if (image := name_of(*picture)) is not None:
                    self._rows[image][number] = row

    def stamped(self, stamp: str | None) -> int | None:
        return self._stamps.get(stamp or "")

    def last_at(self, path: str) -> int | None:
        """The edition that was last exported to this path."""
        return self._paths.get(path)

    def written(self, number: int, image: str, landmark: str) -> tuple[np.ndarray, bool] | None:
        """A point of one edition, and whether it was by hand; None if the edition lacks it."""
        edition, row = self.editions[number], self._rows[image].get(number)
        if row is None or (column := edition.column_of.get(landmark)) is None:
            return None
        return edition.points[row, column], bool(edition.by_hand[row, column])

    def landmarks_on(self, number: int, image: str) -> set[str]:
        """Those that have a place on this image in one edition."""
        edition, row = self.editions[number], self._rows[image].get(number)
        return set() if row is None else set(compress(edition.landmarks, np.isfinite(edition.points[row, :, 0])))

    def spacing(self, number: int, image: str) -> np.ndarray:
        return self.editions[number].spacings[self._rows[image][number]]

    def was_automatic(self, mark: Mark, tolerance: float) -> bool:
        """Whether we ever put this point there ourselves."""
        found = (self.written(number, mark.image, mark.landmark) for number in self._rows[mark.image])
        return any(each and not each[1] and np.abs(mark.point - each[0]).max() <= tolerance for each in found)

    def landmarks_at(self, mark: Mark) -> set[str]:
        """The landmarks that we ever wrote just where this point is, whatever it is called."""
        found: set[str] = set()
        for number, row in self._rows[mark.image].items():
            edition = self.editions[number]
            near = np.abs(edition.points[row] - mark.point).max(1) <= EXACT
            found.update(edition.landmarks[k] for k in np.flatnonzero(near))
        return found

    def edition_of(self, path: str, images: Mapping[str, Sequence[Mark]]) -> tuple[int, bool] | None:
        """The edition that a file without stamps began as, and whether it has been rounded; None if it is not ours."""
        best, suffix = None, path.rpartition(".")[2]
        for number in {number for image in images for number in self._rows[image]}:
            exported = self.editions[number].exported
            alike = bool(exported) and exported[0].rpartition(".")[2] == suffix
            counts = np.array([self._matches(number, marks, alike) for marks in images.values()])
            automatic, by_hand, rounded, given = counts.sum(0)
            telling = (counts[:, 0] >= np.maximum(TELLING * counts[:, 3], np.minimum(counts[:, 3], 2))).any()
            is_rounded = bool(rounded > automatic + by_hand and 2 * rounded >= given)
            here = path in exported
            if telling or here or is_rounded or (alike and 2 * by_hand > given):
                rank = (rounded if is_rounded else automatic, automatic + by_hand, here, number, is_rounded)
                best = max(best or rank, rank)
        return best and best[3:]

    def _matches(self, number: int, marks: Sequence[Mark], rounded: bool) -> np.ndarray:
        """How many are automatic points of the edition, its other points, either once rounded, and all."""
        counts = np.array([0, 0, 0, len(marks)])
        for mark in marks:
            if found := self.written(number, mark.image, mark.landmark):
                counts[int(found[1] or np.isnan(mark.point[0]))] += is_same(mark.point, found[0])
                counts[2] += rounded and is_same(mark.point, found[0], rounded=True)
        return counts
