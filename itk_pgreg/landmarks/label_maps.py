"""Regions drawn on an image: a plain label map, or named segments that may overlap."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Segment:
    """The pixels of one `layer` that hold `value`. A `colour` is red, green and blue from 0 to 1."""

    name: str
    colour: tuple[float, float, float] | None
    layer: int
    value: int


@dataclass(frozen=True)
class LabelMap:
    """`layers` ``(n, *shape)`` of whole numbers, where 0 is no segment. Segments that overlap lie in other layers."""

    layers: np.ndarray
    segments: tuple[Segment, ...]

    @classmethod
    def plain(cls, labels: np.ndarray) -> LabelMap:
        """One layer, with a segment of no name or colour for each number but 0."""
        return cls(labels[None], tuple(Segment("", None, 0, value) for value in np.unique(labels).tolist() if value))

    @property
    def is_plain(self) -> bool:
        """Whether a label image says all that there is to it."""
        return len(self.layers) == 1 and not any(segment.name for segment in self.segments)

    def region(self, segment: Segment) -> np.ndarray:
        return self.layers[segment.layer] == segment.value
