"""What a user may add to the images."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.starts.from_landmarks import StartMarks, marked_images


@dataclass(frozen=True)
class Supervision:
    """Images go by their names, and points are stored indices.

    Attributes
    ----------
    reference : the image to take parts from.
    mask : a region of interest on it.
    marks : each marked image's points for the start, ``(landmarks, D)`` and NaN where absent.
    rough : the marks stand for transforms that may be no better than affine.
    mirror : they may show that an image is mirrored.
    """

    reference: str | None = None
    mask: Picture | None = None
    marks: Mapping[str, np.ndarray] = field(default_factory=dict)
    rough: bool = False
    mirror: bool = True

    def landmarks_on(self, names: Mapping[str, object]) -> np.ndarray:
        """The numbers of the landmarks that any of these images has."""
        placed = [np.isfinite(points[:, 0]) for name, points in self.marks.items() if name in names]
        return np.flatnonzero(np.any(placed, 0)) if placed else np.zeros(0, int)

    def keeping(self, landmarks: np.ndarray) -> Supervision:
        """With only these landmarks."""
        return replace(self, marks={name: points[landmarks] for name, points in self.marks.items() if len(landmarks)})

    def points_on(self, name: str, picture: Picture) -> np.ndarray:
        """An image's marks as indices of its picture. Some image must have marks."""
        none = np.full_like(next(iter(self.marks.values())), np.nan)
        return affine.apply(np.linalg.inv(picture.to_stored), self.marks.get(name, none))

    def start_marks(self, name: str, picture: Picture) -> StartMarks | None:
        """If the image has enough marks to start from."""
        if name in self.marks and marked_images(self.marks[name][None])[0]:
            return StartMarks(self.points_on(name, picture), self.rough, self.mirror)
        return None

    def of_image(self, name: str) -> Supervision:
        """All that the fit of one image needs, which is little to send to another machine."""
        return replace(self, mask=None, marks={name: self.marks[name]} if name in self.marks else {})
