"""An animal cut out of its photograph, at a working size."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample, sample_inside
from itk_pgreg.retrieval.recipes import WorkingSize
from itk_pgreg.retrieval.skin import body_on_backdrop, find_body, without_edge, without_glare


@dataclass(frozen=True)
class Pattern:
    """The grey values of a body, 1 to 255, and 0 around it.

    `to_stored` maps an index of `pixels` to an index of the photograph.
    """

    pixels: np.ndarray
    to_stored: np.ndarray

    @classmethod
    def cut_out(cls, picture: Picture, size: WorkingSize, mask: np.ndarray | None = None) -> Pattern:
        """`mask` marks the body on level 0. Without one, the backdrop is removed if there is one."""
        if mask is None:
            mask = find_body(picture) if size.any_backdrop else body_on_backdrop(picture.levels[0])
        if not mask.any():
            raise InputError("blank: its mask is empty")
        area = size.frame_pixels if mask.all() else size.body_pixels
        step = max(np.sqrt(mask.sum() / area), 1 / size.most_enlargement)
        spans = np.array([np.flatnonzero(mask.any(axis))[[0, -1]] for axis in (1, 0)])
        shape = np.maximum(np.ptp(spans, axis=1) / step + 1, 2).astype(int)
        to_picture = affine.matrix(step * np.eye(2), spans[:, 0])
        colours = picture.view_affine(to_picture, shape.tolist())[0]
        inside = sample(mask[None], affine.grid_field(to_picture, shape.tolist()))[0] > 0.99
        if size.edge:
            inside = without_edge(inside, size.edge)
        values = (without_glare(colours, inside, size.glare) if size.glare and inside.any() else colours[0])[inside]
        if not values.size or not np.ptp(values) > 1e-3:
            raise InputError("blank: the body has no pattern")
        pixels = np.zeros(shape, np.uint8)
        pixels[inside] = 1.5 + (values - values.min()) * (254 / np.ptp(values))
        return cls(pixels, picture.to_stored @ to_picture)

    def reduced(self, factor: float) -> Pattern:
        """With pixels `factor` times as wide."""
        to_own = affine.scaling(factor, 2)
        shape = [max(2, int((n - 1) / factor) + 1) for n in self.pixels.shape]
        grey, inside = self.view(affine.grid_field(to_own, shape), factor)
        pixels = np.where(inside > 0.9, np.clip(255 * grey / np.maximum(inside, 0.9), 1, 255), 0)
        return Pattern(pixels.astype(np.uint8), self.to_stored @ to_own)

    def view(self, field: np.ndarray, step: float) -> np.ndarray:
        """The `layers` at a field of points that lie about `step` apart."""
        values, inside = sample_inside(smooth(self.layers(), round(0.4 * max(step, 1), 1)), field)
        return values * inside

    def layers(self) -> np.ndarray:
        """``(2, *shape)``: grey from 0 to 1, which is 0 outside the body, and the mask."""
        return np.stack([self.pixels * np.float32(1 / 255), self.pixels > 0], dtype=np.float32)


def blur_inside(layers: np.ndarray, sigma: float) -> np.ndarray:
    """The local mean of the grey layer over the body alone, so that its outline is no edge."""
    grey, weight = smooth(layers, sigma)
    return grey / (weight + np.float32(1e-4))
