"""Linear interpolation from a grid of nodes to a grid of pixels, and its adjoint.

Pixel ``i`` lies at node ``i * ratio`` along each axis. Beyond the last node, its value holds.
"""

from collections.abc import Sequence

import numpy as np
from numba import uintp

from itk_pgreg.compute.jit import inlined, kernel
from itk_pgreg.compute.simd import LANES, load, store
from itk_pgreg.imaging.filters import as_volumes


@inlined
def _between(pixel: int, ratio: float, nodes: int) -> tuple[int, int, np.float32]:
    """The nodes on either side of a pixel, and the weight of the second."""
    place = min(pixel * ratio, nodes - 1.0)
    low = max(min(int(place), nodes - 2), 0)
    return low, min(low + 1, nodes - 1), np.float32(place - low)


@inlined
def _blend(source: np.ndarray, run: tuple, count: int, result: np.ndarray, first: int) -> None:
    """From the two runs of `count` numbers that `_between` names."""
    for i in range(0, count, LANES):
        a, b = load(source, run[0] * count + i, count - i), load(source, run[1] * count + i, count - i)
        store(result, first + i, count - i, a + run[2] * (b - a))


@inlined
def _share_out(source: np.ndarray, first: int, count: int, result: np.ndarray, run: tuple) -> None:
    """The adjoint of `_blend`, added to `result`."""
    for i in range(0, count, LANES):
        value, low, high = load(source, first + i, count - i), run[0] * count + i, run[1] * count + i
        store(result, low, count - i, load(result, low, count - i) + (1 - run[2]) * value)
        store(result, high, count - i, load(result, high, count - i) + run[2] * value)


@kernel
def _spread(values: np.ndarray, ratio: float, result: np.ndarray) -> None:
    (channels, gz, gy, gx), (_, nz, ny, nx) = values.shape, result.shape
    layer, wide, out = np.empty(gy * gx, np.float32), np.empty(gy * nx, np.float32), result.reshape(-1)
    for channel in range(channels):
        for z in range(nz):
            _blend(values[channel].reshape(-1), _between(z, ratio, gz), gy * gx, layer, np.intp(0))
            for x in range(nx):
                low, high, share = _between(x, ratio, gx)
                for y in range(gy):
                    a, b = layer[uintp(y * gx + low)], layer[uintp(y * gx + high)]
                    wide[uintp(y * nx + x)] = a + share * (b - a)
            for y in range(ny):
                _blend(wide, _between(y, ratio, gy), nx, out, ((channel * nz + z) * ny + y) * nx)


@kernel
def _pool(fields: np.ndarray, ratio: float, factor: float, result: np.ndarray) -> None:
    (channels, nz, ny, nx), (_, gz, gy, gx) = fields.shape, result.shape
    layer, wide, source = np.empty(gy * gx, np.float32), np.empty(gy * nx, np.float32), fields.reshape(-1)
    for channel in range(channels):
        out = result[channel].reshape(-1)
        out[:] = 0
        for z in range(nz):
            wide[:] = layer[:] = 0
            for y in range(ny):
                _share_out(source, ((channel * nz + z) * ny + y) * nx, nx, wide, _between(y, ratio, gy))
            for x in range(nx):
                low, high, share = _between(x, ratio, gx)
                for y in range(gy):
                    value = factor * wide[uintp(y * nx + x)]
                    layer[uintp(y * gx + low)] += value - share * value
                    layer[uintp(y * gx + high)] += share * value
            _share_out(layer, np.intp(0), gy * gx, out, _between(z, ratio, gz))


def spread(values: np.ndarray, shape: Sequence[int], ratio: float) -> np.ndarray:
    """Interpolate `values` ``(..., *grid)`` to ``(..., *shape)``."""
    leading, grid = values.shape[: -len(shape)], values.shape[-len(shape) :]
    result = np.empty((*leading, *shape), np.float32)
    _spread(as_volumes(values.reshape(-1, *grid)), float(ratio), as_volumes(result.reshape(-1, *shape)))
    return result


def pool(fields: np.ndarray, grid: Sequence[int], ratio: float, factor: float = 1.0) -> np.ndarray:
    """`factor` times the sum of `fields` ``(..., *shape)`` around each node, under its interpolation weights."""
    leading, shape = fields.shape[: -len(grid)], fields.shape[-len(grid) :]
    result = np.empty((*leading, *grid), np.float32)
    _pool(
        as_volumes(fields.reshape(-1, *shape)), float(ratio), np.float32(factor), as_volumes(result.reshape(-1, *grid))
    )
    return result
