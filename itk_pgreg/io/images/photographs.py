"""PNG, JPEG, BMP and TIFF files.

Pillow decodes them wherever it keeps every bit, because it reports a truncated file where ITK returns half an
image, and prints nothing about tags that it does not know.
"""

import logging
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import SHORTEST_SIDE
from itk_pgreg.io.images.itk_files import CUT_SHORT, frame_in_itk, read_with_itk
from itk_pgreg.io.raster import Geometry, Raster, check_size, without_alpha

MOST_PAGES = 4096
_DECODERS: dict[str, type] = {
    "PNG": PngImagePlugin.PngImageFile,
    "JPEG": JpegImagePlugin.JpegImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
}
_TAG = ExifTags.Base

# These are about EXIF and TIFF tags that are not used here.
warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `check_size` sets the limit
logging.getLogger(TiffImagePlugin.__name__).addHandler(logging.NullHandler())  # it logs what it then raises


def format_of(head: bytes) -> str | None:
    """The format that a file's first bytes announce, if it is one of these four."""
    if head[:2] == b"BM" and head[6:10] == bytes(4):
        return "BMP"
    if head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return "TIFF"
    return "JPEG" if head[:3] == b"\xff\xd8\xff" else "PNG" if head[:4] == b"\x89PNG" else None


def read_photograph(path: Path, head: bytes) -> Raster:
    kind = format_of(head) or ""
    if kind == "TIFF":
        return _read_tiff(path)
    with _DECODERS[kind](str(path)) as photograph:
        check_size(photograph.size, len(photograph.getbands()))
        pixels = _pixels(photograph)
        if kind == "PNG" and head[24] == 16 and head[25] in (2, 6):  # Pillow keeps 8 bits of 16-bit colour
            pixels = read_with_itk(path, "PNGImageIO").pixels
        frame = _jpeg_frame(photograph) if kind == "JPEG" else frame_in_itk(path, f"{kind}ImageIO")
    frame = np.eye(3) if frame is None else frame
    spacing = np.diag(frame)[:-1]
    if kind == "PNG" and not np.allclose(spacing, 1):  # a physical scale, which is not a dpi
        return Raster(pixels, Geometry(pixels.shape[1:], frame, frame, "user", spacing))
    return _uncalibrated(pixels, frame)


def _uncalibrated(pixels: np.ndarray, to_file: np.ndarray) -> Raster:
    return Raster(
        pixels, Geometry(pixels.shape[1:], to_file, np.eye(pixels.ndim), "none", np.full(pixels.ndim - 1, np.nan))
    )


def _pixels(photograph: Image.Image) -> np.ndarray:
    if photograph.mode not in ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F"):
        photograph = photograph.convert({"1": "L", "P": "RGBA", "PA": "RGBA"}.get(photograph.mode, "RGB"))
    array = np.atleast_3d(np.asarray(photograph))
    return without_alpha(np.moveaxis(array.astype(array.dtype.newbyteorder("="), copy=False), -1, 0))


def _density_frame(millimetres: float | None, across: float, down: float, dimension: int = 2) -> np.ndarray:
    """ITK's frame for so many dots to a unit that is `millimetres` long."""
    steps = [millimetres / down, millimetres / across] if millimetres and across > 0 and down > 0 else [1.0, 1.0]
    return affine.matrix(np.diag([1.0] * (dimension - 2) + steps))


def _jpeg_frame(photograph: Image.Image) -> np.ndarray:
    """ITK takes the JFIF density and ignores the EXIF one."""
    across, down = photograph.info.get("jfif_density", (0, 0))
    return _density_frame({1: 25.4, 2: 10.0}.get(photograph.info.get("jfif_unit", 0)), across, down)


def _pages(tiff: TiffImagePlugin.TiffImageFile, length: int) -> list[int]:
    """The pages that are not thumbnails, once they are known to be whole, alike and within the limits."""
    pages, layout = [], (tiff.size, tiff.mode)
    for page in range(MOST_PAGES + 1):
        try:
            tiff.seek(page)
        except EOFError:
            break
        tags = tiff.tag_v2
        if page and tags.get(_TAG.NewSubfileType, 0) & 0b101:  # a reduced copy, or a mask
            continue
        pages.append(page)
        if (tiff.size, tiff.mode) != layout:
            raise InputError("a multi-page TIFF whose pages differ in size or type; save each as a file of its own")
        check_size((*tiff.size, len(pages)) if page else tiff.size, len(tiff.getbands()))
        starts = tags.get(_TAG.StripOffsets) or tags.get(_TAG.TileOffsets, ())
        counts = tags.get(_TAG.StripByteCounts) or tags.get(_TAG.TileByteCounts, ())
        if not starts or any(start + count > length for start, count in zip(starts, counts)):
            raise InputError(CUT_SHORT)
    else:
        raise InputError(f"too large: the limit for a TIFF is {MOST_PAGES} pages")
    if 1 < len(pages) < SHORTEST_SIDE:
        raise InputError(
            f"a multi-page TIFF of {len(pages)} pages, too few for a volume; save each as a file of its own"
        )
    tiff.seek(0)
    return pages


def _read_tiff(path: Path) -> Raster:
    try:
        tiff = TiffImagePlugin.TiffImageFile(str(path))
    except SyntaxError as error:
        if "unknown pixel mode" not in str(error):
            raise InputError("cannot be read: the TIFF header is damaged or cut short") from error
        return _read_tiff_with_itk(path)
    with tiff:
        pages, tags = _pages(tiff, path.stat().st_size), tiff.tag_v2
        bits, signed = tags.get(_TAG.BitsPerSample, (1,))[0], tags.get(_TAG.SampleFormat, (1,))[0] == 2
        exact = tiff.mode == "F" or (bits <= 8 and not signed) or (8 < bits <= 16 and tiff.mode.startswith("I"))
        # ITK flips some oriented TIFFs, and transform files have to fit the grid that it reads.
        oriented = tags.get(_TAG.Orientation, 1) != 1
        if not exact or oriented:
            return _read_tiff_with_itk(path)
        unit = {2: 25.4, 3: 10.0}.get(tags.get(_TAG.ResolutionUnit, 1))
        across, down = (float(np.float32(float(tags.get(tag, 0)))) for tag in (_TAG.XResolution, _TAG.YResolution))
        planes = []
        for page in pages:
            tiff.seek(page)
            planes.append(_pixels(tiff))
    pixels = np.stack(planes, 1) if len(planes) > 1 else planes[0]
    return _uncalibrated(pixels, _density_frame(unit, across, down, pixels.ndim - 1))


def _read_tiff_with_itk(path: Path) -> Raster:
    raster = read_with_itk(path, "TIFFImageIO", "none")
    return replace(raster, geometry=replace(raster.geometry, to_physical=np.eye(raster.pixels.ndim)))
