"""Fitting any number of inputs to a model, one at a time, and describing each."""

import hashlib
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg import __version__
from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.io.landmarks import read_scales
from itk_pgreg.io.raster import Geometry
from itk_pgreg.model.model import Model
from itk_pgreg.model.shape import centroid_size
from itk_pgreg.pipeline.fit import fit_to_model
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.study.rows import USABLE, ImageRow
from itk_pgreg.study.schema import Fitted
from itk_pgreg.study.sources import Source
from itk_pgreg.study.store import Store
from itk_pgreg.teaching.order import CANDIDATES, next_to_mark

Scale = float | str | Path | Mapping[str, float] | None


def scales_of(scale: Scale, names: Sequence[str]) -> dict[str, float]:
    """The user's mm per pixel for each image that has one, from a number, a file or a mapping."""
    if scale is None:
        return {}
    if isinstance(scale, str | Path):
        return read_scales(Path(scale), names)
    scales = dict(scale) if isinstance(scale, Mapping) else dict.fromkeys(names, scale)
    for value in scales.values():
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"a scale must be a number of mm per pixel above 0, not {value!r}")
    return scales


@dataclass(frozen=True)
class Opened:
    """An input ready to fit, and the hash of its pixels."""

    picture: Picture
    geometry: Geometry
    content: str

    def is_picture(self, content: str, digest: str) -> bool:
        """Whether it has this `content`, or where a result is too old to list that, this working copy."""
        return self.content == content if content else self.picture.digest() == digest


def open_source(source: Source, scale: float | None) -> Opened | ImageRow:
    """Or the row that says why it cannot be opened."""
    try:
        picture, raster = source.open()
    except InputError as error:
        return ImageRow(
            source.name, source.id, "skipped" if isinstance(error, NotAnImage) else "unreadable", str(error)
        )
    return Opened(picture, raster.geometry.scaled(scale) if scale else raster.geometry, raster.digest())


@dataclass(frozen=True)
class FitJob:
    """The work for one image, wherever it runs."""

    model: Model
    method: str

    def __call__(self, item: tuple[Source, float | None, Supervision]) -> Fitted | ImageRow:
        source, scale, supervision = item
        opened = open_source(source, scale)
        if isinstance(opened, ImageRow):
            return opened
        try:
            marks = supervision.start_marks(source.name, opened.picture)
            return Fitted(fit_to_model(self.model, opened.picture, marks, self.method), opened.geometry, opened.content)
        except InputError as error:
            return ImageRow(source.name, source.id, "skipped", str(error))


def fit_all(
    job: FitJob,
    sources: Sequence[Source],
    scales: Mapping[str, float],
    supervision: Supervision,
    store: Store,
    workers: Workers,
) -> list[ImageRow]:
    """Fit and store every input that `store` lacks. Returns the rows of all, in order, still to be `ranked`."""
    waiting = [source for source in sources if source.id not in store]
    unused: dict[str, ImageRow] = {}

    def keep(pair: tuple[Source, Fitted | ImageRow]) -> None:
        if isinstance(pair[1], ImageRow):
            unused[pair[0].id] = pair[1]
        else:
            store.put(pair[0].id, pair[1], job.model.pixel_size)

    with workers.stage("fit", 2 * len(waiting)):
        items = ((each, scales.get(each.name), supervision.of_image(each.name)) for each in waiting)
        results = workers.distribute(job, items)
        for _ in workers.stream(keep, zip(waiting, results)):
            pass
    return list(
        workers.stream(lambda source: unused.get(source.id) or row_of(job.model, source, store.get(source.id)), sources)
    )


def row_of(model: Model, source: Source, fitted: Fitted) -> ImageRow:
    fit, geometry = fitted.fit, fitted.geometry
    mirrored = bool(np.linalg.det(fit.turn) < 0)
    turn = fit.turn @ np.diag([1.0] * (len(fit.turn) - 1) + [-1.0 if mirrored else 1.0])
    angle = (
        np.arctan2(turn[1, 0], turn[0, 0]) if len(turn) == 2 else np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1))
    )
    size = fit.size * centroid_size(model.shape.mean) * affine.side_of(np.nan_to_num(geometry.spacing_mm, nan=1))
    return ImageRow(
        source.name, source.id, fit.status, fit.reason, geometry, round(fit.agreement, 4), fit.description_length,
        round(float(np.degrees(angle)), 1), mirrored, fit.inverted, fit.size, size, tuple(fit.scores.tolist()),
        library=source.library, content=fitted.content, digest=fit.digest,
    )  # fmt: skip


def _with_duplicates(new: Sequence[ImageRow], old: Sequence[ImageRow]) -> Iterator[ImageRow]:
    first = {row.digest: row.image for row in reversed(old)}
    for row in new:
        if row.digest and first.setdefault(row.digest, row.image) != row.image:
            row = replace(row, reason="; ".join(filter(None, (row.reason, f"duplicate of {first[row.digest]}"))))
        yield row


def ranked(
    model: Model, new: Sequence[ImageRow], old: Sequence[ImageRow] = (), usual: float | None = None
) -> list[ImageRow]:
    """All the rows, in a new marking order.

    The `new` ones get their scale relative to the `usual` size, which by default is their own median.
    """
    usual = usual or float(np.median([row.scale for row in new if row.status in USABLE] or math.nan))
    if any(row.kind_found for row in old):
        new = [replace(row, kind_found=1) if row.status in USABLE else row for row in new]
    rows = [*old, *(replace(row, scale=round(row.scale / usual, 3)) for row in _with_duplicates(new, old))]
    names = dict.fromkeys([*to_mark(model, rows), *(row.image for row in best_first(rows))])
    order = {name: k for k, name in enumerate(names, 1)}
    return [replace(row, marking_order=order.get(row.image)) for row in rows]


def best_first(rows: Sequence[ImageRow]) -> list[ImageRow]:
    """An image that fits well and has a usual shape passes its marks on well. A large one is marked more exactly."""

    def worth(row: ImageRow) -> tuple:
        oddness = np.mean(np.square(row.scores)) if row.scores else 0
        return row.status != "ok" or bool(row.reason), (1 - row.fit) * (1 + 0.5 * oddness) / row.scale, row.image

    return sorted((row for row in rows if row.status in USABLE), key=worth)


def to_mark(model: Model, rows: Sequence[ImageRow], marked: Collection[str] = ()) -> list[str]:
    """The first few sound images whose marks would help the rest most, beside those that are `marked`."""
    best = best_first(rows)
    done = [row for row in best if row.image in marked][:CANDIDATES]
    sound = [row for row in best if row.image not in marked and row.status == "ok" and not row.reason] or [
        row for row in best if row.image not in marked and "duplicate of" not in row.reason
    ]
    rows = [*sound[:: 1 + len(sound) // CANDIDATES], *done]
    if not sound:
        return []
    shapes = np.array([row.scores for row in rows]) * model.shape.explained**0.25
    picks = next_to_mark(
        shapes, np.array([1 - row.fit for row in rows]), np.array([row.image in marked for row in rows])
    )
    return [rows[k].image for k in picks]


def fingerprint(sources: Sequence[Source], *settings: Any) -> str:
    """Changes when any input file or setting does. Empty if an input is an object, which cannot be resumed."""
    digest = hashlib.sha256(__version__.encode())

    def add(item: Any) -> bool:
        if isinstance(item, Path):
            for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
                # A copy or a move can keep the size and the time of writing, but not the time of change.
                state = file.stat() if os.path.exists(file) else None
                add((str(file.absolute()), state and (state.st_size, state.st_mtime_ns, state.st_ctime_ns)))
            return True
        if isinstance(item, dict):  # an array prints only its ends, and only eight digits
            return add(tuple((key, v.tolist() if isinstance(v, np.ndarray) else v) for key, v in item.items()))
        if isinstance(item, tuple | list):
            digest.update(f"({len(item)}".encode())
            return all(map(add, item))
        digest.update(f"{item!r},".encode())
        return item is None or isinstance(item, str | Real)

    return digest.hexdigest() if add((*((s.name, s.content) for s in sources), *settings)) else ""


def refuse_unusable(rows: Sequence[ImageRow], usable: int, needed: int, where: str) -> None:
    """Stop with one line if fewer than `needed` inputs are images."""
    if usable < needed:
        count = {0: "no usable images", 1: "only one usable image"}[usable]
        first = min(rows, key=lambda row: row.status != "unreadable", default=None)
        cause = f" ({first.image}: {first.reason}" + f"; {len(rows) - 1} more" * (len(rows) > 1) + ")" if first else ""
        raise InputError(f"{where}: {count}" + ", and registration needs two" * (needed > 1) + cause)


def place_of(images: Any) -> str:
    """How a message names the inputs."""
    items = [images] if isinstance(images, str | Path) else images if isinstance(images, list | tuple) else []
    return str(items[0]) if len(items) == 1 and isinstance(items[0], str | Path) else "the inputs"
