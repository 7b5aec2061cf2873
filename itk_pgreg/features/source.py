"""What every source of features provides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from itk_pgreg.imaging.filters import reduced_shape
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp


@dataclass(frozen=True)
class FeatureView:
    """An image's `features` ``(channels, *shape)`` in the frame, and where the image has pixels."""

    features: np.ndarray
    inside: np.ndarray


class FeatureSource[Prepared](Protocol):
    """A hashable record of parameters, which is stored with every array that was learnt from it."""

    @property
    def finest(self) -> int:
        """The least step at which a view shows anything new."""

    @property
    def weight(self) -> float:
        """Of its term in the dense stage, where the leading source has 1."""

    def prepare(self, picture: Picture) -> Prepared:
        """The work that no warp affects. It is done once for each picture, and must not refer back to it."""

    def view(self, prepared: Prepared, warp: Warp, shape: Sequence[int], step: float) -> FeatureView:
        """At every `step`-th index of the frame: about unit variance on structure, and zero outside the image."""

    def derived_channels(self, dimension: int) -> int:
        """How many of the last channels only restate the others, so that a coarse search can pass them by."""


def view_of(source: FeatureSource[Any], picture: Picture, warp: Warp, frame: Sequence[int], step: float) -> FeatureView:
    """A picture's features over a whole `frame`."""
    if source not in picture.prepared:
        picture.prepared[source] = source.prepare(picture)
    return source.view(picture.prepared[source], warp, reduced_shape(frame, step), step)


def posed_view(
    source: FeatureSource[Any], picture: Picture, pose: np.ndarray, frame: Sequence[int], step: float
) -> np.ndarray:
    """A picture's features through the affine map `pose` alone."""
    return view_of(source, picture, Warp.from_affine(pose, frame, float(max(frame))), frame, step).features
