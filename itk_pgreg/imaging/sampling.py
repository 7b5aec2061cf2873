"""Linear interpolation at arbitrary points. These are the only kernels with a 2D and a 3D form."""

import numpy as np
from numba import int32, uint32

from itk_pgreg.compute.jit import kernel

_CHUNK = 256


@kernel
def _locate(
    field: np.ndarray, start: int, count: int, shape: np.ndarray, index: np.ndarray, fraction: np.ndarray,
    inside: np.ndarray,
) -> None:  # fmt: skip
    """The cell of each point of a chunk, its place in that cell, and how far inside the image it is."""
    zero, one, half = np.float32(0), np.float32(1), np.float32(0.5)
    for i in range(count):
        index[i], inside[uint32(start + i)] = 0, one
    for axis in range(len(shape)):
        size = int32(shape[axis])
        last, last_cell = np.float32(size - 1), np.float32(size - 2)
        points, within = field[axis, start : start + count], inside[start : start + count]
        for i in range(count):
            point = points[i]
            clamped = point if point > zero else zero
            clamped = clamped if clamped < last else last
            cell = np.floor(clamped if clamped < last_cell else last_cell)
            index[i] = index[i] * size + int32(cell)
            fraction[axis, i] = clamped - cell
            within[i] = within[i] if abs(point - clamped) <= half else zero


@kernel
def _sample(
    image: np.ndarray, shape: np.ndarray, field: np.ndarray, index: np.ndarray, fraction: np.ndarray,
    values: np.ndarray, inside: np.ndarray,
) -> None:  # fmt: skip
    row, plane = shape[-1], shape[-1] * shape[-2]
    fy, fx = fraction[-2], fraction[-1]
    for start in range(0, field.shape[1], _CHUNK):
        count = min(_CHUNK, field.shape[1] - start)
        _locate(field, start, count, shape, index, fraction, inside)
        for channel in range(len(image)):
            out = values[channel, start : start + count]
            for layer in range(len(shape) - 1):  # a volume blends two planes
                pixels = image[channel, layer * plane :]
                for i in range(count):
                    a, b = pixels[uint32(index[i])], pixels[uint32(index[i] + 1)]
                    c, d = pixels[uint32(index[i] + row)], pixels[uint32(index[i] + row + 1)]
                    top = a + fx[i] * (b - a)
                    value = top + fy[i] * (c + fx[i] * (d - c) - top)
                    out[i] = out[i] + fraction[0, i] * (value - out[i]) if layer else value


def sample_inside(image: np.ndarray, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sample ``(channels, *shape)`` at the points ``(D, *grid)``. Every side must have two pixels or more.

    Returns the values ``(channels, *grid)``, with the edge repeated outside, and a float mask ``grid`` that
    is 1 where a point lies within the image.
    """
    points = np.ascontiguousarray(field, np.float32).reshape(len(field), -1)
    values, inside = np.empty((len(image), points.shape[1]), np.float32), np.empty(points.shape[1], np.float32)
    flat = np.ascontiguousarray(image, np.float32).reshape(len(image), -1)
    index, fraction = np.empty(_CHUNK, np.int32), np.empty((len(field), _CHUNK), np.float32)
    _sample(flat, np.array(image.shape[1:]), points, index, fraction, values, inside)
    return values.reshape(len(image), *field.shape[1:]), inside.reshape(field.shape[1:])


def sample(image: np.ndarray, field: np.ndarray) -> np.ndarray:
    """The values of `sample_inside`."""
    return sample_inside(image, field)[0]
