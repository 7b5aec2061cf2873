"""The two images of an alignment, its mask, and the warp that it starts from."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.interop.images import library_of
from itk_pgreg.io.grids import mask_weights
from itk_pgreg.io.images.itk_files import itk_path
from itk_pgreg.io.raster import Raster
from itk_pgreg.io.text import naming
from itk_pgreg.study.sources import read_one
from itk_pgreg.transforms.warp import Warp, grid_shape, node_field


@dataclass(frozen=True)
class Side:
    """One image of the pair: as it is stored, its working copy, and how the caller gave it."""

    raster: Raster
    picture: Picture
    name: str
    library: str

    @classmethod
    def read(cls, image: Any, role: str) -> Side:
        raster, name = read_one(image), name_of(image, role)
        with naming(name):
            return cls(raster, Picture.from_pixels(raster.pixels, raster.geometry.axes), name, library_of(image))

    def stored_frame(self, in_file: bool) -> np.ndarray:
        return self.raster.geometry.to_file if in_file else self.raster.geometry.to_physical

    def frame(self, in_file: bool) -> np.ndarray:
        """From an index of the working copy to a physical point."""
        return self.stored_frame(in_file) @ self.picture.to_stored


def name_of(item: Any, role: str) -> str:
    return str(item) if isinstance(item, str | os.PathLike) else f"the {role}"


def weights_of(mask: Any, target: Side) -> np.ndarray:
    name = name_of(mask, "mask")
    return mask_weights(read_one(mask), target.picture, target.raster.geometry, name, target.name)


def resting_pose(template: Side, target: Side) -> np.ndarray:
    """Where their headers put the images if that lays them on each other, and otherwise centre on centre."""
    pose = np.linalg.inv(template.frame(False)) @ target.frame(False)
    own, other = ((np.array(side.picture.shape) - 1) / 2 for side in (target, template))
    gap = other - affine.apply(pose, own)
    placed = any(side.stored_frame(False)[:-1, -1].any() for side in (template, target))
    return pose if placed and (np.abs(gap) < other).all() else affine.matrix(np.eye(len(gap)), gap) @ pose


def start_from(initial: Any, template: Side, target: Side, coarse: float) -> Warp:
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
