"""Learning from a sample of the inputs."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.features.resnet import ResNet
from itk_pgreg.imaging import affine
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.weights import NoWeights, read_weights
from itk_pgreg.pipeline.first_atlas import Job
from itk_pgreg.pipeline.learn import learn
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.settings import Settings
from itk_pgreg.study import batch
from itk_pgreg.study.components import from_archive, part_of_result, to_archive
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.schema import LEARNT, Fitted, Learnt
from itk_pgreg.study.sources import Source
from itk_pgreg.study.store import Store

SAMPLE_BYTES = 600 * 2**20
"""The sample stops short of `Settings.sample` once its pictures take this much memory."""


@dataclass(frozen=True)
class Inputs:
    """What a registration is asked to do. `where` is how a message names the `sources`.

    Pictures with an `excluded` content are fitted, but not learnt from. `weights` are the network, or its folder.
    """

    sources: Sequence[Source]
    scales: Mapping[str, float]
    settings: Settings
    supervision: Supervision
    where: str
    excluded: frozenset[str] = frozenset()
    weights: ResNet | Path | None = None


def register_all(
    inputs: Inputs, store: Store, workers: Workers, checkpoint: Path | None
) -> tuple[Learnt, list[ImageRow]]:
    """Learn from a sample, unless the `checkpoint` holds what an interrupted run learnt, and fit the rest."""
    if checkpoint and checkpoint.exists():
        with part_of_result(checkpoint):
            learnt = LEARNT.decode(from_archive(checkpoint))
    else:
        learnt = _learn(inputs, store, workers)
        if checkpoint:
            write_bytes(checkpoint, to_archive(LEARNT.encode(learnt)))
    job, supervision = batch.FitJob(learnt.model, "mesh"), inputs.supervision.keeping(learnt.landmarks)
    return learnt, batch.ranked(
        learnt.model, batch.fit_all(job, inputs.sources, inputs.scales, supervision, store, workers)
    )


def _learn(inputs: Inputs, store: Store, workers: Workers) -> Learnt:
    """Learn from a sample, and store its images' fits."""
    lacked = []

    @cache
    def network() -> ResNet | None:
        try:
            return inputs.weights if isinstance(inputs.weights, ResNet) else ResNet.of(read_weights(inputs.weights))
        except NoWeights as error:
            if inputs.settings.features == "network":
                raise
            lacked.append(str(error))
            return None

    if inputs.settings.features == "network" or inputs.weights:  # so that bad weights stop the job before the work
        network()
    sources, sample = zip(*read_sample(inputs, workers))
    pictures = {source.name: item.picture for source, item in zip(sources, sample)}
    units = [affine.side_of(item.geometry.spacing_mm) * affine.scale_of(item.picture.to_stored) for item in sample]
    landmarks = inputs.supervision.landmarks_on(pictures)
    job = Job(pictures, inputs.settings, inputs.supervision.keeping(landmarks), workers, network=network)
    model, fits = learn(job, np.array(units))
    with workers.stage("transforms", len(sample)):
        fitted = [Fitted(fit, item.geometry, item.content) for fit, item in zip(fits, sample)]
        workers.map(store.put, [source.id for source in sources], fitted, [model.pixel_size] * len(sample))
    return Learnt(model, landmarks, "".join(lacked))


def read_sample(inputs: Inputs, workers: Workers) -> list[tuple[Source, batch.Opened]]:
    """The images to learn from: those that the user named, then others at random, each picture once.

    They are drawn by a hash of the name and ordered by a hash of the content, so the order of the inputs is
    of no account.
    """

    sources, settings, supervision, where = inputs.sources, inputs.settings, inputs.supervision, inputs.where

    def lot(source: Source) -> tuple[bool, bool, bytes]:
        drawn = hashlib.sha256(f"{settings.seed} {source.name}".encode()).digest()
        return source.name != supervision.reference, source.name not in supervision.marks, drawn

    def read(source: Source) -> tuple[batch.Opened, str] | ImageRow:
        opened = batch.open_source(source, inputs.scales.get(source.name))
        return opened if isinstance(opened, ImageRow) else (opened, opened.picture.digest())

    order, unusable, size = sorted(sources, key=lot), [], 0
    distinct: dict[str, tuple[Source, batch.Opened]] = {}
    copies: list[tuple[Source, batch.Opened]] = []
    with workers.stage("read", min(len(order), settings.sample)):
        for source, opened in zip(order, workers.stream(read, order)):
            if isinstance(opened, ImageRow):
                if source.name == supervision.reference:
                    raise InputError(f"{source.name} cannot be the reference: {opened.reason}")
                unusable.append(opened)
                continue
            item, digest = opened
            if inputs.excluded & {item.content, digest} and source.name != supervision.reference:
                continue
            if distinct.setdefault(digest, (source, item))[1] is not item:
                copies = [(source, item)]
                continue
            size += sum(level.nbytes for level in item.picture.levels)
            if len(distinct) == settings.sample or size > SAMPLE_BYTES:
                break
    sample = [distinct[digest] for digest in sorted(distinct)] + copies * (len(distinct) == 1)
    batch.refuse_unusable(unusable, len(sample), 2, where)
    examples = {len(item.picture.shape): source.name for source, item in sample}
    if len(examples) > 1:
        raise InputError(f"{where}: mixes 2D images, such as {examples[2]}, with volumes, such as {examples[3]}")
    if 3 in examples and settings.parts == "sift":
        raise InputError("--parts sift has no 3D form; use patch parts for volumes")
    if 3 in examples and settings.features == "network":
        raise InputError("--features network has no 3D form; volumes are compared by their band-pass")
    channels = 3 if np.mean([item.picture.channels == 3 for _, item in sample]) > 0.8 else 1
    return [(source, replace(item, picture=item.picture.with_channels(channels))) for source, item in sample]
