"""Posing a whole set: a reference chosen from the data, a common frame, and each image's place in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.source import FeatureSource, posed_view
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.affine import side_of
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pose.search import Poses, Shading, SketchFinder, alike, turns, usual_turns, view_posed
from itk_pgreg.pose.sketch import SKETCHERS

SIDE = {2: 432, 3: 73}
"""The object's side in the frame, unless the images hold far less."""
ENLARGE = 1.7
"""Parts are sought at half size, so a small image is enlarged, or its detail would be lost to them."""
MARGIN = 0.05
AGREED = 0.3
"""The object is where the mean sketch has this share of its greatest strength."""
TRIALS, JURY = 6, 24


@dataclass(frozen=True)
class PosedSet:
    """A set brought into one frame by similarity maps.

    Attributes
    ----------
    pictures : with their polarity set to the majority's.
    poses : ``(images, D + 1, D + 1)``, from frame indices to each picture.
    frame : the frame's shape.
    typical : image numbers, the most typical first. The first is the reference.
    """

    pictures: Sequence[Picture]
    poses: np.ndarray
    frame: tuple[int, ...]
    typical: np.ndarray

    def subset(self, images: np.ndarray) -> PosedSet:
        """Only the `images`, which are in rising order."""
        typical = np.searchsorted(images, self.typical[np.isin(self.typical, images)])
        return PosedSet([self.pictures[k] for k in images], self.poses[images], self.frame, typical)

    def view(self, image: int, step: float) -> tuple[np.ndarray, np.ndarray]:
        """An image's values and inside mask at every `step`-th index of the frame."""
        return view_posed(self.pictures[image], self.poses[image], self.frame, step)

    def features(self, source: FeatureSource, image: int, step: float) -> np.ndarray:
        """Its features there."""
        return posed_view(source, self.pictures[image], self.poses[image], self.frame, step)


def pose_set(
    pictures: Sequence[Picture], workers: Workers, reference: int | None = None, mirror: bool = True
) -> PosedSet:
    """Pose every picture against the best of a few trial images, then against the mean of the best half."""
    dimension = len(pictures[0].shape)
    sketch, all_turns, jury = SKETCHERS[dimension], turns(dimension, mirror), pictures[:JURY]
    drawings = workers.map(_own_sketch, pictures[:TRIALS])
    trials = workers.map(partial(SketchFinder(sketch, drawings, all_turns), every=2), jury)
    winner = int(np.median([[poses.scores.max() for poses in row] for row in trials], 0).argmax())
    matrices, scores = _choose([row[winner] for row in trials])
    matrices, cells = _common_frame(jury, matrices, scores, drawings[winner].shape[1:])
    best = np.argsort(-scores)[: (len(scores) + 1) // 2]
    mean = np.mean([sketch(jury[k], matrices[k], cells) for k in best], 0)
    fill = np.median([affine.scale_of(matrices[k]) * sketch.cells / jury[k].side for k in best])
    matrices, scores = _choose(
        [row[0] for row in workers.map(SketchFinder(sketch, [mean], all_turns, float(fill)), pictures)]
    )
    matrices, cells = _common_frame(pictures, matrices, scores, cells)

    extent = np.array(cells) - 1.0
    frame, to_cells = frame_around(extent / 2, extent, float(np.median([affine.scale_of(m) for m in matrices])))
    poses = matrices @ to_cells
    pictures = _with_polarity(pictures, poses, frame, workers)
    typical = np.argsort(-scores, kind="stable")
    if reference is not None:
        typical = np.r_[reference, typical[typical != reference]]
    return PosedSet(pictures, poses, frame, typical)


def frame_around(centre: np.ndarray, extent: np.ndarray, scale: float) -> tuple[tuple[int, ...], np.ndarray]:
    """A frame for a box whose units are typically `scale` picture pixels, and the map from it to those units."""
    side = SIDE[len(extent)]
    zoom = np.clip(ENLARGE * scale * side_of(extent), side / 2.5, side) / side_of(extent)
    frame = 8 * np.ceil(zoom * (extent + 2 * MARGIN * side_of(extent)) / 8).astype(int) + 1
    return tuple(frame.tolist()), affine.matrix(np.eye(len(extent)) / zoom, centre - (frame - 1) / 2 / zoom)


def _own_sketch(picture: Picture) -> np.ndarray:
    dimension = len(picture.shape)
    size = picture.side / SKETCHERS[dimension].cells
    return SKETCHERS[dimension](
        picture, affine.scaling(size, dimension), np.ceil(np.array(picture.shape) / size).astype(int)
    )


def _choose(found: Sequence[Poses]) -> tuple[np.ndarray, np.ndarray]:
    """Each image's likeliest pose, and its score."""
    scores = np.array([poses.scores for poses in found])
    best = (scores * usual_turns(found)).argmax(1)
    return np.array([poses.matrices[k] for poses, k in zip(found, best)]), scores[np.arange(len(best)), best]


def _common_frame(
    pictures: Sequence[Picture], matrices: np.ndarray, scores: np.ndarray, cells: Sequence[int]
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Turn the frame to lie as most images do, and fit it to where they agree that there is an object."""
    dimension, sketch, found = len(cells), SKETCHERS[len(cells)], affine.turn_of(matrices)
    handed = np.linalg.det(found) > 0
    votes = alike(found, found).sum(1) * (handed == (handed.mean() >= 0.5))
    usual = affine.matrix(found[alike(found, found)[votes.argmax()]].mean(0))
    turn, radius = affine.turn_of(usual).T, int(0.7 * max(cells))
    matrices = matrices @ affine.matrix(turn, (np.array(cells) - 1) / 2 - turn @ np.full(dimension, radius))
    best, window = np.argsort(-scores)[: max(2, min(len(scores) // 2, JURY))], (2 * radius + 1,) * dimension
    mean = np.mean([sketch(pictures[k], matrices[k], window) for k in best], 0)
    seen = np.mean([pictures[k].view_affine(matrices[k], window)[1] for k in best], 0)
    strength = np.sqrt(smooth(energy_of(mean), 0.8)[0])
    near = smooth((strength > AGREED * np.percentile(strength, 98))[None], 1.0)[0] > 0.1
    places = np.argwhere(near & (seen >= 0.5))
    if not len(places):
        places = affine.corners(window).astype(int)
    low, size = places.min(0), np.maximum(np.ptp(places, axis=0) + 2, 4)
    zoom = sketch.cells / side_of(size)
    return matrices @ affine.matrix(np.eye(dimension) / zoom, low - 0.5), tuple(np.round(size * zoom).astype(int) + 1)


def _with_polarity(
    pictures: Sequence[Picture], poses: np.ndarray, frame: Sequence[int], workers: Workers
) -> list[Picture]:
    """Invert the pictures whose broad shading opposes the majority's: the signs of the first principal component."""
    rows = np.array(workers.map(partial(Shading.usual(len(frame)), frame=frame), pictures, poses))
    loading = np.linalg.eigh(rows @ rows.T)[1][:, -1]
    loading *= 1 if (loading > 0).mean() >= 0.5 else -1
    return [replace(picture, inverted=bool(sign < 0)) for picture, sign in zip(pictures, loading)]
