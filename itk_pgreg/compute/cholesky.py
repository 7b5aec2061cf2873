"""Small positive-definite systems. `numpy.linalg.solve` holds the GIL on these, and kernels cannot call it."""

import numpy as np

from itk_pgreg.compute.jit import kernel


@kernel
def solve_in_place(matrix: np.ndarray, sides: np.ndarray) -> None:
    """Replace each row of `sides` by its solution. The lower triangle of `matrix` is read, and becomes its factor."""
    count = len(matrix)
    for i in range(count + len(sides)):  # forward substitution is one more row of the factorisation
        row = matrix[i] if i < count else sides[i - count]
        for j in range(min(i + 1, count)):
            value = row[j]
            for k in range(j):
                value -= row[k] * matrix[j, k]
            row[j] = 1 / np.sqrt(max(value, 1e-30)) if i == j else value * matrix[j, j]  # the diagonal is inverted
    for side in range(len(sides)):
        for i in range(count - 1, -1, -1):
            sides[side, i] = value = sides[side, i] * matrix[i, i]
            for k in range(i):
                sides[side, k] -= value * matrix[i, k]
