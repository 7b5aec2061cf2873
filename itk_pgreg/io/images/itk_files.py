"""Reading files through ITK, after the checks that it leaves out."""

import gzip
import math
import os
import re
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.inflating import inflated
from itk_pgreg.io.raster import Geometry, Raster, check_size, drop_single_axes, frame_of, place

CUT_SHORT = "cannot be read: the file is cut short"
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_LENGTHS = {"m": 1e3, "c(enti)?m": 10.0, "m(illi)?m": 1.0, "(u|μ|micro)m|microns?": 1e-3, "n(ano)?m": 1e-6}


def itk_path(path: Path) -> str:
    """`path` as ITK takes it. SimpleITK ends the process when it is given a name that is not valid text."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError("its path is not valid UTF-8, so ITK cannot open it; rename it")
    return str(path)


def writable(path: str | os.PathLike) -> Path:
    """An output that ITK is to write to, checked before the work. The error names it."""
    try:
        return Path(itk_path(Path(path)))
    except InputError as error:
        raise InputError(f"{os.fsencode(path).decode(errors='backslashreplace')}: {error}") from None


def header_of(path: Path, image_io: str = "") -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_path(path))
    reader.SetImageIO(image_io)
    reader.ReadImageInformation()
    return reader


def frame_in_itk(path: Path, image_io: str) -> np.ndarray | None:
    """The frame that ITK gives a file whose pixels another library decodes, or None if ITK cannot open it."""
    try:
        reader = header_of(path, image_io)
    except RuntimeError, InputError:
        return None
    outline = place(sitk.Image([min(n, 2) for n in reader.GetSize()], sitk.sitkUInt8), frame_of(reader))
    return frame_of(drop_single_axes(outline))


def read_with_itk(path: Path, image_io: str = "", calibration: str | None = None) -> Raster:
    name = path.name.lower()
    if name.endswith((".mha", ".mhd")):
        _check_metaimage(path)
    reader = header_of(path, image_io)
    check_size(reader.GetSize(), reader.GetNumberOfComponents())
    if reader.HasMetaDataKey("vox_offset"):
        _check_nifti(path, reader)
    raster = Raster.of(reader.Execute(), calibration)
    return _in_nrrd_units(raster, path) if name.endswith((".nrrd", ".nhdr")) else raster


def _in_nrrd_units(raster: Raster, path: Path) -> Raster:
    """ITK takes every NRRD spacing for millimetres, whatever units the header states."""
    with open(path, "rb") as file:
        head = re.split(rb"\n\r?\n", file.read(2**16), maxsplit=1)[0].decode(errors="replace")
    stated = re.search(r"^(?:space ?)?units:(.*)", head, re.MULTILINE | re.IGNORECASE)
    units = set(re.findall(r'"([^"]*)"', stated[1])) - {"", "???"} if stated else set()
    factors = {_millimetres_in(unit) for unit in units} or {1.0}
    if factors == {1.0}:
        return raster
    geometry, factor = raster.geometry, factors.pop() if len(factors) == 1 else math.nan
    steps = np.linalg.norm(geometry.to_file[:-1, :-1], axis=0)
    calibration, scale = ("none", 1 / steps[-1]) if math.isnan(factor) else ("user", factor)
    frame = affine.scaling(scale, len(steps)) @ geometry.to_file
    return Raster(raster.pixels, Geometry(geometry.shape, geometry.to_file, frame, calibration, steps * factor))


def _millimetres_in(unit: str) -> float:
    """NaN for a unit that is no known length."""
    short = re.sub("(metre|meter)s?$", "m", unit.strip().casefold())
    return next((length for pattern, length in _LENGTHS.items() if re.fullmatch(pattern, short)), math.nan)


def _check_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills the missing part of a short NIfTI file with whatever was in memory, and reports nothing."""
    bits = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix"))
    end = int(float(reader.GetMetaData("vox_offset"))) + bits // 8
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        file.seek(end - 1)
        if not file.read(2):  # asking for a byte past the end makes gzip compare its checksum
            raise InputError(CUT_SHORT)


def _check_metaimage(path: Path) -> None:
    """ITK gives the wrong cause for a short MetaImage file, and takes a damaged compressed one for sound."""
    with open(path, "rb") as file:
        head = file.read(2**20).decode("latin-1")
    last = re.search(r"^\s*ElementDataFile\s*=[ \t]*(.*?)\r?$\n?", head, re.MULTILINE)
    if not last:
        raise InputError("cannot be read: its MetaImage header is missing or cut short")
    reader, data = header_of(path), last[1].strip().encode("latin-1").decode(errors="replace")
    check_size(reader.GetSize(), reader.GetNumberOfComponents())
    if data.upper().startswith("LIST") or "%" in data:  # the pixels are spread over several files
        return
    if data.upper() != "LOCAL" and not (path.parent / data).is_file():
        raise InputError("cannot be read: the data file that its header names is missing")
    pixels, start = (path, last.end()) if data.upper() == "LOCAL" else (path.parent / data, 0)
    head, width = head[: last.start()], sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    needed = math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * width
    skipped = re.search(r"^HeaderSize\s*=\s*(\d{1,18})", head, re.MULTILINE)
    start, held = max(start, int(skipped[1]) if skipped else 0), 0
    if re.search(r"^CompressedData\s*=\s*[Tt1]", head, re.MULTILINE):
        for piece in inflated(pixels, start, _ZLIB_OR_GZIP):
            if (held := held + len(piece)) > needed:
                raise InputError("cannot be read: it holds more pixels than its header says")
    else:
        held = pixels.stat().st_size - start
    if held < (1 if re.search(r"^BinaryData\s*=\s*[Ff0]", head, re.MULTILINE) else needed):
        raise InputError(CUT_SHORT)
