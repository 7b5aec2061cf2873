"""Regions drawn on an image: a plain label map, or named segments that may overlap."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Segment:
    """The pixels of one `layer` that hold `value`. A `colour` is red, green and blue from 0 to 1."""

    name: str
    colour: tuple[float, float, float] | None
    layer: int
    value: int

    @property
    def name_or_number(self) -> str:
        return self.name or str(self.value)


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

    @cached_property
    def digest(self) -> str:
        """A hash of what is drawn and what it is called, however the layers hold it."""
        regions = ((segment.name_or_number, self.region(segment)) for segment in self.segments)
        drawn = sorted(
            (name, hashlib.sha256(np.packbits(region)).hexdigest()) for name, region in regions if region.any()
        )
        return hashlib.sha256(repr((self.layers.shape[1:], drawn)).encode()).hexdigest()[:32]

    def region(self, segment: Segment) -> np.ndarray:
        return self.layers[segment.layer] == segment.value
