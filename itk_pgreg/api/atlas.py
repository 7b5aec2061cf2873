"""`Atlas`: a result that can be saved, marked, measured, and used to label new images."""

import hashlib
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numba
import numpy as np
import SimpleITK as sitk

from itk_pgreg import __version__
from itk_pgreg.api.result import Key, Result
from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.interop.images import in_library
from itk_pgreg.io.folder import MANIFEST, OutputFolder, read_manifest, updating, write_bytes
from itk_pgreg.io.grids import as_labels, on_grid, resample
from itk_pgreg.io.images.itk_files import writable
from itk_pgreg.io.images.writing import write_image
from itk_pgreg.io.landmarks import Export, MarkFile, write_marks
from itk_pgreg.io.raster import make_image
from itk_pgreg.landmarks.label_votes import vote_labels
from itk_pgreg.landmarks.marks import ATLAS, Mark
from itk_pgreg.landmarks.transfer import Transferred, transfer
from itk_pgreg.model.model import Model
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.settings import METHODS
from itk_pgreg.study import batch
from itk_pgreg.study.components import part_of_result
from itk_pgreg.study.marking import Landmarks, Marking, MarkReport, by_image, combined, load_marks, write_landmarks
from itk_pgreg.study.measuring import Measurements, measure
from itk_pgreg.study.rows import ImageRow, write_correspondences, write_images_table, write_shape_table
from itk_pgreg.study.sources import read_one, sources_of
from itk_pgreg.study.store import (
    MARKS,
    NAMES,
    ROWS,
    FolderStore,
    MemoryStore,
    Store,
    atlas_image,
    model_bytes,
    read_model,
    read_rows,
    write_rows,
)
from itk_pgreg.transforms.warp import Warp
lazy from itk_pgreg.report.page import Content, write_report

MOVED = 0.51
"""A transferred point that comes back further off, in pixels, was moved by hand and not merely rounded."""


class Atlas(Result):
    """What `register`, `load` and `Atlas.label` return. If it has a folder, marking it updates the folder."""

    def __init__(
        self,
        model: Model,
        rows: Sequence[ImageRow],
        store: Store,
        info: dict[str, Any],
        folder: Path | None,
    ) -> None:
        super().__init__(model, rows, store, info, folder)
        self.marking, self.mark_report = Marking(), MarkReport()
        self._atlas_labels: np.ndarray | None = None
        self._drawn: dict[str, np.ndarray] = {}

    # Saving

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the result folder. From now on this object belongs to it."""
        with OutputFolder(writable(folder), NAMES, overwrite) as output, Workers() as workers:
            copy = FolderStore(output.staging)
            workers.map(lambda row: copy.put(row.id, self._store.get(row.id), self.model.pixel_size), self.fitted)
            self._drawn = {image: self._drawn_map(image) for image in self.marking.drawn}
            self.finish(output, workers)

    def finish(self, output: OutputFolder, workers: Workers) -> None:
        """Write all but the fits, which are staged already, and move the result into place."""
        staging, model = output.staging, model_bytes(self.model)
        self.info["model"] = hashlib.sha256(model).hexdigest()
        with workers.stage("write", len(self.rows)):
            (staging / "fits").mkdir(exist_ok=True)
            write_bytes(staging / "model.npz", model)
            write_image(staging / "atlas.nrrd", atlas_image(self.model, self.model.mean_image))
            write_rows(staging / ROWS, self.rows)
            write_images_table(staging / "images.csv", self.rows)
            write_shape_table(staging / "shape.csv", self.rows, len(self.shape_variance))
            write_correspondences(staging / "correspondences.csv", self.rows, self.fit, len(self.model.frame))
            self._write_marks(staging)
            self._write_label_maps(staging, workers)
            content = Content(self.model, self.rows, self.fit, self.info, self.warnings)
            write_report(staging / "report.html", content, workers)
        output.finish(self.info)
        self.folder, self._store = output.path, FolderStore(output.path)

    @contextmanager
    def _changing(self, files: Sequence[str]) -> Iterator[None]:
        """Hold the folder, if there is one, and pick up what another process has marked since loading."""
        if self.folder is None:
            yield
            return
        with updating(self.folder, [*files, MARKS]):
            if read_manifest(self.folder).get("model") != self.info["model"]:
                raise InputError(f"{self.folder} has been replaced since it was loaded; load it again")
            self._read_marks(self.folder)
            yield

    def _read_marks(self, folder: Path) -> None:
        """The shareable part of a result comes without its marks. A whole one that lacks them has lost them."""
        if self.rows or (folder / MARKS).exists():
            self.marking = Marking.read(folder / MARKS, self.geometries)
        labels = folder / "atlas_labels.nrrd"
        if labels.exists() or self.marking.drawn:
            self._atlas_labels = self._stored_map(labels, ATLAS)

    def _stored_map(self, path: Path, name: str) -> np.ndarray:
        with part_of_result(path):
            return as_labels(on_grid(read_one(path), self.geometries[name], str(path), name), str(path))

    def _write_marks(self, folder: Path) -> None:
        if points := self.marking.points:
            write_landmarks(folder / "landmarks.csv", points, self.transferred())
            self.marking = replace(self.marking, table=_digest(folder / "landmarks.csv"))
        (folder / MARKS).parent.mkdir(exist_ok=True)
        self.marking.write(folder / MARKS)

    # Landmarks

    def mark(self, landmarks: Landmarks, image: Key | None = None, *, replace_all: bool = False) -> MarkReport:
        """Add points placed by hand, and transfer every landmark to every image.

        Parameters
        ----------
        landmarks : a file or folder, or a mapping from images to pixel coordinates. ``"atlas.nrrd"`` is the atlas.
        image : the image that the file marks, if neither its content nor its name says.
        replace_all : forget the earlier marks. Otherwise only those given again are replaced.
        """
        name = None if image is None else self.name_or_atlas(image)
        found = load_marks(landmarks, self.geometries, name)
        if name and name not in (marked := [mark.image for mark in found.marks + found.transferred]):
            raise InputError(f"the landmarks say that they are on {marked[0]}, and not on {name}")
        with self._changing(["landmarks.csv"]):
            before = self.marking
            self.take_marks(found, replace_all)
            if not self.marking.points:
                self.marking, failed = before, self.mark_report.unused
                cause = (
                    f"{failed[0]} did not register, so its marks cannot be passed on"
                    if failed
                    else "no point is placed"
                )
                raise InputError(f"{cause}; mark an image with a low marking_order")
            if self.folder:
                self._write_marks(self.folder)
        return self.mark_report

    def take_marks(self, found: MarkFile, replace_all: bool = False) -> None:
        """`mark`, in memory only."""
        marks = [] if replace_all else [*self.marking.manual, *self._table_edits()]
        marks += self._placed_by_hand(found)
        latest = {(mark.image, mark.landmark): mark for mark in marks}
        marking = replace(self.marking, manual=tuple(mark for mark in latest.values() if np.isfinite(mark.point).all()))
        points, report = combined(self.model, marking, self._by_name, self.fit)
        self.marking, self.mark_report = replace(marking, points=points), replace(report, unknown=found.unknown)

    def _table_edits(self) -> list[Mark]:
        """Points moved in the result's own table, which is about to be written again."""
        table = self.folder / "landmarks.csv" if self.folder else None
        if not table or not table.exists() or _digest(table) == self.marking.table:
            return []
        return self._placed_by_hand(load_marks(table, self.geometries))

    def _placed_by_hand(self, found: MarkFile) -> list[Mark]:
        """Without the points that we transferred and that came back where we put them, in any format."""
        names, ours = {name: k for k, name in enumerate(self.landmark_names)}, {}
        manual = {(mark.image, mark.landmark) for mark in self.marking.manual}

        def unmoved(mark: Mark, tolerance: float) -> bool:
            if mark.landmark not in names or mark.image == ATLAS or (mark.image, mark.landmark) in manual:
                return False
            if mark.image not in ours:
                ours[mark.image] = self.landmarks(mark.image)[:, ::-1]
            return bool(np.abs(mark.point - ours[mark.image][names[mark.landmark]]).max() <= tolerance)

        moved = [mark for mark in found.transferred if mark.landmark in names and not unmoved(mark, MOVED)]
        return [mark for mark in found.marks if not unmoved(mark, 0.01)] + moved

    @property
    def landmark_names(self) -> tuple[str, ...]:
        return self.marking.points.names if self.marking.points else ()

    def transferred(self, rows: Sequence[ImageRow] | None = None) -> Iterator[tuple[ImageRow, Transferred]]:
        """The landmarks of each fitted image, with their errors and statuses, in NumPy's axis order."""
        if not (atlas := self.marking.points):
            raise InputError(f"{self.folder or 'the result'} has no landmarks yet; mark an image first")
        own, none = by_image(self.marking.manual, atlas.names), np.full(atlas.points.shape, np.nan)
        for row in self.fitted if rows is None else rows:
            fit = self.fit(row.image)
            yield row, transfer(self.model, fit, self.geometries[row.image].shape, atlas, own.get(row.image, none))

    def landmarks(self, image: Key) -> np.ndarray:
        """An image's landmarks ``(n, D)`` in pixels, in the order of `landmark_names`; NaN where there is none."""
        if self.marking.points and self.name_or_atlas(image) == ATLAS:
            return self.marking.points.points[:, ::-1].copy()
        return next(self.transferred([self.row(image)]))[1].points[:, ::-1]

    def export_landmarks(self, path: str | os.PathLike, format: str, *, overwrite: bool = False) -> Export:
        """Write ``csv``, ``mrk.json``, ``fcsv``, ``pts``, ``tps``, ``wide``, ``dlib`` or ``coco``.

        Returns a dict from each image that was left out to the reason.
        """
        marks, flags = [], {}
        for row, found in self.transferred():
            assert self.marking.points
            places = zip(self.landmark_names, found.points, self.marking.points.curves, found.statuses)
            for name, point, curve, status in places:
                marks.append(Mark(row.image, name, point, curve))
                flags[row.image, name] = status
        statuses, reasons = {row.image: row.status for row in self.rows}, {row.image: row.reason for row in self.rows}
        return write_marks(
            Path(path), marks, self.geometries, statuses, format, overwrite=overwrite, reasons=reasons, flags=flags
        )

    def measure(self, measurements: Measurements, scale: batch.Scale = None) -> list[dict[str, Any]]:
        """Named lengths and angles, from a file or from a mapping of names to two or three landmarks."""
        return list(measure(measurements, self.landmark_names, self.transferred(), batch.scales_of(scale, self.names)))

    # Label maps

    def mark_labels(self, maps: Mapping[Key, Any], *, replace_all: bool = False) -> None:
        """Add label maps, each on the grid of its image or of ``"atlas.nrrd"``, and transfer their vote to all."""
        drawn = {}
        for key, labels in maps.items():
            name, what = self.name_or_atlas(key), str(labels) if isinstance(labels, str | Path) else "the label map"
            if name != ATLAS and self.fit(name).status == "failed":
                raise InputError(f"{name} did not register, so its label map cannot be passed on")
            drawn[name] = as_labels(on_grid(read_one(labels), self.geometries[name], what, name), what)
        files = [self._drawn_path(Path(), name).as_posix() for name in self.geometries]
        with self._changing([*files, "atlas_labels.nrrd"]), Workers() as workers:
            self._drawn = {name: self._drawn_map(name) for name in self.marking.drawn if not replace_all} | drawn
            frame, identity = (
                self.model.frame,
                Warp.from_affine(np.eye(len(self.model.frame) + 1), self.model.frame, 64),
            )
            fits = {name: self.fit(name) for name in self._drawn if name != ATLAS}
            voters = [(self._drawn[name], fit.warp, fit.agreement) for name, fit in fits.items()]
            self._atlas_labels = vote_labels(
                voters + [(m, identity, 1) for n, m in self._drawn.items() if n == ATLAS], frame
            )
            self.marking = replace(self.marking, drawn=tuple(self._drawn))
            if self.folder:
                self._write_label_maps(self.folder, workers)
                (self.folder / MARKS).parent.mkdir(exist_ok=True)
                self.marking.write(self.folder / MARKS)

    def _drawn_path(self, folder: Path, name: str) -> Path:
        return folder / ("fits/atlas_drawn.nrrd" if name == ATLAS else f"labels/{self.row(name).id}.nrrd")

    def _drawn_map(self, name: str) -> np.ndarray:
        return self._stored_map(self._drawn_path(self.folder, name), name) if self.folder else self._drawn[name]

    def label_map(self, image: Key) -> Any:
        """An image's label map: its own if it was marked, otherwise the atlas's."""
        row = self.row(image)
        return in_library(self._label_image(row.image, "to_physical", self._drawn_map), row.library)

    def _label_image(self, name: str, frame: str, drawn: Any) -> sitk.Image:
        if self._atlas_labels is None:
            raise InputError(f"{self.folder or 'the result'} has no label maps yet")
        if name != ATLAS and self.fit(name).status == "failed":
            raise InputError(f"{name} did not register, so it has no label map")
        geometry = self.geometries[name]
        if name in self.marking.drawn:
            return make_image(drawn(name)[None], getattr(geometry, frame))
        transform, here = self._transform(name, "SimpleITK", True, frame), self.geometries[ATLAS].to_file
        return resample(self._atlas_labels[None], here, transform, geometry.shape, getattr(geometry, frame), True)

    def _write_label_maps(self, folder: Path, workers: Workers) -> None:
        def write(name: str) -> None:
            write_image(self._drawn_path(folder, name), self._label_image(name, "to_file", self._drawn.get), True)

        if self._atlas_labels is not None:
            for name in ("labels", "fits"):
                (folder / name).mkdir(exist_ok=True)
            write_image(folder / "atlas_labels.nrrd", atlas_image(self.model, self._atlas_labels), True)
            names = [row.image for row in self.fitted if row.status != "failed"]
            workers.map(write, names + [ATLAS] * (ATLAS in self._drawn))

    # New images

    def label(
        self,
        images: Any,
        *,
        output: str | os.PathLike | None = None,
        landmarks: Landmarks | None = None,
        method: str = "mesh",
        scale: batch.Scale = None,
        overwrite: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        observer: Observer | None = None,
    ) -> Atlas:
        """Fit new images to this atlas, and give them its landmarks and label maps. This atlas is not changed.

        Parameters
        ----------
        output : a folder to write as the images are fitted, which keeps memory flat.
        landmarks : marks on some of this atlas's images, in addition to those that it has.
        method : ``mesh``, ``aam`` or ``tps``.
        """
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        sources, marked = sources_of(images), Atlas(self.model, self.rows, self._store, self.info, None)
        scales, marked.marking = batch.scales_of(scale, [source.name for source in sources]), self.marking
        if landmarks is not None:
            marked.take_marks(load_marks(landmarks, self.geometries))
        identity = self.info.get("model") or hashlib.sha256(model_bytes(self.model)).hexdigest()
        written = bool(marked.marking.points), self._atlas_labels is not None  # or a stopped run's would be kept
        job = batch.fingerprint(sources, identity, method, scales, written)
        with (
            writing(output, overwrite, job, self.folder, images) as (folder, store),
            Workers(threads, observer, executor) as workers,
        ):
            rows = batch.fit_all(batch.FitJob(self.model, method), sources, scales, Supervision(), store, workers)
            batch.refuse_unusable(rows, sum(bool(row.geometry) for row in rows), 1, batch.place_of(images))
            info = describe_job({"method": method}, workers) | {"atlas": identity}
            result = Atlas(self.model, rows, store, info, None)
            result.marking = Marking(inherited=marked.marking.points, points=marked.marking.points)
            result.mark_report, result._atlas_labels = marked.mark_report, self._atlas_labels
            if folder:
                result.finish(folder, workers)
        return result


@contextmanager
def writing(
    output: str | os.PathLike | None, overwrite: bool, job: str, *needed: Any
) -> Iterator[tuple[OutputFolder | None, Store]]:
    """The folder that a job writes, if any, and the store for its fits. `needed` are the inputs that it reads."""
    if output is None:
        yield None, MemoryStore()
        return
    inputs = [item for given in needed for item in (given if isinstance(given, list | tuple) else [given])]
    if any(
        isinstance(item, str | Path) and os.path.isdir(item) and Path(item).resolve() == Path(output).resolve()
        for item in inputs
    ):
        raise InputError(f"{output} is also an input; write the result to another folder")
    with OutputFolder(writable(output), NAMES, overwrite, job) as folder:
        yield folder, FolderStore(folder.staging)


def describe_job(settings: Mapping[str, Any], workers: Workers) -> dict[str, Any]:
    """The part of a manifest that says how the result was made."""
    versions = {"itk_pgreg": __version__, "python": platform.python_version(), "SimpleITK": sitk.__version__}
    versions.update(numpy=np.__version__, numba=numba.__version__)
    seconds = {stage: round(value, 2) for stage, value in workers.seconds.items()}
    return {"settings": dict(settings), "versions": versions, "seconds": seconds}


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def load(folder: str | os.PathLike) -> Atlas:
    """Open a result folder, or the shareable part of one: ``manifest.json``, ``model.npz`` and ``atlas.nrrd``."""
    folder = Path(folder)
    info = {key: value for key, value in read_manifest(folder).items() if key not in ("files", "format_version")}
    if "model" not in info:
        raise InputError(f"{folder}: holds no atlas; it is not a result of register or label")
    with part_of_result(folder / MANIFEST):
        msgspec.convert([info.get(key, {}) for key in ("settings", "versions", "seconds")], list[dict])
    with part_of_result(folder / "model.npz"):
        digest = _digest(folder / "model.npz")
    if digest != info["model"]:
        raise InputError(f"{folder}: the result is damaged; model.npz is not the one that the manifest names")
    model = read_model(folder / "model.npz")
    whole = any((folder / name).exists() for name in ("images.csv", "transforms", ROWS))
    rows = read_rows(folder / ROWS, len(model.frame)) if whole else []
    atlas = Atlas(model, rows, FolderStore(folder), info, folder)
    atlas._read_marks(folder)
    return atlas
