"""The atlas frame laid flat: a plane image as it is, and a volume as three slices side by side."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

GAP = 8
"""Frame pixels between two slices."""
ROOM = 8
"""Frame pixels between a landmark and the edge."""


@dataclass(frozen=True)
class Panel:
    """A plane through the frame. Its pixel (row, column) lies at ``origin + row * down + column * across``."""

    origin: np.ndarray
    down: np.ndarray
    across: np.ndarray
    left: int
    top: int
    width: int
    height: int

    @property
    def axes(self) -> np.ndarray:
        """``(D, 2)``: takes a vector of the frame to the sheet's x and y."""
        return np.stack([self.across, self.down], 1)

    def place(self, points: np.ndarray) -> np.ndarray:
        """Frame points ``(n, D)`` as the sheet's x and y."""
        return (points - self.origin) @ self.axes + (self.left + 0.5, self.top + 0.5)

    def depth(self, points: np.ndarray) -> np.ndarray:
        """How far frame points lie from the plane."""
        offsets = points - self.origin
        return np.linalg.norm(offsets - offsets @ self.axes @ self.axes.T, axis=1)

    def points(self, step: int) -> np.ndarray:
        """The frame points ``(rows, columns, D)`` of every `step`-th pixel."""
        rows, columns = np.ogrid[: self.height : step, : self.width : step]
        return self.origin + rows[..., None] * self.down + columns[..., None] * self.across

    def cut(self, array: np.ndarray, step: int) -> np.ndarray:
        """This plane of an array that holds every `step`-th pixel of the frame."""
        index: list[slice | int] = []
        for start, down, across, size in zip(self.origin // step, self.down, self.across, array.shape):
            count = (self.height if down else self.width) // step
            first = start - count + 1 if down < 0 else start
            index.append(slice(first, first + count) if down or across else min(start, size - 1))
        return array[tuple(index)][:: int(self.down.sum())]


@dataclass(frozen=True)
class Sheet:
    """The panels of a frame, cropped to the object. Sizes are in frame pixels."""

    panels: tuple[Panel, ...]
    width: int
    height: int

    @classmethod
    def around(cls, region: np.ndarray, detail: np.ndarray, step: int, points: np.ndarray | None = None) -> Sheet:
        """Crop to where `region` is above zero and around any frame `points`, and slice where there is most `detail`.

        Both arrays hold every `step`-th pixel of the frame.
        """
        inside = np.argwhere(region >= 0.02 * region.max())
        if points is not None:
            around = np.rint(np.r_[points - ROOM, points + ROOM] / step).astype(int)
            inside = np.r_[inside, around.clip(0, np.array(region.shape) - 1)]
        low, eye = inside.min(0) * step, np.eye(region.ndim, dtype=int)
        sizes = np.maximum(np.ptp(inside, axis=0), 1) * step
        planes = [(0, 1)] if region.ndim == 2 else [(1, 2), (0, 2), (0, 1)]
        height, left, panels = max(sizes[rows] for rows, _ in planes), 0, []
        for rows, columns in planes:
            origin, down = low.copy(), eye[rows]
            if region.ndim == 3:
                origin[3 - rows - columns] = (region * detail).sum((rows, columns)).argmax() * step
                if rows == 0:  # z is drawn upward
                    origin[0], down = low[0] + sizes[0] - 1, -down
            top = (height - sizes[rows]) // (2 * step) * step
            panels.append(Panel(origin, down, eye[columns], *map(int, (left, top, sizes[columns], sizes[rows]))))
            left += sizes[columns] + GAP * step
        return cls(tuple(panels), int(left - GAP * step), int(height))

    def flatten(self, array: np.ndarray, step: int) -> np.ndarray:
        """A plane image of an array that holds every `step`-th pixel of the frame."""
        flat = np.zeros((self.height // step, self.width // step), array.dtype)
        for panel in self.panels:
            plane = panel.cut(array, step)
            flat[panel.top // step :, panel.left // step :][: len(plane), : plane.shape[1]] = plane
        return flat


def to_grey(image: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Bytes that span the object's grey levels, fading to black where `shown` falls from 1 to 0."""
    low, high = np.percentile(image[shown >= 0.5 * shown.max()], [0.5, 99.5])
    return (255 * shown * np.clip((image - low) / (high - low + 1e-6), 0, 1)).astype(np.uint8)


def data_url(grey: np.ndarray, quality: int = 80) -> str:
    Image.fromarray(grey).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()
