"""An animal cut out of its photograph, at a working size."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample, sample_inside
from itk_pgreg.retrieval.recipes import WorkingSize


@dataclass(frozen=True)
class Pattern:
    """The grey values of a body, 1 to 255, and 0 around it.

    `to_stored` maps an index of `pixels` to an index of the photograph.
    """

    pixels: np.ndarray
    to_stored: np.ndarray

    @classmethod
    def cut_out(cls, picture: Picture, size: WorkingSize, mask: np.ndarray | None = None) -> Pattern:
        """`mask` marks the body on level 0. Without one, a plain backdrop is removed if there is one."""
        mask = body_on_backdrop(picture.levels[0]) if mask is None else mask
        if not mask.any():
            raise InputError("blank: its mask is empty")
        area = size.frame_pixels if mask.all() else size.body_pixels
        step = max(np.sqrt(mask.sum() / area), 1 / size.most_enlargement)
        spans = np.array([np.flatnonzero(mask.any(axis))[[0, -1]] for axis in (1, 0)])
        shape = np.maximum(np.ptp(spans, axis=1) / step + 1, 2).astype(int)
        to_picture = affine.matrix(step * np.eye(2), spans[:, 0])
        grey = picture.with_channels(1).view_affine(to_picture, shape.tolist())[0][0]
        inside = sample(mask[None], affine.grid_field(to_picture, shape.tolist()))[0] > 0.99
        values = grey[inside]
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


def body_on_backdrop(image: np.ndarray) -> np.ndarray:
    """The one large thing that lies on a backdrop of a single colour. If there is no such thing, everything."""
    everything = np.ones(image.shape[1:], bool)
    rim = np.concatenate([image[:, 0], image[:, -1], image[:, :, 0], image[:, :, -1]], 1)
    colour = np.median(rim, 1)
    scatter = np.median(np.abs(rim - colour[:, None]).max(0))
    if scatter > 0.03:
        return everything
    differs = (np.abs(image - colour[:, None, None]) > 4 * scatter + 0.01).any(0)
    labels, count = ndimage.label(differs)
    sizes = np.bincount(labels[differs], minlength=count + 2)
    # Many separate things are spots on plain skin, not a body on a backdrop.
    if sizes.max() < max(0.7 * sizes.sum(), 0.005 * labels.size):
        return everything
    body = labels == sizes.argmax()
    # Skin that happens to have the backdrop's colour leaves holes; the gap inside a curled tail is far larger.
    gaps, _ = ndimage.label(~body)
    return (np.bincount(gaps.ravel()) < 0.02 * sizes.max())[gaps] | body


def blur_inside(layers: np.ndarray, sigma: float) -> np.ndarray:
    """The local mean of the grey layer over the body alone, so that its outline is no edge."""
    grey, weight = smooth(layers, sigma)
    return grey / (weight + np.float32(1e-4))
