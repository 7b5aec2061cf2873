"""How far to believe each source, by how it did on marked images that it was not learnt from.

Lengths are in units of each landmark's usual miss.
"""

import numpy as np

from itk_pgreg.teaching.detector import candidates

BLUR = 0.3
"""A mark stands for the candidates this near it."""
DETECTOR, LIKENESS, SHAPE = 1.0, 0.0, 0.3
"""The weight of each source's move until marks show otherwise."""
COMMON_SHARPNESS = np.array([25.0, 12.0, 3.0, 0.5])
HOLD = np.array([2.0, 10.0, 2.0])
"""How much evidence it takes to change each of those."""


def scatter_of(misses: np.ndarray) -> np.ndarray:
    """``(D, D)``: a robust covariance of one landmark's `misses`. With few of them it is round."""
    weights = 1 / (1 + (misses**2).sum(1) / 9)
    return ((weights * misses.T) @ misses + 4.2 * np.eye(misses.shape[1])) / (weights.sum() + 6)


def clues_of(responses: np.ndarray, scatters: np.ndarray) -> np.ndarray:
    """``(n, places, scales + 1)``: the responses, and the log of a heavy-tailed prior around the transferred point."""
    moves = candidates(scatters.shape[-1])
    prior = -3 * np.log1p(((moves @ np.linalg.inv(scatters)) * moves).sum(-1) / 4)
    return np.concatenate([responses, prior[..., None]], -1, dtype=np.float32)


def posterior(clues: np.ndarray, sharpness: np.ndarray, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean ``(n, D)`` and covariance ``(n, D, D)`` of the move, where its log odds are `clues` by `sharpness`."""
    odds, moves = _odds(clues, sharpness), candidates(dimension)
    mean, squares = odds @ moves, odds @ (moves[:, None] * moves[..., None]).reshape(len(moves), -1)
    covariance = squares.reshape(-1, dimension, dimension) - mean[:, None] * mean[..., None]
    return mean, covariance + 0.01 * np.eye(dimension)


def common_move(responses: np.ndarray, scatters: np.ndarray) -> np.ndarray:
    """``(n, D)``, from the mean `responses` of several images. A detector is drawn to its patch's middle, so only
    half of the way shows."""
    return 2 * posterior(clues_of(responses, scatters), COMMON_SHARPNESS, scatters.shape[-1])[0]


def _odds(clues: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    logs = clues @ sharpness.astype(np.float32)
    odds = np.exp(logs - logs.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def learn_sharpness(clues: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The factors under which the true `misses` are likeliest, by Newton's method. None is below 0."""
    moves, scales = candidates(misses.shape[1]), clues.shape[-1] - 1
    gaps = (misses**2).sum(1)[:, None] - 2 * misses @ moves.T + (moves**2).sum(1)
    near = np.exp(-0.5 * gaps / BLUR**2).astype(np.float32)
    weights = (weights * (gaps.min(1) < 0.5)).astype(np.float32)  # a mark beyond the search tells nothing
    wanted = weights @ ((near[:, None] @ clues)[:, 0] / (near.sum(1, keepdims=True) + 1e-30))
    first, hold = np.r_[np.zeros(scales), 1.0], np.diag([0.05] * scales + [5.0])
    sharpness = first.copy()
    for _ in range(8):
        weighted = clues * _odds(clues, sharpness)[..., None]
        means = weighted.sum(1)
        curvature = np.tensordot(weights, weighted.swapaxes(1, 2) @ clues - means[:, None] * means[..., None], 1) + hold
        slope = wanted - weights @ means - hold @ (sharpness - first)
        free = np.flatnonzero((sharpness > 0) | (slope > 0))
        sharpness[free] += 0.7 * np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        sharpness = np.maximum(sharpness, 0)
    return sharpness


def learn_mixture(moves: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights of the sources' `moves` ``(examples, D, 3)`` that leave the least mean distance to the `misses`."""
    first = mixture = np.array([DETECTOR, LIKENESS, SHAPE])
    for _ in range(10):
        trust = weights / np.maximum(np.linalg.norm(misses - moves @ mixture, axis=1), 0.3)
        rows = (moves * trust[:, None, None]).reshape(-1, len(first)).T
        normal = rows @ moves.reshape(-1, len(first)) + np.diag(HOLD)
        mixture = np.clip(np.linalg.solve(normal, rows @ misses.ravel() + HOLD * first), 0, [2.0, 1.0, 1.0])
    return mixture
