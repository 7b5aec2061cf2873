"""The last resort for a long object that repeats itself, such as a spine: where the operator put the film's ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

UPRIGHT = np.cos(np.radians(35))
LONG = 1.5
"""A film is long if one side is this many times the next."""
SCATTER = 0.08
"""Films are framed alike if their ends typically lie within this share of their length of the usual places."""


@dataclass(frozen=True)
class Framing:
    """The first and last corner ``(2, D)`` of the usual film, in the frame."""

    box: np.ndarray

    @classmethod
    def learn(cls, pictures: Sequence[Picture], warps: Sequence[Warp], frame: Sequence[int]) -> Framing | None:
        """None unless the films are long, upright and framed alike, and the object runs nearly their whole length."""
        along = int(np.median([picture.shape for picture in pictures], 0).argmax())
        upright = affine.turn_of(np.array([warp.affine for warp in warps]))[:, along, along] > UPRIGHT
        if upright.mean() < 0.7:
            return None
        boxes = np.array([_box(pictures[k], warps[k]) for k in np.flatnonzero(upright).tolist()])
        usual = np.median(boxes, 0)
        *_, width, length = np.sort(usual[1] - usual[0])
        steady = np.median(np.abs(boxes - usual)[..., along]) < SCATTER * length
        return cls(usual) if steady and LONG * width < length < 1.25 * frame[along] else None

    @property
    def _along(self) -> int:
        return int((self.box[1] - self.box[0]).argmax())

    def pose(self, picture: Picture) -> np.ndarray:
        """The map from the frame that centres the usual film on `picture`, end to end."""
        extent = np.array(picture.shape) - 1.0
        scale = (extent / (self.box[1] - self.box[0]))[self._along]
        return affine.matrix(scale * np.eye(len(extent)), extent / 2 - scale * self.box.mean(0))

    def held(self, picture: Picture, warp: Warp) -> Warp:
        """Only the sideways moves of a warp away from `pose`, since those along the object may be a repeat out."""
        warp = Warp.from_positions(warp.positions(), warp.spacing, self.pose(picture))
        warp.displacement[self._along] = 0
        return warp.unfolded()


def _box(picture: Picture, warp: Warp) -> np.ndarray:
    """The frame places of the middles of the film's faces, each along its own axis."""
    extent, eye = np.array(picture.shape) - 1.0, np.eye(len(picture.shape))
    return np.sort([np.diag(warp.inverse(extent * (1 + side * eye) / 2)) for side in (-1, 1)], 0)
