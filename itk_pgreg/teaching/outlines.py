"""A label map's outlines as points, so that they are learnt and found as landmarks are."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.landmarks.label_maps import LabelMap, Segment
from itk_pgreg.landmarks.label_votes import in_frame, same_segment
from itk_pgreg.transforms.warp import Warp

SITES = {2: 64, 3: 96}
FAR = 0.12
"""An outline that lies further off, as a share of the frame's side, is not the same one."""


@dataclass(frozen=True)
class Sites:
    """Evenly spread frame `points` ``(n, D)`` on the outlines of the atlas's map, and the segment of each."""

    points: np.ndarray
    segments: tuple[Segment, ...]

    @classmethod
    def of(cls, label_map: LabelMap) -> Sites:
        dimension = label_map.layers.ndim - 1
        outlines = [_outline(label_map.region(segment)) for segment in label_map.segments]
        places = np.concatenate([np.zeros((0, dimension)), *outlines])
        owners, chosen = np.repeat(np.arange(len(outlines)), [len(each) for each in outlines]), list[int]()
        gaps = np.full(len(places), np.inf)
        while len(chosen) < SITES[dimension] and gaps.max(initial=0) > 3:
            chosen.append(int(gaps.argmax()))
            gaps = np.minimum(gaps, np.linalg.norm(places - places[chosen[-1]], axis=1))
        return cls(places[chosen], tuple(label_map.segments[k] for k in owners[chosen]))

    def on(self, drawn: LabelMap, warp: Warp, frame: tuple[int, ...]) -> np.ndarray:
        """The nearest place to each on the outlines that are `drawn` on an image, as stored indices, or NaN."""
        seen, places = in_frame(drawn, warp, frame)[0], np.full(self.points.shape, np.nan)
        for segment in set(self.segments):
            own = same_segment(segment, seen.segments)
            if own and len(outline := _outline(seen.region(own))):
                for k in (k for k, each in enumerate(self.segments) if each == segment):
                    gaps = np.linalg.norm(outline - self.points[k], axis=1)
                    if gaps.min() < FAR * affine.side_of(frame):
                        places[k] = warp(outline[gaps < gaps.min() + 0.3].mean(0, keepdims=True))[0]
        return places


def _outline(region: np.ndarray) -> np.ndarray:
    """The places halfway between a region's pixels and their neighbours outside it."""
    halves = np.eye(region.ndim) / 2
    return np.concatenate([np.argwhere(np.diff(region, axis=axis)) + half for axis, half in enumerate(halves)])


def settled(warp: Warp, points: np.ndarray, offsets: np.ndarray) -> Warp:
    """The warp that takes the frame `points` further by `offsets` in the image, and their surroundings with them."""
    moves, nodes = warp.inverse(warp(points) + offsets) - points, affine.as_points(warp.nodes())
    gaps = np.linalg.norm(points[:, None] - points, axis=-1) + np.diag(np.full(len(points), np.inf))
    reach = 0.6 * min(float(np.median(gaps.min(1))), warp.spacing * max(warp.grid))
    squares = (nodes**2).sum(1)[:, None] - 2 * nodes @ points.T + (points**2).sum(1)
    weights = np.exp(-0.5 * squares / reach**2)
    step = weights @ moves / (weights.sum(1, keepdims=True) + 0.02)
    return warp.after(step.T.reshape(warp.displacement.shape).astype(np.float32)).unfolded()
