"""What every method of recognition returns."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.retrieval.comparison import Comparison


@dataclass(frozen=True)
class Hit:
    """A gallery image by its number, its score (higher is better), and the cascade's result if one was run."""

    image: int
    score: float
    comparison: Comparison | None = None


def merge(compared: list[Hit], rest: np.ndarray, strengths: np.ndarray) -> list[Hit]:
    """The `compared` hits by score, and after them the `rest` of the images in their order.

    Their falling first-stage `strengths`, from 0 to 1, become scores below those of all that were compared.
    """
    compared = sorted(compared, key=lambda hit: -hit.score)
    ceiling = compared[-1].score if compared else 1.0
    return compared + [Hit(image, ceiling * share) for image, share in zip(rest.tolist(), strengths.tolist())]
