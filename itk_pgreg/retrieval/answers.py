"""What a search of a gallery finds."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.retrieval.comparison import Comparison


@dataclass(frozen=True)
class Unused:
    """An input that is not ranked. `status` is ``unreadable``, or ``skipped`` for a file that is no image."""

    image: str
    status: str
    reason: str


@dataclass(frozen=True)
class Spare:
    """A ``mask`` or ``midline`` that names no photograph."""

    image: str
    role: str


@dataclass(frozen=True)
class Candidate:
    """A gallery image, its score, for which higher is better, and the `probability` that it is the same animal.

    Only the short list is compared. The others have NaN for both numbers, and no `comparison`.
    """

    image: str
    score: float
    comparison: Comparison | None
    probability: float = np.nan


@dataclass(frozen=True)
class Answer:
    """The candidates for one query, best first, and a small grey picture of it."""

    query: str
    candidates: tuple[Candidate, ...]
    probably_new: bool
    thumbnail: np.ndarray


@dataclass(frozen=True)
class Ranked:
    """An answer for each usable query, and the inputs that could not be used.

    `threshold` is the score below which a query was called probably new. `spare` lists the masks and midlines
    that name no photograph.
    """

    answers: tuple[Answer, ...]
    unused_queries: tuple[Unused, ...]
    gallery: tuple[str, ...]
    unused_gallery: tuple[Unused, ...]
    method: str
    threshold: float
    spare: tuple[Spare, ...] = ()
