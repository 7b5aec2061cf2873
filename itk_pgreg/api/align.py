"""Alignment of a template to a target, by the scale cascade or as a viscous fluid."""

import os
from dataclasses import dataclass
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
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.interop.images import in_library, library_of
from itk_pgreg.interop.itk_objects import to_itk_transform
from itk_pgreg.io.folder import OutputFolder
from itk_pgreg.io.grids import mask_weights, resample
from itk_pgreg.io.images.itk_files import itk_path, writable
from itk_pgreg.io.images.writing import write_image, write_transform
from itk_pgreg.io.raster import Raster, make_image
from itk_pgreg.io.tables import write_table
from itk_pgreg.io.text import naming
from itk_pgreg.study.sources import read_one
from itk_pgreg.transforms.mapping import Mapping, affine_transform
from itk_pgreg.transforms.warp import Warp, grid_shape, node_field

OUTPUTS = ("target_to_template.h5", "template_to_target.h5", "aligned.nrrd", "errors.csv", "bands")
LEAST_OVERLAP = 0.02


@dataclass(frozen=True)
class _Side:
    """One image of the pair: as it is stored, its working copy, and how the caller gave it."""

    raster: Raster
    picture: Picture
    name: str
    library: str

    @classmethod
    def read(cls, image: Any, role: str) -> _Side:
        raster, name = read_one(image), _name_of(image, role)
        with naming(name):
            return cls(raster, Picture.from_pixels(raster.pixels, raster.geometry.axes), name, library_of(image))

    def stored_frame(self, in_file: bool) -> np.ndarray:
        return self.raster.geometry.to_file if in_file else self.raster.geometry.to_physical

    def frame(self, in_file: bool) -> np.ndarray:
        """From an index of the working copy to a physical point."""
        return self.stored_frame(in_file) @ self.picture.to_stored


def _name_of(item: Any, role: str) -> str:
    return str(item) if isinstance(item, str | os.PathLike) else f"the {role}"


class Alignment:
    """What `align` found. Images and transforms are made on demand, in the library that the target came in.

    Attributes
    ----------
    method : ``cascade`` or ``viscous``.
    pair, start, bands : the working copies, the warp that they began with, and the state after each band.
    """

    def __init__(
        self, template: _Side, target: _Side, method: str, pair: Pair, start: Warp, bands: list[cascade.Band]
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
    moving, fixed = _Side.read(template, "template"), _Side.read(target, "target")
    if len(moving.picture.shape) != len(fixed.picture.shape):
        raise InputError(f"one of {moving.name} and {fixed.name} is a volume, and the other is not")
    if method == "cascade":
        stages = cascade.cascade_stages(fixed.picture, rings, iterations)
    else:
        stages = cascade.viscous_stages(fixed.picture, divergence, iterations)
    pair = cascade.pair_of(moving.picture, fixed.picture, None if mask is None else _weights(mask, fixed))
    if initial is None:
        start = Warp.from_affine(_resting_pose(moving, fixed), fixed.picture.shape, stages[0].spacing)
    else:
        with naming(_name_of(initial, "initial transform")):
            start = _start_from(initial, moving, fixed, stages[0].spacing)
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


def _weights(mask: Any, target: _Side) -> np.ndarray:
    name = _name_of(mask, "mask")
    return mask_weights(read_one(mask), target.picture, target.raster.geometry, name, target.name)


def _resting_pose(template: _Side, target: _Side) -> np.ndarray:
    """Where their headers put the images if that lays them on each other, and otherwise centre on centre."""
    pose = np.linalg.inv(template.frame(False)) @ target.frame(False)
    own, other = ((np.array(side.picture.shape) - 1) / 2 for side in (target, template))
    gap = other - affine.apply(pose, own)
    placed = any(side.stored_frame(False)[:-1, -1].any() for side in (template, target))
    return pose if placed and (np.abs(gap) < other).all() else affine.matrix(np.eye(len(gap)), gap) @ pose


def _start_from(initial: Any, template: _Side, target: _Side, coarse: float) -> Warp:
    """Any ITK transform as a warp: an affine one exactly, and another on a fine grid, without its folds."""
    shape, in_file = target.picture.shape, isinstance(initial, str | os.PathLike)
    if in_file:
        if not os.path.isfile(initial):
            raise InputError("no such file")
        try:
            initial = sitk.ReadTransform(itk_path(Path(initial)))
        except RuntimeError as error:
            raise InputError("not a transform file that ITK can read") from error
    if not hasattr(initial, "TransformPoint"):
        raise InputError(f"a {type(initial).__name__} is not a transform or a path")
    dimension = initial.GetDimension() if isinstance(initial, sitk.Transform) else initial.GetInputSpaceDimension()
    if dimension != len(shape):
        raise InputError(f"it is {dimension}D, and the images are {len(shape)}D")
    spacing = coarse if initial.IsLinear() else min(coarse, 4.0)
    nodes = node_field(grid_shape(shape, spacing), spacing)
    physical = affine.apply(target.frame(in_file), affine.as_points(nodes))
    moved = np.array([tuple(initial.TransformPoint(point)) for point in physical[:, ::-1].tolist()])[:, ::-1]
    points = affine.apply(np.linalg.inv(template.frame(in_file)), moved)
    if (
        not np.isfinite(points).all()
        or not affine.scale_of(pose := affine.fit_affine(affine.as_points(nodes), points)) > 1e-3
    ):
        raise InputError("it cannot be inverted")
    return Warp.from_positions(points.T.reshape(nodes.shape), spacing, pose).unfolded()
