"""What is kept of one image's fit."""

from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.starts.detector import Detection
from itk_pgreg.transforms.tps import Spline
from itk_pgreg.transforms.warp import Warp

FOUND = 0.2
"""The least confidence of a part that counts as matched."""


@dataclass(frozen=True)
class PartMatches:
    """An image's start as a spline from the frame, and its matches ``(m, D)`` of the selected parts."""

    spline: Spline
    points: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of(cls, start: Detection, anchors: np.ndarray, selected: int) -> PartMatches:
        """The spline passes through the start at the frame points `anchors`. The first parts are the `selected`."""
        points = affine.apply(start.warp.affine, start.points[:selected])
        return cls(Spline(anchors, start.warp(anchors)), points, start.confidence[:selected])

    def anchored_at(self, anchors: np.ndarray) -> PartMatches:
        """After the frame has moved."""
        return replace(self, spline=Spline(anchors, self.spline.target))

    def moved(self, matrix: np.ndarray) -> PartMatches:
        """After an affine map of the image."""
        spline = Spline(self.spline.source, affine.apply(matrix, self.spline.target))
        return PartMatches(spline, affine.apply(matrix, self.points), self.confidence)


@dataclass(frozen=True)
class Fit:
    """One image fitted to a model. Image points are indices of its stored grid.

    Attributes
    ----------
    agreement : its correlation with the mean.
    description_length : equation 3.3 over its object, as a share of the length without a mean.
    local : its correlation around each node of the model's judge, relative to what is usual there.
    departure : for a method other than the mesh: how far it lies from the mesh fit at those nodes, in frame pixels.
    turn : the orthogonal map from the frame's axes to the image's physical ones.
    size : the object's centroid size, over the atlas's, in pixels of the stored image's mean width.
    scores : its place along the shape modes.
    digest : a hash of its working copy, which finds duplicates.
    thumbnail : the object alone, warped into the frame, as bytes of grey.
    """

    warp: Warp
    matches: PartMatches
    status: str
    reason: str
    agreement: float
    description_length: float
    local: np.ndarray
    departure: np.ndarray | None
    turn: np.ndarray
    inverted: bool
    size: float
    scores: np.ndarray
    digest: str
    thumbnail: np.ndarray
