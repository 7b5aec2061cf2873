"""Whatever a caller passes as images: paths, `itk`, SimpleITK and nibabel images, DICOM datasets and arrays."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.io.images.objects import library_of, raster_of
from itk_pgreg.io.images.objects import read_one as read_one
from itk_pgreg.io.images.reading import read_raster
from itk_pgreg.io.raster import Raster
from itk_pgreg.io.scan import files_of, find_inputs, ids_of


@dataclass(frozen=True)
class Source:
    """One input, not yet read. `content` is a tuple of files or an image object."""

    name: str
    id: str
    content: Any

    @property
    def library(self) -> str:
        return library_of(self.content)

    @property
    def files(self) -> tuple[Path, ...]:
        """Empty for an object."""
        return (
            self.content if isinstance(self.content, tuple) and all(isinstance(f, Path) for f in self.content) else ()
        )

    def read(self) -> Raster:
        """An `InputError` from here gives the cause but not the name."""
        return read_raster(self.files) if self.files else raster_of(self.content)

    def open(self, trim: bool = True) -> tuple[Picture, Raster]:
        raster = self.read()
        return replace(Picture.from_pixels(raster.pixels, raster.geometry.axes, trim=trim), hand=raster.hand), raster


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def sources_of(images: Any) -> list[Source]:
    """Name the inputs: a path, an image, a sequence of either, or a mapping from names to images.

    Files are named as `find_inputs` names them, and an object by its place in the sequence: ``image_003``.
    """
    if isinstance(images, Mapping):
        named = [(str(name), files_of(item) if _is_path(item) else item) for name, item in images.items()]
    else:
        stack = isinstance(images, np.ndarray) and images.ndim > 2 and images.shape[-1] > 4
        single = _is_path(images) or isinstance(images, sitk.Image) or library_of(images) != "SimpleITK"
        if not single and not isinstance(images, Iterable):
            raise InputError(f"expected paths or images, not {type(images).__name__}")
        items = [images] if single and not stack else list(images)
        named = [(entry.name, entry.files) for entry in find_inputs([item for item in items if _is_path(item)])]
        if len(named) == len(items) and all(_is_path(item) and os.path.isfile(item) for item in items):
            order = {Path(os.path.abspath(item)): k for k, item in enumerate(items)}
            named.sort(key=lambda pair: order.get(pair[1][0], 0))
        for k, item in enumerate(items):
            if not _is_path(item):
                named.insert(k, (f"image_{k:03d}", item))
    return [Source(name, id, content) for (name, content), id in zip(named, ids_of([name for name, _ in named]))]
