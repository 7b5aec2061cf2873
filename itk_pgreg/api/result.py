"""The read-only side of a result: its images, transforms and models."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.interop.images import in_library, library_of
from itk_pgreg.interop.itk_objects import kernel_transform, to_itk_transform
from itk_pgreg.io.grids import on_grid, resample
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.scan import files_of
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.model.shape import aligned
from itk_pgreg.study.replaced import refuse_replaced
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.sources import read_one
from itk_pgreg.study.store import atlas_image
from itk_pgreg.study.study import Study
from itk_pgreg.transforms.mapping import Mapping
from itk_pgreg.transforms.tps import Spline

Key = int | str | os.PathLike
"""An image of a result: its place in `Result.rows`, its id, or any unique ending of its name."""


class Result:
    """An atlas and the images that were fitted to it."""

    def __init__(self, study: Study) -> None:
        self._study = study

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def model(self) -> Model:
        return self._study.images.model

    @property
    def rows(self) -> list[ImageRow]:
        """One for every input, as in ``images.csv``."""
        return self._study.recorded.rows

    @property
    def info(self) -> dict[str, Any]:
        """The settings, versions and stage times, as in ``manifest.json``."""
        return self._study.info

    @property
    def folder(self) -> Path | None:
        """Where it is saved."""
        return self._study.folder

    @property
    def names(self) -> list[str]:
        return [row.image for row in self.rows]

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the set as a whole."""
        return self._study.recorded.warnings(self.info)

    @property
    def fitted(self) -> list[ImageRow]:
        """The rows of the images that have transforms and are not excluded."""
        return self._study.recorded.fitted

    @property
    def geometries(self) -> dict[str, Geometry]:
        """The grid of each image that has transforms, and of the atlas."""
        return self._study.recorded.geometries

    def find(self, image: str | os.PathLike) -> str | None:
        """The name that `image` is the id or a unique ending of, or that ends the path `image`."""
        return self._study.images.find(os.fspath(image))

    def name_or_atlas(self, image: Key) -> str:
        """An image's name, or `ATLAS` for ``atlas`` and ``atlas.nrrd``."""
        return ATLAS if image == ATLAS or (image == "atlas" and not self.find("atlas")) else self.row(image).image

    def row(self, image: Key) -> ImageRow:
        if isinstance(image, int | np.integer):
            return self.rows[image]
        if (name := self.find(image)) is None:
            raise InputError(f"{self.folder or 'the result'} has no image called {image}")
        return self._study.recorded.by_name[name]

    def fit(self, image: Key) -> Fit:
        return self._study.recorded.fit(self.row(image).image)

    def mean_image(self, library: str | None = None) -> Any:
        """The atlas, as an image of `library`; by default, of the first input's."""
        return in_library(atlas_image(self.model, self.model.mean_image), library or self._library)

    @property
    def _library(self) -> str:
        return self.rows[0].library if self.rows else "SimpleITK"

    def atlas_to_image(self, image: Key, library: str | None = None) -> Any:
        """The transform of physical points from the atlas to an image, which resamples the image into the atlas.

        It is an `itk` transform if `library`, or else the image, is of `itk`; otherwise a SimpleITK one.
        """
        return self._transform(image, library, inverse=False)

    def image_to_atlas(self, image: Key, library: str | None = None) -> Any:
        """The inverse of `atlas_to_image`."""
        return self._transform(image, library, inverse=True)

    def _transform(self, image: Key, library: str | None, inverse: bool, frame: str = "to_physical") -> Any:
        mapping, row = Mapping(self.fit(image).warp), self.row(image)
        make = mapping.inverse_transform if inverse else mapping.forward_transform
        transform = make(self.model.pixel_size, getattr(row.geometry, frame))
        return to_itk_transform(transform) if (library or row.library) == "itk" else transform

    def initial_transform(self, image: Key) -> Any:
        """The start of the dense stage, from the atlas to an image, as an `itk` thin-plate spline."""
        spline, geometry = self.fit(image).matches.spline, self.geometries[self.row(image).image]
        target = affine.apply(geometry.to_physical, spline.target)
        return kernel_transform(Spline(spline.source * self.model.pixel_size, target))

    def warp_points(self, points: Any, source: Key | None = None, target: Key | None = None) -> np.ndarray:
        """Move pixel coordinates ``(n, D)`` from one image to another. None stands for the atlas."""
        moved = np.array(points, float)
        if moved.ndim != 2 or moved.shape[1] != len(self.model.frame):
            raise InputError(f"points must have the shape (n, {len(self.model.frame)}), not {moved.shape}")
        moved = moved[:, ::-1]
        if source is not None:
            moved = Mapping(self.fit(source).warp).to_frame(moved)
        if target is not None:
            moved = Mapping(self.fit(target).warp).to_image(moved)
        return moved[:, ::-1]

    def warp_image(
        self, image: Any, source: Key | None = None, target: Key | None = None, *, labels: bool = False
    ) -> Any:
        """Resample `image`, which lies on the grid of `source`, onto the grid of `target`. None stands for the atlas.

        With `labels`, values are taken from the nearest pixel. The result is of the library of `image`. For a
        file it lies where plain ITK puts the target's file, and otherwise where the target's object lay.
        """
        is_file = isinstance(image, str | os.PathLike)
        frame = "to_file" if is_file else "to_physical"
        start, end = (ATLAS if key is None else self.row(key).image for key in (source, target))
        if is_file and (at := self._study.locations.images.get(start)) and at.paths == files_of(image):
            refuse_replaced(self._study, [start])
        steps = [
            self._transform(key, "SimpleITK", inverse, frame)
            for key, inverse in ((source, False), (target, True))
            if key is not None
        ]
        transform = (
            sitk.CompositeTransform(steps) if steps else sitk.Transform(len(self.model.frame), sitk.sitkIdentity)
        )
        here, there = self.geometries[start], self.geometries[end]
        raster = read_one(image).as_stored() if labels else read_one(image)
        pixels = on_grid(raster, here, str(image) if is_file else "the image", start)
        moved = resample(pixels, getattr(here, frame), transform, there.shape, getattr(there, frame), labels)
        return in_library(moved, library_of(image))

    @property
    def shape_variance(self) -> np.ndarray:
        """The share of the shape variance that each mode explains."""
        return self.model.shape.explained

    @property
    def texture_variance(self) -> np.ndarray:
        return self.model.appearance.explained

    @property
    def shape_modes(self) -> np.ndarray:
        """``(modes, points, D)``: one standard deviation of each mode, in the atlas's physical units."""
        return self.model.shape.modes[..., ::-1] * self.model.pixel_size

    def procrustes(self, image: Key) -> np.ndarray:
        """An image's dense points ``(points, D)`` without its place, size, turn or mirroring, in the atlas's units."""
        sites, axes = self.model.shape.sites, self.geometries[self.row(image).image].axes
        return aligned(self.fit(image).warp(sites) @ axes.T, sites)[:, ::-1] * self.model.pixel_size

    def synthesise_shape(self, scores: Sequence[float] = ()) -> np.ndarray:
        """The dense points of the shape that lies `scores` standard deviations along the first modes."""
        return self.model.shape.synthesise(_scores(scores, self.shape_variance))[:, ::-1] * self.model.pixel_size

    def synthesise_image(self, shape: Sequence[float] = (), texture: Sequence[float] = ()) -> Any:
        """An image on the atlas's grid with these shape and texture scores, in standard deviations."""
        model, mean, step = self.model, self.model.mean_image, self.model.schedule.judge.step
        weights, everywhere = _scores(texture, self.texture_variance), np.indices(model.frame, np.float32)
        change = np.tensordot(weights, model.appearance.greys[: len(weights)].astype(np.float32), 1)
        contrast = mean[(slice(None, None, step),) * mean.ndim][model.region > 0.5].std()
        pixels = mean + contrast * sample(change[None], everywhere / step)[0]
        moved = model.shape.warp(_scores(shape, self.shape_variance), model.frame).undisplace(everywhere)
        return in_library(atlas_image(model, sample(pixels[None], moved)[0]), self._library)


def _scores(scores: Sequence[float], modes: np.ndarray) -> np.ndarray:
    if len(scores) > len(modes):
        raise InputError(f"{len(scores)} scores were given, but the model has {len(modes)} such modes")
    return np.array(scores, float)
