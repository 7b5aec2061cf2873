"""What has been worked out from a study's marks and its sources: the content of ``fits/taught.zip``."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itk_pgreg.landmarks.transfer import Finding
from itk_pgreg.model.fit import Fit
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.teaching.lesson import Lesson


@dataclass(frozen=True)
class Findings:
    """A `lesson`, and the `Finding` of each of some `images`, stacked."""

    lesson: Lesson
    images: tuple[str, ...]
    offsets: np.ndarray
    errors: np.ndarray
    causes: np.ndarray

    @classmethod
    def of(cls, lesson: Lesson, found: dict[str, Finding]) -> Findings:
        arrays = (
            np.array([getattr(each, name) for each in found.values()]) for name in ("offsets", "errors", "causes")
        )
        return cls(lesson, tuple(found), *arrays)

    @cached_property
    def by_image(self) -> dict[str, Finding]:
        return dict(zip(self.images, map(Finding, self.offsets, self.errors, self.causes)))


@dataclass(frozen=True)
class Refit:
    """An image as it is fitted through its marks."""

    row: ImageRow
    fit: Fit


@dataclass(frozen=True)
class Taught:
    """All of it follows from the hand work, and is worked out again when that changes.

    Attributes
    ----------
    landmarks_basis, outlines_basis : hashes of the hand work behind the `landmarks` and `refits`, and the `outlines`.
    inherited_landmarks, inherited_outlines : the lessons of the result that this was labelled with.
    unread : the images whose pixels were wanted, but whose sources were gone.
    ever_refitted : the images whose transform files may be those of a refit.
    order : the images to mark next, and then those that are `marked`.
    """

    landmarks_basis: str = ""
    outlines_basis: str = ""
    landmarks: Findings | None = None
    outlines: Findings | None = None
    inherited_landmarks: Lesson | None = None
    inherited_outlines: Lesson | None = None
    refits: tuple[Refit, ...] = ()
    unread: tuple[str, ...] = ()
    ever_refitted: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    marked: tuple[str, ...] = ()

    @cached_property
    def refitted(self) -> dict[str, Refit]:
        return {each.row.image: each for each in self.refits}

    @property
    def notes(self) -> list[str]:
        return [
            f"The sources of {len(self.unread)} images, such as {first}, are gone or changed. Marks are still "
            "transferred, but do better with the pixels. Say where they are with pgreg add --sources."
            for first in self.unread[:1]
        ]
