"""The pixels that a result's images were registered from. The result itself keeps none of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.text import naming
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.study import batch
from itk_pgreg.study.intake import some
from itk_pgreg.study.replaced import is_picture_of, refuse_replaced
from itk_pgreg.study.sources import Source, sources_of
from itk_pgreg.study.study import Study


class Originals:
    """Of the images `names`: among the caller's `sources`, or else where the result last saw them."""

    def __init__(self, study: Study, names: Sequence[str], sources: Any = None) -> None:
        self._study, known = study, study.locations.images
        given = () if sources is None else sources_of(sources)
        self._given = {study.images.find(source.name): source for source in given}
        lost = [name for name in names if name != ATLAS and name not in self._given]
        if lost := [name for name in lost if name not in known or not known[name].exists]:
            cause = f"{known[lost[0]].files[0]} is gone" if lost[0] in known else "the result has no file for it"
            raise InputError(
                f"cannot find the original of {some(lost)}: {cause}. "
                "Say where the images are with --sources, or with sources= in Python"
            )

    @property
    def files(self) -> set[Path]:
        """Of all the study's images."""
        known = (path for location in self._study.locations.images.values() for path in location.paths)
        return {*known, *(path for source in self._given.values() for path in source.files)}

    def pixels(self, name: str) -> np.ndarray:
        """``(channels, *shape)``, grey or RGB. Points on any other picture would be a lie, so that is refused."""
        if name == ATLAS:
            return self._study.images.model.mean_image[None]
        if source := self._given.get(name):
            with naming(source.files[0] if source.files else name):
                picture, raster = source.open()
                if not is_picture_of(self._study, name, batch.Opened(picture, raster.geometry, raster.digest())):
                    raise InputError(f"is not the picture that was registered as {name}")
            return raster.pixels
        refuse_replaced(self._study, [name])
        files = self._study.locations.images[name].paths
        with naming(files[0]):
            return Source(name, "", files).read().pixels
