"""A named point on an image."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Mark:
    """One named point on one image.

    Attributes
    ----------
    image : the image's name in the tables, or `ATLAS`.
    point : ``(D,)`` indices of the stored grid; NaN if the point is missing.
    curve : the outline that the point belongs to, if any. An outline's points are in order.
    """

    image: str
    landmark: str
    point: np.ndarray
    curve: str = ""


type Key = tuple[str, str]
"""An image and a landmark."""

ATLAS = "atlas.nrrd"
"""The image name of marks that are drawn on the atlas itself."""
