"""What every method of recognition returns."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.retrieval.comparison import Comparison


@dataclass(frozen=True)
class Hit:
    """A gallery image by its number, its score (higher is better, NaN is none), and the cascade's result, if any."""

    image: int
    score: float
    comparison: Comparison | None = None


def merge(compared: list[Hit], rest: np.ndarray) -> list[Hit]:
    """The `compared` hits by score, and after them the `rest` of the images in their order, without a score."""
    return sorted(compared, key=lambda hit: -hit.score) + [Hit(image, np.nan) for image in rest.tolist()]
