"""The numbers that give a gallery's arrays their meaning.

A gallery keeps its recipe, and describes every query and every added image by it, whatever the defaults are.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class WorkingSize:
    """How a pattern is cut out, and how large it is made."""

    body_pixels: int = 180**2
    """The area of a body that has a mask."""
    frame_pixels: int = 420**2
    """The area of a photograph in which the body may be only a part."""
    most_enlargement: float = 2.0
    any_backdrop: bool = True
    """Whether a busy backdrop is removed too, and the halo that blur leaves on a plain one."""
    edge: float = 0.02
    """The margin of a body that is left out, as a share of the root of its area."""
    glare: float = 1.0
    """Glare is whiter than the skin by this many times the pattern's contrast. With 0, glare stays."""


@dataclass(frozen=True)
class SpotRecipe(WorkingSize):
    """How spots are found and coded."""

    small_spot: float = 2.3
    """The scale, in pixels, at which the smaller spots of a pattern are best seen."""
    fewest_spots: int = 250
    pixels_per_spot: int = 350
    surround: float = 6.0
    """The reach in pixels of the local mean and contrast."""
    local_contrast: float = 0.3
    """The share of contrast that is taken locally."""
    finest_scale: float = 1.2
    octaves: int = 3
    steps: int = 3
    radii: tuple[float, ...] = (1.7, 3.0, 4.5, 6.1, 8.0)
    """The rings of a descriptor, in units of its spot's scale."""
    ring_blur: tuple[float, ...] = (-1.0, -0.5, 0.0, 0.5, 1.2)
    """In steps of scale. Outer rings move more when the skin stretches, so they are blurred more."""
    angles: int = 24
    harmonics: int = 8
    facing_harmonics: float = 3.0
    """The deviation of the Gaussian that weighs the harmonics when a spot's brightest direction is sought."""
    power: float = 0.6
    """A root of the grey keeps one strong edge, or glare, from outweighing the rest."""
    polarity: float = 0.15
    """What it counts, on each ring, that a spot is light or dark."""
    code_scale: float = 300.0
    """The length of a descriptor once it is rounded to bytes."""

    @property
    def sigmas(self) -> np.ndarray:
        """The scales of one octave. Spots are found on all but the first and the last."""
        return self.finest_scale * 2 ** (np.arange(self.steps + 2) / self.steps)

    @property
    def code_length(self) -> int:
        return 2 * self.harmonics * len(self.radii)


@dataclass(frozen=True)
class StripRecipe(WorkingSize):
    """How a body is straightened, and which responses of its strip the principal axes combine."""

    any_backdrop: bool = False
    edge: float = 0.0
    glare: float = 0.0
    """The paper has none of these three steps."""
    shape: tuple[int, int] = (128, 40)
    trunk: float = 0.5
    """The trunk is where the body has at least this share of its greatest width. Limbs and tail are thinner."""
    width_quantile: float = 0.75
    """Of the body's widths along its midline, the one that fills the strip."""
    slimmest: float = 5.0
    """The length over the width of a body whose outline is not known."""
    texture: tuple[float, float, float, float] = (0.8, 3.5, 4.0, 0.3)
    """The arguments of `comparison.texture`."""
    scales: tuple[int, ...] = (2, 3, 5)
    """Of the Gaussian derivatives."""
