"""``.npz`` files of plain arrays, without pickle."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def archive_bytes(arrays: Mapping[str, Any]) -> bytes:
    """Equal arrays give equal bytes."""
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def read_archive(path: Path) -> dict[str, np.ndarray]:
    """Every array. Nothing is compressed, so a file that claims more than its own size is refused unread."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
            raise ValueError("the members claim more than the file holds")
        return {name.removesuffix(".npy"): _array(archive.read(name)) for name in archive.namelist()}


def _array(content: bytes) -> np.ndarray:
    np.lib.format.read_magic(stream := io.BytesIO(content))
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(content):
        raise ValueError("an array claims more than it holds")
    return np.load(io.BytesIO(content))
