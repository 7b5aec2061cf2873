"""A fitted warp extended to all of space, and its forms for ITK."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.transforms.warp import Warp, node_field

INVERSE_SPACING = {2: 2.0, 3: 4.0}
"""About how many frame pixels lie between the nodes of the exported inverse. A volume's file grows fast."""
SHARPEN = 0.52
"""This Gaussian adds an eighth of the second difference."""


@dataclass(frozen=True)
class Mapping:
    """A warp whose displacement fades to nothing around the frame.

    ITK treats a field as zero outside its grid. Fading first keeps the map continuous and one to one out
    to the corners of any image, and the same here as in ITK.
    """

    warp: Warp

    @cached_property
    def _padded(self) -> tuple[Warp, float]:
        """The faded warp, and the place of the frame's origin in its grid."""
        warp = self.warp
        inner = (slice(1, -1),) * len(warp.grid)
        edges = np.linalg.norm(warp.displacement, axis=0)
        edges[inner] = 0
        width = int(2 * edges.max() / warp.spacing) + 2
        displacement = np.pad(warp.displacement, [(0, 0)] + [(width, width)] * len(warp.grid), "linear_ramp")
        shift = affine.matrix(np.eye(len(warp.grid)), -width * warp.spacing)
        return replace(warp, affine=warp.affine @ shift, displacement=displacement).unfolded(0.02), width * warp.spacing

    def to_image(self, points: np.ndarray) -> np.ndarray:
        """Frame indices ``(n, D)`` to image indices."""
        warp, origin = self._padded
        return warp(points + origin)

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Image indices ``(n, D)`` to frame indices."""
        warp, origin = self._padded
        return warp.inverse(points) - origin

    def forward_transform(self, pixel_size: float, to_physical: np.ndarray) -> sitk.CompositeTransform:
        """From an atlas with pixels of `pixel_size` to the physical space that `to_physical` gives the image."""
        warp, origin = self._padded
        field = _field_transform(warp.displacement, warp.spacing, origin, pixel_size)
        return sitk.CompositeTransform([affine_transform(self._linear(pixel_size, to_physical)), field])

    def inverse_transform(self, pixel_size: float, to_physical: np.ndarray) -> sitk.CompositeTransform:
        """The numerical inverse of `forward_transform`."""
        warp, origin = self._padded
        finer = max(4 - len(warp.grid), round(warp.spacing / INVERSE_SPACING[len(warp.grid)]))
        nodes = node_field(tuple((n - 1) * finer + 1 for n in warp.grid), warp.spacing / finer)
        exact = warp.undisplace(nodes) - nodes
        # Straight lines through exact values cut every bend on one side. Sharpening shares the miss between both.
        field = _field_transform(2 * exact - smooth(exact, SHARPEN), warp.spacing / finer, origin, pixel_size)
        return sitk.CompositeTransform([field, affine_transform(np.linalg.inv(self._linear(pixel_size, to_physical)))])

    def _linear(self, pixel_size: float, to_physical: np.ndarray) -> np.ndarray:
        return to_physical @ self.warp.affine @ affine.scaling(1 / pixel_size, len(self.warp.grid))


def affine_transform(matrix: np.ndarray) -> sitk.AffineTransform:
    """An affine map in NumPy's axis order, as a SimpleITK transform."""
    matrix = affine.reverse_axes(matrix)
    return sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist())


def _field_transform(displacement: np.ndarray, spacing: float, origin: float, pixel_size: float) -> sitk.Transform:
    vectors = np.moveaxis(displacement[::-1], 0, -1).astype(float, order="C") * pixel_size
    field = sitk.GetImageFromArray(vectors, isVector=True)
    field.SetSpacing([spacing * pixel_size] * len(displacement))
    field.SetOrigin([-origin * pixel_size] * len(displacement))
    return sitk.DisplacementFieldTransform(field)
