"""`register`: from unlabelled images to an atlas."""

import dataclasses
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from itk_pgreg.api.atlas import Atlas, load, reporter
from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.settings import Settings
from itk_pgreg.study import actions, batch
from itk_pgreg.study.given_marks import Landmarks, place_of
from itk_pgreg.study.intake import Manner
from itk_pgreg.study.jobs import Destination, register_set
from itk_pgreg.study.kinds import of_kind
from itk_pgreg.study.sample import Inputs
from itk_pgreg.study.sources import sources_of
from itk_pgreg.study.study import Session, Study
from itk_pgreg.study.supervision import supervision_of


def register(
    images: Any,
    *,
    output: str | os.PathLike | None = None,
    landmarks: Landmarks | None = None,
    frame: str | None = None,
    reference: Any = None,
    mask: Any = None,
    initial_transforms: Sequence[Any] | None = None,
    scale: batch.Scale = None,
    weights: str | os.PathLike | None = None,
    kind: tuple[str | os.PathLike, int] | None = None,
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
    overwrite : replace a result that is there. Its hand work is kept, and goes to the same pictures.
    landmarks : marks to transfer. They affect the registration only with ``start="landmarks"``.
    frame : what their pixels mean, as for `Atlas.mark`.
    reference : the name, file or number of the image to take parts from. By default it is the most typical.
    mask : an image on the reference's grid, above zero in the region of interest.
    initial_transforms : an `itk` or SimpleITK transform for each image, from the first image's space to its own.
        They replace the start.
    scale : mm per pixel, as a number, a file or a mapping from names.
    weights : a folder that holds the pretrained network's ``model.safetensors``. By default it is fetched, once.
    kind : an earlier result of these images, and a number in its column ``kind_found``. Only that kind is used.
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
    if kind:
        sources = of_kind(sources, load(kind[0]).rows, kind[1], Path(kind[0]))
    batch.refuse_unusable([], min(len(sources), 1), 1, batch.place_of(images))
    scales = batch.scales_of(scale, [source.name for source in sources])
    supervision = supervision_of(sources, scales, chosen, landmarks, reference, mask, initial_transforms, frame)
    inputs = Inputs(
        sources, scales, chosen, supervision, batch.place_of(images), weights=Path(weights) if weights else None
    )
    given = [Path(item) if isinstance(item, str) else item for item in (landmarks, mask, initial_transforms)]
    job = batch.fingerprint(sources, repr(chosen), supervision.reference, scales, frame, *given)

    def marks(study: Study, session: Session) -> None:
        if landmarks is not None:
            manner = Manner(settled=frame is not None, origin="register")
            intake = actions.marks(study, session.marked, landmarks, None, frame, manner)
            session.add(f"mark {Path(place_of(landmarks)).name}", intake)

    with Workers(threads, observer, executor) as workers:
        return Atlas(*register_set(inputs, job, images, mask, Destination(output, overwrite, reporter), workers, marks))
