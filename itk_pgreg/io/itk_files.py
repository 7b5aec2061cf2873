"""Reading files through ITK, after the checks that it leaves out."""

import gzip
import math
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.core.errors import InputError
from itk_pgreg.io.raster import Raster, check_size, drop_single_axes, frame_of, place

CUT_SHORT = "cannot be read: the file is cut short"


def itk_path(path: Path) -> str:
    """`path` as ITK takes it. SimpleITK ends the process when it is given a name that is not valid text."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError("its path is not valid UTF-8, so ITK cannot open it; rename it")
    return str(path)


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
    except (RuntimeError, InputError):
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
    return Raster.of(reader.Execute(), calibration)


def _check_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills the missing part of a short NIfTI file with whatever was in memory, and reports nothing."""
    bits = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix"))
    end = int(float(reader.GetMetaData("vox_offset"))) + bits // 8
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        file.seek(end - 1)
        if not file.read(2):  # asking for a byte past the end makes gzip compare its checksum
            raise InputError(CUT_SHORT)


def _check_metaimage(path: Path) -> None:
    """ITK prints its complaints about a short MetaImage file, and then raises an error with the wrong cause."""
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
    held = path.stat().st_size - last.end() if data.upper() == "LOCAL" else (path.parent / data).stat().st_size
    if re.search(r"^CompressedData\s*=\s*[Tt1]|^BinaryData\s*=\s*[Ff0]", head[: last.start()], re.MULTILINE):
        stated = re.search(r"^CompressedDataSize\s*=\s*(\d{1,18})", head[: last.start()], re.MULTILINE)
        needed = int(stated[1]) if stated else 1
    else:
        width = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        needed = math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * width
    if held < needed:
        raise InputError(CUT_SHORT)
