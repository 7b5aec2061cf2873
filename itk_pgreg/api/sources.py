"""Whatever a caller passes as images: paths, `itk`, SimpleITK and nibabel images, DICOM datasets and arrays."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from itk_pgreg.core import affine
from itk_pgreg.core.errors import InputError
from itk_pgreg.core.picture import Picture
from itk_pgreg.io.images import read_raster
from itk_pgreg.io.raster import Geometry, Raster, check_size, make_image
from itk_pgreg.io.scan import find_inputs, ids_of
from itk_pgreg.transforms.itk_objects import to_itk_image

_NIFTI_TO_ITK = np.diag([-1.0, -1, 1, 1])  # RAS to LPS


@dataclass(frozen=True)
class Source:
    """One input, not yet read. `content` is a tuple of files or an image object."""

    name: str
    id: str
    content: Any

    @property
    def library(self) -> str:
        return library_of(self.content)

    def read(self) -> Raster:
        """An `InputError` from here gives the cause but not the name."""
        return read_raster(self.content) if isinstance(self.content, tuple) else raster_of(self.content)

    def picture(self) -> tuple[Picture, Geometry]:
        raster = self.read()
        return Picture.from_pixels(raster.pixels, raster.geometry.axes), raster.geometry


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def library_of(image: Any) -> str:
    """``itk``, ``nibabel``, ``numpy`` or ``pydicom``; anything else is served as ``SimpleITK``."""
    packages = {kind.__module__.split(".")[0] for kind in type(image).__mro__}
    return next((name for name in ("itk", "nibabel", "numpy", "pydicom") if name in packages), "SimpleITK")


def sources_of(images: Any) -> list[Source]:
    """Name the inputs: a path, an image, a sequence of either, or a mapping from names to images.

    Files are named as `find_inputs` names them, and an object by its place in the sequence: ``image_003``.
    """
    if isinstance(images, Mapping):
        named = [(str(name), (Path(item),) if _is_path(item) else item) for name, item in images.items()]
    else:
        stack = isinstance(images, np.ndarray) and images.ndim > 2 and images.shape[-1] > 4
        single = _is_path(images) or isinstance(images, sitk.Image) or library_of(images) != "SimpleITK"
        if not single and not isinstance(images, Iterable):
            raise InputError(f"expected paths or images, not {type(images).__name__}")
        items = [images] if single and not stack else list(images)
        named = [(entry.name, entry.files) for entry in find_inputs([item for item in items if _is_path(item)])]
        if len(named) == len(items) and all(_is_path(item) and os.path.isfile(item) for item in items):
            order = {Path(os.path.abspath(item)): k for k, item in enumerate(items)}
            named.sort(key=lambda pair: order[pair[1][0]])
        for k, item in enumerate(items):
            if not _is_path(item):
                named.insert(k, (f"image_{k:03d}", item))
    return [Source(name, id, content) for (name, content), id in zip(named, ids_of([name for name, _ in named]))]


def raster_of(image: Any) -> Raster:
    """An image object of any supported library. An array is ``[z,] y, x``, with colour last."""
    library = library_of(image)
    if library == "pydicom":
        from itk_pgreg.io import dicom

        return dicom.raster_of(image)
    if library == "numpy":
        check_size(image.shape)
        if image.ndim not in (2, 3) or image.dtype.kind not in "buif":
            raise InputError(f"an array of {image.dtype} with {image.ndim} axes is not an image")
        image = sitk.GetImageFromArray(_storable(image), isVector=image.ndim == 3 and image.shape[-1] in (3, 4))
    elif library == "itk":
        import itk

        pixels, source = itk.array_view_from_image(image), image
        image = sitk.GetImageFromArray(pixels, isVector=pixels.ndim > source.GetImageDimension())
        image.SetSpacing(tuple(source.GetSpacing()))
        image.SetOrigin(tuple(source.GetOrigin()))
        image.SetDirection(itk.array_from_matrix(source.GetDirection()).ravel().tolist())
    elif library == "nibabel":
        check_size(image.shape)
        if np.prod(image.shape[3:]) > 1:
            raise InputError(f"has {len(image.shape)} dimensions; images must have 2 or 3")
        pixels = _storable(np.asanyarray(image.dataobj).reshape((*image.shape, 1)[:3]).T)
        image = make_image(pixels[None], affine.reverse_axes(_NIFTI_TO_ITK @ image.affine))
    elif not isinstance(image, sitk.Image):
        raise InputError(f"a {type(image).__name__} is not an image or a path")
    return Raster.of(image)


def _storable(array: np.ndarray) -> np.ndarray:
    """In a type and byte order that ITK has."""
    kind = {"b1": np.uint8, "f2": np.float32}.get(array.dtype.str[1:], array.dtype.newbyteorder("="))
    return np.ascontiguousarray(array, kind)


def in_library(image: sitk.Image, library: str) -> Any:
    """`image` as an object of the library that `library_of` named. DICOM callers get SimpleITK."""
    if library == "itk":
        return to_itk_image(image)
    if library == "numpy":
        return sitk.GetArrayFromImage(image)
    if library == "nibabel":
        import nibabel

        volume = image if image.GetDimension() == 3 else sitk.JoinSeries([image])
        frame = affine.matrix(
            np.reshape(volume.GetDirection(), (3, 3)) * volume.GetSpacing(), np.array(volume.GetOrigin())
        )
        return nibabel.Nifti1Image(
            sitk.GetArrayFromImage(image).T, _NIFTI_TO_ITK @ frame, dtype=sitk.GetArrayViewFromImage(image).dtype
        )
    return image


def read_one(image: Any) -> Raster:
    """One image, given as an object, a file or the folder of one DICOM series. Errors name it."""
    sources = sources_of([image])
    if len(sources) != 1:
        raise InputError(f"{image}: holds {len(sources)} files, where one image was expected")
    try:
        return sources[0].read()
    except InputError as error:
        raise InputError(f"{image if _is_path(image) else 'the image'}: {error}") from error


def read_image(path: str | os.PathLike) -> sitk.Image:
    """Read a file, or the folder of a DICOM series, with its true calibration and none of its header.

    A DICOM radiograph comes as a plane image, bright where dense. A spacing that comes from dpi is dropped.
    """
    return read_one(path).image()
