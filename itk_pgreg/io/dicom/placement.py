"""Where the frames of a DICOM file, or the slices of a series, lie in the patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.dicom.header import discreet, functional_groups, numbers, open_dataset, size_of
from itk_pgreg.io.raster import plane_in_space

VOLUME_MODALITIES = ("CT", "MR", "PT")
_PARALLEL = 0.01  # between two direction cosines


@dataclass(frozen=True)
class Planes:
    """The `origins` ``(n, 3)`` of some frames, and the `directions` ``(n, 2, 3)`` of their y and x, as (z, y, x)."""

    origins: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> Planes | None:
        """None unless the header places each of its frames."""
        places, count = functional_groups(dataset, "PlanePositionSequence"), (*size_of(dataset)[0], 1)[2]
        positions = [numbers(group, "ImagePositionPatient", 3) for group in places]
        groups = functional_groups(dataset, "PlaneOrientationSequence")
        turns = [numbers(group, "ImageOrientationPatient", 6) for group in groups]
        # An older image of several frames gives the place of its first alone.
        if any(value is None for value in positions + turns) or (count > 1 and places[0] is dataset):
            return None
        directions = np.array(turns)[:, ::-1].reshape(-1, 2, 3)
        if np.linalg.norm(np.cross(*directions.swapaxes(0, 1)), axis=1).min() < 0.5:  # zeros stand for "unknown"
            return None
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        return cls(
            np.broadcast_to(np.array(positions)[:, ::-1], (count, 3)), np.broadcast_to(directions, (count, 2, 3))
        )

    @classmethod
    def joined(cls, parts: Sequence[Planes]) -> Planes:
        return cls(np.concatenate([p.origins for p in parts]), np.concatenate([p.directions for p in parts]))

    @property
    def depths(self) -> np.ndarray:
        """How far each lies along the normal of the first."""
        return self.origins @ np.cross(*self.directions[0])

    def first(self, steps: np.ndarray) -> np.ndarray:
        """The map from ``(0, y, x)`` to the patient for the first frame, whose pixels have these `steps`."""
        down, across = self.directions[0] * steps[:, None]
        return plane_in_space(down, across, self.origins[0])

    def stacked(self, steps: np.ndarray, what: str) -> tuple[np.ndarray | None, np.ndarray]:
        """The order that makes a volume of them, or None if they are in order either way; and its frame.

        The step between slices is that between their origins, which a tilted gantry takes off the normal.
        """
        if np.abs(self.directions - self.directions[0]).max() > _PARALLEL:
            raise InputError(f"the {what} are not parallel")
        gaps = np.diff(self.depths)
        order = None if (gaps > 0).all() or (gaps < 0).all() else np.argsort(self.depths, kind="stable")
        origins = self.origins if order is None else self.origins[order]
        step = (origins[-1] - origins[0]) / (len(origins) - 1)
        if np.linalg.norm(np.diff(origins, axis=0) - step, axis=1).max() >= 0.1 * np.linalg.norm(step):
            raise InputError(f"the {what} are unevenly spaced: some are missing or repeated")
        return order, affine.matrix(np.c_[step, self.directions[0].T * steps], origins[0])


def place_in_series(path: Path) -> tuple[tuple, float] | None:
    """What the slices of a volume share, and how far along their normal this one lies; None if it is no slice."""
    with discreet():
        header = open_dataset(path, pixels=False)
        planes = Planes.of(header) if header.get("Modality") in VOLUME_MODALITIES else None
        if planes is None or len(planes.origins) > 1:
            return None
        shared = [str(header.get(tag)) for tag in ("SeriesInstanceUID", "Rows", "Columns")]
        # The offset keeps round cosines, which jitter in their last digit, off the edge between two groups.
        return (*shared, *np.floor(planes.directions.ravel() / _PARALLEL + 0.4321)), float(planes.depths[0])
