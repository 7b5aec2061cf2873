"""The one thing that a single photograph shows before a busy ground, whether or not the frame cuts it."""

import numpy as np

from itk_pgreg.foreground.outline import Palette, chance_of, outline, rim_of, vivid
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.regions import main_regions
from itk_pgreg.imaging.sampling import sample

PIXELS = 12_000
"""The figure is sought at this size, at which its spots matter little."""
SMALLEST, LARGEST = 0.03, 0.97
FOREIGN = 0.28
"""The ground's colour lies this far from any shade of the figure's, as a share of the figure's brightness."""
TOLD = 0.5
"""A pixel's colour gives at least this share of the information on whether it is the figure's."""


def figure_of(picture: Picture) -> np.ndarray | None:
    """Its mask on level 0, or None if the colours show no ground, as in a close crop of skin."""
    step = max(1.0, np.sqrt(np.prod(picture.shape) / PIXELS))
    shape = [int((n - 1) / step) + 1 for n in picture.shape]
    if picture.channels == 1 or min(shape) < 12:
        return None
    image = picture.view_affine(affine.scaling(step, 2), shape)[0]
    palette = Palette(smooth(vivid(image), 1.2))
    masks = [outline(image), *_from_the_middle(palette)]
    masks = [mask for mask in masks if SMALLEST < mask.mean() < LARGEST and _foreignness(image, mask) > FOREIGN]
    told = [_told_by_colour(palette, mask) for mask in masks]
    if max(told, default=0) < TOLD:
        return None
    places = affine.grid_field(affine.scaling(1 / step, 2), picture.shape)
    return sample(smooth(masks[np.argmax(told)][None].astype(np.float32), 0.8), places)[0] > 0.5


def _from_the_middle(palette: Palette) -> list[np.ndarray]:
    """A wide and a narrow guess at what is commoner in the middle than outside, each free to spread to the rim."""
    shape = palette.colours.shape
    radii = sum((2 * axis / np.float32(n - 1) - 1) ** 2 for axis, n in zip(np.indices(shape, np.float32), shape))
    wide = smooth(palette.log_ratio(np.exp(-radii / 0.18), np.clip(radii - 0.6, 0, 1))[None], 3.0)[0]
    narrow = smooth(palette.log_ratio(np.exp(-radii / 0.3), rim_of(shape))[None], 1.5)[0] - 1
    masks = []
    for odds in wide, narrow:
        for _ in range(4):
            chance = chance_of(4 * odds)
            odds = smooth((palette.log_ratio(chance, 1 - chance) + 0.3 - 0.4 * radii)[None], 2.5)[0]
        masks.append(main_regions(odds > 0))
    return masks


def _foreignness(image: np.ndarray, mask: np.ndarray) -> float:
    """Spots and flanks are darker shades of the skin, so such a ground may be more of the same animal."""

    def off_shades(own: np.ndarray, other: np.ndarray) -> float:
        light = own[:, own[0] >= np.median(own[0])].mean(1)
        squared = light @ light + 1e-9
        shades = light[:, None] * np.clip(light @ other / squared, 0, 1.2)
        return float(np.median(np.linalg.norm(other - shades, axis=0)) / np.sqrt(squared))

    colours = vivid(image)
    figure, ground = colours[:, mask], colours[:, ~mask]
    # A few large spots on coloured skin are a dark figure too. A pale, colourless ground is no skin.
    is_coloured = np.linalg.norm(np.median(ground[1:], 1)) > 0.7 * np.median(ground[0])
    return min(off_shades(figure, ground), off_shades(ground, figure) if is_coloured else np.inf)


def _told_by_colour(palette: Palette, mask: np.ndarray) -> float:
    """The mutual information of a pixel's colour and its side of the outline, over the entropy of the side."""
    counts = np.array([np.bincount(palette.colours[side], minlength=len(palette.likeness)) for side in (mask, ~mask)])
    joint, sides = counts @ palette.likeness + 1e-9, np.array([[mask.mean()], [1 - mask.mean()]])
    joint *= sides / joint.sum(1, keepdims=True)
    return float((joint * np.log(joint / (sides * joint.sum(0)))).sum() / -(sides * np.log(sides)).sum())
