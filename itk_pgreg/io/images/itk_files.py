"""Reading files through ITK, after the checks that it leaves out."""

import math
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.io.inflating import inflated
from itk_pgreg.io.raster import CUT_SHORT, Geometry, Raster, check_size
from itk_pgreg.io.units import millimetres_in

_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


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


def geometry_in_itk(path: Path, image_io: str, calibration: str | None = None) -> Geometry | None:
    """The geometry that ITK gives a file whose pixels another library decodes, or None if ITK cannot open it."""
    try:
        return Geometry.of(header_of(path, image_io), calibration)
    except RuntimeError, InputError:
        return None


def read_with_itk(path: Path) -> Raster:
    name = path.name.lower()
    if name.endswith((".mha", ".mhd")):
        _check_metaimage(path)
    reader = header_of(path)
    check_size(reader.GetSize(), reader.GetNumberOfComponents())
    raster = Raster.of(reader.Execute())
    if name.endswith((".seg.nrrd", ".seg.nhdr")):  # Slicer takes the name's word for it too
        raster = replace(raster, segment_fields={"Segmentation": "", **raster.segment_fields})
    unit = _nrrd_unit(path) if name.endswith((".nrrd", ".nhdr")) else 1
    return replace(raster, geometry=(raster.geometry if unit == 1 else raster.geometry.in_unit(unit)).straightened())


def _nrrd_unit(path: Path) -> float:
    """In mm, or NaN. ITK takes every NRRD spacing for millimetres, whatever units the header states."""
    with open(path, "rb") as file:
        head = re.split(rb"\n\r?\n", file.read(2**16), maxsplit=1)[0].decode(errors="replace")
    stated = re.search(r"^(?:space ?)?units:(.*)", head, re.MULTILINE | re.IGNORECASE)
    units = set(re.findall(r'"([^"]*)"', stated[1])) - {"", "???"} if stated else set()
    factors = {millimetres_in(unit) for unit in units} or {1.0}
    return factors.pop() if len(factors) == 1 else math.nan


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
