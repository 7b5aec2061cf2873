"""A semi-exhaustive search for a whole object, over turns, mirrors, scales and shifts."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itk_pgreg.features.defaults import first_source
from itk_pgreg.features.source import FeatureSource, posed_view
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.affine import side_of
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.correlation import correlate
from itk_pgreg.imaging.filters import reduced_shape
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pose.sketch import SKETCHERS, Sketcher, turned

ANGLES = 24
USUAL_ODDS = 1.2
ZOOMS = {2: 2.0 ** (np.arange(-5, 7) / 6), 3: 2.0 ** (np.arange(-2, 3) / 6)}
"""The sizes of an object, relative to the usual one, are the inverses of these."""
SECOND = 0.5
"""A second object scores at least this share of what the first does."""
Ball = tuple[np.ndarray, float]


def turns(dimension: int, mirror: bool) -> np.ndarray:
    """The orthogonal maps to try, the identity first. A volume's header orients it, so it only tilts."""
    if dimension == 2:
        proper = [affine.rotation(2 * np.pi * k / ANGLES, 2) for k in range(ANGLES)]
    else:
        planes = itertools.combinations(range(dimension), 2)
        proper = [np.eye(dimension)] + [affine.rotation(a, dimension, p) for p in planes for a in (-0.3, 0.3)]
    flip = np.diag([1.0] * (dimension - 1) + [-1.0])
    return np.array(proper + [turn @ flip for turn in proper] * mirror)


@dataclass(frozen=True)
class Poses:
    """The best pose of an image under each turn.

    Attributes
    ----------
    matrices : ``(turns, D + 1, D + 1)``, from what was sought to the picture.
    scores : ``(turns,)`` correlations.
    """

    matrices: np.ndarray
    scores: np.ndarray


class SketchFinder:
    """Finds sketches in pictures. All turns of all sketches meet all windows in one correlation."""

    def __init__(
        self, sketcher: Sketcher, drawings: Sequence[np.ndarray], turns: np.ndarray, fill: float = 1.0
    ) -> None:
        """`fill` is the share of a picture's side that the sketched object usually takes."""
        self.sketcher, self.turns, self.fill = sketcher, turns, fill
        self.centres = np.array([(np.array(d.shape[1:]) - 1) / 2 for d in drawings])
        radius = int(np.ceil(self.centres.max()))
        rows = np.array([turned(d, turn, radius) for d in drawings for turn in turns])
        self.rows = rows / (np.sqrt((rows**2).sum(tuple(range(1, rows.ndim)), keepdims=True)) + 1e-9)
        self.window = np.ones_like(rows[:1, :1])

    def __call__(self, picture: Picture, every: int = 1, avoid: Ball | None = None) -> list[Poses]:
        """The poses of each sketch in `picture`, trying `every` so many of the sizes, with no centre in `avoid`."""
        dimension = len(picture.shape)
        sizes = picture.side * self.fill / self.sketcher.cells / ZOOMS[dimension][every - 1 :: every]
        scores, centres = map(np.array, zip(*(self._scan(picture, size, avoid) for size in sizes)))
        best, rows = scores.argmax(0), np.arange(len(self.rows))
        linear = np.tile(self.turns, (len(self.centres), 1, 1)) * sizes[best, None, None]
        matrices = np.tile(np.eye(dimension + 1), (len(rows), 1, 1))
        own = np.repeat(self.centres, len(self.turns), 0)
        matrices[:, :-1, :-1], matrices[:, :-1, -1] = linear, centres[best, rows] - np.einsum("nab,nb->na", linear, own)
        count = len(self.centres)
        return [Poses(m, s) for m, s in zip(np.split(matrices, count), np.split(scores[best, rows], count))]

    def _scan(self, picture: Picture, size: float, avoid: Ball | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best score and centre, with cells of `size` pixels."""
        dimension = len(picture.shape)
        shape = [max(math.ceil(n / size), 3) for n in picture.shape]
        drawing = self.sketcher(picture, affine.scaling(size, dimension), shape)
        low = [min(n // 3, self.sketcher.cells // 3) for n in shape]  # the object's centre is not at the film's edge
        high, energy = [n - margin for n, margin in zip(shape, low)], energy_of(drawing)
        # Half of the norm is the whole picture's: a pose should also account for what is in the picture.
        power = np.sqrt(correlate(self.window, energy, low, high)[0] * energy.sum())
        factors = 1 / np.sqrt(power.ravel() + 1e-9)
        centres = size * (affine.as_points(np.indices(power.shape)) + low)
        if avoid:
            factors[np.linalg.norm(centres - avoid[0], axis=1) < avoid[1]] = 0
        scores = correlate(self.rows, drawing, low, high).reshape(len(self.rows), -1) * factors
        best = scores.argmax(1)
        return scores[np.arange(len(best)), best], centres[best]


def alike(turns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """``(turns, others)``: whether two orthogonal maps are within 35 degrees, and of one handedness."""
    return np.einsum("iab,jab->ij", turns, others) > turns.shape[-1] - 2 * (1 - np.cos(np.radians(35)))


def usual_turns(found: Sequence[Poses]) -> np.ndarray:
    """A factor for each turn's score: a turn that is rare in the set needs clearly better evidence."""
    tried = affine.turn_of(found[0].matrices)
    common = alike(tried, tried[[poses.scores.argmax() for poses in found]]).mean(1)
    return USUAL_ODDS ** (common / common.max() - 1)


def view_posed(picture: Picture, pose: np.ndarray, frame: Sequence[int], step: float) -> tuple[np.ndarray, np.ndarray]:
    """Values and inside mask at every `step`-th index of a frame that `pose` maps to the picture."""
    return picture.view_affine(pose @ affine.scaling(step, len(frame)), reduced_shape(frame, step))


@dataclass(frozen=True)
class Shading:
    """The broad light and dark of a posed picture: a `source`'s features on a grid of `cells` a side."""

    source: FeatureSource
    cells: float

    @classmethod
    def usual(cls, dimension: int) -> Shading:
        """Coarse enough to need no closer fit than a pose."""
        return cls(first_source(dimension), 1.5 * SKETCHERS[dimension].cells)

    def __call__(self, picture: Picture, pose: np.ndarray, frame: Sequence[int]) -> np.ndarray:
        """As a unit vector."""
        row = posed_view(self.source, picture, pose, frame, side_of(frame) / self.cells).ravel()
        return row / (np.linalg.norm(row) + 1e-9)


@dataclass(frozen=True)
class PoseModel:
    """Finds an atlas's object in any picture.

    Attributes
    ----------
    drawing : the `sketcher`'s mean sketch, whose cells are `cell` frame pixels apart from index 0.
    fill : the share of a picture's side that the frame usually takes.
    mean_shading : by the rule of `shading`. It tells the polarity.
    turns, odds : the orthogonal maps to try, and a factor for the score of each.
    """

    sketcher: Sketcher
    drawing: np.ndarray
    cell: float
    fill: float
    shading: Shading
    mean_shading: np.ndarray
    turns: np.ndarray
    odds: np.ndarray

    @classmethod
    def learn(cls, pictures: Sequence[Picture], poses: np.ndarray, frame: Sequence[int], mirror: bool) -> PoseModel:
        """From pictures whose `poses`, from the frame to each, are known."""
        dimension = len(frame)
        sketcher, shading, tried = SKETCHERS[dimension], Shading.usual(dimension), turns(dimension, mirror)
        cell = side_of(frame) / sketcher.cells
        cells, to_frame = reduced_shape(frame, cell), affine.scaling(cell, dimension)
        drawing = np.mean([sketcher(picture, pose @ to_frame, cells) for picture, pose in zip(pictures, poses)], 0)
        fill = np.median([affine.scale_of(m) * side_of(frame) / p.side for p, m in zip(pictures, poses)])
        common = alike(tried, affine.turn_of(poses)).mean(1)
        shade = np.mean([shading(picture, pose, frame) for picture, pose in zip(pictures, poses)], 0)
        odds = USUAL_ODDS ** (common / max(common.max(), 1e-9) - 1)
        return cls(sketcher, drawing, cell, float(fill), shading, shade, tried, odds)

    @property
    def mirror(self) -> bool:
        """Whether a pose may be mirrored."""
        return bool((np.linalg.det(self.turns) < 0).any())

    def unmirrored(self) -> PoseModel:
        plain = np.linalg.det(self.turns) > 0
        return replace(self, turns=self.turns[plain], odds=self.odds[plain])

    @cached_property
    def _finder(self) -> SketchFinder:
        return SketchFinder(self.sketcher, [self.drawing], self.turns, self.fill)

    def search(self, picture: Picture, avoid: Ball | None = None) -> Poses:
        """The best pose from the frame to `picture` under each turn."""
        found = self._finder(picture, avoid=avoid)[0]
        return Poses(found.matrices @ affine.scaling(1 / self.cell, len(picture.shape)), found.scores)

    def ranked(self, found: Poses) -> np.ndarray:
        """The clearly different poses among those `found`, the likeliest first."""
        near, best = alike(self.turns, self.turns), list[int]()
        for turn in np.argsort(-found.scores * self.odds):
            if not near[turn, best].any():
                best.append(turn)
        return found.matrices[best]

    def opposes(self, picture: Picture, pose: np.ndarray, frame: Sequence[int]) -> bool:
        """Whether a posed picture is dark where the set is light."""
        return bool(self.shading(picture, pose, frame) @ self.mean_shading < 0)

    def apart_from(self, picture: Picture, centre: np.ndarray, distance: float) -> np.ndarray | None:
        """The best pose at least `distance` from a `centre` in `picture`, if it is nearly as good as any."""
        found = self.search(picture, (centre, distance))
        if found.scores.max() < SECOND * self._finder(picture, every=2)[0].scores.max():
            return None
        return found.matrices[found.scores.argmax()]
