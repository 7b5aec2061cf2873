"""The shapes that the landmarks form, and where the others say that each one should lie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itk_pgreg.imaging import affine

MODES = 48
BEND, BEND_REACH = 0.1, 0.2
"""Any smooth bend is allowed too, with this share of the set's variance and this reach in frame sides."""
SCATTER = 0.3
"""So is each point's own scatter, with this share of its squared usual miss."""


@dataclass(frozen=True)
class ShapePrior:
    """A Gaussian over landmarks ``(n, D)`` in the frame, after their pose is taken out.

    Attributes
    ----------
    modes : ``(k, n * D)``, each one deviation long.
    usual : ``(n,)``, each landmark's usual miss.
    count : how many shapes it was learnt from.
    """

    mean: np.ndarray
    modes: np.ndarray
    usual: np.ndarray
    side: float
    count: int

    @classmethod
    def learn(cls, points: np.ndarray, shapes: list[np.ndarray], usual: np.ndarray, side: float) -> ShapePrior:
        """From the `shapes` that the atlas's `points` have on images."""
        aligned = np.array([_aligned(shape, points)[0] for shape in shapes] or [points])
        _, sizes, ways = np.linalg.svd((aligned - aligned.mean(0)).reshape(len(aligned), -1), full_matrices=False)
        modes = (sizes[:, None] * ways)[:MODES] / np.sqrt(len(aligned))
        return cls(aligned.mean(0), modes, usual, side, len(aligned))

    @cached_property
    def gaps(self) -> np.ndarray:
        """``(n, n)``: how far apart the points lie, in frame sides."""
        return np.linalg.norm(self.mean[:, None] - self.mean, axis=-1) / self.side

    @cached_property
    def _precision(self) -> np.ndarray:
        # With few shapes, much that is possible has not been seen.
        bend = (BEND + 2 / self.count) * (self.modes**2).sum() / self.mean.size + (0.02 * self.side / self.count) ** 2
        alike = bend * np.exp(-self.gaps / BEND_REACH) + np.diag(SCATTER * self.usual**2) + self.side**2
        return np.linalg.inv(self.modes.T @ self.modes + np.kron(alike, np.eye(self.mean.shape[1])))

    def given_the_others(self, shape: np.ndarray, member: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The mean move ``(n, D)`` of each point of an image's `shape`, and its covariance ``(n, D, D)``.

        If the image is a `member` with that shape, it is first taken out of the prior, or it would vouch for itself.
        """
        count, dimension = shape.shape
        (aligned, linear), precision = _aligned(shape, self.mean), self._precision
        blocks, offset = np.einsum("iaib->iab", precision.reshape(2 * shape.shape)), (aligned - self.mean).ravel()
        force = precision @ offset
        if member is not None:
            own = (_aligned(member, self.mean)[0] - self.mean).ravel() / np.sqrt(self.count)
            held = precision @ own
            held = (held / np.sqrt(max(1 - own @ held, 0.02))).reshape(count, dimension)
            blocks, force = blocks + held[:, None] * held[..., None], force + held.ravel() * (held.ravel() @ offset)
        covariances = np.linalg.inv(blocks)
        return -(linear @ covariances @ force.reshape(count, dimension, 1))[..., 0], linear @ covariances @ linear.T


def _aligned(shape: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A `shape` under the similarity that takes it to the `points`, and the linear part of the way back."""
    pose = affine.fit_similarity(points, shape)
    return affine.apply(np.linalg.inv(pose), shape), pose[:-1, :-1]
