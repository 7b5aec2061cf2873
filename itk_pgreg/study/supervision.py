"""A user's reference, mask, marks and starting transforms: checked before any long work."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.io.label_maps import read_mask
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.settings import Settings
from itk_pgreg.starts.from_landmarks import marked_images
from itk_pgreg.study import batch
from itk_pgreg.study.given_marks import Landmarks, by_image, marks_before_fitting
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.sources import Source, files_of

GRID = {2: 14, 3: 6}
"""A user's transform is sampled at this many points along each side of the first image."""


class Geometries(Mapping[str, Geometry]):
    """The grid of each input, read only when it is asked for."""

    def __init__(self, sources: Sequence[Source], scales: Mapping[str, float]) -> None:
        self._sources, self._scales = {source.name: source for source in sources}, scales
        self._known: dict[str, Geometry] = {}

    def __getitem__(self, name: str) -> Geometry:
        if name not in self._known:
            opened = batch.open_source(self._sources[name], self._scales.get(name))
            if isinstance(opened, ImageRow):
                raise InputError(f"{name}: {opened.reason}")
            self._known[name] = opened.geometry
        return self._known[name]

    def __iter__(self) -> Any:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


def supervision_of(
    sources: Sequence[Source],
    scales: Mapping[str, float],
    settings: Settings,
    landmarks: Landmarks | None,
    reference: Any,
    mask: Any,
    transforms: Sequence[Any] | None,
    frame: str | None = None,
) -> Supervision:
    """Refuse what contradicts itself or names no image, before any long work."""
    if settings.start == "landmarks" and landmarks is None:
        raise InputError("--start landmarks needs --landmarks FILE")
    if mask is not None and reference is None:
        raise InputError("--mask needs --reference, to say which image it is drawn on")
    if transforms is not None and (settings.start, settings.models) != ("parts", 1):
        raise InputError("initial_transforms are the start, so they contradict the start and models settings")
    geometries, name = Geometries(sources, scales), None if reference is None else _reference_name(sources, reference)
    marked = {} if transforms is None else _marks_from_transforms(transforms, geometries)
    if landmarks is not None:
        marks = marks_before_fitting(landmarks, geometries, frame, settings.start == "landmarks")
        if settings.start == "landmarks":
            marked = by_image(marks, list(dict.fromkeys(mark.landmark for mark in marks)))
            if not marked or not marked_images(np.array(list(marked.values()))).any():
                raise InputError("--start landmarks needs an image with at least three points, or four in a volume")
    if mask is None or name is None:
        return Supervision(name, None, marked, transforms is not None, settings.mirror)
    what = str(mask) if isinstance(mask, str | Path) else "the mask"
    inside = read_mask(mask, geometries[name], name)[None]
    if not inside.any():
        raise InputError(f"{what} is empty: no pixel is above zero")
    return Supervision(
        name,
        None if inside.all() else Picture.from_pixels(inside, geometries[name].axes),
        marked,
        transforms is not None,
        settings.mirror,
    )


def _reference_name(sources: Sequence[Source], reference: Any) -> str:
    if isinstance(reference, int) and -len(sources) <= reference < len(sources):
        return sources[reference].name
    name = next((source.name for source in sources if source.content is reference), None)
    if name is None and isinstance(reference, str | os.PathLike):
        name = NameIndex([source.name for source in sources]).find(os.fspath(reference))
        if name is None and os.path.isdir(reference):  # the folder of a DICOM series
            files = [file.resolve() for file in files_of(reference)]
            name = next((each.name for each in sources if [file.resolve() for file in each.files] == files), None)
    if name is None:
        shown = reference if isinstance(reference, int | str | Path) else "given"
        raise InputError(f"the reference {shown} is not one of the images")
    return name


def _marks_from_transforms(transforms: Sequence[Any], geometries: Geometries) -> dict[str, np.ndarray]:
    if len(transforms) != len(geometries):
        raise InputError(f"there are {len(transforms)} initial transforms for {len(geometries)} images")
    first = next(iter(geometries.values()))
    for name, transform in zip(geometries, transforms):
        dimension = getattr(transform, "GetInputSpaceDimension", None) or getattr(transform, "GetDimension", None)
        if not hasattr(transform, "TransformPoint") or not dimension or dimension() != len(first.shape):
            raise InputError(f"the initial transform of {name} is not a {len(first.shape)}D itk or SimpleITK transform")
    cells = (affine.as_points(np.indices((GRID[len(first.shape)],) * len(first.shape))) + 0.5) / GRID[len(first.shape)]
    points = affine.apply(first.to_physical, cells * first.shape)[:, ::-1].tolist()
    moved = (
        np.array([tuple(transform.TransformPoint(point)) for point in points])[:, ::-1] for transform in transforms
    )
    return {name: affine.apply(np.linalg.inv(g.to_physical), own) for (name, g), own in zip(geometries.items(), moved)}
