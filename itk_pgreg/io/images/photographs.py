"""PNG, JPEG and BMP files.

Pillow decodes them wherever it keeps every bit, because it reports a truncated file where ITK returns half an image.
"""

import logging
import struct
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin
lazy import imagecodecs

from itk_pgreg.imaging import affine
from itk_pgreg.io.images.itk_files import geometry_in_itk
from itk_pgreg.io.raster import Geometry, Raster, check_size, storable, without_alpha
from itk_pgreg.io.units import INCH

_DECODERS: dict[str, type] = {
    "PNG": PngImagePlugin.PngImageFile,
    "JPEG": JpegImagePlugin.JpegImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
}

# These are about EXIF tags that are not used here.
warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `check_size` sets the limit
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # libpng remarks on colour profiles


def format_of(head: bytes) -> str | None:
    """The format that a file's first bytes announce, if it is one of these three."""
    if head[:2] == b"BM" and head[6:10] == bytes(4):
        return "BMP"
    return "JPEG" if head[:3] == b"\xff\xd8\xff" else "PNG" if head[:4] == b"\x89PNG" else None


def read_photograph(path: Path, head: bytes) -> Raster:
    kind = format_of(head) or ""
    with _DECODERS[kind](str(path)) as photograph:
        check_size(photograph.size, 4 if photograph.mode == "P" else len(photograph.getbands()))
        values = _values(photograph)
        if kind == "PNG" and head[24] == 16 and head[25] != 0:  # of 16 bits, Pillow keeps 8 unless they are plain grey
            values = _opaque(imagecodecs.png_decode(path.read_bytes()))
        indices = np.asarray(photograph)[None] if photograph.mode == "P" else None
        geometry = replace(_geometry(photograph, path), orientation=_orientation(photograph))
    return Raster(values, geometry, indices, placed=False)


def _values(photograph: Image.Image) -> np.ndarray:
    if photograph.mode not in ("L", "LA", "RGB", "RGBA", "I;16"):
        photograph = photograph.convert({"1": "L", "P": "RGBA"}.get(photograph.mode, "RGB"))
    return _opaque(np.asarray(photograph))


def _opaque(array: np.ndarray) -> np.ndarray:
    """Grey or RGB, channels first, from an array with any alpha as its last channel."""
    values = np.moveaxis(storable(np.atleast_3d(array)), -1, 0)
    return values if len(values) in (1, 3) else without_alpha(values)


def density_frame(millimetres: float | None, across: float, down: float) -> np.ndarray:
    """ITK's frame for so many dots to a unit that is `millimetres` long."""
    steps = [millimetres / down, millimetres / across] if millimetres and across > 0 and down > 0 else [1.0, 1.0]
    return affine.matrix(np.diag(steps))


def _geometry(photograph: Image.Image, path: Path) -> Geometry:
    """Of these formats only PNG has a place for a true scale, and ITK copies a dpi into that too."""
    shape, to_file = photograph.size[::-1], np.eye(3)
    if photograph.format == "JPEG":  # ITK takes the JFIF density and ignores the EXIF one
        unit = {1: INCH, 2: 10.0}.get(photograph.info.get("jfif_unit", 0))
        to_file = density_frame(unit, *photograph.info.get("jfif_density", (0, 0)))
    elif in_itk := geometry_in_itk(path, f"{photograph.format}ImageIO"):
        if photograph.format == "PNG" and in_itk.calibration != "none":
            return in_itk
        to_file = in_itk.to_file
    return Geometry.upright(shape, to_file, np.ones(2), "none")


def _orientation(photograph: Image.Image) -> int:
    """As a browser takes it: from the EXIF block alone, and 1 if that is damaged."""
    exif = Image.Exif()
    try:
        exif.load(photograph.info.get("exif", b""))
        code = exif.get(ExifTags.Base.Orientation, 1)
    except SyntaxError, ValueError, struct.error:
        return 1
    return int(code) if code in range(1, 9) else 1
