"""Writing images and transforms through ITK, whole or not at all."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from itk_pgreg.io.folder import whole_file
from itk_pgreg.io.images.itk_files import itk_path
from itk_pgreg.io.text import naming

WRITING = threading.Lock()  # ITK's HDF5 is not built for threads, and no other fit may take the room found for it
_SPARE_BYTES = 2**18


def write_transform(path: Path, transform: sitk.CompositeTransform) -> None:
    steps = map(transform.GetNthTransform, range(transform.GetNumberOfTransforms()))
    size = 8 * sum(step.GetNumberOfParameters() for step in steps)  # a composite counts only its last step's
    with WRITING, _written_by_itk(path, size) as name:
        sitk.WriteTransform(transform, name)


def write_image(path: Path, image: sitk.Image, compress: bool = False) -> None:
    with _written_by_itk(path, sitk.GetArrayViewFromImage(image).nbytes) as name:
        sitk.WriteImage(image, name, compress)


@contextmanager
def _written_by_itk(path: Path, size: int) -> Iterator[str]:
    """The name at which ITK is to write about `size` bytes, which become `path`.

    ITK must not meet a full disk: its image writers cut a file short and report nothing, and HDF5 crashes the
    process at exit. So the room is tried first, and again afterwards in case another program has taken it.
    """
    with whole_file(path) as scratch:
        with naming(path):
            name = itk_path(scratch)
        _try_room(path.parent, size + _SPARE_BYTES)
        try:
            yield name
        except RuntimeError as error:
            raise OSError(f"{path}: cannot be written; the format may not hold it, or the disk is full") from error
        _try_room(path.parent, _SPARE_BYTES)


def _try_room(folder: Path, size: int) -> None:
    """By taking it, since the free space that the system reports ignores quotas."""
    with tempfile.TemporaryFile(dir=folder, prefix=".") as file:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.write(bytes(size))
