"""`register`: from unlabelled images to an atlas."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.api.atlas import Atlas, describe_job, writing
from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.records import read_record, to_bytes
from itk_pgreg.model.training import Shareable
from itk_pgreg.pipeline.learn import learn
from itk_pgreg.settings import Settings
from itk_pgreg.study import batch
from itk_pgreg.study.guidance import Hints, check_hints, guidance_of
from itk_pgreg.study.marking import Landmarks, load_marks
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.sources import Source, sources_of
from itk_pgreg.study.store import Fitted, Store

SAMPLE_BYTES = 600 * 2**20
"""The sample stops short of `Settings.sample` once its pictures take this much memory."""


@dataclass(frozen=True)
class Opened:
    source: Source
    picture: Picture
    geometry: Geometry


def register(
    images: Any,
    *,
    output: str | os.PathLike | None = None,
    landmarks: Landmarks | None = None,
    reference: Any = None,
    mask: Any = None,
    initial_transforms: Sequence[Any] | None = None,
    scale: batch.Scale = None,
    overwrite: bool = False,
    threads: int | None = None,
    executor: Executor | None = None,
    observer: Observer | None = None,
    **settings: Any,
) -> Atlas:
    """Find what corresponds to what in images of one kind of object.

    Parameters
    ----------
    images : files and folders, or `itk`, SimpleITK or nibabel images, pydicom datasets or arrays; or a mapping
        from names to any of these.
    output : the result folder. Without one the result stays in memory until `Atlas.save`.
    landmarks : marks to transfer. They affect the registration only with ``start="landmarks"``.
    reference : the name, file or number of the image to take parts from. By default it is the most typical.
    mask : an image on the reference's grid, above zero in the region of interest.
    initial_transforms : an `itk` or SimpleITK transform for each image, from the first image's space to its own.
        They replace the start.
    scale : mm per pixel, as a number, a file or a mapping from names.
    executor : runs the fits of the images beyond the sample.
    observer : is called with each `Progress`, and may raise to stop the job.
    **settings : the fields of `Settings`.

    Examples
    --------
    >>> atlas = register("hands", output="atlas")  # doctest: +SKIP
    >>> atlas.mark("marks.csv")  # doctest: +SKIP
    """
    if unknown := set(settings) - {field.name for field in dataclasses.fields(Settings)}:
        raise InputError(f"there is no setting called {min(unknown)}")
    chosen, sources = Settings(**settings), sources_of(images)
    batch.refuse_unusable([], min(len(sources), 1), 1, batch.place_of(images))
    scales = batch.scales_of(scale, [source.name for source in sources])
    hints = check_hints(sources, scales, chosen, landmarks, reference, mask, initial_transforms)
    given = [Path(item) if isinstance(item, str) else item for item in (landmarks, mask, initial_transforms)]
    job = batch.fingerprint(sources, repr(chosen), hints.reference, scales, *given)
    with (
        writing(output, overwrite, job, images) as (folder, store),
        Workers(threads, observer, executor) as workers,
    ):
        checkpoint = folder.staging / ".learnt.npz" if folder else None
        if checkpoint and checkpoint.exists():
            learnt = read_record(checkpoint, Shareable)
        else:
            learnt = _learn(sources, scales, chosen, hints, store, workers, batch.place_of(images))
            if checkpoint:
                write_bytes(checkpoint, to_bytes(learnt))
        rows = batch.fit_all(batch.FitJob(learnt.model, "mesh"), sources, scales, store, workers)
        atlas = Atlas(learnt.model, learnt.means, rows, store, describe_job(dataclasses.asdict(chosen), workers), None)
        if landmarks is not None:
            atlas.take_marks(load_marks(landmarks, atlas.geometries))
        if folder:
            atlas.finish(folder, workers)
    return atlas


def _learn(
    sources: Sequence[Source],
    scales: Mapping[str, float],
    settings: Settings,
    hints: Hints,
    store: Store,
    workers: Workers,
    where: str,
) -> Shareable:
    """Learn from a sample, and store its images' fits."""
    sample = read_sample(sources, scales, settings, hints, workers, where)
    pictures = {item.source.name: item.picture for item in sample}
    units = np.array(
        [affine.side_of(item.geometry.spacing_mm) * affine.scale_of(item.picture.to_stored) for item in sample]
    )
    learnt = learn(list(pictures.values()), units, settings, guidance_of(hints, pictures), workers)
    with workers.stage("transforms", len(sample)):
        fitted = [Fitted(fit, item.geometry) for fit, item in zip(learnt.fits, sample)]
        workers.map(store.put, [item.source.id for item in sample], fitted, [learnt.model.pixel_size] * len(sample))
    return Shareable(learnt.model, learnt.means)


def read_sample(
    sources: Sequence[Source],
    scales: Mapping[str, float],
    settings: Settings,
    hints: Hints,
    workers: Workers,
    where: str,
) -> list[Opened]:
    """The images to learn from: those that the user named, then others at random, each picture once.

    They are drawn by a hash of the name and ordered by a hash of the content, so the order of the inputs is
    of no account.
    """

    def lot(source: Source) -> tuple[bool, bool, bytes]:
        drawn = hashlib.sha256(f"{settings.seed} {source.name}".encode()).digest()
        return source.name != hints.reference, source.name not in hints.marked, drawn

    def read(source: Source) -> tuple[Opened, str] | ImageRow:
        opened = batch.open_source(source, scales.get(source.name))
        return opened if isinstance(opened, ImageRow) else (Opened(source, *opened), opened[0].digest())

    order, unusable, size = sorted(sources, key=lot), [], 0
    distinct: dict[str, Opened] = {}
    copies: list[Opened] = []
    with workers.stage("read", min(len(order), settings.sample)):
        for source, opened in zip(order, workers.stream(read, order)):
            if isinstance(opened, ImageRow):
                if source.name == hints.reference:
                    raise InputError(f"{source.name} cannot be the reference: {opened.reason}")
                unusable.append(opened)
                continue
            item, digest = opened
            if distinct.setdefault(digest, item) is not item:
                copies = [item]
                continue
            size += sum(level.nbytes for level in item.picture.levels)
            if len(distinct) == settings.sample or size > SAMPLE_BYTES:
                break
    sample = [distinct[digest] for digest in sorted(distinct)] + copies * (len(distinct) == 1)
    batch.refuse_unusable(unusable, len(sample), 2, where)
    examples = {len(item.picture.shape): item.source.name for item in sample}
    if len(examples) > 1:
        raise InputError(f"{where}: mixes 2D images, such as {examples[2]}, with volumes, such as {examples[3]}")
    if 3 in examples and settings.parts == "sift":
        raise InputError("--parts sift has no 3D form; use patch parts for volumes")
    channels = 3 if np.mean([item.picture.channels == 3 for item in sample]) > 0.8 else 1
    return [replace(item, picture=item.picture.with_channels(channels)) for item in sample]
