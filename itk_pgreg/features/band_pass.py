"""Local structure, free of exposure and contrast: a band-pass divided by its local energy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, load, store
from itk_pgreg.features.source import FeatureView
from itk_pgreg.imaging.contrast import normalise
from itk_pgreg.imaging.filters import as_volumes, gaussian, gradient, smooth_into
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp


@kernel
def _subtract_blur(values: np.ndarray, inner: np.ndarray, outer: np.ndarray, band: np.ndarray) -> None:
    blurred, count = np.empty_like(band), band.size
    smooth_into(values, inner, np.intp(1), band)
    smooth_into(band, outer, np.intp(1), blurred)
    for i in range(0, count, LANES):
        store(band, i, count - i, load(band, i, count - i) - load(blurred, i, count - i))


@dataclass(frozen=True, kw_only=True)
class BandPass:
    """A `FeatureSource` that filters a picture after warping it. Lengths are pixels of the view.

    Attributes
    ----------
    inner, outer : the first blur, and the further one that is taken from it.
    energy, floor, sparse : the reach of the local energy, and the rest as for `normalise`.
    slope : if above 0, the weight of the grey band's slopes as further channels. They make a patch more distinctive.
    """

    inner: float
    outer: float
    energy: float
    floor: float
    sparse: bool
    slope: float = 0.0
    finest: ClassVar[int] = 1
    weight: ClassVar[float] = 1.0

    def prepare(self, picture: Picture) -> Picture:
        """The pyramid is all that it needs."""
        return replace(picture, uncut=None)

    def view(self, prepared: Picture, warp: Warp, shape: Sequence[int], step: float) -> FeatureView:
        values, inside = warp.view(prepared, shape, step)
        return FeatureView(self.describe(values, inside), inside)

    def derived_channels(self, dimension: int) -> int:
        return dimension if self.slope else 0

    def describe(self, values: np.ndarray, inside: np.ndarray) -> np.ndarray:
        band = np.empty(values.shape, np.float32)
        _subtract_blur(as_volumes(values), gaussian(self.inner), gaussian(self.outer), as_volumes(band))
        if self.slope:
            band = np.concatenate([band, np.float32(self.slope) * gradient(band[:1])[:, 0]])
        return normalise(band, inside, self.energy, self.floor, self.sparse)
