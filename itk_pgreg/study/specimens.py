"""An image's landmarks as the specimen has them: at their true size, and with the atlas's handedness."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.analysis.procrustes import is_mirror_image
from itk_pgreg.io.raster import Geometry
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.rows import USABLE, ImageRow


@dataclass(frozen=True)
class Specimen:
    """Lengths are in `unit`, and points have x first.

    Attributes
    ----------
    points : ``(n, D)``, NaN where there is none.
    errors : the expected distance of each from its true place.
    axes : from stored indices to `points`.
    mirrored : whether `axes` turn the image over.
    """

    row: ImageRow
    geometry: Geometry
    points: np.ndarray
    errors: np.ndarray
    statuses: Sequence[str]
    axes: np.ndarray
    mirrored: bool

    @property
    def unit(self) -> str:
        return "pixels" if self.geometry.calibration == "none" else "mm"


def calibrated(row: ImageRow, scales: Mapping[str, float]) -> Geometry:
    assert row.geometry
    return row.geometry.scaled(scales[row.image]) if row.image in scales else row.geometry


def specimens(marked: Marked, scales: Mapping[str, float], landmarks: bool = True) -> Iterator[Specimen]:
    """Of every fitted image. A length without a calibration is in pixel widths, so it is right for oblong pixels."""
    atlas, dimension = marked.points if landmarks else None, len(marked.model.frame)
    turned_over = np.diag([-1.0] + [1.0] * (dimension - 1))
    for row, found in marked.transferred(marked.fitted) if atlas else ((row, None) for row in marked.fitted):
        geometry, mirrored = calibrated(row, scales), bool(row.mirrored)
        axes = turned_over @ geometry.axes[::-1] if mirrored else geometry.axes[::-1]
        if not (atlas and found):
            yield Specimen(row, geometry, np.zeros((0, dimension)), np.zeros(0), (), axes, mirrored)
            continue
        if is_mirror_image(found.points @ axes.T, atlas.points[:, ::-1]):  # points placed by hand outrank the fit
            axes, mirrored = turned_over @ axes, not mirrored
        errors = found.errors * abs(np.linalg.det(axes)) ** (1 / dimension)
        yield Specimen(row, geometry, found.points @ axes.T, errors, found.statuses, axes, mirrored)


def unfitted(marked: Marked) -> dict[str, str]:
    """Why each input that is no specimen is not."""
    fitted = {row.image for row in marked.fitted}
    return {row.image: f"{row.status}: {row.reason}" for row in marked.rows if row.image not in fitted}


def unregistered(marked: Marked) -> dict[str, str]:
    """The `unfitted`, and those whose fit failed. Points placed by hand still count on these, but no warp does."""
    return {row.image: f"{row.status}: {row.reason}" for row in marked.rows if row.status not in USABLE}
