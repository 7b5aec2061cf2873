"""Telling apart the kinds of object, or the views, in one folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.settings import Settings
from itk_pgreg.study.rows import USABLE, ImageRow
from itk_pgreg.study.sample import Inputs, register_all
from itk_pgreg.study.sources import Source
from itk_pgreg.study.store import MemoryStore

FEWEST, RAREST = 3, 0.1
"""A kind has at least this many images, and this share of them all. Fewer are only strangers."""


def with_kinds(inputs: Inputs, rows: Sequence[ImageRow], workers: Workers) -> list[ImageRow]:
    """The images that failed are registered among themselves. Those that then agree are a kind, and so on."""
    kinds = [{row.image for row in rows if row.status in USABLE}]
    left = {row.image for row in rows if row.status == "failed"}
    fewest = max(FEWEST, RAREST * (len(left) + len(kinds[0])))
    settings = Settings(features="band", sample=min(inputs.settings.sample, 40), seed=inputs.settings.seed)
    while len(left) >= fewest:
        sources = [source for source in inputs.sources if source.name in left]
        apart = Inputs(sources, inputs.scales, settings, Supervision(), inputs.where)
        try:
            learnt, own = register_all(apart, MemoryStore(), workers, None)
        except InputError:  # they hold too little to register, which says nothing against the first kind
            break
        agreeing = {row.image for row in own if row.status in USABLE}
        if learnt.model.statistics.weak or len({row.digest for row in own if row.image in agreeing}) < fewest:
            break
        kinds.append(agreeing)
        left -= agreeing
    numbers = {image: number for number, images in enumerate(kinds, 1) for image in images if len(kinds) > 1}
    return [replace(row, kind_found=numbers.get(row.image)) for row in rows]


def of_kind(sources: Sequence[Source], rows: Sequence[ImageRow], kind: int, result: Path) -> list[Source]:
    """The `sources` that the `rows` of an earlier `result` give this `kind`."""
    names = {row.image for row in rows if row.kind_found == kind}
    if not (chosen := [source for source in sources if source.name in names]):
        raise InputError(f"{result}: its images.csv gives none of these images the kind {kind}")
    return chosen
