"""The selections of Fiji and ImageJ: one ``.roi``, or the ROI Manager's zip of them. They are always in pixels."""

import logging
import math
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
lazy import zipfile

import numpy as np
lazy from roifile import ImagejRoi

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.frames import OtherContent, Placed

LARGEST = 64 * 2**20
_POINTS, _CURVES = ("POINT", "LINE", "ANGLE"), ("POLYLINE", "POLYGON")

logging.getLogger("roifile").addHandler(logging.NullHandler())


def given_name(name: str) -> str:
    """A selection's name, unless the ROI Manager made it up from its place, as in ``0140-0090``."""
    return "" if re.fullmatch(r"\d{4,}-\d{4,}(-\d+)*", name.strip()) else name.strip()


def _selections(path: Path) -> list[ImagejRoi]:
    try:
        size = path.stat().st_size
        if path.suffix.lower() == ".roi":
            contents = [path.read_bytes()] if size <= LARGEST else []
        else:
            with zipfile.ZipFile(path) as archive:  # macOS adds a hidden twin of each file
                entries = [e for e in archive.infolist() if re.search(r"(^|/)[^./][^/]*\.roi$", e.filename, re.I)]
                if not entries:
                    raise OtherContent("holds no .roi files")
                size = sum(entry.file_size for entry in entries)
                contents = [archive.open(entry).read(entry.file_size) for entry in entries if size <= LARGEST]
        if size > LARGEST:
            raise InputError(f"too large: the limit for ImageJ's selections is {LARGEST >> 20} MB")
        return [ImagejRoi.frombytes(content) for content in contents]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from error
    except (ValueError, RuntimeError, EOFError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        raise InputError("damaged, or not a selection saved by ImageJ") from error


def _slices(roi: ImagejRoi, count: int) -> np.ndarray:
    """The z of each point, or NaN. ImageJ counts from 1, and in a hyperstack it counts the channels too."""
    positions = np.zeros(count) if roi.counter_positions is None else roi.counter_positions.astype(float)
    if roi.c_position or roi.z_position or roi.t_position:
        if np.ptp(positions):
            raise InputError("its points are on several planes of a hyperstack; measure them, and give the Results")
        positions[:] = roi.z_position
    positions[positions == 0] = roi.position
    return np.where(positions > 0, positions - 1, math.nan)


def read(path: Path) -> Iterator[Placed]:
    count = curves = 0
    for number, roi in enumerate(_selections(path), 1):
        if (kind := roi.roitype.name) not in _POINTS + _CURVES:
            continue
        with np.errstate(invalid="ignore"):  # a damaged number is named below
            points = np.array(roi.coordinates(), float)
        if not len(points):
            continue
        if not np.isfinite(points).all():
            raise InputError(f"selection {number} is damaged")
        name = "" if roi.name == path.stem else given_name(roi.name)  # saving a selection names it after its file
        curve = (name or f"curve_{curves}") * (kind in _CURVES)
        curves += bool(curve)
        for point, z in zip(points.tolist(), _slices(roi, len(points)).tolist()):
            landmark = name if name and len(points) == 1 else str(count)
            # Points and lines count from the centre of a pixel, and regions from its corner.
            yield Placed(f"selection {number}", None, landmark, (*point, z), "pixels", curve, corner=kind == "POLYGON")
            count += 1
