"""Redrawing an image as its object alone: a strong outline around faint inner detail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import ndimage

from itk_pgreg.compute.workers import Workers
from itk_pgreg.foreground.outline import outline, rim_of, vivid
from itk_pgreg.foreground.scene import WITNESSES, cover_share, empty_scene, intrusion, lit_like, shows, still_images
from itk_pgreg.foreground.swatches import Swatches
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.imaging.picture import Picture, pyramid
from itk_pgreg.imaging.sampling import sample

TRIALS = 6
COVERS = 0.5
CRISP = 0.03
"""An outline is real if the colour changes this much in a pixel across it, where the grey spans 1."""


@dataclass(frozen=True)
class Foreground:
    """Cuts an object out of its ground.

    Attributes
    ----------
    scene : what all the images have behind it, if they share that. It may hold names, so it is never written.
    swatches : what a model keeps in its place.
    pixels : the outline is sought, and the scene kept, on the first level of the pyramid with no more than this.
    detail : the contrast left to the inside. Features are normalised locally, so away from the outline it still counts.
    """

    scene: np.ndarray | None = None
    swatches: Swatches | None = None
    pixels: int = 160_000
    detail: float = 0.25

    @classmethod
    def for_fixed_scene(cls, pictures: Sequence[Picture], workers: Workers) -> Foreground | None:
        """None unless an object moves before one scene."""
        still = still_images([picture.levels[cls()._level(picture)] for picture in pictures])
        if not still:
            return None
        found = cls(scene := empty_scene(still))

        def covers(image: np.ndarray) -> bool:
            return cover_share(vivid(lit_like(image, scene) - scene), found._mask(image)) > COVERS

        covered = np.mean(workers.map(covers, still[:TRIALS])) > 0.5
        return found if covered and found.finds_outlines(pictures, workers) else None

    def finds_outlines(self, pictures: Sequence[Picture], workers: Workers) -> bool:
        return bool(np.median(workers.map(self._crispness, pictures[:TRIALS])) > CRISP)

    def __call__(self, picture: Picture) -> Picture:
        level = self._level(picture)
        places = affine.grid_field(affine.scaling(0.5**level, len(picture.shape)), picture.shape)
        mask = np.clip(2.5 * sample(smooth(self._mask(picture.levels[level])[None], 0.8), places) - 0.75, 0, 1)
        inside = (picture.levels[0] * mask).mean(tuple(range(1, mask.ndim)), keepdims=True) / (mask.mean() + 1e-6)
        image = np.float32(self.detail) * (picture.levels[0] - inside)
        image[0] += np.float32(1 - self.detail)
        return replace(picture, levels=pyramid(image * mask), inverted=False, uncut=picture)

    def without_scene(self, cut: Sequence[Picture] = ()) -> Foreground:
        """With swatches in the scene's place, from the pictures that it has `cut` out or else from the scene alone."""
        if self.scene is None:
            return self
        pairs = [
            (each.shown.levels[level := self._level(each)], each.levels[level][0] > 0.4) for each in cut[:WITNESSES]
        ]
        examples = [pair for pair in pairs if shows(pair[0], self.scene)]
        empty = self.scene, np.zeros(self.scene.shape[1:], bool)
        return replace(self, scene=None, swatches=Swatches.learn(examples or [empty]))

    def _mask(self, image: np.ndarray) -> np.ndarray:
        if self.swatches and (evidence := self.swatches.evidence(image)) is not None:
            # The model was learnt from outlines against the scene, which take in the blurred edge.
            return ndimage.binary_dilation(outline(image, evidence))
        scene = self.scene
        return outline(image, intrusion(image, scene) if scene is not None and shows(image, scene) else None)

    def _crispness(self, picture: Picture) -> float:
        """The typical step across the outline, or 0 for a region that cannot be an object before a ground."""
        mask = self._mask(image := picture.levels[self._level(picture)])
        if not 0.005 < mask.mean() < 0.75 or mask[rim_of(mask.shape)].mean() > 0.3:
            return 0.0
        normals = gradient(smooth(mask[None], 1.5))[:, 0]
        edge = (lengths := np.linalg.norm(normals, axis=0)) > 0.2
        slopes = gradient(smooth(vivid(image), 1.0))[:, :, edge]
        steps = np.linalg.norm(np.einsum("acn,an->cn", slopes, normals[:, edge] / lengths[edge]), axis=0)
        return float(np.percentile(steps, 30)) if len(steps) else 0.0

    def _level(self, picture: Picture) -> int:
        return next(k for k, level in enumerate(picture.levels) if level[0].size <= self.pixels)
