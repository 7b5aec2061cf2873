"""NIfTI-1 and NIfTI-2, as files and as nibabel's objects.

nibabel decodes them. ITK knows no NIfTI-2, refuses tilted axes, turns NaN into 0, and fills the missing part of a
short file with whatever was in memory.
"""

import gzip
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.images.itk_files import geometry_in_itk
from itk_pgreg.io.raster import CUT_SHORT, NOTE_KEY, Geometry, Raster, check_size, make_image, storable

RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_UNITS = {1: 1e3, 3: 1e-3}  # metres and microns, in mm
_SCANNER = 1  # the code of a frame that is the scanner's, and not a template's


def read_nifti(path: Path) -> Raster:
    with open(path, "rb") as file:
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        kind = nibabel.Nifti2Image if nibabel.Nifti2Header.may_contain_header(stream.read(540)) else nibabel.Nifti1Image
        stream.seek(0)
        try:
            image = kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
        except (HeaderDataError, WrapStructError) as error:
            raise InputError("cannot be read: its NIfTI header is damaged or cut short") from error
        header = image.header
        has_frame = header["qform_code"] or header["sform_code"]
        to_lps = RAS_TO_LPS @ image.affine if has_frame else np.diag([*np.abs(header["pixdim"][1:4]), 1])
        raster = _raster(image, affine.scaling(_unit_of(header) or 1, 3) @ to_lps)
        stream.read(1)  # asking for a byte past the end makes gzip compare its checksum
    true = _calibrated(raster.geometry, 1 if _unit_of(header) else None)
    in_itk = geometry_in_itk(path, "NiftiImageIO", true.calibration) if kind is nibabel.Nifti1Image else None
    if in_itk is None or in_itk.shape != true.shape:
        return replace(raster, geometry=true.straightened())
    # ITK leaves out a tilt or a scale that only the sform has. That is right if the sform leads to a template.
    if _same_voxel(in_itk, true) or (header["qform_code"] and header["sform_code"] != _SCANNER):
        return replace(raster, geometry=in_itk.straightened())
    return replace(raster, geometry=replace(true.straightened(), to_file=in_itk.to_file, to_patient=in_itk.to_patient))


def raster_of(image: Any) -> Raster:
    """A nibabel image. The frame stays the caller's affine, and only measurements follow the header's units."""
    raster = _raster(image, RAS_TO_LPS @ (image.header.get_best_affine() if image.affine is None else image.affine))
    return replace(raster, geometry=_calibrated(raster.geometry, _unit_of(image.header)))


def _raster(image: Any, to_lps: np.ndarray) -> Raster:
    """NIfTI keeps time on its fourth axis, and the components of a pixel on its fifth or in a record."""
    check_size(image.shape)
    shape = (*image.shape, 1, 1, 1, 1)[:5]
    if shape[3] > 1 or np.prod(image.shape[5:]) > 1:
        raise InputError(f"has {len(image.shape)} dimensions; images must have 2 or 3")
    if not (np.isfinite(to_lps).all() and abs(np.linalg.det(to_lps)) > 0):
        raise InputError("the spacing, origin or direction in its header is impossible")
    stored = image.dataobj
    rescaled = getattr(stored, "slope", 1) != 1 or getattr(stored, "inter", 0) != 0
    try:
        array = np.asanyarray(stored, np.float32 if rescaled and stored.dtype.itemsize < 8 else None)
    except (gzip.BadGzipFile, zlib.error, FileNotFoundError) as error:
        raise InputError("cannot be read: the file is damaged or missing") from error
    except (OSError, EOFError) as error:
        raise InputError(CUT_SHORT) from error
    if array.dtype.names:
        array = np.stack([array[name] for name in array.dtype.names], -1)
    made = make_image(storable(array.reshape(*shape[:3], -1).T), affine.reverse_axes(to_lps))
    if _has(image.header, "descrip"):
        made.SetMetaData(NOTE_KEY, image.header["descrip"].item().decode("ascii", "replace"))
    return Raster.of(made)


def _has(header: Any, key: str) -> bool:
    """nibabel also reads formats whose headers have other fields, or none."""
    return key in getattr(header, "keys", list)()


def _unit_of(header: Any) -> float | None:
    """In mm, if it is another."""
    return _UNITS.get(int(header["xyzt_units"]) & 7) if _has(header, "xyzt_units") else None


def _calibrated(geometry: Geometry, unit: float | None) -> Geometry:
    """Nobody states metres or microns for a spacing that they do not know."""
    return replace(geometry.in_unit(unit), to_physical=geometry.to_physical) if unit else geometry


def _same_voxel(a: Geometry, b: Geometry) -> bool:
    """Whether their steps have the same lengths and angles."""
    first, second = (geometry.axes.T @ geometry.axes for geometry in (a, b))
    return np.allclose(first, second, rtol=1e-3, atol=1e-3 * np.diag(first).min())
