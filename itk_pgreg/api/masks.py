"""A user's mask, on the working copy of its image."""

import numpy as np

from itk_pgreg.api.resampling import on_grid
from itk_pgreg.core import affine
from itk_pgreg.core.errors import InputError
from itk_pgreg.core.picture import Picture
from itk_pgreg.core.sampling import sample
from itk_pgreg.io.raster import Geometry, Raster


def mask_weights(mask: Raster, picture: Picture, geometry: Geometry, what: str, image: str) -> np.ndarray:
    """From 0 to 1 at each pixel of `picture`: where the mask is neither zero nor NaN. Messages use the two names."""
    marked = np.asarray(np.nan_to_num(on_grid(mask, geometry, what, image)).any(0))[None]
    weights = sample(marked, affine.grid_field(picture.to_stored, picture.shape))[0]
    if not weights.any():
        raise InputError(f"{what}: the mask is empty")
    return weights
