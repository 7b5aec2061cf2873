"""The source images as the page shows them: which way up, and in tiles of their own values."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import cv2

from itk_pgreg.errors import InputError
from itk_pgreg.io.raster import Geometry
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.study.locations import Location
from itk_pgreg.study.replaced import refuse_replaced
from itk_pgreg.study.sources import Source
from itk_pgreg.study.study import Study

TILE = 512
MEMORY = 400 * 2**20
"""The bytes that are kept in memory, beside the last three images whatever their size."""


@dataclass(frozen=True)
class Plane:
    """How a pane shows a grid. Axes count from x.

    Attributes
    ----------
    across, down, through : the stored axes that run to the right, downward, and into the screen, if any does.
    steps : the width and the height of a pixel on the screen; negative where its axis runs the other way.
    """

    across: int
    down: int
    through: int | None
    steps: tuple[float, float]

    def cut(self, values: np.ndarray, index: int) -> np.ndarray:
        """``(down, across, channels)`` of ``(channels, *shape)``, at this `index` along `through`."""
        turned = values.T.transpose(*[self.through or 0] * (values.ndim > 3), self.down, self.across, -1)
        if values.ndim > 3 and not 0 <= index < len(turned):
            raise InputError(f"there is no slice {index}")
        return turned[index] if values.ndim > 3 else turned


def planes_of(geometry: Geometry) -> list[Plane]:
    """A photograph is turned by its EXIF code. A volume is cut as near to axial, coronal and sagittal as its grid
    allows, with the patient's right on the left and the head up."""
    axes = geometry.axes[::-1, ::-1]
    lengths = np.linalg.norm(axes, axis=0)
    steps = lengths / lengths.min()
    if len(steps) == 2:
        code = geometry.orientation
        steps *= [-1 if code in (2, 3, 7, 8) else 1, -1 if code in (3, 4, 6, 7) else 1]
        across, down = (1, 0) if code > 4 else (0, 1)
        return [Plane(across, down, None, (steps[across], steps[down]))]
    cosines, nearest = np.abs(axes / lengths), [0, 0, 0]
    for _ in range(3):
        world, stored = divmod(int(cosines.argmax()), 3)
        nearest[world], cosines[world], cosines[:, stored] = stored, -1, -1
        steps[stored] *= (-1 if axes[world, stored] < 0 else 1) * (-1 if world == 2 else 1)
    x, y, z = nearest
    return [Plane(a, d, t, (steps[a], steps[d])) for a, d, t in ((x, y, z), (x, z, y), (y, z, x))]


@dataclass(frozen=True)
class Original:
    """`values` ``(1 or 3, *shape)`` of 8 or 16 bits, the `window` to show them in at first, and their `span`."""

    values: np.ndarray
    window: tuple[float, float]
    span: tuple[int, int]

    @classmethod
    def of(cls, values: np.ndarray) -> Original:
        if values.dtype == np.uint8:
            return cls(values, (0, 255), (0, 255))
        if values.dtype != np.uint16:
            finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
            least, most = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
            shifted = np.subtract(values, least, dtype=np.float64 if values.itemsize > 4 else np.float32)
            shifted *= 65535 / (most - least or 1)
            values = np.nan_to_num(shifted, copy=False).clip(0, 65535, out=shifted).astype(np.uint16)
        stride = max(1, round((values[0].size / 1e5) ** (1 / (values.ndim - 1))))
        low, high = np.percentile(values[:, *[slice(None, None, stride)] * (values.ndim - 1)], [0.2, 99.8]).tolist()
        span = int(values.min()), int(values.max())
        return cls(values, (low, high) if high > low else span, span)

    def tile(self, plane: Plane, index: int, level: int, column: int, row: int) -> bytes:
        """Rows of pixels that are each the mean of ``2**level`` a side. At the image's edge a tile is smaller."""
        step = 2**level
        side = TILE * step
        part = plane.cut(self.values, index)[row * side : (row + 1) * side, column * side : (column + 1) * side]
        if not part.size:
            raise InputError("there is no such tile")
        if level:
            height, width = (-(-n // step) for n in part.shape[:2])
            beyond = (0, height * step - part.shape[0], 0, width * step - part.shape[1])
            part = cv2.copyMakeBorder(part, *beyond, cv2.BORDER_REPLICATE) if any(beyond) else part
            part = cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA)
        return part.tobytes()


class Originals:
    """Reads each source once, however many ask for it at a time, and keeps the latest."""

    def __init__(self) -> None:
        self._lock, self._kept = threading.Lock(), OrderedDict[Hashable, tuple[Any, int]]()
        self._making = [threading.Lock() for _ in range(64)]

    def get(self, study: Study, name: str) -> Original:
        """An `InputError` says why it cannot be shown. Only the very picture that was registered ever is."""
        if name == ATLAS:
            return self.kept((ATLAS, study.info["model"]), lambda: _atlas(study.images.model.mean_image))
        return self.kept(study.images.content(name), lambda: _read(study, name))

    def kept[Value](self, key: Hashable, make: Callable[[], tuple[Value, int]]) -> Value:
        """`make` gives the value and its bytes."""
        with self._making[hash(key) % len(self._making)] if key not in self._kept else threading.Lock():
            item = self._kept.get(key) or make()
            with self._lock:
                self._kept[key] = item
                self._kept.move_to_end(key)
                while len(self._kept) > 3 and sum(size for _, size in self._kept.values()) > MEMORY:
                    self._kept.popitem(last=False)
        return item[0]


def _atlas(mean: np.ndarray) -> tuple[Original, int]:
    """Half way to an even histogram, or a dark object on a white ground would show no detail."""
    shares = np.linspace(0, 1, 65)
    greys = np.quantile(mean, shares)
    even = np.interp(mean, greys, shares) + (mean - greys[0]) / (greys[-1] - greys[0] or 1)
    return Original.of(even[None]), 2 * mean.size


def _read(study: Study, name: str) -> tuple[Original, int]:
    location: Location | None = study.locations.images.get(name)
    if not location:
        raise InputError(f"The result does not say where {name} lies.")
    if not location.exists:
        raise InputError(f"{location.files[0]} is no longer there.")
    try:
        raster = Source(name, "", location.paths).read()
    except InputError as error:
        raise InputError(f"{location.files[0]}: {error}") from error
    if raster.digest() != study.images.by_name[name].content:  # which a result of format version 1 lacks
        refuse_replaced(study, [name], trusting=False)
    original = Original.of(raster.pixels)
    return original, original.values.nbytes
