"""Alignment of a template to a target, by the scale cascade or as a viscous fluid."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from itk_pgreg import __version__
from itk_pgreg.cascade import alignment as cascade
from itk_pgreg.cascade.descent import Pair
from itk_pgreg.compute.workers import Observer, Progress, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.interop.images import in_library
from itk_pgreg.interop.itk_objects import to_itk_transform
from itk_pgreg.io.folder import OutputFolder
from itk_pgreg.io.grids import resample
from itk_pgreg.io.images.itk_files import writable
from itk_pgreg.io.images.writing import write_image, write_transform
from itk_pgreg.io.raster import make_image
from itk_pgreg.io.tables import write_table
from itk_pgreg.io.text import naming
from itk_pgreg.study.align_inputs import Side, name_of, resting_pose, start_from, weights_of
from itk_pgreg.transforms.mapping import Mapping, affine_transform
from itk_pgreg.transforms.warp import Warp

OUTPUTS = ("target_to_template.h5", "template_to_target.h5", "aligned.nrrd", "errors.csv", "bands")
LEAST_OVERLAP = 0.02


class Alignment:
    """What `align` found. Images and transforms are made on demand, in the library that the target came in.

    Attributes
    ----------
    method : ``cascade`` or ``viscous``.
    pair, start, bands : the working copies, the warp that they began with, and the state after each band.
    """

    def __init__(
        self, template: Side, target: Side, method: str, pair: Pair, start: Warp, bands: list[cascade.Band]
    ) -> None:
        self._template, self._target = template, target
        self.method, self.pair, self.start, self.bands = method, pair, start, bands

    @property
    def errors(self) -> np.ndarray:
        """The mean squared error at the start and after each iteration, with grey scaled from 0 to 1."""
        return cascade.error_sequence(self.bands)

    @cached_property
    def target_to_template(self) -> Any:
        """The total transform, for points. It is the one that resamples the template onto the target."""
        return self._for_caller(self._forward(-1, False))

    @cached_property
    def template_to_target(self) -> Any:
        """Its numerical inverse."""
        return self._for_caller(self._inverse(False))

    def image(self, band: int = -1) -> Any:
        """The template on the target's grid after a band; by default, fully aligned."""
        return in_library(self._image(band, False), self._target.library)

    def field(self, band: int) -> Any:
        """A band's own displacement, as physical ``(x, y[, z])`` vectors on its control grid over the target."""
        return in_library(self._field(band, False), self._target.library)

    def displacement(self, band: int) -> np.ndarray:
        """The same in pixels of the working copy, ``(D, *grid)``. Band 0 is applied to a point last."""
        warps = [self.start, *(band.warp for band in self.bands)]
        return cascade.band_field(warps[:-1][band], warps[1:][band])

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the transforms, images, fields and errors. They fit the source files as plain ITK reads them."""
        with OutputFolder(Path(folder), OUTPUTS, overwrite) as output:
            self.write(output)

    def write(self, output: OutputFolder) -> None:
        """`save`, into a folder that the caller has opened and may have added to."""
        folder = writable(output.staging)
        write_transform(folder / OUTPUTS[0], self._forward(-1, True))
        write_transform(folder / OUTPUTS[1], self._inverse(True))
        write_image(folder / OUTPUTS[2], self._image(-1, True))
        numbers = [None, *(k for k, band in enumerate(self.bands) for _ in band.errors[1:])]
        rows = zip(range(len(numbers)), numbers, self.errors.tolist())
        columns = ("iteration", "band", "error")
        write_table(folder / OUTPUTS[3], columns, (dict(zip(columns, row)) for row in rows))
        (folder / "bands").mkdir()
        for k in range(len(self.bands)):
            write_image(folder / "bands" / f"{k}.image.nrrd", self._image(k, True))
            write_image(folder / "bands" / f"{k}.field.nrrd", self._field(k, True))
        output.finish({"kind": "alignment", "version": __version__, "method": self.method, "bands": len(self.bands)})

    def _for_caller(self, transform: sitk.CompositeTransform) -> Any:
        return to_itk_transform(transform) if self._target.library == "itk" else transform

    def _forward(self, band: int, in_file: bool) -> sitk.CompositeTransform:
        transform = Mapping(self.bands[band].warp).forward_transform(1.0, self._template.frame(in_file))
        transform.AddTransform(affine_transform(np.linalg.inv(self._target.frame(in_file))))
        return transform

    def _inverse(self, in_file: bool) -> sitk.CompositeTransform:
        to_frame = Mapping(self.bands[-1].warp).inverse_transform(1.0, self._template.frame(in_file))
        transform = sitk.CompositeTransform([affine_transform(self._target.frame(in_file)), to_frame])
        transform.FlattenTransform()
        return transform

    def _image(self, band: int, in_file: bool) -> sitk.Image:
        template, target = self._template, self._target
        return resample(
            template.raster.pixels, template.stored_frame(in_file), self._forward(band, in_file),
            target.raster.geometry.shape, target.stored_frame(in_file), labels=False,
        )  # fmt: skip

    def _field(self, band: int, in_file: bool) -> sitk.Image:
        frame = self._target.frame(in_file)
        vectors = np.tensordot(frame[:-1, :-1], self.displacement(band), 1)[::-1]
        return make_image(vectors, frame @ affine.scaling(self.bands[band].warp.spacing, len(vectors)))


def align(
    template: Any,
    target: Any,
    *,
    method: str = "cascade",
    rings: int | None = None,
    iterations: int = cascade.ITERATIONS,
    divergence: float = 1.0,
    initial: Any = None,
    mask: Any = None,
    observer: Observer | None = None,
) -> Alignment:
    """Deform `template` into `target` (Yang and Ravela, 2009). Each is a path or an image, in 2D or 3D.

    Parameters
    ----------
    method : ``cascade`` goes from translation to turbulence, a ring of filters at a time. ``viscous`` lets
        all frequencies act at once.
    rings : the last ring of the cascade. Lower is stiffer: 0 only translates. By default, all that the
        image resolves.
    iterations : the most steps for each ring.
    divergence : for ``viscous``, the paper's ``w2 / w1``. Higher resists changes of area more.
    initial : a transform, or its file, that maps points of the target to the template.
    mask : an image on the target's grid. Only its non-zero pixels are compared.

    Examples
    --------
    >>> found = align("before.png", "after.png")  # doctest: +SKIP
    >>> found.target_to_template.TransformPoint((40.0, 25.0))  # doctest: +SKIP
    """
    if method not in ("cascade", "viscous"):
        raise InputError(f"the method must be cascade or viscous, not '{method}'")
    if iterations < 1 or (rings or 0) < 0 or not 0 <= divergence < np.inf:
        raise InputError("iterations must be 1 or more, and rings and divergence 0 or more")
    moving, fixed = Side.read(template, "template"), Side.read(target, "target")
    if len(moving.picture.shape) != len(fixed.picture.shape):
        raise InputError(f"one of {moving.name} and {fixed.name} is a volume, and the other is not")
    if method == "cascade":
        stages = cascade.cascade_stages(fixed.picture, rings, iterations)
    else:
        stages = cascade.viscous_stages(fixed.picture, divergence, iterations)
    pair = cascade.pair_of(moving.picture, fixed.picture, None if mask is None else weights_of(mask, fixed))
    if initial is None:
        start = Warp.from_affine(resting_pose(moving, fixed), fixed.picture.shape, stages[0].spacing)
    else:
        with naming(name_of(initial, "initial transform")):
            start = start_from(initial, moving, fixed, stages[0].spacing)
    if pair.view(start).weights.sum() < LEAST_OVERLAP * pair.weights[0].sum():
        raise InputError(
            f"{moving.name} and {fixed.name} hardly overlap at the start; "
            "give an initial transform that maps points of the target to the template"
        )
    bands: list[cascade.Band] = []
    with Workers(1):  # for its hold on BLAS, whose threads only slow products this small
        for band in cascade.run_stages(pair, start, stages, fit_exposure=True):
            bands.append(band)
            if observer:
                observer(Progress("align", len(bands), len(stages)))
    return Alignment(moving, fixed, method, pair, start, bands)
