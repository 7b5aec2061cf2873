"""Reading an image file of any supported format."""

import re
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.io.images.itk_files import read_with_itk
from itk_pgreg.io.images.photographs import format_of, read_photograph
from itk_pgreg.io.raster import LARGEST_FILE, TOO_LONG, Raster
lazy from itk_pgreg.io.dicom.pixels import read_dicom
lazy from itk_pgreg.io.images.nifti import read_nifti
lazy from itk_pgreg.io.images.tiff import read_tiff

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
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format and, in most DICOM files, its modality."""
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            raise NotAnImage("not an ordinary file")
        if path.is_dir():
            next(path.iterdir(), None)  # gives the cause if the folder is closed to us
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(TOO_LONG)
        with open(path, "rb") as file:
            return file.read(2048)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error


def is_dicom(head: bytes) -> bool:
    """With the usual preamble, or bare: then it begins with a short element of group 2 or 8."""
    bare = head[:2] in (b"\x02\0", b"\x08\0") and head[3:4] == b"\0"
    return head[128:132] == b"DICM" or (bare and (head[4:6].isupper() or head[5:8] == bytes(3)))


def read_raster(files: Sequence[Path]) -> Raster:
    """Read one file, or the slices of one DICOM series. An `InputError` gives the cause, but not the name."""
    path = files[0]
    head = first_bytes(path)
    if is_dicom(head):
        return read_dicom(files)
    try:
        if head.startswith(_TIFF):
            return read_tiff(path)
        if format_of(head):
            return read_photograph(path, head)
        if not path.name.lower().endswith(SUFFIXES):
            raise NotAnImage("not an image file")
        if not head:
            raise InputError("the file is empty")
        return read_nifti(path) if path.name.lower().endswith((".nii", ".nii.gz")) else read_with_itk(path)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"too large: the limit for a JPEG is {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels") from error
    except MemoryError as error:
        raise InputError("too large for the memory that is free") from error
    except Exception as error:  # the decoders raise a dozen types for a bad file
        raise InputError(f"cannot be read: {_cause(error, path)}") from error


def _cause(error: Exception, path: Path) -> str:
    """The telling line of a library's message, without its source location or the file's folder."""
    if "Unable to determine ImageIO" in str(error):
        return "the file is damaged, or its content is not that of a known image format"
    if re.search("Bad direction|Zero-valued spacing|Negative spacing", str(error)):
        return "the spacing, origin or direction in its header is impossible"
    text = str(error).strip().rpartition("\n")[2]
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, EOFError) or re.search("[Tt]runcated|got only|but received|hit end of", text):
        return "the file is cut short"
    if "IO dimension" in text:
        return "images must have 2 or 3 dimensions"
    if text.startswith("Reason:"):  # whatever the system's last error happened to be
        return "the file is damaged"
    text = re.sub(r"^.*ERROR: (\w+ ?\(\w+\): )?|^\[nrrd\] \w+: ", "", text).replace(f"{path.parent}/", "")
    return f"the file is damaged, or of a kind that is not supported ({text})"
