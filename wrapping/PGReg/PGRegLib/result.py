"""A result folder, read through one process that stays open, so that showing an image costs no start-up."""

import hashlib
import json
import math
import os
import subprocess
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import SimpleITK as sitk

from PGRegLib import environment, nodes


@dataclass(frozen=True)
class Row:
    """An input, as in ``images.csv``. Only one that was fitted has a grid.

    Attributes
    ----------
    to_file, to_physical : ``(4, 4)``, from pixels to LPS, as plain ITK reads the file and with its true calibration.
    """

    image: str
    id: str
    status: str
    reason: str
    fit: float
    marking_order: int | None
    size: tuple[int, ...] = ()
    to_file: np.ndarray | None = None
    to_physical: np.ndarray | None = None


@dataclass(frozen=True)
class Doubt:
    """An automatic point that needs a look. Its expected `error` is in pixels."""

    image: str
    landmark: str
    reason: str
    error: float


class Result:
    """The result in `folder`, with its images in the folder `images`, if any. Bad input raises `ValueError`.

    Attributes
    ----------
    rows, warnings, landmark_names : as in `itk_pgreg.Atlas`.
    mean_image : the atlas, as a SimpleITK image.
    identity : differs for another folder, and for another atlas in this one.
    """

    def __init__(self, folder: Path, images: Path | None = None) -> None:
        self.folder = Path(folder).resolve()
        self._command = [*environment.worker(), "serve", *map(os.path.abspath, filter(None, (self.folder, images)))]
        self._process: Any = None
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        try:
            self.reload()
        except ValueError:
            self.close()
            raise
        self.identity = hashlib.sha256(bytes(self.folder) + sitk.Hash(self.mean_image).encode()).hexdigest()

    def reload(self) -> None:
        reply = self._ask("load")
        self.mean_image, self.warnings = reply["image"], reply["warnings"]
        self.landmark_names = tuple(reply["landmark_names"])
        self.rows = [_row(**row) for row in reply["rows"]]
        self._doubts: list[Doubt] | None = None

    @property
    def dimension(self) -> int:
        return self.mean_image.GetDimension()

    @property
    def fitted(self) -> list[Row]:
        return [row for row in self.rows if row.size]

    def row(self, name: str) -> Row:
        for row in self.rows:
            if row.image == name:
                return row
        raise ValueError(f"{self.folder} has no image called {name}")

    def image(self, name: str) -> sitk.Image | None:
        """None if it is not in the image folder."""
        return self._ask("image", name).get("image")

    def landmarks(self, name: str) -> dict[str, np.ndarray]:
        """In pixels; NaN where there is none."""
        return {label: np.array(point) for label, point in self._ask("landmarks", name)["landmarks"].items()}

    def states(self, name: str) -> dict[str, str]:
        """Of each landmark of an image: automatic, doubtful, by hand, accepted, absent, out of view or failed."""
        return self._ask("states", name)["states"]

    @property
    def doubts(self) -> list[Doubt]:
        """Of all images, the most doubtful first."""
        if self._doubts is None:
            self._doubts = [Doubt(*doubt) for doubt in self._ask("doubts")["doubts"]]
        return self._doubts

    def atlas_to_image(self, name: str) -> sitk.CompositeTransform:
        reply = self._ask("atlas_to_image", name)
        field = sitk.DisplacementFieldTransform(reply["image"])
        return sitk.CompositeTransform([sitk.AffineTransform(*reply["affine"]), field])

    def close(self) -> None:
        """End the process. It also ends by itself when Slicer does, since its input then closes."""
        self._process = None
        with suppress(OSError):  # a request that could not be written is still in the pipe's buffer
            self._resources.close()

    def _start(self) -> None:
        self.close()
        self._errors = self._resources.enter_context(TemporaryFile())  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        process = subprocess.Popen(self._command, **pipes, **environment.process_options())
        self._process = self._resources.enter_context(process)
        self._resources.callback(process.kill)

    def _ask(self, *request: str) -> dict[str, Any]:
        if not self._process or self._process.poll() is not None:
            self._start()
        try:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            reply = json.loads(self._process.stdout.readline())
            if "image" in reply:
                reply["image"] = _read_image(self._process.stdout, **reply["image"])
        except (OSError, ValueError) as error:
            self._errors.seek(0)
            last = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            self.close()
            raise ValueError(f"The process that reads {self.folder} has ended. {last}".strip()) from error
        except BaseException:  # what is left of this reply would be taken for the next
            self.close()
            raise
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply


def _read_image(stream: Any, type: str, shape: list[int], origin: Any, spacing: Any, direction: Any) -> sitk.Image:
    pixels = np.frombuffer(stream.read(math.prod(shape) * np.dtype(type).itemsize), type).reshape(shape)
    image = sitk.GetImageFromArray(pixels, isVector=len(shape) > len(origin))
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def _row(grid: dict[str, Any] | None = None, **cells: Any) -> Row:
    """The package gives a grid in NumPy's axis order."""
    if grid:
        cells["size"] = tuple(grid["shape"][::-1])
        for name in ("to_file", "to_physical"):
            frame = np.array(grid[name])
            cells[name] = nodes.matrix_of(frame[-2::-1, -2::-1], frame[-2::-1, -1])
    return Row(**cells)
