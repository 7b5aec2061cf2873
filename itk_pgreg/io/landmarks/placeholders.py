"""Coordinates that only fill the place of a point that no one has marked."""

from collections.abc import Sequence

import numpy as np

from itk_pgreg.io.landmarks.frames import PIXEL_FRAMES, Placed, coordinates_of
from itk_pgreg.io.raster import Geometry

_NINES = [10**digits - 1 for digits in range(1, 10)]
_FILLERS = [0, -1, *(-nines for nines in _NINES)]


def are_placeholders(geometry: Geometry, points: Sequence[Placed]) -> np.ndarray:
    """Which of one image's points, all in one frame, are placeholders."""
    coordinates = coordinates_of(points)
    x, y, z = coordinates.T
    present = ~np.isnan(x)
    names = {placed.landmark for placed, there in zip(points, present) if there}
    if len(names) > 1 and not np.ptp(np.nan_to_num(coordinates[present]), axis=0).any():
        return present
    if points[0].frame in PIXEL_FRAMES:
        beyond = np.isin(x, _NINES[2:]) & (x > min(geometry.shape[-2:]))
        return (x == y) & (np.isin(x, _FILLERS) | beyond)
    # One landmark may well lie at the origin of a physical frame, as the anterior commissure does, but not two.
    alike = (x == y) & ((z == x) | (z == 0) | np.isnan(z))
    repeated = [value for value in _FILLERS if (alike & (x == value)).sum() > 1]
    return alike & (np.isin(x, repeated) | np.isin(np.abs(x), _NINES[2:]))
