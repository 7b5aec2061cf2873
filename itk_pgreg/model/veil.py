"""Hiding what is not the object's own, such as a name that is burnt into a film.

Every picture that is kept, and every mean or mode, is made of images seen through their veils. A veil is an array at
the judge's level, from 1 where the image is seen to 0 where it is hidden. It blanks whole patches, since a letter that
is only dimmed can still be read against a flat ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy import ndimage

from itk_pgreg.compute.workers import Workers
from itk_pgreg.groupwise.group import Group
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.transforms.warp import Warp

WITNESSES = 3
"""Fewer images than this cannot make their detail usual, nor can fewer than a third of the set."""
EXAMPLES = 32
"""What is usual is learnt from this many images."""
UNUSUAL = 2.0
"""Detail is hidden where it is this many times as strong as is usual there."""
UNSHARED = 1.5
"""No detail is usual that exceeds the mean image's by more than this."""
LETTERING = 3.0
"""A patch that is filled with detail this many times as strong as the object's edges is print."""


def _enough(count: int) -> int:
    return max(WITNESSES, count // 3)


def detail_of(values: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The strength of the fine detail in `values` ``(channels, *shape)``. Its mean over the `region` is 1."""
    strength = np.sqrt(smooth(energy_of(values - smooth(values, 0.7)), 1.25)[0])
    return strength * np.float32(region.sum() / (np.vdot(strength, region) + 1e-9))


def detail_limit(details: Sequence[np.ndarray], of_mean: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The strongest detail that an image may show at each place, from the set's `details` and its mean's.

    It is 0 on print that many films have in one place. An edge may be as strong, but is too thin to fill a patch.
    """
    rank = max(len(details) - _enough(len(details)), 0)
    usual = np.sort(np.stack(details, -1))[..., rank]
    printed = ndimage.minimum_filter(usual, 5) > LETTERING * np.percentile(usual[region >= 0.5 * region.max()], 90)
    allowed = smooth(ndimage.maximum_filter(np.minimum(usual, UNSHARED + of_mean), 3)[None], 1.0)[0]
    return np.float32(UNUSUAL) * allowed * ~ndimage.maximum_filter(printed, 13)


def veil_of(detail: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return np.clip(1 - 6 * smooth((detail > limit)[None], 2.0)[0], 0, 1)


def filled(grey: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """`grey` where it is `seen`, and elsewhere a smooth continuation of that."""
    if seen.min() >= 1 or grey.size == 1:
        return grey * (seen > 0)
    total, weight = smooth(np.stack([grey * seen, seen]), 2.0, step=4)
    around = filled(total / (weight + np.float32(1e-9)), np.minimum(4 * weight, 1))
    return seen * grey + (1 - seen) * spread(around, grey.shape, 0.25)


@dataclass(frozen=True)
class VeiledGroup:
    """A registered group and its `veils`. Each array holds every `step`-th pixel of the frame."""

    group: Group
    step: int
    limit: np.ndarray
    veils: Sequence[np.ndarray]
    greys: Sequence[np.ndarray]

    @classmethod
    def of(cls, group: Group, region: np.ndarray, stamps: np.ndarray, step: int, workers: Workers) -> VeiledGroup:
        """The `stamps` of each image are hidden, and where many lie, no image may show any detail."""

        def look(picture: Picture, warp: Warp) -> tuple[np.ndarray, np.ndarray]:
            values = warp.view(picture.shown, region.shape, step)[0]
            return values, detail_of(values, region)

        views, details = zip(*workers.map(look, group.pictures, group.warps))
        trusted = np.flatnonzero(group.shares)[:EXAMPLES]
        of_mean = detail_of(np.sum([views[k] for k in trusted], 0), region)
        limit = detail_limit([details[k] for k in trusted], of_mean, region)
        limit *= stamps.sum(0) < _enough(len(stamps))
        veils = workers.map(lambda detail, stamp: veil_of(detail, limit * ~stamp), details, stamps)
        return cls(group, step, limit, veils, [view[0] for view in views])

    def seen(self, image: int, inside: np.ndarray, step: int) -> np.ndarray:
        """The `inside` mask of an image's view at every `step`-th pixel, less what its veil hides."""
        seen = spread(self.veils[image], inside.shape, step / self.step)
        seen *= inside
        return seen

    def full_size(self, image: int) -> tuple[np.ndarray, np.ndarray]:
        """An image's grey in the frame, and where it is seen."""
        values, inside = self.group.warps[image].view(self.group.pictures[image].shown, self.group.frame)
        return values[0], self.seen(image, inside, 1)

    def through(self, image: int, warp: Warp) -> tuple[np.ndarray, np.ndarray]:
        """The same at the veil's step, and through another `warp`."""
        own, veil = self.group.warps[image], self.veils[image]
        values, inside = warp.view(self.group.pictures[image].shown, veil.shape, self.step)
        nodes = own.undisplace(affine.apply_to_field(np.linalg.inv(own.affine), warp.positions()))
        places = spread(nodes / self.step, veil.shape, self.step / warp.spacing)
        return values[0], inside * sample(veil[None], places)[0]
