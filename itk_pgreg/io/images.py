"""Reading an image file of any supported format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin

from itk_pgreg.core.errors import InputError, NotAnImage
from itk_pgreg.io.raster import Geometry, Raster, check_size, frame_of, without_alpha

LARGEST_FILE = 4 * 2**30
SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".tif",
    ".tiff",
    ".nrrd",
    ".nhdr",
    ".nii",
    ".nii.gz",
    ".mha",
    ".mhd",
    ".dcm",
)
# Pillow decodes these: it is faster than ITK, and it reports a truncated file where ITK returns half an image.
_PHOTOGRAPHS = {
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}


def first_bytes(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(132)


def is_dicom(head: bytes) -> bool:
    """With the usual preamble, or bare: then it begins with an element of group 2 or 8."""
    return head[128:] == b"DICM" or (head[:2] in (b"\x02\x00", b"\x08\x00") and head[3:4] == b"\x00")


def read_raster(files: Sequence[Path]) -> Raster:
    """Read one file, or the slices of one DICOM series. An `InputError` gives the cause, but not the name."""
    path = files[0]
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"too large: the limit for a file is {LARGEST_FILE >> 30} GB")
        head = first_bytes(path)
        if is_dicom(head):
            from itk_pgreg.io.dicom import read_dicom

            return read_dicom(files)
        for magic, decoder in _PHOTOGRAPHS.items():
            if head.startswith(magic):
                return _read_photograph(path, decoder)
        if not path.name.lower().endswith(SUFFIXES):
            raise NotAnImage("not an image file")
        if not head:
            raise InputError("the file is empty")
        return _read_with_itk(path, head)
    except (OSError, SyntaxError, RuntimeError) as error:  # how the system, Pillow and ITK report a bad file
        raise InputError(f"cannot be read: {_cause(error, path)}") from error


def _cause(error: Exception, path: Path) -> str:
    """The last line of a library's message, without its source location or the file's folder."""
    text = getattr(error, "strerror", None) or str(error).strip().splitlines()[-1]
    if "Unable to determine ImageIO" in text:
        return "the content is not that of a known image format"
    return re.sub(r"^.*ERROR: (\w+\(0x\w+\): )?", "", text).replace(str(path), path.name)


def header_of(path: Path, image_io: str = "") -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(image_io)
    reader.ReadImageInformation()
    return reader


def _read_with_itk(path: Path, head: bytes) -> Raster:
    tiff = head[:2] in (b"II", b"MM")
    reader = header_of(path, "TIFFImageIO" if tiff else "")
    check_size(reader.GetSize(), reader.GetNumberOfComponents())
    raster = Raster.of(reader.Execute(), "none" if tiff else None)
    if tiff:  # its spacing is only a dpi
        return replace(raster, geometry=replace(raster.geometry, to_physical=np.eye(raster.pixels.ndim)))
    return raster


def _read_photograph(path: Path, decoder: type) -> Raster:
    with decoder(path) as photograph:
        check_size(photograph.size, len(photograph.getbands()))
        kind, mode = photograph.format, photograph.mode
        plain = mode in ("L", "LA", "RGB", "RGBA", "I", "I;16")
        array = np.asarray(photograph if plain else photograph.convert("RGBA" if mode == "P" else "RGB"))
    pixels = without_alpha(np.moveaxis(np.atleast_3d(array), -1, 0))
    # ITK opens neither grey with alpha nor a JPEG or BMP under another name.
    opens = mode != "LA" and (kind == "PNG" or path.suffix.lower() in (".jpg", ".jpeg", ".bmp"))
    frame = frame_of(header_of(path, f"{kind}ImageIO")) if opens else np.eye(3)
    spacing = np.diag(frame)[:-1]
    if kind == "PNG" and not np.allclose(spacing, 1):  # a physical scale, which is not a dpi
        return Raster(pixels, Geometry(pixels.shape[1:], frame, frame, "user", spacing))
    return Raster(pixels, Geometry(pixels.shape[1:], frame, np.eye(3), "none", np.full(2, np.nan)))
