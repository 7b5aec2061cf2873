"""Telling from the registration what a file's pixel coordinates mean.

They may be on the stored grid or on the picture as a viewer turns it, and y may run down or up.
"""

from collections.abc import Mapping

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample_inside
from itk_pgreg.model.model import Model

NEAR = 0.04
"""Under the right reading, marks typically lie within this share of the frame's side of their landmarks."""
CLEARLY = 3.0
"""Every other reading must miss by this many times as much."""
ON_OBJECT, OFF_OBJECT = 0.9, 0.5
"""With nothing else to go by: the share of marks on the object under the right reading, and under any other."""
ENOUGH = 4
"""With fewer marks than this, any reading may land on the object by chance."""


def by_landmarks(model: Model, places: Mapping[str, np.ndarray], expected: np.ndarray) -> str | None:
    """The reading under which the marks plainly meet their landmarks, if there is one.

    Parameters
    ----------
    places : for each reading, the marks in the frame ``(images, n, D)``, NaN where absent.
    expected : where the atlas has those landmarks ``(n, D)``, NaN where it does not.
    """
    misses = {reading: _misses(own, expected) / affine.side_of(model.frame) for reading, own in places.items()}
    if not all(map(len, misses.values())):
        return None
    (least, best), (rival, _) = sorted((float(np.median(own)), reading) for reading, own in misses.items())[:2]
    return best if least < NEAR and rival > max(CLEARLY * least, NEAR) else None


def by_object(model: Model, places: Mapping[str, np.ndarray]) -> str | None:
    """The only reading under which the marks lie on the object, if there is one."""
    known = {reading: own[np.isfinite(own[..., 0])] for reading, own in places.items()}
    (rival, _), (share, best) = sorted((_on_object(model, own), reading) for reading, own in known.items())[-2:]
    return best if len(known[best]) >= ENOUGH and share >= ON_OBJECT and rival <= OFF_OBJECT else None


def _misses(places: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """From the atlas's landmark, or else from the same landmark on the image before."""
    others = np.where(np.isfinite(expected), expected, np.concatenate([np.nan * places[:1], places[:-1]]))
    misses = np.linalg.norm(places - others, axis=-1)
    return misses[np.isfinite(misses)]


def _on_object(model: Model, points: np.ndarray) -> float:
    region, inside = sample_inside(model.region[None], points.T / model.schedule.judge.step)
    return float(np.mean(region[0] * inside > 0.1))
