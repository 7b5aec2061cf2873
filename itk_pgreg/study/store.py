"""Where a result keeps its model, its rows and each image's fit."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.imaging import affine
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.images.writing import WRITING, write_transform
from itk_pgreg.io.raster import Geometry, make_image
from itk_pgreg.model.model import Model
from itk_pgreg.study.components import from_archive, from_json, part_of_result, to_archive, to_json
from itk_pgreg.study.migrations import fit_of_version_1, index_of_version_1, model_of_version_1
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.schema import FITTED, INDEX, MODEL, TAUGHT, Fitted, Index
from itk_pgreg.study.taught import Taught
from itk_pgreg.transforms.mapping import Mapping
from itk_pgreg.transforms.warp import Warp

NAMES = (
    "atlas.nrrd", "model.npz", "images.csv", "shape.csv", "correspondences.csv", "landmarks.csv", "report.html",
    "atlas_labels.nrrd", "transforms", "fits", "labels",
)  # fmt: skip
"""Everything that a result may have at its top level, beside the manifest."""
ROWS, MARKS, LESSONS = "fits/index.json", "fits/marks.json", "fits/taught.zip"
KEPT = 200
"""This many fits also stay in memory, as the tables and the report read each of them again."""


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
    """Fits on disk, read when they are needed, so that memory does not grow with the set.

    `arriving` is a folder of more, which are about to be moved in.
    """

    def __init__(self, folder: Path, arriving: Path | None = None) -> None:
        self.folder, self._arriving = folder, arriving
        self._kept: dict[str, Fitted] = {}

    def _path(self, id: str) -> Path:
        name = f"fits/{id}.npz"
        return (self._arriving if self._arriving and (self._arriving / name).exists() else self.folder) / name

    def __contains__(self, id: str) -> bool:
        return self._path(id).exists()

    def get(self, id: str) -> Fitted:
        if id in self._kept:
            return self._kept[id]
        with part_of_result(self._path(id)):
            return FITTED.decode(from_archive(self._path(id), fit_of_version_1))

    def put(self, id: str, fitted: Fitted, pixel_size: float) -> None:
        """The fit is written last, so that one which exists has both its transforms."""
        write_transforms(self.folder, id, fitted.fit.warp, fitted.geometry, pixel_size)
        (self.folder / "fits").mkdir(exist_ok=True)
        record = to_archive(FITTED.encode(fitted))
        with WRITING:
            write_bytes(self._path(id), record)
            if len(self._kept) < KEPT:
                self._kept[id] = fitted


type Store = MemoryStore | FolderStore


def write_transforms(folder: Path, id: str, warp: Warp, geometry: Geometry, pixel_size: float) -> None:
    mapping = Mapping(warp)
    (folder / "transforms").mkdir(exist_ok=True)
    for direction, make in (
        ("atlas_to_image", mapping.forward_transform),
        ("image_to_atlas", mapping.inverse_transform),
    ):
        write_transform(folder / "transforms" / f"{id}.{direction}.h5", make(pixel_size, geometry.to_file))


def read_taught(folder: Path) -> Taught:
    with part_of_result(folder / LESSONS):
        return TAUGHT.decode(from_archive(folder / LESSONS)) if (folder / LESSONS).exists() else Taught()


def model_bytes(model: Model) -> bytes:
    """The content of ``model.npz``. A model of format version 1 may have come with a scene, which is left out."""
    return to_archive(MODEL.encode(replace(model, foreground=model.foreground and model.foreground.without_scene())))


def read_model(path: Path) -> Model:
    with part_of_result(path):
        return MODEL.decode(from_archive(path, model_of_version_1))


def write_rows(path: Path, rows: Sequence[ImageRow]) -> None:
    write_bytes(path, to_json(INDEX.encode(Index(tuple(rows)))))


def read_rows(path: Path, dimension: int) -> list[ImageRow]:
    with part_of_result(path):
        content = path.read_bytes()
        stored = index_of_version_1(json.loads(content)) if content.startswith(b"[") else from_json(content)
        rows = list(INDEX.decode(stored).rows)
        distinct = len({row.image for row in rows}) == len({row.id for row in rows}) == len(rows)
        if not distinct or not all(_is_sound(row, dimension) for row in rows):
            raise ValueError("the rows contradict each other or the model")
    return rows


def _is_sound(row: ImageRow, dimension: int) -> bool:
    if row.geometry:
        known = row.status in ("ok", "doubtful", "failed") and len(row.geometry.shape) == dimension
    else:
        known = row.status in ("unreadable", "skipped")
    return known and Path(row.id).name == row.id


def atlas_geometry(model: Model) -> Geometry:
    frame = affine.scaling(model.pixel_size, len(model.frame))
    spacing = np.full(len(model.frame), model.pixel_size if model.calibrated else np.nan)
    return Geometry(model.frame, frame, frame, "user" if model.calibrated else "none", spacing)


def atlas_image(model: Model, pixels: np.ndarray) -> sitk.Image:
    return make_image(pixels[None], atlas_geometry(model).to_file)
