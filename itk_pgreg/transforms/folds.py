"""Whether a control-grid displacement folds. A plane is handled as a volume with one layer."""

import numpy as np

from itk_pgreg.compute.jit import inlined, kernel
from itk_pgreg.compute.simd import LANES, Lanes, filled, least, load, store
from itk_pgreg.imaging.filters import as_volumes


@inlined
def _edge(moves: np.ndarray, low: int, high: int, count: int, scale: float) -> tuple[Lanes, Lanes, Lanes]:
    """How much the displacement grows from a run of nodes to their neighbours, in cells."""
    size = moves.size // len(moves)
    y, x = moves.size - 2 * size, moves.size - size
    return (
        scale * (load(moves, high, count) - load(moves, low, count)) if len(moves) == 3 else filled(0),
        scale * (load(moves, y + high, count) - load(moves, y + low, count)),
        scale * (load(moves, x + high, count) - load(moves, x + low, count)),
    )


@inlined
def _corner_jacobians(moves: np.ndarray, scale: float, smallest: np.ndarray) -> None:
    """Visit the corners of every cell."""
    _, nz, ny, nx = moves.shape
    for row in range(nz * ny):
        z, y = row // ny, row % ny
        for i in range(0, nx - 1, LANES):
            left, first = nx - 1 - i, row * nx + i
            c = _edge(moves, first, first + 1, left, scale)
            for here in range(first, first + 2):
                lowest = load(smallest, here, left)
                for k in range(max(z - 1, 0), max(min(z + 1, nz - 1), 1)):
                    below = here + (k - z) * ny * nx
                    a = _edge(moves, below, below + ny * nx * (nz > 1), left, scale)
                    for j in range(max(y - 1, 0), min(y + 1, ny - 1)):
                        b = _edge(moves, here + (j - y) * nx, here + (j - y + 1) * nx, left, scale)
                        volume = (
                            (1 + a[0]) * ((1 + b[1]) * (1 + c[2]) - b[2] * c[1])
                            - a[1] * (b[0] * (1 + c[2]) - b[2] * c[0])
                            + a[2] * (b[0] * c[1] - (1 + b[1]) * c[0])
                        )
                        lowest = least(lowest, volume)
                store(smallest, here, left, lowest)


@kernel
def _with_ring(moves: np.ndarray, scale: float, ring: int, smallest: np.ndarray) -> None:
    """`_corner_jacobians` with a `ring` of cells around the grid, over which the edge values hold."""
    channels, nz, ny, nx = moves.shape
    deep = ring if channels == 3 else 0
    wide = np.empty((channels, nz + 2 * deep, ny + 2 * ring, nx + 2 * ring), np.float32)
    _, mz, my, mx = wide.shape
    for row in range(channels * mz * my):
        channel, z, y = (
            row // (mz * my),
            min(max(row // my % mz - deep, 0), nz - 1),
            min(max(row % my - ring, 0), ny - 1),
        )
        store(wide, row * mx, ring, filled(moves[channel, z, y, 0]))
        store(wide, row * mx + ring + nx, ring, filled(moves[channel, z, y, nx - 1]))
        for i in range(0, nx, LANES):
            store(wide, row * mx + ring + i, nx - i, load(moves, ((channel * nz + z) * ny + y) * nx + i, nx - i))
    found = np.empty(mz * my * mx, np.float32)
    found[:] = np.inf
    _corner_jacobians(wide, scale, found)
    for row in range(nz * ny):
        first = ((row // ny + deep) * my + row % ny + ring) * mx + ring
        for i in range(0, nx, LANES):
            store(smallest, row * nx + i, nx - i, load(found, first + i, nx - i))


def smallest_jacobians(displacement: np.ndarray, spacing: float, *, beyond: bool = False) -> np.ndarray:
    """At each node, the least Jacobian determinant of ``x + u(x)`` among the cells that meet there.

    The edge value that holds `beyond` the grid can fold too.
    """
    smallest = np.empty(displacement.shape[1:], np.float32)
    _with_ring(as_volumes(displacement), np.float32(1 / spacing), int(beyond), smallest.ravel())
    return smallest
