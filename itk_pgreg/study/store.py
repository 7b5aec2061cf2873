"""Where a result keeps each image's fit, and the files that go with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.imaging import affine
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.images.writing import WRITING, write_transform
from itk_pgreg.io.raster import Geometry, make_image
from itk_pgreg.io.records import read_record, to_bytes
from itk_pgreg.io.tables import write_table
from itk_pgreg.model.model import Fit, Model
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.transforms.mapping import Mapping

NAMES = (
    "atlas.nrrd", "model.npz", "images.csv", "shape.csv", "correspondences.csv", "landmarks.csv", "report.html",
    "atlas_labels.nrrd", "transforms", "fits", "labels",
)  # fmt: skip
"""Everything that a result may have at its top level, beside the manifest."""
ROWS, MARKS = "fits/index.json", "fits/marks.json"
KEPT = 200
"""This many new fits also stay in memory, as the tables and the report read each of them again."""


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    geometry: Geometry


class MemoryStore:
    """Fits of a result that has no folder."""

    def __init__(self) -> None:
        self._fits: dict[str, Fitted] = {}

    def __contains__(self, id: str) -> bool:
        return id in self._fits

    def get(self, id: str) -> Fitted:
        return self._fits[id]

    def put(self, id: str, fitted: Fitted, pixel_size: float) -> None:
        self._fits[id] = fitted


class FolderStore:
    """Fits on disk, read when they are needed, so that memory does not grow with the set."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._kept: dict[str, Fitted] = {}

    def _path(self, id: str) -> Path:
        return self.folder / "fits" / f"{id}.npz"

    def __contains__(self, id: str) -> bool:
        return self._path(id).exists()

    def get(self, id: str) -> Fitted:
        return self._kept.get(id) or read_record(self._path(id), Fitted)

    def put(self, id: str, fitted: Fitted, pixel_size: float) -> None:
        """The fit is written last, so that one which exists has both its transforms."""
        mapping, to_file = Mapping(fitted.fit.warp), fitted.geometry.to_file
        for name in ("fits", "transforms"):
            (self.folder / name).mkdir(exist_ok=True)
        for direction, make in (
            ("atlas_to_image", mapping.forward_transform),
            ("image_to_atlas", mapping.inverse_transform),
        ):
            write_transform(self.folder / "transforms" / f"{id}.{direction}.h5", make(pixel_size, to_file))
        record = to_bytes(fitted)
        with WRITING:
            write_bytes(self._path(id), record)
            if len(self._kept) < KEPT:
                self._kept[id] = fitted


Store = MemoryStore | FolderStore


def atlas_geometry(model: Model) -> Geometry:
    frame = affine.scaling(model.pixel_size, len(model.frame))
    spacing = np.full(len(model.frame), model.pixel_size if model.calibrated else np.nan)
    return Geometry(model.frame, frame, frame, "user" if model.calibrated else "none", spacing)


def atlas_image(model: Model, pixels: np.ndarray) -> sitk.Image:
    return make_image(pixels[None], atlas_geometry(model).to_file)


def write_correspondences(path: Path, rows: Sequence[ImageRow], store: Store, dimension: int) -> None:
    """Each image's match of each selected part. One that is more likely absent than found has no place."""
    axes = "xyz"[:dimension]

    def cells() -> Iterator[dict[str, object]]:
        for row in (row for row in rows if row.geometry and row.status != "failed"):
            sparse = store.get(row.id).fit.sparse
            for part, (point, confidence) in enumerate(zip(sparse.points.tolist(), sparse.confidence.tolist())):
                place = dict(zip(axes, point[::-1])) if confidence >= 0.2 else {}
                yield {"image": row.image, "part": part, **place, "confidence": round(min(confidence, 1.0), 3)}

    write_table(path, ["image", "part", *axes, "confidence"], cells())
