"""The inverse of a control-grid displacement.

A plane is handled as a volume with one layer and no motion across it, so one kernel serves both.
"""

from functools import lru_cache

import numpy as np
from numba import uintp

from itk_pgreg.compute.jit import inlined, kernel

_TOLERANCE = 1e-4  # in cells
_LAST_STEP = 2e-3  # what a step this short leaves is far smaller, so it is not checked


@lru_cache(8)
def _resting_nodes(grid: tuple[int, ...]) -> np.ndarray:
    return np.moveaxis(np.indices(grid, np.float32), 0, -1).copy()


def _moved_nodes(displacement: np.ndarray, spacing: float) -> np.ndarray:
    """Where each node goes, in cells, as ``(nz, ny, nx, 3)``."""
    grid = (1,) * (3 - len(displacement)) + displacement.shape[1:]
    moved = _resting_nodes(grid).copy()
    for axis, component in enumerate(displacement, 3 - len(displacement)):
        moved[..., axis] += component * np.float32(1 / spacing)
    return moved


@kernel
def _determinant(a: tuple, b: tuple, c: tuple) -> float:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) + a[2] * (b[0] * c[1] - b[1] * c[0])


@kernel
def _cell(place: float, size: int) -> tuple[int, int, float, float]:
    """Two neighbouring nodes, the weight of the second, and how far `place` lies beyond the grid."""
    clamped = min(max(place, 0.0), size - 1.0)
    low = max(min(int(clamped), size - 2), 0)
    return uintp(low), uintp(min(low + 1, size - 1)), clamped - low, place - clamped


@inlined
def _component(moved: np.ndarray, axis: int, z: tuple, y: tuple, x: tuple) -> tuple[float, float, float, float]:
    """One component of the map at a point, and its slope along each axis."""
    value = dz = dy = dx = 0.0
    for layer in range(1 + (z[1] > z[0])):
        k, share = (z[1], z[2]) if layer else (z[0], 1 - z[2])
        a, b = moved[k, y[0], x[0], axis], moved[k, y[0], x[1], axis]
        c, d = moved[k, y[1], x[0], axis], moved[k, y[1], x[1], axis]
        top, bottom = a + x[2] * (b - a), c + x[2] * (d - c)
        plane = top + y[2] * (bottom - top)
        value += share * plane
        dz += plane if layer else -plane
        dy += share * (bottom - top)
        dx += share * (b - a + y[2] * (d - c - b + a))
    # Beyond the grid the displacement is constant, so the map has the identity's slope there.
    dz = 1.0 * (axis == 0) if z[3] != 0 or z[1] == z[0] else dz
    dy = 1.0 * (axis == 1) if y[3] != 0 else dy
    dx = 1.0 * (axis == 2) if x[3] != 0 else dx
    return value + (z[3] if axis == 0 else y[3] if axis == 1 else x[3]), dz, dy, dx


@kernel
def _newton(moved: np.ndarray, targets: np.ndarray, found: np.ndarray) -> None:
    """Damped Newton steps for each target, starting where the displacements of the two before point."""
    uz = uy = ux = dz = dy = dx = 0.0
    for n in range(len(targets)):
        tz, ty, tx = targets[n, 0], targets[n, 1], targets[n, 2]
        z, y, x = tz - uz - dz, ty - uy - dy, tx - ux - dx
        best, sz, sy, sx = np.inf, 0.0, 0.0, 0.0
        for _ in range(200):
            at = _cell(z, moved.shape[0]), _cell(y, moved.shape[1]), _cell(x, moved.shape[2])
            p = _component(moved, 0, at[0], at[1], at[2]) if moved.shape[0] > 1 else (z, 1.0, 0.0, 0.0)
            q, r = _component(moved, 1, at[0], at[1], at[2]), _component(moved, 2, at[0], at[1], at[2])
            miss = (tz - p[0], ty - q[0], tx - r[0])
            error = miss[0] ** 2 + miss[1] ** 2 + miss[2] ** 2
            if error < _TOLERANCE**2:
                break
            if error >= best and sz**2 + sy**2 + sx**2 > 1e-3:  # the step overshot: take half of it back
                sz, sy, sx = sz / 2, sy / 2, sx / 2
                z, y, x = z - sz, y - sy, x - sx
                continue
            a, b, c = (p[1], q[1], r[1]), (p[2], q[2], r[2]), (p[3], q[3], r[3])
            sz, sy, sx = _determinant(miss, b, c), _determinant(a, miss, c), _determinant(a, b, miss)
            # One cell's slopes say little about cells far away, so a step is at most two cells long.
            best, scale = error, 1 / max(_determinant(a, b, c), 0.5 * np.sqrt(sz**2 + sy**2 + sx**2), 1e-6)
            sz, sy, sx = scale * sz, scale * sy, scale * sx
            z, y, x = z + sz, y + sy, x + sx
            if sz**2 + sy**2 + sx**2 < _LAST_STEP**2:
                break
        found[n, 0], found[n, 1], found[n, 2] = z, y, x
        dz, dy, dx = tz - z - uz, ty - y - uy, tx - x - ux
        if dz**2 + dy**2 + dx**2 > 0.25:  # the targets are not neighbours
            dz = dy = dx = 0.0
        uz, uy, ux = tz - z, ty - y, tx - x


def solve_displaced(displacement: np.ndarray, spacing: float, field: np.ndarray) -> np.ndarray:
    """The points ``x`` with ``x + u(x) = y``, for a field of points ``y`` ``(D, ...)``. NaN stays NaN."""
    first = 3 - len(field)
    points = field.reshape(len(field), -1)
    unknown, targets = ~np.isfinite(points).all(0), np.zeros((points.shape[1], 3))
    for axis, component in enumerate(points, first):
        targets[:, axis] = component
    targets[np.flatnonzero(unknown)] = 0
    targets /= spacing
    _newton(_moved_nodes(displacement, spacing), targets, targets)
    targets[np.flatnonzero(unknown)] = np.nan
    return np.multiply(targets[:, first:].T, spacing, order="C").reshape(field.shape)
